//! The executor's side of triggers: rows that triggers see first, and the transition tables.

use std::sync::Arc;

use parking_lot::Mutex;
use tarn_catalog::{Oid, TriggerEvent};
use tarn_mvcc::Locked;
use tarn_plan::{Change, Expr, Modify, Slot, SystemColumn, TransitionScan};
use tarn_types::{Result, Value, err};

use super::modify::{ChangeOutcome, Modifier, check_self_modified};
use super::{Execution, Operator, RowStore};
use crate::table::RowId;
use crate::table::integrity::transition_tables;
use crate::table::trigger::Triggers;

impl Modifier {
    /// Fires the BEFORE STATEMENT triggers. The input has not been read yet.
    #[cold]
    pub(super) fn begin_triggers(&mut self, ex: &mut Execution) -> Result<()> {
        let table = &self.modify.target.table;
        if !table.has_rows() && !table.is_temporary() {
            ex.context.require_writable(ex.program.verb.name())?;
        }
        let causes = (&self.modify.events()[..], &self.modify.assigned_columns()[..]);
        self.triggers =
            Some(Triggers::begin(&ex.context, &ex.view, table, causes, &mut ex.triggers)?);
        Ok(())
    }

    /// Returns whether triggers see each row before it is written.
    #[inline]
    pub(super) fn is_preceded(&self, event: TriggerEvent) -> bool {
        self.triggers.as_ref().is_some_and(|triggers| triggers.precedes(event))
    }

    /// Shows them the row in the target's slots and the new row, as far as the event has those.
    /// Returns false if they skip the row.
    pub(super) fn before_row(&mut self, event: TriggerEvent, ex: &Execution) -> Result<bool> {
        let columns = self.target().columns();
        let Some(triggers) = &mut self.triggers else { return Ok(true) };
        let old = (event != TriggerEvent::Insert).then(|| &ex.slots[columns]);
        triggers.before_row(event, old, (event != TriggerEvent::Delete).then_some(&mut self.new))
    }

    /// Fires the BEFORE ROW triggers of a locked row. Returns false if they skip it.
    pub(super) fn before_change(
        &mut self,
        event: TriggerEvent,
        row: RowId,
        ex: &Execution,
    ) -> Result<bool> {
        if !self.before_row(event, ex)? {
            return Ok(false);
        }
        if event == TriggerEvent::Update {
            self.writer.generate(&mut self.new)?;
        }
        // The triggers may have changed a key, or written the row themselves.
        match self.writer.lock(row, self.lock_for(event, ex))? {
            Locked::SelfModified(by) => check_self_modified(by, event, ex).map(|()| false),
            _ => Ok(true),
        }
    }

    /// Leaves a new row of a view to its INSTEAD OF triggers. Returns whether they took it.
    pub(super) fn insert_instead(&mut self, ex: &mut Execution) -> Result<bool> {
        self.writer.check(&self.new)?;
        if !self.before_row(TriggerEvent::Insert, ex)? {
            return Ok(false);
        }
        ex.fill_image(&self.modify.old, None);
        self.yield_view_row(ex).map(|()| true)
    }

    /// Does the same for the view's row in the target's slots.
    pub(super) fn change_instead(
        &mut self,
        change: &Change,
        ex: &mut Execution,
    ) -> Result<ChangeOutcome> {
        if let Change::Update(assignments) = change {
            self.assign(assignments, ex)?;
            self.writer.check_update(&ex.slots[self.modify.target.columns()], &self.new)?;
        }
        if !self.before_row(change.event(), ex)? {
            return Ok(ChangeOutcome::Skipped);
        }
        ex.fill_image(&self.modify.old, Some(&self.modify.target));
        match change {
            Change::Update(_) => self.yield_view_row(ex)?,
            Change::Delete => ex.fill_image(&self.modify.new, None),
        }
        Ok(ChangeOutcome::Done)
    }

    fn yield_view_row(&mut self, ex: &mut Execution) -> Result<()> {
        let Modify { target, .. } = &*self.modify;
        ex.slots[target.system(SystemColumn::TableOid).0] = target.table.oid.into();
        self.yield_values(ex)
    }
}

impl Execution {
    /// Tests a condition whose slots are the columns of OLD, and then those of NEW.
    pub fn holds_for_images(
        &mut self,
        condition: &Expr,
        table: Oid,
        old: Option<&[Value]>,
        new: Option<&[Value]>,
    ) -> Result<bool> {
        let width = self.slots.len() / 2 - 1;
        for Slot(at) in condition.slots() {
            let row = if at < width { old } else { new };
            self.slots[at] = match row {
                // The two rows are followed by the `tableoid` of each.
                _ if at >= 2 * width => table.into(),
                Some(row) => row[at % width].clone(),
                None => Value::Null,
            };
        }
        self.holds(condition)
    }
}

pub(super) struct TransitionReader {
    scan: Arc<TransitionScan>,
    rows: Arc<Mutex<RowStore>>,
    next: usize,
}

impl TransitionReader {
    pub fn new(scan: Arc<TransitionScan>, ex: &Execution) -> Result<TransitionReader> {
        let tables = transition_tables(&ex.context).filter(|tables| tables.table == scan.table);
        let rows =
            tables.and_then(|tables| if scan.is_new { &tables.new } else { &tables.old }.clone());
        // A cursor can outlive the trigger that opened it.
        let gone = || err!(UNDEFINED_TABLE, "transition table \"{}\" no longer exists", scan.name);
        Ok(TransitionReader { rows: rows.ok_or_else(gone)?, scan, next: 0 })
    }
}

impl Operator for TransitionReader {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        ex.context.check()?;
        let mut rows = self.rows.lock();
        let exists = self.next < rows.len();
        if exists {
            ex.restore(&self.scan.slots, rows.row(self.next)?.iter().cloned());
            self.next += 1;
        }
        Ok(exists)
    }
}
