//! A transaction as its statements see it.
//!
//! [`Context`] holds the engine's transaction, the role that it acts as and the point that it
//! reads. Any other state that must follow its savepoints and its end belongs to a [`Participant`].

mod cache;
mod code;
mod control;
mod identity;
mod notify;
mod participant;
mod past;
mod plan_cache;
mod prepared;
mod sequence;
mod settings;
mod snapshot_export;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::SystemTime;

use parking_lot::Mutex;
use tarn_catalog::{Authorizer, Catalog, CatalogState, IntoSql, ReadPoint};
use tarn_mvcc::{Engine, Transaction, Xid};
use tarn_types::{Error, Result};

pub(crate) use self::cache::Caller;
pub(crate) use self::code::{CodePlan, CompiledCode, ElementChange, SimpleExpr, Work};
pub(crate) use self::control::Savepoint;
use self::participant::Participants;
pub(crate) use self::participant::{Mark, Participant, ParticipantKind};
pub(crate) use self::past::{commit_value, time_value};
pub(crate) use self::plan_cache::{ForeignKeyTask, PlanCache};
pub(crate) use self::prepared::{Prepared, Validity, result_type_changed};
pub(crate) use self::sequence::{LastSequenceValues, Sequences, definition};
pub(crate) use self::settings::Characteristics;
pub(crate) use self::snapshot_export::SnapshotExports;
use crate::cluster::Connection;

/// A running transaction, shared by its statements.
pub(crate) struct Context {
    pub connection: Arc<Connection>,
    pub transaction: Transaction,
    pub started: SystemTime,
    pub characteristics: Mutex<Characteristics>,
    /// The point that the transaction reads, and the owner that it acts as.
    pub catalog_state: CatalogState,
    participants: Participants,
    under_savepoint: AtomicBool,
    /// Whether the transaction drops something, so that its commit may make room on the disk.
    pub makes_room: AtomicBool,
    /// The xid that `age` counts back from. The first call of `age` fixes it.
    pub age_origin: OnceLock<Xid>,
    /// How many times a function has asked for the time or for a name.
    pub impure_calls: AtomicU64,
    this: Weak<Context>,
}

impl Context {
    /// Begins a transaction. AND CHAIN passes on the characteristics of the previous one as
    /// `inherited`.
    pub fn begin(connection: &Arc<Connection>, inherited: Option<Characteristics>) -> Arc<Context> {
        Context::begin_at(connection, inherited, None)
    }

    /// Begins a transaction at a time, or else when the running statement began.
    pub fn begin_at(
        connection: &Arc<Connection>,
        inherited: Option<Characteristics>,
        time: Option<SystemTime>,
    ) -> Arc<Context> {
        let characteristics = inherited.unwrap_or_else(|| {
            let settings = connection.settings.lock();
            Characteristics {
                isolation: settings.default_transaction_isolation(),
                read_only: settings.default_transaction_read_only(),
                deferrable: settings.default_transaction_deferrable(),
            }
        });
        let mut activity = connection.activity.lock();
        let started = time.unwrap_or(activity.query_started);
        activity.transaction_started = Some(started);
        drop(activity);
        let engine = &connection.cluster.0.engine;
        Arc::new_cyclic(|this| Context {
            connection: connection.clone(),
            transaction: engine.begin(&connection.backend, characteristics.mode()),
            started,
            characteristics: Mutex::new(characteristics),
            catalog_state: CatalogState::default(),
            participants: Participants::default(),
            under_savepoint: AtomicBool::new(false),
            makes_room: AtomicBool::new(false),
            age_origin: OnceLock::new(),
            impure_calls: AtomicU64::new(0),
            this: this.clone(),
        })
    }

    pub fn shared(&self) -> Result<Arc<Context>> {
        self.this.upgrade().ok_or_else(|| Error::internal("the transaction has been dropped"))
    }

    pub fn engine(&self) -> &Engine {
        &self.connection.cluster.0.engine
    }

    pub fn catalog(&self) -> Catalog<'_> {
        Catalog::of(self)
    }

    pub fn auth(&self) -> Authorizer<'_> {
        Authorizer::of(self)
    }

    pub fn point(&self) -> &ReadPoint {
        &self.catalog_state.point
    }

    /// Lets the transaction commit on a full disk, and has its session make room afterwards.
    pub fn will_make_room(&self) {
        self.transaction.claim_reserve();
        self.makes_room.store(true, Ordering::Relaxed);
    }

    /// Fails if the statement has been cancelled or has timed out.
    #[inline]
    pub fn check(&self) -> Result<()> {
        self.connection.backend.check().sql()
    }
}
