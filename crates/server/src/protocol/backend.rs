//! The messages that the server sends, encoded into one reused buffer.

use tarn_sql::Charset;
use tarn_sql::{Column, Notification, Row, TransactionStatus};
use tarn_types::{Error, Format, Result, Severity, Type, bail};

use crate::protocol::{CancelKey, RETAINED_BYTES_MAX};

/// The output is sent once this much has gathered.
const FULL_BYTES: usize = 64 << 10;
const ROW_BYTES_MAX: usize = 1 << 30;
/// An error can quote its input, and must stay small enough to send.
const FIELD_BYTES_MAX: usize = 1 << 20;

/// The messages that have no body.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum EmptyMessage {
    ParseComplete = b'1',
    BindComplete = b'2',
    CloseComplete = b'3',
    NoData = b'n',
    PortalSuspended = b's',
    EmptyQuery = b'I',
    CopyDone = b'c',
}

/// Messages that wait to be sent.
#[derive(Default)]
pub struct Output {
    buffer: Vec<u8>,
    sent: usize,
    /// Where the last whole message ends. An error or a panic can leave half a message after that.
    whole: usize,
    /// The encoding of names and messages. `None` during start-up.
    pub charset: Option<Charset>,
}

impl Output {
    pub fn unsent(&self) -> &[u8] {
        &self.buffer[self.sent..self.whole]
    }

    pub fn mark_sent(&mut self, count: usize) {
        self.sent += count;
        if self.sent == self.whole {
            (self.sent, self.whole) = (0, 0);
            self.buffer.clear();
            self.buffer.shrink_to(RETAINED_BYTES_MAX);
        }
    }

    pub fn is_full(&self) -> bool {
        self.whole >= FULL_BYTES
    }

    /// The answer to a request for TLS or GSS: one bare byte.
    pub fn encryption(&mut self, is_accepted: bool) {
        self.buffer.push(if is_accepted { b'S' } else { b'N' });
        self.whole = self.buffer.len();
    }

    pub fn negotiate_protocol(&mut self, version: i32, unknown_options: &[String]) {
        self.begin(b'v').int32(version).int32(unknown_options.len() as i32);
        for option in unknown_options {
            self.string(option);
        }
        self.end();
    }

    pub fn authentication(&mut self, code: i32, data: &[u8]) {
        self.begin(b'R').int32(code).bytes(data).end();
    }

    pub fn authentication_ok(&mut self) {
        self.authentication(0, &[]);
    }

    pub fn cancel_key(&mut self, key: CancelKey) {
        self.begin(b'K').int32(key.pid).int32(key.secret).end();
    }

    pub fn parameter_status(&mut self, name: &str, value: &str) {
        self.begin(b'S').string(name).string(value).end();
    }

    pub fn notification(&mut self, Notification { pid, channel, payload }: &Notification) {
        self.begin(b'A').int32(*pid).string(channel).string(payload).end();
    }

    pub fn ready_for_query(&mut self, status: TransactionStatus) {
        let status = match status {
            TransactionStatus::Idle => b"I",
            TransactionStatus::InTransaction => b"T",
            TransactionStatus::Failed => b"E",
        };
        self.begin(b'Z').bytes(status).end();
    }

    pub fn empty_message(&mut self, message: EmptyMessage) {
        self.begin(message as u8).end();
    }

    pub fn parameter_description(&mut self, types: &[Type]) {
        self.begin(b't').count(types.len());
        for ty in types {
            self.oid(ty.oid());
        }
        self.end();
    }

    /// `None` describes a statement that returns no rows.
    pub fn row_description(&mut self, columns: Option<&[Column]>) {
        let Some(columns) = columns else { return self.empty_message(EmptyMessage::NoData) };
        self.begin(b'T').count(columns.len());
        for column in columns {
            let (table, number) = column.origin.unwrap_or_default();
            self.string(&column.name).oid(table).int16(number);
            self.oid(column.ty.oid()).int16(column.ty.size()).int32(column.typmod);
            self.int16((column.format == Format::Binary).into());
        }
        self.end();
    }

