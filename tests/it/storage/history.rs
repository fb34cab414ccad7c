//! Time travel where scenarios cannot go: across restarts, and with parameters.

use std::time::SystemTime;

use crate::support::server::Server;

#[test]
fn the_past_outlives_a_kill_and_a_clean_stop() {
    let mut server = Server::start();
    let mut wire = server.wire();
    wire.run("CREATE TABLE t (id integer PRIMARY KEY, note text); INSERT INTO t VALUES (1, 'a')");
    wire.run("SELECT tarn.create_snapshot('first')");
    wire.run("UPDATE t SET note = 'b'");
    let commit = format!("commit:{}", wire.run("SELECT tarn.current_commit()"));
    wire.run("CHECKPOINT");
    wire.run("UPDATE t SET note = 'c'");
    let time = format!("time:{}", wire.run("SELECT clock_timestamp()"));
    wire.run("DROP TABLE t");

    let note_at = |server: &Server, point: &str| {
        server.wire().run(&format!("SELECT note FROM tarn.as_of('t', '{point}') WHERE id = 1"))
    };
    for is_clean in [false, true] {
        if is_clean {
            assert!(server.stop("TERM").success());
        }
        server.restart();
        let notes = ["name:first", &commit, &time].map(|point| note_at(&server, point));
        assert_eq!(notes, ["a", "b", "c"]);
    }

    server.wire().run("ALTER DATABASE postgres SET tarn.history_retention = 0");
    server.wire().run("VACUUM");
    server.wire().run("ALTER DATABASE postgres RESET tarn.history_retention");
    server.restart();
    assert_eq!(note_at(&server, "name:first"), "a");
    let answer =
        server.wire().query(&format!("SELECT * FROM tarn.as_of('t', '{commit}')")).answer();
    assert_eq!(answer, "ERROR 72000, ready I");
}

#[test]
fn a_point_can_be_a_parameter() {
    let server = Server::start();
    let mut client = server.client();
    client.batch_execute("CREATE TABLE t (n integer); INSERT INTO t VALUES (0)").unwrap();
    let mut points = Vec::new();
    for _ in 0..3 {
        let row =
            client.query_one("SELECT 'commit:' || tarn.current_commit(), now()", &[]).unwrap();
        points.push((row.get::<_, String>(0), row.get::<_, SystemTime>(1)));
        client.batch_execute("UPDATE t SET n = n + 1").unwrap();
    }
    let by_text = client.prepare("SELECT n FROM tarn.as_of('t', $1)").unwrap();
    let by_time = client.prepare("SELECT n FROM tarn.as_of('t', $1::timestamptz)").unwrap();
    for (n, (commit, time)) in (0..).zip(&points) {
        assert_eq!(client.query_one(&by_text, &[commit]).unwrap().get::<_, i32>(0), n);
        assert_eq!(client.query_one(&by_time, &[time]).unwrap().get::<_, i32>(0), n);
    }
}
