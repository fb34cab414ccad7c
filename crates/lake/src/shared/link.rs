//! What a database keeps about its catalog server.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tarn_catalog::{Database, IntoSql, Oid};
use tarn_mvcc::{CommitSeq, Engine, SpaceId, Xid};
use tarn_sql::lake::Host;
use tarn_types::{Error, Result};
use uuid::Uuid;

use super::lease::Lease;
use super::server::{RetryPolicy, Server, ServerAddress};
use crate::catalog::folders::Folders;
use crate::catalog::key::Entries;
use crate::json;

pub const PREFIX: u8 = b'c';

pub fn key(database: Oid) -> Vec<u8> {
    [&[PREFIX][..], &database.0.to_be_bytes()].concat()
}

/// What `define_catalog_connection` stores. No backup copies it, so a backup shares nothing.
#[derive(Serialize, Deserialize)]
pub struct LinkDefinition {
    pub database: Database,
    pub address: ServerAddress,
    pub lease: Duration,
    /// Set when the database is dropped, to the id of the data folder that holds its names' leases.
    /// The definition then stays until the heartbeat has given those leases up, which may be after
    /// a restart.
    #[serde(default)]
    pub dropped_by: Option<Uuid>,
}

/// What a link needs of the layers above it.
pub trait Callbacks: Sync {
    /// Returns the statements that make DuckLake's tables on a server.
    fn ducklake_definitions(&self) -> String;

    /// Returns the edits that take DuckLake's tables from showing the `old` records to showing the
    /// `new` ones. `None` stands for empty tables.
    fn ducklake_edits(
        &self,
        host: &Host,
        old: Option<&Entries>,
        new: &Entries,
    ) -> Result<Vec<Edit>>;

    /// Removes the files that this node's ended transactions have left.
    fn clean_up(&self, host: &Host) -> Result<()>;
}

/// A statement, and the JSON that is its parameter.
pub struct Edit {
    pub statement: String,
    pub rows: String,
}

/// One database's tie to its catalog server.
pub struct Link {
    pub(super) database: Database,
    pub(super) folders: Arc<Folders>,
    pub(super) callbacks: &'static dyn Callbacks,
    pub(super) server: Server,
    pub(super) lease: Lease,
    pub(super) backlog: Backlog,
    pub(super) name_leases: Mutex<NameLeases>,
    /// The last thing that was logged about each subject.
    last_logged: Mutex<BTreeMap<&'static str, String>>,
    /// Dropping the sender stops the thread.
    pub(super) heartbeat: Mutex<Option<(mpsc::Sender<()>, JoinHandle<()>)>>,
}

impl Link {
    pub fn new(
        definition: LinkDefinition,
        lease: Lease,
        folders: Arc<Folders>,
        callbacks: &'static dyn Callbacks,
    ) -> Arc<Link> {
        Arc::new(Link {
            database: definition.database,
            folders,
            callbacks,
            server: Server::new(definition.address, definition.lease),
            lease: lease.lasting(definition.lease),
            backlog: Backlog::default(),
            name_leases: Mutex::default(),
            last_logged: Mutex::default(),
            heartbeat: Mutex::default(),
        })
    }

    pub fn definition(&self, engine: &Arc<Engine>) -> Result<Option<LinkDefinition>> {
        let view = engine.view();
        let key = key(self.database.oid);
        view.get(SpaceId::LOCAL, &key, |entry| json::decode(entry.value)).sql()?.transpose()
    }

    /// Begins a transaction that is independent of the host's.
    pub fn enter(&self, host: &Host) -> Result<Host> {
        host.weak_cluster()
            .begin(&self.database)
            .ok_or_else(|| Error::internal("the folder is closed"))?
    }

    /// Logs an error, unless it was also the last on its subject.
    pub fn log_once(&self, subject: &'static str, error: Option<Error>) {
        let text = error.map(|error| error.to_string()).unwrap_or_default();
        if self.last_logged.lock().insert(subject, text.clone()).as_ref() != Some(&text)
            && !text.is_empty()
        {
            tracing::warn!(database = self.database.name, subject, "shared lake: {text}");
        }
    }

    pub(super) fn execute(
        &self,
        retry: RetryPolicy,
        sql: &str,
        parameters: &[&(dyn tokio_postgres::types::ToSql + Sync)],
    ) -> Result<Vec<tokio_postgres::Row>> {
        self.server.call(retry, async |connection| {
            Ok(connection.writable()?.query(sql, parameters).await?)
        })
    }
}

/// Tells whether the SQL catalog may lack definitions that the lake's has.
#[derive(Default)]
pub(super) struct Backlog {
    pub attempts: AtomicU64,
    /// The last attempt that mirrored all the definitions and committed, or zero.
    pub last_complete: AtomicU64,
}

impl Backlog {
    pub fn exists(&self) -> bool {
        let last_complete = self.last_complete.load(SeqCst);
        last_complete == 0 || last_complete < self.attempts.load(SeqCst)
    }
}

#[derive(Default)]
pub struct NameLeases {
    /// The commits that are being named, each with the transaction that names it.
    pub pending: Vec<(CommitSeq, Xid)>,
    /// The commits for which the server has leases, if they are known exactly.
    pub agreed: Option<BTreeSet<CommitSeq>>,
}
