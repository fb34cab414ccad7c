//! The `tarn` command.

mod backup;
mod check;
mod serve;
mod shell;
#[cfg(feature = "lake")]
mod worker;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser};
use tarn_sql::lake::Workers;
use tarn_sql::{Cluster, Options};
use tarn_types::{Error, Result, err};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A PostgreSQL-compatible database in which one snapshot covers everything
#[derive(Parser)]
#[command(name = "tarn", version)]
enum Command {
    /// Serve a data folder to PostgreSQL clients, creating it if needed
    Serve(serve::Arguments),
    /// Run SQL on a data folder with no server, creating it if needed
    Sql(shell::Arguments),
    /// Copy a running server, at one snapshot, to a new data folder
    Backup(backup::Arguments),
    /// Verify a data folder's checksums, and that its indexes agree with their tables
    Check(FolderArguments),
    /// Run parts of a server's lake queries
    #[cfg(feature = "lake")]
    Worker(worker::Arguments),
}

#[derive(Args)]
struct FolderArguments {
    /// The data folder
    #[arg(long, value_name = "DIR", default_value = "tarn-data")]
    data: PathBuf,
    /// The memory budget, in kB, MB, GB or TB (each 1024 of the one before)
    #[arg(long, value_name = "SIZE", default_value = "2GB", value_parser = parse_size)]
    memory: usize,
}

impl FolderArguments {
    fn open(&self) -> Result<Cluster> {
        self.open_with(None)
    }

    fn open_with(&self, workers: Option<Workers>) -> Result<Cluster> {
        let memory = self.memory;
        let password = new_password()?;
        Cluster::open(&self.data, &Options { memory, lake: tarn::LAKE, password, workers })
    }
}

/// The password of the role `postgres`, if the folder turns out to be new.
fn new_password() -> Result<Option<String>> {
    match std::env::var("TARN_PASSWORD") {
        Err(std::env::VarError::NotUnicode(_)) => {
            Err(err!(INVALID_PASSWORD, "TARN_PASSWORD is not UTF-8"))
        }
        password => Ok(password.ok().filter(|password| !password.is_empty())),
    }
}

fn worker_secret() -> Result<String> {
    std::env::var("TARN_WORKER_SECRET").ok().filter(|secret| !secret.is_empty()).ok_or_else(|| {
        err!(INVALID_PASSWORD, "TARN_WORKER_SECRET is not set")
            .with_hint("Give the server and its workers the same long, random text.")
    })
}

fn main() -> ExitCode {
    let command = Command::parse();
    let log = tracing_subscriber::fmt().with_writer(io::stderr).with_ansi(false).with_target(false);
    match &command {
        Command::Serve(arguments) if arguments.log_format == serve::LogFormat::Json => {
            log.json().flatten_event(true).init()
        }
        _ => log.init(),
    }
    let outcome = match command {
        Command::Serve(arguments) => serve::run(&arguments),
        Command::Sql(arguments) => shell::run(&arguments),
        Command::Backup(arguments) => backup::run(&arguments),
        Command::Check(folder) => check::run(&folder),
        #[cfg(feature = "lake")]
        Command::Worker(arguments) => worker::run(&arguments),
    };
    outcome.inspect_err(report).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// Prints an error or a notice in psql's manner.
fn report(error: &Error) {
    let mut text = format!("{}:  {error}\n", error.severity.as_str());
    let extras = [("DETAIL", &error.detail), ("HINT", &error.hint), ("CONTEXT", &error.context)];
    for (label, extra) in extras {
        text.extend(extra.as_ref().map(|extra| format!("{label}:  {extra}\n")));
    }
    // There is nowhere left to report that this failed.
    let _ = io::stderr().write_all(text.as_bytes());
}

fn say(line: std::fmt::Arguments) -> Result<()> {
    writeln!(io::stdout(), "{line}").map_err(could_not("write to standard output"))
}

/// For `map_err`: says what could not be done, and why.
fn could_not<E: std::fmt::Display>(action: &str) -> impl Fn(E) -> Error {
    move |error| err!(IO_ERROR, "could not {action}: {error}")
}

fn parse_size(text: &str) -> Result<usize, &'static str> {
    let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let power =
        ["B", "kB", "MB", "GB", "TB"].iter().position(|name| name.eq_ignore_ascii_case(unit));
    let (Ok(number), Some(power)) = (number.trim().parse::<usize>(), power) else {
        return Err("expected a whole number and a unit, such as 256MB or 2GB");
    };
    (0..power).try_fold(number, |size, _| size.checked_mul(1024)).ok_or("too large")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_count_in_1024s() {
        assert_eq!(parse_size("256MB"), Ok(256 << 20));
        assert_eq!(parse_size("2 gb"), Ok(2 << 30));
        for bad in ["", "256", "MB", "-1MB", "1PB", "99999999999TB"] {
            assert!(parse_size(bad).is_err(), "{bad}");
        }
    }
}
