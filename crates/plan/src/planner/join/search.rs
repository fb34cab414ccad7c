//! Finding a cheap order for the members of a graph.
//!
//! Each round adds one member to each of the cheapest sets so far. For a small graph that is every
//! set, as in System R, and for a large one it comes down to a greedy choice.

use std::collections::BTreeMap;

use foldhash::HashMap;
use smallvec::SmallVec;
use tarn_types::{Error, Result};

use super::graph::{JoinGraph, Link, Members, Operand, Side, equal};
use super::{as_exists, hash_join};
use crate::expr::Expr;
use crate::planner::Planner;
use crate::planner::estimate::{BUILD_COST, PROBE_COST, ROW_COST};
use crate::planner::rewrite::Goal;
use crate::tree::{Estimate, JoinKind, Plan, SortKey, Step};

/// About how many additions one search weighs.
const EFFORT: usize = 4096;

/// How many runs are taken to share a hash table that can be used again.
const RUNS: f64 = 8.0;

/// Added to the cost of a method that a setting has turned off.
const DISABLED_COST: f64 = 1e10;

/// How often an input that is more than a table is planned to run in a loop.
const REPLANS_MAX: usize = 3;

pub(super) struct JoinSearch<'a> {
    planner: &'a Planner<'a>,
    graph: &'a JoinGraph,
    partials: Vec<PartialJoin>,
    /// The plans that first members and loops run.
    plans: Vec<Plan>,
    /// For each member, its plan for each set of join predicates.
    loops: Vec<HashMap<Vec<usize>, usize>>,
}

#[derive(Clone, Copy)]
pub(super) struct PartialJoinId(usize);

/// The cheapest known way to join a set of members.
#[derive(Clone, Copy)]
struct PartialJoin {
    members: Members,
    /// The partial join that this one extends, the member that was added to it, and how.
    before: Option<PartialJoinId>,
    member: usize,
    method: JoinMethod,
    /// The estimate for the fraction of the first member's rows that will be read.
    estimate: Estimate,
    fraction: f64,
}

#[derive(Clone, Copy)]
enum JoinMethod {
    First(usize),
    Loop(usize),
    /// The member goes in a hash table.
    Hash,
    /// The rows so far go in a hash table.
    Swap,
    Test,
}

