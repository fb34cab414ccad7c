//! S3 servers that fail, or that differ from the usual one.

use std::collections::BTreeSet;
use std::sync::mpsc;

use super::failure;
use super::mock_s3::{Fault, MockS3};
use super::s3::secret;
use crate::support::server::{Server, WAIT_MAX, eventually};

const BUSY: Fault = Fault::Answer(503, "<Error><Code>SlowDown</Code></Error>");
const LARGE: &str = "INSERT INTO t SELECT n, 'InternalError SlowDown', repeat(md5(n::text), 320)
    FROM generate_series(1, 2000) n";

/// A server with the empty table `t`.
fn start() -> (MockS3, Server) {
    let s3 = MockS3::start();
    let server = Server::with_memory("1GB");
    let mut wire = server.wire();
    wire.run("ALTER DATABASE postgres SET tarn.history_retention = 0");
    wire.run("ALTER DATABASE postgres SET tarn.lake_inline_rows = 0");
    wire.run(&secret(&s3.address.to_string(), "any"));
    wire.run(
        "SELECT metastore.add_storage('cloud', 's3://lake/tarn');
         CREATE TABLE t (n integer, kind text, note text) USING lake
             WITH (storage = 'cloud', partition_by = 'kind', compression = 'uncompressed')",
    );
    (s3, server)
}

#[test]
fn parts_are_equal_and_only_a_real_error_fails_an_upload() {
    let (s3, server) = start();
    let mut faults =
        vec![Fault::Cut(0), Fault::Answer(200, "<Error><Code>InternalError</Code></Error>")];
    s3.inject(move |request| {
        faults.pop_if(|_| request.method == "POST" && request.query.contains_key("uploadId"))
    });
    server.wire().run(LARGE);
    assert_eq!(s3.state().part_sizes[..2], [8 << 20; 2]);
    assert_eq!(s3.state().part_sizes.len(), 3);

    // A read that keeps breaking off goes on for as long as it gets further.
    s3.inject(|request| (request.method == "GET").then_some(Fault::Cut(1 << 20)));
    assert_eq!(server.wire().run("SELECT sum(length(note)) FROM t"), "20480000");
}

#[test]
fn a_busy_server_is_asked_for_a_time_and_not_a_number_of_times() {
    let (s3, server) = start();
    let mut refusals = 0..11;
    s3.inject(move |_| refusals.next().map(|_| BUSY));
    assert_eq!(server.wire().run("INSERT INTO t VALUES (7); SELECT n FROM t"), "7");
}

#[test]
fn removals_and_listings_are_tried_again_too() {
    let (s3, server) = start();
    let mut seen = BTreeSet::new();
    s3.inject(move |request| {
        seen.insert((request.method.clone(), request.key.clone(), request.query.clone()))
            .then_some(BUSY)
    });
    let mut wire = server.wire();
    wire.run("BEGIN; INSERT INTO t VALUES (1); ROLLBACK");
    wire.run("INSERT INTO t VALUES (2); SELECT metastore.cleanup()");
    assert_eq!(wire.run("SELECT count(*) FROM metastore.check()"), "0");
    wire.run("DROP TABLE t");
    wire.run("SELECT metastore.expire_history(now())");
    assert_eq!(wire.run("SELECT metastore.delete_expired_files()"), "1");
    assert!(s3.state().objects.is_empty());
}

#[test]
fn a_statement_that_waits_for_s3_can_be_cancelled() {
    let (s3, server) = start();
    let mut wire = server.wire();
    wire.run("INSERT INTO t VALUES (1)");
    for sql in [
        "DELETE FROM t",
        "SELECT count(*) FROM tarn.backup()",
        "SELECT count(*) FROM read_parquet('s3://lake/tarn')",
        "SELECT metastore.add_storage('other', 's3://lake/other')",
        "INSERT INTO t VALUES (2)",
    ] {
        let (sender, asked) = mpsc::channel();
        s3.inject(move |_| Some(BUSY).inspect(|_| _ = sender.send(())));
        wire.query(sql);
        asked.recv_timeout(WAIT_MAX).unwrap();
        server.wire().run(&format!("SELECT pg_cancel_backend({})", wire.pid()));
        assert!(wire.answer().ends_with("ERROR 57014, ready I"), "{sql}");
    }
    // The rollback has not waited for the file to be removed, either.
    let open = "SELECT count(*) FROM axe_catalog.pga_transaction_log";
    assert_eq!(wire.run(open), "1");
    s3.inject(|_| None);
    eventually("the intent is closed", || {
        wire.run("SELECT metastore.cleanup()");
        wire.run(open) == "0"
    });
    assert!(!server.output().contains("clean-up failed"));
}

#[test]
fn a_folder_may_have_markers_and_keys_of_any_form() {
    let (s3, server) = start();
    server.wire().run("INSERT INTO t VALUES (1)");
    let file = s3.state().objects.values().next().unwrap().clone();
    for marker in ["in/", "in/day1.parquet/", "in/day2.parquet", "in//", "in/../x.parquet"] {
        s3.state().objects.insert(marker.into(), Vec::new());
    }
    for key in ["day1.parquet/0", "day2.parquet/0", "/a//b", "c +%\u{1}?#é"] {
        s3.state().objects.insert(format!("in/{key}.parquet"), file.clone());
    }
    for (path, rows) in
        [("in", "4"), ("in/day1.parquet", "1"), ("in/day2.parquet", "1"), ("in//a//b.parquet", "1")]
    {
        let count = format!("SELECT sum(n) FROM read_parquet('s3://lake/{path}')");
        assert_eq!(server.wire().run(&count), rows, "{path}");
    }
}

#[test]
fn a_refused_head_is_not_taken_for_an_empty_folder() {
    let (s3, server) = start();
    let read = "SELECT * FROM read_parquet('s3://lake/day.parquet')";
    assert_eq!(failure(&mut server.client(), read).0, "58P01");
    for (status, expected) in [(403, "42501"), (501, "58030")] {
        s3.inject(move |request| (request.method == "HEAD").then_some(Fault::Answer(status, "")));
        let (code, message) = failure(&mut server.client(), read);
        assert!(code == expected && message.contains(&status.to_string()), "{code} {message}");
    }
}
