//! Reading tables, in full or through an index.

use std::ops::Bound;
use std::sync::Arc;

use tarn_mvcc::{Direction, Entry, KeyRange, SpaceId, Stamps};
use tarn_types::{Error, Result, Value, err, key};

use super::{Execution, Operator};
use crate::catalog::system::SystemTable;
use crate::error::IntoSql;
use crate::expr::{Expr, Slot};
use crate::index;
use crate::plan::{IndexAccess, Probe, Scan, SystemColumn, TableUse};
use crate::table::{self, RowId};

pub(super) struct TableScan {
    scan: Arc<Scan>,
    /// The parts of the index still to be read, last first. `None` before the first row.
    lookups: Option<Vec<Lookup>>,
    /// Over the table, or over one range of the index.
    entries: Option<Box<tarn_mvcc::Scan>>,
}

enum Lookup {
    Key(Vec<u8>),
    Range(KeyRange),
}

impl TableScan {
    pub fn new(scan: Arc<Scan>) -> TableScan {
        TableScan { scan, lookups: None, entries: None }
    }

    fn next_in_table(&mut self, ex: &mut Execution) -> Result<bool> {
        let source = &self.scan.source;
        let rows = match &mut self.entries {
            Some(rows) => rows,
            none => {
                none.insert(Box::new(source.when.view(&ex.view)?.scan_all(source.storage.rows)))
            }
        };
        let Some(entry) = rows.advance().sql()? else { return Ok(false) };
        self.scan.load(entry, &mut ex.slots).map(|()| true)
    }

    fn next_in_index(&mut self, ex: &mut Execution) -> Result<bool> {
        let Scan { source, index: Some(access), .. } = &*self.scan else {
            return Ok(false);
        };
        let space = index_space(source, access)?;
        let lookups = match &mut self.lookups {
            Some(lookups) => lookups,
            None => self.lookups.insert(ex.lookups(source, access)?),
        };
        let view = source.when.view(&ex.view)?;
        let row = loop {
            if let Some(entries) = &mut self.entries
                && let Some(entry) = entries.advance().sql()?
            {
                break index::row_of(entry)?;
            }
            match lookups.pop() {
                None => return Ok(false),
                Some(Lookup::Range(range)) => {
                    self.entries = Some(Box::new(view.scan(space, range, access.direction)));
                }
                Some(Lookup::Key(key)) => {
                    if let Some(row) = view.get(space, &key, index::row_of).sql()? {
                        break row?;
                    }
                }
            }
            ex.context.check()?;
        };
        let loaded =
            view.get(source.storage.rows, &row.key(), |entry| self.scan.load(entry, &mut ex.slots));
        let index = &source.table.indexes[access.index].name;
        let dangling = || err!(INDEX_CORRUPTED, "index \"{index}\" points to a missing row");
        loaded.sql()?.ok_or_else(dangling)?.map(|()| true)
    }
}

impl Operator for TableScan {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        let is_first = self.lookups.is_none() && self.entries.is_none();
        if is_first && !ex.passes(&self.scan.gate)? {
            return Ok(false);
        }
        loop {
            ex.context.check()?;
            let found = match self.scan.index {
                Some(_) => self.next_in_index(ex)?,
                None => self.next_in_table(ex)?,
            };
            if !found || ex.passes(&self.scan.filter)? {
                return Ok(found);
            }
        }
    }
}

fn index_space(source: &TableUse, access: &IndexAccess) -> Result<SpaceId> {
    source.storage.indexes[access.index].ok_or_else(|| Error::internal("an index is not usable"))
}

impl Scan {
    #[inline]
    fn load(&self, entry: Entry, slots: &mut [Value]) -> Result<()> {
        let source = &self.source;
        if self.wants_system_columns {
            source.stamp(RowId::from_end(entry.key)?, entry.stamps, slots);
        }
        table::decode(&source.table, entry.value, &self.wanted, &mut slots[source.columns()])
    }
}

impl TableUse {
    /// Fills the table's slots from a stored row.
    pub(super) fn load(
        &self,
        row: RowId,
        stored: &[u8],
        stamps: Stamps,
        wanted: &[bool],
        slots: &mut [Value],
    ) -> Result<()> {
        self.stamp(row, stamps, slots);
        table::decode(&self.table, stored, wanted, &mut slots[self.columns()])
    }

