//! Who gets in: passwords, TLS and the folder's permissions.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::storage::backup::backup;
use crate::support::peer::{NOBODY, ROOT, psql, tool};
use crate::support::server::{Server, eventually, failed, outcome, succeeded, tarn};
use crate::support::wire::{Message, PROTOCOL_3_0, Wire};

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
    let mut backup = Command::new(crate::support::server::binary());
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
    let mut admin = server.client();
    let mut watcher = server.wire();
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
    let search = Command::new("grep").args(["-r", SECRET]).arg(server.folder.path()).output();
    assert_eq!(search.unwrap().status.code(), Some(1));
}

#[test]
fn the_data_folder_is_private() {
    let parent = TempDir::new().unwrap();
    let (made, given) = (parent.path().join("made"), parent.path().join("given"));
    fs::create_dir(&given).unwrap();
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
        fs::write(&path, pem).unwrap();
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
    let listening = ["LISTEN a", &long, "NOTIFY a, 'b'"];
    assert!(psql(&trusting(&certificate), &listening).contains("\"a\" with payload \"b\""));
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
    let mut silent = Wire::open(server.address);
    let mut halfway = Wire::open(server.address);
    halfway.packet(PROTOCOL_3_0, b"user\0postgres\0\0");
    assert!(matches!(halfway.receive(), Message::Other('R', _)));
    assert!(silent.answer().ends_with("closed") && halfway.answer().ends_with("closed"));
}

/// A short path, in which every system user can reach a socket.
fn socket_folder() -> TempDir {
    let folder = TempDir::new_in("/tmp").unwrap();
    fs::set_permissions(folder.path(), Permissions::from_mode(0o755)).unwrap();
    folder
}

#[test]
fn a_role_without_a_password_admits_no_other_system_user() {
    let sockets = socket_folder();
    let server = Server::with(|tarn| tarn.arg("--socket-dir").arg(sockets.path()));
    server.wire().run("CREATE USER ann PASSWORD 'oar'");
    for host in ["127.0.0.1", sockets.path().to_str().unwrap()] {
        let url = |user| {
            format!("host={host} port={} dbname=postgres user={user}", server.address.port())
        };
        assert_eq!(psql(&url("postgres"), &["SELECT current_user"]), "postgres\n");
        // Only root can act as somebody else.
        if sockets.path().metadata().unwrap().uid() == ROOT {
            let stranger = |user| tool("psql").uid(NOBODY).args(["-Xwc", "", &url(user)]).output();
            succeeded(stranger("ann password=oar"));
            let refusal = String::from_utf8(stranger("postgres").unwrap().stderr).unwrap();
            assert!(refusal.contains("peer authentication failed"), "{refusal}");
            assert!(refusal.contains("HINT"), "{refusal}");
        } else {
            crate::support::server::skip("only root can connect as another system user");
        }
    }
}

#[test]
fn no_trouble_with_the_unix_socket_keeps_the_server_down() {
    let sockets = socket_folder();
    let mut killed = Server::with(|tarn| tarn.arg("--socket-dir").arg(sockets.path()));
    killed.kill();
    let port = killed.address.port();
    let file = sockets.path().join(format!(".s.PGSQL.{port}"));
    assert!(file.exists());
    let mut listener = tarn_server::Listener::bind(killed.address).unwrap();
    assert_eq!(listener.add_unix_socket(sockets.path()).unwrap(), file);
    // Now it is in use.
    assert!(listener.add_unix_socket(sockets.path()).is_err() && file.exists());
    drop(listener);
    assert!(!file.exists());

    let too_long = sockets.path().join("x".repeat(200));
    fs::create_dir(&too_long).unwrap();
    let server = Server::with(|tarn| tarn.arg("--socket-dir").arg(&too_long));
    assert_eq!(server.wire().run("SELECT 1"), "1");
    eventually("it says why", || server.output().contains("could not make a Unix socket"));
}

