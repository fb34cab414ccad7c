//! A user's aggregate that follows a moving frame, by taking out the rows that leave it.

use std::ops::Range;
use std::sync::Arc;

use tarn_plan::{Callee, Exclusion, Expr, FrameBound, Op, WindowCall, WindowFunction};
use tarn_types::{Accumulator, Result, Value};

use crate::exec::Execution;
use crate::exec::aggregate::{UserAccumulator, UserAggregate, accumulate};
use crate::exec::spill::{Quota, RowStore};

pub(super) struct MovingAggregate {
    aggregate: Arc<UserAggregate>,
    /// The accumulator of the last frame, and the rows that it has taken in.
    running: Option<(UserAccumulator, Range<usize>)>,
}

impl MovingAggregate {
    /// Returns `None` unless the call has both the functions and the frame for it.
    pub fn new(call: &WindowCall, ex: &Execution) -> Result<Option<MovingAggregate>> {
        let WindowFunction::Aggregate(expr) = &call.function else { return Ok(None) };
        let Op::Call(Callee::Sql(function), _) = &expr.op else { return Ok(None) };
        if call.frame.bounds[0] == FrameBound::Unbounded
            || call.frame.exclusion != Exclusion::Nothing
        {
            return Ok(None);
        }
        let Some(steps) = tarn_bind::bind_moving_aggregate(&*ex.context, function)? else {
            return Ok(None);
        };
        Ok(Some(MovingAggregate {
            aggregate: UserAggregate::new(function, steps, ex)?,
            running: None,
        }))
    }

    pub fn clear(&mut self) {
        self.running = None;
    }

    pub fn over(
        &mut self,
        call: &Expr,
        frame: Range<usize>,
        args: &mut RowStore,
        ex: &Execution,
        quota: &mut Quota,
    ) -> Result<Value> {
        let (mut accumulator, next) = self.shrink(&frame, args, ex, quota)?.unwrap_or_else(|| {
            quota.clear();
            (self.aggregate.clone().accumulator(), frame.start)
        });
        for row in next..frame.end {
            ex.context.check()?;
            if let [args @ .., Value::Bool(true)] = args.row(row)? {
                accumulate(&mut accumulator, call, args, ex, quota)?;
            }
        }
        let value = accumulator.finish()?;
        self.running = Some((accumulator, frame));
        Ok(value)
    }

    /// Takes the rows before a frame out of the last accumulator. Returns it with the first row that it
    /// lacks, unless the frame must be aggregated afresh.
    fn shrink(
        &mut self,
        frame: &Range<usize>,
        args: &mut RowStore,
        ex: &Execution,
        quota: &mut Quota,
    ) -> Result<Option<(UserAccumulator, usize)>> {
        let leads_there =
            |taken: &Range<usize>| taken.contains(&frame.start) && taken.end <= frame.end;
        let Some((mut accumulator, taken)) =
            self.running.take().filter(|(_, taken)| leads_there(taken))
        else {
            return Ok(None);
        };
        let before = accumulator.heap_bytes();
        for row in taken.start..frame.start {
            ex.context.check()?;
            if let [args @ .., Value::Bool(true)] = args.row(row)?
                && !accumulator.remove(args)?
            {
                return Ok(None);
            }
        }
        quota.resize(before, accumulator.heap_bytes())?;
        Ok(Some((accumulator, taken.end)))
    }
}
