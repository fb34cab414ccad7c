//! Tests that force the races which the engine's comments argue about.
//!
//! They drive the real engine on a simulated disk. Its locks are shuttle's here (see `sync`), so
//! one thread runs at a time, and a seeded scheduler may switch threads at each lock or atomic.
//! The scheduler is PCT (Burckhardt and others, 2010). It runs a thread until a random step, and
//! then lets all the others go first. So a whole checkpoint can fall between two adjacent lines.
//!
//! The locks inside `tarn_store` are real. A scenario must not write to the base from two threads,
//! except through checkpoints and clean-up, which take turns.

mod eviction;
mod gaps;
mod group_commit;
mod pending;
#[path = "../../tests/it/seeds.rs"]
mod seeds;
mod snapshots;

use std::panic::catch_unwind;
use std::sync::Arc;
use std::time::Duration;

use shuttle::scheduler::PctScheduler;
use shuttle::{Config, FailurePersistence, Runner};
use tarn_store::sim::SimDisk;

use self::seeds::seeds;
use crate::backend::LockTimeouts;
use crate::clock::{Clock, Time};
use crate::engine::Engine;
use crate::error::Result;
use crate::history::window::Window;
use crate::ids::{CommitSeq, SpaceId};
use crate::lock::Wait;
use crate::lock::row::RowLock;
use crate::options::Options;
use crate::read::view::View;
use crate::transaction::Transaction;
use crate::transaction::row_lock::Locked;
use crate::transaction::state::Mode;

/// How often the scheduler interrupts a thread in one run. Each seed takes the next of these.
const DEPTHS: [usize; 3] = [10, 30, 90];
const RUNS_PER_SEED: usize = 8;

/// Runs a scenario under many schedules. `TARN_SEEDS=17..18` replays the failure of seed 17.
fn explore(scenario: fn()) {
    for seed in seeds(6) {
        let run = || {
            let mut config = Config::new();
            config.stack_size = 2 << 20;
            config.failure_persistence = FailurePersistence::None;
            config.silence_warnings = true;
            let depth = DEPTHS[seed as usize % DEPTHS.len()];
            let scheduler = PctScheduler::new_from_seed(seed, depth, RUNS_PER_SEED);
            Runner::new(scheduler, config).run(scenario)
        };
        assert!(catch_unwind(run).is_ok(), "seed {seed} failed");
    }
}

#[derive(Debug)]
struct StoppedClock;

impl Clock for StoppedClock {
    fn now(&self) -> Time {
        Time(1 << 50)
    }
}

/// An engine with one space, whose keys and values are numbers.
struct Fixture {
    engine: Engine,
    disk: SimDisk,
    space: SpaceId,
}

impl Fixture {
    fn new(window: Window) -> Fixture {
        Fixture::spilling_by(window, usize::MAX)
    }

    fn spilling_by(window: Window, spill_bytes: usize) -> Fixture {
        let disk = SimDisk::new(0);
        let engine = open(&disk, spill_bytes);
        let transaction = engine.begin(&engine.backend(), Mode::default());
        let space = transaction.create_database(window).unwrap();
        transaction.commit().unwrap();
        Fixture { engine, disk, space }
    }

    fn crash_and_recover(self) -> Fixture {
        self.disk.crash();
        drop(self.engine);
        self.disk.restart_machine();
        Fixture { engine: open(&self.disk, usize::MAX), ..self }
    }

    fn begin(&self) -> Transaction {
        let backend = self.engine.backend();
        backend.enter(self.space.database_id());
        // A look for deadlocks would make the schedule depend on real time.
        let deadlock = Duration::from_secs(3600);
        backend.set_lock_timeouts(LockTimeouts { give_up: None, deadlock });
        self.engine.begin(&backend, Mode::default())
    }

    /// Commits one value for all these keys. `None` deletes them.
    fn set(&self, keys: impl IntoIterator<Item = u64>, value: Option<u64>) -> Result<CommitSeq> {
        let transaction = self.begin();
        let view = transaction.view(true)?;
        for key in keys.into_iter().map(u64::to_be_bytes) {
            // Each key gets an xid of its own, so that the commit has several to publish.
            transaction.savepoint()?;
            match value {
                Some(value) => transaction.put(&view, self.space, &key, &value.to_be_bytes())?,
                None => transaction.delete(&view, self.space, &key)?,
            }
        }
        Ok(transaction.commit()?.unwrap())
    }

    /// Adds one to a key, as UPDATE does at Read Committed.
    fn increment(&self, key: u64) {
        self.increment_all([key]);
    }

    fn increment_all(&self, keys: impl IntoIterator<Item = u64>) {
        let transaction = self.begin();
        let view = transaction.view(true).unwrap();
        for key in keys {
            let seen = self.get(&view, key).unwrap();
            let key = key.to_be_bytes();
            let locked =
                transaction.lock_row(&view, self.space, &key, RowLock::Update, Wait::Block);
            let value = match locked.unwrap() {
                Locked::Unchanged => seen,
                Locked::Updated(newest) => number(&newest.value),
                other => panic!("{other:?}"),
            };
            transaction.put(&view, self.space, &key, &(value + 1).to_be_bytes()).unwrap();
        }
        transaction.commit().unwrap();
    }

    fn get(&self, view: &View, key: u64) -> Option<u64> {
        view.get(self.space, &key.to_be_bytes(), |entry| number(entry.value)).unwrap()
    }

    fn rows(&self, view: &View) -> Vec<(u64, u64)> {
        let mut scan = view.scan_all(self.space);
        let mut rows = Vec::new();
        while let Some(entry) = scan.advance().unwrap() {
            rows.push((number(entry.key), number(entry.value)));
        }
        rows
    }
}

fn open(disk: &SimDisk, spill_bytes: usize) -> Engine {
    let clock = Arc::new(StoppedClock);
    let options = Options {
        memory: 16 << 20,
        spill_bytes,
        background: false,
        reserve_bytes: 0,
        clock,
        ..Options::default()
    };
    Engine::open(Arc::new(disk.clone()), &options).unwrap()
}

fn number(bytes: &[u8]) -> u64 {
    u64::from_be_bytes(bytes.try_into().unwrap())
}
