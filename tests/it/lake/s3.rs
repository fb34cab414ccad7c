//! Storages on a real S3 server.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::relay::{Relay, Verdict};
use super::{ENDLESS, failure};
use crate::support::server::{Server, eventually};

pub struct S3 {
    process: Child,
    /// As `host:port`.
    address: String,
    _folder: TempDir,
}

impl S3 {
    pub fn start() -> S3 {
        let folder = TempDir::new().unwrap();
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/s3-server.sh"));
        let mut process = script.arg(folder.path()).stdout(Stdio::piped()).spawn().unwrap();
        let endpoint = BufReader::new(process.stdout.take().unwrap()).lines().next();
        let address = endpoint.expect("the S3 server should start").unwrap().replace("http://", "");
        S3 { process, address, _folder: folder }
    }

    /// The statement that gives a node the keys.
    pub fn secret(&self) -> String {
        secret(&self.address, "tarn-secret")
    }

    /// Counts the bucket's files, up to a thousand, and its unfinished uploads.
    pub fn counts(&self) -> (usize, usize) {
        let count =
            |query, element| self.request(&format!("GET /lake?{query}")).matches(element).count();
        (count("list-type=2", ".parquet</Key>"), count("uploads", "<UploadId>"))
    }

    fn request(&self, line: &str) -> String {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let mut reply = String::new();
        let request =
            format!("{line} HTTP/1.0\r\nHost: {}\r\nContent-Length: 0\r\n\r\n", self.address);
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut reply).unwrap();
        assert!(reply.starts_with("HTTP/1.0 200"), "{reply}");
        reply
    }
}

impl Drop for S3 {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub fn secret(address: &str, key: &str) -> String {
    format!(
        "SELECT duckdb.create_simple_secret(type => 'S3', key_id => 'tarn', secret => '{key}',
            endpoint => '{address}', use_ssl => 'false')"
    )
}

const STORAGE: &str = "ALTER DATABASE postgres SET tarn.lake_inline_rows = 0; SET tarn.lake_inline_rows = 0;
    SELECT metastore.add_storage('cloud', 's3://lake/some/where/');
    CREATE TABLE t (n bigint, s text) USING lake WITH (storage = 'cloud', compression = 'uncompressed')";

#[test]
fn a_table_on_s3_works_as_one_on_a_disk() {
    let s3 = S3::start();
    let server = Server::with(|command| {
        let endpoint = format!("http://{}", s3.address);
        command
            .env("AWS_ACCESS_KEY_ID", "tarn")
            .env("AWS_SECRET_ACCESS_KEY", "tarn-secret")
            .env("AWS_ENDPOINT_URL", endpoint)
    });
    let mut wire = server.wire();
    wire.run("ALTER DATABASE postgres SET tarn.history_retention = 0");
    wire.run(STORAGE);
    // The first file takes three parts.
    wire.run("INSERT INTO t SELECT n, repeat(md5(n::text), 32) FROM generate_series(1, 20000) n");
    wire.run("BEGIN; INSERT INTO t VALUES (0); ROLLBACK");
    wire.run("DELETE FROM t WHERE n % 2 = 0");
    assert_eq!(wire.run("SELECT sum(n) || ' ' || sum(length(s)) FROM t"), "100000000 10240000");
    assert_eq!(s3.counts(), (2, 0));
    assert_eq!(wire.run("SELECT count(*) FROM metastore.check()"), "0");

    wire.run("CREATE TABLE parts USING lake WITH (storage = 'cloud', partition_by = 'k') AS SELECT 'a b/é%+' AS k, 7 AS n");
    let folder = wire.run("SELECT path FROM axe_catalog.pga_table WHERE table_name = 'parts'");
    assert_eq!(wire.run(&format!("SELECT k FROM read_parquet('{folder}')")), "a b/é%+");
    let inbox = folder.strip_prefix("s3://lake/some/where/").unwrap();
    wire.run(&format!("SELECT metastore.add_folder('inbox', 'cloud', '{inbox}')"));
    assert_eq!(wire.run("SELECT metastore.add_files('parts', 'inbox/')"), "1");
    assert_eq!(
        wire.query("SELECT metastore.add_files('parts', 'inbox/../')").answer(),
        "T, ERROR 42501, ready I"
    );

    let copy = TempDir::new().unwrap();
    crate::support::server::succeeded(
        crate::storage::backup::backup(&server.url(), copy.path()).output(),
    );
    wire.run("DROP TABLE t, parts");
    wire.run("SELECT metastore.expire_history(now())");
    assert_eq!(wire.run("SELECT metastore.delete_expired_files()"), "4");
    assert_eq!(s3.counts(), (0, 0));
    assert_eq!(Server::on(copy).wire().run("SELECT count(*) FROM t"), "10000");
}

