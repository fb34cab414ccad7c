//! Tarn's log, base file and data folder.
//!
//! A commit is durable once its record is in the [`Log`]. From time to time the layer above
//! writes what it has committed to the [`Base`], with the sequence number of the last record that
//! this covers: the checkpoint. After a restart, [`Recovery`] hands back the records above it.
//! This crate knows nothing of what records, keys or values mean.
//!
//! It asks two things of a [`Disk`]: a 512-byte sector is written whole or not at all, and what
//! was written before a successful sync stays written.
//!
//! From the bottom up: `disk` and `sim` are the real disk and a simulated one; `folder` locks a
//! disk and names its files in errors; `format` says what a folder holds; `log` and `base` are
//! its two parts; `reserve` keeps room for a full disk; `scratch` lends room to work that outgrows
//! memory; and `store` opens the whole.

mod base;
mod disk;
mod error;
mod folder;
mod format;
mod log;
mod reserve;
mod scratch;
#[cfg(feature = "sim")]
pub mod sim;
mod store;
mod tree;

pub use base::{Base, Direction, EarlierReads, KeyBounds, Reader, Seeker, TreeWriter, Writer};
pub use disk::{Capacity, Disk, DiskFile, DiskLock, OsDisk};
pub use error::{Error, Result};
pub use format::{FORMAT_VERSION, Feature, Features};
pub use log::{Log, Recovery};
pub use reserve::Reserve;
pub use scratch::Scratch;
pub use store::{Draft, Options, Store};
pub use tree::TreeId;
