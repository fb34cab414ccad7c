//! Access methods: the ways in which a table can keep its rows.
//!
//! Whatever scans or writes a table goes through [`AccessMethod`], and need not know the table's
//! kind.

use std::sync::Arc;

use tarn_catalog::{Relation, Statistics};
use tarn_mvcc::{Locked, RowLock, View};
use tarn_types::{Result, Value};

use super::RowId;
use super::evaluator::RowEvaluator;
use crate::exec::Operator;
use crate::transaction::Context;

/// A callback that takes each row in turn, and returns whether to go on.
pub(crate) type Visitor<'a> = dyn FnMut(RowId, &[Value]) -> Result<bool> + 'a;

pub(crate) trait AccessMethod {
    /// Returns the operator for a scan step of a plan.
    fn scan(&self, scan: Arc<tarn_plan::Scan>) -> Box<dyn Operator>;

    /// Visits the rows of a view, with only the `wanted` columns decoded.
    fn visit(
        &self,
        context: &Context,
        view: &View,
        table: &Relation,
        wanted: &[bool],
        visitor: &mut Visitor,
    ) -> Result<()>;

    fn writer(
        &self,
        context: &Context,
        view: &View,
        table: &Arc<Relation>,
    ) -> Result<Box<dyn RowWriter>>;

    /// Removes all rows from a table that is locked. Older snapshots go on reading them.
    fn truncate(&self, context: &Context, table: &Relation) -> Result<()>;

    fn statistics(&self, context: &Context, table: &Relation) -> Result<Option<Arc<Statistics>>>;

    /// Returns about how many bytes the rows take.
    fn bytes(&self, context: &Context, table: &Relation) -> Result<u64>;

    /// Returns whether the statistics come from ANALYZE.
    fn needs_analysis(&self) -> bool;
}

/// One command's changes to one table. [`Writer`](super::Writer) describes each call.
pub(crate) trait RowWriter: Send {
    fn new_row_id(&self, context: &Context) -> Result<RowId>;

    fn lock(&mut self, evaluator: &RowEvaluator, row: RowId, lock: RowLock) -> Result<Locked>;

    fn insert(
        &mut self,
        evaluator: &mut RowEvaluator,
        row: RowId,
        values: &[Value],
        done: &[usize],
    ) -> Result<()>;

    fn load(&mut self, evaluator: &mut RowEvaluator, row: RowId, values: &[Value]) -> Result<()>;

    fn update(
        &mut self,
        evaluator: &mut RowEvaluator,
        row: RowId,
        old: &[Value],
        new: &[Value],
    ) -> Result<()>;

    fn delete(&mut self, evaluator: &mut RowEvaluator, row: RowId, old: &[Value]) -> Result<()>;

    fn finish(&mut self) -> Result<()>;
}
