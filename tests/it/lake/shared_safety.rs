//! What a shared lake keeps safe: named snapshots, names, and the way to its catalog server.

use std::net::TcpListener;
use std::sync::mpsc;

use super::relay::{Relay, Verdict};
use super::shared::{SharedLake, code};
use crate::support::peer::{Postgres, psql};
use crate::support::server::{Server, eventually};
use crate::support::wire::Wire;

#[test]
fn a_name_holds_its_files_while_its_node_is_stopped() {
    for signal in ["KILL", "TERM"] {
        let mut shared = SharedLake::with_lease("2s");
        let [mut a, mut b] = shared.wires();
        a.run("INSERT INTO t VALUES (1), (2), (3)");
        a.run("DELETE FROM t WHERE n = 1");
        b.run("SELECT tarn.create_snapshot('kept')");
        shared.nodes[1].stop(signal);
        a.run("INSERT INTO t VALUES (4)");
        a.run("TRUNCATE t");
        a.run("SELECT metastore.expire_history(now())");
        // The file that is younger than the name can go.
        eventually("the lease runs out", || {
            a.run("SELECT metastore.delete_expired_files()") == "1"
        });
        assert_eq!(shared.files(), 2);

        shared.nodes[1].restart();
        let mut b = shared.nodes[1].wire();
        assert_eq!(b.run("SELECT sum(n) FROM tarn.as_of('t', 'name:kept')"), "5");
        b.run("BEGIN; SELECT tarn.create_snapshot('never', 'name:kept'); ROLLBACK");
        b.run("SELECT tarn.drop_snapshot('kept')");
        shared.nodes[1].stop("TERM");
        eventually("the files go", || a.run("SELECT metastore.delete_expired_files()") == "2");
    }
}

#[test]
fn a_dropped_database_gives_up_what_its_names_held() {
    let mut shared = SharedLake::start();
    for is_interrupted in [false, true] {
        shared.nodes[1].wire().run("CREATE DATABASE other");
        let mut other = Wire::connect(shared.nodes[1].address, "postgres", "other").unwrap();
        let host = shared.postgres.host();
        other.run(&format!("SELECT metastore.define_catalog_connection('{host}', '', '', '', '')"));
        other.run("SELECT tarn.create_snapshot('kept')");
        let held = "SELECT count(*) FROM tarn_lease WHERE id LIKE 'name/%'";
        assert_eq!(shared.on_server(held), "1");
        if is_interrupted {
            shared.postgres.halt();
        }
        shared.nodes[1].wire().run("DROP DATABASE other WITH (FORCE)");
        if is_interrupted {
            shared.nodes[1].stop("KILL");
            shared.nodes[1].restart();
            shared.postgres.resume();
        }
        eventually("the lease is given up", || shared.on_server(held) == "0");
    }
}

#[test]
fn a_delete_file_names_the_snapshot_that_its_commit_got_in_the_end() {
    let shared = SharedLake::start();
    let [mut a, mut b] = shared.wires();
    a.run("INSERT INTO t VALUES (1), (2), (3)");
    a.run("DELETE FROM t WHERE n = 2");
    b.run("BEGIN; DELETE FROM t WHERE n = 1");
    a.run("INSERT INTO t VALUES (4)");
    b.run("COMMIT");
    let path =
        shared.on_server("SELECT t.path || d.path FROM ducklake_delete_file d, ducklake_table t");
    let rows = format!(
        "SELECT string_agg(pos || ':' || _ducklake_internal_snapshot_id, ' ') FROM read_parquet('{path}')"
    );
    assert_eq!((a.run(&rows), shared.files()), ("0:6 1:4".into(), 4));
}

#[test]
fn two_nodes_cannot_make_names_that_differ_only_in_case() {
    let shared = SharedLake::start();
    let [mut a, mut b] = shared.wires();
    b.run(r#"BEGIN; CREATE TABLE "New" (n integer) USING lake"#);
    a.run("CREATE TABLE new (n integer) USING lake");
    assert_eq!(code(&mut b, "COMMIT"), "42P07");

    // A row table hides the lake's from this node.
    b.run("CREATE TABLE mine (n integer)");
    a.run("CREATE TABLE mine (n integer) USING lake");
    assert_eq!(code(&mut b, r#"CREATE TABLE "Mine" (n integer) USING lake"#), "42P07");
}

fn connect(host: &str, port: u16, settings: &str) -> String {
    format!(
        "SELECT metastore.define_catalog_connection('{host}', '{port}', '', '', 'hush'{settings})"
    )
}

#[test]
fn a_catalog_server_beyond_loopback_is_told_nothing_without_tls() {
    let postgres = Postgres::start();
    let server = Server::start();
    let (sender, pieces) = mpsc::channel();
    let relay = Relay::start(&format!("{}/.s.PGSQL.5432", postgres.host()), move |piece| {
        let _ = sender.send(piece.len());
        Verdict::Pass
    });
    let mut wire = server.wire();
    let port = relay.address.port();
    // This address leads to the relay, but is not known to be loopback.
    for (host, settings) in [("0.0.0.0", ""), ("127.0.0.1", ", sslmode => 'require'")] {
        assert_eq!(code(&mut wire, &connect(host, port, settings)), "08006");
        assert_eq!(pieces.try_iter().sum::<usize>(), 8, "only the request for TLS");
    }
    assert_eq!(code(&mut wire, &connect("127.0.0.1", port, ", 'always'")), "22023");
    wire.run(&connect("127.0.0.1", port, ""));
    wire.run(&connect("0.0.0.0", port, ", 'disable'"));
}

#[test]
fn a_catalog_servers_certificate_is_verified_as_sslmode_says() {
    let postgres = Postgres::start();
    let mut server = Server::start();
    let [own, other] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap());
    let root = postgres.add_file("own.crt", &own.cert.pem());
    let stranger = postgres.add_file("other.crt", &other.cert.pem());
    let key = postgres.add_file("own.key", &own.signing_key.serialize_pem());
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    postgres.halt();
    postgres.resume_with(&format!(
        "-h 127.0.0.1 -p {port} -l -c ssl_cert_file={root} -c ssl_key_file={key}"
    ));
    for (host, mode, root, expected) in [
        ("localhost", "verify-full", &*stranger, "08006"),
        ("127.0.0.1", "verify-full", &root, "08006"),
        ("127.0.0.1", "verify-ca", &root, "ok"),
        ("127.0.0.1", "", "", "ok"),
        ("localhost", "verify-full", &root, "ok"),
    ] {
        let sql = connect(host, port, &format!(", '{mode}', '{root}'"));
        assert_eq!(code(&mut server.wire(), &sql), expected, "{sql}");
    }
    server.restart();
    server.wire().run("SELECT metastore.init()");
    let encrypted = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
        WHERE application_name = 'tarn'";
    assert_eq!(
        psql(&format!("postgresql://postgres@127.0.0.1:{port}/postgres"), &[encrypted]),
        "t\n"
    );
}
