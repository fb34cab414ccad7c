//! Matching the arguments of a call to a function's parameters, by position and by name.

use pg_query::{Node, NodeEnum};
use tarn_types::{Result, Signature, Type, bail};

use super::Binder;
use super::syntax::{child, inner};
use crate::expr::{Callee, Expr};

/// The values in the order written, and the names that the last of them were given.
#[derive(Default)]
pub(super) struct Arguments {
    pub values: Vec<Expr>,
    pub names: Vec<String>,
}

/// A function as one call sees it.
pub(super) struct Candidate {
    pub callee: Callee,
    /// For each argument, the parameter that it fills and that parameter's type.
    positions: Vec<usize>,
    types: Vec<Type>,
}

impl Binder<'_> {
    pub(super) fn arguments(&mut self, nodes: &[Node]) -> Result<Arguments> {
        let mut arguments = Arguments::default();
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
    pub(super) fn in_order(&self, candidate: &Candidate, values: Vec<Expr>) -> Result<Vec<Expr>> {
        let mut placed: Vec<_> = candidate.positions.iter().copied().zip(values).collect();
        let types = signature(&candidate.callee).arguments.iter().enumerate().rev();
        for ((position, &ty), text) in types.zip(defaults(&candidate.callee).iter().rev()) {
            if !candidate.positions.contains(&position) {
                placed.push((position, Expr::constant(ty.parse(text, self.context)?, ty)));
            }
        }
        placed.sort_by_key(|(position, _)| *position);
        Ok(placed.into_iter().map(|(_, value)| value).collect())
    }
}

impl Arguments {
    pub fn types(&self) -> Vec<Type> {
        self.values.iter().map(|value| value.ty).collect()
    }

    /// Lists them for a message.
    pub fn describe(&self) -> String {
        let unnamed = std::iter::repeat_n(String::new(), self.values.len() - self.names.len());
        let labels = unnamed.chain(self.names.iter().map(|name| format!("{name} => ")));
        let items = labels.zip(&self.values).map(|(label, value)| format!("{label}{}", value.ty));
        items.collect::<Vec<_>>().join(", ")
    }

    /// `None` if a parameter would be left without a value, or given two.
    pub fn offer(&self, callee: &Callee) -> Option<Candidate> {
        let declared = signature(callee);
        let count = declared.arguments.len();
        let mut positions: Vec<_> = (0..self.values.len() - self.names.len()).collect();
        for name in &self.names {
            positions.push(parameter_named(callee, name).filter(|it| !positions.contains(it))?);
        }
        let is_complete = (0..count - defaults(callee).len()).all(|it| positions.contains(&it));
        if !is_complete || (positions.len() > count && !declared.variadic) {
            return None;
        }
        let types = positions.iter().map(|&it| declared.arguments[it.min(count - 1)]).collect();
        Some(Candidate { callee: callee.clone(), positions, types })
    }
}

impl Candidate {
    pub fn signature(&self) -> Signature<'_> {
        Signature { arguments: &self.types, variadic: false, ..signature(&self.callee) }
    }
}

pub(super) fn signature(callee: &Callee) -> Signature<'_> {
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
        Callee::Builtin(function) => function.parameters.iter().position(|it| *it == name),
        Callee::Session(function) => {
            function.procedure?.parameters.iter().position(|it| *it == name)
        }
        Callee::Sql(function) => function.parameter_names.iter().position(|it| it == name),
    }
}

fn defaults(callee: &Callee) -> &'static [&'static str] {
    match callee {
        Callee::Builtin(function) => function.defaults,
        Callee::Session(function) => function.procedure.map_or(&[], |it| it.defaults),
        Callee::Sql(_) => &[],
    }
}
