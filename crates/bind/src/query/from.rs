//! Binding FROM: tables, subqueries, functions and joins.

use std::sync::Arc;
use tarn_catalog::RelationKind;

use pg_query::{Node, NodeEnum, protobuf as ast};
use tarn_catalog::{Dependency, Privileges, Relation, RelationRef, Storage};
use tarn_mvcc::LockMode;
use tarn_plan::{Expr, JoinKind, Label, Op, Plan, SystemColumn, TableUse, When, check_stack};
use tarn_types::{Error, Result, Type, bail};

use crate::binder::{Binder, EnclosingClause, FromItem, LockSource, Selected, TargetEntry};
use crate::parse::{child, contents, describe, inner, malformed, string, strings};

/// Planning joins takes time that grows faster than their number.
const FROM_ITEMS_MAX: usize = 1000;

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
                self.named_item(name).map_err(|error| self.locate(error, name.location))
            }
            NodeEnum::RangeSubselect(subquery) => self.subquery_item(subquery),
            NodeEnum::RangeFunction(function) => match self.table_call(function)? {
                Some(plan) => Ok(plan),
                None => self.function_item(function),
            },
            NodeEnum::JoinExpr(join) => self.join(join),
            NodeEnum::JsonTable(table) => self.json_table(table),
            NodeEnum::RangeTableSample(sample) => self.sampled_item(sample),
            other => Err(Error::unsupported(describe(other))),
        }
    }

    pub(super) fn named_item(&mut self, name: &ast::RangeVar) -> Result<Plan> {
        let alias = alias_name(&name.alias, &name.relname);
        if let Some((plan, relation)) = self.cte_scan(name, alias)? {
            let source = LockSource::skipped(alias, "a WITH query");
            return self.add_item(relation, &name.alias, source).map(|()| plan);
        }
        if let Some((plan, relation)) = self.transition_scan(name, alias) {
            let source = LockSource::skipped(alias, "a named tuplestore");
            return self.add_item(relation, &name.alias, source).map(|()| plan);
        }
        let is_locked = self.scope().locking.iter().any(|locking| locking.applies_to(alias));
        let mode = if is_locked { LockMode::RowShare } else { LockMode::AccessShare };
        let relation = self.open(name, mode)?;
        if relation.kind() == RelationKind::Composite {
            return Err(relation.wrong_kind(format!("cannot open relation \"{}\"", name.relname)));
        }
        let needed =
            if is_locked { Privileges::SELECT | Privileges::UPDATE } else { Privileges::SELECT };
        let definition = relation.definition().cloned();
        let role = self.accessor();
        let of_columns =
            definition.as_ref().map(|table| self.require_of(role, table, needed)).transpose()?;
        let plan = self.relation_item(relation, name, mode)?;
        if let Some(table) =
            definition.filter(|_| of_columns.is_some_and(|privileges| !privileges.is_empty()))
        {
            self.conceal_last_item(&table)?;
        }
        Ok(plan)
    }

    /// Conceals the columns that the reader of the item which has just been added may not see.
    pub(super) fn conceal_last_item(&mut self, table: &Arc<Relation>) -> Result<()> {
        let mut item = self.scope().relations.pop().ok_or_else(malformed)?;
        self.conceal_columns(self.accessor(), table, &mut item)?;
        self.scope().relations.push(item);
        Ok(())
    }

    fn relation_item(
        &mut self,
        relation: RelationRef,
        name: &ast::RangeVar,
        mode: LockMode,
    ) -> Result<Plan> {
        let alias = alias_name(&name.alias, &name.relname);
        let is_locked = mode == LockMode::RowShare;
        match relation {
            RelationRef::System(table) => self.system_item(table, name),
            RelationRef::View(table) | RelationRef::Sequence(table) => {
                self.view_item(&table, name, mode)
            }
            other if is_locked && other.kind() == RelationKind::MaterializedView => bail!(
                WRONG_OBJECT_TYPE,
                "cannot lock rows in materialized view \"{}\"",
                other.name()
            ),
            other => {
                let (mut source, relation) = self.use_table(other.into_rows()?, mode, alias)?;
                source.has_partitions &= name.inh;
                self.add_item(relation, &name.alias, LockSource::table(source.clone()))?;
                self.readable_rows(source, is_locked)
            }
        }
    }

    /// Gives slots to a table that has been locked in `mode`.
    pub fn use_table(
        &mut self,
        table: Arc<Relation>,
        mode: LockMode,
        alias: &str,
    ) -> Result<(TableUse, FromItem)> {
        let storage = match self.view {
            Some(view) => Storage::seen_by(view, &table, self.env.catalog())?,
            None => Storage::newest(&table),
        };
        self.draft.depends_on.insert(Dependency::Table(table.oid));
        self.draft.tables.push((table.clone(), mode));
        let (source, mut relation) = self.use_storage(table, storage, When::Now, alias);
        self.apply_layout(&source, &mut relation).map(|()| (source, relation))
    }

    pub fn use_storage(
        &mut self,
        table: Arc<Relation>,
        storage: Storage,
        when: When,
        alias: &str,
    ) -> (TableUse, FromItem) {
        let source = TableUse {
            table: table.clone(),
            storage,
            when,
            first: self.next_slot(),
            alias: alias.into(),
            has_partitions: table.is_partitioned(),
        };
        let mut relation = self.columns_of(&table, alias);
        relation.row_type = Some(table.oid);
        relation.schema = (alias == table.name).then_some(table.schema);
        self.draft.labels.resize(self.draft.labels.len() + SystemColumn::COUNT, Label::default());
        self.draft.labels[source.system(SystemColumn::RowId).0] =
            Label { relation: alias.into(), column: "ctid".into() };
        for (name, column, _) in SystemColumn::NAMED {
            self.draft.labels[source.system(column).0] =
                Label { relation: alias.into(), column: name.into() };
        }
        relation.system_columns = system_columns(&source);
        self.draft.uses.push(source.clone());
        (source, relation)
    }

    /// Gives a slot to each column of a table, dropped ones too.
    pub fn columns_of(&mut self, table: &Relation, alias: &str) -> FromItem {
        let columns = table.columns.iter().filter_map(|column| {
            let expr = Expr::column(self.new_slot(alias, &column.name), column);
            let target = TargetEntry { name: column.name.as_str().into(), expr };
            (!column.dropped).then_some(target)
        });
        FromItem::new(alias, columns.collect())
    }

    pub fn new_column(&mut self, relation: &str, name: &str, ty: Type, typmod: i32) -> TargetEntry {
        TargetEntry {
            name: name.into(),
            expr: Expr::slot(self.new_slot(relation, name), ty, typmod),
        }
    }

    pub fn add_item(
        &mut self,
        mut relation: FromItem,
        alias: &Option<ast::Alias>,
        source: LockSource,
    ) -> Result<()> {
        rename(&mut relation, alias)?;
        self.scope().sources.push(source);
        self.add_relation(relation)
    }

    fn subquery_item(&mut self, item: &ast::RangeSubselect) -> Result<Plan> {
        let alias = alias_name(&item.alias, "");
        let first_visible = if item.lateral { 0 } else { self.scope().relations.len() };
        let select = contents!(child(&item.subquery)?, SelectStmt)?;
        let (Selected { plan, mut targets }, source) = self
            .seeing_from(first_visible, |binder| {
                binder.under_locking(alias, |binder| binder.select(select))
            })?;
        for TargetEntry { expr, .. } in &mut targets {
            *expr = self.output(expr.take())?;
        }
        let plan = self.with_own_slots(plan, alias, &mut targets);
        self.add_item(FromItem::new(alias, targets), &item.alias, source)?;
        Ok(plan)
    }

    /// Gives each result of a subquery or a view a slot that it shares with nothing else. An outer
    /// join can then make it null, and so can a grouping set that leaves it out.
    pub fn with_own_slots(&mut self, plan: Plan, alias: &str, targets: &mut [TargetEntry]) -> Plan {
        let mut unclaimed = plan.fills();
        let mut computed = Vec::new();
        for TargetEntry { name, expr } in targets {
            if expr.as_slot().is_none_or(|slot| !unclaimed.remove(&slot)) {
                computed.push(expr.move_to(self.new_slot(alias, name)));
            }
        }
        plan.compute(computed)
    }

    fn join(&mut self, join: &ast::JoinExpr) -> Result<Plan> {
        let first = self.scope().relations.len();
        let first_source = self.scope().sources.len();
        let outer_rival = self.scope().first_rival;
        if join.alias.is_some() {
            self.scope().first_rival = first;
        }
        let mut left = self.item(child(&join.larg)?)?;
        let middle = self.scope().relations.len();
        let middle_source = self.scope().sources.len();
        let merges = join.is_natural || !join.using_clause.is_empty();
        let left_columns = if merges { self.scope().all_columns(first) } else { Vec::new() };
        let mut right = self.item(child(&join.rarg)?)?;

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

        if nulls_left {
            left = self.add_witnesses(left, first..middle);
        }
        if nulls_right {
            let end = self.scope().relations.len();
            right = self.add_witnesses(right, middle..end);
        }

        let mut condition = None;
        if merges {
            let right_columns = self.scope().all_columns(middle);
            let columns;
            (columns, condition) = self.merge_columns(join, left_columns, right_columns)?;
            self.scope().relations[first..]
                .iter_mut()
                .for_each(|relation| relation.needs_qualifier = true);
            if let Some(alias) = &join.join_using_alias {
                let merged = columns[..join.using_clause.len()].to_vec();
                let relation = FromItem::new(&alias.aliasname, merged);
                self.add_relation(FromItem { needs_qualifier: true, ..relation })?;
            }
            self.add_relation(FromItem::new("", columns))?;
        } else if let Some(on) = &join.quals {
            let bind = |binder: &mut Self| {
                binder.in_clause(EnclosingClause::plain("JOIN conditions"), |binder| {
                    binder.condition("JOIN/ON", on)
                })
            };
            condition = Some(self.seeing_from(first, bind)?);
        }
        if let Some(alias) = &join.alias {
            let mut relation = FromItem::new(&alias.aliasname, self.scope().all_columns(first));
            rename(&mut relation, &join.alias)?;
            self.scope().relations.truncate(first);
            self.scope().first_rival = outer_rival;
            self.add_relation(relation)?;
        }
        let (left, right) = if nulls_left && !nulls_right { (right, left) } else { (left, right) };
        Ok(left.join(right, kind, None, condition))
    }

    /// Gives each relation on the nullable side of a join a value that is null only if its row is.
    fn add_witnesses(&mut self, side: Plan, relations: std::ops::Range<usize>) -> Plan {
        let slot = self.next_slot();
        let present = Expr::constant(true, Type::BOOL);
        let forbidden: Vec<_> = self.draft.forbidden.iter().map(|&(slot, _)| slot).collect();
        let is_readable = |expr: &Expr| !expr.slots().any(|slot| forbidden.contains(&slot));
        let mut is_needed = false;
        for relation in &mut self.scope().relations[relations] {
            if relation.witness.is_none() && !relation.name.is_empty() {
                let table_oid =
                    relation.system_columns.last().filter(|column| column.name == "tableoid");
                let table_oid = table_oid.map(|column| column.expr.clone()).filter(is_readable);
                is_needed |= table_oid.is_none();
                relation.witness = table_oid.or(Some(present.stored_in(slot)));
            }
        }
        if is_needed { side.compute(vec![(self.new_slot("", "present"), present)]) } else { side }
    }

    /// Returns the columns and the condition of a join with USING or NATURAL.
    fn merge_columns(
        &mut self,
        join: &ast::JoinExpr,
        mut left: Vec<TargetEntry>,
        mut right: Vec<TargetEntry>,
    ) -> Result<(Vec<TargetEntry>, Option<Expr>)> {
        let mut names = strings(&join.using_clause)?;
        if join.is_natural {
            let shared =
                left.iter().filter(|column| right.iter().any(|other| other.name == column.name));
            names = shared.map(|column| column.name.to_string()).collect();
        }
        let mut merged = Vec::<TargetEntry>::new();
        let mut conditions = Vec::new();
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
                ast::JoinType::JoinFull => Expr::typed(Op::Coalesce, vec![left, right], ty, typmod),
                ast::JoinType::JoinRight => right,
                // Either side would do, so PostgreSQL takes one that needs no cast.
                ast::JoinType::JoinInner if types[0] != ty && types[1] == ty => right,
                _ => left,
            };
            merged.push(TargetEntry { name: name.into(), expr });
        }
        merged.extend(left.into_iter().chain(right));
        Ok((merged, Expr::all(conditions)))
    }
}

