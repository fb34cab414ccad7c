//! The past: which points must be readable, what each must read, and what may stay stored.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tarn_mvcc::{
    Backup, Clock, CommitSeq, DatabaseId, Engine, Error, Mode, Point, Restore, Result, SpaceId,
    Time, Transaction, Window,
};
use tarn_store::sim::SimDisk;

use super::World;
use super::model::{Reading, State};
use crate::{ManualClock, manual};

const UNLIMITED: u64 = 1 << 40;

#[derive(Default)]
pub struct Past {
    pub clock: Arc<ManualClock>,
    /// The database's first space, which is never dropped.
    pub root: Option<SpaceId>,
    /// The state from each commit on, and the clock then. `None` covers a run of commit numbers,
    /// one of which belongs to a commit that was in doubt.
    states: BTreeMap<CommitSeq, (Option<Rc<State>>, Time)>,
    /// Every point from this one on must be readable.
    pub promised: CommitSeq,
    /// A time, once answered, names the same commit for good.
    answered: BTreeMap<Time, CommitSeq>,
    /// The clock does not step back across a restart.
    floor: Time,
    backup: Option<(Backup, Restore, SimDisk, Rc<State>)>,
}

impl Past {
    pub fn database(&self) -> DatabaseId {
        self.root.unwrap().database_id()
    }

    pub fn record(&mut self, commit: CommitSeq, state: Rc<State>) {
        self.states.insert(commit, (Some(state), self.clock.now()));
    }

    /// Records a commit that recovery found, at an unknown time and one of these numbers.
    pub fn record_found(&mut self, first: CommitSeq, last: CommitSeq, state: Rc<State>) {
        self.states.extend([(first, (None, Time(0))), (last, (Some(state), Time(0)))]);
    }

    pub fn end_life(&mut self, newest: CommitSeq) {
        self.backup = None;
        // The engine does not save which times it has answered, so the clock must be past them. And
        // recovery may find a commit that was in doubt.
        self.answered.retain(|&time, &mut commit| time < self.clock.now() && commit < newest);
        self.floor = self.clock.now();
    }

    fn state_at(&self, commit: CommitSeq) -> Option<Rc<State>> {
        self.states.range(..=commit).next_back()?.1.0.clone()
    }
}

impl World {
    pub(super) fn create_database(&mut self, engine: &Engine) {
        let transaction = engine.begin(&engine.backend(), Mode::default());
        let window = self.window();
        let root = transaction.create_database(window).unwrap();
        self.past.root = Some(root);
        self.note_space(root);
        self.commit_alone(&transaction, Ok(()), |state| {
            state.window = Some(window);
            state.spaces.insert(root);
        });
        self.past.promised = self.last_commit;
    }

    fn window(&mut self) -> Window {
        let micros = [0, 300, 3000, 1 << 30, 1 << 30][self.rng.usize(..5)];
        let bytes = [2 << 10, 20 << 10, UNLIMITED, UNLIMITED][self.rng.usize(..4)];
        let dropped_bytes = [0, 2 << 10, UNLIMITED, UNLIMITED, UNLIMITED][self.rng.usize(..5)];
        Window {
            duration: Duration::from_micros(micros),
            bytes,
            dropped_bytes: Some(dropped_bytes),
        }
    }

    /// Moves the clock, at times backwards, and gives up the points that the window may have.
    pub(super) fn tick(&mut self, engine: &Engine) {
        let now = self.past.clock.now().0;
        let now = match self.rng.u8(..50) {
            0 => now - self.rng.u64(..300),
            _ => now + self.rng.u64(..20),
        };
        self.past.clock.set(Time(now).max(self.past.floor));
        self.age(engine);
    }

    pub(super) fn age(&mut self, engine: &Engine) {
        let window = self.committed.window.unwrap();
        let past = &mut self.past;
        let expired = past.clock.now().minus(window.duration);
        let is_sure = keeps_all(window);
        let kept = past.states.range(past.promised..).find(|(_, (_, at))| is_sure && *at > expired);
        let promised = kept.map_or(newest(engine), |(commit, _)| CommitSeq(commit.0 - 1));
        past.promised = past.promised.max(promised);
    }

