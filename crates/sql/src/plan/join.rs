//! Choosing the order of joins and the method of each.

use tarn_types::{Comparison, Result};

use super::estimate::Estimate;
use super::optimize::{Planned, Planner};
use super::{Join, JoinKind, Plan, SortKey, Step};
use crate::expr::{Expr, Op, Slots};

/// Up to this many inputs, each is tried as the first. Beyond it, only the smallest is.
const EVERY_START_MAX: usize = 8;

/// At most this many inputs are weighed as the next one, which bounds the time that planning takes.
const CANDIDATES_MAX: usize = 12;

/// One input of a group of inner joins.
struct Input {
    /// As the binder made it.
    plan: Plan,
    fills: Slots,
    /// The slots of other inputs that it reads, as LATERAL allows.
    needs: Slots,
    /// The conditions on this input alone.
    conditions: Vec<Expr>,
    /// Planned with those conditions, unless it needs other inputs.
    alone: Option<Plan>,
}

/// A condition over several inputs, with the slots of theirs that it reads.
type Link = (Expr, Slots);

impl Planner<'_> {
    /// Orders a tree of inner joins greedily: the next input is the one that is cheapest to add.
    pub fn plan_inner_joins(&self, tree: Plan, mut conditions: Vec<Expr>) -> Result<Plan> {
        let filled = tree.fills();
        let mut plans = Vec::new();
        let mut volatile = Vec::new();
        flatten(tree, &mut plans, &mut conditions, &mut volatile);
        let mut links: Vec<Link> = Vec::new();
        for condition in conditions {
            let reads = condition.slots().filter(|slot| filled.contains(slot)).collect();
            links.push((condition, reads));
        }

        let mut inputs = Vec::new();
        for plan in plans {
            let fills = plan.fills();
            let own = links.extract_if(.., |(_, reads)| reads.is_subset(&fills));
            inputs.push(self.input(
                plan,
                own.map(|(condition, _)| condition).collect(),
                &filled,
            )?);
        }

        let mut starts = Vec::new();
        for (position, input) in inputs.iter().enumerate() {
            if let Some(alone) = &input.alone {
                starts.push((self.estimate(alone)?.rows, position, alone));
            }
        }
        if inputs.len() > EVERY_START_MAX {
            starts.sort_by(|a, b| a.0.total_cmp(&b.0));
            starts.truncate(1);
        }
        let orders = starts
            .iter()
            .map(|&(_, first, plan)| self.join_from(first, plan.clone(), &inputs, &links));
        let (plan, _) = self.cheapest(orders.map(|plan| Ok((plan?, ()))))?;
        Ok(plan.filter(volatile))
    }

    /// `others` are the slots of the inputs that it is joined to.
    fn input(&self, plan: Plan, conditions: Vec<Expr>, others: &Slots) -> Result<Input> {
        let (fills, needs) = (plan.fills(), &plan.outer_slots() & others);
        let alone = needs.is_empty().then(|| self.plan(plan.clone(), conditions.clone(), &[]));
        let alone = alone.transpose()?.map(|planned| planned.plan);
        Ok(Input { plan, fills, needs, conditions, alone })
    }

    fn join_from(
        &self,
        first: usize,
        mut plan: Plan,
        inputs: &[Input],
        links: &[Link],
    ) -> Result<Plan> {
        let mut rest: Vec<_> = inputs.iter().collect();
        let mut filled = rest.remove(first).fills.clone();
        while !rest.is_empty() {
            let ready = rest.iter().enumerate().filter(|(_, input)| input.needs.is_subset(&filled));
            let mut ready: Vec<_> =
                ready.map(|(at, it)| (at, *it, links_to(it, &filled, links))).collect();
            // A cross join looks cheap between two small inputs, but multiplies all later work.
            if ready.iter().any(|(_, _, links)| !links.is_empty()) {
                ready.retain(|(_, _, links)| !links.is_empty());
            }
            let candidates = ready.into_iter().take(CANDIDATES_MAX).map(|(at, input, links)| {
                Ok((self.best_join(&plan, &filled, input, JoinKind::Inner, links)?, at))
            });
            let next;
            (plan, next) = self.cheapest(candidates)?;
            filled.extend(&rest.remove(next).fills);
        }
        Ok(plan)
    }

    pub fn plan_outer_join(
        &self,
        join: &Join,
        mut inputs: Vec<Plan>,
        conditions: Vec<Expr>,
        order: &[SortKey],
    ) -> Result<Planned> {
        let (left, right) = (inputs.remove(0), inputs.remove(0));
        let (left_fills, fills) = (left.fills(), right.fills());
        let is_left = join.kind == JoinKind::Left;
        // Filtering a side early is wrong if its rejected rows would come back as nulls, or should.
        let (below, above) =
            conditions.into_iter().partition(|it| is_left && !it.reads_any(&fills));
        let on = join.condition.clone().map(Expr::conjuncts).unwrap_or_default().into_iter();
        let (conditions, links): (Vec<_>, _) =
            on.partition(|it| is_left && !it.reads_any(&left_fills) && !it.is_volatile());

        let left = self.plan(left, below, if is_left { order } else { &[] })?;
        let right = self.input(right, conditions, &left_fills)?;
        let plan = self.best_join(&left.plan, &left_fills, &right, join.kind, links)?;
        Ok(Planned { plan: plan.filter(above), is_ordered: left.is_ordered })
    }

    fn best_join(
        &self,
        left: &Plan,
        filled: &Slots,
        right: &Input,
        kind: JoinKind,
        links: Vec<Expr>,
    ) -> Result<Plan> {
        let hashed = |alone: &Plan| {
            let (mut keys, mut rest) = (Vec::new(), Vec::new());
            for link in &links {
                match hash_key(link, filled, &right.fills) {
                    Some(key) if self.enable_hashjoin || kind == JoinKind::Full => keys.push(key),
                    _ => rest.push(link.clone()),
                }
            }
            left.clone().join(alone.clone(), kind, Some(keys), Expr::all(rest))
        };
        let looped = || -> Result<Plan> {
            let (volatile, mut conditions): (Vec<_>, Vec<_>) =
                links.iter().cloned().partition(Expr::is_volatile);
            conditions.splice(..0, right.conditions.iter().cloned());
            let right = self.plan(right.plan.clone(), conditions, &[])?.plan;
            Ok(left.clone().join(right, kind, None, Expr::all(volatile)))
        };
        let Some(alone) = &right.alone else { return looped() };
        // Only a table is worth running again for each row, and then only through an index.
        if kind != JoinKind::Full
            && self.enable_nestloop
            && matches!(right.plan.step, Step::Scan(_))
        {
            let looped = looped()?;
            if matches!(&looped.inputs[1].step, Step::Scan(scan) if scan.index.is_some()) {
                return Ok(self
                    .cheapest([Ok((looped, ())), Ok((hashed(alone), ()))].into_iter())?
                    .0);
            }
        }
        Ok(hashed(alone))
    }

    fn cheapest<T>(
        &self,
        candidates: impl Iterator<Item = Result<(Plan, T)>>,
    ) -> Result<(Plan, T)> {
        let mut best = None;
        for candidate in candidates {
            let candidate = candidate?;
            // Each row that comes out is more work for the steps above.
            let Estimate { rows, cost } = self.estimate(&candidate.0)?;
            if best.as_ref().is_none_or(|(least, _)| cost + rows < *least) {
                best = Some((cost + rows, candidate));
            }
        }
        let (_, best) = best.ok_or_else(|| crate::Error::internal("a join has no valid order"))?;
        Ok(best)
    }
}

