//! Random transactions, checkpoints and disk faults on one thread, checked against a model.
//!
//! A seed decides everything, so `TARN_SEEDS=17..18` replays the failure of seed 17.

mod model;
mod past;
mod session;

use std::collections::BTreeMap;
use std::panic::catch_unwind;
use std::rc::Rc;
use std::sync::Arc;

use fastrand::Rng;
use tarn_mvcc::{
    Change, CommitSeq, Counter, Engine, Error, Options, Outcome, Result, SpaceId, StoreError,
    TransactionId, Xid,
};
use tarn_store::sim::SimDisk;

use self::model::{Bytes, Reading, State, awkward_key};
use self::past::Past;
use self::session::{Context, Session};

/// Written only by system commits.
const SYSTEM: SpaceId = SpaceId(5);
/// Written only in the pre-commit step.
const NUMBERING: SpaceId = SpaceId(4);

const LIVES: usize = 5;
const STEPS: usize = 250;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fault {
    Crash,
    IoError,
    FullDisk,
}

/// All that outlasts a restart, and the views that belong to no transaction.
pub struct World {
    rng: Rng,
    disk: SimDisk,
    fault: Option<Fault>,
    committed: Rc<State>,
    last_commit: CommitSeq,
    /// What would be committed if a commit that met a failed log had reached it after all.
    in_doubt: Vec<(Option<Xid>, State)>,
    /// An xid counts as aborted until it commits.
    outcomes: BTreeMap<Xid, Outcome>,
    /// Who has each xid in this life of the engine.
    owners: BTreeMap<Xid, TransactionId>,
    last_ids: [u64; 4],
    /// Every space that was ever made.
    spaces: Vec<SpaceId>,
    values_made: u64,
    held: Vec<Reading>,
    past: Past,
}

impl World {
    fn new(seed: u64) -> World {
        let spaces = [SpaceId::ROOT, SYSTEM, NUMBERING];
        World {
            rng: Rng::with_seed(seed),
            disk: SimDisk::new(seed),
            fault: None,
            committed: Rc::new(State { spaces: spaces.into(), ..State::default() }),
            last_commit: CommitSeq(0),
            in_doubt: Vec::new(),
            outcomes: BTreeMap::new(),
            owners: BTreeMap::new(),
            last_ids: [0; 4],
            spaces: spaces.into(),
            values_made: 0,
            held: Vec::new(),
            past: Past::default(),
        }
    }

    fn run(&mut self) {
        for _ in 0..LIVES {
            let engine = self.recover();
            self.live(&engine);
            if self.rng.u8(..4) > 0 {
                self.disk.crash();
            }
            drop(engine);
            self.restart();
        }
        self.recover();
    }

    fn restart(&mut self) {
        if self.rng.bool() {
            self.disk.restart_machine()
        } else {
            self.disk.restart_process()
        }
        self.disk.set_room(None);
        self.fault = None;
    }

    fn inject_fault(&mut self, within_operations: u64) {
        let fault = [Fault::Crash, Fault::IoError, Fault::FullDisk][self.rng.usize(..3)];
        // Small numbers are likelier, or nearly every fault would strike inside a checkpoint.
        let most = self.rng.u64(..within_operations);
        let operations = self.rng.u64(..=most);
        match fault {
            Fault::Crash => self.disk.crash_after(operations),
            Fault::IoError => self.disk.fail_after(operations),
            Fault::FullDisk => self.disk.set_room(Some(operations as usize * 100)),
        }
        self.fault = Some(fault);
    }

    /// Fails unless the injected fault explains the error.
    fn excuse(&self, error: &Error) {
        let explained = match error {
            Error::Store(StoreError::DiskFull { .. }) => self.fault == Some(Fault::FullDisk),
            Error::Store(StoreError::Io { .. }) | Error::LogFailed(StoreError::Io { .. }) => {
                matches!(self.fault, Some(Fault::Crash | Fault::IoError))
            }
            _ => false,
        };
        assert!(explained, "{error:?} with the fault {:?}", self.fault);
    }

