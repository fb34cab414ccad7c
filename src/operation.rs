//! Running a closure in a transaction: beginning it, ending it, and running it again.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tarn_mvcc::{View, Watched};
use tarn_sql::{IntoSql, Purpose, Session, TransactionStatus};
use tarn_types::err;

use crate::folder::{Folder, Worker};
use crate::row::{Answer, Arguments};
use crate::{Error, Read, Result};

const ATTEMPTS_MAX: u32 = 100;
const PAUSE_MICROS_MIN: u64 = 50;
const PAUSE_MICROS_MAX: u64 = 50_000;

thread_local! {
    static IS_WRITING: Cell<bool> = const { Cell::new(false) };
}

/// One attempt at a closure. Dropping it rolls back.
pub(crate) struct Operation {
    pub sql: tarn_sql::Operation,
    pub objects: Watched,
    session: Mutex<Session>,
    /// The error that has failed the transaction, which the closure may have ignored.
    failure: Mutex<Option<Error>>,
    has_failed: AtomicBool,
}

impl Folder {
    /// Runs a closure that may write, until it meets no conflict.
    pub fn operate_with_retries<T>(
        &self,
        purpose: Purpose,
        mut work: impl FnMut(Read) -> Result<T>,
    ) -> Result<T> {
        let _writing = Writing::start()?;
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

    pub fn operate<T>(&self, purpose: Purpose, work: impl FnOnce(Read) -> Result<T>) -> Result<T> {
        let Worker { mut session, objects } = self.hire()?;
        let sql = session.begin_operation(purpose).map_err(Error::of)?;
        let view = sql.transaction().view(false).sql().map_err(Error::of)?;
        let (session, failure, has_failed) = (session.into(), Mutex::default(), false.into());
        let operation = Arc::new(Operation { sql, objects, session, failure, has_failed });

        let outcome = operation.sql.enclose(|| work(Read::new(operation.clone(), view)));
        let outcome = match (outcome, operation.check()) {
            (Ok(_), Err(failure)) => Err(failure),
            (Err(_), Err(failure)) if failure.is_conflict() => Err(failure),
            (outcome, _) => outcome,
        };
        let ended = operation.session.lock().end_operation(outcome.is_ok());
        if let Some(Operation { session, objects, .. }) = Arc::into_inner(operation) {
            self.release(Worker { session: session.into_inner(), objects });
        }
        ended.map_err(Error::of).and(outcome)
    }
}

impl Operation {
    /// Fails once the transaction has, since its own changes are gone from then on.
    #[inline]
    pub fn check(&self) -> Result<()> {
        match self.has_failed.load(Ordering::Acquire) {
            true => self.failure.lock().clone().map_or(Ok(()), Err),
            false => Ok(()),
        }
    }

    pub fn run(&self, sql: &str, arguments: Arguments, view: Option<&View>) -> Result<Answer> {
        let mut session = self.session.lock();
        let answer = Answer::of(&mut session, sql, arguments, view);
        self.note(&session, answer.as_ref().err());
        answer
    }

    /// An error of the engine fails the transaction, as that of a statement does.
    #[inline]
    pub fn guard<T>(&self, outcome: tarn_mvcc::Result<T>) -> Result<T> {
        outcome.sql().map_err(Error::of).inspect_err(|error| {
            let mut session = self.session.lock();
            session.fail();
            self.note(&session, Some(error));
        })
    }

    fn note(&self, session: &Session, error: Option<&Error>) {
        let mut failure = self.failure.lock();
        let first = failure.take().or_else(|| error.cloned());
        // A rollback to a savepoint ends a failure.
        *failure = first.filter(|_| session.status() == TransactionStatus::Failed);
        self.has_failed.store(failure.is_some(), Ordering::Release);
    }
}

/// A write inside another would wait for it, or would commit again each time that it is retried.
struct Writing;

impl Writing {
    fn start() -> Result<Writing> {
        if IS_WRITING.replace(true) {
            return Err(Error::of(err!(
                ACTIVE_SQL_TRANSACTION,
                "a write or a transaction cannot run inside another"
            )));
        }
        Ok(Writing)
    }
}

impl Drop for Writing {
    fn drop(&mut self) {
        IS_WRITING.set(false);
    }
}
