//! The planner's walk over a plan: conditions sink towards the scans, and so does a wanted order.

use std::sync::Arc;

use tarn_types::{Result, Type, Value, key};

use super::Planner;
use super::condition::{conjuncts, substitute};
use crate::expr::{Callee, Expr, Op, Slot, Slots};
use crate::stack::check_stack;
use crate::tree::{
    Aggregate, Join, JoinKind, Limit, Lookup, Plan, SetKind, SetOperation, Sort, SortKey, Step,
};

/// What a LIMIT is taken to be if it is not a constant.
const LIMIT_DEFAULT: f64 = 100.0;

/// What the steps above would like of a plan.
#[derive(Clone, Copy)]
pub(super) struct Goal<'a> {
    pub order: &'a [SortKey],
    /// How many of the plan's rows the steps above will take.
    pub rows: f64,
}

impl Goal<'_> {
    pub const ALL: Goal<'static> = Goal { order: &[], rows: f64::INFINITY };

    /// Returns the fraction of a plan's work that is done if it yields `rows` in the wanted order.
    pub fn fraction_of(self, rows: f64) -> f64 {
        (self.rows / rows).min(1.0)
    }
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

impl Planned {
    /// Adds steps that keep the order.
    pub fn map(self, add: impl FnOnce(Plan) -> Result<Plan>) -> Result<Planned> {
        Ok(Planned { plan: add(self.plan)?, ..self })
    }
}

