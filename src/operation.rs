//! Running a closure in a transaction: beginning it, ending it, and running it again.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tarn_mvcc::{View, WatchedSpace};
use tarn_sql::{IntoSql, Purpose, Session, TransactionStatus};
use tarn_types::err;

use crate::error::{Error, Result};
use crate::folder::{OpenFolder, PooledSession};
use crate::row::{Arguments, QueryResult};

const ATTEMPTS_MAX: u32 = 100;
const PAUSE_MICROS_MIN: u64 = 50;
const PAUSE_MICROS_MAX: u64 = 50_000;

thread_local! {
    static IS_WRITING: Cell<bool> = const { Cell::new(false) };
}

/// One attempt at a closure. Dropping it rolls back.
pub(crate) struct Operation {
    pub sql: tarn_sql::Operation,
    pub objects: WatchedSpace,
    session: Mutex<Session>,
    /// The error that has failed the transaction, which the closure may have ignored.
    failure: Mutex<Option<Error>>,
    has_failed: AtomicBool,
}

impl OpenFolder {
    /// Runs a closure that may write, until it meets no conflict.
    pub fn operate_with_retries<T>(
        &self,
        purpose: Purpose,
        mut work: impl FnMut(Arc<Operation>, View) -> Result<T>,
    ) -> Result<T> {
        let _writing = WriteGuard::start()?;
        for attempt in 1..ATTEMPTS_MAX {
            match self.operate(purpose, &mut work) {
                Err(error) if error.is_conflict() => {}
                outcome => return outcome,
            }
            let micros = (PAUSE_MICROS_MIN << attempt.min(16)).min(PAUSE_MICROS_MAX);
            std::thread::sleep(Duration::from_micros(fastrand::u64(..micros)));
        }
        self.operate(purpose, work)
    }

    pub fn operate<T>(
        &self,
        purpose: Purpose,
        work: impl FnOnce(Arc<Operation>, View) -> Result<T>,
    ) -> Result<T> {
        let PooledSession { mut session, objects } = self.acquire()?;
        let sql = session.begin_operation(purpose).map_err(Error::of)?;
        let view = sql.transaction().view(false).sql().map_err(Error::of)?;
        let operation = Arc::new(Operation {
            sql,
            objects,
            session: session.into(),
            failure: Mutex::default(),
            has_failed: false.into(),
        });

        let outcome = operation.sql.enclose(|| work(operation.clone(), view));
        let outcome = match (outcome, operation.check()) {
            (Ok(_), Err(failure)) => Err(failure),
            (Err(_), Err(failure)) if failure.is_conflict() => Err(failure),
            (outcome, _) => outcome,
        };
        let ended = operation.session.lock().end_operation(outcome.is_ok());
        if let Some(Operation { session, objects, .. }) = Arc::into_inner(operation) {
            self.release(PooledSession { session: session.into_inner(), objects });
        }
        ended.map_err(Error::of).and(outcome)
    }
}

impl Operation {
    /// Fails if the transaction has failed, since the transaction's own changes are gone from then
    /// on.
    #[inline]
    pub fn check(&self) -> Result<()> {
        match self.has_failed.load(Ordering::Acquire) {
            true => self.failure.lock().clone().map_or(Ok(()), Err),
            false => Ok(()),
        }
    }

    pub fn run(&self, sql: &str, arguments: Arguments, view: Option<&View>) -> Result<QueryResult> {
        let mut session = self.session.lock();
        let result = QueryResult::of(&mut session, sql, arguments, view);
        self.record_failure(&session, result.as_ref().err());
        result
    }

    /// Converts a result of the engine. An error fails the transaction, as a statement's error
    /// does.
    #[inline]
    pub fn guard<T>(&self, outcome: tarn_mvcc::Result<T>) -> Result<T> {
        outcome.sql().map_err(Error::of).inspect_err(|error| {
            let mut session = self.session.lock();
            session.fail();
            self.record_failure(&session, Some(error));
        })
    }

    fn record_failure(&self, session: &Session, error: Option<&Error>) {
        let mut failure = self.failure.lock();
        let first = failure.take().or_else(|| error.cloned());
        // A rollback to a savepoint ends a failure.
        *failure = first.filter(|_| session.status() == TransactionStatus::Failed);
        self.has_failed.store(failure.is_some(), Ordering::Release);
    }
}

/// Refuses a write inside another on the same thread. The inner write would wait for the outer, or
/// would commit again each time that the outer is retried.
struct WriteGuard;

impl WriteGuard {
    fn start() -> Result<WriteGuard> {
        if IS_WRITING.replace(true) {
            return Err(Error::of(err!(
                ACTIVE_SQL_TRANSACTION,
                "a write or a transaction cannot run inside another"
            )));
        }
        Ok(WriteGuard)
    }
}

impl Drop for WriteGuard {
    fn drop(&mut self) {
        IS_WRITING.set(false);
    }
}
