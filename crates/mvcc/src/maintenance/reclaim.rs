//! Getting out of a full disk, by erasing all that nobody can see and giving its room back.

use std::sync::Arc;

use super::cleanup::CleanupMode;
use super::scheduler::Maintenance;
use super::state::MaintenanceState;
use crate::backend::Backend;
use crate::error::Result;

/// Why room is being reclaimed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReclaimReason {
    /// A user has dropped something, or run VACUUM.
    Asked,
    /// The engine tries by itself. It lends the reserve only to erase something, since whatever has
    /// filled the disk may take the room that is lent.
    Retry,
}

/// A checkpoint may borrow all but one part in so many of the reserve.
const CHECKPOINT_DIVISOR: u64 = 2;

/// Clean-up may borrow all but one part in so many.
const CLEAN_UP_DIVISOR: u64 = 16;

impl Maintenance {
    /// Fails if the disk is full and stays so. The caller must not be a checkpoint or clean-up.
    pub fn admit(&self, backend: Option<&Arc<Backend>>) -> Result<()> {
        if !self.commits.room.is_full() {
            return Ok(());
        }
        let is_hopeful = || self.commits.room.is_full() && self.commits.room.is_worth_reclaiming();
        let retry = |state: &mut MaintenanceState| match is_hopeful() {
            true => self.reclaim(state, ReclaimReason::Retry),
            false => self.commits.room.check(),
        };
        match backend {
            _ if !is_hopeful() => self.commits.room.check(),
            Some(backend) => self.take_turn(backend, retry),
            None => retry(&mut self.state.lock()),
        }
    }

    /// Call this before a write that counts on the reserve. With little of the reserve left, the
    /// base file's free pages may be the only room there is.
    pub fn refill_reserve(&self, backend: &Arc<Backend>) -> Result<()> {
        if !self.commits.room.is_full()
            || self.commits.room.reserve.bytes() >= self.commits.room.margin()
        {
            return Ok(());
        }
        match self.admit(Some(backend)) {
            Err(error) if error.is_disk_full() => Ok(()),
            admitted => admitted,
        }
    }

    /// Erases all that nobody can see, checkpoints, and gives the file system all the room that
    /// this frees. It fails if the disk is then still full.
    pub fn reclaim(&self, state: &mut MaintenanceState, reason: ReclaimReason) -> Result<()> {
        let room = &self.commits.room;
        let freed = self.erase_and_give_back(state, reason).and_then(|()| {
            room.lend(if reason == ReclaimReason::Asked { CHECKPOINT_DIVISOR } else { 1 });
            let checkpointed = self.checkpointer().run(state);
            // This also frees what a failed checkpoint has written.
            self.erase_and_give_back(state, reason).and(checkpointed)
        });
        let outcome = freed.and(room.restore_reserve());
        outcome.as_ref().err().inspect(|error| room.note(error));
        room.conclude(&outcome);
        outcome
    }

    /// Erases in rounds, for as long as each round frees room for the next. Only an interrupt makes
    /// this fail.
    fn erase_and_give_back(
        &self,
        state: &mut MaintenanceState,
        reason: ReclaimReason,
    ) -> Result<()> {
        let _ = self.commits.group.shrink(state.checkpoint);
        let mut lends = reason == ReclaimReason::Asked;
        loop {
            if lends {
                self.commits.room.lend(CLEAN_UP_DIVISOR);
            }
            let writes = self.versions.base.writes();
            let cleaned = self.cleaner().run(state, CleanupMode::Thorough);
            state.check_interrupt()?;
            let has_erased = self.versions.base.writes() > writes;
            let lacked_room = cleaned.is_err_and(|error| error.is_disk_full());
            if !lends && (has_erased || lacked_room || state.cleanup.has_freed_much) {
                lends = true;
                continue;
            }
            self.give_back_room(state);
            if !(has_erased && lacked_room) {
                return Ok(());
            }
        }
    }

    /// Saves the horizons for a layer that is about to erase files of its own. That frees room, so
    /// the write may borrow half the reserve.
    pub fn save_horizons(&self) -> Result<()> {
        let room = &self.commits.room;
        let save = || self.versions.base.write(|writer| self.checkpointer().save_horizons(writer));
        match save() {
            Err(error) if error.is_disk_full() => {
                let _state = self.state.lock();
                room.note(&error);
                room.reserve.release(room.reserve_bytes / 2)?;
                let saved = save();
                let _ = room.reserve.hold(room.reserve_bytes);
                saved
            }
            saved => saved,
        }
    }

    pub fn give_back_room(&self, state: &mut MaintenanceState) {
        state.cleanup.has_freed_much = false;
        if let Err(error) = self.versions.base.give_back_room() {
            tracing::warn!("the base file keeps its free pages: {error}");
        }
    }
}
