//! One session cannot take the server. `make soak` tries the same at full size, under a cap on memory.

use crate::support::server::Server;
use crate::support::wire::{Message, Wire};

/// Returns the first value of the last row, or `ok`, or the SQLSTATE.
fn answer(wire: &mut Wire, sql: &str) -> String {
    let mut answer = "ok".to_owned();
    wire.query(sql);
    loop {
        match wire.receive() {
            Message::Row(mut values) => answer = values.swap_remove(0),
            Message::Error { code, .. } => answer = code,
            Message::Ready(_) => return answer,
            Message::Closed => return "closed".into(),
            _ => {}
        }
    }
}

fn nest(depth: usize, open: &str, middle: &str, close: &str) -> String {
    format!("{}{middle}{}", open.repeat(depth), close.repeat(depth))
}

#[test]
fn every_build_has_the_depth_that_the_manual_promises() {
    let server = Server::start();
    let mut wire = server.wire();
    let places = [
        "SELECT {}",
        "CREATE VIEW v AS SELECT {}; SELECT pg_get_viewdef('v'); TABLE v",
        "CREATE FUNCTION f() RETURNS integer LANGUAGE sql AS 'SELECT {}'; SELECT f()",
        "PREPARE p AS WITH RECURSIVE w AS (SELECT {}) TABLE w; EXECUTE p; DEALLOCATE p",
        "CREATE TABLE t (n integer DEFAULT ({})); INSERT INTO t DEFAULT VALUES RETURNING n",
    ];
    let mut try_in = |places: &[&str], expr: String, expected: &str| {
        for place in places {
            let sql = format!("BEGIN; {}", place.replace("{}", &expr));
            assert_eq!(answer(&mut wire, &sql), expected, "{place}");
            wire.run("ROLLBACK");
        }
    };
    try_in(&places, nest(1000, "1+", "0", ""), "1000");
    try_in(&places[..4], nest(300, "(SELECT ", "1", ")"), "1");
    try_in(&places[..1], nest(2500, "", "1", " UNION SELECT 1"), "1");
    try_in(&places, nest(20_000, "1+", "0", ""), "54001");
    try_in(&places[..4], nest(20_000, "(SELECT ", "1", ")"), "54001");
}

#[test]
fn a_deep_expression_is_safe_at_the_bottom_of_a_recursion() {
    let server = Server::start();
    let mut wire = server.wire();
    let deep = nest(500, "", "0", "+random(0, 0)");
    wire.run(&format!(
        "CREATE FUNCTION f(n integer) RETURNS integer LANGUAGE sql
         AS 'SELECT CASE WHEN n % 50 = 0 THEN {deep} ELSE 0 END + f(n + 1)'"
    ));
    assert_eq!(answer(&mut wire, "SELECT f(0)"), "54001");
}

#[test]
fn a_role_that_hoards_memory_leaves_room_for_the_others() {
    let server = Server::with_memory("64MB");
    let mut owner = server.wire();
    owner.run("CREATE ROLE guest LOGIN; CREATE TABLE t AS SELECT generate_series(1, 1000) n");
    for hoard in [
        "DECLARE c# CURSOR WITH HOLD FOR SELECT repeat('a', 1000) FROM generate_series(1, 300)",
        "DECLARE c# CURSOR WITH HOLD FOR SELECT 1",
        "PREPARE p# AS SELECT repeat('a', 100000)",
        &format!("PREPARE p# AS SELECT n IN ({}1) FROM abs(1) n", "n,".repeat(2000)),
        "SELECT count(pg_advisory_lock(#, n)) FROM generate_series(1, 300) n",
    ] {
        let mut guests =
            [(); 4].map(|()| Wire::connect(server.address, "guest", "postgres").unwrap());
        for (session, guest) in guests.iter_mut().enumerate() {
            let names = (0..10_000).map(|n| (session * 10_000 + n).to_string());
            let mut answers = names.map(|name| answer(guest, &hoard.replace('#', &name)));
            assert!(answers.any(|answer| answer == "53200"), "{hoard}");
        }
        assert_eq!(answer(&mut owner, "UPDATE t SET n = n + 1"), "ok", "{hoard}");
        for guest in &mut guests {
            guest.run("DISCARD ALL");
        }
    }
}

#[test]
fn a_statement_that_is_kept_gives_up_its_tree_and_can_be_bound_again() {
    let server = Server::with_memory("16MB");
    let mut wire = server.wire();
    wire.run("CREATE TABLE t AS SELECT 1 AS n");
    wire.run("CREATE FUNCTION f() RETURNS integer LANGUAGE sql AS 'SELECT 0; SELECT n FROM t'");
    // The trees would take 400 kB each.
    let sum = ["n"; 50].join(" + ");
    for name in 0..100 {
        wire.run(&format!("SELECT 1; PREPARE p{name} AS SELECT {sum} + f() + {name} FROM t"));
    }
    assert_eq!(wire.run("EXECUTE p7"), "58");
    wire.run("DROP TABLE t; CREATE TABLE t AS SELECT 0 AS m, 2 AS n");
    assert_eq!(wire.run("EXECUTE p7"), "109");
}

