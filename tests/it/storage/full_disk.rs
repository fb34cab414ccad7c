//! A server on a small file system that really fills up. Only root can mount one, so for other
//! users these tests are skipped, and those on the engine's simulated disk stand in.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use crate::command::monitoring::request;
use crate::support::server::{Server, eventually, outcome, skip, succeeded, tarn};

struct SmallDisk(TempDir);

impl SmallDisk {
    fn mount() -> Option<SmallDisk> {
        let folder = TempDir::new().unwrap();
        let mut mount = Command::new("mount");
        mount.args(["-t", "tmpfs", "-o", "size=24m", "tmpfs"]).arg(folder.path());
        if !mount.output().is_ok_and(|output| output.status.success()) {
            skip("it may not mount a tmpfs");
            return None;
        }
        Some(SmallDisk(folder))
    }

    fn serve(&self) -> Server {
        Server::on_with(TempDir::new_in(&self.0).unwrap(), |tarn| {
            tarn.args(["--metrics", "127.0.0.1:0"])
        })
    }

    /// Takes all that is free, as another program would.
    fn fill_from_outside(&self) {
        let filler = (0..).map(|number| self.0.path().join(format!("filler-{number}")));
        let filler = filler.into_iter().find(|path| !path.exists()).unwrap();
        fs::write(filler, vec![0; 24 << 20]).unwrap_err();
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(self.0.path()).output();
    }
}

fn is_healthy(server: &Server) -> bool {
    request(server, "GET /health").starts_with("HTTP/1.1 200")
}

/// Repeats a statement until the disk is full, and returns how many times it succeeded.
fn repeat_until_full(server: &Server, sql: &str) -> usize {
    let mut client = server.client();
    let mut outcomes = (0..).map(|count| (count, outcome(client.batch_execute(sql))));
    let (count, code) = outcomes.find(|(_, code)| code != "ok").unwrap();
    assert_eq!(code, "53100");
    count
}

const ADD_100_KB: &str = "INSERT INTO big SELECT repeat('x', 1900) FROM generate_series(1, 50)";

#[test]
fn sql_alone_gets_out_of_a_full_disk_every_time() {
    let Some(disk) = SmallDisk::mount() else { return };
    let mut server = disk.serve();
    server.wire().run("CREATE TABLE kept AS SELECT 7 AS n; CREATE TABLE big (note text)");
    for way_out in ["TRUNCATE big", "BEGIN; DROP TABLE big; COMMIT"] {
        assert!(repeat_until_full(&server, ADD_100_KB) > 100);
        server.wire().run(way_out);
        assert!(is_healthy(&server));
    }

    server
        .wire()
        .run("CREATE TABLE big AS SELECT repeat('x', 1900) AS note FROM generate_series(1, 50)");
    assert!(repeat_until_full(&server, "UPDATE big SET note = note") > 50);
    server.wire().run("VACUUM");
    assert!(repeat_until_full(&server, ADD_100_KB) > 100);
    assert!(server.stop("TERM").success());
    succeeded(tarn("check", server.folder.path()).output());
    server.restart();
    assert_eq!(server.wire().run("TABLE kept"), "7");
}

#[test]
fn a_killed_server_starts_on_a_full_disk_and_says_that_it_is_full() {
    let Some(disk) = SmallDisk::mount() else { return };
    let mut server = disk.serve();
    let mut session = server.wire();
    session.run("CREATE TEMP TABLE left_over AS SELECT 1 AS n; CREATE TABLE big (note text)");
    (0..80).for_each(|_| drop(session.run(ADD_100_KB)));
    session.run("CHECKPOINT");
    disk.fill_from_outside();
    repeat_until_full(&server, ADD_100_KB);
    server.kill();
    disk.fill_from_outside();

    server.restart();
    assert_eq!(server.wire().run("SELECT count(*) FROM pg_class WHERE relname = 'left_over'"), "0");
    eventually("commits are refused", || {
        outcome(server.client().batch_execute(ADD_100_KB)) == "53100" && !is_healthy(&server)
    });
    server.wire().run("DROP TABLE big");
    assert!(is_healthy(&server));
    server.wire().run("CREATE TABLE big (note text)");
    assert!(repeat_until_full(&server, ADD_100_KB) > 40);
}

