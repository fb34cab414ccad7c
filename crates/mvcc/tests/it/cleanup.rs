//! Clean-up keeps what somebody can see, and nothing else.

use super::*;

#[test]
fn an_old_reader_costs_one_version_for_each_changed_key() {
    let db = Database::new(manual());
    db.set(0..20, 0);
    let reader = db.view();
    for round in 1..=300 {
        db.set(0..10, round);
        if round % 70 == 0 {
            db.checkpoint().unwrap();
        }
    }
    assert_eq!(db.vacuumed(), [0, 20, 10]);
    assert_eq!(db.rows(&reader), rows_of(0..20, 0));
    drop(reader);
    assert_eq!(db.vacuumed(), [0, 20, 0]);
}

#[test]
fn each_version_goes_with_its_last_reader_in_any_order() {
    let db = Database::new(manual());
    let [oldest, middle, newest] = [1, 2, 3].map(|value| {
        db.set(0..5, value);
        db.view()
    });
    db.set([9], 0);
    let beside_newest = db.view();
    db.set(0..5, 4);
    assert_eq!(db.vacuumed(), [0, 6, 15]);
    drop(middle);
    assert_eq!(db.vacuumed(), [0, 6, 10]);
    drop(newest);
    assert_eq!(db.vacuumed(), [0, 6, 10]);
    drop(beside_newest);
    assert_eq!(db.vacuumed(), [0, 6, 5]);
    assert_eq!(db.rows(&oldest), rows_of(0..5, 1));
}

#[test]
fn a_hot_key_is_pruned_in_memory_without_a_checkpoint() {
    let db = Database::new(Options { memory: TINY_MEMORY, ..manual() });
    db.set([1], 0);
    let reader = db.view();
    (1..2000).for_each(|value| db.set([1], value));
    // Without pruning, the chain would have made a writer checkpoint.
    assert_eq!(db.size(db.space).unwrap().current, 0);
    assert_eq!(db.rows(&reader), [(1, 0)]);
}

#[test]
fn keys_that_came_and_went_beside_a_reader_leave_nothing() {
    let db = Database::new(manual());
    let _reader = db.view();
    db.set(0..100, 1);
    db.checkpoint().unwrap();
    let transaction = db.start(Isolation::ReadCommitted);
    (0..100).for_each(|key| db.delete(&transaction, key).unwrap());
    transaction.commit().unwrap();
    assert_eq!(db.vacuumed(), [0, 0, 0]);
}

#[test]
fn a_dropped_space_is_erased_once_no_older_snapshot_is_left() {
    let db = Database::new(manual());
    db.set(0..50, 1);
    let reader = db.view();
    let transaction = db.start(Isolation::ReadCommitted);
    transaction.drop_space(db.space).unwrap();
    transaction.commit().unwrap();
    assert_eq!(db.vacuumed(), [0, 50, 0]);
    assert_eq!(db.rows(&reader), rows_of(0..50, 1));
    drop(reader);
    assert_eq!(db.crash_and_recover().vacuumed(), [0, 0, 0]);
}

#[test]
fn an_extent_without_a_commit_is_swept_from_among_other_keys() {
    for crashes in [false, true] {
        let mut db = Database::new(Options { memory: TINY_MEMORY, ..manual() });
        db.set([0, 1000, 5000], 1);
        let transaction = db.start(Isolation::ReadCommitted);
        (1..1000).chain(1001..2000).for_each(|key| db.put(&transaction, key, 2).unwrap());
        assert!(db.vacuumed()[1] > 1900);
        drop(transaction);
        if crashes {
            db = db.crash_and_recover();
        }
        assert_eq!(db.rows(&db.view()), [(0, 1), (1000, 1), (5000, 1)]);
        assert_eq!(db.vacuumed(), [0, 3, 0]);
    }
}
