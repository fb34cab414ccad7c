//! A search through an inverted index finds what a scan of the table finds, whatever was written.

use fastrand::Rng;

use crate::support::peer::psql;
use crate::support::server::{Server, succeeded, tarn};

/// The column, its method, and its operator class.
const INDEXES: [&str; 9] = [
    "gin (tags)",
    "gin (doc)",
    "gin (paths jsonb_path_ops)",
    "gin (words, n)",
    "gin (name gin_trgm_ops)",
    "gin (to_tsvector('simple', name)) WHERE n > 2",
    "gist (span)",
    "gist (spans)",
    "spgist (host)",
];

fn pick<'a>(random: &mut Rng, choices: &'a str) -> &'a str {
    random.choice(choices.split(' ').collect::<Vec<_>>()).unwrap()
}

fn several(
    random: &mut Rng,
    most: usize,
    separator: &str,
    one: impl Fn(&mut Rng) -> String,
) -> String {
    (0..random.usize(..=most)).map(|_| one(random)).collect::<Vec<_>>().join(separator)
}

/// Some words are far more common than others.
fn word(random: &mut Rng) -> String {
    let words = ["sea", "seal", "tern", "Tarn", "stern", "née", "gull", "skerry", "ab", "x1"];
    words[random.usize(..words.len()).min(random.usize(..words.len()))].into()
}

fn json(random: &mut Rng, depth: u8) -> String {
    let member =
        |random: &mut Rng| format!("\"{}\": {}", pick(random, "a b sea"), json(random, depth - 1));
    match random.u8(..if depth == 0 { 3 } else { 8 }) {
        0 => pick(random, "1 1.0 2 null true").into(),
        1 => format!("\"{}\"", word(random)),
        2 => format!("\"{}\"", pick(random, "a b").repeat(random.usize(..2) * 99 + 1)),
        3 | 4 => format!("[{}]", several(random, 2, ",", |random| json(random, depth - 1))),
        _ => format!("{{{}}}", several(random, 2, ",", member)),
    }
}

fn tags(random: &mut Rng) -> String {
    format!(
        "'{{{}}}'",
        several(random, 3, ",", |random| pick(random, "0 1 1 1 2 256 -1 NULL").into())
    )
}

fn span(random: &mut Rng) -> String {
    let start = random.i32(-50..200);
    let end = start + random.i32(0..1 << 10) / random.i32(1..300);
    match random.u8(..12) {
        0 => format!("[{start},)"),
        1 => format!("(,{end}]"),
        _ => format!("[{start},{end})"),
    }
}

fn host(random: &mut Rng) -> String {
    let last = random.u8(..4) * 64;
    match random.bool() {
        true => format!("'10.0.{}.{last}/{}'", random.u8(..2), pick(random, "0 16 24 25 32")),
        false => format!("'{}::{last}/{}'", random.u8(..2), pick(random, "0 16 64 120 128")),
    }
}

fn query(random: &mut Rng, depth: u8) -> String {
    match random.u8(..if depth == 0 { 1 } else { 6 }) {
        0 | 1 => word(random) + ["", "", "", ":*", ":A"][random.usize(..5)],
        2 => format!("!{}", query(random, depth - 1)),
        _ => format!(
            "({} {} {})",
            query(random, depth - 1),
            pick(random, "& & | | <->"),
            query(random, depth - 1)
        ),
    }
}

fn row(random: &mut Rng) -> String {
    let lexeme = |random: &mut Rng| word(random) + [" ", ":1", ":2A", ":3,4"][random.usize(..4)];
    let values = [
        random.u8(..6).to_string(),
        tags(random),
        format!("'{}'", json(random, 3)),
        format!("'{}'", json(random, 3)),
        format!("'{}'", several(random, 4, " ", lexeme)),
        format!("'{}'", several(random, 3, " ", word)),
        format!("'{}'", span(random)),
        format!("'{{{}}}'", several(random, 2, ",", span)),
        host(random),
    ];
    format!(
        "({})",
        values.map(|value| if random.u8(..20) == 0 { "NULL".into() } else { value }).join(", ")
    )
}

