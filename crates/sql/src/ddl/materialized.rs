//! CREATE and REFRESH MATERIALIZED VIEW.

use super::table::load_query;
use std::sync::Arc;
use tarn_types::{Error, SqlState};

use tarn_bind::{NewRelation, Signature};
use tarn_catalog::{
    Attribute, IntoSql, Materialization, Name, Oid, Privileges, RelationBody, RelationKind,
    Requirement, StoredSql, no_relation_with_oid,
};
use tarn_mvcc::{LockMode, RowLock};
use tarn_types::{Result, bail, err};

use super::DdlExecutor;
use crate::exec::Running;
use crate::table::Writer;
use crate::transaction::Prepared;

impl DdlExecutor<'_> {
    pub(super) fn create_materialized_view(
        self,
        new: &NewRelation,
        columns: &[Attribute],
        query: &StoredSql,
        with_data: bool,
    ) -> Result<Option<u64>> {
        for object in &query.depends_on {
            if self.catalog.table(object.owner())?.is_some_and(|table| table.is_temporary()) {
                bail!(
                    FEATURE_NOT_SUPPORTED,
                    "materialized views must not use temporary tables or views"
                );
            }
        }
        self.catalog.require_user_types()?;
        let Some(mut view) = self.new_relation(new, RelationBody::Table)? else { return Ok(None) };
        view.materialization =
            Some(Materialization { query: query.clone(), is_populated: with_data });
        columns.iter().try_for_each(|column| view.push_column(column.clone()).map(drop))?;
        self.catalog.put_table(&view)?;
        with_data.then(|| self.fill(view.oid, false)).transpose()
    }

    pub(super) fn refresh(self, name: &Name, concurrently: bool, with_data: bool) -> Result<()> {
        let mode = if concurrently { LockMode::Exclusive } else { LockMode::AccessExclusive };
        let relation = self.open_relation(name, mode, Requirement::AnyOf(Privileges::MAINTAIN))?;
        let view = relation
            .require(RelationKind::MaterializedView)
            .map_err(|error| Error::new(SqlState::FEATURE_NOT_SUPPORTED, error.message.clone()))?;
        self.require_unused("REFRESH MATERIALIZED VIEW", view.oid, &view.name)?;
        if concurrently {
            if !with_data {
                bail!(
                    SYNTAX_ERROR,
                    "CONCURRENTLY and WITH NO DATA options cannot be used together"
                );
            }
            if view.is_unpopulated() {
                bail!(
                    FEATURE_NOT_SUPPORTED,
                    "CONCURRENTLY cannot be used when the materialized view is not populated"
                );
            }
            if !view.indexes.iter().any(|index| index.is_unique() && !index.is_computed()) {
                let error = err!(
                    OBJECT_NOT_IN_PREREQUISITE_STATE,
                    "cannot refresh materialized view \"{}\" concurrently",
                    self.catalog.qualified_name(view)?
                );
                return Err(error.with_hint("Create a unique index with no WHERE clause on one or more columns of the materialized view."));
            }
            return self.fill(view.oid, true).map(drop);
        }
        self.empty(view.oid)?;
        self.edit_table(view.oid, |view| {
            view.materialization.iter_mut().for_each(|state| state.is_populated = with_data);
            Ok(())
        })?;
        with_data.then(|| self.fill(view.oid, false)).transpose().map(drop)
    }

    /// Adds the query's rows, as the view's owner. `replaces` first deletes the present rows, which
    /// other snapshots go on reading.
    fn fill(self, oid: Oid, replaces: bool) -> Result<u64> {
        let context = self.context;
        let view = self.catalog.table(oid)?.ok_or_else(|| no_relation_with_oid(oid))?;
        context
            .as_maintainer(view.access.owner, || {
                if replaces {
                    // Above Read Committed, a refresh since the snapshot is a conflict.
                    let snapshot = context.transaction.view(true).sql()?;
                    let mut writer = Writer::new(context.clone(), snapshot, view.clone())?;
                    let all = view.live_columns().map(|(position, _)| position);
                    self.scan_rows(
                        &context.transaction.newest_view(),
                        &view,
                        all,
                        |row, values| {
                            writer.lock(row, RowLock::Update)?;
                            writer.delete(row, values).map(|()| None::<()>)
                        },
                    )?;
                    writer.finish()?;
                }
                let statement = tarn_bind::parse("SELECT")?.remove(0);
                let prepared =
                    Prepared::new(context, statement, Signature::of_refresh(view.clone()))?;
                let running = Running::new(prepared.start(
                    &prepared.last_bound(),
                    context,
                    Vec::new(),
                    None,
                )?);
                let writer = Writer::new(
                    context.clone(),
                    context.transaction.view(true).sql()?,
                    Arc::clone(&view),
                )?;
                load_query(writer, running)
            })
            .map_err(|mut error| {
                error.position = None;
                error
            })
    }
}
