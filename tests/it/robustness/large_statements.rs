//! Statements that are very long or very deep get an answer or a clear error.

use tarn::Database;
use tempfile::TempDir;

/// Returns the first value of a statement's result, or else its SQLSTATE.
fn answer(database: &Database, sql: &str) -> String {
    match database.connect().unwrap().run(sql) {
        Ok(result) => result.rows()[0][0].clone().unwrap(),
        Err(error) => error.sqlstate().to_string(),
    }
}

fn list(count: usize, item: fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(", ")
}

fn nest(depth: usize, open: &str, middle: &str, close: &str) -> String {
    format!("{}{middle}{}", open.repeat(depth), close.repeat(depth))
}

#[test]
fn long_lists() {
    let folder = TempDir::new().unwrap();
    let database = Database::open(&folder).unwrap();
    let rows = list(20_000, |n| format!("({n})"));
    let sql = format!("SELECT count(*) FROM (VALUES {rows}) v (n) WHERE n * 2 IN ({rows})");
    assert_eq!(answer(&database, &sql), "10000");
    let keys = list(2_000, |n| format!("{n} + 0"));
    assert_eq!(answer(&database, &format!("SELECT 1 ORDER BY {keys}")), "54011");
    assert_eq!(answer(&database, &format!("SELECT 1 GROUP BY {keys}")), "54011");
}

/// Each of these would take minutes if its time were quadratic.
#[test]
fn lists_are_searched() {
    let folder = TempDir::new().unwrap();
    let database = Database::open(&folder).unwrap();
    let count = |test: String| {
        answer(
            &database,
            &format!("SELECT count(*) FROM generate_series(1, 100000) n WHERE {test}"),
        )
    };
    assert_eq!(count(format!("n IN ({})", list(100_000, |n| format!("{}", n * 2)))), "50000");
    assert_eq!(count(format!("(n, -n) IN ({})", list(10_000, |n| format!("({n}, -{n})")))), "9999");
    assert_eq!(count(list(10_000, |n| format!("n = {n}")).replace(',', " OR")), "9999");
    let twice = "SELECT m FROM generate_series(1, 100000) m WHERE m * 2 = n";
    assert_eq!(count(format!("({twice}) > 0")), "50000");
    assert_eq!(count(format!("NOT EXISTS ({twice})")), "50000");
}

#[test]
fn long_chains() {
    let folder = TempDir::new().unwrap();
    let database = Database::open(&folder).unwrap();
    let union = list(1_000, |n| format!("SELECT {}", n / 2)).replace(',', " UNION");
    assert_eq!(answer(&database, &format!("SELECT count(*) FROM ({union}) u")), "500");
    let join = |count| {
        let items = list(count, |n| format!("generate_series(1, 3) t{n}"));
        let links = list(count - 1, |n| format!("t{n} = t{}", n + 1)).replace(',', " AND");
        answer(&database, &format!("SELECT count(*) FROM {items} WHERE {links}"))
    };
    assert_eq!([join(120), join(1_001)], ["3", "54001"]);
    assert_eq!(answer(&database, &format!("SELECT {}1", "1,".repeat(2_500_000))), "54000");
}

#[test]
fn deep_nesting() {
    let folder = TempDir::new().unwrap();
    let database = Database::open(&folder).unwrap();
    let answer = |sql: String| answer(&database, &format!("SELECT {sql}"));
    for depth in [5_000, 20_000] {
        assert_eq!(answer(nest(depth, "1 + ", "1", "")), "54001");
        assert_eq!(answer(nest(depth, "(SELECT ", "1", ")")), "54001");
    }
    // Each of these would double the work at every level.
    assert_eq!(answer(nest(40, "(true BETWEEN SYMMETRIC ", "true", " AND true)")), "54001");
    let lateral = "b.n FROM (SELECT 1 n) a, LATERAL (SELECT ";
    assert_eq!(answer(nest(30, lateral, "b.n FROM (SELECT 1 n) b", " WHERE b.n = a.n) b")), "1");
}
