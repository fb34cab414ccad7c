//! What a database, its connections and its servers share.

use parking_lot::Mutex;
use tarn_mvcc::WatchedSpace;
use tarn_sql::{Cluster, Session};
use tempfile::TempDir;

use crate::error::{Error, Result};

const IDLE_SESSIONS_MAX: usize = 64;

/// An open data folder, with a pool of idle sessions. The fields are dropped in this order.
pub(crate) struct OpenFolder {
    idle: Mutex<Vec<PooledSession>>,
    pub cluster: Cluster,
    _temporary: Option<TempDir>,
}

/// A session that runs one operation after another.
pub(crate) struct PooledSession {
    pub session: Session,
    pub objects: WatchedSpace,
}

impl OpenFolder {
    pub fn new(cluster: Cluster, temporary: Option<TempDir>) -> OpenFolder {
        OpenFolder { idle: Mutex::default(), cluster, _temporary: temporary }
    }

    pub fn session(&self) -> Result<Session> {
        self.cluster.connect_locally("postgres", &[]).map_err(Error::of)
    }

    pub fn acquire(&self) -> Result<PooledSession> {
        let idle = std::iter::from_fn(|| self.idle.lock().pop());
        if let Some(pooled) = idle.into_iter().find(|pooled| pooled.session.is_like_new()) {
            return Ok(pooled);
        }
        let session = self.session()?;
        Ok(PooledSession { objects: self.cluster.engine().watch(session.objects()), session })
    }

    pub fn release(&self, pooled: PooledSession) {
        let mut idle = self.idle.lock();
        if idle.len() < IDLE_SESSIONS_MAX && pooled.session.is_like_new() {
            idle.push(pooled);
        }
    }

    pub fn close(self) -> Result<()> {
        self.idle.lock().clear();
        self.cluster.close().map_err(Error::of)
    }
}

impl Drop for OpenFolder {
    /// The folder must be free to open again once the last handle is gone.
    fn drop(&mut self) {
        self.cluster.stop_periodic_work();
    }
}
