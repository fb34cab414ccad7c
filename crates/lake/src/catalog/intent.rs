//! The log of files that are being written.
//!
//! An intent is committed before its file is begun, and is closed by the commit that lists the file
//! in the catalog. It has the xid of the writer, which under a savepoint is the savepoint's own. So
//! one rule covers errors, rollbacks and crashes alike: **once that xid is no longer running, the
//! file of an intent that is still open belongs to nobody.**

use serde::{Deserialize, Serialize};
use tarn_catalog::{IntoSql, Oid};
use tarn_mvcc::{DatabaseId, SpaceId, Transaction, View, Xid};
use tarn_types::{Error, Result};

use crate::json;
use crate::storage::location::Location;

pub const PREFIX: u8 = b'i';

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct IntentId(pub u64);

impl IntentId {
    pub fn key(self) -> Vec<u8> {
        [&[PREFIX][..], &self.0.to_be_bytes()].concat()
    }

    pub fn location(self, view: &View) -> Result<Location> {
        let found =
            view.get(SpaceId::LOCAL, &self.key(), |entry| json::decode::<Intent>(entry.value));
        Ok(found.sql()?.ok_or_else(|| Error::internal("an intent is missing"))??.location)
    }

    /// Closes the intent if the transaction commits.
    pub fn close(self, transaction: &Transaction, view: &View) -> Result<()> {
        transaction.delete(view, SpaceId::LOCAL, &self.key()).sql()
    }
}

#[derive(Serialize, Deserialize)]
pub struct Intent {
    pub id: IntentId,
    pub database: Oid,
    pub xid: Xid,
    pub command: u32,
    /// The statement or the procedure that writes the file.
    pub kind: String,
    pub location: Location,
    /// Set if the location is the folder of this dropped database. The folder goes when no backup
    /// reads it.
    pub dropped: Option<DatabaseId>,
    /// Whether the lake is shared. Then only the catalog server knows whether the file was
    /// committed.
    pub is_shared: bool,
}
