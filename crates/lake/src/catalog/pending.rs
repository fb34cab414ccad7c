//! A transaction's changes to the lake, from its commands to its commit.
//!
//! Each change to a table is a key that the transaction writes in the table's own space, and that
//! its pre-commit step deletes again. So the engine's ordinary rules say which commands see it and
//! what a savepoint undoes. And since every scan reads that whole space, Serializable tracks reads
//! and writes by table, while two inserts never meet.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};
use tarn_catalog::{IntoSql, Relation};
use tarn_mvcc::{Counter, View};
use tarn_sql::lake::Host;
use tarn_types::Result;

use super::intent::IntentId;
use super::key::{Key, Record};
use super::records::{ColumnId, DataFile, SnapshotId};
use super::sketch::Sketch;
use super::store::Catalog;
use super::touched::Touched;
use super::writable;
use crate::error::internal;

/// A change to a table's files. Files are named by their paths, since they get their ids only at
/// the commit.
#[derive(Serialize, Deserialize)]
pub enum PendingChange {
    Added(Box<AddedFile>),
    Deleted {
        path: String,
        rows: RoaringBitmap,
    },
    Removed {
        path: String,
    },
    /// The file ends, and its rows are in files that were added with this change.
    Compacted {
        path: String,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct AddedFile {
    pub file: DataFile,
    pub intent: IntentId,
    pub sketches: BTreeMap<ColumnId, Sketch>,
}

/// A change to the lake as a whole. It is kept in the catalog's space, until the pre-commit step.
#[derive(Serialize, Deserialize)]
pub struct LakeRequest {
    id: u64,
    pub action: Action,
}

#[derive(Serialize, Deserialize)]
pub enum Action {
    AddSchema(String),
    ExpireBefore(i64),
    /// AXE's expiry: the files that these snapshots added are scheduled for deletion at once.
    ExpireSnapshots(BTreeSet<SnapshotId>),
    /// A storage or a folder has been added or removed.
    Register,
}

impl Record for LakeRequest {
    const KIND: u8 = b'p';

    fn key(&self) -> Key {
        Key::of(self.id)
    }
}

pub fn request(host: &Host, action: Action) -> Result<()> {
    writable::require_writable(host)?;
    drop(Touched::of(host)?);
    let request = LakeRequest { id: host.engine().next_id(Counter::Row).sql()?, action };
    Catalog::of(host).put(host.transaction(), &request)
}

/// What a view sees of its transaction's changes to one table, taken together.
#[derive(Default)]
pub struct PendingChanges {
    /// The new files, without those that have been removed again.
    pub added: Vec<AddedFile>,
    pub deleted: HashMap<String, RoaringBitmap>,
    /// The paths of the removed files, each with whether a compaction removed it.
    pub removed: HashMap<String, bool>,
    keys: Vec<Vec<u8>>,
}

impl PendingChanges {
    pub fn read(view: &View, table: &Relation) -> Result<PendingChanges> {
        let mut scan = view.scan_all(table.space);
        let mut pending = PendingChanges::default();
        while let Some(entry) = scan.advance().sql()? {
            pending.keys.push(entry.key.to_vec());
            match postcard::from_bytes(entry.value).map_err(internal)? {
                PendingChange::Added(added) => pending.added.push(*added),
                PendingChange::Deleted { path, rows } => {
                    *pending.deleted.entry(path).or_default() |= rows
                }
                PendingChange::Removed { path } => _ = pending.removed.insert(path, false),
                PendingChange::Compacted { path } => _ = pending.removed.insert(path, true),
            }
        }
        pending.added.retain(|added| !pending.removed.contains_key(&added.file.stored.path));
        Ok(pending)
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub fn clear(&self, host: &Host, table: &Relation) -> Result<()> {
        self.keys
            .iter()
            .try_for_each(|key| host.transaction().delete(&host.view, table.space, key).sql())
    }
}
