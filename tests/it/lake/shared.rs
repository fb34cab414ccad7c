//! Nodes that share a lake through PostgreSQL.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use tempfile::TempDir;

use super::relay::{Relay, Verdict};
use super::s3::S3;
use super::{ENDLESS, files_in};
use crate::clients::drivers::run_with;
use crate::support::peer::{Postgres, psql};
use crate::support::server::{Server, eventually, succeeded};
use crate::support::wire::Wire;

const TOTALS: &str = "SELECT count(*) || ' ' || coalesce(sum(n), 0) FROM t";
const FAULTS: &str = "SELECT count(*) FROM metastore.check()";

/// Two nodes, and the empty table `t`.
pub struct SharedLake {
    pub nodes: [Server; 2],
    pub postgres: Postgres,
    disk: TempDir,
}

fn node(host: &str, port: u16, lease: &str) -> Server {
    let server = Server::start();
    server.wire().run("ALTER DATABASE postgres SET tarn.history_retention = 0");
    server.wire().run(&format!(
        "SET tarn.lake_lease = '{lease}'; SELECT metastore.define_catalog_connection('{host}', '{port}', '', '', '')"
    ));
    server
}

impl SharedLake {
    pub fn start() -> SharedLake {
        SharedLake::with_lease("30s")
    }

    pub fn with_lease(lease: &str) -> SharedLake {
        let postgres = Postgres::start();
        let disk = TempDir::new().unwrap();
        let nodes = [(); 2].map(|()| node(&postgres.host(), 5432, lease));
        let mut wire = nodes[0].wire();
        assert_eq!(code(&mut wire, "CREATE TABLE t (n bigint) USING lake"), "55000");
        assert_eq!(wire.run("SELECT metastore.init()"), "The lake's catalog has been made.");
        assert_eq!(
            nodes[1].wire().run("SELECT metastore.init()"),
            "The lake's catalog exists already."
        );
        wire.run(&format!(
            "SELECT metastore.add_storage('disk', 'file://{}')",
            disk.path().display()
        ));
        wire.run("CREATE TABLE t (n bigint, s text) USING lake");
        SharedLake { nodes, postgres, disk }
    }

    pub fn wires(&self) -> [Wire; 2] {
        self.nodes.each_ref().map(Server::wire)
    }

    pub fn files(&self) -> usize {
        files_in(self.disk.path()).len()
    }

    pub fn on_server(&self, sql: &str) -> String {
        psql(&self.postgres.url(), &[sql]).trim().to_owned()
    }
}

/// Returns the SQLSTATE, or `ok`, and ends a transaction that has failed.
pub fn code(wire: &mut Wire, sql: &str) -> String {
    let answer = wire.query(sql).answer();
    if answer.ends_with("ready E") {
        wire.run("ROLLBACK");
    }
    answer.split_once("ERROR ").map_or("ok", |(_, rest)| &rest[..5]).to_owned()
}

#[test]
fn two_nodes_load_one_table_at_once_and_lose_nothing() {
    let shared = SharedLake::start();
    std::thread::scope(|scope| {
        for (first, mut wire) in
            (0..).step_by(1000).zip(shared.wires().into_iter().chain(shared.wires()))
        {
            scope.spawn(move || {
                for from in (first..first + 1000).step_by(50) {
                    let query = format!(
                        "SELECT generate_series({from}, {from} + 49)::bigint AS n, ''x'' AS s"
                    );
                    assert_eq!(
                        wire.run(&format!("SELECT metastore.copy_table('t', '{query}')")),
                        "50"
                    );
                }
            });
        }
    });
    for mut wire in shared.wires() {
        assert_eq!((wire.run(TOTALS), wire.run(FAULTS)), ("4000 7998000".into(), "0".into()));
    }
    let listed = "SELECT count(*), count(DISTINCT row_id_start), max(begin_snapshot) FROM ducklake_data_file";
    assert_eq!(shared.on_server(listed), "80|80|82");
    assert_eq!(shared.on_server("SELECT count(*) FROM tarn_intent"), "0");
}

