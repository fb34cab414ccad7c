//! Rebuilding, at start-up, the indexes whose keys an older build may have computed with other
//! Unicode tables, or with a session's formats in place of the
//! [default formats](tarn_plan::DefaultFormats).
//!
//! An index that calls a user's function is left for REINDEX, since that code could keep the server
//! from starting. Until then the index's keys follow the session, as they always have.

use std::sync::Arc;
use tarn_types::bail;

use tarn_catalog::{CatalogReader, Database, IntoSql, Oid};
use tarn_plan::Expr;
use tarn_types::Result;

use super::DdlExecutor;
use crate::cluster::{Cluster, Connection};
use crate::settings::Settings;
use crate::transaction::Context;

pub(crate) fn upgrade_indexes(cluster: &Cluster) -> Result<()> {
    let view = cluster.0.engine.view();
    for database in CatalogReader::of_cluster(&view).databases()? {
        // A damaged catalog fails whoever uses its database, and nobody else.
        for table in CatalogReader::of(&database, &view).tables().unwrap_or_default() {
            let indexes = table.indexes.iter().enumerate();
            for (position, index) in
                indexes.filter(|(_, index)| index.follows_session() || index.is_outdated())
            {
                if let Err(error) = upgrade(cluster, &database, table.oid, position) {
                    let index = &index.name;
                    let database = &database.name;
                    tracing::warn!("index {index} in database {database} needs a REINDEX: {error}");
                }
            }
        }
    }
    Ok(())
}

fn upgrade(cluster: &Cluster, database: &Database, table: Oid, position: usize) -> Result<()> {
    let backend = cluster.0.engine.backend();
    backend.enter(database.database_id());
    let connection =
        Connection::new(cluster.clone(), backend, database.clone(), Settings::new(&[])?);
    let context = Context::begin(&Arc::new(connection), None);
    let rebuilt = DdlExecutor::new(&context, &[]).rebuild_if_needed(table, position);
    rebuilt.inspect_err(|_| context.transaction.rollback())?;
    context.transaction.commit().sql().map(drop)
}

impl DdlExecutor<'_> {
    fn rebuild_if_needed(self, table: Oid, position: usize) -> Result<()> {
        let stored = self.catalog.table_for_update(table)?;
        let table_exprs = self.evaluator(&stored)?.table_exprs;
        let exprs = || table_exprs.indexes[position].exprs();
        match (stored.indexes[position].is_outdated(), exprs().any(Expr::calls_sql)) {
            (true, true) => {
                bail!(OBJECT_NOT_IN_PREREQUISITE_STATE, "the Unicode tables have changed")
            }
            (false, true) => return Ok(()),
            (false, false) if !exprs().any(Expr::follows_formats) => return Ok(()),
            _ => {}
        }
        self.edit_table(table, |table| self.rebuild(table, position))
    }
}
