//! Batch execution gives the row executor's answers.

use fastrand::Rng;
use postgres::{Client, SimpleQueryMessage};

use super::{failure, files_in};
use crate::support::server::{Server, eventually};

const COLUMNS: &str = "id int8, small int2, whole int4, price numeric(15, 2), huge numeric(38, 4),
    ratio float8, name text, code char(3), day date, flag bool, key uuid, span interval";

/// Each column is null in some rows, and most have an awkward value in a few.
const VALUES: &str = "i, nullif(i % 7 - 3, 3), nullif(i * 37 % 101 - 50, 9),
    nullif(i * 7919 % 2003 - 1000, 5) / 8.0,
    CASE WHEN i % 97 = 0 THEN 9e33 ELSE nullif(i % 13, 2) / 16.0 END,
    (ARRAY[0, '-0', 1.5, 'NaN', '-Infinity', 1e300, 0.1, NULL]::float8[])[i % 8 + 1],
    (ARRAY['', 'a', 'a ', 'ab', 'é%b', 'longer than twelve bytes', 'b_a', NULL])[i % 9 + 1],
    (ARRAY['a', 'a b', '', 'abc', 'é'])[i % 6 + 1],
    CASE WHEN i % 11 > 0 THEN date '1999-12-01' + i % 70 * 9 END, nullif(i % 3, 2) = 1,
    md5(nullif(i % 5, 0)::text)::uuid, nullif(abs(i) % 4, 0) * interval '36 hours'";

/// Lines of a kind of expression, and its forms. `@` is a table's alias, and `<kind>` an operand.
/// The forms before the bar have no operands and cannot fail.
const GRAMMAR: &str = "
    int: @.id; @.small; @.whole; @.added; 3; -1 | <int> + <int>; <int> * <int>; <int> / <int>;
        <int> % <int>; <int> * 40000000; coalesce(<int>, <int>); length(<text>);
        CASE WHEN <bool> THEN <int> ELSE <int> END
    decimal: @.price; @.huge; 1.50; 0.001 | <decimal> + <decimal>; <decimal> - <int>;
        <decimal> * <decimal>; <decimal> / <decimal>; extract(year FROM @.day);
        extract(month FROM @.day); coalesce(<decimal>, 0); round(<decimal>, 1);
        (<decimal>)::numeric(20, 1); CASE WHEN <bool> THEN <decimal> END;
        CASE WHEN <bool> THEN <decimal> ELSE <decimal> END
    float: @.ratio; 2::float8 | <float> * <float>; <float> - <int>; <float> / <float>
    text: @.name; @.code; 'a'::text | substring(<text>, 2, 2); upper(<text>); coalesce(<text>, <text>)
    bool: @.flag; @.day < timestamp '2000-06-01'; @.code = 'a'; @.name LIKE '%a%b%'; @.name NOT LIKE 'a%';
        @.code IN ('a', 'abc ', 'é', 'x', 'y'); @.price IN (1.5, 2, -3.13); @.span > '2 days' |
        <int> < <int>; <decimal> >= <decimal>; <decimal> = <int>; <float> <= <float>; <text> > <text>;
        <bool> AND <bool>; <bool> OR <bool>; NOT <bool>; <any> IS NULL; <int> IN (1, 2, NULL);
        <int> NOT IN (1, 2, 3, 5, 8); <int> IN (SELECT whole FROM few); <text> LIKE 'a_'
    any: @.day; @.key; @.span; @.code; @.price; @.name; @.whole | <int>; <decimal>; <text>; <bool>
    call: count(*); bool_and(@.flag); min(@.code); max(@.day); max(@.span) | count(<any>); sum(<int>);
        sum(<decimal>); avg(<int>); avg(<decimal>); min(<int>); max(@.huge); min(<text>); max(<float>) + 0;
        sum(<decimal>) FILTER (WHERE <bool>)
    key: @.day; @.key; @.span; @.code; @.price; @.name; @.whole; @.small; @.flag |
    on: a.whole = b.whole; a.small = b.id; a.price = b.whole; a.price = b.huge; a.code = b.code;
        a.name = b.code; a.ratio = b.ratio; a.key = b.key AND a.day = b.day; a.span = b.span;
        a.id = b.id AND a.price > b.price; a.whole = b.small AND a.name <> b.name |
    join: JOIN; LEFT JOIN; RIGHT JOIN; FULL JOIN |
    other: few; stored; (SELECT * FROM stored ORDER BY id LIMIT 9) |";