#[test]
fn a_load_that_is_cancelled_or_killed_leaves_no_upload() {
    let s3 = S3::start();
    let mut server = Server::start();
    let mut wire = server.wire();
    wire.run(&s3.secret());
    wire.run(STORAGE);
    for is_killed in [false, true] {
        wire.query(&format!("INSERT INTO t {ENDLESS}"));
        eventually("the upload begins", || s3.counts() == (0, 1));
        if is_killed {
            server.restart();
        } else {
            server.wire().run(&format!("SELECT pg_cancel_backend({})", wire.pid()));
            assert_eq!(wire.answer(), "ERROR 57014, ready I");
        }
        eventually("the upload is aborted", || s3.counts() == (0, 0));
    }
}

#[test]
fn only_the_keys_that_are_given_are_used_and_none_is_shown() {
    let s3 = S3::start();
    let server = Server::with(|command| {
        command
            .env("AWS_ENDPOINT_URL", format!("http://{}", s3.address))
            .args(["--slow-statement", "0s"])
    });
    let mut client = server.client();
    assert_eq!(failure(&mut client, STORAGE).0, "28000");
    client.batch_execute(&secret(&s3.address, "not-the-key")).unwrap();
    let (_, message) = failure(&mut client, STORAGE);
    assert!(
        message.contains("s3://lake/some/where") && message.contains("SignatureDoesNotMatch"),
        "{message}"
    );
    client.batch_execute(&s3.secret()).unwrap();
    for bad in ["s3://", "s3://a b", "s3://lake/../x"] {
        assert_eq!(
            failure(&mut client, &format!("SELECT metastore.add_storage('x', '{bad}')")).0,
            "42602"
        );
    }
    client.batch_execute(STORAGE).unwrap();
    let shown =
        server.wire().run("SELECT string_agg(it::text, '') FROM duckdb.show_simple_secret() it");
    assert_eq!(shown, format!("(simple_s3_secret,\"\",config,,http://{})", s3.address));
    client.batch_execute("SELECT duckdb.drop_simple_secret('simple_s3_secret')").unwrap();
    assert_eq!(failure(&mut client, "INSERT INTO t VALUES (1)").0, "28000");
    assert!(
        server.output().contains("create_simple_secret")
            && !server.output().contains("tarn-secret")
    );
}

#[test]
fn requests_are_tried_again_and_listings_are_paged() {
    let s3 = S3::start();
    let server = Server::start();
    let mut count = 0;
    let relay = Relay::start(&s3.address, move |request| {
        count += usize::from(
            [&b"GET "[..], b"PUT ", b"HEAD ", b"DELETE "]
                .iter()
                .any(|method| request.starts_with(method)),
        );
        match count {
            3 | 7 => {
                count += 1;
                Verdict::Answer(
                    b"HTTP/1.1 503 Slow Down\r\nContent-Length: 0\r\nConnection: close\r\n\r\n",
                )
            }
            5 | 9 => {
                count += 1;
                Verdict::LoseReply
            }
            _ => Verdict::Pass,
        }
    });
    let mut wire = server.wire();
    wire.run(&secret(&relay.address.to_string(), "tarn-secret"));
    wire.run(STORAGE);
    wire.run("INSERT INTO t VALUES (7)");
    // A page has a thousand names, and these come first.
    (0..1000).for_each(|n| _ = s3.request(&format!("PUT /lake/some/where/{n}.txt")));
    assert_eq!(wire.run("SELECT sum(n) FROM read_parquet('s3://lake/some/')"), "7");
    assert!(server.output().contains("503 Service Unavailable"));
}
