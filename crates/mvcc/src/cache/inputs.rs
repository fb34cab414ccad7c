//! What a result was made from, and whether another view sees just that.
//!
//! There are three ways to tell, each slower than the one before. The view's snapshot may be among
//! the commits that are known to see the inputs. Or none of the spaces may have changed since such
//! a commit. Or else `derive/check.rs` looks at each input again. That answer is remembered as a
//! verdict, so it is paid for once for each snapshot.

use std::ops::Bound::{Included, Unbounded};
use std::sync::Arc;

use foldhash::HashSet;
use smallvec::{SmallVec, smallvec};
use tarn_store::KeyBounds;

use crate::base::layout::{KeyRange, borrow_bounds};
use crate::error::Result;
use crate::ids::{CommandId, CommitSeq, SpaceId, TransactionId};
use crate::memory::Memory;
use crate::ssi::Ssi;
use crate::sync::Mutex;
use crate::version::space::{Key, Space};

const VERDICTS_MAX: usize = 4;

pub(crate) struct Inputs {
    /// The snapshot that read the inputs.
    pub at: CommitSeq,
    /// The spaces that were read, also by the results that this result used. Holding a space keeps
    /// its last change exact.
    pub spaces: SmallVec<[Arc<Space>; 2]>,
    /// The catalogs whose newest state was read, each with its last change at that time.
    pub newest: Vec<(Arc<Space>, CommitSeq)>,
    pub reads: Option<Reads>,
    /// Latest first.
    verdicts: Mutex<SmallVec<[Verdict; 1]>>,
    pub bytes: usize,
    memory: Arc<Memory>,
}

#[derive(Default)]
pub(crate) struct Reads {
    pub direct: Vec<Read>,
    /// The inputs of the results that were used. They outlive those results, so evicting a result
    /// makes nothing stale.
    pub derived: Vec<Arc<Inputs>>,
}

pub(crate) struct Read {
    pub space: SpaceId,
    pub keys: Keys,
    pub digest: Digest,
}

pub(crate) enum Keys {
    One(Key),
    Range(Box<KeyRange>),
}

/// Identifies the committed versions that a snapshot sees in a range.
///
/// A digest is exact. If the later of two snapshots sees a version that the earlier does not, that
/// version began after all that the earlier sees, and `latest` differs. Otherwise the later
/// snapshot sees a subset, which is the whole set if `count` is the same.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Digest {
    pub count: u64,
    pub latest: CommitSeq,
}

#[derive(Clone, Copy)]
enum Verdict {
    /// The inputs are what every snapshot from the first to the last commit sees.
    Between(CommitSeq, CommitSeq),
    For(ViewIdentity, bool),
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
    pub fn new(record: Recording, at: CommitSeq, memory: &Arc<Memory>) -> Inputs {
        let Recording { spaces, mut reads, newest, bytes, .. } = record;
        reads.take_if(|_| !memory.has_room_for_inputs(bytes));
        if let Some(Reads { direct, derived }) = &mut reads {
            direct.shrink_to_fit();
            derived.shrink_to_fit();
        }
        let bytes = size_of::<Inputs>() + reads.as_ref().map_or(0, |_| bytes);
        memory.resize_inputs(0, bytes);
        let verdicts = Mutex::new(smallvec![Verdict::Between(at, at)]);
        let inputs = Inputs { at, spaces, newest, reads, verdicts, bytes, memory: memory.clone() };
        // The spaces' last changes may prove a wider interval, and a later commit would erase that
        // proof.
        inputs.recall(ViewIdentity::at(at), false);
        inputs
    }

    /// Returns whether a snapshot is known to see the inputs, without looking at any input.
    pub fn are_known_at(&self, commit: CommitSeq) -> bool {
        self.recall(ViewIdentity::at(commit), false) == Some(true)
    }

