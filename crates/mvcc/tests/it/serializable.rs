//! Serializable lets no cycle commit, and leaves unrelated transactions alone.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use fastrand::Rng;
use tarn_mvcc::Isolation::{RepeatableRead, Serializable};
use tarn_mvcc::{Conflict, Direction, Error, Locked, RowLock, Wait};

use super::*;

fn is_refused<T>(result: Result<T>) -> bool {
    match result {
        Ok(_) => false,
        Err(Error::Conflict(Conflict::Dependencies)) => true,
        Err(error) => panic!("{error}"),
    }
}

fn read_only(db: &Database, deferrable: bool) -> Transaction {
    db.begin(&db.backend(), Mode { isolation: Serializable, read_only: true, deferrable })
}

#[test]
fn write_skew_is_refused_even_after_clean_up() {
    for isolation in [RepeatableRead, Serializable] {
        let db = Database::new(manual());
        let [a, b] = [(); 2].map(|()| db.start(isolation));
        assert_eq!([&a, &b].map(|reader| db.rows(&reader.view(false).unwrap()).len()), [0, 0]);
        db.put(&a, 1, 1).unwrap();
        a.commit().unwrap();
        db.vacuum().unwrap();
        let refused = is_refused(db.put(&b, 2, 1).and_then(|()| b.commit()));
        assert_eq!(refused, isolation == Serializable);
    }
}

#[test]
fn disjoint_keys_do_not_conflict() {
    let db = Database::new(manual());
    db.set(0..100, 0);
    let transactions = [(); 4].map(|()| db.start(Serializable));
    for (key, transaction) in (0..100).zip(transactions.iter().cycle()) {
        db.get(transaction, key).unwrap();
        db.put(transaction, key, 1).unwrap();
    }
    assert!(transactions.iter().all(|transaction| !is_refused(transaction.commit())));
}

#[test]
fn a_reader_completes_an_anomaly_only_if_it_sees_the_first_commit() {
    for reader_is_late in [false, true] {
        let db = Database::new(manual());
        let pivot = db.start(Serializable);
        let out = db.start(Serializable);
        let reader = read_only(&db, false);
        db.get(&pivot, 1).unwrap();
        if !reader_is_late {
            reader.view(false).unwrap();
        }
        db.put(&out, 1, 1).unwrap();
        out.commit().unwrap();
        db.rows(&reader.view(false).unwrap());
        reader.commit().unwrap();
        assert_eq!(is_refused(db.put(&pivot, 2, 1).and_then(|()| pivot.commit())), reader_is_late);
    }
}

#[test]
fn a_deferrable_reader_waits_for_a_safe_snapshot() {
    let db = Database::new(manual());
    let [pivot, out] = [(); 2].map(|()| db.start(Serializable));
    db.get(&pivot, 1).unwrap();
    db.put(&out, 1, 1).unwrap();
    out.commit().unwrap();
    db.put(&pivot, 2, 1).unwrap();
    std::thread::scope(|scope| {
        let rows = scope.spawn(|| db.rows(&read_only(&db, true).view(false).unwrap()));
        while db.locks().statuses().iter().all(|status| status.waiting_since.is_none()) {
            assert!(!rows.is_finished(), "the reader did not wait");
            std::thread::yield_now();
        }
        pivot.commit().unwrap();
        assert_eq!(rows.join().unwrap(), [(1, 1), (2, 1)]);
    });
}

#[test]
fn a_deferrable_reader_does_not_wait_for_a_commit_that_failed() {
    let db = Database::new(manual());
    let [pivot, out] = [(); 2].map(|()| db.start(Serializable));
    db.get(&pivot, 1).unwrap();
    db.put(&out, 1, 1).unwrap();
    out.commit().unwrap();
    db.put(&pivot, 2, 1).unwrap();
    db.disk.fail_after(0);
    pivot.commit().unwrap_err();
    assert_eq!(db.rows(&read_only(&db, true).view(false).unwrap()), [(1, 1)]);
}

#[test]
fn a_key_inside_a_coarsened_range_still_meets_earlier_transactions() {
    let db = Database::new(Options { serializable_ranges: 4, ..manual() });
    let [a, b] = [(); 2].map(|()| db.start(Serializable));
    db.get(&a, 51).unwrap();
    db.get(&b, 1000).unwrap();
    db.put(&a, 1000, 1).unwrap();
    (0..100).step_by(2).for_each(|key| db.put(&b, key, 1).unwrap());
    db.put(&b, 51, 1).unwrap();
    a.commit().unwrap();
    assert!(is_refused(b.commit()));
}

