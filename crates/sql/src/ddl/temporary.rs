//! The end of temporary objects: at a commit, with their session, or after a crash.
//!
//! Temporary objects are stored like any others, in a schema that belongs to one session.

use std::sync::Arc;

use tarn_catalog::{
    CatalogReader, Database, Dependency, Function, Oid, OnCommit, Persistence, TEMPORARY_ALIAS,
    UserType,
};
use tarn_mvcc::Pid;
use tarn_types::{Result, err};

use super::DdlExecutor;
use crate::cluster::{Cluster, Connection};
use crate::settings::Settings;
use crate::transaction::{Context, Participant, ParticipantKind};

/// Carries out ON COMMIT DROP and ON COMMIT DELETE ROWS.
#[derive(Default)]
pub(crate) struct OnCommitActions;

impl OnCommitActions {
    /// The table belongs to the session, so all the session's commits must look at it.
    pub fn list(connection: &Connection, table: Oid) {
        connection.on_commit.lock().push(table);
        connection
            .joins_each_commit
            .get_or_init(|| |context| _ = context.join::<OnCommitActions>());
    }
}

impl Participant for OnCommitActions {
    fn kind() -> ParticipantKind {
        ParticipantKind::TemporaryTables
    }

    fn before_commit(&self, context: &Arc<Context>) -> Result<()> {
        run_on_commit_actions(context)
    }
}

fn run_on_commit_actions(context: &Arc<Context>) -> Result<()> {
    let listed = context.connection.on_commit.lock().clone();
    // Only a transaction that has written can have made or filled a table.
    if listed.is_empty() || context.transaction.xid_if_assigned().is_none() {
        return Ok(());
    }
    let executor = DdlExecutor::new(context, &[]);
    let mut tables = Vec::new();
    for oid in listed {
        tables.extend(executor.catalog.table(oid)?);
    }
    // The list is pruned only if this transaction has changed no definitions, since its own DROP
    // may yet be undone.
    if !context.catalog_state.has_changed() {
        *context.connection.on_commit.lock() = tables.iter().map(|table| table.oid).collect();
    }
    let (dropped, emptied): (Vec<_>, Vec<_>) = tables
        .iter()
        .partition(|table| table.persistence == Persistence::Temporary(OnCommit::Drop));
    for table in emptied {
        let children = executor.children(table.oid)?;
        if let Some(child) = children
            .iter()
            .find(|child| child.persistence == Persistence::Temporary(OnCommit::PreserveRows))
        {
            return Err(err!(
                FEATURE_NOT_SUPPORTED,
                "unsupported ON COMMIT and foreign key combination"
            )
            .with_detail(format!(
                "Table \"{}\" references \"{}\", but they do not have the same ON COMMIT setting.",
                child.name, table.name
            )));
        }
        if !executor.is_empty(table)? {
            executor.empty(table.oid)?;
        }
    }
    let dropped: Vec<_> = dropped.iter().map(|table| Dependency::Table(table.oid)).collect();
    if dropped.is_empty() { Ok(()) } else { executor.drop_quietly(&dropped) }
}

/// Drops the temporary objects that a crash, or a backup, has left.
pub(crate) fn drop_leftovers(cluster: &Cluster) -> Result<()> {
    let view = cluster.0.engine.view();
    for database in CatalogReader::of_cluster(&view).databases()? {
        for schema in CatalogReader::of(&database, &view)
            .schemas()?
            .iter()
            .filter(|schema| schema.is_temporary())
        {
            if let Err(error) = drop_temporary_schema(cluster, &database, schema.oid) {
                tracing::warn!("temporary tables stay until the next start: {error}");
                // The schema is named after a pid, and a session with that pid would adopt it.
                let pid = schema.name.rsplit('_').next().and_then(|pid| pid.parse().ok());
                cluster.0.engine.skip_pids(Pid(pid.unwrap_or(0)));
            }
        }
    }
    Ok(())
}

/// Drops a session's temporary schema. This uses a backend of its own, since the session may have
/// been terminated.
pub(crate) fn drop_temporary_schema(
    cluster: &Cluster,
    database: &Database,
    schema: Oid,
) -> Result<()> {
    let backend = cluster.0.engine.backend();
    backend.enter(database.database_id());
    let connection =
        Connection::new(cluster.clone(), backend, database.clone(), Settings::new(&[])?);
    let context = Context::begin(&Arc::new(connection), None);
    context.transaction.claim_reserve();
    let dropped = DdlExecutor::new(&context, &[]).drop_objects(&[Dependency::Schema(schema)], true);
    dropped.and_then(|()| context.commit()).map(drop).inspect_err(|_| context.rollback())
}

impl DdlExecutor<'_> {
    pub(super) fn discard_temporary(self) -> Result<()> {
        match self.catalog.find_schema(TEMPORARY_ALIAS)? {
            Some(schema) => {
                self.context.require_writable("DISCARD TEMP")?;
                self.context.will_make_room();
                let stored = self.catalog.newest();
                let tables = stored
                    .dependents(schema)?
                    .into_iter()
                    .map(|table| Dependency::Table(table.oid));
                let (functions, types) = (stored.functions()?, stored.user_types()?);
                let edges = functions
                    .iter()
                    .flat_map(Function::edges)
                    .chain(types.iter().flat_map(UserType::edges));
                let others = edges.filter(|edge| edge.on == Dependency::Schema(schema));
                self.drop_quietly(&tables.chain(others.map(|edge| edge.object)).collect::<Vec<_>>())
            }
            None => Ok(()),
        }
    }
}
