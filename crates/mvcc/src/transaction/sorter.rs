//! Putting many entries in order, within a share of memory.
//!
//! Keys that come in order are passed on as they come. Any others are sorted in runs, which wait in
//! a scratch file and are merged at the end. So the base gets full pages, and each page once.

use super::Transaction;
use super::helper::{Helper, SpareRun};
use super::run::{Run, SortedRuns};
use crate::error::Result;
use crate::memory::Reservation;
use crate::sync::Mutex;
use std::sync::Arc;

pub(super) struct Sorter {
    transaction: Transaction,
    /// What the memory is for.
    purpose: &'static str,
    pub run: Run,
    memory: Reservation,
    waiting: Option<Arc<Mutex<SortedRuns>>>,
    /// Sorts the spare run, and adds it to those that wait.
    helper: Option<Helper>,
    spare: SpareRun,
}

impl Sorter {
    pub fn new(transaction: &Transaction, purpose: &'static str) -> Sorter {
        Sorter {
            transaction: transaction.clone(),
            purpose,
            run: Run::default(),
            memory: transaction.reserve(purpose),
            waiting: None,
            helper: None,
            spare: SpareRun::new(transaction, purpose),
        }
    }

    /// Makes room, if the entry that was just added to the run has filled it.
    pub fn make_room(&mut self, write: impl FnOnce(&mut Run) -> Result<()>) -> Result<()> {
        if !self.is_full() {
            Ok(())
        } else if self.waiting.is_none() && self.run.is_sorted() {
            self.pass_on(write)
        } else {
            self.set_aside()
        }
    }

    /// Does the same, but passes nothing on before the merge.
    pub fn hold(&mut self) -> Result<()> {
        if self.is_full() { self.set_aside() } else { Ok(()) }
    }

    /// Passes on all the full runs. The last one stays in `run`, and may be out of order.
    pub fn merge(&mut self, mut write: impl FnMut(&mut Run) -> Result<()>) -> Result<()> {
        if self.waiting.is_some() {
            self.set_aside()?;
        }
        self.finish_setting_aside()?;
        self.spare.free();
        let Some(waiting) = self.waiting.take() else { return Ok(()) };
        let backend = self.transaction.0.backend.clone();
        waiting.lock().merge(&backend, self.transaction.reserve(self.purpose), |key, stored| {
            self.run.push_stored(key, stored);
            if self.is_full() { self.pass_on(&mut write) } else { Ok(()) }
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
        self.finish_setting_aside()?;
        let inner = &self.transaction.0;
        inner.backend.check()?;
        let waiting = match &mut self.waiting {
            Some(waiting) => waiting.clone(),
            none => {
                let memory_bytes = inner.parts.versions.memory.extent_bytes();
                let runs = SortedRuns::new(self.transaction.scratch()?, memory_bytes);
                none.insert(Arc::new(Mutex::new(runs))).clone()
            }
        };
        let backend = inner.backend.clone();
        let add = move |run: &mut Run| {
            let mut waiting = waiting.lock();
            waiting.add(run)?;
            backend.check_scratch(waiting.bytes())
        };
        if inner.has_helpers()
            && let Some(run) = self.spare.take_over(&mut self.run)
        {
            self.helper = Some(Helper::start(move || add(&mut run.lock()))?);
        } else {
            add(&mut self.run)?;
        }
        self.start_run();
        Ok(())
    }

    fn finish_setting_aside(&mut self) -> Result<()> {
        self.helper.take().map_or(Ok(()), |mut helper| helper.wait())
    }

    fn pass_on(&mut self, write: impl FnOnce(&mut Run) -> Result<()>) -> Result<()> {
        write(&mut self.run)?;
        self.start_run();
        Ok(())
    }

    /// Fresh memory costs a fault for each page, so the run's is used again while there is plenty.
    fn start_run(&mut self) {
        if self.memory.is_modest() && self.memory.grow(0).is_ok() {
            return self.run.clear();
        }
        self.run = Run::default();
        self.memory.clear();
    }
}
