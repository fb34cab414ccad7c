//! A partitioned table answers as a plain table with the same rows does, however it is divided.

use std::collections::BTreeSet;

use fastrand::Rng;
use postgres::{Client, SimpleQueryMessage};

use crate::support::server::{Server, succeeded, tarn};

const COLUMNS: [&str; 4] = ["id int", "a int", "b int", "c text COLLATE \"en-x-icu\""];
const KEYS: [&str; 4] = ["a", "b", "c", "(a + b)"];

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

/// Writes the value of a key that has some rank. The texts are not in the order of their bytes.
fn literal(key: &str, rank: usize) -> String {
    if key == "c" { format!("'{}'", &"aAbBcCdDeEfF"[rank..=rank]) } else { rank.to_string() }
}

fn value(random: &mut Rng, key: &str) -> String {
    if random.u8(..12) == 0 { "NULL".into() } else { literal(key, random.usize(..12)) }
}

/// Returns a partition key, and bounds that leave no row without a partition.
fn scheme(random: &mut Rng) -> (String, Vec<String>) {
    let first = pick(random, &KEYS);
    let keys = if first == "b" || random.bool() { vec![first] } else { vec![first, "b"] };
    let (strategy, keys, mut bounds) = match random.u8(..3) {
        0 => {
            let hash = |(modulus, remainder)| {
                format!("FOR VALUES WITH (MODULUS {modulus}, REMAINDER {remainder})")
            };
            return (
                format!("HASH ({})", keys.join(", ")),
                [(2, 0), (4, 1), (4, 3)].map(hash).into(),
            );
        }
        1 => {
            let mut values: Vec<_> =
                (0..12).map(|rank| literal(first, rank)).chain(["NULL".into()]).collect();
            random.shuffle(&mut values);
            let lists = values.chunks(random.usize(1..4)).take(4);
            (
                "LIST",
                vec![first],
                lists.map(|list| format!("FOR VALUES IN ({})", list.join(", "))).collect(),
            )
        }
        _ => {
            let cuts: BTreeSet<_> = (0..4)
                .map(|_| (random.usize(..12), if keys.len() > 1 { random.usize(..14) } else { 0 }))
                .collect();
            let end = |&(major, minor): &(usize, usize)| match minor {
                _ if keys.len() == 1 => literal(first, major),
                0 => format!("{}, MINVALUE", literal(first, major)),
                13 => format!("{}, MAXVALUE", literal(first, major)),
                _ => format!("{}, {minor}", literal(first, major)),
            };
            let [least, most] =
                ["MINVALUE", "MAXVALUE"].map(|word| vec![word; keys.len()].join(", "));
            let ends: Vec<_> =
                [least].into_iter().chain(cuts.iter().map(end)).chain([most]).collect();
            let ranges = ends.windows(2).filter(|_| random.u8(..5) > 0);
            let ranges =
                ranges.map(|pair| format!("FOR VALUES FROM ({}) TO ({})", pair[0], pair[1]));
            ("RANGE", keys, Vec::from_iter(ranges))
        }
    };
    bounds.push("DEFAULT".into());
    (format!("{strategy} ({})", keys.join(", ")), bounds)
}

/// Returns the statements that make a table with `levels` of partitions below it.
fn tree(random: &mut Rng, name: &str, levels: u8) -> String {
    let mut columns = COLUMNS;
    if name != "divided" && random.bool() {
        random.shuffle(&mut columns);
    }
    let mut sql = format!("CREATE TABLE {name} ({})", columns.join(", "));
    if levels == 0 {
        return sql + ";";
    }
    let (key, bounds) = scheme(random);
    sql += &format!(" PARTITION BY {key};");
    for (number, bound) in bounds.iter().enumerate() {
        let below = random.u8(..levels);
        sql += &tree(random, &format!("{name}_{number}"), below);
        sql += &format!("ALTER TABLE {name} ATTACH PARTITION {name}_{number} {bound};");
    }
    sql
}

fn condition(random: &mut Rng, depth: u8) -> String {
    let key = pick(random, &KEYS);
    let operator = pick(random, &["=", "=", "<", "<=", ">", ">=", "<>"]);
    let not = pick(random, &["", "", "NOT"]);
    match random.u8(..if depth == 0 { 6 } else { 14 }) {
        0..3 => format!("{key} {operator} {}", value(random, key)),
        3 => format!("{key} {operator} (SELECT {})", literal(key, random.usize(..12))),
        4 => format!("{key} {not} IN ({}, {})", value(random, key), value(random, key)),
        5 => format!("{key} IS {not} NULL"),
        6..11 => format!("({} AND {})", condition(random, depth - 1), condition(random, depth - 1)),
        _ => {
            format!("{not} ({} OR {})", condition(random, depth - 1), condition(random, depth - 1))
        }
    }
}

