//! A cache whose entries lie in the hash table itself, and whose size can change at any time.
//!
//! With its [`Hints`], a hit waits for memory once, where quick_cache's index, slab and value take
//! three waits. A walk along links consists of little but those waits. Eviction is CLOCK, in an
//! order that has nothing to do with age. So a repeated scan that does not quite fit still finds
//! most of its entries.

use std::hash::{BuildHasher, Hash};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use foldhash::fast::RandomState;
use hashbrown::{Equivalent, HashTable};
use parking_lot::RwLock;

use super::hints::{Hints, Pointer};

const SHARDS: usize = 16;
/// The step of the clock's hand. It is odd, so that the hand meets every bucket, and large, so that
/// the evictions are spread out.
const HAND_STEP: usize = 0x9e37_79b9;

pub struct FlatCache<K, V> {
    shards: [Padded<K, V>; SHARDS],
    hasher: RandomState,
    bytes: AtomicUsize,
    /// Picks the shard that evicts next.
    turn: AtomicUsize,
}

/// Keeps the readers of two shards from sharing a cache line.
#[repr(align(64))]
struct Padded<K, V>(RwLock<Shard<K, V>>);

struct Shard<K, V> {
    entries: HashTable<Slot<K, V>>,
    hints: Hints,
    hand: usize,
}

struct Slot<K, V> {
    key: K,
    value: V,
    bytes: u32,
    /// Whether the entry has been read since the hand last passed.
    is_used: AtomicBool,
}

impl<K, V> Default for FlatCache<K, V> {
    fn default() -> Self {
        let shard = |_| {
            Padded(RwLock::new(Shard {
                entries: HashTable::new(),
                hints: Hints::default(),
                hand: 0,
            }))
        };
        FlatCache {
            shards: std::array::from_fn(shard),
            hasher: RandomState::default(),
            bytes: AtomicUsize::new(0),
            turn: AtomicUsize::new(0),
        }
    }
}

impl<K: Hash + Eq, V> FlatCache<K, V> {
    /// A table is between a half and seven eighths full.
    const ENTRY_BYTES: usize = 2 * (size_of::<Slot<K, V>>() + size_of::<u32>());

    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    #[inline]
    pub fn get(&self, key: &(impl Hash + Equivalent<K>)) -> Option<V>
    where
        V: Clone + Pointer,
    {
        let hash = self.hasher.hash_one(key);
        let shard = self.shard(hash).read();
        let Shard { entries, hints, .. } = &*shard;
        let (bucket, entry) = entries.iter_hash_buckets(hash).find_map(|bucket| {
            hints.prefetch(bucket);
            Some((bucket, entries.get_bucket(bucket).filter(|slot| key.equivalent(&slot.key))?))
        })?;
        hints.correct(bucket, &entry.value);
        if !entry.is_used.load(Relaxed) {
            entry.is_used.store(true, Relaxed);
        }
        Some(entry.value.clone())
    }

    /// Adds or replaces an entry that holds `bytes` elsewhere, and evicts other entries to stay
    /// within `limit`. An entry above a quarter of the limit is not kept.
    pub fn insert(&self, key: K, value: V, bytes: usize, limit: usize) {
        let bytes = u32::try_from(Self::ENTRY_BYTES + bytes).ok();
        let Some(bytes) = bytes.filter(|&bytes| bytes as usize <= limit / 4) else { return };
        let hash = self.hasher.hash_one(&key);
        let mut shard = self.shard(hash).write();
        let Shard { entries, hints, .. } = &mut *shard;
        let old = entries.find_entry(hash, |slot| slot.key == key).ok().map(|slot| slot.remove().0);
        let entry = Slot { key, value, bytes, is_used: AtomicBool::new(old.is_some()) };
        entries.insert_unique(hash, entry, |slot| self.hasher.hash_one(&slot.key));
        hints.fit(entries.num_buckets());
        let freed = old.as_ref().map_or(0, |slot| slot.bytes as usize);
        self.bytes.fetch_add((bytes as usize).wrapping_sub(freed), Relaxed);
        // Values are dropped outside the lock, since that may run the application's code.
        drop(shard);
        self.shrink_to(limit);
    }

