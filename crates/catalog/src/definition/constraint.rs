//! Constraints, as a table's definition lists them.

use super::tuning::is_default;
use serde::{Deserialize, Serialize};

use super::stored_sql::StoredSql;
use crate::oid::Oid;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Constraint {
    pub oid: Oid,
    pub name: String,
    #[serde(rename = "rule")]
    pub kind: ConstraintKind,
    pub timing: Timing,
    pub enforcement: Enforcement,
    pub comment: Option<String>,
    /// Whether it was declared NO INHERIT, which only the catalogs show.
    #[serde(default, skip_serializing_if = "is_default")]
    pub no_inherit: bool,
    /// In a partition, the constraint of the parent that this one stands for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inherited_from: Option<Oid>,
}

/// The kind of a constraint, with the part of its definition that only that kind has.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ConstraintKind {
    NotNull(usize),
    Check(StoredSql),
    /// A primary key or a unique constraint, by its index. The two share one name.
    Key(Oid),
    ForeignKey(ForeignKey),
    /// What lets SET CONSTRAINTS defer the trigger that has this OID.
    Trigger(Oid),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Timing {
    #[default]
    NotDeferrable,
    InitiallyImmediate,
    InitiallyDeferred,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Enforcement {
    /// Every row meets the constraint.
    #[default]
    Valid,
    /// The rows that are older than the constraint have not been checked.
    NotValid,
    NotEnforced,
}

/// The table that has the foreign key is the child, and the table that the key refers to is the
/// parent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ForeignKey {
    pub columns: Vec<usize>,
    pub parent: Oid,
    pub parent_columns: Vec<usize>,
    pub parent_index: Oid,
    pub match_full: bool,
    pub on_update: KeyAction,
    pub on_delete: KeyAction,
    /// The columns that ON DELETE sets to null or to their defaults, if not all of them.
    pub cleared: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum KeyAction {
    NoAction,
    Restrict,
    Cascade,
    SetNull,
    SetDefault,
}

impl Constraint {
    pub fn new(oid: Oid, name: String, kind: ConstraintKind) -> Constraint {
        let timing = Timing::default();
        let enforcement = Enforcement::default();
        Constraint {
            oid,
            name,
            kind,
            timing,
            enforcement,
            comment: None,
            no_inherit: false,
            inherited_from: None,
        }
    }

    pub fn is_valid(&self) -> bool {
        self.enforcement == Enforcement::Valid
    }

    pub fn foreign_key(&self) -> Option<&ForeignKey> {
        if let ConstraintKind::ForeignKey(key) = &self.kind { Some(key) } else { None }
    }

    pub fn is_enforced(&self) -> bool {
        self.enforcement != Enforcement::NotEnforced
    }
}

impl KeyAction {
    pub fn keywords(self) -> &'static str {
        match self {
            KeyAction::NoAction => "NO ACTION",
            KeyAction::Restrict => "RESTRICT",
            KeyAction::Cascade => "CASCADE",
            KeyAction::SetNull => "SET NULL",
            KeyAction::SetDefault => "SET DEFAULT",
        }
    }
}
