//! Exact decimal arithmetic, with PostgreSQL's rules for the scale of each result.

mod power;

use std::sync::Arc;

use bigdecimal::num_bigint::{BigInt, Sign};
use bigdecimal::{BigDecimal, RoundingMode, Signed, ToPrimitive, Zero};

use crate::{Error, Result, bail, err};

/// The most digits before and after the decimal point.
pub(crate) const WHOLE_DIGITS_MAX: i64 = 131_072;
pub(crate) const SCALE_MAX: i64 = 16_383;

/// An inexact result gets at least this many significant digits, within a limit on its scale.
const SIGNIFICANT_DIGITS: i64 = 16;
const INEXACT_SCALE_MAX: i64 = 1000;

/// The variants are in SQL's order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Numeric {
    NegativeInfinity,
    /// Its scale is the number of decimal places shown, and is never negative.
    Finite(Arc<BigDecimal>),
    Infinity,
    NaN,
}

use Numeric::{Finite, Infinity, NaN, NegativeInfinity};

pub(crate) fn overflow() -> Error {
    err!(NUMERIC_VALUE_OUT_OF_RANGE, "value overflows numeric format")
}

fn scale(decimal: &BigDecimal) -> i64 {
    decimal.fractional_digit_count()
}

/// The position and value of the first digit in base 10,000. PostgreSQL stores numbers in that
/// base, and it shows in the scales that it picks.
fn leading_group(decimal: &BigDecimal) -> (i64, u32) {
    if decimal.is_zero() {
        return (0, 0);
    }
    let digits = decimal.as_bigint_and_scale().0.magnitude().to_radix_be(10);
    let exponent = digits.len() as i64 - scale(decimal) - 1;
    let group = digits.into_iter().chain([0; 3]).take(exponent.rem_euclid(4) as usize + 1);
    (exponent.div_euclid(4), group.fold(0, |n, digit| n * 10 + u32::from(digit)))
}

/// Both numbers as integers at their common scale, and that scale.
fn aligned(a: &BigDecimal, b: &BigDecimal) -> (BigInt, BigInt, i64) {
    let common = scale(a).max(scale(b));
    let unscaled = |decimal: &BigDecimal| decimal.with_scale(common).into_bigint_and_scale().0;
    (unscaled(a), unscaled(b), common)
}

/// The scale of an inexact result of about this size, whose operands have up to `scale_min`.
fn inexact_scale(whole_digits: i64, scale_min: i64) -> i64 {
    (SIGNIFICANT_DIGITS - whole_digits).max(scale_min).min(INEXACT_SCALE_MAX)
}

/// Divides, and rounds half away from zero, for which one more digit is enough.
fn quotient(a: &BigDecimal, b: &BigDecimal, places: i64) -> BigDecimal {
    let dividend = a.with_scale(scale(b) + places + 1).into_bigint_and_scale().0;
    BigDecimal::new(dividend / &*b.as_bigint_and_scale().0, places + 1)
        .with_scale_round(places, RoundingMode::HalfUp)
}

impl Numeric {
    /// Checks a number against the limits of the type.
    pub fn new(decimal: BigDecimal) -> Result<Numeric> {
        let places = scale(&decimal);
        let digits_max = WHOLE_DIGITS_MAX + places;
        // A digit is worth over three bits, so few numbers need their digits counted.
        let bits = decimal.as_bigint_and_scale().0.bits() as i64;
        if places > SCALE_MAX
            || (bits > 0 && bits > 3 * digits_max && decimal.digits() as i64 > digits_max)
        {
            return Err(overflow());
        }
        Ok(Finite(Arc::new(if places < 0 { decimal.with_scale(0) } else { decimal })))
    }

    /// `unscaled` divided by ten to the power of `scale`.
    pub(crate) fn scaled(unscaled: i128, scale: u8) -> Numeric {
        Finite(Arc::new(BigDecimal::new(unscaled.into(), scale.into())))
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        let Finite(decimal) = self else { return 0 };
        size_of::<BigDecimal>() + decimal.as_bigint_and_scale().0.bits().div_ceil(8) as usize
    }

    /// -1, 0 or 1. NaN gives 0.
    pub(crate) fn signum(&self) -> i8 {
        match self {
            NegativeInfinity => -1,
            Finite(decimal) => match decimal.sign() {
                Sign::Minus => -1,
                Sign::NoSign => 0,
                Sign::Plus => 1,
            },
            Infinity => 1,
            NaN => 0,
        }
    }

    /// The infinity with this sign, or NaN if there is no sign.
    fn infinity(signum: i8) -> Numeric {
        match signum {
            ..0 => NegativeInfinity,
            0 => NaN,
            1.. => Infinity,
        }
    }

    fn is_zero(&self) -> bool {
        matches!(self, Finite(decimal) if decimal.is_zero())
    }

