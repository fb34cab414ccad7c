//! Constraints, as a table's definition lists them.

use serde::{Deserialize, Serialize};

use super::{Oid, Source};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Constraint {
    pub oid: Oid,
    pub name: String,
    pub rule: Rule,
    pub timing: Timing,
    pub enforcement: Enforcement,
    pub comment: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Rule {
    NotNull(usize),
    Check(Source),
    /// A primary key or a unique constraint, by its index. The two share one name.
    Key(Oid),
    ForeignKey(ForeignKey),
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
    /// Every row meets it.
    #[default]
    Valid,
    /// The rows that are older than it have not been checked.
    NotValid,
    NotEnforced,
}

/// The table that has it is the child, and the one that it refers to the parent.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
    pub fn new(oid: Oid, name: String, rule: Rule) -> Constraint {
        let (timing, enforcement) = Default::default();
        Constraint { oid, name, rule, timing, enforcement, comment: None }
    }

    pub fn is_valid(&self) -> bool {
        self.enforcement == Enforcement::Valid
    }

    pub fn foreign_key(&self) -> Option<&ForeignKey> {
        if let Rule::ForeignKey(key) = &self.rule { Some(key) } else { None }
    }

    pub fn is_enforced(&self) -> bool {
        self.enforcement != Enforcement::NotEnforced
    }
}
