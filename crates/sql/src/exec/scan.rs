//! Reading tables in full, and turning stored rows into values.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;
use tarn_mvcc::Direction;
use tarn_mvcc::KeyRange;
use tarn_plan::RowAccess;
use tarn_types::Tid;

use tarn_catalog::{IntoSql, Transient};
use tarn_mvcc::{Entry, Stamps};
use tarn_plan::{Scan, SystemColumn, TableUse};
use tarn_types::{Result, Value, row};

use super::value_set::Outcome;
use super::{Execution, Operator};
use crate::table;
use crate::table::RowId;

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
                        entry.value.len(),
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
