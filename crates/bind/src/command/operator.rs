//! The statements that make users' aggregates, operators and casts.

use tarn_catalog::{Function, Name, Oid, UserCast};
use tarn_types::Result;

use super::{Dropping, FunctionRef};

/// Nothing in these has an OID or a schema yet.
pub enum OperatorDdl {
    CreateAggregate {
        name: Name,
        aggregate: Box<Function>,
        replace: bool,
        /// The attributes that mean nothing, and get a warning.
        unknown: Vec<String>,
    },
    CreateOperator(Name, Box<Function>, OperatorOptions),
    AlterOperator(FunctionRef, OperatorOptions),
    CreateCast(UserCast),
    CommentOnCast(CastRef, Option<String>),
    /// With an error in place of the cast, if one of its types does not exist.
    DropCast(Result<CastRef>, Dropping),
}

#[derive(Clone, Copy)]
pub struct CastRef {
    pub source: Oid,
    pub target: Oid,
}

#[derive(Default)]
pub struct OperatorOptions {
    pub commutator: Option<Name>,
    pub negator: Option<Name>,
    /// An inner `None` is NONE.
    pub restrict: Option<Option<String>>,
    pub join: Option<Option<String>>,
    pub hashes: Option<bool>,
    pub merges: Option<bool>,
    /// The attributes that mean nothing, and get a warning.
    pub unknown: Vec<String>,
}

impl OperatorDdl {
    pub fn tag(&self) -> &'static str {
        match self {
            OperatorDdl::CreateAggregate { .. } => "CREATE AGGREGATE",
            OperatorDdl::CreateOperator(..) => "CREATE OPERATOR",
            OperatorDdl::AlterOperator(..) => "ALTER OPERATOR",
            OperatorDdl::CreateCast(_) => "CREATE CAST",
            OperatorDdl::CommentOnCast(..) => "COMMENT",
            OperatorDdl::DropCast(..) => "DROP CAST",
        }
    }
}
