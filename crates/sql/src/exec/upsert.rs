//! INSERT .. ON CONFLICT.
//!
//! The new row either claims all its arbiter keys or meets a row that has one of them. If another
//! transaction gets in between a lookup and the write that depends on it, the attempt starts over.

use tarn_catalog::{IntoSql, TriggerEvent};
use tarn_mvcc::{Conflict, Locked, RowLock, Wait};
use tarn_plan::{ConflictUpdate, OnConflict};
use tarn_types::{Result, err};

use super::Execution;
use super::modify::{Modifier, check_self_modified};
use crate::table::{IndexEntry, RowId};

impl Modifier {
    /// Returns whether a row was inserted or updated.
    pub(super) fn upsert(
        &mut self,
        row: RowId,
        on_conflict: &OnConflict,
        ex: &mut Execution,
    ) -> Result<bool> {
        let (arbiters, update) = (&*self.arbiters(on_conflict)?, &on_conflict.update);

        let mut entries = Vec::with_capacity(arbiters.len());
        let mut exclusions = Vec::new();
        for &position in arbiters {
            if self.writer.table.indexes[position].excludes() {
                exclusions.push(position);
                continue;
            }
            entries.extend(
                self.writer.new_entry(position, &self.new, row)?.map(|entry| (position, entry)),
            );
        }
        loop {
            ex.context.check()?;
            match (self.find_conflict(&entries)?, update) {
                (None, _) if self.claim_keys(&entries)? => {
                    let Some(existing) = self.claim_exclusions(row, &exclusions)? else {
                        return self.write_insert(row, arbiters, ex).map(|()| true);
                    };
                    self.release_keys(&entries)?;
                    return self.check_visible(existing, ex).map(|()| false);
                }
                (Some(existing), None) => return self.check_visible(existing, ex).map(|()| false),
                (Some(existing), Some(update))
                    if self.lock_conflict(existing, update, &entries, ex)? =>
                {
                    return self.update_conflict(existing, update, ex);
                }
                _ => {}
            }
        }
    }

    fn find_conflict(&self, entries: &[(usize, IndexEntry)]) -> Result<Option<RowId>> {
        for (index, entry) in entries.iter().filter(|(_, entry)| entry.is_unique()) {
            if let Some(row) =
                self.writer.find_duplicate(&self.writer.table.indexes[*index], entry)?
            {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    /// Claims all the keys or none, and returns whether it claimed them.
    fn claim_keys(&self, entries: &[(usize, IndexEntry)]) -> Result<bool> {
        let writer = &self.writer;
        let indexes = &self.writer.table.indexes;
        for (claimed, (index, entry)) in entries.iter().enumerate() {
            if !writer.try_insert_unique(&indexes[*index], entry)? {
                return self.release_keys(&entries[..claimed]).map(|()| false);
            }
        }
        Ok(true)
    }

    fn release_keys(&self, entries: &[(usize, IndexEntry)]) -> Result<()> {
        let writer = &self.writer;
        entries.iter().try_for_each(|(index, entry)| {
            writer
                .transaction()
                .delete(&writer.view, writer.table.indexes[*index].space, &entry.key)
                .sql()
        })
    }

    /// Enters the new row in all the exclusion constraints, or else in none, and returns a row that
    /// conflicts with it. Only DO NOTHING has such arbiters.
    fn claim_exclusions(&mut self, row: RowId, positions: &[usize]) -> Result<Option<RowId>> {
        for (claimed, &position) in positions.iter().enumerate() {
            if let Some(existing) = self.writer.try_insert_excluding(position, row, &self.new)? {
                for &position in &positions[..claimed] {
                    self.writer.write_inverted(position, row, Some(&self.new), None)?;
                }
                return Ok(Some(existing));
            }
        }
        Ok(None)
    }

    /// Above Read Committed, a statement may not act on a row that its snapshot does not see.
    fn check_visible(&self, row: RowId, ex: &Execution) -> Result<()> {
        if ex.view.is_repeatable() {
            let space = self.writer.table.space;
            let key = row.key();
            // Doing nothing because of the row counts as reading the row, and SSI must hear of that
            // read.
            ex.view.get(space, &key, |_| ()).sql()?;
            let newest = self.writer.transaction().await_newest(space, &key).sql()?;
            if newest.is_none_or(|entry| entry.stamps.begin > Some(ex.view.snapshot().commit())) {
                return Err(Conflict::Update).sql();
            }
        }
        Ok(())
    }

    /// Locks and loads the conflicting row. Returns false if the row no longer conflicts.
    fn lock_conflict(
        &self,
        row: RowId,
        update: &ConflictUpdate,
        entries: &[(usize, IndexEntry)],
        ex: &mut Execution,
    ) -> Result<bool> {
        let target = self.target();
        let is_assigned = |key: usize| {
            target.table.columns[key].is_generated()
                || update.assignments.values.iter().any(|value| self.position(value.0) == key)
        };
        let lock = if target.table.key_columns().any(is_assigned) {
            RowLock::Update
        } else {
            RowLock::NoKeyUpdate
        };
        if let Locked::SelfModified(_) = ex.lock_row(target, row, lock, Wait::Block)? {
            let error = err!(
                CARDINALITY_VIOLATION,
                "ON CONFLICT DO UPDATE command cannot affect row a second time"
            );
            return Err(error.with_hint(
                "Ensure that no rows proposed for insertion within the same command have duplicate constrained values.",
            ));
        }
        let newest =
            self.writer.transaction().await_newest(target.table.space, &row.key()).sql()?;
        match newest {
            Some(newest) if self.find_conflict(entries)? == Some(row) => {
                self.check_visible(row, ex)?;
                ex.load_newest(target, row, &newest)?;
                self.copy_back(ex);
                Ok(true)
            }
            _ => Ok(false),
        }
    }

    fn update_conflict(
        &mut self,
        row: RowId,
        update: &ConflictUpdate,
        ex: &mut Execution,
    ) -> Result<bool> {
        self.restore_order();
        ex.slots[update.excluded.columns()].swap_with_slice(&mut self.new);
        self.check_old_row(|policies| &policies.conflicting, "new", ex)?;
        if !ex.passes(&update.condition)? {
            return Ok(false);
        }
        self.check_old_row(|policies| &policies.to_update, "new", ex)?;
        self.assign(&update.assignments, ex)?;
        // The row is locked already. Locking it again detects a change by a function or a subquery
        // that has just run.
        let locked = ex.lock_row(self.target(), row, RowLock::KeyShare, Wait::Block)?;
        if let Locked::SelfModified(by) = locked {
            // A change by a WITH query of the same statement stands.
            return check_self_modified(by, TriggerEvent::Update, ex).map(|()| false);
        }
        if self.is_preceded(TriggerEvent::Update)
            && !self.before_change(TriggerEvent::Update, row, ex)?
        {
            return Ok(false);
        }
        self.check_conflict_stays()?;
        self.write_update(row, true, ex).map(|()| true)
    }
}
