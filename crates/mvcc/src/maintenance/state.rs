//! What one checkpoint or pass of clean-up leaves for the next.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use tarn_store::EarlierReads;

use crate::backend::Backend;
use crate::base::layer::LayerId;
use crate::base::layout::KeyRange;
use crate::error::Result;
use crate::ids::{CommitSeq, SpaceId, Xid};

/// What checkpoints and clean-up know of the base. Its lock lets only one checkpoint or clean-up
/// run at a time.
pub(crate) struct MaintenanceState {
    pub checkpoint: CommitSeq,
    pub cleanup: CleanupState,
    /// The backend whose statement holds the lock. An interrupt ends that backend's clean-up
    /// between two steps.
    pub holder: Option<Arc<Backend>>,
}

impl MaintenanceState {
    pub fn check_interrupt(&self) -> Result<()> {
        Ok(self.holder.as_deref().map_or(Ok(()), Backend::check)?)
    }
}

/// What one pass of clean-up leaves for the next.
#[derive(Default)]
pub(crate) struct CleanupState {
    /// How many bytes of partly expired layers a steady pass may read.
    pub allowance: u64,
    pub dropped: BTreeMap<SpaceId, DroppedSize>,
    /// The dropped spaces that were erased before a checkpoint passed their drop. That checkpoint
    /// leaves them out.
    pub erased_early: BTreeSet<SpaceId>,
    /// The layers that cannot be drained, and so wait until they can go whole.
    pub damaged_layers: BTreeSet<(SpaceId, LayerId)>,
    /// Whether a space or an extent has been erased since room was last given back.
    pub has_freed_much: bool,
    /// How much clean-up may still examine before it lets the next checkpoint run.
    pub credit: u64,
    pub round: Option<FoldRound>,
    /// The xids that have been folded, with the reads that may still find their changes.
    pub folded: Vec<(EarlierReads, Vec<Xid>)>,
}

/// The folding of some xids' pending changes.
pub(crate) struct FoldRound {
    /// The last commit that is folded.
    pub limit: CommitSeq,
    pub xids: Vec<Xid>,
    pub remaining: VecDeque<(SpaceId, KeyRange)>,
}

/// What is remembered of a dropped space that no checkpoint will write to again.
pub(crate) struct DroppedSize {
    pub bytes: u64,
    /// The newest snapshot that held the space when it was last thinned.
    pub thinned_for: Option<CommitSeq>,
}
