//! Accepts connections, gives each a thread, and stops them all.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tarn_sql::Cluster;
use tarn_types::{Result, err};

use crate::connection;
use crate::registry::Registry;

/// Statements are parsed, bound and run by recursion.
const STACK_BYTES: usize = 8 << 20;
/// The pause after a failure for lack of resources, such as file descriptors.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// An address that is bound but not served yet.
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
}

impl Listener {
    /// Binds a loopback address. Port 0 picks a free port.
    pub fn bind(address: SocketAddr) -> Result<Self> {
        if !address.ip().to_canonical().is_loopback() {
            return Err(err!(
                FEATURE_NOT_SUPPORTED,
                "refusing to listen on {}: Tarn has no passwords yet, so anyone who can reach that address could read and change all data",
                address.ip()
            )
            .with_hint("Listen on a loopback address, such as 127.0.0.1, and reach it through a tunnel."));
        }
        TcpListener::bind(address)
            .and_then(|socket| Ok(Self { address: socket.local_addr()?, socket }))
            .map_err(|error| err!(IO_ERROR, "could not listen on {address}: {error}"))
    }

    /// Serves a cluster in the background.
    pub fn serve(self, cluster: Cluster) -> Result<Server> {
        let (listener, registry) = (Arc::new(self), Arc::new(Registry::default()));
        let acceptor = thread::Builder::new()
            .name("tarn-listener".into())
            .spawn({
                let (listener, registry) = (listener.clone(), registry.clone());
                move || listener.accept_until_stopped(&cluster, &registry)
            })
            .map_err(|error| err!(INSUFFICIENT_RESOURCES, "could not start a thread: {error}"))?;
        Ok(Server { listener, registry, acceptor: Some(acceptor) })
    }

    /// Returns once the registry is stopping and every connection has ended.
    fn accept_until_stopped(&self, cluster: &Cluster, registry: &Registry) {
        thread::scope(|scope| {
            while !registry.is_stopping() {
                let started = self.socket.accept().and_then(|(stream, peer)| {
                    let stream = Arc::new(stream);
                    match registry.enter(&stream) {
                        Ok(place) => thread::Builder::new()
                            .name("tarn-connection".into())
                            .stack_size(STACK_BYTES)
                            .spawn_scoped(scope, move || {
                                connection::serve(cluster, place, stream, peer);
                            })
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
}

/// A running server. Dropping it ends every session with 57P01 and waits for their threads.
pub struct Server {
    listener: Arc<Listener>,
    registry: Arc<Registry>,
    acceptor: Option<JoinHandle<()>>,
}

impl Server {
    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let Some(acceptor) = self.acceptor.take() else { return };
        self.registry.stop();
        // A connection is the only portable way to wake a thread that is blocked in `accept`.
        while TcpStream::connect_timeout(&self.address(), RETRY_PAUSE).is_err()
            && !acceptor.is_finished()
        {
            thread::sleep(RETRY_PAUSE);
        }
        if acceptor.join().is_err() {
            tracing::error!("the listener ended with a panic");
        }
    }
}
