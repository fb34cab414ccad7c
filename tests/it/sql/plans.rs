//! The planner picks the plans that it should, and all of them give the same rows.

use tarn::{Connection, Database};
use tempfile::TempDir;

const SETUP: &str = "
    CREATE TABLE ports (id int PRIMARY KEY, name text, region int);
    CREATE TABLE boats (id int PRIMARY KEY, port int, name text, built date, sunk bool);
    CREATE TABLE trips (id int PRIMARY KEY, boat int, miles int);
    INSERT INTO ports SELECT n, 'port ' || n, n % 4 FROM generate_series(1, 20) n;
    INSERT INTO boats SELECT n, nullif(n % 25, 0), 'Boat ' || n, date '2000-01-01' + n, n % 100 = 0
        FROM generate_series(1, 1200) n;
    INSERT INTO trips SELECT n, n * 7 % 1300, n % 97 FROM generate_series(1, 2400) n;
    CREATE INDEX ON boats (built);
    CREATE INDEX ON boats (name);
    CREATE INDEX ON boats (lower(name));
    CREATE INDEX wrecks ON boats (port) WHERE sunk;
    CREATE INDEX long_trips ON trips (miles) WHERE miles > 90;
    CREATE INDEX ON trips (boat);
    ANALYZE";

/// Each query, with what its plan must contain in that order. `!` marks what it must not.
const PLANS: &[(&str, &[&str])] = &[
    // One table.
    ("SELECT id FROM boats WHERE id IN (3, 1, 2) ORDER BY id DESC", &["Backward", "!Sort"]),
    ("SELECT id FROM boats WHERE id = 1 OR id = 9", &["boats_pkey", "!Filter"]),
    ("SELECT id FROM boats WHERE (id, port) IN ((1, 1), (2, 3))", &["boats_pkey", "Filter"]),
    ("SELECT id FROM boats WHERE id BETWEEN 5 AND 90 AND port <> 7 ORDER BY id DESC", &["Backward"]),
    ("SELECT id FROM boats WHERE id > 5", &["Seq Scan"]),
    ("SELECT id FROM boats WHERE id > 5 ORDER BY id LIMIT 3", &["boats_pkey", "!Sort"]),
    ("SELECT id FROM boats ORDER BY port DESC, id LIMIT 3 OFFSET 2", &["top-N"]),
    ("SELECT id FROM boats WHERE name LIKE 'Boat 11_'", &["boats_name_idx", "Filter"]),
    ("SELECT id FROM boats WHERE lower(name) = 'boat 7'", &["boats_lower_idx", "!Filter"]),
    ("SELECT id FROM boats ORDER BY lower(name) LIMIT 4", &["boats_lower_idx", "!Sort"]),
    ("SELECT id FROM boats WHERE built < date '2000-01-05' + interval '1 hour'", &["built_idx"]),
    ("SELECT id FROM boats WHERE sunk AND port IS NULL", &["wrecks", "!Filter"]),
    ("SELECT id FROM boats WHERE port IS NULL", &["!wrecks"]),
    ("SELECT id FROM trips WHERE miles IN (92, 95)", &["long_trips"]),
    ("SELECT id FROM trips WHERE miles IN (90, 95)", &["!long_trips"]),
    ("SELECT id FROM trips WHERE miles >= 90", &["!long_trips"]),
    ("SELECT min(id), max(built) FROM boats", &["boats_pkey", "Backward", "!Seq Scan"]),
    // OR across indexes.
    (
        "SELECT id FROM boats WHERE id = 7 OR name IN ('Boat 7', 'Boat 9') OR (built < '2000-01-09' AND port > 3)",
        &["Bitmap Heap Scan", "boats_pkey", "boats_name_idx", "boats_built_idx", "Filter"],
    ),
    ("SELECT id FROM boats WHERE id < 5 OR id > 1195 ORDER BY id DESC", &["Sort", "Bitmap"]),
    ("SELECT id FROM boats WHERE sunk AND (port IS NULL OR lower(name) = 'x')", &["!Seq Scan"]),
    ("SELECT id FROM boats WHERE id = 7 OR port = 3", &["Seq Scan"]),
    ("SELECT id FROM boats WHERE id > 7 OR name = 'Boat 1'", &["Seq Scan"]),
    (
        "SELECT t.id FROM ports p JOIN trips t ON t.id = p.id OR t.boat = p.id WHERE p.id = 7",
        &["Nested Loop", "Bitmap Heap Scan on trips", "!Seq Scan"],
    ),
    // Joins.
    ("SELECT t.id FROM trips t JOIN boats b ON b.id = boat WHERE b.id = 7", &["!Seq Scan"]),
    ("SELECT count(*) FROM ports p JOIN boats ON port = p.id", &["Hash Join", "boats", "ports"]),
    ("SELECT p.id, count(b) FROM ports p LEFT JOIN boats b ON port = p.id GROUP BY 1", &["Right"]),
    ("SELECT b.id FROM boats b LEFT JOIN ports p ON port = p.id WHERE region = 1", &["!Left"]),
    ("SELECT b.id FROM ports p FULL JOIN boats b ON port = p.id WHERE b.id < 30", &["!Full"]),
    (
        "SELECT t.id FROM trips t JOIN boats b ON b.id = boat ORDER BY t.id LIMIT 5",
        &["Nested Loop", "trips_pkey", "boats_pkey", "!Sort"],
    ),
    (
        "SELECT t.id FROM trips t, boats b
         WHERE (b.id = boat AND port = 1 AND miles < 9) OR (b.id = boat AND port = 2 AND miles > 80)",
        &["Filter: ((b.port = 1) OR (b.port = 2))", "Index Cond: (boat = b.id)"],
    ),
    // Subqueries.
    (
        "SELECT id FROM boats b WHERE EXISTS (SELECT FROM trips WHERE miles = b.port AND b.name = 'Boat 7')",
        &["boats_name_idx", "!Seq Scan on boats"],
    ),
    (
        "SELECT id FROM boats b WHERE port IN (SELECT id FROM ports WHERE b.id < 9 AND region > 1)",
        &["boats_pkey", "!Seq Scan on boats"],
    ),
    (
        "SELECT id FROM boats b WHERE NOT EXISTS (SELECT FROM trips WHERE miles = b.port AND b.id > 7)",
        &["!boats_pkey"],
    ),
    (
        "SELECT id FROM boats b WHERE EXISTS (SELECT count(*) FROM ports WHERE b.id = 7)",
        &["!boats_pkey"],
    ),
    (
        "SELECT id FROM boats b WHERE NOT EXISTS (SELECT FROM ports WHERE region = b.port)",
        &["Hash Anti Join", "!SubPlan"],
    ),
    (
        "SELECT b.id, p.id FROM boats b FULL JOIN ports p ON port = p.id + 9
         WHERE NOT EXISTS (SELECT FROM trips WHERE miles = b.port + 80 AND boat > p.id)",
        &["Anti Join", "Hash Full Join", "!SubPlan"],
    ),
    (
        "SELECT id FROM ports p WHERE EXISTS (SELECT FROM trips WHERE miles = p.id AND boat < p.id * 9)",
        &["Hash Right Semi Join"],
    ),
    (
        "SELECT id FROM boats b WHERE id = 7 AND EXISTS (SELECT FROM trips WHERE boat = b.id)",
        &["SubPlan", "trips_boat_idx"],
    ),
    ("SELECT (SELECT sum(id) FROM boats WHERE port = p.id) FROM ports p", &["Hash Lookup"]),
    ("SELECT name FROM boats WHERE id IN (SELECT region FROM ports)", &["boats_pkey"]),
    (
        "SELECT n FROM (SELECT boat, count(*) n FROM trips GROUP BY boat) t WHERE boat = 7",
        &["trips_boat_idx"],
    ),
    (
        "SELECT n FROM boats b LEFT JOIN (SELECT boat, count(*) n FROM trips GROUP BY boat) t
         ON boat = b.id WHERE b.name = 'Boat 7'",
        &["!Seq Scan"],
    ),
    (
        "WITH ids AS (SELECT id FROM boats UNION ALL SELECT id FROM trips) SELECT id FROM ids WHERE id = 7",
        &["boats_pkey", "trips_pkey", "!CTE"],
    ),
    ("WITH b AS MATERIALIZED (TABLE boats) SELECT name FROM b WHERE id = 7", &["CTE Scan"]),
    (
        "WITH RECURSIVE r (n) AS (SELECT 90 UNION SELECT miles - 1 FROM trips, r WHERE id + 0 = n) TABLE r",
        &["Hash Join", "WorkTable Scan", "trips"],
    ),
];

