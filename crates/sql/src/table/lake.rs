//! The access method of lake tables, whose rows are in Parquet files. They have no indexes and no
//! foreign keys.

use std::sync::Arc;

use tarn_catalog::{Relation, Statistics};
use tarn_mvcc::{Locked, RowLock, View};
use tarn_types::{Error, Result, Value};

use super::RowId;
use super::evaluator::RowEvaluator;
use super::method::{AccessMethod, RowWriter, Visitor};
use crate::exec::{LakeScan, Operator};
use crate::lake::Changes;
use crate::transaction::Context;

pub(super) struct LakeMethod;

impl AccessMethod for LakeMethod {
    fn scan(&self, scan: Arc<tarn_plan::Scan>) -> Box<dyn Operator> {
        Box::new(LakeScan::new(scan))
    }

    fn visit(
        &self,
        context: &Context,
        view: &View,
        table: &Relation,
        wanted: &[bool],
        visitor: &mut Visitor,
    ) -> Result<()> {
        let positions: Vec<_> = (0..wanted.len()).filter(|&position| wanted[position]).collect();
        let mut values = vec![Value::Null; wanted.len()];
        let host = context.host(view)?;
        for row in context.lake()?.scan(host, table, &positions, &[])?.into_rows() {
            positions.iter().zip(row?).for_each(|(&position, value)| values[position] = value);
            if !visitor(NO_ROW_ID, &values)? {
                break;
            }
        }
        Ok(())
    }

    fn writer(
        &self,
        context: &Context,
        view: &View,
        table: &Arc<Relation>,
    ) -> Result<Box<dyn RowWriter>> {
        Ok(Box::new(LakeWriter(Some(context.lake()?.change(context.host(view)?, table.clone())?))))
    }

    fn truncate(&self, context: &Context, table: &Relation) -> Result<()> {
        context.lake()?.truncate(&context.newest_host()?, table)
    }

    fn statistics(&self, context: &Context, table: &Relation) -> Result<Option<Arc<Statistics>>> {
        Ok(Some(Arc::new(context.lake()?.statistics(&context.newest_host()?, table)?)))
    }

    fn bytes(&self, context: &Context, table: &Relation) -> Result<u64> {
        context.lake()?.bytes(&context.newest_host()?, table)
    }

    /// The statistics are gathered as the files are written.
    fn needs_analysis(&self) -> bool {
        false
    }
}

/// The id of a row that has none. A lake row is known only by its place in a file.
const NO_ROW_ID: RowId = RowId(0);

/// Writes to a lake table. It holds `None` once the command's writes have finished.
struct LakeWriter(Option<Box<dyn Changes>>);

impl LakeWriter {
    fn changes(&mut self) -> Result<&mut Box<dyn Changes>> {
        self.0.as_mut().ok_or_else(|| Error::internal("the command's writes have ended"))
    }
}

impl RowWriter for LakeWriter {
    fn new_row_id(&self, _: &Context) -> Result<RowId> {
        Ok(NO_ROW_ID)
    }

    /// A lake table's writers take turns, so there is no wait.
    fn lock(&mut self, _: &RowEvaluator, row: RowId, _: RowLock) -> Result<Locked> {
        Ok(self.changes()?.deleted_by(row.0)?.map_or(Locked::Unchanged, Locked::SelfModified))
    }

    fn insert(
        &mut self,
        _: &mut RowEvaluator,
        _: RowId,
        values: &[Value],
        _: &[usize],
    ) -> Result<()> {
        self.changes()?.insert(values)
    }

    fn load(&mut self, _: &mut RowEvaluator, _: RowId, values: &[Value]) -> Result<()> {
        self.changes()?.insert(values)
    }

    fn update(
        &mut self,
        _: &mut RowEvaluator,
        row: RowId,
        _: &[Value],
        new: &[Value],
    ) -> Result<()> {
        let changes = self.changes()?;
        changes.delete(row.0).and_then(|()| changes.insert(new))
    }

    fn delete(&mut self, _: &mut RowEvaluator, row: RowId, _: &[Value]) -> Result<()> {
        self.changes()?.delete(row.0)
    }

    fn finish(&mut self) -> Result<()> {
        self.0.take().map_or(Ok(()), Changes::finish)
    }
}