    /// Opens the engine, after some attempts that meet faults, and checks what it holds.
    fn recover(&mut self) -> Engine {
        let options = Options {
            memory: [48 << 10, 128 << 10, 512 << 10, 16 << 20][self.rng.usize(..4)],
            // The first two send most transactions to the disk.
            spill_bytes: [600, 2 << 10, 1 << 20][self.rng.usize(..3)],
            log_segment_bytes: [2 << 10, 32 << 10][self.rng.usize(..2)],
            serializable_ranges: [4, 1000][self.rng.usize(..2)],
            reserve_bytes: [0, 64 << 10][self.rng.usize(..2)],
            background: false,
            clock: self.past.clock.clone(),
        };
        while self.rng.u8(..3) == 0 {
            self.inject_fault(60);
            if let Err(error) = Engine::open(Arc::new(self.disk.clone()), &options) {
                self.excuse(&error);
            }
            self.restart();
        }
        let engine = Engine::open(Arc::new(self.disk.clone()), &options).unwrap();
        self.owners.clear();
        self.resolve_doubts(&engine);
        if self.past.root.is_none() {
            self.create_database(&engine);
        }
        self.check_settled(&engine);
        engine
    }

    fn resolve_doubts(&mut self, engine: &Engine) {
        let view = engine.view();
        for (xid, state) in std::mem::take(&mut self.in_doubt) {
            let happened = match xid {
                Some(xid) => engine.outcome(xid).unwrap() == Some(Outcome::Committed),
                // Each system commit puts a value that no other commit has.
                None => state.entries(SYSTEM).all(|(key, value)| {
                    view.get(SYSTEM, key, |entry| *entry.value == **value).unwrap() == Some(true)
                }),
            };
            if happened {
                self.outcomes.extend(xid.map(|xid| (xid, Outcome::Committed)));
                let was = std::mem::replace(&mut self.committed, Rc::new(state));
                let first = CommitSeq(self.last_commit.0 + 1);
                self.last_commit = view.snapshot().commit();
                self.past.record_found(first, self.last_commit, self.committed.clone());
                if was.window != self.committed.window {
                    self.past.promised = self.last_commit;
                }
            }
        }
    }

    /// Checks an engine with no transaction, no reader and a sound disk.
    fn check_settled(&mut self, engine: &Engine) {
        Reading::new(engine.view(), self.committed.clone(), &[]).check_all().unwrap();
        for (&xid, &outcome) in &self.outcomes {
            assert_eq!(engine.outcome(xid).unwrap(), Some(outcome), "xid {xid}");
        }
        if self.rng.bool() {
            self.system_commit(engine);
        }
        if self.rng.u8(..3) == 0 {
            self.check_clean(engine);
        }
        self.check_past(engine);
    }

    fn live(&mut self, engine: &Engine) {
        let mut sessions = Vec::new();
        let sessions_max = self.rng.usize(1..7);
        let fault_step = self.rng.usize(..STEPS * 3 / 2);
        let maintenance_percent = [0, 2, 8][self.rng.usize(..3)];
        for step in 0..STEPS {
            // An I/O error strikes once, so it is set again until an error hits the log.
            if step == fault_step {
                self.inject_fault(200);
            } else if self.fault == Some(Fault::IoError) && step % 10 == 0 {
                self.disk.fail_after(self.rng.u64(..40));
            } else if self.fault == Some(Fault::FullDisk) && self.rng.u8(..60) == 0 {
                self.disk.set_room(None);
                self.fault = None;
            }
            if self.disk.has_crashed() {
                break;
            }
            self.tick(engine);
            if self.rng.u8(..100) < maintenance_percent {
                let done = if self.rng.bool() { engine.checkpoint() } else { engine.vacuum() };
                done.unwrap_or_else(|error| self.excuse(&error));
                continue;
            }
            match self.rng.u8(..100) {
                0..3 => self.system_commit(engine),
                3..15 => self.read_held(engine),
                15..25 => self.visit_past(engine),
                _ => {
                    let index = self.rng.usize(..sessions_max);
                    let mut session = match index < sessions.len() {
                        true => sessions.swap_remove(index),
                        false => Session::begin(engine, self),
                    };
                    if session.step(&mut Context { engine, world: self, others: &sessions }) {
                        sessions.push(session);
                    }
                }
            }
        }
        if self.fault.is_none() && self.rng.bool() {
            self.held.iter_mut().for_each(|reading| reading.check_all().unwrap());
            sessions.clear();
            self.held.clear();
            self.past.end_life(past::newest(engine));
            self.check_settled(engine);
        }
        self.held.clear();
        self.past.end_life(past::newest(engine));
        drop(sessions);
    }

