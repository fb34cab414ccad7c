//! Values that are compressed, and kept apart from their rows.

use std::fs;

use tempfile::TempDir;

use super::backup::backup;
use crate::support::server::{Server, succeeded, tarn};
use crate::support::wire::Wire;

const DIGEST: &str = "SELECT md5(string_agg(body, '' ORDER BY id)) FROM";

/// Makes 20 rows whose bodies have 64 kB, and compress to about half.
fn with_documents() -> (Server, Wire) {
    let server = Server::start();
    let mut wire = server.wire();
    wire.run(
        "CREATE FUNCTION noise(seed integer) RETURNS text LANGUAGE sql
             RETURN (SELECT string_agg(md5(seed || '.' || n), '') FROM generate_series(1, 2000) n);
         CREATE TABLE documents (id integer PRIMARY KEY, reads integer, body text);
         INSERT INTO documents SELECT id, 0, noise(id) FROM generate_series(1, 20) id",
    );
    (server, wire)
}

fn kilobytes(wire: &mut Wire, table: &str) -> u64 {
    wire.run(&format!("SELECT pg_table_size('{table}') / 1000")).parse().unwrap()
}

#[test]
fn storage_decides_what_is_compressed() {
    let (server, mut wire) = with_documents();
    assert!((600..800).contains(&kilobytes(&mut wire, "documents")));
    let expected = wire.run("SELECT md5(string_agg(noise(id), '')) FROM generate_series(1, 20) id");
    for (storage, sizes) in [("plain", 1280..1400), ("external", 1280..1400), ("main", 600..800)] {
        wire.run(&format!(
            "CREATE TABLE {storage}_copy (id integer, body text STORAGE {storage});
             INSERT INTO {storage}_copy SELECT id, body FROM documents"
        ));
        assert!(sizes.contains(&kilobytes(&mut wire, &format!("{storage}_copy"))), "{storage}");
        assert_eq!(wire.run(&format!("{DIGEST} {storage}_copy")), expected);
    }
    let format = fs::read_to_string(server.folder.path().join("format")).unwrap();
    assert!(format.contains("feature wide-values"), "{format}");
}

#[test]
fn an_update_of_another_column_copies_no_value() {
    let (mut server, mut wire) = with_documents();
    let digest = wire.run(&format!("{DIGEST} documents"));
    wire.run("CHECKPOINT");
    let base = server.folder.path().join("base");
    let before = base.metadata().unwrap().len();
    for _ in 0..20 {
        wire.run("UPDATE documents SET reads = reads + 1");
    }
    wire.run("CHECKPOINT");
    assert!(base.metadata().unwrap().len() < before + (4 << 20));
    server.restart();
    assert_eq!(server.wire().run(&format!("{DIGEST} documents")), digest);
}

#[test]
fn a_value_goes_with_the_last_row_that_has_it() {
    let (_server, mut wire) = with_documents();
    wire.run(
        "BEGIN; SAVEPOINT s; UPDATE documents SET body = 'short'; ROLLBACK TO s;
         UPDATE documents SET body = noise(-id) WHERE id <= 10; COMMIT",
    );
    let right = "SELECT count(*) FROM documents WHERE body = noise(CASE WHEN id <= 10 THEN -id ELSE id END)";
    assert_eq!(wire.run(right), "20");
    wire.run(
        "DELETE FROM documents WHERE id <= 5;
         INSERT INTO documents SELECT generate_series(6, 10) ON CONFLICT (id) DO UPDATE SET body = NULL;
         UPDATE documents SET body = 'short' WHERE id <= 15",
    );
    assert!((150..200).contains(&kilobytes(&mut wire, "documents")));
    wire.run("ALTER TABLE documents DROP body; UPDATE documents SET reads = 1");
    assert!(kilobytes(&mut wire, "documents") < 10);
}

#[test]
fn a_writer_that_waited_reads_the_newest_value() {
    let (server, mut wire) = with_documents();
    let mut waiter = server.wire();
    let mut reader = server.wire();
    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    wire.run("BEGIN; UPDATE documents SET body = noise(0) WHERE id = 1");
    waiter.query("UPDATE documents SET reads = 1 WHERE id = 1 RETURNING body = noise(0)");
    wire.run("COMMIT");
    assert_eq!(waiter.answer(), "T, [t], UPDATE 1, ready I");
    assert_eq!(reader.run("SELECT body = noise(1) FROM documents WHERE id = 1 FOR KEY SHARE"), "t");
    let versions = "SELECT count(*) FROM tarn.versions('documents') WHERE data LIKE '(1,%' AND length(data) > 64000";
    assert_eq!(wire.run(versions), "3");
}

#[test]
fn values_survive_a_rewrite_and_are_in_the_past_and_in_backups() {
    let (server, mut wire) = with_documents();
    let digest = wire.run(&format!("{DIGEST} documents"));
    wire.run("SELECT tarn.create_snapshot('first')");
    wire.run("ALTER TABLE documents ALTER reads TYPE bigint; CREATE INDEX ON documents (md5(body)); ANALYZE");
    wire.run("SELECT tarn.create_snapshot('second')");
    wire.run("CREATE TABLE copy AS TABLE documents; DROP TABLE documents");
    wire.run("ALTER DATABASE postgres SET tarn.history_retention = 0");
    wire.run("VACUUM");

    let folder = TempDir::new().unwrap();
    succeeded(backup(&server.url(), folder.path()).output());
    succeeded(tarn("check", folder.path()).output());
    let restored = Server::on(folder);
    for mut wire in [server.wire(), restored.wire()] {
        assert_eq!(wire.run(&format!("{DIGEST} copy")), digest);
        for name in ["first", "second"] {
            assert_eq!(
                wire.run(&format!("{DIGEST} tarn.as_of('documents', 'name:{name}')")),
                digest
            );
        }
    }
}
