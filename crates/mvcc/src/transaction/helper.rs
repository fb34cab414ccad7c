//! Work that a large statement hands to a second thread.

use std::sync::Arc;

use super::run::Run;
use super::{Transaction, TransactionCore};
use crate::error::{Error, Result, contain_panic};
use crate::memory::Reservation;
use crate::sync::{Mutex, thread};

/// A thread that is waited for when it is dropped. Its work must wait for no transaction.
pub(super) struct Helper {
    thread: Option<thread::JoinHandle<Result<()>>>,
    outcome: Result<()>,
}

impl Helper {
    pub fn start(work: impl FnOnce() -> Result<()> + Send + 'static) -> Result<Helper> {
        let thread = thread::Builder::new().name("tarn-helper".into());
        match thread.spawn(|| contain_panic(work)) {
            Ok(thread) => Ok(Helper { thread: Some(thread), outcome: Ok(()) }),
            Err(error) => Err(Error::Internal(format!("could not start a thread: {error}"))),
        }
    }

    /// Returns the work's outcome, as often as it is asked.
    pub fn wait(&mut self) -> Result<()> {
        if let Some(Ok(outcome)) = self.thread.take().map(thread::JoinHandle::join) {
            self.outcome = outcome;
        }
        self.outcome.clone()
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        let _ = self.wait();
    }
}

impl TransactionCore {
    pub(super) fn has_helpers(&self) -> bool {
        self.parts.maintenance.has_background()
    }
}

/// A second run, which a helper works on while the first fills again.
pub(super) struct SpareRun {
    run: Arc<Mutex<Run>>,
    memory: Reservation,
}

impl SpareRun {
    pub fn new(transaction: &Transaction, purpose: &'static str) -> SpareRun {
        SpareRun { run: Arc::default(), memory: transaction.reserve(purpose) }
    }

    /// Takes the entries of a full run, unless memory is short. The last helper must have ended.
    pub fn take_over(&mut self, full: &mut Run) -> Option<Arc<Mutex<Run>>> {
        let unclaimed = full.size().saturating_sub(self.memory.bytes());
        if self.memory.grow(unclaimed).is_err() || !self.memory.is_modest() {
            self.free();
            return None;
        }
        std::mem::swap(&mut *self.run.lock(), full);
        full.clear();
        Some(self.run.clone())
    }

    pub fn free(&mut self) {
        self.run = Arc::default();
        self.memory.clear();
    }
}
