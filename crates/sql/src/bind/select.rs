//! Binding SELECT, VALUES and set operations.

use std::sync::Arc;

use pg_query::protobuf::{self as ast, a_const::Val};
use pg_query::{Node, NodeEnum};
use tarn_types::{Result, Type, bail, err, key};

use super::locking::Locking;
use super::naming::column_name;
use super::scope::{Clause, Relation, Target};
use super::syntax::{child, contents, required, string};
use super::{Binder, Selected};
use crate::error::refuse;
use crate::expr::{Expr, Slot};
use crate::plan::{Expand, Limit, Plan, SetKind, SetOperation, Sort, SortKey, Step, Values};

const TARGETS_MAX: usize = 1664;

/// ORDER BY and DISTINCT, as positions in a list of targets that grows to hold their expressions.
struct Ordering {
    keys: Vec<(usize, key::Order)>,
    distinct: Option<Vec<usize>>,
    is_distinct_on: bool,
}

impl Binder<'_> {
    pub fn select(&mut self, select: &ast::SelectStmt) -> Result<Selected> {
        refuse([
            (select.with_clause.is_some(), "WITH"),
            (select.into_clause.is_some(), "SELECT INTO"),
            (!select.window_clause.is_empty(), "WINDOW"),
            (select.limit_option() == ast::LimitOption::WithTies, "FETCH FIRST .. WITH TIES"),
        ])?;
        self.in_scope(|binder| binder.select_in_scope(select))
    }

    fn select_in_scope(&mut self, select: &ast::SelectStmt) -> Result<Selected> {
        self.scope().locking =
            select.locking_clause.iter().map(Locking::read).collect::<Result<_>>()?;
        let matches_keys = !select.group_clause.is_empty() || !select.distinct_clause.is_empty();
        self.scope().subqueries = matches_keys.then(Vec::new);
        let (mut plan, mut targets, from_end) = self.rows(select)?;
        let (from, shown) = (self.scope().first_slot..from_end, targets.len());
        let lock = self.lock_step(&plan)?;

        let having = |node| self.in_clause(Clause::HAVING, |it| it.condition("HAVING", node));
        let mut having = select.having_clause.as_deref().map(having).transpose()?;
        let ordering = self.ordering(select, &mut targets)?;
        if select.larg.is_some() && targets.len() > shown {
            let error =
                err!(FEATURE_NOT_SUPPORTED, "invalid UNION/INTERSECT/EXCEPT ORDER BY clause");
            return Err(error.with_detail("Only result column names can be used."));
        }
        let keys =
            select.group_clause.iter().map(|node| self.group_key(node, &mut targets[..shown]));
        let keys: Vec<_> = keys.collect::<Result<_>>()?;
        let groups = [
            (!keys.is_empty(), "GROUP BY clause"),
            (having.is_some(), "HAVING clause"),
            (!self.scope().aggregates.is_empty(), "aggregate functions"),
        ];
        if let Some((_, what)) = groups.iter().find(|(is_used, _)| *is_used) {
            self.forbid_locking(what)?;
            let above = targets.iter_mut().map(|target| &mut target.expr).chain(&mut having);
            plan = self.group(plan, from, keys, above)?.filter(having.into_iter().collect());
        }
        plan = self.expand_sets(plan)?;
        plan = self.order(plan, &mut targets, ordering, lock.is_some());
        if let Some(lock) = lock {
            plan = plan.then(lock);
        }
        targets.truncate(shown);
        self.limit(select, plan, targets)
    }

    /// Binds all that comes before grouping. Also returns where the slots of FROM end.
    fn rows(&mut self, select: &ast::SelectStmt) -> Result<(Plan, Vec<Target>, Slot)> {
        let Selected { plan, targets } = if select.larg.is_some() {
            self.forbid_locking("UNION/INTERSECT/EXCEPT")?;
            self.set_operation(select)?
        } else if !select.values_lists.is_empty() {
            self.forbid_locking("VALUES")?;
            self.values(&select.values_lists)?
        } else {
            let plan = self.join_items(None, &select.from_clause)?;
            let from_end = self.next_slot();
            let targets = self.targets(&select.target_list)?;
            let condition = self.where_clause(&select.where_clause)?;
            return Ok((plan.filter(condition.into_iter().collect()), targets, from_end));
        };
        self.add_relation(Relation::new("", targets.clone()))?;
        Ok((plan, targets, self.next_slot()))
    }

    pub fn targets(&mut self, items: &[Node]) -> Result<Vec<Target>> {
        let mut targets = Vec::with_capacity(items.len());
        for item in items {
            let item = contents!(item, ResTarget)?;
            let node = child(&item.val)?;
            if let Some(columns) = self.star(node)? {
                targets.extend(columns);
            } else {
                let expr = self.expr(node)?;
                let name = if item.name.is_empty() { column_name(node) } else { &item.name };
                targets.push(Target { name: name.into(), expr });
            }
            check_target_count(targets.len())?;
        }
        Ok(targets)
    }

    /// Adds the step that runs the set-returning functions met so far.
    pub fn expand_sets(&mut self, plan: Plan) -> Result<Plan> {
        let calls = std::mem::take(&mut self.scope().set_calls);
        if calls.is_empty() {
            return Ok(plan);
        }
        self.forbid_locking("set-returning functions in the target list")?;
        Ok(plan.then(Step::Expand(Arc::new(Expand { calls, ordinality: None }))))
    }

    fn values(&mut self, lists: &[Node]) -> Result<Selected> {
        let row = |list| self.in_clause(Clause::plain("VALUES"), |binder| binder.exprs(list));
        let mut rows: Vec<_> = value_lists(lists)?.into_iter().map(row).collect::<Result<_>>()?;
        let (mut slots, mut targets) = (Vec::new(), Vec::new());
        for position in 0..rows[0].len() {
            let (ty, typmod) =
                self.unify("VALUES", rows.iter_mut().map(|row| &mut row[position]))?;
            slots.push(self.next_slot());
            targets.push(self.new_column(
                "*VALUES*",
                &format!("column{}", position + 1),
                ty,
                typmod,
            ));
        }
        Ok(Selected { plan: Plan::leaf(Step::Values(Arc::new(Values { slots, rows }))), targets })
    }

    fn set_operation(&mut self, select: &ast::SelectStmt) -> Result<Selected> {
        let (name, kind) = match select.op() {
            ast::SetOperation::SetopIntersect => ("INTERSECT", SetKind::Intersect),
            ast::SetOperation::SetopExcept => ("EXCEPT", SetKind::Except),
            _ => ("UNION", SetKind::Union),
        };
        let mut left = self.select(required(&select.larg)?)?;
        let mut right = self.select(required(&select.rarg)?)?;
        if left.targets.len() != right.targets.len() {
            bail!(SYNTAX_ERROR, "each {name} query must have the same number of columns");
        }
        let (mut slots, mut targets) = (Vec::new(), Vec::new());
        for (left, right) in left.targets.iter_mut().zip(&mut right.targets) {
            let (ty, typmod) = self.unify(name, [&mut left.expr, &mut right.expr])?;
            if !(select.all && kind == SetKind::Union) {
                require_equality(ty)?;
            }
            slots.push(self.next_slot());
            targets.push(self.new_column("", &left.name, ty, typmod));
        }
        // Duplicates leave the left side of EXCEPT first, so that one match removes them all.
        if !select.all && kind == SetKind::Except {
            let distinct = Some((0..slots.len()).collect());
            let ordering = Ordering { keys: Vec::new(), distinct, is_distinct_on: false };
            left.plan = self.order(left.plan, &mut left.targets, ordering, false);
        }
        let exprs =
            |targets: &[Target]| -> Vec<_> { targets.iter().map(|it| it.expr.clone()).collect() };
        let operation =
            SetOperation { kind, slots, outputs: [exprs(&left.targets), exprs(&right.targets)] };
        let mut plan = Plan {
            step: Step::SetOperation(Arc::new(operation)),
            inputs: vec![left.plan, right.plan],
        };
        if !select.all && kind != SetKind::Except {
            plan = plan.then(Step::Distinct(Arc::new(exprs(&targets))));
        }
        Ok(Selected { plan, targets })
    }

    fn ordering(
        &mut self,
        select: &ast::SelectStmt,
        targets: &mut Vec<Target>,
    ) -> Result<Ordering> {
        let shown = targets.len();
        let mut keys = Vec::new();
        for node in &select.sort_clause {
            let key = contents!(node, SortBy)?;
            let position = self.key_target(child(&key.node)?, targets, shown, "ORDER BY")?;
            keys.push((position, sort_order(key, targets[position].expr.ty)?));
        }
        let (distinct, is_distinct_on): (Vec<_>, _) = match &select.distinct_clause[..] {
            [] => return Ok(Ordering { keys, distinct: None, is_distinct_on: false }),
            [Node { node: None }] if targets.len() > shown => {
                bail!(
                    INVALID_COLUMN_REFERENCE,
                    "for SELECT DISTINCT, ORDER BY expressions must appear in select list"
                )
            }
            [Node { node: None }] => ((0..shown).collect(), false),
            on => {
                let on = on.iter().map(|node| self.key_target(node, targets, shown, "DISTINCT ON"));
                (on.collect::<Result<_>>()?, true)
            }
        };
        self.forbid_locking("DISTINCT clause")?;
        for &position in &distinct {
            targets[position].expr = self.known(targets[position].expr.take())?;
            require_equality(targets[position].expr.ty)?;
        }
        let leading: Vec<_> =
            keys.iter().map(|key| key.0).take_while(|it| distinct.contains(it)).collect();
        if leading.len() < keys.len() && !distinct.iter().all(|position| leading.contains(position))
        {
            bail!(
                INVALID_COLUMN_REFERENCE,
                "SELECT DISTINCT ON expressions must match initial ORDER BY expressions"
            );
        }
        Ok(Ordering { keys, distinct: Some(distinct), is_distinct_on })
    }

    /// Returns the position of the target that a key stands for, adding one if need be.
    fn key_target(
        &mut self,
        node: &Node,
        targets: &mut Vec<Target>,
        shown: usize,
        clause: &str,
    ) -> Result<usize> {
        let position = match find_target(node, &targets[..shown], clause)? {
            Some(position) => position,
            None => {
                let expr = self.expr(node)?;
                targets.iter().position(|target| target.expr == expr).unwrap_or_else(|| {
                    targets.push(Target { name: "key".into(), expr });
                    targets.len() - 1
                })
            }
        };
        check_target_count(targets.len())?;
        targets[position].expr = self.known(targets[position].expr.take())?;
        Ok(position)
    }

    fn order(
        &mut self,
        mut plan: Plan,
        targets: &mut [Target],
        ordering: Ordering,
        locks: bool,
    ) -> Plan {
        let Ordering { keys, distinct, is_distinct_on } = ordering;
        // A key is computed once. But a row that is locked may turn out to have changed, and then
        // its results must be computed afresh.
        let used = keys.iter().map(|key| key.0).chain(distinct.iter().flatten().copied());
        plan = self.precompute(plan, targets, used, |expr| !locks || expr.is_volatile());
        let expr = |position: usize| targets[position].expr.clone();
        let keys: Vec<_> =
            keys.into_iter().map(|(at, order)| SortKey { expr: expr(at), order }).collect();
        let sort = (!keys.is_empty())
            .then(|| Step::Sort(Arc::new(Sort { keys, carried: Vec::new(), limit: None })));
        let distinct =
            distinct.map(|on| Step::Distinct(Arc::new(on.into_iter().map(expr).collect())));
        let steps = if is_distinct_on { [sort, distinct] } else { [distinct, sort] };
        steps.into_iter().flatten().fold(plan, Plan::then)
    }

    /// Computes the chosen targets at this point in the plan, and makes them read the results.
    fn precompute(
        &mut self,
        plan: Plan,
        targets: &mut [Target],
        positions: impl Iterator<Item = usize>,
        is_chosen: impl Fn(&Expr) -> bool,
    ) -> Plan {
        let mut computed = Vec::new();
        for position in positions {
            let Target { name, expr } = &mut targets[position];
            if !expr.is_leaf() && is_chosen(expr) {
                computed.push(expr.move_to(self.new_slot("", name)));
            }
        }
        plan.compute(computed)
    }

    fn limit(
        &mut self,
        select: &ast::SelectStmt,
        mut plan: Plan,
        mut targets: Vec<Target>,
    ) -> Result<Selected> {
        let offset = self.row_count("OFFSET", &select.limit_offset)?;
        let count = self.row_count("LIMIT", &select.limit_count)?;
        if offset.is_some() {
            // The rows that are skipped have their effects too.
            let all = 0..targets.len();
            plan = self.precompute(plan, &mut targets, all, Expr::is_volatile);
        }
        if offset.is_some() || count.is_some() {
            plan = plan.then(Step::Limit(Arc::new(Limit { count, offset })));
        }
        Ok(Selected { plan, targets })
    }

    fn row_count(
        &mut self,
        clause: &'static str,
        node: &Option<Box<Node>>,
    ) -> Result<Option<Expr>> {
        let Some(node) = node else { return Ok(None) };
        let expr = self.in_clause(Clause::plain(clause), |binder| binder.expr(node))?;
        if expr.slots().any(|slot| slot >= self.scope().first_slot) {
            bail!(INVALID_COLUMN_REFERENCE, "argument of {clause} must not contain variables");
        }
        self.argument_of(clause, expr, Type::INT8).map(Some)
    }
}