    pub(super) fn visit_past(&mut self, engine: &Engine) {
        let backend = engine.backend();
        backend.enter(self.past.database());
        let transaction = engine.begin(&backend, Mode::default());
        match self.rng.u8(..20) {
            0 => self.change_window(engine, &transaction),
            1..4 => self.change_name(engine, &transaction),
            4..7 => self.back_up(engine),
            7..11 => self.read_time(engine, &transaction),
            _ => {
                let reading = self.read_some_commit(engine, &transaction);
                self.held.extend(reading);
            }
        }
    }

    fn change_window(&mut self, engine: &Engine, transaction: &Transaction) {
        let was = self.committed.window.unwrap();
        let window = self.window();
        let done = transaction.set_window(self.past.database(), window);
        self.commit_alone(transaction, done, |state| state.window = Some(window));
        if !keeps_all(was) {
            self.past.promised = newest(engine);
        }
        self.age(engine);
    }

    fn change_name(&mut self, engine: &Engine, transaction: &Transaction) {
        let name = ["a", "b", "c"][self.rng.usize(..3)];
        if self.committed.names.contains_key(name) {
            let done = transaction.drop_snapshot(name);
            self.commit_alone(transaction, done, |state| _ = state.names.remove(name));
        } else if let Some(Reading { view, .. }) = self.read_some_commit(engine, transaction) {
            let done = transaction.name_snapshot(name, view.snapshot());
            let commit = view.snapshot().commit();
            drop(view);
            self.commit_alone(transaction, done, |state| _ = state.names.insert(name, commit));
        }
    }

    fn commit_alone(
        &mut self,
        transaction: &Transaction,
        done: Result<()>,
        change: impl FnOnce(&mut State),
    ) {
        let xid = transaction.xid_if_assigned();
        xid.inspect(|&xid| self.note_xid(xid, transaction.id()));
        match done {
            Ok(()) => {
                let mut state = State::clone(&self.committed);
                change(&mut state);
                self.settle_commit(transaction.commit(), xid, state);
            }
            Err(error) => self.excuse(&error),
        }
    }

    fn read_some_commit(&mut self, engine: &Engine, transaction: &Transaction) -> Option<Reading> {
        let oldest = engine.usage(self.past.database()).unwrap().oldest.0.saturating_sub(3);
        let commit = CommitSeq(self.rng.u64(oldest..=newest(engine).0));
        self.read_commit(transaction, commit)
    }

    fn read_commit(&self, transaction: &Transaction, commit: CommitSeq) -> Option<Reading> {
        match transaction.view_at(&Point::Commit(commit)) {
            Ok(view) => {
                let state = self.past.state_at(commit)?.in_database(self.past.database());
                Some(Reading::new(view, Rc::new(state), &[]))
            }
            Err(Error::PointTooOld { oldest })
                if commit < oldest && oldest <= self.past.promised =>
            {
                None
            }
            Err(error) => panic!("{error:?} at {commit}, with {} promised", self.past.promised),
        }
    }

    fn read_time(&mut self, engine: &Engine, transaction: &Transaction) {
        let past = &mut self.past;
        let asked_before = self.rng.choice(past.answered.keys()).filter(|_| self.rng.bool());
        let time =
            asked_before.copied().unwrap_or(Time(past.clock.now().0 - self.rng.u64(..2) * 100));
        let commit = match transaction.view_at(&Point::Time(time)) {
            Ok(view) => view.snapshot().commit(),
            Err(Error::PointTooOld { oldest }) => {
                return assert!(past.answered.get(&time).is_none_or(|&commit| commit < oldest));
            }
            Err(Error::FuturePoint) => return assert!(time > past.clock.now()),
            Err(error) => panic!("{error:?}"),
        };
        assert_eq!(*past.answered.entry(time).or_insert(commit), commit);
        assert!(past.answered.values().is_sorted());
        assert!(past.states.range(..=commit).all(|(_, (_, at))| *at <= time));
        assert!(time <= past.clock.highest() || commit == newest(engine));
    }

