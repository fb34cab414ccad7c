//! Killing the server at random moments while rows move to the lake.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{env, thread};

use fastrand::Rng;
use postgres::error::SqlState;
use postgres::{Client, Error};

use super::files_in;
use crate::support::server::Server;

const ROWS: i64 = 3000;
const LEDGER: &str =
    "SELECT count(*), count(DISTINCT id), sum(cents)::int8, (SELECT count(*) FROM marks)
                      FROM (TABLE hot UNION ALL TABLE cold) ledger";

#[test]
fn a_kill_loses_no_row_and_leaves_no_file() {
    let rounds = env::var("TARN_KILLS").map_or(12, |rounds| rounds.parse().unwrap());
    let mut server = Server::start();
    server.wire().run(&format!(
        "ALTER DATABASE postgres SET tarn.history_retention = 0;
         CREATE TABLE hot (id integer PRIMARY KEY, kind integer, cents bigint);
         CREATE TABLE cold (LIKE hot) USING lake WITH (partition_by = 'kind');
         CREATE TABLE marks (n integer) USING lake;
         INSERT INTO hot SELECT n, n % 3, n FROM generate_series(1, {ROWS}) n"
    ));
    let acknowledged = AtomicI64::new(0);
    let mut interrupted_loads = 0;
    for seed in 0..rounds {
        let mut random = Rng::with_seed(seed);
        let clients = [(); 4].map(|()| server.client());
        thread::scope(|scope| {
            for (role, mut client) in clients.into_iter().enumerate() {
                let mut random = random.fork();
                let acknowledged = &acknowledged;
                scope.spawn(move || {
                    loop {
                        let outcome = match role {
                            0 => assert_whole(&mut client, acknowledged),
                            1 => maintain(&mut client, &mut random),
                            _ => move_rows(&mut client, &mut random, acknowledged),
                        };
                        match outcome.as_ref().map_err(Error::code) {
                            Ok(()) | Err(Some(&SqlState::T_R_DEADLOCK_DETECTED)) => {}
                            Err(Some(_)) => panic!("{outcome:?}"),
                            Err(None) => return,
                        }
                    }
                });
            }
            thread::sleep(Duration::from_millis(random.u64(50..500)));
            server.kill();
        });
        let before = files_in(&server.folder.path().join("lake")).len();
        server.restart();
        let files = files_in(&server.folder.path().join("lake")).len();
        interrupted_loads += usize::from(files < before);

        assert_whole(&mut server.client(), &acknowledged).unwrap();
        let mut wire = server.wire();
        assert_eq!(wire.run("SELECT count(*) FROM metastore.check()"), "0");
        assert_eq!(wire.run("SELECT count(*) FROM axe_catalog.pga_transaction_log"), "0");
        wire.run("SELECT metastore.delete_expired_files()");
        let listed = "SELECT (SELECT count(*) FROM ducklake.ducklake_data_file)
                           + (SELECT count(*) FROM ducklake.ducklake_delete_file)";
        assert_eq!(
            wire.run(listed),
            files_in(&server.folder.path().join("lake")).len().to_string()
        );
    }
    println!(
        "{} moves; {interrupted_loads} of {rounds} kills met a load",
        acknowledged.into_inner()
    );
}

fn assert_whole(client: &mut Client, acknowledged: &AtomicI64) -> Result<(), Error> {
    let least = acknowledged.load(Relaxed);
    let row = client.query_one(LEDGER, &[])?;
    assert_eq!([row.get::<_, i64>(0), row.get(1), row.get(2)], [ROWS, ROWS, ROWS * (ROWS + 1) / 2]);
    assert!(row.get::<_, i64>(3) >= least, "a commit was lost");
    Ok(())
}

fn move_rows(client: &mut Client, random: &mut Rng, acknowledged: &AtomicI64) -> Result<(), Error> {
    let (from, to) = if random.u8(..4) == 0 { ("cold", "hot") } else { ("hot", "cold") };
    let first = random.i64(..ROWS);
    client.batch_execute(&format!(
        "WITH moved AS (DELETE FROM {from} WHERE id BETWEEN {first} AND {first} + 200 RETURNING *)
         INSERT INTO {to} TABLE moved;
         INSERT INTO marks VALUES (1)"
    ))?;
    acknowledged.fetch_add(1, Relaxed);
    Ok(())
}

fn maintain(client: &mut Client, random: &mut Rng) -> Result<(), Error> {
    let calls = [
        "compact('cold')",
        "compact('marks')",
        "expire_history(now())",
        "delete_expired_files()",
        "cleanup()",
    ];
    client.batch_execute(&format!("SELECT metastore.{}", calls[random.usize(..calls.len())]))
}
