//! The records of the lake's catalog. They are kept as JSON, so a new field needs only a default.
//!
//! Each record holds the rows that DuckLake's tables have about one object, and what Tarn adds to
//! them. `metastore::tables::ducklake` lays the records out as those tables.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tarn_batch::SqlType;
use tarn_catalog::{MAIN_SCHEMA, Oid, Relation};
use tarn_mvcc::CommitSeq;
use tarn_types::Value;
use uuid::Uuid;

use super::key::{Key, Record};
use super::sketch::Sketch;
use crate::parquet::bounds::ColumnStats;
use crate::parquet::lake_type::LakeType;
use crate::parquet::schema::ParquetColumn;
use crate::storage::checksums::Checksums;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub struct $name(pub u64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl From<$name> for Value {
            fn from(id: $name) -> Value {
                Value::Int(id.0 as i64)
            }
        }
    )*};
}

ids! {
    /// Rises by one with each commit that changes the lake.
    SnapshotId;
    /// The id of a schema, a table or a partitioning.
    CatalogId;
    /// The id of a data file or a delete file.
    FileId;
    /// A column's position in its table, from 1, and its field id in the files.
    ColumnId;
}

impl ColumnId {
    pub fn at(position: usize) -> ColumnId {
        ColumnId(position as u64 + 1)
    }

    /// Returns the id of a column of a lake table.
    pub fn of(column: &ParquetColumn) -> ColumnId {
        ColumnId(column.id.unwrap_or_default() as u64)
    }

    pub fn position(self) -> usize {
        self.0 as usize - 1
    }
}

/// The lake snapshots that see something: from `begin` up to, but not including, `end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lifespan {
    pub begin: SnapshotId,
    pub end: Option<SnapshotId>,
}

impl Lifespan {
    pub fn from(begin: SnapshotId) -> Lifespan {
        Lifespan { begin, end: None }
    }

