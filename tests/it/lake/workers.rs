//! Queries that are spread over `tarn worker` processes.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;

use tempfile::TempDir;

use super::relay::{Relay, Verdict};
use super::s3::S3;
use crate::support::server::{Server, failed, send_signal};
use crate::support::wire::Message;

const SECRET: &str = "between ourselves";
const GROUPED: &str = "SELECT sum(total) FROM (SELECT name, sum(n) AS total FROM t JOIN names ON k = n % 3 GROUP BY 1) it";

struct WorkerProcess {
    process: Child,
    address: String,
    _folder: TempDir,
}

impl WorkerProcess {
    fn start(secret: &str) -> WorkerProcess {
        let mut command = Command::new(crate::support::server::binary());
        let folder = TempDir::new().unwrap();
        command
            .args(["worker", "--port", "0", "--memory", "128MB"])
            .env("TARN_WORKER_SECRET", secret);
        let mut process =
            command.env("TMPDIR", folder.path()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines().map(Result::unwrap);
        let address =
            lines.find_map(|line| Some(line.split_once("--workers ")?.1.to_owned())).unwrap();
        WorkerProcess { process, address, _folder: folder }
    }
}

impl Drop for WorkerProcess {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn serve(workers: &[WorkerProcess]) -> Server {
    let addresses: Vec<_> = workers.iter().map(|worker| worker.address.as_str()).collect();
    Server::with(|command| {
        command.env("TARN_WORKER_SECRET", SECRET).args(["--workers", &addresses.join(",")])
    })
}

fn tables(storage: &str) -> String {
    format!(
        "CREATE TABLE t USING lake WITH (storage = '{storage}', row_group_size = 10000) AS SELECT generate_series(1, 60000) AS n;
         CREATE TABLE names USING lake WITH (storage = '{storage}') AS SELECT k, 'name ' || k AS name FROM generate_series(0, 2) k"
    )
}

#[test]
fn generated_queries_get_the_row_executors_answers() {
    let workers = [SECRET; 2].map(WorkerProcess::start);
    let server = serve(&workers);
    super::batch::compare_generated_queries(&server);
    // Some of the queries fail, but no worker may.
    assert!(!server.output().replace("failed statement", "").contains("failed"));
}

#[test]
fn both_workers_read_s3_at_the_querys_snapshot() {
    let s3 = S3::start();
    let workers = [SECRET; 2].map(WorkerProcess::start);
    let server = serve(&workers);
    let mut reader = server.wire();
    let mut writer = server.wire();
    writer.run(&s3.secret());
    writer.run(&format!("SELECT metastore.add_storage('cloud', 's3://lake'); {}", tables("cloud")));
    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; INSERT INTO t VALUES (5); DELETE FROM t WHERE n = 60000");
    writer.run("INSERT INTO t VALUES (1000)");
    assert_eq!(reader.run(GROUPED), "1799970005");
    assert_eq!(writer.run(GROUPED), "1800031000");

    for (query, sent) in [(GROUPED, 3), ("SELECT n FROM t WHERE n % 10000 = 7", 3)] {
        let plan = writer.query(&format!("EXPLAIN ANALYZE {query}")).answer();
        for WorkerProcess { address, .. } in &workers {
            let (_, work) = plan.split_once(&format!("{address} read 3000")).expect(&plan);
            assert!(work[1..].starts_with(&format!(" rows and sent {sent}")), "{plan}");
        }
    }
    writer.run("COPY (SELECT n, n % 2 AS k FROM t) TO 's3://lake/csv' (FORMAT csv, HEADER, PARTITION_BY k)");
    let of_csv = "SELECT sum(n + k) FROM read_csv('s3://lake/csv')";
    assert_eq!(writer.run(of_csv), "1800061000");
    assert!(writer.query(&format!("EXPLAIN ANALYZE {of_csv}")).answer().contains("Workers"));
    assert_eq!(writer.query("SELECT sum(1 / (n - 7)) FROM t").answer(), "T, ERROR 22012, ready I");
    // Some of the queries fail, but no worker may.
    assert!(!server.output().replace("failed statement", "").contains("failed"));
}

#[test]
fn a_file_on_the_servers_disk_is_read_there() {
    let workers = [SECRET; 2].map(WorkerProcess::start);
    let folder = tempfile::TempDir::new().unwrap();
    let server = serve(&workers);
    let path = folder.path().join("t.parquet");
    let mut wire = server.wire();
    let path = path.display();
    wire.run(&tables("default"));
    wire.run(&format!("COPY t TO '{path}' (FORMAT parquet)"));
    let plan =
        wire.query(&format!("EXPLAIN ANALYZE SELECT sum(n) FROM read_parquet('{path}')")).answer();
    assert!(plan.contains("Accelerate") && !plan.contains("Workers"), "{plan}");
}

#[test]
fn workers_read_exact_numbers_and_arrays_and_leave_users_types_to_the_server() {
    let workers = [SECRET; 2].map(WorkerProcess::start);
    let server = serve(&workers);
    let mut wire = server.wire();
    wire.run(&tables("default"));
    wire.run("CREATE TYPE mood AS ENUM ('ok')");
    wire.run(
        "CREATE TABLE u USING lake AS SELECT n / 4.0 AS x, ARRAY[n] AS a, 'ok'::mood AS m FROM t",
    );
    let exact = "SELECT count(*) FROM u WHERE x * 4 = a[1]";
    assert!(wire.query(&format!("EXPLAIN ANALYZE {exact}")).answer().contains("Workers"));
    assert_eq!(wire.run(exact), "60000");
    assert_eq!(wire.run("SELECT m FROM u WHERE a[1] = 7"), "ok");
    assert!(!server.output().contains("failed"));
}

#[test]
fn a_worker_that_is_lost_never_shortens_an_answer() {
    for signal in ["KILL", "TERM"] {
        let workers = [SECRET; 2].map(WorkerProcess::start);
        let server = serve(&workers);
        let mut wire = server.wire();
        wire.run(&tables("default"));
        wire.run("BEGIN; DECLARE pairs CURSOR FOR SELECT a.n, b.n FROM t a JOIN t b ON a.n % 2 = b.n % 2; FETCH pairs");
        send_signal(&workers[1].process, signal);
        assert_eq!(wire.query("MOVE ALL pairs").answer(), "ERROR 08006, ready E");

        // Before its first row, a query can start again.
        wire.run("ROLLBACK");
        assert_eq!(wire.run(GROUPED), "1800030000");
        assert!(server.output().contains(&format!("worker {} failed", workers[1].address)));
    }
}

#[test]
fn a_worker_serves_only_holders_of_the_secret() {
    let workers = [WorkerProcess::start("another")];
    let server = serve(&workers);
    let mut wire = server.wire();
    wire.run(&tables("default"));
    wire.query(GROUPED);
    let warning = std::iter::repeat_with(|| wire.receive()).find_map(|message| match message {
        Message::Other('N', body) => Some(String::from_utf8(body).unwrap()),
        Message::Ready(_) => panic!("there was no warning"),
        _ => None,
    });
    assert!(
        warning.as_ref().unwrap().contains("failed: the worker has another secret"),
        "{warning:?}"
    );

    let mut unguarded = Command::new(crate::support::server::binary());
    let refusal =
        failed(unguarded.args(["worker", "--port", "0"]).env_remove("TARN_WORKER_SECRET").output());
    assert!(refusal.contains("TARN_WORKER_SECRET is not set"));
}

#[test]
fn plans_travel_under_tls_and_only_to_a_worker_that_has_the_secret() {
    for (secret, is_trusted) in [(SECRET, true), ("another", false)] {
        let mut worker = WorkerProcess::start(secret);
        let (sender, pieces) = mpsc::channel();
        let relay = Relay::start(&worker.address, move |piece| {
            let _ = sender.send(piece.to_vec());
            Verdict::Pass
        });
        worker.address = relay.address.to_string();
        let server = serve(std::slice::from_ref(&worker));
        server.wire().run(&tables("default"));
        assert_eq!(server.wire().run(GROUPED), "1800030000");
        let sent: Vec<u8> = pieces.try_iter().flatten().collect();
        assert_eq!(sent[..2], [0x16, 3], "it should begin with a TLS handshake");
        assert!(!sent.windows(7).any(|text| text == b"parquet" || text == b"HTTP/2."));
        // A hello and an alert take less.
        assert_eq!(sent.len() > 1000, is_trusted, "{} bytes", sent.len());
    }
}
