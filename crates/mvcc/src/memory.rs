//! How the memory budget is shared.
//!
//! | Share | For | When it is used up |
//! |---|---|---|
//! | 3/8 | The base's page cache | Pages are evicted |
//! | 1/8 | Chains that wait for a checkpoint | Writers wait for it |
//! | 1/2 | Working memory: uncommitted changes, sorts, hash tables | The statement fails |
//!
//! The caches of decoded and of derived values take their eighths from the working memory. What is
//! left of that, and not claimed, is [`Spare`].

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use crate::{Error, Result};

/// Bounds the work of one checkpoint, and so of one recovery, however large the budget is.
const CHECKPOINT_BYTES_MAX: usize = 128 << 20;
const EXTENT_BYTES_MAX: usize = 32 << 20;
const SMALL_CLAIM_BYTES_MAX: usize = 64 << 10;

pub(crate) struct Memory {
    budget: usize,
    chains: AtomicUsize,
    /// The part of `chains` that running transactions hold. It also counts as `working`.
    uncommitted: AtomicUsize,
    working: AtomicUsize,
    cached: AtomicUsize,
    /// What the derived values, be they cached or evicted, know of their inputs.
    inputs: AtomicUsize,
    borrower: OnceLock<Box<Shrink>>,
    lent: AtomicUsize,
}

/// Makes a cache fit in this many bytes, and returns how many it has.
pub(crate) type Shrink = dyn Fn(usize) -> usize + Send + Sync;

impl Memory {
    pub fn new(budget: usize) -> Memory {
        let (chains, uncommitted, working, cached, inputs, borrower, lent) = Default::default();
        Memory { budget, chains, uncommitted, working, cached, inputs, borrower, lent }
    }

    fn working_limit(&self) -> usize {
        (self.budget / 2).saturating_sub(self.cached.load(Relaxed))
    }

    fn spare(&self) -> usize {
        self.working_limit().saturating_sub(self.working.load(Relaxed))
    }

    /// Takes back what has been lent and is no longer spare.
    fn recall(&self) {
        if self.lent.load(Relaxed) > self.spare() {
            self.settle();
        }
    }

    fn settle(&self) {
        self.lent.store(self.borrower.get().map_or(0, |shrink| shrink(self.spare())), Relaxed);
    }

    pub fn value_cache_bytes(&self) -> usize {
        self.budget / 8
    }

    pub fn set_cached(&self, bytes: usize) {
        self.cached.store(bytes, Relaxed);
        self.recall();
    }

    pub fn has_room_for_inputs(&self, bytes: usize) -> bool {
        self.inputs.load(Relaxed) + bytes <= self.value_cache_bytes()
    }

    pub fn resize_inputs(&self, from: usize, to: usize) {
        self.inputs.fetch_add(to.wrapping_sub(from), Relaxed);
    }

    pub fn cache_bytes(&self) -> usize {
        self.budget / 8 * 3
    }

    /// A claim up to this size is never refused, so a large statement cannot fail the small ones
    /// of other sessions.
    fn small_claim_bytes(&self) -> usize {
        (self.budget / 256).min(SMALL_CLAIM_BYTES_MAX)
    }

    /// The size at which a transaction's inserts go to the base early.
    pub fn extent_bytes(&self) -> usize {
        (self.budget / 16).min(EXTENT_BYTES_MAX)
    }

    /// Returns whether this much is to go to the base now. Extents get smaller when the working
    /// memory is half used, so that many loads can run at once.
    pub fn fills_extent(&self, bytes: usize) -> bool {
        bytes >= self.extent_bytes()
            || (bytes >= self.extent_bytes() / 16 && self.working.load(Relaxed) > self.budget / 4)
    }

    /// The size of the backlog, or of the log, that starts a checkpoint.
    pub fn checkpoint_bytes(&self) -> usize {
        (self.budget / 16).min(CHECKPOINT_BYTES_MAX)
    }

    pub fn wants_checkpoint(&self) -> bool {
        self.backlog() > self.checkpoint_bytes()
    }

    pub fn stalls_writers(&self) -> bool {
        self.backlog() > self.budget / 8
    }

    pub fn chain_bytes(&self) -> usize {
        self.chains.load(Relaxed)
    }

    /// The memory that a checkpoint would free.
    pub fn backlog(&self) -> usize {
        self.chain_bytes().saturating_sub(self.uncommitted.load(Relaxed))
    }

    pub fn resize_chain(&self, from: usize, to: usize) {
        if from != to {
            self.chains.fetch_add(to.wrapping_sub(from), Relaxed);
        }
    }
}

/// The working memory that nobody claims, which one cache may use until somebody does.
pub struct Spare(Arc<Memory>);

impl Spare {
    pub(crate) fn new(memory: Arc<Memory>, shrink: Box<Shrink>) -> Spare {
        assert!(memory.borrower.set(shrink).is_ok(), "the spare memory has one borrower");
        Spare(memory)
    }

    pub fn limit(&self) -> usize {
        self.0.spare()
    }

    /// Is called after the cache has grown.
    pub fn settle(&self) {
        self.0.settle();
    }
}

/// A claim on working memory, given back on drop.
pub struct Reservation {
    memory: Arc<Memory>,
    what: &'static str,
    holds_chains: bool,
    bytes: usize,
}

impl Reservation {
    pub(crate) fn new(memory: Arc<Memory>, what: &'static str) -> Reservation {
        Reservation { memory, what, holds_chains: false, bytes: 0 }
    }

    pub(crate) fn for_changes(memory: Arc<Memory>) -> Reservation {
        Reservation { memory, what: "the uncommitted changes", holds_chains: true, bytes: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Claims memory that the caller has just taken. The claim stands even if this fails.
    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        self.bytes += bytes;
        if self.holds_chains {
            self.memory.uncommitted.fetch_add(bytes, Relaxed);
        }
        let limit_bytes = self.memory.working_limit();
        let working = self.memory.working.fetch_add(bytes, Relaxed) + bytes;
        self.memory.recall();
        if working > limit_bytes && self.bytes > self.memory.small_claim_bytes() {
            return Err(Error::OutOfMemory { what: self.what, limit_bytes });
        }
        Ok(())
    }

    pub fn shrink(&mut self, bytes: usize) {
        let bytes = bytes.min(self.bytes);
        if bytes == 0 {
            return;
        }
        self.bytes -= bytes;
        if self.holds_chains {
            self.memory.uncommitted.fetch_sub(bytes, Relaxed);
        }
        self.memory.working.fetch_sub(bytes, Relaxed);
    }

    pub fn clear(&mut self) {
        self.shrink(self.bytes);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spare_memory_is_taken_back_before_a_claim_fails() {
        let (memory, held) = (Arc::new(Memory::new(2000)), Arc::new(AtomicUsize::new(5000)));
        let cache = held.clone();
        let shrink = move |limit: usize| cache.fetch_min(limit, Relaxed).min(limit);
        let spare = Spare::new(memory.clone(), Box::new(shrink));
        spare.settle();
        assert_eq!(held.load(Relaxed), 1000);

        let mut claim = Reservation::new(memory.clone(), "a test");
        claim.grow(700).unwrap();
        memory.set_cached(100);
        assert_eq!(held.load(Relaxed), 200);
        claim.grow(201).unwrap_err();
        drop(claim);
        assert_eq!((held.load(Relaxed), spare.limit()), (0, 900));
    }
}
