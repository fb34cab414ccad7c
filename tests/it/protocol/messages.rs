//! The wire protocol, message by message.
//!
//! In an answer, `1`, `2` and `3` confirm Parse, Bind and Close; `T` and `t` describe columns and
//! parameters; `n` is NoData; `s` suspends a portal; `G` and `H` start a COPY; `d` is its data.

use crate::support::server::{Server, eventually};
use crate::support::wire::{Message, PROTOCOL_3_0, Wire};

const CANCEL_REQUEST: u32 = 80877102;
const TLS_REQUEST: u32 = 80877103;
const GSS_REQUEST: u32 = 80877104;

fn with_table() -> (Server, Wire) {
    let server = Server::start();
    let mut wire = server.wire();
    wire.run("CREATE TABLE t (n integer PRIMARY KEY)");
    (server, wire)
}

fn cancel(server: &Server, key: &[u8]) {
    assert_eq!(Wire::open(server.address).packet(CANCEL_REQUEST, key).answer(), "closed");
}

#[test]
fn start_up_declines_encryption_and_newer_protocols() {
    let server = Server::start();
    let mut wire = Wire::open(server.address);
    assert_eq!(wire.packet(GSS_REQUEST, b"").receive_byte(), b'N');
    assert_eq!(wire.packet(TLS_REQUEST, b"").receive_byte(), b'N');
    wire.packet(PROTOCOL_3_0 + 2, b"user\0postgres\0_pq_.x\0on\0options\0-c lock_timeout=5s\0\0");
    assert_eq!(wire.receive(), Message::Other('v', b"\0\x03\0\0\0\0\0\x01_pq_.x\0".to_vec()));
    assert!(wire.answer().ends_with("ready I"));
    assert_eq!(wire.run("SHOW lock_timeout"), "5s");
}

#[test]
fn a_bad_start_up_is_refused() {
    let server = Server::start();
    let start = |version, body: &[u8]| Wire::open(server.address).packet(version, body).answer();
    assert_eq!(start(2 << 16, b"\0"), "FATAL 0A000, closed");
    assert_eq!(start(PROTOCOL_3_0, b"\0"), "FATAL 28000, closed");
    assert_eq!(start(PROTOCOL_3_0, b"user\0postgres"), "FATAL 08P01, closed");
    assert_eq!(
        start(PROTOCOL_3_0, b"user\0postgres\0database\0none\0\0"),
        "R, FATAL 3D000, closed"
    );
    assert_eq!(start(PROTOCOL_3_0, b"user\0postgres\0colour\0red\0\0"), "R, FATAL 42704, closed");
    let mut browser = Wire::open(server.address);
    assert_eq!(browser.bytes(b"GET / HTTP/1.1\r\n\r\n").answer(), "FATAL 08P01, closed");
}

#[test]
fn simple_queries_report_the_transaction_status() {
    let (_server, mut wire) = with_table();
    assert_eq!(wire.query(" ").answer(), "I, ready I");
    assert_eq!(
        wire.query("BEGIN; SELECT 1, NULL").answer(),
        "BEGIN, T, [1|NULL], SELECT 1, ready T"
    );
    assert_eq!(wire.query("SELECT * FROM nowhere; SELECT 1").answer(), "ERROR 42P01, ready E");
    assert_eq!(wire.query("COMMIT").answer(), "ROLLBACK, ready I");
    assert_eq!(wire.query("SET application_name = 'x'").answer(), "SET, S, ready I");
    assert_eq!(wire.query("DROP TABLE IF EXISTS nowhere").answer(), "N, DROP TABLE, ready I");
}

#[test]
fn an_error_drops_the_pipeline_up_to_sync() {
    let (_server, mut wire) = with_table();
    wire.parse("INSERT INTO t VALUES ($1)").send('D', b"S\0");
    for value in [b"1", b"1", b"2"] {
        wire.bind(&[value]).execute(0);
    }
    wire.sync().bind(&[b"3"]).execute(0).send('C', b"S\0").sync();
    assert_eq!(wire.answer(), "1, t, n, 2, INSERT 0 1, 2, ERROR 23505, ready I");
    assert_eq!(wire.answer(), "2, INSERT 0 1, 3, ready I");
    assert_eq!(wire.run("SELECT sum(n) FROM t"), "3");
}

