//! Statements that write more than fits in memory.

use crate::support::server::{Server, eventually, succeeded, tarn};
use crate::support::wire::Wire;
use std::io::Write;

/// With this budget a transaction spills after a few thousand rows.
const MEMORY: &str = "16MB";

fn with_orders() -> Server {
    let server = Server::with_memory(MEMORY);
    server.wire().run(
        "CREATE TABLE orders (id integer PRIMARY KEY, amount integer, note text);
         CREATE INDEX ON orders (amount);
         INSERT INTO orders SELECT n, n, repeat('a', 500) FROM generate_series(1, 12000) n",
    );
    server
}

#[test]
fn each_kind_of_write_outgrows_memory_and_survives_a_crash() {
    let mut server = with_orders();
    let summary = "SELECT count(*) || ' ' || sum(amount) FROM orders";
    let mut reader = server.wire();
    let before = reader.run(&format!("BEGIN ISOLATION LEVEL REPEATABLE READ; {summary}"));
    let mut writer = server.wire();
    writer.run(
        "BEGIN ISOLATION LEVEL SERIALIZABLE;
         UPDATE orders SET amount = -amount;
         SAVEPOINT s; DELETE FROM orders; ROLLBACK TO s;
         INSERT INTO orders SELECT generate_series(6001, 15000), 0
             ON CONFLICT (id) DO UPDATE SET amount = 2;
         MERGE INTO orders USING generate_series(1, 6000) n ON id = n
             WHEN MATCHED AND n > 1000 THEN DELETE WHEN MATCHED THEN UPDATE SET amount = 1;
         COMMIT",
    );
    assert_eq!(reader.run(summary), before);
    writer.run("BEGIN; DELETE FROM orders");

    server.restart();
    let mut wire = server.wire();
    for _ in 0..2 {
        assert_eq!(wire.run(summary), "10000 13000");
        assert_eq!(wire.run("SELECT count(*) FROM orders WHERE amount = 2"), "6000");
        wire.run("VACUUM");
    }
}

#[test]
fn a_large_delete_waits_for_writers_and_follows_their_changes() {
    let mut server = with_orders();
    let mut wire = server.wire();
    wire.run(
        "CREATE TABLE lines (id integer REFERENCES orders ON DELETE CASCADE);
         INSERT INTO lines SELECT generate_series(1, 12000, 100);
         UPDATE orders SET note = (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 500) n)
             WHERE id = 7000",
    );
    wire.run("VACUUM");
    let mut other = server.wire();
    other.run(
        "BEGIN; UPDATE orders SET amount = -1 WHERE id = 8000; UPDATE orders SET amount = 1 WHERE id = 9000;
         DELETE FROM orders WHERE id = 10000",
    );
    // The join finds each row twice.
    wire.query(
        "WITH gone AS (
             DELETE FROM orders USING generate_series(1, 2) n WHERE amount + 0 * n > 0 AND id > 10
             RETURNING amount, note)
         SELECT count(*), sum(amount), max(length(note)) FROM gone",
    );
    let waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted";
    let mut watcher = server.wire();
    eventually("the delete waits", || watcher.run(waiting) == "1");
    let mut inserter = server.wire();
    inserter.query("INSERT INTO orders VALUES (1500, 0)");
    eventually("the insert waits", || watcher.run(waiting) == "2");
    other.run("COMMIT");
    let answer = wire.answer();
    assert!(
        answer.contains("11988") && answer.contains("71978946") && answer.contains("16000"),
        "{answer}"
    );
    assert_eq!(inserter.answer(), "INSERT 0 1, ready I");

    let left = "SELECT string_agg(id::text, ' ' ORDER BY id) FROM orders WHERE id > 9";
    assert_eq!(wire.run(left), "10 1500 8000");
    assert_eq!(wire.run("SELECT count(*) FROM lines"), "1");
    server.restart();
    assert_eq!(server.wire().run(left), "10 1500 8000");
    server.stop("TERM");
    succeeded(tarn("check", server.folder.path()).output());
}

#[test]
fn a_large_delete_frees_its_keys_for_its_own_statement() {
    let server = with_orders();
    let mut wire = server.wire();
    wire.run("VACUUM");
    wire.run(
        "WITH gone AS (DELETE FROM orders RETURNING id) INSERT INTO orders SELECT id, 1 FROM gone",
    );
    wire.run("VACUUM");
    wire.run(
        "BEGIN; DELETE FROM orders; INSERT INTO orders SELECT generate_series(1, 12000), 2; COMMIT",
    );
    assert_eq!(wire.run("SELECT count(*) FROM orders WHERE amount = 2"), "12000");
}

