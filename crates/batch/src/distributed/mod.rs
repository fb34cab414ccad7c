//! Distributing part of a query over workers, which are `tarn worker` processes.
//!
//! A *fragment* is a tree of steps through which one lake scan streams. Each worker runs all of it
//! on its share of that scan's row groups, and reads the build sides of its joins in full. If the
//! top step groups, each worker sends its own groups, and the server merges them. A fragment lists
//! its files and their deletes, so a worker needs no catalog, and reads exactly the query's
//! snapshot.

pub mod client;
pub mod fragment;
pub mod listener;
pub mod tls;
pub mod wire;
