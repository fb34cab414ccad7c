//! Finding the storages and the shared folders that have not been removed.

use tarn_mvcc::LockMode;
use tarn_sql::lake::Host;
use tarn_types::{Result, err};

use super::folders::{DEFAULT_STORAGE, Folders};
use super::records::{Registered, SharedFolder, Storage};
use super::store::Catalog;

impl Folders {
    pub fn live_storages(&self, host: &Host) -> Result<Vec<Registered<Storage>>> {
        let all = self.storages(&Catalog::of(&host.newest()?), host.database())?;
        Ok(all.into_iter().filter(|storage| !storage.is_removed).collect())
    }

    pub fn lock_storage(
        &self,
        host: &Host,
        name: &str,
        mode: LockMode,
    ) -> Result<Registered<Storage>> {
        let mut locked = None;
        loop {
            let storage = find(self.live_storages(host)?, "storage", name)?;
            if storage.oid == DEFAULT_STORAGE.0 || locked.replace(storage.oid) == Some(storage.oid)
            {
                return Ok(storage);
            }
            host.lock(storage.oid, mode)?;
        }
    }

    /// Finds a storage, and keeps it from being removed.
    pub fn use_storage(&self, host: &Host, name: &str) -> Result<Registered<Storage>> {
        match &self.live_storages(host)?[..] {
            // A shared lake has no built-in storage, so its only storage is the default.
            [only] if name == DEFAULT_STORAGE.1 => {
                self.lock_storage(host, &only.name, LockMode::AccessShare)
            }
            all if name == DEFAULT_STORAGE.1 && all.iter().all(|storage| storage.name != name) => {
                Err(err!(UNDEFINED_OBJECT, "the shared lake has no default storage").with_hint(
                    "Call metastore.add_storage(). With several, name one in WITH (storage = ...).",
                ))
            }
            _ => self.lock_storage(host, name, LockMode::AccessShare),
        }
    }
}

pub fn shared_folders(host: &Host) -> Result<Vec<Registered<SharedFolder>>> {
    let all = Catalog::of(&host.newest()?).all::<Registered<SharedFolder>>()?;
    Ok(all.into_iter().filter(|folder| !folder.is_removed).collect())
}

pub fn find<T>(all: Vec<Registered<T>>, noun: &str, name: &str) -> Result<Registered<T>> {
    all.into_iter()
        .find(|registered| registered.name == name)
        .ok_or_else(|| err!(UNDEFINED_OBJECT, "{noun} \"{name}\" does not exist"))
}
