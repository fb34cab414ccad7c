//! How the memory budget is shared.
//!
//! | Share | For | When it is used up |
//! |---|---|---|
//! | 3/8 | The base's page cache | Pages are evicted |
//! | 1/8 | Chains that wait for a checkpoint | Writers wait for it |
//! | 1/2 | Working memory: uncommitted changes, sorts, hash tables | Changes spill; other claims are refused |
//!
//! The caches of decoded and of derived values each take an eighth of the budget from the working
//! memory. The working memory that is neither cached nor claimed is [`SpareMemory`].
//!
//! No session can take all the working memory. A claim must leave free an eighth of what its
//! session then holds, and a sixteenth of what the sessions of its role do. So whoever holds the
//! most is refused first, and is refused while there is still room for the others.
//!
//! One value or one parse tree may be larger than the working memory. Such *transient* claims
//! draw on an overdraft beyond the budget first, which all sessions share.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use crate::error::{Error, Result};

/// Bounds the work of one checkpoint, and so of one recovery, however large the budget is.
const CHECKPOINT_BYTES_MAX: usize = 128 << 20;
const EXTENT_BYTES_MAX: usize = 32 << 20;
const SMALL_CLAIM_BYTES_MAX: usize = 64 << 10;
/// DiskRoom for the largest value, however small the budget is.
const OVERDRAFT_BYTES_MIN: usize = 256 << 20;

#[derive(Default)]
pub(crate) struct Memory {
    budget: usize,
    spill_bytes: usize,
    chains: AtomicUsize,
    /// The part of `chains` that running transactions hold. This part also counts as `working`.
    uncommitted: AtomicUsize,
    working: AtomicUsize,
    overdrawn: AtomicUsize,
    cached: AtomicUsize,
    /// The size of the lists of inputs that derived values have, whether the values are cached or
    /// evicted.
    inputs: AtomicUsize,
    borrower: OnceLock<Box<Shrink>>,
    lent: AtomicUsize,
}

/// Makes a cache fit in this many bytes, and returns the cache's new size.
pub(crate) type Shrink = dyn Fn(usize) -> usize + Send + Sync;

impl Memory {
    pub fn new(budget: usize) -> Memory {
        Memory { budget, spill_bytes: budget / 16, ..Memory::default() }
    }

    /// Makes transactions spill at this size, if the budget does not make them spill before.
    pub fn spilling_by(self, bytes: usize) -> Memory {
        Memory { spill_bytes: self.spill_bytes.min(bytes), ..self }
    }

    pub fn working_bytes(&self) -> usize {
        self.working.load(Relaxed)
    }

    /// Takes as much of `bytes` from the overdraft as fits, and returns that amount.
    fn overdraw(&self, bytes: usize) -> usize {
        let limit = (self.budget / 4 * 3).max(OVERDRAFT_BYTES_MIN);
        let raised = |overdrawn: usize| (overdrawn + bytes).min(limit);
        let before = self.overdrawn.update(Relaxed, Relaxed, raised);
        raised(before) - before
    }

    fn working_limit(&self) -> usize {
        (self.budget / 2).saturating_sub(self.cached.load(Relaxed))
    }

    pub fn spare(&self) -> usize {
        self.working_limit().saturating_sub(self.working.load(Relaxed))
    }

    /// Shrinks the borrower's cache if it holds more than is now spare.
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

    /// A session can have this much whatever others hold, and as much again for its changes.
    fn small_claim_bytes(&self) -> usize {
        (self.budget / 256).min(SMALL_CLAIM_BYTES_MAX)
    }

    /// The size at which a transaction's inserts go to the base early.
    pub fn extent_bytes(&self) -> usize {
        self.spill_bytes.min(EXTENT_BYTES_MAX)
    }

    /// Returns whether inserts of this size should go to the base now.
    pub fn fills_extent(&self, bytes: usize) -> bool {
        self.reaches(bytes, self.extent_bytes())
    }

    /// Returns whether changes of this size should go to the base now, whatever they are.
    pub fn must_spill(&self, bytes: usize) -> bool {
        self.reaches(bytes, self.spill_bytes)
    }

    /// Thresholds get smaller when the working memory is half used, so that many large transactions
    /// can run at once.
    fn reaches(&self, bytes: usize, threshold: usize) -> bool {
        bytes >= threshold
            || (bytes > threshold / 16 && self.working.load(Relaxed) > self.budget / 4)
    }

