//! Where the lake's files are.
//!
//! | Storage | A table's folder |
//! |---|---|
//! | `default` | `lake/DATABASE/tTABLE` in the data folder |
//! | One that this data folder added | `tarn-OWNER-DATABASE/tTABLE` in the storage |
//! | One of a shared lake | `tarn-LAKE/tTABLE` in the storage |
//! | One that came with a backup | As for `default`, where the backup put its copies |
//!
//! The owner is an id that no backup copies. So nothing that a backup does can touch the original's
//! files, and several data folders can share a storage.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use tarn_catalog::{Database, IntoSql, Oid, Relation};
use tarn_mvcc::{Change, Engine, SpaceId};
use tarn_sql::lake::Host;
use tarn_types::{Error, Result};
use uuid::Uuid;

use super::definition;
use super::key::Key;
use super::records::{Registered, Storage};
use super::store::Catalog;
use crate::error::file_error;
use crate::json;
use crate::storage::location::{LAKE_FOLDER, Location, is_absolute};
use crate::storage::place::Place;
use crate::storage::removal::{Leftover, Removals};
use crate::storage::secrets::Secrets;

pub const DEFAULT_STORAGE: (Oid, &str) = (Oid(0), "default");
const OWNER_KEY: &[u8] = b"owner";

pub struct Folders {
    pub secrets: Secrets,

    pub removals: Removals,
    engine: Arc<Engine>,
    data: std::path::PathBuf,
    owner: Mutex<Option<Uuid>>,
    /// The databases that have a catalog server. Their files are laid out for all nodes to reach.
    shared: RwLock<BTreeSet<Oid>>,
}

impl Folders {
    pub fn new(engine: &Arc<Engine>, data: &Path) -> Result<Folders> {
        let data =
            data.canonicalize().map_err(|cause| file_error("find", data.display(), &cause))?;
        let owner = engine.view().get(SpaceId::LOCAL, OWNER_KEY, |entry| json::decode(entry.value));

        Ok(Folders {
            secrets: Secrets::new(engine)?,
            removals: Removals::default(),
            engine: engine.clone(),
            data,
            owner: Mutex::new(owner.sql()?.transpose()?),
            shared: RwLock::default(),
        })
    }

    /// Notes that a database has a catalog server.
    pub fn mark_shared(&self, database: Oid) {
        self.shared.write().insert(database);
    }

    fn is_shared(&self, database: &Database) -> bool {
        self.shared.read().contains(&database.oid)
    }

    /// Returns the id of this data folder, which is made when it is first needed.
    pub fn owner(&self) -> Result<Uuid> {
        let mut owner = self.owner.lock();
        if let Some(owner) = *owner {
            return Ok(owner);
        }
        let new = Uuid::new_v4();
        let value = Some(&json::encode(&new)?[..]);
        self.engine
            .system_commit(&[Change { space: SpaceId::LOCAL, key: OWNER_KEY, value }])
            .sql()?;
        Ok(*owner.insert(new))
    }

    /// Returns the folder at the top of a location. That folder is known to be durable.
    pub fn root(&self, location: &Location) -> Result<Place> {
        location
            .root
            .as_ref()
            .map_or_else(|| Place::local(&self.data), |root| Place::at(root, &self.secrets))
    }

    /// Finds what a user names by a path or a URI.
    pub fn find(&self, name: &str) -> Result<Place> {
        Place::existing(name, &self.secrets)
    }

    /// Finds one of a table's files.
    pub fn file(&self, folder: &Place, path: &str) -> Result<Place> {
        if is_absolute(path) { Place::at(path, &self.secrets) } else { folder.join(path) }
    }

    pub fn place(&self, location: &Location) -> Result<Place> {
        self.root(location)?.join(&location.path)
    }

    /// Removes a file or a folder. Returns false if the removal is still under way.
    pub fn remove(&self, location: &Location, leftover: Leftover) -> Result<bool> {
        self.removals.remove(self.place(location)?, leftover)
    }

    /// Lists the storages, removed ones too.
    pub fn storages(
        &self,
        catalog: &Catalog,
        database: &Database,
    ) -> Result<Vec<Registered<Storage>>> {
        // A shared lake has no default storage, since other nodes cannot reach the data folder.
        if self.is_shared(database) {
            return catalog.all();
        }
        let root = self.data.join(LAKE_FOLDER).display().to_string();
        let uri = format!("file://{root}/");
        let entry =
            Storage { root, tmp_uri: uri.clone(), uri, free_bytes_min: 0, owner: Uuid::nil() };
        let (oid, name) = DEFAULT_STORAGE;
        let begin = Some(Default::default());
        let default =
            Registered { oid, name: name.into(), begin, end: None, is_removed: false, entry };
        Ok([vec![default], catalog.all()?].concat())
    }

    /// Returns the folder for a database's files in a storage.
    pub fn home(&self, catalog: &Catalog, database: &Database, storage: Oid) -> Result<Location> {
        if storage == DEFAULT_STORAGE.0 {
            return Ok(Location::inside(database));
        }
        let found = catalog.get::<Registered<Storage>>(Key::of(storage.0))?;
        let Storage { root, owner, .. } =
            found.ok_or_else(|| Error::internal("a storage is missing"))?.entry;
        if self.is_shared(database) {
            return Ok(Location { root: Some(root), path: format!("tarn-{}", owner.simple()) });
        }
        Ok(match Some(owner) == *self.owner.lock() {
            true => Location {
                root: Some(root),
                path: format!("tarn-{}-{}", owner.simple(), database.oid),
            },
            false => Location::inside(database),
        })
    }

    /// Returns the folder of a table's files.
    pub fn of_table(&self, host: &Host, table: &Relation) -> Result<Location> {
        // The view may be older than the table and its storage.
        let catalog = Catalog::of(&host.newest()?);
        let storage = Oid(definition::spec(table)?.storage);
        Ok(self.home(&catalog, host.database(), storage)?.of_table(table.oid))
    }

    pub fn homes(&self, catalog: &Catalog, database: &Database) -> Result<Vec<Location>> {
        let storages = self.storages(catalog, database)?;
        let homes = storages.iter().map(|storage| self.home(catalog, database, storage.oid));
        Ok(homes.collect::<Result<BTreeSet<_>>>()?.into_iter().collect())
    }
}
