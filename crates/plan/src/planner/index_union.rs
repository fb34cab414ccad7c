//! Answering an OR with an index for each of its arms.

use std::sync::Arc;

use tarn_types::Result;

use super::Planner;
use super::condition::conjuncts;
use super::estimate::FETCH_COST;
use crate::expr::{Expr, Op, Slots};
use crate::tree::Scan;

/// Each arm is tried on each index, which bounds the work of planning.
const ARMS_MAX: usize = 64;

/// A way to find the rows that may meet an OR.
pub(super) struct IndexUnion {
    /// For each arm, a scan of an index that has no other conditions.
    pub arms: Vec<Arc<Scan>>,
    pub cost: f64,
    /// Whether the cost comes from statistics, as opposed to a guess.
    pub is_measured: bool,
}

impl Planner<'_> {
    /// Returns the cheapest union for any OR among a scan's conditions.
    pub(super) fn best_union(
        &self,
        scan: &Scan,
        own: &Slots,
        conditions: &[Expr],
    ) -> Result<Option<IndexUnion>> {
        let mut unions = Vec::new();
        let ors = conditions.iter().filter(|condition| matches!(condition.op, Op::Or));
        for or in ors.filter(|or| or.args.len() <= ARMS_MAX).take(ARMS_MAX) {
            unions.extend(self.union_for(scan, own, or, conditions)?);
        }
        Ok(unions.into_iter().min_by(|a, b| a.cost.total_cmp(&b.cost)))
    }

    fn union_for(
        &self,
        scan: &Scan,
        own: &Slots,
        or: &Expr,
        conditions: &[Expr],
    ) -> Result<Option<IndexUnion>> {
        let mut union = IndexUnion { arms: Vec::new(), cost: 0.0, is_measured: true };
        let mut pending = Vec::from_iter(or.args.iter().rev());
        while let Some(arm) = pending.pop() {
            if matches!(arm.op, Op::Or) && pending.len() + union.arms.len() < ARMS_MAX {
                pending.extend(arm.args.iter().rev());
                continue;
            }
            // The other conditions may give an index its leading columns, or imply its predicate.
            let mut terms = conjuncts(arm);
            let own_terms = terms.len();
            terms.extend(conditions.iter().filter(|other| !matches!(other.op, Op::Or)).cloned());
            let mut best: Option<(f64, _)> = None;
            for keys in self.usable_indexes(&scan.source, &terms)? {
                let Some(path) = keys.path(own, &terms, &[]) else { continue };
                // An index is read before the filter is tested, which may guard a value that fails.
                let is_safe = |value: &Expr| value.is_leaf() || value.is_constant();
                if path.used.iter().any(|(at, _)| *at < own_terms)
                    && path.access.exprs().all(is_safe)
                {
                    let cost = self.path_cost(&scan.source, &path, &terms)?;
                    if best.as_ref().is_none_or(|(least, _)| cost < *least) {
                        best = Some((cost, path));
                    }
                }
            }
            let Some((cost, path)) = best else { return Ok(None) };
            // The ids of the rows are sorted before the rows are read.
            union.cost += cost * (1.0 + 1.0 / FETCH_COST);
            union.is_measured &= path.used.iter().all(|(at, _)| self.is_measured(&terms[*at]));
            let index = Some(path.access);
            union.arms.push(Arc::new(Scan {
                gate: None,
                index,
                rows: None,
                filter: None,
                ..scan.clone()
            }));
        }
        Ok(Some(union))
    }
}