fn lines(connection: &mut Connection, sql: &str) -> Vec<String> {
    let result = connection.run(sql).unwrap_or_else(|error| panic!("{sql}: {error}"));
    let show = |row: &Vec<Option<String>>| {
        row.iter().map(|value| value.as_deref().unwrap_or("NULL")).collect::<Vec<_>>().join("|")
    };
    result.rows().iter().map(show).collect()
}

fn with_boats(test: impl FnOnce(&Database, &mut Connection)) {
    let folder = TempDir::new().unwrap();
    let database = Database::open(&folder).unwrap();
    let mut connection = database.connect().unwrap();
    connection.run(SETUP).unwrap();
    test(&database, &mut connection);
}

#[test]
fn plans_are_chosen_well_and_agree() {
    with_boats(|database, connection| {
        let mut plain = database.connect().unwrap();
        plain.run("SET enable_indexscan = off; SET enable_bitmapscan = off").unwrap();
        plain.run("SET enable_hashjoin = off").unwrap();
        for (sql, parts) in PLANS {
            let plan = lines(connection, &format!("EXPLAIN (COSTS off) {sql}")).join("\n");
            let mut rest = plan.as_str();
            for part in *parts {
                match part.strip_prefix('!') {
                    Some(part) => assert!(!plan.contains(part), "{sql} has {part}:\n{plan}"),
                    None => match rest.split_once(part) {
                        Some((_, after)) => rest = after,
                        None => panic!("{sql} lacks {part}:\n{plan}"),
                    },
                }
            }
            let mut answers = [lines(connection, sql), lines(&mut plain, sql)];
            if !sql.contains("ORDER BY") {
                answers.iter_mut().for_each(|rows| rows.sort());
            }
            assert!(!answers[0].is_empty() && answers[0] == answers[1], "{sql}: {answers:?}");
        }
    });
}

