//! Writing extents: from a write set that outgrows memory, or straight from a [`Loader`].

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use tarn_store::Writer;

use super::state::TransactionState;
use super::{Transaction, TransactionCore};
use crate::base::layout::{self, Begin, decode, encode};
use crate::error::{Error, Result};
use crate::ids::{CommandId, SpaceId, TransactionId, Xid};
use crate::memory::Reservation;
use crate::read::view::View;
use crate::version::chain::Chain;
use crate::version::extent::Span;
use crate::version::space::Pinned;
use crate::xact::Xact;

/// A load smaller than this part of an extent is cheaper through the log.
const SMALL_LOAD_DIVISOR: usize = 32;

/// Entries on their way to one space, already in their stored form.
#[derive(Default)]
struct Run {
    bytes: Vec<u8>,
    /// Where each entry's key starts, and where its key and its value end.
    entries: Vec<[usize; 3]>,
}

impl Run {
    fn push(&mut self, key: &[u8], xid: Xid, command: CommandId, value: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(key);
        encode(&Begin { xid, command, commit: None }, &mut self.bytes);
        self.bytes.extend_from_slice(value);
        self.entries.push([start, start + key.len(), self.bytes.len()]);
    }

    fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.entries[..])
    }

    fn sort(&mut self) -> Result<()> {
        let key = |entry: &[usize; 3]| &self.bytes[entry[0]..entry[1]];
        self.entries.sort_unstable_by(|a, b| key(a).cmp(key(b)));
        match self.entries.windows(2).find(|pair| key(&pair[0]) == key(&pair[1])) {
            Some(pair) => Err(Error::DuplicateKey(key(&pair[0]).to_vec())),
            None => Ok(()),
        }
    }

    fn iter(&self) -> impl DoubleEndedIterator<Item = (&[u8], &[u8])> {
        self.entries.iter().map(|&[a, b, c]| (&self.bytes[a..b], &self.bytes[b..c]))
    }

    fn ends(&self) -> Option<(&[u8], &[u8])> {
        Some((self.iter().next()?.0, self.iter().next_back()?.0))
    }
}

impl TransactionCore {
    /// Moves the current xact's plain inserts from memory to the base.
    pub fn spill(&self, state: &mut TransactionState) -> Result<()> {
        let xact = self.xact(state)?;
        let mut runs = BTreeMap::<SpaceId, Run>::new();
        let mut spilled = Vec::new();
        for (index, pinned) in state.level()?.writes.iter().enumerate() {
            if let Some(version) = pinned.lock().sole_insert(&xact) {
                let run = runs.entry(pinned.space.id).or_default();
                run.push(&pinned.key, xact.xid, version.begin.command, &version.value);
                spilled.push(index);
            }
        }
        if !runs.is_empty() {
            let mut runs: Vec<_> = runs.iter_mut().map(|(&space, run)| (space, run)).collect();
            // A key that is already in the base belongs to an aborted extent, and is replaced.
            self.write_extent(state, &xact, &mut runs)?;
        }

        let level = state.level()?;
        let mut spilled = spilled.into_iter().peekable();
        let mut freed = 0;
        for (index, pinned) in std::mem::take(&mut level.writes).into_iter().enumerate() {
            match spilled.next_if_eq(&index) {
                Some(_) => freed += forget_spilled(pinned, &xact),
                None => level.writes.push(pinned),
            }
        }
        let freed = freed.min(level.bytes);
        level.bytes -= freed;
        state.memory.shrink(freed);
        state.unspilled = state.memory.bytes();
        Ok(())
    }

