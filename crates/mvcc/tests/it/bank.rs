//! Threads move money about while readers audit it and checkpoints run all the time.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use tarn_mvcc::{Counter, Error, LockTimeouts, Locked, RowLock, Wait};

use super::*;

const ACCOUNTS: u64 = 300;
const BALANCE: u64 = 1_000_000;
const TELLERS: u64 = 6;
const TRANSFERS: u64 = 400;

/// Moves money between two accounts, and adds receipts that are worth nothing. Returns how many.
fn transfer(db: &Database, transaction: &Transaction, rng: &mut Rng) -> Result<u64> {
    let amount = rng.i64(1..100);
    for change in [-amount, amount] {
        let among = [4, ACCOUNTS][rng.usize(..2)];
        let view = transaction.view(true)?;
        let key = rng.u64(..among).to_be_bytes();
        let seen = view.get(db.space, &key, |entry| number(entry.value))?.unwrap();
        let balance =
            match transaction.lock_row(&view, db.space, &key, RowLock::Update, Wait::Block)? {
                Locked::Unchanged => seen,
                Locked::Updated(newest) => number(&newest.value),
                other => panic!("{other:?}"),
            };
        transaction.put(&view, db.space, &key, &balance.strict_add_signed(change).to_be_bytes())?;
    }
    // Now and then, enough for an extent.
    let receipts = if rng.u8(..60) == 0 { 80 } else { 1 };
    for _ in 0..receipts {
        db.put(transaction, ACCOUNTS + db.next_id(Counter::Row)?, 0)?;
    }
    if rng.u8(..8) == 0 {
        transaction.rollback();
        return Ok(0);
    }
    transaction.commit().map(|_| receipts)
}

fn teller(db: &Database, seed: u64) -> u64 {
    let backend = db.backend();
    let mut rng = Rng::with_seed(seed);
    backend.set_lock_timeouts(LockTimeouts { give_up: None, deadlock: Duration::from_millis(2) });
    let levels = [Isolation::ReadCommitted, Isolation::RepeatableRead, Isolation::Serializable];
    let receipts = (0..TRANSFERS).map(|_| {
        let mode = Mode { isolation: levels[rng.usize(..3)], ..Mode::default() };
        match transfer(db, &db.begin(&backend, mode), &mut rng) {
            Err(Error::Conflict(_) | Error::Deadlock { .. }) => 0,
            result => result.unwrap(),
        }
    });
    receipts.sum()
}

fn audit(db: &Database, view: &View) -> Vec<(u64, u64)> {
    let rows = db.rows(view);
    assert_eq!(rows.iter().map(|(_, balance)| balance).sum::<u64>(), ACCOUNTS * BALANCE);
    rows
}

#[test]
fn every_snapshot_adds_up() {
    for seed in seeds(1) {
        let db = Database::new(Options {
            memory: 2 * TINY_MEMORY,
            log_segment_bytes: 16 << 10,
            ..Options::default()
        });
        db.set(0..ACCOUNTS, BALANCE);
        let first = db.view();
        let closing = AtomicBool::new(false);
        let receipts: u64 = thread::scope(|scope| {
            scope.spawn(|| {
                while !closing.load(Ordering::Relaxed) {
                    let view = db.view();
                    let rows = audit(&db, &view);
                    db.vacuum().unwrap();
                    assert!(audit(&db, &view) == rows);
                    assert!(audit(&db, &first) == rows_of(0..ACCOUNTS, BALANCE));
                }
            });
            let db = &db;
            let start = |number| scope.spawn(move || teller(db, seed * TELLERS + number));
            let tellers: Vec<_> = (0..TELLERS).map(start).collect();
            let results: Vec<_> = tellers.into_iter().map(|teller| teller.join()).collect();
            closing.store(true, Ordering::Relaxed);
            results.into_iter().map(Result::unwrap).sum()
        });
        assert!(receipts > 0 && db.locks().statuses().is_empty());
        assert_eq!(db.working_bytes(), 0);

        let rows = audit(&db, &db.view());
        drop(first);
        let db = db.crash_and_recover();
        assert!(audit(&db, &db.view()) == rows);
        assert_eq!(db.vacuumed(), [0, ACCOUNTS + receipts, 0]);
    }
}
