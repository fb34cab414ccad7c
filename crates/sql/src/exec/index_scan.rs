//! Reading a table through an index.
//!
//! Rows that were inserted in the order of the index have consecutive ids. Such a run is read with
//! one scan of the table, and not with a search for each row.

use std::ops::Bound;
use std::sync::Arc;

use tarn_catalog::{IntoSql, prefix_end};
use tarn_mvcc::{Direction, Entry, KeyRange, View};
use tarn_plan::{Expr, IndexAccess, Probe, Scan, TableUse};
use tarn_types::{Error, Result, Value, err, key};

use super::value_set::ProbeValues;
use super::{Execution, Operator};
use crate::table::{RowId, row_of};

/// The first limit on the length of a run. It starts small, for scans that stop early, and then
/// doubles.
const RUN_ROWS_FIRST: u64 = 8;
const RUN_ROWS_MAX: u64 = 1024;

pub(crate) struct IndexScan {
    scan: Arc<Scan>,
    /// The parts of the index still to be read, last first. `None` before the first row.
    lookups: Option<Vec<Lookup>>,
    /// If a list is a subquery, the values for which `lookups` is filled next.
    probe_values: Option<Box<ProbeValues>>,
    /// The open scan of one range of the index.
    entries: Option<Box<tarn_mvcc::Scan>>,
    /// The row of the entry that ended a run.
    ahead: Option<RowId>,
    /// The table scan of the current run, and how many rows it has yet to give.
    run: Option<(Box<tarn_mvcc::Scan>, u64)>,
    run_rows_max: u64,
    tally_place: usize,
    /// A copy of a row that was read alone. A filter may run for long, and a read in the engine
    /// must not.
    stored: Vec<u8>,
}

enum Lookup {
    Key(Vec<u8>),
    Range(KeyRange),
}

impl IndexScan {
    pub fn new(scan: Arc<Scan>) -> IndexScan {
        IndexScan {
            scan,
            lookups: None,
            probe_values: None,
            entries: None,
            ahead: None,
            run: None,
            run_rows_max: RUN_ROWS_FIRST,
            tally_place: 0,
            stored: Vec::new(),
        }
    }

    /// Returns the id of the next row, for a caller that reads the rows itself.
    pub(super) fn next_id(&mut self, ex: &mut Execution) -> Result<Option<RowId>> {
        Ok(self.next_row(ex)?.inspect(|_| ex.tally.add_rows(self.tally_place, 1)))
    }

    fn next_row(&mut self, ex: &mut Execution) -> Result<Option<RowId>> {
        let Scan { source, gate, index: Some(access), .. } = &*self.scan else { return Ok(None) };
        let unusable = || Error::internal("an index is not usable");
        let space = source.storage.indexes[access.index].ok_or_else(unusable)?;
        let index = &source.table.indexes[access.index];
        let lookups = match &mut self.lookups {
            Some(lookups) => lookups,
            None if !ex.passes(gate)? => return Ok(None),
            none => {
                self.tally_place = ex.tally.start(&ex.context, index.oid, true);
                self.probe_values = ProbeValues::new(source, access, ex)?;
                none.insert(match self.probe_values {
                    Some(_) => Vec::new(),
                    None => ex.lookups(source, access, Vec::new())?,
                })
            }
        };
        loop {
            if self.ahead.is_none() {
                self.ahead = next_entry(&self.scan, &mut self.entries)?;
            }
            if self.ahead.is_some() {
                return Ok(self.ahead.take());
            }
            let view = source.when.view(&ex.view)?;
            match lookups.pop() {
                None => {
                    match self.probe_values.as_mut().map_or(Ok(None), |values| values.next())? {
                        Some(chosen) => *lookups = ex.lookups(source, access, chosen)?,
                        None => return Ok(None),
                    }
                }
                Some(Lookup::Range(range)) => {
                    self.entries = Some(Box::new(view.scan(space, range, access.direction)));
                }
                Some(Lookup::Key(key)) => {
                    if let Some(row) = view.get(space, &key, |entry| row_of(index, entry)).sql()? {
                        return row.map(Some);
                    }
                }
            }
            ex.context.check()?;
        }
    }

