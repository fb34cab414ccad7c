//! Whether a lake can be written. A *foreign* lake, which another program made, cannot.

use tarn_sql::lake::Host;
use tarn_types::{Error, Result, err};

use super::store::Catalog;

pub fn read_only() -> Error {
    err!(READ_ONLY_SQL_TRANSACTION, "the lake is read-only, because Tarn did not make it")
}

pub fn is_foreign(host: &Host) -> Result<bool> {
    Ok(Catalog::of(&host.newest()?).mirror()?.is_some_and(|mirror| mirror.is_foreign))
}

pub fn require_own(host: &Host) -> Result<()> {
    if is_foreign(host)? { Err(read_only()) } else { Ok(()) }
}

/// Fails if the lake is foreign, or if this transaction cannot write it.
pub fn require_writable(host: &Host) -> Result<()> {
    require_own(host).and_then(|()| host.note_lake_write())
}
