//! Inline rows, flushes and merges change no answer, and the upkeep does them by itself.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use fastrand::Rng;

use super::files_in;
use crate::support::server::Server;
use crate::support::wire::Wire;

const NEWEST: &str = "SELECT max(snapshot_id) FROM ducklake.ducklake_snapshot";
const LIVE_FILES: &str =
    "SELECT count(*) FROM ducklake.ducklake_data_file WHERE end_snapshot IS NULL";

fn digest(wire: &mut Wire, from: &str) -> String {
    wire.run(&format!("SELECT count(*) || md5(coalesce(string_agg(x::text, '' ORDER BY x::text), '')) FROM {from} x"))
}

/// Waits for the upkeep, whose rounds are ten seconds apart.
#[track_caller]
fn in_some_rounds(what: &str, mut holds: impl FnMut() -> bool) {
    let held = (0..600).any(|_| {
        thread::sleep(Duration::from_millis(200));
        holds()
    });
    assert!(held, "gave up waiting until {what}");
}

/// Returns a statement in which `$` stands for the table.
fn change(random: &mut Rng, step: u32) -> String {
    let some = format!("id % {} = {}", random.u32(2..9), random.u32(..2));
    match random.u8(..40) {
        0..16 => {
            let count = [1, 1, 3, 8, 30][random.usize(..5)];
            format!(
                "INSERT INTO $ (id, kind, n) SELECT {step} * 100 + g, g % 2, g FROM generate_series(1, {count}) g"
            )
        }
        16..24 => format!("DELETE FROM $ WHERE {some}"),
        24..34 => format!("UPDATE $ SET n = n + 1 WHERE {some}"),
        34 => "TRUNCATE $".into(),
        35 => format!("ALTER TABLE $ ADD c{step} text DEFAULT 'since {step}'"),
        36 => "ALTER TABLE $ DROP IF EXISTS extra, ALTER n TYPE bigint".into(),
        37 if step.is_multiple_of(2) => {
            format!("ALTER TABLE $ ADD IF NOT EXISTS extra numeric DEFAULT {step}.10")
        }
        37 => "ALTER TABLE $ ADD IF NOT EXISTS extra integer[]".into(),
        _ => "SELECT metastore.compact('cold')".into(),
    }
}

#[test]
fn every_snapshot_keeps_its_answer() {
    let server = Server::start();
    for seed in 0..std::env::var("TARN_SEEDS").map_or(3, |seeds| seeds.parse().unwrap()) {
        let mut random = Rng::with_seed(seed);
        let (mut wire, mut other) = (server.wire(), server.wire());
        // With no window, the past comes from the lake's own catalog.
        wire.run(&format!(
            "ALTER DATABASE postgres SET tarn.history_retention = 0; SET tarn.lake_inline_rows = 10;
             DROP TABLE IF EXISTS hot, cold; CREATE TABLE hot (id integer, kind integer, n integer);
             CREATE TABLE cold (LIKE hot) USING lake WITH (partition_by = '{}')",
            ["", "kind"][seed as usize % 2]
        ));
        let mut past = Vec::new();
        for round in 0..50 {
            wire.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
            // The rows move under the transaction's snapshot.
            if random.u8(..4) == 0 {
                other.run("SELECT metastore.compact('cold')");
            }
            for step in round * 4..round * 4 + random.u32(1..4) {
                let change = change(&mut random, step);
                let undo = if random.u8(..8) == 0 { "ROLLBACK TO s" } else { "" };
                let both = ["hot", "cold"].map(|table| change.replace('$', table)).join(";");
                let outcome = wire.query(&format!("SAVEPOINT s; {both}; {undo}")).answer();
                // A compaction that had to rewrite files gave their rows new ids.
                if outcome.contains("ERROR 40001") {
                    wire.run("ROLLBACK");
                    break;
                }
                assert!(outcome.ends_with("ready T"), "seed {seed}: {change}: {outcome}");
                assert_eq!(
                    digest(&mut wire, "cold"),
                    digest(&mut wire, "hot"),
                    "seed {seed}: {change}"
                );
            }
            wire.run("COMMIT");
            let expected = digest(&mut wire, "hot");
            assert_eq!(digest(&mut wire, "cold"), expected, "seed {seed}, round {round}");
            past.push((wire.run(NEWEST), expected));
            if round == 25 {
                let (kept, _) = &past[15];
                wire.run(&format!(
                    "SELECT metastore.expire_history(snapshot_time) FROM ducklake.ducklake_snapshot WHERE snapshot_id = {kept}"
                ));
                past.drain(..15);
            }
        }
        wire.run("SELECT metastore.compact('cold'); INSERT INTO cold (id) VALUES (0)");
        wire.run("DROP TABLE cold");
        wire.run("SELECT metastore.delete_expired_files()");
        for (snapshot, expected) in past {
            wire.run(&format!(
                "BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT 'lake:{snapshot}'"
            ));
            assert_eq!(
                digest(&mut wire, "cold"),
                expected,
                "seed {seed}, lake snapshot {snapshot}"
            );
            wire.run("COMMIT");
        }
        assert_eq!(wire.run("SELECT count(*) FROM metastore.check()"), "0");
    }
}