#[test]
fn a_snapshot_pins_the_lake_and_a_cache_follows_it() {
    let shared = SharedLake::start();
    let [mut a, mut b] = shared.wires();
    let mut importer = shared.nodes[1].wire();
    b.run(&format!("CREATE VIEW totals WITH (cached) AS {TOTALS}"));
    a.run("INSERT INTO t VALUES (1)");
    let exported = b.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_export_snapshot()");
    a.run("INSERT INTO t VALUES (2)");
    assert_eq!([(); 2].map(|()| importer.run("TABLE totals")), ["2 3"; 2]);
    assert_eq!(importer.run("SELECT hits FROM tarn.cached_views"), "1");
    importer.run(&format!(
        "BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT '{exported}'"
    ));
    a.run("DELETE FROM t; ALTER TABLE t ADD x integer");
    assert_eq!(shared.nodes[1].wire().run("TABLE totals"), "0 0");
    for wire in [&mut b, &mut importer] {
        assert_eq!([wire.run(TOTALS), wire.run("TABLE totals")], ["1 1"; 2]);
    }
    assert_eq!(shared.nodes[1].wire().run("SELECT sum(n) FROM tarn.as_of('t', 'lake:4')"), "3");
}

#[test]
fn definitions_reach_the_other_node() {
    let shared = SharedLake::start();
    let [mut a, mut b] = shared.wires();
    a.run("CREATE SCHEMA s; CREATE TABLE s.u (k varchar(3) NOT NULL, n integer DEFAULT 7 CHECK (n > 0)) USING lake");
    b.run("INSERT INTO s.u VALUES ('a'); CREATE VIEW ks AS SELECT k FROM s.u; CREATE VIEW ns AS SELECT n FROM s.u");
    for (row, expected) in [("NULL, 1", "23502"), ("'long', 1", "22001"), ("'a', 0", "23514")] {
        assert_eq!(code(&mut b, &format!("INSERT INTO s.u VALUES ({row})")), expected);
    }
    a.run(
        "ALTER TABLE s.u ALTER n TYPE bigint, ADD x text DEFAULT 'new'; ALTER SCHEMA s RENAME TO z",
    );
    a.run("ALTER TABLE t RENAME TO u; ALTER TABLE z.u RENAME TO t");
    assert_eq!(b.run("SELECT t::text FROM z.t"), "(a,7,new)");
    assert_eq!([code(&mut b, "TABLE ks"), code(&mut b, "TABLE ns")], ["ok", "42P01"]);
    assert_eq!(b.run("SELECT count(*) FROM pg_namespace WHERE nspname = 's'"), "0");

    // A reader does not keep a name from its new table, and a row table does.
    let mut reader = shared.nodes[1].wire();
    reader.run("BEGIN; TABLE u");
    b.run("CREATE TABLE mine AS SELECT 'rows' AS kind");
    a.run("DROP TABLE u; CREATE TABLE u USING lake AS SELECT 'lake' AS kind; CREATE TABLE mine USING lake AS TABLE u");
    assert_eq!([b.run("TABLE u"), b.run("TABLE mine")], ["lake", "rows"]);
    b.run("DROP TABLE mine");
    assert_eq!(b.run("TABLE mine"), "lake");
    assert_eq!(code(&mut a, "CREATE TABLE counted (id serial) USING lake"), "0A000");
}

