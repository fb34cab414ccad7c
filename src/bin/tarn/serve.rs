//! `tarn serve`.

use std::ffi::OsString;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tarn_server::{Listener, Options, Tls};
use tarn_sql::lake::Workers;
use tarn_types::Result;

use crate::{FolderArguments, could_not, new_password, say, worker_secret};

#[derive(Args)]
#[command(after_help = "TARN_PASSWORD sets the password of the role postgres in a new folder.")]
pub struct Arguments {
    #[command(flatten)]
    folder: FolderArguments,
    /// The TCP port; 0 picks a free one
    #[arg(long, value_name = "N", default_value_t = 5433)]
    port: u16,
    /// The address to listen on; beyond loopback, some role must have a password
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1", value_parser = parse_address)]
    listen: IpAddr,
    /// The folder for the Unix socket; '' makes none
    #[arg(long, value_name = "DIR", default_value = "/tmp")]
    socket_dir: OsString,
    /// A PEM file with the server's certificate; clients beyond loopback must then use TLS
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// A PEM file with that certificate's private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Serve /health and /metrics over HTTP at this address, such as 127.0.0.1:9187
    #[arg(long, value_name = "ADDR")]
    metrics: Option<SocketAddr>,
    /// Spread lake queries over these `tarn worker` processes, whose secret is in TARN_WORKER_SECRET
    #[arg(long, value_name = "HOST:PORT,...", value_delimiter = ',')]
    workers: Vec<String>,
    /// How long a client may take to authenticate [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    login_timeout: Option<Duration>,
    /// Log the statements that take this long [default: 1s]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    slow_statement: Option<Duration>,
    /// Log the snapshots that are held this long [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    long_snapshot: Option<Duration>,
    /// The form of the log, which goes to standard error
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    // The folder is opened last, so that a bad argument leaves no new folder behind.
    let address = SocketAddr::new(arguments.listen, arguments.port);
    let options = arguments.options()?;
    Listener::require_password(
        address,
        arguments.folder.data.exists() || new_password()?.is_some(),
    )?;
    let mut listener = Listener::bind(address)?;
    let metrics = arguments.metrics.map(Listener::bind).transpose()?;
    let cluster = arguments.folder.open_with(arguments.workers()?)?;
    let mut signals = Signals::new([SIGINT, SIGTERM]).map_err(could_not("handle signals"))?;
    // TCP works without the Unix socket, so a failure here is no reason to stay down.
    if !arguments.socket_dir.is_empty() {
        match listener.add_unix_socket(arguments.socket_dir.as_ref()) {
            Ok(path) => tracing::info!("listening on the Unix socket {}", path.display()),
            Err(error) => tracing::warn!("{error}"),
        }
    }
    let server = listener.serve(cluster.clone(), options)?;
    let metrics = metrics.map(|listener| listener.serve_metrics(cluster.clone())).transpose()?;

    if let Some(metrics) = &metrics {
        say(format_args!("Metrics are at http://{}/metrics", metrics.local_address()))?;
    }
    let folder = arguments.folder.data.display();
    let address = server.local_address();
    say(format_args!(
        "Tarn is serving {folder}. Stop it with Ctrl-C. Connect with:\n  psql postgresql://postgres@{address}/postgres"
    ))?;

    signals.forever().next();
    tracing::info!("stopping");
    drop((server, metrics));
    cluster.close()
}

impl Arguments {
    fn workers(&self) -> Result<Option<Workers>> {
        let workers = || Ok(Workers { addresses: self.workers.clone(), secret: worker_secret()? });
        (!self.workers.is_empty()).then(workers).transpose()
    }

    fn options(&self) -> Result<Options> {
        let files = self.tls_cert.as_deref().zip(self.tls_key.as_deref());
        let usual = Options::default();
        Ok(Options {
            tls: files.map(|(certificate, key)| Tls::from_files(certificate, key)).transpose()?,
            login_timeout: self.login_timeout.unwrap_or(usual.login_timeout),
            slow_statement: self.slow_statement.unwrap_or(usual.slow_statement),
            long_snapshot: self.long_snapshot.unwrap_or(usual.long_snapshot),
        })
    }
}

pub fn parse_address(text: &str) -> Result<IpAddr, std::net::AddrParseError> {
    if text == "localhost" { Ok(Ipv4Addr::LOCALHOST.into()) } else { text.parse() }
}

fn parse_time(text: &str) -> Result<Duration, &'static str> {
    const TIME_MAX: Duration = Duration::from_secs(365 * 24 * 3600);
    let time = text.parse::<jiff::SignedDuration>().ok().and_then(|time| time.try_into().ok());
    time.filter(|&time| time <= TIME_MAX).ok_or("expected up to a year, as in 250ms, 5s, 10m or 2h")
}
