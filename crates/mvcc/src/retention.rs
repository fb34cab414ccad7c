//! The one rule of clean-up.
//!
//! A version that has ended stays only if it ended inside the history window, or a snapshot falls
//! inside its lifespan:
//!
//! ```text
//!            snapshot             horizon       newest commit
//! --------------|--------------------[=== window ===]
//!    a-----a    |                    [
//!          b----|---b                [                  b stays, for the snapshot
//!               |   c-------c        [
//!               |           d--------[----d             d stays, for the window
//! ```
//!
//! A pass works from a copy of the horizon and the snapshots. That copy cannot go stale in a way
//! that matters: a new snapshot is either at or after the horizon, which never moves back, or
//! shares its commit with one that the copy lists.

use smallvec::SmallVec;

use crate::CommitSeq;

/// What must be kept in one realm.
#[derive(Clone, Debug)]
pub(crate) struct Retention {
    /// In order.
    pub snapshots: SmallVec<[CommitSeq; 8]>,
    /// Every commit from this one on can be read. With no window it is the newest.
    pub horizon: CommitSeq,
}

/// The commits that could be read at one moment. Of those before it, no others ever can again.
pub struct Readers(pub(crate) Retention);

impl Readers {
    /// Returns whether one of them is from `begin` up to, but not including, `end`.
    pub fn may_see(&self, begin: CommitSeq, end: CommitSeq) -> bool {
        self.0.keeps(begin, end)
    }
}

/// Why a version is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Keeper {
    Window,
    /// The newest snapshot that sees it, since older ones tend to go first.
    Snapshot(CommitSeq),
}

impl Retention {
    pub fn keeper(&self, begin: CommitSeq, end: CommitSeq) -> Option<Keeper> {
        if end > self.horizon {
            // A version that one commit both wrote and replaced belongs to no point.
            return (begin < end).then_some(Keeper::Window);
        }
        self.snapshots_within(begin, end).last().copied().map(Keeper::Snapshot)
    }

    pub fn keeps(&self, begin: CommitSeq, end: CommitSeq) -> bool {
        self.keeper(begin, end).is_some()
    }

    pub fn snapshots_within(&self, begin: CommitSeq, end: CommitSeq) -> &[CommitSeq] {
        let before_end = &self.snapshots[..self.snapshots.partition_point(|&it| it < end)];
        &before_end[before_end.partition_point(|&it| it < begin)..]
    }
}
