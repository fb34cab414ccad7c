//! What a transaction remembers of the lake in memory, beside its pending changes.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard};
use roaring::RoaringBitmap;
use tarn_catalog::{Oid, Relation};
use tarn_mvcc::CommandId;
use tarn_sql::lake::Host;
use tarn_types::Result;

use super::definition;
use super::records::SnapshotId;

/// What the pre-commit step must look at. A rollback to a savepoint leaves too much in it, which is
/// harmless.
#[derive(Default)]
pub struct Touched {
    pub tables: BTreeSet<Oid>,
    pub schemas: bool,
    /// Whether any table has been created, altered or dropped.
    pub definitions: bool,
    /// Whether a procedure is running that writes files however few its rows are.
    pub writes_files: bool,
    /// The rows that commands have deleted, by file, even if those commands have not finished. Two
    /// parts of one statement must not both replace a row.
    pub deleted: HashMap<String, DeletedRows>,
    /// The same for inline rows, by their tables and handles.
    pub deleted_inline: HashMap<(Oid, u64), CommandId>,
    /// In a shared lake, how the transaction first found the lake.
    pub pin: Option<Result<Pin>>,
    /// In a shared lake, the revision and the name of each table when the transaction first changed
    /// it.
    pub revisions: BTreeMap<Oid, (u64, String)>,
    /// In a shared lake, the lake snapshot at which the transaction first changed each file. It is
    /// `None` for the transaction's own files.
    pub seen: HashMap<String, Option<SnapshotId>>,
    /// The transaction's count of rollbacks when `deleted` was last cleared.
    rollbacks: u64,
}

#[derive(Default)]
pub struct DeletedRows {
    pub all: RoaringBitmap,
    pub by_command: BTreeMap<CommandId, RoaringBitmap>,
}

/// The lake snapshot and the lease term at which a transaction first looked at a shared lake.
#[derive(Clone, Copy)]
pub struct Pin {
    pub snapshot: SnapshotId,
    pub term: Term,
}

/// Counts the leases that a process has had. A process takes a new lease only when it has lost the
/// last.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Term(pub u64);

impl Term {
    pub const NONE: Term = Term(0);
}

impl Touched {
    pub fn of(host: &Host) -> Result<MutexGuard<'_, Touched>> {
        let rollbacks = host.transaction().rollbacks();
        let mut touched = host.state::<Mutex<Touched>>()?.lock();
        // A rollback clears `deleted`. No command is running then, and later commands never meet
        // the rows that stay deleted.
        if std::mem::replace(&mut touched.rollbacks, rollbacks) != rollbacks {
            touched.deleted.clear();
            touched.deleted_inline.clear();
        }
        Ok(touched)
    }

    /// Notes the definition that a change is made under.
    pub fn note_table(&mut self, table: &Relation) -> Result<()> {
        let revision = definition::spec(table)?.revision;
        self.tables.insert(table.oid);
        self.revisions.entry(table.oid).or_insert_with(|| (revision, table.name.clone()));
        Ok(())
    }
}
