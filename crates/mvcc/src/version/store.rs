//! The version store, and the moves of a key between memory and the base.

use std::ops::{Bound, ControlFlow};
use std::sync::Arc;

use tarn_store::{Base, Direction, KeyBounds, Reader};

use super::chain::Chain;
use super::extent::Extents;
use super::gap::Gaps;
use super::pending::PendingXids;
use super::space::{ChainGuard, Pinned, Space, Spaces};
use crate::base::layout::{self, Begin, decode};
use crate::clock::Clock;
use crate::error::{Error, Result};
use crate::history::timeline::Timeline;
use crate::ids::{CommitSeq, SpaceId};
use crate::memory::Memory;
use crate::xact::{WriteStamp, Xact};

/// All the versions that anybody can see, and the order of the commits that made them.
pub(crate) struct VersionStore {
    pub base: Base,
    pub spaces: Spaces,
    pub extents: Extents,
    pub pending: PendingXids,
    pub timeline: Timeline,
    pub clock: Arc<dyn Clock>,
    pub memory: Arc<Memory>,
}

impl VersionStore {
    /// Opens the versions of the last checkpoint. Recovery adds the later versions.
    pub fn open(base: Base, clock: Arc<dyn Clock>, memory: Arc<Memory>) -> Result<VersionStore> {
        let timeline = Timeline::new(saved_checkpoint(&base)?);
        let extents = Extents::open(&base)?;
        let pending = PendingXids::open(&base)?;
        Ok(VersionStore {
            base,
            spaces: Spaces::new(memory.clone()),
            extents,
            pending,
            timeline,
            clock,
            memory,
        })
    }

    /// Returns the last commit that the base has.
    pub fn checkpoint(&self) -> Result<CommitSeq> {
        saved_checkpoint(&self.base)
    }

    /// Returns false if nothing of a space is in memory or in the base.
    pub fn may_have_versions(&self, space: SpaceId) -> Result<bool> {
        let trees = [layout::current(space), layout::pending(space), layout::history(space)];
        let has_tree = |reader: &Reader| Ok(trees.into_iter().any(|tree| reader.has_tree(tree)));
        Ok(self.spaces.get(space).is_some() || self.base.read::<_, Error>(has_tree)?)
    }

    /// Locks a chain. A new chain first gets what the base has of its key.
    pub fn load_chain<'a>(&self, pinned: &'a Pinned) -> Result<ChainGuard<'a>> {
        let mut chain = pinned.lock();
        if !chain.loaded {
            debug_assert!(chain.versions().is_empty(), "a chain is loaded before it is written");
            let load = |reader: &Reader| self.stored_chain(reader, pinned.space.id, &pinned.key);
            *chain = self.base.despite_failures(|| self.base.read(load))?;
        }
        Ok(chain)
    }

    /// Makes a chain of a key's current version and its pending changes.
    pub fn stored_chain(&self, reader: &Reader, space: SpaceId, key: &[u8]) -> Result<Chain> {
        let mut chain = Chain::default();
        chain.loaded = true;
        let adopt = |bytes: &[u8]| -> Result<()> {
            let (Begin { xid, command, commit }, value) = decode(&self.base, bytes)?;
            let xact = match commit {
                Some(_) => Some(Xact::ended(xid, commit)),
                None => self.extents.inspect(xid, |xact| xact.cloned()),
            };
            if let Some(xact) = xact {
                chain.write(WriteStamp { xact, command, is_stored: true }, Some(value.into()));
            }
            Ok(())
        };
        reader.get(layout::current(space), key, adopt)?.transpose()?;
        let restore =
            |entry: &[u8]| self.pending.decode(&self.base, entry).map(|list| chain.restore(list));
        reader.get(layout::pending(space), key, restore)?.transpose()?;
        Ok(chain)
    }

    /// Writes to a chain, and prunes it now and then. Returns by how many bytes the chain has
    /// grown.
    pub fn add_version(
        &self,
        space: SpaceId,
        chain: &mut Chain,
        stamp: WriteStamp,
        value: Option<&[u8]>,
    ) -> usize {
        debug_assert!(chain.loaded);
        if chain.is_full() {
            chain.prune(&self.timeline.retention_of(space));
        }
        let before = chain.version_bytes();
        chain.write(stamp, value.map(Arc::from));
        chain.version_bytes().saturating_sub(before)
    }

    /// Drops from memory the versions and chains that the base has as of `checkpoint`.
    pub fn evict(&self, checkpoint: CommitSeq) {
        debug_assert!(
            self.checkpoint().ok().is_none_or(|saved| checkpoint <= saved),
            "the base has a version before memory drops it"
        );
        for space in self.spaces.all() {
            for pinned in space.batches().flatten() {
                let mut chain = pinned.lock();
                chain.trim(checkpoint);
                let is_in_base = chain.is_in_base(checkpoint);
                drop(chain);
                if is_in_base {
                    pinned.evict_if(|chain| chain.is_in_base(checkpoint));
                }
            }
            space.forget_gaps();
        }
        self.spaces.forget_empty();
    }

    /// Records a gap, if the keys up to `last` within `bounds` really are all gone.
    pub fn note_gap(&self, space: &Space, bounds: KeyBounds, last: &[u8]) -> Result<()> {
        let keys = Gaps::candidate(bounds, last);
        let mut resident = space.resident.write();
        resident.gaps.join(&self.timeline.retention_of(space.id));
        let Some((index, keys)) = resident.gaps.vacancy(keys) else { return Ok(()) };
        let bounds = (Bound::Included(&keys.start[..]), Bound::Excluded(&keys.end[..]));
        // A chain that somebody has pinned may be about to be written.
        let mut chains = resident.chains.range::<[u8], _>(bounds).map(|(_, chain)| chain);
        let mut is_empty =
            chains.all(|chain| Arc::strong_count(chain) == 1 && chain.lock().is_dead());
        // One read covers both trees, since folding moves keys from one to the other.
        self.base.read(|base| {
            for tree in [layout::pending(space.id), layout::current(space.id)] {
                if !is_empty {
                    break;
                }
                base.scan(tree, bounds, Direction::Forward, |key, _| {
                    is_empty = resident.chains.contains_key(key);
                    let flow =
                        if is_empty { ControlFlow::Continue(()) } else { ControlFlow::Break(()) };
                    Ok::<_, Error>(flow)
                })?;
            }
            Ok::<_, Error>(())
        })?;
        if is_empty {
            resident.gaps.insert(index, keys, self.timeline.newest_commit());
        }
        Ok(())
    }

    /// Returns the commit that began a stored version, or `None` for a version of an extent that
    /// has not committed.
    pub fn commit_of(&self, begin: Begin) -> Option<CommitSeq> {
        begin.commit.or_else(|| self.extents.inspect(begin.xid, |xact| xact?.commit()))
    }

    /// Decodes a key of [`SpaceId::SPACES`] or [`SpaceId::DROPPED`].
    pub fn space_of(&self, key: &[u8]) -> Result<SpaceId> {
        let key = key.try_into().map_err(|_| self.base.damaged("a space's id is malformed"))?;
        Ok(SpaceId(u64::from_be_bytes(key)))
    }
}

fn saved_checkpoint(base: &Base) -> Result<CommitSeq> {
    base.read(|reader| Ok(CommitSeq(reader.checkpoint())))
}
