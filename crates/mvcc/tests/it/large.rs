//! Transactions whose updates, deletes and row locks outgrow memory.

use std::thread;
use std::time::Duration;

use tarn_mvcc::{Error, Fate, Interrupt, Locked, Point, RowLock, StoreError, Wait, Window};

use super::*;

const KEYS: u64 = 2000;

/// A database whose keys are all 1, and in the base.
fn filled(options: Options) -> Database {
    let db = Database::new(Options { memory: TINY_MEMORY, ..options });
    db.set(0..KEYS, 1);
    db.vacuum().unwrap();
    db
}

fn put_all(db: &Database, transaction: &Transaction, keys: Range<u64>, value: u64) {
    keys.for_each(|key| db.put(transaction, key, value).unwrap());
}

fn try_lock(db: &Database, transaction: &Transaction, key: u64, lock: RowLock) -> Locked {
    let view = transaction.view(true).unwrap();
    transaction.lock_row(&view, db.space, &key.to_be_bytes(), lock, Wait::GiveUp).unwrap()
}

fn pending(db: &Database) -> u64 {
    db.size(db.space).unwrap().pending
}

#[test]
fn updates_and_deletes_take_little_memory_and_leave_old_snapshots_alone() {
    let db = filled(manual());
    let before = db.view();
    let transaction = db.start(Isolation::Serializable);
    for key in 0..KEYS {
        match key < KEYS / 2 {
            true => db.put(&transaction, key, 2).unwrap(),
            false => db.delete(&transaction, key).unwrap(),
        }
        assert!(db.working_bytes() < TINY_MEMORY / 8 && db.size(db.space).unwrap().chains < 100);
    }
    assert!(db.rows(&transaction.view(false).unwrap()) == rows_of(0..KEYS / 2, 2));
    assert!(db.rows(&db.view()) == rows_of(0..KEYS, 1));
    transaction.commit().unwrap();

    for is_folded in [false, true] {
        assert_eq!(pending(&db) == 0, is_folded);
        assert!(db.rows(&before) == rows_of(0..KEYS, 1));
        assert!(db.rows(&db.view()) == rows_of(0..KEYS / 2, 2));
        assert_eq!(db.vacuumed(), [0, KEYS / 2, KEYS]);
    }
}

#[test]
fn a_crash_keeps_all_of_a_large_transaction_or_none() {
    for (commits, checkpoints) in [(false, false), (false, true), (true, false), (true, true)] {
        let db = filled(manual());
        let transaction = db.start(Isolation::ReadCommitted);
        put_all(&db, &transaction, 0..KEYS, 2);
        if commits {
            transaction.commit().unwrap();
        }
        if checkpoints {
            db.checkpoint().unwrap();
        }
        db.disk.crash();
        drop(transaction);
        let db = db.crash_and_recover();
        let expected = rows_of(0..KEYS, if commits { 2 } else { 1 });
        assert!(pending(&db) > 0 && db.rows(&db.view()) == expected);
        assert_eq!((db.vacuumed(), pending(&db)), ([0, KEYS, 0], 0));
        assert!(db.rows(&db.view()) == expected);
    }
}

#[test]
fn a_savepoint_undoes_changes_that_have_left_memory() {
    let db = filled(manual());
    let transaction = db.start(Isolation::ReadCommitted);
    put_all(&db, &transaction, 0..2, 2);
    let savepoint = transaction.savepoint().unwrap();
    put_all(&db, &transaction, 0..KEYS, 3);
    transaction.rollback_to(savepoint);
    put_all(&db, &transaction, 1000..KEYS, 4);
    db.set([2], 1);
    transaction.commit().unwrap();
    let expected = [rows_of(0..2, 2), rows_of(2..1000, 1), rows_of(1000..KEYS, 4)].concat();
    assert!(db.rows(&db.view()) == expected);
    assert_eq!(db.working_bytes(), 0);
}

#[test]
fn row_locks_hold_after_they_have_left_memory() {
    let db = filled(manual());
    let [first, second, writer] = [(); 3].map(|()| db.start(Isolation::ReadCommitted));
    for key in 0..KEYS {
        assert!(matches!(try_lock(&db, &first, key, RowLock::Share), Locked::Unchanged));
        assert!(matches!(try_lock(&db, &second, key, RowLock::Share), Locked::Unchanged));
    }
    db.vacuum().unwrap();
    assert!(db.size(db.space).unwrap().chains < 100 && !first.has_written(db.space));
    for holder in [first, second] {
        assert!(matches!(try_lock(&db, &writer, 7, RowLock::NoKeyUpdate), Locked::Busy));
        holder.commit().unwrap();
        db.vacuum().unwrap();
    }
    assert!(matches!(try_lock(&db, &writer, 7, RowLock::NoKeyUpdate), Locked::Unchanged));
    assert_eq!(pending(&db), 0);
}

