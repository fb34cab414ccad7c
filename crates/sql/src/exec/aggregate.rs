//! Grouping, in a hash table.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::{Equivalent, IndexSet};
use tarn_catalog::Budget;
use tarn_plan::{Aggregate, AggregateCall, Callee, Expr, Op, Slot};
use tarn_types::{Accumulator, Body, Call, Error, Function, Result, Type, Value};

use super::sort::compare_rows;
use super::{Execution, Input, Operator};

/// The memory that an empty accumulator takes.
const ACCUMULATOR_BYTES: usize = 112;

pub(super) struct HashAggregate {
    aggregate: Arc<Aggregate>,
    /// `None` once the input has been read.
    input: Option<Input>,
    /// The key of each group. Under grouping sets, a key ends with the number of its set.
    groups: IndexSet<GroupKey, RandomState>,
    /// The state of each call in each group, ordered by group and then by call.
    states: Vec<AggregateState>,
    /// The arguments that calls with DISTINCT have met, each followed by its state's position.
    seen: HashSet<Box<[Value]>>,
    next: usize,
    budget: Budget,
}

/// The state of one aggregate call in one group.
struct AggregateState {
    accumulator: Box<dyn Accumulator>,
    /// With DISTINCT or ORDER BY, the sort keys and then the arguments of each row.
    held: Vec<Box<[Value]>>,
}

#[derive(PartialEq, Eq)]
struct GroupKey(Box<[Value]>);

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

impl HashAggregate {
    pub fn new(input: Input, aggregate: Arc<Aggregate>, ex: &Execution) -> HashAggregate {
        let budget = Budget::new(&ex.context.connection.memory, "the groups of a query");

        HashAggregate {
            aggregate,
            input: Some(input),
            groups: IndexSet::default(),
            states: Vec::new(),
            seen: HashSet::default(),
            next: 0,
            budget,
        }
    }

    fn read(&mut self, mut input: Input, ex: &mut Execution) -> Result<()> {
        let aggregate = self.aggregate.clone();
        let Aggregate { keys, sets, calls } = &*aggregate;
        let mut groups = Vec::new();
        let mut args = Vec::new();
        if sets.is_none() && keys.is_empty() {
            groups.push(self.group(GroupKey(Box::default()))?);
        }
        while input.next(ex)? {
            if sets.is_some() || !keys.is_empty() {
                self.find_groups(&aggregate, &mut groups, ex)?;
            }
            for (position, (_, call)) in calls.iter().enumerate() {
                if !ex.passes(&call.filter)? {
                    continue;
                }
                if let ([group], false, []) = (&groups[..], call.distinct, &call.order[..]) {
                    let state = &mut self.states[group * calls.len() + position];
                    state.add_row(&call.call, ex, &mut self.budget)?;
                    continue;
                }
                ex.eval_into(
                    call.order.iter().map(|key| &key.expr).chain(&call.call.args),
                    &mut args,
                )?;
                for group in &groups {
                    self.add(group * calls.len() + position, call, &mut args, ex)?;
                }
            }
        }
        // An empty set has its one group even if there are no rows.
        let numbered = (1..).zip(sets.iter().flat_map(|set| &set.sets));
        for (number, _) in numbered.filter(|(_, set)| !set.contains(&true)) {
            self.group(GroupKey(
                keys.iter().map(|_| Value::Null).chain([Value::Int(number)]).collect(),
            ))?;
        }
        self.seen = HashSet::default();
        Ok(())
    }

    /// Replaces the contents of `groups` with the positions of the current row's groups.
    fn find_groups(
        &mut self,
        aggregate: &Aggregate,
        groups: &mut Vec<usize>,
        ex: &mut Execution,
    ) -> Result<()> {
        for (slot, key) in aggregate.keys.iter().filter(|(slot, key)| key.as_slot() != Some(*slot))
        {
            ex.slots[slot.0] = ex.eval(key)?;
        }
        groups.clear();
        let key = KeyInSlots { values: &ex.slots, keys: &aggregate.keys };
        let Some(sets) = &aggregate.sets else {
            let known = self.groups.get_index_of(&key);
            groups.push(
                known.map_or_else(|| self.group(GroupKey(key.values().cloned().collect())), Ok)?,
            );
            return Ok(());
        };
        for (number, set) in (1..).zip(&sets.sets) {
            let values =
                key.values().zip(set).map(|(value, has)| has.then(|| value.clone()).into());
            groups.push(self.group(GroupKey(values.chain([Value::Int(number)]).collect()))?);
        }
        Ok(())
    }

