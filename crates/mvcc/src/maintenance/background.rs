//! The thread that checkpoints and cleans up.

use std::time::{Duration, Instant};

use super::cleanup::CleanupMode;
use super::reclaim::ReclaimReason;
use super::scheduler::Maintenance;
use super::state::MaintenanceState;
use crate::commit::checkpoint_request::LIGHT_CHECKPOINT_BYTES;
use crate::error::{Error, Result, contain_panic};
use crate::ids::CommitSeq;

/// The longest time between checkpoints.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(60);

/// The time between checkpoints that are cheap, or that compete with no commit. Only a checkpoint
/// frees what is in memory, so these checkpoints keep clean-up prompt.
const LIGHT_CHECKPOINT_INTERVAL: Duration = Duration::from_secs(3);

/// The base's free room goes back to the file system once it has been unused for this long.
const UNUSED_PERIOD: Duration = Duration::from_secs(5);
/// Giving room back empties the page cache, so a busy server does it only for more room.
const UNUSED_BYTES_IDLE: u64 = 4 << 20;
const UNUSED_BYTES_BUSY: u64 = 128 << 20;

/// Watches how much of the base's free room stays unused for a whole period.
struct UnusedRoom {
    since: Instant,
    least_bytes: u64,
    is_idle: bool,
}

impl UnusedRoom {
    fn new(bytes: u64) -> UnusedRoom {
        UnusedRoom { since: Instant::now(), least_bytes: bytes, is_idle: true }
    }

    /// Takes one measurement, and returns whether room should go back now.
    fn is_due(&mut self, bytes: u64, is_idle: bool) -> bool {
        self.least_bytes = self.least_bytes.min(bytes);
        self.is_idle &= is_idle;
        if self.least_bytes >= UNUSED_BYTES_IDLE && self.since.elapsed() < UNUSED_PERIOD {
            return false;
        }
        let enough = if self.is_idle { UNUSED_BYTES_IDLE } else { UNUSED_BYTES_BUSY };
        std::mem::replace(self, UnusedRoom::new(bytes)).least_bytes >= enough
    }
}

impl Maintenance {
    /// The body of the background thread.
    pub fn run(&self) {
        let mut last_checkpoint = Instant::now();
        let mut failing = false;
        let mut last_seen = CommitSeq(0);
        let mut is_folding = false;
        let mut unused = UnusedRoom::new(0);
        while self.await_work(std::mem::take(&mut is_folding), failing) {
            let mut checkpointed =
                self.commits.group.mark_synced_if_idle(self.versions.clock.now());
            let mut state = self.state.lock();
            self.commits.room.poll();
            if self.commits.room.is_full() {
                failing = contain_panic(|| self.tend_full_disk(&mut state)).is_err();
                continue;
            }
            let newest = self.versions.timeline.newest_commit();
            let is_idle = std::mem::replace(&mut last_seen, newest) == newest;
            let chain_bytes = self.versions.memory.chain_bytes();
            let interval = match is_idle || chain_bytes < LIGHT_CHECKPOINT_BYTES {
                true if self.versions.memory.backlog() > 0 => LIGHT_CHECKPOINT_INTERVAL,
                _ => CHECKPOINT_INTERVAL,
            };
            if self.commits.trigger.is_requested()
                || self.versions.memory.wants_checkpoint()
                || self.versions.pending.awaits_checkpoint()
                || last_checkpoint.elapsed() >= interval
            {
                checkpointed = self.checkpointer().run(&mut state);
                last_checkpoint = Instant::now();
            }
            // Clean-up runs even after a failure, since it may free the space that was lacking.
            let cleaned = contain_panic(|| {
                let cleaned = self.cleaner().run(&mut state, CleanupMode::Steady);
                let has_freed_much = std::mem::take(&mut state.cleanup.has_freed_much);
                let is_unused = unused.is_due(self.versions.base.unused_bytes(), is_idle);
                // Folding will soon use the room again.
                if (is_unused && cleaned.is_ok() && state.cleanup.round.is_none())
                    || (has_freed_much && self.commits.room.is_short())
                {
                    self.give_back_room(&mut state);
                }
                cleaned
            });
            let result = checkpointed.and(cleaned);
            match &result {
                Err(Error::Closed) => {}
                Err(error) if !failing => tracing::error!("background maintenance failed: {error}"),
                _ => {}
            }
            failing = result.is_err();
            is_folding = !failing && state.cleanup.round.is_some();
        }
    }

    /// Returns false when it is time to stop.
    fn await_work(&self, has_work: bool, is_failing: bool) -> bool {
        let trigger = &self.commits.trigger;
        if has_work { !trigger.is_stopping() } else { trigger.await_tick(is_failing) }
    }

    /// Reclaims room if that may succeed. It may if clean-up finds work, even work for which it has
    /// no room.
    fn tend_full_disk(&self, state: &mut MaintenanceState) -> Result<()> {
        // What refused transactions have left in memory would otherwise wait for a checkpoint.
        self.versions.evict(state.checkpoint);
        let writes = self.versions.base.writes();
        let lacked_room =
            self.cleaner().run(state, CleanupMode::Steady).is_err_and(|error| error.is_disk_full());
        match lacked_room
            || self.versions.base.writes() > writes
            || self.commits.room.is_worth_reclaiming()
        {
            true => self.reclaim(state, ReclaimReason::Retry),
            false => self.commits.room.check(),
        }
    }
}