#[test]
fn a_key_that_is_written_over_and_over_keeps_only_the_versions_that_matter() {
    let db = Database::new(Options { spill_bytes: 16 << 10, ..manual() });
    db.set([0], 1);
    let transaction = db.start(Isolation::ReadCommitted);
    let mut cursor = None;
    for value in 2..5000 {
        db.put(&transaction, 0, value).unwrap();
        if value == 100 {
            cursor = Some(transaction.view(false).unwrap());
        }
    }
    assert_eq!(db.rows(&cursor.unwrap())[0], (0, 100));
    let view = transaction.view(false).unwrap();
    let mut versions = view.versions(db.space, transaction.reserve("a test")).unwrap();
    let own = std::iter::from_fn(|| versions.advance().unwrap())
        .filter(|version| version.begin.fate == Fate::Own);
    assert!((2..200).contains(&own.count()));
    transaction.commit().unwrap();
    assert_eq!(db.rows(&db.view())[0], (0, 4999));
}

#[test]
fn a_cached_value_gives_way_to_a_write_that_has_left_memory() {
    let db = filled(manual());
    let watched = db.watch(db.space);
    let cached = |view: &View| {
        let decode = |bytes: &[u8]| Ok::<_, ()>((number(bytes), 8));
        *view.get_decoded(&watched, &0_u64.to_be_bytes(), decode).unwrap().unwrap().unwrap()
    };
    assert_eq!(cached(&db.view()), 1);
    let transaction = db.start(Isolation::ReadCommitted);
    put_all(&db, &transaction, 0..KEYS, 2);
    assert_eq!([cached(&transaction.view(false).unwrap()), cached(&db.view())], [2, 1]);
    transaction.commit().unwrap();
    assert_eq!(cached(&db.view()), 2);
}

#[test]
fn a_series_of_large_transactions_waits_for_folding() {
    let db = filled(manual());
    let mut sizes = Vec::new();
    for value in 2..12 {
        db.set(0..KEYS, value);
        sizes.push(db.verify().unwrap().0);
    }
    assert!(sizes.iter().all(|&bytes| bytes < sizes[0] * 2), "{sizes:?}");
}

#[test]
fn a_full_disk_fails_a_large_transaction_and_loses_nothing() {
    let db = filled(Options { reserve_bytes: 256 << 10, ..manual() });
    db.disk.set_room(Some(64 << 10));
    let transaction = db.start(Isolation::ReadCommitted);
    let view = transaction.view(true).unwrap();
    let put = |key: u64| transaction.put(&view, db.space, &key.to_be_bytes(), &[0; 2000]);
    let error = (0..KEYS).try_for_each(put).unwrap_err();
    assert!(matches!(error, Error::Store(StoreError::DiskFull { .. })), "{error}");
    transaction.rollback();
    db.reclaim(&db.backend()).unwrap();
    db.set([0], 1);
    assert!(pending(&db) == 0 && db.rows(&db.view()) == rows_of(0..KEYS, 1));
}

#[test]
fn the_window_reads_each_point_between_large_commits() {
    let mut db = Database::new(Options { memory: TINY_MEMORY, ..manual() });
    let transaction = db.start(Isolation::ReadCommitted);
    let window =
        Window { duration: Duration::from_secs(3600), bytes: 1 << 30, dropped_bytes: None };
    db.space = transaction.create_database(window).unwrap();
    transaction.commit().unwrap();
    drop(transaction);
    let commits = [1, 2, 3].map(|value| {
        db.set(0..KEYS, value);
        db.view().snapshot().commit()
    });
    for _ in 0..2 {
        let backend = db.backend();
        backend.enter(db.space.database_id());
        for (value, commit) in (1..).zip(commits) {
            let view = db.begin(&backend, Mode::default()).view_at(&Point::Commit(commit)).unwrap();
            assert!(db.rows(&view) == rows_of(0..KEYS, value));
        }
        assert_eq!(db.vacuumed(), [0, KEYS, 2 * KEYS]);
        db = db.crash_and_recover();
    }
}

