//! Every operator gives the same answer from the disk as from memory.

use std::os::unix::fs::MetadataExt;

use postgres::{Client, SimpleQueryMessage};

use crate::support::server::{Server, eventually, outcome};

/// `d` has equal values that print differently, and `w` is sometimes larger than a block.
const TABLES: &str = "
    CREATE TABLE t AS SELECT i, nullif(i * 7919 % 211, 5) AS k, i % 7 AS g,
        round(i * 31 % 40, i % 3) AS d, md5((i % 900)::text) AS s, sqrt(i) AS f,
        repeat('w', CASE WHEN i % 400 = 0 THEN 70000 ELSE i % 50 END) AS w
    FROM generate_series(1, 1500) i;
    CREATE TABLE u AS SELECT j, nullif(j * 13 % 401, 9) AS k, j % 5 AS g, md5((j * 2)::text) AS s
    FROM generate_series(1, 900) j;
    CREATE TABLE keyed AS SELECT i AS a, i % 4 AS b FROM generate_series(1, 1000) i;
    CREATE INDEX ON keyed (b, a DESC);
    CREATE UNIQUE INDEX ON keyed (a);
    CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
    CREATE TABLE words AS SELECT i, (CASE WHEN i > 900 THEN upper(s) ELSE s END) COLLATE caseless AS c,
        (CASE WHEN i % 2 = 0 THEN upper(s) ELSE s END) COLLATE \"en-x-icu\" AS e FROM t;
    CREATE INDEX ON words (e);
    CREATE FUNCTION rows_of(n integer) RETURNS TABLE (i integer, s text) LANGUAGE sql
        AS 'SELECT i, s FROM t WHERE g <> n'";

