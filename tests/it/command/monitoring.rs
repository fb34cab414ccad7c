//! The log, health and metrics.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::support::server::{Server, eventually};

pub fn request(server: &Server, line: &str) -> String {
    let output = server.output();
    let address = output
        .lines()
        .rev()
        .find_map(|line| line.strip_prefix("Metrics are at http://")?.strip_suffix("/metrics"));
    let mut stream = TcpStream::connect(address.unwrap()).unwrap();
    let mut answer = String::new();
    stream.write_all(format!("{line} HTTP/1.1\r\nHost: localhost\r\n\r\n").as_bytes()).unwrap();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

fn metric(server: &Server, name: &str) -> f64 {
    let page = request(server, "GET /metrics");
    page.lines().rev().find_map(|line| line.strip_prefix(name)).expect(name).trim().parse().unwrap()
}

#[test]
fn metrics_follow_the_work_and_hold_none_of_its_data() {
    let server = Server::with(|tarn| tarn.args(["--metrics", "127.0.0.1:0"]));
    assert!(request(&server, "GET /health").starts_with("HTTP/1.1 200 OK"));
    assert!(request(&server, "GET /other").starts_with("HTTP/1.1 404"));
    assert!(request(&server, "\0").starts_with("HTTP/1.1 400"));

    let mut writer = server.wire();
    let mut reader = server.wire();
    writer.run("CREATE TABLE private AS SELECT 'private' AS private");
    writer.run("CHECKPOINT");
    let commits = metric(&server, "tarn_commits_total");
    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE private");
    writer.run("UPDATE private SET private = 'private too'");
    assert_eq!(metric(&server, "tarn_commits_total"), commits + 1.0);
    assert_eq!(metric(&server, "tarn_sessions"), 2.0);
    assert!(metric(&server, "tarn_oldest_snapshot_age_seconds") > 0.0);

    writer.run("CHECKPOINT");
    assert_eq!(metric(&server, "tarn_checkpoint_lag_commits"), 0.0);
    assert!(metric(&server, "tarn_history_bytes{kept_for=\"window\"}") > 0.0);
    assert_eq!(reader.query("DELETE FROM private").answer(), "ERROR 40001, ready E");
    assert_eq!(metric(&server, "tarn_conflicts_total{kind=\"serialization\"}"), 1.0);
    assert!(!request(&server, "GET /metrics").contains("private"));
}

#[test]
fn the_log_names_slow_statements_and_long_snapshots() {
    let flags = ["--log-format", "json", "--slow-statement", "50ms", "--long-snapshot", "50ms"];
    let server = Server::with(|tarn| tarn.args(flags));
    let mut wire = server.wire();
    wire.run("BEGIN ISOLATION LEVEL REPEATABLE READ");
    wire.run("SELECT pg_sleep(0.06), '\"\n'");
    let pid = format!("\"pid\":{},", wire.pid());
    for part in
        [r#""statement":"SELECT pg_sleep(0.06), '\"\n'""#, r#""message":"long-held snapshot""#]
    {
        eventually(part, || {
            server.output().lines().any(|line| line.contains(part) && line.contains(&pid))
        });
    }
}

#[test]
fn the_log_names_failed_statements_without_their_secrets() {
    let server = Server::with(|tarn| tarn.args(["--log-format", "json"]));
    let mut wire = server.wire();
    assert_eq!(
        wire.query("CREATE ROLE ann PASSWORD 'first' 'second'").answer(),
        "ERROR 42601, ready I"
    );
    assert_eq!(wire.query("SELECT 1 / 0").answer(), "T, ERROR 22012, ready I");
    let line = r#""code":"22012","reason":"division by zero","statement":"SELECT 1 / 0""#;
    eventually(line, || server.output().contains(line));
    let log = server.output();
    assert!(
        log.contains(r#""code":"42601","statement":"CREATE ROLE ann PASSWORD '********'"#),
        "{log}"
    );
    assert!(!log.contains("'first'") && !log.contains("'second'"), "{log}");
}