    pub fn data_row(&mut self, row: Row<'_>) -> Result<()> {
        self.begin(b'D').count(row.values.len());
        for (index, value) in row.values.iter().enumerate() {
            self.int32(-1);
            if !value.is_null() {
                let start = self.buffer.len();
                row.write(index, &mut self.buffer)?;
                check_row_length(self.buffer.len() - self.whole)?;
                self.set_length(start - 4, self.buffer.len() - start);
            }
        }
        self.end();
        Ok(())
    }

    pub fn command_complete(&mut self, tag: &str) {
        self.begin(b'C').string(tag).end();
    }

    pub fn copy_in_response(&mut self, columns: usize, format: Format) {
        self.copy_response(b'G', columns, format);
    }

    pub fn copy_out_response(&mut self, columns: usize, format: Format) {
        self.copy_response(b'H', columns, format);
    }

    /// The message has the format of the whole copy, and then the format of each column.
    fn copy_response(&mut self, tag: u8, columns: usize, format: Format) {
        let code = u8::from(format == Format::Binary);
        self.begin(tag).bytes(&[code]).count(columns).bytes(&[0, code].repeat(columns)).end();
    }

    pub fn copy_data(&mut self, line: &[u8]) -> Result<()> {
        check_row_length(line.len())?;
        self.begin(b'd').bytes(line).end();
        Ok(())
    }

    /// An ErrorResponse or a NoticeResponse, by the severity.
    pub fn error(&mut self, error: &Error) {
        let is_notice = error.severity < Severity::Error;
        let position = error.position.map(|position| position.to_string());
        let fields = [
            (b'S', Some(error.severity.as_str())),
            (b'V', Some(error.severity.as_str())),
            (b'C', Some(error.code.code())),
            (b'M', Some(error.message.as_str())),
            (b'D', error.detail.as_deref()),
            (b'H', error.hint.as_deref()),
            (b'P', position.as_deref()),
            (b'W', error.context.as_deref()),
            (b's', error.schema.as_deref()),
            (b't', error.table.as_deref()),
            (b'c', error.column.as_deref()),
            (b'n', error.constraint.as_deref()),
            (b'd', error.data_type.as_deref()),
            (b'R', error.routine),
        ];
        self.begin(if is_notice { b'N' } else { b'E' });
        for (code, text) in fields {
            if let Some(text) = text {
                let text = &text[..text.floor_char_boundary(FIELD_BYTES_MAX)];
                self.bytes(&[code]).string(&text.replace('\0', "\\0"));
            }
        }
        self.bytes(&[0]).end();
    }

    fn begin(&mut self, tag: u8) -> &mut Self {
        self.buffer.truncate(self.whole);
        self.bytes(&[tag, 0, 0, 0, 0])
    }

    fn end(&mut self) {
        self.set_length(self.whole + 1, self.buffer.len() - self.whole - 1);
        self.whole = self.buffer.len();
    }

    fn set_length(&mut self, at: usize, length: usize) {
        self.buffer[at..at + 4].copy_from_slice(&(length as u32).to_be_bytes());
    }

    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.buffer.extend_from_slice(bytes);
        self
    }

    fn string(&mut self, text: &str) -> &mut Self {
        self.bytes(&self.charset.unwrap_or(Charset::UTF8).encode_lossy(text)).bytes(&[0])
    }

    fn count(&mut self, count: usize) -> &mut Self {
        self.bytes(&(count as u16).to_be_bytes())
    }

    fn int16(&mut self, number: i16) -> &mut Self {
        self.bytes(&number.to_be_bytes())
    }

    fn int32(&mut self, number: i32) -> &mut Self {
        self.bytes(&number.to_be_bytes())
    }

    fn oid(&mut self, oid: u32) -> &mut Self {
        self.bytes(&oid.to_be_bytes())
    }
}

fn check_row_length(length: usize) -> Result<()> {
    if length > ROW_BYTES_MAX {
        bail!(PROGRAM_LIMIT_EXCEEDED, "a row of the result is longer than 1 GB");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_message_is_never_sent() {
        let mut output = Output::default();
        output.empty_message(EmptyMessage::BindComplete);
        output.begin(b'D').count(1);
        assert_eq!(output.unsent(), b"2\0\0\0\x04");
        output.mark_sent(2);
        output.command_complete("OK");
        assert_eq!(output.unsent(), b"\0\0\x04C\0\0\0\x07OK\0");
    }
}
