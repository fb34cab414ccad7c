//! What can go wrong, grouped by what the caller can do about it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::ids::CommitSeq;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The transaction may succeed if it is run again.
    #[error(transparent)]
    Conflict(#[from] Conflict),
    /// `detail` says who waits for whom.
    #[error("deadlock detected")]
    Deadlock { detail: String },
    /// A deadlock with a closure that encloses the statement. No retry ends it.
    #[error(
        "a lock is out of reach until the closure that this statement runs inside has returned"
    )]
    AwaitsEnclosing { detail: String },
    #[error(transparent)]
    Interrupted(#[from] Interrupt),
    #[error("{what} would exceed the session's share of the {limit_bytes} bytes of working memory")]
    OutOfMemory { what: &'static str, limit_bytes: usize },
    #[error("{what} is too big: size {bytes}, maximum size {limit_bytes}")]
    TooLarge { what: &'static str, bytes: usize, limit_bytes: usize },
    #[error("temporary file size exceeds \"temp_file_limit\" ({}kB)", limit_bytes >> 10)]
    ScratchLimit { limit_bytes: u64 },
    #[error("cannot have more than 2^32-2 commands in a transaction")]
    TooManyCommands,
    #[error("this data folder has no ids left for more {0}")]
    OutOfIds(&'static str),
    #[error("snapshot too old")]
    PointTooOld { oldest: CommitSeq },
    #[error("that point is in the future")]
    FuturePoint,
    #[error("temporary tables have no history")]
    TemporaryInPast,
    #[error("cannot write in a transaction that reads the past")]
    WriteInPast,
    #[error("snapshot \"{0}\" does not exist")]
    UnknownName(String),
    #[error("snapshot \"{0}\" already exists")]
    DuplicateName(String),
    #[error("the backup cannot be used: {0}")]
    InvalidBackup(String),
    #[error("a derived value depends on itself")]
    DerivedCycle,
    #[error("derived values depend on one another more than {0} levels deep")]
    DerivedTooDeep(usize),
    /// A [`Loader`](crate::Loader) was given a key twice.
    #[error("a bulk load repeats a key")]
    DuplicateKey(Vec<u8>),
    #[error(transparent)]
    Store(#[from] tarn_store::Error),
    /// A write to the log failed, so only recovery can tell how the log ends.
    #[error("commits are refused until the database is reopened: {0}")]
    LogFailed(tarn_store::Error),
    #[error("the database is closed")]
    Closed,
    #[error("the transaction has ended")]
    Ended,
    /// A fault in Tarn itself.
    #[error("{0}")]
    Internal(String),
}

impl Error {
    pub fn is_disk_full(&self) -> bool {
        matches!(self, Error::Store(tarn_store::Error::DiskFull { .. }))
    }
}

/// Why a transaction cannot be serialized, in PostgreSQL's words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Conflict {
    #[error("could not serialize access due to concurrent update")]
    Update,
    #[error("could not serialize access due to concurrent delete")]
    Delete,
    #[error("could not serialize access due to read/write dependencies among transactions")]
    Dependencies,
}

/// Why a backend must stop what it is doing, in PostgreSQL's words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Interrupt {
    #[error("canceling statement due to user request")]
    Cancelled,
    #[error("canceling statement due to statement timeout")]
    StatementTimeout,
    #[error("canceling statement due to lock timeout")]
    LockTimeout,
    #[error("terminating connection due to transaction timeout")]
    TransactionTimeout,
    #[error("terminating connection due to administrator command")]
    Terminated,
}

/// Turns a panic into an error, where other threads wait for the outcome.
pub(crate) fn contain_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Error::Internal("the storage engine panicked".into())))
}
