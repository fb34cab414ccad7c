//! The counts behind `pg_stat_database` and the statistics of tables, indexes and statements.
//!
//! Each session counts on its own, so sessions share no cache line. A session hands its counts in
//! when it has many or ends, and a reader collects those of all sessions first.

use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use tarn_catalog::Oid;

use super::statements::{StatementKey, StatementUsage, forget_rarest};
use super::{Cluster, Connection};

/// A session hands in its counts when it has this many relations or statements.
const SESSION_ENTRIES_MAX: usize = 128;

#[derive(Clone, Default)]
pub(crate) struct Usage {
    pub database: DatabaseUsage,
    /// By the OID of a table or an index.
    pub relations: HashMap<Oid, RelationUsage>,
    pub statements: HashMap<StatementKey, StatementUsage>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct DatabaseUsage {
    pub commits: u64,
    pub rollbacks: u64,
    pub deadlocks: u64,
    pub sessions: u64,
    pub active_time: Duration,
    /// The rows that scans without an index have read.
    pub returned: u64,
    pub fetched: u64,
    pub written: RowCounts,
    pub reset: Option<SystemTime>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct RowCounts {
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct RelationUsage {
    pub scans: u64,
    pub rows_read: u64,
    pub last_scan: Option<SystemTime>,
    pub written: RowCounts,
    pub vacuums: Upkeep,
    pub analyses: Upkeep,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Upkeep {
    pub count: u64,
    pub last: Option<SystemTime>,
    /// The rows that were written since.
    pub changes: u64,
}

impl RowCounts {
    fn add(&mut self, other: RowCounts) {
        self.inserted += other.inserted;
        self.updated += other.updated;
        self.deleted += other.deleted;
    }
}

impl Upkeep {
    fn once() -> Upkeep {
        Upkeep { count: 1, last: Some(SystemTime::now()), changes: 0 }
    }

    /// `other` counts as the later of the two.
    fn add(&mut self, other: Upkeep) {
        self.changes = other.changes + if other.count > 0 { 0 } else { self.changes };
        self.count += other.count;
        self.last = self.last.max(other.last);
    }
}

impl RelationUsage {
    pub fn add_writes(&mut self, rows: RowCounts) {
        self.written.add(rows);
        self.vacuums.changes += rows.inserted;
        self.analyses.changes += rows.inserted + rows.updated + rows.deleted;
    }

    pub fn note_vacuum(&mut self) {
        self.vacuums.add(Upkeep::once());
    }

    pub fn note_analysis(&mut self) {
        self.analyses.add(Upkeep::once());
    }

    fn add(&mut self, other: RelationUsage) {
        self.scans += other.scans;
        self.rows_read += other.rows_read;
        self.last_scan = self.last_scan.max(other.last_scan);
        self.written.add(other.written);
        self.vacuums.add(other.vacuums);
        self.analyses.add(other.analyses);
    }
}

impl Usage {
    fn add(&mut self, other: Usage) {
        let total = &mut self.database;
        total.commits += other.database.commits;
        total.rollbacks += other.database.rollbacks;
        total.deadlocks += other.database.deadlocks;
        total.sessions += other.database.sessions;
        total.active_time += other.database.active_time;
        total.returned += other.database.returned;
        total.fetched += other.database.fetched;
        for (oid, usage) in other.relations {
            total.written.add(usage.written);
            self.relations.entry(oid).or_default().add(usage);
        }
        for (key, usage) in other.statements {
            self.statements.entry(key).and_modify(|known| known.add(&usage)).or_insert(usage);
        }
        forget_rarest(&mut self.statements);
    }
}

impl Connection {
    pub fn count_in(&self, relation: Oid, count: impl FnOnce(&mut RelationUsage)) {
        self.count(|usage| count(usage.relations.entry(relation).or_default()));
    }

    pub fn count(&self, count: impl FnOnce(&mut Usage)) {
        let mut usage = self.usage.lock();
        count(&mut usage);
        if usage.relations.len().max(usage.statements.len()) >= SESSION_ENTRIES_MAX {
            drop(usage);
            self.hand_in_usage();
        }
    }

    pub fn hand_in_usage(&self) {
        let mut all = self.cluster.0.usage.lock();
        all.entry(self.database().oid).or_default().add(std::mem::take(&mut *self.usage.lock()));
    }
}

impl Cluster {
    /// Reads or resets the counts of all databases, by their OIDs.
    pub(crate) fn with_usage<T>(&self, work: impl FnOnce(&mut HashMap<Oid, Usage>) -> T) -> T {
        self.connections().iter().for_each(|connection| connection.hand_in_usage());
        work(&mut self.0.usage.lock())
    }
}
