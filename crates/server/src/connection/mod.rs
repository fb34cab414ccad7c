//! One connection, from its first packet to its last: `startup`, then `auth`, and then the message
//! loop, all over the buffers of `socket`.

mod auth;
mod client;
mod socket;
mod startup;

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tarn_sql::Charset;

use parking_lot::{Mutex, MutexGuard};
use tarn_sql::{Cluster, Progress, Session, TransactionStatus};
use tarn_types::{Error, Result, Severity, SqlState, bail};

use self::client::{SocketClient, send_notices};
use self::socket::{Socket, Wait};
use self::startup::Request;
use crate::fatal;
use crate::net::doorbell::Doorbell;
use crate::net::transport::Transport;
use crate::options::Options;
use crate::protocol::RETAINED_BYTES_MAX;
use crate::protocol::backend::EmptyMessage;
use crate::protocol::frontend::{Message, StatementOrPortal, tag};
use crate::registry::Registration;

const LOGGED_BYTES_MAX: usize = 2000;

/// Serves a client until one side ends the connection.
pub fn serve(
    cluster: &Cluster,
    options: &Options,
    registration: Registration,
    peer: Arc<Transport>,
) {
    // This fails only if the client has gone already.
    let Ok(socket) = Socket::new(peer.clone()) else { return };
    let shared = Arc::new(Mutex::new(socket));
    #[cfg(target_os = "linux")]
    if let Err(error) = crate::scheduling::time_slice::shorten() {
        tracing::debug!("could not shorten the time slice: {error}");
    }

    // The session lives inside this closure. However that ends, the transaction is rolled back
    // and its locks are free before the client hears of it.
    let converse = AssertUnwindSafe(|| {
        let mut socket = shared.lock();
        let timeout = fatal!(QUERY_CANCELED, "canceling authentication due to timeout");
        let wait = Wait::Until(Instant::now() + options.login_timeout, &timeout);
        let login = match startup::read_request(&mut socket, options.tls.as_ref(), wait)? {
            Request::Login(login) => login,
            Request::Cancel(key) => {
                registration.registry.cancel(key);
                return Ok(());
            }
        };
        if options.tls.is_some() && !socket.is_encrypted() && !peer.is_local() {
            bail!(INVALID_AUTHORIZATION_SPECIFICATION, "a client on another machine must use TLS");
        }
        auth::authenticate(
            &mut socket,
            &login.user,
            cluster.password_of(&login.user)?,
            &peer,
            wait,
        )?;
        // libpq takes an earlier error as a reason to try again without TLS.
        socket.output.authentication_ok();
        let mut session = cluster.connect(&login.user, &login.database, &login.settings)?;
        if let Some(address) = peer.client_address() {
            let server = peer.tcp().and_then(|tcp| tcp.local_addr().ok());
            session.set_addresses(address, server, socket.is_encrypted());
        }
        let transport = peer.clone();
        session.on_terminate(Box::new(move || transport.wake_reader()));
        let key = registration.admit(session.handle(), cluster.is_superuser(&login.user)?)?;
        socket.session = Some(session.handle());
        socket.output.cancel_key(key);
        session.on_notice(send_notices(&shared));
        Connection { socket, session, text: String::new(), bell: None }.run(options.slow_statement)
    });
    let reason = match panic::catch_unwind(converse) {
        Ok(outcome) => outcome.err(),
        Err(_) => Some(
            Error::internal("terminating connection because of a bug in Tarn")
                .with_detail("Its transaction was rolled back. The server's log has the details."),
        ),
    };
    drop(registration);

    match &reason {
        Some(error) if error.code == SqlState::CONNECTION_FAILURE => {
            tracing::debug!(%peer, "{error}");
        }
        Some(error) => {
            // The reason is quoted as a field, so a client cannot forge a log line with a name that
            // it sends.
            tracing::info!(%peer, code = error.code.code(), reason = error.message, "connection ended");
        }
        None => {}
    }
    shared.lock().close(reason.map(|error| error.with_severity(Severity::Fatal)).as_ref());
}

