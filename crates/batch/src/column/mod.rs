//! How values are laid out in Arrow arrays.
//!
//! A *vector* has the layout of a SQL type, and is what the lake reads and writes. A *form* is the
//! layout that the engine computes in, which may be narrower.

pub mod form;
pub mod keys;
pub mod record_batch;
pub mod sql_type;
pub mod vector;
