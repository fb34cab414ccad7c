//! DISTINCT: the first row with each key.
//!
//! Rows are passed on at once while their keys fit in memory. After that, the keys that have been
//! seen and all the remaining rows are sorted by key. If the order of the input matters, the rows
//! that stay are then sorted back.

use std::iter::repeat_n;
use std::sync::Arc;

use foldhash::HashSet;
use tarn_plan::{Distinct, Expr, Plan, Slot};
use tarn_types::{Result, Value};

use super::spill::{Quota, RowSorter, SortedRows, hash_of};
use super::{Execution, Input, Operator};

const WHAT: &str = "the distinct rows of a query";

pub(super) struct Deduplicator {
    input: Input,
    distinct: Arc<Distinct>,
    keeps_order: bool,
    seen: HashSet<Box<[Value]>>,
    key: Vec<Value>,
    quota: Quota,
    spilled: Option<Box<SpilledRows>>,
}

struct SpilledRows {
    /// A value to sort by, the key, the values of `carried`, and the row's position in the input.
    /// The position is null for a key that has been passed on.
    rows: SortedRows,
    /// The carried slots that are not keys themselves.
    carried: Vec<Slot>,
    last_key: Option<Vec<Value>>,
}

impl Deduplicator {
    pub fn new(input: Input, plan: &Plan, distinct: Arc<Distinct>, ex: &Execution) -> Deduplicator {
        Deduplicator {
            input,
            distinct,
            keeps_order: plan.inputs[0].has_order(),
            seen: HashSet::default(),
            key: Vec::new(),
            quota: Quota::new(ex.connection(), WHAT),
            spilled: None,
        }
    }

    #[cold]
    fn spill(&mut self, ex: &mut Execution) -> Result<SpilledRows> {
        let keys = &self.distinct.keys;
        let is_key = |slot: &Slot| keys.iter().any(|key| key.as_slot() == Some(*slot));
        let carried =
            Vec::from_iter(self.distinct.carried.iter().copied().filter(|slot| !is_key(slot)));
        let mut sorter = RowSorter::ascending(ex.connection(), WHAT, 1 + keys.len());
        for key in std::mem::take(&mut self.seen) {
            let row = [Value::Int(hash_of(&key))].into_iter().chain(key);
            sorter.push(row.chain(repeat_n(Value::Null, carried.len() + 1)))?;
        }
        self.quota.clear();
        let mut position = 0;
        while self.input.next(ex)? {
            ex.eval_into(keys, &mut self.key)?;
            position += 1;
            let row = [Value::Int(hash_of(&self.key))].into_iter().chain(self.key.drain(..));
            sorter.push(row.chain(ex.save(&carried)).chain([Value::Int(position)]))?;
        }
        let mut spilled = SpilledRows { rows: sorter.finish()?, carried, last_key: None };
        if self.keeps_order {
            let mut sorter = RowSorter::ascending(ex.connection(), WHAT, 1);
            while spilled.next_first(keys, |row| {
                row[0] = row[row.len() - 1].clone();
                sorter.push(row.iter_mut().map(std::mem::take))
            })? {}
            spilled.rows = sorter.finish()?;
            spilled.last_key = None;
        }
        Ok(spilled)
    }
}

impl SpilledRows {
    /// Passes the next row that is the first with its key to `found`, or returns false.
    fn next_first(
        &mut self,
        keys: &[Expr],
        found: impl FnOnce(&mut [Value]) -> Result<()>,
    ) -> Result<bool> {
        while let Some(row) = self.rows.next()? {
            let key = &row[1..=keys.len()];
            if self.last_key.as_deref() != Some(key) {
                key.clone_into(self.last_key.get_or_insert_default());
                if !row[row.len() - 1].is_null() {
                    return found(row).map(|()| true);
                }
            }
        }
        Ok(false)
    }
}

impl Operator for Deduplicator {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        if self.quota.is_full() {
            self.spilled = Some(Box::new(self.spill(ex)?));
        }
        let keys = &self.distinct.keys;
        if let Some(spilled) = &mut self.spilled {
            let carried = std::mem::take(&mut spilled.carried);
            let found = spilled.next_first(keys, |row| {
                for (key, value) in keys.iter().zip(&mut row[1..]) {
                    ex.restore(key.as_slot().as_slice(), [std::mem::take(value)]);
                }
                ex.restore_from(&carried, &mut row[1 + keys.len()..]);
                Ok(())
            });
            spilled.carried = carried;
            return found;
        }
        while self.input.next(ex)? {
            ex.eval_into(keys, &mut self.key)?;
            if !self.seen.contains(&self.key[..]) {
                self.quota.add_row(&self.key)?;
                self.seen.insert(self.key[..].into());
                return Ok(true);
            }
        }
        Ok(false)
    }
}