/// Turns a client away without reading from it.
pub fn refuse(transport: Arc<Transport>, reason: &Error) {
    if let Ok(mut socket) = Socket::new(transport) {
        socket.close(Some(reason));
    }
}

struct Connection<'a> {
    /// Unlocked only while a statement runs, whose notices are sent as they are raised.
    socket: MutexGuard<'a, Socket>,
    session: Session,
    /// A copy of the running query or portal name, since COPY reads on into the input buffer.
    text: String,
    /// Rung by a notification. Only a session that has listened has one.
    bell: Option<Doorbell>,
}

impl Connection<'_> {
    /// Answers messages until the client says goodbye or an error is fatal.
    fn run(&mut self, slow: Duration) -> Result<()> {
        self.ready_for_query()?;
        // After an error in the extended protocol, everything up to the next Sync is dropped.
        let mut is_skipping = false;
        loop {
            let limit = self.session.idle_limit();
            let wait = match &limit {
                Some((duration, error)) => Wait::Until(Instant::now() + *duration, error),
                None => Wait::Indefinitely,
            };
            let charset = self.session.client_encoding();
            self.socket.output.charset = Some(charset);
            if self.session.awaits_notifications() {
                self.listen(wait)?;
            }
            let (tag, body) = self.socket.read_message(wait)?;
            match tag {
                tag::TERMINATE => return Ok(()),
                tag::SYNC => is_skipping = false,
                _ if is_skipping => continue,
                _ => {}
            }
            let start = Instant::now();
            let outcome = match Message::decode(tag, body) {
                Ok(message) => prepare(&mut self.session, message, charset, &mut self.text),
                Err(error) => {
                    self.session.fail();
                    Err(error)
                }
            };
            let ends_exchange = matches!(tag, tag::QUERY | tag::SYNC | tag::FUNCTION_CALL);
            let outcome = outcome.and_then(|action| self.perform(action));
            if start.elapsed() >= slow {
                self.log_slow(start.elapsed());
            }
            match outcome {
                Ok(()) => {}
                Err(error) if error.severity == Severity::Fatal => return Err(error),
                Err(error) => {
                    self.log_failure(&error);
                    self.queue_notices();
                    self.socket.output.error(&error);
                    is_skipping = !ends_exchange;
                }
            }
            if ends_exchange {
                self.ready_for_query()?;
            } else if is_skipping {
                // A Flush that the client has sent would now be dropped.
                self.socket.flush(Wait::Indefinitely)?;
            } else {
                self.socket.flush_if_full(Wait::Indefinitely)?;
            }
        }
    }

    /// Passes notifications on until the client sends a message.
    #[cold]
    fn listen(&mut self, wait: Wait) -> Result<()> {
        let bell = match self.bell.take() {
            Some(bell) => bell,
            None => {
                let (bell, ring) = Doorbell::new().map_err(|error| {
                    fatal!(INSUFFICIENT_RESOURCES, "could not wait for notifications: {error}")
                })?;
                self.session.on_notification(Box::new(ring));
                bell
            }
        };
        loop {
            if self.queue_notifications()? {
                self.socket.flush(Wait::Indefinitely)?;
            }
            if self.socket.await_message(&bell, wait)? {
                self.bell = Some(bell);
                return Ok(());
            }
        }
    }

    /// Returns whether there were any.
    fn queue_notifications(&mut self) -> Result<bool> {
        let mut has_any = false;
        while let Some(notification) = self.session.next_notification(Duration::ZERO)? {
            self.socket.output.notification(&notification);
            self.socket.flush_if_full(Wait::Indefinitely)?;
            has_any = true;
        }
        Ok(has_any)
    }

    /// Passes on the notices that were raised while the socket was in use, as by a commit at Sync.
    fn queue_notices(&mut self) {
        self.session.take_notices().iter().for_each(|notice| self.socket.output.error(notice));
    }

    fn log_slow(&self, took: Duration) {
        let session = self.session.handle();
        let (statement, _) = session.statement().unwrap_or_default();

        tracing::warn!(
            pid = session.pid(),
            duration_ms = took.as_millis() as u64,
            statement = clipped(&statement),
            "slow statement"
        );
    }

    /// The detail is left out, since it quotes rows.
    fn log_failure(&self, error: &Error) {
        let session = self.session.handle();
        let (statement, has_secrets) = session.statement().unwrap_or_default();
        tracing::warn!(
            pid = session.pid(),
            code = error.code.code(),
            reason = (!has_secrets).then(|| clipped(&error.message)),
            statement = clipped(&statement),
            "failed statement"
        );
    }

    fn perform(&mut self, action: Action) -> Result<()> {
        let Self { socket, session, text, .. } = self;
        let client = &mut SocketClient(MutexGuard::mutex(socket));
        match action {
            Action::Run => MutexGuard::unlocked(socket, || session.run(text, client))?,
            Action::Execute { max_rows } => {
                let progress =
                    MutexGuard::unlocked(socket, || session.execute(text, max_rows, client))?;
                if progress == Progress::Suspended {
                    socket.output.empty_message(EmptyMessage::PortalSuspended);
                }
            }
            Action::DescribeStatement => {
                let (parameters, columns) = session.describe_statement(text)?;
                socket.output.parameter_description(&parameters);
                socket.output.row_description(columns.as_deref());
            }
            Action::DescribePortal => {
                socket.output.row_description(session.describe_portal(text)?.as_deref());
            }
            Action::Confirm(message) => socket.output.empty_message(message),
            Action::Flush => socket.flush(Wait::Indefinitely)?,
            Action::Nothing => {}
        }
        Ok(())
    }

    fn ready_for_query(&mut self) -> Result<()> {
        self.text.clear();
        self.text.shrink_to(RETAINED_BYTES_MAX);
        self.queue_notices();
        for (name, value) in self.session.changed_settings() {
            self.socket.output.parameter_status(name, &value);
        }
        let status = self.session.status();
        if status == TransactionStatus::Idle {
            self.queue_notifications()?;
            self.socket.follow_client_core();
        }
        self.socket.output.ready_for_query(status);
        self.socket.flush(Wait::Indefinitely)
    }
}

