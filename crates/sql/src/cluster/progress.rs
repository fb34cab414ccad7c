//! What `pg_stat_progress_copy` shows of a running COPY, or of any load into the lake.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tarn_catalog::Oid;

use super::connection::Connection;

/// The progress of one COPY or load. The view shows it until the last reference is dropped.
#[derive(Default)]
pub struct CopyProgress {
    pub(crate) table: Option<Oid>,
    pub(crate) command: &'static str,
    /// `FILE`, `PIPE` or `CALLBACK`.
    pub(crate) kind: &'static str,
    pub(crate) bytes_total: u64,
    pub(crate) bytes: AtomicU64,
    pub(crate) rows: AtomicU64,
    /// The rows that WHERE has left out.
    pub(crate) excluded: AtomicU64,
    /// The rows that ON_ERROR has left out.
    pub(crate) skipped: AtomicU64,
}

impl CopyProgress {
    pub(crate) fn show(self, connection: &Connection) -> Arc<CopyProgress> {
        let shown = Arc::new(self);
        *connection.copy_progress.lock() = Arc::downgrade(&shown);
        shown
    }

    pub(crate) fn of_load(connection: &Connection, table: Oid) -> Option<Arc<CopyProgress>> {
        let is_free = connection.copy_progress.lock().strong_count() == 0;
        let progress = CopyProgress {
            table: Some(table),
            command: "COPY FROM",
            kind: "CALLBACK",
            ..CopyProgress::default()
        };
        is_free.then(|| progress.show(connection))
    }

    pub(crate) fn rows(&self) -> u64 {
        self.rows.load(Relaxed)
    }

    /// Counts more rows and bytes. Only one thread adds, so this needs no locked instruction.
    pub fn add(&self, rows: u64, bytes: usize) {
        self.rows.store(self.rows() + rows, Relaxed);
        self.bytes.store(self.bytes.load(Relaxed) + bytes as u64, Relaxed);
    }
}
