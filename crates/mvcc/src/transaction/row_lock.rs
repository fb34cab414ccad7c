//! Taking a row lock, and waiting in line for it.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::quality::FixedState;

use super::{Transaction, TransactionCore};
use crate::backend::wait::LockTag;
use crate::error::{Conflict, Result};
use crate::ids::{CommandId, SpaceId, Xid};
use crate::lock::Wait;
use crate::lock::mode::LockScope;
use crate::lock::row::{Locker, RowLock};
use crate::read::view::View;
use crate::version::chain::Chain;
use crate::version::space::Pinned;
use crate::version::visibility::{OwnedEntry, Visibility};

/// What has become of a row since a view saw it.
#[derive(Debug)]
pub enum Locked {
    Unchanged,
    /// A later commit replaced the row. The newest version, given here, is locked.
    Updated(OwnedEntry),
    Deleted,
    /// This command of the locker's own transaction changed the row, and the view does not see that
    /// command.
    SelfModified(CommandId),
    /// Someone else holds the row, and the locker would not wait.
    Busy,
}

enum Attempt {
    Done(Locked),
    /// The chain has a new lock, which keeps so many more bytes in memory.
    Granted(Locked, usize),
    Blocked {
        by: Xid,
        is_upgrade: bool,
    },
}

impl Transaction {
    /// Locks a key that exists, or existed, in `view` or later.
    ///
    /// Above Read Committed, a change since the snapshot is a [`Conflict`]. The exception is an
    /// update under [`RowLock::KeyShare`], as only the caller knows whether it changed a key.
    pub fn lock_row(
        &self,
        view: &View,
        space: SpaceId,
        key: &[u8],
        lock: RowLock,
        wait: Wait,
    ) -> Result<Locked> {
        let TransactionCore { parts, backend, .. } = &*self.0;
        let pinned = parts.versions.spaces.open(space).pin(key);
        let scope = LockScope::Transaction;
        let mut place = None;
        let mut attempts = || loop {
            match self.0.attempt(view, &pinned, lock)? {
                Attempt::Done(locked) => return Ok((locked, None)),
                Attempt::Granted(locked, bytes) => return Ok((locked, Some(bytes))),
                Attempt::Blocked { .. } if wait == Wait::GiveUp => return Ok((Locked::Busy, None)),
                // Waiters line up, so that they get the row in order of arrival. A waiter that
                // already holds a weaker lock stays out of the line, which may be waiting for it.
                Attempt::Blocked { is_upgrade: false, .. } if place.is_none() => {
                    let tag = LockTag::Key { space, hash: FixedState::default().hash_one(key) };
                    parts.concurrency.locks.acquire(
                        backend,
                        tag,
                        lock.mode(),
                        scope,
                        Wait::Block,
                    )?;
                    place = Some((tag, lock.mode()));
                }
                Attempt::Blocked { by, .. } => {
                    backend.check()?;
                    parts.concurrency.locks.wait_out(backend, LockTag::Xid(by))?;
                }
            }
        };
        let attempted: Result<_> = attempts();
        if place.is_some() {
            parts.concurrency.locks.release(backend.pid(), scope, place);
        }
        let (locked, bytes) = attempted?;
        if let Some(bytes) = bytes {
            let mut state = self.0.state.lock();
            state.level()?.locked.push(pinned);
            self.0.charge(&mut state, bytes)?;
        }
        Ok(locked)
    }
}

impl TransactionCore {
    fn attempt(&self, view: &View, pinned: &Pinned, lock: RowLock) -> Result<Attempt> {
        let mut state = self.state.lock();
        let xact = self.prepare_write(&mut state, view)?;
        let mut chain = self.parts.versions.load_chain(pinned)?;
        if let Some((own, _)) =
            chain.change_by(self.id).filter(|(stamp, _)| !view.visibility.sees_stamp(stamp))
        {
            return Ok(Attempt::Done(Locked::SelfModified(own.command)));
        }

        // The blocker is read before the newest commit, so a blocker that has ended by now is also
        // part of `now`.
        let blocker = self.blocker(&chain, lock);
        let commit = self.parts.versions.timeline.newest_commit();
        let now = Visibility { commit, transaction: self.id, command: CommandId::LAST };
        let locked = match chain.visible(now) {
            None if view.repeatable => return Err(Conflict::Delete.into()),
            None => return Ok(Attempt::Done(Locked::Deleted)),
            Some(newest) if view.visibility.sees_stamp(&newest.begin) => Locked::Unchanged,
            Some(_) if view.repeatable && lock > RowLock::KeyShare => {
                return Err(Conflict::Update.into());
            }
            Some(newest) => Locked::Updated(chain.entry(newest)),
        };
        let own = chain.lockers.iter().filter(|locker| locker.xact.is_part_of(self.id));
        let held = own.map(|locker| locker.lock).max();
        if let Some(by) = blocker {
            return Ok(Attempt::Blocked { by, is_upgrade: held.is_some() });
        }
        if held < Some(lock) {
            let bytes = self.first_touch_bytes(&chain, &pinned.key);
            chain
                .lockers
                .retain(|locker| locker.xact.is_running() && !Arc::ptr_eq(&locker.xact, &xact));
            chain.lockers.push(Locker { xact, lock, is_stored: false });
            return Ok(Attempt::Granted(locked, bytes));
        }
        Ok(Attempt::Done(locked))
    }

    fn blocker(&self, chain: &Chain, lock: RowLock) -> Option<Xid> {
        // A change is a lock too, even if its writer took none.
        let writer = chain.other_writer(self.id).map(|xact| {
            let deletes = chain.newest_live().is_none();
            (xact, if deletes { RowLock::Update } else { RowLock::NoKeyUpdate })
        });
        let lockers = chain.lockers.iter().map(|locker| (&locker.xact, locker.lock));
        let mut others = lockers.chain(writer).filter(|(xact, _)| xact.transaction != self.id);
        let blocker = others.find(|(xact, held)| xact.is_running() && lock.conflicts_with(*held));
        blocker.map(|(xact, _)| xact.xid)
    }
}
