//! A connection over TCP or over a Unix socket.

use std::fmt;
use std::io::{self, Read, Write};
use std::net::{IpAddr, Shutdown, SocketAddr, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustix::net::sockopt::{Timeout, set_socket_timeout};

use crate::net::is_local;

/// The event of a peer that will send no more, even if some of its bytes are still unread.
#[cfg(target_os = "linux")]
const HANG_UP: PollFlags = PollFlags::from_bits_retain(libc::POLLRDHUP);
#[cfg(not(target_os = "linux"))]
const HANG_UP: PollFlags = PollFlags::POLLHUP;

pub enum Transport {
    /// With the client's address.
    Tcp(TcpStream, SocketAddr),
    Unix(UnixStream),
}

impl Transport {
    pub fn tcp(&self) -> Option<&TcpStream> {
        match self {
            Transport::Tcp(stream, _) => Some(stream),
            Transport::Unix(_) => None,
        }
    }

    pub fn client_address(&self) -> Option<SocketAddr> {
        match self {
            Transport::Tcp(_, client) => Some(*client),
            Transport::Unix(_) => None,
        }
    }

    pub fn client_host(&self) -> Option<IpAddr> {
        self.client_address().map(|client| client.ip())
    }

    /// Returns whether the client is on this machine.
    pub fn is_local(&self) -> bool {
        self.client_address().is_none_or(is_local)
    }

    pub fn set_read_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        Ok(set_socket_timeout(self, Timeout::Recv, timeout)?)
    }

    pub fn set_write_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        Ok(set_socket_timeout(self, Timeout::Send, timeout)?)
    }

    pub fn has_hung_up(&self) -> bool {
        poll(&mut [PollFd::new(self.as_fd(), HANG_UP)], PollTimeout::ZERO) == Ok(1)
    }

    /// Makes a blocked read see the end of the input. The connection can still say why it ends.
    pub fn wake_reader(&self) {
        self.shut_down(Shutdown::Read);
    }

    pub fn shut_down(&self, how: Shutdown) {
        // This fails only if the peer is gone, which has the same effect.
        let _ = match self {
            Transport::Tcp(stream, _) => stream.shutdown(how),
            Transport::Unix(stream) => stream.shutdown(how),
        };
    }
}

impl AsFd for Transport {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Transport::Tcp(stream, _) => stream.as_fd(),
            Transport::Unix(stream) => stream.as_fd(),
        }
    }
}

impl Read for &Transport {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Transport::Tcp(stream, _) => (&*stream).read(buffer),
            Transport::Unix(stream) => (&*stream).read(buffer),
        }
    }
}

impl Write for &Transport {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Transport::Tcp(stream, _) => (&*stream).write(bytes),
            Transport::Unix(stream) => (&*stream).write(bytes),
        }
    }

    /// rustls hands over all its records at once, and the default would send only the first.
    fn write_vectored(&mut self, parts: &[io::IoSlice]) -> io::Result<usize> {
        match self {
            Transport::Tcp(stream, _) => (&*stream).write_vectored(parts),
            Transport::Unix(stream) => (&*stream).write_vectored(parts),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The client, as the log names it.
impl fmt::Display for Transport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.client_address() {
            Some(client) => client.fmt(formatter),
            None => formatter.write_str("[local]"),
        }
    }
}