#[test]
fn flush_and_errors_do_not_wait_for_sync() {
    let (_server, mut wire) = with_table();
    assert_eq!(wire.parse("SELECT 1").send('H', b"").receive(), Message::Other('1', vec![]));
    assert!(matches!(wire.parse("SELEKT").receive(), Message::Error { .. }));
    assert_eq!(wire.sync().answer(), "ready I");
}

#[test]
fn a_portal_is_suspended_at_its_row_limit() {
    let (_server, mut wire) = with_table();
    wire.run("INSERT INTO t VALUES (1), (2), (3); BEGIN");
    wire.parse("SELECT n FROM t ORDER BY n").bind(&[]).send('D', b"P\0").execute(2).sync();
    assert_eq!(wire.answer(), "1, 2, T, [1], [2], s, ready T");
    assert_eq!(wire.execute(2).sync().answer(), "[3], SELECT 1, ready T");
    assert_eq!(wire.send('C', b"P\0").execute(0).sync().answer(), "3, ERROR 34000, ready E");
}

#[test]
fn a_select_reads_as_of_bind_and_a_write_as_of_execute() {
    let (server, mut wire) = with_table();
    wire.run("BEGIN");
    assert_eq!(wire.parse("SELECT count(*) FROM t").bind(&[]).sync().answer(), "1, 2, ready T");
    server.wire().run("INSERT INTO t VALUES (1)");
    assert_eq!(wire.execute(0).sync().answer(), "[0], SELECT 1, ready T");
    assert_eq!(wire.parse("DELETE FROM t").bind(&[]).sync().answer(), "1, 2, ready T");
    server.wire().run("INSERT INTO t VALUES (2)");
    assert_eq!(wire.execute(0).sync().answer(), "DELETE 2, ready T");
    assert_eq!(wire.execute(0).sync().answer(), "ERROR 55000, ready E");
}

#[test]
fn a_write_runs_to_its_end_under_a_row_limit() {
    let (_server, mut wire) = with_table();
    wire.parse("INSERT INTO t VALUES (1), (2), (3) RETURNING n").bind(&[]).execute(1).execute(1);
    assert_eq!(wire.sync().answer(), "1, 2, [1], s, [2], s, ready I");
    assert_eq!(wire.run("SELECT count(*) FROM t"), "3");
}

#[test]
fn the_statements_of_a_query_or_a_pipeline_form_a_block() {
    let (_server, mut wire) = with_table();
    wire.query("INSERT INTO t VALUES (1); COMMIT; LOCK t; INSERT INTO t VALUES (2); SAVEPOINT a");
    assert_eq!(
        wire.answer(),
        "INSERT 0 1, N, COMMIT, LOCK TABLE, INSERT 0 1, ERROR 25P01, ready I"
    );
    wire.parse("DELETE FROM t").bind(&[]).execute(0).parse("VACUUM").bind(&[]).execute(0).sync();
    assert_eq!(wire.answer(), "1, 2, DELETE 1, 1, 2, ERROR 25001, ready I");
    assert_eq!(wire.run("SELECT sum(n) FROM t"), "1");
}

#[test]
fn invalid_utf8_is_an_error_that_fails_the_transaction() {
    let (_server, mut wire) = with_table();
    assert_eq!(wire.send('P', b"\0SELECT '\xff'\0\0\0").sync().answer(), "ERROR 22021, ready I");
    wire.parse("SELECT $1::text").bind(&[b"\xc3"]).execute(0).sync();
    assert_eq!(wire.answer(), "1, ERROR 22021, ready I");
    wire.run("BEGIN");
    assert_eq!(wire.send('Q', b"SELECT '\xff'\0").answer(), "ERROR 22021, ready E");
}

