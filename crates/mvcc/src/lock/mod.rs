//! The lock table: every wait of one backend for another goes through it.
//!
//! Requests are granted in order of arrival, so a stream of weak locks cannot starve a strong lock.
//! Row locks live with their rows, but a backend that meets a row lock waits here for the holder's
//! xid. So one deadlock detector sees every kind of wait.

mod deadlock;
mod enclose;
pub(crate) mod mode;
pub(crate) mod row;
mod table;

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use self::mode::{LockMode, LockScope};
use self::table::{Holder, LockTable, Waiter};
use crate::backend::Backend;
use crate::backend::wait::{LockTag, WaitEvent};
use crate::error::{Error, Interrupt, Result};
use crate::ids::Pid;
use crate::memory::Memory;
use crate::sync::Mutex;

/// What to do when someone else is in the way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Block,
    GiveUp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Grant {
    New,
    AlreadyHeld,
    Refused,
}

/// A lock that is held or awaited.
#[derive(Clone, Copy, Debug)]
pub struct LockStatus {
    pub tag: LockTag,
    pub pid: Pid,
    pub mode: LockMode,
    /// `None` if the lock is held.
    pub waiting_since: Option<SystemTime>,
}

pub struct Locks {
    table: Mutex<LockTable>,
    memory: Arc<Memory>,
}

impl Locks {
    pub(crate) fn new(memory: Arc<Memory>) -> Locks {
        Locks { table: Mutex::default(), memory }
    }

    /// Takes a lock that outlives transactions. Returns false if the backend would have to wait and
    /// may not.
    pub fn lock_for_session(
        &self,
        backend: &Arc<Backend>,
        tag: LockTag,
        mode: LockMode,
        wait: Wait,
    ) -> Result<bool> {
        Ok(self.acquire(backend, tag, mode, LockScope::Session, wait)? != Grant::Refused)
    }

    pub(crate) fn acquire(
        &self,
        backend: &Arc<Backend>,
        tag: LockTag,
        mode: LockMode,
        scope: LockScope,
        wait: Wait,
    ) -> Result<Grant> {
        let pid = backend.pid();
        let mut table = self.table.lock();
        let lock = table.open(tag, backend, &self.memory)?;
        let holder = lock.holder(pid);
        if holder.is_some_and(|holder| holder.modes[scope as usize] & mode.bit() != 0) {
            return Ok(Grant::AlreadyHeld);
        }
        // Queueing behind someone who waits for this very backend would be a deadlock.
        let held = holder.map_or(0, Holder::all_modes);
        let place = lock.queue.iter().position(|waiter| waiter.mode.conflicts_with(held));
        let place = place.unwrap_or(lock.queue.len());
        if lock.is_free(pid, mode, place) {
            lock.grant(pid, mode, scope);
            return Ok(Grant::New);
        }
        if wait == Wait::GiveUp {
            return Ok(Grant::Refused);
        }
        // That waiter and this backend may each hold what the other wants, which no wait can mend.
        let passed = lock.queue.get(place).and_then(|waiter| lock.holder(waiter.backend.pid()));
        let is_deadlock = passed.is_some_and(|other| mode.conflicts_with(other.all_modes()));
        let since = SystemTime::now();
        lock.queue.insert(place, Waiter { backend: backend.clone(), mode, scope, since });
        let awaited = table.waiting.insert(pid, tag);
        debug_assert_eq!(awaited, None, "a backend waits for one lock at a time");
        if is_deadlock {
            table.resolve_deadlock(pid).inspect_err(|_| table.withdraw(pid))?;
        }
        let outer = self.enclosing(pid);
        table.enclosing.extend(outer.iter().map(|&outer| (outer, pid)));
        drop(table);
        let granted = self.await_grant(backend, tag);
        if !outer.is_empty() {
            self.table.lock().enclosing.retain(|(_, inner)| *inner != pid);
        }
        granted.map(|()| Grant::New)
    }

    fn await_grant(&self, backend: &Backend, tag: LockTag) -> Result<()> {
        let pid = backend.pid();
        let timeouts = backend.lock_timeouts();
        let start = Instant::now();
        let give_up_at = timeouts.give_up.map(|timeout| start + timeout);
        // One check is enough: a later cycle is found by the backend whose wait closes it.
        let mut check_at = Some(start + timeouts.deadlock);
        loop {
            let until = check_at.into_iter().chain(give_up_at).min();
            let mut result = backend.park(WaitEvent::Lock(tag), until).map_err(Error::from);
            let mut table = self.table.lock();
            if !table.waiting.contains_key(&pid) {
                return Ok(());
            }
            let now = Instant::now();
            if give_up_at.is_some_and(|at| now >= at) {
                result = result.and(Err(Interrupt::LockTimeout.into()));
            } else if check_at.take_if(|at| now >= *at).is_some() {
                result = result.and_then(|()| table.resolve_deadlock(pid));
            }
            if result.is_err() {
                table.withdraw(pid);
                return result;
            }
        }
    }

    /// Waits until nobody else holds `tag` exclusively.
    pub(crate) fn wait_out(&self, backend: &Arc<Backend>, tag: LockTag) -> Result<()> {
        let mode = LockMode::Share;
        let scope = LockScope::Transaction;
        self.acquire(backend, tag, mode, scope, Wait::Block)?;
        self.release(backend.pid(), scope, [(tag, mode)]);
        Ok(())
    }

    pub fn release(
        &self,
        pid: Pid,
        scope: LockScope,
        locks: impl IntoIterator<Item = (LockTag, LockMode)>,
    ) {
        let mut table = self.table.lock();
        for (tag, mode) in locks {
            let Some(lock) = table.locks.get_mut(&tag) else { continue };
            if let Some(index) = lock.holders.iter().position(|holder| holder.pid == pid) {
                lock.holders[index].modes[scope as usize] &= !mode.bit();
                if lock.holders[index].all_modes() == 0 {
                    lock.holders.remove(index);
                }
            }
            table.grant_waiters(tag);
        }
    }

    pub fn awaited_by(&self, pid: Pid) -> Option<LockTag> {
        self.table.lock().waiting.get(&pid).copied()
    }

    /// Returns the backends that hold, or are ahead in the queue for, what `pid` waits for.
    pub fn blockers(&self, pid: Pid) -> Vec<Pid> {
        let mut blockers: Vec<_> =
            self.table.lock().edges(pid).iter().map(|edge| edge.to).collect();
        blockers.sort_unstable();
        blockers.dedup();
        blockers
    }

    pub fn statuses(&self) -> Vec<LockStatus> {
        let mut statuses = Vec::new();
        for (&tag, lock) in &self.table.lock().locks {
            for holder @ &Holder { pid, .. } in &lock.holders {
                let modes = LockMode::ALL.into_iter().filter(|m| holder.all_modes() & m.bit() != 0);
                statuses.extend(modes.map(|mode| LockStatus {
                    tag,
                    pid,
                    mode,
                    waiting_since: None,
                }));
            }
            statuses.extend(lock.queue.iter().map(|Waiter { backend, mode, since, .. }| {
                LockStatus { tag, pid: backend.pid(), mode: *mode, waiting_since: Some(*since) }
            }));
        }
        statuses
    }
}