    /// Opens a run if the next entries continue the row ids from `first`, and returns whether they
    /// did.
    fn start_run(&mut self, first: RowId, view: &View) -> Result<bool> {
        // A row that is read ahead and never used could still cause a serialization failure.
        if view.is_serializable() {
            return Ok(false);
        }
        let direction =
            self.scan.index.as_ref().map_or(Direction::Forward, |index| index.direction);
        let step = if direction == Direction::Forward { 1 } else { -1 };
        let mut last = first.0;
        let mut count = 1;
        while count < self.run_rows_max {
            self.ahead = next_entry(&self.scan, &mut self.entries)?;
            match self.ahead.take_if(|next| Some(next.0) == last.checked_add_signed(step)) {
                Some(next) => (last, count) = (next.0, count + 1),
                None => break,
            }
        }
        if count > 1 {
            let edge = |row| Bound::Included(RowId(row).key().to_vec());
            let range = (edge(first.0.min(last)), edge(first.0.max(last)));
            let rows = view.scan(self.scan.source.storage.rows, range, direction);
            self.run = Some((Box::new(rows), count));
            self.run_rows_max = self.run_rows_max.max(2 * count).min(RUN_ROWS_MAX);
        }
        Ok(count > 1)
    }
}

impl Operator for IndexScan {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        loop {
            while let Some((rows, owed @ 1..)) = &mut self.run {
                *owed -= 1;
                ex.tally.add_rows(self.tally_place, 1);
                let entry = rows.advance().sql()?.ok_or_else(|| dangling(&self.scan))?;
                if ex.load(&self.scan, entry)? {
                    return Ok(true);
                }
            }
            let Some(row) = self.next_row(ex)? else { return Ok(false) };
            if self.entries.is_some() {
                let scan = self.scan.clone();
                if self.start_run(row, scan.source.when.view(&ex.view)?)? {
                    continue;
                }
            }
            let source = &self.scan.source;
            ex.tally.add_rows(self.tally_place, 1);
            let key = row.key();
            let stored = &mut self.stored;
            let stamps = source.when.view(&ex.view)?.get(source.storage.rows, &key, |entry| {
                entry.value.clone_into(stored);
                entry.stamps
            });
            let stamps = stamps.sql()?.ok_or_else(|| dangling(&self.scan))?;
            if ex.load(&self.scan, Entry { key: &key, value: stored, stamps })? {
                return Ok(true);
            }
        }
    }
}

fn next_entry(scan: &Scan, entries: &mut Option<Box<tarn_mvcc::Scan>>) -> Result<Option<RowId>> {
    let (Some(entries), Some(access)) = (entries, &scan.index) else { return Ok(None) };
    let index = &scan.source.table.indexes[access.index];
    entries.advance().sql()?.map(|entry| row_of(index, entry)).transpose()
}

fn dangling(scan: &Scan) -> Error {
    let index =
        scan.index.as_ref().map_or("", |index| &scan.source.table.indexes[index.index].name);
    err!(INDEX_CORRUPTED, "index \"{index}\" points to a missing row")
}

impl Execution {
    /// Returns the parts of an index that hold the wanted entries, last first. `chosen` is empty,
    /// or has one value to stand for each list.
    fn lookups(
        &mut self,
        source: &TableUse,
        access: &IndexAccess,
        chosen: Vec<Value>,
    ) -> Result<Vec<Lookup>> {
        let mut chosen = chosen.into_iter();
        let index = &source.table.indexes[access.index];
        let mut prefixes = vec![Vec::with_capacity(24)];
        for (probe, column) in access.prefix.iter().zip(&index.columns) {
            let extend = |mut prefix: Vec<u8>, value: &Value| {
                key::encode(value, column.order, &mut prefix);
                prefix
            };
            let value = match probe {
                Probe::Null => Value::Null,
                Probe::Any(_) if let Some(value) = chosen.next() => {
                    prefixes = prefixes.into_iter().map(|prefix| extend(prefix, &value)).collect();
                    continue;
                }
                Probe::Equal(expr) | Probe::Any(expr) => match self.eval(expr)? {
                    Value::Null => return Ok(Vec::new()),
                    value => value,
                },
            };
            prefixes = match probe {
                Probe::Any(_) => {
                    let elements =
                        value.as_array()?.elements().iter().filter(|element| !element.is_null());
                    elements
                        .flat_map(|element| {
                            prefixes.iter().map(|prefix| extend(prefix.clone(), element))
                        })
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
            let is_key = index.is_unique()
                && !access.prefix.iter().any(|probe| matches!(probe, Probe::Null));
            let lookup =
                |key| if is_key { Lookup::Key(key) } else { Lookup::Range(starting_with(key)) };
            return Ok(prefixes.into_iter().map(lookup).collect());
        };
        let lower = self.bound(&access.lower)?;
        let upper = self.bound(&access.upper)?;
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
                (edge, false) => match prefix_end(&edge) {
                    Bound::Excluded(next) => Bound::Included(next),
                    _ => Bound::Excluded(edge),
                },
            };
            match edge(&last) {
                (edge, true) => (start, prefix_end(&edge)),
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
    let end = prefix_end(&prefix);
    (Bound::Included(prefix), end)
}
