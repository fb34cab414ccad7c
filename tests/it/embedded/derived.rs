//! When derived values are computed, and when they are not.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Barrier;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde_bytes::ByteBuf;
use tarn::{Database, Map, Options, Point, Read, Ref, Result};
use tempfile::TempDir;

use super::{Cell, Sheet, sheet, sqlstate};

thread_local! {
    static COMPUTED: AtomicUsize = const { AtomicUsize::new(0) };
}

fn note_computation() {
    COMPUTED.with(|count| count.fetch_add(1, Relaxed));
}

/// Returns a value, and how many this thread computed for it.
fn counted<T: Copy>(derive: impl FnOnce() -> Result<std::sync::Arc<T>>) -> (T, usize) {
    COMPUTED.with(|count| count.store(0, Relaxed));
    (*derive().unwrap(), COMPUTED.with(|count| count.load(Relaxed)))
}

fn total(read: &Read, cells: Vec<Ref<Cell>>) -> Result<i64> {
    note_computation();
    match cells.split_at(cells.len() / 2) {
        ([], [cell]) => Ok(cell.load(read)?.0),
        (left, right) => {
            Ok(*read.derive(total, left.to_vec())? + *read.derive(total, right.to_vec())?)
        }
    }
}

fn number(read: &Read, sql: &'static str) -> Result<i64> {
    note_computation();
    read.query_one(sql, &[])?.get(0)
}

#[test]
fn a_change_recomputes_only_what_depends_on_it_and_spares_older_snapshots() -> Result<()> {
    let database = Database::temporary()?;
    let (partition, Sheet { cells, notes }) = sheet(&database, "a", &[1; 8]);
    let at = |read: &Read| counted(|| read.derive(total, cells.clone()));
    let now = || database.read(|read| Ok(at(read))).unwrap();
    database.read(|old| {
        assert_eq!([now(), at(old)], [(8, 15), (8, 0)]);
        database.write(&partition, |write| notes.insert(write, &0, &0))?;
        assert_eq!(now(), (8, 0));
        for value in 2..12 {
            database.write(&partition, |write| cells[3].set(write, &Cell(value)))?;
            assert_eq!([now(), at(old), now()], [(7 + value, 4), (8, 0), (7 + value, 0)]);
        }
        Ok(())
    })
}

#[test]
fn absences_and_ranges_are_inputs() -> Result<()> {
    fn some(read: &Read, notes: Map<i32, i64>) -> Result<i64> {
        note_computation();
        let in_range: Result<i64> = notes.range(read, 10..20)?.map(|entry| Ok(*entry?.1)).sum();
        Ok(in_range? + notes.get(read, &5)?.map_or(0, |note| *note))
    }
    let database = Database::temporary()?;
    let (partition, Sheet { notes, .. }) = sheet(&database, "a", &[]);
    let changes = [
        (9, Some(1), (0, 1)),
        (20, Some(1), (0, 0)),
        (5, Some(2), (2, 1)),
        (10, Some(3), (5, 1)),
        (19, Some(4), (9, 1)),
        (10, None, (6, 1)),
        (9, None, (6, 0)),
        (5, None, (4, 1)),
    ];
    for (key, value, expected) in changes {
        database.write(&partition, |write| match value {
            Some(value) => notes.insert(write, &key, &value),
            None => notes.remove(write, &key).map(drop),
        })?;
        assert_eq!(counted(|| database.read(|read| read.derive(some, notes))), expected, "{key}");
    }
    Ok(())
}

#[test]
fn uncommitted_changes_stay_with_their_write() -> Result<()> {
    let database = Database::temporary()?;
    let (partition, Sheet { cells, .. }) = sheet(&database, "a", &[1; 4]);
    let at = |read: &Read| counted(|| read.derive(total, cells.clone()));
    database.write(&partition, |write| {
        assert_eq!(at(write), (4, 7));
        write.execute("SAVEPOINT s", &[])?;
        cells[0].set(write, &Cell(5))?;
        assert_eq!(
            [at(write), at(write), database.read(|read| Ok(at(read)))?],
            [(8, 3), (8, 0), (4, 0)]
        );
        write.execute("ROLLBACK TO s", &[])?;
        assert_eq!(at(write), (4, 0));
        Ok(())
    })
}

