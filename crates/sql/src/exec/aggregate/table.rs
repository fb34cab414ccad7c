//! The groups that are in memory.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::{Equivalent, IndexSet};
use tarn_plan::{Aggregate, AggregateCall, Expr, Slot};
use tarn_types::{Result, Value};

use super::WHAT;
use super::state::{AggregateState, accumulate, distinct_width, held_exprs, holds_rows, is_plain};
use crate::exec::Execution;
use crate::exec::spill::Quota;

/// The memory that an empty accumulator takes.
const ACCUMULATOR_BYTES: usize = 112;

pub(super) struct GroupTable {
    pub aggregate: Arc<Aggregate>,
    /// The key of each group. Under grouping sets, a key ends with the number of its set.
    pub groups: IndexSet<GroupKey, RandomState>,
    /// The state of each call in each group, ordered by group and then by call.
    pub states: Vec<AggregateState>,
    /// The arguments that calls with DISTINCT have met, each followed by its state's position.
    pub seen: HashSet<Box<[Value]>>,
    /// Counts the keys and the accumulators.
    pub quota: Quota,
    /// Counts `seen` and the rows that the states hold.
    pub held_quota: Quota,
    /// The positions of the current row's groups.
    current: Vec<usize>,
    args: Vec<Value>,
}

#[derive(PartialEq, Eq)]
pub(super) struct GroupKey(pub Box<[Value]>);

/// A key that is still in its slots, so that finding its group copies nothing.
struct KeyInSlots<'a> {
    values: &'a [Value],
    keys: &'a [(Slot, Expr)],
}

impl KeyInSlots<'_> {
    fn values(&self) -> impl Iterator<Item = &Value> {
        self.keys.iter().map(|(slot, _)| &self.values[slot.0])
    }
}

impl Hash for GroupKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.iter().for_each(|value| value.hash(state));
    }
}

impl Hash for KeyInSlots<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.values().for_each(|value| value.hash(state));
    }
}

impl Equivalent<GroupKey> for KeyInSlots<'_> {
    fn equivalent(&self, key: &GroupKey) -> bool {
        self.values().eq(&key.0)
    }
}

/// Computes the current row's keys into their slots.
#[inline]
pub(super) fn compute_keys(aggregate: &Aggregate, ex: &mut Execution) -> Result<()> {
    for (slot, key) in aggregate.keys.iter().filter(|(slot, key)| key.as_slot() != Some(*slot)) {
        ex.slots[slot.0] = ex.eval(key)?;
    }
    Ok(())
}

/// Returns the key in the slots, as one of the grouping sets has it. Without any, `set` is zero.
pub(super) fn key_in_set(aggregate: &Aggregate, set: usize, slots: &[Value]) -> GroupKey {
    let key = KeyInSlots { values: slots, keys: &aggregate.keys };
    let Some(sets) = &aggregate.sets else { return GroupKey(key.values().cloned().collect()) };
    let values =
        key.values().zip(&sets.sets[set]).map(|(value, has)| has.then(|| value.clone()).into());
    GroupKey(values.chain([Value::Int(set as i64 + 1)]).collect())
}

pub(super) fn set_count(aggregate: &Aggregate) -> usize {
    aggregate.sets.as_ref().map_or(1, |sets| sets.sets.len())
}

/// Returns whether a set has no keys, and so has its one group even if there are no rows.
pub(super) fn is_empty_set(aggregate: &Aggregate, set: usize) -> bool {
    let sets = aggregate.sets.as_ref();
    sets.map_or(aggregate.keys.is_empty(), |sets| !sets.sets[set].contains(&true))
}

impl GroupTable {
    pub fn new(aggregate: Arc<Aggregate>, ex: &Execution) -> GroupTable {
        GroupTable {
            aggregate,
            groups: IndexSet::default(),
            states: Vec::new(),
            seen: HashSet::default(),
            quota: Quota::new(ex.connection(), WHAT),
            held_quota: Quota::new(ex.connection(), WHAT),
            current: Vec::new(),
            args: Vec::new(),
        }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.quota.is_full() || self.held_quota.is_full()
    }

    /// Takes in the current row. `aggregate` is the table's own.
    #[inline]
    pub fn add_row(&mut self, aggregate: &Aggregate, ex: &mut Execution) -> Result<()> {
        let Aggregate { keys, sets, calls } = aggregate;
        if sets.is_some() || !keys.is_empty() || self.current.is_empty() {
            self.find_groups(aggregate, ex)?;
        }
        for (position, (_, call)) in calls.iter().enumerate() {
            if !ex.passes(&call.filter)? {
                continue;
            }
            if let ([group], true) = (&self.current[..], is_plain(call)) {
                let state = &mut self.states[group * calls.len() + position];
                state.add_row(&call.call, ex, &mut self.quota)?;
                continue;
            }
            ex.eval_into(held_exprs(call), &mut self.args)?;
            for at in 0..self.current.len() {
                self.add_args(self.current[at] * calls.len() + position, call, ex)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn find_groups(&mut self, aggregate: &Aggregate, ex: &mut Execution) -> Result<()> {
        compute_keys(aggregate, ex)?;
        self.current.clear();
        let key = KeyInSlots { values: &ex.slots, keys: &aggregate.keys };
        if aggregate.sets.is_none()
            && let Some(group) = self.groups.get_index_of(&key)
        {
            self.current.push(group);
            return Ok(());
        }
        for set in 0..set_count(aggregate) {
            let group = self.group(key_in_set(aggregate, set, &ex.slots), ex)?;
            self.current.push(group);
        }
        Ok(())
    }

    /// Returns the position of a key's group. A new key gets a new group.
    pub fn group(&mut self, key: GroupKey, ex: &Execution) -> Result<usize> {
        let (group, is_new) = self.groups.insert_full(key);
        if is_new {
            self.quota.add_row(&self.groups[group].0)?;
            self.quota.add(self.aggregate.calls.len() * ACCUMULATOR_BYTES)?;
            for (_, call) in &self.aggregate.calls {
                self.states.push(AggregateState::new(call, ex)?);
            }
        }
        Ok(group)
    }

    fn add_args(&mut self, state: usize, call: &AggregateCall, ex: &Execution) -> Result<()> {
        let args = &mut self.args;
        if call.distinct {
            let compared = distinct_width(call);
            args.insert(compared, Value::Int(state as i64));
            let identity = &args[..=compared];
            let is_new = !self.seen.contains(identity);
            if is_new {
                self.held_quota.add_row(identity)?;
                self.seen.insert(identity.into());
            }
            args.remove(compared);
            if !is_new {
                return Ok(());
            }
        }
        let state = &mut self.states[state];
        if !holds_rows(call) {
            return accumulate(&mut *state.accumulator, &call.call, args, ex, &mut self.quota);
        }
        state.held.push(args[..].into());
        self.held_quota.add_row(args)
    }
}
