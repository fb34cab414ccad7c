//! Binding FROM: tables, subqueries, functions and joins.

use std::borrow::Cow;
use std::sync::Arc;

use pg_query::protobuf as ast;
use pg_query::{Node, NodeEnum};
use tarn_mvcc::LockMode;
use tarn_types::{Error, Result, Type, bail};

use super::locking::Source;
use super::naming::column_name;
use super::scope::{Clause, Relation, Target};
use super::syntax::{child, contents, describe, inner, malformed, string, strings};
use super::{Binder, Selected};
use crate::builtin::SessionFunction;
use crate::catalog::{self, Dependency, Table};
use crate::error::{check_stack, refuse};
use crate::expr::{Callee, Expr, Op, Slot};
use crate::history::When;
use crate::plan::{Expand, JoinKind, Label, Plan, Step, SystemColumn, TableUse};
use crate::table::Storage;

/// Planning joins takes time that grows much faster than their number.
const FROM_ITEMS_MAX: usize = 128;

impl Binder<'_> {
    /// Joins the items of a FROM list to `plan`, if there is one.
    pub fn join_items(&mut self, mut plan: Option<Plan>, items: &[Node]) -> Result<Plan> {
        for item in items {
            let right = self.item(item)?;
            plan = Some(match plan {
                Some(left) => left.join(right, JoinKind::Inner, None, None),
                None => right,
            });
        }
        Ok(plan.unwrap_or_else(Plan::unit))
    }

    fn item(&mut self, item: &Node) -> Result<Plan> {
        check_stack()?;
        if self.scope().sources.len() >= FROM_ITEMS_MAX {
            bail!(STATEMENT_TOO_COMPLEX, "a FROM clause can have at most {FROM_ITEMS_MAX} items");
        }
        match inner(item)? {
            NodeEnum::RangeVar(name) => {
                self.named_item(name).map_err(|it| self.locate(it, name.location))
            }
            NodeEnum::RangeSubselect(subquery) => self.subquery_item(subquery),
            NodeEnum::RangeFunction(function) => match self.past_item(function)? {
                Some(plan) => Ok(plan),
                None => self.function_item(function),
            },
            NodeEnum::JoinExpr(join) => self.join(join),
            NodeEnum::RangeTableSample(_) => Err(Error::unsupported("TABLESAMPLE")),
            other => Err(Error::unsupported(describe(other))),
        }
    }

    fn named_item(&mut self, name: &ast::RangeVar) -> Result<Plan> {
        let alias = alias_name(&name.alias, &name.relname);
        let is_locked = self.scope().locking.iter().any(|locking| locking.applies_to(alias));
        let mode = if is_locked { LockMode::RowShare } else { LockMode::AccessShare };
        match self.context.catalog().open(&self.relation_name(name)?, mode)? {
            catalog::Relation::System(table) => {
                let first = self.next_slot();
                let columns =
                    table.columns.iter().map(|&(name, ty)| self.new_column(alias, name, ty, -1));
                let mut relation = Relation::new(alias, columns.collect());
                relation.schema = name.alias.is_none().then_some(table.schema);
                self.add_item(
                    relation,
                    &name.alias,
                    Source::unlockable(alias, "a system catalog"),
                )?;
                Ok(Plan::leaf(Step::System { table, first }))
            }
            other => {
                let (source, relation) = self.use_table(other.into_table()?, mode, alias)?;
                self.add_item(relation, &name.alias, Source::table(source.clone()))?;
                Ok(Plan::scan(source))
            }
        }
    }

    /// Gives slots to a table that has been locked in `mode`.
    pub fn use_table(
        &mut self,
        table: Arc<Table>,
        mode: LockMode,
        alias: &str,
    ) -> Result<(TableUse, Relation)> {
        let storage = match self.view {
            Some(view) => Storage::seen_by(view, &table, self.context)?,
            None => Storage::newest(&table),
        };
        self.depends_on.insert(Dependency::Table(table.oid));
        self.tables.push((table.clone(), mode));
        Ok(self.use_storage(table, storage, When::Now, alias))
    }

    pub fn use_storage(
        &mut self,
        table: Arc<Table>,
        storage: Storage,
        when: When,
        alias: &str,
    ) -> (TableUse, Relation) {
        let source = TableUse {
            table: table.clone(),
            storage,
            when,
            first: self.next_slot(),
            alias: alias.into(),
        };
        let mut relation = self.columns_of(&table, alias);
        relation.schema = (alias == table.name).then_some(table.schema);
        self.labels.resize(self.labels.len() + SystemColumn::COUNT, Label::default());
        for (name, column, ty) in SystemColumn::NAMED {
            let slot = source.system(column);
            self.labels[slot.0] = Label { relation: alias.into(), column: name.into() };
            relation
                .system_columns
                .push(Target { name: name.into(), expr: Expr::slot(slot, ty, -1) });
        }
        self.uses.push(source.clone());
        (source, relation)
    }

    /// Gives a slot to each column of a table, dropped ones too.
    pub fn columns_of(&mut self, table: &Table, alias: &str) -> Relation {
        let columns = table.columns.iter().filter_map(|column| {
            let target = self.new_column(alias, &column.name, column.ty, column.typmod);
            (!column.dropped).then_some(target)
        });
        Relation::new(alias, columns.collect())
    }

    pub fn new_column(&mut self, relation: &str, name: &str, ty: Type, typmod: i32) -> Target {
        Target { name: name.into(), expr: Expr::slot(self.new_slot(relation, name), ty, typmod) }
    }

    pub fn add_item(
        &mut self,
        mut relation: Relation,
        alias: &Option<ast::Alias>,
        source: Source,
    ) -> Result<()> {
        rename(&mut relation, alias)?;
        self.scope().sources.push(source);
        self.add_relation(relation)
    }

    fn subquery_item(&mut self, item: &ast::RangeSubselect) -> Result<Plan> {
        let (first_slot, alias) = (self.next_slot(), alias_name(&item.alias, ""));
        let first_visible = if item.lateral { 0 } else { self.scope().relations.len() };
        let select = contents!(child(&item.subquery)?, SelectStmt)?;
        let Selected { plan, mut targets } =
            self.seeing_from(first_visible, |binder| binder.select(select))?;
        // Each result needs a slot of the subquery's own, which an outer join can make null.
        let mut computed = Vec::new();
        for Target { name, expr } in &mut targets {
            *expr = self.known(expr.take())?;
            if expr.as_slot().is_none_or(|slot| slot < first_slot) {
                computed.push(expr.move_to(self.new_slot(alias, name)));
            }
        }
        self.add_item(
            Relation::new(alias, targets),
            &item.alias,
            Source::unlockable(alias, "a subquery"),
        )?;
        Ok(plan.compute(computed))
    }

    fn function_item(&mut self, item: &ast::RangeFunction) -> Result<Plan> {
        let mut nodes = Vec::new();
        for function in &item.functions {
            let [call, columns] = &contents!(function, List)?.items[..] else {
                return Err(malformed());
            };
            refuse([(
                columns.node.is_some() || !item.coldeflist.is_empty(),
                "a column definition list",
            )])?;
            nodes.extend(split_unnest(call));
        }
        let alias = alias_name(&item.alias, column_name(nodes.first().ok_or_else(malformed)?));
        let (mut calls, mut columns) = (Vec::new(), Vec::new());
        for node in &nodes {
            let call =
                self.in_clause(Clause::plain("functions in FROM"), |binder| match inner(node)? {
                    NodeEnum::FuncCall(call) => {
                        binder.bare_call(call).map_err(|it| binder.locate(it, call.location))
                    }
                    _ => binder.expr(node),
                })?;
            let results = match &call.op {
                Op::Call(Callee::Sql(function), _) => function.results.clone(),
                Op::Call(Callee::Session(SessionFunction { table: Some(table), .. }), _) => {
                    table.columns.iter().map(|&(name, ty)| (name.to_owned(), ty)).collect()
                }
                _ => vec![(String::new(), call.ty)],
            };
            let (first, plain) =
                (self.next_slot(), if nodes.len() == 1 { alias } else { column_name(node) });
            for (name, ty) in &results {
                columns.push(self.new_column(
                    alias,
                    if name.is_empty() { plain } else { name },
                    *ty,
                    -1,
                ));
            }
            calls.push((call, (first.0..self.next_slot().0).map(Slot).collect()));
        }
        let ordinality = item.ordinality.then(|| self.next_slot());
        columns
            .extend(item.ordinality.then(|| self.new_column(alias, "ordinality", Type::INT8, -1)));
        self.add_item(Relation::new(alias, columns), &item.alias, Source::function(alias))?;
        Ok(Plan::unit().then(Step::Expand(Arc::new(Expand { calls, ordinality }))))
    }

    fn join(&mut self, join: &ast::JoinExpr) -> Result<Plan> {
        refuse([(join.join_using_alias.is_some(), "an alias for JOIN .. USING")])?;
        let (first, first_source) = (self.scope().relations.len(), self.scope().sources.len());
        let left = self.item(child(&join.larg)?)?;
        let (middle, middle_source) = (self.scope().relations.len(), self.scope().sources.len());
        let merges = join.is_natural || !join.using_clause.is_empty();
        let left_columns = if merges { self.scope().all_columns(first) } else { Vec::new() };
        let right = self.item(child(&join.rarg)?)?;

        let (kind, nulls_left, nulls_right) = match join.jointype() {
            ast::JoinType::JoinLeft => (JoinKind::Left, false, true),
            ast::JoinType::JoinRight => (JoinKind::Left, true, false),
            ast::JoinType::JoinFull => (JoinKind::Full, true, true),
            _ => (JoinKind::Inner, false, false),
        };
        if nulls_left && !right.outer_slots().is_disjoint(&left.fills()) {
            bail!(
                INVALID_COLUMN_REFERENCE,
                "the combining JOIN type must be INNER or LEFT for a LATERAL reference"
            );
        }
        for (position, source) in self.scope().sources.iter_mut().enumerate().skip(first_source) {
            source.is_nullable |= if position < middle_source { nulls_left } else { nulls_right };
        }

        let mut condition = None;
        if merges {
            let right_columns = self.scope().all_columns(middle);
            let columns;
            (columns, condition) = self.merge_columns(join, left_columns, right_columns)?;
            self.scope().relations[first..].iter_mut().for_each(|it| it.needs_qualifier = true);
            self.add_relation(Relation::new("", columns))?;
        } else if let Some(on) = &join.quals {
            let bind = |it: &mut Self| {
                it.in_clause(Clause::plain("JOIN conditions"), |it| it.condition("JOIN/ON", on))
            };
            condition = Some(self.seeing_from(first, bind)?);
        }
        if let Some(alias) = &join.alias {
            let mut relation = Relation::new(&alias.aliasname, self.scope().all_columns(first));
            rename(&mut relation, &join.alias)?;
            self.scope().relations.truncate(first);
            self.add_relation(relation)?;
        }
        let (left, right) = if nulls_left && !nulls_right { (right, left) } else { (left, right) };
        Ok(left.join(right, kind, None, condition))
    }

    /// Returns the columns and the condition of a join with USING or NATURAL.
    fn merge_columns(
        &mut self,
        join: &ast::JoinExpr,
        mut left: Vec<Target>,
        mut right: Vec<Target>,
    ) -> Result<(Vec<Target>, Option<Expr>)> {
        let mut names = strings(&join.using_clause)?;
        if join.is_natural {
            let shared =
                left.iter().filter(|column| right.iter().any(|other| other.name == column.name));
            names = shared.map(|column| column.name.to_string()).collect();
        }
        let (mut merged, mut conditions) = (Vec::<Target>::new(), Vec::new());
        for name in names {
            if merged.iter().any(|column| column.name == name) {
                bail!(
                    DUPLICATE_COLUMN,
                    "column name \"{name}\" appears more than once in USING clause"
                );
            }
            let mut pair =
                [take_column(&mut left, &name, "left")?, take_column(&mut right, &name, "right")?];
            conditions.push(self.operator("=", pair.to_vec())?);
            let types = [pair[0].ty, pair[1].ty];
            let (ty, typmod) = self.unify("JOIN/USING", &mut pair)?;
            let [left, right] = pair;
            let expr = match join.jointype() {
                ast::JoinType::JoinFull => {
                    Expr { op: Op::Coalesce, args: vec![left, right], ty, typmod }
                }
                ast::JoinType::JoinRight => right,
                // Either side would do, so PostgreSQL takes one that needs no cast.
                ast::JoinType::JoinInner if types[0] != ty && types[1] == ty => right,
                _ => left,
            };
            merged.push(Target { name: name.into(), expr });
        }
        merged.extend(left.into_iter().chain(right));
        Ok((merged, Expr::all(conditions)))
    }
}