    pub(crate) fn negate(&self) -> Numeric {
        match self {
            Finite(decimal) => Finite(Arc::new(-&**decimal)),
            _ => Numeric::infinity(-self.signum()),
        }
    }

    pub(crate) fn abs(&self) -> Numeric {
        if self.signum() < 0 { self.negate() } else { self.clone() }
    }

    pub(crate) fn add(&self, other: &Numeric) -> Result<Numeric> {
        match (self, other) {
            (Finite(a), Finite(b)) => {
                let (a, b, scale) = aligned(a, b);
                Numeric::new(BigDecimal::new(a + b, scale))
            }
            (Finite(_), special) | (special, Finite(_)) => Ok(special.clone()),
            (a, b) => Ok(if a == b { a.clone() } else { NaN }),
        }
    }

    pub(crate) fn subtract(&self, other: &Numeric) -> Result<Numeric> {
        self.add(&other.negate())
    }

    pub(crate) fn multiply(&self, other: &Numeric) -> Result<Numeric> {
        let (Finite(a), Finite(b)) = (self, other) else {
            return Ok(Numeric::infinity(self.signum() * other.signum()));
        };
        let ((a, a_scale), (b, b_scale)) = (a.as_bigint_and_scale(), b.as_bigint_and_scale());
        let product = BigDecimal::new(&*a * &*b, a_scale + b_scale);
        if scale(&product) > SCALE_MAX {
            return Numeric::new(product.with_scale_round(SCALE_MAX, RoundingMode::HalfUp));
        }
        Numeric::new(product)
    }

    pub(crate) fn divide(&self, other: &Numeric) -> Result<Numeric> {
        self.divide_with(other, |a, b| {
            let ((a_weight, a_first), (b_weight, b_first)) = (leading_group(a), leading_group(b));
            let weight = a_weight - b_weight - i64::from(a_first <= b_first);
            quotient(a, b, inexact_scale(4 * weight, scale(a).max(scale(b))))
        })
    }

    /// The whole part of the quotient.
    pub(crate) fn divide_whole(&self, other: &Numeric) -> Result<Numeric> {
        self.divide_with(other, |a, b| {
            let (a, b, _) = aligned(a, b);
            (a / b).into()
        })
    }

    fn divide_with(
        &self,
        other: &Numeric,
        divide: fn(&BigDecimal, &BigDecimal) -> BigDecimal,
    ) -> Result<Numeric> {
        match (self, other) {
            (NaN, _) | (_, NaN) => Ok(NaN),
            _ if other.is_zero() => Err(Error::division_by_zero()),
            (Finite(a), Finite(b)) => Numeric::new(divide(a, b)),
            (Finite(_), _) => Ok(0.into()),
            (_, Finite(_)) => Ok(Numeric::infinity(self.signum() * other.signum())),
            _ => Ok(NaN),
        }
    }

    pub(crate) fn remainder(&self, other: &Numeric) -> Result<Numeric> {
        match (self, other) {
            (NaN, _) | (_, NaN) => Ok(NaN),
            _ if other.is_zero() => Err(Error::division_by_zero()),
            (Finite(a), Finite(b)) => {
                let (a, b, scale) = aligned(a, b);
                Numeric::new(BigDecimal::new(a % b, scale))
            }
            (Finite(_), _) => Ok(self.clone()),
            _ => Ok(NaN),
        }
    }

    pub(crate) fn sqrt(&self) -> Result<Numeric> {
        if self.signum() < 0 {
            bail!(
                INVALID_ARGUMENT_FOR_POWER_FUNCTION,
                "cannot take square root of a negative number"
            );
        }
        let Finite(decimal) = self else { return Ok(self.clone()) };
        let whole_digits = 2 * leading_group(decimal).0 + 1;
        let scale = inexact_scale(whole_digits, scale(decimal));
        let root = decimal.with_scale(2 * (scale + 1)).into_bigint_and_scale().0.abs().sqrt();
        Numeric::new(BigDecimal::new(root, scale + 1).with_scale_round(scale, RoundingMode::HalfUp))
    }

    /// Rounds to a number of decimal places, which may be negative.
    pub(crate) fn round(&self, places: i64, mode: RoundingMode) -> Result<Numeric> {
        let Finite(decimal) = self else { return Ok(self.clone()) };
        Numeric::new(decimal.with_scale_round(places.clamp(-WHOLE_DIGITS_MAX - 1, SCALE_MAX), mode))
    }

    /// The nearest integer, if the number is finite and it fits.
    pub(crate) fn to_i64(&self) -> Option<i64> {
        let Finite(decimal) = self else { return None };
        decimal.with_scale_round(0, RoundingMode::HalfUp).to_i64()
    }
}

impl From<i64> for Numeric {
    fn from(n: i64) -> Numeric {
        Numeric::scaled(n.into(), 0)
    }
}
