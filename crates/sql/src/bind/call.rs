//! Binding calls: to built-in functions, to those of the session, and to those written in SQL.

use pg_query::protobuf as ast;
use tarn_types::{
    Body, Error, Resolved, Result, Signature, Type, Unresolved, bail, functions,
    is_postgres_function, resolve_function,
};

use super::Binder;
use super::operator::unresolved_error;
use crate::builtin::session_functions;
use crate::catalog::{Dependency, Name, Oid};
use crate::error::refuse;
use crate::expr::{Callee, Expr, Op};

const ARGUMENTS_MAX: usize = 100;

impl Binder<'_> {
    /// Binds a call, and leaves it to the caller to see whether it returns rows.
    pub fn bare_call(&mut self, call: &ast::FuncCall) -> Result<Expr> {
        refuse([(call.func_variadic, "a VARIADIC argument")])?;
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
            self.scope().clause.of_aggregate_arguments()
        } else {
            self.scope().clause
        };
        let args = self.in_clause(clause, |binder| binder.exprs(&call.args))?;
        if let ("pg_typeof", [arg]) = (name.name.as_str(), &args[..]) {
            // The argument is still evaluated, for its effects and its errors.
            let ty = Expr::constant(arg.ty.oid(), Type::REGTYPE);
            return Ok(match arg.op {
                Op::Const(_) => ty,
                _ => Expr::new(Op::With, vec![arg.clone(), ty], Type::REGTYPE),
            });
        }
        let expr = self.resolve_call(&name, candidates, args)?;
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

    /// Calls a built-in function that takes no arguments.
    pub fn builtin_call(&mut self, name: &str) -> Result<Expr> {
        let name = Name { schema: Some("pg_catalog".into()), name: name.into() };
        self.resolve_call(&name, self.candidates(&name)?, Vec::new())
    }

    fn candidates(&self, name: &Name) -> Result<Vec<Callee>> {
        let catalog = self.context.catalog();
        let mut candidates = Vec::new();
        let schemas = catalog.schemas_for(name)?;
        if schemas.contains(&Oid::PG_CATALOG) {
            candidates.extend(functions(&name.name).iter().map(Callee::Builtin));
        }
        let in_path = session_functions(&name.name).filter(|it| schemas.contains(&it.schema));
        candidates.extend(in_path.map(Callee::Session));
        for function in catalog.functions(name)? {
            // One that is earlier on the search path hides another with the same parameters.
            if !candidates.iter().any(|it| signature(it).arguments == function.parameter_types) {
                candidates.push(Callee::Sql(function));
            }
        }
        Ok(candidates)
    }

    fn resolve_call(
        &mut self,
        name: &Name,
        candidates: Vec<Callee>,
        mut args: Vec<Expr>,
    ) -> Result<Expr> {
        let signatures: Vec<_> = candidates.iter().map(signature).collect();
        let types: Vec<_> = args.iter().map(|arg| arg.ty).collect();
        let resolved = match resolve_function(&signatures, &types) {
            Ok(resolved) => resolved,
            Err(unresolved) => {
                return match (unresolved, Type::from_name(&name.name)) {
                    // `int8(x)` is another way to write a cast.
                    (Unresolved::NoMatch, Ok(ty)) if args.len() == 1 => {
                        self.explicit(args.remove(0), ty, -1)
                    }
                    _ if candidates.is_empty() && is_postgres_function(&name.name) => {
                        Err(Error::unsupported(format_args!("the function {name}")))
                    }
                    _ => {
                        let types =
                            types.iter().map(Type::to_string).collect::<Vec<_>>().join(", ");
                        Err(unresolved_error("function", &format!(" {name}({types})"), unresolved))
                    }
                };
            }
        };
        let args = self.coerce_arguments(args, &resolved)?;
        let callee = candidates[resolved.index].clone();
        if let Callee::Sql(function) = &callee {
            self.depends_on.insert(Dependency::Function(function.oid));
        }
        Ok(Expr::new(Op::Call(callee, resolved.arguments.into()), args, resolved.returns))
    }

    pub fn coerce_arguments(&mut self, args: Vec<Expr>, resolved: &Resolved) -> Result<Vec<Expr>> {
        args.into_iter().zip(&resolved.arguments).map(|(arg, &ty)| self.implicit(arg, ty)).collect()
    }
}

fn signature(callee: &Callee) -> Signature<'_> {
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

fn is_aggregate(callee: &Callee) -> bool {
    matches!(callee, Callee::Builtin(function) if matches!(function.body, Body::Aggregate(_)))
}
