//! Other people's files as tables: `read_parquet`, `read_csv` and `read_json`.
//!
//! The files are listed, and their columns found, while a statement is bound. The scan then works
//! from that listing. A guess can be wrong about the rows that it has not seen, so each value is
//! tested as it is read: it fits its column exactly, or it is an error.
//!
//! | Module | Job |
//! |---|---|
//! | `options`, `find` | Read a call's arguments, and list its files |
//! | `text` | Decompresses and decodes a file |
//! | `field`, `csv`, `json`, `records` | Divide text into records, and records into fields |
//! | `literal`, `column`, `guess` | Read numbers and dates, make vectors of them, and guess types |
//! | `dialect`, `sample` | Find out how files are laid out, and what columns they have |
//! | `text_scan` | Reads CSV and JSON as batches |
//! | `listing`, `tables` | Make a table of files, and scan it |
//! | `transfer` | Moves COPY's bytes to and from S3 |

mod column;
mod csv;
mod dialect;
mod field;
mod find;
mod guess;
mod json;
pub mod listing;
mod literal;
mod options;
mod records;
mod sample;
pub mod tables;
mod text;
mod text_scan;
pub mod transfer;
