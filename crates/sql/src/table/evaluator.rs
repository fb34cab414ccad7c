//! The values of a table's own expressions for a row.

use std::sync::Arc;
use tarn_catalog::IntoSql;
use tarn_types::Error;

use tarn_catalog::{IndexKey, Relation};
use tarn_mvcc::{Deleter, Inserter, View};
use tarn_plan::{Expr, TableExprs};
use tarn_types::{Result, Value, quote_identifier};

use super::index::IndexEntry;
use super::{RowId, show_value};
use crate::exec::Execution;
use crate::transaction::Context;

/// Which of a command's index entries may wait until its end. Those of an exclusion constraint never do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Deferral {
    All,
    /// The command looks its own unique keys up, as an upsert does.
    NotUnique,
}

/// The entries that wait for one index.
pub(super) struct Backlog {
    pub deleted: Deleter,
    pub added: Inserter,
}

/// Computes expressions over single rows of one table.
pub(crate) struct RowEvaluator {
    pub context: Arc<Context>,
    pub view: View,
    pub table: Arc<Relation>,
    pub table_exprs: Arc<TableExprs>,
    /// Created when first needed, since most tables have no expressions.
    execution: Option<Box<Execution>>,
    /// Whether the row that is being deleted is on its way to another partition.
    pub is_moving: bool,
    pub(super) deferral: Option<Deferral>,
    /// In the order of the indexes, while there is a deferral.
    pub(super) backlogs: Vec<Option<Backlog>>,
    /// The rows with one unique key, if a backlog has failed for them.
    pub clashing_rows: Vec<RowId>,
}

impl RowEvaluator {
    pub fn new(
        context: Arc<Context>,
        view: View,
        table: Arc<Relation>,
        table_exprs: Arc<TableExprs>,
    ) -> Self {
        RowEvaluator {
            context,
            view,
            table,
            table_exprs,
            execution: None,
            is_moving: false,
            deferral: None,
            backlogs: Vec::new(),
            clashing_rows: Vec::new(),
        }
    }

    /// Computes an expression of the table's definition, which no session's formats may change.
    pub fn eval_table_expr(&mut self, expr: &Expr, values: &[Value]) -> Result<Value> {
        let _formats = self.context.use_default_formats();
        self.eval(expr, values)
    }

    fn eval_for_index(&mut self, position: usize, expr: &Expr, values: &[Value]) -> Result<Value> {
        match self.table.indexes[position].follows_session() {
            true => self.eval(expr, values),
            false => self.eval_table_expr(expr, values),
        }
    }

    pub fn eval(&mut self, expr: &Expr, values: &[Value]) -> Result<Value> {
        let execution = self.execution.get_or_insert_with(|| {
            let context = self.context.clone();
            let program = self.table_exprs.program.clone();
            Box::new(Execution::new(context, self.view.clone(), program, Vec::new()))
        });
        execution.eval_for_row(expr, values)
    }

    /// Makes a row's entry in the ordered index at `position`. Returns false if the index is partial and
    /// leaves the row out.
    pub fn entry(
        &mut self,
        position: usize,
        values: &[Value],
        row: RowId,
        entry: &mut IndexEntry,
    ) -> Result<bool> {
        let index = &self.table.indexes[position];
        if index.is_inverted() {
            return Err(Error::internal("an inverted index has no single entry for a row"));
        }
        if !index.is_computed() && !index.has_sort_keys() {
            entry.set(index, index.positions().map(|at| &values[at]), row);
            return Ok(true);
        }
        if !self.is_listed(position, values)? {
            return Ok(false);
        }
        let mut key = self.key(position, values)?;
        let index = &self.table.indexes[position];
        for (value, column) in key.iter_mut().zip(&index.columns) {
            if let Some(locale) = column.sort_locale() {
                *value = locale.sort_key(value)?.into_owned();
            }
        }
        entry.set(index, key.iter(), row);
        Ok(true)
    }

    /// Tells a concurrent index build of a row that has just been written. The xid comes first: a
    /// build that starts later then finds it, and waits for this transaction.
    #[inline]
    pub(super) fn note_written(&self, row: RowId) -> Result<()> {
        if self.context.transaction.xid_if_assigned().is_none() {
            self.context.transaction.xid().sql()?;
        }
        self.note_captured(row);
        Ok(())
    }

    /// Does the same for a transaction that has its xid.
    #[inline]
    pub(super) fn note_captured(&self, row: RowId) {
        self.context.connection.cluster.0.captures.note(self.table.space, row.0);
    }

    /// Returns false if the index at `position` is partial, and leaves the row out.
    pub(super) fn is_listed(&mut self, position: usize, values: &[Value]) -> Result<bool> {
        match &self.table_exprs.clone().indexes[position].predicate {
            Some(predicate) => {
                Ok(self.eval_for_index(position, predicate, values)? == Value::Bool(true))
            }
            None => Ok(true),
        }
    }

    pub(super) fn key(&mut self, position: usize, values: &[Value]) -> Result<Vec<Value>> {
        let index = &self.table.indexes[position];
        if !index.is_computed() {
            return Ok(index.positions().map(|at| values[at].clone()).collect());
        }
        let keys = &self.table_exprs.clone().indexes[position].keys;
        keys.iter().map(|key| self.eval_for_index(position, key, values)).collect()
    }

    /// Formats a row's key in the index at `position`, as in `(a, lower(b))=(1, x)`.
    pub fn show_key(&mut self, position: usize, values: &[Value]) -> Result<String> {
        let key = self.key(position, values)?;
        let table = &*self.table;
        let context = &*self.context;
        let names = table.indexes[position].columns.iter().map(|column| match &column.key {
            IndexKey::Column(at) => Ok(quote_identifier(&table.columns[*at].name).into_owned()),
            IndexKey::Expression(source) => {
                tarn_bind::show_expr(context, table, source, tarn_bind::Style::Pretty)
            }
        });
        let types = self.table_exprs.indexes[position].keys.iter().map(|key| key.ty);
        let values = types.zip(&key).map(|(ty, value)| show_value(table, ty, value, context));
        let names: Result<Vec<_>> = names.collect();
        let values: Result<Vec<_>> = values.collect();
        Ok(format!("({})=({})", names?.join(", "), values?.join(", ")))
    }
}
