//! Data that a release stored opens whole. `tests/released/README.md` describes it.

#[path = "../../released/format-1/objects.rs"]
mod objects;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use tarn::{Database, Ref};
use tempfile::TempDir;

use self::objects::{Page, book};
use crate::support::peer::{Postgres, psql, tool};
use crate::support::server::{Server, outcome, succeeded, tarn};

fn released(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/format-1").join(name)
}

fn unpack_into(folder: &Path, name: &str) {
    let archive = released(&format!("{name}.tar.gz"));
    succeeded(Command::new("tar").arg("-xzf").arg(archive).arg("-C").arg(folder).output());
}

fn unpack(name: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    unpack_into(folder.path(), name);
    folder
}

fn run_script(url: &str, script: &Path) -> String {
    succeeded(tool("psql").args(["-XAtq", "-v", "ON_ERROR_STOP=1", url, "-f"]).arg(script).output())
}

#[track_caller]
fn assert_answers_as_released(server: &Server, script: &str) {
    let expected = fs::read_to_string(released(&format!("{script}.out"))).unwrap();
    assert_eq!(run_script(&server.url(), &released(&format!("{script}.sql"))), expected);
}

#[track_caller]
fn assert_sound(server: &mut Server) {
    assert!(server.stop("TERM").success());
    succeeded(tarn("check", server.folder.path()).output());
}

fn read_write_and_check(archive: &str, scripts: &[&str]) {
    let mut server = Server::on(unpack(archive));
    for script in scripts {
        assert_answers_as_released(&server, script);
    }
    server.client_as("clerk:pässword").unwrap().batch_execute("TABLE towns").unwrap();
    server.restart();
    assert_answers_as_released(&server, "write");
    server.restart();
    assert_eq!(server.wire().run("SELECT count(*) FROM sales WHERE id = 100"), "1");
    assert_sound(&mut server);
}

#[test]
fn a_stopped_folder() {
    read_write_and_check("stopped", &["present", "past"]);
}

#[test]
fn a_killed_folder() {
    read_write_and_check("killed", &["present", "past"]);
}

#[test]
fn a_backup() {
    read_write_and_check("backup", &["present"]);
}

#[test]
fn a_folder_is_sound_before_any_server_opens_it() {
    for archive in ["stopped", "killed", "backup"] {
        succeeded(tarn("check", unpack(archive).path()).output());
    }
}

#[test]
fn rows_keep_a_lake_default_that_no_file_can_hold() {
    let mut server = Server::on(unpack("stopped"));
    let mut wire = server.wire();
    wire.run(
        "INSERT INTO sales (id, year, mixed) VALUES (100, 2023, DEFAULT), (101, 2023, '22 hours')",
    );
    wire.run("UPDATE sales SET id = -id WHERE id < 10");
    wire.run("SELECT metastore.compact('sales')");
    let counts = "SELECT string_agg(mixed || ': ' || rows, ', ' ORDER BY rows)
        FROM (SELECT mixed::text, count(*) AS rows FROM sales GROUP BY 1) counted";
    assert_eq!(wire.run(counts), "22:00:00: 1, 1 day -02:00:00: 59");
    assert_sound(&mut server);
}

#[test]
fn the_right_to_history_opens_no_table_that_the_release_dropped() {
    let server = Server::on(unpack("stopped"));
    let read = "SELECT n FROM tarn.as_of('doomed', 'name:before')";
    let mut wire = server.wire();
    wire.run(
        "GRANT tarn_read_history TO clerk; GRANT SELECT ON ALL TABLES IN SCHEMA public TO clerk",
    );
    let mut clerk = server.client_as("clerk:pässword").unwrap();
    clerk.batch_execute("SELECT * FROM tarn.as_of('towns', 'name:before')").unwrap();
    assert_eq!(outcome(clerk.batch_execute(read)), "42501");
    assert_eq!(wire.run(read), "1");
}

#[test]
fn a_former_owner_cannot_read_a_table_that_the_release_dropped() {
    let server = Server::on(unpack("habits"));
    let read = "SELECT n FROM tarn.as_of('lost', 'name:before')";
    assert_eq!(outcome(server.client_as("ann").unwrap().batch_execute(read)), "42501");
    assert_eq!(server.wire().run(read), "1");
}

#[test]
fn a_users_role_named_tarn_read_history_keeps_its_name_and_gains_nothing() {
    let server = Server::on(unpack("habits"));
    let mut admin = server.client();
    let mut ann = server.client_as("ann").unwrap();
    let read = "SELECT * FROM tarn.as_of('pay', now())";
    ann.batch_execute("TABLE pay").unwrap();
    assert_eq!(outcome(ann.batch_execute(read)), "42501");
    let mut namesake = server.client_as("tarn_read_history").unwrap();
    assert_eq!(outcome(namesake.batch_execute(read)), "42501");

    admin.batch_execute("GRANT pg_tarn_read_history TO ann").unwrap();
    ann.batch_execute(read).unwrap();
    admin.batch_execute("ALTER ROLE tarn_read_history RENAME TO auditors").unwrap();
    ann.batch_execute(read).unwrap();
    admin.batch_execute("REVOKE tarn_read_history FROM ann").unwrap();
    ann.batch_execute("TABLE pay").unwrap();
    assert_eq!(outcome(ann.batch_execute(read)), "42501");
}

