//! Tarn's transactions, snapshots, versions and locks.
//!
//! The engine keeps *spaces*, which are ordered maps from bytes to bytes, under one commit
//! order. It knows nothing of rows or SQL.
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
//! Start with `chain` for the visibility rule, then `write`, `commit` and `checkpoint`.

mod backend;
mod chain;
mod checkpoint;
mod cleanup;
mod commit;
mod counter;
mod engine;
mod error;
mod extent;
mod ids;
mod lock;
mod maintenance;
mod memory;
mod outcome;
mod record;
mod recovery;
mod row_lock;
mod scan;
mod space;
mod ssi;
mod stored;
mod timeline;
mod transaction;
mod view;
mod write;
mod xact;

pub use backend::{Activity, Backend, Interrupt, LockTimeouts, WaitEvent};
pub use chain::Stamps;
pub use counter::Counter;
pub use engine::{Engine, Options, SpaceSize};
pub use error::{Conflict, Error, Result};
pub use extent::Loader;
pub use ids::{CommandId, CommitSeq, Pid, SpaceId, TransactionId, Xid};
pub use lock::{LockMode, LockScope, LockStatus, LockTag, Locks, Wait};
pub use memory::Reservation;
pub use outcome::Outcome;
pub use row_lock::{Locked, RowLock};
pub use scan::{KeyRange, Scan};
pub use tarn_store::{Direction, Disk, Error as StoreError, OsDisk};
pub use timeline::Snapshot;
pub use transaction::{Isolation, Mode, Savepoint, Transaction};
pub use view::{Entry, OwnedEntry, View};
pub use write::Change;
