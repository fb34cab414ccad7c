//! The `tarn` command, its log and its metrics.

mod cli;
pub mod monitoring;
