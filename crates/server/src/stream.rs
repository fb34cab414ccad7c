//! A client's bytes, plain or through TLS.
//!
//! Each call makes at most one wait on the socket, so that the caller can keep its deadlines.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection};
use tarn_types::{Error, Result, err};

/// A server's certificate and key.
#[derive(Clone)]
pub struct Tls(Arc<ServerConfig>);

impl Tls {
    /// Reads two PEM files. The first has the certificate, and then any intermediate ones.
    pub fn from_files(certificates: &Path, key: &Path) -> Result<Tls> {
        let unreadable = |what, path: &Path, cause| {
            err!(CONFIG_FILE_ERROR, "could not read {what} from \"{}\": {cause}", path.display())
        };
        let chain = CertificateDer::pem_file_iter(certificates).and_then(Iterator::collect);
        let chain = chain.map_err(|cause| unreadable("a certificate", certificates, cause))?;
        let key = PrivateKeyDer::from_pem_file(key)
            .map_err(|cause| unreadable("a private key", key, cause))?;
        #[expect(
            deprecated,
            reason = "for lacking post-quantum groups, as PostgreSQL 18's default does"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let mut config = ServerConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|cause| {
                err!(CONFIG_FILE_ERROR, "could not use the certificate with its key: {cause}")
            })?;
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(Tls(Arc::new(config)))
    }
}

pub(crate) struct Stream {
    pub tcp: Arc<TcpStream>,
    tls: Option<Box<ServerConnection>>,
}

impl Stream {
    pub fn new(tcp: Arc<TcpStream>) -> Stream {
        Stream { tcp, tls: None }
    }

    /// The handshake is part of the next read.
    pub fn encrypt(&mut self, Tls(config): &Tls) -> Result<()> {
        let connection = ServerConnection::new(config.clone());
        self.tls = Some(Box::new(connection.map_err(|it| Error::internal(it.to_string()))?));
        Ok(())
    }

    pub fn is_encrypted(&self) -> bool {
        self.tls.is_some()
    }

    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut tcp = &*self.tcp;
        let Some(tls) = &mut self.tls else { return tcp.read(buffer) };
        if tls.wants_write() {
            tls.write_tls(&mut tcp)?;
        } else if tls.wants_read() {
            tls.read_tls(&mut tcp)?;
            tls.process_new_packets().map_err(io::Error::other)?;
        }
        match tls.reader().read(buffer) {
            // Few clients say goodbye in TLS as well, and messages have their own lengths.
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(0),
            read => read,
        }
    }

    /// Returns how many bytes it has taken. They are sent once nothing [is left](Self::has_unsent).
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut tcp = &*self.tcp;
        let Some(tls) = &mut self.tls else { return tcp.write(bytes) };
        if tls.wants_write() {
            tls.write_tls(&mut tcp).map(|_| 0)
        } else {
            tls.writer().write(bytes)
        }
    }

    pub fn has_unsent(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.wants_write())
    }

    /// Makes one attempt to send some last bytes.
    pub fn close(mut self, last: &[u8]) {
        let mut tcp = &*self.tcp;
        let _ = match &mut self.tls {
            None => tcp.write(last),
            Some(tls) => tls.writer().write(last).and_then(|_| {
                tls.send_close_notify();
                tls.write_tls(&mut tcp)
            }),
        };
        let _ = tcp.shutdown(std::net::Shutdown::Both);
    }
}
