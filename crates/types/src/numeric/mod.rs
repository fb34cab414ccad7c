//! Exact decimal arithmetic, with PostgreSQL's rules for the scale of each result.

mod decimal;
mod power;
mod text;

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode, Signed};
pub(crate) use decimal::power_of_ten;
pub use decimal::{Decimal, Wide};

use crate::error::{Error, Result};
use crate::{bail, err};

/// The most digits before and after the decimal point.
pub(crate) const WHOLE_DIGITS_MAX: i64 = 131_072;
pub(crate) const SCALE_MAX: i64 = 16_383;

/// An inexact result gets at least this many significant digits, within a limit on its scale.
const SIGNIFICANT_DIGITS: i64 = 16;
const INEXACT_SCALE_MAX: i64 = 1000;

/// A value of `numeric`. The variants are in SQL's order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Numeric {
    NegativeInfinity,
    Finite(Decimal),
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
        Ok(Finite(Decimal::from_big(if places < 0 { decimal.with_scale(0) } else { decimal })))
    }

    /// `unscaled` divided by ten to the power of `scale`.
    #[inline]
    pub fn scaled(unscaled: i128, scale: u8) -> Numeric {
        Wide { unscaled, scale }.into()
    }

    /// The reverse of [`Numeric::scaled`], if the number has at most `scale` decimal places and the
    /// result fits.
    #[inline]
    pub fn unscaled(&self, scale: u8) -> Option<i128> {
        let wide = self.wide()?;
        wide.unscaled.checked_mul(power_of_ten(i64::from(scale) - i64::from(wide.scale))?)
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        let Finite(Decimal::Big(big)) = self else { return 0 };
        size_of::<BigDecimal>() + big.as_bigint_and_scale().0.bits().div_ceil(8) as usize
    }

    #[inline]
    pub fn wide(&self) -> Option<Wide> {
        if let Finite(decimal) = self { decimal.wide() } else { None }
    }

    /// -1, 0 or 1. NaN gives 0.
    pub(crate) fn signum(&self) -> i8 {
        match self {
            NegativeInfinity => -1,
            Finite(decimal) => decimal.signum(),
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
        matches!(self, Finite(decimal) if decimal.signum() == 0)
    }

    pub(crate) fn negate(&self) -> Numeric {
        match *self {
            Finite(Decimal::Small { unscaled, scale }) => {
                Numeric::scaled(-i128::from(unscaled), scale)
            }
            Finite(Decimal::Big(ref big)) => Finite(Decimal::from_big(-&**big)),
            _ => Numeric::infinity(-self.signum()),
        }
    }

    pub(crate) fn abs(&self) -> Numeric {
        if self.signum() < 0 { self.negate() } else { self.clone() }
    }

    #[inline]
    fn inline(
        &self,
        other: &Numeric,
        operation: impl Fn(Wide, Wide) -> Option<Wide>,
    ) -> Option<Numeric> {
        operation(self.wide()?, other.wide()?).map(Numeric::from)
    }

    #[inline]
    pub fn add(&self, other: &Numeric) -> Result<Numeric> {
        let sum = self.inline(other, |a, b| a.aligned(b, i128::checked_add));
        sum.map_or_else(|| self.add_big(other), Ok)
    }

    #[inline]
    pub(crate) fn subtract(&self, other: &Numeric) -> Result<Numeric> {
        let difference = self.inline(other, |a, b| a.aligned(b, i128::checked_sub));
        difference.map_or_else(|| self.add_big(&other.negate()), Ok)
    }

    fn add_big(&self, other: &Numeric) -> Result<Numeric> {
        match (self, other) {
            (Finite(a), Finite(b)) => {
                let (a, b, scale) = aligned(&a.big(), &b.big());
                Numeric::new(BigDecimal::new(a + b, scale))
            }
            (Finite(_), special) | (special, Finite(_)) => Ok(special.clone()),
            (a, b) => Ok(if a == b { a.clone() } else { NaN }),
        }
    }

    #[inline]
    pub(crate) fn multiply(&self, other: &Numeric) -> Result<Numeric> {
        self.inline(other, Wide::multiply).map_or_else(|| self.multiply_big(other), Ok)
    }

    fn multiply_big(&self, other: &Numeric) -> Result<Numeric> {
        let (Finite(a), Finite(b)) = (self, other) else {
            return Ok(Numeric::infinity(self.signum() * other.signum()));
        };
        let unscaled = &*a.big().as_bigint_and_scale().0 * &*b.big().as_bigint_and_scale().0;
        let product = BigDecimal::new(unscaled, a.scale() + b.scale());
        if scale(&product) > SCALE_MAX {
            return Numeric::new(product.with_scale_round(SCALE_MAX, RoundingMode::HalfUp));
        }
        Numeric::new(product)
    }

    pub fn divide(&self, other: &Numeric) -> Result<Numeric> {
        self.divide_with(other, |a, b| {
            let ((a_weight, a_first), (b_weight, b_first)) = (a.leading_group(), b.leading_group());
            let weight = a_weight - b_weight - i64::from(a_first <= b_first);
            let places = inexact_scale(4 * weight, a.scale().max(b.scale()));
            let inline = self.inline(other, |a, b| a.divide(b, places));
            inline.map_or_else(|| Numeric::new(quotient(&a.big(), &b.big(), places)), Ok)
        })
    }

    /// The whole part of the quotient.
    pub(crate) fn divide_whole(&self, other: &Numeric) -> Result<Numeric> {
        self.divide_with(other, |a, b| {
            let (a, b, _) = aligned(&a.big(), &b.big());
            Numeric::new((a / b).into())
        })
    }

    fn divide_with(
        &self,
        other: &Numeric,
        divide: impl Fn(&Decimal, &Decimal) -> Result<Numeric>,
    ) -> Result<Numeric> {
        match (self, other) {
            (NaN, _) | (_, NaN) => Ok(NaN),
            _ if other.is_zero() => Err(Error::division_by_zero()),
            (Finite(a), Finite(b)) => divide(a, b),
            (Finite(_), _) => Ok(0.into()),
            (_, Finite(_)) => Ok(Numeric::infinity(self.signum() * other.signum())),
            _ => Ok(NaN),
        }
    }

    pub(crate) fn remainder(&self, other: &Numeric) -> Result<Numeric> {
        if let Some(remainder) = self.inline(other, |a, b| a.aligned(b, i128::checked_rem)) {
            return Ok(remainder);
        }
        match (self, other) {
            (NaN, _) | (_, NaN) => Ok(NaN),
            _ if other.is_zero() => Err(Error::division_by_zero()),
            (Finite(a), Finite(b)) => {
                let (a, b, scale) = aligned(&a.big(), &b.big());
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
        self.sqrt_to(inexact_scale(2 * decimal.leading_group().0 + 1, decimal.scale()))
    }

    /// The square root of the magnitude, to so many decimal places.
    pub(crate) fn sqrt_to(&self, places: i64) -> Result<Numeric> {
        let Finite(decimal) = self else { return Ok(self.clone()) };
        let square = decimal.big().with_scale(2 * (places + 1)).into_bigint_and_scale().0;
        let root = BigDecimal::new(square.abs().sqrt(), places + 1);
        Numeric::new(root.with_scale_round(places, RoundingMode::HalfUp))
    }

    /// Rounds to a number of decimal places, which may be negative.
    pub(crate) fn round(&self, places: i64, mode: RoundingMode) -> Result<Numeric> {
        let Finite(decimal) = self else { return Ok(self.clone()) };
        if let Some(rounded) = decimal.wide().and_then(|wide| wide.round(places, mode)) {
            return Ok(rounded.into());
        }
        let places = places.clamp(-WHOLE_DIGITS_MAX - 1, SCALE_MAX);
        Numeric::new(decimal.big().with_scale_round(places, mode))
    }

    /// The number of decimal places shown, if the number is finite.
    pub fn scale(&self) -> Option<i64> {
        if let Finite(decimal) = self { Some(decimal.scale()) } else { None }
    }

    /// The nearest integer, if the number is finite and it fits.
    pub(crate) fn to_i64(&self) -> Option<i64> {
        self.round(0, RoundingMode::HalfUp).ok()?.wide()?.unscaled.try_into().ok()
    }

    /// The nearest double, if one division of exact doubles gives it.
    pub(crate) fn to_f64_quickly(&self) -> Option<f64> {
        let Wide { unscaled, scale } = self.wide()?;
        let is_exact = unscaled.unsigned_abs() < 1 << f64::MANTISSA_DIGITS && scale <= 22;
        Some(unscaled as f64 / power_of_ten(scale.into()).filter(|_| is_exact)? as f64)
    }
}

impl From<Wide> for Numeric {
    #[inline]
    fn from(wide: Wide) -> Numeric {
        Finite(wide.into())
    }
}

impl From<i64> for Numeric {
    #[inline]
    fn from(unscaled: i64) -> Numeric {
        Finite(Decimal::Small { unscaled, scale: 0 })
    }
}
