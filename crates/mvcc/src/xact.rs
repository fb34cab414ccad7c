//! The fate of one xid, shared by every version and row lock that it made.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{CommandId, CommitSeq, TransactionId, Xid};

const RUNNING: u64 = 0;
const ABORTED: u64 = u64::MAX;

/// A transaction or subtransaction that writes.
#[derive(Debug)]
pub(crate) struct Xact {
    pub xid: Xid,
    /// The top-level transaction. Zero, which no transaction has, if it is long over.
    pub transaction: TransactionId,
    /// `RUNNING`, `ABORTED` or the commit number.
    state: AtomicU64,
}

impl Xact {
    pub fn running(xid: Xid, transaction: TransactionId) -> Arc<Xact> {
        Arc::new(Xact { xid, transaction, state: AtomicU64::new(RUNNING) })
    }

    /// Stands for a writer known only from the disk. Without a commit it counts as aborted.
    pub fn ended(xid: Xid, commit: Option<CommitSeq>) -> Arc<Xact> {
        let state = AtomicU64::new(commit.map_or(ABORTED, |commit| commit.0));
        Arc::new(Xact { xid, transaction: TransactionId::default(), state })
    }

    pub fn end(&self, commit: Option<CommitSeq>) {
        self.state.store(commit.map_or(ABORTED, |commit| commit.0), Ordering::Release);
    }

    pub fn state(&self) -> State {
        match self.state.load(Ordering::Acquire) {
            RUNNING => State::Running,
            ABORTED => State::Aborted,
            commit => State::Committed(CommitSeq(commit)),
        }
    }

    pub fn commit(&self) -> Option<CommitSeq> {
        match self.state() {
            State::Committed(commit) => Some(commit),
            State::Running | State::Aborted => None,
        }
    }

    pub fn is_running(&self) -> bool {
        self.state() == State::Running
    }

    pub fn is_aborted(&self) -> bool {
        self.state() == State::Aborted
    }

    /// Returns whether this is a part of `transaction` that has not been rolled back.
    pub fn is_part_of(&self, transaction: TransactionId) -> bool {
        self.transaction == transaction && self.is_running()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Running,
    Aborted,
    Committed(CommitSeq),
}

/// Who began or ended a version.
#[derive(Clone, Debug)]
pub(crate) struct Stamp {
    pub xact: Arc<Xact>,
    pub command: CommandId,
}
