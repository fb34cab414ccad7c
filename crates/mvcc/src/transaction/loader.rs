//! Loading many new keys, in order, straight into an extent.

use super::extent::store_extent;
use super::helper::SpareRun;
use std::ops::Bound;
use std::sync::Arc;

use tarn_store::Scratch;

use super::Transaction;
use super::run::Run;
use super::sorter::Sorter;
use crate::base::layout::{self, Begin, decode};
use crate::error::{Error, Result};
use crate::ids::SpaceId;
use crate::read::view::View;
use crate::xact::Xact;

/// A load smaller than this part of an extent is cheaper through the log.
const SMALL_LOAD_DIVISOR: usize = 32;

/// Inserts many keys that have never existed, without making chains for them.
///
/// Nothing can read the keys before [`finish`](Self::finish), so no other writer may be able to
/// guess them. After an error, roll back.
pub struct Loader {
    sorter: Sorter,
    destination: Destination,
}

struct Destination {
    transaction: Transaction,
    view: View,
    space: SpaceId,
    /// The xact is assigned at the first key, since loading nothing is not a write.
    xact: Option<Arc<Xact>>,
    has_extent: bool,
    spare: SpareRun,
}

impl Transaction {
    pub fn loader(&self, view: &View, space: SpaceId) -> Loader {
        let destination = Destination {
            transaction: self.clone(),
            view: view.clone(),
            space,
            xact: None,
            has_extent: false,
            spare: SpareRun::new(self, "a bulk load"),
        };
        Loader { sorter: Sorter::new(self, "a bulk load"), destination }
    }

    /// Fails if a file from [`scratch`](Self::scratch) has outgrown the backend's limit.
    pub fn check_scratch(&self, file: &Scratch) -> Result<()> {
        self.0.backend.check_scratch(file.end())
    }

    /// Makes a file for work that outgrows memory. Its room comes back when it is dropped.
    pub fn scratch(&self) -> Result<Scratch> {
        Ok(Scratch::beside(&self.0.parts.versions.base)?)
    }
}

impl Loader {
    pub fn push(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        layout::check_size(key, Some(value))?;
        let Destination { transaction: Transaction(inner), view, xact, .. } = &mut self.destination;
        let xact = match xact {
            Some(xact) => xact,
            None => xact.insert(inner.prepare_write(&mut inner.state.lock(), view)?),
        };
        self.sorter.run.push(key, xact.xid, view.command, value);
        self.sorter.make_room(|run| self.destination.write_extent(run))
    }

    pub fn finish(self) -> Result<()> {
        let Loader { mut sorter, mut destination } = self;
        sorter.merge(|run| destination.write_extent(run))?;
        let run = &mut sorter.run;
        let Destination { transaction, view, space, has_extent, .. } = &destination;
        let versions = &transaction.0.parts.versions;
        if *has_extent || run.size() > versions.memory.extent_bytes() / SMALL_LOAD_DIVISOR {
            destination.write_extent(run)?;
            return destination.transaction.finish_writes();
        }
        run.sort_distinct()?;
        run.iter().try_for_each(|(key, stored)| {
            let (_, value) = decode::<Begin>(&versions.base, stored)?;
            transaction.insert_fresh(view, *space, key, value)
        })
    }
}

impl Destination {
    fn write_extent(&mut self, run: &mut Run) -> Result<()> {
        let inner = &self.transaction.0;
        let Some(xact) = self.xact.as_ref().filter(|_| run.size() > 0) else { return Ok(()) };
        let mut state = inner.state.lock();
        state.note_write(self.view.command);
        self.has_extent = true;
        inner.admit_spill()?;
        let space = self.space;
        let saved = inner.widen_extent(&mut state, xact, &mut [(space, &mut *run)])?;
        let parts = inner.parts.clone();
        let xid = xact.xid;
        let store = move |run: &mut Run| {
            let existing = store_extent(&parts, xid, &saved, &[(space, run)])?;
            existing.map_or(Ok(()), |key| Err(Error::DuplicateKey(key)))
        };
        if inner.may_write_behind(&self.view)
            && let Some(run) = self.spare.take_over(run)
        {
            return state.write_behind(xact, move || store(&mut run.lock()));
        }
        store(run)?;
        drop(state);
        if let Some((first, last)) = run.ends().filter(|_| self.view.serializable) {
            let bounds = (Bound::Included(first), Bound::Included(last));
            inner.parts.concurrency.ssi.write_range(inner.id, space, bounds)?;
        }
        Ok(())
    }
}
