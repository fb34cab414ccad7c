//! Computing a result once, however many ask for it at the same time.
//!
//! Waiting only saves work, so nobody waits where it could close a cycle. These waits can
//! therefore stay out of the lock table.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::derived::Name;
use super::recorder::Recorder;
use crate::{Backend, CommitSeq, Error, Result, WaitEvent};

/// How often a waiter looks for an interrupt, and at what the computation is waiting for.
const POLL: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct Flights {
    board: Mutex<Board>,
    landed: Condvar,
}

#[derive(Default)]
pub(super) struct Board {
    flights: HashMap<Name, Vec<Flight>>,
    /// Who waits, and for whom.
    waits: Vec<(Arc<Recorder>, Arc<Recorder>)>,
}

/// A running computation.
#[derive(Clone)]
pub(super) struct Flight {
    pub recorder: Arc<Recorder>,
    pub backend: Arc<Backend>,
    pub commit: CommitSeq,
}

/// Takes a flight off the board, even if its computation panics.
pub(super) struct Landing<'a> {
    flights: &'a Flights,
    name: Name,
    recorder: Arc<Recorder>,
}

impl Flights {
    /// Results are added under this lock too, so one cannot land unnoticed.
    pub fn lock(&self) -> MutexGuard<'_, Board> {
        self.board.lock()
    }

    /// Waits for a flight that may bring the result that `wanted` is for. Returns false if there
    /// is none to wait for.
    pub fn wait(
        &self,
        board: &mut MutexGuard<Board>,
        name: &Name,
        wanted: &Flight,
    ) -> Result<bool> {
        let (waiter, flights) = (&wanted.recorder, board.flights.get(name));
        let flights = flights.map_or(&[][..], Vec::as_slice);
        if flights.iter().any(|flight| flight.recorder.encloses(waiter)) {
            return Err(Error::DerivedCycle);
        }
        let safe = flights.iter().filter(|flight| !board.waits_for(&flight.recorder, waiter));
        let nearest = safe.min_by_key(|flight| flight.commit.0.abs_diff(wanted.commit.0));
        let Some(awaited) = nearest.cloned() else { return Ok(false) };

        board.waits.push((waiter.clone(), awaited.recorder.clone()));
        let outcome = loop {
            let mut flights = board.flights.get(name).into_iter().flatten();
            if !flights.any(|flight| Arc::ptr_eq(&flight.recorder, &awaited.recorder)) {
                break Ok(true);
            }
            // The lock that it wants may be the waiter's.
            if matches!(awaited.backend.activity().wait, Some(WaitEvent::Lock(_))) {
                break Ok(false);
            }
            if let Err(interrupt) = wanted.backend.check() {
                break Err(interrupt.into());
            }
            self.landed.wait_for(board, POLL);
        };
        board.waits.retain(|(other, _)| !Arc::ptr_eq(other, waiter));
        outcome
    }

    pub fn take_off(&self, board: &mut Board, name: &Name, flight: Flight) -> Landing<'_> {
        let recorder = flight.recorder.clone();
        board.flights.entry(name.clone()).or_default().push(flight);
        Landing { flights: self, name: name.clone(), recorder }
    }
}

impl Board {
    /// Returns whether `flight` cannot end before `other` does.
    fn waits_for(&self, flight: &Recorder, other: &Recorder) -> bool {
        let mut waits = self.waits.iter().filter(|(waiter, _)| flight.encloses(waiter));
        flight.encloses(other) || waits.any(|(_, awaited)| self.waits_for(awaited, other))
    }
}

impl Drop for Landing<'_> {
    fn drop(&mut self) {
        let mut board = self.flights.lock();
        if let Some(flights) = board.flights.get_mut(&self.name) {
            flights.retain(|flight| !Arc::ptr_eq(&flight.recorder, &self.recorder));
            if flights.is_empty() {
                board.flights.remove(&self.name);
            }
        }
        self.flights.landed.notify_all();
    }
}
