//! Reading a decoded value from the cache, when its key is known not to have changed.

use std::ops::Bound::Included;
use std::sync::Arc;

use super::view::View;
use crate::cache::decoded::{Decoded, DecodedKey, DecodedKeyRef};
use crate::error::Result;
use crate::ids::{CommitSeq, SpaceId};
use crate::version::space::Space;

/// A space whose commits record each key that they change.
#[derive(Clone)]
pub struct WatchedSpace(pub(crate) Arc<Space>);

impl WatchedSpace {
    pub fn id(&self) -> SpaceId {
        self.0.id
    }
}

impl View {
    /// Returns the visible version of a key as `decode` makes it. `decode` also returns the value's
    /// size in memory.
    pub fn get_decoded<T: Send + Sync + 'static, E>(
        &self,
        WatchedSpace(space): &WatchedSpace,
        key: &[u8],
        decode: impl FnOnce(&[u8]) -> Result<(T, usize), E>,
    ) -> Result<Option<Result<Arc<T>, E>>> {
        let caches = &self.path.caches;
        let cached = caches.decoded.get(&DecodedKeyRef(space.id, key)).and_then(|hit| {
            Some((hit.value.downcast::<T>().ok()?, hit.begin, hit.seen_at, hit.bytes))
        });
        let cached = match cached {
            Some((value, begin, seen_at, _)) if self.surely_sees(space, key, begin, seen_at) => {
                self.report_read(space.id, key)?;
                self.record_key(space.id, key, Some(Some(begin)));
                return Ok(Some(Ok(value)));
            }
            cached => cached,
        };
        let cached_begin = cached.as_ref().map(|&(_, begin, ..)| begin);
        self.get(space.id, key, |entry| {
            let (value, bytes) = match cached {
                Some((value, begin, _, bytes)) if Some(begin) == entry.stamps.begin => {
                    (value, bytes)
                }
                _ => decode(entry.value)
                    .map(|(value, bytes)| (Arc::new(value), bytes + key.len()))?,
            };
            // An old reader does not displace a newer version, and an uncommitted version is not
            // cached.
            if let Some(begin) = entry.stamps.begin.filter(|&begin| Some(begin) >= cached_begin) {
                let decoded =
                    Decoded { value: value.clone(), begin, seen_at: self.visibility.commit, bytes };
                let limit = self.path.versions.memory.value_cache_bytes();
                caches.decoded.insert(DecodedKey(space.id, key.into()), decoded, bytes, limit);
                caches.account();
            }
            Ok(value)
        })
    }

    /// Returns whether the last changes prove that the view sees a version which another snapshot
    /// saw.
    pub(crate) fn surely_sees(
        &self,
        space: &Space,
        key: &[u8],
        begin: CommitSeq,
        seen_at: CommitSeq,
    ) -> bool {
        let last_change = || match space.key_changes.get() {
            Some(changes) => changes.last_change(key),
            None => space.last_change(),
        };
        begin <= self.visibility.commit
            && (self.visibility.commit <= seen_at || last_change() <= seen_at)
            && !self.has_own_change(space.id, (Included(key), Included(key)))
    }
}
