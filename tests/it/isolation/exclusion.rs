//! Random transactions at every level race to book ranges, which must never overlap.

use std::thread;

use fastrand::Rng;

use crate::support::server::Server;

const CLIENTS: u64 = 4;
const TRANSACTIONS: usize = 120;

const OVERLAPS: &str = "SELECT count(*) FROM bookings a JOIN bookings b
    ON a.id < b.id AND (a.room = b.room AND a.hours && b.hours) IS TRUE";

fn statement(random: &mut Rng, timing: &str) -> String {
    let room = random.u8(..2);
    let start = random.u8(..12);
    let hours = format!("'[{start},{})'", start + random.u8(1..5));
    let insert = format!("INSERT INTO bookings VALUES ({room}, {hours})");
    match random.u8(..7) {
        0 if timing.is_empty() => format!("{insert} ON CONFLICT DO NOTHING"),
        0..3 => insert,
        3 => format!(
            "UPDATE bookings SET hours = {hours} WHERE room = {room} AND hours @> {}",
            random.u8(..12)
        ),
        4 => format!("SAVEPOINT s; DELETE FROM bookings WHERE hours && {hours}; ROLLBACK TO s"),
        _ => format!("DELETE FROM bookings WHERE room = {room} AND hours && {hours}"),
    }
}

fn race(timing: &str) {
    let server = Server::start();
    server.wire().run(&format!(
        "CREATE EXTENSION btree_gist;
         CREATE TABLE bookings (room integer, hours int4range, id serial,
                                EXCLUDE USING gist (room WITH =, hours WITH &&) {timing})"
    ));
    let run = |seed| {
        let mut client = server.client();
        let mut random = Rng::with_seed(seed);
        let mut commits = 0;
        client.batch_execute("SET deadlock_timeout = '5ms'").unwrap();
        for round in 0..TRANSACTIONS {
            let level = ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"][random.usize(..3)];
            let mut steps = vec![format!("BEGIN ISOLATION LEVEL {level}")];
            steps.extend((0..random.u32(1..4)).map(|_| statement(&mut random, timing)));
            steps.push(if round % 30 == 0 { "COMMIT; CHECKPOINT" } else { "COMMIT" }.into());
            match steps.iter().try_for_each(|sql| client.batch_execute(sql)) {
                Ok(()) => commits += 1,
                Err(error) => {
                    let code = error.code().unwrap().code();
                    assert!(["23P01", "40001", "40P01"].contains(&code), "{steps:?}: {error:?}");
                    client.batch_execute("ROLLBACK").unwrap();
                }
            }
            assert_eq!(
                client.query_one(OVERLAPS, &[]).unwrap().get::<_, i64>(0),
                0,
                "after {steps:?}"
            );
        }
        assert!(commits > TRANSACTIONS / 5, "only {commits} commits");
    };
    thread::scope(|scope| (0..CLIENTS).for_each(|seed| _ = scope.spawn(move || run(seed))));
}

#[test]
fn no_race_leaves_an_overlap() {
    race("");
    race("INITIALLY DEFERRED");
}

#[test]
fn a_row_that_has_left_memory_before_its_commit_is_waited_for() {
    let server = Server::with_memory("16MB");
    let mut loader = server.client();
    let mut rival = server.client();
    let table =
        "CREATE TABLE slots (hours int4range, note text, EXCLUDE USING gist (hours WITH &&))";
    loader.batch_execute(table).unwrap();
    let load = "BEGIN; INSERT INTO slots
        SELECT int4range(2 * n, 2 * n + 1), repeat('x', 500) FROM generate_series(1, 12000) n";
    loader.batch_execute(load).unwrap();
    rival.batch_execute("SET lock_timeout = '50ms'; INSERT INTO slots VALUES ('[3,4)')").unwrap();
    let mut insert = || rival.batch_execute("INSERT INTO slots VALUES ('[4,5)')").unwrap_err();
    assert_eq!(insert().code().unwrap().code(), "55P03");
    loader.batch_execute("COMMIT").unwrap();
    assert_eq!(insert().code().unwrap().code(), "23P01");
}
