//! Reading and writing the text form of a number.

use std::fmt;
use std::str::FromStr;

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;

use super::{Numeric, SCALE_MAX, WHOLE_DIGITS_MAX, overflow};
use crate::ascii::{plain_digits, split_radix, split_sign, trim};
use crate::error::{Error, Result};

impl FromStr for Numeric {
    type Err = Error;

    fn from_str(text: &str) -> Result<Numeric> {
        let number = trim(text);
        let (is_negative, unsigned) = split_sign(number);
        if let Some((unscaled, scale)) = short_number(unsigned) {
            return Ok(Numeric::scaled(if is_negative { -unscaled } else { unscaled }, scale));
        }
        let magnitude = if number.eq_ignore_ascii_case("nan") {
            Numeric::NaN
        } else if ["inf", "infinity"].iter().any(|word| unsigned.eq_ignore_ascii_case(word)) {
            Numeric::Infinity
        } else {
            let invalid = || Error::invalid_syntax("numeric", text);
            let (radix, digits, scale) = split_number(unsigned).ok_or_else(invalid)?;
            // Converting digits takes quadratic time, so their number is checked first.
            let significant = digits.trim_start_matches('0');
            let decimal_digits = (significant.len() as f64 - 1.0) * f64::from(radix).log10();
            if !(-i64::from(i32::MAX / 2)..=SCALE_MAX).contains(&scale)
                || (!significant.is_empty() && decimal_digits as i64 - scale >= WHOLE_DIGITS_MAX)
            {
                return Err(overflow());
            }
            let unscaled = BigInt::parse_bytes(digits.as_bytes(), radix).ok_or_else(invalid)?;
            Numeric::new(BigDecimal::new(unscaled, scale))?
        };
        Ok(if is_negative { magnitude.negate() } else { magnitude })
    }
}

/// The unscaled integer and the scale of a few digits with an optional point.
fn short_number(text: &str) -> Option<(i128, u8)> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if !(1..=18).contains(&(whole.len() + fraction.len())) {
        return None;
    }
    let push = |n: i64, digit: u8| digit.is_ascii_digit().then(|| n * 10 + i64::from(digit - b'0'));
    Some((whole.bytes().chain(fraction.bytes()).try_fold(0, push)?.into(), fraction.len() as u8))
}

/// The radix, digits and scale of a number without a sign.
fn split_number(text: &str) -> Option<(u32, String, i64)> {
    let (radix, text) = split_radix(text);
    if radix != 10 {
        return Some((radix, plain_digits(text, radix)?, 0));
    }
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        None => (text, 0),
        Some((mantissa, exponent)) => {
            let (is_negative, digits) = split_sign(exponent);
            let magnitude = i64::from(plain_digits(digits, 10)?.parse().unwrap_or(i32::MAX));
            (mantissa, if is_negative { -magnitude } else { magnitude })
        }
    };
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let part =
        |text: &str| if text.is_empty() { Some(String::new()) } else { plain_digits(text, 10) };
    let fraction = part(fraction)?;
    let digits = part(whole)? + &fraction;
    (!digits.is_empty()).then_some((10, digits, fraction.len() as i64 - exponent))
}

impl fmt::Display for Numeric {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Numeric::NegativeInfinity => f.write_str("-Infinity"),
            Numeric::Finite(decimal) => decimal.fmt(f),
            Numeric::Infinity => f.write_str("Infinity"),
            Numeric::NaN => f.write_str("NaN"),
        }
    }
}
