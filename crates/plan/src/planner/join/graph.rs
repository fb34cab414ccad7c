//! The members of a group of joins, and the conditions that link them.

use std::collections::BTreeMap;

use tarn_types::{Comparison, Result};

use super::flatten::Input;
use super::{as_exists, hash_key};
use crate::expr::{Expr, Op, Slot, Slots};
use crate::planner::Planner;
use crate::planner::condition::{conjuncts, weaken};
use crate::planner::hoist::is_about_outer;
use crate::tree::{JoinKind, Plan, Step};

/// A bit for each member.
pub(super) type Members = u128;

pub(super) struct JoinGraph {
    pub members: Vec<Member>,
    /// The conditions of WHERE and of inner joins that no one member can test.
    pub links: Vec<Link>,
    /// Columns that must all be equal, at most one from each member.
    pub classes: Vec<EquivalenceClass>,
    /// Whether the joins read outer slots, and so may run many times.
    pub repeats: bool,
    owners: BTreeMap<Slot, usize>,
}

/// An input of the joins, or a condition that runs a subquery for each row.
pub(super) struct Member {
    /// The members that must come before this one.
    pub needs: Members,
    /// The member's rows. A test has rows only if it can be made a join.
    pub side: Option<Side>,
    pub test: Option<SubqueryTest>,
}

/// The rows that a member brings to a join.
pub(super) struct Side {
    pub kind: JoinKind,
    /// The plan as the binder made it.
    pub bound: Plan,
    /// The conditions on this side alone.
    pub conditions: Vec<Expr>,
    /// The side, planned with its own conditions.
    pub plan: Plan,
    pub fills: Slots,
    /// For all but an inner join, the rest of the join's condition.
    pub on: Vec<Link>,
    /// Whether the side reads other members, and so must run again for each of their rows.
    pub is_lateral: bool,
    pub is_constant: bool,
}

/// A condition that runs a subquery for each row, and so is worth testing on few rows.
pub(super) struct SubqueryTest {
    pub condition: Expr,
    pub cost: f64,
    pub fraction: f64,
}

/// A condition that is tested at a join.
pub(super) struct Link {
    pub condition: Expr,
    pub reads: Members,
    pub fraction: f64,
    /// The two sides of an equality.
    pub operands: Option<[Operand; 2]>,
}

pub(super) struct EquivalenceClass {
    pub columns: Vec<Operand>,
    /// Whether each column is known to equal one value, so that comparing them drops no rows.
    pub is_fixed: bool,
}

pub(super) struct Operand {
    pub expr: Expr,
    pub reads: Members,
    pub distinct: Option<f64>,
    /// The number of rows in the operand's table, or else in its member.
    pub rows: f64,
}

impl JoinGraph {
    pub fn new(
        planner: &Planner,
        inputs: Vec<Input>,
        mut conditions: Vec<Expr>,
    ) -> Result<JoinGraph> {
        planner.hoist(&mut conditions);
        let fills: Vec<_> = inputs.iter().map(|input| input.plan.fills()).collect();
        let owners =
            (0..).zip(&fills).flat_map(|(at, slots)| slots.iter().map(move |slot| (*slot, at)));

        let mut graph = JoinGraph {
            members: Vec::new(),
            links: Vec::new(),
            classes: Vec::new(),
            repeats: false,
            owners: owners.collect(),
        };
        let on = inputs.iter().flat_map(|input| input.on.iter().flatten());
        let reads = conditions.iter().chain(on).flat_map(Expr::slots);
        graph.repeats = (reads.chain(inputs.iter().flat_map(|input| input.plan.outer_slots())))
            .any(|slot| !graph.owners.contains_key(&slot));

        let inner = (0..).zip(&inputs).filter(|(_, input)| input.on.is_none());
        let inner = inner.fold(0, |members, (at, _)| members | 1 << at);
        let mut placed =
            PlacedConditions { own: vec![Vec::new(); inputs.len()], ..PlacedConditions::default() };
        conditions.into_iter().for_each(|condition| graph.place(condition, inner, &mut placed));
        let classes = graph.close_equalities(&mut placed);
        let mut implied = Vec::new();
        for link in &placed.links {
            implied.push(graph.add_implied(planner, link, inner, &mut placed.own)?);
        }

        for ((input, fills), own) in inputs.into_iter().zip(fills).zip(placed.own) {
            graph.add_input(planner, input, fills, own)?;
        }
        for test in placed.tests {
            graph.add_test(planner, test)?;
        }
        for (condition, implied) in placed.links.into_iter().zip(implied) {
            let link = graph.link(planner, condition, None)?;
            graph.links.push(Link { fraction: (link.fraction / implied).min(1.0), ..link });
        }
        for (columns, is_fixed) in classes {
            let columns = columns.iter().map(|column| graph.operand(planner, column, None));
            graph
                .classes
                .push(EquivalenceClass { columns: columns.collect::<Result<_>>()?, is_fixed });
        }
        Ok(graph)
    }