    pub(super) fn stamp(&self, row: RowId, stamps: Stamps, slots: &mut [Value]) {
        let mut set = |column, value: i64| slots[self.system(column).0] = Value::Int(value);
        set(SystemColumn::RowId, row.0 as i64);
        // The type xid holds the low half, as in PostgreSQL.
        set(SystemColumn::Xmin, (stamps.xmin.0 as u32).into());
        set(SystemColumn::Xmax, (stamps.xmax.0 as u32).into());
        set(SystemColumn::Command, stamps.command.0.into());
        set(SystemColumn::TableOid, self.table.oid.0.into());
    }

    pub(super) fn row_id(&self, slots: &[Value]) -> Result<RowId> {
        Ok(RowId(slots[self.system(SystemColumn::RowId).0].as_int()? as u64))
    }
}

impl Execution {
    /// Returns the parts of an index that hold the wanted entries, last first.
    fn lookups(&mut self, source: &TableUse, access: &IndexAccess) -> Result<Vec<Lookup>> {
        let index = &source.table.indexes[access.index];
        let mut prefixes = vec![Vec::with_capacity(24)];
        for (probe, column) in access.prefix.iter().zip(&index.columns) {
            let extend = |mut prefix: Vec<u8>, value: &Value| {
                key::encode(value, column.order, &mut prefix);
                prefix
            };
            let value = match probe {
                Probe::Null => Value::Null,
                Probe::Equal(expr) | Probe::Any(expr) => match self.eval(expr)? {
                    Value::Null => return Ok(Vec::new()),
                    value => value,
                },
            };
            prefixes = match probe {
                Probe::Any(_) => {
                    let elements = value.as_array()?.elements().iter().filter(|it| !it.is_null());
                    elements
                        .flat_map(|it| prefixes.iter().map(|prefix| extend(prefix.clone(), it)))
                        .collect()
                }
                _ => prefixes.into_iter().map(|prefix| extend(prefix, &value)).collect(),
            };
        }
        prefixes.sort_unstable();
        prefixes.dedup();
        if access.direction == Direction::Forward {
            prefixes.reverse();
        }

        let Some(column) = index.columns.get(access.prefix.len()) else {
            let is_key =
                index.is_unique() && !access.prefix.iter().any(|it| matches!(it, Probe::Null));
            let lookup =
                |key| if is_key { Lookup::Key(key) } else { Lookup::Range(starting_with(key)) };
            return Ok(prefixes.into_iter().map(lookup).collect());
        };
        let (lower, upper) = (self.bound(&access.lower)?, self.bound(&access.upper)?);
        if lower.iter().chain(&upper).any(|(value, _)| value.is_null()) {
            return Ok(Vec::new());
        }
        let (first, last) = if column.order.descending { (upper, lower) } else { (lower, upper) };
        let range = |prefix: Vec<u8>| {
            if first.is_none() && last.is_none() {
                return starting_with(prefix);
            }
            // An open end stops short of the nulls, which no comparison matches.
            let edge = |bound: &Option<(Value, bool)>| {
                let mut edge = prefix.clone();
                match bound {
                    Some((value, _)) => key::encode(value, column.order, &mut edge),
                    None => edge.push(key::PRESENT),
                }
                (edge, bound.as_ref().is_none_or(|(_, inclusive)| *inclusive))
            };
            let start = match edge(&first) {
                (edge, true) => Bound::Included(edge),
                (edge, false) => match index::after(&edge) {
                    Bound::Excluded(next) => Bound::Included(next),
                    _ => Bound::Excluded(edge),
                },
            };
            match edge(&last) {
                (edge, true) => (start, index::after(&edge)),
                (edge, false) => (start, Bound::Excluded(edge)),
            }
        };
        Ok(prefixes.into_iter().map(|prefix| Lookup::Range(range(prefix))).collect())
    }

    fn bound(&mut self, bound: &Option<(Expr, bool)>) -> Result<Option<(Value, bool)>> {
        bound.as_ref().map(|(expr, inclusive)| Ok((self.eval(expr)?, *inclusive))).transpose()
    }
}

fn starting_with(prefix: Vec<u8>) -> KeyRange {
    let end = index::after(&prefix);
    (Bound::Included(prefix), end)
}

pub(super) struct SystemScan {
    rows: std::vec::IntoIter<Vec<Value>>,
    first: Slot,
}

impl SystemScan {
    pub fn new(table: &SystemTable, first: Slot, ex: &Execution) -> Result<SystemScan> {
        Ok(SystemScan { rows: (table.rows)(&ex.context, &ex.view)?.into_iter(), first })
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
