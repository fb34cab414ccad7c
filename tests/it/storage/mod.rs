//! The data folder, across stops, crashes, backups, damage and releases.

pub mod backup;
mod damage;
mod full_disk;
mod history;
mod large_writes;
#[cfg(feature = "lake")]
mod released;
mod sequences;
mod wide_values;
