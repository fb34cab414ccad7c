//! Random transactions at every level race over foreign and deferrable keys, which must hold.

use std::thread;

use fastrand::Rng;

use crate::support::server::Server;

const CLIENTS: u64 = 4;
const TRANSACTIONS: usize = 150;
const KEYS: u32 = 6;

const BROKEN: &str = "
    SELECT (SELECT count(*) FROM child
            WHERE strict NOT IN (TABLE parent) OR late NOT IN (TABLE parent)
               OR follows NOT IN (TABLE parent))
         + (SELECT count(tag) - count(DISTINCT tag) FROM child)";

fn statement(random: &mut Rng) -> String {
    let (a, b) = (random.u32(..KEYS), random.u32(..KEYS));
    let column = ["strict", "late", "follows"][random.usize(..3)];
    match random.u32(..8) {
        0 | 1 => format!("INSERT INTO parent VALUES ({a}) ON CONFLICT DO NOTHING"),
        2 => format!("DELETE FROM parent WHERE id = {a}"),
        3 => format!("UPDATE parent SET id = {b} WHERE id = {a}"),
        4 => format!("INSERT INTO child ({column}, tag) VALUES ({a}, {b})"),
        5 => format!("UPDATE child SET {column} = {a} WHERE tag = {b}"),
        6 => format!("UPDATE child SET tag = {a} WHERE tag = {b}"),
        _ => format!("DELETE FROM child WHERE tag = {a}"),
    }
}

#[test]
fn no_race_leaves_an_orphan_or_a_duplicate() {
    let server = Server::start();
    server.wire().run(
        "CREATE TABLE parent (id integer PRIMARY KEY);
         CREATE TABLE child (strict integer REFERENCES parent ON DELETE RESTRICT,
                             late integer REFERENCES parent INITIALLY DEFERRED,
                             follows integer REFERENCES parent ON DELETE CASCADE ON UPDATE CASCADE,
                             tag integer UNIQUE INITIALLY DEFERRED)",
    );
    let race = |seed| {
        let mut client = server.client();
        let mut random = Rng::with_seed(seed);
        let mut commits = 0;
        client.batch_execute("SET deadlock_timeout = '5ms'").unwrap();
        for _ in 0..TRANSACTIONS {
            let level = ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"][random.usize(..3)];
            let mut steps = vec![format!("BEGIN ISOLATION LEVEL {level}")];
            steps.extend((0..random.u32(1..4)).map(|_| statement(&mut random)));
            steps.push("COMMIT".into());
            match steps.iter().try_for_each(|sql| client.batch_execute(sql)) {
                Ok(()) => commits += 1,
                Err(error) => {
                    let code = error.code().unwrap().code();
                    assert!(["23", "40"].contains(&&code[..2]), "{steps:?}: {error:?}");
                    client.batch_execute("ROLLBACK").unwrap();
                }
            }
            assert_eq!(
                client.query_one(BROKEN, &[]).unwrap().get::<_, i64>(0),
                0,
                "after {steps:?}"
            );
        }
        assert!(commits > TRANSACTIONS / 4, "only {commits} commits");
    };
    thread::scope(|scope| (0..CLIENTS).for_each(|seed| _ = scope.spawn(move || race(seed))));
}
