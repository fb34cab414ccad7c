//! Hints to Linux's scheduler, which shorten a round trip when all cores are busy.

pub mod affinity;
pub mod time_slice;
