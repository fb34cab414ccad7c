//! Damage to one space's pages, which must stay that space's trouble.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use tarn_mvcc::{CommitSeq, Error, Point, Window};

use super::*;

const KEYS: u64 = 400;
const WINDOW: Window =
    Window { duration: Duration::from_secs(3600), bytes: 1 << 30, dropped_bytes: None };

/// A value that is easy to find in the base file.
fn marked(generation: u8, key: u64) -> Vec<u8> {
    format!("<{generation}:{key}>{:100}", "").into_bytes()
}

fn write(db: &Database, space: SpaceId, generation: u8, keys: Range<u64>) -> Result<CommitSeq> {
    let transaction = db.start(Isolation::ReadCommitted);
    let view = transaction.view(true)?;
    for key in keys {
        match key < KEYS {
            true => transaction.put(&view, space, &key.to_be_bytes(), &marked(generation, key))?,
            false => transaction.insert_fresh(
                &view,
                space,
                &key.to_be_bytes(),
                &marked(generation, key),
            )?,
        }
    }
    Ok(transaction.commit()?.unwrap())
}

fn read(view: &View, space: SpaceId, key: u64) -> Result<Option<Vec<u8>>> {
    view.get(space, &key.to_be_bytes(), |entry| entry.value.to_vec())
}

fn count(view: &View, space: SpaceId) -> Result<u64> {
    let mut scan = view.scan_all(space);
    let mut count = 0;
    while scan.advance()?.is_some() {
        count += 1;
    }
    Ok(count)
}

fn at(db: &Database, commit: CommitSeq) -> View {
    let backend = db.backend();
    backend.enter(db.space.database_id());
    db.begin(&backend, Mode::default()).view_at(&Point::Commit(commit)).unwrap()
}

/// A sound space with numbers, and a second one that is about to be damaged.
fn two_spaces() -> (Database, SpaceId, CommitSeq) {
    let mut db = Database::new(Options { memory: 4 << 20, ..manual() });
    let transaction = db.start(Isolation::ReadCommitted);
    db.space = transaction.create_database(WINDOW).unwrap();
    let victim = transaction.create_space_in(db.space.database_id()).unwrap();
    transaction.commit().unwrap();
    db.set(0..100, 1);
    let filled = write(&db, victim, 1, 0..KEYS).unwrap();
    db.checkpoint().unwrap();
    (db, victim, filled)
}

/// Kills the process, flips a bit in the pages of the base file that `hits` picks, and restarts.
fn damaged(db: &Database, hits: impl Fn(usize, &[u8]) -> bool) -> Result<Database> {
    let mut files = db.disk.files();
    let pages = files.get_mut("base").unwrap().chunks_mut(4096).enumerate();
    pages.filter(|(number, page)| hits(*number, page)).for_each(|(_, page)| page[9] ^= 1);
    let disk = SimDisk::with_files(0, &files);
    let engine = Engine::open(Arc::new(disk.clone()), &db.options)?;
    Ok(Database { engine, disk, options: db.options.clone(), space: db.space })
}

fn with_mark(generation: u8, key: u64) -> impl Fn(usize, &[u8]) -> bool {
    let mark = marked(generation, key);
    move |_, page| page.windows(mark.len()).any(|bytes| bytes == mark)
}

#[track_caller]
fn assert_damaged<T>(result: Result<T>, space: SpaceId) {
    assert_eq!(result.err().as_ref().and_then(Error::damaged_space), Some(space));
}

fn drop_and_erase(db: &Database, space: SpaceId) {
    let transaction = db.start(Isolation::ReadCommitted);
    transaction.drop_space(space).unwrap();
    transaction.commit().unwrap();
    db.vacuum().unwrap();
    db.discard_history(space.database_id());
    db.vacuum().unwrap();
    assert_eq!(db.size(space).unwrap(), Default::default());
    assert!(db.verify().unwrap().1.is_empty());
}

#[test]
fn inserts_into_a_damaged_leaf_are_kept_and_stop_nothing() {
    let (db, victim, _) = two_spaces();
    let db = damaged(&db, with_mark(1, KEYS - 1)).unwrap();
    write(&db, victim, 1, KEYS..KEYS + 50).unwrap();
    db.checkpoint().unwrap();
    // These keys are enough for an extent.
    write(&db, victim, 1, KEYS + 50..KEYS + 2000).unwrap();
    write(&db, victim, 2, 0..5).unwrap();
    db.set(0..100, 2);

    let db = db.crash_and_recover();
    db.vacuum().unwrap();
    assert!(db.disk.files()["format"].ends_with(b"feature overlays\n"));
    assert_eq!(db.rows(&db.view()), rows_of(0..100, 2));
    for (generation, key) in [(2, 0), (1, 5), (1, KEYS), (1, KEYS + 1999)] {
        assert_eq!(read(&db.view(), victim, key).unwrap(), Some(marked(generation, key)));
    }
    assert_damaged(read(&db.view(), victim, KEYS - 1), victim);
    assert_damaged(count(&db.view(), victim), victim);

    // An overlay can be damaged in its turn.
    let db = damaged(&db, with_mark(1, KEYS + 1999)).unwrap();
    write(&db, victim, 1, KEYS + 2000..KEYS + 2001).unwrap();
    db.checkpoint().unwrap();
    assert!(read(&db.view(), victim, KEYS + 2000).unwrap().is_some());
    drop_and_erase(&db, victim);
}

