//! Reading a key without reading it, when it is known not to have changed.

use std::any::Any;
use std::hash::BuildHasher;
use std::ops::Bound::Included;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::fast::FixedState;
use hashbrown::Equivalent;

use super::hints::Pointer;
use crate::space::{Key, Space};
use crate::{CommitSeq, Engine, Result, SpaceId, View};

/// The keys of a space that share a stamp. Sharing one costs a needless read, never a wrong one.
#[derive(Clone, Copy)]
pub(crate) struct Stripe(u16);

/// For each stripe, the last commit that has ended a version in it.
pub(crate) struct KeyStamps(Box<[AtomicU64]>);

impl Stripe {
    pub fn of(key: &[u8]) -> Stripe {
        Stripe(FixedState::default().hash_one(key) as u16)
    }
}

impl KeyStamps {
    pub fn mark(&self, stripe: Stripe, commit: CommitSeq) {
        self.0[usize::from(stripe.0)].store(commit.0, Ordering::Release);
    }

    fn last_change(&self, key: &[u8]) -> CommitSeq {
        CommitSeq(self.0[usize::from(Stripe::of(key).0)].load(Ordering::Acquire))
    }
}

/// A space whose commits stamp each key that they change.
#[derive(Clone)]
pub struct Watched(Arc<Space>);

impl Watched {
    pub fn id(&self) -> SpaceId {
        self.0.id
    }
}

impl Engine {
    /// Every writer of the space must hold the result from before its first write.
    pub fn watch(&self, space: SpaceId) -> Watched {
        let space = self.shared.spaces.open(space);
        let stamps = (0..=u16::MAX).map(|_| AtomicU64::new(space.last_change().0));
        space.key_stamps.get_or_init(|| KeyStamps(stamps.collect()));
        Watched(space)
    }
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Name(SpaceId, Key);

/// Finds a [`Name`] without making one.
#[derive(Hash)]
struct Wanted<'a>(SpaceId, &'a [u8]);

impl Equivalent<Name> for Wanted<'_> {
    #[inline]
    fn equivalent(&self, name: &Name) -> bool {
        self.0 == name.0 && *self.1 == *name.1
    }
}

#[derive(Clone)]
pub(super) struct Decoded {
    value: Arc<dyn Any + Send + Sync>,
    begin: CommitSeq,
    /// The latest snapshot that is known to see the version.
    seen_at: CommitSeq,
    bytes: usize,
}

impl Pointer for Decoded {
    fn address(&self) -> usize {
        self.value.address()
    }
}

impl View {
    /// Returns the visible version of a key as `decode` makes it, along with its size in memory.
    pub fn get_decoded<T: Send + Sync + 'static, E>(
        &self,
        Watched(space): &Watched,
        key: &[u8],
        decode: impl FnOnce(&[u8]) -> Result<(T, usize), E>,
    ) -> Result<Option<Result<Arc<T>, E>>> {
        let caches = &self.shared.caches;
        let cached = caches
            .decoded
            .get(&Wanted(space.id, key))
            .and_then(|it| Some((it.value.downcast::<T>().ok()?, it.begin, it.seen_at, it.bytes)));
        let cached = match cached {
            Some((value, begin, seen_at, _)) if self.surely_sees(space, key, begin, seen_at) => {
                self.report_read(space.id, key)?;
                self.record_key(space.id, key, Some(Some(begin)));
                return Ok(Some(Ok(value)));
            }
            cached => cached,
        };
        let cached_begin = cached.as_ref().map(|it| it.1);
        self.get(space.id, key, |entry| {
            let (value, bytes) = match cached {
                Some((value, begin, _, bytes)) if Some(begin) == entry.stamps.begin => {
                    (value, bytes)
                }
                _ => decode(entry.value)
                    .map(|(value, bytes)| (Arc::new(value), bytes + key.len()))?,
            };
            // An old reader does not displace a newer version, and an uncommitted one is not kept.
            if let Some(begin) = entry.stamps.begin.filter(|&it| Some(it) >= cached_begin) {
                let decoded =
                    Decoded { value: value.clone(), begin, seen_at: self.sight.commit, bytes };
                let limit = self.shared.memory.value_cache_bytes();
                caches.decoded.insert(Name(space.id, key.into()), decoded, bytes, limit);
                caches.account();
            }
            Ok(value)
        })
    }

    /// Returns whether the view sees a version that another snapshot saw, if stamps can prove it.
    pub(super) fn surely_sees(
        &self,
        space: &Space,
        key: &[u8],
        begin: CommitSeq,
        seen_at: CommitSeq,
    ) -> bool {
        let last_change = || match space.key_stamps.get() {
            Some(stamps) => stamps.last_change(key),
            None => space.last_change(),
        };
        begin <= self.sight.commit
            && (self.sight.commit <= seen_at || last_change() <= seen_at)
            && !self.has_own_change(space.id, (Included(key), Included(key)))
    }
}
