//! Choosing how to read one table: in full, or through which index.

use crate::tree::{RowAccess, SystemColumn};
use std::sync::Arc;

use tarn_catalog::Index;
use tarn_mvcc::Direction;
use tarn_types::{Comparison, Result, Type, Value};

use super::Planner;
use super::condition::{comparison, conjuncts, implies};
use super::estimate::{FETCH_COST, PROBE_COST, sort_cost};
use super::rewrite::{Goal, Planned, lookup_key};
use crate::expr::{Callee, Expr, Op, Slots};
use crate::tree::{Estimate, IndexAccess, Plan, Probe, Scan, SortKey, Step, TableUse, When};

/// A smaller table is read through any index that helps. Plans are cached, and the table may not
/// stay small. A look-up also keeps SSI's read set small.
const LARGE_TABLE_ROWS: f64 = 1000.0;

/// A way to read a table through an index.
pub(super) struct IndexPath {
    pub access: IndexAccess,
    /// The conditions that narrow the scan, by position, each with whether it needs no other test.
    pub used: Vec<(usize, bool)>,
    is_ordered: bool,
}

/// An index, with an expression for each of its columns.
pub(super) struct IndexKeys<'a> {
    source: &'a TableUse,
    pub position: usize,
    pub index: &'a Index,
    pub keys: Vec<Expr>,
    /// The conditions that imply the index's predicate, as in [`IndexPath::used`].
    assumed: Vec<(usize, bool)>,
}

