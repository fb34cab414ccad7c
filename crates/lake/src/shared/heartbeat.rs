//! The thread that keeps a database in touch with its catalog server.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::Duration;

use tarn_catalog::IntoSql;
use tarn_mvcc::{Change, Engine, SpaceId};
use tarn_sql::lake::{Host, WeakCluster};
use tarn_types::{Result, SqlState};

use super::link::{Link, key};
use super::server::RetryPolicy;

const HEARTBEAT_MAX: Duration = Duration::from_secs(1);

impl Link {
    pub fn start(self: &Arc<Self>, cluster: WeakCluster, engine: Weak<Engine>) {
        let (running, stopped) = mpsc::channel();
        let link = Arc::downgrade(self);
        let interval = (self.lease.duration / 4).min(HEARTBEAT_MAX);
        let beat = move || {
            let mut is_last = false;
            while !is_last {
                is_last = stopped.recv_timeout(interval) != Err(RecvTimeoutError::Timeout);
                let Some(link) =
                    link.upgrade().filter(|link| !(is_last && link.server.is_silent()))
                else {
                    return;
                };
                let Some(host) = cluster.begin(&link.database) else { return };
                match host.and_then(|host| {
                    if is_last { link.follow_names(&host) } else { link.beat(&host) }
                }) {
                    Err(error) if error.code == SqlState::INVALID_CATALOG_NAME => {
                        let Some(engine) = engine.upgrade() else { return };
                        match link.retire(&engine) {
                            Ok(()) => return link.give_up_lease(),
                            Err(error) => link.log_once("a dropped database", Some(error)),
                        }
                    }
                    outcome => link.log_once("heartbeat", outcome.err()),
                }
            }
        };
        match std::thread::Builder::new().name("heartbeat".into()).spawn(beat) {
            Ok(thread) => *self.heartbeat.lock() = Some((running, thread)),
            Err(cause) => tracing::error!("could not start the lake's heartbeat: {cause}"),
        }
    }

    /// Finishes what the dropping of the database has left to do.
    fn retire(&self, engine: &Arc<Engine>) -> Result<()> {
        let owner = self.definition(engine)?.and_then(|definition| definition.dropped_by);
        let Some(owner) = owner else { return Ok(()) };
        self.give_up_names(owner)?;
        let key = &key(self.database.oid);
        engine.system_commit(&[Change { space: SpaceId::LOCAL, key, value: None }]).sql().map(drop)
    }

    pub fn stop(&self) {
        if let Some((running, thread)) = self.heartbeat.lock().take() {
            drop(running);
            let _ = thread.join();
        }
    }

    fn beat(&self, host: &Host) -> Result<()> {
        let followed = self.catch_up(host, RetryPolicy::FailFast);
        self.renew_lease(&host.newest()?, RetryPolicy::FailFast).and(followed)?;
        self.follow_names(host)?;
        // This node may have had to leave some files while the server was away.
        self.callbacks.clean_up(host)
    }
}
