//! Storages, and the connection to a catalog server.

use tarn_catalog::Oid;
use tarn_mvcc::LockMode;
use tarn_sql::lake::Host;
use tarn_types::{Result, Value, bail, err};

use super::register::{REGISTRY, begin, register, require_folder, unregister};
use super::table::drop_table;
use crate::catalog::definition;
use crate::catalog::folders::DEFAULT_STORAGE;
use crate::catalog::records::Storage;
use crate::catalog::registry::shared_folders;
use crate::catalog::store::Catalog;
use crate::lake::Lake;
use crate::shared::server::ServerAddress;
use crate::storage::place::Place;

fn existing_folder(host: &Host, uri: &str) -> Result<Place> {
    if !uri.contains("://") {
        bail!(
            INVALID_PARAMETER_VALUE,
            "\"{uri}\" is not a URI such as file:///srv/lake or s3://bucket/lake"
        );
    }
    require_folder(host, Lake::of(host)?.folders.find(uri)?)
}

pub fn add_storage(host: &Host, args: &[Value]) -> Result<()> {
    let host = begin(host, "metastore.add_storage()")?;
    let name = args[0].as_str()?;
    let uri = args[1].as_str()?;
    let tmp_uri = Some(args[2].as_str()?).filter(|given| !given.is_empty()).unwrap_or(uri);
    if name.is_empty() {
        bail!(INVALID_NAME, "a storage needs a name");
    }
    if Lake::of(&host)?.folders.live_storages(&host)?.iter().any(|storage| storage.name == name) {
        bail!(DUPLICATE_OBJECT, "storage \"{name}\" already exists");
    }
    let root = existing_folder(&host, uri)?;
    let free_bytes_min = host.free_bytes_min();
    existing_folder(&host, tmp_uri)?;
    let free_bytes = root.free_bytes()?;
    if free_bytes < free_bytes_min {
        return Err(err!(DISK_FULL, "\"{root}\" has only {} MB free", free_bytes >> 20)
            .with_hint("A storage needs as much as the setting tarn.lake_min_free_space."));
    }
    let owner = match Lake::of(&host)?.links.of_host(&host).and(Catalog::of(&host).mirror()?) {
        Some(mirror) => mirror.lake,
        None => Lake::of(&host)?.folders.owner()?,
    };
    let uri = uri.into();
    let tmp_uri = tmp_uri.into();
    register(&host, name, Storage { root: root.to_string(), uri, tmp_uri, free_bytes_min, owner })
}

/// Removes a storage, with its tables and its shared folders.
pub fn remove_storage(host: &Host, args: &[Value]) -> Result<()> {
    let host = begin(host, "metastore.remove_storage()")?;
    let storage = Lake::of(&host)?.folders.lock_storage(
        &host,
        args[0].as_str()?,
        LockMode::AccessExclusive,
    )?;
    if storage.oid == DEFAULT_STORAGE.0 {
        bail!(DEPENDENT_OBJECTS_STILL_EXIST, "cannot remove the default storage");
    }
    empty_storage(&host, storage.oid, false)?;
    unregister(&host, storage)
}

fn empty_storage(host: &Host, storage: Oid, cascade: bool) -> Result<()> {
    for table in host.lake_tables()? {
        if definition::spec(&table)?.storage == storage.0 {
            host.lock(table.oid, LockMode::AccessExclusive)?;
            // The table may have been renamed or dropped during the wait.
            host.table(table.oid)?
                .map_or(Ok(()), |table| drop_table(host, &table, true, cascade))?;
        }
    }
    shared_folders(host)?
        .into_iter()
        .filter(|folder| folder.entry.storage == storage)
        .try_for_each(|folder| unregister(host, folder))
}

/// Connects the database to a catalog server. An empty argument stands for the usual value.
pub fn define_catalog_connection(host: &Host, args: &[Value]) -> Result<()> {
    host.require_writable("metastore.define_catalog_connection()")?;
    host.lock(REGISTRY, LockMode::Exclusive)?;
    let or = |at: usize, usual: &str| {
        args[at].as_str().map(|text| if text.is_empty() { usual } else { text }.to_owned())
    };
    let given = |at| or(at, "").map(|text| Some(text).filter(|text| !text.is_empty()));
    let port = or(1, "5432")?
        .parse()
        .map_err(|_| err!(INVALID_PARAMETER_VALUE, "the port must be a number up to 65535"))?;
    let user = or(3, "postgres")?;
    let address = ServerAddress {
        host: or(0, "localhost")?,
        port,
        database: or(2, &user)?,
        password: or(4, "")?,
        sslmode: given(5)?,
        sslrootcert: given(6)?,
        user,
    };
    Lake::of(host)?.links.define(host, address)
}

/// Makes the catalog, which can be missing only on a separate server. With `force_init`, drops
/// everything in an existing catalog.
pub fn init(host: &Host, args: &[Value]) -> Result<Value> {
    if let Some(link) = Lake::of(host)?.links.of_host(host) {
        host.require_writable("metastore.init()")?;
        if link.init(host)? {
            return Ok("The lake's catalog has been made.".into());
        }
    }
    if !args[0].as_bool()? {
        return Ok("The lake's catalog exists already.".into());
    }
    let host = begin(host, "metastore.init()")?;
    for storage in Lake::of(&host)?.folders.live_storages(&host)? {
        let storage = Lake::of(&host)?.folders.lock_storage(
            &host,
            &storage.name,
            LockMode::AccessExclusive,
        )?;
        empty_storage(&host, storage.oid, true)?;
        if storage.oid != DEFAULT_STORAGE.0 {
            unregister(&host, storage)?;
        }
    }
    Ok("The lake's tables, storages and shared folders have been removed.".into())
}
