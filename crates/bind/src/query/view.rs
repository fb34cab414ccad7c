//! Binding views and sequences in FROM.

use std::sync::Arc;
use tarn_catalog::{PolicyCommand, StoredSql, TriggerEvent};
use tarn_plan::Derivation;

use pg_query::protobuf as ast;
use tarn_catalog::{
    Attribute, BuiltIns, Dependency, Intrinsic, Privileges, Relation, RelationBody, RelationRef,
};
use tarn_mvcc::LockMode;
use tarn_plan::{CachedScan, Callee, Expr, Op, Plan, Program, Step, Verb};
use tarn_types::{Result, Type, bail};

use super::from::alias_name;
use crate::binder::{Binder, FromItem, LockSource, Selected, Signature, TargetEntry};
use crate::env::BinderEnv;
use crate::parse::{count_tokens, malformed, parse};

/// A few views that each use the next one twice would otherwise fill the memory.
const RELATIONS_MAX: usize = 1 << 16;

/// Starts the definition that a cached view is shown with. A dump then restores it as cached in
/// Tarn, and as a plain view in PostgreSQL, which would refuse the option.
pub(crate) const CACHED_MARK: &str = "/* tarn: cached */";

/// Returns whether each column of a view can be written, if its rows are those of a table.
pub fn updatable_columns(env: &dyn BinderEnv, view: Arc<Relation>) -> Result<Option<Vec<bool>>> {
    columns_written_by(env, view, &[])
}

/// Returns whether new rows can reach a table through a view, or the triggers of a view beneath it.
pub fn takes_new_rows(env: &dyn BinderEnv, view: &Arc<Relation>) -> Result<bool> {
    let takes =
        |event| columns_written_by(env, view.clone(), &[event]).map(|columns| columns.is_some());
    Ok(takes(TriggerEvent::Insert)? || takes(TriggerEvent::Update)?)
}

fn columns_written_by(
    env: &dyn BinderEnv,
    view: Arc<Relation>,
    events: &[TriggerEvent],
) -> Result<Option<Vec<bool>>> {
    let mut signature = Signature::default().trusted();
    let view = RelationRef::View(view);
    let rows = Binder::new(env, "", &mut signature, None).see_through(
        view,
        "",
        LockMode::AccessShare,
        events,
    )?;
    Ok(rows.map(|rows| {
        rows.relation.columns.iter().map(|column| rows.stored_in(&column.expr).is_some()).collect()
    }))
}

/// Names what would keep a view from being cached.
pub fn view_impurity(env: &dyn BinderEnv, view: &Relation) -> Result<Option<String>> {
    Ok(Binder::new(env, "", &mut Signature::default().trusted(), None)
        .view_program(view)?
        .impurity())
}

