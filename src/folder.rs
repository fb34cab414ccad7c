//! What a database, its connections and its servers share.

use parking_lot::Mutex;
use tarn_mvcc::Watched;
use tarn_sql::{Cluster, Session};
use tempfile::TempDir;

use crate::{Error, Result};

const IDLE_WORKERS_MAX: usize = 64;

/// The fields are dropped in this order.
pub(crate) struct Folder {
    idle: Mutex<Vec<Worker>>,
    pub cluster: Cluster,
    _temporary: Option<TempDir>,
}

/// A session that runs one operation after another.
pub(crate) struct Worker {
    pub session: Session,
    pub objects: Watched,
}

impl Folder {
    pub fn new(cluster: Cluster, temporary: Option<TempDir>) -> Folder {
        Folder { idle: Mutex::default(), cluster, _temporary: temporary }
    }

    pub fn session(&self) -> Result<Session> {
        self.cluster.connect_locally("postgres", &[]).map_err(Error::of)
    }

    pub fn hire(&self) -> Result<Worker> {
        let idle = std::iter::from_fn(|| self.idle.lock().pop());
        if let Some(worker) = idle.into_iter().find(|worker| worker.session.is_like_new()) {
            return Ok(worker);
        }
        let session = self.session()?;
        Ok(Worker { objects: self.cluster.engine().watch(session.objects()), session })
    }

    pub fn release(&self, worker: Worker) {
        let mut idle = self.idle.lock();
        if idle.len() < IDLE_WORKERS_MAX && worker.session.is_like_new() {
            idle.push(worker);
        }
    }

    pub fn close(self) -> Result<()> {
        drop(self.idle);
        self.cluster.close().map_err(Error::of)
    }
}