    pub fn includes(self, snapshot: SnapshotId) -> bool {
        self.begin <= snapshot && self.end.is_none_or(|end| snapshot < end)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Snapshot {
    pub id: SnapshotId,
    /// The time of the commit, as a `timestamptz`.
    pub time: i64,
    pub schema_version: u64,
    pub next_catalog_id: CatalogId,
    pub next_file_id: FileId,
    pub changes: String,
}

impl Snapshot {
    /// Returns the snapshot after this one, with no changes yet.
    pub fn next(&self, now: i64) -> Snapshot {
        // The times of snapshots keep the order of their ids, whatever the clock does.
        let time = now.max(self.time + 1);
        Snapshot { id: SnapshotId(self.id.0 + 1), time, changes: String::new(), ..*self }
    }

    /// Returns the snapshot of the empty lake. It is stored only once there is a second snapshot.
    pub fn first() -> Snapshot {
        Snapshot {
            id: SnapshotId(0),
            time: 0,
            schema_version: 0,
            next_catalog_id: CatalogId(1),
            next_file_id: FileId(0),
            changes: format!("created_schema:\"{MAIN_SCHEMA}\""),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Schema {
    pub id: CatalogId,
    pub uuid: Uuid,
    pub life: Lifespan,
    pub name: String,
}

impl Schema {
    /// Returns the schema `main`, which always exists and is not stored.
    pub fn main() -> Schema {
        Schema {
            id: CatalogId(0),
            uuid: Uuid::nil(),
            life: Lifespan::default(),
            name: MAIN_SCHEMA.into(),
        }
    }
}

/// Every definition of a table that a lake snapshot can still see.
#[derive(Clone, Serialize, Deserialize)]
pub struct TableHistory {
    pub oid: Oid,
    pub id: CatalogId,
    pub uuid: Uuid,
    pub storage: Oid,
    /// From the table's creation until it is dropped.
    pub life: Lifespan,
    pub names: Vec<(Lifespan, TableName)>,
    pub columns: Vec<(Lifespan, ColumnVersion)>,
    pub partition: Option<(CatalogId, Vec<ColumnId>)>,
    /// The lake's schema version at each change of its columns or its name.
    pub versions: Vec<(SnapshotId, u64)>,
    /// In a shared lake, the definition that every node must have in its SQL catalog.
    pub definition: Option<Relation>,
    /// The revision of `definition`.
    pub revision: u64,
    /// In a foreign lake, the URI of the table's folder.
    pub foreign_folder: Option<String>,
    /// In a foreign lake, what Tarn cannot read of the table, and in which snapshots.
    pub refusals: Vec<(Lifespan, String)>,
}

impl TableHistory {
    pub fn new(
        (oid, id, uuid): (Oid, CatalogId, Uuid),
        storage: Oid,
        life: Lifespan,
    ) -> TableHistory {
        TableHistory {
            oid,
            id,
            uuid,
            storage,
            life,
            names: Vec::new(),
            columns: Vec::new(),
            partition: None,
            versions: Vec::new(),
            definition: None,
            revision: 0,
            foreign_folder: None,
            refusals: Vec::new(),
        }
    }

    /// Returns the table's name, or `None` if the table has been dropped.
    pub fn name(&self) -> Option<&TableName> {
        self.names.iter().find(|(life, _)| life.end.is_none()).map(|(_, name)| name)
    }

    /// Returns the last version of a column, even if it has been dropped.
    pub fn column(&self, id: ColumnId) -> Option<&ColumnVersion> {
        self.columns.iter().map(|(_, column)| column).rfind(|column| column.id == id)
    }

    /// Returns whether the table has been renamed or moved since its last version began. Clients
    /// look for it there, in a snapshot that may have expired.
    pub fn has_stale_version(&self) -> bool {
        let named = self.names.last().map(|(life, _)| life.begin);
        self.versions.last().map(|version| version.0) < named
    }

    pub fn columns_at(&self, snapshot: SnapshotId) -> Vec<&ColumnVersion> {
        let live = self.columns.iter().filter(|(life, _)| life.includes(snapshot));
        let mut live: Vec<_> = live.map(|(_, column)| column).collect();
        live.sort_by_key(|column| (column.order(), column.id));
        live
    }

    pub fn has_changed_type(&self, column: ColumnId) -> bool {
        let mut types = self
            .columns
            .iter()
            .filter(|(_, version)| version.id == column)
            .map(|(_, version)| version.lake);
        types.next().is_some_and(|first| types.any(|ty| ty != first))
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct TableName {
    pub schema: CatalogId,
    pub name: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ColumnVersion {
    pub id: ColumnId,
    pub name: String,
    pub lake: LakeType,
    /// A built-in type, which stands in for a user's.
    pub sql: SqlType,
    /// As text, the value of the rows that are older than the column.
    pub initial_default: Option<String>,
    pub is_nullable: bool,
    /// In a foreign lake, the column's rank among the others, if that differs from its id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order: Option<u64>,
    /// The parts of a list, a struct or a map.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<ColumnVersion>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub enumeration: Option<Enumeration>,
}

/// The enum whose labels a `varchar` column has.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Enumeration {
    pub oid: Oid,
    /// The sort key of the initial default, whose label may have changed since.
    pub initial_default: Option<i64>,
}

impl ColumnVersion {
    pub fn order(&self) -> u64 {
        self.order.unwrap_or(self.id.0)
    }
}

/// A table's statistics. The bounds cover every file that the table has had since it was last
/// empty.
#[derive(Clone, Serialize, Deserialize)]
pub struct TableStats {
    pub table: Oid,
    /// The number of rows in the table's files, deleted or not.
    pub rows: u64,
    pub deleted_rows: u64,
    pub bytes: u64,
    pub next_row_id: u64,
    pub columns: BTreeMap<ColumnId, (ColumnStats, Sketch)>,
}

/// What data files and delete files have in common.
#[derive(Clone, Serialize, Deserialize)]
pub struct StoredFile {
    pub id: FileId,
    pub table: Oid,
    pub life: Lifespan,
    /// No snapshot up to this commit knows of the file.
    pub after: CommitSeq,
    /// Relative to the table's folder. In a foreign lake the path is absolute.
    pub path: String,
    pub rows: u32,
    pub footer_bytes: u32,
    pub checksums: Arc<Checksums>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct DataFile {
    pub stored: StoredFile,
    pub row_id_start: u64,
    pub partition_values: Vec<Option<String>>,
    pub stats: BTreeMap<ColumnId, ColumnStats>,
    /// For a file that another program wrote, the names and the ids of its columns, in the file's
    /// order.
    pub mapping: Option<Vec<(String, ColumnId)>>,
    /// After a compaction, the runs of rows: the snapshot that added each run, and its length.
    pub origins: Vec<(SnapshotId, u32)>,
    pub deletes: Option<DeleteFile>,
    /// The positions that a foreign lake's catalog deletes, each with the snapshot that deleted it.
    pub inlined_deletes: Vec<(SnapshotId, u32)>,
    /// Set if each row has its own id and the snapshot that added it, as after a flush or a merge.
    #[serde(default)]
    pub lineage: Option<Lineage>,
}

/// The bounds of the ids and the snapshots in a file. The first snapshot begins the file's life.
#[derive(Clone, Serialize, Deserialize)]
pub struct Lineage {
    pub row_ids: std::ops::RangeInclusive<u64>,
    pub last: SnapshotId,
}

impl DataFile {
    pub fn new(stored: StoredFile) -> DataFile {
        DataFile {
            stored,
            row_id_start: 0,
            partition_values: Vec::new(),
            stats: BTreeMap::new(),
            mapping: None,
            origins: Vec::new(),
            deletes: None,
            inlined_deletes: Vec::new(),
            lineage: None,
        }
    }

    /// Returns which snapshot added each run of rows, unless the file has a lineage.
    pub fn origins(&self) -> impl Iterator<Item = (SnapshotId, std::ops::Range<u32>)> {
        let whole = self.origins.is_empty().then_some((self.stored.life.begin, self.stored.rows));
        self.origins.iter().copied().chain(whole).scan(0, |end, (origin, rows)| {
            let start = std::mem::replace(end, *end + rows);
            Some((origin, start..*end))
        })
    }
}

/// The positions of all the deleted rows of one data file.
#[derive(Clone, Serialize, Deserialize)]
pub struct DeleteFile {
    pub stored: StoredFile,
    pub data_file: FileId,
    /// If the file says which snapshot deleted each row, the first of those snapshots.
    #[serde(default)]
    pub since: Option<SnapshotId>,
    /// Whether a later file says which snapshots deleted these rows. DuckLake's tables then list
    /// only the later file.
    #[serde(default)]
    pub is_superseded: bool,
}

impl DeleteFile {
    pub fn new(stored: StoredFile, data_file: FileId) -> DeleteFile {
        DeleteFile { stored, data_file, since: None, is_superseded: false }
    }

    /// Returns the snapshots that read this file, in Tarn or through DuckLake's tables.
    pub fn life(&self) -> Lifespan {
        let since = self.since.filter(|_| !self.is_superseded);
        Lifespan { begin: since.unwrap_or(self.stored.life.begin), ..self.stored.life }
    }
}

/// A file that only earlier snapshots read. Ended files are kept apart, so that the present costs
/// no more as the history grows.
#[derive(Clone, Serialize, Deserialize)]
pub enum EndedFile {
    /// The file has no `deletes`, since its delete files have ended too.
    Data(Box<DataFile>),
    Deletes(DeleteFile),
}

impl EndedFile {
    pub fn stored(&self) -> &StoredFile {
        match self {
            EndedFile::Data(file) => &file.stored,
            EndedFile::Deletes(file) => &file.stored,
        }
    }
}

/// A file that is to be erased.
#[derive(Clone, Serialize, Deserialize)]
pub struct ScheduledFile {
    pub id: FileId,
    pub table: Oid,
    pub storage: Oid,
    pub path: String,
    pub after: CommitSeq,
    pub time: i64,
    /// Whether the commit that wrote this record also took the file out of every lake snapshot.
    pub is_unlisted: bool,
}

/// A storage or a shared folder. The record is written before its transaction has a snapshot id, so
/// `begin` and `end` are filled in at the commit.
#[derive(Clone, Serialize, Deserialize)]
pub struct Registered<T> {
    pub oid: Oid,
    pub name: String,
    pub begin: Option<SnapshotId>,
    pub end: Option<SnapshotId>,
    pub is_removed: bool,
    pub entry: T,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Storage {
    pub root: String,
    pub uri: String,
    pub tmp_uri: String,
    pub free_bytes_min: u64,
    /// The id of the data folder that added the storage, or of the shared lake. A backup of that
    /// folder has its own copies of the files.
    pub owner: Uuid,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SharedFolder {
    pub storage: Oid,
    pub path: String,
    pub access: tarn_catalog::Access,
}

/// Rows that a foreign lake keeps in its catalog, as text.
#[derive(Serialize, Deserialize)]
pub struct InlinedRows {
    pub table: Oid,
    /// The schema version at which the table had these columns.
    pub version: u64,
    pub columns: Vec<(ColumnId, SqlType)>,
    pub rows: Vec<(Lifespan, Vec<Option<String>>)>,
}

/// How far the other records follow a catalog server.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mirror {
    pub lake: Uuid,
    /// Counts the server's commits, some of which make no lake snapshot. In a foreign lake, this is
    /// the id of the newest snapshot.
    pub version: i64,
    pub is_foreign: bool,
    /// The number of a foreign lake's snapshots. An expiry changes this, but not `version`.
    pub snapshots: i64,
    /// The edition of the rules by which a foreign lake's catalog was read.
    #[serde(default)]
    pub edition: u64,
}

macro_rules! records {
    ($($record:ty: $kind:literal, |$name:ident| $key:expr;)*) => {$(
        impl Record for $record {
            const KIND: u8 = $kind;

            fn key(&self) -> Key {
                let $name = self;
                $key
            }
        }
    )*};
}

records! {
    Snapshot: b's', |snapshot| Key::of(snapshot.id.0);
    Schema: b'n', |schema| Key::of(schema.id.0);
    TableHistory: b't', |history| Key::of(history.oid.0);
    TableStats: b'c', |stats| Key::of(stats.table.0);
    DataFile: b'd', |file| Key::of(file.stored.table.0).then(file.stored.id.0);
    EndedFile: b'e', |file| Key::of(file.stored().table.0).then(file.stored().id.0);
    InlinedRows: b'i', |rows| Key::of(rows.table.0).then(rows.version);
    Mirror: b'm', |_mirror| Key::default();
    ScheduledFile: b'x', |file| Key::of(file.id.0);
    Registered<Storage>: b'r', |storage| Key::of(storage.oid.0);
    Registered<SharedFolder>: b'f', |folder| Key::of(folder.oid.0);
}
