//! Choosing the order of joins and the method of each.
//!
//! A tree of inner and left joins, with the simple subqueries in it, is first taken apart
//! ([`flatten`]). Its parts become the members of a [`JoinGraph`], and so do the conditions that
//! run a subquery for each row. A [`search`] then adds one member at a time.

mod flatten;
mod graph;
mod search;

use tarn_types::Result;

use self::graph::JoinGraph;
use self::search::JoinSearch;
use super::Planner;
use super::condition::{conjuncts, substitute};
use super::estimate::sort_cost;
use super::rewrite::{Goal, Planned};
use crate::expr::{Expr, Op, Slots, SubqueryKind};
use crate::tree::{Join, JoinKind, Plan, SortKey, Step};

impl Planner<'_> {
    pub fn needs_join_search(&self, plan: &Plan, conditions: &[Expr]) -> bool {
        let mut tests = conditions.iter().filter(|condition| as_exists(condition).is_some());
        match &plan.step {
            Step::Join(join) if join.kind != JoinKind::Full => true,
            Step::Join(_) | Step::Scan(_) | Step::Barrier => {
                tests.any(|test| test.reads_any(&plan.fills()))
            }
            _ => false,
        }
    }

    pub fn plan_joins(&self, tree: Plan, conditions: Vec<Expr>, goal: Goal) -> Result<Planned> {
        let flat = self.flatten(tree, conditions)?;
        let graph = JoinGraph::new(self, flat.inputs, flat.conditions)?;
        let mut search = JoinSearch::new(self, &graph);
        let mut best = search.run_freely()?;
        let estimate = search.estimate(best);
        let mut is_ordered = false;

        // Keeping to the order of one member saves a sort, and lets a limit stop the joins early.
        let key = |key: &SortKey| {
            let through = |expr, values: &Vec<_>| substitute(&expr, values);
            Some(SortKey {
                expr: flat.computed.iter().try_fold(key.expr.clone(), through)?,
                ..*key
            })
        };
        let fraction = goal.fraction_of(estimate.rows);
        if let Some(order) = goal.order.iter().map(key).collect::<Option<Vec<_>>>()
            && (!order.is_empty() || fraction < 1.0)
            && let Some(streaming) = search.run_in_order(&order, fraction)?
        {
            let sorting = if order.is_empty() { 0.0 } else { sort_cost(estimate.rows, goal.rows) };
            if search.estimate(streaming).cost <= estimate.cost + sorting {
                (best, is_ordered) = (streaming, !order.is_empty());
            }
        }
        let mut plan = search.build(best)?;
        for values in flat.computed.into_iter().rev() {
            plan = self.add(plan, Step::Compute(values.into()))?;
        }
        Ok(Planned { plan: self.filter(plan, flat.volatile)?, is_ordered })
    }

    pub fn plan_full_join(
        &self,
        join: &Join,
        [left, right]: [Plan; 2],
        conditions: Vec<Expr>,
    ) -> Result<Planned> {
        let mut sides = vec![self.plan_all(left, Vec::new())?, self.plan_all(right, Vec::new())?];
        if sides[0].estimate.rows < sides[1].estimate.rows {
            sides.swap(0, 1);
        }
        let on = join.condition.iter().flat_map(conjuncts);
        let step = hash_join(JoinKind::Full, on, &sides[0].fills(), &sides[1].fills());
        Ok(self.search(self.estimated(Step::Join(step.into()), sides)?, conditions)?.into())
    }
}

/// Reads a condition as EXISTS or NOT EXISTS, and returns its subquery and its kind of join.
fn as_exists(condition: &Expr) -> Option<(usize, JoinKind)> {
    let (test, kind) = match (&condition.op, &condition.args[..]) {
        (Op::Not, [test]) => (test, JoinKind::Anti),
        _ => (condition, JoinKind::Semi),
    };
    match test.op {
        Op::Subquery { index, kind: SubqueryKind::Exists, volatile: false } => Some((index, kind)),
        _ => None,
    }
}

/// Reads a condition as `left = right`, where each side reads only its own input.
fn hash_key<'a>(condition: &'a Expr, left: &Slots, right: &Slots) -> Option<(&'a Expr, &'a Expr)> {
    let [a, b] = condition.as_equality().filter(|_| !condition.is_volatile())?;
    // The right key must not read outer slots either, so that its table can be used again.
    let fits =
        |(a, b): &(&Expr, &Expr)| !a.reads_any(right) && b.reads_any(right) && b.reads_only(right);
    [(a, b), (b, a)].into_iter().find(fits).filter(|(a, _)| a.reads_any(left))
}

fn hash_join(kind: JoinKind, on: impl Iterator<Item = Expr>, left: &Slots, right: &Slots) -> Join {
    let mut keys = Vec::new();
    let mut rest = Vec::new();
    for condition in on {
        match hash_key(&condition, left, right) {
            Some((left, right)) => keys.push((left.clone(), right.clone())),
            None => rest.push(condition),
        }
    }
    Join::new(kind, Some(keys), Expr::all(rest))
}
