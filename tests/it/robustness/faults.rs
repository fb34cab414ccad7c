//! What one connection does must not harm the others.

use std::sync::atomic::{AtomicBool, Ordering};

use tarn_server::Listener;
use tarn_sql::{Cluster, Options};
use tempfile::TempDir;

use crate::support::server::{Server, eventually};
use crate::support::wire::Wire;

#[test]
fn a_panic_ends_only_its_own_connection() {
    let folder = TempDir::new().unwrap();
    let cluster = Cluster::open(folder.path(), &Options::default()).unwrap();
    let listener = Listener::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let server = listener.serve(cluster.clone(), Default::default()).unwrap();
    let connect = || Wire::connect(server.address(), "postgres", "postgres").unwrap();
    // The callback runs on the thread of whoever terminates the session, in mid-statement.
    let mut trap = cluster.connect("postgres", "postgres", &[]).unwrap();
    trap.on_terminate(Box::new(|| panic!("this panic is part of the test")));

    let mut victim = connect();
    let mut waiter = connect();
    let mut watcher = connect();
    victim.run("CREATE TABLE t (n integer PRIMARY KEY); INSERT INTO t VALUES (1)");
    victim.run("BEGIN; UPDATE t SET n = 100; SELECT pg_advisory_lock(1)");
    waiter.query("UPDATE t SET n = n + 1 RETURNING n");
    let is_blocked = format!("SELECT {} = ANY (pg_blocking_pids({}))", victim.pid(), waiter.pid());
    eventually("the second update waits", || watcher.run(&is_blocked) == "t");

    let spring = format!("DELETE FROM t WHERE pg_terminate_backend({})", trap.handle().pid());
    assert_eq!(victim.query(&spring).answer(), "FATAL XX000, closed");
    assert_eq!(waiter.answer(), "T, [2], UPDATE 1, ready I");
    assert_eq!(connect().run("SELECT n FROM t WHERE pg_try_advisory_lock(1)"), "2");
}

#[test]
fn a_table_that_is_replaced_in_one_commit_is_never_missing() {
    let server = Server::start();
    let mut writer = server.wire();
    writer.run("CREATE TABLE t (n integer)");
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                let mut reader = server.wire();
                while !is_done.load(Ordering::Relaxed) {
                    reader.run("SELECT * FROM t");
                }
            });
        }
        let replace = "DROP TABLE t; CREATE TABLE t (n integer)";
        let answers: Vec<_> = (0..500).map(|_| writer.query(replace).answer()).collect();
        is_done.store(true, Ordering::Relaxed);
        assert!(answers.iter().all(|answer| answer == "DROP TABLE, CREATE TABLE, ready I"));
    });
}

#[test]
fn a_client_that_vanishes_or_stalls_frees_its_locks() {
    let server = Server::start();
    let mut other = server.wire();
    other.run("CREATE TABLE t (n integer); INSERT INTO t VALUES (0)");
    let much_output = "SELECT repeat('x', 100000) FROM generate_series(1, 100000)";
    let cases =
        ["SELECT", "SELECT pg_sleep(600)", "COPY t FROM STDIN", much_output].map(|sql| (sql, true));
    for (sql, vanishes) in
        cases.into_iter().chain([("COPY t FROM STDIN", false), (much_output, false)])
    {
        let mut client = server.wire();
        if !vanishes {
            client.run("SET tarn.stall_timeout = '100ms'");
        }
        client.run("BEGIN; UPDATE t SET n = 100");
        client.query(sql).send('d', b"5\n");
        let _stalled = (!vanishes).then_some(client);
        other.run("UPDATE t SET n = n + 1");
    }
    assert_eq!(other.run("SELECT sum(n) FROM t"), "6");
}

#[test]
fn a_statement_is_stopped_whatever_its_client_sends_before_hanging_up() {
    let server = Server::start();
    let mut other = server.wire();
    for last_message in ['X', 'S'] {
        let mut client = server.wire();
        client.query("SELECT pg_advisory_lock(1), pg_sleep(600)");
        let is_locked = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'";
        eventually("the statement runs", || other.run(is_locked) == "1");
        client.send(last_message, b"").stop_sending();
        eventually("the statement ends", || other.run(is_locked) == "0");
    }
}
