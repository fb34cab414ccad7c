//! libpq's `sslmode` and `sslrootcert`.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use tarn_types::{Error, Result, bail, err};
use tokio_postgres::Config;
use tokio_postgres::config::{self, Host};

use crate::verifier::Verifier;
use crate::{Connector, provider, read_certificates};

/// In place of a file, this stands for the roots that the operating system trusts.
const SYSTEM_ROOTS: &str = "system";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SslMode {
    Disable,
    /// TLS if the server offers it.
    Prefer,
    Require,
    /// TLS, and a trusted root vouches for the server's certificate.
    VerifyCa,
    /// As `VerifyCa`, and the certificate is for the host.
    VerifyFull,
}

impl FromStr for SslMode {
    type Err = Error;

    fn from_str(text: &str) -> Result<SslMode> {
        Ok(match text {
            "disable" => SslMode::Disable,
            "allow" | "prefer" => SslMode::Prefer,
            "require" => SslMode::Require,
            "verify-ca" => SslMode::VerifyCa,
            "verify-full" => SslMode::VerifyFull,
            _ => bail!(INVALID_PARAMETER_VALUE, "invalid sslmode value: \"{text}\""),
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    /// By default `prefer` on this machine, and `require` beyond it.
    pub mode: Option<SslMode>,
    /// A PEM file, or `system`. If this is set, the server's certificate is verified in every mode.
    pub root_certificates: Option<PathBuf>,
}

impl Settings {
    /// Takes the settings out of a URL or a connection string, and returns the rest, which is
    /// for the client to parse.
    pub fn split(text: &str) -> Result<(Settings, String)> {
        let mut settings = Settings::default();
        let mut rest = Vec::new();
        if ["postgres://", "postgresql://"].iter().any(|scheme| text.starts_with(scheme)) {
            // The client lets a password have a question mark.
            let host = text.find('@').unwrap_or(0);
            let Some(mark) = text[host..].find('?') else { return Ok((settings, text.into())) };
            let (url, query) = text.split_at(host + mark + 1);
            for pair in query.split('&') {
                let (name, value) = pair.split_once('=').unwrap_or_default();
                if !settings.set(name, &percent_decode_str(value).decode_utf8_lossy())? {
                    rest.push(pair);
                }
            }
            return Ok((settings, format!("{url}{}", rest.join("&"))));
        }
        let mut unread = text;
        while let Some((name, after)) = unread.split_once('=') {
            let (value, after) = take_value(after.trim_start());
            if !settings.set(name.trim(), &value)? {
                rest.push(&unread[..unread.len() - after.len()]);
            }
            unread = after;
        }
        rest.push(unread);
        Ok((settings, rest.join(" ")))
    }

    /// Returns false for a name that is not one of these settings.
    fn set(&mut self, name: &str, value: &str) -> Result<bool> {
        match name {
            "sslmode" => self.mode = Some(value.parse()?),
            "sslrootcert" => self.root_certificates = (!value.is_empty()).then(|| value.into()),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Sets the mode of a client whose hosts are known, and returns what to connect it with.
    pub fn connector(&self, client: &mut Config) -> Result<Connector> {
        let trusts_system = self.root_certificates.as_deref() == Some(Path::new(SYSTEM_ROOTS));
        let is_unix = |host: &Host| !matches!(host, Host::Tcp(_));
        let mode = match self.mode {
            // As in libpq, a Unix socket is never encrypted.
            _ if client.get_hostaddrs().is_empty() && client.get_hosts().iter().all(is_unix) => {
                SslMode::Disable
            }
            // Anybody can get a certificate from those roots, so only its name proves something.
            Some(mode) if trusts_system && mode != SslMode::VerifyFull => {
                bail!(INVALID_PARAMETER_VALUE, "sslrootcert=system needs sslmode=verify-full")
            }
            Some(mode) => mode,
            None if trusts_system => SslMode::VerifyFull,
            None if is_on_this_machine(client) => SslMode::Prefer,
            None => SslMode::Require,
        };
        client.ssl_mode(match mode {
            SslMode::Disable => config::SslMode::Disable,
            SslMode::Prefer => config::SslMode::Prefer,
            _ => config::SslMode::Require,
        });
        let roots = match &self.root_certificates {
            _ if mode == SslMode::Disable => None,
            Some(_) if trusts_system => Some(rustls_native_certs::load_native_certs().certs),
            Some(file) => Some(read_certificates(file)?),
            None if mode < SslMode::VerifyCa => None,
            None => Some(read_certificates(&default_roots()).map_err(|error| {
                error.with_hint("Name the file with sslrootcert, or use sslrootcert=system.")
            })?),
        };
        let provider = provider();
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Verifier { roots, checks_name: mode == SslMode::VerifyFull, algorithms };
        let mut tls = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|cause| err!(INTERNAL_ERROR, "could not set up TLS: {cause}"))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();
        tls.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(Connector(Arc::new(tls)))
    }
}

fn default_roots() -> PathBuf {
    std::env::home_dir().unwrap_or_default().join(".postgresql/root.crt")
}

fn is_on_this_machine(client: &Config) -> bool {
    let is_loopback = |address: &IpAddr| address.to_canonical().is_loopback();
    match client.get_hostaddrs() {
        [] => client.get_hosts().iter().all(|host| match host {
            Host::Tcp(name) => name == "localhost" || name.parse().as_ref().is_ok_and(is_loopback),
            Host::Unix(_) => true,
        }),
        addresses => addresses.iter().all(is_loopback),
    }
}

/// Splits off the value, quoted or not, with which a part of a connection string starts.
fn take_value(text: &str) -> (String, &str) {
    let is_quoted = text.starts_with('\'');
    let mut value = String::new();
    let mut characters = text[usize::from(is_quoted)..].chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => value.extend(characters.next()),
            '\'' if is_quoted => break,
            _ if character.is_whitespace() && !is_quoted => break,
            _ => value.push(character),
        }
    }
    (value, characters.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_settings_come_out_of_both_notations() {
        for text in [
            r"password='a sslmode=b\'' sslmode = verify-ca host=h sslrootcert='my ca'",
            "postgresql://:a%20sslmode%3Db'@?sslmode=verify-ca&host=h&sslrootcert=my%20ca",
        ] {
            let (settings, rest) = Settings::split(text).unwrap();
            assert_eq!(settings.mode, Some(SslMode::VerifyCa));
            assert_eq!(settings.root_certificates, Some("my ca".into()));
            assert_eq!(rest.parse::<Config>().unwrap().get_password(), Some(&b"a sslmode=b'"[..]));
        }
        assert!(Settings::split("sslmode=verify").is_err());
    }

    #[test]
    fn tls_is_the_default_beyond_loopback() {
        for (text, expected) in [
            ("host=localhost", config::SslMode::Prefer),
            ("host=::1,127.0.0.2", config::SslMode::Prefer),
            ("host=/tmp sslmode=require", config::SslMode::Disable),
            ("host=db.example", config::SslMode::Require),
            ("host=localhost,192.0.2.1", config::SslMode::Require),
            ("host=localhost hostaddr=192.0.2.1", config::SslMode::Require),
            ("host=db.example sslmode=disable", config::SslMode::Disable),
        ] {
            let (settings, rest) = Settings::split(text).unwrap();
            let mut client = rest.parse().unwrap();
            settings.connector(&mut client).unwrap();
            assert_eq!(client.get_ssl_mode(), expected, "{text}");
        }
    }
}
