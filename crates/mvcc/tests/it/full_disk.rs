//! Getting out of a full disk.

use std::time::Duration;

use tarn_mvcc::{Error, Point, Window};

use super::*;

const ROOM: usize = 6 << 20;
const WINDOW: Window =
    Window { duration: Duration::from_secs(3600), bytes: 1 << 30, dropped_bytes: None };

/// A database with a history window, on a small disk.
fn small(memory: usize) -> Database {
    let options = Options { memory, reserve_bytes: 2 << 20, ..manual() };
    let mut db = Database::new(options);
    let transaction = db.start(Isolation::ReadCommitted);
    db.space = transaction.create_database(WINDOW).unwrap();
    transaction.commit().unwrap();
    db.set(0..100, 7);
    db.disk.set_room(Some(ROOM));
    db
}

fn new_space(db: &Database) -> SpaceId {
    let transaction = db.start(Isolation::ReadCommitted);
    let space = transaction.create_space_in(db.space.database_id()).unwrap();
    transaction.commit().map(|_| space).unwrap()
}

fn write(db: &Database, space: SpaceId, key: u64) -> Result<()> {
    let transaction = db.start(Isolation::ReadCommitted);
    transaction.put(&transaction.view(true)?, space, &key.to_be_bytes(), &[1; 15_000])?;
    transaction.commit().map(drop)
}

/// Writes until commits are refused for good, and returns how many commits succeeded.
fn fill(db: &Database, space: SpaceId, key_of: impl Fn(u64) -> u64) -> u64 {
    let mut written = 0;
    loop {
        match write(db, space, key_of(written)) {
            Ok(()) => written += 1,
            Err(error) if !error.is_disk_full() => panic!("{error}"),
            Err(_) if db.check_health().is_err() && db.reclaim(&db.backend()).is_err() => {
                return written;
            }
            Err(_) => {}
        }
    }
}

fn drop_space(db: &Database, space: SpaceId) -> Result<()> {
    let transaction = db.start(Isolation::ReadCommitted);
    transaction.claim_reserve();
    transaction.drop_space(space)?;
    transaction.commit()?;
    db.discard_history(space.database_id());
    db.reclaim(&db.backend())
}

/// Opens a copy of a database's folder on a disk that has nothing free.
fn reopen_without_room(db: &Database, disk: SimDisk) -> Database {
    disk.set_room(Some(0));
    let engine = Engine::open(Arc::new(disk.clone()), &db.options).unwrap();
    Database { engine, disk, options: db.options.clone(), space: db.space }
}

#[test]
fn a_drop_gets_out_of_a_full_disk_again_and_again() {
    for memory in [4 << 20, 2 << 30] {
        let mut db = small(memory);
        let mut counts = Vec::new();
        for round in 0..3 {
            let space = new_space(&db);
            counts.push(fill(&db, space, |key| key));
            if round == 1 {
                db = db.crash_and_recover();
                assert!(db.check_health().is_err() && write(&db, space, 0).is_err());
            }
            drop_space(&db, space).unwrap();
            db.check_health().unwrap();
            assert_eq!(db.disk.files()["reserve"].len(), 2 << 20);
        }
        assert!(counts.iter().all(|&count| count * 15_000 > ROOM as u64 / 2), "{counts:?}");
        let db = db.crash_and_recover();
        assert_eq!(db.rows(&db.view()), rows_of(0..100, 7));
    }
}

#[test]
fn a_drop_works_with_what_is_left_of_the_reserve() {
    let db = small(4 << 20);
    let space = new_space(&db);
    fill(&db, space, |key| key);
    // The process was killed while the reserve was lent, and another program has taken its room.
    let mut files = db.disk.files();
    files.get_mut("reserve").unwrap().truncate(192 << 10);
    let db = reopen_without_room(&db, SimDisk::with_files(0, &files));
    drop_space(&db, space).unwrap();
    db.set(0..100, 8);
}

