//! Plays one scenario, in a database of its own.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::reply::{Reply, Variables};
use super::script::{Action, Scenario, Step, Wait};
use crate::support::server::WAIT_MAX;
use crate::support::wire::{Message, Wire};

const POLL_INTERVAL: Duration = Duration::from_millis(1);
/// The head start of a background statement that neither sleeps nor waits for a lock.
const HEAD_START: Duration = Duration::from_millis(300);

#[derive(Clone, Copy)]
pub enum Protocol {
    Simple,
    Extended,
}

pub struct ServerLogin {
    pub address: SocketAddr,
    pub user: String,
    pub database: String,
}

impl ServerLogin {
    fn connect(&self, database: &str) -> Result<Connection, String> {
        let wire = Wire::connect(self.address, &self.user, database)?;
        Ok(Connection { wire, reply: Reply::default(), left_running: None })
    }
}

/// An error starts with the number of the line that failed.
pub fn play(scenario: &Scenario, target: &ServerLogin, protocol: Protocol) -> Result<(), String> {
    let failure = |line, problem| format!("{line}: {}\n  {problem}", scenario.title);
    let mut player = Player::new(target, protocol).map_err(|problem| failure(1, problem))?;
    if let Some((name, value)) = &scenario.variable {
        player.variables.set(name, value);
    }
    let mut steps = scenario.steps.iter();
    let played =
        steps.try_for_each(|step| player.step(step).map_err(|why| failure(step.line, why)));
    let last_line = scenario.steps.last().map_or(1, |step| step.line);
    played.and(player.finish().map_err(|problem| failure(last_line, problem)))
}

struct Player<'a> {
    target: &'a ServerLogin,
    protocol: Protocol,
    database: String,
    scratch: TempDir,
    variables: Variables,
    connections: BTreeMap<String, Connection>,
    /// Asks who is waiting, from outside the scenario's database.
    observer: Connection,
}

impl<'a> Player<'a> {
    fn new(target: &'a ServerLogin, protocol: Protocol) -> Result<Self, String> {
        let database = format!("scenario_{:012x}", fastrand::u64(..1 << 48));
        let mut observer = target.connect(&target.database)?;
        observer.ask(&format!("CREATE DATABASE {database}"))?;
        let scratch = TempDir::new().unwrap();
        share(scratch.path());
        let mut variables = Variables::default();
        variables.set("database", &database);
        variables.set("scratch", scratch.path().to_str().unwrap());
        let connections = BTreeMap::new();
        Ok(Self { target, protocol, database, scratch, variables, connections, observer })
    }

    fn step(&mut self, step: &Step) -> Result<(), String> {
        match &step.action {
            Action::Send { who, sql, wait } => {
                self.confirm_blocked()?;
                if !self.connections.contains_key(who) {
                    self.connections.insert(who.clone(), self.target.connect(&self.database)?);
                }
                let sql = self.variables.expand(sql)?;
                let protocol = self.protocol;
                let connection = self.idle(who)?;
                connection.send(&sql, protocol);
                connection.left_running = Some(*wait);
                match wait {
                    Wait::Reply => self.collect(who, step)?,
                    Wait::Blocks => self.confirm_blocked()?,
                    Wait::Background => self.give_head_start(who)?,
                }
            }
            Action::Resume(who) => self.collect(who, step)?,
            Action::Disconnect(who) => {
                self.confirm_blocked()?;
                self.idle(who)?.disconnect()?;
                self.connections.remove(who);
            }
            Action::StayOutside(who) => {
                let connection = self.target.connect(&self.target.database)?;
                if self.connections.insert(who.clone(), connection).is_some() {
                    return Err(format!("{who} is already connected"));
                }
            }
            Action::Sleep(seconds) => std::thread::sleep(Duration::from_secs_f64(*seconds)),
            Action::MakeFolder(name) => {
                let folder = self.scratch.path().join(name);
                fs::create_dir(&folder).map_err(|error| error.to_string())?;
                share(&folder);
            }
        }
        Ok(())
    }

    fn idle(&mut self, who: &str) -> Result<&mut Connection, String> {
        let connection =
            self.connections.get_mut(who).filter(|connection| connection.left_running.is_none());
        connection.ok_or_else(|| format!("{who} is not connected, or must resume first"))
    }

    fn collect(&mut self, who: &str, step: &Step) -> Result<(), String> {
        let connection =
            self.connections.get_mut(who).filter(|connection| connection.left_running.is_some());
        let connection = connection.ok_or_else(|| format!("{who} has no statement to resume"))?;
        connection.left_running = None;
        connection.await_reply()?.check(&step.expectations, &mut self.variables)
    }

