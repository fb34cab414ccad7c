//! Counters of what has happened since the data folder was opened.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use parking_lot::Mutex;
use tarn_catalog::{Oid, Relation};
use tarn_types::{Error, SqlState};

/// How many transactions have committed a write, and how many have failed on a conflict.
#[derive(Default)]
pub(crate) struct Counters {
    pub commits: AtomicU64,
    pub serialization_failures: AtomicU64,
    pub deadlocks: AtomicU64,
}

impl Counters {
    pub fn count_error(&self, error: &Error) {
        match error.code {
            SqlState::SERIALIZATION_FAILURE => {
                _ = self.serialization_failures.fetch_add(1, Relaxed)
            }
            SqlState::DEADLOCK_DETECTED => _ = self.deadlocks.fetch_add(1, Relaxed),
            _ => {}
        }
    }
}

/// The hits and misses of each cached view, by its OID.
#[derive(Default)]
pub(crate) struct CacheUses(Mutex<HashMap<Oid, Uses>>);

#[derive(Clone, Copy, Default)]
pub(crate) struct Uses {
    pub hits: i64,
    pub misses: i64,
}

impl CacheUses {
    pub fn count(&self, view: &Relation, is_hit: bool) {
        let mut all = self.0.lock();
        let uses = all.entry(view.oid).or_default();
        *(if is_hit { &mut uses.hits } else { &mut uses.misses }) += 1;
    }

    pub fn of(&self, view: &Relation) -> Uses {
        self.0.lock().get(&view.oid).copied().unwrap_or_default()
    }
}
