//! The batch engine: it runs part of Tarn's own plan a batch at a time, on all cores.
//!
//! DataFusion sorts, and joins what does not fit in memory. It sees only integers and bytes: every
//! expression and every aggregate is Tarn's, so no answer depends on DataFusion's idea of SQL.
//!
//! This crate knows no file format and no lake catalog. It reads lake tables through
//! [`LakeTables`]. From the bottom up:
//!
//! | Module | Job |
//! |---|---|
//! | `column` | Lays values out in Arrow arrays |
//! | `kernel` | Evaluates an expression for a whole batch |
//! | `operator` | Streams batches in partitions: projections, filters and sorts |
//! | `temp`, `workspace` | Have the files to spill to, the threads and the memory |
//! | `scan`, `join`, `group` | The operators that read, join and group |
//! | `distributed` | Sends a fragment of a plan to workers, and receives their batches |
//! | `engine` | Holds what the queries of a data folder share |
//! | `build` | Turns the nodes of a plan into operators |
//! | `query`, `worker` | Run a query for a statement, and a fragment for a server |

mod build;
mod column;
mod distributed;
mod engine;
mod error;
mod group;
mod join;
mod kernel;
mod operator;
mod query;
mod scan;
mod temp;
mod worker;
mod workspace;

pub use column::form::{Decimal, Form};
pub use column::record_batch::{self, BATCH_ROWS, Batches};
pub use column::sql_type::{DECIMAL_DIGITS_MAX, SqlType};
pub use column::vector;
pub use engine::BatchEngine;
pub use error::{file_error, internal, root_cause};
pub use scan::lake::{LakeTables, ScanShare};
pub use scan::parts::{Parts, ScanShape};
pub use worker::serve_as_worker;
pub use workspace::threads;
