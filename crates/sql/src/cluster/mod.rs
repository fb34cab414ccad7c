//! An open data folder, with all its databases and sessions.

mod capture;
mod channels;
mod connection;
mod counters;
mod handle;
mod listing;
mod moved_rows;
mod periodic;
mod progress;
mod statements;
mod usage;

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use foldhash::HashMap;
use parking_lot::Mutex;
use tarn_catalog::{CatalogReader, Database, IntoSql, Oid, SharedDefinitions};
use tarn_mvcc::{Account, Engine, LockMode, LockTag, Pid, SpaceId, Transaction, Wait};
use tarn_types::{Error, Result, err};

pub(crate) use self::capture::Capture;
use self::capture::Captures;
use self::channels::Channels;
pub use self::channels::Notification;
pub(crate) use self::channels::Place;
pub use self::connection::NoticeSink;
pub use self::connection::TransactionStatus;
pub(crate) use self::connection::{Activity, Connection, start_of};
pub(crate) use self::counters::Uses;
use self::counters::{CacheUses, Counters};
pub use self::handle::SessionHandle;
pub(crate) use self::listing::{CursorEntry, Listing, StatementEntry};
pub(crate) use self::moved_rows::{Move, MovedRows};
pub(crate) use self::periodic::Periodic;
pub use self::progress::CopyProgress;
pub(crate) use self::statements::{StatementKey, StatementUsage};
pub(crate) use self::usage::{DatabaseUsage, RelationUsage, RowCounts, Usage};
use crate::lake::{Lake, OpenLake, Workers};
use crate::temp::TempFolder;
use crate::transaction::{Sequences, SnapshotExports};

/// How to open a data folder.
#[derive(Clone)]
pub struct Options {
    /// The memory budget in bytes.
    pub memory: usize,
    pub lake: Option<OpenLake>,
    /// The password of the role `postgres`, if the folder is new.
    pub password: Option<String>,
    pub workers: Option<Workers>,
}

impl Options {
    pub const MEMORY_MIN: usize = 16 << 20;
}

impl Default for Options {
    fn default() -> Self {
        Options {
            memory: tarn_mvcc::Options::default().memory,
            lake: None,
            password: None,
            workers: None,
        }
    }
}

/// A handle to an open data folder. Dropping the last handle and session closes it.
#[derive(Clone)]
pub struct Cluster(pub(crate) Arc<ClusterState>);

pub(crate) struct ClusterState {
    pub engine: Arc<Engine>,
    temp: Arc<TempFolder>,
    pub lake: Option<Box<dyn Lake>>,
    pub has_workers: bool,
    pub connections: Mutex<BTreeMap<Pid, Arc<Connection>>>,
    /// Each database's cache of definitions, by the space of its catalog.
    definitions: Mutex<HashMap<SpaceId, Weak<SharedDefinitions>>>,
    pub snapshot_exports: SnapshotExports,
    pub sequences: Sequences,
    pub cache_uses: CacheUses,
    pub counters: Counters,
    pub accounts: RoleAccounts,
    pub captures: Captures,
    pub moved_rows: MovedRows,
    pub channels: Channels,
    /// Held briefly by whoever adds a row to an exclusion constraint whose space hashes to it.
    pub exclusion_latches: [Mutex<()>; 16],
    pub periodic: Mutex<Vec<Periodic>>,
    pub started: SystemTime,
    /// What each database's sessions have handed in.
    pub usage: Mutex<HashMap<Oid, Usage>>,
    /// The values of the settings that describe the server, by name.
    pub facts: Mutex<HashMap<&'static str, String>>,
}

impl Drop for ClusterState {
    fn drop(&mut self) {
        // A failure only makes the sequences skip some values.
        let _ = self.sequences.settle_all(&self.engine);
    }
}

impl Cluster {
    pub(crate) fn new(
        engine: Arc<Engine>,
        temp: TempFolder,
        lake: Option<Box<dyn Lake>>,
        has_workers: bool,
    ) -> Cluster {
        Cluster(Arc::new(ClusterState {
            engine,
            temp: Arc::new(temp),
            lake,
            has_workers,
            periodic: Mutex::default(),
            connections: Mutex::default(),
            definitions: Mutex::default(),
            snapshot_exports: SnapshotExports::default(),
            sequences: Sequences::default(),
            cache_uses: CacheUses::default(),
            counters: Counters::default(),
            accounts: RoleAccounts::default(),
            captures: Captures::default(),
            moved_rows: MovedRows::default(),
            channels: Channels::default(),
            exclusion_latches: Default::default(),
            started: SystemTime::now(),
            usage: Mutex::default(),
            facts: Mutex::default(),
        }))
    }

    /// Returns the cache that a database's sessions share. The cache is freed when the last of them
    /// ends.
    fn definitions_of(&self, database: &Database) -> Arc<SharedDefinitions> {
        let mut all = self.0.definitions.lock();
        all.get(&database.catalog).and_then(Weak::upgrade).unwrap_or_else(|| {
            all.retain(|_, cache| cache.strong_count() > 0);
            let cache = Arc::default();
            all.insert(database.catalog, Arc::downgrade(&cache));
            cache
        })
    }

    /// Has a setting such as `port` show how the server was started.
    pub fn set_fact(&self, setting: &'static str, value: impl ToString) {
        self.0.facts.lock().insert(setting, value.to_string());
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

/// Finds a database and locks it. The name is looked up again after each wait, since it may have
/// passed to another database.
pub(crate) fn lock_database(
    transaction: &Transaction,
    name: &str,
    mode: LockMode,
) -> Result<Option<Database>> {
    let mut locked = None;
    while let Some(database) =
        CatalogReader::of_cluster(&transaction.newest_view()).database(name)?
    {
        if locked.replace(database.oid) == Some(database.oid) {
            return Ok(Some(database));
        }
        transaction.lock(LockTag::Database(database.oid.0), mode, Wait::Block).sql()?;
    }
    Ok(None)
}

pub(crate) fn no_database(name: &str) -> Error {
    err!(INVALID_CATALOG_NAME, "database \"{name}\" does not exist")
}

/// For each role that has logged in, the account of what its sessions hold together.
#[derive(Default)]
pub(crate) struct RoleAccounts(Mutex<HashMap<Oid, Arc<Account>>>);

impl RoleAccounts {
    pub fn of(&self, role: Oid) -> Arc<Account> {
        self.0.lock().entry(role).or_default().clone()
    }
}
