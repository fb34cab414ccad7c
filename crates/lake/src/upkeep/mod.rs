//! Looking after the lake's files: flushes, compaction, expiry, erasing, checks and backups.
//!
//! Each job takes a host and plain arguments, so it does not depend on who asks for it.

pub mod backup;
pub mod check;
pub mod compact;
pub mod erase;
pub mod expire;
mod files;
pub mod history_size;
pub mod holds;
pub mod job;
mod policy;