    pub fn shrink_to(&self, limit: usize) {
        while self.bytes() > limit {
            drop(self.evict());
        }
    }

    /// Moves one shard's hand to its next entry, and evicts that entry unless it has been used.
    fn evict(&self) -> Option<Slot<K, V>> {
        let mut shard = self.shards[self.turn.fetch_add(1, Relaxed) % SHARDS].0.write();
        let Shard { entries, hints, hand } = &mut *shard;
        if entries.len() < entries.capacity() / 4 {
            entries.shrink_to(2 * entries.len(), |slot| self.hasher.hash_one(&slot.key));
            hints.fit(entries.num_buckets());
        }
        while !entries.is_empty() {
            *hand = hand.wrapping_add(HAND_STEP) % entries.num_buckets();
            if let Ok(entry) = entries.get_bucket_entry(*hand) {
                let is_used = entry.get().is_used.swap(false, Relaxed);
                let evicted = (!is_used).then(|| entry.remove().0)?;
                self.bytes.fetch_sub(evicted.bytes as usize, Relaxed);
                return Some(evicted);
            }
        }
        None
    }

    /// Picks a shard by the middle bits of a hash, since a table uses the lowest and the highest.
    fn shard(&self, hash: u64) -> &RwLock<Shard<K, V>> {
        &self.shards[(hash >> 40) as usize % SHARDS].0
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    const BYTES: usize = 1000;
    const LIMIT: usize = 1000 * (BYTES + FlatCache::<u32, Arc<u32>>::ENTRY_BYTES);

    /// Reads these keys through the cache, and returns how many it had.
    fn hits(cache: &FlatCache<u32, Arc<u32>>, keys: std::ops::Range<u32>) -> usize {
        let is_hit = |key: &u32| {
            let found = cache.get(key).inspect(|value| assert_eq!(**value, *key));
            if found.is_none() {
                cache.insert(*key, Arc::new(*key), BYTES, LIMIT);
            }
            assert!(cache.bytes() <= LIMIT);
            found.is_some()
        };
        keys.filter(is_hit).count()
    }

    #[test]
    fn a_new_working_set_displaces_the_old_one() {
        let cache = FlatCache::default();
        assert_eq!([hits(&cache, 0..1000), hits(&cache, 0..1000)], [0, 1000]);
        let last = (0..10).map(|_| hits(&cache, 1000..1500)).last();
        assert!(last > Some(450), "{last:?}");
    }

    #[test]
    fn a_scan_that_does_not_fit_still_hits() {
        let cache = FlatCache::default();
        let last = (0..10).map(|_| hits(&cache, 0..1200)).last();
        assert!(last > Some(500), "{last:?}");
    }

    #[test]
    fn bytes_follow_replacing_refusing_and_shrinking() {
        let cache = FlatCache::default();
        cache.insert(1, Arc::new(10), 5 * BYTES, LIMIT);
        cache.insert(1, Arc::new(11), BYTES, LIMIT);
        cache.insert(2, Arc::new(20), LIMIT / 4, LIMIT);
        assert_eq!(
            (cache.get(&1), cache.get(&2), cache.bytes()),
            (Some(Arc::new(11)), None, LIMIT / 1000)
        );
        cache.shrink_to(0);
        assert_eq!((cache.get(&1_u32), cache.bytes()), (None, 0));
    }

    #[test]
    fn entries_are_found_while_the_tables_grow_and_shrink() {
        let cache = FlatCache::default();
        for kept in [500, 20, 1, 0] {
            hits(&cache, 0..1000);
            cache.shrink_to(LIMIT / 1000 * kept);
            let is_kept = |key: &u32| cache.get(key).is_some_and(|value| *value == *key);
            assert_eq!((0..1000).filter(is_kept).count(), kept);
        }
    }
}
