//! `real` and `double precision`.

use bigdecimal::BigDecimal;

use super::{Codec, Input};
use crate::ascii::{split_sign, trim};
use crate::env::Env;
use crate::error::{Error, Result};
use crate::ty::Type;
use crate::value::Value;
use crate::{bail, err};

pub(super) struct FloatCodec;

impl Codec for FloatCodec {
    fn parse(&self, ty: Type, text: &str, _: &dyn Env) -> Result<Value> {
        let number = trim(text);
        let parsed =
            if ty == Type::FLOAT4 { number.parse::<f32>().map(f64::from) } else { number.parse() };
        let unsigned = split_sign(number).1;
        let Ok(x) = parsed else {
            if unsigned.starts_with("0x") || unsigned.starts_with("0X") {
                return Err(Error::unsupported("hexadecimal floating-point input"));
            }
            return Err(Error::invalid_syntax(ty, text));
        };
        if x.is_infinite() || x == 0.0 {
            let mut mantissa = unsigned.bytes().take_while(|b| !matches!(b, b'e' | b'E'));
            if mantissa.any(|b| matches!(b, b'1'..=b'9')) {
                bail!(NUMERIC_VALUE_OUT_OF_RANGE, "\"{number}\" is out of range for type {ty}");
            }
        }
        Ok(x.into())
    }

    fn print(&self, ty: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        let x = value.as_float()?;
        let text = match env.extra_float_digits() {
            1.. if x.is_finite() && x != 0.0 => layout(x, &shortest(x.abs(), ty), exact_digits(ty)),
            extra => with_precision(x, (exact_digits(ty) + extra).max(1)),
        };
        out.extend_from_slice(text.as_bytes());
        Ok(())
    }

    fn receive(&self, ty: Type, input: &mut Input, _: &dyn Env) -> Result<Value> {
        let bits = input.int(ty.size())? as u64;
        let x = if ty == Type::FLOAT4 {
            f32::from_bits(bits as u32).into()
        } else {
            f64::from_bits(bits)
        };
        Ok(x.into())
    }

    fn send(&self, ty: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        match ty {
            Type::FLOAT4 => out.extend((value.as_float()? as f32).to_be_bytes()),
            _ => out.extend(value.as_float()?.to_be_bytes()),
        }
        Ok(())
    }
}

/// How many decimal digits always survive a trip through the type.
pub(crate) fn exact_digits(ty: Type) -> i32 {
    (if ty == Type::FLOAT4 { f32::DIGITS } else { f64::DIGITS }) as i32
}

/// C's `%.*g`, with PostgreSQL's words for what is not finite.
pub(crate) fn with_precision(x: f64, digits: i32) -> String {
    match x {
        f64::INFINITY => "Infinity".into(),
        f64::NEG_INFINITY => "-Infinity".into(),
        _ if x.is_nan() => "NaN".into(),
        0.0 => x.to_string(),
        _ => layout(x, &format!("{:.*e}", digits as usize - 1, x.abs()), digits),
    }
}

/// The shortest decimal that is nearer to positive `x` than to any other float of its type.
fn shortest(x: f64, ty: Type) -> String {
    let mut buffer = ryu::Buffer::new();
    let (text, below, above) = if ty == Type::FLOAT4 {
        let x = x as f32;
        (buffer.format_finite(x), x.next_down().into(), x.next_up().into())
    } else {
        (buffer.format_finite(x), x.next_down(), x.next_up())
    };
    // Ryu settles for a decimal exactly halfway to a neighbour, such as 1e23; PostgreSQL does not.
    // Such a decimal can be the shortest only where floats are over 1 apart.
    if above - x <= 1.0 {
        return text.into();
    }
    let is_inside = |text: &str| {
        let exact = |x: f64| BigDecimal::try_from(x).ok();
        let twice = text.parse::<BigDecimal>().ok().map(|decimal| decimal.double());
        let sum_with = |neighbour| Some(exact(x)? + exact(neighbour)?);
        sum_with(below) < twice && (above.is_infinite() || twice < sum_with(above))
    };
    if is_inside(text) {
        return text.into();
    }
    let mut longer = (0..17).map(|places| format!("{x:.places$e}"));
    longer.find(|text| is_inside(text)).unwrap_or_else(|| text.into())
}

/// Rewrites `magnitude`, the decimal form of non-zero `x`, in PostgreSQL's style: without needless
/// zeros, and with an exponent if it is small or has more than `whole_digits_max` whole digits.
fn layout(x: f64, magnitude: &str, whole_digits_max: i32) -> String {
    let (mantissa, exponent) = magnitude.split_once('e').unwrap_or((magnitude, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    let digits = digits.trim_start_matches('0');
    let exponent = exponent.parse().unwrap_or(0) + digits.len() as i32 - fraction.len() as i32 - 1;
    let digits = digits.trim_end_matches('0');

    let sign = if x < 0.0 { "-" } else { "" };
    let with_point = |whole: usize| match digits.split_at_checked(whole) {
        Some((whole, fraction)) if !fraction.is_empty() => format!("{sign}{whole}.{fraction}"),
        _ => format!("{sign}{digits:0<whole$}"),
    };
    match exponent {
        -4..0 => format!("{sign}0.{}{digits}", "0".repeat((-exponent - 1) as usize)),
        0.. if exponent < whole_digits_max => with_point(exponent as usize + 1),
        _ => format!("{}e{exponent:+03}", with_point(1)),
    }
}

/// Rounds to a `real`.
pub(crate) fn narrow(x: f64) -> Result<Value> {
    check(f64::from(x as f32), x.is_infinite(), x == 0.0)
}

/// Refuses a result that is infinite or zero only because its type ran out of range.
#[inline]
pub(crate) fn check(x: f64, may_be_infinite: bool, may_be_zero: bool) -> Result<Value> {
    if x.is_infinite() && !may_be_infinite {
        Err(err!(NUMERIC_VALUE_OUT_OF_RANGE, "value out of range: overflow"))
    } else if x == 0.0 && !may_be_zero {
        Err(err!(NUMERIC_VALUE_OUT_OF_RANGE, "value out of range: underflow"))
    } else {
        Ok(x.into())
    }
}
