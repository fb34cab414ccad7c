//! The functions that users define.

use super::collation::Collation;
use super::tuning::FunctionTuning;
use super::tuning::is_default;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use tarn_types::{Type, Volatility};

use super::stored_sql::StoredSql;
use crate::access::Access;
use crate::oid::Oid;

/// A function written in SQL.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Function {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub parameter_names: Vec<String>,
    pub parameter_types: Vec<Type>,
    /// The one column of a plain result has no name.
    pub results: Vec<(String, Type)>,
    /// The table that RETURNS named, whose columns the results were when the function was stored.
    pub row_type: Option<Oid>,
    pub returns_set: bool,
    pub access: Access,
    pub volatility: Volatility,
    pub strict: bool,
    pub body: StoredSql,
    /// Whether the names in the body were resolved when the function was created.
    pub is_atomic: bool,
    /// Whether the body was written as RETURN and an expression. It is kept as a SELECT of that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_return: bool,
    pub comment: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tuning: FunctionTuning,
    /// The extension that it belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extension: Option<Oid>,
    /// Whether its extension implements it, in place of a body.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_native: bool,
    /// The domains of the parameters and then of the results, by position.
    #[serde(default, skip_serializing_if = "is_default")]
    pub domains: BTreeMap<usize, Oid>,
    /// The collation of the call that this copy is for, unless that is the default.
    #[serde(skip)]
    pub collation: Option<Collation>,
}

impl Function {
    /// Returns a function that has no OID, schema, parameters, results or body yet.
    pub fn new(name: &str, access: Access) -> Function {
        Function {
            oid: Oid(0),
            schema: Oid(0),
            name: name.to_owned(),
            parameter_names: Vec::new(),
            parameter_types: Vec::new(),
            results: Vec::new(),
            row_type: None,
            returns_set: false,
            access,
            volatility: Volatility::Volatile,
            strict: false,
            body: StoredSql::default(),
            is_atomic: false,
            is_return: false,
            comment: None,
            tuning: FunctionTuning::default(),
            extension: None,
            is_native: false,
            domains: BTreeMap::new(),
            collation: None,
        }
    }

    /// Returns the table whose columns the function's results follow. The results of an atomic body
    /// are fixed.
    pub fn followed_table(&self) -> Option<Oid> {
        self.row_type.filter(|_| !self.is_atomic)
    }

    /// An extension's operator is stored as a function that has its symbol for a name.
    pub fn is_operator(&self) -> bool {
        self.is_native && !self.name.starts_with(char::is_alphabetic)
    }

    /// Returns the OIDs of the types that the parameters were declared with.
    pub fn parameter_oids(&self) -> Vec<Oid> {
        let declared =
            |(at, ty): (usize, &Type)| self.domains.get(&at).copied().unwrap_or(Oid(ty.oid()));
        self.parameter_types.iter().enumerate().map(declared).collect()
    }

    pub fn result_domain(&self, position: usize) -> Option<Oid> {
        self.domains.get(&(self.parameter_types.len() + position)).copied()
    }

    /// Returns the OID of the type that a result was declared with.
    pub fn result_oid(&self, position: usize) -> Oid {
        self.result_domain(position).unwrap_or(Oid(self.results[position].1.oid()))
    }

    pub fn returns_void(&self) -> bool {
        matches!(self.results[..], [(_, Type::VOID)])
    }

    /// Returns the name and the parameter types, as messages show them.
    pub fn signature(&self) -> String {
        let types: Vec<_> = self.parameter_types.iter().map(Type::to_string).collect();
        format!("{}({})", self.name, types.join(","))
    }
}