/// Large and small writers add to the same keys, while the background checkpoints and folds.
#[test]
fn no_increment_is_lost_and_no_reader_sees_half_a_commit() {
    const ROUNDS: u64 = 6;
    let db = filled(Options::default());
    let increment = |keys: Range<u64>, by: u64| {
        let transaction = db.start(Isolation::ReadCommitted);
        let view = transaction.view(true).unwrap();
        for key in keys.map(u64::to_be_bytes) {
            let lock = RowLock::NoKeyUpdate;
            let old = match transaction.lock_row(&view, db.space, &key, lock, Wait::Block) {
                Ok(Locked::Updated(newest)) => number(&newest.value),
                Ok(_) => view.get(db.space, &key, |entry| number(entry.value)).unwrap().unwrap(),
                Err(error) => panic!("{error}"),
            };
            transaction.put(&view, db.space, &key, &(old + by).to_be_bytes()).unwrap();
        }
        transaction.commit().unwrap();
    };
    let mut small_commits = 0;
    thread::scope(|scope| {
        let writers =
            [(); 2].map(|()| scope.spawn(|| (0..ROUNDS).for_each(|_| increment(0..KEYS, 1 << 32))));
        let is_running = move || writers.iter().any(|writer| !writer.is_finished());
        let mut rng = fastrand::Rng::with_seed(1);
        while is_running() {
            let view = db.view();
            let key = rng.u64(..KEYS);
            increment(key..key + 1, 1);
            let rows = db.rows(&view);
            assert!(rows.iter().all(|(_, value)| value >> 32 == rows[0].1 >> 32));
            let sum: u64 = rows.iter().map(|(_, value)| value & u64::from(u32::MAX)).sum();
            assert_eq!(sum, KEYS + small_commits);
            small_commits += 1;
        }
    });
    let sum: u64 = db.rows(&db.view()).iter().map(|(_, value)| value).sum();
    assert_eq!(sum, KEYS + small_commits + ((2 * ROUNDS * KEYS) << 32));
}

#[test]
fn a_gap_never_covers_an_insert_that_has_left_memory() {
    let db = Database::new(Options { spill_bytes: 64 << 10, ..manual() });
    let even = || (0..100).step_by(2);
    db.set(even(), 1);
    let deleter = db.start(Isolation::ReadCommitted);
    even().for_each(|key| db.delete(&deleter, key).unwrap());
    deleter.commit().unwrap();

    // The savepoint sends the insert to the pending tree, and not to an extent.
    let inserter = db.start(Isolation::ReadCommitted);
    db.put(&inserter, 3, 2).unwrap();
    inserter.savepoint().unwrap();
    (0..1000).for_each(|_| db.put(&inserter, 100, 2).unwrap());
    assert_eq!((pending(&db), db.rows(&db.view())), (2, vec![]));
    inserter.commit().unwrap();
    assert_eq!(db.rows(&db.view()), [(3, 2), (100, 2)]);
}

#[test]
fn a_scan_over_a_large_delete_can_be_cancelled() {
    let db = filled(manual());
    let backend = db.backend();
    let transaction = db.begin(&backend, Mode::default());
    (0..KEYS).for_each(|key| db.delete(&transaction, key).unwrap());
    let mut scan = transaction.view(false).unwrap().scan_all(db.space);
    backend.cancel();
    assert!(matches!(scan.advance(), Err(Error::Interrupted(Interrupt::Cancelled))));
}

/// The helper threads write to the base while the transaction goes on, so a fault may meet any step.
#[test]
fn a_failed_write_behind_is_never_committed() {
    for operations in (0..400).step_by(9) {
        let db = Database::new(Options { background: true, spill_bytes: 16 << 10, ..manual() });
        db.set(0..KEYS, 1);
        db.vacuum().unwrap();
        let transaction = db.start(Isolation::ReadCommitted);
        let view = transaction.view(true).unwrap();
        db.disk.fail_after(operations);
        let mut loader = transaction.loader(&view, db.space);
        let mut deleter = transaction.deleter(&view, db.space);
        let mut write = |key: u64| {
            loader.push(&(KEYS + key * 7 % KEYS).to_be_bytes(), &2_u64.to_be_bytes())?;
            deleter.push(&key.to_be_bytes())
        };
        let written = (0..KEYS).try_for_each(&mut write).and(loader.finish()).and(deleter.finish());
        let is_written = written.is_ok();
        let is_committed = is_written && transaction.commit().is_ok();
        drop((view, transaction));

        let db = db.crash_and_recover();
        let rows = db.rows(&db.view());
        let is_new = rows == Vec::from_iter((KEYS..2 * KEYS).map(|key| (key, 2)));
        assert!(is_new || rows == Vec::from_iter((0..KEYS).map(|key| (key, 1))));
        assert!(if is_new { is_written } else { !is_committed }, "after {operations} operations");
    }
}