    fn members_of(&self, slots: impl Iterator<Item = Slot>) -> Members {
        slots.filter_map(|slot| self.owners.get(&slot)).fold(0, |members, at| members | 1 << at)
    }

    fn place(&self, condition: Expr, inner: Members, placed: &mut PlacedConditions) {
        let reads = self.members_of(condition.slots());
        let is_correlated = |expr: &Expr| self.members_of(expr.slots()) != 0;
        let is_test = condition.subqueries().any(|(_, subquery)| is_correlated(subquery))
            && !self.finds_rows(&condition);
        let are_columns = |sides: [&Expr; 2]| {
            sides.iter().all(|side| side.as_slot().is_some() && is_correlated(side))
        };
        if is_test && placed.own.len() + placed.tests.len() < Members::BITS as usize {
            placed.tests.push(condition);
        } else if reads & !inner != 0 || (is_test && placed.own.len() == 1) {
            placed.links.push(condition);
        } else if reads.count_ones() <= 1 {
            // A condition that reads no member goes to the first member, which is never nullable.
            placed.own[reads.max(1).ilog2() as usize].push(condition);
        } else if let Some([a, b]) = condition.as_equality().filter(|sides| are_columns(*sides)) {
            placed.equalities.push([a.clone(), b.clone()]);
        } else {
            placed.links.push(condition);
        }
    }

    /// Returns whether a condition gives the values by which some member's rows can be found.
    fn finds_rows(&self, condition: &Expr) -> bool {
        let finds = |column: &Expr, value: &Expr| {
            let own = self.members_of(column.slots());
            let others = self.members_of(value.slots());
            column.as_slot().is_some() && own != 0 && own & others == 0
        };
        match (&condition.op, &condition.args[..]) {
            (Op::Compare(Comparison::Eq), [a, b]) => finds(a, b) || finds(b, a),
            (Op::In { .. }, [column, list]) => finds(column, list),
            _ => false,
        }
    }

    /// Returns the classes of equal columns. If one column of a class equals a value, all of them
    /// do.
    fn close_equalities(&self, placed: &mut PlacedConditions) -> Vec<(Vec<Expr>, bool)> {
        let mut classes: Vec<Vec<Expr>> = Vec::new();
        for pair in placed.equalities.drain(..) {
            let joined =
                classes.extract_if(.., |class| pair.iter().any(|column| class.contains(column)));
            let mut class: Vec<_> = joined.flatten().collect();
            class.extend(pair);
            class.sort_by_key(Expr::as_slot);
            class.dedup();
            classes.push(class);
        }
        let owner = |column: &Expr| self.members_of(column.slots()).ilog2() as usize;
        let close = |mut class: Vec<Expr>| {
            class.sort_by_key(owner);
            class.dedup_by(|other, kept| {
                let is_same_member = owner(other) == owner(kept);
                if is_same_member {
                    placed.own[owner(kept)].push(equal(kept, other));
                }
                is_same_member
            });
            let value_of = |column: &Expr| {
                let sides = placed.own[owner(column)].iter().filter_map(Expr::as_equality);
                let mut sides = sides.flat_map(|[a, b]| [(a, b), (b, a)]);
                let is_fixed = |expr: &Expr| expr.is_leaf() && self.members_of(expr.slots()) == 0;
                sides
                    .find(|(side, value)| *side == column && is_fixed(value))
                    .map(|pair| pair.1.clone())
            };
            let values: Vec<_> = class.iter().map(value_of).collect();
            let fixed = values.iter().flatten().next();
            for (column, _) in class.iter().zip(&values).filter(|(_, own)| own.is_none()) {
                placed.own[owner(column)].extend(fixed.map(|value| equal(column, value)));
            }
            (class, fixed.is_some())
        };
        classes.into_iter().map(close).collect()
    }

    /// If each arm of an OR restricts a member, the member can drop rows before the join. Returns
    /// the fraction of the link's rows that this leaves.
    fn add_implied(
        &self,
        planner: &Planner,
        link: &Expr,
        inner: Members,
        own: &mut [Vec<Expr>],
    ) -> Result<f64> {
        let mut fraction = 1.0;
        if matches!(link.op, Op::Or) && link.subqueries().next().is_none() {
            let candidates = inner & self.members_of(link.slots());
            for (at, own) in own.iter_mut().enumerate().filter(|(at, _)| candidates >> at & 1 == 1)
            {
                if let Some(implied) = weaken(link, |term| self.members_of(term.slots()) == 1 << at)
                {
                    fraction *= planner.fraction(&implied)?;
                    own.push(implied);
                }
            }
        }
        Ok(fraction)
    }

