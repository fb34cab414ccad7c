//! The last commit that changed each key of a watched space, kept by stripe.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::fast::FixedState;

use crate::ids::CommitSeq;

/// The keys of a space that share one record of their last change. Sharing can cost a needless
/// read, but never gives a wrong answer.
#[derive(Clone, Copy)]
pub(crate) struct Stripe(u16);

/// For each stripe, the last commit that has ended a version in it.
pub(crate) struct KeyChanges(Box<[AtomicU64]>);

impl Stripe {
    pub fn of(key: &[u8]) -> Stripe {
        Stripe(FixedState::default().hash_one(key) as u16)
    }
}

impl KeyChanges {
    /// Starts as if `commit` had changed every key.
    pub fn new(commit: CommitSeq) -> KeyChanges {
        KeyChanges((0..=u16::MAX).map(|_| AtomicU64::new(commit.0)).collect())
    }

    pub fn mark(&self, stripe: Stripe, commit: CommitSeq) {
        debug_assert!(self.0[usize::from(stripe.0)].load(Ordering::Acquire) <= commit.0);
        self.0[usize::from(stripe.0)].store(commit.0, Ordering::Release);
    }

    pub fn mark_all(&self, commit: CommitSeq) {
        (0..=u16::MAX).for_each(|stripe| self.mark(Stripe(stripe), commit));
    }

    pub fn last_change(&self, key: &[u8]) -> CommitSeq {
        CommitSeq(self.0[usize::from(Stripe::of(key).0)].load(Ordering::Acquire))
    }
}
