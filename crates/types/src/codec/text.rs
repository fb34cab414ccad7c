//! `text`, `varchar`, `character`, `name` and `"char"`.

use crate::utf8;
use std::iter::repeat_n;

use super::{Codec, Input, TYPMOD_OFFSET, no_typmod, send_int};
use crate::env::Env;
use crate::error::Result;
use crate::ty::Type;
use crate::value::{Value, unpadded};
use crate::{bail, err};

const NAME_BYTES_MAX: usize = 63;
const LENGTH_MAX: i32 = 10 << 20;

/// A value of one of the string types.
#[inline]
pub(crate) fn string(ty: Type, text: &str) -> Value {
    match ty {
        Type::BPCHAR => Value::Char(text.into()),
        Type::NAME => Value::text(&text[..text.floor_char_boundary(NAME_BYTES_MAX)]),
        _ => Value::text(text),
    }
}

/// Splits after `count` characters, or at the end.
pub(crate) fn split_chars(text: &str, count: usize) -> (&str, &str) {
    text.split_at(text.char_indices().nth(count).map_or(text.len(), |(at, _)| at))
}

pub(super) struct TextCodec;

impl Codec for TextCodec {
    fn parse(&self, ty: Type, text: &str, _: &dyn Env) -> Result<Value> {
        Ok(string(ty, text))
    }

    fn print(&self, _: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        out.extend_from_slice(value.as_str()?.as_bytes());
        Ok(())
    }

    fn receive(&self, ty: Type, input: &mut Input, env: &dyn Env) -> Result<Value> {
        let text = &*input.text(env)?;
        if ty == Type::NAME && text.len() > NAME_BYTES_MAX {
            return Err(err!(NAME_TOO_LONG, "identifier too long")
                .with_detail("Identifier must be less than 64 characters."));
        }
        Ok(string(ty, text))
    }

    fn send(&self, ty: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        super::send_text(self, ty, value, env, out)
    }

    fn typmod(&self, ty: Type, arguments: &[i32]) -> Result<i32> {
        let name = match ty {
            Type::VARCHAR => "varchar",
            Type::BPCHAR => "char",
            _ => return Err(no_typmod(ty)),
        };
        match *arguments {
            [length @ 1..=LENGTH_MAX] => Ok(length + TYPMOD_OFFSET),
            [..1] => bail!(INVALID_PARAMETER_VALUE, "length for type {name} must be at least 1"),
            [_] => {
                bail!(INVALID_PARAMETER_VALUE, "length for type {name} cannot exceed {LENGTH_MAX}")
            }
            _ => bail!(INVALID_PARAMETER_VALUE, "invalid type modifier"),
        }
    }

    fn format(&self, ty: Type, typmod: i32) -> String {
        match (ty, typmod - TYPMOD_OFFSET) {
            (Type::VARCHAR | Type::BPCHAR, ..1) => ty.to_string(),
            (Type::VARCHAR | Type::BPCHAR, length) => format!("{ty}({length})"),
            _ => format!("{ty}({typmod})"),
        }
    }

    fn apply_typmod(&self, ty: Type, value: Value, typmod: i32, explicit: bool) -> Result<Value> {
        let Ok(limit) = usize::try_from(typmod - TYPMOD_OFFSET) else { return Ok(value) };
        let text = value.as_str()?;
        let length = text.chars().count();
        if length > limit {
            let (kept, excess) = split_chars(text, limit);
            if !explicit && !unpadded(excess).is_empty() {
                bail!(
                    STRING_DATA_RIGHT_TRUNCATION,
                    "value too long for type {}",
                    ty.format(typmod)
                );
            }
            Ok(string(ty, kept))
        } else if length < limit && ty == Type::BPCHAR {
            let mut padded = Vec::with_capacity(text.len() + limit - length);
            padded.extend_from_slice(text.as_bytes());
            padded.extend(repeat_n(b' ', limit - length));
            Ok(string(ty, utf8(&padded)?))
        } else {
            Ok(value)
        }
    }
}

/// `"char"`: one byte, shown in octal unless it is ASCII.
pub(super) struct ByteCodec;

impl Codec for ByteCodec {
    fn parse(&self, _: Type, text: &str, _: &dyn Env) -> Result<Value> {
        Ok(Value::Int(match *text.as_bytes() {
            [b'\\', a @ b'0'..=b'7', b @ b'0'..=b'7', c @ b'0'..=b'7'] => octal(a, b, c).into(),
            [first, ..] => first.into(),
            [] => 0,
        }))
    }

    fn print(&self, _: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        match value.as_int()? as u8 {
            0 => {}
            ascii @ 1..0x80 => out.push(ascii),
            byte => out.extend(format!("\\{byte:o}").bytes()),
        }
        Ok(())
    }

    fn receive(&self, _: Type, input: &mut Input, _: &dyn Env) -> Result<Value> {
        Ok((input.int(1)? & 0xFF).into())
    }

    fn send(&self, _: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        send_int(value.as_int()?, 1, out);
        Ok(())
    }
}

/// The byte that three octal digits stand for.
pub(super) fn octal(a: u8, b: u8, c: u8) -> u8 {
    (a & 7) << 6 | (b & 7) << 3 | c & 7
}
