//! Binding SELECT and VALUES.

use crate::expr::common_declared;
use std::sync::Arc;
use tarn_types::Sensitivity;

use pg_query::protobuf::a_const::Val;
use pg_query::{Node, NodeEnum, protobuf as ast};
use tarn_plan::{Expr, Limit, Plan, Step, Values};
use tarn_types::{Result, Type, Value, bail, err, key};

use super::set_operation::has_own_clauses;
use crate::binder::{
    Binder, EnclosingClause, FromItem, Locking, Selected, TargetEntry, check_target_count,
};
use crate::expr::{OF_SUBQUERY, column_name, require_equality, require_order};
use crate::parse::{child, contents, refuse, string};

/// ORDER BY and DISTINCT, as positions in a list of targets that grows to hold their expressions.
struct SortAndDistinct {
    keys: Vec<(usize, key::Order)>,
    distinct: Option<Vec<usize>>,
    is_distinct_on: bool,
}

impl SortAndDistinct {
    fn used(&self) -> impl Iterator<Item = usize> {
        self.keys.iter().map(|key| key.0).chain(self.distinct.iter().flatten().copied())
    }
}

impl Binder<'_> {
    pub fn select(&mut self, select: &ast::SelectStmt) -> Result<Selected> {
        self.select_or_recursion(select, None)
    }

    /// `own_name` is the position of the WITH query that this is, if it can use its own name.
    pub fn select_or_recursion(
        &mut self,
        select: &ast::SelectStmt,
        own_name: Option<usize>,
    ) -> Result<Selected> {
        refuse([(select.into_clause.is_some(), "SELECT INTO")])?;
        let mut locking = std::mem::take(&mut self.nesting.inherited_locking);
        locking.retain(|_| select.values_lists.is_empty());
        for clause in &select.locking_clause {
            locking.push(Locking::read(clause)?);
        }
        let selected = self.with(&select.with_clause, |binder| {
            binder.in_scope(|binder| {
                binder.scope().locking = locking;
                binder.select_in_scope(select, own_name)
            })
        })?;
        self.note_columns(selected.targets.iter().map(|target| &target.expr));
        Ok(selected)
    }

    fn select_in_scope(
        &mut self,
        select: &ast::SelectStmt,
        own_name: Option<usize>,
    ) -> Result<Selected> {
        let matches_keys = !select.group_clause.is_empty() || !select.distinct_clause.is_empty();
        self.scope().subqueries = matches_keys.then(Vec::new);
        let Selected { mut plan, mut targets } = self.rows(select, own_name)?;
        let shown = targets.len();
        let is_plain = !self.scope().locking.is_empty() && !has_own_clauses(select);
        let lock = if is_plain { None } else { self.lock_step(&plan)? };

        let having = |node| {
            self.in_clause(EnclosingClause::HAVING, |binder| binder.condition("HAVING", node))
        };
        let mut having = select.having_clause.as_deref().map(having).transpose()?;
        let ordering = self.ordering(select, &mut targets)?;
        if select.larg.is_some() && targets.len() > shown {
            let error =
                err!(FEATURE_NOT_SUPPORTED, "invalid UNION/INTERSECT/EXCEPT ORDER BY clause");
            return Err(error.with_detail("Only result column names can be used."));
        }
        let group_by = self.group_by(select, &mut targets[..shown])?;
        let groups = [
            (!select.group_clause.is_empty(), "GROUP BY clause"),
            (having.is_some(), "HAVING clause"),
            (!self.scope().aggregates.is_empty(), "aggregate functions"),
            (!self.scope().groupings.is_empty(), "aggregate functions"),
        ];
        if let Some((_, what)) = groups.iter().find(|(is_used, _)| *is_used) {
            self.forbid_locking(what)?;
            let above = targets.iter_mut().map(|target| &mut target.expr).chain(&mut having);
            plan = self.group(plan, group_by, above)?.filter(having.into_iter().collect());
        }
        let sort_keys = |binder: &mut Self, targets: &[TargetEntry]| -> Result<Vec<_>> {
            ordering
                .keys
                .iter()
                .map(|(at, _)| binder.key_for(targets[*at].expr.clone(), Sensitivity::Order))
                .collect()
        };
        if !self.scope().windows.is_empty() {
            let keys = sort_keys(self, &targets)?;
            plan = self.add_windows(plan, keys);
        }
        // As in PostgreSQL, set-returning functions wait for a sort that does not need them.
        if ordering.keys.is_empty() || ordering.used().any(|at| self.reads_sets(&targets[at].expr))
        {
            plan = self.expand_sets(plan)?;
        }
        plan = self.order(plan, &mut targets, &ordering, lock.is_some())?;
        plan = self.expand_sets(lock.into_iter().fold(plan, Plan::then))?;
        let has_ties = select.limit_option() == ast::LimitOption::WithTies;
        let ties = if has_ties { sort_keys(self, &targets)? } else { Vec::new() };
        targets.truncate(shown);
        if is_plain {
            self.leave_locking();
        }
        self.limit(select, Selected { plan, targets }, ties)
    }

    /// Binds all that comes before grouping.
    fn rows(&mut self, select: &ast::SelectStmt, own_name: Option<usize>) -> Result<Selected> {
        let selected = if select.larg.is_some() {
            self.forbid_locking("UNION/INTERSECT/EXCEPT")?;
            match own_name.filter(|_| select.op() == ast::SetOperation::SetopUnion) {
                Some(position) => self.recursive_union(select, position)?,
                None => self.set_operation(select)?,
            }
        } else if !select.values_lists.is_empty() {
            self.forbid_locking("VALUES")?;
            self.values(&select.values_lists)?
        } else {
            let plan = self.in_clause(
                EnclosingClause::plain("FROM clause of their own query level"),
                |binder| binder.join_items(None, &select.from_clause),
            )?;
            self.window_clause(&select.window_clause)?;
            let targets = self.targets(&select.target_list)?;
            let condition = self.where_clause(&select.where_clause)?;
            return Ok(Selected { plan: plan.filter(condition.into_iter().collect()), targets });
        };
        self.add_relation(FromItem::new("", selected.targets.clone()))?;
        Ok(selected)
    }

    pub fn targets(&mut self, items: &[Node]) -> Result<Vec<TargetEntry>> {
        let mut targets = Vec::with_capacity(items.len());
        for item in items {
            let item = contents!(item, ResTarget)?;
            let node = child(&item.val)?;
            if let Some(columns) = self.star(node)? {
                targets.extend(columns);
            } else {
                let expr = self.expr(node)?;
                let name = if item.name.is_empty() { column_name(node) } else { &item.name };
                let place = self.place_in_shown_text(item.location).try_into().ok();
                if let Some((shown, place)) =
                    self.mode.shown().zip(place).filter(|_| item.name.is_empty())
                {
                    shown.unnamed_results.push((place, name.to_owned()));
                }
                let name = if name == OF_SUBQUERY { &self.nesting.subquery_name } else { name };
                targets.push(TargetEntry { name: name.into(), expr });
            }
            check_target_count(targets.len())?;
        }
        Ok(targets)
    }

    fn values(&mut self, lists: &[Node]) -> Result<Selected> {
        let row = |list: &Node| {
            let items = &contents!(list, List)?.items;
            self.in_clause(EnclosingClause::plain("VALUES"), |binder| binder.items(items))
        };
        let mut rows: Vec<_> = lists.iter().map(row).collect::<Result<_>>()?;
        check_same_length(rows.iter().map(Vec::len))?;
        let mut slots = Vec::new();
        let mut targets = Vec::new();
        for position in 0..rows[0].len() {
            let (ty, typmod) =
                self.unify("VALUES", rows.iter_mut().map(|row| &mut row[position]))?;
            let collation =
                self.common_collation(rows.iter().map(|row| &row[position]))?.as_column();
            let name = format!("column{}", position + 1);
            let slot = self.new_slot("*VALUES*", &name);
            let declared = common_declared(rows.iter().map(|row| &row[position]));
            slots.push(slot);
            targets.push(TargetEntry {
                name: name.into(),
                expr: Expr::slot(slot, ty, typmod).collated(collation).declared_as(declared),
            });
        }
        Ok(Selected { plan: Plan::leaf(Step::Values(Arc::new(Values { slots, rows }))), targets })
    }

    fn ordering(
        &mut self,
        select: &ast::SelectStmt,
        targets: &mut Vec<TargetEntry>,
    ) -> Result<SortAndDistinct> {
        let shown = targets.len();
        let mut keys = Vec::new();
        for node in &select.sort_clause {
            let key = contents!(node, SortBy)?;
            let position = self.key_target(child(&key.node)?, targets, shown, "ORDER BY")?;
            keys.push((position, self.sort_order(key, targets[position].expr.ty)?));
        }
        let (distinct, is_distinct_on): (Vec<_>, _) = match &select.distinct_clause[..] {
            [] => return Ok(SortAndDistinct { keys, distinct: None, is_distinct_on: false }),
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
        let leading: Vec<_> = keys
            .iter()
            .map(|key| key.0)
            .take_while(|position| distinct.contains(position))
            .collect();
        if leading.len() < keys.len() && !distinct.iter().all(|position| leading.contains(position))
        {
            bail!(
                INVALID_COLUMN_REFERENCE,
                "SELECT DISTINCT ON expressions must match initial ORDER BY expressions"
            );
        }
        Ok(SortAndDistinct { keys, distinct: Some(distinct), is_distinct_on })
    }

    /// Returns the position of the target that a key stands for, adding one if need be.
    fn key_target(
        &mut self,
        node: &Node,
        targets: &mut Vec<TargetEntry>,
        shown: usize,
        clause: &str,
    ) -> Result<usize> {
        let position = match find_target(node, &targets[..shown], clause)? {
            Some(position) => position,
            None => {
                let expr = self.expr(node)?;
                let is_same = |target: &TargetEntry| {
                    target.expr == expr
                        && target.expr.collation().named() == expr.collation().named()
                };
                targets.iter().position(is_same).unwrap_or_else(|| {
                    targets.push(TargetEntry { name: "key".into(), expr });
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
        targets: &mut [TargetEntry],
        ordering: &SortAndDistinct,
        locks: bool,
    ) -> Result<Plan> {
        // A key is computed once. But a row that is locked may turn out to have changed, and then
        // its results must be computed afresh.
        plan = self.precompute(plan, targets, ordering.used(), |expr| !locks || expr.is_volatile());
        let expr = |position: &usize| targets[*position].expr.clone();
        let keys = ordering.keys.iter().map(|(at, order)| self.sort_key(expr(at), *order));
        let keys = keys.collect::<Result<_>>()?;
        let distinct =
            ordering.distinct.as_ref().map(|on| self.equality_keys(on.iter().map(expr).collect()));
        Ok(match distinct.transpose()? {
            None => plan.sort(keys),
            Some(on) if ordering.is_distinct_on => plan.sort(keys).distinct(on),
            Some(on) => plan.distinct(on).sort(keys),
        })
    }

    /// Computes the chosen targets at this point in the plan, and makes them read the results.
    pub fn precompute(
        &mut self,
        plan: Plan,
        targets: &mut [TargetEntry],
        positions: impl Iterator<Item = usize>,
        is_chosen: impl Fn(&Expr) -> bool,
    ) -> Plan {
        let mut computed = Vec::new();
        for position in positions {
            let TargetEntry { name, expr } = &mut targets[position];
            if !expr.is_leaf() && is_chosen(expr) {
                computed.push(expr.move_to(self.new_slot("", name)));
            }
        }
        plan.compute(computed)
    }

    fn limit(
        &mut self,
        select: &ast::SelectStmt,
        Selected { mut plan, mut targets }: Selected,
        ties: Vec<Expr>,
    ) -> Result<Selected> {
        let offset = self.row_count("OFFSET", &select.limit_offset)?;
        let count = self.row_count("LIMIT", &select.limit_count)?;
        if !ties.is_empty() && count.as_ref().and_then(Expr::as_const).is_some_and(Value::is_null) {
            bail!(
                INVALID_ROW_COUNT_IN_LIMIT_CLAUSE,
                "row count cannot be null in FETCH FIRST ... WITH TIES clause"
            );
        }
        if offset.is_some() {
            // The rows that are skipped have their effects too.
            let all = 0..targets.len();
            plan = self.precompute(plan, &mut targets, all, Expr::is_volatile);
        }
        if offset.is_some() || count.is_some() {
            plan = plan.then(Step::Limit(Arc::new(Limit { count, offset, ties })));
        }
        Ok(Selected { plan, targets })
    }

    fn row_count(
        &mut self,
        clause: &'static str,
        node: &Option<Box<Node>>,
    ) -> Result<Option<Expr>> {
        let Some(node) = node else { return Ok(None) };
        let expr = self.without_variables(clause, node)?;
        self.argument_of(clause, expr, Type::INT8).map(Some)
    }

    /// Binds an argument that may read no column of this query.
    pub fn without_variables(&mut self, clause: &'static str, node: &Node) -> Result<Expr> {
        let expr = self.in_clause(EnclosingClause::plain(clause), |binder| binder.expr(node))?;
        if expr.slots().any(|slot| self.owner(slot).0 + 1 == self.scopes.len()) {
            bail!(INVALID_COLUMN_REFERENCE, "argument of {clause} must not contain variables");
        }
        Ok(expr)
    }

    pub fn sort_order(&self, key: &ast::SortBy, ty: Type) -> Result<key::Order> {
        require_order(ty)?;
        let operator = self.built_in_name(&key.use_op, |name| {
            err!(UNDEFINED_FUNCTION, "operator does not exist: {ty} {name} {ty}")
        })?;
        let direction = match operator.as_deref() {
            None => key.sortby_dir(),
            Some("<") => ast::SortByDir::SortbyAsc,
            Some(">") => ast::SortByDir::SortbyDesc,
            Some(other) => {
                bail!(WRONG_OBJECT_TYPE, "operator {other} is not a valid ordering operator")
            }
        };
        Ok(key_order(direction, key.sortby_nulls()))
    }
}

/// Returns the rows of a VALUES list, which are all of one length.
pub(crate) fn value_lists(lists: &[Node]) -> Result<Vec<&[Node]>> {
    let rows: Vec<_> =
        lists.iter().map(|list| Ok(&contents!(list, List)?.items[..])).collect::<Result<_>>()?;
    check_same_length(rows.iter().map(|row| row.len())).map(|()| rows)
}

fn check_same_length(mut lengths: impl Iterator<Item = usize>) -> Result<()> {
    let first = lengths.next();
    if lengths.any(|length| Some(length) != first) {
        bail!(SYNTAX_ERROR, "VALUES lists must all be the same length");
    }
    Ok(())
}

pub(crate) fn bare_name(node: &Node) -> Option<&str> {
    match &contents!(node, ColumnRef).ok()?.fields[..] {
        [name] => string(name).ok(),
        _ => None,
    }
}

/// Returns the result column that a key names, by its name or by its number.
pub(crate) fn find_target(
    node: &Node,
    targets: &[TargetEntry],
    clause: &str,
) -> Result<Option<usize>> {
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

pub(crate) fn key_order(direction: ast::SortByDir, nulls: ast::SortByNulls) -> key::Order {
    let descending = direction == ast::SortByDir::SortbyDesc;
    let nulls_first = match nulls {
        ast::SortByNulls::SortbyNullsFirst => true,
        ast::SortByNulls::SortbyNullsLast => false,
        _ => descending,
    };
    key::Order { descending, nulls_first }
}