const KEYS: u64 = 24;

/// A random transaction. It writes its own number, so a value tells who wrote it.
struct Recorded {
    transaction: Transaction,
    number: u64,
    is_read_only: bool,
    /// Each key, and whose version it saw. Zero is the first state.
    reads: Vec<(u64, u64)>,
    writes: BTreeSet<u64>,
}

impl Recorded {
    fn act(&mut self, db: &Database, rng: &mut Rng) -> Result<()> {
        let view = self.transaction.view(false)?;
        let key = rng.u64(..KEYS);
        let bytes = key.to_be_bytes();
        match rng.u8(..10) {
            0 => {
                let end = Bound::Excluded((key + rng.u64(..12)).to_be_bytes().to_vec());
                let direction = [Direction::Forward, Direction::Backward][rng.usize(..2)];
                let mut scan =
                    view.scan(db.space, (Bound::Included(bytes.to_vec()), end), direction);
                while let Some(entry) = scan.advance()? {
                    self.reads.push((number(entry.key), number(entry.value)));
                }
            }
            1..5 if !self.is_read_only => {
                let lock = RowLock::Update;
                if let Locked::Unchanged =
                    self.transaction.lock_row(&view, db.space, &bytes, lock, Wait::GiveUp)?
                {
                    db.put(&self.transaction, key, self.number)?;
                    self.writes.insert(key);
                }
            }
            _ => self.reads.push((key, db.get(&self.transaction, key)?.unwrap())),
        }
        Ok(())
    }
}

/// Runs random transactions, and returns those that committed, in order.
fn history(seed: u64, isolation: Isolation) -> Vec<Recorded> {
    let mut rng = Rng::with_seed(seed);
    let serializable_ranges = [1, 2, 4, 1000][rng.usize(..4)];
    let db = Database::new(Options { serializable_ranges, ..manual() });
    db.set(0..KEYS, 0);
    let mut running = Vec::new();
    let mut committed = Vec::new();
    let width = rng.usize(2..6);
    let length = rng.u8(3..10);
    for number in 1..400 {
        if running.len() < width {
            let is_read_only = rng.u8(..4) == 0;
            let mode = Mode { isolation, read_only: is_read_only, deferrable: false };
            let transaction = db.begin(&db.backend(), mode);
            let reads = vec![];
            let writes = [].into();
            running.push(Recorded { transaction, number, is_read_only, reads, writes });
        }
        let mut recorded = running.swap_remove(rng.usize(..running.len()));
        let ends = rng.u8(..length) == 0;
        match if ends {
            recorded.transaction.commit().map(drop)
        } else {
            recorded.act(&db, &mut rng)
        } {
            Ok(()) if ends => committed.push(recorded),
            Ok(()) => running.push(recorded),
            Err(error) => assert!(matches!(error, Error::Conflict(_)), "{error}"),
        }
    }
    committed
}

/// Returns whether some serial order explains what each transaction read and overwrote.
fn is_serializable(history: &[Recorded]) -> bool {
    let mut writers = BTreeMap::from_iter((0..KEYS).map(|key| (key, vec![0])));
    let mut edges = BTreeSet::new();
    for recorded in history {
        for key in &recorded.writes {
            let writers = writers.get_mut(key).unwrap();
            edges.insert((writers[writers.len() - 1], recorded.number));
            writers.push(recorded.number);
        }
    }
    for recorded in history {
        for (key, writer) in &recorded.reads {
            edges.insert((*writer, recorded.number));
            let next = writers[key].iter().skip_while(|other| *other != writer).nth(1);
            edges.extend(next.map(|&next| (recorded.number, next)));
        }
    }
    edges.retain(|(from, to)| from != to);
    // Taking away whatever has no predecessor leaves exactly the cycles and what follows them.
    loop {
        let before = edges.len();
        let targets = BTreeSet::from_iter(edges.iter().map(|&(_, to)| to));
        edges.retain(|(from, _)| targets.contains(from));
        if edges.len() == before {
            return edges.is_empty();
        }
    }
}

#[test]
fn random_histories_have_no_cycle_however_coarse_the_ranges() {
    assert!(!(0..20).all(|seed| is_serializable(&history(seed, RepeatableRead))));
    for seed in seeds(200) {
        let history = history(seed, Serializable);
        assert!(!history.is_empty() && is_serializable(&history), "seed {seed}");
    }
}
