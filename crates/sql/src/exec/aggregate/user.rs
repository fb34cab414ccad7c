//! Computing a user's aggregate by calling its functions.

use std::sync::Arc;

use parking_lot::Mutex;
use tarn_bind::AggregateSteps;
use tarn_catalog::Function;
use tarn_plan::Expr;
use tarn_types::{Accumulator, Call, Result, Value, bail};

use crate::exec::Execution;

/// The steps of one aggregate in one statement, which all its groups share.
pub(in crate::exec) struct UserAggregate {
    function: Arc<Function>,
    steps: AggregateSteps,
    execution: Mutex<Execution>,
}

pub(in crate::exec) struct UserAccumulator {
    aggregate: Arc<UserAggregate>,
    state: Value,
    /// How many rows the state has taken in.
    rows: u64,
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
                let steps = tarn_bind::bind_aggregate(&*self.context, function)?;
                known.push_mut(UserAggregate::new(function, steps, self)?).clone()
            }
        };
        Ok(Box::new(aggregate.accumulator()))
    }
}

impl UserAggregate {
    pub fn new(
        function: &Arc<Function>,
        steps: AggregateSteps,
        ex: &Execution,
    ) -> Result<Arc<UserAggregate>> {
        ex.context.auth().require_execute(function)?;
        let program = steps.program.clone();
        let execution = Execution::new(ex.context.clone(), ex.view.clone(), program, Vec::new());
        Ok(Arc::new(UserAggregate {
            function: function.clone(),
            steps,
            execution: execution.into(),
        }))
    }

    pub fn accumulator(self: Arc<Self>) -> UserAccumulator {
        UserAccumulator { state: self.steps.initial.clone(), rows: 0, aggregate: self }
    }

    fn passes_over(&self, args: &[Value]) -> bool {
        self.steps.is_strict && args.iter().any(Value::is_null)
    }

    fn step(&self, step: &Expr, state: Value, args: &[Value]) -> Result<Value> {
        let mut execution = self.execution.lock();
        execution.slots[0] = state;
        execution.slots[1..=args.len()].clone_from_slice(args);
        execution.eval(step)
    }
}

impl UserAccumulator {
    /// Takes out the oldest row. Returns false if the aggregate cannot, and the state is lost.
    pub fn remove(&mut self, args: &[Value]) -> Result<bool> {
        let aggregate = &self.aggregate;
        let Some(inverse) = &aggregate.steps.inverse else { return Ok(false) };
        if aggregate.passes_over(args) {
            return Ok(true);
        }
        self.rows -= 1;
        if self.rows == 0 {
            self.state = aggregate.steps.initial.clone();
            return Ok(true);
        }
        self.state = aggregate.step(inverse, std::mem::take(&mut self.state), args)?;
        Ok(!self.state.is_null())
    }
}

impl Accumulator for UserAccumulator {
    fn add(&mut self, Call { args, .. }: &Call) -> Result<()> {
        let aggregate = &self.aggregate;
        let steps = &aggregate.steps;
        if aggregate.passes_over(args) {
            return Ok(());
        }
        self.rows += 1;
        if self.rows == 1 && steps.is_strict && self.state.is_null() {
            self.state = args.first().cloned().unwrap_or_default();
            return Ok(());
        }
        self.state = aggregate.step(&steps.transition, std::mem::take(&mut self.state), args)?;
        if steps.inverse.is_some() && self.state.is_null() {
            bail!(
                NULL_VALUE_NOT_ALLOWED,
                "moving-aggregate transition function must not return null"
            );
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<Value> {
        let Some(finish) = &self.aggregate.steps.finish else { return Ok(self.state.clone()) };
        self.aggregate.step(finish, self.state.clone(), &[])
    }

    fn heap_bytes(&self) -> usize {
        self.state.heap_bytes()
    }
}
