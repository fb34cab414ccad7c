//! Writing rows under their table's constraints.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use tarn_plan::BoundCheck;

use tarn_catalog::{Origin, Relation};
use tarn_mvcc::{Locked, RowLock, View};
use tarn_plan::{Expr, is_identical};
use tarn_types::{Result, Value, err};

use super::evaluator::{Deferral, RowEvaluator};
use super::method::RowWriter;
use super::{
    DomainTest, Entries, RowId, about_constraint, about_table, access_method, failing_row,
    integrity,
};
use crate::cluster::RowCounts;
use crate::lake::FileColumns;
use crate::transaction::Context;

/// Writes the rows of one table for one command. Checks that must wait for the end of the statement
/// or of the transaction are left to [`integrity`](super::integrity).
pub(crate) struct Writer {
    evaluator: RowEvaluator,
    store: Box<dyn RowWriter>,
    written: RowCounts,
    few_rows: u64,
    /// The entries of the row that is being deleted in bulk.
    entries: Entries,
    /// The columns that have domains, by position.
    domains: Vec<(usize, DomainTest)>,
    /// `None` unless the table is a partition.
    bounds: Option<Arc<[BoundCheck]>>,
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.context.connection.count_in(self.table.oid, |usage| usage.add_writes(self.written));
    }
}

impl Deref for Writer {
    type Target = RowEvaluator;

    fn deref(&self) -> &RowEvaluator {
        &self.evaluator
    }
}

impl DerefMut for Writer {
    fn deref_mut(&mut self) -> &mut RowEvaluator {
        &mut self.evaluator
    }
}

impl Writer {
    pub fn new(context: Arc<Context>, view: View, table: Arc<Relation>) -> Result<Writer> {
        context.note_write_to(&table)?;
        let domains = table.live_columns().filter_map(|(at, column)| {
            Some(DomainTest::new(&context, column.domain?).map(|test| (at, test)))
        });
        let domains = domains.collect::<Result<_>>()?;
        let table_exprs = context.table_exprs(&table)?;
        let store = access_method(&table).writer(&context, &view, &table)?;
        Ok(Writer {
            bounds: table.parent().map(|_| context.bounds(&table)).transpose()?,
            few_rows: context.transaction.few_keys().max(1) as u64,
            evaluator: RowEvaluator::new(context, view, table, table_exprs),
            store,
            written: RowCounts::default(),
            entries: Entries::default(),
            domains,
        })
    }

    /// Ends the command's writes.
    pub fn finish(&mut self) -> Result<()> {
        self.store.finish()?;
        self.evaluator.finish_backlogs()
    }

    /// Returns whether the command has just written as many rows as are best written one by one.
    #[inline]
    pub fn has_become_large(&self) -> bool {
        let RowCounts { inserted, updated, deleted } = self.written;
        inserted + updated + deleted == self.few_rows
    }

    /// Lets index entries, and under [`Deferral::All`] new rows too, wait for
    /// [`finish`](Self::finish). Returns false if the table's own expressions might look for them.
    pub fn defer(&mut self, deferral: Deferral) -> bool {
        if self.table.is_lake() || self.may_look() || self.deferral.is_some() {
            return false;
        }
        self.evaluator.start_backlogs(deferral);
        true
    }

    /// Returns whether checking a row runs a user's function, which may read any table.
    pub fn may_look(&self) -> bool {
        let keys = self.bounds.iter().flat_map(|bounds| &bounds[..]).flat_map(|bound| &bound.key);
        self.table_exprs.exprs().chain(keys).any(Expr::calls_sql)
            || self.domains.iter().any(|(_, test)| test.calls_sql())
    }

    /// Returns false if the table is a partition, and a row is outside its bounds.
    pub fn belongs(&mut self, values: &[Value]) -> Result<bool> {
        self.bounds.as_ref().map_or(Ok(true), |bounds| self.evaluator.is_within(bounds, values))
    }

    /// Locks a row that is to be changed.
    pub fn lock(&mut self, row: RowId, lock: RowLock) -> Result<Locked> {
        self.store.lock(&self.evaluator, row, lock)
    }

    pub fn new_row_id(&self) -> Result<RowId> {
        self.store.new_row_id(&self.context)
    }

    /// Inserts a checked row. The caller has already written its entries in the indexes at the
    /// positions `done`.
    pub fn insert(&mut self, row: RowId, values: &[Value], done: &[usize]) -> Result<()> {
        self.written.inserted += 1;
        match self.deferral {
            Some(Deferral::All) => self.store.load(&mut self.evaluator, row, values)?,
            _ => self.store.insert(&mut self.evaluator, row, values, done)?,
        }
        self.note_written(row)
    }

