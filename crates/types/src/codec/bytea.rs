//! `bytea`, in the hex or the escape format.

use super::text::octal;
use super::{Codec, Input};
use crate::env::Env;
use crate::error::Result;
use crate::ty::Type;
use crate::value::Value;
use crate::{bail, err};

pub(super) struct ByteaCodec;

impl Codec for ByteaCodec {
    fn parse(&self, _: Type, text: &str, _: &dyn Env) -> Result<Value> {
        Ok(text.strip_prefix("\\x").map_or_else(|| unescape(text.as_bytes()), from_hex)?.into())
    }

    fn print(&self, _: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        if env.escapes_bytes() {
            value.as_bytes()?.iter().for_each(|&byte| match byte {
                b'\\' => out.extend([byte; 2]),
                b' '..=b'~' => out.push(byte),
                _ => out.extend([
                    b'\\',
                    b'0' + (byte >> 6),
                    b'0' + (byte >> 3 & 7),
                    b'0' + (byte & 7),
                ]),
            });
            return Ok(());
        }
        out.extend(b"\\x");
        out.extend(value.as_bytes()?.iter().copied().flat_map(hex_digits));
        Ok(())
    }

    fn receive(&self, _: Type, input: &mut Input, _: &dyn Env) -> Result<Value> {
        Ok(input.rest().into())
    }

    fn send(&self, _: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        out.extend_from_slice(value.as_bytes()?);
        Ok(())
    }
}

pub(crate) fn hex_digits(byte: u8) -> [u8; 2] {
    [byte >> 4, byte & 15].map(|nibble| b"0123456789abcdef"[usize::from(nibble)])
}

pub(crate) fn from_hex(text: &str) -> Result<Vec<u8>> {
    let digit = |c: char| {
        let invalid = || err!(INVALID_PARAMETER_VALUE, "invalid hexadecimal digit: \"{c}\"");
        c.to_digit(16).map(|digit| digit as u8).ok_or_else(invalid)
    };
    let mut bytes = Vec::with_capacity(text.len() / 2);
    let mut chars = text.chars();
    while let Some(high) = chars.find(|c| !matches!(c, ' ' | '\t' | '\n' | '\r')) {
        let high = digit(high)?;
        let Some(low) = chars.next() else {
            bail!(INVALID_PARAMETER_VALUE, "invalid hexadecimal data: odd number of digits");
        };
        bytes.push(high << 4 | digit(low)?);
    }
    Ok(bytes)
}

pub(crate) fn unescape(mut text: &[u8]) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(text.len());
    loop {
        let (byte, length) = match *text {
            [] => return Ok(bytes),
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => (octal(a, b, c), 4),
            [b'\\', ..] => {
                bail!(INVALID_TEXT_REPRESENTATION, "invalid input syntax for type bytea")
            }
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        text = &text[length..];
    }
}
