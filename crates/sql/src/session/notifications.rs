//! Handing a session's client the notifications that have come for it.

use std::sync::Arc;
use std::time::Duration;

use tarn_types::Result;

use super::Session;
use crate::cluster::Notification;

impl Session {
    /// Returns whether notifications may come now. None is handed out inside a transaction.
    #[inline]
    pub fn awaits_notifications(&self) -> bool {
        self.current.is_none() && self.connection.is_listening()
    }

    /// Takes the oldest notification, and waits up to `patience` for one. An error says that the
    /// session fell too far behind, and has lost some.
    pub fn next_notification(&mut self, patience: Duration) -> Result<Option<Arc<Notification>>> {
        match self.connection.mailbox.get() {
            Some(mailbox) if self.awaits_notifications() => mailbox.take(patience),
            _ => Ok(None),
        }
    }

    /// Registers `wake`, which another thread calls when a notification comes and none was waiting.
    pub fn on_notification(&mut self, wake: Box<dyn Fn() + Send + Sync>) {
        self.connection.mailbox.get_or_init(Arc::default).on_arrival(wake);
    }
}
