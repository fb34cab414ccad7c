//! Erasing from the base what nobody can see: old history, dropped spaces and aborted extents.
//! Clean-up also folds pending changes.
//!
//! `history/retention.rs` has the rule. Every step can be repeated, so a crash anywhere only
//! postpones work. What lies in a damaged page, or beyond it, stays until its space is dropped.

mod dropped;
mod layers;
mod pending;
pub(crate) mod size;
mod step;

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use tarn_store::TreeId;

use self::step::{STEP_BYTES, next_step, remove_if};
use super::checkpoint::Checkpointer;
use super::state::MaintenanceState;
use crate::base::layout::{self, Begin, KeyRange, decode, unless_damaged};
use crate::commit::path::CommitPath;
use crate::error::{Error, Result};
use crate::history::retention::Retention;
use crate::history::timeline::Timeline;
use crate::ids::{DatabaseId, SpaceId};
use crate::read::view::ReadPath;
use crate::version::extent::Span;
use crate::version::store::VersionStore;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CleanupMode {
    /// Puts off the work that reads much to erase little.
    Steady,
    Thorough,
}

/// One copy of each database's retention, and one for its temporary spaces, for a whole pass.
struct Retentions<'a> {
    timeline: &'a Timeline,
    copies: BTreeMap<(DatabaseId, bool), Retention>,
}

impl<'a> Retentions<'a> {
    fn new(timeline: &'a Timeline) -> Retentions<'a> {
        Retentions { timeline, copies: BTreeMap::new() }
    }

    fn of(&mut self, space: SpaceId) -> &Retention {
        self.copies
            .entry((space.database_id(), space.is_temporary()))
            .or_insert_with(|| self.timeline.retention_of(space))
    }
}

pub(crate) struct Cleaner<'a> {
    pub versions: &'a VersionStore,
    pub commits: &'a CommitPath,
    /// For reading the list of dropped spaces.
    pub reads: &'a Arc<ReadPath>,
}

impl Cleaner<'_> {
    pub fn run(&self, state: &mut MaintenanceState, mode: CleanupMode) -> Result<()> {
        let cleaned = self.versions.base.despite_damage(|| self.attempt(state, mode));
        cleaned.inspect_err(|error| self.commits.room.note(error))
    }

    fn attempt(&self, state: &mut MaintenanceState, mode: CleanupMode) -> Result<()> {
        // A round that is under way may be older than what a thorough pass has to fold.
        if mode == CleanupMode::Thorough {
            state.cleanup.round = None;
        }
        loop {
            self.versions.age_windows()?;
            // The rest runs even if folding fails, since it may free the room that was lacking.
            let folded = self.fold(state);
            let is_last = mode == CleanupMode::Steady || state.cleanup.round.is_none();
            self.erase(state, if is_last { mode } else { CleanupMode::Steady }).and(folded)?;
            state.cleanup.credit = 0;
            if is_last {
                return Ok(());
            }
            self.yield_to_checkpoint(state)?;
        }
    }

    fn erase(&self, state: &mut MaintenanceState, mode: CleanupMode) -> Result<()> {
        let dropped = self.dropped_spaces(Some(state))?;
        let shrunk = self.fit_windows(state, &dropped)?;
        self.erase_dropped_spaces(state, &dropped)?;
        self.drain_layers(state, if shrunk { CleanupMode::Thorough } else { mode })?;
        self.sweep_extents(state)
    }

    fn checkpointer(&self) -> Checkpointer<'_> {
        Checkpointer { versions: self.versions, commits: self.commits }
    }

    /// Runs a checkpoint that writers have asked for, before a step of a long clean-up, unless
    /// clean-up has credit for the step. Fails if the engine is closing or the statement was
    /// interrupted.
    fn yield_to_checkpoint(&self, state: &mut MaintenanceState) -> Result<()> {
        let CommitPath { trigger, room, .. } = self.commits;
        if trigger.is_stopping() {
            return Err(Error::Closed);
        }
        state.check_interrupt()?;
        let credit = state.cleanup.credit.checked_sub(STEP_BYTES as u64);
        state.cleanup.credit = credit.unwrap_or(0);
        let is_wanted = credit.is_none() && trigger.is_requested() && !room.is_full();
        if is_wanted { self.checkpointer().run(state) } else { Ok(()) }
    }

    fn sweep_extents(&self, state: &mut MaintenanceState) -> Result<()> {
        for (xid, spans) in self.versions.extents.aborted() {
            // A commit that met a failed log counts as aborted here, yet recovery may find it.
            self.commits.group.check()?;
            for (space, Span { first, last, owns_space }) in spans {
                let tree = layout::current(space);
                if owns_space {
                    self.versions.base.write(|base| base.drop_tree(tree))?;
                    continue;
                }
                let range = (Bound::Included(first), Bound::Included(last));
                // Entries that stay are invisible for good, once their extent is forgotten.
                let is_aborted = |entry: &[u8]| {
                    let (begin, _) = decode::<Begin>(&self.versions.base, entry)?;
                    Ok(begin.xid == xid && begin.commit.is_none())
                };
                self.sweep(state, (space, tree), range, is_aborted)?;
            }
            self.versions.extents.remove(&self.versions.base, xid)?;
            state.cleanup.has_freed_much = true;
        }
        Ok(())
    }

    /// Removes the entries of a space's tree that `is_garbage` picks, a step at a time.
    fn sweep(
        &self,
        state: &mut MaintenanceState,
        (space, tree): (SpaceId, TreeId),
        range: KeyRange,
        is_garbage: impl Fn(&[u8]) -> Result<bool>,
    ) -> Result<()> {
        let mut remaining = Some(range);
        while remaining.is_some() {
            self.yield_to_checkpoint(state)?;
            let mut has_garbage = false;
            let step = next_step(
                &self.versions.base,
                tree,
                &mut remaining,
                &mut { STEP_BYTES },
                |_, bytes| is_garbage(bytes).map(|is_garbage| has_garbage |= is_garbage),
            );
            let Some(step) = unless_damaged(space, step)? else { break };
            if has_garbage {
                self.versions.base.write(|writer| {
                    remove_if(writer, tree, &step, |_, bytes| is_garbage(bytes))?;
                    self.checkpointer().save_horizons(writer)
                })?;
            }
        }
        Ok(())
    }
}
