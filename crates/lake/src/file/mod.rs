//! Parquet files: reading anybody's as vectors, and writing Tarn's own. Nothing here knows of the
//! catalog or of transactions.

mod bounds;
mod bucket;
mod checksums;
mod convert;
mod footer;
mod place;
mod prune;
mod read;
mod schema;
mod upload;
mod write;

pub use bounds::{Bounds, ColumnStats, Extremes};
pub use bucket::{Bucket, Keys, Route};
pub use checksums::Checksums;
pub use footer::{File, Footer, Footers};
pub use place::Place;
pub use read::{BATCH_ROWS, Batches, Read, Source, Wanted};
pub use schema::Column;
pub use upload::Upload;
pub use write::{Encoder, WriteOptions};