const QUERIES: [&str; 16] = [
    "SELECT a.id, <any>, <float> FROM many a WHERE <bool>",
    "SELECT <call>, <call> FROM many a WHERE <bool>",
    "SELECT <key>, <key>, <call>, <call> FROM many a GROUP BY 1, 2",
    "SELECT <key>, count(DISTINCT <any>), <call> FROM stored a GROUP BY 1",
    "SELECT sum(DISTINCT a.price), avg(DISTINCT a.price), <call> FROM many a",
    "SELECT a.ratio + 0, count(*), sum(a.ratio) FROM many a WHERE <bool> GROUP BY a.ratio",
    "SELECT DISTINCT <key>, <key> FROM many a WHERE <bool>",
    "SELECT array_agg(id) FROM (SELECT a.id FROM many a ORDER BY coalesce(<any>) DESC, a.ratio, a.id LIMIT 50) t",
    "SELECT array_agg(id) FROM (SELECT a.id FROM many a ORDER BY <key> DESC, <float> NULLS FIRST, a.id) t",
    "SELECT <key>, count(b.id), sum(b.price), <call> FROM many a <join> <other> b ON <on> GROUP BY 1",
    "SELECT a.id, b.id, b.span, b.price, b.key, b.flag, b.name FROM few a <join> <other> b ON <on>",
    "SELECT a.id FROM many a WHERE NOT EXISTS (SELECT FROM <other> b WHERE <on>)",
    "SELECT count(*) FROM few a WHERE EXISTS (SELECT FROM many b WHERE <on>)",
    "SELECT a.id FROM few a WHERE a.small < (SELECT count(*) - 2 FROM many b WHERE <on>)
        OR a.price > (SELECT avg(b.price) FROM many b WHERE <on>)",
    "SELECT id FROM few WHERE whole IN (SELECT a.id / 9 FROM many a <join> few b ON <on>)",
    "SELECT count(x), sum(x) FROM (SELECT <decimal> AS x FROM few a UNION ALL SELECT <int> FROM stored a) t",
];

struct Generator(Rng);

impl Generator {
    fn expand(&mut self, form: &str, depth: u32) -> String {
        let kinds = GRAMMAR.replace("\n        ", " ");
        let kinds: Vec<_> = kinds.lines().filter_map(|line| line.trim().split_once(": ")).collect();
        let mut text = form.replace('@', "a");
        for (kind, forms) in kinds {
            let (plain, others) = forms.split_once(" |").unwrap();
            let others = if depth < 3 { others } else { "" };
            let forms = plain.split(';').chain(others.split(';')).map(str::trim);
            let forms: Vec<_> = forms.filter(|form| !form.is_empty()).collect();
            while let Some((before, after)) = text.split_once(&format!("<{kind}>")) {
                let form = forms[self.0.usize(..forms.len())];
                let part = self.expand(form, depth + 1);
                let is_expr = !matches!(kind, "join" | "other");
                text = if is_expr {
                    format!("{before}({part}){after}")
                } else {
                    format!("{before}{part}{after}")
                };
            }
        }
        text
    }
}

/// Returns the sorted rows, or `None` for an error about a value: which row fails first may vary.
fn answer(client: &mut Client, sql: &str) -> Option<Vec<String>> {
    let mut rows = answer_in_order(client, sql)?;
    rows.sort();
    Some(rows)
}

fn answer_in_order(client: &mut Client, sql: &str) -> Option<Vec<String>> {
    let messages = match client.simple_query(sql) {
        Err(error) if error.code().unwrap().code().starts_with("22") => return None,
        result => result.expect(sql),
    };
    let rows = messages.iter().filter_map(|message| match message {
        SimpleQueryMessage::Row(row) => {
            Some(Vec::from_iter((0..row.len()).map(|at| row.get(at).unwrap_or("NULL"))).join("|"))
        }
        _ => None,
    });
    Some(rows.collect())
}

/// Returns a client that runs all that it can in batches, and a client that runs nothing in batches.
fn clients(server: &Server) -> [Client; 2] {
    ["SET tarn.accelerate_min_rows = 0", "SET tarn.accelerate = off"].map(|setting| {
        let mut client = server.client();
        client.batch_execute(setting).unwrap();
        client
    })
}

