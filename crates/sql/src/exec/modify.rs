//! INSERT, UPDATE and DELETE.

use std::sync::Arc;

use tarn_mvcc::{CommandId, Locked, RowLock, Stamps, Wait, Xid};
use tarn_types::{Result, Value, err};

use super::{Execution, Input, Operator};
use crate::error::IntoSql;
use crate::expr::Expr;
use crate::plan::{Action, Modify, OnConflict, SystemColumn};
use crate::table::{self, RowId, Writer};

pub(super) struct Modifier {
    input: Input,
    pub modify: Arc<Modify>,
    pub writer: Writer,
    /// The row that is about to be written.
    pub new: Vec<Value>,
}

impl Modifier {
    pub fn new(input: Input, modify: Arc<Modify>, ex: &Execution) -> Modifier {
        let writer = Writer::new(ex.context.clone(), ex.view.clone(), modify.target.table.clone());
        Modifier { input, modify, writer, new: Vec::new() }
    }

    fn insert(
        &mut self,
        values: &[Expr],
        on_conflict: &Option<OnConflict>,
        ex: &mut Execution,
    ) -> Result<bool> {
        ex.eval_into(values, &mut self.new)?;
        self.writer.check(&self.new)?;
        let row = self.writer.new_row_id()?;
        if let Some(on_conflict) = on_conflict {
            return self.upsert(row, on_conflict, ex);
        }
        self.writer.insert(row, &self.new, &[])?;
        self.yield_new(row, false, ex)
    }

    fn update(&mut self, assignments: &[(usize, Expr)], ex: &mut Execution) -> Result<bool> {
        let modify = self.modify.clone();
        let row = modify.target.row_id(&ex.slots)?;
        let mut held = None;
        loop {
            // The new row decides the lock, and the locked row may call for another new row.
            self.assign(assignments, ex)?;
            let old = &ex.slots[modify.target.columns()];
            let changes_key = modify.target.table.key_columns().any(|at| old[at] != self.new[at]);
            let lock = if changes_key { RowLock::Update } else { RowLock::NoKeyUpdate };
            if held >= Some(lock) {
                break;
            }
            match self.lock(row, lock, held.is_some(), "updated", ex)? {
                Found::Same => break,
                Found::Newer => held = Some(lock),
                Found::Gone => return Ok(false),
            }
        }
        self.writer.update(row, &ex.slots[modify.target.columns()], &self.new)?;
        self.yield_new(row, false, ex)
    }

    fn delete(&mut self, ex: &mut Execution) -> Result<bool> {
        let target = &self.modify.target;
        let row = target.row_id(&ex.slots)?;
        if let Found::Gone = self.lock(row, RowLock::Update, false, "deleted", ex)? {
            return Ok(false);
        }
        self.writer.delete(row, &ex.slots[target.columns()])?;
        let xid = ex.context.transaction.writing_xid().sql()?;
        ex.slots[target.system(SystemColumn::Xmax).0] = (xid.0 as u32).into();
        ex.slots[target.system(SystemColumn::Command).0] = ex.view.command().0.into();
        Ok(true)
    }

    /// Locks the row in the target's slots. `is_newest` if they hold its newest version already.
    fn lock(
        &self,
        row: RowId,
        lock: RowLock,
        is_newest: bool,
        verb: &str,
        ex: &mut Execution,
    ) -> Result<Found> {
        let Modify { target, recheck, .. } = &*self.modify;
        match ex.lock_row(target, row, lock, Wait::Block)? {
            Locked::Updated(newest) if !is_newest => {
                ex.load_newest(target, row, &newest)?;
                Ok(if ex.recheck(recheck)? { Found::Newer } else { Found::Gone })
            }
            Locked::Unchanged | Locked::Updated(_) => Ok(Found::Same),
            Locked::SelfModified(by) => check_self_modified(by, verb, ex).map(|()| Found::Gone),
            Locked::Deleted | Locked::Busy => Ok(Found::Gone),
        }
    }

    /// Makes the new row from the one in the target's slots.
    pub fn assign(&mut self, assignments: &[(usize, Expr)], ex: &mut Execution) -> Result<()> {
        self.new.clear();
        self.new.extend_from_slice(&ex.slots[self.modify.target.columns()]);
        for (position, value) in assignments {
            self.new[*position] = ex.eval(value)?;
        }
        Ok(())
    }

    /// Leaves the row that has been written in the target's slots, for RETURNING.
    pub fn yield_new(&mut self, row: RowId, is_locked: bool, ex: &mut Execution) -> Result<bool> {
        if ex.program.reads_written_rows() {
            let target = &self.modify.target;
            let xmin = ex.context.transaction.writing_xid().sql()?;
            let xmax = if is_locked { xmin } else { Xid::NONE };
            target.stamp(
                row,
                Stamps { xmin, xmax, command: ex.view.command(), begin: None },
                &mut ex.slots,
            );
            ex.slots[target.columns()].swap_with_slice(&mut self.new);
        }
        Ok(true)
    }
}

enum Found {
    Same,
    /// A newer version, now in the slots, still meets the conditions.
    Newer,
    Gone,
}

/// A join may find a row twice, and the first change stands. But a change made by a function that
/// the statement called would be overwritten unseen.
pub(super) fn check_self_modified(by: CommandId, verb: &str, ex: &Execution) -> Result<()> {
    if by == ex.view.command() {
        return Ok(());
    }
    let cause = "an operation triggered by the current command";
    Err(err!(TRIGGERED_DATA_CHANGE_VIOLATION, "tuple to be {verb} was already modified by {cause}"))
}

impl Operator for Modifier {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        let modify = self.modify.clone();
        while self.input.next(ex)? {
            table::check_storage(&modify.target.table, &modify.target.storage)?;
            let changed = match &modify.action {
                Action::Insert(values, on_conflict) => self.insert(values, on_conflict, ex)?,
                Action::Update(assignments) => self.update(assignments, ex)?,
                Action::Delete => self.delete(ex)?,
            };
            if changed {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