/// In FROM, `unnest(a, b)` is short for `unnest(a)` and `unnest(b)` side by side.
fn split_unnest(node: &Node) -> Vec<Cow<'_, Node>> {
    match &node.node {
        Some(NodeEnum::FuncCall(call)) if call.args.len() > 1 && column_name(node) == "unnest" => {
            let bare = ast::FuncCall { args: Vec::new(), ..(**call).clone() };
            let calls = call
                .args
                .iter()
                .map(|arg| ast::FuncCall { args: vec![arg.clone()], ..bare.clone() });
            calls
                .map(|call| Cow::Owned(Node { node: Some(NodeEnum::FuncCall(Box::new(call))) }))
                .collect()
        }
        _ => vec![Cow::Borrowed(node)],
    }
}

fn take_column(columns: &mut Vec<Target>, name: &str, side: &str) -> Result<Expr> {
    let mut found = columns.extract_if(.., |column| column.name == name);
    match (found.next(), found.next()) {
        (Some(column), None) => Ok(column.expr),
        (None, _) => bail!(
            UNDEFINED_COLUMN,
            "column \"{name}\" specified in USING clause does not exist in {side} table"
        ),
        _ => bail!(
            AMBIGUOUS_COLUMN,
            "common column name \"{name}\" appears more than once in {side} table"
        ),
    }
}

pub(super) fn alias_name<'a>(alias: &'a Option<ast::Alias>, otherwise: &'a str) -> &'a str {
    alias.as_ref().map_or(otherwise, |alias| &alias.aliasname)
}

fn rename(relation: &mut Relation, alias: &Option<ast::Alias>) -> Result<()> {
    let names = alias.as_ref().map_or(&[][..], |alias| &alias.colnames);
    let (table, available, specified) = (&relation.name, relation.columns.len(), names.len());
    if specified > available {
        bail!(
            INVALID_COLUMN_REFERENCE,
            "table \"{table}\" has {available} columns available but {specified} columns specified"
        );
    }
    for (column, name) in relation.columns.iter_mut().zip(names) {
        column.name = string(name)?.into();
    }
    Ok(())
}
