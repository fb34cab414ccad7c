//! INSERT, UPDATE and DELETE.

use super::partition::PartitionUse;
use super::policy::Choice;
use crate::table::PartitionWriters;
use std::sync::Arc;

use tarn_catalog::{IntoSql, Oid, Relation, Trigger, TriggerEvent};
use tarn_mvcc::{CommandId, Locked, RowLock, Stamps, Xid};
use tarn_plan::{
    Action, Assignments, Callee, Change, Expr, Modify, OnConflict, Slot, Step, SystemColumn,
    TableUse, is_identical,
};
use tarn_types::{Result, Value, err};

use super::bulk_delete::DeleteBatch;
use super::scan::{fill_system_columns, row_id};
use super::{Execution, Input, Operator};
use crate::table;
use crate::table::trigger::{Images, Triggers};
use crate::table::{DOMAIN_CHECK, Deferral, DomainTest, RowId, Writer, failing_row};

pub(super) struct Modifier {
    input: Input,
    pub modify: Arc<Modify>,
    pub writer: Writer,
    /// The row that is about to be written.
    pub new: Vec<Value>,
    /// The slots that MERGE has overwritten, with the values that its join left there and expects
    /// back.
    pub borrowed: Vec<(Slot, Value)>,
    /// Whether the source's row has lost its match to another transaction.
    pub is_unmatched: bool,
    /// `None` if the target has no triggers, and before the first row.
    pub triggers: Option<Box<Triggers>>,
    /// `None` unless the target is partitioned.
    pub partitions: Option<Box<PartitionWriters>>,
    /// The partition that `writer` and `triggers` are those of, once there is one.
    pub partition: Option<Arc<PartitionUse>>,
    batch: Option<Box<DeleteBatch>>,
}

/// How an attempt to change a row ended.
pub(super) enum ChangeOutcome {
    Done,
    /// Another transaction had changed the row. The newest version is now locked, and in the slots.
    Newer,
    Deleted,
    /// The statement has changed the row already.
    Repeated,
    /// A trigger has returned no row.
    Skipped,
}

impl Modifier {
    pub fn new(input: Input, modify: Arc<Modify>, ex: &Execution) -> Result<Modifier> {
        let writer = Writer::new(ex.context.clone(), ex.view.clone(), modify.target.table.clone())?;
        Ok(Modifier {
            partitions: PartitionWriters::of(&writer, || modify.assigned_columns())?,
            partition: None,
            input,
            modify,
            writer,
            new: Vec::new(),
            borrowed: Vec::new(),
            is_unmatched: false,
            triggers: None,
            batch: None,
        })
    }

    /// Returns whether a row was inserted or updated.
    pub fn insert(
        &mut self,
        values: &[Expr],
        on_conflict: &Option<OnConflict>,
        ex: &mut Execution,
    ) -> Result<bool> {
        ex.eval_into(values, &mut self.new)?;
        if !self.writer.table.has_rows() {
            return self.insert_instead(ex);
        }
        self.route(ex)?;
        if !self.prepare_insert(|policies| &policies.inserted, ex)? {
            return Ok(false);
        }

        let row = self.writer.new_row_id()?;
        match on_conflict {
            Some(on_conflict) => self.upsert(row, on_conflict, ex),
            None => self.write_insert(row, &[], ex).map(|()| true),
        }
    }

    /// Completes and checks the new row. Returns false if a trigger skips it.
    #[inline]
    pub fn prepare_insert(&mut self, checks: Choice, ex: &mut Execution) -> Result<bool> {
        if self.triggers.is_some() {
            if self.partition.is_some() {
                self.writer
                    .table_exprs
                    .generated
                    .iter()
                    .for_each(|(at, _)| self.new[*at] = Value::Null);
            }
            if !self.before_row(TriggerEvent::Insert, ex)? {
                return Ok(false);
            }
            if self.partition.is_some() {
                self.writer.check_stays(&self.new)?;
            }
        }
        self.writer.generate(&mut self.new)?;
        self.check_new_row(checks, ex)?;
        self.writer.check(&self.new).map(|()| true)
    }

