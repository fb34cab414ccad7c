//! Sorting, in memory.

use std::cmp::Ordering;
use std::sync::Arc;

use tarn_types::{Result, Value, key};

use super::{Budget, Execution, Input, Operator};
use crate::plan::{Sort, SortKey};

/// Under a limit, rows are sorted and cut back when there are twice as many, or at least this many.
const BOUNDED_ROWS_MIN: usize = 256;

pub(super) struct Sorter {
    sort: Arc<Sort>,
    /// `None` once it has been read.
    input: Option<Input>,
    /// The keys of each row, and then its carried values.
    rows: std::vec::IntoIter<Vec<Value>>,
    budget: Budget,
}

impl Sorter {
    pub fn new(input: Input, sort: Arc<Sort>, ex: &Execution) -> Sorter {
        let budget = Budget::new(&ex.context, "a sort");
        Sorter { sort, input: Some(input), rows: Default::default(), budget }
    }

    fn read(&mut self, mut input: Input, ex: &mut Execution) -> Result<()> {
        let Sort { keys, carried, limit } = &*self.sort;
        let (skip, take) = limit.as_ref().map_or(Ok((0, u64::MAX)), |limit| ex.limits(limit))?;
        let wanted = usize::try_from(skip.saturating_add(take)).unwrap_or(usize::MAX);
        let mut rows = Vec::new();
        while input.next(ex)? {
            let mut row = Vec::with_capacity(keys.len() + carried.len());
            ex.eval_into(keys.iter().map(|key| &key.expr), &mut row)?;
            row.extend(ex.save(carried));
            self.budget.add_row(&row)?;
            rows.push(row);
            if rows.len() >= wanted.saturating_mul(2).max(BOUNDED_ROWS_MIN) {
                rows.sort_by(|a, b| compare_rows(keys, a, b));
                rows.truncate(wanted);
                self.budget.clear();
                rows.iter().try_for_each(|row| self.budget.add_row(row))?;
            }
        }
        rows.sort_by(|a, b| compare_rows(keys, a, b));
        self.rows = rows.into_iter();
        Ok(())
    }
}

impl Operator for Sorter {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        if let Some(input) = self.input.take() {
            self.read(input, ex)?;
        }
        ex.context.check()?;
        let Some(row) = self.rows.next() else { return Ok(false) };
        ex.restore(&self.sort.carried, row.into_iter().skip(self.sort.keys.len()));
        Ok(true)
    }
}

/// Compares two rows that start with the values of `keys`.
pub(super) fn compare_rows(keys: &[SortKey], a: &[Value], b: &[Value]) -> Ordering {
    let mut orderings =
        keys.iter().zip(a).zip(b).map(|((key, a), b)| compare_values(key.order, a, b));
    orderings.find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
}

#[inline]
pub(super) fn compare_values(order: key::Order, a: &Value, b: &Value) -> Ordering {
    // Null is the greatest value.
    let reverse = if a.is_null() || b.is_null() { order.nulls_first } else { order.descending };
    if reverse { b.cmp(a) } else { a.cmp(b) }
}