impl Planner<'_> {
    pub fn plan_scan(&self, scan: &Scan, mut conditions: Vec<Expr>, goal: Goal) -> Result<Planned> {
        self.hoist(&mut conditions);
        let source = &scan.source;
        let own = scan.source.slots().collect();
        let (mut conditions, mut gates): (Vec<_>, Vec<_>) =
            conditions.into_iter().partition(|condition| condition.reads_any(&own));
        conditions.sort_by_key(|condition| condition.subqueries().next().is_some());
        let (mut path, mut estimate) = self.best_path(source, &own, &conditions, goal)?;
        let mut rows = row_access(source, &own, &conditions);
        match &rows {
            Some(RowAccess::Between(..)) if path.is_some() => rows = None,
            Some(RowAccess::Between(..) | RowAccess::Union(_) | RowAccess::Inverted(_)) | None => {}
            Some(RowAccess::One(list) | RowAccess::Any(list)) => {
                let count = if list.ty == Type::TID { 1.0 } else { self.list_length(list)? };
                path = None;
                estimate = Estimate::new(count, count * PROBE_COST);
            }
        }
        if rows.is_none()
            && !path.as_ref().is_some_and(|path| path.access.is_single)
            && let Some(search) = self.best_search(scan, &own, &conditions)?
        {
            let is_ordered = path.as_ref().is_some_and(|path| path.is_ordered);
            let sorting =
                if goal.order.is_empty() { 0.0 } else { sort_cost(estimate.rows, goal.rows) };
            let other = match is_ordered || goal.order.is_empty() {
                true => estimate.cost * goal.fraction_of(estimate.rows),
                false => estimate.cost + sorting,
            };
            // As for one index, only statistics are a reason to read the whole table instead.
            let may_read_all = self.settings.enable_seqscan
                && self.table_rows(source)? >= LARGE_TABLE_ROWS
                && search.is_measured;
            if search.cost + sorting < other || (path.is_none() && !may_read_all) {
                path = None;
                rows = Some(search.rows);
                estimate.cost = search.cost;
            }
        }
        let is_ordered = path.as_ref().is_some_and(|path| path.is_ordered);
        let (index, used) = path.map_or((None, Vec::new()), |path| (Some(path.access), path.used));
        let rest =
            conditions.into_iter().enumerate().filter(|(at, _)| !used.contains(&(*at, true)));
        let mut filter: Vec<_> = rest.map(|(_, condition)| condition).collect();

        let mut searched = Vec::new();
        if filter.iter().any(|condition| lookup_key(condition, &own).is_some())
            && rows.is_none()
            && index.iter().flat_map(IndexAccess::exprs).all(|expr| expr.slots().next().is_none())
        {
            searched.append(&mut gates);
            searched.extend(filter.extract_if(.., |condition| !condition.reads_only(&own)));
            let fraction = self.fraction_of_all(&searched)?;
            estimate.rows = (estimate.rows / fraction).min(self.table_rows(source)?);
        }
        let scan =
            Scan { gate: Expr::all(gates), index, rows, filter: Expr::all(filter), ..scan.clone() };
        let plan = Plan { estimate, ..Plan::leaf(Step::Scan(Arc::new(scan))) };
        Ok(Planned { plan: self.search(plan, searched)?, is_ordered })
    }

    fn best_path(
        &self,
        source: &TableUse,
        own: &Slots,
        conditions: &[Expr],
        goal: Goal,
    ) -> Result<(Option<IndexPath>, Estimate)> {
        let mut paths = Vec::new();
        for keys in self.usable_indexes(source, conditions)? {
            match keys.path(own, conditions, goal.order) {
                Some(path) if path.access.is_single => {
                    return Ok((Some(path), Estimate { rows: 1.0, cost: PROBE_COST + FETCH_COST }));
                }
                path => paths.extend(path),
            }
        }
        let table_rows = self.table_rows(source)?;
        let rows = (table_rows * self.fraction_of_all(conditions)?).max(1.0);
        let total = |cost: f64, is_ordered: bool| match is_ordered || goal.order.is_empty() {
            true => cost * goal.fraction_of(rows),
            false => cost + sort_cost(rows, goal.rows),
        };
        let mut may_read_all = self.settings.enable_seqscan && table_rows >= LARGE_TABLE_ROWS;
        let mut best: Option<(f64, IndexPath, f64)> = None;
        // Of two paths that cost the same, the one that answers more conditions is the safer.
        paths.sort_by_key(|path| std::cmp::Reverse(path.used.len()));
        for path in paths {
            let used = || path.used.iter().map(|(at, _)| &conditions[*at]);
            // A guess is no reason to pass over an index.
            may_read_all &= used().all(|condition| self.is_measured(condition));
            let cost = self.path_cost(source, &path, conditions)?;
            let total = total(cost, path.is_ordered);
            if best.as_ref().is_none_or(|(least, ..)| total < *least) {
                best = Some((total, path, cost));
            }
        }
        best.take_if(|(least, ..)| may_read_all && total(table_rows, false) < *least);
        Ok(match best {
            Some((_, path, cost)) => (Some(path), Estimate { rows, cost }),
            None => (None, Estimate { rows, cost: table_rows }),
        })
    }

    pub(super) fn path_cost(
        &self,
        source: &TableUse,
        path: &IndexPath,
        conditions: &[Expr],
    ) -> Result<f64> {
        let mut probes = 1.0;
        for probe in &path.access.prefix {
            if let Probe::Any(list) = probe {
                probes *= self.list_length(list)?;
            }
        }
        let used = path.used.iter().map(|(at, _)| &conditions[*at]);
        let fetched = (self.table_rows(source)? * self.fraction_of_all(used)?).max(1.0);
        Ok(probes * PROBE_COST + fetched * FETCH_COST)
    }

    pub(super) fn usable_indexes<'a>(
        &self,
        source: &'a TableUse,
        conditions: &[Expr],
    ) -> Result<Vec<IndexKeys<'a>>> {
        let mut usable = Vec::new();
        for (position, index) in source.table.indexes.iter().enumerate() {
            if !self.settings.enable_indexscan
                || source.storage.indexes[position].is_none()
                || index.is_outdated()
            {
                continue;
            }
            let mut keys =
                IndexKeys { source, position, index, keys: Vec::new(), assumed: Vec::new() };
            if !index.is_computed() {
                let column = |at| Expr::slot(source.column(at), source.table.columns[at].ty, -1);
                keys.keys.extend(index.positions().map(column));
                usable.push(keys);
            } else if matches!(source.when, When::Now) {
                let table_exprs = self.env.table_exprs(&source.table)?;
                let index_exprs = table_exprs.indexes[position].over(source);
                // The same expression in the query would have other values than in the index.
                let may_differ = |expr: &Expr| expr.follows_formats() || expr.calls_sql();
                if !self.env.has_default_formats() && index_exprs.exprs().any(may_differ) {
                    continue;
                }
                keys.keys = index_exprs.keys;
                let terms = index_exprs.predicate.iter().flat_map(conjuncts);
                let proof = |term| {
                    let at = conditions.iter().position(|condition| implies(condition, &term))?;
                    Some((at, conditions[at] == term))
                };
                let assumed = terms.map(proof).collect::<Option<_>>();
                usable.extend(assumed.map(|assumed| IndexKeys { assumed, ..keys }));
            }
        }
        for IndexKeys { index, keys, .. } in &mut usable {
            for (key, column) in keys.iter_mut().zip(&index.columns) {
                if let Some(locale) = column.sort_locale() {
                    *key = key.take().sort_key(locale);
                }
            }
        }
        Ok(usable)
    }
}

