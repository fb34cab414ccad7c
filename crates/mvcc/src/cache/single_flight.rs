//! Single flight: computing a result once, however many callers ask for it at the same time.
//!
//! Waiting only saves work, so nobody waits where it could close a cycle. These waits can
//! therefore stay out of the lock table.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use super::recorder::Recorder;
use super::results::CallKey;
use crate::backend::Backend;
use crate::backend::wait::WaitEvent;
use crate::error::{Error, Result};
use crate::ids::CommitSeq;
use crate::sync::{Condvar, Mutex, MutexGuard};

/// How often a waiter looks for an interrupt, and at what the computation is waiting for.
const POLL: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(crate) struct SingleFlight {
    in_flight: Mutex<InFlight>,
    finished: Condvar,
}

#[derive(Default)]
pub(crate) struct InFlight {
    computations: HashMap<CallKey, Vec<Computation>>,
    /// Pairs of a computation that waits and the computation that it waits for.
    waits: Vec<(Arc<Recorder>, Arc<Recorder>)>,
}

/// A running computation.
#[derive(Clone)]
pub(crate) struct Computation {
    pub recorder: Arc<Recorder>,
    pub backend: Arc<Backend>,
    pub commit: CommitSeq,
}

/// Takes a computation off the list, even if it panics.
pub(crate) struct ComputationGuard<'a> {
    single_flight: &'a SingleFlight,
    key: CallKey,
    recorder: Arc<Recorder>,
}

impl SingleFlight {
    /// Results are added under this lock too, so no result can arrive unnoticed.
    pub fn lock(&self) -> MutexGuard<'_, InFlight> {
        self.in_flight.lock()
    }

    /// Waits for a computation that may bring the result that `wanted` is for. Returns false if
    /// there is none to wait for.
    pub fn wait(
        &self,
        in_flight: &mut MutexGuard<InFlight>,
        key: &CallKey,
        wanted: &Computation,
    ) -> Result<bool> {
        let waiter = &wanted.recorder;
        let computations = in_flight.computations.get(key);
        let computations = computations.map_or(&[][..], Vec::as_slice);
        if computations.iter().any(|computation| computation.recorder.encloses(waiter)) {
            return Err(Error::DerivedCycle);
        }
        let safe = computations
            .iter()
            .filter(|computation| !in_flight.waits_for(&computation.recorder, waiter));
        let nearest = safe.min_by_key(|computation| computation.commit.0.abs_diff(wanted.commit.0));
        let Some(awaited) = nearest.cloned() else { return Ok(false) };

        in_flight.waits.push((waiter.clone(), awaited.recorder.clone()));
        let outcome = loop {
            let mut computations = in_flight.computations.get(key).into_iter().flatten();
            if !computations
                .any(|computation| Arc::ptr_eq(&computation.recorder, &awaited.recorder))
            {
                break Ok(true);
            }
            // The awaited computation may want a lock that the waiter holds.
            if matches!(awaited.backend.activity().wait, Some(WaitEvent::Lock(_))) {
                break Ok(false);
            }
            if let Err(interrupt) = wanted.backend.check() {
                break Err(interrupt.into());
            }
            self.finished.wait_for(in_flight, POLL);
        };
        in_flight.waits.retain(|(other, _)| !Arc::ptr_eq(other, waiter));
        outcome
    }

    pub fn start(
        &self,
        in_flight: &mut InFlight,
        key: &CallKey,
        computation: Computation,
    ) -> ComputationGuard<'_> {
        let recorder = computation.recorder.clone();
        in_flight.computations.entry(key.clone()).or_default().push(computation);
        ComputationGuard { single_flight: self, key: key.clone(), recorder }
    }
}

impl InFlight {
    /// Returns whether `computation` cannot end before `other` does.
    fn waits_for(&self, computation: &Recorder, other: &Recorder) -> bool {
        let mut waits = self.waits.iter().filter(|(waiter, _)| computation.encloses(waiter));
        computation.encloses(other) || waits.any(|(_, awaited)| self.waits_for(awaited, other))
    }
}

impl Drop for ComputationGuard<'_> {
    fn drop(&mut self) {
        let mut in_flight = self.single_flight.lock();
        if let Some(computations) = in_flight.computations.get_mut(&self.key) {
            computations.retain(|computation| !Arc::ptr_eq(&computation.recorder, &self.recorder));
            if computations.is_empty() {
                in_flight.computations.remove(&self.key);
            }
        }
        self.single_flight.finished.notify_all();
    }
}
