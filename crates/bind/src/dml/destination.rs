//! What a statement writes to: a table, or a view that shows some rows of one.

use std::sync::Arc;
use tarn_catalog::Privileges;
use tarn_catalog::is_system_column;
use tarn_catalog::{RelationKind, TriggerEvent};

use pg_query::protobuf::OverridingKind;
use pg_query::{NodeEnum, protobuf as ast};
use tarn_catalog::{
    Attribute, CheckOption, Dependency, LAKE_WRITER_LOCK, Oid, Relation, RelationRef,
};
use tarn_mvcc::{LockMode, Wait};
use tarn_plan::{Expr, Plan, TableUse, Verb};
use tarn_types::{Result, bail, err};

use super::assign::{cannot_give, is_always_generated};
use super::instead_of::is_handled_by_triggers;
use crate::binder::{Binder, FromItem};
use crate::parse::required;
use crate::query::{alias_name, rename};

/// The relation that a write names, resolved down to its table.
pub(crate) struct Destination {
    /// The table at the bottom, or the first view that has INSTEAD OF triggers for `events`.
    pub source: TableUse,
    events: Vec<TriggerEvent>,
    /// The rows of such a view, unless the statement only inserts.
    view_rows: Option<Plan>,
    /// The columns that the statement can name, as expressions over the table's.
    pub relation: FromItem,
    named: RelationRef,
    /// The table, and then each view above it.
    pub levels: Vec<Level>,
    /// Innermost first.
    filters: Vec<ViewFilter>,
    /// The columns of views that have defaults, by position in the table, innermost first.
    defaults: Vec<(usize, Attribute)>,
}

pub(crate) struct Level {
    pub relation: Arc<Relation>,
    /// The role whose privileges on the relation count.
    pub role: Oid,
    /// For each of its columns, the one of the table that a write goes to.
    pub stored_in: Vec<Option<usize>>,
}

/// The WHERE clause of a view.
struct ViewFilter {
    view: String,
    condition: Expr,
    is_checked: bool,
    /// Whether a barrier view lies between this condition and the next.
    is_barrier: bool,
}

impl Destination {
    pub fn scan(&self) -> Plan {
        let rows = self.view_rows.clone().unwrap_or_else(|| Plan::scan(self.source.clone()));
        self.filters.iter().fold(rows, |plan, filter| {
            let conditions = vec![filter.condition.clone()];
            if filter.is_barrier { plan.secured(conditions) } else { plan.filter(conditions) }
        })
    }

    /// Puts the conditions of policies just above the table's scan, wherever that is in a plan.
    pub fn secure(&self, mut plan: &mut Plan, conditions: Vec<Expr>) {
        let first = self.source.first;
        while let Some(position) =
            plan.inputs.iter().position(|input| input.fills().contains(&first))
        {
            plan = &mut plan.inputs[position];
        }
        *plan = std::mem::replace(plan, Plan::unit()).secured(conditions);
    }

    /// The role whose privileges on the table count.
    pub fn accessor(&self) -> Oid {
        self.levels[0].role
    }

    /// ONLY means nothing before the name of a view.
    fn heed_only(&mut self, name: &ast::RangeVar) {
        self.source.has_partitions &= name.inh || self.levels.len() > 1;
    }

    pub fn conditions(&self) -> Vec<Expr> {
        self.filters.iter().map(|filter| filter.condition.clone()).collect()
    }

    pub fn checks(&self) -> Vec<(String, Expr)> {
        let checked = self.filters.iter().filter(|filter| filter.is_checked);
        checked.map(|filter| (filter.view.clone(), filter.condition.clone())).collect()
    }

    pub fn column(&self, position: usize) -> &Attribute {
        &self.source.table.columns[position]
    }

    /// Finds the column of the table that a write to a name goes to.
    pub fn position(&self, name: &str, verb: Verb) -> Result<usize> {
        let relation = self.named.name();
        let Some(column) = self.relation.columns.iter().find(|column| column.name == name) else {
            if verb == Verb::Update && is_system_column(name) {
                bail!(FEATURE_NOT_SUPPORTED, "cannot assign to system column \"{name}\"");
            }
            bail!(UNDEFINED_COLUMN, "column \"{name}\" of relation \"{relation}\" does not exist");
        };
        self.stored_in(&column.expr).ok_or_else(|| {
            err!(
                FEATURE_NOT_SUPPORTED,
                "cannot {} column \"{name}\" of view \"{relation}\"",
                phrase(verb)
            )
            .with_detail(
                "View columns that are not columns of their base relation are not updatable.",
            )
        })
    }