impl Planner<'_> {
    pub fn plan_all(&self, plan: Plan, conditions: Vec<Expr>) -> Result<Plan> {
        Ok(self.plan(plan, conditions, Goal::ALL)?.plan)
    }

    /// Plans `plan` filtered by `conditions`, none of which is volatile.
    pub fn plan(&self, plan: Plan, mut conditions: Vec<Expr>, goal: Goal) -> Result<Planned> {
        check_stack()?;
        self.env.check()?;
        let plan = self.simplify(plan, &conditions);
        if self.needs_join_search(&plan, &conditions) {
            return self.plan_joins(plan, conditions, goal);
        }
        let Plan { step, mut inputs, .. } = plan;
        let mut input = || inputs.remove(0);
        let (planned, above) = match &step {
            Step::Scan(scan) if scan.source.has_partitions => {
                return self.plan_partitions(&scan.source, conditions, goal);
            }
            Step::Scan(scan) => return self.plan_scan(scan, conditions, goal),
            Step::System(scan) if !scan.table.keys.is_empty() => {
                return self.plan_system(scan, conditions).map(Planned::from);
            }
            Step::Filter(condition) => {
                // A volatile condition must be tested once for each row at this very place.
                let (volatile, movable): (Vec<_>, _) =
                    conjuncts(condition).into_iter().partition(Expr::is_volatile);
                conditions.splice(..0, movable);
                return self
                    .plan(input(), conditions, goal)?
                    .map(|plan| self.filter(plan, volatile));
            }
            Step::Sort(sort) => {
                let input = self.plan(input(), conditions, Goal { order: &sort.keys, ..goal })?;
                let is_ordered = !goal.order.is_empty() && sort.keys.starts_with(goal.order);
                let plan = if input.is_ordered { input.plan } else { self.add(input.plan, step)? };
                return Ok(Planned { plan, is_ordered });
            }
            Step::Compute(exprs) if !exprs.iter().any(|(_, expr)| expr.is_volatile()) => {
                let (below, above) = sink(conditions, |condition| substitute(condition, exprs));
                let key =
                    |key: &SortKey| Some(SortKey { expr: substitute(&key.expr, exprs)?, ..*key });
                let goal = match goal.order.iter().map(key).collect::<Option<Vec<_>>>() {
                    Some(order) => self.plan(input(), below, Goal { order: &order, ..goal }),
                    None => self.plan(input(), below, Goal::ALL),
                };
                (goal?, above)
            }
            Step::Barrier => return self.plan_barrier(input(), conditions, goal),
            Step::With(_) => (self.plan(input(), conditions, goal)?, Vec::new()),
            // As in PostgreSQL, the rows that an outer query rejects are not locked. But a row that
            // it accepts may have changed by the time that the row is locked.
            Step::Lock(_) => {
                let plain =
                    conditions.iter().filter(|condition| condition.subqueries().next().is_none());
                let goal = Goal { order: &[], ..goal };
                (self.plan(input(), plain.cloned().collect(), goal)?, conditions)
            }
            Step::Limit(limit) => {
                let mut input =
                    self.plan(input(), Vec::new(), Goal { order: &[], rows: limit.end() })?;
                bound_sort(&mut input.plan, limit);
                (input, conditions)
            }
            Step::Distinct(distinct) => {
                let input = input();
                let (below, above) = sink_on_keys(conditions, &input, &distinct.keys);
                (self.plan(input, below, goal)?, above)
            }
            Step::Window(window) => {
                let input = input();
                let own = step.fills().into_iter().collect();
                let (mut above, movable): (Vec<_>, _) =
                    conditions.into_iter().partition(|condition| condition.reads_any(&own));
                let (below, stuck) = sink_on_keys(movable, &input, &window.partition);
                above.extend(stuck);
                let is_sorted = !(window.partition.is_empty() && window.order.is_empty());
                let order = if is_sorted { goal.order } else { &[] };
                (self.plan(input, below, Goal { order, ..Goal::ALL })?, above)
            }
            Step::Expand(expand) if !expand.calls.iter().any(|(_, call)| call.is_volatile()) => {
                let own = step.fills().into_iter().collect();
                let (above, below) =
                    conditions.into_iter().partition(|condition| condition.reads_any(&own));
                (self.plan_all(input(), below)?.into(), above)
            }
            Step::Aggregate(aggregate) => {
                return self.plan_aggregate(aggregate, input(), conditions);
            }
            Step::Join(join) => return self.plan_full_join(join, [input(), input()], conditions),
            Step::SetOperation(union) if union.kind == SetKind::Union => {
                return self.plan_union(union, inputs, conditions);
            }
            _ => {
                let inputs = inputs.into_iter().map(|input| self.plan_all(input, Vec::new()));
                let plan = self.estimated(step, inputs.collect::<Result<_>>()?)?;
                return Ok(self.search(plan, conditions)?.into());
            }
        };
        planned.map(|input| self.search(self.add(input, step)?, above))
    }

    pub fn filter(&self, plan: Plan, conditions: Vec<Expr>) -> Result<Plan> {
        match Expr::all(conditions) {
            Some(condition) => self.add(plan, Step::Filter(Arc::new(condition))),
            None => Ok(plan),
        }
    }

    /// Filters a plan. If it will be searched again and again for outer values, and its rows stay
    /// the same meanwhile, the rows are kept in a hash table.
    pub fn search(&self, plan: Plan, conditions: Vec<Expr>) -> Result<Plan> {
        if conditions.is_empty() {
            return Ok(plan);
        }
        let own = plan.fills();
        if !conditions.iter().any(|condition| lookup_key(condition, &own).is_some())
            || !plan.is_constant()
        {
            return self.filter(plan, conditions);
        }
        let mut keys = Vec::new();
        let mut below = Vec::new();
        let mut above = Vec::new();
        for condition in conditions {
            match lookup_key(&condition, &own) {
                Some((wanted, key)) => keys.push((wanted.clone(), key.clone())),
                None if condition.reads_only(&own) && condition.subqueries().count() == 0 => {
                    below.push(condition);
                }
                None => above.push(condition),
            }
        }
        let lookup = Step::Lookup(Arc::new(Lookup { keys, carried: Vec::new() }));
        self.filter(self.add(self.filter(plan, below)?, lookup)?, above)
    }

    fn plan_union(
        &self,
        union: &Arc<SetOperation>,
        inputs: Vec<Plan>,
        conditions: Vec<Expr>,
    ) -> Result<Planned> {
        let pairs =
            |outputs: &Vec<Expr>| union.slots.iter().copied().zip(outputs.clone()).collect();
        let branches: Vec<Vec<(Slot, Expr)>> = union.outputs.iter().map(pairs).collect();
        let in_each =
            |expr: &Expr| branches.iter().map(|values| substitute(expr, values)).collect();
        let (below, above): (Vec<Vec<_>>, _) = sink(conditions, in_each);
        let plan = |(branch, input)| {
            self.plan_all(input, below.iter().map(|each| Expr::clone(&each[branch])).collect())
        };
        let inputs = (0_usize..).zip(inputs).map(plan).collect::<Result<_>>()?;
        Ok(self.search(self.estimated(Step::SetOperation(union.clone()), inputs)?, above)?.into())
    }

    fn plan_aggregate(
        &self,
        aggregate: &Arc<Aggregate>,
        input: Plan,
        conditions: Vec<Expr>,
    ) -> Result<Planned> {
        if let Some(plan) = self.plan_extremes(aggregate, &input)? {
            return Ok(self.filter(plan, conditions)?.into());
        }
        // A group that has no keys is there even if it has no rows.
        let may_sink = !aggregate.keys.is_empty() && aggregate.sets.is_none();
        let results = aggregate.calls.iter().map(|(slot, _)| *slot).collect();
        let (below, above) = sink(conditions, |condition| {
            substitute(condition, &aggregate.keys)
                .filter(|rewritten| may_sink && !rewritten.reads_any(&results))
        });
        let plan = self.add(self.plan_all(input, below)?, Step::Aggregate(aggregate.clone()))?;
        Ok(self.search(plan, above)?.into())
    }

    /// `min` and `max` need only one row each, if indexes have them in order.
    fn plan_extremes(&self, aggregate: &Aggregate, input: &Plan) -> Result<Option<Plan>> {
        let is_plain =
            |step: &Step| matches!(step, Step::Scan(_) | Step::Filter(_) | Step::Barrier);
        if !aggregate.keys.is_empty() || aggregate.sets.is_some() || !input.steps().all(is_plain) {
            return Ok(None);
        }
        let mut joined = None;
        for (slot, call) in &aggregate.calls {
            let (Op::Call(Callee::Builtin(function), _), [column], None) =
                (&call.call.op, &call.call.args[..], &call.filter)
            else {
                return Ok(None);
            };
            if !matches!(function.name, "min" | "max")
                || column.is_volatile()
                || input.is_volatile()
            {
                return Ok(None);
            }
            let column = &match function.locale.is_linguistic() {
                true => column.clone().sort_key(function.locale),
                false => column.clone(),
            };
            let Some(first) = self.plan_first(input, column, function.name == "max")? else {
                return Ok(None);
            };
            let alone =
                Aggregate { keys: Vec::new(), sets: None, calls: vec![(*slot, call.clone())] };
            let plan = self.add(first, Step::Aggregate(Arc::new(alone)))?;
            joined = Some(match joined {
                Some(left) => {
                    self.estimated(Join::step(JoinKind::Inner, None, None), vec![left, plan])?
                }
                None => plan,
            });
        }
        Ok(joined)
    }

    /// Plans the row that has the least or the greatest value, if that needs no sort.
    fn plan_first(&self, input: &Plan, value: &Expr, descending: bool) -> Result<Option<Plan>> {
        for nulls_first in [descending, !descending] {
            let key =
                SortKey { expr: value.clone(), order: key::Order { descending, nulls_first } };
            let not_null = vec![value.clone().null_test().negated()];
            let planned = self.plan(input.clone(), not_null, Goal { order: &[key], rows: 1.0 })?;
            if planned.is_ordered {
                let one = Limit { count: Some(Expr::constant(1, Type::INT8)), ..Limit::default() };
                return self.add(planned.plan, Step::Limit(Arc::new(one))).map(Some);
            }
        }
        Ok(None)
    }
}