#[test]
fn a_bad_body_is_an_error_and_a_bad_frame_ends_the_connection() {
    let (server, mut wire) = with_table();
    assert_eq!(wire.send('Q', b"SELECT 1").answer(), "ERROR 08P01, ready I");
    assert_eq!(wire.send('B', b"\0\0\xff").sync().answer(), "ERROR 08P01, ready I");
    assert_eq!(wire.send('D', b"X\0").sync().answer(), "ERROR 08P01, ready I");
    assert_eq!(wire.send('F', b"").answer(), "ERROR 0A000, ready I");
    for frame in [b"?\0\0\0\x04", b"Q\0\0\0\x03", b"Q\x7f\xff\xff\xff", b"S\0\x10\0\0"] {
        assert_eq!(server.wire().bytes(frame).answer(), "FATAL 08P01, closed");
    }
    assert_eq!(wire.run("SELECT 1"), "1");
}

#[test]
fn messages_may_be_long_or_arrive_in_pieces() {
    let (_server, mut wire) = with_table();
    let long = "x".repeat(3 << 20);
    assert!(wire.run(&format!("SELECT '{long}'")) == long);
    for byte in b"Q\0\0\0\x0dSELECT 7\0" {
        wire.bytes(&[*byte]);
    }
    assert_eq!(wire.answer(), "T, [7], SELECT 1, ready I");
}

#[test]
fn copy_works_in_the_extended_protocol() {
    let (_server, mut wire) = with_table();
    assert_eq!(wire.parse("COPY t FROM STDIN").bind(&[]).execute(0).sync().answer(), "1, 2, G");
    wire.send('d', b"1").send('d', b"").send('d', b"0\n20\n").send('c', b"").sync();
    assert_eq!(wire.answer(), "COPY 2, ready I");
    wire.parse("COPY t TO STDOUT").bind(&[]).execute(0).sync();
    assert_eq!(wire.answer(), "1, 2, H, d, d, c, COPY 2, ready I");
    assert_eq!(wire.run("SELECT sum(n) FROM t"), "30");
}

#[test]
fn a_failed_copy_leaves_nothing() {
    let (server, mut wire) = with_table();
    let start = |wire: &mut Wire| {
        assert_eq!(wire.query("COPY t FROM STDIN").answer(), "G");
        wire.send('d', b"1\n");
    };
    start(&mut wire);
    wire.send('d', b"x\n").send('d', b"2\n").send('c', b"");
    assert_eq!(wire.answer(), "ERROR 22P02, ready I");
    start(&mut wire);
    assert_eq!(wire.send('f', b"chang\xe9 d'avis\0").answer(), "ERROR 57014, ready I");
    start(&mut wire);
    cancel(&server, &wire.cancel_key);
    assert_eq!(wire.answer(), "ERROR 57014, ready I");
    start(&mut wire);
    assert_eq!(wire.query("SELECT 1").answer(), "FATAL 08P01, closed");
    start(&mut server.wire());
    assert_eq!(server.wire().run("INSERT INTO t VALUES (1); SELECT count(*) FROM t"), "1");
}

#[test]
fn only_the_right_key_cancels() {
    let (server, mut holder) = with_table();
    let mut waiter = server.wire();
    let is_blocked = format!("SELECT pg_blocking_pids({}) = '{{{}}}'", waiter.pid(), holder.pid());
    let block = |holder: &mut Wire, waiter: &mut Wire| {
        holder.run("BEGIN; LOCK t");
        waiter.query("DELETE FROM t");
        eventually("the statement waits", || holder.run(&is_blocked) == "t");
    };
    let mut wrong_key = waiter.cancel_key.clone();
    wrong_key[7] ^= 1;

    block(&mut holder, &mut waiter);
    cancel(&server, &wrong_key);
    holder.run("ROLLBACK");
    assert_eq!(waiter.answer(), "DELETE 0, ready I");

    block(&mut holder, &mut waiter);
    cancel(&server, &waiter.cancel_key);
    assert_eq!(waiter.answer(), "ERROR 57014, ready I");

    cancel(&server, &waiter.cancel_key);
    assert_eq!(waiter.run("SELECT 1"), "1", "cancelling an idle session does nothing");
}

