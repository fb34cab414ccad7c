//! A new relation, and the columns, constraints and indexes of a table.

use tarn_catalog::{
    Attribute, Collation, Enforcement, Generation, IndexKind, IndexMethod, KeyAction, LakeOptions,
    Name, Persistence, StorageParameters, Timing,
};
use tarn_types::key;

use super::SequenceOptions;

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
