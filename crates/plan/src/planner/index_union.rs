//! Answering an OR with an index for each of its arms.

use std::sync::Arc;

use tarn_types::Result;

use super::Planner;
use super::condition::conjuncts;
use super::estimate::FETCH_COST;
use crate::expr::{Expr, Op, Slots};
use crate::tree::{RowAccess, Scan};

/// Each arm is tried on each index, which bounds the work of planning.
const ARMS_MAX: usize = 64;

/// A way to find rows by their ids: in an inverted index, or in an index for each arm of an OR.
pub(super) struct RowSearch {
    pub rows: RowAccess,
    pub cost: f64,
    /// Whether the cost comes from statistics, as opposed to a guess.
    pub is_measured: bool,
}

impl RowSearch {
    pub fn cheapest(searches: impl IntoIterator<Item = RowSearch>) -> Option<RowSearch> {
        searches.into_iter().min_by(|a, b| a.cost.total_cmp(&b.cost))
    }
}

impl Planner<'_> {
    /// Returns the cheapest search for any of a scan's conditions.
    pub(super) fn best_search(
        &self,
        scan: &Scan,
        own: &Slots,
        conditions: &[Expr],
    ) -> Result<Option<RowSearch>> {
        let mut searches =
            Vec::from_iter(self.best_inverted(&scan.source, own, conditions, conditions.len())?);
        let ors = conditions.iter().filter(|condition| matches!(condition.op, Op::Or));
        for or in ors.filter(|or| or.args.len() <= ARMS_MAX).take(ARMS_MAX) {
            searches.extend(self.union_for(scan, own, or, conditions)?);
        }
        Ok(RowSearch::cheapest(searches))
    }

    fn union_for(
        &self,
        scan: &Scan,
        own: &Slots,
        or: &Expr,
        conditions: &[Expr],
    ) -> Result<Option<RowSearch>> {
        let mut arms = Vec::new();
        let mut total = 0.0;
        let mut is_measured = true;
        let mut pending = Vec::from_iter(or.args.iter().rev());
        while let Some(arm) = pending.pop() {
            if matches!(arm.op, Op::Or) && pending.len() + arms.len() < ARMS_MAX {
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

                if path.used.iter().any(|(at, _)| *at < own_terms)
                    && path.access.exprs().all(is_safe)
                {
                    let cost = self.path_cost(&scan.source, &path, &terms)?;
                    if best.as_ref().is_none_or(|(least, _)| cost < *least) {
                        best = Some((cost, path));
                    }
                }
            }
            let inverted = self
                .best_inverted(&scan.source, own, &terms, own_terms)?
                .filter(|search| search.rows.exprs().into_iter().all(is_safe));
            let bare = Scan { gate: None, index: None, rows: None, filter: None, ..scan.clone() };
            let (cost, arm) = match (best, inverted) {
                (Some((cost, path)), _) => {
                    is_measured &= path.used.iter().all(|(at, _)| self.is_measured(&terms[*at]));
                    (cost, Scan { index: Some(path.access), ..bare })
                }
                (None, Some(search)) => {
                    is_measured &= search.is_measured;
                    (search.cost, Scan { rows: Some(search.rows), ..bare })
                }
                (None, None) => return Ok(None),
            };
            // The ids of the rows are sorted before the rows are read.
            total += cost * (1.0 + 1.0 / FETCH_COST);
            arms.push(Arc::new(arm));
        }
        Ok(Some(RowSearch { rows: RowAccess::Union(arms), cost: total, is_measured }))
    }
}

/// An index is read before the filter is tested, which may guard a value that fails.
fn is_safe(value: &Expr) -> bool {
    value.is_leaf() || value.is_constant()
}
