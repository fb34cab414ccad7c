//! Keeping a transaction within its share of memory.
//!
//! Plain inserts leave first, for an extent, since they are then written only once. If that is not
//! enough, all other writes and the row locks go to the pending trees.

use std::collections::BTreeMap;
use std::ops::{Bound, ControlFlow};
use std::sync::Arc;

use tarn_store::{Direction, Feature, Reader, Writer};

use super::TransactionCore;
use super::state::TransactionState;
use crate::base::layout;
use crate::error::{Error, Result};
use crate::ids::{CommandId, TransactionId, Xid};
use crate::version::chain::Chain;
use crate::version::pending::{Action, Footprint, PendingChange, PendingList};
use crate::version::space::{Pinned, Space};
use crate::xact::Xact;

/// What a change takes in a pending tree besides its key and its value, roughly.
const CHANGE_BYTES: usize = 8;

/// A chain, and the changes that it has and the base lacks.
type Unstored<'a> = (&'a Pinned, PendingList<Arc<[u8]>>);

impl TransactionCore {
    /// Counts memory that a write or a row lock keeps in use, and spills if there is too much. The
    /// caller must hold no pin of its own.
    pub fn charge(&self, state: &mut TransactionState, bytes: usize) -> Result<()> {
        let memory = &self.parts.versions.memory;
        state.level()?.bytes += bytes;
        let is_refused = state.memory.grow(bytes).is_err();
        let held = state.memory.bytes();
        let added = held.saturating_sub(state.unspilled);
        // A spill visits the whole write set, so it must be worth that.
        let fills_extent = memory.fills_extent(added) && added > state.unspilled / 8;
        // A transaction that makes room on a full disk stays in memory for as long as it can.
        let is_due =
            (fills_extent || memory.must_spill(held)) && !self.parts.commits.room.is_full();
        if !is_refused && !is_due {
            return Ok(());
        }
        let is_too_much = |state: &mut TransactionState| {
            memory.must_spill(2 * state.memory.bytes()) || state.memory.grow(0).is_err()
        };
        self.spill_inserts(state)?;
        if is_too_much(state) {
            self.spill_changes(state)?;
        }
        if is_too_much(state) {
            // What is left lies on top of commits that the base lacks.
            self.parts.maintenance.force_checkpoint(&self.backend)?;
            self.spill_changes(state)?;
        }
        state.unspilled = state.memory.bytes();
        state.memory.grow(0)
    }

    /// Spills what a large transaction still holds, so that its commit brings the log and the next
    /// checkpoint no work that others would have to wait for.
    pub fn spill_before_commit(&self, state: &mut TransactionState) -> Result<()> {
        let memory = &self.parts.versions.memory;
        let held = state.memory.bytes();
        let must_spill = memory.must_spill(8 * held)
            && (state.has_pending
                || (memory.must_spill(2 * held) && memory.would_stall_writers(held)))
            && !self.parts.commits.room.is_full();
        if must_spill { self.spill_changes(state) } else { Ok(()) }
    }

    /// Moves the writes and the row locks of all levels to the pending trees. A key that was changed
    /// since the last checkpoint stays.
    fn spill_changes(&self, state: &mut TransactionState) -> Result<()> {
        let versions = &self.parts.versions;
        self.admit_pending(state)?;
        let rewrites = Rewrites::of(self.id, state);
        let checkpoint = versions.checkpoint()?;
        let levels = state.levels.iter();
        let mut chains: Vec<_> =
            levels.flat_map(|level| level.writes.iter().chain(&level.locked)).collect();
        chains.sort_by(|a, b| (a.space.id, &a.key).cmp(&(b.space.id, &b.key)));
        chains.dedup_by(|a, b| a.is_same(b));
        let unstored: Vec<Unstored> = chains
            .into_iter()
            .map(|pinned| (pinned, pinned.lock().spillable(self.id, checkpoint)))
            .filter(|(_, changes)| !changes.is_empty())
            .collect();
        if !unstored.is_empty() {
            let written = self.write_pending(&unstored, &rewrites);
            written.inspect_err(|error| self.parts.commits.room.note(error))?;
            unstored.iter().for_each(|(pinned, _)| pinned.lock().mark_spilled(self.id));
        }
        drop(unstored);

        let top = self.xact_at(state, 0)?;
        let mut freed = 0;
        for level in &mut state.levels {
            let is_stored = |pinned: &mut Pinned| !pinned.lock().has_unstored(self.id);
            for pinned in level.writes.extract_if(.., is_stored) {
                note_pending(&mut level.pending_spaces, &pinned.space, &top);
                pinned.lock().writer = TransactionId::default();
                pinned.unload(checkpoint);
            }
            level.locked.extract_if(.., is_stored).for_each(|pinned| pinned.unload(checkpoint));
            let bytes =
                |pinned: &Pinned| Chain::empty_bytes(&pinned.key) + pinned.lock().version_bytes();
            let kept = level.bytes.min(level.writes.iter().chain(&level.locked).map(bytes).sum());
            freed += std::mem::replace(&mut level.bytes, kept) - kept;
        }
        state.memory.shrink(freed);
        Ok(())
    }

    /// Does all that may fail before uncommitted work is written to the base.
    pub fn admit_spill(&self) -> Result<()> {
        self.backend.check()?;
        // Work whose commit met a failed log looks aborted, yet recovery may find it.
        self.parts.commits.group.check()?;
        self.parts.maintenance.admit(Some(&self.backend))
    }

