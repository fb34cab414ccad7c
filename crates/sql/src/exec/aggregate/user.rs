//! Computing a user's aggregate by calling its functions.

use std::sync::Arc;

use parking_lot::Mutex;
use tarn_bind::AggregateSteps;
use tarn_catalog::Function;
use tarn_types::{Accumulator, Call, Result, Value};

use crate::exec::Execution;

/// The steps of one aggregate in one statement, which all its groups share.
pub(in crate::exec) struct UserAggregate {
    function: Arc<Function>,
    steps: AggregateSteps,
    execution: Mutex<Execution>,
}

struct UserAccumulator {
    aggregate: Arc<UserAggregate>,
    state: Value,
    /// Whether the first row without nulls is to become the state.
    awaits_first: bool,
}

impl Execution {
    pub(super) fn user_accumulator(
        &self,
        function: &Arc<Function>,
    ) -> Result<Box<dyn Accumulator>> {
        let mut known = self.user_aggregates.lock();
        let aggregate = match known.iter().find(|known| Arc::ptr_eq(&known.function, function)) {
            Some(aggregate) => aggregate.clone(),
            None => {
                self.context.auth().require_execute(function)?;
                let steps = tarn_bind::bind_aggregate(&*self.context, function)?;
                let program = steps.program.clone();
                let execution =
                    Execution::new(self.context.clone(), self.view.clone(), program, Vec::new());
                let aggregate = UserAggregate {
                    function: function.clone(),
                    steps,
                    execution: execution.into(),
                };
                known.push_mut(Arc::new(aggregate)).clone()
            }
        };
        let state = aggregate.steps.initial.clone();
        let awaits_first = aggregate.steps.is_strict && state.is_null();
        Ok(Box::new(UserAccumulator { aggregate, state, awaits_first }))
    }
}

impl Accumulator for UserAccumulator {
    fn add(&mut self, Call { args, .. }: &Call) -> Result<()> {
        let UserAggregate { steps, execution, .. } = &*self.aggregate;
        if steps.is_strict && args.iter().any(Value::is_null) {
            return Ok(());
        }
        if std::mem::take(&mut self.awaits_first) {
            self.state = args.first().cloned().unwrap_or_default();
            return Ok(());
        }
        let mut execution = execution.lock();
        execution.slots[0] = std::mem::take(&mut self.state);
        execution.slots[1..=args.len()].clone_from_slice(args);
        self.state = execution.eval(&steps.transition)?;
        Ok(())
    }

    fn finish(&mut self) -> Result<Value> {
        let UserAggregate { steps, execution, .. } = &*self.aggregate;
        let Some(finish) = &steps.finish else { return Ok(self.state.clone()) };
        let mut execution = execution.lock();
        execution.slots[0] = self.state.clone();
        execution.eval(finish)
    }

    fn heap_bytes(&self) -> usize {
        self.state.heap_bytes()
    }
}
