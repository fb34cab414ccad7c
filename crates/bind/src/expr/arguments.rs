//! Matching the arguments of a call to a function's parameters, by position and by name.

use pg_query::{Node, NodeEnum};
use std::sync::Arc;
use tarn_catalog::{Function, Parameter};
use tarn_plan::{Callee, Expr};
use tarn_types::{Result, Signature, Type, bail};

use crate::binder::Binder;
use crate::parse::{child, inner};

/// The values in the order written, and the names that the last of them were given.
#[derive(Default)]
pub(crate) struct CallArguments {
    pub values: Vec<Expr>,
    pub names: Vec<String>,
}

/// A function as one call sees it.
pub(crate) struct Candidate {
    pub callee: Callee,
    /// For each argument, the parameter that it fills and that parameter's type.
    pub positions: Vec<usize>,
    pub types: Vec<Type>,
    /// Whether the last arguments are the elements of a user's function's variadic array.
    pub is_expanded: bool,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct CallForm {
    /// CALL has arguments for the output parameters too.
    pub is_statement: bool,
    /// Whether the last argument is marked VARIADIC, and so is the whole array.
    pub gives_array: bool,
}

impl Binder<'_> {
    pub(crate) fn arguments(&mut self, nodes: &[Node]) -> Result<CallArguments> {
        let mut arguments = CallArguments::default();
        for node in nodes {
            let value = match inner(node)? {
                NodeEnum::NamedArgExpr(named) if arguments.names.contains(&named.name) => {
                    bail!(SYNTAX_ERROR, "argument name \"{}\" used more than once", named.name)
                }
                NodeEnum::NamedArgExpr(named) => {
                    arguments.names.push(named.name.clone());
                    child(&named.arg)?
                }
                _ if arguments.names.is_empty() => node,
                _ => bail!(SYNTAX_ERROR, "positional argument cannot follow named argument"),
            };
            arguments.values.push(self.expr(value)?);
        }
        Ok(arguments)
    }

    /// Puts values in the order of the parameters, with defaults for those left out.
    pub(crate) fn in_order(&self, candidate: &Candidate, values: Vec<Expr>) -> Result<Vec<Expr>> {
        let mut placed: Vec<_> = candidate.positions.iter().copied().zip(values).collect();
        let types = signature(&candidate.callee).arguments.iter().enumerate().rev();
        for ((position, &ty), text) in types.zip(defaults(&candidate.callee).iter().rev()) {
            if !candidate.positions.contains(&position) {
                placed.push((position, Expr::constant(ty.parse(text, self.env)?, ty)));
            }
        }
        placed.sort_by_key(|(position, _)| *position);
        Ok(placed.into_iter().map(|(_, value)| value).collect())
    }
}

impl CallArguments {
    pub fn types(&self) -> Vec<Type> {
        self.values.iter().map(|value| value.ty).collect()
    }

    /// Lists the arguments for a message.
    pub fn describe(&self) -> String {
        let unnamed = std::iter::repeat_n(String::new(), self.values.len() - self.names.len());
        let labels = unnamed.chain(self.names.iter().map(|name| format!("{name} => ")));
        let items = labels.zip(&self.values).map(|(label, value)| format!("{label}{}", value.ty));
        items.collect::<Vec<_>>().join(", ")
    }

    /// Matches the arguments to a function's parameters. Returns `None` if a parameter would be
    /// left without a value, or given two.
    pub fn offer(&self, callee: &Callee, form: CallForm) -> Option<Candidate> {
        if let Callee::Sql(function) = callee {
            return self.offer_to_user(function, form);
        }
        let declared = signature(callee);
        let count = declared.arguments.len();
        let mut positions: Vec<_> = (0..self.values.len() - self.names.len()).collect();
        for name in &self.names {
            positions.push(
                parameter_named(callee, name).filter(|position| !positions.contains(position))?,
            );
        }
        let is_complete =
            (0..count - defaults(callee).len()).all(|position| positions.contains(&position));
        if !is_complete || (positions.len() > count && !declared.variadic) {
            return None;
        }
        let types =
            positions.iter().map(|&position| declared.arguments[position.min(count - 1)]).collect();
        Some(Candidate { callee: callee.clone(), positions, types, is_expanded: false })
    }

