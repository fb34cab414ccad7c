//! `smallint`, `integer` and `bigint`.

use super::{Codec, Input, print_int, send_int};
use crate::ascii::{plain_digits, split_radix, split_sign, trim};
use crate::env::Env;
use crate::err;
use crate::error::{Error, Result};
use crate::ty::Type;
use crate::value::Value;

pub(super) struct IntegerCodec;

impl Codec for IntegerCodec {
    fn parse(&self, ty: Type, text: &str, _: &dyn Env) -> Result<Value> {
        // Nearly all input is plain decimal, which the standard parser reads fastest.
        let n = match text.parse() {
            Ok(n) => Some(n),
            Err(_) => parse_any_form(ty, text)?,
        };
        n.filter(|&n| wrap(n, ty) == n).map(Value::Int).ok_or_else(|| text_out_of_range(ty, text))
    }

    fn print(&self, _: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        print_int(value.as_int()?, out);
        Ok(())
    }

    fn receive(&self, ty: Type, input: &mut Input, _: &dyn Env) -> Result<Value> {
        Ok(input.int(ty.size())?.into())
    }

    fn send(&self, ty: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        send_int(value.as_int()?, ty.size(), out);
        Ok(())
    }
}

/// Gives `None` for a well-formed number that does not fit in 64 bits.
fn parse_any_form(ty: Type, text: &str) -> Result<Option<i64>> {
    let (is_negative, unsigned) = split_sign(trim(text));
    let (radix, digits) = split_radix(unsigned);
    let digits = plain_digits(digits, radix).ok_or_else(|| Error::invalid_syntax(ty, text))?;
    let magnitude = i128::from_str_radix(&digits, radix).ok();
    Ok(magnitude.and_then(|n| (if is_negative { -n } else { n }).try_into().ok()))
}

/// Keeps the bits that fit the type, as two's complement does.
#[inline]
pub(crate) fn wrap(n: i64, ty: Type) -> i64 {
    match ty {
        Type::INT2 => (n as i16).into(),
        Type::INT4 => (n as i32).into(),
        _ => n,
    }
}

#[inline]
pub(crate) fn fit(n: i64, ty: Type) -> Result<Value> {
    if wrap(n, ty) == n { Ok(Value::Int(n)) } else { Err(out_of_range(ty)) }
}

/// As [`fit`], for the result of a checked operation.
#[inline]
pub(crate) fn fit_checked(n: Option<i64>, ty: Type) -> Result<Value> {
    fit(n.ok_or_else(|| out_of_range(ty))?, ty)
}

#[cold]
pub(crate) fn out_of_range(ty: Type) -> Error {
    err!(NUMERIC_VALUE_OUT_OF_RANGE, "{ty} out of range")
}

pub(super) fn text_out_of_range(ty: Type, text: &str) -> Error {
    err!(NUMERIC_VALUE_OUT_OF_RANGE, "value \"{text}\" is out of range for type {ty}")
}