impl IndexKeys<'_> {
    pub(super) fn path(
        &self,
        own: &Slots,
        conditions: &[Expr],
        order: &[SortKey],
    ) -> Option<IndexPath> {
        if self.index.is_inverted() {
            return None;
        }
        let index = self.position;
        let direction = Direction::Forward;
        let mut access = IndexAccess {
            index,
            prefix: Vec::new(),
            lower: None,
            upper: None,
            is_single: false,
            direction,
        };
        let mut used = self.assumed.clone();
        let is_list = |probe: &Probe| matches!(probe, Probe::Any(_));
        for key in &self.keys {
            // A second list would multiply the number of probes.
            let has_list = access.prefix.iter().any(is_list);
            let probes = (0..)
                .zip(conditions)
                .filter_map(|(at, condition)| Some((at, probe(condition, key, own)?)));
            let probes = probes.filter(|(_, (probe, _))| !(has_list && is_list(probe)));
            let Some((at, (probe, is_exact))) = probes.min_by_key(|(_, (probe, _))| is_list(probe))
            else {
                add_bounds(&mut access, &mut used, conditions, key, own);
                break;
            };
            access.prefix.push(probe);
            used.push((at, is_exact));
        }
        access.is_single = self.index.is_unique()
            && access.prefix.len() == self.index.columns.len()
            && access.prefix.iter().all(|probe| matches!(probe, Probe::Equal(_)));
        let direction = self.direction_for(&access.prefix, order);
        access.direction = direction.unwrap_or(Direction::Forward);
        let is_ordered = direction.is_some() || (access.is_single && !order.is_empty());
        (is_ordered || !used.is_empty()).then_some(IndexPath { access, used, is_ordered })
    }

    /// Returns the direction in which the index yields `order`, if it does.
    fn direction_for(&self, prefix: &[Probe], order: &[SortKey]) -> Option<Direction> {
        let is_fixed = |at: &usize| matches!(prefix.get(*at), Some(Probe::Equal(_) | Probe::Null));
        let (fixed, free): (Vec<_>, Vec<_>) = (0..self.keys.len()).partition(is_fixed);
        let mut free = free.into_iter();
        let mut direction = None;
        for key in order.iter().filter(|key| !fixed.iter().any(|&at| self.keys[at] == key.expr)) {
            let stored =
                self.index.columns[free.next().filter(|&at| self.keys[at] == key.expr)?].order;
            let reversed = stored.descending != key.order.descending;
            let nulls_agree = (stored.nulls_first != key.order.nulls_first) == reversed;
            let position = key.expr.as_slot().and_then(|slot| self.source.position_of(slot));
            let wanted = if reversed { Direction::Backward } else { Direction::Forward };
            if !(nulls_agree || position.is_some_and(|at| self.source.table.columns[at].not_null))
                || direction.replace(wanted).is_some_and(|earlier| earlier != wanted)
            {
                return None;
            }
        }
        (!order.is_empty()).then(|| direction.unwrap_or(Direction::Forward))
    }
}

