//! A session: one client's statements, portals and transaction.
//!
//! Each public call is one message of PostgreSQL's protocol. This file has the simple protocol
//! and what all calls share: any error fails the transaction before the caller sees it.

mod auto_parameterize;

mod embedded;
mod extended;
mod login;
mod named;
mod normalize;
mod notifications;
mod perform;

mod timers;
mod transaction;

use crate::portal::Portals;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use tarn_types::Charset;

use compact_str::CompactString;
use foldhash::HashMap;
use tarn_bind::{Signature, Statement};
use tarn_catalog::IntoSql;
use tarn_types::{Error, Result, SqlState};

use self::auto_parameterize::ParameterizedStatements;
pub use self::embedded::{Arguments, Operation, Purpose};
use self::extended::Parsed;
pub use self::login::Password;
use self::normalize::NormalizedQuery;
use self::perform::Output;

use self::timers::Timers;
use self::transaction::{Block, OpenTransaction};
use crate::client::Client;
use crate::cluster::{Connection, NoticeSink, SessionHandle, TransactionStatus, start_of};
use crate::ddl::drop_temporary_schema;
use crate::transaction::Prepared;
use crate::utility::Tag;

const LONG_TEXT_BYTES: usize = 10_000;

/// One client's session in a database. Dropping the session rolls back and frees all its locks.
///
/// A call that returns an error has already failed the transaction, as PostgreSQL would. After an
/// error of [`Severity::Fatal`](crate::Severity::Fatal) the session is of no more use.
pub struct Session {
    connection: Arc<Connection>,
    current: Option<OpenTransaction>,
    statements: HashMap<CompactString, Parsed>,
    /// The statements that an embedding program has run, by their text.
    texts: HashMap<Box<str>, Arc<Prepared>>,
    parameterized: ParameterizedStatements,
    is_in_operation: bool,
    portals: Arc<Portals>,
    timers: Timers,
    phase: Phase,
    /// When the running statement started, or the one before it in the same text ended.
    work_started: SystemTime,
}

/// How far [`Session::execute`] got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The client has been told that the statement is complete, or empty.
    Done,
    /// The row limit was reached, and the portal can go on from there.
    Suspended,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// All that the client asked for has been answered.
    Idle,
    InStatement,
    BetweenStatements,
}

impl Session {
    pub(crate) fn new(connection: Arc<Connection>) -> Session {
        connection.count(|usage| usage.database.sessions += 1);
        Session {
            timers: Timers::new(&connection),
            portals: Portals::of(&connection),
            connection,
            current: None,
            statements: HashMap::default(),
            texts: HashMap::default(),
            parameterized: ParameterizedStatements::default(),
            is_in_operation: false,

            phase: Phase::Idle,
            work_started: SystemTime::now(),
        }
    }

    pub(crate) fn connection(&self) -> &Arc<Connection> {
        &self.connection
    }

    /// Runs any number of statements. They form one transaction, unless they begin or end their own.
    pub fn run(&mut self, sql: &str, client: &mut dyn Client) -> Result<()> {
        self.close_statement("");
        self.close_portal("");
        let outcome = self.run_all(sql, client);
        let outcome = self.conclude(outcome, client);
        self.rest();
        outcome
    }

    fn run_all(&mut self, sql: &str, client: &mut dyn Client) -> Result<()> {
        let mut normalized = NormalizedQuery::of(sql);
        if let Some(normalized) = &normalized
            && let Some(tag) = self.run_parameterized(sql, normalized, client)?
        {
            self.commit_implicit()?;
            return self.complete(sql, tag, client);
        }
        let statements = self.parse_text(sql)?;
        let count = statements.len();
        if count == 0 {
            self.commit_implicit()?;
            return client.empty();
        }
        for (position, statement) in statements.into_iter().enumerate() {
            if position > 0 {
                self.timers.start_statement(&self.connection);
                self.connection.backend.check().sql()?;
            }
            if count > 1 {
                self.current().widen(Block::Implicit);
            }
            let own = sql.get(statement.span.clone()).unwrap_or(sql);
            let tag = self.run_one(statement, normalized.take().filter(|_| count == 1), client)?;
            // The client must not hear that a statement is done while its commit may yet fail.
            if position + 1 == count {
                self.commit_implicit()?;
            }
            self.complete(own, tag, client)?;
        }
        Ok(())
    }

    fn run_one(
        &mut self,
        statement: Statement,
        normalized: Option<NormalizedQuery>,
        client: &mut dyn Client,
    ) -> Result<Tag> {
        let context = self.context_for(&statement)?;
        let prepared = Prepared::new(&context, statement, Signature::default().executed())?;
        normalized
            .into_iter()
            .for_each(|normalized| self.parameterized.learn(normalized, &context));
        let bound = prepared.last_bound();
        let columns = self.columns_of(&bound);
        if let Some(columns) = &columns {
            client.columns(columns)?;
        }
        let columns = columns.as_deref().unwrap_or_default();
        let output = &mut Output { client, context: &context, columns, buffered: None };
        self.perform(&prepared, &bound, Vec::new(), output)
    }

    /// Fails the transaction for an error that the caller raised itself.
    pub fn fail(&mut self) {
        self.abort();
        if self.phase == Phase::Idle {
            self.rest();
        }
    }

    pub fn status(&self) -> TransactionStatus {
        self.current.as_ref().map_or(TransactionStatus::Idle, OpenTransaction::status)
    }

    /// Returns the reported settings that have changed since the last call. The first call returns
    /// them all.
    pub fn changed_settings(&mut self) -> Vec<(&'static str, String)> {
        self.connection.settings.lock().take_changed()
    }