    pub fn stored_in(&self, value: &Expr) -> Option<usize> {
        let position = self.source.position_of(value.as_slot()?)?;
        let column = self.column(position);
        ((column.ty, column.typmod) == (value.ty, value.typmod)).then_some(position)
    }
}

impl Binder<'_> {
    pub fn destination(&mut self, name: &Option<ast::RangeVar>, verb: Verb) -> Result<Destination> {
        let event = match verb {
            Verb::Insert => TriggerEvent::Insert,
            Verb::Delete => TriggerEvent::Delete,
            _ => TriggerEvent::Update,
        };
        self.destination_for(name, verb, &[event])
    }

    pub(super) fn destination_for(
        &mut self,
        name: &Option<ast::RangeVar>,
        verb: Verb,
        events: &[TriggerEvent],
    ) -> Result<Destination> {
        let name = required(name)?;
        if self.transition_table(name).is_some() {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "relation \"{}\" cannot be the target of a modifying statement",
                name.relname
            );
        }
        let named = self.open(name, LockMode::RowExclusive)?;

        let mut destination =
            self.writable(named, alias_name(&name.alias, &name.relname), verb, events)?;
        destination.heed_only(name);
        if !destination.source.table.has_rows() && verb != Verb::Insert {
            destination.view_rows = Some(self.rows_of_view(&destination.source)?);
        }
        let table = &destination.source.table;
        if table.is_lake() && verb != Verb::Insert {
            self.env.catalog().lock_oid(table.oid, LAKE_WRITER_LOCK, Wait::Block)?;
            self.draft.tables.push((table.clone(), LAKE_WRITER_LOCK));
        }
        Ok(destination)
    }

    /// Returns the same destination with slots of its own.
    pub(crate) fn duplicate(&mut self, like: &Destination, alias: &str) -> Result<Destination> {
        let mut copy = self.writable(like.named.clone(), alias, Verb::Update, &like.events)?;
        copy.relation = self.readable(&copy)?;
        copy.relation.schema = None;
        Ok(copy)
    }

    fn writable(
        &mut self,
        named: RelationRef,
        alias: &str,
        verb: Verb,
        events: &[TriggerEvent],
    ) -> Result<Destination> {
        let name = named.name().to_owned();
        if let kind @ (RelationKind::Sequence | RelationKind::MaterializedView) = named.kind() {
            bail!(WRONG_OBJECT_TYPE, "cannot change {} \"{name}\"", kind.noun());
        }
        self.see_through(named, alias, LockMode::RowExclusive, events)?.ok_or_else(|| {
            err!(OBJECT_NOT_IN_PREREQUISITE_STATE, "cannot {} view \"{name}\"", phrase(verb))
                .with_detail(
                    "Only a view that selects rows from a single table or view, without grouping, \
                 DISTINCT, LIMIT, WITH or set operations, is updatable.",
                )
        })
    }

    /// Returns `None` for a view whose rows are not those of one table.
    pub fn see_through(
        &mut self,
        named: RelationRef,
        alias: &str,
        mode: LockMode,
        events: &[TriggerEvent],
    ) -> Result<Option<Destination>> {
        let view = match named.clone() {
            RelationRef::View(view) if !is_handled_by_triggers(&view, events)? => view,
            bottom => {
                let (source, relation) = match bottom {
                    RelationRef::View(view) => self.use_view(&view, mode, alias)?,
                    table => self.use_table(table.into_table()?, mode, alias)?,
                };
                return Ok(Some(Destination {
                    levels: vec![Level {
                        relation: source.table.clone(),
                        role: self.accessor(),
                        stored_in: (0..source.table.columns.len()).map(Some).collect(),
                    }],
                    source,
                    events: events.to_vec(),
                    view_rows: None,
                    relation,
                    named,
                    filters: Vec::new(),
                    defaults: Vec::new(),
                }));
            }
        };
        let inner = self.within_view(&view, |binder, select| {
            binder.in_scope(|binder| binder.simple_view(&view, select, mode, events))
        })?;
        let Some(mut inner) = inner else { return Ok(None) };
        let stored_in =
            inner.relation.columns.iter().map(|column| inner.stored_in(&column.expr)).collect();
        inner.levels.push(Level { relation: view.clone(), role: self.accessor(), stored_in });
        let relation = self.view_relation(&view, mode, alias, &inner.relation.columns)?;
        Ok(Some(Destination { relation, named, ..inner }))
    }

    /// Returns what a view selects from, with the view's own columns, condition and defaults.
    fn simple_view(
        &mut self,
        view: &Relation,
        select: &ast::SelectStmt,
        mode: LockMode,
        events: &[TriggerEvent],
    ) -> Result<Option<Destination>> {
        let is_simple = select.distinct_clause.is_empty()
            // A write has no use for the order, but a query that locks rows does.
            && (select.sort_clause.is_empty() || mode != LockMode::RowShare)
            && select.group_clause.is_empty()
            && select.having_clause.is_none()
            && select.with_clause.is_none()
            && select.limit_count.is_none()
            && select.limit_offset.is_none();
        let (true, [pg_query::Node { node: Some(NodeEnum::RangeVar(name)) }]) =
            (is_simple, &select.from_clause[..])
        else {
            return Ok(None);
        };
        let named = self.open(name, mode)?;
        if !matches!(named, RelationRef::Table(_) | RelationRef::View(_))
            || named.kind() == RelationKind::MaterializedView
            || !select.window_clause.is_empty()
        {
            return Ok(None);
        }
        let Some(mut inner) =
            self.see_through(named, alias_name(&name.alias, &name.relname), mode, events)?
        else {
            return Ok(None);
        };
        inner.heed_only(name);
        rename(&mut inner.relation, &name.alias)?;
        self.add_relation(inner.relation.clone())?;
        inner.relation.columns = self.targets(&select.target_list)?;
        let scope = self.scope();
        if !(scope.aggregates.is_empty() && scope.windows.is_empty() && scope.set_calls.is_empty())
        {
            return Ok(None);
        }
        for (position, column) in view.columns.iter().enumerate() {
            let value = self.output(inner.relation.columns[position].expr.take())?;
            let stored = inner.stored_in(&value).filter(|_| column.default.is_some());
            inner.defaults.extend(stored.map(|position| (position, column.clone())));
            inner.relation.columns[position].expr = value;
        }
        let check = view.check_option();
        inner
            .filters
            .iter_mut()
            .for_each(|filter| filter.is_checked |= check == Some(CheckOption::Cascaded));
        let filter = |condition| ViewFilter {
            view: view.name.clone(),
            condition,
            is_checked: check.is_some(),
            is_barrier: false,
        };
        inner.filters.extend(self.where_clause(&select.where_clause)?.map(filter));
        if let Some(last) = inner.filters.last_mut() {
            last.is_barrier |= view.is_barrier();
        }
        Ok(Some(inner))
    }

    /// A view's default counts as a value that the statement gives.
    pub(crate) fn default_of(
        &mut self,
        to: &Destination,
        position: usize,
        verb: Verb,
        overriding: OverridingKind,
    ) -> Result<Expr> {
        let column = to.column(position);
        let of_view = to.defaults.iter().rfind(|default| default.0 == position);
        match (of_view, column.identity_sequence(), overriding) {
            (None, ..) | (_, Some(_), OverridingKind::OverridingUserValue) => self.default(column),
            (Some((_, of_view)), Some(_), OverridingKind::OverridingSystemValue) => {
                self.default(of_view)
            }
            _ if is_always_generated(column) => Err(cannot_give(column, verb)),
            (Some((_, of_view)), ..) => self.default(of_view),
        }
    }

    pub(crate) fn note_written(&mut self, to: &Destination, position: usize, how: Privileges) {
        self.draft.written.push((to.source.column(position), how));
        if self.is_recording() {
            self.draft.depends_on.insert(Dependency::Column(to.source.table.oid, position));
        }
    }

    /// Returns the destination's columns as the statement may read them.
    pub(crate) fn readable(&mut self, to: &Destination) -> Result<FromItem> {
        let mut item = to.relation.clone();
        if let Some(Level { relation, role, .. }) = to.levels.last() {
            self.conceal_columns(*role, relation, &mut item)?;
        }
        Ok(item)
    }

    pub(crate) fn add_destination(&mut self, to: &Destination) -> Result<()> {
        self.readable(to).and_then(|item| self.add_relation(item))
    }
}

fn phrase(verb: Verb) -> &'static str {
    match verb {
        Verb::Insert => "insert into",
        Verb::Delete => "delete from",
        Verb::Merge => "merge into",
        Verb::Update | Verb::Select => "update",
    }
}
