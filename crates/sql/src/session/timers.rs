//! A session's time-outs. While none is set, the timers never read the clock.

use std::time::{Duration, Instant};

use tarn_catalog::convert;
use tarn_mvcc::Interrupt;
use tarn_types::{Error, Severity, err};

use crate::cluster::{Connection, TransactionStatus};

#[derive(Default)]
pub(super) struct Timers {
    /// The version of the settings from which the limits were copied.
    version: Option<u64>,
    statement: Option<Duration>,
    transaction: Option<Duration>,
    idle_in_transaction: Option<Duration>,
    idle_session: Option<Duration>,
    transaction_ends: Option<Instant>,
}

impl Timers {
    pub fn new(connection: &Connection) -> Timers {
        let mut timers = Timers::default();
        timers.refresh(connection);
        timers
    }

    pub fn start_statement(&mut self, connection: &Connection) {
        self.refresh(connection);
        let statement = self
            .statement
            .map(|statement| (Instant::now() + statement, Interrupt::StatementTimeout));
        let deadlines = self.transaction_deadline(true).into_iter().chain(statement);
        connection.backend.set_deadline(deadlines.min_by_key(|(at, _)| *at));
    }

    pub fn rest(&mut self, connection: &Connection, in_transaction: bool) {
        self.refresh(connection);
        connection.backend.set_deadline(self.transaction_deadline(in_transaction));
    }

    pub fn end_transaction(&mut self) {
        self.transaction_ends = None;
    }

    /// Returns how long the client may stay silent, and the error to send after that. `idle` is
    /// `None` while the client is in the middle of a pipeline.
    pub fn idle_limit(&self, idle: Option<TransactionStatus>) -> Option<(Duration, Error)> {
        let own = match idle {
            None => None,
            Some(TransactionStatus::Idle) => self.idle_session.map(|limit| {
                let cause = "idle-session timeout";
                (limit, err!(IDLE_SESSION_TIMEOUT, "terminating connection due to {cause}"))
            }),
            Some(_) => self.idle_in_transaction.map(|limit| {
                let message = "terminating connection due to idle-in-transaction timeout";
                (limit, err!(IDLE_IN_TRANSACTION_SESSION_TIMEOUT, "{message}"))
            }),
        };
        let transaction = self.transaction_ends.map(|at| {
            let left = at.saturating_duration_since(Instant::now());
            (left, convert(Interrupt::TransactionTimeout.into()))
        });
        let (limit, error) = transaction.into_iter().chain(own).min_by_key(|(limit, _)| *limit)?;
        Some((limit, error.with_severity(Severity::Fatal)))
    }

    /// As in PostgreSQL, a limit that is set inside a transaction counts from the moment it is set.
    fn transaction_deadline(&mut self, in_transaction: bool) -> Option<(Instant, Interrupt)> {
        let limit = self.transaction.filter(|_| in_transaction);
        self.transaction_ends =
            limit.map(|limit| self.transaction_ends.unwrap_or_else(|| Instant::now() + limit));
        self.transaction_ends.map(|at| (at, Interrupt::TransactionTimeout))
    }

    fn refresh(&mut self, connection: &Connection) {
        let settings = connection.settings.lock();
        if self.version.replace(settings.version()) == Some(settings.version()) {
            return;
        }
        self.statement = settings.statement_timeout();
        self.transaction = settings.transaction_timeout();
        self.idle_in_transaction = settings.idle_in_transaction_session_timeout();
        self.idle_session = settings.idle_session_timeout();
        connection.backend.set_scratch_limit(settings.temp_file_limit_bytes());
        drop(settings);
        connection.follow_lock_timeouts();
    }
}
