//! Tarn's transactions, snapshots, versions and locks.
//!
//! The engine keeps *spaces*, which are ordered maps from bytes to bytes, under one commit order.
//! It knows nothing of rows or SQL. Each space belongs to a *database*, which has its own snapshots
//! and history window.
//!
//! ```text
//!   Transaction --writes--> chains, in memory --checkpoint--> base: current, history
//!        |                        ^                                  ^
//!        '--commit--> log         '------------- View reads ---------'
//! ```
//!
//! A write adds a version to its key's chain and stamps it with the writer's `Xact`. Nothing
//! revisits that version when the transaction ends: a commit or a rollback changes the one
//! `Xact`, and every version and row lock that points to it changes meaning at once.
//!
//! A module uses only those in the rows above its own:
//!
//! | Modules | Job |
//! |---|---|
//! | `sync`, `clock`, `ids`, `options`, `error`, `memory`, `backend`, `xact` | Shared by all |
//! | `base` | The stored form of versions |
//! | `history` | The commit order, snapshots, and the rule for what is kept |
//! | `lock`, `ssi`, `concurrency` | Concurrency control |
//! | `version` | The version store |
//! | `cache` | Values that were made from versions |
//! | `read`, `commit` | The read path and the commit path |
//! | `maintenance` | The checkpointer and the cleaner |
//! | `parts`, `transaction`, `derive` | Transactions, and the functions whose results they reuse |
//! | `engine`, `backup` | Opening, recovering and copying a data folder |
//!
//! Start with `version/chain.rs` for the visibility rule. Then follow a write through
//! `transaction/write.rs`, `commit/group.rs` and `maintenance/checkpoint.rs`.

mod backend;
mod backup;
mod base;
mod cache;
mod clock;
mod commit;
mod concurrency;
mod derive;
mod engine;
mod error;
mod history;
mod ids;
mod lock;
mod maintenance;
mod memory;
mod options;
mod parts;
#[cfg(test)]
mod races;
mod read;
mod ssi;
mod sync;
mod transaction;
mod version;
mod xact;

pub use backend::wait::{LockTag, WaitEvent};
pub use backend::{Activity, Backend, HeldSnapshot, LockTimeouts, SnapshotUse};
pub use backup::{Backup, Restore};
pub use base::layout::{KeyRange, check_size};
pub use base::outcome::Outcome;
pub use cache::flat::FlatCache;
pub use clock::{Clock, SystemClock, Time};
pub use commit::counter::Counter;
pub use commit::request::Change;
pub use engine::Engine;
pub use engine::maintenance::{CheckpointLag, SpaceSize};
pub use error::{Conflict, Error, Interrupt, Result};
pub use history::retention::{KeptFor, ReadableCommits};
pub use history::snapshot::Snapshot;
pub use history::window::{NamedSnapshot, Window};
pub use ids::{CommandId, CommitSeq, DatabaseId, Pid, SpaceId, TransactionId, Xid};
pub use lock::mode::{LockMode, LockScope};
pub use lock::row::RowLock;
pub use lock::{LockStatus, Locks, Wait};
pub use maintenance::cleanup::size::Usage;
pub use memory::{Account, Reservation, SpareMemory};
pub use options::Options;
pub use read::decoded::WatchedSpace;
pub use read::scan::Scan;
pub use read::versions::{Fate, SeenStamp, StoredVersion, Versions};
pub use read::view::View;
pub use tarn_store::{Direction, Disk, Error as StoreError, Feature, OsDisk, Scratch};
pub use transaction::Transaction;
pub use transaction::bulk_delete::{Admission, Deleter};
pub use transaction::bulk_insert::Inserter;
pub use transaction::loader::Loader;
pub use transaction::past::Point;
pub use transaction::row_lock::Locked;
pub use transaction::savepoint::Savepoint;
pub use transaction::space::Disposal;
pub use transaction::state::{Isolation, Mode};
pub use version::visibility::{Entry, OwnedEntry, Stamps};
