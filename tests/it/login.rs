//! Who gets in: passwords, TLS and the folder's permissions.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::TempDir;

use crate::peer::{psql, tool};
use crate::server::{Server, eventually, failed, outcome, succeeded, tarn};
use crate::wire::{Message, PROTOCOL_3_0, Wire};

#[test]
fn a_role_with_a_password_always_needs_it() {
    let mut server = Server::with(|tarn| tarn.env("TARN_PASSWORD", "first"));
    let mut admin = server.client_as("postgres:first").unwrap();
    let roles = "CREATE USER ann PASSWORD 'I\u{ad}X'; CREATE USER bob; CREATE ROLE crew PASSWORD 'oar';
         CREATE USER late PASSWORD 'oar' VALID UNTIL '2020-01-01'; CREATE USER busy CONNECTION LIMIT 0;
         ALTER ROLE postgres PASSWORD 'second'; BEGIN; ALTER ROLE bob PASSWORD 'never'; ROLLBACK";
    roles.split_inclusive("'second';").for_each(|sql| admin.batch_execute(sql).unwrap());

    // TARN_PASSWORD is only for a new folder.
    server.restart();
    for (user, expected) in [
        ("postgres:second", "ok"),
        ("postgres:first", "28P01"),
        ("ann:IX", "ok"),
        ("ann:ix", "28P01"),
        ("bob", "ok"),
        ("crew:oar", "28000"),
        ("late:oar", "28P01"),
        ("busy", "53300"),
        ("nobody", "28000"),
    ] {
        assert_eq!(outcome(server.client_as(user)), expected, "{user}");
    }
    assert_eq!(
        Wire::connect(server.address, "postgres", "postgres").err().unwrap(),
        "the server wants a password"
    );

    let folder = TempDir::new().unwrap();
    let mut backup = std::process::Command::new(env!("CARGO_BIN_EXE_tarn"));
    backup.args(["backup", "--from", &server.url()]).arg(folder.path());
    assert!(
        failed(backup.env("PGPASSWORD", "first").output())
            .contains("password authentication failed")
    );
    succeeded(backup.env("PGPASSWORD", "second").output());
    assert_eq!(outcome(Server::on(folder).client_as("ann:IX")), "ok");
}

#[test]
fn a_password_reaches_no_log_view_or_file() {
    const SECRET: &str = "correct-horse";
    let mut server = Server::with(|tarn| tarn.args(["--slow-statement", "0s"]));
    let (mut admin, mut watcher) = (server.client(), server.wire());
    for sql in [
        "CREATE USER ann PASSWORD '?'",
        "ALTER ROLE ann ENCRYPTED PASSWORD $x$?$x$",
        "ALTER ROLE missing PASSWORD /* new */ E'?'",
        "ALTER ROLE ann PASSWORD '?' and then nonsense",
    ] {
        let _ = admin.batch_execute(&sql.replace('?', SECRET));
        let activity = watcher.run("SELECT string_agg(query, ' ') FROM pg_stat_activity");
        assert!(activity.contains("PASSWORD") && !activity.contains(SECRET), "{activity}");
    }
    assert_eq!(outcome(server.client_as(&format!("ann:{SECRET}-battery"))), "28P01");
    let mut ann = server.client_as(&format!("ann:{SECRET}")).unwrap();
    assert_eq!(outcome(ann.batch_execute("TABLE pg_authid")), "42501");
    assert_eq!(watcher.run("SELECT rolpassword FROM pg_roles WHERE rolname = 'ann'"), "********");

    eventually("the refusal is logged", || server.output().contains("28P01"));
    assert!(server.output().contains("PASSWORD") && !server.output().contains(SECRET));
    server.kill();
    let search =
        std::process::Command::new("grep").args(["-r", SECRET]).arg(server.folder.path()).output();
    assert_eq!(search.unwrap().status.code(), Some(1));
}

#[test]
fn the_data_folder_is_private() {
    let parent = TempDir::new().unwrap();
    let (made, given) = (parent.path().join("made"), parent.path().join("given"));
    std::fs::create_dir(&given).unwrap();
    for folder in [made, given] {
        succeeded(tarn("sql", &folder).args(["-c", "SELECT"]).output());
        assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    }
}

/// Returns the paths of a new certificate for `localhost`, and of its key.
fn certify(folder: &Path, name: &str) -> [String; 2] {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    [("crt", made.cert.pem()), ("key", made.signing_key.serialize_pem())].map(|(extension, pem)| {
        let path = folder.join(name).with_extension(extension);
        std::fs::write(&path, pem).unwrap();
        path.display().to_string()
    })
}

#[test]
fn psql_verifies_the_certificate_and_logs_in_over_tls() {
    let files = TempDir::new().unwrap();
    let ([certificate, key], [other, other_key]) =
        (certify(files.path(), "own"), certify(files.path(), "other"));
    let server = Server::with(|tarn| {
        tarn.args(["--tls-cert", &certificate, "--tls-key", &key]).env("TARN_PASSWORD", "oar")
    });
    let trusting = |root: &str| {
        let port = server.address.port();
        format!(
            "host=localhost hostaddr=127.0.0.1 port={port} user=postgres password=oar sslmode=verify-full sslrootcert={root}"
        )
    };
    let long = format!("SELECT repeat('{}', 100)", "x".repeat(50_000));
    assert_eq!(psql(&trusting(&certificate), &[&long]).len(), 5_000_001);
    let refused = tool("psql").args([&trusting(&other), "-c", ""]).output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("certificate verify failed"));

    // Plain text behind the request could be anybody's.
    let mut wire = Wire::open(server.address);
    wire.bytes(b"\0\0\0\x08\x04\xd2\x16\x2fsmuggled");
    assert_eq!(wire.answer(), "FATAL 08P01, closed");

    for (certificate, key, cause) in
        [(&certificate, &other_key, "with its key"), (&certificate, &certificate, "private key")]
    {
        let mut serve = tarn("serve", &files.path().join("data"));
        assert!(
            failed(serve.args(["--tls-cert", certificate, "--tls-key", key]).output())
                .contains(cause)
        );
    }
}

#[test]
fn a_client_that_does_not_finish_logging_in_is_closed() {
    let server =
        Server::with(|tarn| tarn.args(["--login-timeout", "1s"]).env("TARN_PASSWORD", "oar"));
    let (mut silent, mut halfway) = (Wire::open(server.address), Wire::open(server.address));
    halfway.packet(PROTOCOL_3_0, b"user\0postgres\0\0");
    assert!(matches!(halfway.receive(), Message::Other('R', _)));
    assert!(silent.answer().ends_with("closed") && halfway.answer().ends_with("closed"));
}
