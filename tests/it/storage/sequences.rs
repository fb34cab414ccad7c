//! Sequences and temporary tables across stops, crashes and backups.

use tempfile::TempDir;

use crate::storage::backup::backup;
use crate::support::server::{Server, succeeded};

fn number(server: &Server, sql: &str) -> i64 {
    server.client().query_one(sql, &[]).unwrap().get(0)
}

const DRAW: &str = "INSERT INTO t DEFAULT VALUES RETURNING id";
const TEMPORARY: &str = "SELECT count(*) FROM pg_class WHERE relpersistence = 't'";

/// Leaves the sequence at 100, in the transaction that makes it.
fn start() -> Server {
    let server = Server::start();
    server.wire().run(
        "CREATE TABLE t (id bigserial PRIMARY KEY);
         INSERT INTO t SELECT FROM generate_series(1, 100)",
    );
    server
}

#[test]
fn no_crash_makes_a_value_come_twice() {
    let mut server = start();
    let mut last = 100;
    for draws in [0, 1, 33, 1000] {
        server
            .wire()
            .run(&format!("BEGIN; SELECT nextval('t_id_seq') FROM generate_series(1, {draws})"));
        server.restart();
        let next = number(&server, DRAW);
        assert!(next > last + draws, "{next} follows {last} and {draws} more");
        last = next;
    }
    number(&server, "SELECT setval('t_id_seq', 1000000)");
    server.restart();
    assert_eq!(number(&server, DRAW), 1_000_001);
}

#[test]
fn a_clean_stop_skips_no_value() {
    let mut server = start();
    assert_eq!(number(&server, DRAW), 101);
    assert!(server.stop("TERM").success());
    server.restart();
    assert_eq!(number(&server, DRAW), 102);
}

#[test]
fn a_crash_leaves_no_temporary_table() {
    let mut server = Server::start();
    let mut wire = server.wire();
    wire.run("CREATE TEMPORARY TABLE scratch (id serial PRIMARY KEY); INSERT INTO scratch DEFAULT VALUES");
    assert_eq!(number(&server, TEMPORARY), 3);
    server.restart();
    assert_eq!(number(&server, TEMPORARY), 0);
}

#[test]
fn a_backup_has_sequences_and_no_temporary_rows() {
    let server = start();
    let copy = TempDir::new().unwrap();
    let mut wire = server.wire();
    wire.run("CREATE TEMPORARY TABLE scratch AS SELECT 'tran' || 'sient' AS secret");
    assert_eq!(number(&server, DRAW), 101);
    succeeded(backup(&server.url(), copy.path()).output());
    let base = std::fs::read(copy.path().join("base")).unwrap();
    assert!(!base.windows(9).any(|bytes| bytes == b"transient"));
    let restored = Server::on(copy);
    assert!(number(&restored, DRAW) > 101);
    assert_eq!(number(&restored, TEMPORARY), 0);
}