/// The order of the rows is compared too if a query ends with a semicolon.
const QUERIES: &[&str] = &[
    "SELECT i, d, w FROM t ORDER BY d DESC, k NULLS FIRST;",
    "SELECT i FROM t ORDER BY s LIMIT 200 OFFSET 3;",
    "SELECT ROW(i, s), ARRAY[d, NULL], to_jsonb(t) FROM t ORDER BY ROW(g, k), w;",
    "SELECT i, j, w FROM t JOIN u ON t.k = u.k",
    "SELECT i, j FROM t LEFT JOIN u ON t.k = u.k AND t.g = u.g AND i > j",
    "SELECT i, j FROM u LEFT JOIN t ON t.s = u.s",
    "SELECT i, j, w FROM t FULL JOIN u ON t.k = u.k AND i + j > 1000",
    "SELECT i, j FROM (SELECT * FROM t WHERE i < 30) t FULL JOIN u ON i * 30 < j",
    "SELECT i FROM t WHERE EXISTS (SELECT FROM u WHERE u.k = t.k)",
    "SELECT i FROM t WHERE NOT EXISTS (SELECT FROM u WHERE u.k = t.k AND j > i)",
    "SELECT j FROM u WHERE EXISTS (SELECT FROM t WHERE u.k = t.k)",
    "SELECT j FROM u WHERE EXISTS (SELECT FROM t WHERE u.k = t.k AND i < j)",
    "SELECT j FROM u WHERE NOT EXISTS (SELECT FROM t WHERE u.k = t.k)",
    "SELECT i, j FROM (SELECT * FROM t ORDER BY f DESC OFFSET 0) t LEFT JOIN u ON t.k = u.k;",
    "SELECT a, j FROM keyed LEFT JOIN u ON u.k = a % 400 ORDER BY a LIMIT 900;",
    "SELECT j, (SELECT sum(i) FROM t WHERE t.k = u.k) FROM u",
    "SELECT a, (SELECT count(*) FROM t JOIN u USING (k) WHERE i % 9 = a) FROM keyed WHERE a < 9",
    "SELECT j, k IN (SELECT k FROM t), k NOT IN (SELECT k FROM t WHERE k > 9) FROM u",
    "SELECT j FROM u WHERE repeat('x', 99) || s IN (SELECT repeat('x', 99) || s FROM t)",
    "SELECT j, (k, g) IN (SELECT k, g FROM t), (k, g) < ANY (SELECT k, g FROM t) FROM u WHERE j % 9 = 0",
    "SELECT j, s > ALL (SELECT s FROM t WHERE g = 1 OR s < 'e'), k < ANY (SELECT k FROM t) FROM u WHERE j < 60",
    "SELECT j, k IN (SELECT k FROM t WHERE t.g <> u.g AND i > j) FROM u WHERE j < 9",
    "SELECT a FROM keyed WHERE a IN (SELECT k * 3 FROM t UNION ALL SELECT j FROM u) ORDER BY a DESC;",
    "SELECT a, b FROM keyed WHERE b IN (3, 1) AND a IN (SELECT k FROM t) ORDER BY b, a DESC;",
    "SELECT e FROM words WHERE e IN (SELECT s FROM t WHERE g > 1) ORDER BY e;",
    "SELECT i FROM t WHERE ctid IN (SELECT ctid FROM t WHERE g > 0)",
    "SELECT relname FROM pg_class WHERE relname IN (SELECT s::name FROM t UNION ALL SELECT 'u')",
    "SELECT DISTINCT c FROM words",
    "SELECT c FROM words WHERE i > 700 INTERSECT ALL SELECT c FROM words WHERE i < 500",
    "SELECT array_agg(DISTINCT c), count(DISTINCT c), percentile_disc(0.5) WITHIN GROUP (ORDER BY e) FROM words",
    "SELECT DISTINCT d, s FROM t",
    "SELECT DISTINCT ON (s) s, i, w FROM t ORDER BY s DESC, f DESC;",
    "SELECT s FROM t UNION SELECT s FROM u",
    "SELECT k, g FROM t INTERSECT ALL SELECT k, g FROM u",
    "SELECT k FROM t EXCEPT ALL SELECT k FROM u",
    "SELECT s FROM u EXCEPT SELECT s FROM t",
    "SELECT s, d, count(*), sum(f), max(w), avg(k) FILTER (WHERE g > 2) FROM t GROUP BY s, d",
    "SELECT k % 9, array_agg(i), string_agg(s, w), json_agg(d) FROM t GROUP BY 1",
    "SELECT k, count(DISTINCT d), array_agg(DISTINCT d), string_agg(s, '' ORDER BY g DESC), sum(i),
        array_agg(DISTINCT g ORDER BY g DESC) FILTER (WHERE i > 700) FROM t GROUP BY k",
    "SELECT count(DISTINCT s), sum(DISTINCT k), string_agg(s, ',' ORDER BY d), count(*) FROM t",
    "SELECT g, k, grouping(g, k), sum(f), count(DISTINCT s), array_agg(i) FROM t GROUP BY CUBE (g, k)",
    "SELECT s, count(*) FROM t GROUP BY GROUPING SETS (s, (), (), s)",
    "SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY f), mode() WITHIN GROUP (ORDER BY k DESC),
        percentile_disc(ARRAY[0, 0.3, 1]) WITHIN GROUP (ORDER BY k NULLS FIRST) FROM t",
    "SELECT g, rank(g, 'a') WITHIN GROUP (ORDER BY k, s), dense_rank(99) WITHIN GROUP (ORDER BY k),
        cume_dist(9) WITHIN GROUP (ORDER BY d DESC), percent_rank(9) WITHIN GROUP (ORDER BY d),
        mode() WITHIN GROUP (ORDER BY d) FILTER (WHERE g > 0) FROM t GROUP BY g ORDER BY g DESC;",
    "SELECT i, w, row_number() OVER o, rank() OVER o, cume_dist() OVER o, ntile(7) OVER o,
        lag(w, 3) OVER o, lead(s, k, 'none') OVER o, sum(f) OVER o FROM t WINDOW o AS (ORDER BY d);",
    "SELECT i, sum(d) OVER o, min(d) OVER o, avg(k) OVER o, count(k) OVER o, nth_value(s, 5) OVER o
        FROM t WINDOW o AS (ORDER BY i ROWS BETWEEN 300 PRECEDING AND 77 FOLLOWING EXCLUDE TIES);",
    "SELECT i, max(s) OVER (PARTITION BY g > 1 ORDER BY k RANGE BETWEEN 9 PRECEDING AND 2 FOLLOWING),
        last_value(i) OVER (ORDER BY d GROUPS 2 PRECEDING EXCLUDE GROUP) FROM t;",
    "WITH c AS (SELECT i, s, w FROM t) SELECT i, w, (SELECT max(s) FROM c) FROM c UNION ALL SELECT i, s, s FROM c;",
    "WITH RECURSIVE r AS (SELECT i, 0 AS n FROM t UNION ALL SELECT i, n + 1 FROM r WHERE n < 2) TABLE r;",
    "WITH RECURSIVE r AS (SELECT j AS n FROM u UNION SELECT n * 7 % 2003 FROM r) TABLE r;",
    "SELECT * FROM rows_of(2);",
    "DECLARE c SCROLL CURSOR FOR SELECT i, w FROM t; FETCH 450 c; FETCH LAST c; FETCH BACKWARD 800 c;
        FETCH RELATIVE 0 c; FETCH ABSOLUTE 400 c; FETCH ALL c; FETCH PRIOR c;",
    "BEGIN; DECLARE h NO SCROLL CURSOR WITH HOLD FOR SELECT i, w FROM t; FETCH 9 h; COMMIT;
        FETCH 5 h; MOVE 300 h; FETCH ALL h; CLOSE h;",
];

