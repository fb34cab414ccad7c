//! Adding a storage or a shared folder to the registry, and removing one.

use tarn_catalog::Oid;
use tarn_mvcc::LockMode;
use tarn_sql::lake::Host;
use tarn_types::{Result, err};

use crate::catalog::key::Record;
use crate::catalog::pending::{self, Action};
use crate::catalog::records::Registered;
use crate::catalog::store::Catalog;
use crate::lake::Lake;
use crate::network::wait;
use crate::storage::place::Place;

/// The lock on all the storages and folders of a database. Adding or removing one is rare, so
/// transactions simply take turns.
pub const REGISTRY: Oid = Oid(15003);

/// Locks the registry, and returns a host with the newest view.
pub fn begin(host: &Host, procedure: &str) -> Result<Host> {
    host.command(procedure)?.lock(REGISTRY, LockMode::Exclusive)?;
    let host = host.newest()?;
    pending::request(&host, Action::Register).map(|()| host)
}

pub fn register<T>(host: &Host, name: &str, entry: T) -> Result<()>
where
    Registered<T>: Record,
{
    let new = Registered {
        oid: Lake::of(host)?.links.new_oid(host)?,
        name: name.to_owned(),
        begin: None,
        end: None,
        is_removed: false,
        entry,
    };
    Catalog::of(host).put(host.transaction(), &new)
}

pub fn unregister<T>(host: &Host, registered: Registered<T>) -> Result<()>
where
    Registered<T>: Record,
{
    Catalog::of(host).put(host.transaction(), &Registered { is_removed: true, ..registered })
}

pub fn require_folder(host: &Host, place: Place) -> Result<Place> {
    if wait(host.env(), place.is_folder())? {
        Ok(place)
    } else {
        Err(err!(WRONG_OBJECT_TYPE, "\"{place}\" is not a folder"))
    }
}