#[test]
fn the_second_of_two_clashing_commits_fails() {
    let shared = SharedLake::start();
    let [mut a, mut b] = shared.wires();
    let insert = "INSERT INTO t VALUES (9)";
    let delete = "DELETE FROM t WHERE n = 1";
    let alter = "ALTER TABLE t ADD x integer";
    let create = "CREATE TABLE s.new (n integer) USING lake";
    for (first, second, expected) in [
        (insert, insert, "ok"),
        (insert, delete, "ok"),
        (delete, insert, "ok"),
        (delete, "DELETE FROM t WHERE n = 3", "ok"),
        (insert, alter, "ok"),
        ("SELECT metastore.compact('t')", insert, "ok"),
        (delete, "UPDATE t SET n = 0 WHERE n = 2", "40001"),
        (delete, "TRUNCATE t", "40001"),
        (delete, "SELECT metastore.compact('t')", "40001"),
        ("SELECT metastore.compact('t')", delete, "40001"),
        (alter, insert, "40001"),
        (alter, "ALTER TABLE t ADD y integer", "40001"),
        ("INSERT INTO t VALUES (NULL)", "ALTER TABLE t ALTER n SET NOT NULL", "40001"),
        ("DROP TABLE t", insert, "40001"),
        ("DROP TABLE t", "DROP TABLE t", "40001"),
        (create, create, "40001"),
        (create, "DROP SCHEMA s", "40001"),
    ] {
        a.run("DROP TABLE IF EXISTS t; DROP SCHEMA IF EXISTS s CASCADE");
        a.run("CREATE TABLE t (n integer) USING lake; INSERT INTO t VALUES (1), (2); INSERT INTO t VALUES (3)");
        a.run("SELECT metastore.add_schema('s')");
        b.run(&format!("BEGIN; {second}"));
        a.run(first);
        assert_eq!(code(&mut b, "COMMIT"), expected, "{first}, and then {second}");
        let state = "SELECT string_agg(attrelid || attname, ' ' ORDER BY attrelid, attnum) FROM pg_attribute WHERE attrelid > 1e9::bigint";
        assert_eq!(a.run(state), b.run(state));
    }
    assert_eq!(a.run(FAULTS), "0");
}

#[test]
fn what_cannot_be_atomic_or_serializable_is_refused() {
    let shared = SharedLake::start();
    let [mut a, _] = shared.wires();
    a.run("CREATE TABLE r (n bigint, s text); INSERT INTO r VALUES (1)");
    for sql in [
        "WITH moved AS (DELETE FROM r RETURNING *) INSERT INTO t TABLE moved",
        "BEGIN; INSERT INTO t TABLE r; TRUNCATE r",
        "BEGIN; UPDATE r SET n = 2; SELECT metastore.copy_table('t', 'TABLE r')",
        "BEGIN; DELETE FROM r; ALTER TABLE t ADD x integer; COMMIT",
        "BEGIN ISOLATION LEVEL SERIALIZABLE; TABLE t",
        "BEGIN ISOLATION LEVEL SERIALIZABLE; CREATE TABLE u (n integer) USING lake; COMMIT",
    ] {
        assert_eq!(code(&mut a, sql), "0A000", "{sql}");
    }
    a.run("BEGIN ISOLATION LEVEL SERIALIZABLE; UPDATE r SET n = 5; COMMIT");
    a.run("BEGIN; SAVEPOINT s; DELETE FROM r; ROLLBACK TO s; SELECT metastore.copy_table('t', 'TABLE r'); COMMIT");
    assert_eq!((a.run(TOTALS), shared.files()), ("1 5".into(), 1));
    assert!(
        shared
            .postgres
            .config()
            .connect(postgres::NoTls)
            .unwrap()
            .batch_execute("INSERT INTO ducklake_snapshot VALUES (99)")
            .is_err()
    );
}

