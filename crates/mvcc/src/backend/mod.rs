//! A backend: one thread of work, such as a connection, that owns locks and can be interrupted.

pub(crate) mod wait;

use crate::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU32, Ordering};
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use self::wait::WaitEvent;
use crate::clock::Time;
use crate::error::{Interrupt, Result};
use crate::ids::{CommitSeq, DatabaseId, Pid, TransactionId, Xid};
use crate::memory::Account;
use crate::sync::{Condvar, Mutex};

const CANCELLED: u8 = 1;
const TERMINATED: u8 = 2;
const HAS_DEADLINE: u8 = 4;

#[derive(Clone, Copy, Debug)]
pub struct LockTimeouts {
    /// How long to wait for one lock before giving up.
    pub give_up: Option<Duration>,
    /// How long to wait before looking for a deadlock.
    pub deadlock: Duration,
}

impl Default for LockTimeouts {
    fn default() -> Self {
        LockTimeouts { give_up: None, deadlock: Duration::from_secs(1) }
    }
}

/// What a backend holds a snapshot for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SnapshotUse {
    /// One statement or cursor at Read Committed.
    Statement,
    Transaction,
    Past,
    Backup,
}

/// A snapshot that a backend is using.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HeldSnapshot {
    pub kind: SnapshotUse,
    pub commit: CommitSeq,
    pub xmin: Xid,
    pub taken_at: Time,
}

/// What other backends can see of a backend.
#[derive(Clone, Copy, Debug, Default)]
pub struct Activity {
    pub transaction: Option<TransactionId>,
    pub xid: Option<Xid>,
    /// The xmin of the oldest snapshot in use.
    pub xmin: Option<Xid>,
    pub wait: Option<WaitEvent>,
}

#[derive(Debug)]
pub struct Backend {
    pid: Pid,
    database: AtomicU32,
    /// Lets [`check`](Self::check) be a single load while nothing is due.
    flags: AtomicU8,
    state: Mutex<BackendState>,
    wakeup: Condvar,
    account: Arc<Account>,
}

#[derive(Debug, Default)]
struct BackendState {
    transaction: Option<TransactionId>,
    xid: Option<Xid>,
    held_snapshots: SmallVec<[HeldSnapshot; 2]>,
    wait: Option<WaitEvent>,
    deadline: Option<(Instant, Interrupt)>,
    lock_timeouts: LockTimeouts,
    scratch_limit_bytes: Option<u64>,
    woken: bool,
}

impl Backend {
    pub(crate) fn new(pid: Pid) -> Backend {
        Backend {
            pid,
            database: AtomicU32::new(DatabaseId::SHARED.0),
            flags: AtomicU8::new(0),
            state: Mutex::default(),
            wakeup: Condvar::new(),
            account: Arc::default(),
        }
    }

