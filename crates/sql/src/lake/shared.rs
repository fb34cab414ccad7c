//! What a lake needs of SQL when other machines share it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tarn_mvcc::{LockMode, LockTimeouts};
use tarn_types::{Result, err};

use super::{Database, Host, Table};
use crate::Cluster;
use crate::cluster::{self, lock_database, no_database};
use crate::connection::Connection;
use crate::context::Context;
use crate::settings::Settings;

/// The `tarn worker` processes that a server spreads its queries over.
#[derive(Clone)]
pub struct Workers {
    /// Each as `host:port`.
    pub addresses: Vec<String>,
    pub secret: String,
}

/// What a command does when the catalog server cannot be reached.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    /// It goes on, since it may have no use for the lake.
    Optional,
    /// It waits for a while, and then fails.
    Needed,
}

bitflags::bitflags! {
    /// The kinds of table that a transaction has written. With a catalog server they commit apart.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct Written: u8 {
        const ROWS = 1;
        const LAKE = 1 << 1;
    }
}

/// Lets a thread of the lake's own work in a data folder, without keeping that open.
#[derive(Clone)]
pub struct Door(pub(crate) Weak<cluster::Shared>);

impl Door {
    /// Begins a transaction outside any session. Returns `None` if the folder has been closed.
    pub fn enter(&self, database: &Database) -> Option<Result<Host>> {
        Some(Cluster(self.0.upgrade()?).own_host(database, Settings::new(&[])))
    }
}

impl Cluster {
    pub fn door(&self) -> Door {
        Door(Arc::downgrade(&self.0))
    }

    pub(crate) fn own_host(&self, database: &Database, settings: Result<Settings>) -> Result<Host> {
        let backend = self.0.engine.backend();
        backend.enter(database.realm());
        let connection = Connection::new(self.clone(), backend, database.clone(), settings?);
        let host = Context::begin(&Arc::new(connection), None).newest_host()?;
        host.limit_lock_waits(Duration::from_secs(10));
        let found = lock_database(host.transaction(), &database.name, LockMode::RowExclusive)?;
        found
            .filter(|it| it.oid == database.oid)
            .map(|_| host)
            .ok_or_else(|| no_database(&database.name))
    }
}

impl Host {
    pub fn door(&self) -> Door {
        self.context.connection.cluster.door()
    }

    pub fn limit_lock_waits(&self, limit: Duration) {
        let timeouts = LockTimeouts { give_up: Some(limit), ..LockTimeouts::default() };
        self.context.connection.backend.set_lock_timeouts(timeouts);
    }

    pub fn isolation(&self) -> tarn_mvcc::Isolation {
        self.context.mode().isolation
    }

    pub fn lease_duration(&self) -> Duration {
        self.context.connection.settings.lock().lake_lease()
    }

    pub fn note_lake_write(&self) -> Result<()> {
        self.context.note_write(Written::LAKE)
    }

    /// The last check, before the catalog server commits.
    pub fn require_only_lake_writes(&self) -> Result<()> {
        if self.transaction().has_written(self.database().objects) {
            self.context.note_write(Written::ROWS)?;
        }
        self.note_lake_write()
    }

    /// Drops the definitions that were cached before a rollback to a savepoint of the lake's own.
    pub fn forget_definitions(&self) {
        self.context.catalog().note_change();
    }
}

impl Context {
    pub fn shares_lake(&self) -> bool {
        let lake = self.connection.cluster.0.lake.as_ref();
        lake.is_some_and(|lake| lake.is_shared(self.connection.database.oid))
    }

    /// Comes before a snapshot is taken, so that it has all that other nodes have committed.
    pub fn follow_lake(&self, urgency: Urgency) -> Result<()> {
        if self.shares_lake() && self.past.get().is_none() {
            self.lake()?.follow(&self.newest_host()?, urgency)?;
        }
        Ok(())
    }

    pub fn note_write_to(&self, table: &Table) -> Result<()> {
        match table.lake {
            Some(_) => self.note_write(Written::LAKE),
            None if table.has_rows() && !table.is_temporary() => self.note_write(Written::ROWS),
            None => Ok(()),
        }
    }

    fn note_write(&self, kind: Written) -> Result<()> {
        let written = Written::from_bits_retain(self.written.load(Relaxed)) | kind;
        if written.is_all() && self.shares_lake() {
            let message = "a transaction cannot write both row tables and lake tables when the lake has a separate catalog server";
            return Err(err!(FEATURE_NOT_SUPPORTED, "{message}").with_hint(
                "Copy the rows with metastore.copy_table() in one transaction, and delete them in the next.",
            ));
        }
        self.written.store(written.bits(), Relaxed);
        Ok(())
    }
}