    /// Does the same before pending changes are written.
    pub(super) fn admit_pending(&self, state: &mut TransactionState) -> Result<()> {
        self.admit_spill()?;
        if !state.has_pending {
            self.parts.maintenance.await_folding(&self.backend)?;
            self.parts.versions.base.features().require(Feature::PENDING_CHANGES)?;
            state.has_pending = true;
        }
        Ok(())
    }

    /// Adds changes, which are in order of space and key, to their keys' lists.
    fn write_pending(&self, unstored: &[Unstored], rewrites: &Rewrites) -> Result<()> {
        let versions = &self.parts.versions;
        let mut footprints = BTreeMap::<Xid, (&Arc<Xact>, Footprint)>::new();
        for (Pinned { space, key, .. }, changes) in unstored {
            for PendingChange { xact, action, .. } in changes {
                let (_, footprint) =
                    footprints.entry(xact.xid).or_insert_with(|| (xact, Footprint::default()));
                let value_bytes = if let Action::Put(value) = action { value.len() } else { 0 };
                footprint.spans.include(space.id, key);
                footprint.bytes += (CHANGE_BYTES + key.len() + value_bytes) as u64;
            }
        }

        footprints.values().for_each(|(xact, footprint)| versions.pending.widen(xact, footprint));
        let write = |writer: &mut Writer| {
            footprints.keys().try_for_each(|&xid| versions.pending.save(writer, xid))?;
            versions.base.read(|reader| {
                let mut spaces = unstored.chunk_by(|(a, _), (b, _)| a.space.id == b.space.id);
                spaces.try_for_each(|chains| self.append(reader, writer, chains, rewrites))
            })
        };
        versions.base.despite_damage(|| versions.base.write(write))
    }

    /// Writes the changes of one space. `reader` has the state that `writer` starts from.
    fn append(
        &self,
        reader: &Reader,
        writer: &Writer,
        chains: &[Unstored],
        rewrites: &Rewrites,
    ) -> Result<()> {
        let versions = &self.parts.versions;
        let (Some((first, _)), Some((last, _))) = (chains.first(), chains.last()) else {
            return Ok(());
        };
        let tree = layout::pending(first.space.id);
        // A statement that goes through a table in order finds no list, and looks only once.
        let mut has_lists = false;
        let span = (Bound::Included(&first.key[..]), Bound::Included(&last.key[..]));
        reader.scan(tree, span, Direction::Forward, |_, _| {
            has_lists = true;
            Ok::<_, Error>(ControlFlow::Break(()))
        })?;

        let mut bytes = Vec::new();
        let mut entries = Vec::with_capacity(chains.len());
        for (Pinned { key, .. }, changes) in chains {
            let start = bytes.len();
            let mut extend = |earlier: &[u8]| -> Result<()> {
                let mut list = versions.pending.decode(&versions.base, earlier)?;
                for PendingChange { xact, command, action } in changes {
                    let action = action.map(|value| &value[..]);
                    let change = PendingChange { xact: xact.clone(), command: *command, action };
                    rewrites.push(&mut list, change);
                }
                list.iter().for_each(|change| change.encode(&mut bytes));
                Ok(())
            };
            let extended = if has_lists { reader.get(tree, key, &mut extend)? } else { None };
            extended.unwrap_or_else(|| extend(&[]))?;
            layout::check_pending_size(&bytes[start..])?;
            entries.push((&key[..], start..bytes.len()));
        }
        let entries = entries.into_iter().map(|(key, entry)| (key, &bytes[entry]));
        Ok(writer.tree(tree)?.put_sorted(entries).map(drop)?)
    }
}

/// Adds a space to those in which a level of the transaction `top` has pending writes.
pub(super) fn note_pending(spaces: &mut Vec<Arc<Space>>, space: &Arc<Space>, top: &Arc<Xact>) {
    if !spaces.iter().any(|known| known.id == space.id) {
        space.add_pending_writer(top);
        spaces.push(space.clone());
    }
}

/// Tells which of a transaction's earlier writes to a key still matter. Without this, a key's list
/// would grow with every write to the key.
struct Rewrites {
    transaction: TransactionId,
    /// The xid of each level. A level's later xids are below that of the next level.
    levels: Vec<Xid>,
    /// The commands whose views are still in use. Later views will see every write so far.
    readers: Vec<CommandId>,
}

impl Rewrites {
    fn of(transaction: TransactionId, state: &TransactionState) -> Rewrites {
        let levels = state.levels.iter().filter_map(|level| level.xid()).collect();
        let readers = state.readers.iter().filter_map(|reader| Some(*reader.upgrade()?)).collect();
        Rewrites { transaction, levels, readers }
    }

    /// Adds one of the transaction's changes to a list, and drops the writes that it hides for good.
    fn push<'a>(&self, list: &mut PendingList<&'a [u8]>, change: PendingChange<&'a [u8]>) {
        list.retain(|earlier| {
            earlier.xact.transaction != self.transaction || !earlier.xact.is_aborted()
        });
        // A delete needs the write before it, since a delete of nothing would leave no stamp.
        while matches!(change.action, Action::Put(_))
            && let Some(position) = list.iter().rposition(|earlier| earlier.action.is_write())
            && self.hides(&change, &list[position])
        {
            list.remove(position);
        }
        list.push(change);
    }

    /// Returns whether no rollback and no view can have `earlier` without `later`.
    fn hides(&self, later: &PendingChange<&[u8]>, earlier: &PendingChange<&[u8]>) -> bool {
        let level = |xact: &Xact| self.levels.partition_point(|&first| first <= xact.xid);
        let is_between = |&reader: &CommandId| earlier.command < reader && reader <= later.command;
        earlier.xact.is_part_of(self.transaction)
            && level(&earlier.xact) == level(&later.xact)
            && !self.readers.iter().any(is_between)
    }
}
