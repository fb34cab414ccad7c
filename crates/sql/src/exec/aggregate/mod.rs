//! Grouping: in a hash table, and by sorting what does not fit there.

mod overflow;
mod state;
mod table;
mod user;

use std::sync::Arc;

use tarn_plan::Aggregate;
use tarn_types::{Result, Value};

use self::overflow::{Overflow, SortedOverflow, label_of};
use self::state::AggregateState;
pub(super) use self::state::{accumulate, function, new_accumulator};
use self::table::{GroupKey, GroupTable, is_empty_set, key_in_set, set_count};
pub(super) use self::user::{UserAccumulator, UserAggregate};
use super::spill::Quota;
use super::{Execution, Input, Operator};

const WHAT: &str = "the groups of a query";

pub(super) struct HashAggregate {
    aggregate: Arc<Aggregate>,
    /// `None` once the input has been read.
    input: Option<Input>,
    /// The groups in memory that have not been yielded. They come before the others.
    resident: Option<ResidentGroups>,
    overflow: Option<Box<SortedOverflow>>,
    /// Counts what the accumulators of one group take while it is finished.
    quota: Quota,
}

struct ResidentGroups {
    keys: std::iter::Enumerate<indexmap::set::IntoIter<GroupKey>>,
    states: std::vec::IntoIter<AggregateState>,
    _quotas: [Quota; 2],
}

impl HashAggregate {
    pub fn new(input: Input, aggregate: Arc<Aggregate>, ex: &Execution) -> HashAggregate {
        let quota = Quota::new(ex.connection(), WHAT);
        HashAggregate { aggregate, input: Some(input), resident: None, overflow: None, quota }
    }

    fn read(&mut self, mut input: Input, ex: &mut Execution) -> Result<()> {
        let aggregate = &*self.aggregate;
        let mut table = GroupTable::new(self.aggregate.clone(), ex);
        let mut overflow = None;
        while input.next(ex)? {
            match &mut overflow {
                None if !table.is_full() => table.add_row(aggregate, ex)?,
                None => {
                    let overflow = overflow.insert(Overflow::new(&mut table, ex)?);
                    overflow.add_row(&mut table, aggregate, ex)?;
                }
                Some(overflow) => overflow.add_row(&mut table, aggregate, ex)?,
            }
        }
        drop(input);
        for set in (0..set_count(aggregate)).filter(|&set| is_empty_set(aggregate, set)) {
            table.group(key_in_set(aggregate, set, &ex.slots), ex)?;
        }
        self.overflow = overflow.map(Overflow::finish).transpose()?.map(Box::new);
        self.resident = Some(ResidentGroups {
            keys: table.groups.into_iter().enumerate(),
            states: table.states.into_iter(),
            _quotas: [table.quota, table.held_quota],
        });
        Ok(())
    }
}

impl Operator for HashAggregate {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        if let Some(input) = self.input.take() {
            self.read(input, ex)?;
        }
        ex.context.check()?;
        let aggregate = &*self.aggregate;
        let calls = &aggregate.calls;
        let quota = &mut self.quota;
        quota.clear();
        if let Some(ResidentGroups { keys, states, .. }) = &mut self.resident
            && let Some((group, key)) = keys.next()
        {
            restore_key(aggregate, key.0, ex);
            if let Some(overflow) = &mut self.overflow {
                let label = Vec::from_iter(label_of(group, aggregate));
                let states = states.take(calls.len()).collect();
                overflow.finish_group(aggregate, &label, states, ex, quota)?;
            } else {
                for ((slot, call), state) in calls.iter().zip(states) {
                    ex.slots[slot.0] = state.finish(call, ex, quota)?;
                }
            }
            return Ok(true);
        }
        self.resident = None;
        let Some(overflow) = &mut self.overflow else { return Ok(false) };
        let Some(label) = overflow.next_label(aggregate)? else { return Ok(false) };
        let states = calls.iter().map(|(_, call)| AggregateState::new(call, ex));
        let states = states.collect::<Result<_>>()?;
        overflow.finish_group(aggregate, &label, states, ex, quota)?;
        restore_key(aggregate, label.into_iter().skip(1), ex);
        Ok(true)
    }
}

fn restore_key(aggregate: &Aggregate, key: impl IntoIterator<Item = Value>, ex: &mut Execution) {
    let number = aggregate.sets.as_ref().map(|sets| &sets.number);
    for (slot, value) in aggregate.keys.iter().map(|(slot, _)| slot).chain(number).zip(key) {
        ex.slots[slot.0] = value;
    }
}