fn is_accelerated(client: &mut Client, sql: &str) -> bool {
    answer(client, &format!("EXPLAIN {sql}"))
        .is_some_and(|plan| plan.concat().contains("Accelerate"))
}

#[test]
fn generated_queries_get_the_row_executors_answers() {
    compare_generated_queries(&Server::start());
}

pub fn compare_generated_queries(server: &Server) {
    let [mut batches, mut rows] = clients(server);
    let fill = |table, range| {
        format!("INSERT INTO {table} SELECT {VALUES} FROM generate_series({range}) i")
    };
    let setup = [
        format!(
            "CREATE TABLE many ({COLUMNS}) USING lake; CREATE TABLE few (LIKE many) USING lake"
        ),
        "CREATE TABLE stored (LIKE many)".into(),
        fill("many", "1, 300"),
        fill("many", "301, 400"),
        fill("few", "-5, 30"),
        fill("stored", "1, 40"),
        "UPDATE stored SET price = 'NaN' WHERE id = 33; DELETE FROM many WHERE id % 19 = 0".into(),
    ];
    let added = ["many", "few", "stored"]
        .map(|table| format!("ALTER TABLE {table} ADD added int DEFAULT 2"));
    setup.iter().chain(&added).for_each(|sql| rows.batch_execute(sql).expect(sql));

    let count = std::env::var("TARN_BATCH_QUERIES").map_or(700, |count| count.parse().unwrap());
    let mut accelerated = 0;
    let mut answered = 0;
    for seed in 0..count {
        let sql = Generator(Rng::with_seed(seed as u64)).expand(QUERIES[seed % QUERIES.len()], 0);
        let expected = answer(&mut rows, &sql);
        assert_eq!(answer(&mut batches, &sql), expected, "query {seed}: {sql}");
        accelerated += usize::from(is_accelerated(&mut batches, &sql));
        answered += usize::from(expected.is_some());
    }
    assert!(
        accelerated.min(answered) > count * 3 / 4,
        "{accelerated} in batches, {answered} answered"
    );
}

#[test]
fn a_row_that_is_never_asked_for_raises_no_error() {
    let server = Server::start();
    let [mut client, _] = clients(&server);
    let create = "CREATE TABLE t USING lake AS SELECT 5 - i AS x FROM generate_series(1, 9) i";
    client.batch_execute(create).unwrap();
    for (sql, expected) in [
        ("SELECT x FROM t WHERE 8 / x > 0 LIMIT 1", "4"),
        ("SELECT EXISTS (SELECT FROM t WHERE 8 / x > 0)", "t"),
        ("SELECT count(*) FROM t WHERE x <> 0 AND 8 / x > 0", "4"),
        ("SELECT sum(CASE WHEN x > 0 THEN 12 / x END) FROM t", "25"),
        ("SELECT count(*) FROM t WHERE x < 9 OR x = (SELECT x FROM t)", "9"),
    ] {
        assert_eq!(answer(&mut client, sql).unwrap(), [expected], "{sql}");
    }
    assert_eq!(failure(&mut client, "SELECT sum(8 / x) FROM t").0, "22012");
}

#[test]
fn what_kernels_cannot_hold_is_found_before_the_first_row() {
    let server = Server::start();
    let [mut batches, mut rows] = clients(&server);
    let create = "CREATE TABLE t USING lake WITH (row_group_size = 2048) AS SELECT i % 50 AS k,
            CASE WHEN i = 9000 THEN 'infinity' ELSE date '2000-01-01' END AS day,
            (CASE WHEN i IN (7, 2107) THEN 9e37 ELSE 1 END)::numeric(38) AS n,
            (CASE WHEN i = 9 THEN 1e20 ELSE 1 END)::numeric(21) AS m
        FROM generate_series(1, 9000) i";
    rows.batch_execute(create).unwrap();
    for sql in [
        "SELECT extract(year FROM day) FROM t UNION ALL SELECT k FROM t",
        "SELECT k, sum(n) FROM t GROUP BY k",
        "SELECT * FROM (SELECT k, max(m) * max(m) AS p FROM t GROUP BY k) g WHERE p > k",
        "SELECT FROM t WHERE k < 0 UNION SELECT FROM t WHERE k < 0",
    ] {
        assert_eq!(answer(&mut batches, sql).expect(sql), answer(&mut rows, sql).unwrap(), "{sql}");
    }
}

