//! Grouping, in a hash table.

use std::sync::Arc;

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use tarn_types::{Accumulator, Body, Call, Error, Function, Result, Type, Value};

use super::sort::compare_rows;
use super::{Budget, Execution, Input, Operator};
use crate::expr::{Callee, Expr, Op};
use crate::plan::{Aggregate, AggregateCall};

/// What an accumulator costs before it keeps anything.
const ACCUMULATOR_BYTES: usize = 112;

pub(super) struct Grouper {
    aggregate: Arc<Aggregate>,
    /// `None` once it has been read.
    input: Option<Input>,
    /// The key of each group. Under grouping sets, it ends with the number of its set.
    groups: IndexSet<Box<[Value]>, RandomState>,
    /// By group, and then by call.
    states: Vec<State>,
    /// The arguments that calls with DISTINCT have met, each followed by its state's position.
    seen: HashSet<Box<[Value]>>,
    next: usize,
    budget: Budget,
}

/// One call in one group.
struct State {
    accumulator: Box<dyn Accumulator>,
    /// With DISTINCT or ORDER BY, the sort keys and then the arguments of each row.
    held: Vec<Box<[Value]>>,
}

impl Grouper {
    pub fn new(input: Input, aggregate: Arc<Aggregate>, ex: &Execution) -> Grouper {
        let budget = Budget::new(&ex.context, "the groups of a query");
        let (groups, states, seen) = Default::default();
        Grouper { aggregate, input: Some(input), groups, states, seen, next: 0, budget }
    }

    fn read(&mut self, mut input: Input, ex: &mut Execution) -> Result<()> {
        let aggregate = self.aggregate.clone();
        let Aggregate { keys, sets, calls } = &*aggregate;
        let (mut values, mut key, mut args, mut groups) = (vec![], vec![], vec![], vec![]);
        if sets.is_none() && keys.is_empty() {
            groups.push(self.group(&[])?);
        }
        let numbered_sets = || (1..).zip(sets.iter().flat_map(|it| &it.sets));
        while input.next(ex)? {
            if sets.is_some() || !keys.is_empty() {
                ex.eval_into(keys.iter().map(|(_, key)| key), &mut values)?;
                groups.clear();
                if sets.is_none() {
                    groups.push(self.group(&values)?);
                }
                for (number, set) in numbered_sets() {
                    key.clear();
                    key.extend(
                        values.iter().zip(set).map(|(it, has)| has.then(|| it.clone()).into()),
                    );
                    key.push(Value::Int(number));
                    groups.push(self.group(&key)?);
                }
            }
            for (position, (_, call)) in calls.iter().enumerate() {
                if ex.passes(&call.filter)? {
                    let order = call.order.iter().map(|key| &key.expr);
                    ex.eval_into(order.chain(&call.call.args), &mut args)?;
                    for group in &groups {
                        self.add(group * calls.len() + position, call, &mut args, ex)?;
                    }
                }
            }
        }
        // An empty set has its one group even if there are no rows.
        for (number, _) in numbered_sets().filter(|(_, set)| !set.contains(&true)) {
            self.group(&[vec![Value::Null; keys.len()], vec![Value::Int(number)]].concat())?;
        }
        self.seen = HashSet::default();
        Ok(())
    }

    /// Returns the position of a key's group, which it adds if need be.
    fn group(&mut self, key: &[Value]) -> Result<usize> {
        if let Some(group) = self.groups.get_index_of(key) {
            return Ok(group);
        }
        self.budget.add_row(key)?;
        self.budget.add(self.aggregate.calls.len() * ACCUMULATOR_BYTES)?;
        for (_, call) in &self.aggregate.calls {
            self.states.push(State { accumulator: new_accumulator(&call.call)?, held: Vec::new() });
        }
        Ok(self.groups.insert_full(key.into()).0)
    }

    #[inline]
    fn add(
        &mut self,
        state: usize,
        call: &AggregateCall,
        args: &mut Vec<Value>,
        ex: &Execution,
    ) -> Result<()> {
        if call.distinct {
            args.push(Value::Int(state as i64));
            let is_new = !self.seen.contains(&args[..]);
            if is_new {
                self.budget.add_row(args)?;
                self.seen.insert(args[..].into());
            }
            args.pop();
            if !is_new {
                return Ok(());
            }
        }
        let state = &mut self.states[state];
        // As in PostgreSQL, DISTINCT sorts the rows too, which `count` alone cannot show.
        if call.order.is_empty() && (!call.distinct || function(&call.call)?.0.name == "count") {
            return accumulate(&mut *state.accumulator, &call.call, args, ex, &mut self.budget);
        }
        state.held.push(args[..].into());
        self.budget.add_row(args)
    }
}

impl Operator for Grouper {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        if let Some(input) = self.input.take() {
            self.read(input, ex)?;
        }
        ex.context.check()?;
        let Some(key) = self.groups.get_index(self.next) else { return Ok(false) };
        let Aggregate { keys, sets, calls } = &*self.aggregate;
        let slots = keys.iter().map(|(slot, _)| slot).chain(sets.as_ref().map(|it| &it.number));
        for (slot, value) in slots.zip(key) {
            ex.slots[slot.0] = value.clone();
        }
        for ((slot, call), state) in calls.iter().zip(&mut self.states[self.next * calls.len()..]) {
            ex.slots[slot.0] = state.finish(call, ex, &mut self.budget)?;
        }
        self.next += 1;
        Ok(true)
    }
}

impl State {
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
    accumulator.add(&Call { args, types, env: &*ex.context })?;
    budget.add(accumulator.heap_bytes().saturating_sub(before))
}

#[inline]
pub(super) fn function(call: &Expr) -> Result<(&'static Function, &[Type])> {
    match &call.op {
        Op::Call(Callee::Builtin(function), types) => Ok((function, types)),
        _ => Err(Error::internal("an aggregate is not built in")),
    }
}
