//! The lake: tables whose rows are in Parquet files, under the same snapshot and the same commit as
//! everything else.
//!
//! Files never change, so a snapshot of the lake's catalog is a snapshot of the lake, and that
//! catalog is versioned keys like any others. A write goes through these steps:
//!
//! ```text
//! intent   a system commit names a file that is about to be written
//! load     the file is written and synced
//! pending  the transaction notes it in a key of its own, which only its later commands see
//! commit   the pre-commit step numbers the lake snapshot, replaces the pending keys with the
//!          catalog's records, and closes the intents
//! ```
//!
//! A few rows skip the first two steps, and stay in the catalog until `upkeep` flushes them.
//!
//! So savepoints, cursors, time travel and Serializable need nothing of the lake, and a file whose
//! intent outlives its transaction belongs to nobody. `shared` adds a catalog server to this.
//!
//! From the bottom up:
//!
//! | Module | Job |
//! |---|---|
//! | `storage` | Reads, writes and removes bytes, on a disk or on S3 |
//! | `parquet` | Decodes and encodes Parquet files |
//! | `catalog` | Records the tables, their files, and each transaction's pending changes |
//! | `read` | Lists and scans the files that a view sees |
//! | `files` | Reads other people's Parquet, CSV and JSON files as tables |
//! | `shared` | Follows a catalog server, and commits to it |
//! | `write` | Loads rows, deletes them, and commits |
//! | `lake` | Holds the parts above, for one data folder |
//! | `upkeep` | Flushes, merges, expires, erases, checks and backs up |
//! | `metastore` | The procedures and the catalog tables that users see |
//! | `interface` | Implements the trait that `tarn_sql` calls |

mod catalog;
mod error;
mod files;
mod interface;
mod json;
mod lake;
mod metastore;
mod network;
mod parquet;
mod read;
mod shared;
mod storage;
mod upkeep;
mod write;

pub use interface::{open, serve_as_worker};
