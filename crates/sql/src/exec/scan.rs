//! Reading tables in full, and turning stored rows into values.

use std::sync::Arc;

use tarn_catalog::{IntoSql, SystemTable, Transient};
use tarn_mvcc::{Entry, Stamps};
use tarn_plan::{Scan, Slot, SystemColumn, TableUse};
use tarn_types::{Result, Value, row};

use super::{Execution, Operator};
use crate::table;
use crate::table::RowId;

pub(crate) struct SeqScan {
    scan: Arc<Scan>,
    /// `None` before the first row.
    rows: Option<tarn_mvcc::Scan>,
    held: Transient,
}

impl SeqScan {
    pub fn new(scan: Arc<Scan>) -> SeqScan {
        SeqScan { scan, rows: None, held: Transient::default() }
    }
}

impl Operator for SeqScan {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        let Scan { source, gate, .. } = &*self.scan;
        let rows = match &mut self.rows {
            Some(rows) => rows,
            None if !ex.passes(gate)? => return Ok(false),
            none => none.insert(source.when.view(&ex.view)?.scan_all(source.storage.rows)),
        };
        while let Some(entry) = rows.advance().sql()? {
            if ex.load(&self.scan, entry)? {
                self.held = Transient::default();
                self.held.add(
                    entry.value.len(),
                    "the rows of a join",
                    &ex.context.connection.memory,
                )?;
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Execution {
    /// Fills the slots from a stored row, and returns whether the row passes the filter.
    #[inline]
    pub(super) fn load(&mut self, scan: &Scan, entry: Entry) -> Result<bool> {
        self.context.check()?;
        let source = &scan.source;
        let mut tests = scan.tests().iter();
        if scan.wants_system_columns {
            fill_system_columns(source, RowId::from_end(entry.key)?, entry.stamps, &mut self.slots);
        }
        let mut picker = row::Picker::new(entry.value);
        for positions in &scan.wanted {
            for &position in positions {
                let slot = &mut self.slots[source.column(position).0];
                if !picker.pick(position, slot)? {
                    *slot = source.table.columns[position].missing_value()?;
                }
            }
            if !tests.next().map_or(Ok(true), |test| self.holds(test))? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Fills the table's slots from a stored row.
pub(super) fn load_row(
    source: &TableUse,
    row: RowId,
    stored: &[u8],
    stamps: Stamps,
    wanted: &[bool],
    slots: &mut [Value],
) -> Result<()> {
    fill_system_columns(source, row, stamps, slots);
    table::decode(&source.table, stored, wanted, &mut slots[source.columns()])
}

pub(super) fn fill_system_columns(
    source: &TableUse,
    row: RowId,
    stamps: Stamps,
    slots: &mut [Value],
) {
    let mut set = |column, value: i64| slots[source.system(column).0] = Value::Int(value);
    set(SystemColumn::RowId, row.0 as i64);
    // The type xid holds the low half, as in PostgreSQL.
    set(SystemColumn::Xmin, (stamps.xmin.0 as u32).into());
    set(SystemColumn::Xmax, (stamps.xmax.0 as u32).into());
    set(SystemColumn::Command, stamps.command.0.into());
    set(SystemColumn::TableOid, source.table.oid.0.into());
}

pub(super) fn row_id(source: &TableUse, slots: &[Value]) -> Result<RowId> {
    Ok(RowId(slots[source.system(SystemColumn::RowId).0].as_int()? as u64))
}

pub(super) struct SystemScan {
    rows: std::vec::IntoIter<Vec<Value>>,
    first: Slot,
}

impl SystemScan {
    pub fn new(table: &SystemTable, first: Slot, ex: &Execution) -> Result<SystemScan> {
        Ok(SystemScan { rows: ex.system_rows(table)?.into_iter(), first })
    }
}

impl Operator for SystemScan {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        ex.context.check()?;
        let Some(row) = self.rows.next() else { return Ok(false) };
        ex.slots[self.first.0..].iter_mut().zip(row).for_each(|(slot, value)| *slot = value);
        Ok(true)
    }
}