#[test]
fn a_load_outlives_a_restart_of_the_catalog_server() {
    let shared = SharedLake::start();
    let [mut loader, mut other] = shared.wires();
    let mut gate = shared.nodes[0].wire();
    let query = "SELECT n, ''x'' AS s FROM generate_series(1::bigint, 20000) n WHERE n <> 15000 OR pg_advisory_xact_lock(1) IS NOT NULL";
    gate.run("CREATE TABLE r (n integer); SELECT pg_advisory_lock(1)");
    loader.query(&format!("SELECT metastore.copy_table('t', '{query}')"));
    eventually("the load is under way", || {
        shared.on_server("SELECT count(*) FROM tarn_intent") == "1"
    });
    other.run(TOTALS);
    shared.postgres.halt();
    gate.run("INSERT INTO r VALUES (1); SELECT pg_advisory_unlock(1)");
    eventually("its file is whole", || shared.files() == 1);
    assert_eq!(
        code(&mut other, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1; TABLE t"),
        "08006"
    );
    assert_eq!(code(&mut other, "SET LOCAL statement_timeout = 200; TABLE t"), "57014");
    shared.postgres.resume();
    assert_eq!(other.run("SELECT metastore.cleanup()"), "0");
    assert_eq!(loader.answer(), "T, [20000], SELECT 1, ready I");
    assert_eq!(other.run(TOTALS), "20000 200010000");
}

#[test]
fn a_commit_whose_reply_is_lost_happens_once() {
    let shared = SharedLake::start();
    let to_lose = Arc::new(AtomicUsize::new(0));
    let left = to_lose.clone();
    let relay =
        Relay::start(&format!("{}/.s.PGSQL.5432", shared.postgres.host()), move |request| {
            let is_commit = request.windows(7).any(|window| window == b"COMMIT\0");
            match is_commit && left.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok()
            {
                true => Verdict::LoseReply,
                false => Verdict::Pass,
            }
        });
    let node = node("127.0.0.1", relay.address.port(), "30s");
    for sql in ["INSERT INTO t VALUES (1), (2)", "UPDATE t SET n = n + 10 WHERE n = 1"] {
        to_lose.store(1, SeqCst);
        node.wire().run(sql);
        assert_eq!(to_lose.load(SeqCst), 0);
    }
    assert_eq!([node.wire().run(TOTALS), shared.nodes[0].wire().run(TOTALS)], ["2 13"; 2]);
    assert_eq!((node.wire().run(FAULTS), shared.files()), ("0".into(), 3));
}

#[test]
fn cleanup_spares_a_live_nodes_files_and_removes_a_dead_ones() {
    let s3 = S3::start();
    let mut shared = SharedLake::with_lease("4s");
    let [mut a, mut b] = shared.wires();
    a.run(&s3.secret());
    b.run(&s3.secret());
    a.run("SELECT metastore.add_storage('cloud', 's3://lake'); CREATE TABLE u (LIKE t) USING lake WITH (storage = 'cloud', compression = 'uncompressed')");
    b.run("BEGIN; INSERT INTO t VALUES (1); INSERT INTO u VALUES (1)");
    b.query(&format!("INSERT INTO u {ENDLESS}"));
    eventually("the load is under way", || s3.counts() == (1, 1));
    assert_eq!([a.run("SELECT metastore.cleanup()"), a.run(FAULTS)], ["0"; 2]);
    shared.nodes[1].kill();
    eventually("the lease runs out", || a.run("SELECT metastore.cleanup()") == "3");
    assert_eq!((shared.files(), s3.counts()), (0, (0, 0)));
    shared.nodes[1].restart();
    assert_eq!(shared.nodes[1].wire().run("INSERT INTO t VALUES (2); SELECT sum(n) FROM t"), "2");
}

#[test]
fn a_node_whose_lease_ran_out_fails_its_transactions() {
    let shared = SharedLake::with_lease("2s");
    let [mut a, mut writer] = shared.wires();
    let mut reader = shared.nodes[1].wire();
    writer.run("BEGIN; INSERT INTO t VALUES (1)");
    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE t");
    shared.nodes[1].signal("STOP");
    eventually("the lease runs out", || a.run("SELECT metastore.cleanup()") == "1");
    shared.nodes[1].signal("CONT");
    assert_eq!([code(&mut writer, "COMMIT"), code(&mut reader, "TABLE t")], ["40001"; 2]);
    writer.run("INSERT INTO t VALUES (2)");
    assert_eq!((a.run(TOTALS), shared.files()), ("1 2".into(), 1));
}

#[test]
fn expired_files_stay_while_another_node_reads_them() {
    let shared = SharedLake::start();
    let [mut a, mut b] = shared.wires();
    a.run("INSERT INTO t VALUES (1)");
    b.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    a.run("DROP TABLE t");
    a.run("SELECT metastore.expire_history(now())");
    let is_known =
        "SELECT bool_and(version = (SELECT max(version) FROM tarn_commit)) FROM tarn_lease";
    b.run("SELECT 1");
    eventually("both nodes have said what they read", || shared.on_server(is_known) == "t");
    assert_eq!(a.run("SELECT metastore.delete_expired_files()"), "0");
    b.run("COMMIT");
    eventually("the file goes", || a.run("SELECT metastore.delete_expired_files()") == "1");
    let left = "SELECT (SELECT count(*) FROM ducklake_files_scheduled_for_deletion) + count(*) FROM ducklake_column";
    assert_eq!((shared.files(), shared.on_server(left)), (0, "0".into()));
}

#[test]
fn a_backup_or_a_dropped_database_leaves_the_lake_alone() {
    let shared = SharedLake::start();
    let copy = TempDir::new().unwrap();
    let [mut a, mut b] = shared.wires();
    a.run("INSERT INTO t VALUES (1)");
    succeeded(crate::storage::backup::backup(&shared.nodes[0].url(), copy.path()).output());
    let restored = Server::on(copy);
    assert_eq!(
        restored
            .wire()
            .run("UPDATE t SET n = 5; ALTER TABLE t ADD x integer; SELECT sum(n) FROM t"),
        "5"
    );

    b.run("CREATE DATABASE other");
    let mut other = Wire::connect(shared.nodes[1].address, "postgres", "other").unwrap();
    other.run(&format!(
        "SELECT metastore.define_catalog_connection('{}', '', '', '', '')",
        shared.postgres.host()
    ));
    assert_eq!(other.run(TOTALS), "1 1");
    b.run("DROP DATABASE other WITH (FORCE)");
    eventually("its lease ends", || shared.on_server("SELECT count(*) FROM tarn_lease") == "2");
    assert_eq!((b.run(TOTALS), shared.files()), ("1 1".into(), 1));
}

#[test]
fn duckdb_reads_the_lake_from_the_catalog_server() {
    let shared = SharedLake::start();
    run_with("with_duckdb.py", &[&shared.nodes[0].url(), &shared.postgres.url()]);
}

#[test]
fn duckdb_reads_odd_values_and_changes_from_the_catalog_server() {
    let shared = SharedLake::start();
    run_with("with_duckdb_edges.py", &[&shared.nodes[0].url(), &shared.postgres.url()]);
}

#[test]
fn odd_values_and_changes_of_type_that_duckdb_made_are_read_as_it_reads_them() {
    let postgres = Postgres::start();
    let server = Server::start();
    run_with("from_duckdb_edges.py", &[&server.url(), &postgres.host()]);
}

#[test]
fn a_lake_that_duckdb_made_is_read_and_left_untouched() {
    let postgres = Postgres::start();
    let server = Server::start();
    run_with("from_duckdb.py", &[&server.url(), &postgres.host()]);
}

#[test]
fn an_operation_has_what_other_nodes_committed_before_it() -> tarn::Result<()> {
    let shared = SharedLake::start();
    let database = tarn::Database::temporary()?;
    let host = shared.postgres.host();
    let join = "SELECT metastore.define_catalog_connection($1, '5432', '', '', '')";
    database.connect()?.query(join, &[&host])?;
    let mut wire = shared.nodes[0].wire();
    for count in 1..=5_i64 {
        wire.run("INSERT INTO t VALUES (1)");
        let row = database.read(|read| read.query_one("SELECT count(*) FROM t", &[]))?;
        assert_eq!(row.get::<i64>(0)?, count);
    }
    Ok(())
}
