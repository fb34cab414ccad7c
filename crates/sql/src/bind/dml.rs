//! Binding INSERT, UPDATE and DELETE.

use std::collections::BTreeSet;
use std::sync::Arc;

use pg_query::protobuf as ast;
use pg_query::{Node, NodeEnum};
use tarn_mvcc::LockMode;
use tarn_types::{Error, Result, bail, err, key};

use super::from::alias_name;
use super::locking::recheck;
use super::scope::{Clause, Relation};
use super::select::value_lists;
use super::syntax::{child, contents, inner, location, required};
use super::{Binder, Selected};
use crate::catalog::{Dependency, Index, Table};
use crate::error::refuse;
use crate::expr::Expr;
use crate::plan::{
    Action, ConflictUpdate, Modify, OnConflict, Plan, Recheck, Step, SystemColumn, TableUse, Values,
};

impl Binder<'_> {
    pub fn insert(&mut self, insert: &ast::InsertStmt) -> Result<Selected> {
        let overriding = insert.r#override() > ast::OverridingKind::OverridingNotSet;
        refuse([(overriding, "OVERRIDING")])?;
        self.in_scope(|binder| {
            let (target, relation) = binder.target(&insert.relation)?;
            let (plan, values) = binder.insert_source(insert, &target.table)?;
            binder.add_relation(relation)?;
            let on_conflict =
                insert.on_conflict_clause.as_ref().map(|it| binder.on_conflict(it, &target.table));
            let action = Action::Insert(values, on_conflict.transpose()?);
            binder.modify(
                plan,
                Modify { target, action, recheck: Recheck::default() },
                &insert.returning_clause,
            )
        })
    }

    pub fn update(&mut self, update: &ast::UpdateStmt) -> Result<Selected> {
        self.in_scope(|binder| {
            let (target, plan) =
                binder.target_rows(&update.relation, &update.from_clause, &update.where_clause)?;
            let action = Action::Update(binder.assignments(&update.target_list, &target.table)?);
            let recheck = recheck(&plan);
            binder.modify(plan, Modify { target, action, recheck }, &update.returning_clause)
        })
    }

    pub fn delete(&mut self, delete: &ast::DeleteStmt) -> Result<Selected> {
        self.in_scope(|binder| {
            let (target, plan) =
                binder.target_rows(&delete.relation, &delete.using_clause, &delete.where_clause)?;
            let recheck = recheck(&plan);
            binder.modify(
                plan,
                Modify { target, action: Action::Delete, recheck },
                &delete.returning_clause,
            )
        })
    }

    pub fn target(&mut self, name: &Option<ast::RangeVar>) -> Result<(TableUse, Relation)> {
        let (name, mode) = (required(name)?, LockMode::RowExclusive);
        let table = self.context.catalog().open(&self.relation_name(name)?, mode);
        let table = table.map_err(|error| self.locate(error, name.location))?.into_table()?;
        self.use_table(table, mode, alias_name(&name.alias, &name.relname))
    }

    fn target_rows(
        &mut self,
        name: &Option<ast::RangeVar>,
        from: &[Node],
        condition: &Option<Box<Node>>,
    ) -> Result<(TableUse, Plan)> {
        let (target, relation) = self.target(name)?;
        self.add_relation(relation)?;
        let plan = self.join_items(Some(Plan::scan(target.clone())), from)?;
        Ok((target, plan.filter(self.where_clause(condition)?.into_iter().collect())))
    }

    fn modify(
        &mut self,
        input: Plan,
        modify: Modify,
        returning: &Option<ast::ReturningClause>,
    ) -> Result<Selected> {
        let mut targets = Vec::new();
        if let Some(returning) = returning {
            refuse([(!returning.options.is_empty(), "RETURNING WITH")])?;
            targets =
                self.in_clause(Clause::RETURNING, |binder| binder.targets(&returning.exprs))?;
        }
        Ok(Selected { plan: input.then(Step::Modify(Arc::new(modify))), targets })
    }

    /// Returns the rows to insert, and a value for every column of the table.
    fn insert_source(
        &mut self,
        insert: &ast::InsertStmt,
        table: &Table,
    ) -> Result<(Plan, Vec<Expr>)> {
        let names = insert.cols.iter().map(|node| assigned_column(node).map(|it| it.name.as_str()));
        let listed = column_list(table, &names.collect::<Result<Vec<_>>>()?)?;
        let positions = |given: usize| -> Result<&[usize]> {
            if given < listed.len() && !insert.cols.is_empty() {
                bail!(SYNTAX_ERROR, "INSERT has more target columns than expressions");
            }
            listed.get(..given).ok_or_else(|| {
                err!(SYNTAX_ERROR, "INSERT has more expressions than target columns")
            })
        };
        let (plan, given) =
            match insert.select_stmt.as_ref().map(|it| contents!(it, SelectStmt)).transpose()? {
                None => (Plan::unit(), Vec::new()),
                Some(select) if is_plain_values(select) => {
                    let lists = value_lists(&select.values_lists)?;
                    self.insert_values(&lists, table, positions(lists[0].len())?)?
                }
                Some(select) => {
                    let Selected { plan, targets } = self.select(select)?;
                    let columns = positions(targets.len())?.iter().zip(targets);
                    let given = columns.map(|(&at, target)| {
                        self.assignment(target.expr, &table.columns[at], "expression")
                    });
                    (plan, given.collect::<Result<_>>()?)
                }
            };
        self.depends_on
            .extend(listed[..given.len()].iter().map(|&at| Dependency::Column(table.oid, at)));
        Ok((plan, self.with_defaults(table, listed.into_iter().zip(given))?))
    }

    fn insert_values(
        &mut self,
        lists: &[&[Node]],
        table: &Table,
        positions: &[usize],
    ) -> Result<(Plan, Vec<Expr>)> {
        let clause = Clause { allows_sets: lists.len() == 1, ..Clause::plain("VALUES") };
        let mut defaults = vec![None; table.columns.len()];
        let mut rows = Vec::with_capacity(lists.len());
        for list in lists {
            let row = list.iter().zip(positions).map(|(node, &position)| {
                self.in_clause(clause, |binder| {
                    binder.stored_value(node, table, position, &mut defaults[position])
                })
            });
            rows.push(row.collect::<Result<Vec<_>>>()?);
        }
        if let [row] = &mut rows[..] {
            return Ok((self.expand_sets(Plan::unit())?, std::mem::take(row)));
        }
        let slots: Vec<_> = positions
            .iter()
            .map(|&at| self.new_slot("*VALUES*", &table.columns[at].name))
            .collect();
        let given = rows[0].iter().zip(&slots).map(|(expr, &slot)| expr.stored_in(slot)).collect();
        Ok((Plan::leaf(Step::Values(Arc::new(Values { slots, rows }))), given))
    }

    /// Binds a value for a column, which may be DEFAULT. `default` keeps that for the next time.
    fn stored_value(
        &mut self,
        node: &Node,
        table: &Table,
        position: usize,
        default: &mut Option<Expr>,
    ) -> Result<Expr> {
        let column = &table.columns[position];
        match (inner(node)?, default) {
            (NodeEnum::SetToDefault(_), Some(default)) => Ok(default.clone()),
            (NodeEnum::SetToDefault(_), default) => {
                Ok(default.insert(self.default(column)?).clone())
            }
            (inner, _) => {
                let expr = self.expr(node)?;
                self.assignment(expr, column, "expression")
                    .map_err(|it| self.locate(it, location(inner)))
            }
        }
    }

    /// Returns a value for every column: the one that is given, or else its default.
    pub fn with_defaults(
        &mut self,
        table: &Table,
        given: impl Iterator<Item = (usize, Expr)>,
    ) -> Result<Vec<Expr>> {
        let mut values = vec![None; table.columns.len()];
        given.for_each(|(position, expr)| values[position] = Some(expr));
        values
            .into_iter()
            .zip(&table.columns)
            .map(|(value, column)| value.map_or_else(|| self.default(column), Ok))
            .collect()
    }

    fn assignments(&mut self, items: &[Node], table: &Table) -> Result<Vec<(usize, Expr)>> {
        let mut assignments = Vec::<(usize, Expr)>::new();
        for item in items {
            let item = assigned_column(item)?;
            if SystemColumn::NAMED.iter().any(|(name, ..)| *name == item.name) {
                bail!(FEATURE_NOT_SUPPORTED, "cannot assign to system column \"{}\"", item.name);
            }
            let position =
                table.column(&item.name).map_err(|error| self.locate(error, item.location))?;
            if assignments.iter().any(|(earlier, _)| *earlier == position) {
                bail!(SYNTAX_ERROR, "multiple assignments to same column \"{}\"", item.name);
            }
            let node = assigned_value(child(&item.val)?)?;
            let value = self.in_clause(Clause::plain("UPDATE"), |it| {
                it.stored_value(node, table, position, &mut None)
            })?;
            self.depends_on.insert(Dependency::Column(table.oid, position));
            assignments.push((position, value));
        }
        Ok(assignments)
    }

    fn on_conflict(&mut self, clause: &ast::OnConflictClause, table: &Table) -> Result<OnConflict> {
        let updates = clause.action() == ast::OnConflictAction::OnconflictUpdate;
        let arbiters = match &clause.infer {
            Some(infer) => self.arbiters(infer, table)?,
            None if updates => bail!(
                SYNTAX_ERROR,
                "ON CONFLICT DO UPDATE requires inference specification or constraint name"
            ),
            None => unique_indexes(table, |_| true),
        };
        if !updates {
            return Ok(OnConflict { arbiters, update: None });
        }
        let excluded = self.next_slot();
        let relation = self.columns_of(table, "excluded");
        self.add_relation(relation)?;
        let assignments = self.assignments(&clause.target_list, table)?;
        let condition = self.where_clause(&clause.where_clause)?;
        self.scope().relations.pop();
        Ok(OnConflict {
            arbiters,
            update: Some(ConflictUpdate { excluded, assignments, condition }),
        })
    }

    fn arbiters(&mut self, infer: &ast::InferClause, table: &Table) -> Result<Vec<usize>> {
        if !infer.conname.is_empty() {
            let named =
                unique_indexes(table, |index| index.is_constraint() && index.name == infer.conname);
            if named.is_empty() {
                bail!(
                    UNDEFINED_OBJECT,
                    "constraint \"{}\" for table \"{}\" does not exist",
                    infer.conname,
                    table.name
                );
            }
            return Ok(named);
        }
        // The condition only picks among partial indexes, and any whole index satisfies it.
        self.where_clause(&infer.where_clause)?;
        let mut columns = BTreeSet::new();
        for element in &infer.index_elems {
            let (name, order) = self.index_column(element)?;
            if order != key::Order::ASCENDING {
                bail!(INVALID_COLUMN_REFERENCE, "ASC/DESC is not allowed in ON CONFLICT clause");
            }
            columns.insert(
                table
                    .find_column(&name)
                    .ok_or_else(|| err!(UNDEFINED_COLUMN, "column \"{name}\" does not exist"))?,
            );
        }
        let matching =
            unique_indexes(table, |index| index.positions().collect::<BTreeSet<_>>() == columns);
        if matching.is_empty() {
            bail!(
                INVALID_COLUMN_REFERENCE,
                "there is no unique or exclusion constraint matching the ON CONFLICT specification"
            );
        }
        Ok(matching)
    }
}

