//! The `tarn` command.

use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Output, Stdio};

use tempfile::TempDir;

use crate::support::server::{Server, failed, send_signal, succeeded, tarn};
use crate::support::wire::Wire;

/// Starts `tarn sql` with some text on its standard input.
fn start_shell(folder: &Path, arguments: &[&str], input: &str) -> Child {
    let mut command = tarn("sql", folder);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut shell = command.spawn().unwrap();
    shell.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    shell
}

fn shell(folder: impl AsRef<Path>, arguments: &[&str], input: &str) -> io::Result<Output> {
    start_shell(folder.as_ref(), arguments, input).wait_with_output()
}

#[test]
fn a_piped_script_prints_tags_and_tables() {
    let script = "\
CREATE TABLE lakes (name text,
                    depth integer); -- a comment; not a statement
COPY lakes FROM STDIN;
Red; Tarn\t25
Angle\t\\N
\\.
SELECT * FROM lakes ORDER BY name";
    let expected = "\
CREATE TABLE
COPY 2
   name    | depth
-----------+-------
 Angle     |
 Red; Tarn |    25
(2 rows)

";
    assert_eq!(succeeded(shell(TempDir::new().unwrap(), &[], script)), expected);
}

#[test]
fn a_command_copies_through_standard_input_and_output() {
    let folder = TempDir::new().unwrap();
    succeeded(shell(&folder, &["-c", "CREATE TABLE t (n integer); COPY t FROM STDIN"], "7\n"));
    assert_eq!(succeeded(shell(&folder, &["-c", "COPY t TO STDOUT"], "")), "7\n");
    assert_eq!(failed(shell(&folder, &["-c", "SELECT 1 / 0"], "")), "ERROR:  division by zero\n");
}

#[test]
fn a_script_stops_at_its_first_error() {
    let folder = TempDir::new().unwrap();
    let data = folder.path().join("data");
    let script = folder.path().join("script.sql");
    let arguments = ["-f", script.to_str().unwrap()];
    assert!(failed(shell(&data, &arguments, "")).contains("script.sql"));

    std::fs::write(&script, "CREATE TABLE t (n integer);\nSELECT 1 / 0;\nDROP TABLE t;").unwrap();
    let message = failed(shell(&data, &arguments, ""));
    assert_eq!(message, "ERROR:  division by zero\nCONTEXT:  script, line 2\n");
    assert_eq!(succeeded(shell(&data, &["-c", "DROP TABLE t"], "")), "DROP TABLE\n");
}

#[test]
fn ctrl_c_cancels_a_script() {
    let folder = TempDir::new().unwrap();
    // The notice is sent from inside the running statements, so there is something to cancel.
    let sql = "DROP TABLE IF EXISTS t; SELECT pg_sleep(60)";
    let mut shell = start_shell(folder.path(), &["-c", sql], "");
    let mut messages = BufReader::new(shell.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(messages.next().unwrap().starts_with("NOTICE:"));
    send_signal(&shell, "INT");
    assert_eq!(messages.next().unwrap(), "ERROR:  canceling statement due to user request");
    assert_eq!(shell.wait().unwrap().code(), Some(1));
}

#[test]
fn a_second_process_is_locked_out() {
    let server = Server::start();
    let message = failed(shell(&server.folder, &["-c", "SELECT 1"], ""));
    assert!(message.contains(server.folder.path().to_str().unwrap()), "{message}");
    assert_eq!(server.wire().run("SELECT 1"), "1");
}

#[test]
fn an_unusable_address_is_refused_before_a_folder_is_made() {
    let server = Server::start();
    let parent = TempDir::new().unwrap();
    let folder = parent.path().join("data");
    let serve = |arguments: [&str; 2]| failed(tarn("serve", &folder).args(arguments).output());
    assert!(serve(["--listen", "0.0.0.0"]).contains("no role has a password"));
    assert!(serve(["--port", &server.address.port().to_string()]).contains("could not listen"));
    assert!(!folder.exists());
}

#[test]
fn a_signal_stops_the_server_cleanly() {
    for signal in ["TERM", "INT"] {
        let mut server = Server::start();
        let _silent = Wire::open(server.address);
        let mut writer = server.wire();
        let mut copier = server.wire();
        writer.run("CREATE TABLE t (n integer); INSERT INTO t VALUES (1)");
        writer.run("BEGIN; INSERT INTO t VALUES (2)");
        assert_eq!(copier.query("COPY t FROM STDIN").answer(), "G");

        assert!(server.stop(signal).success());
        assert_eq!(writer.answer(), "FATAL 57P01, closed");
        assert_eq!(copier.answer(), "FATAL 57P01, closed");
        server.restart();
        assert_eq!(server.wire().run("SELECT sum(n) FROM t"), "1");
    }
}