fn condition(random: &mut Rng) -> String {
    let document = pick(random, "doc paths");
    let path = pick(random, "$ $.a $.a.b $.b[*] $.* $[0].a");
    match random.u8(..17) {
        0 => format!("tags {} {}", pick(random, "@> <@ && ="), tags(random)),
        1 | 2 => format!("{document} @> '{}'", json(random, 2)),
        3 => format!(
            "doc {}",
            ["? 'a'", "? 'sea'", "?| '{b,tern}'", "?& '{a,b}'", "?& '{}'"][random.usize(..5)]
        ),
        4 => format!(
            "{document} @@ '{path} == {} {} $.b == 1'",
            json(random, 0),
            pick(random, "&& ||")
        ),
        5 => format!(
            "{document} @? '{path} ? (@{} == {})'",
            pick(random, ".a [*] .sea"),
            json(random, 0)
        ),
        6 | 7 => format!("words @@ '{}'", query(random, 3)),
        8 => format!(
            "'{}'::tsquery @@ words AND n {} 3",
            query(random, 1),
            pick(random, "= < <= > >=")
        ),
        9 => format!(
            "name {} '{}'",
            pick(random, "LIKE ILIKE"),
            several(random, 4, "", |random| { pick(random, "% % _ ern sea ÉE T l\\%").into() })
        ),
        10 => format!("name {} '{}'", pick(random, "% %> %>> ="), several(random, 2, " ", word)),
        11 => format!("to_tsvector('simple', name) @@ '{}' AND n > 2", query(random, 1)),
        12 | 13 => format!(
            "{} {} '{}'::int4range",
            pick(random, "span spans"),
            pick(random, "&& @> <@ -|-"),
            span(random)
        ),
        14 => format!("host {} {}", pick(random, "&& << <<= >> >>= ="), host(random)),
        15 => format!("{} <@ span", random.i32(-60..300)),
        _ => format!("(({}) OR ({}))", condition(random), condition(random)),
    }
}

#[test]
fn an_inverted_index_finds_what_a_scan_finds() {
    let mut server = Server::start();
    let mut client = server.client();
    let mut random = Rng::with_seed(19);
    let mut run =
        |sql: &str| client.batch_execute(sql).unwrap_or_else(|error| panic!("{sql}: {error:?}"));
    let insert = |random: &mut Rng, count| {
        let rows: Vec<_> = (0..count).map(|_| row(random)).collect();
        format!("INSERT INTO t VALUES {}", rows.join(", "))
    };
    run("CREATE EXTENSION pg_trgm; CREATE EXTENSION btree_gin;
        CREATE TABLE t (n integer, tags integer[], doc jsonb, paths jsonb, words tsvector, name text,
            span int4range, spans int4multirange, host inet, id serial)");
    run(&insert(&mut random, 500));
    for (number, index) in INDEXES.iter().enumerate() {
        run(&format!("CREATE INDEX {} ON t USING {index}", ["", "CONCURRENTLY"][number % 2]));
    }
    run("CHECKPOINT");
    run(&insert(&mut random, 200));
    let columns = "(n, tags, doc, paths, words, name, span, spans, host)";
    for id in (1..700).step_by(9) {
        run(&format!("UPDATE t SET {columns} = {} WHERE id = {id}", row(&mut random)));
    }
    run(&format!(
        "BEGIN; DELETE FROM t WHERE id % 7 = 0; SAVEPOINT s; DELETE FROM t WHERE id % 2 = 0; {};
        ROLLBACK TO s; COMMIT; REINDEX INDEX t_doc_idx",
        insert(&mut random, 20)
    ));

    let mut searches = 0;
    let mut hits = 0;
    for _ in 0..200 {
        let condition = condition(&mut random);
        let mut ask = |sql: String| {
            let replies =
                client.simple_query(&sql).unwrap_or_else(|error| panic!("{sql}: {error:?}"));
            let rows = replies.iter().filter_map(|reply| match reply {
                postgres::SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
                _ => None,
            });
            rows.collect::<Vec<_>>()
        };
        let scanned = ask(format!("SELECT id FROM t WHERE ({condition}) IS TRUE ORDER BY id"));
        assert_eq!(
            ask(format!("SELECT id FROM t WHERE {condition} ORDER BY id")),
            scanned,
            "{condition}"
        );
        let count = ask(format!("SELECT count(*) FROM t WHERE {condition}"));
        assert_eq!(count, [scanned.len().to_string()], "{condition}");
        searches += usize::from(
            ask(format!("EXPLAIN SELECT FROM t WHERE {condition}"))[0].contains("Bitmap"),
        );
        hits += usize::from(!scanned.is_empty());
    }
    assert!(searches > 120 && hits > 120, "{searches} searches, {hits} with rows");

    // So many rows are loaded and deleted in bulk.
    let url = server.url();
    let copy = format!(
        "INSERT INTO t SELECT {} FROM t, generate_series(1, 2)",
        columns.trim_matches(['(', ')'])
    );
    psql(&url, &[&copy, "CHECKPOINT", "DELETE FROM t WHERE id > 100"]);
    server.stop("TERM");
    succeeded(tarn("check", server.folder.path()).output());
}
