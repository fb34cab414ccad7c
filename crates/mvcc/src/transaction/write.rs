//! Changing keys.
//!
//! A write always applies to the newest version of its key, and waits while another transaction's
//! change to that key is undecided. Whether the key has changed since the writer's snapshot is
//! a question for [`Transaction::lock_row`], which a writer calls first where that matters.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::state::TransactionState;
use super::{Transaction, TransactionCore};
use crate::backend::wait::LockTag;
use crate::base::layout;
use crate::commit::request::Change;
use crate::error::Result;
use crate::ids::SpaceId;
use crate::read::view::View;
use crate::version::chain::Chain;
use crate::version::space::{ChainGuard, Pinned};
use crate::version::visibility::OwnedEntry;
use crate::xact::{WriteStamp, Xact};

/// What a write expects of the key.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Expect {
    Anything,
    Absent,
    /// Like `Anything`, but the replaced version is returned.
    ReturnOld,
    /// The key has never existed, so the base need not be read.
    Fresh,
}

impl Transaction {
    pub fn put(&self, view: &View, space: SpaceId, key: &[u8], value: &[u8]) -> Result<()> {
        self.0.write(view, Change { space, key, value: Some(value) }, Expect::Anything).map(drop)
    }

    pub fn delete(&self, view: &View, space: SpaceId, key: &[u8]) -> Result<()> {
        self.0.write(view, Change { space, key, value: None }, Expect::Anything).map(drop)
    }

    /// Puts a value or, given none, deletes the key. Returns the version that this replaces.
    pub fn replace(
        &self,
        view: &View,
        space: SpaceId,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<Option<OwnedEntry>> {
        self.0.write(view, Change { space, key, value }, Expect::ReturnOld)
    }

    /// Deletes a key, and returns whether the newest state had it.
    pub(crate) fn remove(&self, view: &View, space: SpaceId, key: &[u8]) -> Result<bool> {
        Ok(self.replace(view, space, key, None)?.is_some())
    }

    /// Adds a key, unless the newest state has it. In that case, returns the existing version.
    pub fn insert(
        &self,
        view: &View,
        space: SpaceId,
        key: &[u8],
        value: &[u8],
    ) -> Result<Option<OwnedEntry>> {
        self.0.write(view, Change { space, key, value: Some(value) }, Expect::Absent)
    }

    /// Adds a key that has never existed, such as one made from a new id.
    pub fn insert_fresh(
        &self,
        view: &View,
        space: SpaceId,
        key: &[u8],
        value: &[u8],
    ) -> Result<()> {
        self.0.write(view, Change { space, key, value: Some(value) }, Expect::Fresh).map(drop)
    }

    /// Returns the newest version of a key, once no other transaction's change to it is undecided.
    pub fn await_newest(&self, space: SpaceId, key: &[u8]) -> Result<Option<OwnedEntry>> {
        // The chain that this call loads stays in memory until a checkpoint, as a written chain
        // does.
        self.0.parts.maintenance.await_checkpoint(&self.0.backend)?;
        let pinned = self.0.parts.versions.spaces.open(space).pin(key);
        let chain = self.0.await_turn(&pinned)?;
        Ok(chain.newest_live().map(|version| chain.entry(version)))
    }

    /// Returns whether an [`insert`](Self::insert) has hidden a version that the transaction's
    /// snapshot sees, and that someone else deleted later. An index in such a space lacks an
    /// entry for a row that is still visible.
    pub fn has_shadowed(&self, space: SpaceId) -> bool {
        self.0.state.lock().shadowed.contains(&space)
    }
}

impl TransactionCore {
    fn write(&self, view: &View, change: Change, expect: Expect) -> Result<Option<OwnedEntry>> {
        let Change { space, key, value } = change;
        layout::check_size(key, value)?;
        let mut state = self.state.lock();
        let xact = self.prepare_write(&mut state, view)?;
        let pinned = self.parts.versions.spaces.open(space).pin(key);
        let mut chain = match expect {
            Expect::Fresh => pinned.lock(),
            Expect::Anything | Expect::Absent | Expect::ReturnOld => self.await_turn(&pinned)?,
        };
        chain.loaded = true;
        // Even a refused insert counts, as in PostgreSQL: if the key was read as absent, the
        // cause is a serialization failure and not a duplicate.
        if view.serializable {
            self.parts.concurrency.ssi.write(self.id, space, key)?;
        }
        if let Some(existing) = chain.newest_live().filter(|_| expect == Expect::Absent) {
            return Ok(Some(chain.entry(existing)));
        }
        // Deleting an absent key leaves no stamp. Nothing would keep other writers off the chain,
        // so it must stay out of the write set.
        if value.is_none() && chain.newest_live().is_none() {
            return Ok(None);
        }

        let replaced = chain.newest_live().filter(|_| expect == Expect::ReturnOld);
        let replaced = replaced.map(|version| chain.entry(version));
        let rewrites_own = chain.change_by(self.id).is_some();
        let mut bytes = self.first_touch_bytes(&chain, key);
        let stamp = WriteStamp { xact, command: view.command, is_stored: false };
        bytes += self.parts.versions.add_version(space, &mut chain, stamp, value);
        let first_write = std::mem::replace(&mut chain.writer, self.id) != self.id;
        drop(chain);
        let level = state.level()?;
        if first_write {
            level.locked.pop_if(|locked| locked.is_same(&pinned));
            level.writes.push(pinned);
        } else {
            drop(pinned);
        }
        self.charge(&mut state, bytes)?;

        if expect == Expect::Absent
            && view.repeatable
            && !rewrites_own
            && view.committed().get(space, key, |_| ())?.is_some()
        {
            state.shadowed.insert(space);
        }
        Ok(replaced)
    }

    /// Does all that may block or fail before a chain is touched.
    pub fn prepare_write(&self, state: &mut TransactionState, view: &View) -> Result<Arc<Xact>> {
        self.parts.maintenance.await_checkpoint(&self.backend)?;
        match self.has_claimed_reserve.load(Relaxed) {
            true => self.parts.maintenance.refill_reserve(&self.backend)?,
            false => self.parts.maintenance.admit(Some(&self.backend))?,
        }
        state.note_write(view.command);
        self.xact(state)
    }

    /// Returns the size of a chain that this transaction is about to start keeping in memory.
    pub fn first_touch_bytes(&self, chain: &Chain, key: &[u8]) -> usize {
        let mut lockers = chain.lockers.iter().filter(|locker| !locker.is_stored);
        let locked = lockers.any(|locker| locker.xact.is_part_of(self.id));
        if locked || chain.writer == self.id {
            return 0;
        }
        Chain::empty_bytes(key) + chain.version_bytes()
    }

    /// Locks a chain at a moment when no other transaction's change to it is undecided.
    fn await_turn<'a>(&self, pinned: &'a Pinned) -> Result<ChainGuard<'a>> {
        loop {
            let chain = self.parts.versions.load_chain(pinned)?;
            let Some(writer) = chain.other_writer(self.id).map(|xact| xact.xid) else {
                return Ok(chain);
            };
            drop(chain);
            self.backend.check()?;
            self.parts.concurrency.locks.wait_out(&self.backend, LockTag::Xid(writer))?;
        }
    }
}
