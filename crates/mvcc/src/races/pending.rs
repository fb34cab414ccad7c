//! Readers and writers that meet a key while it moves into or out of a pending tree.

use shuttle::thread;

use super::{Fixture, explore};
use crate::history::window::Window;
use crate::lock::Wait;
use crate::lock::row::RowLock;
use crate::transaction::row_lock::Locked;

/// Enough keys for one transaction to spill several times.
const KEYS: u64 = 24;

fn filled() -> Fixture {
    let db = Fixture::spilling_by(Window::CLOSED, 2 << 10);
    db.set(0..KEYS, Some(0)).unwrap();
    db.engine.vacuum().unwrap();
    db
}

fn rows_of(value: u64) -> Vec<(u64, u64)> {
    (0..KEYS).map(|key| (key, value)).collect()
}

#[test]
fn a_reader_finds_its_version_while_clean_up_folds() {
    explore(|| {
        let db = &filled();
        let old = &db.engine.view();
        db.set(0..KEYS, Some(1)).unwrap();
        assert!(db.engine.size(db.space).unwrap().pending > 0);
        thread::scope(|scope| {
            // The second pass forgets the xids that the first has folded.
            scope.spawn(|| (0..2).for_each(|_| db.engine.vacuum().unwrap()));
            for _ in 0..3 {
                scope.spawn(move || {
                    assert_eq!(db.rows(&db.engine.view()), rows_of(1));
                    assert_eq!(db.rows(old), rows_of(0));
                });
            }
        });
    });
}

#[test]
fn no_write_is_lost_to_a_spill() {
    explore(|| {
        let db = &filled();
        thread::scope(|scope| {
            scope.spawn(|| db.increment_all(0..KEYS));
            for key in (0..KEYS).step_by(8) {
                scope.spawn(move || db.increment(key));
            }
        });
        let expected = (0..KEYS).map(|key| (key, if key % 8 == 0 { 2 } else { 1 }));
        assert_eq!(db.rows(&db.engine.view()), Vec::from_iter(expected));
    });
}

#[test]
fn a_bulk_delete_takes_no_key_that_another_has_locked() {
    // The locks are too few to spill, since only one thread may write to the base.
    const STEP: usize = 8;
    explore(|| {
        let db = &filled();
        let keys: Vec<_> = (0..KEYS).map(u64::to_be_bytes).collect();
        let keys: Vec<_> = keys.iter().map(|key| &key[..]).collect();
        let (deleter, locker) = (db.begin(), db.begin());
        let views = [&deleter, &locker].map(|transaction| transaction.view(false).unwrap());
        thread::scope(|scope| {
            let locks = scope.spawn(|| {
                let lock =
                    |key| locker.lock_row(&views[1], db.space, key, RowLock::Share, Wait::GiveUp);
                Vec::from_iter(
                    keys.iter()
                        .step_by(STEP)
                        .map(|key| matches!(lock(key).unwrap(), Locked::Unchanged)),
                )
            });
            let deleted = deleter.delete_untouched(&views[0], db.space, &keys, None).unwrap();
            let mut locks = locks.join().unwrap().into_iter();
            for (position, is_deleted) in deleted.into_iter().enumerate() {
                let is_locked = position % STEP == 0 && locks.next().unwrap();
                assert_ne!(is_deleted, is_locked, "key {position}");
            }
        });
    });
}
