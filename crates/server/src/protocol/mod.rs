//! The messages of PostgreSQL's protocol, as bytes. Nothing here touches a socket.

pub mod backend;
pub mod frontend;

/// A buffer that grew past this is given back once it is empty.
pub const RETAINED_BYTES_MAX: usize = 1 << 20;

/// What a client must know to cancel a session's statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CancelKey {
    pub pid: i32,
    pub secret: i32,
}
