//! What the tests share: servers to run, and a bare client.

pub mod peer;
pub mod server;
pub mod wire;