/// Sort and group keys count too.
pub(super) fn check_target_count(count: usize) -> Result<()> {
    if count > TARGETS_MAX {
        bail!(TOO_MANY_COLUMNS, "target lists can have at most {TARGETS_MAX} entries");
    }
    Ok(())
}

/// Returns the rows of a VALUES list, which are all of one length.
pub(super) fn value_lists(lists: &[Node]) -> Result<Vec<&[Node]>> {
    let rows: Vec<_> =
        lists.iter().map(|list| Ok(&contents!(list, List)?.items[..])).collect::<Result<_>>()?;
    if rows.windows(2).any(|pair| pair[0].len() != pair[1].len()) {
        bail!(SYNTAX_ERROR, "VALUES lists must all be the same length");
    }
    Ok(rows)
}

pub(super) fn bare_name(node: &Node) -> Option<&str> {
    match &contents!(node, ColumnRef).ok()?.fields[..] {
        [name] => string(name).ok(),
        _ => None,
    }
}

/// Returns the result column that a key names, by its name or by its number.
pub(super) fn find_target(node: &Node, targets: &[Target], clause: &str) -> Result<Option<usize>> {
    if let Some(NodeEnum::AConst(constant)) = &node.node {
        let Some(Val::Ival(ast::Integer { ival: number })) = constant.val else {
            bail!(SYNTAX_ERROR, "non-integer constant in {clause}");
        };
        if !(1..=targets.len()).contains(&(number as usize)) {
            bail!(INVALID_COLUMN_REFERENCE, "{clause} position {number} is not in select list");
        }
        return Ok(Some(number as usize - 1));
    }
    let Some(name) = bare_name(node) else { return Ok(None) };
    let mut named = targets.iter().enumerate().filter(|(_, target)| target.name == name);
    match named.next() {
        Some((_, first)) if named.any(|(_, other)| other.expr != first.expr) => {
            bail!(AMBIGUOUS_COLUMN, "{clause} \"{name}\" is ambiguous")
        }
        found => Ok(found.map(|(position, _)| position)),
    }
}

pub(super) fn sort_order(key: &ast::SortBy, ty: Type) -> Result<key::Order> {
    refuse([(key.sortby_dir() == ast::SortByDir::SortbyUsing, "ORDER BY .. USING")])?;
    require_order(ty)?;
    Ok(key_order(key.sortby_dir(), key.sortby_nulls()))
}

pub(super) fn key_order(direction: ast::SortByDir, nulls: ast::SortByNulls) -> key::Order {
    let descending = direction == ast::SortByDir::SortbyDesc;
    let nulls_first = match nulls {
        ast::SortByNulls::SortbyNullsFirst => true,
        ast::SortByNulls::SortbyNullsLast => false,
        _ => descending,
    };
    key::Order { descending, nulls_first }
}

pub(super) fn require_order(ty: Type) -> Result<()> {
    if !ty.is_ordered() {
        bail!(UNDEFINED_FUNCTION, "could not identify an ordering operator for type {ty}");
    }
    Ok(())
}

pub(super) fn require_equality(ty: Type) -> Result<()> {
    if !ty.has_equality() {
        bail!(UNDEFINED_FUNCTION, "could not identify an equality operator for type {ty}");
    }
    Ok(())
}
