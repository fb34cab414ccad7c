//! Finding and locking definitions by name.

mod cast;
mod collation;
mod describe;
mod lake;
mod names;
mod partition;
mod schema;
mod statistics_object;
mod storage;
mod user_type;

use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use foldhash::HashMap;
use tarn_mvcc::{LockMode, LockTag, Transaction, View, Wait};
use tarn_types::{Result, SqlState, bail};

pub use self::collation::no_collation;
pub use self::partition::partitions_changed;
pub use self::schema::no_schema;
pub use self::storage::Storage;
pub use self::user_type::no_type;
use crate::access::Requirement;
use crate::cache::{CatalogVersion, Definitions};
use crate::definition::{
    BuiltIns, Database, Function, Relation, RelationRef, Statistics, no_relation,
};
use crate::env::{CatalogEnv, SessionCatalog};
use crate::error::IntoSql;
use crate::name::Name;
use crate::oid::Oid;
use crate::stored::{CatalogReader, NameEntry};

/// The catalog of the current database, as one transaction sees it or as it was at a past point.
#[derive(Clone, Copy)]
pub struct Catalog<'a> {
    pub(crate) env: &'a dyn CatalogEnv,
    past: Option<&'a View>,
}

impl<'a> Catalog<'a> {
    /// Returns the catalog of the point that the transaction reads.
    #[inline]
    pub fn of(env: &'a dyn CatalogEnv) -> Catalog<'a> {
        Catalog { env, past: env.catalog_state().point.past() }
    }

    /// Returns the catalog of another point.
    pub fn at(self, past: &'a View) -> Catalog<'a> {
        Catalog { past: Some(past), ..self }
    }

    /// Returns the newest catalog, whatever point the transaction reads.
    pub fn today(self) -> Catalog<'a> {
        Catalog { past: None, ..self }
    }

    /// The session's database, as it was defined when the session began.
    pub fn database(self) -> &'a Database {
        &self.session().database
    }

