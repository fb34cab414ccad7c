//! The sources of batches: lake tables, row tables, and feeds from the statement's own thread.
//!
//! Each source is a stream of *parts*, which the threads take in turn.

pub mod feed;
pub mod lake;
pub mod parts;
pub mod rows;