#[test]
fn the_keys_of_a_large_statement_stay_unique() {
    let mut server = Server::with_memory(MEMORY);
    let mut wire = server.wire();
    wire.run(
        "CREATE TABLE tokens (n serial, token text UNIQUE, tags integer[]);
         CREATE INDEX ON tokens (n);
         CREATE INDEX ON tokens USING gin (tags)",
    );
    let fill = |numbers: &str| {
        format!(
            "INSERT INTO tokens (token, tags) SELECT md5(n::text), ARRAY[n % 7] FROM ({numbers}) s(n)"
        )
    };
    let refuse = |wire: &mut Wire, statement: &str| {
        let answer = wire.query(statement).answer();
        assert!(answer.contains("23505"), "{statement}: {answer}");
    };
    refuse(&mut wire, &fill("SELECT generate_series(1, 30000) UNION ALL SELECT 29000"));
    wire.run(&fill("SELECT generate_series(1, 30000)"));
    refuse(&mut wire, &fill("SELECT generate_series(35000, 30000, -1)"));
    refuse(&mut wire, "UPDATE tokens SET token = md5(n % 20000 || '.')");

    // Another session's key is waited for, and so is this statement's once it has ended.
    let mut other = server.wire();
    other.run(&format!("BEGIN; {}", fill("SELECT 34000")));
    wire.run("BEGIN");
    wire.query(&fill("SELECT generate_series(30001, 35000)"));
    let waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted";
    eventually("the large insert waits", || other.run(waiting) == "1");
    other.run("ROLLBACK");
    assert_eq!(wire.answer(), "INSERT 0 5000, ready T");
    other.query(&fill("SELECT 33000"));
    eventually("the small insert waits", || wire.run(waiting) == "1");
    wire.run("COMMIT");
    assert!(other.answer().contains("23505"));

    wire.run("UPDATE tokens SET token = upper(token), tags = tags || 9, n = -n");
    wire.run(&format!(
        "{} ON CONFLICT (token) DO NOTHING",
        fill("SELECT generate_series(1, 6000) / 2")
    ));
    assert_eq!(wire.run("SELECT count(*) FROM tokens WHERE tags @> '{9}'"), "35000");
    assert_eq!(wire.run("SELECT count(*) FROM tokens WHERE n > 0"), "3001");
    server.stop("TERM");
    succeeded(tarn("check", server.folder.path()).output());
}

#[test]
fn a_large_copy_names_the_line_of_a_duplicate() {
    let server = Server::with_memory(MEMORY);
    let mut client = server.client();
    client.batch_execute("CREATE TABLE tokens (token integer UNIQUE, note text)").unwrap();
    let mut writer = client.copy_in("COPY tokens FROM STDIN (FORMAT csv)").unwrap();
    for token in (1..20000).chain([15000]).chain(20000..21000) {
        let note = if token == 9000 { "\"two\nlines\"" } else { "" };
        writeln!(writer, "{token},{note}").unwrap();
    }
    let error = writer.finish().unwrap_err();
    assert_eq!(error.as_db_error().unwrap().where_(), Some("COPY tokens, line 20001"));
}

#[test]
fn a_large_delete_takes_no_row_beyond_one_that_it_waits_for() {
    let server = with_orders();
    let [mut wire, mut other] = [server.wire(), server.wire()];
    wire.run("VACUUM");
    other.run("BEGIN; UPDATE orders SET amount = 1 WHERE id = 6000");
    wire.query("DELETE FROM orders");
    let waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted";
    eventually("the delete waits", || other.run(waiting) == "1");
    other.run("UPDATE orders SET amount = 1 WHERE id = 6001; COMMIT");
    assert_eq!(wire.answer(), "DELETE 12000, ready I");
}

#[test]
fn a_deferrable_key_waits_for_a_large_update() {
    let server = Server::with_memory(MEMORY);
    let [mut wire, mut holder, mut inserter] = [server.wire(), server.wire(), server.wire()];
    wire.run("CREATE TABLE seats (place integer UNIQUE DEFERRABLE); INSERT INTO seats SELECT generate_series(1, 3000)");
    holder.run("BEGIN; SELECT place FROM seats WHERE place = 3000 FOR UPDATE");
    let waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted";
    wire.query("UPDATE seats SET place = -place");
    eventually("the update waits", || holder.run(waiting) == "1");
    inserter.query("INSERT INTO seats VALUES (2000)");
    eventually("the insert waits", || holder.run(waiting) == "2");
    holder.run("COMMIT");
    assert_eq!(wire.answer(), "UPDATE 3000, ready I");
    assert_eq!(inserter.answer(), "INSERT 0 1, ready I");
}