#[cfg(feature = "lake")]
#[test]
fn dropping_a_lake_table_frees_its_files_when_the_disk_is_full() {
    let Some(disk) = SmallDisk::mount() else { return };
    let server = disk.serve();
    server.wire().run(
        "CREATE TABLE noise AS SELECT string_agg(md5(random()::text), '') AS note
         FROM generate_series(1, 32000) n GROUP BY n % 50",
    );
    let load = "INSERT INTO cold TABLE noise";
    let mut counts = Vec::new();
    for way_out in ["DROP TABLE cold", "TRUNCATE cold", "VACUUM"] {
        server.wire().run("CREATE TABLE IF NOT EXISTS cold (note text) USING lake");
        counts.push(repeat_until_full(&server, load));
        server.wire().run(way_out);
    }
    assert!(counts.iter().all(|&count| count >= 8), "{counts:?}");
}

#[cfg(feature = "lake")]
#[test]
fn lake_files_are_erased_even_while_commits_are_refused() {
    let Some(disk) = SmallDisk::mount() else { return };
    let server = disk.serve();
    let load = "CREATE TABLE cold USING lake AS SELECT string_agg(md5(random()::text), '') AS note
                FROM generate_series(1, 96000) n GROUP BY n % 50";
    server.wire().run("CREATE DATABASE other");
    server.wire().run(load);
    crate::support::wire::Wire::connect(server.address, "postgres", "other").unwrap().run(load);
    for way_out in ["DROP TABLE cold", "DROP DATABASE other"] {
        disk.fill_from_outside();
        eventually("it notices by itself", || !is_healthy(&server));
        server.wire().run(way_out);
        eventually(way_out, || is_healthy(&server));
    }
}

#[test]
fn a_query_that_spills_without_end_leaves_room_for_commits() {
    let Some(disk) = SmallDisk::mount() else { return };
    let server = disk.serve();
    let mut client = server.client();
    client.batch_execute("CREATE TABLE t (n integer); SET tarn.operator_memory = '64kB'").unwrap();
    let endless = "SELECT lpad(i::text, 2000) FROM generate_series(1, 1000000000) i ORDER BY 1";
    assert_eq!(outcome(client.batch_execute(endless)), "53400");
    client.batch_execute("INSERT INTO t VALUES (1); SET temp_file_limit = '1GB'").unwrap();
    assert_eq!(outcome(client.batch_execute(endless)), "53100");
    client.batch_execute("INSERT INTO t VALUES (2)").unwrap();
    disk.fill_from_outside();
    assert_eq!(outcome(client.batch_execute(endless)), "53100");
    assert_eq!(server.wire().run("SELECT sum(n) FROM t"), "3");
}

#[cfg(feature = "lake")]
#[test]
fn small_lake_commits_that_fail_together_leave_no_trace() {
    let Some(disk) = SmallDisk::mount() else { return };
    let server = disk.serve();
    let mut wire = server.wire();
    wire.run("CREATE TABLE cold (n integer, note text) USING lake");
    for round in 1..=5 {
        let mut writers = [(); 4].map(|()| server.wire());
        for writer in &mut writers {
            writer.run("BEGIN; INSERT INTO cold VALUES (0, repeat('x', 250000))");
        }
        disk.fill_from_outside();
        writers.iter_mut().for_each(|writer| _ = writer.query("COMMIT"));
        writers.iter_mut().for_each(|writer| _ = writer.answer());
        fs::remove_file(disk.0.path().join("filler-0")).unwrap();
        let large = format!(
            "CREATE TABLE t{round} (n integer) USING lake; INSERT INTO cold VALUES (1), (1)"
        );
        eventually("there is room", || !wire.query(&large).answer().contains("ERROR"));
        wire.run("INSERT INTO cold VALUES (1)");
        assert_eq!(wire.run("SELECT sum(n) FROM cold"), (3 * round).to_string());
    }
    assert_eq!(wire.run("SELECT count(DISTINCT table_id) FROM ducklake.ducklake_table"), "6");
}
