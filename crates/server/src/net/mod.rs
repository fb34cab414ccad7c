//! Sockets and TLS, and who is at the other end. Nothing here knows the protocol.

pub mod doorbell;
pub mod peer;
pub mod stream;
pub mod transport;
pub mod unix;

use std::net::SocketAddr;

pub fn is_local(address: SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}
