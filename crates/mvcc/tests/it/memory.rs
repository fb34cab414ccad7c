//! The memory budget bounds memory, not data.

use tarn_mvcc::{Error, LockMode, LockTag, StoreError, Wait};

use super::*;

fn tiny() -> Database {
    Database::new(Options { memory: TINY_MEMORY, ..manual() })
}

fn padded(value: u64) -> Vec<u8> {
    [&value.to_be_bytes()[..], &[0; 192]].concat()
}

#[test]
fn many_commits_hold_more_than_the_budget() {
    let db = tiny();
    for batch in 0..1000 {
        db.set(batch * 20..(batch + 1) * 20, 7);
        assert!(db.size(db.space).unwrap().chains < 200);
    }
    let db = db.crash_and_recover();
    assert!(db.rows(&db.view()) == rows_of(0..20_000, 7));
}

#[test]
fn one_transaction_inserts_more_than_the_budget() {
    let db = tiny();
    let transaction = db.start(Isolation::ReadCommitted);
    let view = transaction.view(true).unwrap();
    let mut loader = transaction.loader(&view, db.space);
    for key in (0..10_000_u64).step_by(2) {
        loader.push(&key.to_be_bytes(), &padded(7)).unwrap();
        transaction.insert(&view, db.space, &(key + 1).to_be_bytes(), &padded(7)).unwrap();
    }
    loader.finish().unwrap();
    assert!(db.size(db.space).unwrap().chains < 200);
    assert!(transaction.insert(&view, db.space, &1_u64.to_be_bytes(), &[]).unwrap().is_some());
    assert_eq!((db.rows(&view), db.rows(&db.view())), (vec![], vec![]));
    transaction.commit().unwrap();

    drop((view, transaction));
    let db = db.crash_and_recover();
    assert!(db.rows(&db.view()) == rows_of(0..10_000, 7));
}

#[test]
fn many_loads_share_the_working_memory() {
    let db = tiny();
    let start = |_| {
        let transaction = db.start(Isolation::ReadCommitted);
        let view = transaction.view(true).unwrap();
        (transaction.loader(&view, db.space), view, transaction)
    };
    let mut loads: Vec<_> = (0..20).map(start).collect();
    for key in (0..4000_u64).step_by(2) {
        let (loader, view, transaction) = &mut loads[(key / 2 % 20) as usize];
        loader.push(&key.to_be_bytes(), &padded(7)).unwrap();
        transaction.insert(view, db.space, &(key + 1).to_be_bytes(), &padded(7)).unwrap();
    }
    for (loader, _, transaction) in loads {
        loader.finish().unwrap();
        transaction.commit().unwrap();
    }
    assert!(db.rows(&db.view()) == rows_of(0..4000, 7));
}

#[test]
fn a_small_transaction_commits_while_another_has_all_the_memory() {
    let db = tiny();
    let mut sort = db.reserve(&db.backend(), "a sort");
    sort.grow(TINY_MEMORY).unwrap_err();
    db.set([1], 7);
    assert_eq!(db.rows(&db.view()), [(1, 7)]);
}

#[test]
fn looking_for_duplicates_does_not_fill_memory() {
    let db = tiny();
    db.set(0..2000, 1);
    let transaction = db.start(Isolation::ReadCommitted);
    (2000..4000).for_each(|key| db.put(&transaction, key, 1).unwrap());
    for key in 0..4000_u64 {
        assert!(transaction.await_newest(db.space, &key.to_be_bytes()).unwrap().is_some());
    }
    assert!(db.size(db.space).unwrap().chains < 200);
}

#[test]
fn advisory_locks_count_as_working_memory() {
    let db = tiny();
    let transaction = db.start(Isolation::ReadCommitted);
    let locked = (0..2000).try_for_each(|key| {
        let tag = LockTag::Advisory { database: 1, key, is_pair: false };
        transaction.lock(tag, LockMode::Exclusive, Wait::Block).map(drop)
    });
    assert!(matches!(locked, Err(Error::OutOfMemory { .. })));
    transaction.rollback();
    assert_eq!(db.working_bytes(), 0);
}

#[test]
fn a_loader_notices_a_key_that_an_earlier_extent_had() {
    let db = tiny();
    let transaction = db.start(Isolation::ReadCommitted);
    let mut loader = transaction.loader(&transaction.view(true).unwrap(), db.space);
    let pushed =
        (0..500_u64).chain([3]).try_for_each(|n| loader.push(&n.to_be_bytes(), &padded(n)));
    let loaded = pushed.and_then(|()| loader.finish());
    assert!(matches!(loaded, Err(Error::DuplicateKey(key)) if number(&key) == 3));
}

#[test]
fn a_loader_sorts_more_keys_than_one_merge_takes() {
    let db = tiny();
    let files = db.disk.files().len();
    let mut keys: Vec<_> = (0..12_000_u64).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut keys);
    let transaction = db.start(Isolation::ReadCommitted);
    let mut loader = transaction.loader(&transaction.view(true).unwrap(), db.space);
    keys.iter().for_each(|key| loader.push(&key.to_be_bytes(), &padded(7)).unwrap());
    assert_eq!(db.size(db.space).unwrap().current, 0);
    loader.finish().unwrap();
    // The loaded keys can be changed before the commit.
    (0..1000).for_each(|key| db.delete(&transaction, key).unwrap());
    (1000..2000).for_each(|key| db.put(&transaction, key, 8).unwrap());
    transaction.commit().unwrap();
    assert!(db.rows(&db.view()) == [rows_of(1000..2000, 8), rows_of(2000..12_000, 7)].concat());
    assert_eq!((db.disk.files().len(), db.working_bytes()), (files, 0));
}

#[test]
fn a_loader_notices_a_key_that_two_runs_have() {
    let db = tiny();
    let transaction = db.start(Isolation::ReadCommitted);
    let mut loader = transaction.loader(&transaction.view(true).unwrap(), db.space);
    let mut keys = (0..500_u64).rev().chain([490]);
    let pushed = keys.try_for_each(|key| loader.push(&key.to_be_bytes(), &padded(key)));
    let loaded = pushed.and_then(|()| loader.finish());
    assert!(matches!(loaded, Err(Error::DuplicateKey(key)) if number(&key) == 490));
}

#[test]
fn updates_go_on_while_another_session_has_all_the_memory() {
    let db = tiny();
    db.set(0..300, 1);
    let mut sort = db.reserve(&db.backend(), "a sort");
    while sort.grow(100).is_ok() {}
    db.set(0..300, 2);
    assert!(db.rows(&db.view()) == rows_of(0..300, 2));
}

#[test]
fn a_stalled_writer_hears_of_a_full_disk_and_resumes_after_it() {
    let db = Database::new(Options { memory: TINY_MEMORY, ..Options::default() });
    db.disk.set_room(Some(0));
    let write = |key| {
        let transaction = db.start(Isolation::ReadCommitted);
        db.put(&transaction, key, 1).and_then(|()| transaction.commit())
    };
    let (written, error) = (0..).find_map(|key| Some((key, write(key).err()?))).unwrap();
    assert!(matches!(error, Error::Store(StoreError::DiskFull { .. })), "{error}");
    assert_eq!(db.rows(&db.view()), rows_of(0..written, 1));

    db.disk.set_room(None);
    (written..written + 500).try_for_each(|key| write(key).map(drop)).unwrap();
    assert_eq!(db.rows(&db.view()), rows_of(0..written + 500, 1));
}
