//! A view: what one command sees.

use std::sync::Arc;

use crate::cache::Caches;
use crate::cache::recorder::Recorder;
use crate::concurrency::ConcurrencyControl;
use crate::history::snapshot::{Snapshot, SnapshotGuard};
use crate::ids::{CommandId, DatabaseId};
use crate::version::store::VersionStore;
use crate::version::visibility::Visibility;

/// The parts of the engine that a read uses. One handle for all keeps a view cheap to clone.
pub(crate) struct ReadPath {
    pub versions: Arc<VersionStore>,
    /// Hears of Serializable reads.
    pub concurrency: Arc<ConcurrencyControl>,
    pub caches: Caches,
}

/// What one command sees: a snapshot, plus the earlier commands of its own transaction. A view
/// never changes, whatever is written later.
#[derive(Clone)]
pub struct View {
    pub(crate) path: Arc<ReadPath>,
    pub(crate) guard: Arc<SnapshotGuard>,
    pub(crate) visibility: Visibility,
    pub(crate) command: CommandId,
    /// Tells the transaction that a view of this command is still in use.
    pub(crate) _in_use: Option<Arc<CommandId>>,
    /// Whether reads and writes are reported to SSI.
    pub(crate) serializable: bool,
    /// Whether a change since the snapshot is a conflict for a row lock.
    pub(crate) repeatable: bool,
    /// Notes the reads, if the view computes a result that may be cached.
    pub(crate) recorder: Option<Arc<Recorder>>,
}

impl View {
    /// Sees all that has been committed, and belongs to no transaction.
    pub(crate) fn newest(path: Arc<ReadPath>, database: DatabaseId) -> View {
        let snapshot = path.versions.timeline.snapshot(database);
        let visibility = Visibility::at(snapshot.commit());
        View::bare(path, SnapshotGuard::anonymous(snapshot), visibility)
    }

    pub(crate) fn bare(
        path: Arc<ReadPath>,
        guard: Arc<SnapshotGuard>,
        visibility: Visibility,
    ) -> View {
        View {
            path,
            guard,
            visibility,
            command: CommandId(0),
            _in_use: None,
            serializable: false,
            repeatable: false,
            recorder: None,
        }
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.guard.snapshot
    }

    /// The command that writes made through this view belong to.
    pub fn command(&self) -> CommandId {
        self.command
    }

    /// Returns a view of the bare snapshot: without the transaction's changes, and outside SSI.
    pub fn committed(&self) -> View {
        View {
            visibility: Visibility::at(self.visibility.commit),
            _in_use: None,
            serializable: false,
            ..self.clone()
        }
    }

    /// Returns the same view outside SSI, for reading a catalog.
    pub fn untracked(&self) -> View {
        View { serializable: false, ..self.clone() }
    }

    /// Returns whether the view belongs to a transaction above Read Committed.
    pub fn is_repeatable(&self) -> bool {
        self.repeatable
    }

    /// Returns whether the view's reads are reported to SSI.
    pub fn is_serializable(&self) -> bool {
        self.serializable
    }
}
