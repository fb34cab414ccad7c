//! A client's socket: framing, buffers, and waits that can be interrupted.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::net::sockopt;
use tarn_sql::{SessionHandle, Transient};
use tarn_types::{Error, Result, Severity};

use crate::fatal;
use crate::net::doorbell::Doorbell;
use crate::net::stream::{Stream, Tls};
use crate::net::transport::Transport;
use crate::protocol::backend::Output;
use crate::protocol::{RETAINED_BYTES_MAX, frontend};

/// The usual size of the input buffer. It grows only as a longer message arrives.
const INPUT_BYTES: usize = 32 << 10;
const STARTUP_BYTES_MAX: usize = 10_000;
/// How often a wait for a stalled client looks whether it should end.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A client's machine that has vanished is probed after this long, and given up after as long
/// again.
const KEEPALIVE_IDLE: Duration = Duration::from_secs(60);
const KEEPALIVE_PROBES: u32 = 6;

/// What ends a wait for the client. The end of the session ends any wait.
#[derive(Clone, Copy)]
pub enum Wait<'a> {
    Indefinitely,
    /// A statement is running, and may be cancelled or time out.
    InStatement,
    /// A deadline, and the error for missing it.
    Until(Instant, &'a Error),
}

pub struct Socket {
    stream: Stream,
    /// `input[start..end]` has arrived and is not consumed yet.
    input: Vec<u8>,
    start: usize,
    end: usize,
    /// The socket's time-out. It is remembered, since setting it is a system call.
    read_timeout: Option<Duration>,
    #[cfg(target_os = "linux")]
    affinity: crate::scheduling::affinity::Affinity,
    pub output: Output,
    /// `None` during start-up.
    pub session: Option<SessionHandle>,
    /// Charges the last message to the memory budget, if the message was large.
    message_memory: Option<Transient>,
}

impl Socket {
    pub fn new(transport: Arc<Transport>) -> Result<Self> {
        transport.set_write_timeout(Some(POLL_INTERVAL)).map_err(lost)?;
        if let Some(tcp) = transport.tcp() {
            tcp.set_nodelay(true).map_err(lost)?;
            sockopt::set_socket_keepalive(tcp, true)
                .and_then(|()| sockopt::set_tcp_keepidle(tcp, KEEPALIVE_IDLE))
                .and_then(|()| sockopt::set_tcp_keepintvl(tcp, KEEPALIVE_IDLE / KEEPALIVE_PROBES))
                .and_then(|()| sockopt::set_tcp_keepcnt(tcp, KEEPALIVE_PROBES))
                .map_err(|error| lost(error.into()))?;
        }
        Ok(Self {
            stream: Stream::new(transport),
            input: vec![0; INPUT_BYTES],
            start: 0,
            end: 0,
            read_timeout: None,
            #[cfg(target_os = "linux")]
            affinity: crate::scheduling::affinity::Affinity::new(),
            output: Output::default(),
            session: None,
            message_memory: None,
        })
    }

    /// Returns the body of a start-up packet, which has no tag.
    pub fn read_packet(&mut self, wait: Wait) -> Result<&[u8]> {
        self.read_frame(0, STARTUP_BYTES_MAX, wait)
    }

    pub fn answer_encryption(&mut self, tls: Option<&Tls>, wait: Wait) -> Result<()> {
        // Anybody between the two sides could have injected bytes that came before the handshake.
        if tls.is_some() && self.start < self.end {
            return Err(fatal!(PROTOCOL_VIOLATION, "received unencrypted data after SSL request"));
        }
        self.output.encryption(tls.is_some());
        self.flush(wait)?;
        tls.map_or(Ok(()), |tls| self.stream.encrypt(tls))
    }

    pub fn is_encrypted(&self) -> bool {
        self.stream.is_encrypted()
    }

    /// Sends a step of the authentication, and returns the body of the answer.
    pub fn exchange(&mut self, wait: Wait) -> Result<&[u8]> {
        self.flush(wait)?;
        self.fill(1, wait)?;
        match self.input[self.start] {
            b'p' => self.read_frame(1, STARTUP_BYTES_MAX, wait),
            tag => {
                Err(fatal!(PROTOCOL_VIOLATION, "expected SASL response, got message type {tag}"))
            }
        }
    }

    /// Returns the tag and the body of the next message. An interrupted read loses nothing.
    pub fn read_message(&mut self, wait: Wait) -> Result<(u8, &[u8])> {
        self.fill(1, wait)?;
        let tag = self.input[self.start];
        Ok((tag, self.read_frame(1, frontend::length_max(tag)?, wait)?))
    }

    /// Returns true once a message has begun to arrive, or the input has ended. Returns false if the
    /// bell may have rung first.
    pub fn await_message(&mut self, bell: &Doorbell, wait: Wait) -> Result<bool> {
        if self.start < self.end {
            return Ok(true);
        }
        self.check_session(wait)?;
        let timeout = match wait {
            Wait::Until(deadline, _) => Some(deadline.saturating_duration_since(Instant::now())),
            _ => None,
        };
        if !self.stream.has_unread() && !bell.wait(&self.stream.transport, timeout).map_err(lost)? {
            return Ok(false);
        }
        self.make_room(1);
        match self.stream.read(&mut self.input[self.end..]) {
            Ok(read) => self.end += read,
            // What came was a part of a TLS record, or one with no data.
            Err(error) if is_transient(&error) => return Ok(false),
            Err(error) => return Err(lost(error)),
        }
        Ok(true)
    }

