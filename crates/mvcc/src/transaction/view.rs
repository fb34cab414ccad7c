//! The snapshots and views of a transaction.

use std::sync::Arc;

use super::state::{Isolation, Mode, TransactionState};
use super::{Transaction, TransactionCore};
use crate::backend::SnapshotUse;
use crate::backend::wait::LockTag;
use crate::concurrency::ConcurrencyControl;
use crate::error::{Error, Result};
use crate::history::snapshot::{Snapshot, SnapshotGuard};
use crate::ids::CommandId;
use crate::lock::Wait;
use crate::lock::mode::LockMode;
use crate::read::view::View;
use crate::version::visibility::Visibility;

impl Transaction {
    /// Changes the mode, which has no effect once there is a snapshot.
    pub fn set_mode(&self, mode: Mode) {
        let mut state = self.0.state.lock();
        if !state.has_snapshot {
            state.mode = mode;
        }
    }

    pub fn has_snapshot(&self) -> bool {
        self.0.state.lock().has_snapshot
    }

    /// Starts a command, which sees all earlier commands. At Read Committed the command gets a new
    /// snapshot.
    pub fn view(&self, writes: bool) -> Result<View> {
        let mut state = self.0.state.lock();
        state.next_command()?;
        state.command_wrote = writes;
        let guard = match state.guard.clone() {
            Some(guard) => guard,
            None => self.0.take_snapshot(&mut state, None)?,
        };
        if writes && guard.snapshot.is_past() {
            return Err(Error::WriteInPast);
        }
        let isolation = state.mode.isolation;
        let commit = guard.snapshot.commit();
        let command = state.command;
        Ok(View {
            path: self.0.parts.reads.clone(),
            guard,
            visibility: Visibility { commit, transaction: self.0.id, command },
            command,
            _in_use: Some(state.add_reader()),
            serializable: isolation == Isolation::Serializable,
            repeatable: isolation > Isolation::ReadCommitted,
            recorder: None,
        })
    }

    /// Returns a view of every commit so far and of all the transaction's own changes, even later
    /// ones. The view is outside SSI and does not fix the transaction's snapshot. A catalog is read
    /// this way.
    pub fn newest_view(&self) -> View {
        let mut view = View::newest(self.0.parts.reads.clone(), self.0.database);
        view.command = self.0.state.lock().command;
        view.visibility =
            Visibility { transaction: self.0.id, command: CommandId::LAST, ..view.visibility };
        view
    }

    /// Starts the pre-commit step: a newest view that no other transaction's step can follow
    /// until this transaction has ended and its commit is visible.
    pub fn pre_commit(&self) -> Result<View> {
        self.lock(LockTag::PreCommit, LockMode::Exclusive, Wait::Block)?;
        Ok(self.newest_view())
    }

    /// Starts a pre-commit step that others of its kind run beside. It sees the commit of every
    /// [`pre_commit`](Self::pre_commit) step before it.
    pub fn share_pre_commit(&self) -> Result<()> {
        self.lock(LockTag::PreCommit, LockMode::Share, Wait::Block).map(drop)
    }

    /// Waits until the transactions that took a turn before have aborted, or have a place in the log
    /// ahead of this one's. Their commits may not be durable yet, and so not visible.
    pub fn take_turn_to_commit(&self) -> Result<()> {
        self.lock(LockTag::CommitOrder, LockMode::Exclusive, Wait::Block).map(drop)
    }

    /// Adopts a past snapshot or another transaction's snapshot, before taking any of its own. The
    /// other transaction must not end during this call.
    pub fn import_snapshot(&self, snapshot: Snapshot) -> Result<()> {
        let mut state = self.0.state.lock();
        if state.has_snapshot || state.mode.isolation == Isolation::ReadCommitted {
            return Err(Error::Internal("this transaction cannot import a snapshot".into()));
        }
        self.0.take_snapshot(&mut state, Some(snapshot)).map(drop)
    }
}

impl TransactionCore {
    fn take_snapshot(
        &self,
        state: &mut TransactionState,
        imported: Option<Snapshot>,
    ) -> Result<Arc<SnapshotGuard>> {
        let snapshot = match state.mode.isolation {
            Isolation::Serializable => self.serializable_snapshot(state, imported)?,
            _ => imported.unwrap_or_else(|| self.parts.versions.timeline.snapshot(self.database)),
        };
        let kind = match state.mode.isolation {
            Isolation::ReadCommitted => SnapshotUse::Statement,
            _ if snapshot.is_past() => SnapshotUse::Past,
            _ => SnapshotUse::Transaction,
        };
        let guard =
            SnapshotGuard::for_backend(&*self.parts.versions.clock, snapshot, &self.backend, kind);
        state.has_snapshot = true;
        if state.mode.isolation > Isolation::ReadCommitted {
            state.guard = Some(guard.clone());
        }
        Ok(guard)
    }

    fn serializable_snapshot(
        &self,
        state: &mut TransactionState,
        imported: Option<Snapshot>,
    ) -> Result<Snapshot> {
        let ConcurrencyControl { locks, ssi } = &*self.parts.concurrency;
        let timeline = &self.parts.versions.timeline;
        // A promise to be read-only that was made under a savepoint can be rolled back.
        let read_only = state.mode.read_only && state.levels.len() == 1;
        if !read_only {
            let top = state.levels.first_mut().ok_or(Error::Ended)?;
            self.lock(top, LockTag::Transaction(self.id), LockMode::Exclusive, Wait::Block)?;
        }
        if !read_only || !state.mode.deferrable || imported.is_some() {
            let snapshot = || imported.unwrap_or_else(|| timeline.snapshot(self.database));
            return Ok(ssi.begin(self.id, read_only, snapshot));
        }
        loop {
            self.backend.check()?;
            let snapshot = ssi.begin(self.id, read_only, || timeline.snapshot(self.database));
            loop {
                let Some(writers) = ssi.awaited_by(self.id) else { return Ok(snapshot) };
                let Some(&writer) = writers.first() else { break };
                locks.wait_out(&self.backend, LockTag::Transaction(writer))?;
            }
            ssi.abort(self.id, timeline);
        }
    }
}
