//! A transaction's changes to the lake, from its commands to its commit.
//!
//! Each change to a table is a key that the transaction writes in the table's own space, and that
//! its pre-commit step deletes again. So the engine's ordinary rules say which commands see it and
//! what a savepoint undoes. And since every scan reads that whole space, Serializable tracks reads
//! and writes by table, while two inserts never meet.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use roaring::{RoaringBitmap, RoaringTreemap};
use serde::{Deserialize, Serialize};
use tarn_catalog::{IntoSql, Relation};
use tarn_mvcc::{Counter, View};
use tarn_sql::lake::Host;
use tarn_types::Result;

use super::intent::IntentId;
use super::key::{Key, Record};
use super::records::{ColumnId, DataFile, FileId, SnapshotId, StoredFile};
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
    /// Rows that may stay inline.
    Inserted(Vec<Vec<u8>>),
    /// Inline rows, by their handles: a committed row's id, or else an [`own_handle`].
    DeletedInline(RoaringTreemap),
    /// Every row goes, whichever files a snapshot has it in.
    Truncated,
    /// No command sees this, since it changes no answer.
    Merged(Box<Merge>),
}

/// Names one of the transaction's own inline rows, by its change and its place there.
pub fn own_handle(change: u64, index: usize) -> u64 {
    1 << 63 | change << 16 | index as u64
}

pub fn is_own(handle: u64) -> bool {
    handle >> 63 == 1
}

/// Files that are to take the place of other files or of inline rows, in every lake snapshot.
#[derive(Clone, Serialize, Deserialize)]
pub struct Merge {
    /// The newest snapshot when the inputs were read.
    pub snapshot: SnapshotId,
    pub inputs: MergeInputs,
    pub outputs: Vec<MergedFile>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum MergeInputs {
    Files(Vec<FileId>),
    /// The ids of the first and the last row.
    Inline(std::ops::RangeInclusive<u64>),
}

/// A file whose lifespan is set.
#[derive(Clone, Serialize, Deserialize)]
pub struct MergedFile {
    pub added: AddedFile,
    pub deletes: Option<DatedDeletes>,
}

/// A new delete file that says which snapshot deleted each row. Its lifespan begins with the last.
#[derive(Clone, Serialize, Deserialize)]
pub struct DatedDeletes {
    pub stored: StoredFile,
    pub intent: IntentId,
    pub since: SnapshotId,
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
    pub deleted_inline: RoaringTreemap,
    pub is_truncated: bool,
    pub merges: Vec<Merge>,
    /// The number of rows that may stay inline, deleted or not.
    pub inserted_rows: usize,
    /// The changes that have those rows, which are read only when needed.
    inserted: Vec<u64>,
    keys: Vec<u64>,
}

impl PendingChanges {
    pub fn read(view: &View, table: &Relation) -> Result<PendingChanges> {
        let mut scan = view.scan_all(table.space);
        let mut pending = PendingChanges::default();
        while let Some(entry) = scan.advance().sql()? {
            let key = u64::from_be_bytes(entry.key.try_into().map_err(internal)?);
            pending.keys.push(key);
            match postcard::from_bytes(entry.value).map_err(internal)? {
                PendingChange::Added(added) => pending.added.push(*added),
                PendingChange::Deleted { path, rows } => {
                    *pending.deleted.entry(path).or_default() |= rows
                }
                PendingChange::Removed { path } => _ = pending.removed.insert(path, false),
                PendingChange::Compacted { path } => _ = pending.removed.insert(path, true),
                PendingChange::Inserted(rows) => {
                    pending.inserted.push(key);
                    pending.inserted_rows += rows.len();
                }
                PendingChange::DeletedInline(rows) => pending.deleted_inline |= rows,
                PendingChange::Truncated => {
                    let PendingChanges { keys, removed, .. } = pending;
                    pending =
                        PendingChanges { keys, removed, is_truncated: true, ..Default::default() };
                }
                PendingChange::Merged(merge) => pending.merges.push(*merge),
            }
        }
        pending.added.retain(|added| !pending.removed.contains_key(&added.file.stored.path));
        Ok(pending)
    }

    /// Visits the inserted rows that have not been deleted again, each with its handle.
    pub fn visit_inserted(
        &self,
        view: &View,
        table: &Relation,
        mut visit: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        for &key in &self.inserted {
            let change = view
                .get(table.space, &key.to_be_bytes(), |entry| postcard::from_bytes(entry.value));
            let Some(PendingChange::Inserted(rows)) =
                change.sql()?.transpose().map_err(internal)?
            else {
                return Err(internal("a pending insert is gone"));
            };
            for (index, row) in rows.iter().enumerate() {
                let handle = own_handle(key, index);
                if !self.deleted_inline.contains(handle) {
                    visit(handle, row)?;
                }
            }
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub fn clear(&self, host: &Host, table: &Relation) -> Result<()> {
        self.keys.iter().try_for_each(|key| {
            host.transaction().delete(&host.view, table.space, &key.to_be_bytes()).sql()
        })
    }
}
