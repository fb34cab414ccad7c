//! Whether the disk has room for commits, and the reserve for getting out of a full disk.
//!
//! Once the log or the base has found no room, the disk counts as *full*. Commits are then refused,
//! unless their transaction has claimed the reserve in order to drop something. The disk stops
//! being full when `maintenance/reclaim.rs` has got a checkpoint through and the reserve back.
//!
//! | Who | May use the reserve down to |
//! |---|---|
//! | A checkpoint that a user asks for, which may keep what it takes | A half |
//! | Clean-up, which gives back more than it takes | A sixteenth |
//! | The log, for a commit that makes room | Nothing |

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use tarn_store::Reserve;

use crate::error::{Error, Result};
use crate::sync::Mutex;

/// With less than this many reserves free, room is short.
const SHORT_RESERVES: u64 = 4;
/// Room is also short for this long after a write has found none, even if its rollback has freed
/// some.
const SHORTAGE_MEMORY: Duration = Duration::from_secs(3600);
/// How soon a full disk is tried again if nothing seems to have changed. A raised quota does not
/// show in the free bytes.
const RETRY_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) struct DiskRoom {
    pub reserve: Reserve,
    pub reserve_bytes: u64,
    is_full: AtomicBool,
    /// The disk's free bytes when they were last measured.
    available: AtomicU64,
    state: Mutex<RoomState>,
}

#[derive(Default)]
struct RoomState {
    /// Why the disk counts as full.
    cause: Option<Error>,
    last_shortage: Option<Instant>,
    /// When reclaiming last failed, and how much was free then. `None` if another attempt is worth
    /// making.
    last_failure: Option<(Instant, u64)>,
}

impl DiskRoom {
    /// A very small disk gets a smaller reserve.
    pub fn new(reserve: Reserve, reserve_bytes: u64) -> DiskRoom {
        let total = reserve.capacity().map_or(u64::MAX, |capacity| capacity.total);
        let room = DiskRoom {
            reserve,
            reserve_bytes: reserve_bytes.min(total / 4),
            is_full: AtomicBool::new(false),
            available: AtomicU64::new(u64::MAX),
            state: Mutex::default(),
        };
        if let Err(error) = room.restore_reserve() {
            room.mark_full(error);
        }
        room
    }

    pub fn is_full(&self) -> bool {
        self.is_full.load(Relaxed)
    }

    /// Fails while the disk is full.
    pub fn check(&self) -> Result<()> {
        self.state.lock().cause.clone().map_or(Ok(()), Err)
    }

    pub fn is_short(&self) -> bool {
        let last_shortage = self.state.lock().last_shortage;
        self.is_full()
            || last_shortage.is_some_and(|since| since.elapsed() < SHORTAGE_MEMORY)
            || self.measure() < SHORT_RESERVES * self.reserve_bytes
    }

    pub fn measure(&self) -> u64 {
        let available = self.reserve.capacity().map_or(u64::MAX, |capacity| capacity.available);
        self.available.store(available, Relaxed);
        available
    }

    pub fn last_measure(&self) -> u64 {
        self.available.load(Relaxed)
    }

    /// Takes note of an error of the log or the base.
    pub fn note(&self, error: &Error) {
        if error.is_disk_full() {
            self.mark_full(error.clone());
        }
    }

    /// Takes note that a file which is not the engine's has found no room.
    pub fn note_shortage(&self) {
        self.state.lock().last_shortage = Some(Instant::now());
    }

    /// Notices that something else has filled the disk. No other thread may be reclaiming.
    pub fn poll(&self) {
        if !self.is_full()
            && self.measure() < self.margin()
            && let Err(error) = self.restore_reserve()
        {
            self.note(&error);
        }
    }

    /// Something has become garbage, so reclaiming may succeed now.
    pub fn note_garbage(&self) {
        self.state.lock().last_failure = None;
    }

    pub fn is_worth_reclaiming(&self) -> bool {
        let last_failure = self.state.lock().last_failure;
        last_failure.is_none_or(|(when, available)| {
            when.elapsed() >= RETRY_INTERVAL
                || self.measure() > available.saturating_add(self.margin())
        })
    }

    fn mark_full(&self, cause: Error) {
        let mut state = self.state.lock();
        state.last_shortage = Some(Instant::now());
        if !self.is_full.swap(true, Relaxed) {
            tracing::error!("commits are refused until there is room: {cause}");
            state.cause = Some(cause);
            state.last_failure = None;
        }
    }

    /// What must be free besides the reserve, or the next commit would fill the disk again.
    pub fn margin(&self) -> u64 {
        self.reserve_bytes / 16
    }

    /// Frees all but one part in `divisor` of the reserve. The part is of as much as the reserve
    /// can get now, since another program may have taken the rest during an earlier loan.
    pub fn lend(&self, divisor: u64) {
        // The reserve is lent only on a full disk. Otherwise commits would take the room.
        if self.is_full() {
            let _ = self.reserve.hold(self.reserve_bytes);
            let _ = self.reserve.hold(self.reserve.bytes() / divisor);
        }
    }

    /// Takes the whole reserve again. It takes the margin too for a moment, since only trying shows
    /// whether a quota allows that much.
    pub fn restore_reserve(&self) -> Result<()> {
        let with_margin = self.reserve.hold(self.reserve_bytes + self.margin());
        let without = self.reserve.hold(self.reserve_bytes);
        self.measure();
        Ok(with_margin.and(without)?)
    }

    pub fn conclude(&self, outcome: &Result<()>) {
        let mut state = self.state.lock();
        state.last_failure = None;
        match outcome {
            Ok(()) if state.cause.take().is_some() => {
                self.is_full.store(false, Relaxed);
                tracing::info!("there is room again, and commits are accepted");
            }
            Err(error) if error.is_disk_full() => {
                state.last_failure = Some((Instant::now(), self.last_measure()));
            }
            _ => {}
        }
    }
}
