//! When checkpoints and clean-up run, and how writers wait for them.

use std::sync::Arc;
use std::time::Duration;

use super::checkpoint::Checkpointer;
use super::cleanup::{Cleaner, CleanupMode};
use super::state::{CleanupState, MaintenanceState};
use crate::backend::Backend;
use crate::commit::path::CommitPath;
use crate::error::{Result, contain_panic};
use crate::read::view::ReadPath;
use crate::sync::Mutex;
use crate::version::store::VersionStore;

/// How often a backend that waits for its turn looks for an interrupt.
const TURN_POLL: Duration = Duration::from_millis(50);

pub(crate) struct Maintenance {
    pub(super) versions: Arc<VersionStore>,
    pub(super) commits: Arc<CommitPath>,
    reads: Arc<ReadPath>,
    /// Whether a thread serves requests. If not, a stalled writer does the work itself.
    background: bool,
    pub state: Mutex<MaintenanceState>,
}

impl Maintenance {
    /// Call this before recovery, while the newest commit is still the checkpoint.
    pub fn new(reads: Arc<ReadPath>, commits: Arc<CommitPath>, background: bool) -> Maintenance {
        let versions = reads.versions.clone();
        let checkpoint = versions.timeline.newest_commit();
        let state = MaintenanceState { checkpoint, cleanup: CleanupState::default(), holder: None };
        Maintenance { versions, commits, reads, background, state: Mutex::new(state) }
    }

    /// Returns whether the engine may run threads of its own.
    pub fn has_background(&self) -> bool {
        self.background
    }

    pub fn checkpointer(&self) -> Checkpointer<'_> {
        Checkpointer { versions: &self.versions, commits: &self.commits }
    }

    pub fn cleaner(&self) -> Cleaner<'_> {
        Cleaner { versions: &self.versions, commits: &self.commits, reads: &self.reads }
    }

    /// Runs a statement's checkpoint or clean-up once no other maintenance is running, unless the
    /// backend is interrupted first.
    pub fn take_turn<T>(
        &self,
        backend: &Arc<Backend>,
        work: impl FnOnce(&mut MaintenanceState) -> Result<T>,
    ) -> Result<T> {
        let mut state = loop {
            match self.state.try_lock_for(TURN_POLL) {
                Some(state) => break state,
                None => backend.check()?,
            }
        };
        state.holder = Some(backend.clone());
        let result = contain_panic(|| work(&mut state));
        state.holder = None;
        result
    }

    /// Fails if writers are waiting for a checkpoint that keeps failing.
    pub fn check_stall(&self) -> Result<()> {
        let failure = self.commits.trigger.last_failure();
        failure.filter(|_| self.versions.memory.stalls_writers()).map_or(Ok(()), Err)
    }

    /// Holds a writer back while the checkpoint lags. The wait always ends: with the next whole
    /// checkpoint, with that checkpoint's error, or with an interrupt. A full disk ends it too,
    /// and [`Self::admit`] then decides.
    pub fn await_checkpoint(&self, backend: &Arc<Backend>) -> Result<()> {
        // A long statement leaves the chains that it only looked at, and no commit reports them.
        if self.versions.memory.wants_checkpoint() {
            self.commits.trigger.request();
        }
        self.await_checkpoint_while(backend, || self.commits.is_checkpoint_lagging())
    }

    /// Waits in the same way for a checkpoint of all that has been committed.
    pub fn force_checkpoint(&self, backend: &Arc<Backend>) -> Result<()> {
        self.await_checkpoint_while(backend, || true)
    }

    /// Makes a transaction that is about to spill fold the changes of earlier ones, if folding lags.
    /// Otherwise a series of large transactions could fill the disk.
    pub fn await_folding(&self, backend: &Arc<Backend>) -> Result<()> {
        let limit = 2 * self.versions.memory.checkpoint_bytes() as u64;
        let lags = || self.versions.pending.backlog() > limit;
        if !lags() {
            return Ok(());
        }
        self.take_turn(backend, |state| {
            if lags() {
                self.checkpointer().run(state)?;
                self.cleaner().run(state, CleanupMode::Thorough)?;
            }
            Ok(())
        })
    }

    fn await_checkpoint_while(
        &self,
        backend: &Arc<Backend>,
        holds: impl Fn() -> bool,
    ) -> Result<()> {
        let must_wait = || holds() && !self.commits.room.is_full();
        if !must_wait() {
            return Ok(());
        }
        let waited = match self.background {
            true => self.commits.trigger.stall(backend, must_wait),
            false => self.checkpointer().run(&mut self.state.lock()),
        };
        waited.or_else(|error| if error.is_disk_full() { Ok(()) } else { Err(error) })
    }
}