    fn read_held(&mut self, engine: &Engine) {
        if self.held.is_empty() || self.rng.u8(..8) == 0 {
            self.held.push(Reading::new(engine.view(), self.committed.clone(), &[]));
        }
        let index = self.rng.usize(..self.held.len());
        // Neither a full disk nor a failed write is a reason for a read to fail.
        self.held[index].check_some(&self.committed, &mut self.rng).unwrap();
        if self.rng.usize(..12) < self.held.len() {
            self.held.swap_remove(index).check_all().unwrap();
        }
    }

    fn system_commit(&mut self, engine: &Engine) {
        let mut write = |value| ((SYSTEM, awkward_key(&mut self.rng)), value);
        let mut writes = [write(None), write(None)];
        writes[1].1 = Some(self.new_value());
        let changes = writes.each_ref().map(|((space, key), value)| Change {
            space: *space,
            key,
            value: value.as_deref(),
        });
        let result = engine.system_commit(&changes).map(Some);
        self.settle_commit(result, None, self.committed.with(&writes));
    }

    fn settle_commit(&mut self, result: Result<Option<CommitSeq>>, xid: Option<Xid>, state: State) {
        match result {
            Ok(commit) => {
                assert!(commit.is_none_or(|commit| commit > self.last_commit));
                self.last_commit = commit.unwrap_or(self.last_commit);
                self.committed = Rc::new(state);
                self.outcomes.extend(xid.map(|xid| (xid, Outcome::Committed)));
                commit.inspect(|&commit| self.past.record(commit, self.committed.clone()));
            }
            Err(error) => {
                self.excuse(&error);
                if let Error::LogFailed(_) = error {
                    self.in_doubt.push((xid, state));
                }
            }
        }
    }

    fn note_id(&mut self, counter: Counter, id: u64) {
        let last = std::mem::replace(&mut self.last_ids[counter as usize], id);
        assert!(id > last, "{counter:?} {id} follows {last}");
    }

    fn note_space(&mut self, space: SpaceId) {
        assert!(!self.spaces.contains(&space), "space {space} is made again");
        self.spaces.push(space);
    }

    fn note_xid(&mut self, xid: Xid, owner: TransactionId) {
        if self.owners.insert(xid, owner) != Some(owner) {
            self.note_id(Counter::Xid, xid.0);
            self.outcomes.insert(xid, Outcome::Aborted);
        }
    }

    fn new_value(&mut self) -> Bytes {
        self.values_made += 1;
        let mut value = self.values_made.to_be_bytes().to_vec();
        value.resize([8, 8, 40, 300][self.rng.usize(..4)], 0);
        value.into()
    }
}

#[test]
fn the_engine_agrees_with_the_model_through_faults() {
    for seed in crate::seeds(40) {
        assert!(catch_unwind(|| World::new(seed).run()).is_ok(), "seed {seed} failed");
    }
}

#[test]
fn a_seed_replays_exactly() {
    let run = || {
        let mut world = World::new(1);
        world.run();
        (world.disk.operations(), world.disk.files())
    };
    assert!(run() == run());
}
