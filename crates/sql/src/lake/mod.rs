//! What this crate asks of a lake, and what it offers to a lake. `tarn_lake` is the other side.
//!
//! To SQL a lake table is an ordinary table: it has the same definition, locks and constraints, and
//! its rows pass through the same plans. A [`Lake`] comes in only where the rows are read and
//! written.

pub mod batch;
mod extension;
mod host;
mod participant;
mod shared;

use std::any::Any;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tarn_catalog::{
    Attribute, CatalogChange, Database, FileRequest, LakeOptions, LakeSpec, Oid, Relation,
    Statistics, TableLookup,
};
use tarn_mvcc::{CommandId, CommitSeq, Engine, View};
use tarn_types::{Comparison, Error, Result, Value};

pub use self::extension::{CatalogTable, Extension, Procedure, Returns};
pub use self::host::Host;
pub use self::shared::{Urgency, WeakCluster, Workers};
use crate::cluster::Options;
use crate::transaction::Context;

/// Rows, one at a time.
pub type Rows = Box<dyn Iterator<Item = Result<Vec<Value>>> + Send>;

/// Named pieces of files, in order.
pub type Pieces = Box<dyn Iterator<Item = Result<(String, Vec<u8>)>> + Send>;

pub trait Lake: Any + Send + Sync {
    /// Returns an OID for a new table.
    fn new_oid(&self, host: &Host) -> Result<Oid>;

    /// Reads the options of a new table, which has its columns.
    fn specify(&self, host: &Host, table: &Relation, options: &LakeOptions) -> Result<LakeSpec>;

    /// Checks a definition that is about to be stored.
    fn validate(&self, table: &Relation) -> Result<()>;

    /// Checks the names that a definition brings in. Names that the table had before may stay.
    fn admit_names(&self, host: &Host, old: Option<&Relation>, new: &Relation) -> Result<()>;

    /// Checks that a column's files could hold a new default.
    fn admit_default(&self, table: &Relation, position: usize, value: Value) -> Result<()>;

    /// Returns whether the files of a table can be read with this new type for one column.
    fn can_widen(&self, table: &Relation, position: usize, new: &Attribute) -> Result<bool>;

    /// Notes a change to the SQL catalog, which the lake's own catalog must follow at the commit.
    fn note(&self, host: &Host, change: CatalogChange) -> Result<()>;

    /// Returns the commit of a lake snapshot. The first snapshot has none.
    fn commit_of(&self, host: &Host, snapshot: u64) -> Result<Option<CommitSeq>>;

    /// Returns a table as the lake's own catalog had it.
    fn table_at(&self, host: &Host, snapshot: u64, which: TableLookup) -> Result<Option<Relation>>;

    /// Returns a table whose rows are those of some files outside the lake.
    fn table_of_files(&self, host: &Host, request: &FileRequest) -> Result<Relation>;

    /// Opens a file on S3.
    fn open_file(&self, host: Host, uri: &str) -> Result<Box<dyn InputFile>>;

    /// Starts a file on S3. It takes the place of any other of its name only once it is finished.
    fn create_file(&self, host: Host, uri: &str) -> Result<Box<dyn OutputFile>>;

    /// Returns whether a folder on S3 has no files.
    fn is_empty_folder(&self, host: &Host, uri: &str) -> Result<bool>;

    /// Returns a table's statistics, from those of its files.
    fn statistics(&self, host: &Host, table: &Relation) -> Result<Statistics>;

    /// Returns the size of a table's data files.
    fn bytes(&self, host: &Host, table: &Relation) -> Result<u64>;

    /// Reads the columns at `positions`. The scan may leave out the rows that fail a test.
    fn scan(
        &self,
        host: Host,
        table: &Relation,
        positions: &[usize],
        tests: &[(usize, Test)],
    ) -> Result<Box<dyn Scan>>;

    /// Starts part of a plan in the batch engine, or [declines](batch::decline).
    fn run(&self, host: Host, query: batch::Query) -> Result<Box<dyn batch::Run>>;

    fn change(&self, host: Host, table: Arc<Relation>) -> Result<Box<dyn Changes>>;

    /// Inserts all the rows of some files without making values of them, and returns their number.
    /// Only NOT NULL is enforced. Returns `None`, having done nothing, if that cannot be done.
    fn load_files(
        &self,
        host: &Host,
        table: &Relation,
        source: &FileColumns,
    ) -> Result<Option<u64>>;

    fn truncate(&self, host: &Host, table: &Relation) -> Result<()>;

    /// Starts a Parquet file outside the lake.
    fn encoder(&self, columns: &[Attribute], options: &LakeOptions) -> Result<Box<dyn Encoder>>;

    /// The pre-commit step of a transaction that has [state](Host::state).
    fn prepare_commit(&self, host: &Host) -> Result<()>;

    /// Removes the files that were written by transactions, or under savepoints, that did not keep
    /// them.
    fn tidy(&self);

