//! DDL as the binder hands it over, with its names not yet resolved.

use tarn_types::{Type, Volatility, key};

use crate::catalog::{Attribute, Function, IndexKind, Name};

pub(crate) enum Ddl {
    CreateDatabase(String),
    /// No assignment is RESET ALL.
    AlterDatabase(String, Option<crate::command::Assignment>),
    DropDatabase {
        name: String,
        if_exists: bool,
        force: bool,
    },
    CreateSchema {
        name: String,
        if_not_exists: bool,
    },
    RenameSchema {
        name: String,
        new_name: String,
    },
    DropSchemas(Vec<String>, Dropping),
    CreateTable {
        name: Name,
        if_not_exists: bool,
        columns: Vec<ColumnSpec>,
        indexes: Vec<IndexSpec>,
    },
    CreateIndex {
        table: Name,
        if_not_exists: bool,
        index: IndexSpec,
    },
    AlterTable {
        table: Name,
        if_exists: bool,
        alterations: Vec<Alteration>,
    },
    DropTables(Vec<Name>, Dropping),
    DropIndexes(Vec<Name>, Dropping),
    Truncate(Vec<Name>),
    /// The function has no OID or schema yet, nor the dependencies of an atomic body.
    CreateFunction {
        name: Name,
        function: Function,
        replace: bool,
        is_atomic: bool,
    },
    AlterFunction(FunctionRef, FunctionOptions),
    DropFunctions(Vec<FunctionRef>, Dropping),
    Maintain(Maintenance),
}

pub(crate) struct ColumnSpec {
    /// Without its default.
    pub attribute: Attribute,
    /// The text of the expression.
    pub default: Option<String>,
}

pub(crate) struct IndexSpec {
    pub name: Option<String>,
    pub kind: IndexKind,
    pub columns: Vec<(String, key::Order)>,
    pub nulls_not_distinct: bool,
}

pub(crate) enum Alteration {
    AddColumn { column: ColumnSpec, indexes: Vec<IndexSpec>, if_not_exists: bool },
    DropColumn { name: String, dropping: Dropping },
    AddKey(IndexSpec),
    DropConstraint { name: String, if_exists: bool },
    SetDefault(String, Option<String>),
    SetNotNull(String, bool),
}

#[derive(Clone, Copy)]
pub(crate) struct Dropping {
    pub if_exists: bool,
    pub cascade: bool,
}

pub(crate) struct FunctionRef {
    pub name: Name,
    /// `None` if the name alone is to tell the function.
    pub types: Option<Vec<Type>>,
}

#[derive(Default)]
pub(crate) struct FunctionOptions {
    pub volatility: Option<Volatility>,
    pub strict: Option<bool>,
}

/// VACUUM or ANALYZE.
pub(crate) struct Maintenance {
    /// Each with the columns to analyze, if not all. No tables means every table.
    pub tables: Vec<(Name, Vec<String>)>,
    pub vacuum: bool,
    pub analyze: bool,
    pub full: bool,
    pub verbose: bool,
}