#[test]
fn queries_are_inputs_and_so_are_the_definitions_and_settings_behind_them() -> Result<()> {
    let database = Database::temporary()?;
    let mut connection = database.connect()?;
    connection.run("CREATE TABLE t (id integer PRIMARY KEY, n bigint); INSERT INTO t VALUES (1, 1); CREATE VIEW v AS SELECT n FROM t WHERE id = 1")?;
    let derive = |sql| database.read(|read| read.derive(number, sql));
    let changes = [
        ("SELECT", (1, 1)),
        ("INSERT INTO t VALUES (2, 2)", (1, 0)),
        ("UPDATE t SET n = 3 WHERE id = 1", (3, 1)),
        ("CREATE OR REPLACE VIEW v AS SELECT n FROM t WHERE id = 2", (2, 1)),
        ("TRUNCATE t; INSERT INTO t VALUES (2, 4)", (4, 1)),
    ];
    for (change, expected) in changes {
        connection.run(change)?;
        assert_eq!(counted(|| derive("TABLE v")), expected, "{change}");
    }

    let hour = "SELECT extract(hour FROM timestamptz '2026-01-01 00:00Z')::bigint";
    assert_eq!(*derive(hour)?, 0);
    let in_tokyo = |read: &Read| {
        read.query("SET LOCAL timezone = 'Asia/Tokyo'", &[]).and_then(|_| read.derive(number, hour))
    };
    assert_eq!(*database.read(in_tokyo)?, 9);

    for impure in [
        "SELECT random()",
        "SELECT current_date",
        "TABLE pg_class",
        "DELETE FROM t",
        "SHOW timezone",
    ] {
        assert_eq!(sqlstate(derive(impure)), "42P17", "{impure}");
    }
    let by_the_clock =
        "SELECT count(*) FROM t WHERE (left('now', id + 1))::timestamptz IS NOT NULL";
    assert_eq!([counted(|| derive(by_the_clock)), counted(|| derive(by_the_clock))], [(1, 1); 2]);
    Ok(())
}

#[test]
fn a_result_from_before_a_restart_does_not_pass_for_a_newer_one() -> Result<()> {
    let folder = TempDir::new().unwrap();
    let database = Database::open(&folder)?;
    let (partition, Sheet { cells, .. }) = sheet(&database, "a", &[1]);
    database.connect()?.run("SELECT tarn.create_snapshot('old')")?;
    database.write(&partition, |write| cells[0].set(write, &Cell(2)))?;
    database.close()?;

    let database = Database::open(&folder)?;
    let derive = |read: &Read| read.derive(total, cells.clone());
    assert_eq!((*database.read_at(Point::Name("old"), derive)?, *database.read(derive)?), (1, 2));
    Ok(())
}

#[test]
fn concurrent_requests_compute_once_and_survive_a_panic() {
    static STARTED: AtomicUsize = AtomicUsize::new(0);
    fn slow(_: &Read, (): ()) -> Result<usize> {
        let before = STARTED.fetch_add(1, Relaxed);
        std::thread::sleep(Duration::from_millis(50));
        if before == 0 { panic!("on purpose") } else { Ok(before) }
    }
    let database = Database::temporary().unwrap();
    let ask = || {
        catch_unwind(AssertUnwindSafe(|| *database.read(|read| read.derive(slow, ())).unwrap()))
            .ok()
    };
    let mut answers = std::thread::scope(|scope| {
        [(); 6].map(|()| scope.spawn(ask)).map(|thread| thread.join().unwrap())
    });
    answers.sort();
    assert_eq!(answers, [None, Some(1), Some(1), Some(1), Some(1), Some(1)]);
}

#[test]
fn a_cycle_is_an_error_even_across_threads() {
    static BOTH_STARTED: Barrier = Barrier::new(2);
    static STARTED: AtomicUsize = AtomicUsize::new(0);
    fn other(read: &Read, side: bool) -> Result<()> {
        if STARTED.fetch_add(1, Relaxed) < 2 {
            BOTH_STARTED.wait();
        }
        read.derive(other, !side).map(drop)
    }
    let database = &Database::temporary().unwrap();
    std::thread::scope(|scope| {
        let threads = [false, true]
            .map(|side| scope.spawn(move || database.read(|read| read.derive(other, side))));
        assert_eq!(threads.map(|thread| sqlstate(thread.join().unwrap())), ["42P19"; 2]);
    });
}

