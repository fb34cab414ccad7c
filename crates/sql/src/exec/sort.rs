//! Sorting, in memory.

use std::cmp::Ordering;
use std::sync::Arc;

use tarn_plan::{Sort, SortKey};
use tarn_types::{Result, Value, key};

use super::buffer::RowBuffer;
use super::{Execution, Input, Operator};

/// Under a limit, the rows are sorted and cut back whenever there are twice as many as wanted, and
/// at least this many.
const BOUNDED_ROWS_MIN: usize = 256;

const WHAT: &str = "a sort";

pub(super) struct Sorter {
    sort: Arc<Sort>,
    /// `None` once the input has been read.
    input: Option<Input>,
    /// The keys of each row, and then its carried values.
    rows: RowBuffer,
    order: std::vec::IntoIter<usize>,
}

impl Sorter {
    pub fn new(input: Input, sort: Arc<Sort>, ex: &Execution) -> Sorter {
        Sorter {
            sort,
            input: Some(input),
            rows: RowBuffer::new(ex, WHAT),
            order: Default::default(),
        }
    }

    fn read(&mut self, mut input: Input, ex: &mut Execution) -> Result<()> {
        let sort = self.sort.clone();
        let Sort { keys, carried, limit } = &*sort;
        let (skip, take) = limit.as_ref().map_or(Ok((0, u64::MAX)), |limit| ex.limits(limit))?;
        let wanted = usize::try_from(skip.saturating_add(take)).unwrap_or(usize::MAX).max(1);
        let mut key = Vec::new();
        let mut has_enough = false;
        while input.next(ex)? {
            ex.eval_into(keys.iter().map(|key| &key.expr), &mut key)?;
            if has_enough && compare_rows(keys, &key, self.rows.row(wanted - 1)).is_ge() {
                continue;
            }
            self.rows.push(key.drain(..).chain(ex.save(carried)))?;
            if self.rows.len() >= wanted.saturating_mul(2).max(BOUNDED_ROWS_MIN) {
                let mut best = RowBuffer::new(ex, WHAT);
                for row in self.sorted(ex)?.into_iter().take(wanted) {
                    best.push(self.rows.take(row))?;
                }
                self.rows = best;
                has_enough = true;
            }
        }
        self.order = self.sorted(ex)?.into_iter();
        Ok(())
    }

    /// Returns the positions of the rows in sorted order. The sort is stable.
    fn sorted(&mut self, ex: &Execution) -> Result<Vec<usize>> {
        // Most comparisons are decided by the first bytes of the first key, which lie side by side.
        let keys = &self.sort.keys;
        let mut bytes = Vec::new();
        self.rows.budget.add(self.rows.len() * size_of::<(u128, usize)>())?;
        let mut entries = Vec::with_capacity(self.rows.len());
        for row in 0..self.rows.len() {
            ex.context.check()?;
            bytes.clear();
            key::encode(&self.rows.row(row)[0], keys[0].order, &mut bytes);
            bytes.resize(size_of::<u128>(), 0);
            entries.push((bytes.first_chunk().map_or(0, |chunk| u128::from_be_bytes(*chunk)), row));
        }
        entries.sort_unstable();
        for ties in entries.chunk_by_mut(|a, b| a.0 == b.0).filter(|ties| ties.len() > 1) {
            ex.context.check()?;
            ties.sort_by(|a, b| compare_rows(keys, self.rows.row(a.1), self.rows.row(b.1)));
        }
        Ok(entries.into_iter().map(|(_, row)| row).collect())
    }
}

impl Operator for Sorter {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        if let Some(input) = self.input.take() {
            self.read(input, ex)?;
        }
        ex.context.check()?;
        let Some(row) = self.order.next() else { return Ok(false) };
        ex.restore(&self.sort.carried, self.rows.take(row).skip(self.sort.keys.len()));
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