    /// Returns the verdict that is known for a view, if any. `has_own` says whether the view's
    /// transaction has uncommitted changes in any of the spaces.
    pub fn recall(&self, identity: ViewIdentity, has_own: bool) -> Option<bool> {
        // The last changes are read under the lock, since they must be no older than the verdicts.
        let mut verdicts = self.verdicts.lock();
        let commit = identity.commit;
        let changed = self.spaces.iter().map(|space| space.last_change()).max().unwrap_or_default();
        let identity = if has_own { identity } else { ViewIdentity::at(commit) };
        verdicts.iter_mut().find_map(|verdict| match verdict {
            Verdict::Between(first, last) if !has_own => {
                if changed <= *last {
                    *first = changed.min(*first);
                    *last = commit.max(*last);
                }
                (*first..=*last).contains(&commit).then_some(true)
            }
            Verdict::Between(..) => None,
            Verdict::For(known, passes) => (*known == identity).then_some(*passes),
        })
    }

    pub fn learn(&self, identity: ViewIdentity, has_own: bool, passes: bool) {
        // A key can be absent at two commits but present between them, so intervals do not merge.
        let verdict = match (has_own, passes) {
            (false, true) => Verdict::Between(identity.commit, identity.commit),
            (false, false) => Verdict::For(ViewIdentity::at(identity.commit), false),
            (true, _) => Verdict::For(identity, passes),
        };
        let mut verdicts = self.verdicts.lock();
        if verdicts.len() == VERDICTS_MAX {
            // The oldest interval stays, since it may be all that an old reader has.
            verdicts.remove(VERDICTS_MAX - 2);
        }
        verdicts.insert(0, verdict);
    }

    /// Tells SSI that `reader` has read the inputs.
    pub fn report_reads(&self, ssi: &Ssi, reader: TransactionId) -> Result<()> {
        let mut pending = vec![self];
        let mut seen = HashSet::default();
        while let Some(inputs) = pending.pop() {
            let Some(Reads { direct, derived }) = &inputs.reads else {
                let read_all =
                    |space: &Arc<Space>| ssi.read(reader, space.id, (Unbounded, Unbounded));
                inputs.spaces.iter().try_for_each(read_all)?;
                continue;
            };
            direct.iter().try_for_each(|read| ssi.read(reader, read.space, read.bounds()))?;
            pending.extend(
                derived.iter().filter(|used| seen.insert(Arc::as_ptr(used))).map(|used| &**used),
            );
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

    pub fn bounds(&self) -> KeyBounds<'_> {
        match &self.keys {
            Keys::One(key) => (Included(key), Included(key)),
            Keys::Range(range) => borrow_bounds(range),
        }
    }
}

/// All that decides what a view sees.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct ViewIdentity {
    pub commit: CommitSeq,
    pub transaction: TransactionId,
    pub command: CommandId,
    pub changes: u64,
}

impl ViewIdentity {
    pub fn at(commit: CommitSeq) -> ViewIdentity {
        ViewIdentity { commit, ..ViewIdentity::default() }
    }
}

/// What a running computation has read so far.
#[derive(Default)]
pub(crate) struct Recording {
    pub spaces: SmallVec<[Arc<Space>; 2]>,
    /// `None` once the reads have grown too large, which counts as reading all of `spaces`.
    pub reads: Option<Reads>,
    pub bytes: usize,
    pub newest: Vec<(Arc<Space>, CommitSeq)>,
    pub reuse: ReuseScope,
}

/// Who may reuse a result.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ReuseScope {
    #[default]
    Anyone,
    Transaction,
    Nobody,
}

impl Recording {
    pub fn add_space(&mut self, id: SpaceId, open: impl FnOnce() -> Arc<Space>) {
        if !self.spaces.iter().any(|space| space.id == id) {
            self.spaces.push(open());
        }
    }

    pub fn add_newest(&mut self, space: &Arc<Space>, last_change: CommitSeq) {
        match self.newest.iter_mut().find(|(known, _)| known.id == space.id) {
            Some((_, known)) => *known = last_change.min(*known),
            None => self.newest.push((space.clone(), last_change)),
        }
    }

    pub fn make_room(&mut self, bytes: usize, bytes_max: usize) -> Option<&mut Reads> {
        self.bytes += bytes;
        if self.bytes > bytes_max {
            self.reads = None;
        }
        self.reads.as_mut()
    }
}