pub(super) fn system_columns(source: &TableUse) -> Vec<TargetEntry> {
    let address = TargetEntry { name: "ctid".into(), expr: source.row_address() };
    let named = SystemColumn::NAMED.map(|(name, column, ty)| TargetEntry {
        name: name.into(),
        expr: Expr::slot(source.system(column), ty, -1),
    });
    // A file does not say which transaction wrote a row.
    let exists = |column: &TargetEntry| !source.table.is_lake() || column.expr.ty == Type::OID;
    [address].into_iter().chain(named).filter(exists).collect()
}

fn take_column(columns: &mut Vec<TargetEntry>, name: &str, side: &str) -> Result<Expr> {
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

pub(crate) fn alias_name<'a>(alias: &'a Option<ast::Alias>, otherwise: &'a str) -> &'a str {
    alias.as_ref().map_or(otherwise, |alias| &alias.aliasname)
}

pub(crate) fn rename(relation: &mut FromItem, alias: &Option<ast::Alias>) -> Result<()> {
    let names = alias.as_ref().map_or(&[][..], |alias| &alias.colnames);
    let table = &relation.name;
    let available = relation.columns.len();
    let specified = names.len();
    if specified > available {
        bail!(
            INVALID_COLUMN_REFERENCE,
            "table \"{table}\" has {available} columns available but {specified} columns specified"
        );
    }
    if specified > 0 && relation.row_type.is_some() && relation.row.is_none() {
        relation.keep_row(0.., None);
    }
    for (column, name) in relation.columns.iter_mut().zip(names) {
        column.name = string(name)?.into();
    }
    Ok(())
}