#[test]
fn explain_analyze_runs_the_statement() {
    with_boats(|_, connection| {
        let explain = "EXPLAIN (ANALYZE, COSTS off, TIMING off, SUMMARY off)";
        let delete = "DELETE FROM trips USING boats b WHERE boat = b.id AND b.id IN (7, 14)";
        assert_eq!(
            lines(connection, &format!("{explain} {delete}")),
            [
                "Delete on trips (actual rows=4.00 loops=1)",
                "  ->  Nested Loop (actual rows=4.00 loops=1)",
                "        ->  Index Scan using boats_pkey on boats b (actual rows=2.00 loops=1)",
                "              Index Cond: (id = ANY ('{7,14}'::integer[]))",
                "        ->  Index Scan using trips_boat_idx on trips (actual rows=2.00 loops=2)",
                "              Index Cond: (boat = b.id)",
            ]
        );
        assert_eq!(lines(connection, "SELECT count(*) FROM trips"), ["2396"]);
        let json = lines(connection, "EXPLAIN (ANALYZE, FORMAT json) TABLE ports").concat();
        let fields =
            "j #>> '{0,Plan,Node Type}', j #>> '{0,Plan,Plan Rows}', j -> 0 ? 'Execution Time'";
        let sql = format!("SELECT {fields} FROM (SELECT '{json}'::jsonb) s (j)");
        assert_eq!(lines(connection, &sql), ["Seq Scan|20|t"]);
    });
}

#[test]
fn a_cached_join_is_planned_again_when_its_table_has_grown() {
    with_boats(|_, connection| {
        let query = "SELECT count(*) FROM ports a JOIN ports b ON b.id = a.region
            WHERE a.id IN (1, 2, 3, 4, 5, 6, 7, 8)";
        connection.run(&format!("PREPARE pairs AS {query}")).unwrap();
        let reads_all = |connection: &mut Connection| {
            lines(connection, "EXPLAIN EXECUTE pairs").concat().contains("Seq Scan")
        };
        assert!(reads_all(connection));
        connection.run("INSERT INTO ports SELECT generate_series(21, 2000)").unwrap();
        assert!(!reads_all(connection));
    });
}

