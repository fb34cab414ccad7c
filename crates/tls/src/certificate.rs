//! What Tarn reads from an X.509 certificate of any version.

use rustls::pki_types::{
    CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use rustls::{CertificateError, Error};
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode, Encode, EncodeValue};
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::spki::AlgorithmIdentifierOwned;

type Algorithm = &'static dyn SignatureVerificationAlgorithm;

pub struct Certificate(x509_cert::Certificate);

impl Certificate {
    pub fn parse(der: &CertificateDer) -> Result<Certificate, Error> {
        x509_cert::Certificate::from_der(der).map(Certificate).map_err(malformed)
    }

    pub fn is_version_1(&self) -> bool {
        self.0.tbs_certificate.version == x509_cert::Version::V1
    }

    pub fn public_key(&self) -> Result<SubjectPublicKeyInfoDer<'static>, Error> {
        Ok(self.0.tbs_certificate.subject_public_key_info.to_der().map_err(malformed)?.into())
    }

    pub fn check_validity(&self, now: UnixTime) -> Result<(), Error> {
        let validity = &self.0.tbs_certificate.validity;
        if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
            return Err(CertificateError::NotValidYet.into());
        }
        if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
            return Err(CertificateError::Expired.into());
        }
        Ok(())
    }

    /// Returns whether the certificate's key made the signature, by one of these algorithms.
    pub fn has_signed(&self, message: &[u8], signature: &[u8], algorithms: &[Algorithm]) -> bool {
        let key = &self.0.tbs_certificate.subject_public_key_info;
        algorithms.iter().any(|algorithm| {
            is_same(&key.algorithm, &algorithm.public_key_alg_id())
                && (algorithm.verify_signature(
                    key.subject_public_key.raw_bytes(),
                    message,
                    signature,
                ))
                .is_ok()
        })
    }

    pub fn is_issued_by(&self, issuer: &Certificate, algorithms: &[Algorithm]) -> bool {
        let x509_cert::Certificate { tbs_certificate: signed, signature_algorithm, signature } =
            &self.0;
        let mut algorithms = algorithms.to_vec();
        algorithms.retain(|algorithm| is_same(signature_algorithm, &algorithm.signature_alg_id()));
        signed.issuer == issuer.0.tbs_certificate.subject
            && (signed.to_der()).is_ok_and(|message| {
                issuer.has_signed(&message, signature.raw_bytes(), &algorithms)
            })
    }

    /// As in libpq, the common name counts only if no alternative name is of the host's kind.
    pub fn is_for(&self, host: &ServerName) -> bool {
        let signed = &self.0.tbs_certificate;
        let text = host.to_str();
        let Ok(alternatives) = signed.get::<SubjectAltName>() else { return false };
        let mut has_alternative = false;
        for name in alternatives.iter().flat_map(|(_, names)| &names.0) {
            let (is_of_kind, fits) = match (name, host) {
                (GeneralName::DnsName(name), _) => {
                    (matches!(host, ServerName::DnsName(_)), name_fits(name.as_bytes(), &text))
                }
                (GeneralName::IpAddress(_), ServerName::IpAddress(address)) => {
                    (true, *name == GeneralName::from(std::net::IpAddr::from(*address)))
                }
                _ => (false, false),
            };
            if fits {
                return true;
            }
            has_alternative |= is_of_kind;
        }
        let mut attributes = signed.subject.0.iter().flat_map(|part| part.0.iter());
        let common_name = attributes.find(|attribute| attribute.oid == COMMON_NAME);
        !has_alternative && common_name.is_some_and(|name| name_fits(name.value.value(), &text))
    }
}

/// Returns whether a certificate's name covers a host. A leading `*` stands for one label.
fn name_fits(name: &[u8], host: &str) -> bool {
    match (name.strip_prefix(b"*."), host.split_once('.')) {
        (Some(domain), Some((_, host_domain))) => {
            domain.eq_ignore_ascii_case(host_domain.as_bytes())
        }
        _ => name.eq_ignore_ascii_case(host.as_bytes()),
    }
}

/// rustls keeps an algorithm's identifier without its tag and length.
fn is_same(identifier: &AlgorithmIdentifierOwned, contents: &[u8]) -> bool {
    let mut buffer = [0; 128];
    let mut writer = x509_cert::der::SliceWriter::new(&mut buffer);
    identifier.encode_value(&mut writer).is_ok() && writer.finish() == Ok(contents)
}

fn malformed(_: x509_cert::der::Error) -> Error {
    CertificateError::BadEncoding.into()
}