fn unique_indexes(table: &Table, is_wanted: impl Fn(&Index) -> bool) -> Vec<usize> {
    let indexes = table.indexes.iter().enumerate();
    indexes.filter(|(_, index)| index.is_unique() && is_wanted(index)).map(|(at, _)| at).collect()
}

/// Returns the positions of the columns in a list, or of all columns if it is empty.
pub(super) fn column_list(table: &Table, names: &[&str]) -> Result<Vec<usize>> {
    if names.is_empty() {
        return Ok(table.live_columns().map(|(position, _)| position).collect());
    }
    let mut positions = Vec::new();
    for name in names {
        let position = table.column(name)?;
        if positions.contains(&position) {
            bail!(DUPLICATE_COLUMN, "column \"{name}\" specified more than once");
        }
        positions.push(position);
    }
    Ok(positions)
}

fn is_plain_values(select: &ast::SelectStmt) -> bool {
    !select.values_lists.is_empty()
        && select.sort_clause.is_empty()
        && select.locking_clause.is_empty()
        && select.limit_count.is_none()
        && select.limit_offset.is_none()
        && select.with_clause.is_none()
}

fn assigned_column(node: &Node) -> Result<&ast::ResTarget> {
    let column = contents!(node, ResTarget)?;
    refuse([(!column.indirection.is_empty(), "assigning to a part of a column")])?;
    Ok(column)
}

/// Returns one column's value in `SET (a, b) = (x, y)`, or else the node itself.
fn assigned_value(node: &Node) -> Result<&Node> {
    let NodeEnum::MultiAssignRef(multiple) = inner(node)? else { return Ok(node) };
    match inner(child(&multiple.source)?)? {
        NodeEnum::RowExpr(row) if row.args.len() == multiple.ncolumns as usize => {
            Ok(&row.args[multiple.colno as usize - 1])
        }
        NodeEnum::RowExpr(_) => {
            bail!(SYNTAX_ERROR, "number of columns does not match number of values")
        }
        _ => Err(Error::unsupported("assigning several columns from a subquery")),
    }
}
