//! The messages that clients send, decoded in place.

use smallvec::SmallVec;
use tarn_types::{Error, Format, Result, bail, err, utf8};

use crate::fatal;

/// PostgreSQL's limits, for messages that carry data and for those that carry only names.
const LARGE_BYTES_MAX: usize = 1 << 30;
const SMALL_BYTES_MAX: usize = 10_000;

type List<T> = SmallVec<[T; 8]>;

pub enum Message<'a> {
    /// The text of a statement is in the client's encoding.
    Query(&'a [u8]),
    Parse {
        statement: &'a str,
        sql: &'a [u8],
        parameter_oids: List<u32>,
    },
    Bind {
        portal: &'a str,
        statement: &'a str,
        parameter_formats: List<Format>,
        parameters: List<Option<&'a [u8]>>,
        result_formats: List<Format>,
    },
    Describe(StatementOrPortal<'a>),
    Execute {
        portal: &'a str,
        max_rows: u64,
    },
    Close(StatementOrPortal<'a>),
    Flush,
    Sync,
    CopyData(&'a [u8]),
    CopyDone,
    /// The reason is the client's own, in any encoding.
    CopyFail(&'a [u8]),
}

pub enum StatementOrPortal<'a> {
    Statement(&'a str),
    Portal(&'a str),
}

/// The tags that steer the message loop before a body is decoded.
pub mod tag {
    pub const QUERY: u8 = b'Q';
    pub const FUNCTION_CALL: u8 = b'F';
    pub const SYNC: u8 = b'S';
    pub const TERMINATE: u8 = b'X';
}

/// Returns how long a message may be. After an unknown tag, no later byte can be trusted.
pub fn length_max(tag: u8) -> Result<usize> {
    match tag {
        b'Q' | b'P' | b'B' | b'F' | b'd' => Ok(LARGE_BYTES_MAX),
        b'D' | b'E' | b'C' | b'H' | b'S' | b'X' | b'c' | b'f' => Ok(SMALL_BYTES_MAX),
        _ => Err(fatal!(PROTOCOL_VIOLATION, "invalid frontend message type {tag}")),
    }
}

impl<'a> Message<'a> {
    pub fn decode(tag: u8, body: &'a [u8]) -> Result<Self> {
        let mut body = Body(body);
        let message = match tag {
            tag::QUERY => Self::Query(body.terminated()?),
            b'P' => Self::Parse {
                statement: body.string()?,
                sql: body.terminated()?,
                parameter_oids: body.list(|body| body.array().map(u32::from_be_bytes))?,
            },
            b'B' => Self::Bind {
                portal: body.string()?,
                statement: body.string()?,
                parameter_formats: body.list(Body::format)?,
                parameters: body.list(Body::value)?,
                result_formats: body.list(Body::format)?,
            },
            b'D' => Self::Describe(body.target("DESCRIBE")?),
            b'E' => Self::Execute {
                portal: body.string()?,
                max_rows: body.int32()?.try_into().unwrap_or(0),
            },
            b'C' => Self::Close(body.target("CLOSE")?),
            b'H' => Self::Flush,
            tag::SYNC => Self::Sync,
            b'd' => return Ok(Self::CopyData(body.0)),
            b'c' => Self::CopyDone,
            b'f' => return Ok(Self::CopyFail(body.0.strip_suffix(&[0]).unwrap_or(body.0))),
            tag::FUNCTION_CALL => return Err(Error::unsupported("the function call protocol")),
            _ => bail!(PROTOCOL_VIOLATION, "invalid frontend message type {tag}"),
        };
        body.finish()?;
        Ok(message)
    }
}

/// The part of a message that is not decoded yet.
pub struct Body<'a>(pub &'a [u8]);

impl<'a> Body<'a> {
    pub fn int32(&mut self) -> Result<i32> {
        self.array().map(i32::from_be_bytes)
    }

    pub fn string(&mut self) -> Result<&'a str> {
        utf8(self.terminated()?)
    }

    fn terminated(&mut self) -> Result<&'a [u8]> {
        let Some(length) = memchr::memchr(0, self.0) else {
            bail!(PROTOCOL_VIOLATION, "invalid string in message");
        };
        Ok(&self.bytes(length + 1)?[..length])
    }

    pub fn finish(self) -> Result<()> {
        if !self.0.is_empty() {
            bail!(PROTOCOL_VIOLATION, "invalid message format");
        }
        Ok(())
    }

    fn bytes(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(too_short)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (array, rest) = self.0.split_first_chunk().ok_or_else(too_short)?;
        self.0 = rest;
        Ok(*array)
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<List<T>> {
        (0..u16::from_be_bytes(self.array()?)).map(|_| item(self)).collect()
    }

    fn format(&mut self) -> Result<Format> {
        match i16::from_be_bytes(self.array()?) {
            0 => Ok(Format::Text),
            1 => Ok(Format::Binary),
            code => bail!(INVALID_PARAMETER_VALUE, "unsupported format code: {code}"),
        }
    }

    pub fn value(&mut self) -> Result<Option<&'a [u8]>> {
        match self.int32()? {
            -1 => Ok(None),
            length => self.bytes(length.try_into().map_err(|_| too_short())?).map(Some),
        }
    }

    fn target(&mut self, message: &str) -> Result<StatementOrPortal<'a>> {
        match self.array()? {
            [b'S'] => self.string().map(StatementOrPortal::Statement),
            [b'P'] => self.string().map(StatementOrPortal::Portal),
            [other] => bail!(PROTOCOL_VIOLATION, "invalid {message} message subtype {other}"),
        }
    }
}

fn too_short() -> Error {
    err!(PROTOCOL_VIOLATION, "insufficient data left in message")
}

#[cfg(test)]
mod tests {
    use super::*;

    const BIND: &[u8] = b"p\0s\0\0\x01\0\x01\0\x02\xff\xff\xff\xff\0\0\0\x02hi\0\0";

    #[test]
    fn decodes_bind() {
        let Ok(Message::Bind { portal, parameter_formats, parameters, .. }) =
            Message::decode(b'B', BIND)
        else {
            panic!("not a Bind");
        };
        assert_eq!(portal, "p");
        assert_eq!(*parameter_formats, [Format::Binary]);
        assert_eq!(*parameters, [None, Some(&b"hi"[..])]);
    }

    #[test]
    fn a_body_of_the_wrong_length_is_an_error() {
        let padded = [BIND, b"\0"].concat();
        for length in (0..=padded.len()).filter(|&length| length != BIND.len()) {
            let code =
                Message::decode(b'B', &padded[..length]).err().map(|error| error.code.code());
            assert_eq!(code, Some("08P01"), "{length} bytes");
        }
    }
}