/// Reads a condition as a probe on `key`. Also returns whether every row that the probe finds meets
/// the condition.
pub(super) fn probe(condition: &Expr, key: &Expr, own: &Slots) -> Option<(Probe, bool)> {
    // Identical texts have equal sort keys, and under a deterministic collation no others do.
    if let Some((value, locale)) = key.as_sort_key()
        && let Some((found, is_exact)) = probe(condition, value, own)
    {
        let is_exact = is_exact && (locale.is_deterministic() || matches!(found, Probe::Null));
        let found = match found {
            Probe::Equal(value) => Probe::Equal(value.sort_key(locale)),
            Probe::Any(list) => Probe::Any(list.sort_key(locale)),
            Probe::Null => Probe::Null,
        };
        return Some((found, is_exact));
    }
    let equal_to = |term| match comparison(term, key, own)? {
        (Comparison::Eq, value) => Some(value.clone()),
        _ => None,
    };
    let probe = match (&condition.op, &condition.args[..]) {
        (Op::IsNull, [value]) if value == key => Probe::Null,
        (Op::In { .. }, [value, list]) if value == key && !list.reads_any(own) => {
            Probe::Any(list.clone())
        }
        (Op::Or, arms) => {
            let values =
                arms.iter().map(|arm| arm.terms().find_map(equal_to).filter(Expr::is_leaf));
            let values = values.collect::<Option<_>>()?;
            let list = Expr::new(Op::Array { stacked: false }, values, Type::ANYARRAY);
            return Some((Probe::Any(list), arms.iter().all(|arm| arm.terms().count() == 1)));
        }
        (Op::Not, [value]) if value == key => Probe::Equal(Expr::constant(false, Type::BOOL)),
        _ if condition == key => Probe::Equal(Expr::constant(true, Type::BOOL)),
        _ => Probe::Equal(equal_to(condition)?),
    };
    Some((probe, true))
}

/// Reads the conditions on `ctid`.
fn row_access(source: &TableUse, own: &Slots, conditions: &[Expr]) -> Option<RowAccess> {
    let id = source.system(SystemColumn::RowId);
    conditions.iter().find(|condition| condition.slots().any(|slot| slot == id))?;
    let address = source.row_address();
    let bound = |wanted: [Comparison; 2]| {
        let mut tests =
            conditions.iter().filter_map(|condition| comparison(condition, &address, own));
        tests.find(|(test, _)| wanted.contains(test)).map(|(_, value)| value.clone())
    };
    match conditions.iter().find_map(|condition| probe(condition, &address, own)) {
        Some((Probe::Equal(value), _)) => Some(RowAccess::One(value)),
        Some((Probe::Any(list), _)) => Some(RowAccess::Any(list)),
        _ => {
            match (bound([Comparison::Gt, Comparison::Ge]), bound([Comparison::Lt, Comparison::Le]))
            {
                (None, None) => None,
                (lower, upper) => Some(RowAccess::Between(lower, upper)),
            }
        }
    }
}

fn add_bounds(
    access: &mut IndexAccess,
    used: &mut Vec<(usize, bool)>,
    conditions: &[Expr],
    key: &Expr,
    own: &Slots,
) {
    for (at, condition) in conditions.iter().enumerate() {
        let Some((comparison, value)) = comparison(condition, key, own) else { continue };
        let bound = match comparison {
            Comparison::Gt | Comparison::Ge => &mut access.lower,
            Comparison::Lt | Comparison::Le => &mut access.upper,
            Comparison::Eq | Comparison::Ne => continue,
        };
        if bound.is_none() {
            *bound = Some((value.clone(), matches!(comparison, Comparison::Ge | Comparison::Le)));
            used.push((at, true));
        }
    }
    if access.lower.is_none()
        && access.upper.is_none()
        && let Some((at, prefix)) = (0..)
            .zip(conditions)
            .find_map(|(at, condition)| Some((at, like_prefix(condition, key)?)))
    {
        // Text sorts by its bytes, and so by its code points.
        let mut after = prefix.to_owned();
        let next = after.pop().and_then(|last| (last..=char::MAX).nth(1));
        access.lower = Some((Expr::constant(prefix, Type::TEXT), true));
        access.upper =
            next.map(|letter| (Expr::constant(format!("{after}{letter}"), Type::TEXT), false));
        used.push((at, false));
    }
}

/// Returns the text that `key` must start with, if the condition is a LIKE that fixes any.
fn like_prefix<'a>(condition: &'a Expr, key: &Expr) -> Option<&'a str> {
    let (Op::Call(Callee::Builtin(function), types), [value, pattern]) =
        (&condition.op, &condition.args[..])
    else {
        return None;
    };
    let Value::Text(pattern) = pattern.as_const()? else { return None };
    let is_like = function.name == "~~"
        && function.locale.is_deterministic()
        && types[0] == Type::TEXT
        && value == key;
    pattern.split(['%', '_', '\\']).next().filter(|prefix| is_like && !prefix.is_empty())
}
