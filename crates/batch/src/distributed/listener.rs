//! Accepting a worker's connections from the servers that prove that they have the secret.

use std::convert::Infallible;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::stream::{self, Stream};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tonic::transport::server::Connected;

use super::wire::SILENCE_MAX;

/// The wait after a failure to accept, which usually means that there are too many open files.
const PAUSE: Duration = Duration::from_millis(100);

pub struct Admitted(TlsStream<TcpStream>);

/// Yields the connections that pass the handshake. Each handshake has a task of its own, so that a
/// silent peer holds up no other.
pub fn admit(
    listener: TcpListener,
    acceptor: TlsAcceptor,
) -> impl Stream<Item = Result<Admitted, Infallible>> {
    let (sender, mut admitted) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        loop {
            let Ok((socket, peer)) = listener.accept().await else {
                sleep(PAUSE).await;
                continue;
            };
            let _ = socket.set_nodelay(true);
            let handshake = timeout(SILENCE_MAX, acceptor.accept(socket));
            let sender = sender.clone();
            tokio::spawn(async move {
                match handshake.await.map_err(io::Error::from).flatten() {
                    Ok(stream) => _ = sender.send(Ok(Admitted(stream))),
                    Err(cause) => tracing::warn!(%peer, "refused a connection: {cause}"),
                }
            });
        }
    });
    stream::poll_fn(move |context| admitted.poll_recv(context))
}

impl Connected for Admitted {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}

impl AsyncRead for Admitted {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl AsyncWrite for Admitted {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}
