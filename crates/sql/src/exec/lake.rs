//! Reading a lake table row by row.

use std::sync::Arc;

use tarn_plan::{Expr, Op, Scan, SystemColumn, TableUse};
use tarn_types::{Comparison, Result, Value};

use super::{Execution, Operator};
use crate::lake;
use crate::lake::Test;

pub(crate) struct LakeScan {
    scan: Arc<Scan>,
    positions: Vec<usize>,
    batches: Option<Box<dyn lake::Scan>>,
    rows: std::vec::IntoIter<u64>,
    columns: Vec<std::vec::IntoIter<Value>>,
}

impl LakeScan {
    pub fn new(scan: Arc<Scan>) -> LakeScan {
        let mut positions = scan.wanted.concat();
        positions.sort_unstable();
        LakeScan { scan, positions, batches: None, rows: Default::default(), columns: Vec::new() }
    }

    fn next_batch(&mut self, ex: &mut Execution) -> Result<bool> {
        let Scan { source, gate, filter, .. } = &*self.scan;
        if self.batches.is_none() && ex.passes(gate)? {
            let tests = ex.tests(source, filter);
            let host = ex.context.host(source.when.view(&ex.view)?)?;
            self.batches =
                Some(ex.context.lake()?.scan(host, &source.table, &self.positions, &tests)?);
        }
        let Some(batch) = self.batches.as_mut().map_or(Ok(None), |batches| batches.advance())?
        else {
            return Ok(false);
        };
        self.rows = batch.rows.into_iter();
        self.columns = batch.columns.into_iter().map(Vec::into_iter).collect();
        Ok(true)
    }
}

impl Operator for LakeScan {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        loop {
            ex.context.check()?;
            let Some(row) = self.rows.next() else {
                if self.next_batch(ex)? {
                    continue;
                }
                return Ok(false);
            };
            let source = &self.scan.source;
            for (&position, column) in self.positions.iter().zip(&mut self.columns) {
                ex.slots[source.column(position).0] = column.next().unwrap_or_default();
            }
            ex.slots[source.system(SystemColumn::RowId).0] = Value::Int(row as i64);
            ex.slots[source.system(SystemColumn::TableOid).0] = source.table.oid.into();
            if ex.passes(&self.scan.filter)? {
                return Ok(true);
            }
        }
    }
}

impl Execution {
    /// Returns the parts of a filter that a file's bounds can answer, each with the position of its
    /// column.
    pub(crate) fn tests(&mut self, source: &TableUse, filter: &Option<Expr>) -> Vec<(usize, Test)> {
        filter
            .iter()
            .flat_map(Expr::terms)
            .filter_map(|condition| self.test(source, condition))
            .collect()
    }

    fn test(&mut self, source: &TableUse, condition: &Expr) -> Option<(usize, Test)> {
        let column = |expr: &Expr| source.position_of(expr.as_slot()?);
        let mut known = |expr: &Expr| {
            let is_own = |slot| source.slots().any(|own| own == slot);
            // An error is ignored here. The first row that meets it, if any does, raises it.
            (!expr.is_volatile() && !expr.slots().any(is_own)).then(|| self.eval(expr).ok())?
        };
        Some(match (&condition.op, &condition.args[..]) {
            (Op::Slot(_), _) => (column(condition)?, Test::Compare(Comparison::Eq, true.into())),
            (Op::IsNull, [value]) => (column(value)?, Test::IsNull),
            (Op::Not, [Expr { op: Op::IsNull, args, .. }]) => {
                (column(args.first()?)?, Test::IsNotNull)
            }
            (Op::Not, [value]) => (column(value)?, Test::Compare(Comparison::Eq, false.into())),
            (&Op::Compare(comparison), [left, right]) => match column(left) {
                Some(position) => (position, Test::Compare(comparison, known(right)?)),
                None => (column(right)?, Test::Compare(comparison.flipped(), known(left)?)),
            },
            (Op::In { .. }, [value, list]) => {
                (column(value)?, Test::In(known(list)?.as_array().ok()?.elements().to_vec()))
            }
            _ => return None,
        })
    }
}
