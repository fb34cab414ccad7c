//! DDL as the binder hands it over, with its names not yet resolved and its expressions as text.

use tarn_catalog::{Attribute, DatabaseLocale, Function, Name, RelationKind, StoredSql};
use tarn_types::{Error, LocaleSpec, Result};

use super::{
    AccessDdl, Alteration, Assignment, ConstraintSpec, Element, FunctionOptions, FunctionRef,
    IndexSpec, NewRelation, Partitioning, PolicyDdl, RoleRef, RoutineKind, SequenceOptions,
    StatisticsDdl, TableName, TypeDdl, ViewOptions,
};

pub enum Ddl {
    Access(AccessDdl),
    CreateDatabase {
        name: String,
        owner: RoleRef,
        locale: DatabaseLocale,
    },
    RenameDatabase {
        name: String,
        new_name: String,
    },
    Collation(CollationDdl),
    Extension(ExtensionDdl),
    Statistics(StatisticsDdl),
    Trigger(super::TriggerDdl),
    Operator(super::OperatorDdl),
    /// The flag tells whether the statement says DOMAIN.
    Type(bool, TypeDdl),
    CreateMaterializedView {
        view: NewRelation,
        columns: Vec<Attribute>,
        query: StoredSql,
        with_data: bool,
    },
    Refresh {
        view: Name,
        concurrently: bool,
        with_data: bool,
    },
    /// A DROP of a kind of object that cannot exist, with the error for each name.
    DropAbsent {
        tag: &'static str,
        missing: Vec<Error>,
        if_exists: bool,
    },
    /// No assignment is RESET ALL.
    AlterDatabase(String, Option<Assignment>),
    DropDatabase {
        name: String,
        if_exists: bool,
        force: bool,
    },
    /// A schema without a name gets its owner's name.
    CreateSchema {
        name: Option<String>,
        owner: RoleRef,
        if_not_exists: bool,
        /// The statements that make its objects, in the order in which they run.
        elements: Vec<String>,
    },
    RenameSchema {
        name: String,
        new_name: String,
    },
    DropSchemas(Vec<String>, Dropping),
    CreateTable {
        table: NewRelation,
        elements: Vec<Element>,
        constraints: Vec<ConstraintSpec>,
        partitioning: Partitioning,
    },
    CreateView {
        view: NewRelation,
        columns: Vec<Attribute>,
        query: StoredSql,
        options: ViewOptions,
        replace: bool,
    },
    Policy(PolicyDdl),
    CreateSequence(NewRelation, SequenceOptions),
    CreateIndex {
        table: TableName,
        name: Option<String>,
        if_not_exists: bool,
        index: IndexSpec,
        concurrently: bool,
    },
    Alter {
        kind: RelationKind,
        name: Name,
        is_only: bool,
        if_exists: bool,
        alterations: Vec<Alteration>,
    },
    DropRelations(RelationKind, Vec<Name>, Dropping),
    DropIndexConcurrently(Name, Dropping),
    Truncate {
        tables: Vec<TableName>,
        restart: bool,
        cascade: bool,
    },
    /// The function has no OID or schema yet, and the names in an atomic body are not resolved.
    CreateFunction {
        name: Name,
        function: Function,
        replace: bool,
    },
    AlterFunction(FunctionRef, FunctionOptions),
    MoveFunction {
        function: FunctionRef,
        schema: Option<String>,
        new_name: Option<String>,
    },
    /// With an error in place of each function one of whose types does not exist.
    DropFunctions(RoutineKind, Vec<Result<FunctionRef>>, Dropping),
    Comment(Commented, Option<String>),
    Reindex {
        target: Reindexed,
        concurrently: bool,
    },
    DiscardTemporary,
    Maintain(Maintenance),
}

pub enum Reindexed {
    Relation(RelationKind, Name),
    Schema(String),
    Database,
    /// The system tables have no indexes.
    System,
}

pub enum CollationDdl {
    Create {
        name: Name,
        spec: LocaleSpec,
        if_not_exists: bool,
    },
    /// Gives it another name, another schema, or both as they are.
    Move {
        name: Name,
        schema: Option<String>,
        new_name: Option<String>,
    },
    SetOwner(Name, RoleRef),
    Drop(Vec<Name>, Dropping),
}

pub enum ExtensionDdl {
    Create { name: String, schema: Option<String>, version: Option<String>, if_not_exists: bool },
    Update { name: String, version: Option<String> },
    Drop(Vec<String>, Dropping),
}

pub enum Commented {
    Relation(RelationKind, Name),
    Column(Name, String),
    Constraint(Name, String),
    Function(FunctionRef),
    Schema(String),
    Database(String),
    Role(String),
    Collation(Name),
    Extension(String),
    Type(Name),
    DomainConstraint(Name, String),
    Statistics(Name),
}

#[derive(Clone, Copy)]
pub struct Dropping {
    pub if_exists: bool,
    pub cascade: bool,
}

/// VACUUM or ANALYZE.
pub struct Maintenance {
    /// Each with the columns to analyze, if not all. No tables means every table.
    pub tables: Vec<(TableName, Vec<String>)>,
    pub vacuum: bool,
    pub analyze: bool,
    pub full: bool,
    pub verbose: bool,
    pub skips_locked: bool,
}