    /// Describes each of the database's files that is missing or damaged.
    fn faults(&self, host: &Host) -> Result<Vec<String>>;

    /// Returns whether a database's lake has a separate catalog server.
    fn is_shared(&self, database: Oid) -> bool;

    /// Brings this node up to date with the catalog server.
    fn follow(&self, host: &Host, urgency: Urgency) -> Result<()>;

    /// Starts and stops the work that keeps a node in touch with catalog servers.
    fn start(&self, cluster: WeakCluster);

    fn stop(&self);

    /// Reads the files of a database, named by their places in a backup's folder. The files that
    /// only the `named` snapshots read are included.
    fn backup(&self, host: Host, named: &[View], database: &Database) -> Result<(u64, Pieces)>;

    /// Returns how much of the data folder's disk expiring all of a database's history would free.
    fn history_bytes(&self, view: &View, database: &Database) -> Result<u64>;
}

/// A condition on one column. Its values have the same form as the column's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Test {
    Compare(Comparison, Value),
    In(Vec<Value>),
    IsNull,
    IsNotNull,
}

pub trait Scan: Send {
    fn advance(&mut self) -> Result<Option<Batch>>;
}

pub struct Batch {
    /// The rows' ids, for the [`Changes`] of the same view. They mean nothing outside that view.
    pub rows: Vec<u64>,
    pub columns: Vec<Vec<Value>>,
}

/// One command's changes to one table. Later commands see the changes after `finish`.
pub trait Changes: Send {
    fn insert(&mut self, values: &[Value]) -> Result<()>;

    /// Returns the command of this transaction that has deleted a row, if one has. Fails if
    /// another transaction has.
    fn deleted_by(&mut self, row: u64) -> Result<Option<CommandId>>;

    fn delete(&mut self, row: u64) -> Result<()>;

    fn finish(self: Box<Self>) -> Result<()>;
}

/// Encodes rows as a Parquet file. Each call returns the next bytes of the file.
pub trait Encoder {
    fn write(&mut self, row: &[Value]) -> Result<Vec<u8>>;

    fn finish(self: Box<Self>) -> Result<Vec<u8>>;
}

/// Files outside the lake, and which of their columns fills each column of a table.
pub struct FileColumns {
    pub table: Arc<Relation>,
    pub positions: Vec<usize>,
}

/// A file that COPY reads.
pub trait InputFile {
    fn bytes(&self) -> u64;

    /// Appends the next bytes. Returns false at the end.
    fn read(&mut self, buffer: &mut Vec<u8>) -> Result<bool>;
}

/// A file that COPY writes.
pub trait OutputFile {
    fn write(&mut self, bytes: &[u8]) -> Result<()>;

    fn finish(&mut self) -> Result<()>;
}

/// Reads the live columns of every row of a lake table.
pub fn rows_of(lake: &dyn Lake, host: Host, table: &Relation) -> Result<Rows> {
    let positions: Vec<_> = table.live_columns().map(|(position, _)| position).collect();
    Ok(lake.scan(host, table, &positions, &[])?.into_rows())
}

impl dyn Scan {
    pub fn into_rows(mut self: Box<Self>) -> Rows {
        let mut left = 0;
        let mut columns = Vec::new();
        Box::new(std::iter::from_fn(move || {
            while left == 0 {
                let batch = match self.advance().transpose()? {
                    Ok(batch) => batch,
                    Err(error) => return Some(Err(error)),
                };
                left = batch.rows.len();
                columns = batch.columns.into_iter().map(Vec::into_iter).collect();
            }
            left -= 1;
            Some(Ok(columns.iter_mut().filter_map(Iterator::next).collect()))
        }))
    }
}

/// Makes the lake of a data folder.
pub type OpenLake = fn(&Arc<Engine>, &Path, &Options) -> Result<Box<dyn Lake>>;

impl Context {
    pub fn lake(&self) -> Result<&dyn Lake> {
        self.connection.cluster.0.lake.as_deref().ok_or_else(|| {
            Error::unsupported("the lake in this build")
                .with_hint("Build Tarn with the feature \"lake\".")
        })
    }

    pub fn tell_lake(&self, change: CatalogChange) -> Result<()> {
        match self.lake() {
            Ok(lake) => lake.note(&self.newest_host()?, change),
            Err(error) if matches!(change, CatalogChange::Table(_)) => Err(error),
            // A build without the lake has no lake catalog to keep up to date.
            Err(_) => Ok(()),
        }
    }

    pub fn has_workers(&self) -> bool {
        self.connection.cluster.0.has_workers
    }

    pub fn host(&self, view: &View) -> Result<Host> {
        Ok(Host { context: self.shared()?, view: view.clone() })
    }

    /// Returns a host that sees the newest state, which DDL works from.
    pub fn newest_host(&self) -> Result<Host> {
        self.host(&self.transaction.newest_view())
    }
}
