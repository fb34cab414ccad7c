//! The socket, as a running statement sees it.

use std::sync::Arc;

use parking_lot::Mutex;
use tarn_sql::{Client, Column, NoticeSink, Row};
use tarn_types::{Error, Format, Result, bail};

use super::socket::{Socket, Wait};
use crate::fatal;
use crate::protocol::backend::EmptyMessage;
use crate::protocol::frontend::Message;

/// Locks the socket for each call, so that between two the statement's code can send a notice.
pub(super) struct SocketClient<'a>(pub &'a Mutex<Socket>);

/// Returns what sends a session's notices at once. They stay queued while the socket is in use.
pub(super) fn send_notices(socket: &Arc<Mutex<Socket>>) -> NoticeSink {
    let socket = Arc::downgrade(socket);
    Box::new(move |notices| {
        let socket = socket.upgrade();
        let Some(mut socket) = socket.as_deref().and_then(Mutex::try_lock) else { return Ok(()) };
        notices.drain(..).for_each(|notice| socket.output.error(&notice));
        socket.flush(Wait::InStatement)
    })
}

impl Client for SocketClient<'_> {
    fn columns(&mut self, columns: &[Column]) -> Result<()> {
        let mut socket = self.0.lock();
        socket.output.row_description(Some(columns));
        socket.flush_if_full(Wait::InStatement)
    }

    fn row(&mut self, row: Row<'_>) -> Result<()> {
        let mut socket = self.0.lock();
        socket.output.data_row(row)?;
        socket.flush_if_full(Wait::InStatement)
    }

    /// Only queues the message, and so never fails: the statement may have committed already.
    fn complete(&mut self, tag: &str) -> Result<()> {
        let mut socket = self.0.lock();
        socket.output.command_complete(tag);
        Ok(())
    }

    fn empty(&mut self) -> Result<()> {
        let mut socket = self.0.lock();
        socket.output.empty_message(EmptyMessage::EmptyQuery);
        Ok(())
    }

    fn notice(&mut self, notice: &Error) -> Result<()> {
        let mut socket = self.0.lock();
        socket.output.error(notice);
        socket.flush(Wait::Indefinitely)
    }

    fn copy_in(&mut self, columns: usize, format: Format) -> Result<()> {
        let mut socket = self.0.lock();
        socket.output.copy_in_response(columns, format);
        socket.flush(Wait::Indefinitely)
    }

    fn copy_read(&mut self, buffer: &mut Vec<u8>) -> Result<bool> {
        let mut socket = self.0.lock();
        loop {
            let (tag, body) = socket.read_message(Wait::InStatement)?;
            match Message::decode(tag, body) {
                Ok(Message::CopyData(data)) => {
                    buffer.extend_from_slice(data);
                    return Ok(true);
                }
                Ok(Message::CopyDone) => return Ok(false),
                Ok(Message::CopyFail(reason)) => {
                    let reason = String::from_utf8_lossy(reason);
                    bail!(QUERY_CANCELED, "COPY from stdin failed: {reason}")
                }
                // Clients send these after Execute, before they know that it starts a COPY.
                Ok(Message::Flush | Message::Sync) => {}
                _ => {
                    return Err(fatal!(
                        PROTOCOL_VIOLATION,
                        "unexpected message type 0x{tag:02X} during COPY from stdin"
                    ));
                }
            }
        }
    }

    fn copy_out(&mut self, columns: usize, format: Format) -> Result<()> {
        let mut socket = self.0.lock();
        socket.output.copy_out_response(columns, format);
        Ok(())
    }

    fn copy_write(&mut self, line: &[u8]) -> Result<()> {
        let mut socket = self.0.lock();
        socket.output.copy_data(line)?;
        socket.flush_if_full(Wait::InStatement)
    }

    fn copy_done(&mut self) -> Result<()> {
        let mut socket = self.0.lock();
        socket.output.empty_message(EmptyMessage::CopyDone);
        Ok(())
    }
}
