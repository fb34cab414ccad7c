//! Reaching a session from another thread.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use tarn_bind::without_secrets;
use tarn_catalog::{IntoSql, Transient};
use tarn_mvcc::Backend;
use tarn_types::Result;

use super::connection::{Connection, start_of};

/// Lets another thread interrupt a session.
#[derive(Clone)]
pub struct SessionHandle {
    pub(crate) backend: Arc<Backend>,
    /// The reference is weak, so that a handle that outlives its session does not keep the data
    /// folder open.
    pub(crate) connection: std::sync::Weak<Connection>,
}

impl SessionHandle {
    pub fn pid(&self) -> i32 {
        self.backend.pid().0
    }

    /// Cancels the running statement, if there is one.
    pub fn cancel(&self) {
        self.backend.cancel();
    }

    /// Makes the session's running or next call fail for good.
    pub fn terminate(&self) {
        if let Some(connection) = self.connection.upgrade() {
            connection.terminate();
        }
    }

    /// Returns how long the running statement has run.
    pub fn busy_for(&self) -> Option<Duration> {
        let connection = self.connection.upgrade()?;
        let activity = connection.activity.lock();
        activity.idle.is_none().then(|| activity.query_started.elapsed().ok())?
    }

    /// Returns the running statement, or else the last one, without the secrets that a log must not
    /// show. With it comes whether it may hold one, which its error could then quote.
    pub fn statement(&self) -> Option<(String, bool)> {
        let query = self.connection.upgrade()?.activity.lock().query.clone()?;
        let shown = without_secrets(start_of(&query));
        let has_secrets = matches!(shown, Cow::Owned(_));
        Some((shown.into_owned(), has_secrets))
    }

    /// Claims the memory for a large message of the client's, and for a copy of its text.
    pub fn reserve_message(&self, bytes: usize) -> Result<Transient> {
        let mut memory = Transient::default();
        if let Some(connection) = self.connection.upgrade() {
            memory.add(2 * bytes, "the client's message", &connection.memory)?;
        }
        Ok(memory)
    }

    /// Returns how long a statement may wait for the client.
    pub fn stall_limit(&self) -> Option<Duration> {
        self.connection.upgrade()?.settings.lock().stall_limit()
    }

    /// Fails if the session has been cancelled or terminated, or has timed out.
    pub fn check(&self) -> Result<()> {
        self.backend.check().sql()
    }
}