fn flatten(
    tree: Plan,
    plans: &mut Vec<Plan>,
    conditions: &mut Vec<Expr>,
    volatile: &mut Vec<Expr>,
) {
    match &tree.step {
        Step::Join(join) if join.kind == JoinKind::Inner => {
            for conjunct in join.condition.clone().into_iter().flat_map(Expr::conjuncts) {
                if conjunct.is_volatile() { &mut *volatile } else { &mut *conditions }
                    .push(conjunct);
            }
            tree.inputs.into_iter().for_each(|input| flatten(input, plans, conditions, volatile));
        }
        _ => plans.push(tree),
    }
}

/// Returns the conditions that can first be tested when `input` joins the slots `filled`.
fn links_to(input: &Input, filled: &Slots, links: &[Link]) -> Vec<Expr> {
    let is_ready =
        |reads: &Slots| reads.iter().all(|it| filled.contains(it) || input.fills.contains(it));
    let due = links.iter().filter(|(_, reads)| is_ready(reads) && !reads.is_subset(filled));
    due.map(|(condition, _)| condition.clone()).collect()
}

/// Reads a condition as `left = right`, where each side reads only its own input.
fn hash_key(condition: &Expr, left: &Slots, right: &Slots) -> Option<(Expr, Expr)> {
    let (Op::Compare(Comparison::Eq), [a, b]) = (&condition.op, &condition.args[..]) else {
        return None;
    };
    let fits = |(a, b): &(&Expr, &Expr)| !a.reads_any(right) && !b.reads_any(left);
    let (a, b) = [(a, b), (b, a)].into_iter().find(fits).filter(|_| !condition.is_volatile())?;
    Some((a.clone(), b.clone()))
}