#[test]
fn a_password_is_prepared_as_libpq_prepares_it() {
    let server = Server::start();
    let mut admin = server.wire();
    admin.run("CREATE USER ann REPLICATION");
    let url = |password| {
        format!(
            "host=127.0.0.1 port={} dbname=postgres user=ann password={password}",
            server.address.port()
        )
    };
    // Unassigned, prohibited until normalized, of mixed direction once normalized, and plain NFKC.
    for password in ["pass🈚", "a\u{340}", "\u{2135}x", "\u{ad}", "\u{2168}"] {
        admin.run(&format!("ALTER ROLE ann PASSWORD '{password}'"));
        assert_eq!(psql(&url(password), &["SELECT 1"]), "1\n");
        succeeded(backup(&url(password), TempDir::new().unwrap().path()).output());
    }
}

#[test]
fn a_verifier_of_the_empty_password_clears_the_password() {
    let server = Server::start();
    let mut admin = server.wire();
    let verifier = |iterations: u32| {
        format!(
            "SCRAM-SHA-256${iterations}:c2FsdA==$gOR8ITQiQavovddpDWFicYbT8HuMqxCqMWKkYrmlCss=:2mBHamxOR7NrafgH3Odxr7l9YY+xQ8kaZ1ovXwACIhg="
        )
    };
    admin.run("CREATE USER ann PASSWORD 'oar'");
    admin.run(&format!("ALTER ROLE ann PASSWORD '{}'", verifier(16)));
    assert_eq!(admin.run("SELECT rolpassword IS NULL FROM pg_authid WHERE rolname = 'ann'"), "t");

    admin.run("SET statement_timeout = '100ms'");
    let endless = format!("ALTER ROLE ann PASSWORD '{}'", verifier(u32::MAX));
    assert_eq!(admin.query(&endless).answer(), "ERROR 57014, ready I");
}

#[test]
fn a_certificate_from_plain_openssl_serves_psql_and_backups() {
    let files = TempDir::new().unwrap();
    let new_key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    for arguments in [
        format!("req -x509 {new_key} -subj /CN=root -keyout root.key -out root.crt"),
        format!("req -x509 {new_key} -subj /CN=root -keyout impostor.key -out impostor.crt"),
        format!("req {new_key} -subj /CN=localhost -keyout own.key -out own.csr"),
        "x509 -req -in own.csr -CA root.crt -CAkey root.key -set_serial 1 -out own.crt".into(),
    ] {
        succeeded(Command::new("openssl").current_dir(&files).args(arguments.split(' ')).output());
    }
    let server = Server::with(|tarn| {
        tarn.current_dir(&files).args(["--tls-cert", "own.crt", "--tls-key", "own.key"])
    });
    let url = |server: &Server, host, mode, root: &str| {
        let port = server.address.port();
        let root = files.path().join(root);
        let root =
            if root.is_file() { format!("&sslrootcert={}", root.display()) } else { String::new() };
        format!(
            "postgresql://postgres@{host}:{port}/postgres?hostaddr=127.0.0.1&sslmode={mode}{root}"
        )
    };
    assert_eq!(psql(&url(&server, "localhost", "verify-full", "root.crt"), &["SELECT 1"]), "1\n");

    let [certificate, key] = certify(files.path(), "modern");
    let modern = Server::with(|tarn| tarn.args(["--tls-cert", &certificate, "--tls-key", &key]));
    let plain = Server::start();
    for (server, host, mode, root, refusal) in [
        (&server, "localhost", "require", "", None),
        (&server, "localhost", "verify-full", "root.crt", None),
        (&server, "elsewhere", "verify-ca", "root.crt", None),
        (&server, "elsewhere", "verify-full", "root.crt", Some("NotValidForName")),
        (&server, "localhost", "require", "impostor.crt", Some("UnknownIssuer")),
        (&modern, "localhost", "verify-full", "modern.crt", None),
        (&modern, "localhost", "verify-ca", "root.crt", Some("UnknownIssuer")),
        (&plain, "localhost", "require", "", Some("does not support TLS")),
    ] {
        let copy = TempDir::new().unwrap();
        let output = backup(&url(server, host, mode, root), copy.path()).output();
        match refusal {
            None => drop(succeeded(output)),
            Some(refusal) => assert!(failed(output).contains(refusal), "{host} {mode} {root}"),
        }
    }
}
