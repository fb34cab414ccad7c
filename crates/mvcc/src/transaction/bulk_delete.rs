//! Deleting many keys without making chains for them.
//!
//! A key is *untouched* if it has no chain and no pending change, and the deleter's view sees its
//! current version. Nobody holds such a key, and nobody has changed it since the snapshot. So its
//! delete can go straight to the pending tree, where it also counts as a row lock. A
//! [fence](crate::version::fence) keeps other writers off meanwhile.

use tarn_store::{Reader, Seeker, Writer};

use super::Transaction;
use super::run::Run;
use super::sorter::Sorter;
use super::spill::note_pending;
use crate::base::layout;
use crate::error::Result;
use crate::ids::SpaceId;
use crate::parts::EngineParts;
use crate::read::view::View;
use crate::version::chain::Chain;
use crate::version::pending::{Action, Footprint, PendingChange};
use crate::version::space::Fenced;

/// Keys whose chains would take less than this part of an extent are cheaper through the log.
const FEW_KEYS_DIVISOR: usize = 8;

/// Says of a key's value whether the key may be deleted in bulk.
pub type Admission = fn(&[u8]) -> bool;

impl Transaction {
    /// Returns how many keys are still too few to be written in bulk.
    pub fn few_keys(&self) -> usize {
        self.0.parts.versions.memory.extent_bytes() / FEW_KEYS_DIVISOR / Chain::empty_bytes(&[])
    }

    /// Returns which of some keys, which must rise strictly, no transaction holds for now. It may
    /// leave out others too.
    pub fn find_free(&self, space: SpaceId, keys: &[&[u8]]) -> Result<Vec<bool>> {
        let versions = &self.0.parts.versions;
        let mut is_free = versions.spaces.open(space).lack_chains(keys);
        let mut strike = |reader: &Reader| strike_pending(reader, space, keys, &mut is_free);
        versions.base.despite_failures(|| versions.base.read(&mut strike))?;
        Ok(is_free)
    }

    /// Deletes the keys that are untouched, and returns which those were. The keys must rise
    /// strictly, and the view must see each of them. If they are few, none is deleted. The command must
    /// end with [`finish_writes`](Self::finish_writes). After an error, roll back.
    pub fn delete_untouched(
        &self,
        view: &View,
        space: SpaceId,
        keys: &[&[u8]],
        admission: Option<Admission>,
    ) -> Result<Vec<bool>> {
        let inner = &*self.0;
        let parts = &inner.parts;
        if keys.len() <= self.few_keys() || parts.commits.room.is_full() {
            return Ok(vec![false; keys.len()]);
        }
        let mut state = inner.state.lock();
        let xact = inner.prepare_write(&mut state, view)?;
        inner.admit_pending(&mut state)?;
        let space = parts.versions.spaces.open(space);
        let top = inner.xact_at(&mut state, 0)?;
        note_pending(&mut state.level()?.pending_spaces, &space, &top);
        let fenced = space.fence(keys);
        let mut deleted = space.lack_chains(keys);
        parts.versions.base.despite_failures(|| {
            parts.versions.base.read(|reader| {
                strike_touched(reader, view, space.id, keys, admission, &mut deleted)
            })
        })?;
        let change =
            PendingChange { xact: xact.clone(), command: view.command, action: Action::Delete };
        let write = {
            let (parts, deleted) = (parts.clone(), deleted.clone());
            move || write_deletes(&parts, &change, &fenced, &deleted)
        };
        if inner.may_write_behind(view) { state.write_behind(&xact, write) } else { write() }?;
        if view.serializable {
            let ssi = &parts.concurrency.ssi;
            chosen(keys.iter().copied(), &deleted)
                .try_for_each(|key| ssi.write(inner.id, space.id, key))?;
        }
        Ok(deleted)
    }

    pub fn deleter(&self, view: &View, space: SpaceId) -> Deleter {
        let sorter = Sorter::new(self, "a bulk delete");
        Deleter { transaction: self.clone(), view: view.clone(), space, sorter }
    }
}

fn chosen<'a>(
    keys: impl Iterator<Item = &'a [u8]> + Clone,
    marks: &[bool],
) -> impl Iterator<Item = &'a [u8]> + Clone {
    keys.zip(marks).filter_map(|(key, &is_chosen)| is_chosen.then_some(key))
}

