//! The links of all the databases in a data folder.

use crate::catalog::key::Record;
use crate::catalog::retention::StoredRetention;
use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::RwLock;
use tarn_catalog::{IntoSql, Oid};
use tarn_mvcc::{Change, Direction, Engine, Feature, SpaceId};
use tarn_sql::lake::{Host, WeakCluster};
use tarn_types::{Result, err};

use super::lease::Lease;
use super::link::{Callbacks, Link, LinkDefinition, PREFIX, key};
use super::server::{RetryPolicy, ServerAddress};
use crate::catalog::folders::Folders;
use crate::catalog::store::Catalog;
use crate::json;

pub struct Links {
    engine: Arc<Engine>,
    folders: Arc<Folders>,
    callbacks: &'static dyn Callbacks,
    all: RwLock<BTreeMap<Oid, Arc<Link>>>,
    /// Whether `all` has any link. A node that shares nothing then takes no lock.
    has_any: AtomicBool,
}

impl Links {
    pub fn new(
        engine: &Arc<Engine>,
        folders: Arc<Folders>,
        callbacks: &'static dyn Callbacks,
    ) -> Result<Links> {
        let range = (Bound::Included(vec![PREFIX]), Bound::Excluded(vec![PREFIX + 1]));
        let mut scan = engine.view().scan(SpaceId::LOCAL, range, Direction::Forward);
        let mut all = BTreeMap::new();
        while let Some(entry) = scan.advance().sql()? {
            let link =
                Link::new(json::decode(entry.value)?, Lease::new(), folders.clone(), callbacks);
            folders.mark_shared(link.database.oid);
            all.insert(link.database.oid, link);
        }
        Ok(Links {
            engine: engine.clone(),
            folders,
            callbacks,
            has_any: (!all.is_empty()).into(),
            all: all.into(),
        })
    }

    pub fn of(&self, database: Oid) -> Option<Arc<Link>> {
        self.has_any.load(Ordering::Acquire).then(|| self.all.read().get(&database).cloned())?
    }

    /// Returns the link of a host's database, if it has one.
    pub fn of_host(&self, host: &Host) -> Option<Arc<Link>> {
        self.of(host.database().oid)
    }

    /// Returns an OID for a table, a storage or a folder. A catalog server gives the same one to
    /// all nodes.
    pub fn new_oid(&self, host: &Host) -> Result<Oid> {
        self.of_host(host).map_or_else(|| host.new_oid(), |link| link.new_oid(host))
    }

    /// Connects a database to a catalog server. This takes effect at once, whatever becomes of the
    /// caller's transaction.
    pub fn define(&self, host: &Host, address: ServerAddress) -> Result<()> {
        let database = host.database().clone();
        let old = self.of(host.database().oid);
        let catalog = Catalog::of(&host.newest()?);
        if old.is_none()
            && !(catalog.keys()?.iter().all(|key| key[0] == StoredRetention::KIND)
                && host.lake_tables()?.is_empty())
        {
            let name = &database.name;
            return Err(err!(
                OBJECT_NOT_IN_PREREQUISITE_STATE,
                "database \"{name}\" has a lake of its own"
            )
            .with_hint("Define the connection in a new database."));
        }
        let has_tls_settings = address.sslmode.is_some() || address.sslrootcert.is_some();
        let definition =
            LinkDefinition { database, address, lease: host.lease_duration(), dropped_by: None };
        let stored = json::encode(&definition)?;
        let lease = old.as_ref().map_or_else(Lease::new, |old| old.lease.clone());
        let link = Link::new(definition, lease, self.folders.clone(), self.callbacks);
        link.server.call(RetryPolicy::FailFast, async |connection| {
            Ok(connection.require_lake_of(catalog.mirror()?)?)
        })?;
        if has_tls_settings {
            self.engine.require_feature(Feature::CATALOG_TLS).sql()?;
        }
        let key = &key(link.database.oid);
        let value = Some(&stored[..]);
        self.engine.system_commit(&[Change { space: SpaceId::LOCAL, key, value }]).sql()?;
        self.folders.mark_shared(link.database.oid);
        let old = self.all.write().insert(link.database.oid, link.clone());
        self.has_any.store(true, Ordering::Release);
        old.iter().for_each(|old| old.stop());
        link.start(host.weak_cluster(), Arc::downgrade(&self.engine));
        link.catch_up(host, RetryPolicy::Wait(host.env())).map(drop)
    }

    /// Removes the link of a dropped database, if the transaction commits. The shared lake stays as
    /// it is.
    pub fn forget(&self, host: &Host, link: &Link) -> Result<()> {
        let transaction = host.transaction();
        let key = &key(link.database.oid);
        match link.definition(&self.engine)? {
            Some(definition) if link.may_hold_names(host)? => {
                let dropped_by = Some(self.folders.owner()?);
                let value = json::encode(&LinkDefinition { dropped_by, ..definition })?;
                transaction.put(&host.view, SpaceId::LOCAL, key, &value).sql()
            }
            _ => transaction.delete(&host.view, SpaceId::LOCAL, key).sql(),
        }
    }

    pub fn start(&self, cluster: &WeakCluster) {
        self.all
            .read()
            .values()
            .for_each(|link| link.start(cluster.clone(), Arc::downgrade(&self.engine)));
    }

    pub fn stop(&self) {
        let all: Vec<_> = self.all.read().values().cloned().collect();
        for link in all {
            link.stop();
            link.give_up_lease();
        }
    }
}
