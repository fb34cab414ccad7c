//! Joins. The hash join keeps its *build side* in memory, and streams its *probe side* past it. The
//! merge join is slower, but can spill.

pub mod hash;
mod index;
pub mod merge;
pub mod pairing;
mod probe;
mod table;
