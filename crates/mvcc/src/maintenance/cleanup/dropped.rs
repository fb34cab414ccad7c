//! Erasing dropped spaces. A dropped space has a lifespan like a version, and is kept by the same
//! rule.

use std::ops::Bound::Unbounded;

use super::step::{STEP_BYTES, next_step};
use super::{Cleaner, Retentions};
use crate::base::layer::Layer;
use crate::base::layout::{self, Begin, decode, unless_damaged};
use crate::commit::request::Change;
use crate::error::Result;
use crate::ids::{CommitSeq, DatabaseId, SpaceId};
use crate::maintenance::state::{DroppedSize, MaintenanceState};
use crate::read::view::View;

/// Where no exact size is needed, the size is estimated from this much of a space.
const SAMPLE_BYTES: usize = 64 << 10;
/// A space that seems to fit its limit is measured this far, and the rest is estimated.
const MEASURED_BYTES: u64 = 256 << 20;

pub(super) struct Dropped {
    pub space: SpaceId,
    pub begin: CommitSeq,
    pub end: CommitSeq,
    pub bytes: u64,
    /// Whether the space counts against the limit for dropped spaces, and not the window's size.
    pub has_own_limit: bool,
}

impl Cleaner<'_> {
    /// Returns false for a dropped space that will go by itself, since no named snapshot sees it.
    pub(crate) fn is_lasting(&self, space: SpaceId) -> Result<bool> {
        let all = self.dropped_spaces(None)?;
        let Some(&Dropped { begin, end, .. }) = all.iter().find(|dropped| dropped.space == space)
        else {
            return Ok(true);
        };
        let timeline = self.versions.timeline.lock();
        let names = timeline.history(space.database_id()).map(|history| &history.names);
        Ok(names.is_some_and(|names| names.values().any(|commit| (begin..end).contains(commit))))
    }

    pub(super) fn dropped_spaces(
        &self,
        mut state: Option<&mut MaintenanceState>,
    ) -> Result<Vec<Dropped>> {
        let mut scan =
            View::newest(self.reads.clone(), DatabaseId::SHARED).scan_all(SpaceId::DROPPED);
        let mut all = Vec::new();
        while let Some(entry) = scan.advance()? {
            let space = self.versions.space_of(entry.key)?;
            let end = entry.stamps.begin.unwrap_or_default();
            let (begin, flag) = decode::<Option<CommitSeq>>(&self.versions.base, entry.value)?;
            let has_own_limit = flag == [1];
            let begin = begin.unwrap_or(end);
            let window = self.versions.window(space.database_id());
            let is_final = state.as_ref().is_some_and(|state| end <= state.checkpoint);
            let known = state.as_ref().and_then(|state| state.cleanup.dropped.get(&space));
            let bytes = match (known.map(|size| size.bytes), state.as_deref_mut()) {
                (Some(bytes), _) => bytes,
                (None, Some(state)) if begin < end && window.is_open() && !space.is_temporary() => {
                    let limit = if has_own_limit {
                        self.dropped_limit(window, self.estimate_bytes(space)?)
                    } else {
                        window.bytes
                    };
                    self.measure(state, space, limit)?
                }
                _ => self.estimate_bytes(space)?,
            };
            if let Some(state) = state.as_mut().filter(|_| is_final) {
                let measured = DroppedSize { bytes, thinned_for: None };
                state.cleanup.dropped.entry(space).or_insert(measured);
            }
            all.push(Dropped { space, begin, end, bytes, has_own_limit });
        }
        Ok(all)
    }

    /// Measures a space. A window is cut for good, so the space counts as larger than `limit` only
    /// once that much has been read.
    fn measure(&self, state: &mut MaintenanceState, space: SpaceId, limit: u64) -> Result<u64> {
        let mut remaining = Some((Unbounded, Unbounded));
        let tree = layout::current(space);
        let keys = self.versions.base.read(|base| base.len(tree))?;
        let mut measured = 0;
        let mut bytes = 0;
        while remaining.is_some() {
            let estimate = keys * (bytes / measured.max(1));
            if bytes > limit || (bytes > MEASURED_BYTES && estimate < limit / 2) {
                return Ok(estimate.max(bytes));
            }
            self.yield_to_checkpoint(state)?;
            let step = next_step(
                &self.versions.base,
                tree,
                &mut remaining,
                &mut { STEP_BYTES },
                |key, entry| {
                    measured += 1;
                    bytes += (key.len() + entry.len()) as u64;
                    Ok(())
                },
            );
            if unless_damaged(space, step)?.is_none() {
                return Ok(bytes.max(self.estimate_bytes(space)?));
            }
        }
        Ok(bytes)
    }

    fn estimate_bytes(&self, space: SpaceId) -> Result<u64> {
        let tree = layout::current(space);
        let mut all = Some((Unbounded, Unbounded));
        let mut sampled = 0;
        let mut bytes = 0;
        let sample =
            next_step(&self.versions.base, tree, &mut all, &mut { SAMPLE_BYTES }, |key, entry| {
                sampled += 1;
                bytes += (key.len() + entry.len()) as u64;
                Ok(())
            });
        unless_damaged(space, sample)?;
        Ok(self.versions.base.read(|base| base.len(tree))? * bytes / sampled.max(1))
    }

    pub(super) fn erase_dropped_spaces(
        &self,
        state: &mut MaintenanceState,
        dropped: &[Dropped],
    ) -> Result<()> {
        let mut retentions = Retentions::new(&self.versions.timeline);
        let mut erased = Vec::new();
        let mut early = Vec::new();
        for &Dropped { space, begin, end, .. } in dropped {
            let retention = retentions.of(space);
            if begin < end && end > retention.horizon {
                continue;
            }
            // Until a checkpoint has passed the drop, recovery would write to the space again.
            let is_final = end <= state.checkpoint;
            match retention.snapshots_within(begin, end).last() {
                Some(&newest) if is_final => self.thin(state, space, newest)?,
                None if is_final => erased.push(space),
                None if !state.cleanup.erased_early.contains(&space) => early.push(space),
                _ => {}
            }
        }
        // The checkpoint that will pass these drops may need their room. The spaces stay listed,
        // and are erased once more after it.
        if !early.is_empty() && self.commits.room.is_short() {
            self.commits.group.mark_synced()?;
            self.erase_trees(state, &early)?;
            state.cleanup.erased_early.extend(early);
        }
        if erased.is_empty() {
            return Ok(());
        }
        self.erase_trees(state, &erased)?;
        let keys: Vec<_> = erased.iter().map(|space| space.key()).collect();
        let changes = keys.iter().map(|key| Change { space: SpaceId::DROPPED, key, value: None });
        self.commits.system_commit(&changes.collect::<Vec<_>>())?;
        state.cleanup.dropped.retain(|space, _| !erased.contains(space));
        state.cleanup.erased_early.retain(|space| !erased.contains(space));
        Ok(())
    }

    fn erase_trees(&self, state: &mut MaintenanceState, spaces: &[SpaceId]) -> Result<()> {
        let erase = || {
            self.versions.base.write(|writer| {
                for &space in spaces {
                    writer.drop_tree(layout::current(space))?;
                    writer.drop_tree(layout::pending(space))?;
                    Layer::erase_all(writer, space)?;
                }
                self.checkpointer().save_horizons(writer)
            })
        };
        state.cleanup.has_freed_much = true;
        match erase() {
            Err(error) if error.is_disk_full() => {}
            erased => return erased,
        }
        // Listing the freed pages of a large tree takes more room than there is. Steps take less.
        for &space in spaces {
            for tree in [layout::current(space), layout::history(space), layout::pending(space)] {
                self.sweep(state, (space, tree), (Unbounded, Unbounded), |_| Ok(true))?;
            }
        }
        erase()
    }

    /// Erases the versions that began after the newest snapshot that holds a dropped space.
    fn thin(&self, state: &mut MaintenanceState, space: SpaceId, newest: CommitSeq) -> Result<()> {
        let measured = state.cleanup.dropped.get(&space);
        if measured.is_some_and(|measured| measured.thinned_for == Some(newest)) {
            return Ok(());
        }
        let is_later = |entry: &[u8]| {
            let (begin, _) = decode::<Begin>(&self.versions.base, entry)?;
            Ok(self.versions.commit_of(begin).is_some_and(|begin| begin > newest))
        };
        self.sweep(state, (space, layout::current(space)), (Unbounded, Unbounded), is_later)?;
        let measured =
            DroppedSize { bytes: self.estimate_bytes(space)?, thinned_for: Some(newest) };
        state.cleanup.dropped.insert(space, measured);
        Ok(())
    }
}
