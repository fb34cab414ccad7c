//! What a result was made from, and whether another view sees just that.
//!
//! There are three ways to tell, each slower than the one before: the snapshot is among the commits
//! for which it is known; none of the spaces has changed since such a commit; or each input is
//! looked at again. The last answer is remembered, so it is paid for once for each snapshot.

use std::ops::Bound::{Included, Unbounded};
use std::sync::Arc;

use foldhash::HashSet;
use parking_lot::Mutex;
use smallvec::{SmallVec, smallvec};
use tarn_store::{Direction, KeyBounds};

use super::derived::{Viewpoint, with_stack};
use super::recorder::Record;
use crate::memory::Memory;
use crate::space::{Key, Space};
use crate::stored::borrow_bounds;
use crate::{CommitSeq, KeyRange, Result, SpaceId, Transaction, View};

const VERDICTS_MAX: usize = 4;

pub(super) struct Inputs {
    /// The snapshot that read them.
    pub at: CommitSeq,
    /// With those of the results that it used. Holding a space keeps its stamp exact.
    pub spaces: SmallVec<[Arc<Space>; 2]>,
    /// The catalogs whose newest state was read, with their stamps then.
    pub newest: Vec<(Arc<Space>, CommitSeq)>,
    reads: Option<Reads>,
    /// Latest first.
    verdicts: Mutex<SmallVec<[Verdict; 1]>>,
    pub bytes: usize,
    memory: Arc<Memory>,
}

#[derive(Default)]
pub(super) struct Reads {
    pub direct: Vec<Read>,
    /// They outlive the values that they belong to, so evicting those makes nothing stale.
    pub derived: Vec<Arc<Inputs>>,
}

pub(super) struct Read {
    pub space: SpaceId,
    pub keys: Keys,
    pub digest: Digest,
}

pub(super) enum Keys {
    One(Key),
    Range(Box<KeyRange>),
}

/// Identifies the committed versions that a snapshot sees in a range.
///
/// This is exact. If the later of two snapshots sees a version that the earlier does not, that
/// version began after all that the earlier sees, and `latest` differs. If not, it sees a subset,
/// which is the whole if `count` is the same.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Digest {
    count: u64,
    latest: CommitSeq,
}

#[derive(Clone, Copy)]
enum Verdict {
    /// The inputs are what every snapshot from the first to the last commit sees.
    Between(CommitSeq, CommitSeq),
    For(Viewpoint, bool),
}

impl Digest {
    pub fn of(begin: CommitSeq) -> Digest {
        Digest { count: 1, latest: begin }
    }

    pub fn and(self, other: Digest) -> Digest {
        Digest { count: self.count + other.count, latest: self.latest.max(other.latest) }
    }
}

impl Inputs {
    pub fn new(record: Record, at: CommitSeq, memory: &Arc<Memory>) -> Inputs {
        let Record { spaces, mut reads, newest, bytes, .. } = record;
        reads.take_if(|_| !memory.has_room_for_inputs(bytes));
        if let Some(Reads { direct, derived }) = &mut reads {
            direct.shrink_to_fit();
            derived.shrink_to_fit();
        }
        let bytes = size_of::<Inputs>() + reads.as_ref().map_or(0, |_| bytes);
        memory.resize_inputs(0, bytes);
        let verdicts = Mutex::new(smallvec![Verdict::Between(at, at)]);
        let inputs = Inputs { at, spaces, newest, reads, verdicts, bytes, memory: memory.clone() };
        // The stamps may say more than that, and a later commit would erase it.
        inputs.recall(Viewpoint::at(at), false);
        inputs
    }

    /// Returns whether a snapshot is known to see them, without a look at any.
    pub fn are_known_at(&self, commit: CommitSeq) -> bool {
        self.recall(Viewpoint::at(commit), false) == Some(true)
    }

    pub fn are_seen_by(&self, transaction: &Transaction, view: &View) -> Result<bool> {
        let differs = |(catalog, stamp): &(Arc<Space>, CommitSeq)| {
            catalog.last_change() != *stamp
                || *stamp > view.sight.commit
                || transaction.has_written(catalog.id)
        };
        if self.newest.iter().any(differs) {
            return Ok(false);
        }
        let spaces = self.spaces.iter().map(|space| space.id);
        let written = spaces.filter(|&space| transaction.has_written(space)).collect();
        let view = View { recorder: None, ..view.untracked() };
        let viewpoint = transaction.viewpoint(&view);
        Check { transaction, view, viewpoint, written, passed: HashSet::default() }.passes(self)
    }

    /// `has_own` says whether the viewpoint has uncommitted changes in any of the spaces.
    fn recall(&self, viewpoint: Viewpoint, has_own: bool) -> Option<bool> {
        // The stamps must be no older than the verdicts.
        let (mut verdicts, commit) = (self.verdicts.lock(), viewpoint.commit);
        let changed = self.spaces.iter().map(|it| it.last_change()).max().unwrap_or_default();
        let viewpoint = if has_own { viewpoint } else { Viewpoint::at(commit) };
        verdicts.iter_mut().find_map(|verdict| match verdict {
            Verdict::Between(first, last) if !has_own => {
                if changed <= *last {
                    (*first, *last) = (changed.min(*first), commit.max(*last));
                }
                (*first..=*last).contains(&commit).then_some(true)
            }
            Verdict::Between(..) => None,
            Verdict::For(known, passes) => (*known == viewpoint).then_some(*passes),
        })
    }