#[test]
fn a_drop_works_in_a_folder_that_filled_up_before_it_had_a_reserve() {
    let db = small(4 << 20);
    db.disk.set_room(None);
    let [space, loaded] = [(); 2].map(|()| new_space(&db));
    (0..300).for_each(|key| write(&db, space, key).unwrap());
    db.checkpoint().unwrap();
    // An aborted load leaves free pages.
    let load = db.start(Isolation::ReadCommitted);
    let view = load.view(true).unwrap();
    (0..40_u64).for_each(|key| _ = load.insert(&view, loaded, &key.to_be_bytes(), &[1; 15_000]));
    drop((view, load));
    db.vacuum().unwrap();
    db.close().unwrap();

    let mut files = db.disk.files();
    files.remove("reserve");
    let db = reopen_without_room(&db, SimDisk::with_files(0, &files));
    drop_space(&db, space).unwrap();
    db.set(0..100, 8);
}

#[test]
fn a_window_that_takes_no_room_need_not_give_way() {
    let db = small(4 << 20);
    let transaction = db.start(Isolation::ReadCommitted);
    let bystander = transaction.create_database(WINDOW).unwrap();
    transaction.commit().unwrap();
    write(&db, bystander, 1).unwrap();
    db.checkpoint().unwrap();
    db.set(0..100, 8);
    fill(&db, new_space(&db), |key| key);
    assert!(db.must_discard_history(db.space.database_id(), 0).unwrap());
    assert!(!db.must_discard_history(bystander.database_id(), 0).unwrap());
    assert!(db.must_discard_history(bystander.database_id(), 1).unwrap());
}

#[test]
fn the_window_gives_way_only_when_told_to_and_a_name_never() {
    let db = small(4 << 20);
    let backend = db.backend();
    backend.enter(db.space.database_id());
    let naming = db.begin(&backend, Mode::default());
    naming.name_snapshot("kept", naming.view(true).unwrap().snapshot()).unwrap();
    let named = naming.commit().unwrap().unwrap();
    db.set(0..100, 8);
    fill(&db, new_space(&db), |key| key % 4);

    let reader = db.begin(&backend, Mode::default());
    reader.view_at(&Point::Commit(named)).unwrap();
    db.discard_history(db.space.database_id());
    db.reclaim(&db.backend()).unwrap();
    assert!(matches!(reader.view_at(&Point::Commit(named)), Err(Error::PointTooOld { .. })));
    assert_eq!(db.rows(&reader.view_at(&Point::Name("kept".into())).unwrap()), rows_of(0..100, 7));
    assert!(fill(&db, new_space(&db), |key| key) * 15_000 > ROOM as u64 / 2);
}

#[test]
fn a_crash_while_room_is_made_loses_nothing() {
    let db = small(2 << 30);
    let space = new_space(&db);
    db.disk.set_room(None);
    (0..40).for_each(|key| write(&db, space, key).unwrap());
    db.checkpoint().unwrap();
    (40..80).for_each(|key| write(&db, space, key).unwrap());
    db.set(50..100, 8);
    let files = db.disk.files();
    let expected = [rows_of(0..50, 7), rows_of(50..100, 8)].concat();

    for operations in (0..).step_by(11) {
        let disk = SimDisk::with_files(operations, &files);
        disk.set_room(Some(8 << 20));
        let engine = Engine::open(Arc::new(disk.clone()), &db.options).unwrap();
        disk.set_room(Some(0));
        let copy = Database { engine, disk, options: db.options.clone(), space: db.space };
        copy.disk.crash_after(operations);
        let is_done = drop_space(&copy, space).is_ok() && !copy.disk.has_crashed();

        let copy = copy.crash_and_recover();
        assert_eq!(copy.rows(&copy.view()), expected);
        // The space is whole, unless its drop has committed.
        let view = copy.view();
        let mut scan = view.scan_all(space);
        let mut count = 0;
        while scan.advance().unwrap().is_some() {
            count += 1;
        }
        assert!(count == 80 || view.snapshot().commit() > db.view().snapshot().commit());
        assert!(copy.verify().unwrap().1.is_empty());
        if is_done {
            return assert!(operations > 0);
        }
    }
}