impl Binder<'_> {
    /// Binds a use of a view or a sequence, which has been locked in `mode`.
    pub fn view_item(
        &mut self,
        table: &Arc<Relation>,
        name: &ast::RangeVar,
        mode: LockMode,
    ) -> Result<Plan> {
        let alias = alias_name(&name.alias, &name.relname);
        // FOR UPDATE locks the rows of the table beneath.
        if mode == LockMode::RowShare
            && let view @ RelationRef::View(_) = RelationRef::of(table.clone())
            && let Some(rows) = self.see_through(view, alias, mode, &[])?
        {
            let read = rows
                .relation
                .columns
                .iter()
                .map(|column| &column.expr)
                .cloned()
                .chain(rows.conditions());
            let read = read.flat_map(|expr| Vec::from_iter(expr.slots())).collect();
            self.require_through(&rows, Privileges::SELECT | Privileges::UPDATE, &read)?;
            let mut plan = rows.scan();
            if let Some(guarded) = self.guarded(&rows.source, rows.accessor())? {
                let commands = [PolicyCommand::Update, PolicyCommand::Select];
                rows.secure(&mut plan, self.policy_filter(&guarded, commands.into_iter())?);
            }
            let source = LockSource::table(rows.source).aliased(alias);
            return self.add_item(rows.relation, &name.alias, source).map(|()| plan);
        }
        let (Selected { plan, mut targets }, mut source) =
            self.under_locking(alias, |binder| match table.body {
                // The view records its own dependencies, so its query is not bound here.
                _ if binder.is_recording() || binder.mode.shows_query() => {
                    Ok(stand_in(table, |column| Expr::null(column.ty)))
                }
                RelationBody::Sequence(_) => Ok(stand_in(table, |column| {
                    sequence_column(binder.env.built_ins(), table, column)
                })),
                _ if table.is_cached() && mode == LockMode::AccessShare => {
                    binder.cached_view(table, alias)
                }
                _ => binder.view_query(table),
            })?;
        let plan = if table.is_barrier() { plan.secured(Vec::new()) } else { plan };
        let plan = self.with_own_slots(plan, alias, &mut targets);
        let relation = self.view_relation(table, mode, alias, &targets)?;
        if table.as_sequence().is_some() {
            source = LockSource::unlockable(alias, "a sequence");
        }
        self.add_item(relation, &name.alias, source)?;
        Ok(plan)
    }

    /// Names the values of a view's columns as the text knows them.
    pub fn view_relation(
        &mut self,
        view: &Arc<Relation>,
        mode: LockMode,
        alias: &str,
        values: &[TargetEntry],
    ) -> Result<FromItem> {
        self.draft.depends_on.insert(Dependency::Table(view.oid));
        self.draft.tables.push((view.clone(), mode));
        let target = |(name, at): (&String, usize)| TargetEntry {
            name: name.into(),
            expr: values[at].expr.clone(),
        };
        let today = view.columns.iter().map(|column| &column.name).zip(0..);
        let mut relation = FromItem::new(alias, today.map(target).collect());
        relation.row_type = Some(view.oid);
        relation.schema = (alias == view.name).then_some(view.schema);
        if let Some(layout) = self.layout(view)? {
            relation.keep_row(0.., Some(&layout));
            relation.columns =
                layout.columns.iter().map(|(at, name)| target((name, *at))).collect();
            relation.schema = (alias == layout.name).then_some(layout.schema.1);
        }
        Ok(relation)
    }

    /// Hands a view's query to `bind`.
    pub fn within_view<T>(
        &mut self,
        view: &Relation,
        bind: impl FnOnce(&mut Self, &ast::SelectStmt) -> Result<T>,
    ) -> Result<T> {
        let query = view.query().ok_or_else(malformed)?;
        if self.nesting.views.contains(&view.oid) {
            let name = &view.name;
            bail!(
                INVALID_OBJECT_DEFINITION,
                "infinite recursion detected in rules for relation \"{name}\""
            );
        }
        self.require_room_for(query)?;
        let statement = parse(&query.sql)?.pop().ok_or_else(malformed)?;
        let owner = self.env.auth().lender_of(view)?;
        let outer_owner = std::mem::replace(&mut self.nesting.view_owner, owner);
        self.nesting.views.push(view.oid);
        let bound = self.replaying(query, &statement, bind);
        self.nesting.views.pop();
        self.nesting.view_owner = outer_owner;
        bound
    }

    /// Counts a stored text that is about to become part of the statement.
    pub(super) fn require_room_for(&self, stored: &StoredSql) -> Result<()> {
        if self.draft.tables.len() > RELATIONS_MAX {
            bail!(STATEMENT_TOO_COMPLEX, "the views expand to more than {RELATIONS_MAX} relations");
        }
        self.count(count_tokens(&stored.sql).all * size_of::<Expr>() + stored.sql.len())
    }

    fn cached_view(&mut self, view: &Arc<Relation>, alias: &str) -> Result<Selected> {
        let first = self.draft.tables.len();
        let had_policies = std::mem::take(&mut self.draft.applies_policies);
        let program = self.view_program(view)?;
        let has_policies = self.draft.applies_policies;
        self.draft.applies_policies |= had_policies;
        // A view or a function beneath the cached view may have been replaced. And what policies
        // leave for one role must not serve another.
        if program.impurity().is_some() || has_policies {
            return self.view_query(view);
        }
        let slots: Vec<_> =
            view.columns.iter().map(|column| self.new_slot(alias, &column.name)).collect();
        let target = |(column, &slot): (&Attribute, _)| TargetEntry {
            name: column.name.as_str().into(),
            expr: Expr::column(slot, column),
        };
        let targets = view.columns.iter().zip(&slots).map(target).collect();
        let tables = self.draft.tables[first..].iter().map(|(table, _)| table);
        let scan = CachedScan::new(view, slots, program, tables)?;
        Ok(Selected { plan: Plan::leaf(Step::CachedScan(Arc::new(scan))), targets })
    }

    /// Binds and plans a view's query as a statement of its own.
    fn view_program(&mut self, view: &Relation) -> Result<Arc<Program>> {
        let mut signature =
            Signature { is_trusted: self.signature.is_trusted, ..Signature::default() };
        let mut binder = Binder::new(self.env, self.text, &mut signature, self.view);
        (binder.nesting.views, binder.draft.tables) =
            (self.nesting.views.clone(), std::mem::take(&mut self.draft.tables));
        binder.nesting.policies = self.nesting.policies.clone();
        let program = binder.view_query(view).and_then(|query| binder.finish(Verb::Select, query));
        self.draft.tables = binder.draft.tables;
        self.draft.partitions.append(&mut binder.draft.partitions);
        self.draft.applies_policies |= binder.draft.applies_policies;
        program
    }

    pub(crate) fn refresh_program(&mut self, view: &Relation) -> Result<Arc<Program>> {
        self.view_query(view).and_then(|query| self.finish(Verb::Select, query))
    }

    pub(crate) fn view_query(&mut self, view: &Relation) -> Result<Selected> {
        self.within_view(view, |binder, select| binder.view_select(view, select))
    }

    fn view_select(&mut self, view: &Relation, select: &ast::SelectStmt) -> Result<Selected> {
        let mut selected = self.select(select)?;
        for (at, target) in selected.targets.iter_mut().enumerate() {
            let expr = self.output(target.expr.take()).and_then(|expr| self.typed_row(expr))?;
            // A type may have changed between the reading of the view and that of its tables.
            let column = view.columns.get(at).filter(|column| column.ty.is_version_of(expr.ty));
            target.expr = match column {
                Some(column) => self.implicit(expr, column.ty)?,
                None => expr,
            };
        }
        // Only `tarn.as_of` can change the types, by reading another definition of its table.
        if !selected
            .targets
            .iter()
            .map(|target| target.expr.ty)
            .eq(view.columns.iter().map(|column| column.ty))
        {
            let name = &view.name;
            bail!(DATATYPE_MISMATCH, "the query of view \"{name}\" no longer returns its columns");
        }
        Ok(selected)
    }
}

/// Returns one row that has a relation's columns.
fn stand_in(table: &Relation, value: impl Fn(&Attribute) -> Expr) -> Selected {
    let target = |column: &Attribute| TargetEntry {
        name: column.name.as_str().into(),
        expr: Expr { typmod: column.typmod, declared: column.domain, ..value(column) }
            .collated(Derivation::of_column(column.ty, column.collation)),
    };
    Selected { plan: Plan::unit(), targets: table.columns.iter().map(target).collect() }
}

fn sequence_column(built_ins: &dyn BuiltIns, sequence: &Relation, column: &Attribute) -> Expr {
    let Some(function) = [Intrinsic::LastValue, Intrinsic::IsCalled]
        .map(|which| built_ins.intrinsic(which))
        .into_iter()
        .find(|function| function.name == column.name)
    else {
        return Expr::constant(0, column.ty);
    };
    let op = Op::Call(Callee::Session(function), [Type::REGCLASS].into());
    Expr::new(op, vec![Expr::constant(sequence.oid, Type::REGCLASS)], column.ty)
}
