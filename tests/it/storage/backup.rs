//! `tarn backup` and `tarn check`.

use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use tempfile::TempDir;

use crate::support::server::{Server, failed, succeeded, tarn};

pub fn backup(url: &str, folder: &Path) -> Command {
    let mut command = Command::new(crate::support::server::binary());
    command.args(["backup", "--from", url]).arg(folder);
    command
}

#[test]
fn a_backup_under_load_is_one_snapshot() {
    let server = Server::start();
    let mut wire = server.wire();
    wire.run("CREATE DATABASE other");
    wire.run(
        "CREATE TABLE accounts (id integer PRIMARY KEY, balance integer, note text);
         CREATE INDEX ON accounts (balance);
         INSERT INTO accounts SELECT n, 100, repeat('x', 200) FROM generate_series(1, 5000) n;
         CREATE TABLE moves (amount integer)",
    );
    let mut open = server.wire();
    open.run("BEGIN; INSERT INTO accounts VALUES (0, 1, 'never committed')");

    let copy = TempDir::new().unwrap();
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut random = fastrand::Rng::with_seed(1);
            while !done.load(Ordering::Relaxed) {
                let (id, amount) = (random.u32(1..=5000), random.u32(1..50));
                wire.run(&format!(
                    "UPDATE accounts SET balance = balance - {amount} WHERE id = {id};
                     INSERT INTO moves VALUES ({amount})"
                ));
            }
        });
        let output = backup(&server.url(), copy.path()).output();
        done.store(true, Ordering::Relaxed);
        assert!(succeeded(output).starts_with("Copied commit "));
    });

    let report = succeeded(tarn("check", copy.path()).output());
    assert!(report.contains("is sound") && report.contains("indexes: 2"), "{report}");
    let mut copy = Server::on(copy);
    let total = "SELECT sum(balance) + (SELECT coalesce(sum(amount), 0) FROM moves) FROM accounts";
    assert_eq!(copy.wire().run(total), "500000");
    assert_eq!(copy.wire().run("SELECT count(*) FROM pg_database WHERE datname = 'other'"), "1");
    copy.wire().run("INSERT INTO accounts VALUES (0, 7, 'new')");
    copy.restart();
    assert_eq!(copy.wire().run(total), "500007");
}

#[test]
fn a_backup_keeps_named_snapshots() {
    let server = Server::start();
    let mut wire = server.wire();
    let tables = if cfg!(feature = "lake") { &["hot", "cold"][..] } else { &["hot"] };
    wire.run("CREATE TABLE hot (n integer PRIMARY KEY); CREATE TABLE gone AS SELECT 9 AS n");
    if cfg!(feature = "lake") {
        wire.run("CREATE TABLE cold (n integer) USING lake");
    }
    for (name, change) in [
        ("first", "INSERT INTO ? VALUES (1), (2), (3)"),
        ("second", "UPDATE ? SET n = 20 WHERE n = 2"),
        ("third", "DROP TABLE IF EXISTS gone; TRUNCATE ?; INSERT INTO ? VALUES (100)"),
    ] {
        tables.iter().for_each(|table| drop(wire.run(&change.replace('?', table))));
        wire.run(&format!("SELECT tarn.create_snapshot('{name}')"));
    }
    if cfg!(feature = "lake") {
        wire.run("SELECT metastore.expire_history(now())");
    }
    let copy = TempDir::new().unwrap();
    succeeded(backup(&server.url(), copy.path()).output());
    drop(server);

    succeeded(tarn("check", copy.path()).output());
    let copy = Server::on(copy);
    let sum = |name: &str, table: &str| {
        let mut wire = copy.wire();
        wire.run(&format!(
            "BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT 'name:{name}'"
        ));
        wire.run(&format!("SELECT sum(n) FROM {table} WHERE n > 0"))
    };
    copy.wire().run("VACUUM");
    for table in tables {
        assert_eq!(["first", "second", "third"].map(|name| sum(name, table)), ["6", "24", "100"]);
    }
    // What two named snapshots see must outlive the later of them.
    copy.wire().run("SELECT tarn.drop_snapshot('second')");
    copy.wire().run("VACUUM");
    assert_eq!([sum("first", "hot"), sum("first", "gone")], ["6", "9"]);
}

#[test]
fn a_backup_overwrites_nothing() {
    let server = Server::start();
    let parent = TempDir::new().unwrap();
    fs::write(parent.path().join("notes"), "mine").unwrap();
    assert!(
        failed(backup(&server.url(), parent.path()).output()).contains("needs an empty folder")
    );
    assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 1);

    let folder = parent.path().join("copy");
    let url = server.url().replace("/postgres@", "/nobody@");
    assert!(failed(backup(&url, &folder).output()).contains("role \"nobody\" does not exist"));
    assert!(!folder.exists());
}

#[test]
fn check_names_a_damaged_file() {
    let folder = TempDir::new().unwrap();
    let fill = "CREATE TABLE t (note text);
                INSERT INTO t SELECT 'row ' || n FROM generate_series(1, 5000) n";
    succeeded(tarn("sql", folder.path()).args(["-c", fill]).output());
    assert!(succeeded(tarn("check", folder.path()).output()).contains("rows: 5000"));

    let base = folder.path().join("base");
    let bytes = fs::read(&base).unwrap();
    let file = fs::File::options().write(true).open(&base).unwrap();
    let row = b"row 2500";
    for (offset, _) in bytes.windows(row.len()).enumerate().filter(|(_, window)| window == row) {
        file.write_all_at(b"R", offset as u64).unwrap();
    }
    let message = failed(tarn("check", folder.path()).output());
    assert!(message.contains(base.to_str().unwrap()) && message.contains("checksum"), "{message}");
}

#[test]
fn check_makes_no_folder() {
    let parent = TempDir::new().unwrap();
    assert!(failed(tarn("check", &parent.path().join("typo")).output()).contains("typo"));
    assert!(failed(tarn("check", parent.path()).output()).contains("is empty"));
    assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 0);
}
