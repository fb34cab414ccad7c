//! Connections to a catalog server, which may be restarted at any moment.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures::executor::block_on;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tarn_tls::Settings;
use tarn_types::{Env, Error, Result, SqlState, err};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_postgres::{Client, Config};
use uuid::Uuid;

use super::failure::ServerFailure;
use super::upgrade::{FORMAT, upgrade};
use crate::catalog::records::Mirror;
use crate::catalog::writable;
use crate::error::internal;
use crate::network;

const FAIL_FAST_TIME_MAX: Duration = Duration::from_secs(10);
const WAIT_TIME_MAX: Duration = Duration::from_secs(60);
const CONNECT_TIME_MAX: Duration = Duration::from_secs(3);
const CHECK_INTERVAL: Duration = Duration::from_millis(50);
const IDLE_MAX: usize = 4;

#[derive(Clone, Serialize, Deserialize)]
pub struct ServerAddress {
    pub host: String,
    pub port: u16,
    pub database: String,
    pub user: String,
    pub password: String,
    /// As in libpq. Without a mode, TLS is required of any server that is not on loopback.
    #[serde(default)]
    pub sslmode: Option<String>,
    #[serde(default)]
    pub sslrootcert: Option<String>,
}

#[derive(Clone, Copy)]
pub enum RetryPolicy<'a> {
    /// Gives up as soon as the server cannot be reached.
    FailFast,
    /// Waits for the server to come back, unless the statement is cancelled.
    Wait(&'a dyn Env),
}

pub struct Server {
    address: ServerAddress,
    /// How long this node's transaction may stay idle on the server, and keep other nodes waiting.
    idle_limit: Duration,
    idle: Mutex<Vec<Connection>>,
    /// Whether the last attempt failed only after a long wait.
    is_silent: AtomicBool,
}

pub struct Connection {
    pub client: Client,
    pub content: Content,
    _socket: JoinSet<()>,
}

/// What a server's database holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    Nothing,
    Lake(Uuid),
    ForeignLake(Uuid),
}

impl Server {
    pub fn new(address: ServerAddress, idle_limit: Duration) -> Server {
        Server { address, idle_limit, idle: Mutex::default(), is_silent: false.into() }
    }

    pub fn is_silent(&self) -> bool {
        self.is_silent.load(Relaxed)
    }

    /// Runs `work` on a connection. The work may be done more than once, and may have been done
    /// even if this fails.
    pub fn call<T>(
        &self,
        retry: RetryPolicy,
        work: impl AsyncFn(&mut Connection) -> Result<T, ServerFailure>,
    ) -> Result<T> {
        let deadline = Instant::now()
            + if let RetryPolicy::FailFast = retry { FAIL_FAST_TIME_MAX } else { WAIT_TIME_MAX };
        let attempts = async {
            loop {
                let kept = self.idle.lock().pop();
                let began = Instant::now();
                let was_kept = kept.is_some();
                let attempt =
                    timeout(deadline.saturating_duration_since(began), self.attempt(kept, &work));
                let outcome = attempt
                    .await
                    .unwrap_or(Err(ServerFailure::Unreachable("it does not answer".into())));
                let is_unreachable = matches!(outcome, Err(ServerFailure::Unreachable(_)));
                self.is_silent
                    .store(is_unreachable && began.elapsed() >= CONNECT_TIME_MAX, Relaxed);
                match outcome {
                    Ok(result) => return Ok(result),
                    Err(ServerFailure::Final(error)) => return Err(error),
                    Err(ServerFailure::Raced) => {}
                    Err(ServerFailure::Unreachable(cause)) => {
                        self.idle.lock().clear();
                        let may_wait = was_kept || matches!(retry, RetryPolicy::Wait(_));
                        if !may_wait || Instant::now() + 4 * CHECK_INTERVAL > deadline {
                            return Err(self.unreachable(&cause));
                        }
                        sleep(if was_kept { Duration::ZERO } else { 2 * CHECK_INTERVAL }).await;
                    }
                }
            }
        };
        let attempts = network::within(network::runtime()?, attempts);
        match retry {
            RetryPolicy::FailFast => block_on(attempts),
            RetryPolicy::Wait(env) => network::wait(env, attempts),
        }
    }

    async fn attempt<T>(
        &self,
        kept: Option<Connection>,
        work: &impl AsyncFn(&mut Connection) -> Result<T, ServerFailure>,
    ) -> Result<T, ServerFailure> {
        let mut connection = match kept {
            Some(connection) => connection,
            None => self.connect().await?,
        };
        let result = work(&mut connection).await?;
        let mut idle = self.idle.lock();
        if connection.content != Content::Nothing && idle.len() < IDLE_MAX {
            idle.push(connection);
        }
        Ok(result)
    }

