//! A client's bytes, plain or through TLS.
//!
//! Each call makes at most one wait on the socket, so that the caller can keep its deadlines.

use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;
use std::sync::Arc;

use rustls::{ServerConfig, ServerConnection};
use tarn_types::{Error, Result};

use crate::net::transport::Transport;

/// A server's certificate and key.
#[derive(Clone)]
pub struct Tls(Arc<ServerConfig>);

impl Tls {
    /// Reads two PEM files. The first has the certificate, and then any intermediate ones.
    pub fn from_files(certificates: &Path, key: &Path) -> Result<Tls> {
        let mut config = tarn_tls::server_config(certificates, key)?;
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(Tls(Arc::new(config)))
    }
}

pub(crate) struct Stream {
    pub transport: Arc<Transport>,
    tls: Option<Box<ServerConnection>>,
}

impl Stream {
    pub fn new(transport: Arc<Transport>) -> Stream {
        Stream { transport, tls: None }
    }

    /// Switches to TLS. The handshake is part of the next read.
    pub fn encrypt(&mut self, Tls(config): &Tls) -> Result<()> {
        let connection = ServerConnection::new(config.clone());
        self.tls = Some(Box::new(connection.map_err(|error| Error::internal(error.to_string()))?));
        Ok(())
    }

    pub fn is_encrypted(&self) -> bool {
        self.tls.is_some()
    }

    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut transport = &*self.transport;
        let Some(tls) = &mut self.tls else { return transport.read(buffer) };
        if tls.wants_write() {
            tls.write_tls(&mut transport)?;
        } else if tls.wants_read() {
            tls.read_tls(&mut transport)?;
            tls.process_new_packets().map_err(io::Error::other)?;
        }
        match tls.reader().read(buffer) {
            // Few clients say goodbye in TLS as well, and messages have their own lengths.
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(0),
            read => read,
        }
    }

    /// Returns how many bytes were taken. They have been sent once nothing [is
    /// left](Self::has_unsent).
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut transport = &*self.transport;
        let Some(tls) = &mut self.tls else { return transport.write(bytes) };
        if tls.wants_write() {
            tls.write_tls(&mut transport).map(|_| 0)
        } else {
            tls.writer().write(bytes)
        }
    }

    /// Returns whether a read has work to do that needs nothing more from the client.
    pub fn has_unread(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.wants_write() || !tls.wants_read())
    }

    pub fn has_unsent(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.wants_write())
    }

    /// Makes one attempt to send some last bytes.
    pub fn close(&mut self, last: &[u8]) {
        let mut transport = &*self.transport;
        let _ = match &mut self.tls {
            None => transport.write(last),
            Some(tls) => tls.writer().write(last).and_then(|_| {
                tls.send_close_notify();
                tls.write_tls(&mut transport)
            }),
        };
        transport.shut_down(std::net::Shutdown::Both);
    }
}
