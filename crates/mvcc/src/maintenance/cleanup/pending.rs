//! Emptying the pending trees of the changes whose transactions have ended.
//!
//! A *round* takes the xids that have ended, folds the keys within their spans, and then forgets the
//! xids. It folds only commits that a checkpoint has passed, since readers rely on history having
//! nothing later. No step changes what any reader sees, so a round can stop and start anywhere.

use std::ops::{Bound, ControlFlow};

use tarn_store::{Direction, Seeker, Writer};

use super::Cleaner;
use super::step::STEP_BYTES;
use crate::base::layer::LayerWriter;
use crate::base::layout::{self, KeyRange, borrow_bounds, unless_damaged};
use crate::error::{Error, Result};
use crate::ids::{CommitSeq, SpaceId};
use crate::maintenance::checkpoint::LayerChoice;
use crate::maintenance::fold::fold_key;
use crate::maintenance::state::{FoldRound, MaintenanceState};
use crate::version::space::Key;

/// How many steps one pass takes. The rest of clean-up runs between passes, so that the history
/// which a large commit makes does not outgrow its window.
const PASS_STEPS: usize = 8;
/// A key counts as at least this much of a step, since small keys take as long as larger ones.
const KEY_COST_BYTES: usize = 128;

impl Cleaner<'_> {
    /// Goes on with the round that is under way, or starts one.
    pub(super) fn fold(&self, state: &mut MaintenanceState) -> Result<()> {
        let pending = &self.versions.pending;
        for (_, xids) in state.cleanup.folded.extract_if(.., |(reads, _)| reads.have_ended()) {
            pending.forget(&xids);
        }
        // After an error the round starts again, and finds its earlier work done.
        let mut round = state.cleanup.round.take().unwrap_or_else(|| self.start_round(state));
        for _ in 0..PASS_STEPS {
            let Some((space, range)) = round.remaining.pop_front() else { break };
            state.check_interrupt()?;
            match unless_damaged(space, self.fold_step(state, space, range, round.limit))? {
                Some(Some(rest)) => round.remaining.push_front((space, rest)),
                Some(None) => _ = state.cleanup.dropped.remove(&space),
                // Readers need these xids for as long as the changes beyond the damage stay.
                None => round.xids.retain(|&xid| !pending.has_changed(xid, space)),
            }
            if self.commits.trigger.is_requested() {
                break;
            }
        }
        if !round.remaining.is_empty() {
            state.cleanup.round = Some(round);
        } else if !round.xids.is_empty() {
            // A commit that met a failed log counts as aborted here, yet recovery may find it.
            self.commits.group.check()?;
            pending.mark_folded(&self.versions.base, &round.xids)?;
            state.cleanup.folded.push((self.versions.base.earlier_reads(), round.xids));
            state.cleanup.has_freed_much = true;
        }
        Ok(())
    }

    fn start_round(&self, state: &MaintenanceState) -> FoldRound {
        let mut limit = state.checkpoint;
        // A full disk has no room for history, so commits wait until they have left the window.
        if self.commits.room.is_full() {
            for database in self.versions.pending.unfolded_databases() {
                limit = limit.min(self.versions.timeline.lock().horizon(database));
            }
        }
        let (xids, spans) = self.versions.pending.foldable(limit);
        let range = |(first, last)| (Bound::Included(first), Bound::Included(last));
        let remaining = spans.0.into_iter().map(|(space, span)| (space, range(span))).collect();
        FoldRound { limit, xids, remaining }
    }

    /// Folds the first keys of `range`, and returns the rest of it.
    fn fold_step(
        &self,
        state: &MaintenanceState,
        space: SpaceId,
        range: KeyRange,
        limit: CommitSeq,
    ) -> Result<Option<KeyRange>> {
        let base = &self.versions.base;
        let range = match self.find_work(space, range, limit)? {
            ControlFlow::Break(range) => range,
            ControlFlow::Continue(rest) => return Ok(rest),
        };
        // A write that finds damage fails as a whole, and the next goes around the damage.
        base.despite_damage(|| {
            base.write(|writer| {
                let last = self.fold_keys(writer, state.checkpoint, space, &range, limit)?;
                self.checkpointer().save_horizons(writer)?;
                Ok(last.map(|last| (Bound::Excluded(last), range.1.clone())))
            })
        })
    }

    /// Breaks with the range from its first key that can be folded. If a step's worth of keys has
    /// none, goes on with the rest.
    fn find_work(
        &self,
        space: SpaceId,
        range: KeyRange,
        limit: CommitSeq,
    ) -> Result<ControlFlow<KeyRange, Option<KeyRange>>> {
        let base = &self.versions.base;
        let mut found = ControlFlow::Continue(None);
        let mut spent = 0;
        base.read(|reader| {
            let tree = layout::pending(space);
            reader.scan(tree, borrow_bounds(&range), Direction::Forward, |key, entry| {
                let list = self.versions.pending.decode(base, entry)?;
                spent += key.len() + entry.len();
                found = if list.iter().any(|change| change.is_foldable(limit)) {
                    ControlFlow::Break((Bound::Included(key.to_vec()), range.1.clone()))
                } else if spent >= STEP_BYTES {
                    ControlFlow::Continue(Some((Bound::Excluded(key.to_vec()), range.1.clone())))
                } else {
                    return Ok::<_, Error>(ControlFlow::Continue(()));
                };
                Ok(ControlFlow::Break(()))
            })
        })?;
        Ok(found)
    }

    /// Folds a step's worth of keys. Returns the last key, unless the range has ended.
    fn fold_keys(
        &self,
        writer: &Writer,
        checkpoint: CommitSeq,
        space: SpaceId,
        range: &KeyRange,
        limit: CommitSeq,
    ) -> Result<Option<Vec<u8>>> {
        let base = &self.versions.base;
        let layers = LayerChoice::new(self.versions, space, checkpoint)?;
        let mut history = LayerWriter::new(base, writer, space);
        let mut current = writer.tree(layout::current(space))?;
        let mut puts = Vec::new();
        let mut removals = Vec::new();
        let mut still_pending = Vec::new();
        let mut spent = 0;
        let mut last = None;
        base.read(|reader| {
            let stored = &mut Seeker::new(reader, layout::current(space));
            let tree = layout::pending(space);
            reader.scan(tree, borrow_bounds(range), Direction::Forward, |key, entry| {
                let ended = |lifespan, value: &[u8]| {
                    spent += value.len();
                    if let Some(layer) = layers.layer_for(&lifespan) {
                        history.add(layer, key, lifespan, value);
                    }
                };
                let folded = fold_key((self.versions, stored), (space, key), entry, limit, ended)?;
                history.flush_if_full()?;
                match folded.current {
                    Some(Some(entry)) => puts.push((key.to_vec(), entry)),
                    Some(None) => removals.push(Key::from_slice(key)),
                    None => {}
                }
                if !folded.pending.is_empty() {
                    still_pending.push((key.to_vec(), folded.pending));
                }
                spent += KEY_COST_BYTES.max(key.len() + entry.len());
                if spent < STEP_BYTES {
                    return Ok::<_, Error>(ControlFlow::Continue(()));
                }
                last = Some(key.to_vec());
                Ok(ControlFlow::Break(()))
            })
        })?;
        history.flush()?;
        current.remove_sorted(&removals)?;
        current.put_sorted(puts.iter().map(|(key, entry)| (&key[..], &entry[..])))?;

        let (start, end) = borrow_bounds(range);
        let mut pending = writer.tree(layout::pending(space))?;
        pending.retain((start, last.as_deref().map_or(end, Bound::Included)), |_, _| false)?;
        pending.put_sorted(still_pending.iter().map(|(key, entry)| (&key[..], &entry[..])))?;
        Ok(last)
    }
}