    /// Waits until the server says of each statement marked `blocks` that it does.
    fn confirm_blocked(&mut self) -> Result<(), String> {
        let pids = Vec::from_iter(
            self.connections.values().map(|connection| connection.wire.pid().to_string()),
        );
        let blocked = self
            .connections
            .iter_mut()
            .filter(|(_, connection)| connection.left_running == Some(Wait::Blocks));
        for (who, connection) in blocked {
            let pid = connection.wire.pid();
            let pids = pids.join(",");
            let question =
                format!("SELECT 1 WHERE pg_isolation_test_session_is_blocked({pid}, '{{{pids}}}')");
            if !connection.watch(&mut self.observer, &question, WAIT_MAX)? {
                let reply = &connection.reply;
                let got = if reply.is_complete { reply.to_string() } else { "no reply".into() };
                return Err(format!("expected\n    {who} blocks\n  got\n    {got}"));
            }
        }
        Ok(())
    }

    fn give_head_start(&mut self, who: &str) -> Result<(), String> {
        let connection = self.connections.get_mut(who).unwrap();
        let question = format!(
            "SELECT 1 FROM pg_stat_activity WHERE pid = {} AND wait_event_type IN ('Timeout', 'Lock')",
            connection.wire.pid()
        );
        connection.watch(&mut self.observer, &question, HEAD_START).map(drop)
    }

    fn finish(mut self) -> Result<(), String> {
        let forgotten =
            self.connections.iter().find(|(_, connection)| connection.left_running.is_some());
        let outcome = forgotten.map_or(Ok(()), |(who, _)| Err(format!("{who} never resumes")));
        // A clean goodbye spares DROP DATABASE its wait for the sessions to end.
        let mut finished =
            self.connections.values_mut().filter(|connection| connection.reply.is_complete);
        let left = finished.try_for_each(Connection::disconnect);
        let dropped = self.observer.ask(&format!("DROP DATABASE {} WITH (FORCE)", self.database));
        // Cleaning up after the drop takes a commit, which must not fall into the next scenario.
        let cleaned = dropped.and_then(|_| self.observer.ask("VACUUM"));
        outcome.and(left).and(cleaned.map(drop))
    }
}

/// Opens a folder to a server that runs as another user.
fn share(folder: &Path) {
    fs::set_permissions(folder, Permissions::from_mode(0o1777)).unwrap();
}

struct Connection {
    wire: Wire,
    /// What has arrived of the reply to the last statement.
    reply: Reply,
    /// Set from sending a statement until its reply is collected.
    left_running: Option<Wait>,
}

impl Connection {
    fn send(&mut self, sql: &str, protocol: Protocol) {
        self.reply = Reply::default();
        match protocol {
            Protocol::Simple => self.wire.query(sql),
            Protocol::Extended => {
                self.wire.parse(sql).bind(&[]).send('D', b"P\0").execute(0).sync()
            }
        };
    }

    /// Reads the reply for at most about `limit`, and returns whether it is complete.
    fn poll(&mut self, limit: Duration) -> bool {
        let deadline = Instant::now() + limit;
        while !self.reply.is_complete && Instant::now() < deadline {
            if let Some(message) = self.wire.receive_within(limit) {
                self.reply.record(message);
            }
        }
        self.reply.is_complete
    }

    fn await_reply(&mut self) -> Result<&Reply, String> {
        if self.poll(WAIT_MAX) { Ok(&self.reply) } else { Err(format!("no reply in {WAIT_MAX:?}")) }
    }

    /// Runs a statement of the runner's own, and returns whether it gave a row.
    fn ask(&mut self, sql: &str) -> Result<bool, String> {
        self.send(sql, Protocol::Simple);
        let outcome = self.await_reply().and_then(|reply| {
            reply.check(&[], &mut Variables::default()).map(|()| reply.has_rows())
        });
        outcome.map_err(|problem| format!("{sql}: {problem}"))
    }

    /// Returns whether `question` gives a row before the reply is complete or `limit` passes.
    fn watch(
        &mut self,
        observer: &mut Self,
        question: &str,
        limit: Duration,
    ) -> Result<bool, String> {
        let deadline = Instant::now() + limit;
        while !observer.ask(question)? {
            if self.poll(POLL_INTERVAL) || Instant::now() > deadline {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Returns once the server has ended the session, and so freed its locks.
    fn disconnect(&mut self) -> Result<(), String> {
        self.wire.send('X', b"");
        while self.wire.receive_within(WAIT_MAX).ok_or("the session does not end")?
            != Message::Closed
        {}
        Ok(())
    }
}
