//! `macaddr` and `macaddr8`, which are held as their six or eight bytes.

use super::{Codec, Input};
use crate::ascii::trim;
use crate::bail;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::ty::Type;
use crate::value::Value;

/// The ways to write a `macaddr`. `x` stands for one or two digits, and `*` for any number.
const LAYOUTS: [&str; 7] =
    ["*:*:*:*:*:*", "*-*-*-*-*-*", "xxx:xxx", "xxx-xxx", "xx.xx.xx", "xx-xx-xx", "xxxxxx"];

/// What goes in the middle of six bytes to make eight.
const FILLER: [u8; 2] = [0xFF, 0xFE];

pub(super) struct MacCodec;

impl Codec for MacCodec {
    fn parse(&self, ty: Type, text: &str, _: &dyn Env) -> Result<Value> {
        let invalid = || Error::invalid_syntax(ty, text);
        if ty == Type::MACADDR8 {
            return read_pairs(trim(text)).map(|bytes| widen(&bytes)).ok_or_else(invalid);
        }
        let numbers = LAYOUTS
            .iter()
            .find_map(|layout| read_layout(trim(text), layout))
            .ok_or_else(invalid)?;
        match numbers.into_iter().map(u8::try_from).collect::<Result<Vec<u8>, _>>() {
            Ok(bytes) => Ok(bytes.into()),
            Err(_) => bail!(
                NUMERIC_VALUE_OUT_OF_RANGE,
                "invalid octet value in \"macaddr\" value: \"{text}\""
            ),
        }
    }

    fn print(&self, _: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        let pairs: Vec<_> = value.as_bytes()?.iter().map(|byte| format!("{byte:02x}")).collect();
        out.extend(pairs.join(":").bytes());
        Ok(())
    }

    fn receive(&self, ty: Type, input: &mut Input, _: &dyn Env) -> Result<Value> {
        match ty {
            Type::MACADDR => Ok(input.take(6)?.into()),
            _ => input.take(if input.0.len() == 6 { 6 } else { 8 }).map(widen),
        }
    }

    fn send(&self, _: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        out.extend(value.as_bytes()?);
        Ok(())
    }
}

fn read_layout(mut text: &str, layout: &str) -> Option<Vec<u32>> {
    let mut numbers = Vec::new();
    for part in layout.chars() {
        let digits_max = match part {
            'x' => 2,
            '*' => usize::MAX,
            separator => {
                text = text.strip_prefix(separator)?;
                continue;
            }
        };
        let (digits, rest) =
            text.split_at(text.bytes().take(digits_max).take_while(u8::is_ascii_hexdigit).count());
        numbers.push(u32::from_str_radix(digits, 16).ok()?);
        text = rest;
    }
    text.is_empty().then_some(numbers)
}

/// Reads six or eight pairs of digits. One kind of separator may follow any of them.
fn read_pairs(text: &str) -> Option<Vec<u8>> {
    let separator = text.chars().find(|c| matches!(c, ':' | '-' | '.')).unwrap_or(':');
    let mut chars = text.chars().peekable();
    let mut bytes = Vec::new();
    while let Some(high) = chars.next() {
        bytes.push((high.to_digit(16)? << 4 | chars.next()?.to_digit(16)?) as u8);
        chars.next_if_eq(&separator);
    }
    matches!(bytes.len(), 6 | 8).then_some(bytes)
}

/// Makes a `macaddr8` of six or eight bytes.
pub(crate) fn widen(bytes: &[u8]) -> Value {
    if bytes.len() == 6 {
        [&bytes[..3], &FILLER, &bytes[3..]].concat().into()
    } else {
        bytes.into()
    }
}

pub(crate) fn narrow(bytes: &[u8]) -> Result<Value> {
    match *bytes {
        [a, b, c, high, low, d, e, f] if [high, low] == FILLER => Ok(vec![a, b, c, d, e, f].into()),
        _ => bail!(NUMERIC_VALUE_OUT_OF_RANGE, "macaddr8 data out of range to convert to macaddr"),
    }
}
