//! The statements on triggers.

use std::collections::BTreeSet;

use tarn_catalog::{Name, Timing, TriggerEvent, TriggerTiming};

use super::ddl::Dropping;

pub enum TriggerDdl {
    Create(Box<NewTrigger>),
    Rename(TriggerRef, String),
    Comment(TriggerRef, Option<String>),
    Drop(TriggerRef, Dropping),
}

pub struct TriggerRef {
    pub table: Name,
    pub name: String,
}

pub struct NewTrigger {
    pub table: Name,
    pub name: String,
    pub replace: bool,
    pub timing: TriggerTiming,
    pub events: BTreeSet<TriggerEvent>,
    pub is_per_row: bool,
    pub columns: Vec<String>,
    pub condition: Option<String>,
    pub function: Name,
    pub arguments: Vec<String>,
    pub transitions: Vec<Transition>,
    /// Only a constraint trigger has these two.
    pub deferral: Option<Timing>,
    pub referenced: Option<Name>,
}

/// An item after REFERENCING.
pub struct Transition {
    pub name: String,
    pub is_new: bool,
    pub is_table: bool,
}

impl TriggerDdl {
    pub fn tag(&self) -> &'static str {
        match self {
            TriggerDdl::Create(_) => "CREATE TRIGGER",
            TriggerDdl::Rename(..) => "ALTER TRIGGER",
            TriggerDdl::Comment(..) => "COMMENT",
            TriggerDdl::Drop(..) => "DROP TRIGGER",
        }
    }
}