#[test]
fn a_query_past_the_memory_budget_spills_and_leaves_no_file() {
    let server = Server::with_memory("32MB");
    let [mut client, _] = clients(&server);
    let create = "CREATE TABLE t USING lake AS
        SELECT i, repeat(md5(i::text), 8) AS long FROM generate_series(1, 70000) i";
    client.batch_execute(create).unwrap();
    for sql in [
        "SELECT count(*) FROM (SELECT long FROM t GROUP BY long) g",
        "SELECT count(*) FROM (SELECT i FROM t ORDER BY long OFFSET 0) s",
        "SELECT count(*) FROM t a JOIN t b ON a.long = b.long AND a.i <= b.i",
    ] {
        for mode in ["on", "off"] {
            client.batch_execute(&format!("SET tarn.accelerate = {mode}")).unwrap();
            assert_eq!(answer(&mut client, sql).unwrap(), ["70000"], "{sql}");
            let limited = format!("SET temp_file_limit = '100kB'; {sql}");
            assert_eq!(failure(&mut client, &limited).0, "53400", "{sql}");
        }
    }
    let late = "SELECT i FROM t WHERE i = 1 UNION ALL
        SELECT a.i FROM t a JOIN t b ON a.long = b.long AND a.i + b.i = 4";
    client.batch_execute("SET tarn.accelerate = on").unwrap();
    assert_eq!(answer(&mut client, late).unwrap(), ["1", "2"]);
    // The window takes the memory that is free while the sort below it is still merging.
    let window = "SELECT count(later) FROM (SELECT lead(long) OVER (ORDER BY long) later FROM t) w";
    assert_eq!(answer(&mut client, window).unwrap(), ["69999"]);
    let listed = "SELECT count(*) FROM t WHERE long IN (SELECT long FROM t WHERE i > 5)";
    assert_eq!(answer(&mut client, listed).unwrap(), ["69995"]);
    eventually("the files are gone", || files_in(&server.folder.path().join("tmp")).is_empty());
}

#[test]
fn a_sort_spills_even_if_its_keys_are_narrow() {
    let server = Server::with_memory("16MB");
    let [mut client, _] = clients(&server);
    let create = "CREATE TABLE t USING lake AS
        SELECT i % 2 = 0 AS a, nullif(i % 3, 0) = 1 AS b FROM generate_series(1, 300000) i";
    client.batch_execute(create).unwrap();
    let sql = "SELECT a, b FROM t ORDER BY a DESC, b NULLS FIRST";
    let expected = ["t|NULL", "t|f", "t|t", "f|NULL", "f|f", "f|t"].map(|row| (row, 50000));
    let rows = answer_in_order(&mut client, sql).unwrap();
    let runs: Vec<_> = rows.chunk_by(String::eq).map(|run| (&*run[0], run.len())).collect();
    assert_eq!(runs, expected);

    let explain = "EXPLAIN (ANALYZE, COSTS off, TIMING off) SELECT a FROM t WHERE b ORDER BY a";
    let plan = answer_in_order(&mut client, explain).unwrap();
    assert_eq!(plan[1], "  ->  Sort (actual rows=100000.00 loops=1)");
}

#[test]
fn a_sort_spills_even_if_its_rows_are_wide_or_it_has_a_limit() {
    let server = Server::with_memory("32MB");
    let [mut client, _] = clients(&server);
    let create = "CREATE TABLE t USING lake AS
        SELECT i, repeat(lpad(i::text, 4, '0'), 800) AS long FROM generate_series(1, 7000) i";
    client.batch_execute(create).unwrap();
    for (end, first) in [("OFFSET 6998", "2"), ("LIMIT 2 OFFSET 6000", "1000")] {
        let sql = format!("SELECT i FROM t ORDER BY long DESC {end}");
        assert_eq!(answer_in_order(&mut client, &sql).unwrap()[0], first, "{sql}");
    }
}

#[test]
fn groups_are_whole_however_often_they_are_dealt_and_spilled() {
    // With the most memory a table is dealt for its size alone, and with the least twice over.
    for memory in ["1GB", "16MB"] {
        let server = Server::with_memory(memory);
        let [mut client, _] = clients(&server);
        let create = "CREATE TABLE t USING lake AS SELECT generate_series(0, 599999) AS i;
            CREATE TABLE long USING lake AS SELECT generate_series(0, 39999) AS i";
        client.batch_execute(create).unwrap();
        for (groups, expected) in [
            ("nullif(i % 300000, 7) AS k, count(*) AS n FROM t GROUP BY 1", "300000|299999|2|2"),
            (
                "repeat((i % 20000 + 1e5)::text, 700) AS k, count(*) AS n FROM long GROUP BY 1",
                "20000|20000|2|2",
            ),
        ] {
            let sql = format!("SELECT count(*), count(k), min(n), max(n) FROM (SELECT {groups}) g");
            assert_eq!(answer(&mut client, &sql).unwrap(), [expected], "{memory}: {sql}");
        }
    }
}

