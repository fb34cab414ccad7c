//! The chains in memory, by space and key.
//!
//! Holding a [`Pinned`] chain keeps it in memory. A writer pins before it reads the base, so
//! no checkpoint can change the base's version of the key in between.

use std::collections::{BTreeMap, HashMap};
use std::ops::{Bound, Deref, DerefMut};
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use foldhash::fast::FixedState;
use smallvec::SmallVec;

use super::chain::Chain;
use super::changes::KeyChanges;
use super::fence::Fence;
use super::gap::Gaps;
use crate::ids::{CommitSeq, SpaceId};
use crate::memory::Memory;
use crate::sync::{AtomicU64, Mutex, MutexGuard, RwLock};
use crate::xact::Xact;

pub(crate) type Key = SmallVec<[u8; 24]>;

/// How many chains a background pass visits before it lets others at the map.
const PASS_CHAINS: usize = 512;

pub(crate) struct Spaces {
    /// The hasher is fixed, so that a seed replays the order of a pass.
    spaces: RwLock<HashMap<SpaceId, Arc<Space>, FixedState>>,
    memory: Arc<Memory>,
    /// The latest change to any space that has left the map.
    forgotten_change: AtomicU64,
}

impl Spaces {
    pub fn new(memory: Arc<Memory>) -> Spaces {
        Spaces { spaces: RwLock::default(), memory, forgotten_change: AtomicU64::new(0) }
    }

    /// Returns a space if it is in memory. A space that is not has no chains.
    pub fn get(&self, id: SpaceId) -> Option<Arc<Space>> {
        self.spaces.read().get(&id).cloned()
    }

    pub fn open(&self, id: SpaceId) -> Arc<Space> {
        self.get(id).unwrap_or_else(|| {
            let mut spaces = self.spaces.write();
            let space = spaces.entry(id).or_insert_with(|| {
                let last_change = AtomicU64::new(self.forgotten_change.load(Ordering::Relaxed));
                let resident = RwLock::default();
                let key_changes = OnceLock::new();
                let memory = self.memory.clone();
                Arc::new(Space { id, resident, last_change, key_changes, memory })
            });
            space.clone()
        })
    }

    pub fn all(&self) -> Vec<Arc<Space>> {
        let mut spaces: Vec<_> = self.spaces.read().values().cloned().collect();
        spaces.sort_by_key(|space| space.id);
        spaces
    }

    /// Marks every space as changed, since what changed before a restart is not known.
    pub fn mark_all_changed(&self, commit: CommitSeq) {
        self.forgotten_change.fetch_max(commit.0, Ordering::Relaxed);
        self.spaces.read().values().for_each(|space| space.mark_changed(commit));
    }

    /// Forgets the spaces that have no chains and no user.
    pub fn forget_empty(&self) {
        self.spaces.write().retain(|_, space| {
            let unused = Arc::strong_count(space) == 1 && space.resident.read().chains.is_empty();
            if unused {
                self.forgotten_change.fetch_max(space.last_change().0, Ordering::Relaxed);
            }
            !unused
        });
    }
}

pub(crate) struct Space {
    pub id: SpaceId,
    pub resident: RwLock<Resident>,
    last_change: AtomicU64,
    pub key_changes: OnceLock<KeyChanges>,
    memory: Arc<Memory>,
}

/// What memory holds of a space.
#[derive(Default)]
pub(crate) struct Resident {
    pub chains: BTreeMap<Key, Arc<Mutex<Chain>>>,
    pub gaps: Gaps,
    /// The top-level xacts of the transactions that have pending writes here. Some may have ended.
    pub pending_writers: Vec<Arc<Xact>>,
    fence: Option<Arc<Fence>>,
}

impl Space {
    pub fn last_change(&self) -> CommitSeq {
        CommitSeq(self.last_change.load(Ordering::Acquire))
    }

    pub fn mark_changed(&self, commit: CommitSeq) {
        debug_assert!(self.last_change() <= commit, "a space's last change only moves forward");
        self.last_change.store(commit.0, Ordering::Release);
    }

    pub fn pin(self: Arc<Self>, key: &[u8]) -> Pinned {
        let key = Key::from_slice(key);
        let mut resident = self.resident.write();
        while let Some(fence) = resident.fence.as_ref().filter(|fence| fence.encloses(&key)) {
            let fence = fence.clone();
            drop(resident);
            fence.wait();
            resident = self.resident.write();
        }
        resident.gaps.cut_out(&key);
        let chain = resident.chains.entry(key.clone()).or_insert_with(|| {
            self.memory.resize_chain(0, Chain::empty_bytes(&key));
            Arc::default()
        });
        let chain = chain.clone();
        drop(resident);
        Pinned { space: self, key, chain }
    }

