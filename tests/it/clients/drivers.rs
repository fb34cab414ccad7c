//! Runs the programs in `tests/clients`, for which `make test` installs the drivers.

use std::path::Path;
use std::process::Command;

use crate::support::server::{Server, succeeded};

#[track_caller]
fn run(program: &str) {
    run_with(program, &[&Server::start().url()]);
}

#[track_caller]
pub fn run_with(program: &str, arguments: &[&str]) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    assert!(root.join(".tools/clients").exists(), "run `make clients` first");
    let runtime = if program.ends_with(".js") {
        "node".into()
    } else {
        root.join(".tools/python/bin/python")
    };
    succeeded(
        Command::new(runtime)
            .arg(root.join("tests/clients").join(program))
            .args(arguments)
            .output(),
    );
}

#[test]
fn psycopg() {
    run("with_psycopg.py");
}

#[test]
fn asyncpg() {
    run("with_asyncpg.py");
}

#[test]
fn adbc() {
    run("with_adbc.py");
}

#[test]
fn node_postgres() {
    run("with_node.js");
}

#[test]
fn sqlalchemy() {
    run("with_sqlalchemy.py");
}

#[test]
fn pandas() {
    run("with_pandas.py");
}

#[test]
fn django() {
    run("with_django.py");
}

#[cfg(feature = "lake")]
#[test]
fn duckdb() {
    run("with_duckdb.py");
}

#[cfg(feature = "lake")]
#[test]
fn duckdb_with_odd_values_and_changes() {
    run("with_duckdb_edges.py");
}
