//! The state of one aggregate call in one group.

use tarn_plan::{AggregateCall, Callee, Expr, Op};
use tarn_types::{Accumulator, Body, Call, Error, Function, Locale, Result, Type, Value};

use crate::exec::Execution;
use crate::exec::ordered_set::Collector;
use crate::exec::spill::{Quota, compare_rows};

pub(super) struct AggregateState {
    pub accumulator: Box<dyn Accumulator>,
    /// With DISTINCT or ORDER BY, the sort keys and then the arguments of each row.
    pub held: Vec<Box<[Value]>>,
}

/// Returns whether a call takes its rows as they come, having neither DISTINCT nor ORDER BY.
#[inline]
pub(super) fn is_plain(call: &AggregateCall) -> bool {
    !call.distinct && call.order.is_empty()
}

/// As in PostgreSQL, DISTINCT sorts the rows too. Only `count` skips the sort, since its result
/// cannot show the order.
pub(super) fn holds_rows(call: &AggregateCall) -> bool {
    let is_count = || function(&call.call).is_ok_and(|(function, _)| function.name == "count");
    !call.order.is_empty() || (call.distinct && !is_count())
}

/// Returns the expressions of a held row.
pub(super) fn held_exprs(call: &AggregateCall) -> impl Iterator<Item = &Expr> {
    call.order.iter().map(|key| &key.expr).chain(&call.call.args)
}

/// Returns how many leading values of a held row tell it from another under DISTINCT.
pub(super) fn distinct_width(call: &AggregateCall) -> usize {
    call.distinct_keys.unwrap_or(call.order.len() + call.call.args.len())
}

impl AggregateState {
    pub fn new(call: &AggregateCall, ex: &Execution) -> Result<AggregateState> {
        Ok(AggregateState { accumulator: new_accumulator(&call.call, ex)?, held: Vec::new() })
    }

    /// Takes in the current row, for a plain call.
    #[inline]
    pub fn add_row(&mut self, call: &Expr, ex: &mut Execution, quota: &mut Quota) -> Result<()> {
        let accumulator = &mut *self.accumulator;
        match &call.args[..] {
            [] => accumulate(accumulator, call, &[], ex, quota),
            [only] => match ex.leaf(only) {
                Some(value) => {
                    accumulate(accumulator, call, std::slice::from_ref(value), ex, quota)
                }
                None => accumulate(accumulator, call, &[ex.eval(only)?], ex, quota),
            },
            args => accumulate(accumulator, call, &ex.arguments(args)?, ex, quota),
        }
    }

    /// Returns the result, after taking in the rows that are held in memory.
    pub fn finish(
        mut self,
        call: &AggregateCall,
        ex: &mut Execution,
        quota: &mut Quota,
    ) -> Result<Value> {
        if self.held.is_empty() {
            return self.accumulator.finish();
        }
        let mut held = std::mem::take(&mut self.held);
        held.sort_by(|a, b| match compare_rows(call.order.iter().map(|key| key.order), a, b) {
            std::cmp::Ordering::Equal if call.distinct => a.cmp(b),
            ordering => ordering,
        });
        let mut ending = Ending::new(self, call, ex);
        held.into_iter().try_for_each(|mut row| ending.add(&mut row, ex, quota))?;
        ending.finish(ex)
    }
}

/// Takes in the held rows of one call in one group, in their order.
pub(super) struct Ending<'a> {
    call: &'a AggregateCall,
    accumulator: Box<dyn Accumulator>,
    /// Takes the place of the accumulator for an ordered-set aggregate.
    collector: Option<Collector>,
}

impl<'a> Ending<'a> {
    pub fn new(state: AggregateState, call: &'a AggregateCall, ex: &Execution) -> Ending<'a> {
        let collector = call.is_ordered_set.then(|| Collector::new(ex));
        Ending { call, accumulator: state.accumulator, collector }
    }

    pub fn add(&mut self, row: &mut [Value], ex: &mut Execution, quota: &mut Quota) -> Result<()> {
        ex.context.check()?;
        let args = &mut row[self.call.order.len()..];
        match &mut self.collector {
            Some(collector) => collector.push(std::mem::take(&mut args[0]), ex),
            None => accumulate(&mut *self.accumulator, &self.call.call, args, ex, quota),
        }
    }

    pub fn finish(mut self, ex: &Execution) -> Result<Value> {
        match self.collector {
            Some(collector) => Ok(collector.finish(ex)),
            None => self.accumulator.finish(),
        }
    }
}

pub(in crate::exec) fn new_accumulator(
    call: &Expr,
    ex: &Execution,
) -> Result<Box<dyn Accumulator>> {
    if let Op::Call(Callee::Sql(function), _) = &call.op {
        return ex.user_accumulator(function);
    }
    match function(call)?.0.body {
        Body::Aggregate(new) => Ok(new()),
        _ => Err(Error::internal("a function is not an aggregate")),
    }
}

#[inline]
pub(in crate::exec) fn accumulate(
    accumulator: &mut dyn Accumulator,
    call: &Expr,
    args: &[Value],
    ex: &Execution,
    quota: &mut Quota,
) -> Result<()> {
    let (types, locale) = match &call.op {
        Op::Call(Callee::Builtin(function), _)
            if function.strict && args.iter().any(Value::is_null) =>
        {
            return Ok(());
        }
        Op::Call(Callee::Builtin(function), types) => (&types[..], function.locale),
        // A user's aggregate has its own rules for nulls and collations.
        _ => (&[][..], Locale::C),
    };
    let before = accumulator.heap_bytes();
    accumulator.add(&Call { args, types, env: &*ex.context, locale })?;
    quota.resize(before, accumulator.heap_bytes())
}

#[inline]
pub(in crate::exec) fn function(call: &Expr) -> Result<(&'static Function, &[Type])> {
    match &call.op {
        Op::Call(Callee::Builtin(function), types) => Ok((function, types)),
        _ => Err(Error::internal("an aggregate is not built in")),
    }
}
