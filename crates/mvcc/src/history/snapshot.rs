//! Snapshots, and the guard that shows which backend holds a snapshot.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::backend::{Backend, HeldSnapshot, SnapshotUse};
use crate::clock::Clock;
use crate::error::{Error, Result};
use crate::ids::{CommitSeq, DatabaseId, SpaceId, Xid};

/// A database as it stood just after one commit. Its versions are kept while any clone lives.
#[derive(Clone, Debug)]
pub struct Snapshot(pub(super) Arc<SnapshotData>);

#[derive(Debug)]
pub(super) struct SnapshotData {
    pub commit: CommitSeq,
    pub database: DatabaseId,
    pub is_past: bool,
    pub xmax: Xid,
    pub xip: SmallVec<[Xid; 8]>,
}

impl Snapshot {
    /// The last commit that the snapshot sees. It alone decides visibility.
    pub fn commit(&self) -> CommitSeq {
        self.0.commit
    }

    /// Whether the snapshot was opened at an earlier point. Such a snapshot knows no xids, and
    /// covers no shared space.
    pub fn is_past(&self) -> bool {
        self.0.is_past
    }

    /// Every xid below this one had ended.
    pub fn xmin(&self) -> Xid {
        self.0.xip.first().copied().unwrap_or(self.0.xmax)
    }

    /// No xid from this one on had ended.
    pub fn xmax(&self) -> Xid {
        self.0.xmax
    }

    /// The top-level xids below `xmax` that were running, in order.
    pub fn xip(&self) -> &[Xid] {
        &self.0.xip
    }

    /// Fails for a space whose versions the snapshot does not keep.
    pub(crate) fn check_covers(&self, space: SpaceId) -> Result<()> {
        if self.0.is_past && space.is_temporary() {
            return Err(Error::TemporaryInPast);
        }
        if self.0.covers(space.database_id()) {
            return Ok(());
        }
        Err(Error::Internal(format!("space {space} is outside the snapshot's database")))
    }
}

impl SnapshotData {
    pub fn covers(&self, database: DatabaseId) -> bool {
        self.database == database
            || self.database == DatabaseId::SHARED
            || (database == DatabaseId::SHARED && !self.is_past)
    }
}

/// Keeps a snapshot registered, and lists it among its backend's held_snapshots until the guard is
/// dropped.
pub(crate) struct SnapshotGuard {
    pub snapshot: Snapshot,
    shown: Option<(Arc<Backend>, HeldSnapshot)>,
}

impl SnapshotGuard {
    /// Holds a snapshot that no backend shows.
    pub fn anonymous(snapshot: Snapshot) -> Arc<SnapshotGuard> {
        Arc::new(SnapshotGuard { snapshot, shown: None })
    }

    pub fn for_backend(
        clock: &dyn Clock,
        snapshot: Snapshot,
        backend: &Arc<Backend>,
        kind: SnapshotUse,
    ) -> Arc<SnapshotGuard> {
        let commit = snapshot.commit();
        let xmin = snapshot.xmin();
        let holding = HeldSnapshot { kind, commit, xmin, taken_at: clock.now() };
        backend.hold(holding);
        Arc::new(SnapshotGuard { snapshot, shown: Some((backend.clone(), holding)) })
    }

    /// Fails if the backend that holds the snapshot has been interrupted.
    pub fn check_interrupt(&self) -> Result<()> {
        Ok(self.shown.as_ref().map_or(Ok(()), |(backend, _)| backend.check())?)
    }
}

impl Drop for SnapshotGuard {
    fn drop(&mut self) {
        if let Some((backend, holding)) = &self.shown {
            backend.release(*holding);
        }
    }
}
