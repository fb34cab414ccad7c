//! PostgreSQL's wire protocol for Tarn.
//!
//! The engine is synchronous, so each connection is a thread on a blocking socket, and a round
//! trip costs one read and one write. Messages are read in place and written straight into the
//! output buffer: a codec with owned messages would allocate for every row.
//!
//! ```text
//! listener -> startup -> connection -> tarn_sql::Session
//!                           |  frontend: what clients send
//!                           |  backend: what the server answers
//!                         socket: buffers, and waits that can be interrupted
//! ```

mod backend;
mod connection;
mod frontend;
mod listener;
mod registry;
mod socket;
mod startup;

pub use listener::{Listener, Server};

/// Like `err!`, for an error that ends the connection.
macro_rules! fatal {
    ($($arguments:tt)+) => {
        tarn_types::err!($($arguments)+).with_severity(tarn_types::Severity::Fatal)
    };
}
use fatal;
