//! Adding many keys that others may know of, without making chains for them.
//!
//! A key that has no chain, no pending change and no current version is *vacant*. Behind a
//! [fence](crate::version::fence) it can go straight into an extent, where the next writer of the
//! key finds it and waits.

use tarn_store::{Reader, Seeker};

use super::Transaction;
use super::run::Run;
use super::sorter::Sorter;
use crate::base::layout;
use crate::error::{Error, Result};
use crate::ids::SpaceId;
use crate::read::view::View;

/// Adds many keys that come in any order, such as the entries of a unique index. It adds none before
/// [`finish`](Self::finish). After an error, roll back.
pub struct Inserter {
    transaction: Transaction,
    view: View,
    space: SpaceId,
    sorter: Sorter,
}

impl Transaction {
    pub fn inserter(&self, view: &View, space: SpaceId) -> Inserter {
        let sorter = Sorter::new(self, "a bulk load");
        Inserter { transaction: self.clone(), view: view.clone(), space, sorter }
    }
}

impl Inserter {
    pub fn push(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        layout::check_size(key, Some(value))?;
        self.sorter.run.push_stored(key, value);
        self.sorter.hold()
    }

    /// Adds the keys that are vacant. The others, and all if they are few, go to `write` in order.
    /// It stops at the first error of `write`, which it returns inside.
    pub fn finish<E>(
        self,
        mut write: impl FnMut(&[u8], &[u8]) -> Result<(), E>,
    ) -> Result<Result<(), E>> {
        let Inserter { transaction, view, space, mut sorter } = self;
        let mut failure = None;
        let mut insert_run = |run: &mut Run| {
            run.sort();
            let is_added = insert_vacant(&transaction, &view, space, run)?;
            for ((key, value), _) in run.iter().zip(is_added).filter(|(_, is_added)| !is_added) {
                transaction.0.backend.check()?;
                if let Err(error) = write(key, value) {
                    failure = Some(error);
                    return Err(Error::DuplicateKey(key.to_vec()));
                }
            }
            Ok(())
        };
        let inserted = sorter.merge(&mut insert_run).and_then(|()| insert_run(&mut sorter.run));
        failure.map_or(inserted.map(Ok), |failure| Ok(Err(failure)))
    }
}

/// Adds the vacant keys of a sorted run, and returns which entries those were.
fn insert_vacant(
    transaction: &Transaction,
    view: &View,
    space: SpaceId,
    run: &Run,
) -> Result<Vec<bool>> {
    let inner = &*transaction.0;
    let parts = &inner.parts;
    let mut keys: Vec<_> = run.iter().map(|(key, _)| key).collect();
    let mut is_added = vec![false; keys.len()];
    if keys.len() <= transaction.few_keys() || parts.commits.room.is_full() {
        return Ok(is_added);
    }
    keys.dedup();
    let mut state = inner.state.lock();
    let xact = inner.prepare_write(&mut state, view)?;
    inner.admit_spill()?;
    let space = parts.versions.spaces.open(space);
    let mut extent = Run::default();
    let fenced = space.fence(&keys);
    let mut is_vacant = space.lack_chains(&keys);
    parts.versions.base.read(|reader| {
        strike_taken(reader, view, space.id, &keys, &mut is_vacant);
        Ok::<_, Error>(())
    })?;
    let vacant = keys.iter().zip(is_vacant).filter(|(_, is_vacant)| *is_vacant);
    let mut vacant = vacant.map(|(&key, _)| key).peekable();
    for ((key, value), is_added) in run.iter().zip(&mut is_added) {
        if vacant.next_if_eq(&key).is_some() {
            extent.push(key, xact.xid, view.command, value);
            *is_added = true;
        }
    }
    if extent.size() > 0 {
        let present = inner.put_extent(&mut state, &xact, &mut [(space.id, &mut extent)])?;
        debug_assert!(present.is_none(), "a vacant key has no entry");
    }
    drop(fenced);
    if view.serializable {
        let ssi = &parts.concurrency.ssi;
        extent.iter().try_for_each(|(key, _)| ssi.write(inner.id, space.id, key))?;
    }
    Ok(is_added)
}

/// Clears the mark of each key that the base has.
fn strike_taken(
    reader: &Reader,
    view: &View,
    space: SpaceId,
    keys: &[&[u8]],
    is_vacant: &mut [bool],
) {
    for tree in [layout::pending(space), layout::current(space)] {
        if reader.has_tree(tree) {
            let mut seeker = Seeker::new(reader, tree);
            for (key, mark) in keys.iter().zip(&mut *is_vacant) {
                // The ordinary path knows what to make of a damaged page.
                *mark &= matches!(seeker.get(key, |_| ()), Ok(None));
            }
        }
    }
    // An insert must take note if it hides a version that its snapshot still sees.
    let last_change = view.path.versions.spaces.open(space).last_change();
    if view.repeatable && last_change > view.visibility.commit {
        is_vacant.fill(false);
    }
}
