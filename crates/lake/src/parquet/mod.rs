//! Parquet files: reading anybody's as vectors, and writing Tarn's own. Nothing here knows of the
//! catalog or of transactions.

pub mod bounds;
mod convert;
pub mod footer;
pub mod lake_type;
pub mod layout;
mod prune;
pub mod read;
pub mod schema;
mod shape;
mod trust;
pub mod write;
