//! Shared folders, from which roles may import files.

use tarn_catalog::{Access, ObjectKind, Oid, Privileges, denied};
use tarn_mvcc::LockMode;
use tarn_sql::lake::Host;
use tarn_types::{Result, Value, bail, err};

use super::register::{REGISTRY, begin, register, require_folder, unregister};
use crate::catalog::records::SharedFolder;
use crate::catalog::registry::{find, shared_folders};
use crate::catalog::store::Catalog;
use crate::error::file_error;
use crate::lake::Lake;
use crate::storage::place::Place;

pub fn add_folder(host: &Host, args: &[Value]) -> Result<()> {
    let host = begin(host, "metastore.add_folder()")?;
    let name = args[0].as_str()?;
    if name.is_empty() || name.contains('/') {
        bail!(INVALID_NAME, "a shared folder needs a name without \"/\"");
    }
    let storage = Lake::of(&host)?.folders.use_storage(&host, args[1].as_str()?)?;
    let root = Lake::of(&host)?.folders.find(&storage.entry.root)?;
    let path =
        root.relative(&require_folder(&host, root.inside(args[2].as_str()?)?)?).unwrap_or_default();
    for other in shared_folders(&host)? {
        if other.name == name || (other.entry.storage, &other.entry.path) == (storage.oid, &path) {
            bail!(DUPLICATE_OBJECT, "shared folder \"{}\" already exists", other.name);
        }
    }
    register(
        &host,
        name,
        SharedFolder { storage: storage.oid, path, access: Access::of(Oid::METASTORE_ADMIN) },
    )
}

pub fn remove_folder(host: &Host, args: &[Value]) -> Result<()> {
    let host = begin(host, "metastore.remove_folder()")?;
    unregister(&host, find(shared_folders(&host)?, "shared folder", args[0].as_str()?)?)
}

pub fn edit_folder_access(
    host: &Host,
    name: &str,
    edit: impl Fn(&mut Access) -> Result<()>,
) -> Result<()> {
    // The edit is tried before the lock, so that a role that is refused keeps nobody waiting.
    edit(&mut find(shared_folders(host)?, "shared folder", name)?.entry.access)?;
    host.command("changing a folder's privileges")?.lock(REGISTRY, LockMode::Exclusive)?;
    let newest = host.newest()?;
    let mut folder = find(shared_folders(host)?, "shared folder", name)?;
    edit(&mut folder.entry.access)?;
    Catalog::of(&newest).put(newest.transaction(), &folder)
}

/// Finds a path that starts with the name of a shared folder. Also returns that folder.
pub fn shared_path(host: &Host, path: &str) -> Result<(Place, Place)> {
    let (name, rest) = path.split_once('/').unwrap_or((path, ""));
    if matches!(name, "" | "..") || name.ends_with(':') {
        return Err(err!(INSUFFICIENT_PRIVILEGE, "path \"{path}\" is not in a shared folder")
            .with_hint("Start it with the name that metastore.add_folder() gave one."));
    }
    let folder = find(shared_folders(host)?, "shared folder", name)?.entry;
    if !folder.access.held_by(&*host.authority()?, ObjectKind::Folder).contains(Privileges::SELECT)
    {
        return Err(denied("shared folder", name));
    }
    let storage = Lake::of(host)?
        .folders
        .live_storages(host)?
        .into_iter()
        .find(|storage| storage.oid == folder.storage);
    let gone = || file_error("open", name, &std::io::Error::from(std::io::ErrorKind::NotFound));
    let folder = Lake::of(host)?
        .folders
        .find(&storage.ok_or_else(gone)?.entry.root)?
        .inside(&folder.path)?;
    Ok((folder.inside(rest)?, folder))
}