#[test]
fn joins_of_many_batches_get_the_row_executors_answers() {
    let server = Server::start();
    let [mut batches, mut rows] = clients(&server);
    // One key has more rows than a batch. Keys are close together, far apart, and at the very ends.
    let create = "CREATE TABLE large USING lake WITH (row_group_size = 5000) AS
            SELECT i, CASE WHEN i % 2 = 0 THEN 0 ELSE nullif(i % 4001, 5) END AS near,
                (i % 3001)::int8 << 52 AS far FROM generate_series(1, 20000) i;
        CREATE TABLE small USING lake AS
            SELECT i, nullif(i % 150 * 31, 62) AS near, (i % 100 * 41)::int8 << 52 AS far
            FROM generate_series(0, 299) i";
    rows.batch_execute(create).unwrap();
    for on in ["a.near = b.near", "a.far = b.far", "a.near = b.near AND a.i % 7 > b.i % 9"] {
        for (a, b) in [("large", "small"), ("small", "large")] {
            let joins = ["JOIN", "LEFT JOIN", "FULL JOIN"].map(|join| {
                format!("SELECT count(*), sum(a.i), sum(b.i), sum(a.i * b.i) FROM {a} a {join} {b} b ON {on}")
            });
            let tests = ["EXISTS", "NOT EXISTS"].map(|test| {
                format!(
                    "SELECT count(*), sum(i) FROM {a} a WHERE {test} (SELECT FROM {b} b WHERE {on})"
                )
            });
            for sql in joins.iter().chain(&tests) {
                assert!(is_accelerated(&mut batches, sql), "{sql}");
                assert_eq!(
                    answer(&mut batches, sql).unwrap(),
                    answer(&mut rows, sql).unwrap(),
                    "{sql}"
                );
            }
        }
    }
}

#[test]
fn a_timeout_stops_the_threads_and_frees_the_snapshot() {
    let server = Server::start();
    let [mut client, mut other] = clients(&server);
    client.batch_execute("CREATE TABLE t USING lake AS SELECT generate_series(1, 9000) i").unwrap();
    let endless = "SELECT count(*) FROM t a, t b, t c WHERE a.i + b.i < c.i";
    assert!(is_accelerated(&mut client, endless));
    assert_eq!(failure(&mut client, &format!("SET statement_timeout = 50; {endless}")).0, "57014");
    assert_eq!(answer(&mut client, "SELECT sum(i) FROM t WHERE i < 4").unwrap(), ["6"]);
    let held = "SELECT count(*) FROM tarn.snapshots WHERE pid <> pg_backend_pid()";
    assert_eq!(answer(&mut other, held).unwrap(), ["0"]);
}

#[test]
fn cached_columns_serve_every_snapshot() {
    let server = Server::start();
    let [mut batches, mut rows] = clients(&server);
    let mut old = server.wire();
    let create = "CREATE TABLE t USING lake WITH (row_group_size = 20000) AS
        SELECT n, (n / 4.0)::numeric(12, 2) AS price, 'name ' || n % 9 AS name FROM generate_series(1, 50000) n";
    batches.batch_execute(create).unwrap();
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    for change in [
        "SELECT",
        "DELETE FROM t WHERE n % 8192 < 3",
        "ALTER TABLE t ALTER n TYPE bigint",
        "DELETE FROM t WHERE n % 3 > 0",
    ] {
        batches.batch_execute(change).unwrap();
        for columns in ["sum(price)", "sum(n), sum(price)", "max(name), sum(price * n)"] {
            for condition in ["true", "n > 12345"] {
                let sql = format!("SELECT {columns} FROM t WHERE {condition}");
                assert_eq!(answer(&mut batches, &sql), answer(&mut rows, &sql), "{change}; {sql}");
            }
        }
    }
    assert_eq!(old.run("SELECT sum(price) FROM t"), "312506250.00");
}
