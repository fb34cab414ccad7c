//! A simple query that reuses the plan of an earlier query does just what its own text would.

use crate::support::server::Server;

const TABLE: &str = "CREATE TABLE t (id integer PRIMARY KEY, small smallint, code varchar(2), price numeric, day date,
        span interval month);
    INSERT INTO t VALUES (1, 1, 'a', 1.0, '2026-01-01')";

const LITERALS: [&str; 14] = [
    "1",
    "2",
    "-1",
    "0",
    "40000",
    "-2147483648",
    "2147483648",
    "1.50",
    "99999999999999999999",
    "'1'",
    "'a''b'",
    "'2026-02-30'",
    "'2026-02-03'",
    "''",
];

const SHAPES: [&str; 13] = [
    "SELECT id, price FROM t WHERE id = #",
    "SELECT price * #, small - # FROM t WHERE id = 1 ORDER BY 1",
    "SELECT -#, 1 + #, code = # FROM t WHERE id = 1",
    "SELECT 1 / (0 + #) FROM t WHERE id = 7",
    "SELECT id + # FROM t WHERE id = 1 GROUP BY id + #",
    "SELECT day = # FROM t WHERE id = 1",
    "UPDATE t SET small = # WHERE id = 7",
    "UPDATE t SET code = # WHERE id = 1 RETURNING code",
    "UPDATE t SET price = price + # WHERE id = 1 RETURNING price",
    "INSERT INTO t VALUES (2, #, #, #) RETURNING t::text",
    "INSERT INTO t (id, price) VALUES (2, round(#, 1)::numeric(3, 1)) RETURNING price",
    "INSERT INTO t (id, span) VALUES (2, #) RETURNING span",
    "DELETE FROM t WHERE id = # RETURNING id",
];

#[test]
fn a_reused_plan_gives_the_answer_and_the_error_of_the_text() {
    let server = Server::start();
    let mut wire = server.wire();
    wire.run(TABLE);
    let mut answer = |sql: &str| {
        wire.run("BEGIN");
        wire.query(sql);
        let messages = std::iter::repeat_with(|| format!("{:?}", wire.receive()));
        let answer: Vec<_> = messages.take_while(|message| !message.starts_with("Ready")).collect();
        wire.run("ROLLBACK");
        answer
    };
    for shape in SHAPES {
        for learned in ["1", "1.5", "'1'"] {
            // Each number of spaces makes a new shape.
            let shape =
                shape.to_owned() + &" ".repeat(learned.len() + usize::from(learned == "1.5"));
            for literal in [learned; 2].into_iter().chain(LITERALS) {
                let sql = shape.replace('#', literal);
                // A text with a comment is always parsed.
                assert_eq!(answer(&sql), answer(&format!("{sql} /**/")), "{sql}");
            }
        }
    }
}

#[test]
fn a_reused_plan_follows_definitions_and_privileges() {
    let server = Server::start();
    let mut wire = server.wire();
    let mut other = server.wire();
    wire.run(TABLE);
    other.run("CREATE ROLE ann; GRANT SELECT ON t TO ann");
    wire.run("SET ROLE ann");
    let mut thrice = || [(); 3].map(|()| wire.query("SELECT * FROM t WHERE id = 1").answer());
    assert_eq!(thrice(), ["T, [1|1|a|1.0|2026-01-01|NULL], SELECT 1, ready I"; 3]);
    other.run("ALTER TABLE t DROP day, DROP span, DROP price");
    assert_eq!(thrice(), ["T, [1|1|a], SELECT 1, ready I"; 3]);
    other.run("REVOKE SELECT ON t FROM ann");
    assert_eq!(thrice(), ["ERROR 42501, ready I"; 3]);
}

#[test]
fn a_reused_plan_does_not_stop_the_clock() {
    let server = Server::start();
    let mut wire = server.wire();
    for _ in 0..4 {
        assert_eq!(wire.run("SELECT timestamptz 'now' = now(), 1 + 1"), "t");
    }
}
