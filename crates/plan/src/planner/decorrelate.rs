//! Turning an aggregate for each row into one grouping and a join.
//!
//! A lake table has no index for a correlated subquery to use, and in batches it is cheaper to
//! aggregate for every key than to look one up.

use std::sync::Arc;

use tarn_types::{Result, Type};

use super::batch::may_fail;
use crate::expr::{Expr, Op, Slots, SubqueryKind};
use crate::stack::check_stack;
use crate::tree::{Aggregate, BatchAggregate, JoinKind, Plan, Program, Query, Step};

impl Program {
    pub(super) fn decorrelate(&mut self) -> Result<()> {
        let mut uses = vec![0; self.subqueries.len()];
        self.queries().flat_map(Query::subqueries).for_each(|index| uses[index] += 1);
        for index in 0..self.subqueries.len() {
            let mut query = std::mem::take(&mut self.subqueries[index]);
            Decorrelator { subqueries: &mut self.subqueries, uses: &uses }.plan(&mut query.plan)?;
            self.subqueries[index] = query;
        }
        Decorrelator { subqueries: &mut self.subqueries, uses: &uses }.plan(&mut self.query.plan)
    }
}

struct Decorrelator<'a> {
    subqueries: &'a mut [Query],
    uses: &'a [usize],
}

impl Decorrelator<'_> {
    fn plan(&mut self, plan: &mut Plan) -> Result<()> {
        check_stack()?;
        if plan.step.needs_stored_rows() {
            return Ok(());
        }
        plan.inputs.iter_mut().try_for_each(|input| self.plan(input))?;
        match &mut plan.step {
            Step::Filter(condition) if condition.subqueries().next().is_some() => {
                self.expr(Arc::make_mut(condition), &mut plan.inputs[0])
            }
            _ => Ok(()),
        }
    }

    fn expr(&mut self, expr: &mut Expr, input: &mut Plan) -> Result<()> {
        check_stack()?;
        if let Op::Subquery { index, kind: SubqueryKind::Scalar, volatile: false } = expr.op
            && self.uses[index] == 1
            && let Some((grouped, on, value)) = group(&self.subqueries[index], &input.fills())
        {
            let outer = std::mem::replace(input, Plan::unit());
            *input = outer.join(grouped, JoinKind::Left, None, Some(on));
            *expr = Expr { ty: expr.ty, typmod: expr.typmod, ..value };
            self.subqueries[index] = Query::default();
            return Ok(());
        }
        expr.args.iter_mut().try_for_each(|arg| self.expr(arg, input))
    }
}

/// Returns a subquery as a plan with a row for each key, the condition that finds an outer row's
/// group, and the subquery's value after that join.
fn group(query: &Query, outer: &Slots) -> Option<(Plan, Expr, Expr)> {
    let Step::Aggregate(aggregate) = &query.plan.step else { return None };
    let Plan { step: Step::Filter(condition), inputs, .. } = &query.plan.inputs[0] else {
        return None;
    };
    let input = &inputs[0];
    let own = inputs[0].fills();
    let is_outer = |expr: &Expr| expr.as_slot().is_some_and(|slot| outer.contains(&slot));
    let mut keys = Vec::new();
    let mut on = Vec::new();
    let mut rest = Vec::new();
    for term in condition.terms() {
        if term.reads_only(&own) {
            rest.push(term.clone());
            continue;
        }
        let [a, b] = term.as_equality()?;
        let (key, wanted) = if a.reads_any(&own) { (a, b) } else { (b, a) };
        let slot = key.as_slot().filter(|slot| own.contains(slot) && is_outer(wanted))?;
        if keys.iter().all(|(known, _)| *known != slot) {
            keys.push((slot, key.clone()));
        }
        on.push(term.clone());
    }
    // Groups that no outer row asks for are aggregated too, so aggregating must raise no error.
    let is_safe = aggregate.calls.iter().all(|(_, call)| {
        call.batch_function().is_some()
            && call.exprs().all(|expr| expr.reads_only(&own))
            && !call.call.args.iter().chain(&call.filter).any(may_fail)
    });
    let is_plain = aggregate.keys.is_empty() && aggregate.sets.is_none();
    if !(is_safe && is_plain && input.is_constant() && input.reads_lake()) {
        return None;
    }
    let counts = aggregate
        .calls
        .iter()
        .filter(|entry| entry.1.batch_function() == Some(BatchAggregate::Count));
    let mut value = query.outputs[0].clone();
    count_from_zero(&mut value, &counts.map(|(slot, _)| *slot).collect())?;
    let step = Step::Aggregate(Arc::new(Aggregate { keys, ..Aggregate::clone(aggregate) }));
    Some((input.clone().filter(rest).then(step), Expr::all(on)?, value))
}

/// An outer row that has no group has nulls, which is right for every aggregate but a count.
fn count_from_zero(expr: &mut Expr, counts: &Slots) -> Option<()> {
    check_stack().ok()?;
    match expr.op {
        Op::Subquery { .. } => return None,
        Op::Slot(slot) if counts.contains(&slot) => {
            let ty = expr.ty;
            *expr = Expr::new(Op::Coalesce, vec![expr.take(), Expr::constant(0, Type::INT8)], ty);
        }
        _ => expr.args.iter_mut().try_for_each(|arg| count_from_zero(arg, counts))?,
    }
    Some(())
}
