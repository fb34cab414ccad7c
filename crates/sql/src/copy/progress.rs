//! What `pg_stat_progress_copy` shows of a running COPY, or of any load into the lake.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::catalog::Oid;
use crate::connection::Connection;

/// It is shown for as long as it lives.
#[derive(Default)]
pub struct Progress {
    pub(crate) table: Option<Oid>,
    pub(crate) command: &'static str,
    /// `FILE`, `PIPE` or `CALLBACK`.
    pub(crate) kind: &'static str,
    pub(crate) bytes_total: u64,
    pub(crate) bytes: AtomicU64,
    pub(crate) rows: AtomicU64,
}

impl Progress {
    pub(crate) fn show(self, connection: &Connection) -> Arc<Progress> {
        let shown = Arc::new(self);
        *connection.copy_progress.lock() = Arc::downgrade(&shown);
        shown
    }

    pub(crate) fn of_load(connection: &Connection, table: Oid) -> Option<Arc<Progress>> {
        let is_free = connection.copy_progress.lock().strong_count() == 0;
        let progress = Progress {
            table: Some(table),
            command: "COPY FROM",
            kind: "CALLBACK",
            ..Progress::default()
        };
        is_free.then(|| progress.show(connection))
    }

    pub(crate) fn rows(&self) -> u64 {
        self.rows.load(Relaxed)
    }

    /// Only one thread adds, so this needs no locked instruction.
    pub fn add(&self, rows: u64, bytes: usize) {
        self.rows.store(self.rows() + rows, Relaxed);
        self.bytes.store(self.bytes.load(Relaxed) + bytes as u64, Relaxed);
    }
}