/// The conditions that a join tests.
#[derive(Default)]
pub(super) struct JoinPredicates<'a> {
    /// Equal columns of the rows so far and of the member, and whether they are bound to match.
    columns: SmallVec<[(&'a Operand, &'a Operand, bool); 2]>,
    links: SmallVec<[&'a Link; 2]>,
    /// For all but an inner join, the links that are tested after the join.
    after: SmallVec<[&'a Link; 2]>,
}

impl<'a> JoinSearch<'a> {
    pub fn new(planner: &'a Planner<'a>, graph: &'a JoinGraph) -> JoinSearch<'a> {
        let loops = vec![HashMap::default(); graph.members.len()];
        JoinSearch { planner, graph, partials: Vec::new(), plans: Vec::new(), loops }
    }

    pub fn estimate(&self, partial: PartialJoinId) -> Estimate {
        self.partials[partial.0].estimate
    }

    pub fn run_freely(&mut self) -> Result<PartialJoinId> {
        let starts =
            self.firsts().map(|(at, side)| self.start(at, side.plan.clone(), 1.0)).collect();
        self.run(starts, true)?.ok_or_else(|| Error::internal("a join has no valid order"))
    }

    /// Finds the best way to stream a `fraction` of the rows in `order`, if there is one.
    pub fn run_in_order(
        &mut self,
        order: &[SortKey],
        fraction: f64,
    ) -> Result<Option<PartialJoinId>> {
        let mut starts = Vec::new();
        for (at, side) in self.firsts() {
            let mut plan = order.is_empty().then(|| side.plan.clone());
            if plan.is_none() && order.iter().all(|key| key.expr.reads_only(&side.fills)) {
                let goal = Goal { order, rows: (side.plan.estimate.rows * fraction).max(1.0) };
                let planned =
                    self.replan(side, |bound, own| self.planner.plan(bound, own, goal))?;
                plan = planned.filter(|planned| planned.is_ordered).map(|planned| planned.plan);
            }
            starts.extend(plan.map(|plan| self.start(at, plan, fraction)));
        }
        self.run(starts, false)
    }

    fn firsts(&self) -> impl Iterator<Item = (usize, &'a Side)> + use<'a> {
        let free = self.graph.members.iter().enumerate().filter(|(_, member)| member.needs == 0);
        let sides = free.filter_map(|(at, member)| Some((at, member.side.as_ref()?)));
        sides.filter(|(_, side)| side.kind == JoinKind::Inner)
    }

    fn start(&mut self, member: usize, plan: Plan, fraction: f64) -> PartialJoin {
        let Estimate { rows, cost } = plan.estimate;
        let is_blocking =
            plan.steps().any(|step| matches!(step, Step::Sort(_) | Step::Aggregate(_)));
        let estimate =
            Estimate::new(rows * fraction, if is_blocking { cost } else { cost * fraction });
        let method = JoinMethod::First(self.plans.len());
        self.plans.push(plan);
        PartialJoin { members: 1 << member, before: None, member, method, estimate, fraction }
    }

    fn run(
        &mut self,
        mut round: Vec<PartialJoin>,
        may_swap: bool,
    ) -> Result<Option<PartialJoinId>> {
        let count = self.graph.members.len();
        // Each row that comes out is more work for the joins to come.
        let weight = |partial: &PartialJoin| partial.estimate.cost + partial.estimate.rows;
        for _ in 1..count {
            round.sort_by(|a, b| weight(a).total_cmp(&weight(b)));
            round.truncate((EFFORT / count.pow(2)).max(1));
            let mut best = BTreeMap::new();
            for partial in round {
                self.planner.env.check()?;
                let id = self.keep(partial);
                for (member, predicates) in self.candidates(partial.members) {
                    let next = self.extend(id, member, &predicates, may_swap)?;
                    let known = best.entry(next.members).or_insert(next);
                    if weight(&next) < weight(known) {
                        *known = next;
                    }
                }
            }
            round = best.into_values().collect();
        }
        Ok(round.pop().map(|partial| self.keep(partial)))
    }

    fn keep(&mut self, partial: PartialJoin) -> PartialJoinId {
        self.partials.push(partial);
        PartialJoinId(self.partials.len() - 1)
    }

    fn candidates(&self, joined: Members) -> Vec<(usize, JoinPredicates<'a>)> {
        let members = &self.graph.members;
        let ready = (0..members.len())
            .filter(|&at| joined >> at & 1 == 0 && members[at].needs & !joined == 0);
        let mut ready: Vec<_> = ready.map(|at| (at, self.predicates_for(joined, at))).collect();
        // A cross join looks cheap between two small inputs, but multiplies all later work.
        let is_linked = |(at, predicates): &(usize, JoinPredicates)| {
            members[*at].needs != 0
                || !predicates.columns.is_empty()
                || !predicates.links.is_empty()
        };
        if ready.iter().any(is_linked) {
            ready.retain(is_linked);
        }
        ready
    }

    fn predicates_for(&self, joined: Members, member: usize) -> JoinPredicates<'a> {
        let this = 1 << member;
        let mut predicates = JoinPredicates::default();
        let is_due = |link: &&Link| link.reads & this != 0 && link.reads & !(joined | this) == 0;
        let due = self.graph.links.iter().filter(is_due).collect();
        match &self.graph.members[member].side {
            Some(side) if side.kind == JoinKind::Inner => predicates.links = due,
            side => {
                predicates.links = side.iter().flat_map(|side| &side.on).collect();
                predicates.after = due;
            }
        }
        for class in &self.graph.classes {
            let Some(own) = class.columns.iter().find(|column| column.reads == this) else {
                continue;
            };
            let others = class.columns.iter().filter(|column| column.reads & joined != 0);
            let values = |operand: &Operand| operand.distinct.unwrap_or(operand.rows);
            let other = others.min_by(|a, b| values(a).total_cmp(&values(b)));
            predicates.columns.extend(other.map(|other| (other, own, class.is_fixed)));
        }
        predicates
    }

    /// Returns the cheapest way to add a member.
    fn extend(
        &mut self,
        id: PartialJoinId,
        at: usize,
        predicates: &JoinPredicates,
        may_swap: bool,
    ) -> Result<PartialJoin> {
        let before = self.partials[id.0];
        let member = &self.graph.members[at];
        let left = before.estimate;
        let this = 1 << at;
        let mut methods = SmallVec::<[(JoinMethod, f64); 3]>::new();
        let mut rows = left.rows;
        if let Some(side) = &member.side {
            let right = side.plan.estimate;
            let (key_fraction, other_fraction) = predicates.fractions(before.members, this);
            let pairs = left.rows * right.rows * key_fraction;
            rows = pairs * other_fraction;
            if side.kind == JoinKind::Left {
                rows = rows.max(left.rows);
            }
            let penalty = |is_enabled| if is_enabled { 0.0 } else { DISABLED_COST };
            if side.is_lateral {
                methods.push((
                    JoinMethod::Loop(self.plans.len()),
                    left.rows * right.cost + pairs * ROW_COST,
                ));
                self.plans.push(side.plan.clone());
            } else {
                let matching = pairs * ROW_COST + penalty(self.planner.settings.enable_hashjoin);
                let building = (right.cost + right.rows * BUILD_COST)
                    / if side.is_constant { RUNS } else { 1.0 };
                let hashed = building + left.rows * ROW_COST + matching;
                methods.push((JoinMethod::Hash, hashed));
                if may_swap && self.may_swap(at) {
                    let building =
                        left.rows * BUILD_COST * (1.0 + before.members.count_ones() as f64 / 8.0);
                    methods.push((
                        JoinMethod::Swap,
                        building + right.cost + right.rows * ROW_COST + matching,
                    ));
                }
                let is_batched =
                    self.planner.settings.accelerate_min_rows.is_some() && side.bound.reads_lake();
                if member.test.is_none()
                    && !is_batched
                    && left.rows * PROBE_COST < hashed.max(16.0 * PROBE_COST)
                    && let Some(plan) = self.plan_loop(at, side, predicates)?
                {
                    let cost = left.rows * self.plans[plan].estimate.cost;
                    // A point look-up keeps no rows, and reads few however large the table has
                    // grown.
                    let is_point = left.rows <= 1.0 && reads_index(&self.plans[plan]);
                    let cost = if is_point { cost.min(right.cost) } else { cost };
                    methods.push((
                        JoinMethod::Loop(plan),
                        cost + penalty(self.planner.settings.enable_nestloop),
                    ));
                }
            }
        }
        if let Some(test) = &member.test {
            rows = left.rows * test.fraction;
            methods.push((JoinMethod::Test, left.rows * test.cost));
        }
        rows *= predicates.after.iter().map(|link| link.fraction).product::<f64>();
        let best = methods.into_iter().min_by(|a, b| a.1.total_cmp(&b.1));
        let (method, cost) = best.ok_or_else(|| Error::internal("a join has no method"))?;
        let members = before.members | this;
        let estimate = Estimate::new(rows, left.cost + cost);
        Ok(PartialJoin { members, before: Some(id), member: at, method, estimate, ..before })
    }

    /// While a subquery's rows stream through a join, nothing else may run it: they share slots.
    /// Read Committed's recheck would run it.
    fn may_swap(&self, member: usize) -> bool {
        let exists =
            self.graph.members[member].test.as_ref().and_then(|test| as_exists(&test.condition));
        exists.is_none_or(|(index, _)| self.planner.bound_subquery(index).uses == 1)
    }

    /// Plans a member to find the matches of one row.
    fn plan_loop(
        &mut self,
        at: usize,
        side: &Side,
        predicates: &JoinPredicates,
    ) -> Result<Option<usize>> {
        let columns = predicates.columns.iter().map(|column| std::ptr::from_ref(column.0).addr());
        let key: Vec<_> = columns
            .chain(predicates.links.iter().map(|link| std::ptr::from_ref(*link).addr()))
            .collect();
        if let Some(plan) = self.loops[at].get(&key) {
            return Ok(Some(*plan));
        }
        let is_table = side.bound.as_table().is_some();
        if key.is_empty()
            || predicates.links.iter().any(|link| link.condition.is_volatile())
            || !(is_table || self.loops[at].len() < REPLANS_MAX && side.plan.is_repeatable())
        {
            return Ok(None);
        }
        let plan = self.replan(side, |bound, mut conditions| {
            conditions.extend(predicates.conditions());
            self.planner.plan_all(bound, conditions)
        })?;
        Ok(plan.map(|plan| {
            self.loops[at].insert(key, self.plans.len());
            self.plans.push(plan);
            self.plans.len() - 1
        }))
    }

    /// Plans a member again. Doing so at every level of nesting would double the time at each.
    fn replan<T>(
        &self,
        side: &Side,
        plan: impl FnOnce(Plan, Vec<Expr>) -> Result<T>,
    ) -> Result<Option<T>> {
        let was_replanning = self.planner.is_replanning.get();
        if was_replanning && side.bound.as_table().is_none() {
            return Ok(None);
        }
        self.planner.is_replanning.set(true);
        let planned = plan(side.bound.clone(), side.conditions.clone());
        self.planner.is_replanning.set(was_replanning);
        planned.map(Some)
    }

    pub fn build(&self, last: PartialJoinId) -> Result<Plan> {
        let partials = std::iter::successors(Some(last), |id| self.partials[id.0].before);
        let partials: Vec<_> = partials.map(|id| self.partials[id.0]).collect();
        let mut plan = Plan::unit();
        let mut joined = 0;
        for partial in partials.into_iter().rev() {
            let predicates = self.predicates_for(joined, partial.member);
            plan = self.apply(plan, &partial, &predicates)?;
            let estimate = Estimate::new(
                partial.estimate.rows / partial.fraction,
                partial.estimate.cost / partial.fraction,
            );
            if joined != 0 {
                plan.estimate = estimate;
                plan = plan
                    .filter(predicates.after.iter().map(|link| link.condition.clone()).collect());
                plan.estimate = estimate;
            } else {
                let due = predicates.links.iter().map(|link| link.condition.clone());
                plan = self.planner.filter(plan, due.collect())?;
            }
            joined = partial.members;
        }
        Ok(plan)
    }

    fn apply(
        &self,
        left: Plan,
        partial: &PartialJoin,
        predicates: &JoinPredicates,
    ) -> Result<Plan> {
        let member = &self.graph.members[partial.member];
        let hashed = |kind, probe: Plan, build: Plan| {
            let mut join = hash_join(kind, predicates.conditions(), &probe.fills(), &build.fills());
            join.is_reusable = self.graph.repeats && build.is_constant();
            Plan::new(Step::Join(join.into()), vec![probe, build])
        };
        Ok(match (partial.method, &member.side, &member.test) {
            (JoinMethod::First(plan), ..) => self.plans[plan].clone(),
            (JoinMethod::Test, _, Some(test)) => left.filter(vec![test.condition.clone()]),
            (JoinMethod::Loop(plan), Some(side), _) => {
                let rest = predicates.conditions().filter(|_| side.is_lateral).collect();
                left.join(self.plans[plan].clone(), side.kind, None, Expr::all(rest))
            }
            (JoinMethod::Hash, Some(side), _) => hashed(side.kind, left, side.plan.clone()),
            (JoinMethod::Swap, Some(side), _) => {
                hashed(side.kind.swapped(), side.plan.clone(), left)
            }
            _ => return Err(Error::internal("a join has the wrong method")),
        })
    }
}

fn reads_index(plan: &Plan) -> bool {
    match &plan.step {
        Step::Append(_) => plan.inputs.iter().all(reads_index),
        step => matches!(step, Step::Scan(scan) if scan.reads_index()),
    }
}

impl JoinPredicates<'_> {
    fn conditions(&self) -> impl Iterator<Item = Expr> {
        let columns = self.columns.iter().map(|(other, own, _)| equal(&own.expr, &other.expr));
        columns.chain(self.links.iter().map(|link| link.condition.clone()))
    }

    /// Returns the fraction of all pairs of rows whose keys are equal, and the fraction of those
    /// pairs that meets the other conditions.
    fn fractions(&self, joined: Members, this: Members) -> (f64, f64) {
        let columns = self.columns.iter().filter(|(.., is_fixed)| !is_fixed);
        let mut keys: SmallVec<[_; 2]> = columns.map(|&(other, own, _)| (other, own)).collect();
        let mut others = 1.0;
        for link in &self.links {
            let pairs = link.operands.iter().flat_map(|[a, b]| [(a, b), (b, a)]);
            let is_key = |(a, b): &(&Operand, &Operand)| {
                a.reads != 0 && a.reads & !joined == 0 && b.reads == this
            };
            match pairs.into_iter().find(is_key) {
                Some(key) => keys.push(key),
                None => others *= link.fraction,
            }
        }
        // A column about which nothing is known is taken to refer to a key of the smaller side.
        let values = |(a, b): &(&Operand, &Operand)| {
            a.distinct.into_iter().chain(b.distinct).reduce(f64::max).unwrap_or(a.rows.min(b.rows))
        };
        // Several columns together have no more values than the smaller side has rows.
        let [other_rows, own_rows] =
            keys.iter().fold([1.0, 1.0], |[x, y], (a, b)| [a.rows.max(x), b.rows.max(y)]);
        let most = keys.iter().map(values).fold(other_rows.min(own_rows), f64::max);
        (1.0 / keys.iter().map(values).product::<f64>().min(most), others)
    }
}
