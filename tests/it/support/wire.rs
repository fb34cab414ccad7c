//! A bare client. It sends exactly the messages it is told to, and can wait with a time-out.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use crate::support::server::WAIT_MAX;

pub const PROTOCOL_3_0: u32 = 3 << 16;

pub struct Wire {
    stream: TcpStream,
    input: Vec<u8>,
    /// The process id and the secret, as a cancel request carries them.
    pub cancel_key: Vec<u8>,
}

#[derive(Debug, PartialEq)]
pub enum Message {
    /// The name and type OID of each column.
    Columns(Vec<(String, u32)>),
    /// A null is `NULL`.
    Row(Vec<String>),
    Complete(String),
    Error {
        severity: String,
        code: String,
        text: String,
    },
    Ready(char),
    Other(char, Vec<u8>),
    Closed,
}

impl Wire {
    /// Opens the socket and sends nothing.
    pub fn open(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        Self { stream, input: Vec::new(), cancel_key: Vec::new() }
    }

    pub fn connect(address: SocketAddr, user: &str, database: &str) -> Result<Self, String> {
        let mut wire = Self::open(address);
        wire.packet(PROTOCOL_3_0, format!("user\0{user}\0database\0{database}\0\0").as_bytes());
        loop {
            match wire.receive() {
                Message::Other('K', key) => wire.cancel_key = key,
                Message::Other('R', method) if method != [0; 4] => {
                    return Err("the server wants a password".into());
                }
                Message::Other(..) => {}
                Message::Ready(_) => return Ok(wire),
                other => return Err(format!("{other:?}")),
            }
        }
    }

    pub fn pid(&self) -> u32 {
        number(&mut &self.cancel_key[..], 4)
    }

    /// A failure to send shows as [`Message::Closed`] when receiving.
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        let _ = self.stream.write_all(bytes);
        self
    }

    pub fn stop_sending(&mut self) {
        let _ = self.stream.shutdown(std::net::Shutdown::Write);
    }

    /// Sends a start-up packet.
    pub fn packet(&mut self, code: u32, body: &[u8]) -> &mut Self {
        self.bytes(&[&(body.len() as u32 + 8).to_be_bytes(), &code.to_be_bytes(), body].concat())
    }

    pub fn send(&mut self, tag: char, body: &[u8]) -> &mut Self {
        self.bytes(&[&[tag as u8][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat())
    }

    pub fn query(&mut self, sql: &str) -> &mut Self {
        self.send('Q', format!("{sql}\0").as_bytes())
    }

    /// Parses the unnamed statement.
    pub fn parse(&mut self, sql: &str) -> &mut Self {
        self.send('P', format!("\0{sql}\0\0\0").as_bytes())
    }

    /// Binds the unnamed statement to the unnamed portal, with text parameters.
    pub fn bind(&mut self, parameters: &[&[u8]]) -> &mut Self {
        let mut body = vec![0, 0, 0, 0, 0, parameters.len() as u8];
        for parameter in parameters {
            body.extend((parameter.len() as u32).to_be_bytes());
            body.extend(*parameter);
        }
        body.extend([0, 0]);
        self.send('B', &body)
    }

    pub fn execute(&mut self, max_rows: u8) -> &mut Self {
        self.send('E', &[0, 0, 0, 0, max_rows])
    }

    pub fn sync(&mut self) -> &mut Self {
        self.send('S', &[])
    }

    pub fn receive_byte(&mut self) -> u8 {
        let mut byte = [0];
        self.stream.read_exact(&mut byte).unwrap();
        byte[0]
    }

    pub fn receive(&mut self) -> Message {
        self.receive_within(WAIT_MAX).expect("the server should answer")
    }

    /// `None` if the server stays silent for that long.
    pub fn receive_within(&mut self, limit: Duration) -> Option<Message> {
        // Some systems refuse this on a connection that was reset, which the read then reports.
        let _ = self.stream.set_read_timeout(Some(limit));
        loop {
            let end = self.input.get(1..5).map(|mut length| 1 + number(&mut length, 4) as usize);
            if let Some(end) = end.filter(|&end| end <= self.input.len()) {
                let message = decode(self.input[0].into(), &self.input[5..end]);
                self.input.drain(..end);
                return Some(message);
            }
            let mut piece = [0; 8192];
            match self.stream.read(&mut piece).map_err(|error| error.kind()) {
                Ok(length @ 1..) => self.input.extend(&piece[..length]),
                Err(ErrorKind::WouldBlock | ErrorKind::TimedOut) => return None,
                Err(ErrorKind::Interrupted) => {}
                Ok(0) | Err(_) => return Some(Message::Closed),
            }
        }
    }

    /// Sums up the messages up to ReadyForQuery, the start of a COPY from the client, or the end.
    pub fn answer(&mut self) -> String {
        let mut summary = Vec::new();
        loop {
            let message = self.receive();
            summary.push(match &message {
                Message::Columns(_) => "T".to_owned(),
                Message::Row(values) => format!("[{}]", values.join("|")),
                Message::Complete(tag) => tag.clone(),
                Message::Error { severity, code, .. } => format!("{severity} {code}"),
                Message::Ready(status) => format!("ready {status}"),
                Message::Other(tag, _) => tag.to_string(),
                Message::Closed => "closed".to_owned(),
            });
            if matches!(message, Message::Ready(_) | Message::Other('G', _) | Message::Closed) {
                return summary.join(", ");
            }
        }
    }

    /// Runs statements that must succeed, and returns the first value of the last row.
    #[track_caller]
    pub fn run(&mut self, sql: &str) -> String {
        self.query(sql);
        let mut value = String::new();
        loop {
            match self.receive() {
                Message::Row(mut values) => value = values.swap_remove(0),
                Message::Ready(_) => return value,
                failure @ (Message::Error { .. } | Message::Closed) => panic!("{sql}: {failure:?}"),
                _ => {}
            }
        }
    }
}

fn decode(tag: char, mut body: &[u8]) -> Message {
    let body = &mut body;
    match tag {
        'T' => {
            let columns = (0..number(body, 2)).map(|_| {
                let name = string(body);
                let details = take(body, 18);
                (name, number(&mut &details[6..], 4))
            });
            Message::Columns(columns.collect())
        }
        'D' => {
            let values = (0..number(body, 2)).map(|_| match number(body, 4) {
                u32::MAX => "NULL".to_owned(),
                length => String::from_utf8_lossy(take(body, length as usize)).into_owned(),
            });
            Message::Row(values.collect())
        }
        'C' => Message::Complete(string(body)),
        'E' => {
            let field = |code: u8| {
                let text =
                    body.split(|&byte| byte == 0).find_map(|part| part.strip_prefix(&[code]));
                String::from_utf8_lossy(text.unwrap()).into_owned()
            };
            Message::Error { severity: field(b'V'), code: field(b'C'), text: field(b'M') }
        }
        'Z' => Message::Ready(body[0].into()),
        _ => Message::Other(tag, body.to_vec()),
    }
}

fn take<'a>(body: &mut &'a [u8], count: usize) -> &'a [u8] {
    body.split_off(..count).unwrap()
}

fn number(body: &mut &[u8], size: usize) -> u32 {
    take(body, size).iter().fold(0, |number, &byte| number << 8 | u32::from(byte))
}

fn string(body: &mut &[u8]) -> String {
    let length = body.iter().position(|&byte| byte == 0).unwrap();
    String::from_utf8(take(body, length + 1)[..length].to_vec()).unwrap()
}