    fn add_input(
        &mut self,
        planner: &Planner,
        Input { plan, on }: Input,
        fills: Slots,
        mut conditions: Vec<Expr>,
    ) -> Result<()> {
        let this: Members = 1 << self.members.len();
        let kind = if on.is_some() { JoinKind::Left } else { JoinKind::Inner };
        let mut on = on.unwrap_or_default();
        let is_own =
            |expr: &mut Expr| self.members_of(expr.slots()) & !this == 0 && !expr.is_volatile();
        conditions.extend(on.extract_if(.., is_own));
        let lateral = self.members_of(plan.outer_slots().into_iter());
        let needs = lateral | self.members_of(on.iter().flat_map(Expr::slots)) & !this;
        let mut side = self.side(planner, kind, plan, fills, conditions, on)?;
        side.is_lateral = lateral != 0;
        self.members.push(Member { needs, side: Some(side), test: None });
        Ok(())
    }

    fn side(
        &self,
        planner: &Planner,
        kind: JoinKind,
        bound: Plan,
        fills: Slots,
        conditions: Vec<Expr>,
        on: Vec<Expr>,
    ) -> Result<Side> {
        let plan = planner.plan_all(bound.clone(), conditions.clone())?;
        let new = Some((&fills, plan.estimate.rows));
        let on = on
            .into_iter()
            .map(|condition| self.link(planner, condition, new))
            .collect::<Result<_>>()?;
        let is_constant = self.repeats && plan.is_constant();
        Ok(Side { kind, bound, conditions, plan, fills, on, is_lateral: false, is_constant })
    }

    fn add_test(&mut self, planner: &Planner, condition: Expr) -> Result<()> {
        let needs = self.members_of(condition.slots());
        let side = self.decorrelate(planner, &condition)?;
        let mut fraction = planner.fraction(&condition)?;
        if let Some(side) = &side {
            let matches =
                side.plan.estimate.rows * side.on.iter().map(|link| link.fraction).product::<f64>();
            let found = matches.min(0.95);
            fraction = if side.kind == JoinKind::Semi { found } else { 1.0 - found };
        }
        let test = SubqueryTest { cost: planner.cost_of(&condition)?, fraction, condition };
        self.members.push(Member { needs, side, test: Some(test) });
        Ok(())
    }

    /// Makes a join of EXISTS, if only its WHERE clause reads the members, and that clause has an
    /// equality.
    fn decorrelate(&self, planner: &Planner, condition: &Expr) -> Result<Option<Side>> {
        let Some((index, kind)) = as_exists(condition) else { return Ok(None) };
        let Some((filter, plan)) = planner.subquery_filter(index) else { return Ok(None) };
        let outer = condition.slots().collect();
        let mut terms = conjuncts(filter);
        terms.retain(|term| kind != JoinKind::Semi || !is_about_outer(term, &outer));
        let (on, own): (Vec<_>, _) =
            terms.into_iter().partition(|term| self.members_of(term.slots()) != 0);
        let fills = plan.fills();
        if self.members_of(plan.outer_slots().into_iter()) != 0
            || plan.steps().any(Step::writes_or_locks)
            || !on.iter().any(|term| hash_key(term, &outer, &fills).is_some())
        {
            return Ok(None);
        }
        self.side(planner, kind, plan.clone(), fills, own, on).map(Some)
    }

    /// `new` has the slots and the rows of the member that is being added, if the link belongs to
    /// that member.
    fn link(&self, planner: &Planner, condition: Expr, new: Option<(&Slots, f64)>) -> Result<Link> {
        let operands = match condition.as_equality().filter(|_| !condition.is_volatile()) {
            Some([a, b]) => Some([self.operand(planner, a, new)?, self.operand(planner, b, new)?]),
            None => None,
        };
        let reads = self.members_of(condition.slots());
        let fraction = planner.fraction(&condition)?;
        Ok(Link { condition, reads, fraction, operands })
    }

    fn operand(
        &self,
        planner: &Planner,
        expr: &Expr,
        new: Option<(&Slots, f64)>,
    ) -> Result<Operand> {
        let mut reads = self.members_of(expr.slots());
        let member = self.members.get(reads.trailing_zeros() as usize);
        let mut rows = member
            .and_then(|member| member.side.as_ref())
            .map_or(1.0, |side| side.plan.estimate.rows);
        if let Some((_, new_rows)) = new.filter(|(slots, _)| expr.reads_any(slots)) {
            (reads, rows) = (reads | 1 << self.members.len(), new_rows);
        }
        if let Some((source, _)) = planner.column_of(expr) {
            rows = planner.table_rows(source)?;
        }
        Ok(Operand { expr: expr.clone(), reads, distinct: planner.distinct(expr)?, rows })
    }
}

/// The conditions of WHERE and of inner joins, by where they are tested.
#[derive(Default)]
struct PlacedConditions {
    /// By member.
    own: Vec<Vec<Expr>>,
    equalities: Vec<[Expr; 2]>,
    links: Vec<Expr>,
    tests: Vec<Expr>,
}

pub(super) fn equal(a: &Expr, b: &Expr) -> Expr {
    Expr::boolean(Op::Compare(Comparison::Eq), vec![a.clone(), b.clone()])
}