    /// Writes the runs to the base, as part of the extent of `xact`. Returns the first key that the
    /// base already had.
    fn write_extent(
        &self,
        state: &mut TransactionState,
        xact: &Arc<Xact>,
        runs: &mut [(SpaceId, &mut Run)],
    ) -> Result<Option<Vec<u8>>> {
        self.backend.check()?;
        // An extent whose commit met a failed log looks aborted, yet recovery may find it.
        self.parts.commits.group.check()?;
        self.parts.maintenance.admit(Some(&self.backend))?;
        for (space, run) in &mut *runs {
            run.sort()?;
            let spaces = &mut state.level()?.extent_spaces;
            if !spaces.iter().any(|known| known.id == *space) {
                spaces.push(self.parts.versions.spaces.open(*space));
            }
        }
        let spans = runs.iter().filter_map(|(space, run)| {
            let (first, last) = run.ends()?;
            let owns_space =
                state.created.get(space).is_some_and(|creator| Arc::ptr_eq(creator, xact));
            Some((*space, Span { first: first.to_vec(), last: last.to_vec(), owns_space }))
        });
        let saved = self.parts.versions.extents.widen(xact, spans);
        let write = |base: &mut Writer| {
            saved.save(base, xact.xid)?;
            let mut existing = None;
            for (space, run) in &*runs {
                existing =
                    existing.or(base.tree(layout::current(*space))?.put_sorted(run.iter())?);
            }
            Ok(existing)
        };
        let existing =
            self.parts.versions.base.despite_damage(|| self.parts.versions.base.write(write));
        // A load pins no chains, so its keys have not been cut out of any gap.
        runs.iter().for_each(|(space, _)| self.parts.versions.spaces.open(*space).forget_gaps());
        existing.inspect_err(|error| self.parts.commits.room.note(error))
    }
}

/// Takes a spilled chain out of its write set and, if nobody else has pinned it, out of memory.
/// Returns the bytes that the transaction no longer holds.
fn forget_spilled(pinned: Pinned, xact: &Arc<Xact>) -> usize {
    let mut chain = pinned.lock();
    chain.writer = TransactionId::default();
    let bytes = Chain::empty_bytes(&pinned.key) + chain.version_bytes();
    drop(chain);
    pinned.evict_if(|chain| chain.sole_insert(xact).is_some());
    bytes
}

/// Inserts many keys that have never existed, without making chains for them.
///
/// Nothing can read the keys before [`finish`](Self::finish), so no other writer may be able to
/// guess them. After an error, roll back.
pub struct Loader {
    transaction: Transaction,
    view: View,
    space: SpaceId,
    /// The xact is assigned at the first key, since loading nothing is not a write.
    xact: Option<Arc<Xact>>,
    run: Run,
    memory: Reservation,
    has_extent: bool,
}

impl Transaction {
    pub fn loader(&self, view: &View, space: SpaceId) -> Loader {
        Loader {
            transaction: self.clone(),
            view: view.clone(),
            space,
            xact: None,
            run: Run::default(),
            memory: self.reserve("a bulk load"),
            has_extent: false,
        }
    }
}

impl Loader {
    pub fn push(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        layout::check_size(key, Some(value))?;
        let inner = &self.transaction.0;
        let xact = match &self.xact {
            Some(xact) => xact,
            None => self.xact.insert(inner.prepare_write(&mut inner.state.lock(), &self.view)?),
        };
        self.run.push(key, xact.xid, self.view.command, value);
        let size = self.run.size();
        if inner.parts.versions.memory.fills_extent(size) {
            self.flush()
        } else if size > self.memory.bytes() {
            self.memory.grow(size + size / 8 - self.memory.bytes())
        } else {
            Ok(())
        }
    }

    pub fn finish(mut self) -> Result<()> {
        let parts = &self.transaction.0.parts;
        if self.has_extent
            || self.run.size() > parts.versions.memory.extent_bytes() / SMALL_LOAD_DIVISOR
        {
            return self.flush();
        }
        self.run.sort()?;
        self.run.iter().try_for_each(|(key, stored)| {
            let (_, value) = decode::<Begin>(&parts.versions.base, stored)?;
            self.transaction.insert_fresh(&self.view, self.space, key, value)
        })
    }

    fn flush(&mut self) -> Result<()> {
        let inner = &self.transaction.0;
        let Some(xact) = self.xact.as_ref().filter(|_| self.run.size() > 0) else { return Ok(()) };
        let runs = &mut [(self.space, &mut self.run)];
        let mut state = inner.state.lock();
        state.note_write(self.view.command);
        if let Some(key) = inner.write_extent(&mut state, xact, runs)? {
            return Err(Error::DuplicateKey(key));
        }
        drop(state);
        if let Some((first, last)) = self.run.ends().filter(|_| self.view.serializable) {
            let bounds = (Bound::Included(first), Bound::Included(last));
            inner.parts.concurrency.ssi.write_range(inner.id, self.space, bounds)?;
        }
        self.has_extent = true;
        self.run = Run::default();
        self.memory.clear();
        Ok(())
    }
}
