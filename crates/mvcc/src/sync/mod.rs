//! The locks, threads and atomics on whose order the engine depends.
//!
//! Every build has parking_lot's and the standard library's, except this crate's unit tests. They
//! get shuttle's, so that a seeded scheduler picks who runs at each step: see `races`. A unit
//! test that uses one of these types must therefore run under shuttle.

#[cfg(test)]
mod scheduled;

#[cfg(not(test))]
pub(crate) use std::{sync::atomic::AtomicU64, thread};

#[cfg(not(test))]
pub(crate) use parking_lot::{Condvar, Mutex, MutexGuard, RwLock};
#[cfg(test)]
pub(crate) use shuttle::{sync::atomic::AtomicU64, thread};

#[cfg(test)]
pub(crate) use self::scheduled::{Condvar, Mutex, MutexGuard, RwLock};
