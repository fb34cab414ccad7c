//! Reading tables in full, and turning stored rows into values.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use tarn_catalog::{IntoSql, Transient};
use tarn_mvcc::{Direction, Entry, KeyRange, Stamps};
use tarn_plan::{RowAccess, Scan, SystemColumn, TableUse};
use tarn_types::row::{Picked, Picker};
use tarn_types::{Result, Tid, Value};

use super::value_set::Outcome;
use super::{Execution, Operator};
use crate::table::RowId;
use crate::table::wide::{Annex, Unpack};

pub(crate) struct SeqScan {
    scan: Arc<Scan>,
    /// The ranges of rows still to be read, last first. `None` before the first row.
    ranges: Option<Vec<KeyRange>>,
    rows: Option<tarn_mvcc::Scan>,
    tally_place: usize,
    held: Transient,
}

impl SeqScan {
    pub fn new(scan: Arc<Scan>) -> SeqScan {
        SeqScan { scan, ranges: None, rows: None, tally_place: 0, held: Transient::default() }
    }
}

impl Operator for SeqScan {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        loop {
            while let Some(entry) =
                self.rows.as_mut().map_or(Ok(None), |rows| rows.advance()).sql()?
            {
                ex.tally.add_rows(self.tally_place, 1);
                if ex.load(&self.scan, entry)? {
                    self.held = Transient::default();
                    self.held.add(
                        entry.value.len() + ex.unpacked_bytes,
                        "the rows of a join",
                        &ex.context.connection.memory,
                    )?;
                    return Ok(true);
                }
            }
            let Scan { source, gate, rows, .. } = &*self.scan;
            let ranges = match &mut self.ranges {
                Some(ranges) => ranges,
                None if !ex.passes(gate)? => return Ok(false),
                none => {
                    self.tally_place = ex.tally.start(&ex.context, source.table.oid, false);
                    none.insert(ex.row_ranges(rows)?)
                }
            };
            let Some(range) = ranges.pop() else { return Ok(false) };
            self.rows = Some(source.when.view(&ex.view)?.scan(
                source.storage.rows,
                range,
                Direction::Forward,
            ));
        }
    }
}

impl Execution {
    /// Returns the ranges of row ids that hold the wanted addresses, last first.
    fn row_ranges(&mut self, access: &Option<RowAccess>) -> Result<Vec<KeyRange>> {
        let edge = |address: &Value| match address {
            Value::Null => Ok(Bound::Unbounded),
            _ => {
                Tid::of(address).map(|tid| Bound::Included(RowId(tid.nearest_row()).key().to_vec()))
            }
        };
        let addresses = match access {
            None | Some(RowAccess::Union(_) | RowAccess::Inverted(_)) => {
                return Ok(vec![(Bound::Unbounded, Bound::Unbounded)]);
            }
            Some(RowAccess::Between(lower, upper)) => {
                let [lower, upper] = [lower, upper]
                    .map(|bound| bound.as_ref().map_or(Ok(Value::Null), |expr| self.eval(expr)));
                let (lower, upper) = (lower?, upper?);
                return Ok(if upper.is_null() || lower.is_null() || lower <= upper {
                    vec![(edge(&lower)?, edge(&upper)?)]
                } else {
                    Vec::new()
                });
            }
            Some(RowAccess::One(address)) => vec![self.eval(address)?],
            Some(RowAccess::Any(list)) => match self.list(list)? {
                // The filter finds the rows of so long a list.
                Outcome::Spilled(_) => return self.row_ranges(&None),
                Outcome::Value(Value::Null) => Vec::new(),
                Outcome::Value(list) => list.as_array()?.elements().to_vec(),
            },
        };
        let rows = addresses
            .iter()
            .filter(|address| !address.is_null())
            .map(|address| Tid::of(address).map(Tid::nearest_row));
        let rows: BTreeSet<_> = rows.collect::<Result<_>>()?;
        let only = |&row: &u64| Bound::Included(RowId(row).key().to_vec());
        Ok(rows.iter().rev().map(|row| (only(row), only(row))).collect())
    }

    /// Fills the slots from a stored row, and returns whether the row passes the filter.
    #[inline]
    pub(super) fn load(&mut self, scan: &Scan, entry: Entry) -> Result<bool> {
        self.context.check()?;
        let source = &scan.source;
        let mut tests = scan.tests().iter();
        if scan.wants_system_columns {
            fill_system_columns(source, RowId::from_end(entry.key)?, entry.stamps, &mut self.slots);
        }
        let mut picker = Picker::new(entry.value);
        self.unpacked_bytes = 0;
        for positions in &scan.wanted {
            for &position in positions {
                let slot = &mut self.slots[source.column(position).0];
                match picker.pick(position, slot)? {
                    Picked::Value => {}
                    Picked::Packed(body) => self.load_wide(source, position, body)?,
                    Picked::Nothing => *slot = source.table.columns[position].missing_value()?,
                }
            }
            if !tests.next().map_or(Ok(true), |test| self.holds(test))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    #[cold]
    fn load_wide(&mut self, source: &TableUse, position: usize, body: &[u8]) -> Result<()> {
        let view = source.when.view(&self.view)?;
        let value = Annex { view, rows: source.storage.rows }.unpack(body)?;
        self.unpacked_bytes += value.heap_bytes();
        self.slots[source.column(position).0] = value;
        Ok(())
    }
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
