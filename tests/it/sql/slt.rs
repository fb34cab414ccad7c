//! Runs the sqllogictest files in `tests/sql`, whose README describes them.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::{env, fs, process};

use postgres::config::{Config, Host};

use crate::support::server::Server;
use crate::support::wire::{Message, Wire};

const COLUMNS: &str = "# columns:";
const RESULTS: &str = "----";

#[test]
fn files_give_postgres_answers() {
    let files = find_files();
    if let Ok(dsn) = env::var("TARN_SLT_RECORD") {
        let (address, user) = parse_dsn(&dsn);
        return files.iter().for_each(|file| record(file, address, &user));
    }
    let server = Server::start();
    let failures: Vec<_> = files.iter().flat_map(|file| check(file, server.address)).collect();
    assert!(failures.is_empty(), "\n{}\n\n{} failed", failures.join("\n\n"), failures.len());
}

fn find_files() -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/sql");
    let filter = env::var("TARN_SLT_FILTER").unwrap_or_default();
    let is_wanted = |file: &PathBuf| {
        let name = file.file_name().unwrap().to_string_lossy();
        name.ends_with(".slt") && name.contains(&filter)
    };
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = files.filter(is_wanted).collect();
    assert!(!files.is_empty(), "no file in tests/sql matches {filter:?}");
    files.sort();
    files
}

/// Describes each record of a file that the server does not answer as written.
fn check(file: &Path, address: SocketAddr) -> Vec<String> {
    let text = fs::read_to_string(file).unwrap();
    let answers = play(&text, address, "postgres");
    let mut failures = Vec::new();
    let mut line = 1;
    for (expected, (answer, message)) in blocks(&text).zip(answers) {
        if answer != expected {
            let file = file.display();
            failures.push(format!("{file}:{line}:\n{expected}\n  but got: {message}\n{answer}"));
        }
        line += expected.split('\n').count() + 1;
    }
    failures
}

/// Rewrites a file with the server's answers.
fn record(file: &Path, address: SocketAddr, user: &str) {
    let answers = play(&fs::read_to_string(file).unwrap(), address, user);
    let blocks: Vec<_> = answers.into_iter().map(|(answer, _)| answer).collect();
    fs::write(file, blocks.join("\n\n") + "\n").unwrap();
}

fn blocks(text: &str) -> impl Iterator<Item = &str> {
    text.trim_end_matches('\n').split("\n\n")
}

/// Answers every block of a file in a fresh database.
fn play(text: &str, address: SocketAddr, user: &str) -> Vec<(String, String)> {
    let database = format!("slt_{}", process::id());
    let administer = |sql: String| {
        let reply = execute(&mut Wire::connect(address, user, "postgres").unwrap(), &sql);
        assert_eq!(reply.error, None, "{sql}");
    };
    administer(format!("CREATE DATABASE {database}"));
    let mut wire = Wire::connect(address, user, &database).unwrap();
    execute(&mut wire, "SET TIME ZONE 'UTC'");
    let answers = blocks(text).map(|block| answer(block, &mut wire)).collect();
    drop(wire);
    administer(format!("DROP DATABASE {database} WITH (FORCE)"));
    answers
}

/// Returns the block as it would be written for the server's reply, and any error message.
fn answer(block: &str, wire: &mut Wire) -> (String, String) {
    let lines: Vec<_> = block.split('\n').collect();
    let is_comment = |line: &&str| line.is_empty() || line.starts_with('#');
    let (comments, rest) = lines.split_at(lines.iter().copied().take_while(is_comment).count());
    let [header, body @ ..] = rest else { return (block.into(), String::new()) };
    let sql = body.split(|&line| line == RESULTS).next().unwrap().join("\n");
    let words: Vec<_> = header.split(' ').collect();
    assert!(matches!(words[0], "statement" | "query"), "a record cannot start with {header:?}");

    let Reply { columns, mut rows, tag, error } = execute(wire, &sql);
    let comments = comments.iter().map(|&comment| match comment.starts_with(COLUMNS) {
        true => {
            let columns: Vec<_> =
                columns.iter().map(|(name, oid)| format!("{name}:{oid}")).collect();
            format!("{COLUMNS} {}", columns.join(", "))
        }
        false => comment.to_owned(),
    });
    let mut out: Vec<_> = comments.collect();
    match (&error, &words[..]) {
        (Some((code, _)), [kind, ..]) => out.extend([format!("{kind} error ({code})"), sql]),
        (_, ["statement", "count", ..]) => {
            out.extend([format!("statement count {}", tag.rsplit(' ').next().unwrap()), sql]);
        }
        (_, ["statement", ..]) => out.extend(["statement ok".into(), sql]),
        _ => {
            let mut header = "query ".to_owned();
            header.extend(columns.iter().map(|&(_, oid)| type_letter(oid)));
            if words.contains(&"rowsort") {
                header += " rowsort";
                rows.sort();
            }
            out.extend([header, sql, RESULTS.into()]);
            out.extend(rows.iter().map(|row| row.join("\t")));
        }
    }
    (out.join("\n"), error.unwrap_or_default().1)
}

fn type_letter(oid: u32) -> char {
    match oid {
        16 => 'B',
        20 | 21 | 23 => 'I',
        700 | 701 | 1700 => 'R',
        _ => 'T',
    }
}

#[derive(Default)]
struct Reply {
    columns: Vec<(String, u32)>,
    rows: Vec<Vec<String>>,
    tag: String,
    /// The SQLSTATE and the message.
    error: Option<(String, String)>,
}

/// Runs SQL. Of several statements, the last counts.
fn execute(wire: &mut Wire, sql: &str) -> Reply {
    let mut reply = Reply::default();
    let show = |value: String| if value.is_empty() { "(empty)".into() } else { value };
    wire.query(sql);
    loop {
        match wire.receive() {
            Message::Columns(columns) => reply = Reply { columns, ..Reply::default() },
            Message::Row(row) => reply.rows.push(row.into_iter().map(show).collect()),
            Message::Complete(tag) => reply.tag = tag,
            Message::Error { code, text, .. } => reply.error = Some((code, text)),
            Message::Ready(_) => return reply,
            Message::Closed => panic!("the connection closed during: {sql}"),
            Message::Other(..) => {}
        }
    }
}

fn parse_dsn(dsn: &str) -> (SocketAddr, String) {
    let config: Config = dsn.parse().unwrap();
    let [Host::Tcp(host)] = config.get_hosts() else { panic!("{dsn} should name one TCP host") };
    let port = config.get_ports().first().copied().unwrap_or(5432);
    let address = (host.as_str(), port).to_socket_addrs().unwrap().next().unwrap();
    (address, config.get_user().unwrap_or("postgres").to_owned())
}
