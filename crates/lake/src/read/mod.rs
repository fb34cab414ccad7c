//! Reading lake tables: listing the files that a view sees, and scanning them as rows or as
//! batches.

mod batch_scan;
mod column_cache;
mod foreign_rows;
pub mod inline;
pub mod manifest;
pub mod moved;
pub mod outside;
mod packed;
pub mod plan;
pub mod reader;
mod row_group;
mod row_scan;
pub mod statistics;
