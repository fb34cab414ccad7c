//! Expressions that can be sent to another process, and have the same values there.

use std::cmp::Ordering;
use tarn_types::Locale;

use serde::de::Error as _;
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tarn_types::{Type, Volatility};

use super::call::Callee;
use crate::expr::{Expr, Op};

impl Expr {
    /// Returns whether the expression needs nothing from the database or the session, apart from
    /// the session's formats.
    pub fn is_portable(&self) -> bool {
        self.parts().all(|part| match &part.op {
            Op::Call(callee, _) | Op::Quantified { test: callee, .. } => {
                matches!(callee, Callee::Builtin(function) if function.volatility == Volatility::Immutable && function.extension.is_none() && !follows_database_locale(function))
            }
            Op::Cast(cast, _) => cast.volatility() == Volatility::Immutable,
            Op::Parameter(_)
            | Op::Row(_)
            | Op::Conform(_)
            | Op::OrderedSet(..)
            | Op::Sorted(_)
            | Op::Subquery { .. } => false,
            _ => true,
        })
    }
}

/// Text search finds words by the locale of the database.
fn follows_database_locale(function: &tarn_types::Function) -> bool {
    let is_about_words = |ty: &Type| matches!(*ty, Type::REGCONFIG | Type::REGDICTIONARY);
    function.signature.arguments.iter().any(is_about_words) || function.name == "ts_parse"
}

/// A built-in function or operator goes by its name and its parameters' types.
impl Serialize for Callee {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Callee::Builtin(function) = self else {
            return Err(S::Error::custom("only built-in functions are portable"));
        };
        (function.name, function.signature.arguments, function.signature.variadic, function.locale)
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Callee {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Callee, D::Error> {
        let (name, types, variadic, locale) =
            <(String, Vec<Type>, bool, Locale)>::deserialize(deserializer)?;
        let mut overloads = tarn_types::functions(&name).iter().chain(tarn_types::operators(&name));
        let found = overloads.find(|function| {
            function.signature.arguments == types && function.signature.variadic == variadic
        });
        found
            .map(|function| Callee::Builtin(function.under(locale)))
            .ok_or_else(|| D::Error::custom(format!("no function {name}")))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Ordering")]
pub enum PortableOrdering {
    Less,
    Equal,
    Greater,
}
