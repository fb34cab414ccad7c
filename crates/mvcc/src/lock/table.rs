//! Who holds each lock, and who queues for it.

use std::sync::Arc;
use std::time::SystemTime;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::mode::{LockMode, LockScope};
use crate::backend::Backend;
use crate::backend::wait::LockTag;
use crate::error::Result;
use crate::ids::Pid;
use crate::memory::{Claim, Memory, Reservation};

/// What a lock costs in the table, which has room to grow, and in its holder's list.
const LOCK_BYTES: usize = 320;

#[derive(Default)]
pub(super) struct LockTable {
    pub locks: HashMap<LockTag, Lock>,
    pub waiting: HashMap<Pid, LockTag>,
    /// Pairs of an outer backend and the inner backend that waits here on the outer one's thread.
    pub enclosing: Vec<(Pid, Pid)>,
}

#[derive(Default)]
pub(super) struct Lock {
    pub holders: SmallVec<[Holder; 2]>,
    pub queue: Vec<Waiter>,
    /// One statement can take any number of advisory locks, so the backend that creates such a lock
    /// is charged for it.
    _memory: Option<Box<Reservation>>,
}

pub(super) struct Holder {
    pub pid: Pid,
    /// A set of modes for each scope.
    pub modes: [u8; 2],
}

#[derive(Clone)]
pub(super) struct Waiter {
    pub backend: Arc<Backend>,
    pub mode: LockMode,
    pub scope: LockScope,
    pub since: SystemTime,
}

impl Holder {
    pub fn all_modes(&self) -> u8 {
        self.modes[0] | self.modes[1]
    }
}

impl Lock {
    pub fn holder(&self, pid: Pid) -> Option<&Holder> {
        self.holders.iter().find(|holder| holder.pid == pid)
    }

    pub fn conflicting_holders(&self, pid: Pid, mode: LockMode) -> impl Iterator<Item = Pid> {
        let others = self.holders.iter().filter(move |holder| holder.pid != pid);
        others
            .filter(move |holder| mode.conflicts_with(holder.all_modes()))
            .map(|holder| holder.pid)
    }

    pub fn conflicting_waiters(&self, place: usize, mode: LockMode) -> impl Iterator<Item = Pid> {
        let ahead = self.queue[..place].iter();
        ahead
            .filter(move |waiter| mode.conflicts_with(waiter.mode.bit()))
            .map(|waiter| waiter.backend.pid())
    }

    /// Returns whether a request at `place` in the queue can be granted.
    pub fn is_free(&self, pid: Pid, mode: LockMode, place: usize) -> bool {
        self.conflicting_holders(pid, mode).chain(self.conflicting_waiters(place, mode)).count()
            == 0
    }

    pub fn grant(&mut self, pid: Pid, mode: LockMode, scope: LockScope) {
        debug_assert!(self.conflicting_holders(pid, mode).next().is_none());
        let index = self.holders.iter().position(|holder| holder.pid == pid).unwrap_or_else(|| {
            self.holders.push(Holder { pid, modes: [0; 2] });
            self.holders.len() - 1
        });
        self.holders[index].modes[scope as usize] |= mode.bit();
    }
}

impl LockTable {
    /// Grants the lock to each waiter that can now have it, and forgets the lock if nobody wants
    /// it.
    pub fn grant_waiters(&mut self, tag: LockTag) {
        let Some(lock) = self.locks.get_mut(&tag) else { return };
        let mut place = 0;
        while let Some(waiter) = lock.queue.get(place) {
            if lock.is_free(waiter.backend.pid(), waiter.mode, place) {
                let Waiter { backend, mode, scope, .. } = lock.queue.remove(place);
                lock.grant(backend.pid(), mode, scope);
                let awaited = self.waiting.remove(&backend.pid());
                debug_assert_eq!(awaited, Some(tag));
                backend.wake();
            } else {
                place += 1;
            }
        }
        if lock.holders.is_empty() {
            debug_assert!(lock.queue.is_empty(), "the first waiter gets a lock that nobody holds");
            self.locks.remove(&tag);
        }
    }

    /// Returns a lock, which is made if nobody holds it.
    pub fn open(
        &mut self,
        tag: LockTag,
        backend: &Backend,
        memory: &Arc<Memory>,
    ) -> Result<&mut Lock> {
        if matches!(tag, LockTag::Advisory { .. }) && !self.locks.contains_key(&tag) {
            let mut claim =
                Reservation::new(memory, backend.account(), Claim::Working, "the advisory locks");
            claim.grow(LOCK_BYTES)?;
            self.locks.insert(tag, Lock { _memory: Some(claim.into()), ..Lock::default() });
        }
        Ok(self.locks.entry(tag).or_default())
    }

    /// Returns the lock that a backend waits for, and its place in the queue.
    pub fn wait_of(&self, pid: Pid) -> Option<(LockTag, &Lock, usize)> {
        let tag = *self.waiting.get(&pid)?;
        let lock = self.locks.get(&tag)?;
        Some((tag, lock, lock.queue.iter().position(|waiter| waiter.backend.pid() == pid)?))
    }

    pub fn withdraw(&mut self, pid: Pid) {
        if let Some(tag) = self.waiting.remove(&pid) {
            if let Some(lock) = self.locks.get_mut(&tag) {
                lock.queue.retain(|waiter| waiter.backend.pid() != pid);
            }
            self.grant_waiters(tag);
        }
    }
}
