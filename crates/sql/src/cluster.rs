//! An open data folder, with all its databases and connections.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use tarn_mvcc::{Engine, LockMode, LockTag, Mode, OsDisk, Pid, Transaction, Wait};
use tarn_types::{Result, Severity, bail, err};

use crate::Session;
use crate::cache::CacheUses;
use crate::catalog::{self, Database, Stored};
use crate::connection::Connection;
use crate::error::IntoSql;
use crate::export::Exports;
use crate::lake::{Lake, OpenLake};
use crate::sequence::Sequences;
use crate::settings::Settings;

/// The only role, until there are others.
pub(crate) const ROLE: &str = "postgres";

#[derive(Clone, Debug)]
pub struct Options {
    /// The memory budget in bytes.
    pub memory: usize,
    pub lake: Option<OpenLake>,
}

impl Options {
    pub const MEMORY_MIN: usize = 16 << 20;
}

impl Default for Options {
    fn default() -> Self {
        Options { memory: tarn_mvcc::Options::default().memory, lake: None }
    }
}

/// A handle to an open data folder. Dropping the last handle and session closes it.
#[derive(Clone)]
pub struct Cluster(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub engine: Arc<Engine>,
    pub lake: Option<Box<dyn Lake>>,
    pub connections: Mutex<BTreeMap<Pid, Arc<Connection>>>,
    pub exports: Exports,
    pub sequences: Sequences,
    pub cache_uses: CacheUses,
}

impl Drop for Shared {
    fn drop(&mut self) {
        // A failure only makes the sequences skip some values.
        let _ = self.sequences.settle_all(&self.engine);
    }
}

impl Cluster {
    /// Opens a data folder, or makes one, and recovers from any crash.
    pub fn open(folder: &Path, options: &Options) -> Result<Cluster> {
        if options.memory < Options::MEMORY_MIN {
            let least = Options::MEMORY_MIN >> 20;
            bail!(INVALID_PARAMETER_VALUE, "the memory budget must be at least {least}MB");
        }
        let disk = Arc::new(OsDisk::open(folder).sql()?);
        let settings = tarn_mvcc::Options { memory: options.memory, ..Default::default() };
        let engine = Arc::new(Engine::open(disk, &settings).sql()?);
        catalog::create_first_database(&engine)?;
        let lake = options.lake.map(|open| open(&engine, folder, options)).transpose()?;
        let (connections, exports, sequences, cache_uses) = Default::default();
        let cluster =
            Cluster(Arc::new(Shared { engine, lake, connections, exports, sequences, cache_uses }));
        crate::ddl::drop_leftovers(&cluster).map(|()| cluster)
    }

    /// Starts a session. `settings` are the client's start-up parameters.
    pub fn connect(
        &self,
        user: &str,
        database: &str,
        settings: &[(String, String)],
    ) -> Result<Session> {
        let connect = || {
            if user != ROLE {
                bail!(INVALID_AUTHORIZATION_SPECIFICATION, "role \"{user}\" does not exist");
            }
            let backend = self.0.engine.backend();
            // The lock keeps DROP DATABASE from counting connections until this one is listed.
            let transaction = self.0.engine.begin(&backend, Mode::default());
            let database = lock_database(&transaction, database, LockMode::RowExclusive)?
                .ok_or_else(|| no_database(database))?;
            let defaults = database.settings.clone().into_iter();
            let settings = Settings::new(&defaults.chain(settings.to_vec()).collect::<Vec<_>>())?;
            backend.enter(database.realm());
            let connection = Arc::new(Connection::new(self.clone(), backend, database, settings));
            self.0.connections.lock().insert(connection.backend.pid(), connection.clone());
            Ok(Session::new(connection))
        };
        connect().map_err(|error: crate::Error| error.with_severity(Severity::Fatal))
    }

    /// Checkpoints and marks the clean stop. Later commits are refused.
    pub fn close(&self) -> Result<()> {
        let settled = self.0.sequences.settle_all(&self.0.engine);
        self.0.engine.close().sql().and(settled)
    }

    pub fn engine(&self) -> &Engine {
        &self.0.engine
    }

    pub(crate) fn connections(&self) -> Vec<Arc<Connection>> {
        self.0.connections.lock().values().cloned().collect()
    }

    pub(crate) fn connection(&self, pid: Pid) -> Option<Arc<Connection>> {
        self.0.connections.lock().get(&pid).cloned()
    }
}

/// Finds a database and locks it.
pub(crate) fn lock_database(
    transaction: &Transaction,
    name: &str,
    mode: LockMode,
) -> Result<Option<Database>> {
    let mut locked = None;
    while let Some(database) = Stored::of_cluster(&transaction.newest_view()).database(name)? {
        if locked.replace(database.oid) == Some(database.oid) {
            return Ok(Some(database));
        }
        transaction.lock(LockTag::Database(database.oid.0), mode, Wait::Block).sql()?;
    }
    Ok(None)
}

pub(crate) fn no_database(name: &str) -> crate::Error {
    err!(INVALID_CATALOG_NAME, "database \"{name}\" does not exist")
}