#[test]
fn small_commits_from_many_sessions_number_their_snapshots_in_order() {
    let server = Server::start();
    let mut wire = server.wire();
    wire.run("CREATE TABLE log (n integer) USING lake");
    thread::scope(|scope| {
        for session in 0..4 {
            let mut wire = server.wire();
            scope.spawn(move || {
                // One session's commits write files, and so take the other way.
                wire.run(&format!("SET tarn.lake_inline_rows = {session}"));
                (0..if session == 0 { 10 } else { 100 })
                    .for_each(|_| _ = wire.run("INSERT INTO log VALUES (1)"));
            });
        }
    });
    assert_eq!(wire.run("SELECT count(*) - max(snapshot_id) FROM ducklake.ducklake_snapshot"), "1");
    for inserts in (1..=310).step_by(10) {
        let snapshot = wire.run(&format!(
            "SELECT snapshot_id FROM ducklake.ducklake_snapshot_changes WHERE changes_made ~ 'insert'
             ORDER BY 1 OFFSET {inserts} - 1 LIMIT 1"
        ));
        let count = wire.run(&format!("SELECT count(*) FROM tarn.as_of('log', 'lake:{snapshot}')"));
        assert_eq!(count, inserts.to_string());
    }
    assert_eq!(wire.run("SELECT next_row_id FROM ducklake.ducklake_table_stats"), "310");
}

#[test]
fn upkeep_flushes_merges_and_frees_without_failing_a_writer() {
    let server = Server::start();
    let mut wire = server.wire();
    wire.run(
        "ALTER DATABASE postgres SET tarn.history_retention = 0;
         CREATE TABLE cold (id integer, n integer) USING lake; CREATE TABLE gone (LIKE cold) USING lake;
         SELECT metastore.copy_table('gone', 'SELECT 1 AS id, 0 AS n')");
    wire.run("DROP TABLE gone");
    for id in 0..8 {
        wire.run(&format!("SELECT metastore.copy_table('cold', 'SELECT g AS id, 0 AS n FROM generate_series({id}, 799, 8) g')"));
    }
    let held = "SELECT string_agg(table_name || ': ' || held_by, ', ') FROM metastore.held_files";
    assert_eq!(wire.run(held), "gone: lake snapshot");
    assert_eq!(wire.run("SHOW tarn.lake_retention"), "7d");
    let changes =
        "SELECT bool_or(changes_made ~ 'inline_flush') AND bool_or(changes_made ~ 'compacted')
                   FROM ducklake.ducklake_snapshot_changes";
    let is_done = AtomicBool::new(false);
    let updates = thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut wire = server.wire();
            let mut random = Rng::with_seed(0);
            let update = |_: &u32| {
                let id = random.u32(..400);
                wire.run(&format!(
                    "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_sleep(0.05);
                     UPDATE cold SET n = n + 1 WHERE id = {id}; SELECT pg_sleep(0.01); COMMIT"
                ));
                !is_done.load(Relaxed)
            };
            (0..5000).take_while(update).count() + 1
        });
        in_some_rounds("the table is flushed and merged", || wire.run(changes) == "t");
        is_done.store(true, Relaxed);
        writer.join().unwrap()
    });
    let totals = "SELECT count(*) || ' ' || count(DISTINCT id) || ' ' || sum(n) FROM cold";
    assert_eq!(wire.run(totals), format!("800 800 {updates}"));
    assert!(wire.run(LIVE_FILES).parse::<u32>().unwrap() < 8);

    wire.run("ALTER DATABASE postgres SET tarn.lake_retention = 0; DROP TABLE cold");
    in_some_rounds("every file is erased", || {
        files_in(&server.folder.path().join("lake")).is_empty()
    });
}
