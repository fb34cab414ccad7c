//! Caches of definitions.
//!
//! Nothing is invalidated. A cache is labelled with the version of the catalog that it was filled
//! from, and is emptied when a reader brings another version. A reader takes the version before it
//! reads a definition, so a label is never newer than what it labels.

use crate::definition::Partitions;
use crate::definition::UserType;
use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use tarn_types::Type;

use foldhash::HashMap;
use parking_lot::Mutex;
use tarn_mvcc::CommitSeq;
use tarn_types::Result;

use crate::access::{Authority, Roles};
use crate::definition::{Function, Relation, Schema, Statistics};
use crate::oid::Oid;
use crate::stored::NameEntry;

/// Moves whenever the newest definitions, as one session sees them, may have changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CatalogVersion {
    pub commit: CommitSeq,
    /// How many times the session has changed the catalog, or rolled such a change back.
    pub(crate) own: u64,
    pub(crate) is_past: bool,
}

/// The answers to look-ups, among them those that found nothing.
#[derive(Default)]
pub(crate) struct Definitions {
    pub schema_oids: HashMap<String, Option<Oid>>,
    pub schemas: HashMap<Oid, Option<Arc<Schema>>>,
    pub names: HashMap<(Oid, String), Option<NameEntry>>,
    pub tables: HashMap<Oid, Option<Arc<Relation>>>,
    pub statistics: HashMap<Oid, Option<Arc<Statistics>>>,
    pub partitions: HashMap<Oid, Option<Arc<Partitions>>>,
    pub functions: HashMap<(Oid, String), Arc<[Arc<Function>]>>,
    pub type_names: HashMap<(Oid, String), Option<Oid>>,
    pub types: HashMap<Oid, Option<Arc<UserType>>>,
    /// The row of each domain.
    pub domains: HashMap<Oid, Option<Arc<Relation>>>,
    pub functions_by_oid: HashMap<(), Arc<HashMap<Oid, Function>>>,
    pub function_variants: HashMap<VariantKey, Arc<Function>>,
    pub casts: HashMap<(), Arc<[crate::definition::UserCast]>>,
    /// The table of each index, constraint and default.
    pub owners: HashMap<(), Arc<HashMap<Oid, Oid>>>,
    /// The same for the tables that have been looked at, which spares decoding all the others.
    pub known_owners: HashMap<Oid, Oid>,
}

/// Tells apart the copies of a function for calls with other types or in other collations.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct VariantKey {
    pub function: Oid,
    pub collation: Option<Oid>,
    /// The types of the parameters and then of the results.
    pub types: Vec<Type>,
    pub domains: Vec<(usize, Oid)>,
}

/// Maps of values that hold for one version of the catalog.
#[derive(Default)]
pub struct VersionedCache<T>(Mutex<(CatalogVersion, T)>);

impl<T: Default> VersionedCache<T> {
    /// Looks in one of the maps. `load` runs outside the lock, so it may use the cache too.
    pub fn get<K: Eq + Hash, V: Clone>(
        &self,
        version: CatalogVersion,
        map: fn(&mut T) -> &mut HashMap<K, V>,
        key: K,
        load: impl FnOnce() -> Result<V>,
    ) -> Result<V> {
        self.get_keeping(version, map, key, load, |_| true)
    }

    /// Reads or changes the maps directly.
    pub(crate) fn with<V>(&self, version: CatalogVersion, work: impl FnOnce(&mut T) -> V) -> V {
        let (label, maps) = &mut *self.0.lock();
        if *label != version {
            *label = version;
            *maps = T::default();
        }
        work(maps)
    }

    fn get_keeping<K: Eq + Hash, V: Clone>(
        &self,
        version: CatalogVersion,
        map: fn(&mut T) -> &mut HashMap<K, V>,
        key: K,
        load: impl FnOnce() -> Result<V>,
        is_kept: fn(&V) -> bool,
    ) -> Result<V> {
        if let Some(value) = self.with(version, |maps| map(maps).get(&key).cloned()) {
            return Ok(value);
        }
        let value = load()?;
        let (label, maps) = &mut *self.0.lock();
        if *label == version && is_kept(&value) {
            map(maps).insert(key, value.clone());
        }
        Ok(value)
    }
}

/// The committed definitions of one database, which its sessions decode once and hold once.
///
/// The cache keeps only what exists, so it is never larger than the catalog, whatever is looked
/// for.
#[derive(Default)]
pub struct SharedDefinitions {
    cache: VersionedCache<Definitions>,
    /// How many [`SharedChange`]s have begun, and how many have ended.
    begun: AtomicU64,
    ended: AtomicU64,
}

/// A transaction's change to definitions that other sessions can use. It must last until the
/// transaction has ended.
pub(crate) struct SharedChange(Arc<SharedDefinitions>);

impl SharedChange {
    pub fn begin(shared: &Arc<SharedDefinitions>) -> SharedChange {
        shared.begun.fetch_add(1, SeqCst);
        SharedChange(shared.clone())
    }
}

impl Drop for SharedChange {
    fn drop(&mut self) {
        self.0.ended.fetch_add(1, SeqCst);
    }
}

impl SharedDefinitions {
    /// Returns how many shared changes there have been, unless one is under way. Between two calls
    /// with the same result, every commit to the catalog was of temporary objects alone.
    pub(crate) fn generation(&self) -> Option<u64> {
        let ended = self.ended.load(SeqCst);
        (self.begun.load(SeqCst) == ended).then_some(ended)
    }

    pub(crate) fn get<V>(
        &self,
        commit: CommitSeq,
        map: fn(&mut Definitions) -> &mut HashMap<Oid, Option<Arc<V>>>,
        oid: Oid,
        load: impl FnOnce() -> Result<Option<Arc<V>>>,
    ) -> Result<Option<Arc<V>>> {
        let version = CatalogVersion { commit, ..CatalogVersion::default() };
        self.cache.get_keeping(version, map, oid, load, Option::is_some)
    }
}

/// A session's copy of the newest roles.
pub(crate) struct RoleCache {
    pub version: (CommitSeq, u64),
    pub roles: Arc<Roles>,
    /// The authority that was last asked for.
    pub authority: Arc<Authority>,
}
