//! What an expression can call.

use std::sync::Arc;
use tarn_types::{Env, Type};

use tarn_catalog::{Function, SessionFunction};
use tarn_types::{Body, Call, Error, Result, Value, Volatility};

#[derive(Clone)]
pub enum Callee {
    Builtin(&'static tarn_types::Function),
    Session(&'static SessionFunction),
    Sql(Arc<Function>),
}

impl Callee {
    pub fn name(&self) -> &str {
        match self {
            Callee::Builtin(function) => function.name,
            Callee::Session(function) => function.name,
            Callee::Sql(function) => &function.name,
        }
    }

    pub fn volatility(&self) -> Volatility {
        match self {
            Callee::Builtin(function) => function.volatility,
            Callee::Session(function) => function.volatility,
            Callee::Sql(function) => function.volatility,
        }
    }

    pub fn returns_set(&self) -> bool {
        match self {
            Callee::Builtin(function) => matches!(function.body, Body::Set(_)),
            Callee::Session(function) => function.columns.is_some(),
            Callee::Sql(function) => function.returns_set,
        }
    }

    #[inline]
    pub fn is_strict(&self) -> bool {
        match self {
            Callee::Builtin(function) => function.strict,
            Callee::Session(function) => function.strict,
            Callee::Sql(function) => function.strict,
        }
    }
}

impl PartialEq for Callee {
    fn eq(&self, other: &Callee) -> bool {
        match (self, other) {
            (Callee::Builtin(a), Callee::Builtin(b)) => std::ptr::eq(*a, *b),
            (Callee::Session(a), Callee::Session(b)) => std::ptr::eq(*a, *b),
            (Callee::Sql(a), Callee::Sql(b)) => (a.oid, a.collation) == (b.oid, b.collation),
            _ => false,
        }
    }
}

/// Calls a function that needs no session. The caller has dealt with strictness.
#[inline]
pub fn call_builtin(
    function: &tarn_types::Function,
    args: &[Value],
    types: &[Type],
    env: &dyn Env,
) -> Result<Value> {
    match (function.body, args) {
        (Body::Scalar(body), _) => body(&Call { args, types, env, locale: function.locale }),
        (Body::Compare(comparison), [left, right]) => Ok(comparison.holds(left.cmp(right)).into()),
        _ => Err(Error::internal(format!("{} does not return one value", function.name))),
    }
}