impl Limit {
    /// Estimates how many rows are read, at most.
    pub(super) fn end(&self) -> f64 {
        let number = |expr: &Option<Expr>, absent| match expr.as_ref().map(Expr::as_const) {
            None | Some(Some(Value::Null)) => absent,
            Some(Some(&Value::Int(number))) => number as f64,
            Some(_) => LIMIT_DEFAULT,
        };
        (number(&self.count, f64::INFINITY) + number(&self.offset, 0.0)).max(1.0)
    }
}

/// Returns the conditions that can be tested below a step, as they read there, and the others.
fn sink<T>(conditions: Vec<Expr>, rewrite: impl Fn(&Expr) -> Option<T>) -> (Vec<T>, Vec<Expr>) {
    let mut below = Vec::new();
    let mut above = Vec::new();
    for condition in conditions {
        match rewrite(&condition) {
            Some(rewritten) => below.push(rewritten),
            None => above.push(condition),
        }
    }
    (below, above)
}

/// A condition on nothing but keys drops whole groups, and so changes no other group.
fn sink_on_keys(conditions: Vec<Expr>, input: &Plan, keys: &[Expr]) -> (Vec<Expr>, Vec<Expr>) {
    if conditions.is_empty() {
        return Default::default();
    }
    let others = &input.fills() - &keys.iter().filter_map(Expr::as_slot).collect();
    conditions.into_iter().partition(|condition| !condition.reads_any(&others))
}

/// Reads a condition as an outer value and the key, over the slots `own`, that it must equal.
pub(super) fn lookup_key<'a>(condition: &'a Expr, own: &Slots) -> Option<(&'a Expr, &'a Expr)> {
    let [a, b] = condition.as_equality()?;
    [(a, b), (b, a)].into_iter().find(|(wanted, key)| {
        let is_outer = wanted.slots().next().is_some() && !wanted.reads_any(own);
        is_outer && key.reads_any(own) && key.reads_only(own)
    })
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
