//! Choosing how to read one table: in full, or through which index.

use std::sync::Arc;

use tarn_mvcc::Direction;
use tarn_types::{Comparison, Result};

use super::optimize::{Planned, Planner};
use super::{IndexAccess, Plan, Probe, Scan, SortKey, Step, TableUse};
use crate::catalog::Index;
use crate::expr::{Expr, Op, Slot, Slots};

/// Fetching a row through an index costs about as much as scanning this many.
pub(super) const LOOKUP_COST: f64 = 6.0;

/// A way to read a table through an index.
struct Path {
    access: IndexAccess,
    /// The conditions that the index answers, by position.
    used: Vec<usize>,
    is_ordered: bool,
    rows: f64,
}

impl Planner<'_> {
    pub fn plan_scan(
        &self,
        mut scan: Scan,
        conditions: Vec<Expr>,
        order: &[SortKey],
    ) -> Result<Planned> {
        let own: Slots = scan.source.slots().collect();
        let (conditions, gates): (Vec<_>, _) =
            conditions.into_iter().partition(|it| it.reads_any(&own));
        scan.gate = Expr::all(gates);
        let best = self.best_path(&scan.source, &own, &conditions, order)?;
        let used = best.as_ref().map_or(&[][..], |path| &path.used);
        let rest = conditions.into_iter().enumerate().filter(|(at, _)| !used.contains(at));
        scan.filter = Expr::all(rest.map(|(_, condition)| condition).collect());
        let is_ordered = best.as_ref().is_some_and(|path| path.is_ordered);
        scan.index = best.map(|path| path.access);
        Ok(Planned { plan: Plan::leaf(Step::Scan(Arc::new(scan))), is_ordered })
    }

    /// Any index that narrows the scan beats reading the table. Plans are cached, and a table
    /// that is small today may not stay so; a lookup also keeps SSI's read set small.
    fn best_path(
        &self,
        source: &TableUse,
        own: &Slots,
        conditions: &[Expr],
        order: &[SortKey],
    ) -> Result<Option<Path>> {
        let usable = (0..source.table.indexes.len())
            .filter(|&index| self.enable_indexscan && source.storage.indexes[index].is_some());
        let mut paths: Vec<_> =
            usable.filter_map(|it| path(source, own, it, conditions, order)).collect();
        if paths.len() > 1 {
            for path in &mut paths {
                path.rows = self.index_rows(source, &path.access)?;
            }
        }
        // An order saves a sort and lets a LIMIT stop early.
        let cost = |path: &Path| path.rows * if path.is_ordered { 0.25 } else { 1.0 };
        Ok(paths
            .into_iter()
            .min_by(|a, b| cost(a).total_cmp(&cost(b)).then(b.used.len().cmp(&a.used.len()))))
    }
}

fn path(
    source: &TableUse,
    own: &Slots,
    position: usize,
    conditions: &[Expr],
    order: &[SortKey],
) -> Option<Path> {
    let index = &source.table.indexes[position];
    if index.predicate.is_some() {
        return None;
    }
    let direction = Direction::Forward;
    let mut access =
        IndexAccess { index: position, prefix: Vec::new(), lower: None, upper: None, direction };
    let mut used = Vec::new();
    for slot in index.positions().map(|position| source.column(position)) {
        let numbered = || conditions.iter().enumerate();
        // A second list would multiply the number of probes.
        let has_list = access.prefix.iter().any(|probe| matches!(probe, Probe::Any(_)));
        let probes = numbered().filter_map(|(at, it)| Some((at, probe(it, slot, own)?)));
        let probes = probes.filter(|(_, probe)| !(has_list && matches!(probe, Probe::Any(_))));
        if let Some((at, probe)) = probes.min_by_key(|(_, probe)| matches!(probe, Probe::Any(_))) {
            access.prefix.push(probe);
            used.push(at);
            continue;
        }
        for (at, condition) in numbered() {
            let Some((comparison, value)) = comparison(condition, slot, own) else { continue };
            let bound = match comparison {
                Comparison::Gt | Comparison::Ge => &mut access.lower,
                Comparison::Lt | Comparison::Le => &mut access.upper,
                Comparison::Eq | Comparison::Ne => continue,
            };
            if bound.is_none() {
                *bound =
                    Some((value.clone(), matches!(comparison, Comparison::Ge | Comparison::Le)));
                used.push(at);
            }
        }
        break;
    }
    let direction = direction_for(source, index, &access.prefix, order);
    access.direction = direction.unwrap_or(Direction::Forward);
    let is_ordered = direction.is_some();
    (is_ordered || !used.is_empty()).then_some(Path { access, used, is_ordered, rows: 0.0 })
}

/// Reads a condition as `slot op value`, where the value is known before the scan starts.
fn comparison<'a>(condition: &'a Expr, slot: Slot, own: &Slots) -> Option<(Comparison, &'a Expr)> {
    let (Op::Compare(comparison), [left, right]) = (&condition.op, &condition.args[..]) else {
        return None;
    };
    [(left, *comparison, right), (right, comparison.flipped(), left)]
        .into_iter()
        .find(|(column, _, value)| column.as_slot() == Some(slot) && !value.reads_any(own))
        .map(|(_, comparison, value)| (comparison, value))
}

fn probe(condition: &Expr, slot: Slot, own: &Slots) -> Option<Probe> {
    match (&condition.op, &condition.args[..]) {
        (Op::IsNull, [column]) if column.as_slot() == Some(slot) => Some(Probe::Null),
        (Op::In { .. }, [column, list])
            if column.as_slot() == Some(slot) && !list.reads_any(own) =>
        {
            Some(Probe::Any(list.clone()))
        }
        _ => match comparison(condition, slot, own)? {
            (Comparison::Eq, value) => Some(Probe::Equal(value.clone())),
            _ => None,
        },
    }
}

/// Returns the direction in which an index yields `order`, if it does.
fn direction_for(
    source: &TableUse,
    index: &Index,
    prefix: &[Probe],
    order: &[SortKey],
) -> Option<Direction> {
    let is_fixed = |at: usize| matches!(prefix.get(at), Some(Probe::Equal(_) | Probe::Null));
    let (fixed, free): (Vec<_>, Vec<_>) =
        index.columns.iter().enumerate().partition(|(at, _)| is_fixed(*at));
    let mut free = free.into_iter().map(|(_, column)| column);
    let mut direction = None;
    for key in order {
        let position = source.position_of(key.expr.as_slot()?)?;
        if fixed.iter().any(|(_, column)| column.position() == Some(position)) {
            continue;
        }
        let column = free.next().filter(|column| column.position() == Some(position))?;
        let reversed = column.order.descending != key.order.descending;
        let nulls_agree = (column.order.nulls_first != key.order.nulls_first) == reversed;
        let wanted = if reversed { Direction::Backward } else { Direction::Forward };
        if !(nulls_agree || source.table.columns[position].not_null)
            || direction.replace(wanted).is_some_and(|earlier| earlier != wanted)
        {
            return None;
        }
    }
    (!order.is_empty()).then(|| direction.unwrap_or(Direction::Forward))
}
