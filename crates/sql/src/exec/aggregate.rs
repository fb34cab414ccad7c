//! Grouping, in a hash table.

use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use tarn_types::{Accumulator, Body, Call, Error, Function, Result, Type, Value};

use super::sort::compare_rows;
use super::{Budget, Execution, Input, Operator};
use crate::expr::{Callee, Op};
use crate::plan::{Aggregate, AggregateCall};

/// What an accumulator costs before it keeps anything.
const ACCUMULATOR_BYTES: usize = 96;

pub(super) struct Grouper {
    aggregate: Arc<Aggregate>,
    /// `None` once it has been read.
    input: Option<Input>,
    groups: indexmap::map::IntoIter<Box<[Value]>, Vec<State>>,
    budget: Budget,
}

/// One call in one group.
struct State {
    accumulator: Box<dyn Accumulator>,
    /// With DISTINCT or ORDER BY, the sort keys and then the arguments of each row.
    held: Vec<Vec<Value>>,
}

impl Grouper {
    pub fn new(input: Input, aggregate: Arc<Aggregate>, ex: &Execution) -> Grouper {
        let budget = Budget::new(&ex.context, "the groups of a query");
        Grouper { aggregate, input: Some(input), groups: Default::default(), budget }
    }

    fn read(&mut self, mut input: Input, ex: &mut Execution) -> Result<()> {
        let Aggregate { keys, calls } = &*self.aggregate;
        let new_states =
            || calls.iter().map(|(_, call)| State::new(call)).collect::<Result<Vec<_>>>();
        let mut groups = IndexMap::<Box<[Value]>, _, RandomState>::default();
        // Without GROUP BY there is one group, even of no rows.
        if keys.is_empty() {
            groups.insert(Box::default(), new_states()?);
        }
        let (mut key, mut args) = (Vec::new(), Vec::new());
        while input.next(ex)? {
            ex.eval_into(keys.iter().map(|(_, key)| key), &mut key)?;
            let group = match groups.get_index_of(&key[..]) {
                Some(group) => group,
                None => {
                    self.budget.add_row(&key)?;
                    self.budget.add(calls.len() * ACCUMULATOR_BYTES)?;
                    groups.insert_full(key[..].into(), new_states()?).0
                }
            };
            for (state, (_, call)) in groups[group].iter_mut().zip(calls) {
                if !ex.passes(&call.filter)? {
                    continue;
                }
                ex.eval_into(
                    call.order.iter().map(|key| &key.expr).chain(&call.call.args),
                    &mut args,
                )?;
                if call.distinct || !call.order.is_empty() {
                    self.budget.add_row(&args)?;
                    state.held.push(args.clone());
                } else {
                    state.add(call, &args, ex, &mut self.budget)?;
                }
            }
        }
        self.groups = groups.into_iter();
        Ok(())
    }
}

impl Operator for Grouper {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        if let Some(input) = self.input.take() {
            self.read(input, ex)?;
        }
        ex.context.check()?;
        let Some((key, states)) = self.groups.next() else { return Ok(false) };
        for ((slot, _), value) in self.aggregate.keys.iter().zip(key) {
            ex.slots[slot.0] = value;
        }
        for ((slot, call), state) in self.aggregate.calls.iter().zip(states) {
            ex.slots[slot.0] = state.finish(call, ex, &mut self.budget)?;
        }
        Ok(true)
    }
}

impl State {
    fn new(call: &AggregateCall) -> Result<State> {
        match function(call)?.0.body {
            Body::Aggregate(new) => Ok(State { accumulator: new(), held: Vec::new() }),
            _ => Err(Error::internal("a function is not an aggregate")),
        }
    }

    fn add(
        &mut self,
        call: &AggregateCall,
        args: &[Value],
        ex: &Execution,
        budget: &mut Budget,
    ) -> Result<()> {
        let (function, types) = function(call)?;
        if function.strict && args.iter().any(Value::is_null) {
            return Ok(());
        }
        let before = self.accumulator.heap_bytes();
        self.accumulator.add(&Call { args, types, env: &*ex.context })?;
        budget.add(self.accumulator.heap_bytes().saturating_sub(before))
    }

    fn finish(
        mut self,
        call: &AggregateCall,
        ex: &Execution,
        budget: &mut Budget,
    ) -> Result<Value> {
        let mut held = std::mem::take(&mut self.held);
        if call.distinct {
            // The sort keys are among the arguments, so equal arguments end up side by side.
            held.sort_by(|a, b| compare_rows(&call.order, a, b).then_with(|| a.cmp(b)));
            held.dedup();
        } else {
            held.sort_by(|a, b| compare_rows(&call.order, a, b));
        }
        for row in held {
            self.add(call, &row[call.order.len()..], ex, budget)?;
        }
        self.accumulator.finish()
    }
}

fn function(call: &AggregateCall) -> Result<(&'static Function, &[Type])> {
    match &call.call.op {
        Op::Call(Callee::Builtin(function), types) => Ok((function, types)),
        _ => Err(Error::internal("an aggregate is not built in")),
    }
}
