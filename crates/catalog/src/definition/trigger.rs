//! Triggers, as the definition of a table or a view lists them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tarn_types::{Result, err};

use super::constraint::{Constraint, ConstraintKind};
use super::dependency::{Dependency, Edge};
use super::relation::Relation;
use super::stored_sql::StoredSql;
use crate::oid::Oid;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trigger {
    pub oid: Oid,
    pub name: String,
    pub timing: TriggerTiming,
    pub events: BTreeSet<TriggerEvent>,
    pub is_per_row: bool,
    /// The positions of the columns after UPDATE OF.
    pub columns: Vec<usize>,
    /// What follows WHEN.
    pub condition: Option<StoredSql>,
    pub function: TriggerFunction,
    pub arguments: Vec<String>,
    /// The names of the transition tables.
    pub old_table: Option<String>,
    pub new_table: Option<String>,
    /// The table after FROM in CREATE CONSTRAINT TRIGGER.
    pub referenced: Option<Oid>,
    pub mode: TriggerMode,
    pub comment: Option<String>,
    /// In a partition, the trigger of the parent that this one is a copy of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inherited_from: Option<Oid>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TriggerTiming {
    Before,
    After,
    InsteadOf,
}

/// In the order in which a definition shows them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum TriggerEvent {
    Insert,
    Delete,
    Update,
    Truncate,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum TriggerFunction {
    User(Oid),
    /// A function of `pg_catalog`. It goes by its name, since its OID differs between versions.
    BuiltIn(String),
}

/// Under which `session_replication_role` a trigger fires.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TriggerMode {
    Origin,
    Replica,
    Always,
    Disabled,
}

impl TriggerTiming {
    pub fn keywords(self) -> &'static str {
        match self {
            TriggerTiming::Before => "BEFORE",
            TriggerTiming::After => "AFTER",
            TriggerTiming::InsteadOf => "INSTEAD OF",
        }
    }

    /// Returns its bit in `pg_trigger.tgtype`, and in the grammar's trees.
    pub fn bit(self) -> i32 {
        match self {
            TriggerTiming::Before => 2,
            TriggerTiming::After => 0,
            TriggerTiming::InsteadOf => 64,
        }
    }
}

impl TriggerEvent {
    pub const ALL: [TriggerEvent; 4] =
        [TriggerEvent::Insert, TriggerEvent::Delete, TriggerEvent::Update, TriggerEvent::Truncate];

    pub fn keyword(self) -> &'static str {
        match self {
            TriggerEvent::Insert => "INSERT",
            TriggerEvent::Delete => "DELETE",
            TriggerEvent::Update => "UPDATE",
            TriggerEvent::Truncate => "TRUNCATE",
        }
    }

    /// Returns its bit in `pg_trigger.tgtype`, and in the grammar's trees.
    pub fn bit(self) -> i32 {
        4 << self as i32
    }
}

impl Trigger {
    pub fn is_on(&self, is_replica: bool) -> bool {
        match self.mode {
            TriggerMode::Origin => !is_replica,
            TriggerMode::Replica => is_replica,
            TriggerMode::Always => true,
            TriggerMode::Disabled => false,
        }
    }

    /// Returns whether it may run code while its statement is still writing.
    pub fn interrupts_writes(&self) -> bool {
        self.timing != TriggerTiming::After || self.condition.is_some()
    }

    pub fn edges(&self, table: Oid) -> impl Iterator<Item = Edge> {
        let object = Dependency::Trigger(table, self.oid);
        let function = match self.function {
            TriggerFunction::User(oid) => Some(Dependency::Function(oid)),
            TriggerFunction::BuiltIn(_) => None,
        };
        let columns = self.columns.iter().map(|&position| Dependency::Column(table, position));
        let of_condition = self.condition.iter().flat_map(|source| &source.depends_on).copied();
        let needed: BTreeSet<_> = columns.chain(of_condition).chain(function).collect();
        let tables = self.referenced.into_iter().chain([table]).map(Dependency::Table);
        let needed = needed.into_iter().map(move |on| Edge { object, on, is_automatic: false });
        needed.chain(tables.map(move |on| Edge { object, on, is_automatic: true }))
    }
}

impl Relation {
    pub fn trigger(&self, oid: Oid) -> Option<&Trigger> {
        self.triggers.iter().find(|trigger| trigger.oid == oid)
    }

    pub fn trigger_position(&self, name: &str) -> Result<usize> {
        let missing = || {
            err!(UNDEFINED_OBJECT, "trigger \"{name}\" for table \"{}\" does not exist", self.name)
        };
        self.triggers.iter().position(|trigger| trigger.name == name).ok_or_else(missing)
    }

    /// Returns the constraint that CREATE CONSTRAINT TRIGGER made together with a trigger.
    pub fn constraint_of_trigger(&self, trigger: Oid) -> Option<&Constraint> {
        self.constraints.iter().find(|constraint| constraint.trigger() == Some(trigger))
    }

    pub fn has_instead_of(&self, event: TriggerEvent) -> bool {
        let mut instead = self.triggers.iter().filter(|own| own.timing == TriggerTiming::InsteadOf);
        instead.any(|trigger| trigger.events.contains(&event))
    }

    /// Puts a trigger among the others, which fire in the order of their names.
    pub fn insert_trigger(&mut self, trigger: Trigger) {
        let position = self.triggers.partition_point(|other| other.name < trigger.name);
        self.triggers.insert(position, trigger);
    }

    pub fn remove_trigger(&mut self, oid: Oid) {
        self.triggers.retain(|trigger| trigger.oid != oid);
        self.constraints.retain(|constraint| constraint.trigger() != Some(oid));
    }
}

impl Constraint {
    pub fn trigger(&self) -> Option<Oid> {
        if let ConstraintKind::Trigger(oid) = self.kind { Some(oid) } else { None }
    }
}
