//! Loading many new keys, in order, straight into an extent.
//!
//! Keys that come in order go to the base as they come. Any others are sorted in runs, which wait in
//! a scratch file and are merged at the end. So the base gets full pages, and each page once.

use std::ops::Bound;
use std::sync::Arc;

use tarn_store::Scratch;

use super::Transaction;
use super::run::{Run, SortedRuns};
use crate::base::layout::{self, Begin, decode};
use crate::error::{Error, Result};
use crate::ids::SpaceId;
use crate::memory::Reservation;
use crate::read::view::View;
use crate::xact::Xact;

/// A load smaller than this part of an extent is cheaper through the log.
const SMALL_LOAD_DIVISOR: usize = 32;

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
    waiting: Option<SortedRuns>,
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
            waiting: None,
            has_extent: false,
        }
    }

    /// Makes a file for work that outgrows memory. Its room comes back when it is dropped.
    pub fn scratch(&self) -> Result<Scratch> {
        Ok(Scratch::beside(&self.0.parts.versions.base)?)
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
        if !self.is_full() {
            Ok(())
        } else if self.waiting.is_none() && self.run.is_sorted() {
            self.write_extent()
        } else {
            self.set_aside()
        }
    }

    pub fn finish(mut self) -> Result<()> {
        let parts = self.transaction.0.parts.clone();
        if self.waiting.is_some() {
            self.set_aside()?;
        }
        if let Some(waiting) = self.waiting.take() {
            let backend = self.transaction.0.backend.clone();
            waiting.merge(&backend, self.transaction.reserve("a bulk load"), |key, stored| {
                self.run.push_stored(key, stored);
                if self.is_full() { self.write_extent() } else { Ok(()) }
            })?;
        }
        if self.has_extent
            || self.run.size() > parts.versions.memory.extent_bytes() / SMALL_LOAD_DIVISOR
        {
            return self.write_extent();
        }
        self.run.sort()?;
        self.run.iter().try_for_each(|(key, stored)| {
            let (_, value) = decode::<Begin>(&parts.versions.base, stored)?;
            self.transaction.insert_fresh(&self.view, self.space, key, value)
        })
    }

    /// Claims memory for the run, and returns whether the run must leave memory now.
    fn is_full(&mut self) -> bool {
        let size = self.run.size();
        let claimed = self.memory.bytes();
        self.transaction.0.parts.versions.memory.fills_extent(size)
            || (size > claimed && self.memory.grow(size + size / 8 - claimed).is_err())
    }

    fn set_aside(&mut self) -> Result<()> {
        let inner = &self.transaction.0;
        inner.backend.check()?;
        let waiting = match &mut self.waiting {
            Some(waiting) => waiting,
            none => {
                let memory_bytes = inner.parts.versions.memory.extent_bytes();
                none.insert(SortedRuns::new(self.transaction.scratch()?, memory_bytes))
            }
        };
        waiting.add(&mut self.run)?;
        self.start_run();
        Ok(())
    }

    fn write_extent(&mut self) -> Result<()> {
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
        self.start_run();
        Ok(())
    }

    fn start_run(&mut self) {
        self.run = Run::default();
        self.memory.clear();
    }
}
