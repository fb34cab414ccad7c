//! What an operator can ask of a running data folder. No answer contains users' data.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tarn_catalog::{CatalogReader, IntoSql};
use tarn_mvcc::{CheckpointLag, Time};
use tarn_types::Result;

use crate::cluster::Cluster;

/// A data folder's metrics at one moment.
pub struct Figures {
    /// The commits of transactions that wrote.
    pub commits: u64,
    pub serialization_failures: u64,
    pub deadlocks: u64,
    pub sessions: usize,
    /// The age of the oldest snapshot, named snapshots included.
    pub oldest_snapshot: Duration,
    pub window_bytes: u64,
    pub held_bytes: u64,
    pub checkpoint_lag: CheckpointLag,
}

/// The oldest snapshot that one session holds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct LongHeldSnapshot {
    pub pid: i32,
    pub commit: u64,
}

impl Cluster {
    /// Fails if commits are being refused.
    pub fn check_health(&self) -> Result<()> {
        self.0.engine.check_health().sql()
    }

    pub fn figures(&self) -> Result<Figures> {
        let engine = &self.0.engine;
        let counters = &self.0.counters;
        let view = self.0.engine.view();
        let mut ages: Vec<_> = self.long_held_snapshots().into_iter().map(|(_, age)| age).collect();
        let mut window_bytes = 0;
        let mut held_bytes = 0;
        for database in CatalogReader::of_cluster(&view).databases()? {
            let usage = engine.usage(database.database_id()).sql()?;
            window_bytes += usage.window_bytes + usage.dropped_bytes;
            held_bytes += usage.held_bytes;
            ages.extend(
                view.named_snapshots(database.database_id())
                    .sql()?
                    .iter()
                    .map(|snapshot| self.age(snapshot.taken_at)),
            );
        }
        Ok(Figures {
            commits: counters.commits.load(Relaxed),
            serialization_failures: counters.serialization_failures.load(Relaxed),
            deadlocks: counters.deadlocks.load(Relaxed),
            sessions: self.0.connections.lock().len(),
            oldest_snapshot: ages.into_iter().max().unwrap_or_default(),
            window_bytes,
            held_bytes,
            checkpoint_lag: engine.checkpoint_lag().sql()?,
        })
    }

    /// Lists each session's oldest snapshot, with how long it has been held.
    pub fn long_held_snapshots(&self) -> Vec<(LongHeldSnapshot, Duration)> {
        let oldest = self.connections().into_iter().filter_map(|connection| {
            let holding = connection
                .backend
                .held_snapshots()
                .into_iter()
                .min_by_key(|holding| holding.taken_at)?;
            let held =
                LongHeldSnapshot { pid: connection.backend.pid().0, commit: holding.commit.0 };
            Some((held, self.age(holding.taken_at)))
        });
        oldest.collect()
    }

    fn age(&self, since: Time) -> Duration {
        Duration::from_micros(self.0.engine.now().0.saturating_sub(since.0))
    }
}