#[test]
fn deep_and_shared_dependencies_take_linear_work() -> Result<()> {
    fn ladder(read: &Read, (cell, rung): (Ref<Cell>, u32)) -> Result<i64> {
        note_computation();
        let below = |by| read.derive(ladder, (cell, rung - by));
        if rung < 2 { Ok(cell.load(read)?.0) } else { Ok((*below(1)?).max(*below(2)?)) }
    }
    fn endless(read: &Read, depth: u32) -> Result<()> {
        read.derive(endless, depth + 1).map(drop)
    }
    let database = Database::temporary()?;
    let (partition, Sheet { cells, .. }) = sheet(&database, "a", &[1, 1]);
    let at = |read: &Read| Ok(counted(|| read.derive(ladder, (cells[0], 9_999))));
    assert_eq!(database.read(at)?, (1, 10_000));
    for (cell, expected) in [(cells[1], (1, 0)), (cells[0], (2, 10_000))] {
        assert_eq!(
            database
                .write(&partition, |write| cell.set(write, &Cell(2)).and_then(|()| at(write)))?,
            expected
        );
        assert_eq!(database.read(at)?, expected);
    }
    assert_eq!(sqlstate(database.read(|read| read.derive(endless, 0))), "54001");
    Ok(())
}

#[test]
fn the_cache_is_bounded_and_eviction_makes_nothing_stale() -> Result<()> {
    fn large(read: &Read, (cell, _): (Ref<Cell>, u8)) -> Result<ByteBuf> {
        note_computation();
        Ok(ByteBuf::from(vec![cell.load(read)?.0 as u8; 100_000]))
    }
    fn all(read: &Read, cell: Ref<Cell>) -> Result<usize> {
        (0..100).map(|part| Ok(read.derive(large, (cell, part))?.len())).sum()
    }
    let folder = TempDir::new().unwrap();
    let database = Database::open_with(&folder, &Options::default().memory(16 << 20))?;
    let (partition, Sheet { cells, .. }) = sheet(&database, "a", &[1, 1]);
    let weakly =
        |read: &Read, part| Ok(std::sync::Arc::downgrade(&read.derive(large, (cells[0], part))?));
    let parts: Vec<_> = database.read(|read| (0..100).map(|part| weakly(read, part)).collect())?;
    let kept = parts.iter().filter(|part| part.strong_count() > 0).count();
    assert!((10..=20).contains(&kept), "{kept}");

    database.read(|read| read.derive(all, cells[0]))?;
    database.write(&partition, |write| cells[1].set(write, &Cell(2)))?;
    assert_eq!(counted(|| database.read(|read| read.derive(all, cells[0]))), (10_000_000, 0));
    Ok(())
}

#[test]
fn a_handled_error_is_an_input_like_any_other() -> Result<()> {
    fn positive(read: &Read, cell: Ref<Cell>) -> Result<i64> {
        Some(cell.load(read)?.0)
            .filter(|&value| value > 0)
            .ok_or_else(|| tarn::Error::custom("zero"))
    }
    fn doubled(read: &Read, (cell, times): (Ref<Cell>, u32)) -> Result<i64> {
        note_computation();
        let half = || read.derive(doubled, (cell, times - 1));
        match times {
            0 => Ok(read.derive(positive, cell).map_or(-1, |value| *value)),
            _ => Ok(*half()? + *half()?),
        }
    }
    let database = Database::temporary()?;
    let (partition, Sheet { cells, .. }) = sheet(&database, "a", &[0]);
    let now = || counted(|| database.read(|read| read.derive(doubled, (cells[0], 10))));
    assert_eq!([now(), now()], [(-1024, 11), (-1024, 0)]);
    database.write(&partition, |write| cells[0].set(write, &Cell(1)))?;
    assert_eq!(now(), (1024, 11));
    Ok(())
}

#[test]
fn the_role_and_its_privileges_are_inputs() -> Result<()> {
    let database = Database::temporary()?;
    let mut connection = database.connect()?;
    connection.run(
        "CREATE ROLE ann; CREATE ROLE bob; CREATE ROLE staff ROLE bob;
         CREATE SCHEMA ann AUTHORIZATION ann; CREATE TABLE ann.t AS SELECT 1::int8; GRANT ALL ON ann.t TO ann;
         CREATE TABLE t AS SELECT 2::int8; GRANT SELECT ON t TO staff;
         CREATE VIEW v AS TABLE t; ALTER VIEW v OWNER TO bob; GRANT SELECT ON v TO ann",
    )?;
    let derive = |role, sql| {
        database.read(|read| {
            read.query(&format!("SET LOCAL ROLE {role}"), &[])?;
            read.derive(number, sql).map(|value| *value)
        })
    };
    assert_eq!([derive("ann", "TABLE t")?, derive("bob", "TABLE t")?], [1, 2]);
    assert_eq!(derive("ann", "TABLE v")?, 2);
    connection.run("REVOKE staff FROM bob")?;
    assert_eq!([derive("bob", "TABLE t"), derive("ann", "TABLE v")].map(sqlstate), ["42501"; 2]);
    Ok(())
}