/// Clears the mark of each key that has a pending change.
fn strike_pending(
    reader: &Reader,
    space: SpaceId,
    keys: &[&[u8]],
    marks: &mut [bool],
) -> Result<()> {
    if reader.has_tree(layout::pending(space)) {
        let mut pending = Seeker::new(reader, layout::pending(space));
        for (key, mark) in keys.iter().zip(marks) {
            *mark &= pending.get(key, |_| ())?.is_none();
        }
    }
    Ok(())
}

/// Clears the mark of each key that the base shows not to be untouched, or not admitted.
fn strike_touched(
    reader: &Reader,
    view: &View,
    space: SpaceId,
    keys: &[&[u8]],
    admission: Option<Admission>,
    is_untouched: &mut [bool],
) -> Result<()> {
    strike_pending(reader, space, keys, is_untouched)?;
    // A commit marks its spaces before its changes can leave their chains or the pending tree.
    let last_change = view.path.versions.spaces.open(space).last_change();
    if admission.is_none() && last_change <= view.visibility.commit {
        return Ok(());
    }
    let is_admitted = |stored: &[u8]| -> Result<bool> {
        let version = view.see_current(stored)?;
        Ok(version.is_some_and(|(value, _)| admission.is_none_or(|admits| admits(value))))
    };
    let mut current = Seeker::new(reader, layout::current(space));
    for (key, mark) in keys.iter().zip(is_untouched) {
        *mark &= current.get(key, is_admitted)?.unwrap_or(Ok(false))?;
    }
    Ok(())
}

/// Gives each marked key of a fence its pending delete.
fn write_deletes(
    parts: &EngineParts,
    change: &PendingChange<&[u8]>,
    Fenced { space, fence }: &Fenced,
    marks: &[bool],
) -> Result<()> {
    let versions = &parts.versions;
    let keys = chosen(fence.keys(), marks);
    let Some((first, last)) = keys.clone().next().zip(keys.clone().last()) else {
        return Ok(());
    };
    let mut entry = Vec::new();
    change.encode(&mut entry);
    let bytes = keys.clone().map(|key| (key.len() + entry.len()) as u64).sum();
    let mut footprint = Footprint { bytes, ..Footprint::default() };
    footprint.spans.include(space.id, first);
    footprint.spans.include(space.id, last);
    versions.pending.widen(&change.xact, &footprint);
    let write = |writer: &mut Writer| -> Result<()> {
        versions.pending.save(writer, change.xact.xid)?;
        let entries = keys.clone().map(|key| (key, &entry[..]));
        let listed = writer.tree(layout::pending(space.id))?.put_sorted(entries)?;
        debug_assert!(listed.is_none(), "an untouched key has no pending change");
        Ok(())
    };
    let written = versions.base.despite_damage(|| versions.base.write(write));
    written.inspect_err(|error| parts.commits.room.note(error))
}

/// Deletes many keys that come in any order, such as the index entries of deleted rows.
///
/// The keys must exist, and no other transaction may be able to change them. They may stay until
/// [`finish`](Self::finish). After an error, roll back.
pub struct Deleter {
    transaction: Transaction,
    view: View,
    space: SpaceId,
    sorter: Sorter,
}

impl Deleter {
    pub fn push(&mut self, key: &[u8]) -> Result<()> {
        let Deleter { transaction, view, space, sorter } = self;
        sorter.run.push_stored(key, &[]);
        sorter.make_room(|run| delete_run(transaction, view, *space, run))
    }

    pub fn finish(mut self) -> Result<()> {
        let Deleter { transaction, view, space, sorter } = &mut self;
        sorter.merge(|run| delete_run(transaction, view, *space, run))?;
        delete_run(transaction, view, *space, &mut sorter.run)?;
        transaction.finish_writes()
    }
}

fn delete_run(transaction: &Transaction, view: &View, space: SpaceId, run: &mut Run) -> Result<()> {
    run.sort_distinct()?;
    let keys: Vec<_> = run.iter().map(|(key, _)| key).collect();
    let deleted = transaction.delete_untouched(view, space, &keys, None)?;
    let mut left = keys.iter().zip(deleted).filter(|(_, is_deleted)| !is_deleted);
    left.try_for_each(|(key, _)| {
        transaction.0.backend.check()?;
        transaction.delete(view, space, key)
    })
}
