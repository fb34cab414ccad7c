//! `numeric`.

use std::io::Write;

use bigdecimal::num_bigint::{BigInt, Sign};
use bigdecimal::{BigDecimal, RoundingMode, Zero};

use super::{Codec, Input, TYPMOD_OFFSET, send_int};
use crate::env::Env;
use crate::error::{Error, Result};
use crate::numeric::{Numeric, SCALE_MAX};
use crate::ty::Type;
use crate::value::Value;
use crate::{bail, err};

// The sign word of the binary form.
const POSITIVE: u16 = 0;
const NEGATIVE: u16 = 0x4000;
const NAN: u16 = 0xC000;
const INFINITY: u16 = 0xD000;
const NEGATIVE_INFINITY: u16 = 0xF000;

pub(super) struct NumericCodec;

impl Codec for NumericCodec {
    fn parse(&self, _: Type, text: &str, _: &dyn Env) -> Result<Value> {
        Ok(text.parse::<Numeric>()?.into())
    }

    fn print(&self, _: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        write!(out, "{}", value.as_numeric()?).map_err(|error| Error::internal(error.to_string()))
    }

    fn receive(&self, _: Type, input: &mut Input, _: &dyn Env) -> Result<Value> {
        let invalid = |part| {
            err!(INVALID_BINARY_REPRESENTATION, "invalid {part} in external \"numeric\" value")
        };
        let count = i64::from(input.int(2)? as u16);
        let weight = input.int(2)?;
        let sign = input.int(2)? as u16;
        let scale = input.int(2)?;
        if !(0..=SCALE_MAX).contains(&scale) {
            return Err(invalid("scale"));
        }
        let mut pairs = Vec::new();
        for _ in 0..count {
            let group @ 0..10_000 = input.int(2)? else { return Err(invalid("digit")) };
            pairs.extend([(group / 100) as u8, (group % 100) as u8]);
        }
        let sign = match sign {
            POSITIVE => Sign::Plus,
            NEGATIVE => Sign::Minus,
            NAN => return Ok(Numeric::NaN.into()),
            INFINITY => return Ok(Numeric::Infinity.into()),
            NEGATIVE_INFINITY => return Ok(Numeric::NegativeInfinity.into()),
            _ => return Err(invalid("sign")),
        };
        let unscaled = BigInt::from_radix_be(sign, &pairs, 100).ok_or_else(|| invalid("digit"))?;
        Ok(Numeric::new(BigDecimal::new(unscaled, 4 * (count - weight - 1)).with_scale(scale))?
            .into())
    }

    fn send(&self, _: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        let (sign, scale, (weight, groups)) = match value.as_numeric()? {
            Numeric::NaN => (NAN, 0, Default::default()),
            // PostgreSQL sends this scale, which is a by-product of how it stores infinities.
            Numeric::Infinity => (INFINITY, 32, Default::default()),
            Numeric::NegativeInfinity => (NEGATIVE_INFINITY, 32, Default::default()),
            Numeric::Finite(decimal) => {
                let sign = if decimal.signum() < 0 { NEGATIVE } else { POSITIVE };
                (sign, decimal.scale(), base_10000(&decimal.big()))
            }
        };
        for word in [groups.len() as i64, weight, sign.into(), scale].into_iter().chain(groups) {
            send_int(word, 2, out);
        }
        Ok(())
    }

    fn typmod(&self, _: Type, arguments: &[i32]) -> Result<i32> {
        let (precision, scale) = match *arguments {
            [precision] => (precision, 0),
            [precision, scale] => (precision, scale),
            _ => bail!(INVALID_PARAMETER_VALUE, "invalid NUMERIC type modifier"),
        };
        if !(1..=1000).contains(&precision) {
            bail!(
                INVALID_PARAMETER_VALUE,
                "NUMERIC precision {precision} must be between 1 and 1000"
            );
        }
        if !(-1000..=1000).contains(&scale) {
            bail!(INVALID_PARAMETER_VALUE, "NUMERIC scale {scale} must be between -1000 and 1000");
        }
        Ok((precision << 16 | scale & 0x7FF) + TYPMOD_OFFSET)
    }

    fn format(&self, _: Type, typmod: i32) -> String {
        let (precision, scale) = unpack(typmod);
        format!("numeric({precision},{scale})")
    }

    fn apply_typmod(&self, _: Type, value: Value, typmod: i32, _: bool) -> Result<Value> {
        let (precision, scale) = unpack(typmod);
        let rounded = value.as_numeric()?.round(scale, RoundingMode::HalfUp)?;
        let whole_digits = precision - scale;
        let rule = match &rounded {
            Numeric::Infinity | Numeric::NegativeInfinity => "cannot hold an infinite value".into(),
            Numeric::Finite(n) if n.signum() != 0 && n.whole_digits() > whole_digits => {
                let limit =
                    if whole_digits == 0 { "1".into() } else { format!("10^{whole_digits}") };
                format!("must round to an absolute value less than {limit}")
            }
            _ => return Ok(rounded.into()),
        };
        Err(err!(NUMERIC_VALUE_OUT_OF_RANGE, "numeric field overflow")
            .with_detail(format!("A field with precision {precision}, scale {scale} {rule}.")))
    }
}

/// The precision, and the scale, which is a signed number of 11 bits.
fn unpack(typmod: i32) -> (i64, i64) {
    let packed = typmod - TYPMOD_OFFSET;
    ((packed >> 16).into(), (packed << 21 >> 21).into())
}

/// The power of the first digit in base 10,000, and the digits up to the last that is not zero.
fn base_10000(decimal: &BigDecimal) -> (i64, Vec<i64>) {
    if decimal.is_zero() {
        return (0, Vec::new());
    }
    let fraction_groups = (decimal.fractional_digit_count() + 3) / 4;
    let unscaled = decimal.with_scale(4 * fraction_groups).into_bigint_and_scale().0;
    let digits = unscaled.magnitude().to_radix_be(10);
    let group = |digits: &[u8]| digits.iter().fold(0, |n, &digit| n * 10 + i64::from(digit));
    let mut groups: Vec<i64> = digits.rchunks(4).rev().map(group).collect();
    let weight = groups.len() as i64 - fraction_groups - 1;
    while groups.pop_if(|group| *group == 0).is_some() {}
    (weight, groups)
}
