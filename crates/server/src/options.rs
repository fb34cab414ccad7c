//! The settings of a server.

use std::time::Duration;

use crate::net::stream::Tls;

pub struct Options {
    /// If this is set, a client beyond loopback must use TLS.
    pub tls: Option<Tls>,
    pub login_timeout: Duration,
    /// A statement that takes this long is logged.
    pub slow_statement: Duration,
    /// A snapshot that is held this long is logged.
    pub long_snapshot: Duration,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            tls: None,
            login_timeout: Duration::from_secs(60),
            slow_statement: Duration::from_secs(1),
            long_snapshot: Duration::from_secs(300),
        }
    }
}