    pub fn built_ins(self) -> &'static dyn BuiltIns {
        self.env.built_ins()
    }

    pub(crate) fn session(self) -> &'a SessionCatalog {
        self.env.session_catalog()
    }

    pub(crate) fn transaction(self) -> &'a Transaction {
        self.env.transaction()
    }

    pub fn version(self) -> CatalogVersion {
        if let Some(past) = self.past {
            return CatalogVersion { commit: past.snapshot().commit(), own: 0, is_past: true };
        }
        let session = self.session();
        CatalogVersion {
            commit: session.engine.last_change(session.database.catalog),
            own: session.own_changes.load(Ordering::Relaxed),
            is_past: false,
        }
    }

    /// Like [`version`](Self::version), but other sessions' temporary tables do not move it.
    pub fn plan_version(self) -> CatalogVersion {
        let session = self.session();
        // The generation is read first, so the label that it gets is never too old for it.
        let generation = session.shared.generation().filter(|_| self.past.is_none());
        let version = self.version();
        let Some(generation) = generation else { return version };
        let mut start = session.generation_start.lock();
        start.take_if(|(known, _)| *known != generation);
        CatalogVersion { commit: start.get_or_insert((generation, version.commit)).1, ..version }
    }

    fn cached<K: Eq + Hash, V: Clone>(
        self,
        map: fn(&mut Definitions) -> &mut HashMap<K, V>,
        key: K,
        load: impl FnOnce() -> Result<V>,
    ) -> Result<V> {
        self.session().definitions.get(self.version(), map, key, load)
    }

    /// Loads a definition by its OID, or takes the copy that another session has loaded.
    fn shared<V>(
        self,
        map: fn(&mut Definitions) -> &mut HashMap<Oid, Option<Arc<V>>>,
        oid: Oid,
        load: impl FnOnce() -> Result<Option<V>>,
    ) -> Result<Option<Arc<V>>> {
        self.cached(map, oid, || {
            let load = || Ok(load()?.map(Arc::new));
            // Only committed definitions of the present are the same for every session.
            if self.past.is_some() || self.env.catalog_state().has_changed() {
                return load();
            }
            self.session().shared.get(self.version().commit, map, oid, load)
        })
    }

    /// Returns a reader that bypasses the cache.
    pub fn newest(self) -> CatalogReader {
        let newest = || self.transaction().newest_view();
        CatalogReader::of(self.database(), &self.past.cloned().unwrap_or_else(newest))
    }

    pub fn table(self, oid: Oid) -> Result<Option<Arc<Relation>>> {
        self.shared(|cache| &mut cache.tables, oid, || self.newest().table(oid))
    }

    /// Finds the table that has an index, a constraint or a default.
    pub fn owner_of(self, part: Oid) -> Result<Option<Arc<Relation>>> {
        if part.is_built_in() {
            return Ok(None);
        }
        let definitions = &self.session().definitions;
        let known =
            definitions.with(self.version(), |cache| cache.known_owners.get(&part).copied());
        if let Some(table) = known.map_or(Ok(None), |oid| self.table(oid))?
            && table.parts().any(|own| own == part)
        {
            return Ok(Some(table));
        }
        let load = || {
            let mut owners = HashMap::default();
            for table in self.newest().relations()? {
                owners.extend(table.parts().map(|part| (part, table.oid)));
            }
            Ok(Arc::new(owners))
        };
        self.cached(|cache| &mut cache.owners, (), load)?
            .get(&part)
            .map_or(Ok(None), |&oid| self.table(oid))
    }

    /// Lets [`owner_of`](Self::owner_of) find a table's parts at once. Whoever is told of a table
    /// tends to ask about them next.
    pub fn note_parts(self, table: &Relation) {
        let owned = table.parts().map(|part| (part, table.oid));
        self.session().definitions.with(self.version(), |cache| cache.known_owners.extend(owned));
    }

    pub fn statistics(self, table: Oid) -> Result<Option<Arc<Statistics>>> {
        self.shared(|cache| &mut cache.statistics, table, || self.newest().statistics(table))
    }

    pub fn named(self, schema: Oid, name: &str) -> Result<Option<NameEntry>> {
        let load = || self.newest().named(schema, name);
        self.cached(|cache| &mut cache.names, (schema, name.to_owned()), load)
    }

    /// Finds a relation without locking it, so it may be gone or changed at once.
    pub fn find(self, name: &Name) -> Result<Option<RelationRef>> {
        loop {
            let version = self.version();
            let found = self.search(name)?;
            // A name and its table are read separately, and a commit in between may replace both.
            if found.is_some() || self.version() == version {
                return Ok(found);
            }
        }
    }

    fn search(self, name: &Name) -> Result<Option<RelationRef>> {
        let places = match self.places_for(name) {
            Err(error) if error.code == SqlState::INVALID_SCHEMA_NAME => Vec::new(),
            places => places?,
        };
        for place in places {
            let schema = place.schema;
            if schema.is_built_in_schema() {
                if let Some(table) = self.built_ins().table_named(schema, &name.name) {
                    return Ok(Some(RelationRef::System(table)));
                }
            } else if let Some(named) = self.named(schema, &name.name)?
                && let Some(table) = self.table(named.table)?
                && place.admits(&table.access)
            {
                return Ok(match table.index_position(named.oid) {
                    Some(position) => {
                        self.note_parts(&table);
                        Some(RelationRef::Index(table, position))
                    }
                    None => (named.oid == table.oid).then(|| RelationRef::of(table)),
                });
            }
        }
        Ok(None)
    }

    /// Finds a relation and locks it, or its table if it is an index.
    pub fn lock(self, name: &Name, mode: LockMode, wait: Wait) -> Result<Option<RelationRef>> {
        let mut locked = None;
        // The name may have come to mean another relation while the lock was awaited.
        while let Some(relation) = self.find(name)? {
            if locked.replace(relation.owner()) == Some(relation.owner()) {
                return Ok(Some(relation));
            }
            if let Some(table) = relation.definition()
                && self.is_of_another_session(table)?
            {
                bail!(FEATURE_NOT_SUPPORTED, "cannot access temporary tables of other sessions");
            }
            if !self.lock_oid(relation.owner(), mode, wait)? {
                bail!(LOCK_NOT_AVAILABLE, "could not obtain lock on relation \"{name}\"");
            }
        }
        Ok(None)
    }

    /// Finds and locks a relation for a statement that needs a privilege. A role that lacks the
    /// privilege fails before it waits, and so cannot make others wait.
    pub fn lock_for(
        self,
        name: &Name,
        mode: LockMode,
        wait: Wait,
        requirement: Requirement,
    ) -> Result<Option<RelationRef>> {
        let check = |found: Option<RelationRef>| {
            let table = found.as_ref().and_then(RelationRef::definition);
            table.map_or(Ok(()), |table| self.auth().require(table, requirement)).map(|()| found)
        };
        check(self.find(name)?)?;
        check(self.lock(name, mode, wait)?)
    }

    /// Finds and locks a relation that must exist.
    pub fn open(self, name: &Name, mode: LockMode) -> Result<RelationRef> {
        self.lock(name, mode, Wait::Block)?.ok_or_else(|| no_relation(name))
    }

    /// Locks a table, and returns it unless it has been dropped.
    pub fn lock_table(self, oid: Oid, mode: LockMode) -> Result<Option<Arc<Relation>>> {
        self.lock_oid(oid, mode, Wait::Block)?;
        self.table(oid)
    }

    /// Locks any relation but an index, and returns it unless it has been dropped.
    pub fn lock_relation(self, oid: Oid, mode: LockMode) -> Result<Option<RelationRef>> {
        match self.built_ins().table(oid) {
            Some(table) => Ok(Some(RelationRef::System(table))),
            None => Ok(self.lock_table(oid, mode)?.map(RelationRef::of)),
        }
    }

    pub fn lock_oid(self, relation: Oid, mode: LockMode, wait: Wait) -> Result<bool> {
        // Nothing can change the past.
        if self.past.is_some() || self.env.catalog_state().skips_locks() {
            return Ok(true);
        }
        let database = self.database().oid.0;
        let tag = LockTag::Relation { database, relation: relation.0 };
        self.transaction().lock(tag, mode, wait).sql()
    }

    /// Returns the functions that users have defined under a name.
    pub fn functions(self, name: &Name) -> Result<Vec<Arc<Function>>> {
        let mut found = Vec::new();
        for place in
            self.places_for(name)?.iter().filter(|place| !place.schema.is_built_in_schema())
        {
            let schema = place.schema;
            // A temporary function is found only by its qualified name.
            if name.schema.is_some() || Some(schema) != self.session().temporary_schema() {
                let overloads = self.overloads(schema, &name.name)?;
                found.extend(
                    overloads.iter().filter(|function| place.admits(&function.access)).cloned(),
                );
            }
        }
        Ok(found)
    }

    pub fn function(self, oid: Oid) -> Result<Option<Function>> {
        let load = || {
            Ok(Arc::new(
                self.newest()
                    .functions()?
                    .into_iter()
                    .map(|function| (function.oid, function))
                    .collect(),
            ))
        };
        Ok(self.cached(|cache| &mut cache.functions_by_oid, (), load)?.get(&oid).cloned())
    }

    /// Returns a function as its callers share it, even if it has been renamed or moved since they knew
    /// it by this schema and name.
    pub fn callable(self, oid: Oid, schema: Oid, name: &str) -> Result<Option<Arc<Function>>> {
        let find = |schema, name: &str| -> Result<_> {
            Ok(self.overloads(schema, name)?.iter().find(|function| function.oid == oid).cloned())
        };
        match find(schema, name)? {
            None => self.function(oid)?.map_or(Ok(None), |moved| find(moved.schema, &moved.name)),
            found => Ok(found),
        }
    }

    pub fn overloads(self, schema: Oid, name: &str) -> Result<Arc<[Arc<Function>]>> {
        let with_results = |mut function: Function| {
            if let Some(table) =
                function.followed_table().map_or(Ok(None), |oid| self.table(oid))?
            {
                let columns =
                    table.live_columns().map(|(_, column)| (column.name.clone(), column.ty));
                function.results = columns.collect();
            }
            Ok(Arc::new(function))
        };
        let load =
            || self.newest().overloads(schema, name)?.into_iter().map(with_results).collect();
        self.cached(|cache| &mut cache.functions, (schema, name.to_owned()), load)
    }
}
