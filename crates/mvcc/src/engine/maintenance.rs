//! The engine's calls that checkpoint, clean up, make room and measure what is stored.

use std::sync::Arc;

use tarn_store::Reader;

use super::Engine;
use crate::backend::Backend;
use crate::base::layout;
use crate::error::{Error, Result};
use crate::history::retention::ReadableCommits;
use crate::ids::{DatabaseId, SpaceId};
use crate::maintenance::cleanup::CleanupMode;
use crate::maintenance::cleanup::size::Usage;
use crate::maintenance::reclaim::ReclaimReason;
use crate::maintenance::state::MaintenanceState;
use crate::version::space::Space;

/// How many keys of a space are in memory and in the base, and how many versions in history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SpaceSize {
    pub chains: u64,
    pub current: u64,
    /// The keys that have pending changes.
    pub pending: u64,
    pub history: u64,
}

/// What has been committed since the last checkpoint.
#[derive(Clone, Copy, Debug)]
pub struct CheckpointLag {
    pub commits: u64,
    /// The memory that those commits take.
    pub bytes: usize,
}

impl Engine {
    pub fn checkpoint(&self) -> Result<()> {
        self.checkpoint_for(&self.backend())
    }

    /// Checkpoints for a statement. An interrupt ends the wait for other maintenance, but not the
    /// checkpoint's one write.
    pub fn checkpoint_for(&self, backend: &Arc<Backend>) -> Result<()> {
        self.parts.maintenance.take_turn(backend, |state| self.checkpoint_or_reclaim(state))
    }

    /// Checkpoints, then erases all that nobody can see.
    pub fn vacuum(&self) -> Result<()> {
        self.vacuum_for(&self.backend())
    }

    /// Vacuums for a statement. The background thread does what an interrupt leaves undone.
    pub fn vacuum_for(&self, backend: &Arc<Backend>) -> Result<()> {
        self.parts.maintenance.take_turn(backend, |state| {
            self.checkpoint_or_reclaim(state)?;
            self.parts.maintenance.cleaner().run(state, CleanupMode::Thorough)
        })
    }

    /// Vacuums, and then gives all free room back to the file system.
    pub fn vacuum_fully(&self, backend: &Arc<Backend>) -> Result<()> {
        self.vacuum_for(backend)?;
        self.parts.maintenance.take_turn(backend, |state| {
            self.parts.maintenance.give_back_room(state);
            self.parts.commits.group.shrink(state.checkpoint)
        })
    }

    fn checkpoint_or_reclaim(&self, state: &mut MaintenanceState) -> Result<()> {
        match self.parts.commits.room.is_full() {
            true => self.parts.maintenance.reclaim(state, ReclaimReason::Asked),
            false => self.parts.maintenance.checkpointer().run(state),
        }
    }

    pub fn checkpoint_lag(&self) -> Result<CheckpointLag> {
        let checkpoint = self.parts.versions.checkpoint()?;
        let commits = self.parts.versions.timeline.newest_commit().0.saturating_sub(checkpoint.0);
        Ok(CheckpointLag { commits, bytes: self.parts.versions.memory.backlog() })
    }

    /// Counts what is stored for a space, whoever can see it. The cost is constant.
    pub fn size(&self, space: SpaceId) -> Result<SpaceSize> {
        let chains = self
            .parts
            .versions
            .spaces
            .get(space)
            .map_or(0, |space| space.resident.read().chains.len() as u64);
        let count = |base: &Reader| {
            let current = base.len(layout::current(space))?;
            let pending = base.len(layout::pending(space))?;
            Ok(SpaceSize { chains, current, pending, history: base.len(layout::history(space))? })
        };
        self.parts.versions.base.despite_failures(|| self.parts.versions.base.read(count))
    }

    pub fn usage(&self, database: DatabaseId) -> Result<Usage> {
        self.parts.maintenance.cleaner().usage(database)
    }

    /// Reads all that the base holds, which verifies its checksums. Returns the number of bytes,
    /// and an error for each damaged tree. The trees of a dropped space that no named snapshot
    /// holds do not count.
    pub fn verify(&self) -> Result<(u64, Vec<Error>)> {
        let (bytes, damaged) = self.parts.versions.base.verify()?;
        let mut errors = Vec::new();
        for error in damaged.into_iter().map(Error::from) {
            let is_needed = error
                .damaged_space()
                .map_or(Ok(true), |space| self.parts.maintenance.cleaner().is_lasting(space));
            errors.extend(is_needed?.then_some(error));
        }
        Ok((bytes, errors))
    }

    /// Returns which commits of a database can still be read, for a layer that erases things of its
    /// own. No restart makes any other commit readable again.
    pub fn readable_commits(&self, database: DatabaseId) -> Result<ReadableCommits> {
        self.parts.versions.age_window(database)?;
        let readers = ReadableCommits(self.parts.versions.timeline.retention(database));
        self.parts.maintenance.save_horizons()?;
        Ok(readers)
    }

    /// Returns whether the disk is full, nearly so, or was so a short while ago.
    pub fn is_short_of_room(&self) -> bool {
        self.parts.commits.room.is_short()
    }

    /// Takes note that a file which is not the engine's has found no room.
    pub fn note_shortage(&self) {
        self.parts.commits.room.note_shortage();
        self.parts.commits.trigger.request();
    }

    /// Does what [`vacuum`](Self::vacuum) does, and gives the room back to the file system. It
    /// fails if the disk is then still full.
    pub fn reclaim(&self, backend: &Arc<Backend>) -> Result<()> {
        let maintenance = &self.parts.maintenance;
        maintenance.take_turn(backend, |state| maintenance.reclaim(state, ReclaimReason::Asked))
    }

    /// Returns whether a database's history is in the way: it takes room on a full disk, or over a
    /// quarter as much as is free. `other_bytes` is what other layers keep for it.
    pub fn must_discard_history(&self, database: DatabaseId, other_bytes: u64) -> Result<bool> {
        let room = &self.parts.commits.room;
        let checkpoint = self.parts.versions.checkpoint()?;
        let usage = self.usage(database)?;
        let bytes = usage.window_bytes + usage.dropped_bytes + other_bytes;
        if !room.is_full() {
            return Ok(bytes > room.measure() / 4);
        }
        // The history of these spaces is still in memory, and the next checkpoint needs room for
        // it.
        let is_unsaved =
            |space: &Space| space.id.database_id() == database && space.last_change() > checkpoint;
        Ok(bytes > 0
            || self.parts.versions.spaces.all().iter().any(|space| is_unsaved(space))
            || self.parts.versions.pending.unfolded_databases().contains(&database))
    }

    /// Makes a database's window begin at the newest commit. Snapshots keep what they see.
    pub fn discard_history(&self, database: DatabaseId) {
        let newest = self.parts.versions.timeline.newest_commit();
        self.parts.versions.advance_horizon(database, self.window(database), newest);
        self.parts.commits.room.note_garbage();
    }
}
