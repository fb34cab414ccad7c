//! The planner's walk over a plan: conditions sink towards the scans, and so does a wanted order.

use std::sync::Arc;

use tarn_types::{Result, Type, key};

use super::{Aggregate, JoinKind, Limit, Plan, Query, Sort, SortKey, Step};
use crate::context::Context;
use crate::error::check_stack;
use crate::expr::{Callee, Expr, Op};

pub(super) struct Planner<'a> {
    pub context: &'a Context,
    pub enable_indexscan: bool,
    pub enable_hashjoin: bool,
    pub enable_nestloop: bool,
}

/// A plan, and whether it yields its rows in the order that was asked for.
pub(super) struct Planned {
    pub plan: Plan,
    pub is_ordered: bool,
}

impl From<Plan> for Planned {
    fn from(plan: Plan) -> Planned {
        Planned { plan, is_ordered: false }
    }
}

pub(crate) fn optimize(context: &Context, query: Query) -> Result<Query> {
    let mut plan = Planner::new(context).plan(query.plan, Vec::new(), &[])?.plan;
    plan.prune(&mut query.outputs.iter().flat_map(Expr::slots).collect());
    Ok(Query { plan, outputs: query.outputs })
}

impl Planner<'_> {
    pub fn new(context: &Context) -> Planner<'_> {
        let settings = context.connection.settings.lock();
        Planner {
            context,
            enable_indexscan: settings.enable_indexscan() || settings.enable_bitmapscan(),
            enable_hashjoin: settings.enable_hashjoin(),
            enable_nestloop: settings.enable_nestloop(),
        }
    }

    /// Plans `plan` filtered by `conditions`, none of which is volatile, and in `order` if that
    /// comes cheaply.
    pub fn plan(
        &self,
        plan: Plan,
        mut conditions: Vec<Expr>,
        order: &[SortKey],
    ) -> Result<Planned> {
        check_stack()?;
        self.context.check()?;
        let Plan { step, mut inputs } = plan;
        match step {
            Step::Scan(scan) => self.plan_scan(Arc::unwrap_or_clone(scan), conditions, order),
            Step::Join(join) if join.kind == JoinKind::Inner => Ok(self
                .plan_inner_joins(Plan { step: Step::Join(join), inputs }, conditions)?
                .into()),
            Step::Join(join) => self.plan_outer_join(&join, inputs, conditions, order),
            Step::Filter(condition) => {
                // A volatile condition must be tested once for each row at this very place.
                let conjuncts = Arc::unwrap_or_clone(condition).conjuncts();
                let (volatile, movable): (Vec<_>, _) =
                    conjuncts.into_iter().partition(Expr::is_volatile);
                conditions.splice(..0, movable);
                Ok(self.plan(inputs.remove(0), conditions, order)?.map(|it| it.filter(volatile)))
            }
            Step::Compute(ref exprs) if !exprs.iter().any(|(_, expr)| expr.is_volatile()) => {
                let fills = step.fills().into_iter().collect();
                let (above, below) = conditions.into_iter().partition(|it| it.reads_any(&fills));
                Ok(self.plan(inputs.remove(0), below, order)?.map(|it| it.then(step).filter(above)))
            }
            Step::Sort(sort) => {
                let input = self.plan(inputs.remove(0), conditions, &sort.keys)?;
                Ok(if input.is_ordered { input.plan } else { input.plan.then(Step::Sort(sort)) }
                    .into())
            }
            Step::Limit(limit) => {
                let mut input = self.plan(inputs.remove(0), Vec::new(), &[])?.plan;
                bound_sort(&mut input, &limit);
                Ok(input.then(Step::Limit(limit)).filter(conditions).into())
            }
            Step::Aggregate(aggregate) => {
                let input = self.plan_aggregate_input(&aggregate, inputs.remove(0))?;
                Ok(input.then(Step::Aggregate(aggregate)).filter(conditions).into())
            }
            step => {
                let inputs = inputs.into_iter().map(|it| Ok(self.plan(it, Vec::new(), &[])?.plan));
                Ok(Plan { step, inputs: inputs.collect::<Result<_>>()? }.filter(conditions).into())
            }
        }
    }

    /// A lone `min` or `max` needs only the first row, if an index has them in order.
    fn plan_aggregate_input(&self, aggregate: &Aggregate, input: Plan) -> Result<Plan> {
        if let ([], [(_, only)]) = (&aggregate.keys[..], &aggregate.calls[..])
            && let (Op::Call(Callee::Builtin(function), _), [column]) =
                (&only.call.op, &only.call.args[..])
            && matches!(function.name, "min" | "max")
            && aggregate.sets.is_none()
            && only.filter.is_none()
            && column.as_slot().is_some()
            && input.steps().all(|step| matches!(step, Step::Scan(_) | Step::Filter(_)))
        {
            let descending = function.name == "max";
            for nulls_first in [descending, !descending] {
                let key =
                    SortKey { expr: column.clone(), order: key::Order { descending, nulls_first } };
                let not_null = vec![column.clone().null_test().negated()];
                let planned = self.plan(input.clone(), not_null, &[key])?;
                if planned.is_ordered {
                    let one =
                        Limit { count: Some(Expr::constant(1, Type::INT8)), ..Limit::default() };
                    return Ok(planned.plan.then(Step::Limit(Arc::new(one))));
                }
            }
        }
        Ok(self.plan(input, Vec::new(), &[])?.plan)
    }
}

impl Planned {
    /// Adds steps that keep the order.
    pub fn map(self, add: impl FnOnce(Plan) -> Plan) -> Planned {
        Planned { plan: add(self.plan), ..self }
    }
}

/// Tells a sort how many rows will be taken from it.
fn bound_sort(plan: &mut Plan, limit: &Arc<Limit>) {
    let is_fixed = !limit.count.iter().chain(&limit.offset).any(Expr::is_volatile);
    match &mut plan.step {
        Step::Compute(_) => bound_sort(&mut plan.inputs[0], limit),
        Step::Sort(sort) if is_fixed && limit.ties.is_empty() => {
            *sort = Arc::new(Sort { limit: Some(limit.clone()), ..(**sort).clone() });
        }
        _ => {}
    }
}
