//! Files as bytes, on a disk or on S3. Nothing here knows of Parquet, of the catalog or of
//! transactions.

pub mod checksums;
pub mod file;
pub mod location;
pub mod place;
mod ranges;
pub mod removal;
pub mod s3;
pub mod secrets;
pub mod upload;