#[test]
fn a_client_that_stops_reading_can_be_terminated() {
    let (server, mut stalled) = with_table();
    stalled.run("BEGIN; LOCK t");
    stalled.query("SELECT repeat('x', 100000) FROM generate_series(1, 100000)");
    assert!(matches!(stalled.receive(), Message::Columns(_)));
    let mut other = server.wire();
    assert_eq!(other.run(&format!("SELECT pg_terminate_backend({})", stalled.pid())), "t");
    assert_eq!(other.run("SELECT count(*) FROM t"), "0");
}

#[test]
fn an_idle_session_is_told_why_it_ends() {
    let (server, mut wire) = with_table();
    wire.run("SET idle_in_transaction_session_timeout = '10ms'; BEGIN");
    assert_eq!(wire.answer(), "FATAL 25P03, closed");
    let mut idle = server.wire();
    server.wire().run(&format!("SELECT pg_terminate_backend({})", idle.pid()));
    assert_eq!(idle.answer(), "FATAL 57P01, closed");
}

#[test]
fn the_last_sessions_are_for_superusers_however_many_never_log_in() {
    let server = Server::start();
    let mut first = server.wire();
    first.run("CREATE USER ann");
    let [limit, reserved]: [usize; 2] = ["max_connections", "superuser_reserved_connections"]
        .map(|name| first.run(&format!("SHOW {name}")).parse().unwrap());
    let connect = |user| Wire::connect(server.address, user, "postgres");
    let _ordinary: Vec<_> = (1..limit - reserved).map(|_| connect("ann").unwrap()).collect();
    let refusal = connect("ann").err().unwrap();
    assert!(refusal.contains("53300") && refusal.contains("reserved"), "{refusal}");

    let _silent: Vec<_> = (0..150).map(|_| Wire::open(server.address)).collect();
    let _superusers: Vec<_> = (0..reserved).map(|_| server.wire()).collect();
    let refusal = connect("postgres").err().unwrap();
    assert!(refusal.contains("53300"), "{refusal}");
    assert_eq!(first.send('X', b"").answer(), "closed");
    assert_eq!(server.wire().run("SELECT 1"), "1");
}

#[test]
fn text_travels_in_the_clients_encoding() {
    let server = Server::start();
    let mut wire = server.wire();
    wire.run("CREATE TABLE t (word text); SET client_encoding = 'WIN1251'");
    // These bytes are the Russian word for yes.
    assert_eq!(
        wire.send('Q', b"INSERT INTO t VALUES ('\xe4\xe0')\0").answer(),
        "INSERT 0 1, ready I"
    );
    assert!(
        wire.parse("INSERT INTO t VALUES ($1)")
            .bind(&[b"\xe4\xe0"])
            .execute(0)
            .sync()
            .answer()
            .ends_with("INSERT 0 1, ready I")
    );
    wire.query("COPY t FROM STDIN (ENCODING 'KOI8R')").answer();
    assert_eq!(wire.send('d', b"\xc4\xc1\n").send('c', b"").answer(), "COPY 1, ready I");
    assert_eq!(server.wire().run("SELECT string_agg(word, ' ') FROM t"), "да да да");
    wire.query("COPY (SELECT upper(word) FROM t LIMIT 1) TO STDOUT").receive();
    assert_eq!(wire.receive(), Message::Other('d', b"\xc4\xc0\n".to_vec()));
    wire.answer();
    assert_eq!(wire.query("SELECT chr(233)").answer(), "T, ERROR 22P05, ready I");
}

#[test]
fn a_notice_arrives_while_its_statement_is_running() {
    let server = Server::start();
    let mut holder = server.wire();
    holder.run("SELECT pg_advisory_lock(1)");
    let mut wire = server.wire();
    wire.run(
        "CREATE FUNCTION wait() RETURNS int LANGUAGE plpgsql
         AS $$ BEGIN RAISE NOTICE 'waiting'; PERFORM pg_advisory_lock(1); RETURN 1; END $$",
    );
    wire.query("SELECT wait()");
    assert!(matches!(wire.receive(), Message::Columns(_)));
    assert!(matches!(wire.receive(), Message::Other('N', _)));
    holder.run("SELECT pg_advisory_unlock(1)");
    assert_eq!(wire.answer(), "[1], SELECT 1, ready I");
}
