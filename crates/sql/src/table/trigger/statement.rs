//! What the commands of one statement share, so that its triggers fire once for each table and event.
//!
//! A statement has several commands if it writes in WITH, or if the actions of foreign keys do.

use std::sync::Arc;
use tarn_mvcc::View;

use parking_lot::Mutex;
use tarn_catalog::{Oid, Trigger, TriggerEvent};
use tarn_types::Result;

use super::Images;
use crate::exec::RowStore;
use crate::transaction::Context;

#[derive(Default)]
pub(crate) struct StatementTriggers {
    groups: Vec<Group>,
    /// What the statement reads through, and so does a function of its triggers that is not VOLATILE.
    pub(super) view: Option<View>,
}

#[derive(Clone, Copy)]
pub(in crate::table) struct GroupId(pub usize);

/// The commands that cause one event in one table.
pub(super) struct Group {
    table: Oid,
    event: TriggerEvent,
    /// How many commands have ended. Only the last one's AFTER STATEMENT triggers fire.
    pub round: usize,
    transition: Option<Arc<TransitionTables>>,
    /// Whether a trigger has been shown the transition tables. A later command starts a new group.
    is_closed: bool,
}

/// The rows that a statement has replaced and written, as far as some trigger names them.
pub(crate) struct TransitionTables {
    pub table: Oid,
    pub old: Option<Arc<Mutex<RowStore>>>,
    pub new: Option<Arc<Mutex<RowStore>>>,
}

impl StatementTriggers {
    /// Returns the group that a command joins, and whether the command is its first.
    pub(super) fn open(&mut self, table: Oid, event: TriggerEvent) -> (GroupId, bool) {
        let last =
            self.groups.iter().rposition(|group| (group.table, group.event) == (table, event));
        if let Some(position) = last.filter(|&position| !self.groups[position].is_closed) {
            return (GroupId(position), false);
        }
        self.groups.push(Group { table, event, round: 0, transition: None, is_closed: false });
        (GroupId(self.groups.len() - 1), true)
    }

    pub(super) fn group(&mut self, id: GroupId) -> &mut Group {
        &mut self.groups[id.0]
    }
}

impl Group {
    /// Returns the tables in which a command must keep its rows for these triggers, if any.
    pub fn capture<'a>(
        &mut self,
        context: &Context,
        triggers: impl Iterator<Item = &'a Trigger> + Clone,
    ) -> Option<Arc<TransitionTables>> {
        let store = |is_named: fn(&Trigger) -> bool| {
            let store = || RowStore::new(&context.connection, "a transition table");
            triggers.clone().any(is_named).then(|| Arc::new(Mutex::new(store())))
        };
        if self.transition.is_none() {
            let old = store(|trigger| trigger.old_table.is_some());
            let new = store(|trigger| trigger.new_table.is_some());
            let is_needed = old.is_some() || new.is_some();
            self.transition =
                is_needed.then(|| Arc::new(TransitionTables { table: self.table, old, new }));
        }
        self.transition.clone()
    }

    pub fn close(&mut self) -> Option<Arc<TransitionTables>> {
        self.is_closed = true;
        self.transition.clone()
    }
}

impl TransitionTables {
    pub(super) fn push(&self, images: Images) -> Result<()> {
        for (store, row) in [(&self.old, images.old), (&self.new, images.new)] {
            if let (Some(store), Some(row)) = (store, row) {
                store.lock().push(row.iter().cloned())?;
            }
        }
        Ok(())
    }
}