    /// The size of the backlog, or of the log, that starts a checkpoint.
    pub fn checkpoint_bytes(&self) -> usize {
        (self.budget / 16).min(CHECKPOINT_BYTES_MAX)
    }

    pub fn wants_checkpoint(&self) -> bool {
        self.backlog() > self.checkpoint_bytes()
    }

    pub fn stalls_writers(&self) -> bool {
        self.would_stall_writers(0)
    }

    /// Returns whether writers would have to wait if changes of this size were committed.
    pub fn would_stall_writers(&self, bytes: usize) -> bool {
        self.backlog() + bytes > self.budget / 8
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

/// The working memory that nobody claims. One cache may use it until somebody claims it.
pub struct SpareMemory(Arc<Memory>);

impl SpareMemory {
    pub(crate) fn new(memory: Arc<Memory>, shrink: Box<Shrink>) -> SpareMemory {
        assert!(memory.borrower.set(shrink).is_ok(), "the spare memory has one borrower");
        SpareMemory(memory)
    }

    pub fn limit(&self) -> usize {
        self.0.spare()
    }

    /// Makes the cache fit again. Call this after the cache has grown.
    pub fn settle(&self) {
        self.0.settle();
    }
}

/// How much working memory one session holds, or all the sessions of one role.
#[derive(Debug, Default)]
pub struct Account {
    held: AtomicUsize,
    role: OnceLock<Arc<Account>>,
}

impl Account {
    /// Counts this session's claims in its role's account too. The session must have no claims yet.
    pub fn join(&self, role: Arc<Account>) {
        debug_assert_eq!(self.held.load(Relaxed), 0);
        self.role.get_or_init(|| role);
    }

    /// Returns what the session and its role would hold with so much more.
    fn with(&self, bytes: usize) -> (usize, usize) {
        let with = |account: &Account| account.held.load(Relaxed) + bytes;
        (with(self), self.role.get().map_or(0, |role| with(role)))
    }

    fn add(&self, bytes: usize) {
        self.held.fetch_add(bytes, Relaxed);
        self.role.get().inspect(|role| role.add(bytes));
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Claim {
    Working,
    /// A transaction's chains.
    Changes,
    Transient,
}

/// A claim on working memory, given back on drop.
pub struct Reservation {
    memory: Arc<Memory>,
    account: Arc<Account>,
    claim: Claim,
    what: &'static str,
    bytes: usize,
    /// The part of `bytes` that the overdraft covers.
    overdrawn: usize,
    /// The part of `bytes` that was refused. It is left out of the shared totals, or other sessions
    /// would be refused too.
    refused: usize,
}

impl Reservation {
    pub(crate) fn new(
        memory: &Arc<Memory>,
        account: &Arc<Account>,
        claim: Claim,
        what: &'static str,
    ) -> Reservation {
        let memory = memory.clone();
        let account = account.clone();
        Reservation { memory, account, claim, what, bytes: 0, overdrawn: 0, refused: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Returns whether this leaves at least twice as much for others.
    pub fn is_modest(&self) -> bool {
        2 * self.bytes <= self.memory.spare()
    }

    /// Claims memory that the caller has just taken. Even if this fails, the caller must give the
    /// bytes back, and the next claim asks for them again.
    pub fn grow(&mut self, mut bytes: usize) -> Result<()> {
        let memory = &*self.memory;
        self.bytes += bytes;
        match self.claim {
            Claim::Working => {}
            Claim::Changes => _ = memory.uncommitted.fetch_add(bytes, Relaxed),
            Claim::Transient => {
                let covered = memory.overdraw(bytes);
                self.overdrawn += covered;
                bytes -= covered;
            }
        }
        bytes += std::mem::take(&mut self.refused);
        if bytes == 0 {
            return Ok(());
        }
        let (of_session, of_role) = self.account.with(bytes);
        let working = memory.working_bytes() + bytes;
        let own = if self.claim == Claim::Changes { self.bytes } else { of_session };
        // The caches may have grown into the room that was left for small sessions.
        let is_small = of_session <= memory.budget / 64;
        let limit_bytes = if is_small { memory.budget / 2 } else { memory.working_limit() };
        let fits = working + of_session / 8 + of_role / 16 <= limit_bytes;
        // A role may have hundreds of sessions, whose small claims must leave something too.
        let is_exempt = own <= memory.small_claim_bytes() && of_role <= memory.budget / 64 * 31;
        if !fits && !is_exempt {
            self.refused = bytes;
            return Err(Error::OutOfMemory { what: self.what, limit_bytes });
        }
        self.account.add(bytes);
        memory.working.fetch_add(bytes, Relaxed);
        memory.recall();
        Ok(())
    }

    pub fn shrink(&mut self, bytes: usize) {
        let bytes = bytes.min(self.bytes);
        if bytes == 0 {
            return;
        }
        debug_assert!(self.overdrawn + self.refused <= self.bytes);
        let refused = bytes.min(self.refused);
        let working = bytes.min(self.bytes - self.overdrawn) - refused;
        let overdrawn = bytes - refused - working;
        self.bytes -= bytes;
        self.refused -= refused;
        match self.claim {
            Claim::Working => {}
            Claim::Changes => _ = self.memory.uncommitted.fetch_sub(bytes, Relaxed),
            Claim::Transient => {
                self.overdrawn -= overdrawn;
                self.memory.overdrawn.fetch_sub(overdrawn, Relaxed);
            }
        }
        self.account.add(working.wrapping_neg());
        self.memory.working.fetch_sub(working, Relaxed);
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
        let memory = Arc::new(Memory::new(2000));
        let held = Arc::new(AtomicUsize::new(5000));
        let cache = held.clone();
        let shrink = move |limit: usize| cache.fetch_min(limit, Relaxed).min(limit);
        let spare = SpareMemory::new(memory.clone(), Box::new(shrink));
        spare.settle();
        assert_eq!(held.load(Relaxed), 1000);

        let mut claim = Reservation::new(&memory, &Arc::default(), Claim::Working, "a test");
        claim.grow(700).unwrap();
        memory.set_cached(100);
        assert_eq!(held.load(Relaxed), 200);
        claim.grow(100).unwrap();
        claim.grow(1).unwrap_err();
        drop(claim);
        assert_eq!((held.load(Relaxed), spare.limit()), (100, 900));
    }

    const MB: usize = 1 << 20;

    /// Returns the claim of a new session that has taken all that it could.
    fn take_all(memory: &Arc<Memory>, role: &Arc<Account>, claim: Claim) -> Reservation {
        let session = Arc::<Account>::default();
        session.join(role.clone());
        let mut reservation = Reservation::new(memory, &session, claim, "a test");
        while reservation.grow(MB).is_ok() {}
        reservation.shrink(MB);
        reservation
    }

    #[test]
    fn neither_a_session_nor_a_role_takes_all_the_working_memory() {
        let memory = Arc::new(Memory::new(2048 * MB));
        let role = Arc::default();
        let claims = [(); 50].map(|()| take_all(&memory, &role, Claim::Working));
        assert_eq!([claims[0].bytes() / MB, claims[1].bytes() / MB], [862, 91]);
        assert_eq!(take_all(&memory, &Arc::default(), Claim::Working).bytes() / MB, 51);
    }

    #[test]
    fn the_small_claims_of_many_sessions_leave_room_for_other_roles() {
        let memory = Arc::new(Memory::new(256 * MB));
        let role = Arc::<Account>::default();
        let _large = [(); 5].map(|()| take_all(&memory, &role, Claim::Working));
        let _small = [(); 500].map(|()| {
            let session = Arc::<Account>::default();
            session.join(role.clone());
            let mut claim = Reservation::new(&memory, &session, Claim::Changes, "a test");
            let _ = claim.grow(SMALL_CLAIM_BYTES_MAX);
            claim
        });
        assert_eq!(take_all(&memory, &Arc::default(), Claim::Working).bytes() / MB, 3);
    }

    #[test]
    fn a_claim_that_is_refused_takes_nothing_from_the_others() {
        let memory = Arc::new(Memory::new(256 * MB));
        let start = || Reservation::new(&memory, &Arc::default(), Claim::Working, "a test");
        let mut large = start();
        large.grow(500 * MB).unwrap_err();
        start().grow(100 * MB).unwrap();
        large.grow(1).unwrap_err();
        large.shrink(490 * MB);
        large.grow(MB - 1).unwrap();
        assert_eq!(memory.working_bytes(), 11 * MB);
    }

    #[test]
    fn the_overdraft_is_shared_and_is_given_back() {
        let memory = Arc::new(Memory::new(2048 * MB));
        let role = Arc::default();
        for _ in 0..2 {
            let claims = [(); 2].map(|()| take_all(&memory, &role, Claim::Transient));
            assert_eq!([claims[0].bytes() / MB, claims[1].bytes() / MB], [1536 + 862, 91]);
        }
        assert_eq!(memory.working_bytes(), 0);
    }
}
