//! Runs the programs in `tests/clients`, for which `make test` installs the drivers.

use std::path::Path;
use std::process::Command;

use crate::support::server::{Server, skip, succeeded};

#[track_caller]
fn run(program: &str) {
    run_with(program, &[&Server::start().url()]);
}

#[track_caller]
pub fn run_with(program: &str, arguments: &[&str]) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    assert!(root.join(".tools/clients").exists(), "run `make clients` first");
    let mut command = match program.rsplit('.').next() {
        Some("js") => Command::new("node"),
        Some("rb") => Command::new("ruby"),
        Some("java") => {
            let mut java = Command::new("java");
            java.args(["-Dfile.encoding=UTF-8", "-cp", "/usr/share/java/postgresql.jar"]);
            java
        }
        _ => Command::new(root.join(".tools/python/bin/python")),
    };
    succeeded(command.arg(root.join("tests/clients").join(program)).args(arguments).output());
}

#[track_caller]
fn run_from_debian(program: &str) {
    if Path::new(env!("CARGO_MANIFEST_DIR")).join(".tools/debian").exists() {
        run(program)
    } else {
        skip("the client comes from Debian's packages")
    }
}

#[test]
fn active_record() {
    run_from_debian("with_active_record.rb");
}

#[test]
fn pgjdbc() {
    run_from_debian("WithJdbc.java");
}

#[test]
fn postgres_exporter() {
    run_from_debian("with_exporter.py");
}

#[test]
fn drizzle_kit() {
    run("with_drizzle.js");
}

#[test]
fn sequelize() {
    run("with_sequelize.js");
}

#[test]
fn procrastinate() {
    run("with_procrastinate.py");
}

#[test]
fn pg_boss() {
    run("with_pg_boss.js");
}

#[test]
fn optuna() {
    run("with_optuna.py");
}

#[test]
fn wagtail() {
    run("with_wagtail.py");
}

#[test]
fn dbt() {
    run("with_dbt.py");
}

#[cfg(feature = "lake")]
#[test]
fn dbt_in_the_lake() {
    run_with("with_dbt.py", &[&Server::start().url(), "lake"]);
}

#[cfg(feature = "lake")]
#[test]
fn pyarrow_with_nested_files() {
    run("with_nested_files.py");
}

#[cfg(feature = "lake")]
#[test]
fn alembic_and_duckdb_scanner() {
    run("with_lake_tools.py");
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
fn users_types() {
    run("with_types.py");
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
