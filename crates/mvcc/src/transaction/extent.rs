//! Writing extents: from a write set that outgrows memory, or straight from a loader.

use std::collections::BTreeMap;
use std::sync::Arc;

use tarn_store::Writer;

use super::TransactionCore;
use super::run::Run;
use super::state::TransactionState;
use crate::base::layout;
use crate::error::Result;
use crate::ids::{SpaceId, TransactionId, Xid};
use crate::parts::EngineParts;
use crate::version::chain::Chain;
use crate::version::extent::{Span, StoredExtent};
use crate::version::space::Pinned;
use crate::xact::Xact;

impl TransactionCore {
    /// Moves the current xact's plain inserts from memory to the base.
    pub fn spill_inserts(&self, state: &mut TransactionState) -> Result<()> {
        let xact = self.xact(state)?;
        let mut runs = BTreeMap::<SpaceId, Run>::new();
        let mut spilled = Vec::new();
        for (index, pinned) in state.level()?.writes.iter().enumerate() {
            if let Some(version) = pinned.lock().sole_insert(&xact) {
                let run = runs.entry(pinned.space.id).or_default();
                run.push(&pinned.key, xact.xid, version.begin.command, &version.value);
                spilled.push(index);
            }
        }
        if !runs.is_empty() {
            let mut runs: Vec<_> = runs.iter_mut().map(|(&space, run)| (space, run)).collect();
            // A key that is already in the base belongs to an aborted extent, and is replaced.
            self.write_extent(state, &xact, &mut runs)?;
        }

        let level = state.level()?;
        let mut spilled = spilled.into_iter().peekable();
        let mut freed = 0;
        for (index, pinned) in std::mem::take(&mut level.writes).into_iter().enumerate() {
            match spilled.next_if_eq(&index) {
                Some(_) => freed += forget_spilled(pinned, &xact),
                None => level.writes.push(pinned),
            }
        }
        let freed = freed.min(level.bytes);
        level.bytes -= freed;
        state.memory.shrink(freed);
        Ok(())
    }

    /// Writes the runs to the base, as part of the extent of `xact`. Returns the first key that the
    /// base already had.
    pub(super) fn write_extent(
        &self,
        state: &mut TransactionState,
        xact: &Arc<Xact>,
        runs: &mut [(SpaceId, &mut Run)],
    ) -> Result<Option<Vec<u8>>> {
        self.admit_spill()?;
        self.put_extent(state, xact, runs)
    }

    /// Does the same once the spill is admitted, and waits for no transaction.
    pub(super) fn put_extent(
        &self,
        state: &mut TransactionState,
        xact: &Arc<Xact>,
        runs: &mut [(SpaceId, &mut Run)],
    ) -> Result<Option<Vec<u8>>> {
        let saved = self.widen_extent(state, xact, runs)?;
        store_extent(&self.parts, xact.xid, &saved, runs)
    }

    /// Sorts the runs, and makes the extent of `xact` cover them.
    pub(super) fn widen_extent(
        &self,
        state: &mut TransactionState,
        xact: &Arc<Xact>,
        runs: &mut [(SpaceId, &mut Run)],
    ) -> Result<StoredExtent> {
        // An earlier write would otherwise save the narrower extent last.
        state.finish_write()?;
        for (space, run) in &mut *runs {
            run.sort_distinct()?;
            let spaces = &mut state.level()?.extent_spaces;
            if !spaces.iter().any(|known| known.id == *space) {
                spaces.push(self.parts.versions.spaces.open(*space));
            }
        }
        let spans = runs.iter().filter_map(|(space, run)| {
            let (first, last) = run.ends()?;
            let owns_space =
                state.created.get(space).is_some_and(|creator| Arc::ptr_eq(creator, xact));
            Some((*space, Span { first: first.to_vec(), last: last.to_vec(), owns_space }))
        });
        Ok(self.parts.versions.extents.widen(xact, spans))
    }
}

/// Writes sorted runs with the extent that covers them. Returns the first key that the base had.
pub(super) fn store_extent(
    parts: &EngineParts,
    xid: Xid,
    saved: &StoredExtent,
    runs: &[(SpaceId, &mut Run)],
) -> Result<Option<Vec<u8>>> {
    let write = |base: &mut Writer| {
        saved.save(base, xid)?;
        let mut existing = None;
        for (space, run) in runs {
            existing = existing.or(base.tree(layout::current(*space))?.put_sorted(run.iter())?);
        }
        Ok(existing)
    };
    let versions = &parts.versions;
    let existing = versions.base.despite_damage(|| versions.base.write(write));
    // A load pins no chains, so its keys have not been cut out of any gap.
    runs.iter().for_each(|(space, _)| versions.spaces.open(*space).forget_gaps());
    existing.inspect_err(|error| parts.commits.room.note(error))
}

/// Takes a spilled chain out of its write set and, if nobody else has pinned it, out of memory.
/// Returns the bytes that the transaction no longer holds.
fn forget_spilled(pinned: Pinned, xact: &Arc<Xact>) -> usize {
    let mut chain = pinned.lock();
    chain.writer = TransactionId::default();
    chain.mark_stored(xact.transaction);
    let bytes = Chain::empty_bytes(&pinned.key) + chain.version_bytes();
    drop(chain);
    pinned.evict_if(|chain| chain.sole_insert(xact).is_some());
    bytes
}
