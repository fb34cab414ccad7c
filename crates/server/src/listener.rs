//! Accepts connections, gives each a thread, and stops them all.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tarn_sql::Cluster;
use tarn_types::{Error, Result, err};

use crate::net::is_local;
use crate::net::transport::Transport;
use crate::net::unix::UnixSocket;
use crate::options::Options;
use crate::registry::{Registration, Registry};
use crate::{connection, metrics, watchdog};

/// Statements are parsed, bound and run by recursion.
const STACK_BYTES: usize = 16 << 20;
/// The pause after a failure for lack of resources, such as file descriptors.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// An address that is bound but not served yet.
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    unix: Option<UnixSocket>,
}

impl Listener {
    /// Port 0 picks a free port.
    pub fn bind(address: SocketAddr) -> Result<Self> {
        TcpListener::bind(address)
            .and_then(|socket| Ok(Self { address: socket.local_addr()?, socket, unix: None }))
            .map_err(|error| err!(IO_ERROR, "could not listen on {address}: {error}"))
    }

    /// Listens on a Unix socket in `folder` as well, and returns its path.
    pub fn add_unix_socket(&mut self, folder: &Path) -> Result<PathBuf> {
        let socket = UnixSocket::bind(folder, self.address.port()).map_err(|error| {
            err!(IO_ERROR, "could not make a Unix socket in \"{}\": {error}", folder.display())
        })?;
        Ok(self.unix.insert(socket).path.clone())
    }

    /// Fails beyond loopback, unless somebody has a password.
    pub fn require_password(address: SocketAddr, has_password: bool) -> Result<()> {
        if is_local(address) || has_password {
            return Ok(());
        }
        Err(err!(INVALID_AUTHORIZATION_SPECIFICATION, "refusing to listen on {}: no role has a password", address.ip())
            .with_hint("Set TARN_PASSWORD for a new folder, or run ALTER ROLE postgres PASSWORD '..' in tarn sql."))
    }

    /// Serves a cluster to PostgreSQL's clients, in the background.
    pub fn serve(self, cluster: Cluster, options: Options) -> Result<Server> {
        Listener::require_password(self.address, cluster.has_password()?)?;
        cluster.set_fact("listen_addresses", self.address.ip());
        cluster.set_fact("port", self.address.port());
        cluster.set_fact("ssl", options.tls.is_some());
        cluster.set_fact(
            "log_min_duration_statement",
            options.slow_statement.as_millis().min(i32::MAX as u128),
        );
        self.start(move |listener, registry| {
            thread::scope(|scope| {
                let builder = thread::Builder::new().name("tarn-watch".into());
                if let Err(error) =
                    builder.spawn_scoped(scope, || watchdog::run(&cluster, registry, &options))
                {
                    tracing::error!("{}", no_thread(error));
                }
                listener.accept_until_stopped(registry, &|registration, peer| {
                    connection::serve(&cluster, &options, registration, peer);
                });
            });
        })
    }

    /// Serves a cluster's health and metrics, in the background.
    pub fn serve_metrics(self, cluster: Cluster) -> Result<Server> {
        self.start(move |listener, registry| {
            listener.accept_until_stopped(registry, &|_registration, peer| {
                if let Err(error) = metrics::answer(&cluster, &peer) {
                    tracing::debug!(%peer, "a request for metrics failed: {error}");
                }
            });
        })
    }

    fn start(self, run: impl FnOnce(&Listener, &Registry) + Send + 'static) -> Result<Server> {
        let address = self.address;
        let registry = Arc::new(Registry::default());
        let acceptor = thread::Builder::new().name("tarn-listener".into());
        let shared = registry.clone();
        let acceptor = acceptor.spawn(move || run(&self, &shared)).map_err(no_thread)?;
        Ok(Server { address, registry, acceptor: Some(acceptor) })
    }

    /// Returns once the registry is stopping and every connection has ended.
    fn accept_until_stopped(
        &self,
        registry: &Registry,
        serve: &(dyn Fn(Registration, Arc<Transport>) + Sync),
    ) {
        thread::scope(|scope| {
            let mut unix_first = false;
            while !registry.wait_for_stop(Duration::ZERO) {
                let started = self.accept(&mut unix_first).and_then(|stream| {
                    let stream = Arc::new(stream);
                    match registry.enter(&stream) {
                        Ok(registration) => thread::Builder::new()
                            .name("tarn-connection".into())
                            .stack_size(STACK_BYTES)
                            .spawn_scoped(scope, move || serve(registration, stream))
                            .map(drop),
                        Err(error) => {
                            connection::refuse(stream, &error);
                            Ok(())
                        }
                    }
                });
                if let Err(error) = started {
                    tracing::warn!("could not accept a connection: {error}");
                    thread::sleep(RETRY_PAUSE);
                }
            }
        });
    }

    /// Waits for a client. The two sockets take turns, so a flood on one does not starve the other.
    fn accept(&self, unix_first: &mut bool) -> io::Result<Transport> {
        if let Some(UnixSocket { listener, .. }) = &self.unix {
            let mut sockets = [self.socket.as_fd(), listener.as_fd()]
                .map(|socket| PollFd::new(socket, PollFlags::POLLIN));
            while let Err(error) = poll(&mut sockets, PollTimeout::NONE) {
                if error != nix::Error::EINTR {
                    return Err(error.into());
                }
            }
            let [has_tcp, has_unix] = sockets.map(|socket| socket.any() == Some(true));
            *unix_first = !*unix_first;
            if has_unix && (*unix_first || !has_tcp) {
                return Ok(Transport::Unix(listener.accept()?.0));
            }
        }
        self.socket.accept().map(|(stream, client)| Transport::Tcp(stream, client))
    }
}

fn no_thread(error: io::Error) -> Error {
    err!(INSUFFICIENT_RESOURCES, "could not start a thread: {error}")
}

/// A running server. Dropping it ends every session with 57P01 and waits for their threads.
pub struct Server {
    address: SocketAddr,
    registry: Arc<Registry>,
    acceptor: Option<JoinHandle<()>>,
}

impl Server {
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Where a client on this machine connects.
    pub fn local_address(&self) -> SocketAddr {
        match self.address {
            address if !address.ip().is_unspecified() => address,
            SocketAddr::V4(address) => (Ipv4Addr::LOCALHOST, address.port()).into(),
            SocketAddr::V6(address) => (Ipv6Addr::LOCALHOST, address.port()).into(),
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let Some(acceptor) = self.acceptor.take() else { return };
        self.registry.stop();
        // A connection is the only portable way to wake a thread that is blocked in `accept`.
        while !acceptor.is_finished()
            && TcpStream::connect_timeout(&self.local_address(), RETRY_PAUSE).is_err()
        {
            thread::sleep(RETRY_PAUSE);
        }
        if acceptor.join().is_err() {
            tracing::error!("the listener ended with a panic");
        }
    }
}