    async fn connect(&self) -> Result<Connection, ServerFailure> {
        let ServerAddress { host, port, database, user, password, sslmode, sslrootcert } =
            &self.address;
        let mut config = Config::new();
        config.host(host).port(*port).dbname(database).user(user).password(password);
        config.application_name("tarn").connect_timeout(CONNECT_TIME_MAX);
        let mode = sslmode.as_deref().map(str::parse).transpose()?;
        let tls = Settings { mode, root_certificates: sslrootcert.as_ref().map(Into::into) };
        let connector = tls.connector(&mut config)?;
        let (mut client, socket) = config.connect(connector).await?;
        let mut tasks = JoinSet::new();
        tasks.spawn(async { _ = socket.await });
        let settings = format!(
            "SET idle_in_transaction_session_timeout = {}; SET default_transaction_isolation = 'read committed';
             SET DateStyle = ISO; SET IntervalStyle = postgres; SET TimeZone = UTC; SET extra_float_digits = 1; SET bytea_output = hex;
             SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'",
            self.idle_limit.as_millis()
        );
        client.batch_execute(&settings).await?;
        let content = find_lake(&client).await?;
        if let Content::Lake(_) = content {
            upgrade(&mut client).await?;
        }
        Ok(Connection { content, client, _socket: tasks })
    }

    pub fn unreachable(&self, cause: &str) -> Error {
        let ServerAddress { host, port, .. } = &self.address;
        err!(CONNECTION_FAILURE, "could not reach the catalog server at {host}:{port}: {cause}")
    }
}

/// Looks for a lake along the search path, and then in all schemas. The lake's schema becomes the
/// search path.
pub async fn find_lake(client: &Client) -> Result<Content, ServerFailure> {
    let candidates =
        "SELECT relnamespace::regnamespace::text, pg_table_is_visible(oid) FROM pg_class
        WHERE relname = 'ducklake_metadata' AND relkind = 'r' ORDER BY 2 DESC";
    let found = client.query(candidates, &[]).await?;
    let Some(first) = found.first() else { return Ok(Content::Nothing) };
    if found.len() > 1 && !first.try_get::<_, bool>(1)? {
        let error = err!(AMBIGUOUS_ALIAS, "the catalog server's database has several lakes");
        return Err(error
            .with_hint("Choose one with the search_path of the role that connects.")
            .into());
    }
    let choose =
        "SELECT set_config('search_path', $1, false), to_regclass($1 || '.tarn_lake') IS NOT NULL";
    let is_tarns: bool =
        client.query_one(choose, &[&first.try_get::<_, &str>(0)?]).await?.try_get(1)?;
    let identify = match is_tarns {
        true => "SELECT id, format FROM tarn_lake",
        false => "SELECT schema_uuid::text, 0 FROM ducklake_schema ORDER BY schema_id LIMIT 1",
    };
    let row = client.query_one(identify, &[]).await?;
    if row.try_get::<_, i32>(1)? > FORMAT {
        return Err(Error::new(
            SqlState::FEATURE_NOT_SUPPORTED,
            "a later version of Tarn made this lake",
        )
        .into());
    }
    let id = row.try_get::<_, &str>(0)?.parse().map_err(internal)?;
    Ok(if is_tarns { Content::Lake(id) } else { Content::ForeignLake(id) })
}

impl Connection {
    /// Fails unless the server has the lake that a node has mirrored so far.
    pub fn require_lake_of(&self, mirror: Option<Mirror>) -> Result<()> {
        match (mirror, self.content) {
            (None, _) => Ok(()),
            (Some(mirror), Content::Lake(id) | Content::ForeignLake(id)) if id == mirror.lake => {
                Ok(())
            }
            _ => Err(err!(
                OBJECT_NOT_IN_PREREQUISITE_STATE,
                "the catalog server does not have this database's lake"
            )
            .with_hint("Define a connection to another lake in a new database.")),
        }
    }

    /// Returns the client, if the lake is one that Tarn may write.
    pub fn writable(&mut self) -> Result<&mut Client> {
        match self.content {
            Content::Lake(_) => Ok(&mut self.client),
            Content::ForeignLake(_) => Err(writable::read_only()),
            Content::Nothing => Err(no_lake()),
        }
    }
}

pub fn no_lake() -> Error {
    err!(OBJECT_NOT_IN_PREREQUISITE_STATE, "the catalog server has no lake yet")
        .with_hint("Call metastore.init().")
}