#[test]
fn a_domain_finds_the_rows_of_a_large_insert() {
    let server = Server::with_memory(MEMORY);
    let mut wire = server.wire();
    wire.run(
        "CREATE TABLE links (id integer PRIMARY KEY, next integer);
         CREATE FUNCTION is_there(integer) RETURNS boolean LANGUAGE sql
             AS 'SELECT EXISTS (SELECT FROM links WHERE id = $1)';
         CREATE DOMAIN successor AS integer CHECK (VALUE = 1 OR is_there(VALUE - 1));
         INSERT INTO links SELECT n, n::successor FROM generate_series(1, 700) n",
    );
    assert_eq!(wire.run("SELECT count(*) FROM links"), "700");
}

#[test]
fn an_index_build_keeps_to_the_limit_on_temporary_files() {
    let server = with_orders();
    let mut wire = server.wire();
    let build = "CREATE INDEX ON orders ((md5(id::text) || note))";
    wire.run("SET temp_file_limit = '100kB'");
    assert_eq!(wire.query(build).answer(), "ERROR 53400, ready I");
    wire.run("RESET temp_file_limit");
    wire.run(build);
}

#[test]
fn rows_stay_locked_however_many_they_are() {
    let server = with_orders();
    let mut holder = server.wire();
    let lock = "SELECT count(*) FROM (SELECT FROM orders WHERE id > 5 FOR UPDATE) locked";
    assert_eq!(holder.run(&format!("BEGIN; {lock}")), "11995");
    let free = "SELECT count(*) FROM (SELECT FROM orders FOR SHARE SKIP LOCKED) free";
    let mut other = server.wire();
    assert_eq!(other.run(free), "5");
    other.query("UPDATE orders SET amount = amount + 1 WHERE id = 6 RETURNING amount");
    holder.run("UPDATE orders SET amount = 100 WHERE id = 6; COMMIT");
    assert_eq!(other.answer(), "T, [101], UPDATE 1, ready I");
}

#[test]
fn key_checks_wait_on_the_disk_and_follow_savepoints() {
    let server = Server::with_memory(MEMORY);
    let mut wire = server.wire();
    wire.run(
        "CREATE TABLE parent (name text PRIMARY KEY);
         CREATE TABLE child (name text REFERENCES parent ON UPDATE CASCADE INITIALLY DEFERRED);
         CREATE INDEX ON child (name)",
    );
    let fill = |table: &str, first: u32, last: u32| {
        format!("INSERT INTO {table} SELECT generate_series({first}, {last})")
    };
    // The rollback cuts the queue in the middle of a block.
    wire.run(&format!(
        "BEGIN; {}; SAVEPOINT s; {}; ROLLBACK TO s; {}; {}",
        fill("child", 1, 2500),
        fill("child", 10_000, 14_000),
        fill("child", 2501, 5000),
        fill("parent", 1, 5000),
    ));
    wire.run("SAVEPOINT t; DELETE FROM parent WHERE name = '2400'");
    let failure = wire.query("SET CONSTRAINTS ALL IMMEDIATE").answer();
    assert!(failure.contains("23503"), "{failure}");
    wire.run("ROLLBACK TO t; COMMIT");

    wire.run("UPDATE parent SET name = 'new ' || name");
    assert_eq!(wire.run("SELECT count(*) FROM child WHERE name LIKE 'new %'"), "5000");
    wire.run(&format!("BEGIN; INSERT INTO child VALUES ('none'); {}", fill("child", 1, 3000)));
    wire.run(&fill("parent", 1, 3000));
    let failure = wire.query("COMMIT").answer();
    assert!(failure.contains("23503"), "{failure}");
}

#[test]
fn free_room_goes_back_to_the_file_system() {
    use std::os::unix::fs::MetadataExt;

    let server = Server::start();
    let base = server.folder.path().join("base");
    let megabytes = || (base.metadata().unwrap().blocks() * 512) >> 20;
    let mut wire = server.wire();
    wire.run("ALTER DATABASE postgres SET tarn.history_retention = 0");
    for table in ["first", "second"] {
        wire.run(&format!(
            "CREATE TABLE {table} AS
                 SELECT string_agg(gen_random_uuid()::text, '') FROM generate_series(1, 25);
             INSERT INTO {table} SELECT {table}.* FROM {table}, generate_series(1, 20000)"
        ));
    }
    wire.run("CHECKPOINT");
    assert!(megabytes() > 32);
    wire.run("DELETE FROM first");
    wire.run("VACUUM FULL");
    assert!((16..28).contains(&megabytes()), "{}", megabytes());
    wire.run("DROP TABLE second");
    eventually("the background gives room back", || megabytes() < 6);
}
