//! FOR UPDATE and its kin, and the Read Committed re-check.
//!
//! A row that has changed since the snapshot is locked in its newest version. That version then
//! replaces the old one in the slots, and the query's conditions are tested again. Every other
//! table's row stays as the snapshot saw it.

use std::sync::Arc;
use tarn_mvcc::LockMode;

use tarn_catalog::IntoSql;
use tarn_mvcc::{Conflict, Locked, OwnedEntry, RowLock, Wait};
use tarn_plan::{Lock, Recheck, Refresh, TableUse, WaitPolicy};
use tarn_types::{Error, Result, bail};

use super::scan::{fill_system_columns, row_id};
use super::{Execution, Input, Operator};
use crate::table;
use crate::table::RowId;
use crate::table::wide::Annex;

pub(super) struct Locker {
    pub input: Input,
    pub lock: Arc<Lock>,
}

impl Locker {
    /// Locks the current row in each target table, and returns whether the row is still to be
    /// yielded.
    fn lock_row(&self, ex: &mut Execution) -> Result<bool> {
        let mut changed = false;
        for (named, lock, policy) in &self.lock.targets {
            let partition = named
                .has_partitions
                .then(|| ex.partition_of_row(named, LockMode::RowShare))
                .transpose()?;
            let source = partition.as_ref().map_or(named, |partition| &partition.source);
            let row = row_id(source, &ex.slots)?;
            table::check_storage(&source.table, &source.storage)?;
            let wait = if *policy == WaitPolicy::Wait { Wait::Block } else { Wait::GiveUp };
            let transaction = &ex.context.transaction;
            let space = source.table.space;
            let locked = match transaction.lock_row(&ex.view, space, &row.key(), *lock, wait) {
                // PostgreSQL tells a concurrent delete from a concurrent update only in UPDATE and
                // DELETE.
                Err(tarn_mvcc::Error::Conflict(Conflict::Delete)) => Err(Conflict::Update.into()),
                locked => locked,
            };
            match locked.sql()? {
                Locked::Unchanged => {}
                Locked::Updated(_) if *lock == RowLock::KeyShare => {
                    changed |= ex.follow_key_change(source, row)?;
                }
                Locked::Updated(newest) => {
                    ex.load_newest(source, row, &newest)?;
                    changed = true;
                }
                Locked::Busy if *policy == WaitPolicy::Fail => {
                    let table = &source.table.name;
                    bail!(
                        LOCK_NOT_AVAILABLE,
                        "could not obtain lock on row in relation \"{table}\""
                    );
                }
                Locked::Deleted => return ex.check_not_moved(&source.table, row).map(|()| false),
                Locked::Busy | Locked::SelfModified(_) => return Ok(false),
            }
            if let Some(partition) = partition.filter(|_| changed) {
                partition.copy_back(named, &mut ex.slots);
            }
        }
        Ok(!changed || ex.recheck(&self.lock.recheck)?)
    }
}

impl Operator for Locker {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        while self.input.next(ex)? {
            if self.lock_row(ex)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Execution {
    pub(super) fn lock_row(
        &self,
        source: &TableUse,
        row: RowId,
        lock: RowLock,
        wait: Wait,
    ) -> Result<Locked> {
        self.context
            .transaction
            .lock_row(&self.view, source.table.space, &row.key(), lock, wait)
            .sql()
    }

    /// Loads the newest version of a row that nobody else can update.
    pub(super) fn load_newest(
        &mut self,
        source: &TableUse,
        row: RowId,
        newest: &OwnedEntry,
    ) -> Result<()> {
        let TableUse { table, .. } = source;
        fill_system_columns(source, row, newest.stamps, &mut self.slots);
        let view = self.context.transaction.newest_view();
        let annex = Annex { view: &view, rows: table.space };
        let values = &mut self.slots[source.columns()];
        table::decode(table, &newest.value, &table::all_columns(table), values, annex)
    }

    /// Loads the newest version if an update changed the row's keys, and returns whether it did.
    /// FOR KEY SHARE overlooks any other update.
    fn follow_key_change(&mut self, source: &TableUse, row: RowId) -> Result<bool> {
        let table = &source.table;
        let old = &self.slots[source.columns()];
        let mut new = old.to_vec();
        // Others can still update the row, so it is read again, at one point with its wide values.
        let view = self.context.transaction.newest_view();
        let stamps = table::fetch(&view, table, row, &table::all_columns(table), &mut new)?;
        let stamps = stamps.ok_or_else(|| Error::internal("a locked row is gone"))?;
        if table.key_columns().all(|position| old[position] == new[position]) {
            return Ok(false);
        }
        if self.view.is_repeatable() {
            return Err(Conflict::Update).sql();
        }
        fill_system_columns(source, row, stamps, &mut self.slots);
        self.slots[source.columns()].swap_with_slice(&mut new);
        Ok(true)
    }

    pub(super) fn recheck(&mut self, recheck: &Recheck) -> Result<bool> {
        for refresh in &recheck.refreshes {
            match refresh {
                Refresh::OuterJoin(on, nullable) if !self.holds(on)? => self.set_null(nullable),
                Refresh::OuterJoin(..) => {}
                Refresh::Compute(slot, value) => self.slots[slot.0] = self.eval(value)?,
            }
        }
        for condition in &recheck.conditions {
            if !self.holds(condition)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
