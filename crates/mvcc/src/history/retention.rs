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
//! A pass of clean-up works from a copy of the horizon and the snapshots. That copy cannot go stale
//! in a way that matters: a new snapshot is either at or after the horizon, which never moves back,
//! or shares its commit with a snapshot that the copy lists.

use smallvec::SmallVec;

use crate::ids::CommitSeq;

/// What must be kept in one database.
#[derive(Clone, Debug)]
pub(crate) struct Retention {
    /// The commits of the registered and the named snapshots, in order.
    pub snapshots: SmallVec<[CommitSeq; 8]>,
    /// Every commit from this one on can be read. With no window, this is the newest commit.
    pub horizon: CommitSeq,
}

/// The commits that could be read when this was made. No other commit from before then can ever be
/// read again.
pub struct ReadableCommits(pub(crate) Retention);

impl ReadableCommits {
    /// Returns whether any readable commit is from `begin` up to, but not including, `end`.
    pub fn may_see(&self, begin: CommitSeq, end: CommitSeq) -> bool {
        self.0.keeps(begin, end)
    }

    /// Returns why a commit from `begin` up to `end` is readable, if one is.
    pub fn kept_for(&self, begin: CommitSeq, end: CommitSeq) -> Option<KeptFor> {
        self.0.kept_for(begin, end)
    }
}

/// Why a version is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeptFor {
    Window,
    /// The newest snapshot that sees the version, since older snapshots tend to end first.
    Snapshot(CommitSeq),
}

impl Retention {
    pub fn kept_for(&self, begin: CommitSeq, end: CommitSeq) -> Option<KeptFor> {
        if end > self.horizon {
            // A version that one commit both wrote and replaced belongs to no point.
            return (begin < end).then_some(KeptFor::Window);
        }
        self.snapshots_within(begin, end).last().copied().map(KeptFor::Snapshot)
    }

    pub fn keeps(&self, begin: CommitSeq, end: CommitSeq) -> bool {
        self.kept_for(begin, end).is_some()
    }

    pub fn snapshots_within(&self, begin: CommitSeq, end: CommitSeq) -> &[CommitSeq] {
        debug_assert!(self.snapshots.is_sorted());
        let before_end = &self.snapshots[..self.snapshots.partition_point(|&commit| commit < end)];
        &before_end[before_end.partition_point(|&commit| commit < begin)..]
    }
}
