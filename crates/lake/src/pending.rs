//! A transaction's changes to the lake, from its commands to its commit.
//!
//! Each change to a table is a key that the transaction writes in the table's own space, and that
//! its pre-commit step deletes again. So the engine's ordinary rules say which commands see it and
//! what a savepoint undoes. And since every scan reads that whole space, Serializable tracks reads
//! and writes by table, while two inserts never meet.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard};
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};
use tarn_mvcc::{CommandId, Counter, View};
use tarn_sql::lake::{Host, IntoSql, Oid, Table};
use tarn_types::Result;

use crate::catalog::{Catalog, ColumnId, DataFile, Key, Record, SnapshotId};
use crate::error::internal;
use crate::intent::IntentId;
use crate::shared::{self, Pin};
use crate::statistics::Sketch;

/// Files are named by their paths, since they get their ids only at the commit.
#[derive(Serialize, Deserialize)]
pub enum Change {
    Added(Box<Added>),
    Deleted {
        path: String,
        rows: RoaringBitmap,
    },
    Removed {
        path: String,
    },
    /// Its rows are in files that were added with it.
    Compacted {
        path: String,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Added {
    pub file: DataFile,
    pub intent: IntentId,
    pub sketches: BTreeMap<ColumnId, Sketch>,
}

/// A change to the lake as a whole. It is kept in the catalog's space, until the pre-commit step.
#[derive(Serialize, Deserialize)]
pub struct Request {
    id: u64,
    pub action: Action,
}

#[derive(Serialize, Deserialize)]
pub enum Action {
    AddSchema(String),
    ExpireBefore(i64),
    /// They are AXE's: the files that they added are scheduled for deletion at once.
    ExpireSnapshots(BTreeSet<SnapshotId>),
    /// A storage or a folder has been added or removed.
    Register,
}

impl Record for Request {
    const KIND: u8 = b'p';

    fn key(&self) -> Key {
        Key::of(self.id)
    }
}

/// Where the pre-commit step must look. A rollback to a savepoint leaves it too large, which is harmless.
#[derive(Default)]
pub struct Touched {
    pub tables: BTreeSet<Oid>,
    pub schemas: bool,
    /// The rows that commands have deleted, by file, even if they have not yet finished. Two parts
    /// of one statement must not both replace a row.
    pub deleted: HashMap<String, DeletedRows>,
    /// For a shared lake: how the transaction first found it,
    pub pin: Option<Result<Pin>>,
    /// the revision and the name of each table when it was first changed,
    pub revisions: BTreeMap<Oid, (u64, String)>,
    /// and the lake snapshot at which each file was, unless it is the transaction's own.
    pub seen: HashMap<String, Option<SnapshotId>>,
    /// The transaction's count of rollbacks when `deleted` was begun.
    rollbacks: u64,
}

#[derive(Default)]
pub struct DeletedRows {
    pub all: RoaringBitmap,
    pub by_command: BTreeMap<CommandId, RoaringBitmap>,
}

impl Touched {
    pub fn of(host: &Host) -> Result<MutexGuard<'_, Touched>> {
        let rollbacks = host.transaction().rollbacks();
        let mut touched = host.state::<Mutex<Touched>>()?.lock();
        // No command is running at a rollback, and later ones never meet the rows that stay deleted.
        if std::mem::replace(&mut touched.rollbacks, rollbacks) != rollbacks {
            touched.deleted.clear();
        }
        Ok(touched)
    }
}

pub fn record(host: &Host, table: &Table, changes: impl IntoIterator<Item = Change>) -> Result<()> {
    shared::require_writable(host)?;
    Touched::of(host)?.note_table(table)?;
    let is_shared = shared::link_of(host)?.is_some();
    let snapshot = is_shared.then(|| Catalog::of(host).last_snapshot()).transpose()?.flatten();
    for change in changes {
        if let Some(snapshot) = &snapshot {
            let (path, seen) = match &change {
                Change::Added(added) => (&added.file.stored.path, None),
                Change::Deleted { path, .. }
                | Change::Removed { path }
                | Change::Compacted { path } => (path, Some(snapshot.id)),
            };
            Touched::of(host)?.seen.entry(path.clone()).or_insert(seen);
        }
        let key = host.engine().next_id(Counter::Row).sql()?.to_be_bytes();
        let value = postcard::to_stdvec(&change).map_err(internal)?;
        host.transaction().put(&host.view, table.space, &key, &value).sql()?;
    }
    Ok(())
}

pub fn request(host: &Host, action: Action) -> Result<()> {
    shared::require_writable(host)?;
    drop(Touched::of(host)?);
    let request = Request { id: host.engine().next_id(Counter::Row).sql()?, action };
    Catalog::of(host).put(host.transaction(), &request)
}

/// What a view sees of its transaction's changes to one table, taken together.
#[derive(Default)]
pub struct Pending {
    /// Without those that have been removed again.
    pub added: Vec<Added>,
    pub deleted: HashMap<String, RoaringBitmap>,
    /// Each with whether that was by compaction.
    pub removed: HashMap<String, bool>,
    keys: Vec<Vec<u8>>,
}

impl Pending {
    pub fn read(view: &View, table: &Table) -> Result<Pending> {
        let (mut scan, mut pending) = (view.scan_all(table.space), Pending::default());
        while let Some(entry) = scan.advance().sql()? {
            pending.keys.push(entry.key.to_vec());
            match postcard::from_bytes(entry.value).map_err(internal)? {
                Change::Added(added) => pending.added.push(*added),
                Change::Deleted { path, rows } => *pending.deleted.entry(path).or_default() |= rows,
                Change::Removed { path } => _ = pending.removed.insert(path, false),
                Change::Compacted { path } => _ = pending.removed.insert(path, true),
            }
        }
        pending.added.retain(|added| !pending.removed.contains_key(&added.file.stored.path));
        Ok(pending)
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub fn clear(&self, host: &Host, table: &Table) -> Result<()> {
        self.keys
            .iter()
            .try_for_each(|key| host.transaction().delete(&host.view, table.space, key).sql())
    }
}
