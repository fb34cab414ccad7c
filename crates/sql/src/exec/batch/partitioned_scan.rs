//! A scan of a row table, split by row id into parts that the batch engine's threads read in parallel.

use std::ops::Bound;
use std::sync::Arc;

use tarn_catalog::IntoSql;
use tarn_mvcc::Direction;
use tarn_plan::{Scan, Slot};
use tarn_types::Result;

use super::BatchBuilder;
use super::shared_statement::SharedStatement;
use crate::lake::batch::{Columns, TableScan};
use crate::table::RowId;

/// Enough parts to even out the work of many threads, since row ids need not be evenly spread.
const PARTS_MAX: u64 = 128;
const PART_IDS_MIN: u64 = 1 << 14;

pub(super) struct PartitionedScan {
    statement: Arc<SharedStatement>,
    scan: Scan,
    outputs: Vec<Slot>,
    /// The first row of each part but the first.
    splits: Vec<RowId>,
}

impl PartitionedScan {
    pub fn new(
        statement: Arc<SharedStatement>,
        scan: Scan,
        outputs: Vec<Slot>,
    ) -> Result<PartitionedScan> {
        let end = |direction| {
            statement.with(|ex| {
                let view = scan.source.when.view(&ex.view)?;
                let all = (Bound::Unbounded, Bound::Unbounded);
                let mut rows = view.scan(scan.source.storage.rows, all, direction);
                rows.advance().sql()?.map_or(Ok(0), |entry| Ok(RowId::from_end(entry.key)?.0))
            })
        };
        let first = end(Direction::Forward)?;
        let last = end(Direction::Backward)?;
        let step = (last.saturating_sub(first) / PARTS_MAX).max(PART_IDS_MIN);
        let splits = (first + step..last).step_by(step as usize).map(RowId).collect();
        Ok(PartitionedScan { statement, scan, outputs, splits })
    }
}

impl TableScan for PartitionedScan {
    fn parts(&self) -> usize {
        self.splits.len() + 1
    }

    fn read(&self, part: usize, from: &mut Option<u64>) -> Result<Option<Columns>> {
        let Some(next) = from.take() else { return Ok(None) };
        let first = part.checked_sub(1).map_or(next, |before| self.splits[before].0.max(next));
        let key = |row: RowId| row.key().into();
        let end =
            self.splits.get(part).map_or(Bound::Unbounded, |&split| Bound::Excluded(key(split)));
        let range = (Bound::Included(key(RowId(first))), end);
        self.statement.with(|ex| {
            let source = &self.scan.source;
            let mut batch = BatchBuilder::new(self.outputs.len());
            let view = source.when.view(&ex.view)?;
            let mut rows = view.scan(source.storage.rows, range, Direction::Forward);
            while let Some(entry) = rows.advance().sql()? {
                if !batch.has_room() {
                    *from = Some(RowId::from_end(entry.key)?.0);
                    break;
                }
                if ex.load(&self.scan, entry)? {
                    batch.push(
                        self.outputs.iter().map(|output| std::mem::take(&mut ex.slots[output.0])),
                    );
                }
            }
            Ok(Some(batch.columns))
        })
    }
}