#[test]
fn recovery_replays_onto_a_damaged_leaf_and_the_past_does_not_lie() {
    let (db, victim, filled) = two_spaces();
    write(&db, victim, 2, 7..8).unwrap();
    let deleting = db.start(Isolation::ReadCommitted);
    deleting.delete(&deleting.view(true).unwrap(), victim, &8_u64.to_be_bytes()).unwrap();
    deleting.commit().unwrap();

    let db = damaged(&db, with_mark(1, 7)).unwrap();
    for _before_and_after_a_checkpoint in 0..2 {
        assert_eq!(read(&db.view(), victim, 7).unwrap(), Some(marked(2, 7)));
        assert!(!matches!(read(&db.view(), victim, 8), Ok(Some(_))));
        assert_damaged(read(&at(&db, filled), victim, 7), victim);
        assert_damaged(read(&at(&db, filled), victim, 8), victim);
        db.checkpoint().unwrap();
    }
}

#[test]
fn damaged_history_spares_the_present_and_heals_when_it_expires() {
    let (db, victim, filled) = two_spaces();
    write(&db, victim, 2, 0..KEYS).unwrap();
    db.checkpoint().unwrap();
    let db = damaged(&db, with_mark(1, KEYS - 1)).unwrap();
    assert_damaged(count(&at(&db, filled), victim), victim);
    write(&db, victim, 3, 0..KEYS).unwrap();
    db.vacuum().unwrap();
    assert_eq!(count(&db.view(), victim).unwrap(), KEYS);

    db.discard_history(victim.database_id());
    db.vacuum().unwrap();
    assert_eq!(db.size(victim).unwrap().history, 0);
    assert!(db.verify().unwrap().1.is_empty());
}

#[test]
fn any_page_of_a_space_may_be_damaged() {
    let (db, victim, _) = two_spaces();
    write(&db, victim, 2, 0..60).unwrap();
    db.checkpoint().unwrap();
    let loading = db.start(Isolation::ReadCommitted);
    let mut loader = loading.loader(&loading.view(true).unwrap(), victim);
    (KEYS..KEYS + 100).for_each(|key| loader.push(&key.to_be_bytes(), &marked(0, key)).unwrap());
    loader.finish().unwrap();
    write(&db, victim, 3, 50..70).unwrap();

    let mut cases = 0;
    for page in 0..db.disk.files()["base"].len() / 4096 {
        // Other pages are free, or the engine's own, or the sound space's.
        let Ok(db) = damaged(&db, |number, _| number == page) else { continue };
        let Ok((_, errors)) = db.verify() else { continue };
        if errors.is_empty() || errors.iter().any(|error| error.damaged_space() != Some(victim)) {
            continue;
        }
        cases += 1;
        write(&db, victim, 4, KEYS + 100..KEYS + 120).unwrap();
        db.set(0..100, 2);
        db.vacuum().unwrap();
        drop_and_erase(&db, victim);
        assert_eq!(db.rows(&db.view()), rows_of(0..100, 2));
    }
    assert!(cases > 15, "{cases}");
}

#[test]
fn a_checkpoint_that_meets_damage_disturbs_no_reader() {
    let (db, victim, _) = two_spaces();
    db.set(0..3000, 1);
    db.checkpoint().unwrap();
    for _ in 0..5 {
        let mut db = damaged(&db, with_mark(1, KEYS - 1)).unwrap();
        // With so small a cache, every read goes to the disk.
        db.options.memory = TINY_MEMORY;
        let db = db.crash_and_recover();
        let is_done = AtomicBool::new(false);
        write(&db, victim, 1, KEYS..KEYS + 1).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(Relaxed) {
                    assert_eq!(count(&db.view(), db.space).unwrap(), 3000);
                }
            });
            let checkpointed = db.checkpoint();
            is_done.store(true, Relaxed);
            checkpointed.unwrap();
        });
    }
}

#[test]
fn readers_of_a_damaged_page_disturb_nobody_else() {
    let (db, victim, _) = two_spaces();
    let db = damaged(&db, with_mark(1, 7)).unwrap();
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                assert_damaged(read(&db.view(), victim, 7), victim);
            }
        });
        let round = |value| {
            db.set(0..100, value);
            db.checkpoint().and_then(|()| count(&db.view(), db.space))
        };
        let counts: Vec<_> = (0..20).map(round).collect();
        is_done.store(true, Relaxed);
        assert!(counts.iter().all(|count| matches!(count, Ok(100))), "{counts:?}");
    });
}

/// Rewrites all the victim's keys in a transaction that spills.
fn with_pending_changes() -> (Database, SpaceId) {
    let (mut db, victim, _) = two_spaces();
    db.options.spill_bytes = 8 << 10;
    let db = db.crash_and_recover();
    write(&db, victim, 2, 0..KEYS).unwrap();
    db.checkpoint().unwrap();
    assert!(db.size(victim).unwrap().pending > KEYS / 2);
    (db, victim)
}

#[test]
fn pending_changes_are_folded_over_a_damaged_leaf() {
    let (db, victim) = with_pending_changes();
    let db = damaged(&db, with_mark(1, 200)).unwrap();
    db.vacuum().unwrap();
    assert_eq!(db.size(victim).unwrap().pending, 0);
    for key in 0..KEYS {
        assert_eq!(read(&db.view(), victim, key).unwrap(), Some(marked(2, key)));
    }
}

#[test]
fn damage_to_pending_changes_hides_no_commit() {
    let (db, victim) = with_pending_changes();
    let mut db = damaged(&db, with_mark(2, 200)).unwrap();
    for round in 2..4 {
        db.set(0..100, round);
        (0..2).for_each(|_| db.vacuum().unwrap());
        assert_damaged(read(&db.view(), victim, 200), victim);
        for key in [0, 300] {
            assert_eq!(read(&db.view(), victim, key).unwrap(), Some(marked(2, key)));
        }
        assert_eq!(db.rows(&db.view()), rows_of(0..100, round));
        db = db.crash_and_recover();
    }
    drop_and_erase(&db, victim);
}
