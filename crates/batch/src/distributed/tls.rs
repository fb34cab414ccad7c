//! TLS 1.3 between a server and its workers, with each end proving that it has their secret.
//!
//! The secret gives two Ed25519 keys, one for servers and one for workers. Each end shows the key
//! of its own role as a raw public key (RFC 7250), and accepts only that of the other. So there are
//! no certificates to hand out, and nothing is sent to a worker before it has proved itself.

use std::io;
use std::num::NonZeroU32;
use std::sync::Arc;

use ring::pbkdf2;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use rustls::crypto::ring::sign;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{
    AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName,
    Error as TlsError, ServerConfig, SignatureScheme,
};
use tarn_tls::provider;
use tarn_types::{Error, Result};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::error::internal;

/// The protocol's name has Tarn's version, since another version may read a fragment differently.
const PROTOCOL: &str = concat!("tarn-worker/", env!("CARGO_PKG_VERSION"));
/// Deriving the keys is slow on purpose. Whoever can reach a worker sees its public key, and can
/// test guesses at the secret against that key.
const ROUNDS: NonZeroU32 = NonZeroU32::new(100_000).unwrap();
const SEED_BYTES: usize = 32;
/// What comes before the seed of an Ed25519 key in PKCS #8 (RFC 8410).
const KEY_HEADER: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

struct RoleKeys {
    server: Arc<CertifiedKey>,
    worker: Arc<CertifiedKey>,
}

impl RoleKeys {
    fn of(secret: &str) -> Result<RoleKeys> {
        let mut seeds = [0; 2 * SEED_BYTES];
        let salt = b"tarn worker keys";
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA512, ROUNDS, salt, secret.as_bytes(), &mut seeds);
        let key = |seed: &[u8]| -> Result<_> {
            let private =
                sign::any_eddsa_type(&[KEY_HEADER, seed].concat().into()).map_err(internal)?;
            let public =
                private.public_key().ok_or_else(|| Error::internal("a key is not public"))?;
            Ok(Arc::new(CertifiedKey::new(vec![public.to_vec().into()], private)))
        };
        let (server, worker) = seeds.split_at(SEED_BYTES);
        Ok(RoleKeys { server: key(server)?, worker: key(worker)? })
    }
}

pub fn acceptor(secret: &str) -> Result<TlsAcceptor> {
    let RoleKeys { server, worker } = RoleKeys::of(secret)?;
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])
        .map_err(internal)?
        .with_client_cert_verifier(Arc::new(Peer(server.cert[0].clone())))
        .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(worker)));
    config.alpn_protocols = vec![PROTOCOL.into()];
    config.send_tls13_tickets = 0;
    Ok(Arc::new(config).into())
}

pub fn connector(secret: &str) -> Result<TlsConnector> {
    let RoleKeys { server, worker } = RoleKeys::of(secret)?;
    let mut config = ClientConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])
        .map_err(internal)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Peer(worker.cert[0].clone())))
        .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(server)));
    config.alpn_protocols = vec![PROTOCOL.into()];
    config.resumption = Resumption::disabled();
    Ok(Arc::new(config).into())
}

pub async fn connect(connector: TlsConnector, address: String) -> io::Result<TlsStream<TcpStream>> {
    let socket = TcpStream::connect(address).await?;
    socket.set_nodelay(true)?;
    let name = socket.peer_addr()?.ip().into();
    connector.connect(name, socket).await.map_err(|error| {
        io::Error::other(match error.get_ref().and_then(|cause| cause.downcast_ref()) {
            Some(TlsError::InvalidCertificate(_)) => "the worker has another secret".into(),
            Some(TlsError::AlertReceived(AlertDescription::NoApplicationProtocol)) => {
                "the worker is another version of Tarn".into()
            }
            _ => format!("the TLS handshake failed: {error}"),
        })
    })
}

/// The one public key that the other end may have.
#[derive(Debug)]
struct Peer(CertificateDer<'static>);

impl Peer {
    fn require(&self, key: &CertificateDer) -> Result<(), TlsError> {
        match *key == self.0 {
            true => Ok(()),
            false => Err(CertificateError::ApplicationVerificationFailure.into()),
        }
    }
}

/// The part of verifying that is the same at both ends.
macro_rules! verify_signatures {
    () => {
        fn requires_raw_public_keys(&self) -> bool {
            true
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, TlsError> {
            Err(rustls::PeerIncompatible::Tls12NotOffered.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            _: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, TlsError> {
            let key = self.0.as_ref().into();
            let schemes = provider().signature_verification_algorithms;
            rustls::crypto::verify_tls13_signature_with_raw_key(message, &key, signature, &schemes)
        }
    };
}

impl ServerCertVerifier for Peer {
    verify_signatures!();

    fn verify_server_cert(
        &self,
        key: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, TlsError> {
        self.require(key).map(|()| ServerCertVerified::assertion())
    }
}

impl ClientCertVerifier for Peer {
    verify_signatures!();

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        key: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, TlsError> {
        self.require(key).map(|()| ClientCertVerified::assertion())
    }
}
