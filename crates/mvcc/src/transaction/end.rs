//! How a transaction, or a level of it, commits or rolls back.

use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::savepoint::Savepoint;
use super::state::{Isolation, Level, TransactionState};
use super::{Transaction, TransactionCore};
use crate::backend::wait::LockTag;
use crate::commit::record::{LogRecord, LoggedChange};
use crate::commit::request::CommitRequest;
use crate::error::Result;
use crate::history::timeline::CommitEffect;
use crate::ids::{CommitSeq, TransactionId, Xid};
use crate::lock::mode::{LockMode, LockScope};
use crate::version::space::Pinned;

impl Transaction {
    /// Returns once the commit is durable and visible. After an error the transaction has ended
    /// too. A transaction that has no xid makes no commit.
    pub fn commit(&self) -> Result<Option<CommitSeq>> {
        self.release(Savepoint(1));
        let mut state = self.0.state.lock();
        let committed = self.0.commit(&mut state);
        match committed {
            Ok(_) => self.0.leave(&mut state, 0),
            Err(_) => self.0.rollback(&mut state),
        }
        committed
    }

    pub fn rollback(&self) {
        self.0.rollback(&mut self.0.state.lock());
    }

    /// Makes an effect part of the commit. Call this after the write that records the effect, so
    /// that the transaction has an xid.
    pub(crate) fn on_commit(&self, effect: CommitEffect) -> Result<()> {
        let mut state = self.0.state.lock();
        let level = state.level()?;
        debug_assert!(level.xact.is_some());
        level.effects.push(effect);
        Ok(())
    }

    /// Says that the transaction drops something, and so may write and commit on a full disk.
    pub fn claim_reserve(&self) {
        self.0.has_claimed_reserve.store(true, Relaxed);
    }
}

impl TransactionCore {
    fn commit(&self, state: &mut TransactionState) -> Result<Option<CommitSeq>> {
        let commits = &self.parts.commits;
        let ssi = &self.parts.concurrency.ssi;
        let timeline = &self.parts.versions.timeline;
        debug_assert!(state.levels.len() <= 1, "the savepoints have been released");
        state.level()?;
        state.finish_write()?;
        self.spill_before_commit(state)?;
        let level = state.level()?;
        let request = (!level.xacts.is_empty()).then(|| self.request(level));
        if request.as_ref().is_some_and(|request| !request.may_use_reserve) {
            self.parts.maintenance.admit(Some(&self.backend))?;
        }
        let enqueue = || request.map(|request| commits.group.enqueue(request)).transpose();
        let commit = match state.mode.isolation {
            Isolation::Serializable => ssi.commit(self.id, timeline, enqueue)?,
            _ => enqueue()?,
        };
        let turn = (LockTag::CommitOrder, LockMode::Exclusive);
        let held = &mut state.level()?.locks;
        if let Some(at) = held.iter().rposition(|lock| *lock == turn) {
            held.remove(at);
            self.parts.concurrency.locks.release(
                self.backend.pid(),
                LockScope::Transaction,
                [turn],
            );
        }
        if let Some(commit) = commit {
            commits.finish(commit).inspect_err(|_| ssi.retract(commit))?;
        }
        Ok(commit)
    }

    /// Gathers what a transaction commits, once all its levels have been merged into `level`.
    fn request(&self, level: &mut Level) -> CommitRequest {
        let xids: SmallVec<[Xid; 4]> = level.xacts.iter().map(|xact| xact.xid).collect();
        let mut request = CommitRequest::new(LogRecord::new(&xids), level.xacts.clone());
        request.owner = Some(self.backend.pid());
        request.effects = std::mem::take(&mut level.effects);
        level.extent_spaces.iter().for_each(|space| request.changes(space));
        level.pending_spaces.iter().for_each(|space| request.changes_any_key(space));
        for pinned @ Pinned { space, key, .. } in &level.writes {
            debug_assert!(pinned.is_resident(), "a pinned chain is never evicted");
            if let Some((stamp, value)) = pinned.lock().change_by(self.id) {
                debug_assert!(!stamp.is_stored, "a spilled write has left the write set");
                let xid = stamp.xact.xid;
                let command = stamp.command;
                request.record.push(&LoggedChange { space: space.id, key, xid, command, value });
                request.changes_key(space, key);
            }
        }
        // Only a small commit may use the reserve, since the transaction may have done more than
        // drop things.
        let is_small =
            request.record.bytes().len() as u64 <= self.parts.commits.room.reserve_bytes / 4;
        request.may_use_reserve = is_small && self.has_claimed_reserve.load(Relaxed);
        request
    }

    fn rollback(&self, state: &mut TransactionState) {
        if !state.levels.is_empty() {
            if state.mode.isolation == Isolation::Serializable {
                self.parts.concurrency.ssi.abort(self.id, &self.parts.versions.timeline);
            }
            self.abort_from(state, 0);
        }
    }

    pub(super) fn abort_from(&self, state: &mut TransactionState, depth: usize) {
        // A failed write is rolled back here, or else reported again.
        let _ = state.finish_write();
        let levels = &state.levels[depth..];
        let xacts: SmallVec<[_; 1]> =
            levels.iter().flat_map(|level| &level.xacts).cloned().collect();
        self.parts.versions.timeline.abort(&xacts);
        if depth > 0 {
            // These chains leave the write set, so a later write must put them back.
            for pinned in levels.iter().flat_map(|level| &level.writes) {
                let mut chain = pinned.lock();
                if chain.writer == self.id {
                    chain.writer = TransactionId::default();
                }
            }
        }
        let has_spilled =
            |level: &Level| level.extent_spaces.len() + level.pending_spaces.len() > 0;
        if levels.iter().any(has_spilled) {
            self.parts.commits.room.note_garbage();
            self.parts.commits.trigger.request();
        }
        self.leave(state, depth);
    }

    /// Gives up what the levels from `depth` on hold, once their fate is published.
    fn leave(&self, state: &mut TransactionState, depth: usize) {
        let mut bytes = 0;
        for level in state.levels.drain(depth..) {
            debug_assert!(
                !level.xacts.iter().any(|xact| xact.is_running()),
                "a lock outlasts its xact"
            );
            self.parts.concurrency.locks.release(
                self.backend.pid(),
                LockScope::Transaction,
                level.locks,
            );
            bytes += level.bytes;
        }
        state.memory.shrink(bytes);
        state.unspilled = state.unspilled.min(state.memory.bytes());
        if depth == 0 {
            state.guard = None;
            self.backend.show_transaction(None, None);
        }
        if bytes > 0 && self.parts.versions.memory.wants_checkpoint() {
            self.parts.commits.trigger.request();
        }
    }
}

impl Drop for TransactionCore {
    fn drop(&mut self) {
        self.rollback(&mut self.state.lock());
    }
}