    /// Updates or deletes the current row, and returns whether it did. If a join finds a row twice,
    /// the first change stands.
    fn change(&mut self, change: &Change, ex: &mut Execution) -> Result<bool> {
        let mut held = None;
        loop {
            match self.attempt(change, &mut held, ex)? {
                ChangeOutcome::Done => return Ok(true),
                ChangeOutcome::Newer if ex.recheck(&self.modify.recheck)? => {}
                _ => return Ok(false),
            }
        }
    }

    /// Goes on in bulk, unless the statement could tell that its rows and their entries are out of step.
    #[cold]
    fn go_bulk(&mut self, ex: &Execution) -> Result<()> {
        let Modify { target, action, .. } = &*self.modify;
        let deferral = match action {
            Action::Insert(_, Some(_)) => Deferral::NotUnique,
            _ => Deferral::All,
        };
        if !self.partitions.as_ref().is_some_and(|partitions| partitions.is_watched)
            && !ex.may_read_own_writes(&target.table)?
            && self.writer.defer(deferral)
            && self.triggers.is_none()
            && self.partitions.is_none()
            && let Action::Change(Change::Delete) = action
        {
            self.batch = Some(Box::new(DeleteBatch::new(ex)));
        }
        Ok(())
    }

    /// Deletes the next row of a batch. Returns false once the input has ended.
    fn next_in_batch(&mut self, ex: &mut Execution) -> Result<bool> {
        while let Some(batch) = &mut self.batch
            && let Some(row) = batch.next(&self.modify, &mut self.input, &mut self.writer, ex)?
        {
            if row.is_deleted {
                self.writer.follow_delete(row.id, &ex.slots[self.modify.target.columns()])?;
                return self.yield_deleted(ex).map(|()| true);
            }
            if self.change(&Change::Delete, ex)? {
                return Ok(true);
            }
        }
        self.writer.finish().map(|()| false)
    }

    /// Tries to change the row in the target's slots. If a lock is `held`, the slots have the row's
    /// newest version.
    pub fn attempt(
        &mut self,
        change: &Change,
        held: &mut Option<RowLock>,
        ex: &mut Execution,
    ) -> Result<ChangeOutcome> {
        self.enter_partition(ex)?;
        let (modify, partition) = (self.modify.clone(), self.partition.clone());
        let target = partition.as_ref().map_or(&modify.target, |partition| &partition.source);
        if !target.table.has_rows() {
            return self.change_instead(change, ex);
        }
        let row = row_id(target, &ex.slots)?;
        // The new row decides the lock, and the locked row may call for another new row.
        if let Change::Update(assignments) = change {
            self.assign(assignments, ex)?;
        }
        let event = change.event();
        let lock = self.lock_for(event, ex);
        if *held < Some(lock) {
            match self.writer.lock(row, lock)? {
                Locked::Updated(newest) if held.is_none() => {
                    *held = Some(lock);
                    ex.load_newest(target, row, &newest)?;
                    self.copy_back(ex);
                    return Ok(ChangeOutcome::Newer);
                }
                Locked::Unchanged | Locked::Updated(_) => {}
                Locked::SelfModified(by) => {
                    return check_self_modified(by, event, ex).map(|()| ChangeOutcome::Repeated);
                }
                Locked::Deleted | Locked::Busy => {
                    return ex.check_not_moved(&target.table, row).map(|()| ChangeOutcome::Deleted);
                }
            }
        }
        if self.is_preceded(event) && !self.before_change(event, row, ex)? {
            return Ok(ChangeOutcome::Skipped);
        }
        match change {
            Change::Update(_) if self.must_move()? => return self.move_row(row, ex),
            Change::Update(_) => self.write_update(row, false, ex)?,
            Change::Delete => {
                let old = &ex.slots[target.columns()];
                let images = Images { old: Some(old), new: None };
                with_triggers(&mut self.triggers, event, images, || self.writer.delete(row, old))?;
                self.yield_deleted(ex)?;
            }
        }
        Ok(ChangeOutcome::Done)
    }

    /// Returns the lock that it takes to delete the row in the target's slots, or to replace it with
    /// the new row.
    #[inline]
    pub fn lock_for(&self, event: TriggerEvent, ex: &Execution) -> RowLock {
        let target = self.target();
        let old = &ex.slots[target.columns()];
        let loses_key = event == TriggerEvent::Delete
            || target.table.key_columns().any(|at| !is_identical(&old[at], &self.new[at]));
        if loses_key { RowLock::Update } else { RowLock::NoKeyUpdate }
    }

