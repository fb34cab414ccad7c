//! DDL as the binder hands it over, with its names not yet resolved and its expressions as text.

use super::{PartitionChange, Partitioning, TableName};
use super::{PolicyDdl, ViewOptions};
use super::{StatisticsDdl, TypeDdl};
use crate::command::{Assignment, FunctionOptions, FunctionRef, RoutineKind};
use tarn_catalog::IndexMethod;
use tarn_catalog::Oid;

use tarn_catalog::{
    Attribute, Enforcement, Function, Generation, IndexKind, KeyAction, LakeOptions, Name,
    Persistence, RelationKind, StoredSql, Timing,
};
use tarn_catalog::{Collation, DatabaseLocale, ReplicaIdentity, StorageParameters};
use tarn_types::{Error, LocaleSpec};
use tarn_types::{Result, Type, key};

use super::access::{AccessDdl, RoleRef};
use super::sequence::SequenceOptions;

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

/// Storage parameters to set, and without a value to reset.
pub type ParameterChanges = Vec<(String, Option<String>)>;

pub struct NewRelation {
    pub name: Name,
    pub persistence: Persistence,
    pub if_not_exists: bool,
    /// The options of a lake table.
    pub lake: Option<LakeOptions>,
    pub parameters: StorageParameters,
}

/// CREATE TABLE AS or SELECT INTO, apart from its query.
pub struct CreateAs {
    pub table: NewRelation,
    /// The names of the first columns, which replace the query's names.
    pub names: Vec<String>,
    pub with_data: bool,
}

pub enum Element {
    Column(Box<ColumnSpec>),
    Like(Like),
}

/// A table whose columns are copied, and what comes with them.
pub struct Like {
    pub table: Name,
    pub comments: bool,
    pub checks: bool,
    pub defaults: bool,
    pub generated: bool,
    pub identity: bool,
    pub indexes: bool,
    pub storage: bool,
    pub compression: bool,
    pub statistics: bool,
}

pub struct ColumnSpec {
    /// Only the name, the type, the collation and the tuning are set.
    pub attribute: Attribute,
    pub value: Option<ColumnValue>,
}

/// Where a column's values come from when a statement gives none.
pub enum ColumnValue {
    Default(String),
    Serial,
    Identity(Box<IdentitySpec>),
    Generated { sql: String, is_virtual: bool },
}

impl ColumnValue {
    pub fn noun(&self) -> &'static str {
        match self {
            ColumnValue::Default(_) | ColumnValue::Serial => "default",
            ColumnValue::Identity(_) => "identity",
            ColumnValue::Generated { .. } => "generation expression",
        }
    }
}

pub struct IdentitySpec {
    pub always: bool,
    pub options: SequenceOptions,
}

pub struct ConstraintSpec {
    pub name: Option<String>,
    pub kind: ConstraintKindSpec,
    pub timing: Timing,
    pub enforcement: Enforcement,
    pub no_inherit: bool,
}

impl ConstraintSpec {
    pub fn new(kind: ConstraintKindSpec) -> ConstraintSpec {
        ConstraintSpec {
            name: None,
            kind,
            timing: Timing::default(),
            enforcement: Enforcement::default(),
            no_inherit: false,
        }
    }

    pub fn is_primary(&self) -> bool {
        matches!(self.kind, ConstraintKindSpec::Key(IndexSpec { kind: IndexKind::PrimaryKey, .. }))
    }
}

pub enum ConstraintKindSpec {
    NotNull(String),
    Check(String),
    Key(IndexSpec),
    /// USING INDEX.
    KeyOfIndex(IndexKind, String),
    ForeignKey(ForeignKeySpec),
}

pub struct ForeignKeySpec {
    pub columns: Vec<String>,
    pub parent: Name,
    /// An empty list means the parent's primary key.
    pub parent_columns: Vec<String>,
    pub match_full: bool,
    pub on_update: KeyAction,
    pub on_delete: KeyAction,
    pub cleared: Vec<String>,
}

pub struct IndexSpec {
    pub kind: IndexKind,
    pub keys: Vec<KeySpec>,
    pub included: Vec<String>,
    pub predicate: Option<String>,
    pub nulls_not_distinct: bool,

    pub parameters: StorageParameters,
    pub method: IndexMethod,
    /// For an exclusion constraint, an operator for each key.
    pub exclusion: Vec<String>,
}

#[derive(PartialEq)]
pub struct KeySpec {
    /// The table's column, or what the index calls its expression.
    pub name: String,
    pub expr: Option<String>,
    pub order: key::Order,
    pub operator_class: Option<Name>,
    pub class_parameters: StorageParameters,
    pub collation: Option<Collation>,
}

pub enum Alteration {
    AddColumn {
        column: ColumnSpec,
        constraints: Vec<ConstraintSpec>,
        if_not_exists: bool,
    },
    DropColumn(String, Dropping),
    Column(String, ColumnChange),
    Retype(Retype),
    EnableRowSecurity(bool),
    ForceRowSecurity(bool),
    ViewOptions(ViewOptions),
    AddConstraint(ConstraintSpec),
    DropConstraint(String, Dropping),
    ValidateConstraint(String),
    AlterConstraint {
        name: String,
        timing: Option<Timing>,
        is_enforced: Option<bool>,
    },
    Rename(String),
    RenameColumn(String, String),
    RenameConstraint(String, String),
    SetSchema(String),
    SetOwner(RoleRef),
    SetLogged(bool),
    Sequence(SequenceOptions),
    /// ENABLE or DISABLE TRIGGER.
    Triggers {
        which: Triggers,
        mode: tarn_catalog::TriggerMode,
    },
    Partition(PartitionChange),
    Parameters(ParameterChanges),
    /// The index is named for `ReplicaIdentity::Index`, whose OID is not known yet.
    ReplicaIdentity(ReplicaIdentity, String),
    ClusterOn(Option<String>),
    /// The statistics target of the key of an index that has this number.
    KeyTarget(usize, Option<i16>),
    /// The statement asks for what is so already.
    Nothing,
}

pub enum ColumnChange {
    Default(Option<String>),
    NotNull(bool),
    AddIdentity(IdentitySpec),
    SetIdentity(SequenceOptions),
    DropIdentity { if_exists: bool },
    SetExpression(String),
    DropExpression { if_exists: bool },
    StatisticsTarget(Option<i16>),
    Storage(Option<char>),
    Compression(Option<char>),
    Parameters(ParameterChanges),
}

pub struct Retype {
    pub column: String,
    pub ty: Type,
    pub typmod: i32,
    pub collation: Option<Collation>,
    pub domain: Option<Oid>,
    pub using: Option<String>,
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

impl ColumnSpec {
    /// No generated column may use another, so all must be known as such before any is checked.
    pub fn generation(&self) -> Option<Generation> {
        match self.value {
            Some(ColumnValue::Generated { is_virtual, .. }) => {
                Some(Generation::Expression { is_virtual })
            }
            _ => None,
        }
    }
}

pub enum Triggers {
    /// With the system's own, which enforce foreign keys.
    All,
    OfUsers,
    Named(String),
}
