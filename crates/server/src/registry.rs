//! The open connections: for their limit, for cancel requests and for stopping.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tarn_sql::SessionHandle;
use tarn_types::{Error, Result};

use crate::fatal;
use crate::net::transport::Transport;
use crate::protocol::CancelKey;

/// The setting `max_connections` shows this number.
const SESSIONS_MAX: usize = 500;
/// So many of the sessions are kept for superusers. `superuser_reserved_connections` shows this
/// number.
const SESSIONS_RESERVED: usize = 3;
/// Leaves room for clients that are still starting up, so a full server takes cancel requests.
const CONNECTIONS_MAX: usize = SESSIONS_MAX + 100;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct ConnectionId(u64);

#[derive(Default)]
pub struct Registry {
    connections: Mutex<Connections>,
    stopping: Condvar,
}

/// A connection is in one of the two maps.
#[derive(Default)]
struct Connections {
    starting: HashMap<ConnectionId, Arc<Transport>>,
    sessions: HashMap<ConnectionId, (CancelKey, SessionHandle, Arc<Transport>)>,
    last_id: ConnectionId,
    is_stopping: bool,
}

/// A connection's entry in the registry, which is removed on drop.
pub struct Registration<'a> {
    pub registry: &'a Registry,
    id: ConnectionId,
}

impl Registry {
    pub fn enter(&self, stream: &Arc<Transport>) -> Result<Registration<'_>> {
        let mut connections = self.connections.lock();
        connections.check_running()?;
        if connections.starting.len() + connections.sessions.len() >= CONNECTIONS_MAX {
            connections.evict_starting();
        }
        connections.last_id.0 += 1;
        let id = connections.last_id;
        connections.starting.insert(id, stream.clone());
        Ok(Registration { registry: self, id })
    }

    /// Cancels a session's statement. A wrong key does nothing, and is not reported.
    pub fn cancel(&self, key: CancelKey) {
        if let Some((_, session, _)) =
            self.connections.lock().sessions.values().find(|(own, ..)| *own == key)
        {
            session.cancel();
        }
    }

    /// Admits no one from now on, and tells every connection to end.
    pub fn stop(&self) {
        let mut connections = self.connections.lock();
        connections.is_stopping = true;
        connections.starting.values().for_each(|stream| stream.wake_reader());
        connections.sessions.values().for_each(|(_, session, _)| session.terminate());
        self.stopping.notify_all();
    }

    /// Waits until the registry is stopping or the time is up, and returns whether it is stopping.
    pub fn wait_for_stop(&self, timeout: Duration) -> bool {
        let mut connections = self.connections.lock();
        self.stopping.wait_while_for(
            &mut connections,
            |connections| !connections.is_stopping,
            timeout,
        );
        connections.is_stopping
    }

    /// Ends the sessions that have long been busy for a client that has hung up.
    pub fn end_abandoned(&self, after: Duration) {
        let sessions: Vec<_> = self.connections.lock().sessions.values().cloned().collect();
        for (_, session, stream) in sessions {
            if session.busy_for().is_some_and(|busy| busy >= after) && stream.has_hung_up() {
                session.terminate();
            }
        }
    }
}

impl Connections {
    fn check_running(&self) -> Result<()> {
        if self.is_stopping {
            return Err(fatal!(CANNOT_CONNECT_NOW, "the database system is shutting down"));
        }
        Ok(())
    }

    /// Ends the oldest unfinished login of the host that has the most. Refusing the newcomer
    /// instead would let clients that never log in keep everybody out.
    fn evict_starting(&mut self) {
        let mut counts = HashMap::<_, usize>::new();
        for stream in self.starting.values() {
            *counts.entry(stream.client_host()).or_default() += 1;
        }
        let ranked =
            self.starting.iter().map(|(id, stream)| (Reverse(counts[&stream.client_host()]), *id));
        if let Some(stream) = ranked.min().and_then(|(_, id)| self.starting.remove(&id)) {
            stream.wake_reader();
        }
    }
}

impl Registration<'_> {
    /// Records the connection's session, if there is room for one more.
    pub fn admit(&self, session: SessionHandle, is_superuser: bool) -> Result<CancelKey> {
        let secret = getrandom::u32()
            .map_err(|error| Error::internal(format!("could not make a cancel key: {error}")))?;
        let key = CancelKey { pid: session.pid(), secret: secret.cast_signed() };
        let mut connections = self.registry.connections.lock();
        connections.check_running()?;
        let too_many = || fatal!(TOO_MANY_CONNECTIONS, "sorry, too many clients already");
        if connections.sessions.len() >= SESSIONS_MAX {
            return Err(too_many());
        }
        if connections.sessions.len() >= SESSIONS_MAX - SESSIONS_RESERVED && !is_superuser {
            return Err(fatal!(
                TOO_MANY_CONNECTIONS,
                "remaining connection slots are reserved for roles with the SUPERUSER attribute"
            ));
        }
        let stream = connections.starting.remove(&self.id).ok_or_else(too_many)?;
        connections.sessions.insert(self.id, (key, session, stream));
        Ok(key)
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        let mut connections = self.registry.connections.lock();
        connections.starting.remove(&self.id);
        connections.sessions.remove(&self.id);
    }
}
