//! Which versions a reader sees, and what it learns of them.

use std::sync::Arc;

use crate::base::layout::Lifespan;
use crate::ids::{CommandId, CommitSeq, TransactionId, Xid};
use crate::xact::{WriteStamp, Xact, XactStatus};

/// Decides which stamps a reader has seen.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Visibility {
    pub commit: CommitSeq,
    pub transaction: TransactionId,
    /// The reader sees its own commands before this command.
    pub command: CommandId,
}

impl Visibility {
    /// Sees the commits up to `commit`, and nothing uncommitted.
    pub fn at(commit: CommitSeq) -> Visibility {
        Visibility { commit, transaction: TransactionId::default(), command: CommandId(0) }
    }

    pub fn sees(&self, xact: &Xact, command: CommandId) -> bool {
        match xact.status() {
            XactStatus::Committed(commit) => commit <= self.commit,
            XactStatus::Running => xact.transaction == self.transaction && command < self.command,
            XactStatus::Aborted => false,
        }
    }

    pub fn sees_stamp(&self, stamp: &WriteStamp) -> bool {
        self.sees(&stamp.xact, stamp.command)
    }
}

/// The origin and fate of a version, as PostgreSQL's system columns show them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamps {
    pub xmin: Xid,
    /// Who ended the version, tried to, or locked it.
    pub xmax: Xid,
    /// The command that ended the version, or else the one that began it.
    pub command: CommandId,
    /// The commit that began the version. `None` if the version is the reader's own and
    /// uncommitted.
    pub begin: Option<CommitSeq>,
}

/// A version that a reader sees.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
    pub stamps: Stamps,
}

#[derive(Clone, Debug)]
pub struct OwnedEntry {
    pub value: Arc<[u8]>,
    pub stamps: Stamps,
}

impl Lifespan {
    /// Returns the stamps if a snapshot at `commit` sees this version.
    pub fn visible_at(&self, commit: CommitSeq) -> Option<Stamps> {
        (self.begin_commit() <= commit && commit < self.end.commit).then_some(Stamps {
            xmin: self.begin.xid,
            xmax: self.end.xid,
            command: self.end.command,
            begin: self.begin.commit,
        })
    }
}
