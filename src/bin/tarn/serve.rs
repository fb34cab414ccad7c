//! `tarn serve`.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use clap::Args;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tarn_server::Listener;
use tarn_types::Result;

use crate::{Folder, could_not, say};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    folder: Folder,
    /// The TCP port; 0 picks a free one
    #[arg(long, value_name = "N", default_value_t = 5433)]
    port: u16,
    /// The loopback address to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1", value_parser = parse_address)]
    listen: IpAddr,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    // Binding comes first, so that a bad address leaves no new folder behind.
    let listener = Listener::bind(SocketAddr::new(arguments.listen, arguments.port))?;
    let cluster = arguments.folder.open()?;
    let mut signals = Signals::new([SIGINT, SIGTERM]).map_err(could_not("handle signals"))?;
    let server = listener.serve(cluster.clone())?;

    let (folder, address) = (arguments.folder.data.display(), server.address());
    say(format_args!(
        "Tarn is serving {folder}. Stop it with Ctrl-C. Connect with:\n  psql postgresql://postgres@{address}/postgres"
    ))?;

    signals.forever().next();
    tracing::info!("stopping");
    drop(server);
    cluster.close()
}

fn parse_address(text: &str) -> Result<IpAddr, std::net::AddrParseError> {
    if text == "localhost" { Ok(Ipv4Addr::LOCALHOST.into()) } else { text.parse() }
}