    /// Starts a backup, or copies a little more of one, and opens the copy once it is whole.
    fn back_up(&mut self, engine: &Engine) {
        let (mut backup, mut restore, disk, state) = self.past.backup.take().unwrap_or_else(|| {
            let disk = SimDisk::new(0);
            let restore = Restore::begin(Arc::new(disk.clone())).unwrap();
            (engine.backup(&engine.backend()).unwrap(), restore, disk, self.committed.clone())
        });
        for _ in 0..self.rng.usize(..20) {
            let Some(part) = backup.advance().unwrap() else {
                restore.finish().unwrap();
                let copy = Engine::open(Arc::new(disk), &manual()).unwrap();
                assert_eq!(Some(copy.window(self.past.database())), state.window);
                let backend = copy.backend();
                backend.enter(self.past.database());
                for (&name, &commit) in &state.names {
                    let point = Point::Name(name.into());
                    let view = copy.begin(&backend, Mode::default()).view_at(&point).unwrap();
                    let then =
                        self.past.state_at(commit).unwrap().in_database(self.past.database());
                    Reading::new(view, Rc::new(then), &[]).check_all().unwrap();
                }
                return Reading::new(copy.view(), state, &[]).check_all().unwrap();
            };
            restore.add(&part).unwrap();
        }
        self.past.backup = Some((backup, restore, disk, state));
    }

    /// Reads every name, and every point in the window at which the model changed.
    pub(super) fn check_past(&mut self, engine: &Engine) {
        self.age(engine);
        let backend = engine.backend();
        let database = self.past.database();
        backend.enter(database);
        let transaction = engine.begin(&backend, Mode::default());
        assert_eq!(Some(engine.window(database)), self.committed.window);
        for &commit in self.past.states.keys() {
            if let Some(mut reading) = self.read_commit(&transaction, commit) {
                reading.check_all().unwrap();
            }
        }
        let named = engine.view().named_snapshots(database).unwrap();
        assert!(named.iter().map(|named| &*named.name).eq(self.committed.names.keys().copied()));
        for (&name, &commit) in &self.committed.names {
            let view = transaction.view_at(&Point::Name(name.into())).unwrap();
            assert_eq!(view.snapshot().commit(), commit);
            self.read_commit(&transaction, commit).unwrap().check_all().unwrap();
        }
    }

    /// After a vacuum with no reader, exactly the versions of the window and the names are left.
    pub(super) fn check_clean(&mut self, engine: &Engine) {
        engine.vacuum().unwrap();
        let usage = engine.usage(self.past.database()).unwrap();
        assert!(usage.window_bytes <= usage.window.bytes, "{usage:?}");
        let in_window = self.past.states.range(usage.oldest..).map(|(&commit, _)| commit);
        let points = in_window.chain([usage.oldest]).chain(self.committed.names.values().copied());
        let states: Vec<_> = points.map(|commit| self.past.state_at(commit)).collect();
        if self.past.state_at(usage.oldest).is_none() {
            return;
        }
        for &space in &self.spaces {
            let past =
                states.iter().flatten().filter(|_| space.database_id() == self.past.database());
            let states: Vec<_> = past.chain([&self.committed]).collect();
            let versions: BTreeSet<_> =
                states.iter().flat_map(|state| state.entries(space)).collect();
            let size = engine.size(space).unwrap();
            let stored = size.current + size.history;
            let needed = versions.len() as u64;
            // A dropped space may keep versions that ended in the window together with it.
            let is_dropped = !self.committed.spaces.contains(&space);
            let is_kept = is_dropped && states.iter().any(|state| state.spaces.contains(&space));
            assert!(
                stored == needed || (is_kept && stored > needed),
                "{space}: {size:?}, {needed}"
            );
            assert_eq!((size.chains, size.pending), (0, 0), "space {space}");
        }
    }
}

/// Returns whether only time moves the window's horizon.
fn keeps_all(window: Window) -> bool {
    window.is_open() && window.bytes == UNLIMITED && window.dropped_bytes == Some(UNLIMITED)
}

pub fn newest(engine: &Engine) -> CommitSeq {
    engine.view().snapshot().commit()
}