    fn offer_to_user(&self, function: &Arc<Function>, form: CallForm) -> Option<Candidate> {
        let parameters = listed_parameters(function, form);
        let count = parameters.len();
        let is_expanded = function.is_variadic() && !form.gives_array && self.values.len() >= count;
        if (is_expanded && !self.names.is_empty()) || (!is_expanded && self.values.len() > count) {
            return None;
        }
        let mut positions: Vec<_> =
            (0..self.values.len() - self.names.len()).map(|at| at.min(count - 1)).collect();
        for name in &self.names {
            let named = parameters.iter().position(|parameter| parameter.name == name);
            positions.push(named.filter(|position| !positions.contains(position))?);
        }
        let is_filled = |(position, parameter): (usize, &Parameter)| {
            positions.contains(&position)
                || parameter.input.is_some_and(|input| function.default_of(input).is_some())
        };
        let type_at = |&position: &usize| match parameters[position].ty {
            array if is_expanded && position + 1 == count => element_of(array),
            ty => ty,
        };
        let types = positions.iter().map(type_at).collect();
        let callee = Callee::Sql(function.clone());
        parameters.iter().enumerate().all(is_filled).then_some(Candidate {
            callee,
            positions,
            types,
            is_expanded,
        })
    }
}

impl Candidate {
    pub fn signature(&self) -> Signature<'_> {
        // The defaults may have a say in the result of a function that a user wrote.
        let returns =
            if self.written().is_some() { Type::VOID } else { signature(&self.callee).returns };
        Signature { arguments: &self.types, variadic: false, returns }
    }

    /// Returns the function, if a user wrote it.
    pub fn written(&self) -> Option<&Arc<Function>> {
        match &self.callee {
            Callee::Sql(function) if !function.is_native => Some(function),
            _ => None,
        }
    }

    /// Returns whether defaults or a variadic list have made two functions of one schema look alike.
    pub fn is_confused_with(&self, other: &Candidate) -> bool {
        self.written().zip(other.written()).is_some_and(|(own, rival)| {
            own.oid != rival.oid
                && own.schema == rival.schema
                && own.domains == rival.domains
                && self.types == other.types
                && self.is_expanded == other.is_expanded
        })
    }
}

/// Returns the parameters that a call gives arguments for.
pub(super) fn listed_parameters(function: &Function, form: CallForm) -> Vec<Parameter<'_>> {
    let mut parameters = function.parameters();
    parameters.retain(|parameter| parameter.input.is_some() || form.is_statement);
    parameters
}

/// Returns the type of each argument that a variadic parameter takes.
pub fn element_of(array: Type) -> Type {
    match array {
        Type::ANYARRAY => Type::ANYELEMENT,
        Type::ANYCOMPATIBLEARRAY => Type::ANYCOMPATIBLE,
        _ => array.element().unwrap_or(array),
    }
}

pub(crate) fn signature(callee: &Callee) -> Signature<'_> {
    match callee {
        Callee::Builtin(function) => function.signature,
        Callee::Session(function) => function.signature,
        Callee::Sql(function) => Signature {
            arguments: &function.parameter_types,
            variadic: false,
            returns: function.results.first().map_or(Type::VOID, |(_, ty)| *ty),
        },
    }
}

fn parameter_named(callee: &Callee, name: &str) -> Option<usize> {
    match callee {
        Callee::Builtin(function) => {
            function.parameters.iter().position(|parameter| *parameter == name)
        }
        Callee::Session(function) => {
            function.parameters.iter().position(|parameter| *parameter == name)
        }
        Callee::Sql(function) => {
            function.parameter_names.iter().position(|parameter| parameter == name)
        }
    }
}

fn defaults(callee: &Callee) -> &'static [&'static str] {
    match callee {
        Callee::Builtin(function) => function.defaults,
        Callee::Session(function) => function.defaults,
        Callee::Sql(_) => &[],
    }
}