/// Each condition on `boats`, with its arguments and what the plan for them must contain.
const CUSTOM_PLANS: &[(&str, &str, &str, &str)] = &[
    ("text", "name LIKE $1", "'Boat 11_'", "boats_name_idx"),
    ("text", "lower(name) LIKE $1 || '%'", "'boat 11'", "boats_lower_idx"),
    ("text", "name LIKE $1", "'%11'", "Seq Scan"),
    ("int", "$1 IS NULL OR id = $1", "7", "boats_pkey"),
    ("int", "$1 IS NULL OR id = $1", "NULL", "Seq Scan"),
    ("int, text", "($1 = 0 OR id = $1) AND ($2 IS NULL OR name = $2)", "0, 'Boat 7'", "name_idx"),
    ("int", "id = coalesce($1, id)", "7", "boats_pkey"),
    ("int", "id = coalesce($1, port, 3)", "NULL", "Seq Scan"),
    ("bool, int", "CASE WHEN NOT $1 THEN port > $2 ELSE id = $2 END", "true, 7", "boats_pkey"),
    ("bool", "NOT ($1 OR id > 7) IS TRUE", "NULL", "Seq Scan"),
    ("int", "port = $1", "24", "last_port"),
    ("int", "port = $1", "23", "Seq Scan"),
];

#[test]
fn a_statement_is_planned_with_its_arguments_where_they_matter() {
    with_boats(|_, connection| {
        connection.run("CREATE INDEX last_port ON boats (id) WHERE port > 23").unwrap();
        for (types, condition, arguments, part) in CUSTOM_PLANS {
            let query = format!("SELECT id FROM boats WHERE {condition} ORDER BY id + 0");
            connection
                .run(&format!("RESET ALL; DEALLOCATE ALL; PREPARE p ({types}) AS {query}"))
                .unwrap();
            let execute = format!("EXECUTE p ({arguments})");
            for explain in ["EXPLAIN", "EXPLAIN ANALYZE"] {
                let plan = lines(connection, &format!("{explain} {execute}")).join("\n");
                assert!(plan.contains(part) && !plan.contains('$'), "{condition}:\n{plan}");
            }
            let custom = lines(connection, &execute);
            connection.run("SET plan_cache_mode = force_generic_plan").unwrap();
            assert!(lines(connection, &format!("EXPLAIN {execute}")).concat().contains('$'));
            assert!(!custom.is_empty() && custom == lines(connection, &execute), "{condition}");
        }
    });
}

#[test]
fn a_cheap_statement_keeps_one_plan_until_its_table_has_grown() {
    with_boats(|_, connection| {
        connection.run("PREPARE p (int) AS SELECT FROM ports WHERE $1 IS NULL OR id = $1").unwrap();
        assert!(lines(connection, "EXPLAIN EXECUTE p (7)").concat().contains("$1"));
        connection.run("INSERT INTO ports SELECT generate_series(21, 2000)").unwrap();
        assert!(lines(connection, "EXPLAIN EXECUTE p (7)").concat().contains("ports_pkey"));
    });
}

#[test]
fn a_plan_outlives_the_changes_that_do_not_affect_it() {
    with_boats(|database, connection| {
        let mut other = database.connect().unwrap();
        connection.run("PREPARE p AS SELECT FROM ports").unwrap();
        // A new plan shows by its estimate, since the table grows each time.
        let mut rows = 20;
        let mut is_kept = |own: &str, others: &str| {
            let before = lines(connection, "EXPLAIN EXECUTE p");
            rows += 1;
            connection.run(&format!("INSERT INTO ports VALUES ({rows}); {own}")).unwrap();
            other.run(others).unwrap();
            before == lines(connection, "EXPLAIN EXECUTE p")
        };
        for own in [
            "SET app.tenant = 7; SET statement_timeout = '1h'; SET work_mem = '1GB'",
            "SET LOCAL search_path = pg_catalog",
            "SET TimeZone = 'UTC'",
            "RESET ALL",
        ] {
            assert!(is_kept(own, "SELECT"), "{own}");
        }
        for others in [
            "CREATE TEMP TABLE t (id serial PRIMARY KEY); CREATE TEMP VIEW v AS TABLE ports",
            "CREATE INDEX ON t (id); ANALYZE t; TRUNCATE t",
            "BEGIN; DROP TABLE t; ROLLBACK; DISCARD TEMP",
        ] {
            assert!(is_kept("SELECT", others), "{others}");
        }
        assert!(!is_kept("SET enable_seqscan = off", "SELECT"));
        assert!(!is_kept("SET LOCAL TimeZone = 'Asia/Tokyo'; SET DateStyle = German", "SELECT"));
        assert!(!is_kept("SELECT", "CREATE TEMP TABLE u (); ALTER TABLE ports ADD x int"));
        assert!(!is_kept("CREATE TEMP TABLE ports ()", "SELECT"));
    });
}