/// The part of a message's work that needs the socket, and so cannot borrow from its input.
enum Action {
    Run,
    Execute { max_rows: u64 },
    DescribeStatement,
    DescribePortal,
    Confirm(EmptyMessage),
    Flush,
    Nothing,
}

/// Does what can be done with a message in place, and leaves in `text` what the rest needs.
fn prepare(
    session: &mut Session,
    message: Message,
    charset: Charset,
    text: &mut String,
) -> Result<Action> {
    let mut keep = |subject: &str, action| {
        subject.clone_into(text);
        action
    };
    Ok(match message {
        Message::Query(sql) => {
            keep(&charset.decode(sql).inspect_err(|_| session.fail())?, Action::Run)
        }
        Message::Execute { portal, max_rows } => keep(portal, Action::Execute { max_rows }),
        Message::Describe(StatementOrPortal::Statement(name)) => {
            keep(name, Action::DescribeStatement)
        }
        Message::Describe(StatementOrPortal::Portal(name)) => keep(name, Action::DescribePortal),
        Message::Parse { statement, sql, parameter_oids } => {
            let sql = charset.decode(sql).inspect_err(|_| session.fail())?;
            session.parse(statement, &sql, &parameter_oids)?;
            Action::Confirm(EmptyMessage::ParseComplete)
        }
        Message::Bind { portal, statement, parameter_formats, parameters, result_formats } => {
            session.bind(portal, statement, &parameter_formats, &parameters, &result_formats)?;
            Action::Confirm(EmptyMessage::BindComplete)
        }
        Message::Close(target) => {
            match target {
                StatementOrPortal::Statement(name) => session.close_statement(name),
                StatementOrPortal::Portal(name) => session.close_portal(name),
            }
            Action::Confirm(EmptyMessage::CloseComplete)
        }
        Message::Sync => {
            session.sync()?;
            Action::Nothing
        }
        Message::Flush => Action::Flush,
        // The rest of a COPY that has failed.
        Message::CopyData(_) | Message::CopyDone | Message::CopyFail(_) => Action::Nothing,
    })
}

fn clipped(text: &str) -> &str {
    &text[..text.floor_char_boundary(LOGGED_BYTES_MAX)]
}