    /// Returns the position of a key's group. A new key gets a new group.
    fn group(&mut self, key: GroupKey) -> Result<usize> {
        let (group, is_new) = self.groups.insert_full(key);
        if is_new {
            self.budget.add_row(&self.groups[group].0)?;
            self.budget.add(self.aggregate.calls.len() * ACCUMULATOR_BYTES)?;
            for (_, call) in &self.aggregate.calls {
                self.states.push(AggregateState {
                    accumulator: new_accumulator(&call.call)?,
                    held: Vec::new(),
                });
            }
        }
        Ok(group)
    }

    fn add(
        &mut self,
        state: usize,
        call: &AggregateCall,
        args: &mut Vec<Value>,
        ex: &Execution,
    ) -> Result<()> {
        if call.distinct {
            let compared = call.distinct_keys.unwrap_or(args.len());
            args.insert(compared, Value::Int(state as i64));
            let identity = &args[..=compared];
            let is_new = !self.seen.contains(identity);
            if is_new {
                self.budget.add_row(identity)?;
                self.seen.insert(identity.into());
            }
            args.remove(compared);
            if !is_new {
                return Ok(());
            }
        }
        let state = &mut self.states[state];
        // As in PostgreSQL, DISTINCT sorts the rows too. Only `count` skips the sort, since its
        // result cannot show the order.
        if call.order.is_empty() && (!call.distinct || function(&call.call)?.0.name == "count") {
            return accumulate(&mut *state.accumulator, &call.call, args, ex, &mut self.budget);
        }
        state.held.push(args[..].into());
        self.budget.add_row(args)
    }
}

impl Operator for HashAggregate {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        if let Some(input) = self.input.take() {
            self.read(input, ex)?;
        }
        ex.context.check()?;
        let Some(key) = self.groups.get_index(self.next) else { return Ok(false) };
        let Aggregate { keys, sets, calls } = &*self.aggregate;
        let slots = keys.iter().map(|(slot, _)| slot).chain(sets.as_ref().map(|sets| &sets.number));
        for (slot, value) in slots.zip(&key.0) {
            ex.slots[slot.0] = value.clone();
        }
        for ((slot, call), state) in calls.iter().zip(&mut self.states[self.next * calls.len()..]) {
            ex.slots[slot.0] = state.finish(call, ex, &mut self.budget)?;
        }
        self.next += 1;
        Ok(true)
    }
}

impl AggregateState {
    /// Takes in the current row, for a call that has neither DISTINCT nor ORDER BY.
    #[inline]
    fn add_row(&mut self, call: &Expr, ex: &mut Execution, budget: &mut Budget) -> Result<()> {
        let accumulator = &mut *self.accumulator;
        match &call.args[..] {
            [] => accumulate(accumulator, call, &[], ex, budget),
            [only] => match ex.leaf(only) {
                Some(value) => {
                    accumulate(accumulator, call, std::slice::from_ref(value), ex, budget)
                }
                None => accumulate(accumulator, call, &[ex.eval(only)?], ex, budget),
            },
            args => accumulate(accumulator, call, &ex.arguments(args)?, ex, budget),
        }
    }

    fn finish(
        &mut self,
        call: &AggregateCall,
        ex: &Execution,
        budget: &mut Budget,
    ) -> Result<Value> {
        let mut held = std::mem::take(&mut self.held);
        held.sort_by(|a, b| match compare_rows(&call.order, a, b) {
            std::cmp::Ordering::Equal if call.distinct => a.cmp(b),
            ordering => ordering,
        });
        for row in held {
            ex.context.check()?;
            accumulate(&mut *self.accumulator, &call.call, &row[call.order.len()..], ex, budget)?;
        }
        self.accumulator.finish()
    }
}

pub(super) fn new_accumulator(call: &Expr) -> Result<Box<dyn Accumulator>> {
    match function(call)?.0.body {
        Body::Aggregate(new) => Ok(new()),
        _ => Err(Error::internal("a function is not an aggregate")),
    }
}

#[inline]
pub(super) fn accumulate(
    accumulator: &mut dyn Accumulator,
    call: &Expr,
    args: &[Value],
    ex: &Execution,
    budget: &mut Budget,
) -> Result<()> {
    let (function, types) = function(call)?;
    if function.strict && args.iter().any(Value::is_null) {
        return Ok(());
    }
    let before = accumulator.heap_bytes();
    accumulator.add(&Call { args, types, env: &*ex.context, locale: function.locale })?;
    budget.add(accumulator.heap_bytes().saturating_sub(before))
}

#[inline]
pub(super) fn function(call: &Expr) -> Result<(&'static Function, &[Type])> {
    match &call.op {
        Op::Call(Callee::Builtin(function), types) => Ok((function, types)),
        _ => Err(Error::internal("an aggregate is not built in")),
    }
}