fn rows(client: &mut Client, sql: &str) -> Vec<String> {
    let messages = client.simple_query(sql).unwrap_or_else(|error| panic!("{sql}: {error:?}"));
    let rows = messages.iter().filter_map(|message| match message {
        SimpleQueryMessage::Row(row) => {
            Some(Vec::from_iter((0..row.len()).map(|at| row.get(at).unwrap_or("null"))).join("|"))
        }
        _ => None,
    });
    let mut rows = Vec::from_iter(rows);
    if !sql.ends_with(';') {
        rows.sort();
    }
    rows
}

/// Returns how many temporary files the server has open, and the bytes that they take on the disk.
fn temporary_files(server: &Server) -> (usize, u64) {
    let folder = server.folder.path().canonicalize().unwrap().join("tmp");
    let open = std::fs::read_dir(format!("/proc/{}/fd", server.pid())).unwrap();
    let paths = open.filter_map(|entry| Some(entry.ok()?.path()));
    let own = paths.filter(|path| path.read_link().is_ok_and(|file| file.starts_with(&folder)));
    let sizes = Vec::from_iter(own.filter_map(|path| Some(path.metadata().ok()?.blocks() * 512)));
    (sizes.len(), sizes.iter().sum())
}

#[test]
fn every_operator_has_the_same_answer_when_it_spills() {
    let server = Server::start();
    let mut client = server.client();
    client.batch_execute(TABLES).unwrap();
    for sql in QUERIES {
        client.batch_execute("RESET ALL; SET temp_file_limit = 0").unwrap();
        let expected = rows(&mut client, sql);
        assert!(!expected.is_empty(), "{sql}");
        client.batch_execute("SET tarn.operator_memory = '1kB'").unwrap();
        assert_eq!(outcome(client.batch_execute(sql)), "53400", "{sql}");
        client.batch_execute("ROLLBACK").unwrap();
        for memory in ["16kB", "0"] {
            let settings = format!("RESET ALL; SET tarn.operator_memory = '{memory}'");
            client.batch_execute(&settings).unwrap();
            assert!(rows(&mut client, sql) == expected, "with {memory}: {sql}");
        }
    }
}