    /// Makes the new row from the one in the target's slots. Its generated columns stay null if
    /// triggers may yet change it.
    pub fn assign(&mut self, assignments: &Assignments, ex: &mut Execution) -> Result<()> {
        for (slot, row) in &assignments.rows {
            ex.slots[slot.0] = ex.eval(row)?;
        }
        self.new.clear();
        self.new.extend_from_slice(&ex.slots[self.target().columns()]);
        for (position, value) in &assignments.values {
            let position = self.position(*position);
            self.new[position] = ex.eval(value)?;
        }
        if !self.is_preceded(TriggerEvent::Update) {
            return self.writer.generate(&mut self.new);
        }
        self.writer.table_exprs.generated.iter().for_each(|(at, _)| self.new[*at] = Value::Null);
        Ok(())
    }

    /// Inserts the new row. The caller has already written its entries in the indexes at the
    /// positions `done`.
    pub fn write_insert(&mut self, row: RowId, done: &[usize], ex: &mut Execution) -> Result<()> {
        let images = Images { old: None, new: Some(&self.new) };
        let write = || self.writer.insert(row, &self.new, done);
        with_triggers(&mut self.triggers, TriggerEvent::Insert, images, write)?;
        ex.fill_image(&self.modify.old, None);
        self.yield_new(row, false, ex)
    }

    pub fn write_update(
        &mut self,
        row: RowId,
        stays_locked: bool,
        ex: &mut Execution,
    ) -> Result<()> {
        self.check_new_row(|policies| &policies.updated, ex)?;
        let old = &ex.slots[self.target().columns()];
        self.writer.check_update(old, &self.new)?;
        let images = Images { old: Some(old), new: Some(&self.new) };
        let write = || self.writer.update(row, old, &self.new);
        with_triggers(&mut self.triggers, TriggerEvent::Update, images, write)?;
        ex.fill_image(&self.modify.old, Some(&self.modify.target));
        self.yield_new(row, stays_locked, ex)
    }

    /// Completes the deleted row in the target's slots, for RETURNING.
    fn yield_deleted(&self, ex: &mut Execution) -> Result<()> {
        if !ex.program.reads_written_rows() {
            return Ok(());
        }
        let Modify { target, old, new, .. } = &*self.modify;
        let xid = ex.context.transaction.writing_xid().sql()?;
        ex.slots[target.system(SystemColumn::Xmax).0] = (xid.0 as u32).into();
        ex.slots[target.system(SystemColumn::Command).0] = ex.view.command().0.into();
        ex.fill_image(old, Some(target));
        ex.fill_image(new, None);
        Ok(())
    }

    /// Leaves the row that has been written in the target's slots, for RETURNING and CHECK OPTION.
    pub fn yield_new(&mut self, row: RowId, is_locked: bool, ex: &mut Execution) -> Result<()> {
        if !ex.program.reads_written_rows() && self.modify.checks.is_empty() {
            return Ok(());
        }
        let xmin = ex.context.transaction.writing_xid().sql()?;
        let xmax = if is_locked { xmin } else { Xid::NONE };
        let stamps = Stamps { xmin, xmax, command: ex.view.command(), begin: None };
        fill_system_columns(self.target(), row, stamps, &mut ex.slots);
        self.yield_values(ex)
    }

    /// Does the same for the new row's values alone.
    pub fn yield_values(&mut self, ex: &mut Execution) -> Result<()> {
        self.swap_new(ex);
        let Modify { target, checks, new, .. } = &*self.modify;
        ex.fill_image(new, Some(target));
        for (view, condition) in checks {
            if !ex.holds(condition)? {
                let error = err!(
                    WITH_CHECK_OPTION_VIOLATION,
                    "new row violates check option for view \"{view}\""
                );
                return Err(error.with_detail(failing_row(
                    &target.table,
                    &ex.slots[target.columns()],
                    &ex.context,
                )?));
            }
        }
        Ok(())
    }
}

