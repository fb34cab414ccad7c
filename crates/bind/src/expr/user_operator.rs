//! Binding users' operators, each of which becomes a call of its function.

use std::sync::Arc;

use pg_query::protobuf as ast;
use tarn_catalog::{Function, Name, Oid, RoutineId};
use tarn_plan::{Callee, Expr, Op};
use tarn_types::{
    Error, Result, Signature, Type, Unresolved, bail, err, operators, resolve_operator,
};

use super::coerce::array_of;
use super::operator::{element_type, unresolved_error};
use crate::binder::{Binder, NameResolution};

/// The user's operator that an operation means.
pub(super) struct UserOperator {
    operator: Arc<Function>,
    function: RoutineId,
    /// The types in which it takes its operands.
    pub operands: Vec<Type>,
    returns: Type,
}

impl Binder<'_> {
    /// Binds an operation that the text spells out, if it means a user's operator.
    pub(super) fn written_user_operator(
        &mut self,
        operation: &ast::AExpr,
        args: &mut [Expr],
    ) -> Result<Option<UserOperator>> {
        let found = self.user_operator(&self.object_name(&operation.name)?, args)?;
        if let Some(found) = &found {
            self.note_spelling(operation, &found.operator)?;
        }
        Ok(found)
    }

    /// Does the same for the operator that a construct such as IN or NULLIF stands for.
    pub(super) fn implied_user_operator(
        &mut self,
        symbol: &str,
        args: &mut [Expr],
    ) -> Result<Option<UserOperator>> {
        self.user_operator(&Name { schema: None, name: symbol.to_owned() }, args)
    }

    /// Returns `None` if a built-in operator, or an extension's, fits the operands best. Users'
    /// implicit casts may have been applied to them then.
    pub(super) fn user_operator(
        &mut self,
        name: &Name,
        args: &mut [Expr],
    ) -> Result<Option<UserOperator>> {
        let is_built_in = name.schema.as_ref().is_none_or(|schema| schema == "pg_catalog");
        let built_in = if is_built_in { operators(&name.name) } else { &[] };
        // A lone literal first tries the type of the other operand.
        let known = args.iter().find(|arg| arg.ty != Type::UNKNOWN).unwrap_or(&args[0]);
        let meant = || args.iter().map(|arg| if arg.ty == Type::UNKNOWN { known } else { arg });
        let is_exact = |own: &tarn_types::Function| {
            own.signature.arguments.iter().copied().eq(meant().map(|arg| arg.ty))
        };
        if !self.minds_users() {
            return Ok(None);
        }
        let has_built_in =
            args.iter().all(|arg| arg.declared.is_none()) && built_in.iter().any(is_exact);
        let mut stored =
            if has_built_in { self.ahead_of_built_ins(name)? } else { self.user_functions(name)? };
        if has_built_in && stored.is_empty() {
            return Ok(None);
        }
        let declared: Vec<_> =
            meant().map(|arg| arg.declared.unwrap_or(Oid(arg.ty.oid()))).collect();

        stored.retain(|function| function.is_operator());
        let exact = stored.iter().position(|operator| operator.parameter_oids() == declared);
        if stored.iter().any(|operator| operator.is_composed()) {
            args.iter_mut()
                .try_for_each(|arg| self.typed_row(arg.take()).map(|typed| *arg = typed))?;
        }
        let of_stored = stored.iter().map(|operator| Signature {
            arguments: &operator.parameter_types,
            variadic: false,
            returns: operator.results[0].1,
        });
        let signatures: Vec<_> =
            built_in.iter().map(|operator| operator.signature).chain(of_stored).collect();
        let types = |args: &[Expr]| Vec::from_iter(args.iter().map(|arg| arg.ty));
        let resolved = match exact.map(|at| built_in.len() + at) {
            Some(index) => resolve_operator(&signatures[index..=index], &types(args))
                .map(|resolved| tarn_types::Resolved { index, ..resolved }),
            None => match resolve_operator(&signatures, &types(args)) {
                Err(Unresolved::NoMatch) if self.cast_to_fit(&signatures, args)? => {
                    resolve_operator(&signatures, &types(args))
                }
                resolved => resolved,
            },
        };
        let resolved = match resolved {
            Ok(resolved) => resolved,
            Err(Unresolved::NoMatch) => return Ok(None),
            Err(_) if !stored.iter().any(|operator| operator.is_composed()) => return Ok(None),
            Err(cause) => return Err(unresolved_error("operator", &format!(": {name}"), cause)),
        };
        let chosen = resolved.index.checked_sub(built_in.len()).map(|at| &stored[at]);
        let Some((operator, definition)) =
            chosen.and_then(|chosen| Some((chosen, chosen.operator.as_ref()?)))
        else {
            return Ok(None);
        };
        let is_shell =
            || err!(UNDEFINED_FUNCTION, "operator is only a shell: {}", operator.signature());
        let function = definition.function.clone().ok_or_else(is_shell)?;
        self.note_function(name, operator)?;
        Ok(Some(UserOperator {
            operator: operator.clone(),
            function,
            operands: resolved.arguments,
            returns: resolved.returns,
        }))
    }

    /// Returns the operators of a name that come before `pg_catalog` on the search path.
    fn ahead_of_built_ins(&self, name: &Name) -> Result<Vec<Arc<Function>>> {
        if let NameResolution::Recorded(_) = self.names {
            return self.user_functions(name);
        }
        if !self.env.search_path().iter().skip(1).any(|schema| schema == "pg_catalog") {
            return Ok(Vec::new());
        }
        let path = self.env.catalog().schemas_for(name)?;
        let ahead = || path.iter().take_while(|&&schema| schema != Oid::PG_CATALOG);
        let mut found = self.user_functions(name)?;
        found.retain(|operator| ahead().any(|&schema| schema == operator.schema));
        Ok(found)
    }

    pub(super) fn apply_user_operator(
        &mut self,
        found: UserOperator,
        args: Vec<Expr>,
    ) -> Result<Expr> {
        let args = args.into_iter().zip(&found.operands).map(|(arg, &ty)| self.implicit(arg, ty));
        let args: Vec<_> = args.collect::<Result<_>>()?;
        if self.mode.keeps_syntax() {
            let call = Op::Call(Callee::Sql(found.operator), found.operands.into());
            return Ok(Expr::new(call, args, found.returns));
        }
        self.component_call(&found.function, args)
    }

    /// Binds `value op ANY (array)` or `ALL`, if `find` finds a user's operator.
    pub(super) fn user_quantified(
        &mut self,
        all: bool,
        (value, array): (&Expr, &Expr),
        find: impl FnOnce(&mut Self, &mut [Expr]) -> Result<Option<UserOperator>>,
    ) -> Result<Option<Expr>> {
        let element = element_type(array)?;
        let mut operands = [operand(value.ty).declared_as(value.declared), operand(element)];
        let Some(found) = find(self, &mut operands)? else { return Ok(None) };
        let (test, types) = self.user_test(found)?;
        let array = if element == types[1] {
            array.clone()
        } else {
            self.implicit(array.clone(), array_of(types[1])?)?
        };
        let args = vec![self.implicit(value.clone(), types[0])?, array];
        Ok(Some(Expr::boolean(Op::Quantified { all, test, types }, args)))
    }

    /// Returns what ANY or ALL calls for each element, and the types of its arguments.
    pub(super) fn user_test(&mut self, found: UserOperator) -> Result<(Callee, [Type; 2])> {
        if found.returns != Type::BOOL {
            bail!(WRONG_OBJECT_TYPE, "op ANY/ALL (array) requires operator to yield boolean");
        }
        let types = [found.operands[0], found.operands[1]];
        let declared = self.callee_of(&found.function)?;
        match self.apply_user_operator(found, types.map(operand).into())? {
            Expr { args, .. } if args.iter().any(|arg| !arg.args.is_empty()) => {
                Err(Error::unsupported("ANY or ALL with this operator"))
            }
            Expr { op: Op::Call(ref callee, _), .. } => Ok((callee.clone(), types)),
            _ => Ok((declared, types)),
        }
    }

    /// Binds IS NOT DISTINCT FROM by a user's `=`, which is not asked about nulls.
    pub(super) fn user_not_distinct(
        &mut self,
        equal: UserOperator,
        operands: [Expr; 2],
    ) -> Result<Expr> {
        if operands.iter().any(Expr::is_volatile) {
            return Err(Error::unsupported(
                "IS DISTINCT FROM of a volatile value by a user's operator",
            ));
        }
        let [left, right] = operands;
        let left = self.implicit(left, equal.operands[0])?;
        let right = self.implicit(right, equal.operands[1])?;
        let are_null = || vec![left.clone().null_test(), right.clone().null_test()];
        let either = Expr::boolean(Op::Or, are_null());
        let both = Expr::boolean(Op::And, are_null());
        let is_equal = self.apply_user_operator(equal, vec![left, right])?;
        let is_equal = self.argument_of("IS DISTINCT FROM", is_equal, Type::BOOL)?;
        Ok(Expr::boolean(Op::Case, vec![either, both, is_equal]))
    }
}

/// Stands for any value of a type.
pub(super) fn operand(ty: Type) -> Expr {
    Expr::new(Op::Subject, Vec::new(), ty)
}
