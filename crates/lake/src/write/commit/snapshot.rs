//! The lake snapshot that a commit makes, with its counters.

use crate::catalog::retention::StoredRetention;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::SystemTime;

use tarn_catalog::Relation;
use tarn_mvcc::Transaction;
use tarn_sql::lake::Host;
use tarn_types::{Result, Value};

use crate::catalog::key::Record;
use crate::catalog::records::{CatalogId, FileId, Registered, Snapshot, SnapshotId};
use crate::catalog::store::Catalog;
use crate::shared::publish::Journal;

/// The lake snapshot that is being made.
pub struct NewSnapshot<'a> {
    pub host: &'a Host,
    pub transaction: &'a Transaction,
    pub catalog: Catalog,
    pub snapshot: Snapshot,
    /// The changes in DuckLake's words. DuckLake refuses any word that it does not know.
    pub changes: BTreeSet<String>,
    /// Whether there is a change that DuckLake has no word for.
    has_other_changes: bool,
    /// The schema version of the snapshot before.
    pub schema_version: u64,
    pub is_shared: bool,
    /// The tables that get a new name, each with its schema.
    pub named: Vec<(Arc<Relation>, CatalogId)>,
    pub journal: RefCell<Journal>,
}

impl<'a> NewSnapshot<'a> {
    pub fn begin(host: &'a Host, is_shared: bool) -> Result<NewSnapshot<'a>> {
        let catalog = Catalog::of(host);
        let last = catalog.last_snapshot()?.unwrap_or_else(Snapshot::first);

        Ok(NewSnapshot {
            schema_version: last.schema_version,
            snapshot: last.next(Value::timestamp(SystemTime::now()).as_int()?),
            transaction: host.transaction(),
            changes: BTreeSet::new(),
            has_other_changes: false,
            journal: RefCell::default(),
            named: Vec::new(),
            is_shared,
            host,
            catalog,
        })
    }

    /// Stores the snapshot. A transaction that has changed nothing after all makes none.
    pub fn finish(&mut self) -> Result<()> {
        if self.changes.is_empty() && !self.has_other_changes {
            return Ok(());
        }
        if self.catalog.last_snapshot()?.is_none() {
            self.put(&Snapshot { time: self.snapshot.time - 1, ..Snapshot::first() })?;
            if !self.is_shared {
                self.put(&StoredRetention::OF_NEW_LAKE)?;
            }
        }
        self.snapshot.changes = Vec::from_iter(std::mem::take(&mut self.changes)).join(",");
        self.put(&self.snapshot)
    }

    /// Gives this snapshot's id to the storages or folders that the transaction adds and removes.
    pub fn number<T>(&mut self) -> Result<()>
    where
        Registered<T>: Record,
    {
        for mut registered in self.catalog.all::<Registered<T>>()? {
            if registered.begin.is_none() || (registered.is_removed && registered.end.is_none()) {
                registered.begin = registered.begin.or(Some(self.id()));
                registered.end = registered.is_removed.then_some(self.id());
                self.put(&registered)?;
                self.has_other_changes = true;
            }
        }
        Ok(())
    }

    pub fn id(&self) -> SnapshotId {
        self.snapshot.id
    }

    pub fn new_catalog_id(&mut self) -> CatalogId {
        self.snapshot.next_catalog_id.0 += 1;
        CatalogId(self.snapshot.next_catalog_id.0 - 1)
    }

    pub fn new_file_id(&mut self) -> FileId {
        self.snapshot.next_file_id.0 += 1;
        FileId(self.snapshot.next_file_id.0 - 1)
    }

    pub fn put(&self, record: &impl Record) -> Result<()> {
        self.journal.borrow_mut().keys.insert(record.whole_key());
        self.catalog.put(self.transaction, record)
    }

    pub fn remove(&self, record: &impl Record) -> Result<()> {
        self.journal.borrow_mut().keys.insert(record.whole_key());
        self.catalog.remove(self.transaction, record)
    }
}
