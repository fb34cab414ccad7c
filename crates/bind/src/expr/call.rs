//! Binding calls: to built-in functions, to those of the session, and to those written in SQL.

use super::require_collatable;
use crate::binder::{Binder, EnclosingClause, NameResolution};
use pg_query::{NodeEnum, protobuf as ast};

use tarn_catalog::Collation;
use tarn_catalog::{Name, Oid};
use tarn_plan::Derivation;
use tarn_plan::{Callee, Expr, Op};
use tarn_types::SqlState;

use tarn_types::{
    Body, Cast, Coercion, Error, Resolved, Result, Signature, Type, Unresolved, bail, err,
    functions, is_postgres_function, resolve_function,
};

use super::arguments::{CallArguments, CallForm, Candidate, signature};
use super::operator::unresolved_error;
use crate::parse::{malformed, refuse};

const ARGUMENTS_MAX: usize = 100;

impl Binder<'_> {
    /// Binds a call, and leaves it to the caller to see whether it returns rows.
    pub fn bare_call(&mut self, call: &ast::FuncCall) -> Result<Expr> {
        if call.agg_within_group {
            return self.ordered_set(call);
        }
        if call.args.len() > ARGUMENTS_MAX {
            bail!(
                TOO_MANY_ARGUMENTS,
                "cannot pass more than {ARGUMENTS_MAX} arguments to a function"
            );
        }
        let name = self.object_name(&call.funcname)?;
        let candidates = self.candidates(&name)?;
        if let Some(expr) = self.window_function(call, &name)? {
            return Ok(expr);
        }
        let clause = if call.over.is_some() {
            self.scope().clause.of_window_arguments()
        } else if candidates.iter().any(is_aggregate) {
            EnclosingClause::AGGREGATE
        } else {
            self.scope().clause
        };
        let mut args = self.in_clause(clause, |binder| binder.arguments(&call.args))?;
        // JDBC sends a parameter of the type `void` in the place of each OUT parameter.
        if args.names.is_empty() && self.signature.is_open {
            args.values.retain(|arg| arg.ty != Type::VOID || !matches!(arg.op, Op::Parameter(_)));
        }
        if let ("pg_typeof", [arg]) = (name.name.as_str(), &args.values[..]) {
            // The argument is still evaluated, for its effects and its errors.
            let ty = Expr::constant(arg.declared.unwrap_or(Oid(arg.ty.oid())), Type::REGTYPE);
            return Ok(match arg.op {
                Op::Const(_) => ty,
                _ => Expr::new(Op::With, vec![arg.clone(), ty], Type::REGTYPE),
            });
        }
        if let ("pg_collation_for", [arg], false) =
            (name.name.as_str(), &args.values[..], self.mode.keeps_syntax())
        {
            require_collatable(arg.ty)?;
            let oid = match arg.collation() {
                Derivation::None | Derivation::Conflict { .. } => {
                    return Ok(Expr::null(Type::TEXT));
                }
                known => known.named().map_or(Collation::DEFAULT_OID, |collation| collation.oid),
            };
            return Ok(Expr::constant(self.env.catalog().collation_name(oid)?, Type::TEXT));
        }
        let is_plain =
            call.over.is_none() && call.agg_filter.is_none() && call.agg_order.is_empty();
        let may_pick_field =
            is_plain && !call.agg_distinct && !call.func_variadic && name.schema.is_none();
        let record = match &args.values[..] {
            [record] if may_pick_field && record.ty.is_row() => Some(record.clone()),
            _ => None,
        };
        let is_built_in =
            matches!(candidates.first(), Some(Callee::Builtin(_) | Callee::Session(_)));
        let spare = (!is_built_in && self.has_constructors(&name))
            .then(|| CallArguments { values: args.values.clone(), names: args.names.clone() });
        let resolved = match call.func_variadic {
            true => self.variadic_call(&name, candidates, args),
            false => self.resolve_call(&name, candidates, args),
        };
        let resolved = match (resolved, spare) {
            (Err(error), Some(args))
                if matches!(
                    error.code,
                    SqlState::UNDEFINED_FUNCTION | SqlState::AMBIGUOUS_FUNCTION
                ) =>
            {
                self.constructor(call, args)?.ok_or(error)
            }
            (resolved, _) => resolved,
        };
        let expr = match (resolved, record) {
            // `a(t)` is another way to write `t.a`.
            (Err(unresolved), Some(record)) => {
                let is_name = matches!(call.args[0].node, Some(NodeEnum::ColumnRef(_)));
                let record = if is_name { self.selection_base(&call.args[0])? } else { record };
                return self.field(&record, &name.name).map_err(|_| unresolved);
            }
            (resolved, _) => resolved?,
        };
        if matches!(&expr.op, Op::Call(Callee::Builtin(function), _) if function.extension.is_none())
            && is_built_in
            && let Ok(place) = self.place_in_shown_text(call.location).try_into()
            && let Some(shown) = self.mode.shown()
        {
            shown.built_in_calls.push(place);
        }
        if matches!(&expr.op, Op::Call(callee, _) if is_aggregate(callee)) {
            return self.aggregate(call, &name, expr);
        }
        let aggregate_syntax = [
            (call.agg_star, "*"),
            (call.agg_distinct, "DISTINCT"),
            (!call.agg_order.is_empty(), "ORDER BY"),
            (call.agg_filter.is_some(), "FILTER"),
        ];
        if call.over.is_some() {
            bail!(
                WRONG_OBJECT_TYPE,
                "OVER specified, but {name} is not a window function nor an aggregate function"
            );
        }
        if let Some((_, what)) = aggregate_syntax.iter().find(|(is_used, _)| *is_used) {
            bail!(WRONG_OBJECT_TYPE, "{what} specified, but {name} is not an aggregate function");
        }
        Ok(if matches!(&expr.op, Op::Call(callee, _) if callee.returns_set()) {
            expr
        } else {
            self.fold(expr)
        })
    }

    /// Binds the call in a CALL statement.
    pub fn procedure_call(&mut self, call: &ast::FuncCall) -> Result<Expr> {
        let name = self.object_name(&call.funcname)?;
        let args = self.arguments(&call.args)?;
        let form = CallForm { is_statement: true, gives_array: call.func_variadic };
        self.resolve_in_form(&name, self.candidates(&name)?, args, form)
    }

    /// Calls a built-in function that takes no arguments.
    pub fn builtin_call(&mut self, name: &str) -> Result<Expr> {
        self.builtin(name, Vec::new())
    }

    /// Calls the built-in function that a piece of syntax stands for.
    pub fn builtin(&mut self, name: &str, values: Vec<Expr>) -> Result<Expr> {
        let name = Name { schema: Some("pg_catalog".into()), name: name.into() };
        let args = CallArguments { values, names: Vec::new() };
        self.resolve_call(&name, self.candidates(&name)?, args).map(|call| self.fold(call))
    }

    /// `t.f` is another way to write `f(t)`, for a function that gives one value for a row.
    pub fn attribute_call(&mut self, name: &str, row: Expr) -> Option<Expr> {
        let is_scalar = |function: &tarn_types::Function| matches!(function.body, Body::Scalar(_));
        let overloads = functions(name);
        let is_meant = !overloads.is_empty() && overloads.iter().all(is_scalar);
        if is_meant {
            return self.builtin(name, vec![row]).ok();
        }
        // A stored text could not be shown with the function's schema.
        if !matches!(self.names, NameResolution::Current) || !row.ty.is_row() {
            return None;
        }
        let name = Name { schema: None, name: name.into() };
        let mut callees = self.candidates(&name).ok()?;
        callees.retain(|callee| matches!(callee, Callee::Sql(function) if !function.returns_set && !function.is_composed() && function.results.len() == 1));
        self.resolve_call(&name, callees, CallArguments { values: vec![row], names: Vec::new() })
            .ok()
    }

    pub(super) fn candidates(&self, name: &Name) -> Result<Vec<Callee>> {
        let mut candidates = Vec::new();
        let schemas = self.function_schemas(name)?;
        if schemas.contains(&Oid::PG_CATALOG) {
            candidates.extend(functions(&name.name).iter().map(Callee::Builtin));
        }
        let in_path = self
            .env
            .built_ins()
            .functions(&name.name)
            .into_iter()
            .filter(|function| schemas.contains(&function.schema));
        candidates.extend(in_path.map(Callee::Session));
        for function in self.user_functions(name)? {
            // A function that is earlier on the search path hides another with the same parameters.
            let hides = |earlier: &Callee| match earlier {
                Callee::Sql(earlier) => earlier.parameter_oids() == function.parameter_oids(),
                built_in => {
                    function.domains.is_empty()
                        && signature(built_in).arguments == function.parameter_types
                }
            };
            if !candidates.iter().any(hides) {
                candidates.push(Callee::Sql(function));
            }
        }
        Ok(candidates)
    }

    fn resolve_call(
        &mut self,
        name: &Name,
        callees: Vec<Callee>,
        args: CallArguments,
    ) -> Result<Expr> {
        self.resolve_in_form(name, callees, args, CallForm::default())
    }

    pub(super) fn resolve_in_form(
        &mut self,
        name: &Name,
        mut callees: Vec<Callee>,
        mut args: CallArguments,
        form: CallForm,
    ) -> Result<Expr> {
        if callees.iter().any(minds_row_type) {
            for arg in &mut args.values {
                *arg = self.typed_row(arg.take())?;
            }
        }
        // Of the functions that differ only in their domains, the first is chosen. As in PostgreSQL, one
        // with domains comes first only if all its parameters match exactly.
        if callees
            .iter()
            .any(|callee| matches!(callee, Callee::Sql(function) if !function.domains.is_empty()))
        {
            callees.sort_by_key(|callee| domain_rank(callee, &args.values));
        }
        let mut candidates: Vec<_> =
            callees.iter().filter_map(|callee| args.offer(callee, form)).collect();
        // Of two functions that look alike, the one that takes the arguments as they are comes first.
        candidates.sort_by_key(|candidate| candidate.is_expanded);
        let noun = if form.is_statement { "procedure" } else { "function" };
        let signatures: Vec<_> = candidates.iter().map(Candidate::signature).collect();
        let resolved = resolve_function(&signatures, &args.types()).and_then(|resolved| {
            let chosen = &candidates[resolved.index];
            let is_ambiguous = candidates.iter().any(|other| chosen.is_confused_with(other));
            if is_ambiguous { Err(Unresolved::Ambiguous) } else { Ok(resolved) }
        });
        let mut resolved = match resolved {
            // `pg_lsn('0/0')` is a cast, even though a function of that name could take the literal.
            Ok(_)
                if !form.is_statement
                    && name.schema.as_deref().is_none_or(|schema| schema == "pg_catalog")
                    && args.types() == [Type::UNKNOWN]
                    && let Ok(to) = Type::from_name(&name.name) =>
            {
                return self.explicit(args.values.remove(0), to, -1);
            }
            Ok(resolved) => resolved,
            Err(Unresolved::NoMatch) if self.cast_to_fit(&signatures, &mut args.values)? => {
                return self.resolve_in_form(name, callees, args, form);
            }
            Err(unresolved) if form.is_statement => {
                return Err(unresolved_error(
                    noun,
                    &format!(" {name}({})", args.describe()),
                    unresolved,
                ));
            }
            Err(unresolved) => {
                return match (unresolved, Type::from_name(&name.name), &args.types()[..]) {
                    // `int8(x)` is another way to write a cast.
                    (Unresolved::NoMatch, Ok(to), &[from])
                        if from != Type::RECORD
                            && Cast::find(from, to, Coercion::Explicit).is_some() =>
                    {
                        self.explicit(args.values.remove(0), to, -1)
                    }
                    (Unresolved::NoMatch, Err(_), &[from])
                        if matches!(self.names, NameResolution::Current)
                            && from != Type::RECORD
                            && let Some(found) = self.env.catalog().find_type(name)?
                            && let target = found.column()?
                            // A caller's temporary type must not stand in for a function that another's code names.
&& !self.env.catalog().is_own_temporary(found.schema)? && !found.is_row()
                            && Cast::find(from, target.ty, Coercion::Explicit).is_some() =>
                    {
                        let value =
                            self.explicit(args.values.remove(0), target.ty, target.typmod)?;
                        self.cast_to_declared(value, &target)
                    }
                    (_, Err(_), _) if callees.is_empty() && is_postgres_function(&name.name) => {
                        Err(Error::unsupported(format_args!("the function {name}")))
                    }
                    _ => {
                        let call = format!(" {name}({})", args.describe());
                        Err(unresolved_error(noun, &call, unresolved))
                    }
                };
            }
        };
        let candidate = &candidates[resolved.index];
        if candidate.written().is_some_and(|function| function.is_procedure) != form.is_statement {
            let (verdict, hint) = match form.is_statement {
                true => ("is not a procedure", "To call a function, use SELECT."),
                false => ("is a procedure", "To call a procedure, use CALL."),
            };
            return Err(
                err!(WRONG_OBJECT_TYPE, "{name}({}) {verdict}", args.describe()).with_hint(hint)
            );
        }
        if let Some(function) = candidate.written() {
            return self.user_call(name, function, candidate, args.values, form);
        }
        // A null row has no fields but those of its type, so an extension's function is told that type.
        if matches!(&candidate.callee, Callee::Sql(function) if function.is_native)
            && resolved.arguments == [Type::RECORD]
            && args.values[0].ty.is_composite()
        {
            resolved.arguments = args.types();
        }
        let values = self.coerce_arguments(args.values, &resolved)?;
        let args = self.in_order(candidate, values)?;
        let callee = match &candidate.callee {
            Callee::Builtin(function) => {
                let given = args
                    .first()
                    .filter(|first| first.ty != Type::RECORD)
                    .and_then(|first| first.declared);
                if function.name.contains("_populate_record")
                    && function.signature.returns == Type::ANYELEMENT
                    && given.is_some()
                {
                    refuse([(
                        matches!(function.body, Body::Set(_)),
                        "filling a set of rows of a domain",
                    )])?;
                    let filled = self.collated_call(function, args, resolved.returns)?;
                    return self.in_domain(filled, given);
                }
                let declared = match function.name {
                    "array_agg" if args[0].ty.element().is_none() => given.map(Oid::array_type),
                    "unnest" => given.and_then(Oid::element_type),
                    _ => None,
                };
                return Ok(self
                    .collated_call(function, args, resolved.returns)?
                    .declared_as(declared));
            }
            Callee::Sql(function) => {
                self.note_function(name, function)?;
                return self.call_of(function, args, resolved.returns);
            }
            session => session.clone(),
        };
        let types = args.iter().map(|arg| arg.ty).collect();
        Ok(Expr::new(Op::Call(callee, types), args, resolved.returns))
    }

    /// Binds `f(a, VARIADIC b)`. The elements of `b` become arguments when the call is made.
    fn variadic_call(
        &mut self,
        name: &Name,
        mut callees: Vec<Callee>,
        args: CallArguments,
    ) -> Result<Expr> {
        let takes_list = |callee: &&Callee| {
            let Signature { arguments, variadic, .. } = signature(callee);
            variadic && arguments.len() == args.values.len()
        };
        let Some(callee) = callees.iter().find(takes_list) else {
            // The array must be all of the variadic arguments.
            callees.retain(|callee| !signature(callee).variadic);
            if callees.is_empty() {
                let call = format!(" {name}({})", args.describe());
                return Err(unresolved_error("function", &call, Unresolved::NoMatch));
            }
            let form = CallForm { gives_array: true, ..CallForm::default() };
            return self.resolve_in_form(name, callees, args, form);
        };
        let Signature { arguments: [fixed @ .., repeated], returns, .. } = signature(callee) else {
            return Err(malformed());
        };
        let mut values = vec![Expr::constant(callee.name(), Type::TEXT)];
        let list = repeated.array().unwrap_or(Type::ANYARRAY);
        for (value, &ty) in args.values.into_iter().zip(fixed.iter().chain([&list])) {
            values.push(match ty {
                Type::ANYARRAY if value.ty.element().is_some() => value,
                Type::ANYARRAY => bail!(DATATYPE_MISMATCH, "VARIADIC argument must be an array"),
                _ => self.implicit(value, ty)?,
            });
        }
        Ok(Expr { ty: returns, ..self.builtin("VARIADIC call", values)? })
    }

    pub fn coerce_arguments(&mut self, args: Vec<Expr>, resolved: &Resolved) -> Result<Vec<Expr>> {
        args.into_iter().zip(&resolved.arguments).map(|(arg, &ty)| self.implicit(arg, ty)).collect()
    }
}

pub(super) fn is_aggregate(callee: &Callee) -> bool {
    matches!(callee, Callee::Sql(function) if function.is_aggregate())
        || matches!(callee, Callee::Builtin(function) if matches!(function.body, Body::Aggregate(_)))
}

/// Returns whether a function must be given a table's whole row as a value of the row type.
fn minds_row_type(callee: &Callee) -> bool {
    match callee {
        Callee::Sql(function) if function.is_native => {
            matches!(function.parameter_types.first(), Some(&(Type::RECORD | Type::ANYELEMENT)))
        }
        Callee::Sql(function) => {
            function.is_polymorphic() || function.parameter_types.iter().any(|ty| ty.is_composite())
        }
        _ => callee.name() == "array_agg" || callee.name().contains("_populate_record"),
    }
}

fn domain_rank(callee: &Callee, args: &[Expr]) -> u8 {
    let Callee::Sql(function) = callee else { return 1 };
    let given = args.iter().map(|arg| arg.declared.unwrap_or(Oid(arg.ty.oid())));
    if function.domains.range(..args.len()).next().is_none() {
        1
    } else if given.eq(function.parameter_oids()) {
        0
    } else {
        2
    }
}
