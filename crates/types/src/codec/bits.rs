//! `bit` and `bit varying`. The typmod is the length.

use super::{Codec, Input, send_int};
use crate::env::Env;
use crate::error::Result;
use crate::size::check_size;
use crate::ty::Type;
use crate::value::{Bits, Value};
use crate::{bail, err};

const LENGTH_MAX: i32 = 80 << 20;

pub(super) struct BitsCodec;

impl Codec for BitsCodec {
    fn parse(&self, _: Type, text: &str, _: &dyn Env) -> Result<Value> {
        let (digits, width, name) = match text.strip_prefix(['x', 'X']) {
            Some(digits) => (digits, 4, "hexadecimal"),
            None => (text.strip_prefix(['b', 'B']).unwrap_or(text), 1, "binary"),
        };
        check_size(digits.len() * width)?;
        let mut bits = Vec::with_capacity(digits.len() * width);
        for digit in digits.chars() {
            let invalid =
                || err!(INVALID_TEXT_REPRESENTATION, "\"{digit}\" is not a valid {name} digit");
            let number = digit.to_digit(1 << width).ok_or_else(invalid)?;
            bits.extend((0..width).rev().map(|shift| (number >> shift) as u8 & 1));
        }
        Ok(Bits(bits).into())
    }

    fn print(&self, _: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        out.extend(Bits::of(value)?.0.iter().map(|bit| b'0' + bit));
        Ok(())
    }

    fn receive(&self, _: Type, input: &mut Input, _: &dyn Env) -> Result<Value> {
        let Ok(length) = usize::try_from(input.i32()?) else {
            bail!(INVALID_BINARY_REPRESENTATION, "invalid length in external bit string");
        };
        let bytes = input.take(length.div_ceil(8))?;
        check_size(length)?;
        Ok(Bits((0..length).map(|at| bytes[at / 8] >> (7 - at % 8) & 1).collect()).into())
    }

    fn send(&self, _: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        let Bits(bits) = Bits::of(value)?;
        send_int(bits.len() as i64, 4, out);
        let byte = |chunk: &[u8]| chunk.iter().rfold(0, |byte, bit| byte >> 1 | bit << 7);
        out.extend(bits.chunks(8).map(byte));
        Ok(())
    }

    fn typmod(&self, ty: Type, arguments: &[i32]) -> Result<i32> {
        let name = ty.name();
        match *arguments {
            [length @ 1..=LENGTH_MAX] => Ok(length),
            [..1] => bail!(INVALID_PARAMETER_VALUE, "length for type {name} must be at least 1"),
            [_] => {
                bail!(INVALID_PARAMETER_VALUE, "length for type {name} cannot exceed {LENGTH_MAX}")
            }
            _ => bail!(INVALID_PARAMETER_VALUE, "invalid type modifier"),
        }
    }

    fn format(&self, ty: Type, typmod: i32) -> String {
        format!("{ty}({typmod})")
    }

    fn apply_typmod(&self, ty: Type, value: Value, typmod: i32, explicit: bool) -> Result<Value> {
        let Bits(mut bits) = Bits::of(&value)?;
        let length = bits.len();
        let limit = typmod as usize;
        if length == limit || (length < limit && ty == Type::VARBIT) {
            return Ok(value);
        }
        match ty {
            _ if explicit => bits.resize(limit, 0),
            Type::BIT => bail!(
                STRING_DATA_LENGTH_MISMATCH,
                "bit string length {length} does not match type bit({limit})"
            ),
            _ => bail!(STRING_DATA_RIGHT_TRUNCATION, "bit string too long for type {ty}({limit})"),
        }
        Ok(Bits(bits).into())
    }
}