    /// Keeps chains from being made for these keys, which must rise strictly. Whoever holds the result
    /// must pin nothing, and wait for no transaction.
    pub fn fence(self: &Arc<Self>, keys: &[&[u8]]) -> Fenced {
        let fence = Arc::new(Fence::around(keys));
        let mut resident = self.resident.write();
        while let Some(other) = resident.fence.clone() {
            drop(resident);
            other.wait();
            resident = self.resident.write();
        }
        resident.fence = Some(fence.clone());
        Fenced { space: self.clone(), fence }
    }

    /// Returns which of some keys, which must rise strictly, have no chain.
    pub fn lack_chains(&self, keys: &[&[u8]]) -> Vec<bool> {
        let mut has_no_chain = vec![true; keys.len()];
        if let (Some(&first), Some(&last)) = (keys.first(), keys.last()) {
            let span = (Bound::Included(first), Bound::Included(last));
            for (key, _) in self.resident.read().chains.range::<[u8], _>(span) {
                if let Ok(position) = keys.binary_search(&&key[..]) {
                    has_no_chain[position] = false;
                }
            }
        }
        has_no_chain
    }

    pub fn add_pending_writer(&self, top: &Arc<Xact>) {
        let writers = &mut self.resident.write().pending_writers;
        writers.retain(|writer| writer.is_running() && !Arc::ptr_eq(writer, top));
        writers.push(top.clone());
    }

    pub fn forget_gaps(&self) {
        self.resident.write().gaps = Gaps::default();
    }

    /// Pins every chain in key order, a few at a time.
    pub fn batches(self: &Arc<Self>) -> impl Iterator<Item = Vec<Pinned>> {
        let mut from = Bound::Unbounded;
        std::iter::from_fn(move || {
            let chains = &self.resident.read().chains;
            let next = chains.range::<Key, _>((from.as_ref(), Bound::Unbounded)).take(PASS_CHAINS);
            let batch: Vec<_> = next
                .map(|(key, chain)| Pinned {
                    space: self.clone(),
                    key: key.clone(),
                    chain: chain.clone(),
                })
                .collect();
            from = Bound::Excluded(batch.last()?.key.clone());
            Some(batch)
        })
    }
}

/// Takes a space's fence down when it is dropped.
pub(crate) struct Fenced {
    pub space: Arc<Space>,
    pub fence: Arc<Fence>,
}

impl Drop for Fenced {
    fn drop(&mut self) {
        self.space.resident.write().fence = None;
        self.fence.take_down();
    }
}

/// A chain that stays in memory for as long as this lives.
pub(crate) struct Pinned {
    pub space: Arc<Space>,
    pub key: Key,
    chain: Arc<Mutex<Chain>>,
}

impl Pinned {
    pub fn lock(&self) -> ChainGuard<'_> {
        let chain = self.chain.lock();
        ChainGuard { bytes_before: chain.version_bytes(), chain, memory: &self.space.memory }
    }

    /// Returns whether readers find this very chain, as a pin promises. The chain must be unlocked.
    pub fn is_resident(&self) -> bool {
        let resident = self.space.resident.read();
        resident.chains.get(&self.key).is_some_and(|chain| Arc::ptr_eq(chain, &self.chain))
    }

    pub fn is_same(&self, other: &Pinned) -> bool {
        Arc::ptr_eq(&self.chain, &other.chain)
    }

    /// Frees a chain for which the base, as of `checkpoint`, can stand in. A chain that others have
    /// pinned is emptied, and they load it again.
    pub fn unload(self, checkpoint: CommitSeq) {
        let mut chain = self.lock();
        if chain.is_in_base(checkpoint) {
            *chain = Chain::default();
            drop(chain);
            self.evict_if(|chain| !chain.loaded);
        }
    }

    /// Drops the chain from memory if nobody else has pinned it, and `in_base` says that the base
    /// can stand in for it.
    pub fn evict_if(self, in_base: impl FnOnce(&Chain) -> bool) {
        // The map and this pin make a count of two. Pins are made only under the map's lock, so the
        // count cannot rise while that lock is held.
        let chains = &mut self.space.resident.write().chains;
        if Arc::strong_count(&self.chain) > 2 {
            return;
        }
        let chain = self.chain.lock();
        if in_base(&chain) {
            let evicted = chains.remove(&self.key);
            debug_assert!(evicted.is_some_and(|evicted| Arc::ptr_eq(&evicted, &self.chain)));
            let bytes = Chain::empty_bytes(&self.key) + chain.version_bytes();
            self.space.memory.resize_chain(bytes, 0);
        }
    }
}

/// A locked chain, whose growth is accounted for when the lock is released.
pub(crate) struct ChainGuard<'a> {
    chain: MutexGuard<'a, Chain>,
    bytes_before: usize,
    memory: &'a Memory,
}

impl Deref for ChainGuard<'_> {
    type Target = Chain;

    fn deref(&self) -> &Chain {
        &self.chain
    }
}

impl DerefMut for ChainGuard<'_> {
    fn deref_mut(&mut self) -> &mut Chain {
        &mut self.chain
    }
}

impl Drop for ChainGuard<'_> {
    fn drop(&mut self) {
        self.memory.resize_chain(self.bytes_before, self.chain.version_bytes());
    }
}
