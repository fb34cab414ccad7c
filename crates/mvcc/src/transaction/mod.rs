//! A transaction: its handle, its xids and its locks.
//!
//! | File | Job |
//! |---|---|
//! | `state` | What a transaction remembers between its calls |
//! | `view` | Its snapshots and views |
//! | `write` | Changing keys |
//! | `inserts` | Finding keys that no snapshot may show yet |
//! | `row_lock` | Locking keys |
//! | `spill` | Moving changes to the base, when they outgrow memory |
//! | `extent` | Moving plain inserts there |
//! | `loader` | Loading many new keys |
//! | `bulk_delete` | Deleting many keys |
//! | `bulk_insert` | Adding many keys that others may write too |
//! | `sorter` | Putting the keys of those three in order |
//! | `run` | The runs that a sorter merges |
//! | `helper` | A second thread for their work |
//! | `write_behind` | Writing to the base on that thread |
//! | `end` | Commit and rollback |
//! | `savepoint` | Rolling back a part |
//! | `space` | Making and dropping spaces and databases |
//! | `past` | Reading the past, and naming snapshots |

pub(crate) mod bulk_delete;
pub(crate) mod bulk_insert;
mod end;
mod extent;
mod helper;
mod inserts;
pub(crate) mod loader;
pub(crate) mod past;
pub(crate) mod row_lock;
mod run;
pub(crate) mod savepoint;
mod sorter;
pub(crate) mod space;
mod spill;
pub(crate) mod state;
mod view;
mod write;
mod write_behind;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use self::state::{Level, Mode, TransactionState};
use crate::backend::Backend;
use crate::backend::wait::LockTag;
use crate::cache::results::PrivateResults;
use crate::commit::counter::Counter;
use crate::error::{Error, Result};
use crate::ids::{DatabaseId, SpaceId, TransactionId, Xid};
use crate::lock::mode::{LockMode, LockScope};
use crate::lock::{Grant, Wait};
use crate::memory::{Claim, Reservation};
use crate::parts::EngineParts;
use crate::sync::Mutex;
use crate::xact::Xact;

/// A handle to a transaction. Dropping the last handle rolls back.
#[derive(Clone)]
pub struct Transaction(pub(crate) Arc<TransactionCore>);

pub(crate) struct TransactionCore {
    pub parts: Arc<EngineParts>,
    pub backend: Arc<Backend>,
    pub id: TransactionId,
    pub database: DatabaseId,
    pub state: Mutex<TransactionState>,
    pub private_results: Mutex<PrivateResults>,
    pub has_claimed_reserve: AtomicBool,
}

impl Transaction {
    /// Starts a claim on working memory for the transaction's backend. A refusal names `what`.
    pub fn reserve(&self, what: &'static str) -> Reservation {
        Reservation::new(
            &self.0.parts.versions.memory,
            self.0.backend.account(),
            Claim::Working,
            what,
        )
    }

    pub(crate) fn begin(parts: Arc<EngineParts>, backend: Arc<Backend>, mode: Mode) -> Transaction {
        let id = parts.next_transaction_id();
        backend.show_transaction(Some(id), None);
        let state = TransactionState::new(mode, &parts.versions.memory, &backend);
        let database = backend.database();
        let state = Mutex::new(state);
        let private_results = Mutex::default();
        let has_claimed_reserve = AtomicBool::new(false);
        Transaction(Arc::new(TransactionCore {
            parts,
            backend,
            id,
            database,
            state,
            private_results,
            has_claimed_reserve,
        }))
    }

    pub fn id(&self) -> TransactionId {
        self.0.id
    }

    /// Returns the top-level xid, assigning one if need be.
    pub fn xid(&self) -> Result<Xid> {
        Ok(self.0.xact_at(&mut self.0.state.lock(), 0)?.xid)
    }

    /// Returns the xid that writes now belong to: the innermost savepoint's, if there is a
    /// savepoint.
    pub fn writing_xid(&self) -> Result<Xid> {
        Ok(self.0.xact(&mut self.0.state.lock())?.xid)
    }

    pub fn xid_if_assigned(&self) -> Option<Xid> {
        self.0.state.lock().levels.first()?.xid()
    }

    /// Takes a lock until the end of the transaction, or a rollback to an earlier savepoint.
    /// Returns false if the transaction would have to wait and may not.
    pub fn lock(&self, tag: LockTag, mode: LockMode, wait: Wait) -> Result<bool> {
        self.0.lock(self.0.state.lock().level()?, tag, mode, wait)
    }

    pub fn has_written(&self, space: SpaceId) -> bool {
        self.0.state.lock().levels.iter().any(|level| {
            let chains = level.writes.iter().map(|pinned| &pinned.space);
            let spilled = level.extent_spaces.iter().chain(&level.pending_spaces);
            spilled.chain(chains).any(|written| written.id == space)
        })
    }
}

impl TransactionCore {
    fn lock(&self, level: &mut Level, tag: LockTag, mode: LockMode, wait: Wait) -> Result<bool> {
        let scope = LockScope::Transaction;
        let grant = self.parts.concurrency.locks.acquire(&self.backend, tag, mode, scope, wait)?;
        if grant == Grant::New {
            level.locks.push((tag, mode));
        }
        Ok(grant != Grant::Refused)
    }

    /// Returns the xact that writes now belong to.
    pub fn xact(&self, state: &mut TransactionState) -> Result<Arc<Xact>> {
        let depth = state.levels.len().saturating_sub(1);
        self.xact_at(state, depth)
    }

    /// Assigns xids from the top down to `depth`, so that a parent's is lower than its child's.
    fn xact_at(&self, state: &mut TransactionState, depth: usize) -> Result<Arc<Xact>> {
        let levels = state.levels.get_mut(..=depth).ok_or(Error::Ended)?;
        let assigned = levels.iter().rposition(|level| level.xact.is_some());
        for (depth, level) in levels.iter_mut().enumerate().skip(assigned.map_or(0, |at| at + 1)) {
            let xact = Xact::running(self.start_xid(depth == 0)?, self.id);
            level.xacts.push(xact.clone());
            level.xact = Some(xact.clone());
            self.lock(level, LockTag::Xid(xact.xid), LockMode::Exclusive, Wait::Block)?;
            if depth == 0 {
                self.backend.show_transaction(Some(self.id), Some(xact.xid));
            }
        }
        debug_assert!(depth == 0 || levels[depth - 1].xid() < levels[depth].xid());
        levels[depth].xact.clone().ok_or(Error::Ended)
    }

    fn start_xid(&self, is_top: bool) -> Result<Xid> {
        loop {
            // The xid is taken under the timeline's lock, or a snapshot could miss it among the
            // running xids.
            let mut timeline = self.parts.versions.timeline.lock();
            if let Some(xid) = self.parts.commits.counters.try_take(Counter::Xid) {
                timeline.start(Xid(xid), is_top);
                return Ok(Xid(xid));
            }
            drop(timeline);
            self.parts.commits.reserve_ids(Counter::Xid)?;
        }
    }
}
