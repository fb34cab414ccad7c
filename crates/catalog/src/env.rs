//! What the catalog asks of the session that uses it, and the state that it keeps there.

use crate::definition::SystemTable;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tarn_mvcc::{CommitSeq, Engine, Pid, Transaction, View};
use tarn_types::{Env, Result};

use crate::access::Identity;
use crate::cache::{Definitions, RoleCache, SharedChange, SharedDefinitions, VersionedCache};
use crate::definition::{BuiltIns, Database, Relation};
use crate::oid::Oid;
use crate::point::ReadPoint;

/// The session and the transaction that the catalog works for.
pub trait CatalogEnv: Env {
    fn transaction(&self) -> &Transaction;

    fn session_catalog(&self) -> &SessionCatalog;

    fn catalog_state(&self) -> &CatalogState;

    /// The entries of the setting, whether or not such schemas exist.
    fn search_path(&self) -> Vec<String>;

    fn identity(&self) -> Identity;

    fn built_ins(&self) -> &'static dyn BuiltIns;

    fn lake_catalog(&self) -> &dyn LakeCatalog;
}

/// The lake's own catalog, which must follow this one.
pub trait LakeCatalog {
    /// Checks that the lake can hold a definition.
    fn validate(&self, table: &Relation) -> Result<()>;

    /// Checks only the names and the defaults that are new, since an earlier release may have
    /// admitted ones that would fail.
    fn admit(&self, old: Option<&Relation>, new: &Relation) -> Result<()>;

    fn note(&self, change: CatalogChange) -> Result<()>;

    /// Returns a table as it was at a lake snapshot, by the records that `view` sees.
    fn table_at(&self, view: &View, snapshot: u64, which: TableLookup) -> Result<Option<Relation>>;

    /// Finds one of the tables in which DuckLake's clients look for inline rows.
    fn inlined_table(&self, name: &str) -> Result<Option<&'static SystemTable>>;
}

/// A change to the catalog that the lake must hear of.
pub enum CatalogChange<'a> {
    /// The table is about to be created, altered or dropped.
    Table(&'a Relation),
    /// A schema has been renamed or dropped.
    Schemas,
    /// A schema has been given this name.
    SchemaName(&'a str),
    /// What this view sees is about to be kept under a name.
    NamedSnapshot(&'a View),
    DropDatabase(&'a Database),
}

/// The table to look for in the lake's catalog.
#[derive(Clone, Copy)]
pub enum TableLookup<'a> {
    Named { schema: &'a str, name: &'a str },
    Oid(Oid),
}

/// What the catalog keeps for a session.
pub struct SessionCatalog {
    pub(crate) engine: Arc<Engine>,
    pub(crate) database: Database,
    pub(crate) pid: Pid,
    pub(crate) shared: Arc<SharedDefinitions>,
    pub(crate) definitions: VersionedCache<Definitions>,
    pub(crate) roles: Mutex<Option<RoleCache>>,
    /// See [`CatalogVersion`](crate::CatalogVersion).
    pub(crate) own_changes: AtomicU64,
    /// A generation of the shared definitions, and the catalog's last change when it was first met.
    pub(crate) generation_start: Mutex<Option<(u64, CommitSeq)>>,
    /// The OID of the last schema that the session made for temporary objects, or zero.
    pub(crate) temporary_schema: AtomicU32,
}

impl SessionCatalog {
    pub fn new(
        engine: Arc<Engine>,
        database: Database,
        pid: Pid,
        shared: Arc<SharedDefinitions>,
    ) -> SessionCatalog {
        SessionCatalog {
            engine,
            database,
            pid,
            shared,
            definitions: VersionedCache::default(),
            roles: Mutex::default(),
            own_changes: AtomicU64::new(0),
            generation_start: Mutex::default(),
            temporary_schema: AtomicU32::new(0),
        }
    }

    #[inline]
    pub fn database(&self) -> &Database {
        &self.database
    }

    pub fn temporary_schema(&self) -> Option<Oid> {
        Some(Oid(self.temporary_schema.load(Relaxed))).filter(|oid| oid.0 != 0)
    }
}

/// What the catalog keeps for a transaction.
#[derive(Default)]
pub struct CatalogState {
    pub point: ReadPoint,
    /// The OID of the [`ActingOwner`], or zero.
    acting_as: AtomicU32,
    distrusts_path: AtomicBool,
    is_restricted: AtomicBool,
    pub(crate) has_changed: AtomicBool,
    pub(crate) shared_change: OnceLock<SharedChange>,
    skips_locks: AtomicBool,
}

/// The role that a transaction acts as while it runs an owner's expressions.
#[derive(Clone, Copy)]
pub struct ActingOwner {
    pub role: Oid,
    /// Whether the search path leaves out the schemas that others can write to.
    pub distrusts_path: bool,
    /// Whether the code must leave no trace in the session. A SECURITY DEFINER function, which its
    /// caller chose to run, may.
    pub is_restricted: bool,
}

impl CatalogState {
    #[inline]
    pub fn acting_owner(&self) -> Option<ActingOwner> {
        let role = Oid(self.acting_as.load(Relaxed));
        (role.0 != 0).then(|| ActingOwner {
            role,
            distrusts_path: self.distrusts_path.load(Relaxed),
            is_restricted: self.is_restricted.load(Relaxed),
        })
    }

    pub fn set_acting_owner(&self, owner: Option<ActingOwner>) {
        self.acting_as.store(owner.map_or(0, |owner| owner.role.0), Relaxed);
        self.distrusts_path.store(owner.is_some_and(|owner| owner.distrusts_path), Relaxed);
        self.is_restricted.store(owner.is_some_and(|owner| owner.is_restricted), Relaxed);
    }

    /// Returns whether the transaction has changed the catalog, even if it has undone that since.
    #[inline]
    pub fn has_changed(&self) -> bool {
        self.has_changed.load(Relaxed)
    }

    pub(crate) fn skips_locks(&self) -> bool {
        self.skips_locks.load(Relaxed)
    }

    /// Lets the transaction change definitions under their readers, as it does for another node.
    pub fn set_skips_locks(&self, skips: bool) {
        self.skips_locks.store(skips, Relaxed);
    }
}
