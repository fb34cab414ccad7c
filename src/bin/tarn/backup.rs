//! `tarn backup`.

use std::path::PathBuf;

use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use postgres::Client;
use postgres::fallible_iterator::FallibleIterator;
use tarn_sql::{Restore, saslprep};
use tarn_tls::Settings;
use tarn_types::{Error, Result, err};
use tokio_postgres::Config;

use crate::{could_not, say};

#[derive(Args)]
pub struct Arguments {
    /// The folder to copy to; it must be missing or empty
    #[arg(value_name = "DIR")]
    to: PathBuf,
    /// The server, as a URL or a connection string; PGPASSWORD, PGSSLMODE and PGSSLROOTCERT
    /// may give the rest
    #[arg(long, value_name = "URL", default_value = "postgresql://postgres@127.0.0.1:5433")]
    from: String,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    // The folder is made last, so that a wrong server leaves no folder behind.
    let mut client = connect(&arguments.from)?;
    let reading = failed("read the backup");
    let mut parts =
        client.query_raw("SELECT * FROM tarn.backup()", [0_i32; 0]).map_err(&reading)?;
    let mut restore = Restore::begin(&arguments.to)?;

    let style = ProgressStyle::with_template("Copying {wide_bar} {percent}%, {eta} left");
    let bar = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
    bar.set_style(style.map_err(could_not("draw the progress bar"))?);
    while let Some(part) = parts.next().map_err(&reading)? {
        restore.add(
            part.try_get("part").map_err(&reading)?,
            part.try_get("file").map_err(&reading)?,
        )?;
        let count = |column| part.try_get(column).map(i64::unsigned_abs).map_err(&reading);
        bar.set_length(count("total")?);
        bar.set_position(count("done")?);
    }
    let commit = restore.finish()?;
    drop(bar);

    let folder = arguments.to.display();
    say(format_args!("Copied commit {commit}. Open it with:\n  tarn serve --data {folder}"))
}

/// Connects to a server. What the URL leaves out is as `tarn serve` has it by default.
fn connect(server: &str) -> Result<Client> {
    let connecting = failed("connect to the server");
    let (mut tls, server) = Settings::split(server)?;
    if let (None, Ok(mode)) = (tls.mode, std::env::var("PGSSLMODE")) {
        tls.mode = Some(mode.parse()?);
    }
    let roots = std::env::var_os("PGSSLROOTCERT").map(PathBuf::from);
    tls.root_certificates = tls.root_certificates.or(roots);

    let mut config: Config = server.parse().map_err(&connecting)?;
    if config.get_hosts().is_empty() {
        let address = config.get_hostaddrs().first().map(ToString::to_string);
        config.host(address.as_deref().unwrap_or("127.0.0.1"));
    }
    if config.get_ports().is_empty() {
        config.port(5433);
    }
    if config.get_user().is_none() {
        config.user("postgres");
    }
    if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
        config.password(password);
    }
    if let Some(Ok(password)) = config.get_password().map(str::from_utf8) {
        config.password(final_form(password));
    }
    let connector = tls.connector(config.application_name("tarn backup"))?;
    let mut client = postgres::Config::from(config).connect(connector).map_err(|cause| {
        match connecting(cause) {
            error if error.message.ends_with("server does not support TLS") => {
                error.with_hint("Serve with --tls-cert, or accept plain text with sslmode=disable.")
            }
            error => error,
        }
    })?;
    let no_timeouts =
        "SET statement_timeout = 0; SET transaction_timeout = 0; SET tarn.stall_timeout = 0";
    client.batch_execute(no_timeouts).map_err(&connecting)?;
    Ok(client)
}

/// The client prepares a password by the RFC, and the server as libpq does. A final NUL makes the
/// client leave it alone, and is no change to HMAC, which pads a short key with NULs.
fn final_form(password: &str) -> String {
    const HMAC_BLOCK_BYTES: usize = 64;
    let prepared = saslprep(password);
    match prepared.len() < HMAC_BLOCK_BYTES {
        true => prepared + "\0",
        false => prepared,
    }
}

/// For `map_err`: reports the cause, which the client's errors keep out of their messages.
fn failed(action: &str) -> impl Fn(postgres::Error) -> Error {
    move |error| match std::error::Error::source(&error) {
        Some(cause) => err!(CONNECTION_FAILURE, "could not {action}: {cause}"),
        None => err!(CONNECTION_FAILURE, "could not {action}: {error}"),
    }
}