    /// Returns how much working memory the backend holds.
    pub fn account(&self) -> &Arc<Account> {
        &self.account
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// Confines the backend's later transactions to one database and the shared spaces.
    pub fn enter(&self, database: DatabaseId) {
        self.database.store(database.0, Ordering::Relaxed);
    }

    pub fn database(&self) -> DatabaseId {
        DatabaseId(self.database.load(Ordering::Relaxed))
    }

    pub fn activity(&self) -> Activity {
        let BackendState { transaction, xid, wait, ref held_snapshots, .. } = *self.state.lock();
        let xmin = held_snapshots
            .iter()
            .map(|holding| holding.xmin)
            .filter(|&xmin| xmin != Xid::NONE)
            .min();
        Activity { transaction, xid, xmin, wait }
    }

    pub fn held_snapshots(&self) -> Vec<HeldSnapshot> {
        self.state.lock().held_snapshots.to_vec()
    }

    /// Fails the backend's next check, unless it calls [`forget_cancel`](Self::forget_cancel).
    pub fn cancel(&self) {
        self.flags.fetch_or(CANCELLED, Ordering::Release);
        self.wake();
    }

    /// Fails all the backend's checks from now on.
    pub fn terminate(&self) {
        self.flags.fetch_or(TERMINATED, Ordering::Release);
        self.wake();
    }

    pub fn forget_cancel(&self) {
        if self.flags.load(Ordering::Acquire) & CANCELLED != 0 {
            self.flags.fetch_and(!CANCELLED, Ordering::Release);
        }
    }

    /// Makes checks fail with the given interrupt from the given time.
    pub fn set_deadline(&self, deadline: Option<(Instant, Interrupt)>) {
        if deadline.is_some() {
            self.state.lock().deadline = deadline;
            self.flags.fetch_or(HAS_DEADLINE, Ordering::Release);
        } else if self.flags.load(Ordering::Acquire) & HAS_DEADLINE != 0 {
            self.flags.fetch_and(!HAS_DEADLINE, Ordering::Release);
            self.state.lock().deadline = None;
        }
    }

    pub fn set_lock_timeouts(&self, timeouts: LockTimeouts) {
        self.state.lock().lock_timeouts = timeouts;
    }

    /// Limits the size of each scratch file that the backend's transactions write.
    pub fn set_scratch_limit(&self, bytes: Option<u64>) {
        self.state.lock().scratch_limit_bytes = bytes;
    }

    /// Fails if a scratch file of this size is over the limit.
    pub fn check_scratch(&self, bytes: u64) -> Result<(), Error> {
        match self.state.lock().scratch_limit_bytes {
            Some(limit_bytes) if bytes > limit_bytes => Err(Error::ScratchLimit { limit_bytes }),
            _ => Ok(()),
        }
    }

    /// Fails if the backend has been interrupted. Cheap enough to call for every row.
    #[inline]
    pub fn check(&self) -> Result<(), Interrupt> {
        match self.flags.load(Ordering::Acquire) {
            0 => Ok(()),
            flags => self.check_flags(flags),
        }
    }

    fn check_flags(&self, flags: u8) -> Result<(), Interrupt> {
        if flags & TERMINATED != 0 {
            return Err(Interrupt::Terminated);
        }
        if flags & CANCELLED != 0 {
            return Err(Interrupt::Cancelled);
        }
        match self.state.lock().deadline {
            Some((at, interrupt)) if Instant::now() >= at => Err(interrupt),
            _ => Ok(()),
        }
    }

    /// Sleeps unless interrupted.
    pub fn sleep(&self, duration: Duration) -> Result<(), Interrupt> {
        let until = Instant::now().checked_add(duration);
        while until.is_none_or(|until| Instant::now() < until) {
            self.park(WaitEvent::Sleep, until)?;
        }
        Ok(())
    }

    /// Blocks until the backend is woken or interrupted, or `until` has come. The caller finds out
    /// which.
    pub(crate) fn park(&self, event: WaitEvent, until: Option<Instant>) -> Result<(), Interrupt> {
        self.check()?;
        let mut state = self.state.lock();
        if !state.woken {
            state.wait = Some(event);
            match until.into_iter().chain(state.deadline.map(|(at, _)| at)).min() {
                Some(until) => drop(self.wakeup.wait_until(&mut state, until)),
                None => self.wakeup.wait(&mut state),
            }
            state.wait = None;
        }
        state.woken = false;
        drop(state);
        self.check()
    }

    pub(crate) fn wake(&self) {
        self.state.lock().woken = true;
        self.wakeup.notify_one();
    }

    pub fn lock_timeouts(&self) -> LockTimeouts {
        self.state.lock().lock_timeouts
    }

    pub(crate) fn show_transaction(&self, transaction: Option<TransactionId>, xid: Option<Xid>) {
        let mut state = self.state.lock();
        state.transaction = transaction;
        state.xid = xid;
    }

    pub(crate) fn hold(&self, holding: HeldSnapshot) {
        self.state.lock().held_snapshots.push(holding);
    }

    pub(crate) fn release(&self, holding: HeldSnapshot) {
        let held_snapshots = &mut self.state.lock().held_snapshots;
        if let Some(index) = held_snapshots.iter().rposition(|&held| held == holding) {
            held_snapshots.swap_remove(index);
        }
    }
}
