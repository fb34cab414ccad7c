//! How writers ask for a checkpoint and wait for it, and how the checkpointer answers them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use super::room::DiskRoom;
use crate::backend::Backend;
use crate::backend::wait::WaitEvent;
use crate::error::{Error, Result};
use crate::memory::Memory;
use crate::sync::{Condvar, Mutex};

/// A checkpoint of less than this is cheap.
pub(crate) const LIGHT_CHECKPOINT_BYTES: usize = 256 << 10;

/// How often clean-up looks for work, and a failed checkpoint is tried again.
const TICK: Duration = Duration::from_secs(1);

/// A checkpoint can need several times the room that its commits take in the log. So a checkpoint
/// starts when the log takes this part of the free room, and writers wait at twice that.
const FREE_ROOM_DIVISOR: u64 = 16;

#[derive(Default)]
pub(crate) struct CheckpointTrigger {
    requested: AtomicBool,
    /// How much has been logged since the last checkpoint began.
    logged_bytes: AtomicUsize,
    /// How much log a checkpoint should have at most, for the sake of the history windows. Zero is no
    /// limit.
    log_limit: AtomicU64,
    status: Mutex<CheckpointStatus>,
    wakeup: Condvar,
}

#[derive(Default)]
struct CheckpointStatus {
    stopping: bool,
    started: u64,
    finished: u64,
    /// Why the last checkpoint failed.
    failure: Option<Error>,
    stalled: Vec<Arc<Backend>>,
}

impl CheckpointTrigger {
    /// Asks for a checkpoint soon.
    pub fn request(&self) {
        if !self.requested.swap(true, Relaxed) {
            let _status = self.status.lock();
            self.wakeup.notify_one();
        }
    }

    pub fn is_requested(&self) -> bool {
        self.requested.load(Relaxed)
    }

    pub fn note_logged(&self, bytes: usize, room: &DiskRoom, memory: &Memory) {
        let before = self.logged_bytes.fetch_add(bytes, Relaxed);
        if before / LIGHT_CHECKPOINT_BYTES != (before + bytes) / LIGHT_CHECKPOINT_BYTES {
            room.measure();
        }
        if before + bytes > memory.checkpoint_bytes().min(self.affordable_log_bytes(room)) {
            self.request();
        }
    }

    /// Returns whether the disk, or a history window, may lack room to checkpoint any more log.
    pub fn is_log_too_long(&self, room: &DiskRoom) -> bool {
        self.logged_bytes.load(Relaxed) / 2 > self.affordable_log_bytes(room)
    }

    pub fn limit_log(&self, bytes: u64) {
        self.log_limit.store(bytes, Relaxed);
    }

    fn affordable_log_bytes(&self, room: &DiskRoom) -> usize {
        let for_disk = room.last_measure() / FREE_ROOM_DIVISOR;
        let bytes = match self.log_limit.load(Relaxed) {
            0 => for_disk,
            limit => for_disk.min(limit),
        };
        usize::try_from(bytes).unwrap_or(usize::MAX).max(LIGHT_CHECKPOINT_BYTES)
    }

    /// Returns why the last checkpoint failed, if it did.
    pub fn last_failure(&self) -> Option<Error> {
        self.status.lock().failure.clone()
    }

    /// Waits for the next whole checkpoint, for as long as `must_wait` holds.
    pub fn stall(&self, backend: &Arc<Backend>, must_wait: impl Fn() -> bool) -> Result<()> {
        let awaited = self.status.lock().started + 1;
        while must_wait() {
            let mut status = self.status.lock();
            if status.stopping {
                return Err(Error::Closed);
            }
            if status.finished >= awaited {
                return status.failure.clone().map_or(Ok(()), Err);
            }
            status.stalled.push(backend.clone());
            drop(status);
            // The request comes after joining the list. A checkpoint that is just ending forgets
            // the request, but wakes this backend, which then asks again.
            self.request();
            backend.park(WaitEvent::Checkpoint, Some(Instant::now() + TICK))?;
        }
        Ok(())
    }

    /// Wakes the writers that wait, since those that only found the log too long may go on.
    pub fn note_started(&self) {
        self.logged_bytes.store(0, Relaxed);
        let mut status = self.status.lock();
        status.started += 1;
        status.stalled.drain(..).for_each(|backend| backend.wake());
    }

    /// Wakes the writers that wait for the checkpoint.
    pub fn note_finished(&self, result: &Result<()>) {
        // Requests made meanwhile saw the backlog that has just been cleared.
        self.requested.store(false, Relaxed);
        let mut status = self.status.lock();
        status.finished = status.started;
        status.failure = result.clone().err();
        status.stalled.drain(..).for_each(|backend| backend.wake());
    }

    pub fn is_stopping(&self) -> bool {
        self.status.lock().stopping
    }

    /// Waits for the next tick or request. Returns false when it is time to stop.
    pub fn await_tick(&self, ignore_requests: bool) -> bool {
        let until = Instant::now() + TICK;
        let mut status = self.status.lock();
        while !status.stopping && (ignore_requests || !self.requested.load(Relaxed)) {
            if self.wakeup.wait_until(&mut status, until).timed_out() {
                break;
            }
        }
        !status.stopping
    }

    pub fn stop(&self) {
        let mut status = self.status.lock();
        status.stopping = true;
        status.stalled.drain(..).for_each(|backend| backend.wake());
        self.wakeup.notify_one();
    }
}
