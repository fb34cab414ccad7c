//! TLS for Tarn's servers, and for its own connections to PostgreSQL's protocol.
//!
//! Both ends take the certificates that PostgreSQL and libpq take. That is more than rustls does
//! unaided: version 1 certificates, a name that is only a common name, and a server that shows
//! the very certificate which the client trusts.

mod certificate;
mod connector;
mod settings;
mod verifier;

use std::path::Path;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tarn_types::{Error, Result, bail, err};

use crate::certificate::Certificate;
pub use crate::connector::Connector;
pub use crate::settings::{Settings, SslMode};

pub fn provider() -> Arc<CryptoProvider> {
    #[expect(
        deprecated,
        reason = "for lacking post-quantum groups, as PostgreSQL 18's default does"
    )]
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Reads two PEM files. The first has the server's certificate, and then any intermediate ones.
pub fn server_config(certificates: &Path, key: &Path) -> Result<ServerConfig> {
    let chain = read_certificates(certificates)?;
    let provider = provider();
    let key = PrivateKeyDer::from_pem_file(key)
        .map_err(|cause| unreadable("a private key", key, cause))?;
    let unusable = |cause: rustls::Error| {
        err!(CONFIG_FILE_ERROR, "could not use the certificate with its key: {cause}")
    };
    let key = provider.key_provider.load_private_key(key).map_err(unusable)?;
    // rustls would compare the two as well, but reads only certificates of version 3.
    let certified = Certificate::parse(&chain[0]).and_then(|own| own.public_key());
    if key.public_key() != Some(certified.map_err(unusable)?) {
        bail!(CONFIG_FILE_ERROR, "could not use the certificate with its key: they do not match");
    }
    let resolver = Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key)));
    let builder = ServerConfig::builder_with_provider(provider);
    let builder = builder.with_safe_default_protocol_versions().map_err(unusable)?;
    Ok(builder.with_no_client_auth().with_cert_resolver(resolver))
}

/// Returns the certificates of a PEM file, of which there is at least one.
pub fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(certificates) if certificates.is_empty() => {
            Err(unreadable("a certificate", path, "it has none"))
        }
        read => read.map_err(|cause| unreadable("a certificate", path, cause)),
    }
}

fn unreadable(what: &str, path: &Path, cause: impl std::fmt::Display) -> Error {
    err!(CONFIG_FILE_ERROR, "could not read {what} from \"{}\": {cause}", path.display())
}
