//! Files that go missing, get damaged, are left over or are copied.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::symlink;

use tempfile::TempDir;

use super::{failure, files_in};
use crate::storage::backup::backup;
use crate::support::server::{Server, failed, succeeded, tarn};

/// A server with the storage `disk`, and in it the table `t` of one file.
fn start() -> (Server, TempDir) {
    let server = Server::start();
    let disk = TempDir::new().unwrap();
    server.wire().run(&format!(
        "SELECT metastore.add_storage('disk', 'file://{}');
         CREATE TABLE t USING lake WITH (storage = 'disk', compression = uncompressed)
         AS SELECT n FROM generate_series(1, 50000) n",
        disk.path().display()
    ));
    (server, disk)
}

#[test]
fn a_missing_or_damaged_file_is_named_and_can_be_dropped() {
    let (mut server, disk) = start();
    let file = files_in(disk.path()).remove(0);
    let mut client = server.client();
    let name = file.to_str().unwrap();
    let mut bytes = fs::read(&file).unwrap();
    let mut expect = |code: &str, problem: &str| {
        let (found, message) = failure(&mut client, "SELECT sum(n) FROM t");
        assert!(found == code && message.contains(name), "{found} {message}");
        let report =
            server.wire().run("SELECT problem || table_name || path FROM metastore.check()");
        assert_eq!(report, format!("{problem}t{name}"));
    };
    // Parquet alone would take this for another number.
    bytes[1000] ^= 1;
    fs::write(&file, &bytes).unwrap();
    expect("XX001", "damaged");
    fs::write(&file, &bytes[..1000]).unwrap();
    expect("XX001", "damaged");
    fs::remove_file(&file).unwrap();
    expect("58P01", "missing");
    assert_eq!(failure(&mut client, "SELECT count(*) FROM t").0, "58P01");

    assert!(server.stop("TERM").success());
    assert!(failed(tarn("check", server.folder.path()).output()).contains(name));
    server.restart();
    for sql in [
        "DROP TABLE t",
        "ALTER DATABASE postgres SET tarn.history_retention = 0",
        "SELECT metastore.expire_history(now())",
    ] {
        server.wire().run(sql);
    }
    assert_eq!(server.wire().run("SELECT metastore.delete_expired_files()"), "1");
}

#[test]
fn a_strangers_file_is_reported_and_kept() {
    let (server, disk) = start();
    let stray = files_in(disk.path())[0].with_file_name("stray.parquet");
    fs::write(&stray, "mine").unwrap();
    server.wire().run("SELECT metastore.cleanup(), metastore.delete_expired_files()");
    let report = server.wire().run("SELECT problem || path FROM metastore.check()");
    assert_eq!(report, format!("orphaned{}", stray.display()));
}

#[test]
fn a_link_does_not_lead_out_of_a_shared_folder() {
    let (server, disk) = start();
    let outside = TempDir::new().unwrap();
    let inbox = disk.path().join("inbox");
    let secret = outside.path().join("secret.parquet");
    fs::create_dir(&inbox).unwrap();
    symlink(&secret, inbox.join("link.parquet")).unwrap();
    symlink(outside.path(), disk.path().join("away")).unwrap();
    server.wire().run(&format!("COPY t TO '{}' (FORMAT parquet)", secret.display()));
    server.wire().run("SELECT metastore.add_folder('inbox', 'disk', 'inbox')");
    for call in [
        "add_files('t', 'inbox/link.parquet')",
        "add_files('t', 'inbox/')",
        "add_folder('a', 'disk', 'away')",
    ] {
        assert_eq!(
            failure(&mut server.client(), &format!("SELECT metastore.{call}")).0,
            "42501",
            "{call}"
        );
    }
}

#[test]
fn a_backup_has_its_own_files() {
    let (server, disk) = start();
    let copy = TempDir::new().unwrap();
    server.wire().run("SET tarn.lake_inline_rows = 0; DELETE FROM t WHERE n > 10; CREATE TABLE u USING lake AS SELECT 7 AS n");
    let mut open = server.wire();
    open.run("BEGIN; INSERT INTO t VALUES (100)");
    succeeded(backup(&server.url(), copy.path()).output());
    let originals = files_in(disk.path());

    let copy = Server::on(copy);
    assert_eq!(copy.wire().run("SELECT sum(n) FROM (TABLE t UNION ALL TABLE u) both_tables"), "62");
    for sql in [
        "INSERT INTO t VALUES (5); DROP TABLE t",
        "ALTER DATABASE postgres SET tarn.history_retention = 0",
        "SELECT metastore.expire_history(now())",
        "SELECT metastore.delete_expired_files(), metastore.cleanup()",
    ] {
        copy.wire().run(sql);
    }
    assert_eq!(files_in(&copy.folder.path().join("lake")).len(), 1);
    assert_eq!(files_in(disk.path()), originals);
    assert_eq!(open.run("COMMIT; SELECT sum(n) FROM t"), "155");
}

#[test]
fn a_dropped_database_takes_its_files() {
    let server = Server::start();
    server.wire().run("CREATE DATABASE other");
    let mut other =
        crate::support::wire::Wire::connect(server.address, "postgres", "other").unwrap();
    other.run("SET tarn.lake_inline_rows = 0; CREATE TABLE t USING lake AS SELECT 1 AS n");
    assert_eq!(files_in(&server.folder.path().join("lake")).len(), 1);
    server.wire().run("DROP DATABASE other WITH (FORCE)");
    crate::support::server::eventually("the files are gone", || {
        server.wire().run("SELECT metastore.cleanup()");
        files_in(&server.folder.path().join("lake")).is_empty()
    });
}

#[test]
fn a_load_of_many_partitions_stays_within_its_memory() {
    let server = Server::start();
    server.wire().run(
        "CREATE TABLE t USING lake WITH (partition_by = 'part')
         AS SELECT n % 40 AS part, repeat('x', 4000) || n AS note FROM generate_series(1, 20000) n",
    );
    assert_eq!(server.wire().run("SELECT count(DISTINCT note) FROM t WHERE part = 7"), "500");
    assert!(files_in(&server.folder.path().join("lake")).len() > 40);
}

#[test]
fn parquet_goes_through_the_client() {
    let (server, _disk) = start();
    let mut client = server.client();
    let mut bytes = Vec::new();
    client.copy_out("COPY t TO STDOUT (FORMAT parquet)").unwrap().read_to_end(&mut bytes).unwrap();
    let mut writer = client.copy_in("COPY t FROM STDIN (FORMAT parquet)").unwrap();
    writer.write_all(&bytes).unwrap();
    assert_eq!(writer.finish().unwrap(), 50_000);
    assert_eq!(server.wire().run("SELECT count(*) - count(DISTINCT n) FROM t"), "50000");
}
