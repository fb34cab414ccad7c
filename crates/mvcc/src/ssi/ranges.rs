//! A set of keys that can grow coarser, but never forgets a member.

use std::collections::BTreeMap;
use std::ops::Bound;

use smallvec::SmallVec;
use tarn_store::KeyBounds;

use crate::ids::SpaceId;

/// A space id and then a key, so that all spaces share one order.
type SpaceKey = SmallVec<[u8; 32]>;

const SPACE_BYTES: usize = size_of::<SpaceId>();
/// Keys that agree this far count as one, which bounds the memory of a range.
const KEY_BYTES_MAX: usize = 120;

/// From `start` up to, but not including, `end`.
#[derive(Clone, Debug)]
pub(super) struct Range {
    start: SpaceKey,
    end: SpaceKey,
}

impl Range {
    pub fn new(space: SpaceId, (lower, upper): KeyBounds) -> Range {
        let point = |key: &[u8], suffix: &[u8]| {
            let mut point = SpaceKey::from_slice(&space.0.to_be_bytes());
            point.extend_from_slice(key);
            point.extend_from_slice(suffix);
            point
        };
        let start = match lower {
            Bound::Included(key) | Bound::Excluded(key) if key.len() >= KEY_BYTES_MAX => {
                point(&key[..KEY_BYTES_MAX], &[])
            }
            Bound::Included(key) => point(key, &[]),
            Bound::Excluded(key) => point(key, &[0]),
            Bound::Unbounded => point(&[], &[]),
        };
        let end = match upper {
            Bound::Included(key) | Bound::Excluded(key) if key.len() >= KEY_BYTES_MAX => {
                point(&key[..KEY_BYTES_MAX], &[0])
            }
            Bound::Included(key) => point(key, &[0]),
            Bound::Excluded(key) => point(key, &[]),
            Bound::Unbounded => SpaceKey::from_slice(&(space.0 + 1).to_be_bytes()),
        };
        Range { start, end }
    }
}

/// Ranges that neither overlap nor touch, as a map from start to end.
#[derive(Debug, Default)]
pub(super) struct Ranges {
    ends: BTreeMap<SpaceKey, SpaceKey>,
    /// Whether the set has come to hold keys that were never inserted.
    is_coarse: bool,
}

impl Ranges {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn intersects(&self, range: &Range) -> bool {
        let last_before_end = self.ends.range::<SpaceKey, _>(..&range.end).next_back();
        last_before_end.is_some_and(|(_, end)| *end > range.start)
    }

    /// Returns true only if all of `range` was inserted, and so has been checked for conflicts.
    pub fn covers(&self, range: &Range) -> bool {
        let last_by_start = self.ends.range::<SpaceKey, _>(..=&range.start).next_back();
        !self.is_coarse && last_by_start.is_some_and(|(_, end)| *end >= range.end)
    }

    /// Adds a range, and coarsens the set if it then has more than `limit` ranges.
    pub fn insert(&mut self, mut range: Range, limit: usize) {
        while let Some((start, end)) = self.ends.range::<SpaceKey, _>(..=&range.end).next_back()
            && *end >= range.start
        {
            let start = start.clone();
            let end = end.clone();
            self.ends.remove(&start);
            range = Range { start: range.start.min(start), end: range.end.max(end) };
        }
        self.ends.insert(range.start, range.end);
        if self.len() > limit {
            self.is_coarse = true;
            // Joining ranges of different spaces also claims every space between them.
            self.join_neighbours(|a, b| a[..SPACE_BYTES] == b[..SPACE_BYTES]);
            if self.len() > limit / 4 * 3 {
                self.join_neighbours(|_, _| true);
            }
        }
    }

    /// Adds a range that has not been checked for conflicts.
    pub fn widen(&mut self, range: Range, limit: usize) {
        self.is_coarse = true;
        self.insert(range, limit);
    }

    pub fn absorb(&mut self, other: Ranges, limit: usize) {
        self.is_coarse |= other.is_coarse;
        for (start, end) in other.ends {
            self.insert(Range { start, end }, limit);
        }
    }

    /// Joins neighbouring ranges in pairs, with the keys between them.
    fn join_neighbours(&mut self, may_join: impl Fn(&SpaceKey, &SpaceKey) -> bool) {
        let mut ranges = std::mem::take(&mut self.ends).into_iter().peekable();
        while let Some((start, end)) = ranges.next() {
            let next = ranges.next_if(|(next, _)| may_join(&start, next));
            self.ends.insert(start, next.map_or(end, |(_, end)| end));
        }
    }
}