#[test]
fn indexes_that_were_made_under_other_formats_go_on_working() {
    let mut server = Server::on(unpack("habits"));
    let mut client = server.client();
    let mut run = |sql: &str| outcome(client.batch_execute(sql));
    assert_eq!(run("INSERT INTO direct VALUES ('a')"), "23505");
    run("SET bytea_output = escape");
    for table in ["direct", "called"] {
        assert_eq!(run(&format!("INSERT INTO {table} VALUES ('a')")), "23505");
        run(&format!("DELETE FROM {table} WHERE bytes = 'b'"));
    }
    run("REINDEX TABLE called; INSERT INTO called VALUES ('c')");
    run("RESET bytea_output");
    assert_eq!(run("INSERT INTO called VALUES ('c')"), "23505");
    assert_eq!(server.wire().run("SELECT count(*) FROM direct, called"), "2");
    assert_sound(&mut server);
}

#[test]
fn a_column_whose_default_duckdb_lacks_is_text_to_it() {
    let mut server = Server::on(unpack("defaults"));
    let mut wire = server.wire();
    let shown = "SELECT string_agg(column_type || ' ' || initial_default, ', ' ORDER BY column_id)
        FROM ducklake.ducklake_column";
    assert_eq!(
        wire.run(shown),
        r#"varchar NaN, varchar -infinity, varchar 294270-01-01 00:00:00, varchar "\ud800", decimal(5,2) 1.50"#
    );
    let bounded =
        "SELECT string_agg(DISTINCT column_id::text, ' ') FROM ducklake.ducklake_file_column_stats
        WHERE min_value IS NOT NULL";
    assert_eq!(wire.run(bounded), "1 6");
    assert_eq!(wire.run("SELECT string_agg(price::text, ' ' ORDER BY n) FROM odd"), "NaN 10.00");
    assert_sound(&mut server);
}

#[test]
fn objects() -> tarn::Result<()> {
    for archive in ["stopped", "backup"] {
        let folder = unpack(archive);
        let database = Database::open(&folder)?;
        let book = book(&database, &[])?;
        database.write(&book, |write| {
            let page = Ref::new(write, &Page { text: "three".into() })?;
            book.root().update(write, |book| book.pages.push(page))
        })?;
        database.read(|read| {
            let root = book.root().load(read)?;
            let texts = root.pages.iter().map(|page| Ok(page.load(read)?.text.clone()));
            assert_eq!(texts.collect::<tarn::Result<Vec<_>>>()?, ["één", "two", "three"]);
            assert_eq!(root.index.get(read, &("two".into(), -1))?.as_deref(), Some(&1));
            Ok(())
        })?;
        database.close()?;
        succeeded(tarn("check", folder.path()).output());
    }
    Ok(())
}

/// The node's stored connection and the lake's catalog both name this folder.
const LAKE: &str = "/tmp/tarn-released-lake";

/// Owns [`LAKE`], for which other test runs on the machine then wait.
struct Lake {
    _turn: File,
}

impl Lake {
    fn unpack() -> Lake {
        let turn = File::open("/tmp").unwrap();
        turn.lock().unwrap();
        let _ = fs::remove_dir_all(LAKE);
        fs::create_dir(LAKE).unwrap();
        unpack_into(Path::new(LAKE), "shared");
        Lake { _turn: turn }
    }
}

impl Drop for Lake {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(LAKE);
    }
}

#[test]
fn a_shared_lake() {
    let _lake = Lake::unpack();
    let postgres = Postgres::start();
    let lake = Path::new(LAKE);
    std::os::unix::fs::symlink(postgres.host(), lake.join("socket")).unwrap();
    run_script(&postgres.url(), &lake.join("catalog.sql"));
    let odd = "INSERT INTO ducklake_column (table_id, column_id, column_type, initial_default)
        VALUES (0, 0, 'decimal(5,2)', 'NaN')";
    psql(&postgres.url(), &[odd]);
    let folder = TempDir::new().unwrap();
    succeeded(Command::new("cp").arg("-R").arg(lake.join("node/.")).arg(folder.path()).output());

    let mut old = Server::on(folder);
    assert_answers_as_released(&old, "shared_present");
    let new = Server::start();
    let connect =
        format!("SELECT metastore.define_catalog_connection('{LAKE}/socket', '', '', '', '')");
    new.wire().run(&connect);
    assert_answers_as_released(&new, "shared_present");

    let default = "SELECT initial_default FROM ducklake_column WHERE column_name = 'raw'";
    assert_eq!(psql(&postgres.url(), &[default, "SELECT format FROM tarn_lake"]), "abc\n2\n");
    let odd = "SELECT column_type FROM ducklake_column WHERE initial_default = 'NaN'";
    assert_eq!(psql(&postgres.url(), &[odd]), "varchar\n");
    let held = "SELECT count(*) FROM tarn_lease WHERE id LIKE 'name/%'";
    crate::support::server::eventually("the name holds its files", || {
        psql(&postgres.url(), &[held]) == "1\n"
    });

    old.wire().run(
        "INSERT INTO events VALUES (21, '2024-03-01', 'new'); DELETE FROM events WHERE id = 6",
    );
    new.wire().run(r#"INSERT INTO "Events" VALUES ('small', 'capital')"#);
    for node in [&old, &new] {
        let counts = r#"SELECT count(*), (SELECT count(*) FROM "Events") FROM events"#;
        assert_eq!(psql(&node.url(), &[counts]), "18|2\n");
    }
    assert_eq!(old.wire().run("SELECT count(*) FROM tarn.as_of('events', 'name:loaded')"), "20");
    assert_eq!(psql(&postgres.url(), &["SELECT delete_count FROM ducklake_delete_file"]), "3\n");
    assert_sound(&mut old);
}
