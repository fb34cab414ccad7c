//! ORDER BY.

use std::sync::Arc;

use tarn_plan::Sort;
use tarn_types::{Result, Value};

use super::spill::{RowSorter, SortedRows, compare_rows};
use super::{Execution, Input, Operator};

/// Under a limit, the rows are sorted and cut back whenever there are twice as many as wanted, and
/// at least this many.
const BOUNDED_ROWS_MIN: usize = 256;

pub(super) struct Sorter {
    sort: Arc<Sort>,
    /// `None` once the input has been read.
    input: Option<Input>,
    /// The keys of each row, and then its carried values.
    rows: Option<SortedRows>,
}

impl Sorter {
    pub fn new(input: Input, sort: Arc<Sort>) -> Sorter {
        Sorter { sort, input: Some(input), rows: None }
    }

    fn read(&self, mut input: Input, ex: &mut Execution) -> Result<SortedRows> {
        let Sort { keys, carried, limit } = &*self.sort;
        let (skip, take) = limit.as_ref().map_or(Ok((0, u64::MAX)), |limit| ex.limits(limit))?;
        let wanted = usize::try_from(skip.saturating_add(take)).unwrap_or(usize::MAX).max(1);
        let orders = || keys.iter().map(|key| key.order);
        let mut sorter = RowSorter::new(ex.connection(), "a sort", orders());
        let mut key = Vec::new();
        // The keys that a row must come before to be among the wanted ones.
        let mut cutoff: Option<Vec<Value>> = None;
        while input.next(ex)? {
            ex.eval_into(keys.iter().map(|key| &key.expr), &mut key)?;
            if cutoff.as_ref().is_some_and(|cutoff| compare_rows(orders(), &key, cutoff).is_ge()) {
                continue;
            }
            sorter.push(key.drain(..).chain(ex.save(carried)))?;
            if sorter.rows_in_memory() >= wanted.saturating_mul(2).max(BOUNDED_ROWS_MIN) {
                cutoff = Some(sorter.keep_first(wanted)?);
            }
        }
        // The input's memory is free for the merge.
        drop(input);
        sorter.finish()
    }
}

impl Operator for Sorter {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        if let Some(input) = self.input.take() {
            self.rows = Some(self.read(input, ex)?);
        }
        let Some(row) = self.rows.as_mut().map_or(Ok(None), SortedRows::next)? else {
            return Ok(false);
        };
        ex.restore_from(&self.sort.carried, &mut row[self.sort.keys.len()..]);
        Ok(true)
    }
}
