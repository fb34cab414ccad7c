//! Testing outside a subquery those of its conditions that read only outer tables.
//!
//! EXISTS or IN can hold only if the subquery has a row, and so only if such a condition holds.

use tarn_types::Value;

use super::Planner;
use super::condition::conjuncts;
use crate::expr::{Expr, Op, Slots, SubqueryKind};
use crate::tree::{Plan, Step};

/// Returns whether a subquery's condition reads only these outer slots, and may be tested anywhere.
pub(super) fn is_about_outer(term: &Expr, outer: &Slots) -> bool {
    term.reads_any(outer)
        && term.reads_only(outer)
        && !term.is_volatile()
        && term.subqueries().next().is_none()
}

impl Planner<'_> {
    /// Adds to some conditions what their subqueries demand of the outer tables.
    pub(super) fn hoist(&self, conditions: &mut Vec<Expr>) {
        let mut hoisted = Vec::new();
        for condition in conditions.iter() {
            let subquery = match (&condition.op, &condition.args[..]) {
                (Op::In { .. }, [_, list]) => list,
                _ => condition,
            };
            if let Op::Subquery {
                index,
                kind: SubqueryKind::Exists | SubqueryKind::SortedArray,
                ..
            } = subquery.op
                && !subquery.args.is_empty()
                && let Some((filter, _)) = self.subquery_filter(index)
            {
                let outer = subquery.slots().collect();
                hoisted.extend(
                    conjuncts(filter).into_iter().filter(|term| is_about_outer(term, &outer)),
                );
            }
        }
        hoisted.retain(|term| !conditions.contains(term));
        conditions.append(&mut hoisted);
    }

    /// Returns a subquery's WHERE clause and what that filters, if the subquery has a row just when
    /// some row passes the clause.
    pub(super) fn subquery_filter(&self, index: usize) -> Option<(&Expr, &Plan)> {
        let mut plan = &self.bound_subquery(index).bound.plan;
        loop {
            match &plan.step {
                Step::Filter(filter) => return Some((filter, &plan.inputs[0])),
                Step::Compute(_) | Step::Sort(_) | Step::Distinct(_) => {}
                Step::Limit(limit)
                    if limit.offset.is_none()
                        && matches!(limit.count.as_ref()?.as_const(), Some(Value::Int(1..))) => {}
                _ => return None,
            }
            plan = &plan.inputs[0];
        }
    }
}