    fn learn(&self, viewpoint: Viewpoint, has_own: bool, passes: bool) {
        // A key can be absent at two commits but present between them, so intervals do not merge.
        let verdict = match (has_own, passes) {
            (false, true) => Verdict::Between(viewpoint.commit, viewpoint.commit),
            (false, false) => Verdict::For(Viewpoint::at(viewpoint.commit), false),
            (true, _) => Verdict::For(viewpoint, passes),
        };
        let mut verdicts = self.verdicts.lock();
        if verdicts.len() == VERDICTS_MAX {
            // The oldest interval stays, since it may be all that an old reader has.
            verdicts.remove(VERDICTS_MAX - 2);
        }
        verdicts.insert(0, verdict);
    }

    /// Tells SSI that the view has read them.
    pub fn report_reads(&self, view: &View) -> Result<()> {
        let (ssi, reader) = (&view.shared.ssi, view.sight.transaction);
        let (mut pending, mut seen) = (vec![self], HashSet::default());
        while let Some(inputs) = pending.pop() {
            let Some(Reads { direct, derived }) = &inputs.reads else {
                let read_all = |it: &Arc<Space>| ssi.read(reader, it.id, (Unbounded, Unbounded));
                inputs.spaces.iter().try_for_each(read_all)?;
                continue;
            };
            direct.iter().try_for_each(|read| ssi.read(reader, read.space, read.bounds()))?;
            pending
                .extend(derived.iter().filter(|it| seen.insert(Arc::as_ptr(it))).map(|it| &**it));
        }
        Ok(())
    }
}

impl Drop for Inputs {
    /// A long chain of results would overflow the stack if each dropped the next.
    fn drop(&mut self) {
        self.memory.resize_inputs(self.bytes, 0);
        let mut pending = self.reads.take().unwrap_or_default().derived;
        while let Some(inputs) = pending.pop() {
            let reads = Arc::into_inner(inputs).and_then(|mut inputs| inputs.reads.take());
            pending.extend(reads.unwrap_or_default().derived);
        }
    }
}

impl Read {
    pub fn bytes(&self) -> usize {
        let length = |bound: std::ops::Bound<&[u8]>| match bound {
            Included(key) | std::ops::Bound::Excluded(key) => key.len(),
            Unbounded => 0,
        };
        size_of::<Read>()
            + match &self.keys {
                Keys::One(key) if key.spilled() => key.len(),
                Keys::One(_) => 0,
                Keys::Range(_) => {
                    size_of::<KeyRange>() + length(self.bounds().0) + length(self.bounds().1)
                }
            }
    }

    fn bounds(&self) -> KeyBounds<'_> {
        match &self.keys {
            Keys::One(key) => (Included(key), Included(key)),
            Keys::Range(range) => borrow_bounds(range),
        }
    }
}

/// One pass over a result's inputs, and over those of the results that it used.
struct Check<'a> {
    transaction: &'a Transaction,
    view: View,
    viewpoint: Viewpoint,
    written: SmallVec<[SpaceId; 2]>,
    passed: HashSet<*const Inputs>,
}

impl Check<'_> {
    fn passes(&mut self, inputs: &Inputs) -> Result<bool> {
        let has_own = inputs.spaces.iter().any(|space| self.written.contains(&space.id));
        if let Some(passes) = inputs.recall(self.viewpoint, has_own) {
            return Ok(passes);
        }
        if !self.passed.insert(inputs) {
            // The first input that fails ends the pass.
            return Ok(true);
        }
        let passes = with_stack(|| self.look_again(inputs))?;
        inputs.learn(self.viewpoint, has_own, passes);
        Ok(passes)
    }

    fn look_again(&mut self, inputs: &Inputs) -> Result<bool> {
        let Some(Reads { direct, derived }) = &inputs.reads else { return Ok(false) };
        for read in direct {
            self.transaction.0.backend.check()?;
            let space = inputs.spaces.iter().find(|space| space.id == read.space);
            if !space.map_or(Ok(false), |space| self.sees(read, space, inputs.at))? {
                return Ok(false);
            }
        }
        for inputs in derived {
            if !self.passes(inputs)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn sees(&self, read: &Read, space: &Space, at: CommitSeq) -> Result<bool> {
        let (view, commit, expected) = (&self.view, self.viewpoint.commit, read.digest);
        if expected.latest > commit {
            return Ok(false);
        }
        let range = match &read.keys {
            Keys::One(key) => {
                if expected.count == 1 && view.surely_sees(space, key, expected.latest, at) {
                    return Ok(true);
                }
                let begin = view.get(space.id, key, |entry| entry.stamps.begin)?;
                return Ok(view.digest(space.id, read.bounds(), begin) == Some(expected));
            }
            Keys::Range(range) => KeyRange::clone(range),
        };
        let changed = space.last_change();
        if changed <= at.min(commit) && !self.written.contains(&space.id) {
            return Ok(true);
        }
        // A scan would only find out what the stamp has told.
        if range == (Unbounded, Unbounded) && at.min(commit) < changed && changed <= at.max(commit)
        {
            return Ok(false);
        }
        let (mut scan, mut seen) =
            (view.scan(space.id, range, Direction::Forward), Digest::default());
        while let Some(entry) = scan.advance()? {
            self.transaction.0.backend.check()?;
            match entry.stamps.begin {
                Some(begin) if begin <= expected.latest => seen = seen.and(Digest::of(begin)),
                _ => return Ok(false),
            }
        }
        Ok(seen == expected && !view.has_own_change(space.id, read.bounds()))
    }
}
