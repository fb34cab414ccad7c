//! Reading the rows that any of several indexes finds, each once and in the order of the table.

use std::sync::Arc;

use tarn_catalog::IntoSql;
use tarn_plan::{RowAccess, Scan};
use tarn_types::{Result, Value};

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
            let mut push = |row: RowId, ex: &Execution| {
                ex.context.check()?;
                sorter.push([Value::Int(row.0 as i64)])
            };
            let Some(access) = arm.inverted() else {
                let mut entries = IndexScan::new(arm.clone());
                while let Some(row) = entries.next_id(ex)? {
                    push(row, ex)?;
                }
                continue;
            };
            if let Some(mut matches) = ex.search(arm, access)? {
                while let Some(row) = matches.next()? {
                    push(row, ex)?;
                }
            } else {
                let mut rows = arm.source.when.view(&ex.view)?.scan_all(arm.source.storage.rows);
                while let Some(entry) = rows.advance().sql()? {
                    push(RowId::from_end(entry.key)?, ex)?;
                }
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

        while let Some(id) = ids.next()? {
            let row = RowId(id[0].as_int()? as u64);
            if self.last.replace(row) == Some(row) {
                continue;
            }
            if ex.load_found(&self.scan, row, &mut self.stored)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
