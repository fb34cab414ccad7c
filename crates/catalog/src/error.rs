//! Giving the engine's errors their SQLSTATEs.

use tarn_mvcc::{Conflict, Error as EngineError, Interrupt, StoreError};
use tarn_types::{Error, Result, Severity, SqlState};

/// Does the work of `From`, which cannot be implemented between two other crates' types.
pub trait IntoSql<T> {
    fn sql(self) -> Result<T>;
}

impl<T, E: Into<EngineError>> IntoSql<T> for Result<T, E> {
    #[inline]
    fn sql(self) -> Result<T> {
        self.map_err(|error| convert(error.into()))
    }
}

#[cold]
pub fn convert(error: EngineError) -> Error {
    let with = |code| Error::new(code, error.to_string());
    match &error {
        EngineError::Conflict(Conflict::Dependencies) => with(SqlState::SERIALIZATION_FAILURE)
            .with_hint("The transaction might succeed if retried."),
        EngineError::Conflict(_) => with(SqlState::SERIALIZATION_FAILURE),
        EngineError::Deadlock { detail } => with(SqlState::DEADLOCK_DETECTED).with_detail(detail),
        EngineError::AwaitsEnclosing { detail } => {
            with(SqlState::LOCK_NOT_AVAILABLE).with_detail(detail)
        }
        EngineError::Interrupted(Interrupt::Cancelled | Interrupt::StatementTimeout) => {
            with(SqlState::QUERY_CANCELED)
        }
        EngineError::Interrupted(Interrupt::LockTimeout) => with(SqlState::LOCK_NOT_AVAILABLE),
        EngineError::Interrupted(Interrupt::TransactionTimeout) => {
            with(SqlState::TRANSACTION_TIMEOUT).with_severity(Severity::Fatal)
        }
        EngineError::Interrupted(Interrupt::Terminated) | EngineError::Closed => {
            with(SqlState::ADMIN_SHUTDOWN).with_severity(Severity::Fatal)
        }
        EngineError::OutOfMemory { .. } => Error::new(SqlState::OUT_OF_MEMORY, "out of memory")
            .with_detail(format!("The cause: {error}."))
            .with_hint("Do less in one statement or transaction, or raise --memory."),
        EngineError::TooManyCommands | EngineError::TooLarge { .. } | EngineError::OutOfIds(_) => {
            with(SqlState::PROGRAM_LIMIT_EXCEEDED)
        }
        EngineError::PointTooOld { oldest } => with(SqlState::SNAPSHOT_TOO_OLD)
            .with_detail(format!("The history window begins at commit {oldest}."))
            .with_hint("To keep more, raise tarn.history_retention or tarn.history_size."),
        EngineError::ScratchLimit { .. } => with(SqlState::CONFIGURATION_LIMIT_EXCEEDED),
        EngineError::TemporaryInPast => with(SqlState::SNAPSHOT_TOO_OLD),
        EngineError::DerivedCycle => with(SqlState::INVALID_RECURSION),
        EngineError::DerivedTooDeep(_) => with(SqlState::STATEMENT_TOO_COMPLEX),
        EngineError::FuturePoint => with(SqlState::INVALID_PARAMETER_VALUE),
        EngineError::WriteInPast => with(SqlState::READ_ONLY_SQL_TRANSACTION),
        EngineError::UnknownName(_) => with(SqlState::UNDEFINED_OBJECT),
        EngineError::DuplicateName(_) => with(SqlState::DUPLICATE_OBJECT),
        EngineError::InvalidBackup(_) => with(SqlState::DATA_CORRUPTED),
        EngineError::Store(StoreError::DiskFull { .. }) => with(SqlState::DISK_FULL)
            .with_hint("DROP, TRUNCATE and VACUUM work on a full disk, and make room."),
        EngineError::Store(cause) => {
            let mut converted = with(store_code(cause));
            converted.damaged_space = error.damaged_space().map(|space| space.0);
            converted
        }
        EngineError::LogFailed(cause) => with(store_code(cause))
            .with_detail("A commit that met this error may or may not be found after reopening."),
        EngineError::DuplicateKey(_) | EngineError::Ended | EngineError::Internal(_) => {
            with(SqlState::INTERNAL_ERROR)
        }
    }
}

fn store_code(error: &StoreError) -> SqlState {
    match error {
        StoreError::DiskFull { .. } => SqlState::DISK_FULL,
        StoreError::Io { .. } => SqlState::IO_ERROR,
        StoreError::Damaged { .. } => SqlState::DATA_CORRUPTED,
        StoreError::Locked { .. } => SqlState::OBJECT_IN_USE,
        StoreError::Format { .. } => SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE,
    }
}
