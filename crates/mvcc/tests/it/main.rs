//! Tests of the engine through its public API, on a simulated disk.

mod backup;
mod bank;
mod cleanup;
mod damage;
mod full_disk;
mod interrupts;
mod large;
mod locks;
mod memory;
mod seeds;
mod serializable;
mod simulation;
mod writes;

use std::ops::{Deref, Range};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tarn_mvcc::{
    Clock, Engine, Isolation, Mode, Options, Result, SpaceId, Time, Transaction, View,
};
use tarn_store::sim::SimDisk;

use self::seeds::seeds;

/// A budget that a few dozen keys use up.
const TINY_MEMORY: usize = 256 << 10;

/// Options under which nothing happens unless the test asks for it.
fn manual() -> Options {
    Options { background: false, reserve_bytes: 0, ..Options::default() }
}

#[derive(Debug)]
struct ManualClock {
    now: AtomicU64,
    highest: AtomicU64,
}

impl Default for ManualClock {
    fn default() -> ManualClock {
        ManualClock { now: (1 << 50).into(), highest: (1 << 50).into() }
    }
}

impl ManualClock {
    fn set(&self, time: Time) {
        self.highest.fetch_max(self.now.swap(time.0, Relaxed), Relaxed);
    }

    /// The latest time that the clock has moved on from.
    fn highest(&self) -> Time {
        Time(self.highest.load(Relaxed))
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Time {
        Time(self.now.load(Relaxed))
    }
}

/// An engine with one space, whose keys and values the tests treat as numbers.
struct Database {
    engine: Engine,
    disk: SimDisk,
    options: Options,
    space: SpaceId,
}

impl Database {
    fn new(options: Options) -> Database {
        let disk = SimDisk::new(0);
        let engine = Engine::open(Arc::new(disk.clone()), &options).unwrap();
        let transaction = engine.begin(&engine.backend(), Mode::default());
        let space = transaction.create_space().unwrap();
        transaction.commit().unwrap();
        Database { engine, disk, options, space }
    }

    fn crash_and_recover(self) -> Database {
        self.disk.crash();
        drop(self.engine);
        self.disk.restart_machine();
        let engine = Engine::open(Arc::new(self.disk.clone()), &self.options).unwrap();
        Database { engine, ..self }
    }

    fn start(&self, isolation: Isolation) -> Transaction {
        self.begin(&self.backend(), Mode { isolation, ..Mode::default() })
    }

    /// Commits one value for all these keys.
    fn set(&self, keys: impl IntoIterator<Item = u64>, value: u64) {
        let transaction = self.start(Isolation::ReadCommitted);
        keys.into_iter().for_each(|key| self.put(&transaction, key, value).unwrap());
        transaction.commit().unwrap();
    }

    fn put(&self, transaction: &Transaction, key: u64, value: u64) -> Result<()> {
        let view = transaction.view(true)?;
        transaction.put(&view, self.space, &key.to_be_bytes(), &value.to_be_bytes())
    }

    fn delete(&self, transaction: &Transaction, key: u64) -> Result<()> {
        transaction.delete(&transaction.view(true)?, self.space, &key.to_be_bytes())
    }

    fn get(&self, transaction: &Transaction, key: u64) -> Result<Option<u64>> {
        transaction.view(false)?.get(self.space, &key.to_be_bytes(), |entry| number(entry.value))
    }

    fn rows(&self, view: &View) -> Vec<(u64, u64)> {
        let mut scan = view.scan_all(self.space);
        let mut rows = Vec::new();
        while let Some(entry) = scan.advance().unwrap() {
            rows.push((number(entry.key), number(entry.value)));
        }
        rows
    }

    /// The space's chains, current versions and history after a vacuum.
    fn vacuumed(&self) -> [u64; 3] {
        self.vacuum().unwrap();
        let size = self.size(self.space).unwrap();
        [size.chains, size.current, size.history]
    }
}

impl Deref for Database {
    type Target = Engine;

    fn deref(&self) -> &Engine {
        &self.engine
    }
}

fn number(bytes: &[u8]) -> u64 {
    u64::from_be_bytes(*bytes.first_chunk().unwrap())
}

fn rows_of(keys: Range<u64>, value: u64) -> Vec<(u64, u64)> {
    keys.map(|key| (key, value)).collect()
}