/// Returns a statement about the table `@`, whose rows have one right order.
fn statement(random: &mut Rng) -> String {
    let test = condition(random, 2);
    let column = pick(random, &KEYS[..3]);
    match random.u8(..12) {
        0 => format!(
            "WITH changed AS (UPDATE @ SET {column} = {} WHERE id % 9 = {} AND {test} RETURNING old, new) SELECT * FROM changed ORDER BY 1",
            value(random, column),
            random.u8(..9)
        ),
        1 | 2 => {
            let order = pick(random, &["", "DESC", "NULLS FIRST"]);
            format!(
                "SELECT {column} FROM @ WHERE {test} ORDER BY {column} {order} LIMIT {}",
                random.u8(..60)
            )
        }
        3 => format!(
            "SELECT n, (SELECT sum(id) FROM @ WHERE a = n AND {test}) FROM generate_series(0, 12) AS n"
        ),
        4 => format!("SELECT min({column}), max({column}) FROM @ WHERE {test}"),
        5 => format!("SELECT * FROM @ WHERE {test} ORDER BY id FOR UPDATE"),
        _ => format!("SELECT count(*), sum(id) FROM @ WHERE {test}"),
    }
}

fn rows(client: &mut Client, sql: &str) -> Vec<String> {
    let messages = client.simple_query(sql).unwrap_or_else(|error| panic!("{sql}: {error:?}"));
    let row = |message| match message {
        SimpleQueryMessage::Row(row) => {
            Some(format!("{:?}", Vec::from_iter((0..row.len()).map(|at| row.get(at)))))
        }
        _ => None,
    };
    messages.into_iter().filter_map(row).collect()
}

#[test]
fn partitions_change_no_answer() {
    let mut server = Server::start();
    let mut client = server.client();
    for seed in 0..12 {
        let random = &mut Rng::with_seed(seed);
        let values = (0..250).map(|id| {
            format!(
                "({id}, {}, {}, {})",
                value(random, "a"),
                value(random, "b"),
                value(random, "c")
            )
        });
        let values = values.collect::<Vec<_>>().join(", ");
        let schema = tree(random, "divided", 2);
        let index = pick(random, &KEYS);
        let batches = if seed % 4 == 0 { 0 } else { 1_000_000 };
        rows(&mut client, &format!(
            "DROP TABLE IF EXISTS divided, whole; CREATE TABLE whole ({}); INSERT INTO whole VALUES {values};
             {schema} CREATE INDEX ON divided ({index}); INSERT INTO divided TABLE whole; SET tarn.accelerate_min_rows = {batches}",
            COLUMNS.join(", ")
        ));
        for _ in 0..60 {
            let sql = statement(random);
            let [found, expected] =
                ["divided", "whole"].map(|table| rows(&mut client, &sql.replace('@', table)));
            assert_eq!(found, expected, "seed {seed}: {sql}\n{schema}");
        }
    }
    drop(client);
    server.stop("TERM");
    succeeded(tarn("check", server.folder.path()).output());
}

#[test]
fn a_query_reads_and_locks_only_the_partitions_that_it_needs() {
    let server = Server::start();
    let mut client = server.client();
    let mut sql =
        "CREATE TABLE events (day int PRIMARY KEY, note text) PARTITION BY RANGE (day);".to_owned();
    for number in 0..40 {
        sql += &format!(
            "CREATE TABLE events_{number} PARTITION OF events FOR VALUES FROM ({number} * 10) TO ({number} * 10 + 10);"
        );
    }
    rows(&mut client, &(sql + "INSERT INTO events SELECT generate_series(0, 399)"));
    let mut opened = |query: &str| {
        let plan = rows(&mut client, &format!("EXPLAIN ANALYZE {query}"));
        plan.iter().filter(|line| line.contains(" on events_") && !line.contains("never")).count()
    };
    assert_eq!(opened("SELECT * FROM events WHERE day BETWEEN 15 AND 25"), 2);
    assert_eq!(opened("SELECT * FROM events WHERE day = (SELECT 77)"), 1);
    assert_eq!(
        opened("SELECT * FROM (VALUES (5), (395)) AS wanted (day) JOIN events USING (day)"),
        2
    );

    let mut transaction = client.transaction().unwrap();
    let found = transaction.query("SELECT day FROM events WHERE day = $1", &[&123]).unwrap();
    assert_eq!(found.len(), 1);
    let locked = "SELECT relation::regclass::text FROM pg_locks WHERE relation::regclass::text LIKE 'events_%'";
    let locked: Vec<String> =
        transaction.query(locked, &[]).unwrap().iter().map(|row| row.get(0)).collect();
    assert_eq!(locked, ["events_12"]);
}
