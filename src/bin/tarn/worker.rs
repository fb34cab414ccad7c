//! `tarn worker`.

use std::net::{IpAddr, TcpListener};

use clap::Args;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tarn_types::Result;

use crate::serve::parse_address;
use crate::{FolderArguments, could_not, parse_size, say, worker_secret};

#[derive(Args)]
#[command(after_help = "TARN_WORKER_SECRET must be the same as the server's.")]
pub struct Arguments {
    /// The TCP port; 0 picks a free one
    #[arg(long, value_name = "N", default_value_t = 5434)]
    port: u16,
    /// The address to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1", value_parser = parse_address)]
    listen: IpAddr,
    /// The memory budget, in kB, MB, GB or TB (each 1024 of the one before)
    #[arg(long, value_name = "SIZE", default_value = "2GB", value_parser = parse_size)]
    memory: usize,
}

pub fn run(&Arguments { port, listen, memory }: &Arguments) -> Result<()> {
    let secret = worker_secret()?;
    let listener = TcpListener::bind((listen, port))
        .map_err(could_not(&format!("listen on {listen}:{port}")))?;
    let address = listener.local_addr().map_err(could_not("listen"))?;
    let scratch = tempfile::TempDir::with_prefix("tarn-worker-")
        .map_err(could_not("make a temporary folder"))?;
    let cluster = FolderArguments { data: scratch.path().into(), memory }.open()?;
    let mut signals = Signals::new([SIGINT, SIGTERM]).map_err(could_not("handle signals"))?;
    tarn_lake::serve_as_worker(cluster.clone(), listener, &secret)?;
    say(format_args!(
        "The worker is ready. Stop it with Ctrl-C. Use it with:\n  tarn serve --workers {address}"
    ))?;
    signals.forever().next();
    cluster.close()
}
