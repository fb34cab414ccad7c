//! What a user sees of a data folder whose bytes have been changed.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use crate::storage::backup::backup;
use crate::support::server::{Server, eventually, failed, succeeded, tarn};

/// Flips a bit wherever a file has the text.
fn spoil(file: &Path, text: &str) {
    let mut bytes = fs::read(file).unwrap();
    let places =
        bytes.windows(text.len()).enumerate().filter(|(_, found)| *found == text.as_bytes());
    let places: Vec<_> = places.map(|(place, _)| place).collect();
    assert!(!places.is_empty());
    places.into_iter().for_each(|place| bytes[place] ^= 1);
    fs::write(file, bytes).unwrap();
}

fn refusal(server: &Server, sql: &str) -> String {
    let error = server.client().batch_execute(sql).unwrap_err();
    let error = error.as_db_error().unwrap();
    format!("{} {}", error.code().code(), error.message())
}

#[test]
fn a_damaged_table_or_index_fails_by_name_and_can_be_got_rid_of() {
    let mut server = Server::start();
    server.wire().run(
        "CREATE TABLE dropped AS SELECT 'first ' || n AS note FROM generate_series(1, 500) n;
         CREATE TABLE emptied AS SELECT 'second ' || n AS note FROM generate_series(1, 500) n;
         CREATE TABLE sound AS SELECT 'third ' || n AS note FROM generate_series(1, 500) n;
         CREATE INDEX shouted ON sound (upper(note))",
    );
    server.stop("TERM");
    for text in ["first 500", "second 500", "THIRD 250"] {
        spoil(&server.folder.path().join("base"), text);
    }
    let report = failed(tarn("check", server.folder.path()).output());
    assert!(
        ["\"dropped\"", "\"emptied\"", "\"shouted\""].iter().all(|name| report.contains(name)),
        "{report}"
    );

    server.restart();
    server.wire().run("INSERT INTO dropped VALUES ('new'); INSERT INTO emptied VALUES ('new')");
    server.restart();
    server.wire().run("CHECKPOINT; INSERT INTO sound VALUES ('new')");
    assert_eq!(server.wire().run("SELECT count(note) FROM sound"), "501");
    let by_index = "SELECT note FROM sound WHERE upper(note) = 'THIRD 250'";
    assert!(
        refusal(&server, "TABLE dropped").starts_with("XX001 could not read table \"dropped\"")
    );
    assert!(refusal(&server, by_index).starts_with("XX001 could not read index \"shouted\""));

    for sql in ["DROP TABLE dropped", "TRUNCATE emptied", "REINDEX INDEX shouted", "VACUUM"] {
        server.wire().run(sql);
    }
    assert_eq!(server.wire().run(by_index), "third 250");
    assert_eq!(server.wire().run("INSERT INTO emptied VALUES ('again'); TABLE emptied"), "again");
    server.stop("TERM");
    succeeded(tarn("check", server.folder.path()).output());
}

#[test]
fn a_dropped_table_that_a_name_holds_still_counts_as_damaged() {
    let mut server = Server::start();
    server
        .wire()
        .run("CREATE TABLE t AS SELECT 'note ' || n AS note FROM generate_series(1, 500) n");
    server.wire().run("SELECT tarn.create_snapshot('before')");
    server.wire().run("DROP TABLE t");
    server.stop("TERM");
    spoil(&server.folder.path().join("base"), "note 250");
    let report = failed(tarn("check", server.folder.path()).output());
    assert!(report.contains("a dropped table or index"), "{report}");

    server.restart();
    let copies = TempDir::new().unwrap();
    let copy = |name| backup(&server.url(), &copies.path().join(name)).output();
    assert!(failed(copy("refused")).contains("tarn.drop_snapshot()"));
    server.wire().run("SELECT tarn.drop_snapshot('before')");
    succeeded(copy("made"));
    server.stop("TERM");
    succeeded(tarn("check", server.folder.path()).output());
}

#[test]
fn a_damaged_last_commit_is_never_lost_in_silence() {
    let mut server = Server::start();
    let file = |name| server.folder.path().join(name);
    let log = file("log-0000000001");
    let control = file("log-control");
    let base = file("base");
    let mut wire = server.wire();
    wire.run("CREATE TABLE t (note text); INSERT INTO t VALUES ('earlier')");
    wire.run("CHECKPOINT");
    let [unmarked, checkpointed] = [&control, &base].map(|file| fs::read(file).unwrap());
    wire.run("INSERT INTO t VALUES ('the last words')");
    eventually("the idle log is marked", || fs::read(&control).unwrap() != unmarked);
    server.kill();
    fs::write(&base, checkpointed).unwrap();
    spoil(&log, "the last words");
    let error = failed(tarn("check", server.folder.path()).output());
    assert!(error.contains("was synced, but is not whole"), "{error}");

    // As if the crash had come before the mark.
    fs::write(&control, unmarked).unwrap();
    server.restart();
    assert_eq!(server.wire().run("SELECT string_agg(note, ',') FROM t"), "earlier");
    eventually("the log says so", || server.output().contains("discarded the end of"));
    let files = fs::read_dir(server.folder.path()).unwrap().map(|file| file.unwrap().path());
    let kept: Vec<_> = files.filter(|path| path.to_string_lossy().contains("discarded-")).collect();
    assert!(String::from_utf8_lossy(&fs::read(&kept[0]).unwrap()).contains("he last words"));
}
