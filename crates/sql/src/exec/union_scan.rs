//! Reading the rows that any of several indexes finds, each once and in the order of the table.

use std::sync::Arc;

use tarn_catalog::IntoSql;
use tarn_mvcc::Entry;
use tarn_plan::{RowAccess, Scan};
use tarn_types::{Result, Value, err};

use super::spill::{RowSorter, SortedRows};
use super::{Execution, IndexScan, Operator};
use crate::table::RowId;

pub(crate) struct UnionScan {
    scan: Arc<Scan>,
    /// The ids of the rows. `None` before the first row.
    ids: Option<SortedRows>,
    last: Option<RowId>,
    /// A copy of the current row. A filter may run for long, and a read in the engine must not.
    stored: Vec<u8>,
}

impl UnionScan {
    pub fn new(scan: Arc<Scan>) -> UnionScan {
        UnionScan { scan, ids: None, last: None, stored: Vec::new() }
    }
}

fn find_ids(scan: &Scan, ex: &mut Execution) -> Result<SortedRows> {
    let mut sorter = RowSorter::ascending(ex.connection(), "the rows that indexes find", 1);
    if let Some(RowAccess::Union(arms)) = &scan.rows
        && ex.passes(&scan.gate)?
    {
        for arm in arms {
            let mut entries = IndexScan::new(arm.clone());
            while let Some(row) = entries.next_id(ex)? {
                ex.context.check()?;
                sorter.push([Value::Int(row.0 as i64)])?;
            }
        }
    }
    sorter.finish()
}

impl Operator for UnionScan {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        let ids = match &mut self.ids {
            Some(ids) => ids,
            none => none.insert(find_ids(&self.scan, ex)?),
        };
        let source = &self.scan.source;
        while let Some(id) = ids.next()? {
            let row = RowId(id[0].as_int()? as u64);
            if self.last.replace(row) == Some(row) {
                continue;
            }
            let key = row.key();
            let stored = &mut self.stored;
            let stamps = source.when.view(&ex.view)?.get(source.storage.rows, &key, |entry| {
                entry.value.clone_into(stored);
                entry.stamps
            });
            let Some(stamps) = stamps.sql()? else {
                let table = &source.table.name;
                return Err(err!(
                    INDEX_CORRUPTED,
                    "an index of \"{table}\" points to a missing row"
                ));
            };
            if ex.load(&self.scan, Entry { key: &key, value: stored, stamps })? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
