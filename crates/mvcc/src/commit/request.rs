//! All that one commit brings to the queue.

use std::sync::Arc;

use smallvec::SmallVec;

use super::record::LogRecord;
use crate::backend::wait::LockTag;
use crate::history::timeline::CommitEffect;
use crate::ids::{CommitSeq, Pid, SpaceId};
use crate::lock::Locks;
use crate::lock::mode::{LockMode, LockScope};
use crate::version::changes::Stripe;
use crate::version::space::Space;
use crate::xact::Xact;

/// One write of a system commit. A value of `None` deletes the key.
#[derive(Clone, Copy, Debug)]
pub struct Change<'a> {
    pub space: SpaceId,
    pub key: &'a [u8],
    pub value: Option<&'a [u8]>,
}

pub(crate) struct CommitRequest {
    pub record: LogRecord,
    pub effects: Vec<CommitEffect>,
    /// The backend that holds the locks on the xids.
    pub owner: Option<Pid>,
    /// Whether the commit makes room, and so may use the reserve.
    pub may_use_reserve: bool,
    pub(super) xacts: SmallVec<[Arc<Xact>; 1]>,
    spaces: SmallVec<[Arc<Space>; 6]>,
    /// The changed keys of watched spaces. `None` stands for any key.
    stripes: Vec<(Arc<Space>, Option<Stripe>)>,
}

impl CommitRequest {
    pub fn new(record: LogRecord, xacts: SmallVec<[Arc<Xact>; 1]>) -> CommitRequest {
        CommitRequest {
            record,
            effects: Vec::new(),
            owner: None,
            may_use_reserve: false,
            xacts,
            spaces: SmallVec::new(),
            stripes: Vec::new(),
        }
    }

    /// Notes that the commit changes a space. A repeat is harmless, so only the last few spaces are
    /// checked for one.
    pub fn changes(&mut self, space: &Arc<Space>) {
        if !self.spaces.iter().rev().take(8).any(|known| known.id == space.id) {
            self.spaces.push(space.clone());
        }
    }

    pub fn changes_key(&mut self, space: &Arc<Space>, key: &[u8]) {
        self.changes(space);
        if space.key_changes.get().is_some() {
            self.stripes.push((space.clone(), Some(Stripe::of(key))));
        }
    }

    /// Notes that the commit changes keys which are no longer in memory.
    pub fn changes_any_key(&mut self, space: &Arc<Space>) {
        self.changes(space);
        self.stripes.push((space.clone(), None));
    }

    /// Releases the locks on the commit's xids. The leader does this, so that waiters for the rows
    /// need not wait for the committing thread to wake.
    pub(super) fn release_rows(&self, locks: &Locks) {
        let held = self.xacts.iter().map(|xact| (LockTag::Xid(xact.xid), LockMode::Exclusive));
        if let Some(owner) = self.owner {
            locks.release(owner, LockScope::Transaction, held);
        }
    }

    /// Records the commit as the last change of its spaces and keys. This precedes its publication.
    pub(super) fn mark_changed(&self, commit: CommitSeq) {
        self.spaces.iter().for_each(|space| space.mark_changed(commit));
        for (space, stripe) in &self.stripes {
            space.key_changes.get().inspect(|changes| match stripe {
                Some(stripe) => changes.mark(*stripe, commit),
                None => changes.mark_all(commit),
            });
        }
    }
}
