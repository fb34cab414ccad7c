//! Telling the recorder of a running computation what its view reads.

use std::ops::Bound;

use tarn_store::{Direction, KeyBounds};

use super::view::View;
use crate::cache::inputs::{Digest, Keys, Read, ReuseScope};
use crate::ids::{CommandId, CommitSeq, SpaceId};

impl View {
    /// Returns whether the view is that of a computation whose result may be cached.
    pub fn is_recorded(&self) -> bool {
        self.recorder.is_some()
    }

    /// Keeps the running computation's result out of the cache, because it depends on more than its
    /// reads.
    pub fn mark_uncacheable(&self) {
        self.recorder.iter().for_each(|recorder| recorder.narrow(ReuseScope::Nobody));
    }

    /// Notes the read of one key. `begin` is `None` if the key was absent, and `Some(None)` if its
    /// version is uncommitted.
    #[inline]
    pub(crate) fn record_key(&self, space: SpaceId, key: &[u8], begin: Option<Option<CommitSeq>>) {
        let Some(recorder) = &self.recorder else { return };
        match self.digest(space, (Bound::Included(key), Bound::Included(key)), begin) {
            Some(digest) => {
                recorder.push(
                    &self.path.versions.spaces,
                    Read { space, keys: Keys::One(key.into()), digest },
                );
            }
            None => recorder.narrow(ReuseScope::Transaction),
        }
    }

    /// Notes one chunk of a scan. `place` lets the next chunk extend the same range.
    pub(crate) fn record_chunk(
        &self,
        (space, bounds): (SpaceId, KeyBounds),
        begins: impl IntoIterator<Item = Option<CommitSeq>>,
        direction: Direction,
        place: &mut Option<usize>,
    ) {
        let Some(recorder) = &self.recorder else { return };
        let Some(digest) = self.digest(space, bounds, begins) else {
            return recorder.narrow(ReuseScope::Transaction);
        };
        let range = (bounds.0.map(<[u8]>::to_vec), bounds.1.map(<[u8]>::to_vec));
        let Some(place) = *place else {
            *place = recorder.push(
                &self.path.versions.spaces,
                Read { space, keys: Keys::Range(range.into()), digest },
            );
            return;
        };
        if let Some(reads) = &mut recorder.record.lock().reads
            && let Some(Read { keys: Keys::Range(known), digest: sum, .. }) =
                reads.direct.get_mut(place)
        {
            *sum = sum.and(digest);
            match direction {
                Direction::Forward => known.1 = range.1,
                Direction::Backward => known.0 = range.0,
            }
        }
    }

    /// Sums up the versions that the view has seen in a range, unless its transaction has changed
    /// that range.
    pub(crate) fn digest(
        &self,
        space: SpaceId,
        bounds: KeyBounds,
        begins: impl IntoIterator<Item = Option<CommitSeq>>,
    ) -> Option<Digest> {
        let add = |sum: Digest, begin: Option<_>| Some(sum.and(Digest::of(begin?)));
        let digest = begins.into_iter().try_fold(Digest::default(), add)?;
        (!self.has_own_change(space, bounds)).then_some(digest)
    }

    /// Returns whether the view's transaction has changed a key within `bounds`. Inserts that have
    /// gone to an extent do not count, since they hide no committed version. A pending write counts
    /// for its whole space.
    #[inline]
    pub(crate) fn has_own_change(&self, space: SpaceId, bounds: KeyBounds) -> bool {
        self.visibility.command > CommandId(0)
            && self.path.versions.spaces.get(space).is_some_and(|space| {
                let transaction = self.visibility.transaction;
                let resident = space.resident.read();
                let mut chains = resident.chains.range::<[u8], _>(bounds);
                resident.pending_writers.iter().any(|writer| writer.is_part_of(transaction))
                    || chains.any(|(_, chain)| chain.lock().change_by(transaction).is_some())
            })
    }
}