    /// Inserts one of many checked rows, which nobody need see before [`finish`](Self::finish).
    pub fn load(&mut self, values: &[Value]) -> Result<RowId> {
        if self.has_become_large() {
            self.defer(Deferral::All);
        }
        self.written.inserted += 1;
        let row = self.new_row_id()?;
        self.store.load(&mut self.evaluator, row, values)?;
        self.note_written(row).map(|()| row)
    }

    /// Lets the lake insert the rows of large files by itself, if nothing here needs to see them.
    /// Returns their number if it has.
    pub fn load_files(&mut self, source: &FileColumns) -> Result<Option<u64>> {
        let RowEvaluator { context, view, table, table_exprs, .. } = &self.evaluator;
        let rows_min = context.connection.settings.lock().accelerate_min_rows();
        let is_large = match source.table.lake.as_ref().map(|spec| &spec.origin) {
            Some(&Origin::Outside { rows, .. }) => {
                rows_min.is_some_and(|least| rows as f64 >= least)
            }
            _ => false,
        };
        let is_plain = table.indexes.is_empty()
            && table.triggers.is_empty()
            && table_exprs.checks.is_empty()
            && table_exprs.generated.is_empty()
            && self.domains.is_empty()
            && self.bounds.is_none();
        if !(is_large && is_plain && table.is_lake() && !table.is_partitioned()) {
            return Ok(None);
        }
        let rows = context.lake()?.load_files(&context.host(view)?, table, source)?;
        if let Some(rows @ 1..) = rows {
            self.note_written(self.new_row_id()?)?;
            self.written.inserted += rows;
        }
        Ok(rows)
    }

    /// Replaces a row that the caller has locked with a checked one.
    pub fn update(&mut self, row: RowId, old: &[Value], new: &[Value]) -> Result<()> {
        self.written.updated += 1;
        self.store.update(&mut self.evaluator, row, old, new)?;
        self.note_written(row)
    }

    /// Deletes a row that the caller has locked.
    pub fn delete(&mut self, row: RowId, old: &[Value]) -> Result<()> {
        self.written.deleted += 1;
        self.store.delete(&mut self.evaluator, row, old)?;
        self.note_written(row)
    }

    /// Does the rest for one row that [`delete_untouched`](RowEvaluator::delete_untouched) has deleted.
    pub fn follow_delete(&mut self, row: RowId, old: &[Value]) -> Result<()> {
        self.written.deleted += 1;
        self.note_captured(row);
        self.evaluator.delete_entries(row, old, &mut self.entries)?;
        integrity::note_write(&self.evaluator, row, Some(old), None)
    }

    /// Computes a row's generated columns.
    pub fn generate(&mut self, values: &mut [Value]) -> Result<()> {
        if !self.table_exprs.generated.is_empty() {
            for (position, expr) in &self.table_exprs.clone().generated {
                values[*position] = self.eval_table_expr(expr, values)?;
            }
        }
        Ok(())
    }

    /// Checks a row on its own, before anything is written.
    pub fn check(&mut self, values: &[Value]) -> Result<()> {
        self.check_update(&[], values)
    }

    /// Like [`check`](Self::check). A value that was there already need not meet its domain's
    /// constraints, which may be NOT VALID.
    pub fn check_update(&mut self, old: &[Value], values: &[Value]) -> Result<()> {
        for (position, test) in &mut self.domains {
            let value = &values[*position];
            if old.get(*position).is_none_or(|old| !is_identical(old, value)) {
                test.check(value)?;
            }
        }
        self.check_not_null(values)?;
        if !self.table_exprs.checks.is_empty() {
            self.check_conditions(values)?;
        }
        self.bounds.as_ref().map_or(Ok(()), |bounds| self.evaluator.check_bounds(bounds, values))
    }

    fn check_conditions(&mut self, values: &[Value]) -> Result<()> {
        let table_exprs = self.table_exprs.clone();
        for (name, condition) in &table_exprs.checks {
            if self.eval_table_expr(condition, values)? == Value::Bool(false) {
                let RowEvaluator { table, context, .. } = &self.evaluator;
                let error = err!(
                    CHECK_VIOLATION,
                    "new row for relation \"{}\" violates check constraint \"{name}\"",
                    table.name
                );
                let error = error.with_detail(failing_row(table, values, context)?);
                return Err(about_constraint(error, table, name, context));
            }
        }
        Ok(())
    }

    fn check_not_null(&self, values: &[Value]) -> Result<()> {
        let RowEvaluator { table, context, .. } = &self.evaluator;
        let mut columns = table.live_columns();
        let Some((_, column)) =
            columns.find(|(at, column)| column.not_null && values[*at].is_null())
        else {
            return Ok(());
        };
        let mut error = err!(
            NOT_NULL_VIOLATION,
            "null value in column \"{}\" of relation \"{}\" violates not-null constraint",
            column.name,
            table.name
        );
        error.column = Some(column.name.clone());
        Err(about_table(error, table, context).with_detail(failing_row(table, values, context)?))
    }
}
