//! What a lake needs of SQL when other machines share it.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use tarn_catalog::CatalogReader;
use tarn_catalog::IntoSql;
use tarn_mvcc::LockTag;
use tarn_mvcc::Wait;

use tarn_catalog::{Database, Oid};
use tarn_mvcc::{Isolation, LockMode, LockTimeouts};
use tarn_types::{Result, SqlState, err};

use super::Host;
use super::participant::Written;
use crate::cluster::{Cluster, ClusterState, Connection, no_database};
use crate::settings::Settings;
use crate::transaction::Context;

/// How long a transaction outside any session waits for a lock.
const OWN_LOCK_WAIT: Duration = Duration::from_secs(10);

/// The `tarn worker` processes that a server spreads its queries over.
#[derive(Clone)]
pub struct Workers {
    /// The workers' addresses, each as `host:port`.
    pub addresses: Vec<String>,
    pub secret: String,
}

/// What a command does when the catalog server cannot be reached.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    /// The command goes on, since it may have no use for the lake.
    Optional,
    /// The command waits for a while, and then fails.
    Needed,
}

/// Lets the lake's background threads work in a data folder, without keeping the folder open.
#[derive(Clone)]
pub struct WeakCluster(pub(crate) Weak<ClusterState>);

impl WeakCluster {
    /// Begins a transaction outside any session. Returns `None` if the folder has been closed.
    pub fn begin(&self, database: &Database) -> Option<Result<Host>> {
        Some(Cluster(self.0.upgrade()?).own_host(database, Settings::new(&[])))
    }
}

impl Cluster {
    pub fn weak_cluster(&self) -> WeakCluster {
        WeakCluster(Arc::downgrade(&self.0))
    }

    pub(crate) fn own_host(&self, database: &Database, settings: Result<Settings>) -> Result<Host> {
        let backend = self.0.engine.backend();
        backend.enter(database.database_id());
        let connection = Connection::new(self.clone(), backend, database.clone(), settings?);
        let host = Context::begin(&Arc::new(connection), None).newest_host()?;
        host.limit_lock_waits(OWN_LOCK_WAIT);
        // The database may have been renamed since the lake learned of it.
        let transaction = host.transaction();
        transaction
            .lock(LockTag::Database(database.oid.0), LockMode::RowExclusive, Wait::Block)
            .sql()?;
        let all = CatalogReader::of_cluster(&transaction.newest_view()).databases()?;
        if all.iter().any(|found| found.oid == database.oid) {
            Ok(host)
        } else {
            Err(no_database(&database.name))
        }
    }
}

impl Host {
    pub fn weak_cluster(&self) -> WeakCluster {
        self.context.connection.cluster.weak_cluster()
    }

    pub fn limit_lock_waits(&self, limit: Duration) {
        let timeouts = LockTimeouts { give_up: Some(limit), ..LockTimeouts::default() };
        self.context.connection.backend.set_lock_timeouts(timeouts);
    }

    /// Ends a transaction that [`WeakCluster::begin`] began: a commit if `work` succeeds, or else a
    /// rollback.
    pub fn transact<T>(self, work: impl FnOnce(&Host) -> Result<T>) -> Result<T> {
        let outcome = work(&self).and_then(|done| self.context.commit().map(|_| done));
        outcome.inspect_err(|_| self.context.rollback())
    }

    /// Locks a table without making anyone wait who would not have waited anyway. So it joins the
    /// queue only while another holds the same mode, and otherwise tries again.
    pub fn lock_in_background(&self, table: Oid, mode: LockMode, limit: Duration) -> Result<()> {
        const STEP: Duration = Duration::from_millis(100);
        let tag = LockTag::Relation { database: self.database().oid.0, relation: table.0 };
        let deadline = Instant::now() + limit;
        self.limit_lock_waits(STEP);
        let outcome = loop {
            let statuses = self.context.connection.locks().statuses();
            let is_taken = statuses
                .iter()
                .any(|held| (held.tag, held.mode, held.waiting_since) == (tag, mode, None));
            match self.context.catalog().lock_oid(
                table,
                mode,
                if is_taken { Wait::Block } else { Wait::GiveUp },
            ) {
                Ok(true) => break Ok(()),
                Err(error) if error.code != SqlState::LOCK_NOT_AVAILABLE => break Err(error),
                _ if Instant::now() > deadline => {
                    break Err(err!(LOCK_NOT_AVAILABLE, "the table is in use"));
                }
                Ok(false) => std::thread::sleep(STEP / 10),
                Err(_) => {}
            }
        };
        self.limit_lock_waits(OWN_LOCK_WAIT);
        outcome
    }

    /// Returns whether a statement, such as DROP DATABASE, waits for everyone to leave the database.
    pub fn is_asked_to_leave(&self) -> bool {
        let database = LockTag::Database(self.database().oid.0);
        let statuses = self.context.connection.locks().statuses();
        statuses.iter().any(|status| status.tag == database && status.waiting_since.is_some())
    }

    pub fn isolation(&self) -> Isolation {
        self.context.mode().isolation
    }

    pub fn lease_duration(&self) -> Duration {
        self.context.connection.settings.lock().lake_lease()
    }

    pub fn note_lake_write(&self) -> Result<()> {
        self.context.note_write(Written::LAKE)
    }

    /// Fails if the transaction has written rows or objects too. This is the last check before the
    /// catalog server commits.
    pub fn require_only_lake_writes(&self) -> Result<()> {
        if self.transaction().has_written(self.database().objects) {
            self.context.note_write(Written::ROWS)?;
        }
        self.note_lake_write()
    }

    /// Drops the cached definitions, after the lake has rolled back to a savepoint of its own.
    pub fn forget_definitions(&self) {
        self.context.catalog().note_change();
    }
}

impl Context {
    pub fn shares_lake(&self) -> bool {
        let lake = self.connection.cluster.0.lake.as_ref();
        lake.is_some_and(|lake| lake.is_shared(self.connection.database().oid))
    }

    /// Catches up with a shared lake. This comes before a snapshot is taken, so that the snapshot
    /// has all that other nodes have committed.
    pub fn follow_lake(&self, urgency: Urgency) -> Result<()> {
        if self.shares_lake() && self.point().past().is_none() {
            self.lake()?.follow(&self.newest_host()?, urgency)?;
        }
        Ok(())
    }
}