    /// Returns how long the client may now stay silent, and the fatal error to send after that.
    pub fn idle_limit(&self) -> Option<(Duration, Error)> {
        self.timers.idle_limit((self.phase == Phase::Idle).then(|| self.status()))
    }

    pub fn handle(&self) -> SessionHandle {
        SessionHandle {
            backend: self.connection.backend.clone(),
            connection: Arc::downgrade(&self.connection),
        }
    }

    /// Registers `wake`, which another thread calls when it terminates the session.
    pub fn on_terminate(&mut self, wake: Box<dyn Fn() + Send + Sync>) {
        *self.connection.on_terminate.lock() = Some(wake);
    }

    /// Has notices sent as they are raised, and not at the end of their statement.
    pub fn on_notice(&mut self, send: NoticeSink) {
        self.connection.on_notice.get_or_init(|| send);
    }

    /// Returns the notices that have not been sent yet.
    pub fn take_notices(&self) -> Vec<Error> {
        std::mem::take(&mut *self.connection.notices.lock())
    }

    /// Records the two ends of a TCP connection, for the catalogs to show.
    pub fn set_addresses(
        &mut self,
        client: SocketAddr,
        server: Option<SocketAddr>,
        is_encrypted: bool,
    ) {
        let mut activity = self.connection.activity.lock();
        activity.client = Some(client);
        activity.server = server;
        activity.is_encrypted = is_encrypted;
    }

    pub fn client_encoding(&self) -> Charset {
        self.connection.settings.lock().client_encoding()
    }

    /// Starts a statement by parsing a client's text. A time-out or a cancel covers the parsing of
    /// a long text.
    fn parse_text(&mut self, sql: &str) -> Result<Vec<Statement>> {
        if sql.len() > LONG_TEXT_BYTES {
            self.start_statement(&start_of(sql).into())?;
        }
        let statements = tarn_bind::parse_counted(sql, &self.connection.memory);
        let first = statements.as_ref().ok().and_then(|all| all.first());
        self.start_statement(
            &first.map_or_else(|| start_of(sql).into(), |first| first.text.clone()),
        )?;
        statements
    }

    /// Starts a statement's timers and shows it as active, unless it has started already. Parse,
    /// Bind and Execute count as one statement.
    fn start_statement(&mut self, text: &Arc<str>) -> Result<()> {
        let before = std::mem::replace(&mut self.phase, Phase::InStatement);
        if before == Phase::Idle {
            self.connection.backend.forget_cancel();
        }
        let mut activity = self.connection.activity.lock();
        if !activity.query.as_ref().is_some_and(|shown| Arc::ptr_eq(shown, text)) {
            activity.query = Some(text.clone());
        }
        if before != Phase::InStatement {
            let now = SystemTime::now();
            activity.query_started = now;
            self.work_started = now;
            activity.state_changed = now;
            activity.idle = None;
            drop(activity);
            self.timers.start_statement(&self.connection);
        }
        self.connection.backend.check().sql()
    }

    /// Marks the session as idle, waiting for the client.
    fn rest(&mut self) {
        self.phase = Phase::Idle;
        let in_transaction = self.current.as_ref().is_some_and(OpenTransaction::is_running);
        self.timers.rest(&self.connection, in_transaction);
        let mut activity = self.connection.activity.lock();
        activity.idle = Some(self.status());
        activity.state_changed = SystemTime::now();
        if !in_transaction {
            activity.transaction_started = None;
        }
    }

    fn complete(&mut self, sql: &str, tag: Tag, client: &mut dyn Client) -> Result<()> {
        let now = SystemTime::now();
        let took = now.duration_since(std::mem::replace(&mut self.work_started, now));
        self.connection.count_statement(sql, tag.rows(), took.unwrap_or_default());
        self.send_notices(client)?;
        client.complete(&tag.text())
    }

    fn send_notices(&self, client: &mut dyn Client) -> Result<()> {
        self.take_notices().iter().try_for_each(|notice| client.notice(notice))
    }

    /// Fails the transaction, and returns the error as the client should see it.
    fn abort_for(&mut self, error: Error) -> Error {
        self.connection.cluster.0.counters.count_error(&error);
        if error.code == SqlState::DEADLOCK_DETECTED {
            self.connection.count(|usage| usage.database.deadlocks += 1);
        }
        if error.code == SqlState::DISK_FULL {
            self.connection.cluster.engine().note_shortage();
        }
        self.abort();
        self.connection.cluster.name_damage(error)
    }

    /// Makes a call, and fails the transaction if the call returns an error.
    fn attempt<T>(&mut self, call: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        call(self).map_err(|error| self.abort_for(error))
    }

    /// Fails the transaction if `outcome` is an error, and sends the client the notices that led up
    /// to it.
    fn conclude<T>(&mut self, outcome: Result<T>, client: &mut dyn Client) -> Result<T> {
        outcome.map_err(|error| {
            let error = self.abort_for(error);
            // The first error is the one to report. If the client is lost, sending that error fails
            // too.
            let _ = self.send_notices(client);
            error
        })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.rollback();
        let connection = &self.connection;
        if let Some(schema) = connection.catalog.temporary_schema()
            && let Err(error) =
                drop_temporary_schema(&connection.cluster, connection.database(), schema)
        {
            tracing::warn!("temporary tables stay until the next start: {error}");
        }
        connection.unlock_all_for_session();
        connection.listened_channels().iter().for_each(|channel| connection.unlisten(channel));
        connection.hand_in_usage();
        *connection.on_terminate.lock() = None;
        connection.cluster.0.connections.lock().remove(&connection.backend.pid());
    }
}
