//! LISTEN and NOTIFY, as a client sees them. In an answer, `A` is a notification.

use std::thread;
use std::time::Duration;

use crate::support::server::{Server, eventually};
use crate::support::wire::{Message, Wire};

fn listener(server: &Server, channel: &str) -> Wire {
    let mut wire = server.wire();
    wire.run(&format!("LISTEN {channel}"));
    wire
}

/// Waits for a notification, and returns it as `channel:payload`.
#[track_caller]
fn heard(wire: &mut Wire) -> String {
    match wire.receive() {
        Message::Other('A', body) => {
            String::from_utf8_lossy(&body[4..body.len() - 1]).replace('\0', ":")
        }
        other => panic!("{other:?} is no notification"),
    }
}

#[test]
fn an_idle_client_hears_only_what_is_committed_in_its_database() {
    let server = Server::start();
    let mut worker = listener(&server, "jobs");
    let mut sender = server.wire();
    sender.run("CREATE DATABASE other");
    Wire::connect(server.address, "postgres", "other").unwrap().run("NOTIFY jobs, 'elsewhere'");
    sender.run("BEGIN; NOTIFY jobs, 'undone'; ROLLBACK; NOTIFY mail");
    sender.run(
        "BEGIN; NOTIFY jobs, 'a'; SAVEPOINT s; NOTIFY jobs, 'b'; NOTIFY jobs, 'c'; ROLLBACK TO s",
    );
    sender.run("SELECT pg_notify('jobs', payload) FROM unnest(ARRAY['c', 'a', NULL]) payload");
    assert_eq!(worker.receive_within(Duration::from_millis(50)), None);
    sender.run("COMMIT");
    let from_sender = [&sender.pid().to_be_bytes()[..], b"jobs\0a\0"].concat();
    assert_eq!(worker.receive(), Message::Other('A', from_sender));
    assert_eq!([heard(&mut worker), heard(&mut worker)], ["jobs:c", "jobs:"]);
    assert_eq!(worker.query("NOTIFY jobs").answer(), "NOTIFY, A, ready I");
}

#[test]
fn a_transaction_holds_notifications_back_and_listens_only_if_it_commits() {
    let server = Server::start();
    let mut worker = listener(&server, "jobs");
    let mut sender = server.wire();
    let channels = "SELECT coalesce(string_agg(c, ' '), '') FROM pg_listening_channels() c";
    worker.run("BEGIN; LISTEN mail; UNLISTEN jobs");
    sender.run("NOTIFY jobs; NOTIFY mail");
    assert_eq!(worker.query("SELECT").answer(), "T, [], SELECT 1, ready T");
    assert_eq!(worker.query("ROLLBACK").answer(), "ROLLBACK, A, ready I");

    worker.run("CREATE TABLE t (n integer UNIQUE INITIALLY DEFERRED)");
    let failing = "LISTEN mail; NOTIFY jobs; INSERT INTO t VALUES (1), (1)";
    assert_eq!(worker.query(failing).answer(), "LISTEN, NOTIFY, ERROR 23505, ready I");
    assert_eq!(worker.run(channels), "jobs");

    worker.run("BEGIN; UNLISTEN *; LISTEN mail");
    sender.run("NOTIFY jobs");
    assert_eq!(worker.query("COMMIT").answer(), "COMMIT, ready I");
    assert_eq!(worker.run(channels), "mail");
    worker.run("DISCARD ALL");
    assert_eq!(worker.run(channels), "");
}

#[test]
fn notifications_come_in_commit_order_and_after_their_rows() {
    const WRITERS: usize = 4;
    const COMMITS: usize = 50;
    let server = Server::start();
    let mut worker = listener(&server, "turns");
    let mut reader = server.wire();
    reader.run("CREATE TABLE turns AS SELECT 0 AS n");
    thread::scope(|scope| {
        for mut writer in (0..WRITERS).map(|_| server.wire()) {
            // The row's lock decides the order of the commits, and is free before a commit delivers.
            let turn = "UPDATE turns SET n = n + 1 RETURNING pg_notify('turns', n::text)";
            scope.spawn(move || (0..COMMITS).for_each(|_| _ = writer.run(turn)));
        }
        for turn in 1..=WRITERS * COMMITS {
            assert_eq!(heard(&mut worker), format!("turns:{turn}"));
            assert_eq!(reader.run(&format!("SELECT n >= {turn} FROM turns")), "t");
        }
    });
}

#[test]
fn a_listener_that_falls_far_behind_is_ended_and_holds_nobody_up() {
    let server = Server::start();
    let mut stuck = listener(&server, "jobs");
    stuck.run("BEGIN");
    let mut sender = server.wire();
    let usage = "SELECT pg_notification_queue_usage() > 0.5";
    let send =
        "SELECT count(pg_notify('jobs', n || repeat('x', 7900))) FROM generate_series(1, 3000) n";
    (0..2).for_each(|_| _ = sender.run(send));
    assert_eq!(sender.run(usage), "t");
    (0..3).for_each(|_| _ = sender.run(send));
    assert_eq!(sender.run(usage), "f");
    assert_eq!(stuck.query("COMMIT").answer(), "COMMIT, FATAL 54000, closed");
}

#[test]
fn a_listener_still_times_out_and_can_be_terminated() {
    let server = Server::start();
    let mut sleepy = listener(&server, "jobs");
    sleepy.run("SET idle_session_timeout = '50ms'");
    assert_eq!(sleepy.answer(), "FATAL 57P05, closed");

    let mut worker = listener(&server, "jobs");
    let mut other = server.wire();
    other.run(&format!("SELECT pg_terminate_backend({})", worker.pid()));
    assert_eq!(worker.answer(), "FATAL 57P01, closed");

    drop(listener(&server, "jobs"));
    let sessions = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'";
    eventually("the listener has gone", || other.run(sessions) == "1");
}
