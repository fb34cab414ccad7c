//! Binding GROUP BY: above the grouping step, only its keys and aggregates have values.

use std::ops::Range;
use std::sync::Arc;

use pg_query::{Node, NodeEnum};
use tarn_types::{Error, Result, bail};

use super::Binder;
use super::scope::{Clause, Target};
use super::select::{bare_name, check_target_count, find_target, require_equality};
use crate::error::check_stack;
use crate::expr::{Expr, Op, Slot, Slots};
use crate::plan::{Aggregate, Plan, Step};

struct Grouping {
    /// The slots of the FROM clause.
    from: Range<Slot>,
    keys: Vec<(Slot, Expr)>,
}

impl Binder<'_> {
    /// Adds the grouping step, and rewrites the expressions `above` it to read its slots.
    pub fn group<'e>(
        &mut self,
        plan: Plan,
        from: Range<Slot>,
        keys: Vec<Expr>,
        above: impl Iterator<Item = &'e mut Expr>,
    ) -> Result<Plan> {
        let mut grouping = Grouping { from, keys: Vec::new() };
        for key in keys {
            if !grouping.keys.iter().any(|(_, known)| *known == key) {
                let own_slot = key.as_slot().filter(|slot| grouping.from.contains(slot));
                grouping.keys.push((own_slot.unwrap_or_else(|| self.new_slot("", "key")), key));
                check_target_count(grouping.keys.len())?;
            }
        }
        let mut set_calls = std::mem::take(&mut self.scope().set_calls);
        for expr in above {
            self.regroup(expr, &mut grouping, false)?;
        }
        for (call, _) in &mut set_calls {
            self.regroup(call, &mut grouping, false)?;
        }
        self.scope().set_calls = set_calls;
        let calls = std::mem::take(&mut self.scope().aggregates);
        Ok(plan.then(Step::Aggregate(Arc::new(Aggregate { keys: grouping.keys, calls }))))
    }

    pub fn group_key(&mut self, node: &Node, targets: &mut [Target]) -> Result<Expr> {
        if let Some(NodeEnum::GroupingSet(_)) = node.node {
            return Err(Error::unsupported("GROUPING SETS, ROLLUP or CUBE"));
        }
        // Unlike in ORDER BY, a column of FROM wins over a result column of the same name.
        let is_input =
            bare_name(node).map(|name| self.scope().column(name)).transpose()?.flatten().is_some();
        let target = if is_input { None } else { find_target(node, targets, "GROUP BY")? };
        let key = match target {
            Some(position) => {
                targets[position].expr = self.known(targets[position].expr.take())?;
                targets[position].expr.clone()
            }
            None => {
                let key = self.in_clause(Clause::plain("GROUP BY"), |binder| binder.expr(node))?;
                self.known(key)?
            }
        };
        let scope = self.scope();
        if key.reads_any(&scope.aggregates.iter().map(|(slot, _)| *slot).collect()) {
            bail!(GROUPING_ERROR, "aggregate functions are not allowed in GROUP BY");
        }
        if key.reads_any(&scope.set_calls.iter().flat_map(|(_, slots)| slots).copied().collect()) {
            return Err(Error::unsupported("a set-returning function in GROUP BY"));
        }
        require_equality(key.ty)?;
        Ok(key)
    }

    fn regroup(
        &mut self,
        expr: &mut Expr,
        grouping: &mut Grouping,
        in_subquery: bool,
    ) -> Result<()> {
        check_stack()?;
        self.context.check()?;
        if let Some((slot, _)) = grouping.keys.iter().find(|(_, key)| key == expr) {
            if expr.as_const().is_none() {
                *expr = expr.stored_in(*slot);
            }
            return Ok(());
        }
        let Some(slot) = expr.as_slot().filter(|slot| grouping.from.contains(slot)) else {
            let in_subquery = matches!(expr.op, Op::Subquery { .. });
            return expr
                .args
                .iter_mut()
                .try_for_each(|arg| self.regroup(arg, grouping, in_subquery));
        };
        if self.follows_from_primary_key(slot, grouping) {
            grouping.keys.push((slot, expr.clone()));
            return Ok(());
        }
        let label = &self.labels[slot.0];
        let column = format!("{}.{}", label.relation, label.column);
        if in_subquery {
            bail!(GROUPING_ERROR, "subquery uses ungrouped column \"{column}\" from outer query");
        }
        bail!(
            GROUPING_ERROR,
            "column \"{column}\" must appear in the GROUP BY clause or be used in an aggregate function"
        )
    }

    fn follows_from_primary_key(&mut self, slot: Slot, grouping: &Grouping) -> bool {
        let grouped: Slots = grouping.keys.iter().filter_map(|(_, key)| key.as_slot()).collect();
        let mut tables = self.scope().sources.iter().filter_map(|source| source.as_table());
        tables.find(|source| source.slots().any(|own| own == slot)).is_some_and(|source| {
            let is_grouped = |position| grouped.contains(&source.column(position));
            source.table.primary_key().is_some_and(|key| key.positions().all(is_grouped))
        })
    }
}
