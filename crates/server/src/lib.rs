//! PostgreSQL's wire protocol for Tarn.
//!
//! The engine is synchronous, so each connection is a thread on a blocking socket, and a round
//! trip costs one read and one write. Messages are read in place and written straight into the
//! output buffer: a codec with owned messages would allocate for every row.
//!
//! ```text
//! listener      accepts clients; starts the watchdog, and serves metrics
//! connection/   start-up, authentication and the message loop, around a tarn_sql::Session
//! registry      the open connections
//! protocol/     what clients send, and what the server answers
//! net/          TCP, Unix sockets and TLS
//! scheduling/   hints to the kernel
//! ```

mod connection;
mod listener;
mod metrics;
mod net;
mod options;
mod protocol;
mod registry;
#[cfg(target_os = "linux")]
mod scheduling;
mod watchdog;

pub use listener::{Listener, Server};
pub use net::stream::Tls;
pub use options::Options;

/// Like `err!`, for an error that ends the connection.
macro_rules! fatal {
    ($($arguments:tt)+) => {
        tarn_types::err!($($arguments)+).with_severity(tarn_types::Severity::Fatal)
    };
}
use fatal;