#[test]
fn operators_spill_by_themselves_when_the_budget_runs_out() {
    let server = Server::with_memory("16MB");
    let mut client = server.client();
    // 40 MB, in 20,000 different values.
    let create =
        "CREATE VIEW t AS SELECT i, lpad(i::text, 2000) AS s FROM generate_series(1, 20000) i;
        CREATE FUNCTION f() RETURNS SETOF text LANGUAGE sql AS 'SELECT s FROM t'";
    client.batch_execute(create).unwrap();
    for sql in [
        "SELECT s::int FROM t ORDER BY s OFFSET 19999",
        "SELECT count(*) FROM t a JOIN t b USING (s) JOIN t c USING (s)",
        "SELECT count(*) FROM t WHERE s IN (SELECT s FROM t)",
        "SELECT count(*) FROM (SELECT s FROM t INTERSECT SELECT s FROM t) both_sides",
        "SELECT count(DISTINCT s) FROM t",
        "SELECT sum(length(joined)) / 2000 FROM (SELECT string_agg(s, '') joined FROM t GROUP BY i % 100) g",
        "SELECT count(*) - 1 FROM (SELECT s FROM t GROUP BY ROLLUP (s)) g",
        "SELECT 2 * (percentile_disc(0.5) WITHIN GROUP (ORDER BY s))::int FROM t",
        "SELECT max(later::int) FROM (SELECT lead(s) OVER (ORDER BY s) later FROM t) w",
        "WITH RECURSIVE r AS (SELECT s FROM t UNION SELECT s FROM r) SELECT count(*) FROM r",
        "SELECT count(*) FROM f()",
    ] {
        assert_eq!(rows(&mut client, sql), ["20000"], "{sql}");
    }
    client.batch_execute("DECLARE c CURSOR WITH HOLD FOR SELECT i, s FROM t").unwrap();
    assert!(rows(&mut client, "FETCH LAST c")[0].starts_with("20000|"));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it looks for open files in /proc")]
fn temporary_space_is_freed_by_an_error_a_cancel_and_a_crash() {
    let mut server = Server::with_memory("16MB");
    let mut client = server.client();
    let endless = "SELECT lpad(i::text, 2000) FROM generate_series(1, 1000000000) i ORDER BY 1";
    client.batch_execute("SET temp_file_limit = '10MB'").unwrap();
    let error = client.batch_execute(endless).unwrap_err();
    let message = error.as_db_error().unwrap().message();
    assert_eq!(message, "temporary file size exceeds \"temp_file_limit\" (10240kB)");
    assert_eq!(temporary_files(&server), (0, 0));

    // A held cursor keeps the session's file open, but no more of it than its own rows.
    let hold = "RESET ALL; SET tarn.operator_memory = '64kB';
        DECLARE c CURSOR WITH HOLD FOR SELECT lpad('', 1000) FROM generate_series(1, 1000)";
    client.batch_execute(hold).unwrap();
    let cancel = client.cancel_token();
    std::thread::scope(|scope| {
        let running = scope.spawn(|| outcome(client.batch_execute(endless)));
        eventually("it spills", || temporary_files(&server).1 > 10 << 20);
        cancel.cancel_query(postgres::NoTls).unwrap();
        assert_eq!(running.join().unwrap(), "57014");
    });
    let (count, bytes) = temporary_files(&server);
    assert!(count == 1 && bytes < 2 << 20, "{count} files of {bytes} bytes");

    server.kill();
    assert_eq!(std::fs::read_dir(server.folder.path().join("tmp")).unwrap().count(), 0);
}

#[test]
fn only_a_superuser_sets_the_limit() {
    let server = Server::start();
    let setup = "CREATE ROLE guest LOGIN; ALTER ROLE guest SET temp_file_limit = '1MB'";
    server.wire().run(setup);
    server.client_as("guest").unwrap().batch_execute("ALTER ROLE guest RESET ALL").unwrap();
    let mut guest = server.client_as("guest").unwrap();
    assert_eq!(outcome(guest.batch_execute("SET temp_file_limit = -1")), "42501");
    let sort = "SET tarn.operator_memory = '64kB';
        SELECT lpad(i::text, 2000) FROM generate_series(1, 1000) i ORDER BY 1";
    assert_eq!(outcome(guest.batch_execute(sort)), "53400");
}
