//! Gaps: ranges of keys that are known to be empty, so that scans can step over them.
//!
//! A deleted key stays in memory until a checkpoint. At the head of a queue there are soon
//! thousands of them, and every look for the first live key would walk them all. So a scan that
//! finds nothing but deleted keys records their range as a gap.
//!
//! A gap promises that no snapshot from `since` on sees a key in it, and that no writer is at work
//! there. A gap is checked and recorded under the lock of the space's chains. Every writer takes
//! that lock to pin its key, and cuts the key out of any gap as it does.

use std::ops::{Bound, Range, RangeBounds};

use tarn_store::{Direction, KeyBounds};

use crate::base::layout::KeyRange;
use crate::history::retention::Retention;
use crate::ids::CommitSeq;

/// Bounds the cost of changing the list. Scans simply walk the ranges that find no place in it.
const GAPS_MAX: usize = 256;

struct Gap {
    keys: Range<Vec<u8>>,
    since: CommitSeq,
}

impl Gap {
    fn contains(&self, key: &[u8]) -> bool {
        *self.keys.start <= *key && *key < *self.keys.end
    }
}

/// The gaps of one space, in order and not overlapping.
#[derive(Default)]
pub(crate) struct Gaps(Vec<Gap>);

impl Gaps {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes one key out of the gap that it is in, if any.
    pub fn cut_out(&mut self, key: &[u8]) {
        let index = self.0.partition_point(|gap| *gap.keys.end <= *key);
        if self.0.get(index).is_some_and(|gap| gap.contains(key)) {
            let Gap { keys, since } = self.0.remove(index);
            let room = GAPS_MAX - self.0.len();
            let parts = [keys.start..key.to_vec(), successor(key)..keys.end];
            let parts = parts.into_iter().filter(|keys| !keys.is_empty()).take(room);
            self.0.splice(index..index, parts.map(|keys| Gap { keys, since }));
            debug_assert!(self.are_in_order() && !self.0.iter().any(|gap| gap.contains(key)));
        }
    }

    /// Moves the start of a scan past the gaps that it is in, for a reader at `commit`. Returns
    /// whether the start moved, and the key at which to stop and ask again.
    pub fn skip(
        &self,
        range: &mut KeyRange,
        direction: Direction,
        commit: CommitSeq,
    ) -> (bool, Option<Vec<u8>>) {
        let usable = self.0.iter().filter(|gap| gap.since <= commit).map(|gap| &gap.keys);
        let mut moved = false;
        let mut stop = None;
        match direction {
            Direction::Forward => {
                let start = start_key(range.0.as_ref().map(Vec::as_slice));
                let mut at = &start;
                for gap in usable.filter(|gap| gap.end > start) {
                    if gap.start > *at {
                        stop = Some(&gap.start);
                        break;
                    }
                    at = &gap.end;
                    moved = true;
                }
                if moved {
                    range.0 = Bound::Included(at.clone());
                }
            }
            Direction::Backward => {
                let end = end_key(range.1.as_ref().map(Vec::as_slice));
                let mut at = end.as_ref();
                for gap in
                    usable.rev().filter(|gap| end.as_ref().is_none_or(|end| gap.start < *end))
                {
                    if at.is_none_or(|at| gap.end < *at) {
                        stop = Some(&gap.end);
                        break;
                    }
                    at = Some(&gap.start);
                    moved = true;
                }
                if let Some(at) = at.filter(|_| moved) {
                    range.1 = Bound::Excluded(at.clone());
                }
            }
        }
        (moved, stop.filter(|&stop| range.contains(stop)).cloned())
    }

    /// Returns the keys within `bounds`. Without an upper bound they end with `last`.
    pub fn candidate(bounds: KeyBounds, last: &[u8]) -> Range<Vec<u8>> {
        start_key(bounds.0)..end_key(bounds.1).unwrap_or_else(|| successor(last))
    }

    /// Adds a gap at the place that [`vacancy`](Self::vacancy) returned.
    pub fn insert(&mut self, index: usize, keys: Range<Vec<u8>>, since: CommitSeq) {
        self.0.insert(index, Gap { keys, since });
        debug_assert!(self.are_in_order());
    }

    /// Returns the part of `keys` before the first gap, and its place in the list.
    pub fn vacancy(&self, mut keys: Range<Vec<u8>>) -> Option<(usize, Range<Vec<u8>>)> {
        let index = self.0.partition_point(|gap| gap.keys.end <= keys.start);
        if let Some(next) = self.0.get(index).filter(|next| next.keys.start < keys.end) {
            keys.end.clone_from(&next.keys.start);
        }
        (!keys.is_empty() && self.0.len() < GAPS_MAX).then_some((index, keys))
    }

    /// Joins the neighbouring gaps that no live snapshot tells apart. Otherwise a reader that is
    /// only a moment old would lose a long gap each time that the gap grew.
    pub fn join(&mut self, retention: &Retention) {
        self.0.dedup_by(|next, gap| {
            let early = gap.since.min(next.since);
            let late = gap.since.max(next.since);
            let joins = gap.keys.end == next.keys.start
                && retention.snapshots_within(early, late).is_empty();
            if joins {
                gap.keys.end = std::mem::take(&mut next.keys.end);
                gap.since = late;
            }
            joins
        });
    }

    fn are_in_order(&self) -> bool {
        self.0.len() <= GAPS_MAX
            && self.0.iter().all(|gap| !gap.keys.is_empty())
            && self.0.array_windows().all(|[gap, next]| gap.keys.end <= next.keys.start)
    }
}

/// The least key above `key`.
fn successor(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}

fn start_key(lower: Bound<&[u8]>) -> Vec<u8> {
    match lower {
        Bound::Included(key) => key.to_vec(),
        Bound::Excluded(key) => successor(key),
        Bound::Unbounded => Vec::new(),
    }
}

fn end_key(upper: Bound<&[u8]>) -> Option<Vec<u8>> {
    match upper {
        Bound::Included(key) => Some(successor(key)),
        Bound::Excluded(key) => Some(key.to_vec()),
        Bound::Unbounded => None,
    }
}