    /// Consumes `offset` bytes, a length that counts itself, and the body, which it returns.
    fn read_frame(&mut self, offset: usize, length_max: usize, wait: Wait) -> Result<&[u8]> {
        self.message_memory = None;
        self.fill(offset + 4, wait)?;
        let length = std::array::from_fn(|index| self.input[self.start + offset + index]);
        let length = u32::from_be_bytes(length) as usize;
        if !(4..=length_max).contains(&length) {
            return Err(fatal!(PROTOCOL_VIOLATION, "invalid message length"));
        }
        if let Some(session) = self.session.as_ref().filter(|_| length > RETAINED_BYTES_MAX) {
            match session.reserve_message(length) {
                Ok(memory) => self.message_memory = Some(memory),
                Err(error) => {
                    // A client that is still sending would not read the error.
                    self.discard(offset + length, wait)?;
                    return Err(error.with_severity(Severity::Fatal));
                }
            }
        }
        self.fill(offset + length, wait)?;
        let body = self.start + offset + 4;
        self.start += offset + length;
        Ok(&self.input[body..self.start])
    }

    fn discard(&mut self, mut count: usize, wait: Wait) -> Result<()> {
        while count > 0 {
            self.fill(1, wait)?;
            let arrived = count.min(self.end - self.start);
            (self.start, count) = (self.start + arrived, count - arrived);
        }
        Ok(())
    }

    /// Reads until `count` bytes are waiting.
    fn fill(&mut self, count: usize, wait: Wait) -> Result<()> {
        let mut stalled_since = None;
        while self.end - self.start < count {
            self.make_room(count);
            let timeout = match wait {
                Wait::Indefinitely => None,
                Wait::InStatement => {
                    self.check_session(wait)?;
                    Some(POLL_INTERVAL)
                }
                Wait::Until(deadline, error) => {
                    let left = deadline.saturating_duration_since(Instant::now());
                    Some(if left.is_zero() { return Err(error.clone()) } else { left })
                }
            };
            if timeout != self.read_timeout {
                self.stream.transport.set_read_timeout(timeout).map_err(lost)?;
                self.read_timeout = timeout;
            }
            match self.stream.read(&mut self.input[self.end..]) {
                Ok(0) => {
                    // Terminating a session wakes its reader in this way.
                    self.check_session(Wait::Indefinitely)?;
                    return Err(lost(ErrorKind::UnexpectedEof.into()));
                }
                Ok(read) => (self.end, stalled_since) = (self.end + read, None),
                Err(error) if is_transient(&error) => {
                    if let Wait::InStatement = wait {
                        self.check_stall(&mut stalled_since)?;
                    }
                }
                Err(error) => return Err(lost(error)),
            }
        }
        Ok(())
    }

    fn make_room(&mut self, count: usize) {
        if self.start > 0 {
            self.input.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.end == self.input.len() {
            self.input.resize(count.min(2 * self.end), 0);
        } else if self.end == 0 && self.input.len() > RETAINED_BYTES_MAX {
            self.input = vec![0; INPUT_BYTES];
        }
    }

    /// Sends the output. What an interruption leaves unsent stays queued.
    pub fn flush(&mut self, wait: Wait) -> Result<()> {
        let mut stalled_since = None;
        let mut is_first = true;
        while !self.output.unsent().is_empty() || self.stream.has_unsent() {
            if !std::mem::take(&mut is_first) {
                self.check_session(wait)?;
            }
            match self.stream.write(self.output.unsent()) {
                Ok(written) => {
                    self.output.mark_sent(written);
                    stalled_since = None;
                }
                Err(error) if is_transient(&error) => self.check_stall(&mut stalled_since)?,
                Err(error) => return Err(lost(error)),
            }
        }
        Ok(())
    }

    /// Call this before a reply. After the reply, the last packet to arrive may be its
    /// acknowledgement.
    pub fn follow_client_core(&mut self) {
        #[cfg(target_os = "linux")]
        if let Some(tcp) = self.stream.transport.tcp() {
            self.affinity.follow(tcp);
        }
    }

    /// Bounds the memory that a long result or a long pipeline takes.
    pub fn flush_if_full(&mut self, wait: Wait) -> Result<()> {
        if self.output.is_full() { self.flush(wait) } else { Ok(()) }
    }

    /// Ends the connection, with one attempt to say why: the client may not be listening.
    pub fn close(&mut self, reason: Option<&Error>) {
        reason.into_iter().for_each(|error| self.output.error(error));
        self.stream.close(self.output.unsent());
    }

    fn check_stall(&self, since: &mut Option<Instant>) -> Result<()> {
        let stalled_for = since.get_or_insert_with(Instant::now).elapsed();
        match self.session.as_ref().and_then(SessionHandle::stall_limit) {
            Some(limit) if stalled_for >= limit => Err(fatal!(
                IDLE_IN_TRANSACTION_SESSION_TIMEOUT,
                "terminating connection because the client has stalled"
            )),
            _ => Ok(()),
        }
    }

    fn check_session(&self, wait: Wait) -> Result<()> {
        match (self.session.as_ref().map(SessionHandle::check), wait) {
            (Some(Err(error)), Wait::InStatement) => Err(error),
            (Some(Err(error)), _) if error.severity == Severity::Fatal => Err(error),
            (_, Wait::Until(deadline, error)) if Instant::now() >= deadline => Err(error.clone()),
            _ => Ok(()),
        }
    }
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted)
}

fn lost(error: io::Error) -> Error {
    fatal!(CONNECTION_FAILURE, "connection to client lost: {error}")
}
