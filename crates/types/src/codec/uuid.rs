//! `uuid`.

use super::{Codec, Input};
use crate::env::Env;
use crate::error::{Error, Result};
use crate::ty::Type;
use crate::value::Value;

pub(super) struct UuidCodec;

impl Codec for UuidCodec {
    fn parse(&self, ty: Type, text: &str, _: &dyn Env) -> Result<Value> {
        read(text).map(Value::Uuid).ok_or_else(|| Error::invalid_syntax(ty, text))
    }

    fn print(&self, _: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        for (index, byte) in value.as_uuid()?.into_iter().enumerate() {
            out.extend(matches!(index, 4 | 6 | 8 | 10).then_some(b'-'));
            out.extend(super::bytea::hex_digits(byte));
        }
        Ok(())
    }

    fn receive(&self, _: Type, input: &mut Input, _: &dyn Env) -> Result<Value> {
        let mut bytes = [0; 16];
        bytes.copy_from_slice(input.take(16)?);
        Ok(Value::Uuid(bytes))
    }

    fn send(&self, _: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        out.extend(value.as_uuid()?);
        Ok(())
    }
}

/// Braces may enclose the digits, and a hyphen may come between any groups of four.
fn read(text: &str) -> Option<[u8; 16]> {
    let inside = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    let mut chars = inside.unwrap_or(text).chars().peekable();
    let mut number = 0_u128;
    for index in 0..32 {
        chars.next_if(|&c| c == '-' && index > 0 && index % 4 == 0);
        number = number << 4 | u128::from(chars.next()?.to_digit(16)?);
    }
    chars.next().is_none().then(|| number.to_be_bytes())
}
