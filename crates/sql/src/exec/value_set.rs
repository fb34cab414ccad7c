//! The results of a subquery that IN, ANY or ALL tests a value against.
//!
//! They are one array while they fit in memory. Beyond that they go to files, where a search for a
//! value reads one block.

use std::sync::Arc;

use parking_lot::Mutex;
use tarn_mvcc::Direction;
use tarn_plan::{Expr, IndexAccess, Op, Probe, SubqueryKind, TableUse};
use tarn_types::{Comparison, Error, Result, Value, err};

use super::Execution;
use super::eval::decide;
use super::rows::{self, has_null_field};
use super::spill::{Quota, RowSorter, RowStore, SortedFile};

/// What a subquery has given.
#[derive(Clone)]
pub(super) enum Outcome {
    Value(Value),
    Spilled(Arc<SpilledSet>),
}

impl Outcome {
    /// Whoever needs the results as one array has another way to do its work if this fails.
    pub fn into_value(self) -> Result<Value> {
        match self {
            Outcome::Value(value) => Ok(value),
            Outcome::Spilled(_) => Err(too_large()),
        }
    }
}

fn too_large() -> Error {
    err!(OUT_OF_MEMORY, "out of memory for the result of a subquery")
}

pub(super) struct SpilledSet {
    /// The values that can be searched for, each once.
    sorted: Mutex<SortedFile>,
    /// The others: a null, the rows that have a null field, or all the values of an unsorted kind.
    others: Mutex<RowStore>,
}

pub(super) struct SpilledSetBuilder {
    kind: SubqueryKind,
    sorter: RowSorter,
    others: RowStore,
    has_null: bool,
}

impl SpilledSetBuilder {
    pub fn new(kind: SubqueryKind, owner: &Quota) -> SpilledSetBuilder {
        SpilledSetBuilder {
            kind,
            sorter: RowSorter::ascending(&owner.connection, owner.what, 1),
            others: RowStore::new(&owner.connection, owner.what),
            has_null: false,
        }
    }

    pub fn push(&mut self, value: Value) -> Result<()> {
        match self.kind {
            _ if value.is_null() && self.has_null => Ok(()),
            SubqueryKind::SortedArray if !value.is_null() => self.sorter.push([value]),
            SubqueryKind::SortedRows if !has_null_field(&value) => self.sorter.push([value]),
            _ => {
                self.has_null |= value.is_null();
                self.others.push([value])
            }
        }
    }

    pub fn finish(self, owner: &Quota) -> Result<SpilledSet> {
        let sorted = SortedFile::new(owner, self.sorter.finish()?, true)?;
        Ok(SpilledSet { sorted: Mutex::new(sorted), others: Mutex::new(self.others) })
    }
}

impl SpilledSet {
    /// Computes `value IN (..)` for a [`SubqueryKind::SortedArray`].
    pub fn contains(&self, value: &Value) -> Result<Value> {
        Ok(match value {
            Value::Null => Value::Null,
            _ if self.sorted.lock().find(value)?.is_some() => Value::Bool(true),
            _ if self.others.lock().len() > 0 => Value::Null,
            _ => Value::Bool(false),
        })
    }

    /// Computes `row op ANY (..)` or `ALL` for [`SubqueryKind::SortedRows`].
    pub fn quantify(&self, comparison: Comparison, all: bool, row: &Value) -> Result<Value> {
        let compare = |other: Result<Value>| rows::compare(comparison, row, &other?);
        if !rows::is_membership(comparison, all) || has_null_field(row) {
            return decide(!all, self.values().map(compare));
        }
        let is_member = self.sorted.lock().find(row)?.is_some();
        if is_member { Ok(Value::Bool(!all)) } else { decide(!all, self.others().map(compare)) }
    }

    pub fn values(&self) -> impl Iterator<Item = Result<Value>> {
        let count = self.sorted.lock().len();
        (0..count).map(|number| self.sorted_value(number)).chain(self.others())
    }

    fn sorted_value(&self, number: usize) -> Result<Value> {
        Ok(self.sorted.lock().row(number)?[0].clone())
    }

