//! The model: a database is a map, a snapshot is a copy, and a transaction is a list of changes.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::{Bound, RangeBounds};
use std::rc::Rc;

use fastrand::Rng;
use tarn_mvcc::{CommitSeq, DatabaseId, Direction, KeyRange, Result, Scan, SpaceId, View, Window};

pub type Bytes = Rc<[u8]>;
pub type Place = (SpaceId, Bytes);
/// No value is written twice, so a value also names its version.
pub type Write = (Place, Option<Bytes>);

#[derive(Clone, Default)]
pub struct State {
    pub spaces: BTreeSet<SpaceId>,
    pub values: BTreeMap<Place, Bytes>,
    pub window: Option<Window>,
    pub names: BTreeMap<&'static str, CommitSeq>,
}

impl State {
    pub fn with(&self, writes: &[Write]) -> State {
        let mut state = self.clone();
        for (place, value) in writes {
            match value {
                Some(value) => state.values.insert(place.clone(), value.clone()),
                None => state.values.remove(place),
            };
        }
        state
    }

    /// The part that a reader of the past can see.
    pub fn in_database(&self, database: DatabaseId) -> State {
        let mut state = self.clone();
        state.spaces.retain(|space| space.database_id() == database);
        state
    }

    pub fn entries(&self, space: SpaceId) -> impl Iterator<Item = (&Bytes, &Bytes)> {
        let range = (space, Bytes::default())..(SpaceId(space.0 + 1), Bytes::default());
        self.values.range(range).map(|((_, key), value)| (key, value))
    }
}

/// One of a few keys that are prefixes of each other and hold the bytes that need escaping.
pub fn awkward_key(rng: &mut Rng) -> Bytes {
    (0..rng.usize(..4)).map(|_| [0, 1, 0xFF][rng.usize(..3)]).collect()
}

/// A view, and what it must see for as long as it lives.
pub struct Reading {
    pub view: View,
    pub snapshot: Rc<State>,
    /// The snapshot with the transaction's earlier writes.
    pub expected: Rc<State>,
    pub writes_seen: usize,
    /// A scan that is part of the way through, and what is still to come.
    cursor: Option<(Scan, VecDeque<(Bytes, Bytes)>)>,
}

impl Reading {
    pub fn new(view: View, snapshot: Rc<State>, writes: &[Write]) -> Reading {
        let mut expected = snapshot.with(writes);
        expected.spaces.extend(writes.iter().map(|((space, _), _)| space));
        let expected = Rc::new(expected);
        Reading { view, snapshot, expected, writes_seen: writes.len(), cursor: None }
    }

    /// Returns the reading of the bare snapshot, which can outlive the transaction.
    pub fn committed(&self) -> Reading {
        Reading::new(self.view.committed(), self.snapshot.clone(), &[])
    }

    /// Reads a few keys, and goes on with a scan or starts one.
    pub fn check_some(&mut self, newest: &State, rng: &mut Rng) -> Result<()> {
        let space = *rng.choice(&self.expected.spaces).unwrap();
        for state in [&*self.expected, &*self.snapshot, newest] {
            let key = some_key(state, space, rng);
            let found = self.view.get(space, &key, |entry| Bytes::from(entry.value))?;
            assert_eq!(found.as_ref(), self.expected.values.get(&(space, key.clone())), "{key:?}");
        }
        if self.cursor.is_none() {
            let mut bound = || match rng.u8(..4) {
                0 => Bound::Included(some_key(newest, space, rng).to_vec()),
                1 => Bound::Excluded(some_key(newest, space, rng).to_vec()),
                _ => Bound::Unbounded,
            };
            let range = (bound(), bound());
            self.open(space, range, [Direction::Forward, Direction::Backward][rng.usize(..2)]);
        }
        self.advance(rng.usize(..60))
    }

    pub fn check_all(&mut self) -> Result<()> {
        for space in self.expected.spaces.clone() {
            self.advance(usize::MAX)?;
            self.open(space, (Bound::Unbounded, Bound::Unbounded), Direction::Forward);
        }
        self.advance(usize::MAX)
    }

    fn open(&mut self, space: SpaceId, range: KeyRange, direction: Direction) {
        let within = self.expected.entries(space).filter(|(key, _)| range.contains(&key.to_vec()));
        let mut entries: Vec<_> = within.map(|(key, value)| (key.clone(), value.clone())).collect();
        if direction == Direction::Backward {
            entries.reverse();
        }
        self.cursor = Some((self.view.scan(space, range, direction), entries.into()));
    }

    fn advance(&mut self, steps: usize) -> Result<()> {
        for _ in 0..steps {
            let Some((scan, expected)) = &mut self.cursor else { break };
            let found = scan.advance()?.map(|entry| (entry.key.into(), entry.value.into()));
            assert_eq!(found, expected.pop_front());
            if found.is_none() {
                self.cursor = None;
            }
        }
        Ok(())
    }
}

/// Returns a random key. More often than not, `state` has it.
pub fn some_key(state: &State, space: SpaceId, rng: &mut Rng) -> Bytes {
    let keys: Vec<_> = state.entries(space).map(|(key, _)| key).collect();
    rng.choice(keys).filter(|_| rng.u8(..3) > 0).cloned().unwrap_or_else(|| awkward_key(rng))
}