#[test]
fn savepoints_settings_exports_and_notices_are_bounded() {
    let server = Server::with_memory("16MB");
    let mut wire = server.wire();
    let savepoints = "SAVEPOINT s; SET a.b = 'c';".repeat(2000);
    assert_eq!(answer(&mut wire, &format!("BEGIN; {savepoints}")), "53200");
    wire.run("ROLLBACK");
    let settings = "SELECT set_config('a.b' || n, repeat('a', 1000000), false) IS NULL";
    assert_eq!(answer(&mut wire, &format!("{settings} FROM generate_series(1, 20) n")), "54000");
    let exports = "SELECT count(pg_export_snapshot()) FROM generate_series(1, 100000)";
    assert_eq!(answer(&mut wire, exports), "53200");
    let warnings = "SELECT count(pg_advisory_unlock(1)) FROM generate_series(1, 20000)";
    assert_eq!(
        wire.query(warnings).answer().matches(", N").count(),
        20_000,
        "none is kept, so none is dropped"
    );
}

#[test]
fn the_values_of_a_row_and_the_tree_of_a_statement_are_counted() {
    let server = Server::with_memory("16MB");
    let mut wire = server.wire();
    let large = "repeat('a', 50000000 + random(0, 0))";
    let list = |count| vec![large; count].join(", ");
    assert_eq!(answer(&mut wire, &format!("SELECT num_nonnulls({})", list(4))), "4");
    for sql in [
        format!("SELECT num_nonnulls({})", list(30)),
        format!("SELECT {}", list(30)),
        format!("VALUES ({})", list(30)),
        format!("SELECT {}", ["repeat('a', 50000000)"; 30].join(", ")),
        format!("SELECT {}", nest(30, &format!("left({large}, length("), "''", "))")),
        format!("SELECT 1 IN ({}1)", "1,".repeat(500_000)),
    ] {
        assert_eq!(answer(&mut wire, &sql), "53200", "{}", &sql[..60]);
    }
    assert_eq!(wire.query(&" ".repeat(200 << 20)).answer(), "FATAL 53200, closed");
}

#[test]
fn a_json_document_gives_its_first_rows_without_reading_the_rest() {
    let server = Server::start();
    let first = |call| answer(&mut server.wire(), &format!("SELECT {call} LIMIT 1"));
    // The last key cannot be text, so a function that made all its rows at once would fail.
    assert_eq!(first(r#"json_object_keys('{"a": 1, "\u0000": 2}')"#), "a");
}

#[test]
fn long_searches_and_long_plans_notice_a_time_out() {
    let server = Server::start();
    let mut wire = server.wire();
    wire.run("CREATE TABLE t (a integer, b integer); SET statement_timeout = 20");
    let pairs: Vec<_> = (0..5000).map(|n| format!("a = {n} AND b = {n}")).collect();
    for sql in [
        "SELECT repeat('a', 5000000) ~ '(a{1,200}){1,200}b'",
        "SELECT regexp_count(repeat('a', 5000000), '(a{1,200}){1,200}b')",
        "SELECT repeat('a', 5000000) LIKE ANY (array_fill('%b%'::text, '{100000}'))",
        &format!("SELECT * FROM t WHERE {}", pairs.join(" OR ")),
    ] {
        assert_eq!(answer(&mut wire, sql), "57014", "{}", &sql[..50]);
    }
}

#[cfg(feature = "lake")]
#[test]
fn batches_of_wide_values_are_divided_and_keep_their_rows() {
    let server = Server::start();
    let mut wire = server.wire();
    wire.run(
        "SET tarn.accelerate_min_rows = 0;
         CREATE TABLE narrow AS SELECT generate_series(1, 300) n;
         CREATE TABLE wide USING lake AS
         SELECT n, repeat(n::text, 20000) AS own, repeat('s', 100000) AS shared FROM narrow",
    );
    for query in [
        "SELECT max(repeat(n::text, 50000)) FROM narrow",
        "SELECT count(*) FROM wide WHERE repeat(n::text, 50000) > own",
        "SELECT sum(octet_length(shared || own) * n) FROM wide",
        "SELECT sum(octet_length(own || k)) FROM wide JOIN (SELECT n % 2 FROM narrow) s (k) ON k = n",
        "SELECT string_agg(n || left(own, 3), '') FROM (SELECT * FROM wide WHERE n % 7 > 0) s",
        "SELECT n FROM wide ORDER BY shared || own DESC LIMIT 1",
    ] {
        let run = |mode| format!("SET tarn.accelerate = {mode}; SELECT md5(({query})::text)");
        assert_eq!(wire.run(&run("on")), wire.run(&run("off")), "{query}");
    }
}

#[test]
fn the_variables_and_the_nesting_of_code_are_bounded() {
    let server = Server::with_memory("16MB");
    let mut wire = server.wire();
    let fill = |count: u32, bytes: u32| {
        let set = format!("a[i] := repeat('a', {bytes} + i % 2)");
        format!("DO $$ DECLARE a text[]; BEGIN FOR i IN 1..{count} LOOP {set}; END LOOP; END $$")
    };
    assert_eq!(answer(&mut wire, &fill(50_000, 1)), "ok");
    assert_eq!(answer(&mut wire, &fill(20, 50_000_000)), "54000");
    wire.run(
        "CREATE FUNCTION hoard(n int) RETURNS int LANGUAGE plpgsql AS $$
         DECLARE large text := repeat('a', 50000000 + n);
         BEGIN RETURN CASE n WHEN 0 THEN 0 ELSE hoard(n - 1) END; END $$",
    );
    assert_eq!(answer(&mut wire, "SELECT hoard(2)"), "0");
    assert_eq!(answer(&mut wire, "SELECT hoard(30)"), "53200");
    let blocks = |depth| format!("DO $$ {} $$", nest(depth, "BEGIN ", "NULL;", " END;"));
    assert_eq!(answer(&mut wire, &blocks(200)), "ok");
    assert_eq!(answer(&mut wire, &blocks(2000)), "54001");
}
