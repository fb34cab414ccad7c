//! Noting what a running computation reads.

use std::ops::Bound;
use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;
use tarn_store::{Direction, KeyBounds};

use super::inputs::{Digest, Inputs, Keys, Read, Reads};
use crate::space::Space;
use crate::{CommandId, CommitSeq, SpaceId, Transaction, View};

/// One for each running computation. Every clone of its view reports here, from any thread.
pub(crate) struct Recorder {
    /// The computation that has asked for this one.
    pub(super) parent: Option<Arc<Recorder>>,
    pub(super) depth: usize,
    bytes_max: usize,
    pub(super) record: Mutex<Record>,
}

#[derive(Default)]
pub(super) struct Record {
    pub spaces: SmallVec<[Arc<Space>; 2]>,
    /// `None` once they have grown too large, which counts as reading all of `spaces`.
    pub reads: Option<Reads>,
    pub bytes: usize,
    pub newest: Vec<(Arc<Space>, CommitSeq)>,
    pub audience: Audience,
}

/// Who may reuse a result.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Audience {
    #[default]
    Anyone,
    Transaction,
    Nobody,
}

impl Recorder {
    pub(super) fn new(parent: Option<Arc<Recorder>>, bytes_max: usize) -> Recorder {
        let record = Mutex::new(Record { reads: Some(Reads::default()), ..Record::default() });
        Recorder { depth: parent.as_ref().map_or(0, |it| it.depth + 1), parent, bytes_max, record }
    }

    /// Returns whether `other` is this computation, or one that runs on its behalf.
    pub(super) fn encloses(&self, mut other: &Recorder) -> bool {
        while let Some(parent) = other.parent.as_deref().filter(|_| other.depth > self.depth) {
            other = parent;
        }
        std::ptr::eq(self, other)
    }

    pub(super) fn narrow(&self, audience: Audience) {
        let mut record = self.record.lock();
        record.audience = record.audience.max(audience);
    }

    /// Notes the use of another result.
    pub(super) fn include(&self, inputs: &Arc<Inputs>) {
        let mut record = self.record.lock();
        for space in &inputs.spaces {
            record.add_space(space.id, || space.clone());
        }
        for (space, stamp) in &inputs.newest {
            record.add_newest(space, *stamp);
        }
        if let Some(reads) = record.make_room(size_of_val(inputs), self.bytes_max) {
            reads.derived.push(inputs.clone());
        }
    }

    /// Returns the place of the read, if it was noted.
    fn push(&self, view: &View, read: Read) -> Option<usize> {
        let mut record = self.record.lock();
        record.add_space(read.space, || view.shared.spaces.open(read.space));
        let reads = record.make_room(read.bytes(), self.bytes_max)?;
        reads.direct.push(read);
        Some(reads.direct.len() - 1)
    }
}

impl Record {
    fn add_space(&mut self, id: SpaceId, open: impl FnOnce() -> Arc<Space>) {
        if !self.spaces.iter().any(|space| space.id == id) {
            self.spaces.push(open());
        }
    }

    fn add_newest(&mut self, space: &Arc<Space>, stamp: CommitSeq) {
        match self.newest.iter_mut().find(|(known, _)| known.id == space.id) {
            Some((_, known)) => *known = stamp.min(*known),
            None => self.newest.push((space.clone(), stamp)),
        }
    }

    fn make_room(&mut self, bytes: usize, bytes_max: usize) -> Option<&mut Reads> {
        self.bytes += bytes;
        if self.bytes > bytes_max {
            self.reads = None;
        }
        self.reads.as_mut()
    }
}

impl View {
    /// Returns whether the view is that of a computation whose result may be cached.
    pub fn is_recorded(&self) -> bool {
        self.recorder.is_some()
    }

    /// Keeps the running computation's result out of the cache, since more than its reads bore on it.
    pub fn spoil(&self) {
        self.recorder.iter().for_each(|recorder| recorder.narrow(Audience::Nobody));
    }

    /// `begin` is `None` if the key was absent, and `Some(None)` if its version is uncommitted.
    #[inline]
    pub(crate) fn record_key(&self, space: SpaceId, key: &[u8], begin: Option<Option<CommitSeq>>) {
        let Some(recorder) = &self.recorder else { return };
        match self.digest(space, (Bound::Included(key), Bound::Included(key)), begin) {
            Some(digest) => {
                recorder.push(self, Read { space, keys: Keys::One(key.into()), digest });
            }
            None => recorder.narrow(Audience::Transaction),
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
            return recorder.narrow(Audience::Transaction);
        };
        let range = (bounds.0.map(<[u8]>::to_vec), bounds.1.map(<[u8]>::to_vec));
        let Some(place) = *place else {
            *place = recorder.push(self, Read { space, keys: Keys::Range(range.into()), digest });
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

    /// Sums up the versions that the view has seen in a range, unless its own changes bear on them.
    pub(super) fn digest(
        &self,
        space: SpaceId,
        bounds: KeyBounds,
        begins: impl IntoIterator<Item = Option<CommitSeq>>,
    ) -> Option<Digest> {
        let add = |sum: Digest, begin: Option<_>| Some(sum.and(Digest::of(begin?)));
        let digest = begins.into_iter().try_fold(Digest::default(), add)?;
        (!self.has_own_change(space, bounds)).then_some(digest)
    }

    /// Does not know of the inserts that have gone to an extent. They hide no committed version.
    #[inline]
    pub(super) fn has_own_change(&self, space: SpaceId, bounds: KeyBounds) -> bool {
        self.sight.command > CommandId(0)
            && self.shared.spaces.get(space).is_some_and(|space| {
                let chains = &space.resident.read().chains;
                let mut chains = chains.range::<[u8], _>(bounds);
                chains.any(|(_, chain)| chain.lock().change_by(self.sight.transaction).is_some())
            })
    }
}

impl Transaction {
    /// Notes that the computation behind a view is about to read the newest state of a catalog,
    /// which is outside that view.
    pub fn record_newest(&self, view: &View, catalog: SpaceId) {
        let Some(recorder) = &view.recorder else { return };
        let space = view.shared.spaces.open(catalog);
        let stamp = space.last_change();
        recorder.record.lock().add_newest(&space, stamp);
        if stamp > view.sight.commit || self.has_written(catalog) {
            recorder.narrow(Audience::Transaction);
        }
    }
}