    fn others(&self) -> impl Iterator<Item = Result<Value>> {
        let count = self.others.lock().len();
        (0..count).map(|number| Ok(self.others.lock().row(number)?[0].clone()))
    }
}

/// Steps through the values that the lists of an index scan give to its columns, in the order of
/// the scan.
pub(super) struct ProbeValues {
    lists: Vec<ProbeList>,
    is_done: bool,
}

struct ProbeList {
    /// Starts with `len` different values that are not null, in ascending order.
    values: Outcome,
    len: usize,
    is_reversed: bool,
    position: usize,
}

impl ProbeValues {
    /// Returns `None` if no list is a subquery, and so all are known to fit in memory.
    pub fn new(
        source: &TableUse,
        access: &IndexAccess,
        ex: &mut Execution,
    ) -> Result<Option<Box<ProbeValues>>> {
        let is_subquery = |probe: &Probe| matches!(probe, Probe::Any(list) if is_sorted_subquery(list.as_sort_key().map_or(list, |key| key.0)));
        if !access.prefix.iter().any(is_subquery) {
            return Ok(None);
        }
        let mut lists = Vec::new();
        let columns = &source.table.indexes[access.index].columns;
        for (probe, column) in access.prefix.iter().zip(columns) {
            let Probe::Any(list) = probe else { continue };
            let values = sorted_list(list, ex)?;
            let len = match &values {
                Outcome::Value(array) => {
                    array.as_array()?.elements().partition_point(|value| !value.is_null())
                }
                Outcome::Spilled(set) => set.sorted.lock().len(),
            };
            let is_reversed = column.order.descending == (access.direction == Direction::Forward);
            lists.push(ProbeList { values, len, is_reversed, position: 0 });
        }
        let is_done = lists.iter().any(|list| list.len == 0);
        Ok(Some(Box::new(ProbeValues { lists, is_done })))
    }

    /// Returns the next combination, which has a value of each list.
    pub fn next(&mut self) -> Result<Option<Vec<Value>>> {
        if self.is_done {
            return Ok(None);
        }
        let values = self.lists.iter().map(ProbeList::current).collect::<Result<_>>()?;
        self.is_done = self.lists.iter_mut().rev().all(|list| {
            list.position = (list.position + 1) % list.len;
            list.position == 0
        });
        Ok(Some(values))
    }
}

impl ProbeList {
    fn current(&self) -> Result<Value> {
        let number = if self.is_reversed { self.len - 1 - self.position } else { self.position };
        match &self.values {
            Outcome::Value(array) => Ok(array.as_array()?.elements()[number].clone()),
            Outcome::Spilled(set) => set.sorted_value(number),
        }
    }
}

fn is_sorted_subquery(list: &Expr) -> bool {
    matches!(list.op, Op::Subquery { kind: SubqueryKind::SortedArray, .. })
}

/// Evaluates a list into ascending order, with each value once.
fn sorted_list(list: &Expr, ex: &mut Execution) -> Result<Outcome> {
    if is_sorted_subquery(list) {
        return ex.list(list);
    }
    let (Some((texts, _)), Op::Call(sort_keys, types)) = (list.as_sort_key(), &list.op) else {
        return sorted_set(&ex.eval(list)?).map(Outcome::Value);
    };
    let set = match ex.list(texts)? {
        Outcome::Spilled(set) => set,
        Outcome::Value(texts) => {
            return sorted_set(&ex.call(sort_keys, &[texts], types)?).map(Outcome::Value);
        }
    };
    let owner = Quota::new(ex.connection(), "the result of a subquery");
    let mut keys = SpilledSetBuilder::new(SubqueryKind::SortedArray, &owner);
    for text in set.values() {
        let key = ex.call(sort_keys, &[Value::array(vec![text?])], types)?;
        key.as_array()?.elements().iter().try_for_each(|key| keys.push(key.clone()))?;
    }
    Ok(Outcome::Spilled(Arc::new(keys.finish(&owner)?)))
}

fn sorted_set(array: &Value) -> Result<Value> {
    let mut values = if array.is_null() { &[] } else { array.as_array()?.elements() }.to_vec();
    values.sort_unstable();
    values.dedup();
    Ok(Value::array(values))
}