impl Execution {
    /// Returns whether a second step writes to a table, or a function or a trigger could read what one
    /// has written.
    fn may_read_own_writes(&self, table: &Relation) -> Result<bool> {
        for (callee, call) in self.program.calls() {
            let reads_tables = match (callee, &call.args[..]) {
                (Callee::Builtin(_), _) => false,
                (Callee::Session(function), [_, domain]) if function.name == DOMAIN_CHECK => {
                    let domain = Oid::of(domain.as_const().unwrap_or(&Value::Null))?;
                    DomainTest::new(&self.context, domain)?.calls_sql()
                }
                (Callee::Session(function), _) => {
                    function.schema != Oid::PG_CATALOG || function.columns.is_some()
                }
                (Callee::Sql(_), _) => true,
            };
            if reads_tables {
                return Ok(true);
            }
        }
        let has_watchers = |step: &Step| matches!(step, Step::Modify(modify) if modify.target.table.triggers.iter().any(Trigger::interrupts_writes));
        if self.program.steps().any(has_watchers) {
            return Ok(true);
        }
        // Which partitions a step writes, and what triggers they have, shows only as it runs.
        let has_partitioned = self.program.steps().any(
            |step| matches!(step, Step::Modify(modify) if modify.target.table.is_partitioned()),
        );
        let is_writer = |step: &&Step| matches!(step, Step::Modify(modify) if has_partitioned || modify.target.table.oid == table.oid);
        Ok(self.program.steps().filter(is_writer).count() > 1)
    }

    /// Fills the slots of OLD or NEW, if the statement uses them, from the target's slots or with
    /// nulls.
    pub(super) fn fill_image(&mut self, image: &Option<TableUse>, target: Option<&TableUse>) {
        for (offset, slot) in image.iter().flat_map(TableUse::slots).enumerate() {
            self.slots[slot.0] =
                target.map_or(Value::Null, |target| self.slots[target.first.0 + offset].clone());
        }
    }
}

/// Does the write of one row, and queues its AFTER triggers if there are any.
#[inline]
pub(super) fn with_triggers(
    triggers: &mut Option<Box<Triggers>>,
    event: TriggerEvent,
    images: Images,
    write: impl FnOnce() -> Result<()>,
) -> Result<()> {
    match triggers {
        None => write(),
        Some(triggers) => triggers.around_write(event, images, write),
    }
}

/// Fails if a row was changed by a function or a trigger of the statement, since that change would
/// be overwritten unseen.
pub(super) fn check_self_modified(
    by: CommandId,
    event: TriggerEvent,
    ex: &Execution,
) -> Result<()> {
    if by == ex.view.command() {
        return Ok(());
    }
    let verb = if event == TriggerEvent::Delete { "deleted" } else { "updated" };
    let cause = "an operation triggered by the current command";
    Err(err!(TRIGGERED_DATA_CHANGE_VIOLATION, "tuple to be {verb} was already modified by {cause}").with_hint("Consider using an AFTER trigger instead of a BEFORE trigger to propagate changes to other rows."))
}

impl Operator for Modifier {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        if self.writer.has_become_large() {
            self.go_bulk(ex)?;
        }
        if self.batch.is_some() {
            return self.next_in_batch(ex);
        }
        let modify = self.modify.clone();
        if !modify.target.table.triggers.is_empty()
            && self.triggers.is_none()
            && self.partition.is_none()
        {
            self.begin_triggers(ex)?;
        }
        loop {
            self.borrowed.drain(..).rev().for_each(|(slot, value)| ex.slots[slot.0] = value);
            if !self.is_unmatched && !self.input.next(ex)? {
                if let Some(partitions) = &mut self.partitions {
                    partitions.finish(&mut self.writer, &mut self.triggers)?;
                }
                self.writer.finish()?;
                self.triggers.iter_mut().try_for_each(|triggers| triggers.end(&mut ex.triggers))?;
                return Ok(false);
            }
            table::check_storage(&modify.target.table, &modify.target.storage)?;
            let changed = match &modify.action {
                Action::Insert(values, on_conflict) => self.insert(values, on_conflict, ex)?,
                Action::Change(change) => self.change(change, ex)?,
                Action::Merge(merge) => self.merge(merge, ex)?,
            };
            if changed {
                return Ok(true);
            }
        }
    }
}
