//! The fate of one xid, shared by every version and row lock that it made.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::ids::{CommandId, CommitSeq, TransactionId, Xid};
use crate::sync::AtomicU64;

const RUNNING: u64 = 0;
const ABORTED: u64 = u64::MAX;

/// A transaction or subtransaction that writes.
#[derive(Debug)]
pub(crate) struct Xact {
    pub xid: Xid,
    /// The top-level transaction. It is zero, which no transaction has, for a writer that is known
    /// only from the disk.
    pub transaction: TransactionId,
    /// `RUNNING`, `ABORTED` or the commit number.
    status: AtomicU64,
}

impl Xact {
    pub fn running(xid: Xid, transaction: TransactionId) -> Arc<Xact> {
        Arc::new(Xact { xid, transaction, status: AtomicU64::new(RUNNING) })
    }

    /// Stands for a writer known only from the disk. Without a commit it counts as aborted.
    pub fn ended(xid: Xid, commit: Option<CommitSeq>) -> Arc<Xact> {
        let status = AtomicU64::new(commit.map_or(ABORTED, |commit| commit.0));
        Arc::new(Xact { xid, transaction: TransactionId::default(), status })
    }

    pub fn end(&self, commit: Option<CommitSeq>) {
        debug_assert!(commit.is_none_or(|commit| commit.0 != RUNNING && commit.0 != ABORTED));
        debug_assert!(self.commit().is_none_or(|own| Some(own) == commit), "a commit is final");
        self.status.store(commit.map_or(ABORTED, |commit| commit.0), Ordering::Release);
    }

    pub fn status(&self) -> XactStatus {
        match self.status.load(Ordering::Acquire) {
            RUNNING => XactStatus::Running,
            ABORTED => XactStatus::Aborted,
            commit => XactStatus::Committed(CommitSeq(commit)),
        }
    }

    pub fn commit(&self) -> Option<CommitSeq> {
        match self.status() {
            XactStatus::Committed(commit) => Some(commit),
            XactStatus::Running | XactStatus::Aborted => None,
        }
    }

    pub fn is_running(&self) -> bool {
        self.status() == XactStatus::Running
    }

    pub fn is_aborted(&self) -> bool {
        self.status() == XactStatus::Aborted
    }

    /// Returns whether this xact belongs to `transaction` and is still running.
    pub fn is_part_of(&self, transaction: TransactionId) -> bool {
        self.transaction == transaction && self.is_running()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum XactStatus {
    Running,
    Aborted,
    Committed(CommitSeq),
}

/// The xact and the command that began or ended a version.
#[derive(Clone, Debug)]
pub(crate) struct WriteStamp {
    pub xact: Arc<Xact>,
    pub command: CommandId,
    /// Whether the base has the write although no checkpoint need have saved it: the write was
    /// spilled, or was read from the base.
    pub is_stored: bool,
}
