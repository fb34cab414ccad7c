//! Powers and logarithms.
//!
//! Each result gets the scale that PostgreSQL picks from an estimate of its size. It is computed
//! with digits to spare, and then rounded.

use std::borrow::Cow;
use std::f64::consts::LOG10_E;

use bigdecimal::{BigDecimal, One, RoundingMode, Signed, ToPrimitive, Zero};

use super::Numeric::{self, Finite, NegativeInfinity};
use super::{INEXACT_SCALE_MAX, WHOLE_DIGITS_MAX, inexact_scale, overflow, quotient, scale};
use crate::bail;
use crate::error::{Error, Result};

const SPARE_DIGITS: i64 = 25;
/// The largest exponents that `exp` and `power` take to `e`.
const EXP_MAX: f64 = 6000.0;
const POWER_MAX: f64 = 6020.0;

impl Numeric {
    pub(crate) fn exp(&self) -> Result<Numeric> {
        let x = match self {
            Finite(x) => &*x.big(),
            NegativeInfinity => return Ok(0.into()),
            _ => return Ok(self.clone()),
        };
        let estimate = approximate(x);
        let whole_digits = (estimate * LOG10_E).clamp(-EXP_MAX, EXP_MAX) as i64;
        let places = inexact_scale(whole_digits, scale(x));
        match estimate {
            EXP_MAX.. => Err(overflow()),
            _ if estimate <= -EXP_MAX => rounded(BigDecimal::zero(), places),
            _ => rounded(exp(x, precision(whole_digits, places)), places),
        }
    }

    pub(crate) fn ln(&self) -> Result<Numeric> {
        let Some(x) = &self.logarithm_argument()? else { return Ok(self.clone()) };
        let places = inexact_scale(ln_exponent(x), scale(x));
        rounded(ln(x, places + SPARE_DIGITS), places)
    }

    /// The logarithm of `other` to this base.
    pub(crate) fn log(&self, other: &Numeric) -> Result<Numeric> {
        if *self == Numeric::NaN || *other == Numeric::NaN {
            return Ok(Numeric::NaN);
        }
        let arguments = (self.logarithm_argument()?, other.logarithm_argument()?);
        let (base, x) = match &arguments {
            (Some(base), Some(x)) => (base, x),
            (Some(_), None) => return Ok(Numeric::Infinity),
            (None, Some(_)) => return Ok(0.into()),
            (None, None) => return Ok(Numeric::NaN),
        };
        if base.is_one() {
            return Err(Error::division_by_zero());
        }
        let whole_digits = ln_exponent(x) - ln_exponent(base);
        let places = inexact_scale(whole_digits, scale(base).max(scale(x)));
        let working = precision(whole_digits, places) + ln_exponent(base).abs();
        Numeric::new(quotient(&ln(x, working), &ln(base, working), places))
    }

    /// Returns the number if it is finite, and fails if it is zero or less.
    fn logarithm_argument(&self) -> Result<Option<Cow<'_, BigDecimal>>> {
        match self {
            _ if self.signum() < 0 => {
                bail!(INVALID_ARGUMENT_FOR_LOG, "cannot take logarithm of a negative number")
            }
            _ if self.is_zero() => bail!(INVALID_ARGUMENT_FOR_LOG, "cannot take logarithm of zero"),
            Finite(x) => Ok(Some(x.big())),
            _ => Ok(None),
        }
    }

    pub(crate) fn power(&self, other: &Numeric) -> Result<Numeric> {
        let (Finite(base), Finite(exponent)) = (self, other) else {
            return self.special_power(other);
        };
        let base = &*base.big();
        let exponent = &*exponent.big();
        self.check_power(other)?;
        let places_min = scale(base).max(scale(exponent));
        match exponent.to_i32().filter(|_| exponent.is_integer()) {
            Some(exponent) => integer_power(base, exponent, places_min),
            None if base.is_zero() => rounded(BigDecimal::zero(), inexact_scale(0, 0)),
            None => {
                let magnitude = real_power(&base.abs(), exponent, places_min)?;
                let is_negative = base.is_negative() && !exponent.half().is_integer();
                Ok(if is_negative { magnitude.negate() } else { magnitude })
            }
        }
    }

    fn check_power(&self, exponent: &Numeric) -> Result<()> {
        if self.is_zero() && exponent.signum() < 0 {
            bail!(
                INVALID_ARGUMENT_FOR_POWER_FUNCTION,
                "zero raised to a negative power is undefined"
            );
        }
        if self.signum() < 0 && matches!(exponent, Finite(decimal) if !decimal.big().is_integer()) {
            bail!(
                INVALID_ARGUMENT_FOR_POWER_FUNCTION,
                "a negative number raised to a non-integer power yields a complex result"
            );
        }
        Ok(())
    }

    /// With NaN or an infinity on either side, the rules are those of C's `pow`.
    fn special_power(&self, exponent: &Numeric) -> Result<Numeric> {
        self.check_power(exponent)?;
        let one = Numeric::from(1);
        Ok(match exponent {
            _ if *self == one || exponent.is_zero() => one,
            _ if *self == Numeric::NaN || *exponent == Numeric::NaN => Numeric::NaN,
            _ if self.abs() == one => one,
            _ if (self.abs() > one) != (exponent.signum() > 0) => 0.into(),
            Finite(decimal) if self.signum() < 0 && !decimal.big().half().is_integer() => {
                NegativeInfinity
            }
            _ => Numeric::Infinity,
        })
    }
}

fn integer_power(base: &BigDecimal, exponent: i32, places_min: i64) -> Result<Numeric> {
    let whole_digits = if base.is_zero() { 0.0 } else { f64::from(exponent) * log10(base) };
    if whole_digits > WHOLE_DIGITS_MAX as f64 {
        return Err(overflow());
    }
    if whole_digits + 1.0 < -INEXACT_SCALE_MAX as f64 {
        return rounded(BigDecimal::zero(), INEXACT_SCALE_MAX);
    }
    let places = inexact_scale(whole_digits as i64, places_min);
    let digits = precision(whole_digits as i64, places);
    let count = exponent.unsigned_abs();
    let mut power = BigDecimal::one();
    for bit in (0..u32::BITS - count.leading_zeros()).rev() {
        power = shortened(power.square(), digits);
        if count >> bit & 1 == 1 {
            power = shortened(power * base, digits);
        }
    }
    if exponent < 0 {
        Numeric::new(quotient(&BigDecimal::one(), &power, places))
    } else {
        rounded(power, places)
    }
}

fn real_power(base: &BigDecimal, exponent: &BigDecimal, places_min: i64) -> Result<Numeric> {
    // Like PostgreSQL's, the estimate has eight digits. That shows when the result is close to a
    // power of ten.
    let rough_places = (8 - ln_exponent(base)).max(0);
    let rough = |x: BigDecimal| x.with_scale_round(rough_places, RoundingMode::HalfUp);
    let estimate = approximate(&rough(rough(ln(base, rough_places + SPARE_DIGITS)) * exponent));
    if estimate > POWER_MAX {
        return Err(overflow());
    }
    if estimate < -POWER_MAX {
        return rounded(BigDecimal::zero(), INEXACT_SCALE_MAX);
    }
    let whole_digits = (estimate * LOG10_E) as i64;
    let places = inexact_scale(whole_digits, places_min);
    let digits = precision(whole_digits, places);
    rounded(exp(&(ln(base, digits + rough_places) * exponent), digits), places)
}

fn rounded(x: BigDecimal, places: i64) -> Result<Numeric> {
    Numeric::new(x.with_scale_round(places, RoundingMode::HalfUp))
}

/// The significant digits to work with.
fn precision(whole_digits: i64, places: i64) -> i64 {
    (whole_digits + places).max(0) + SPARE_DIGITS
}

/// Drops all but the first `digits` significant digits.
fn shortened(x: BigDecimal, digits: i64) -> BigDecimal {
    let excess = x.digits() as i64 - digits;
    if excess > 0 { x.with_scale(scale(&x) - excess) } else { x }
}

fn approximate(x: &BigDecimal) -> f64 {
    x.to_f64().unwrap_or(f64::NAN)
}

/// The power of ten of the first digit.
fn exponent(x: &BigDecimal) -> i64 {
    x.digits() as i64 - scale(x) - 1
}

/// The decimal logarithm of the magnitude, which may be far outside the range of a float.
fn log10(x: &BigDecimal) -> f64 {
    let mantissa = BigDecimal::new(x.as_bigint_and_scale().0.abs(), x.digits() as i64 - 1);
    approximate(&mantissa).log10() + exponent(x) as f64
}

/// About the power of ten of the natural logarithm's first digit.
fn ln_exponent(x: &BigDecimal) -> i64 {
    let excess = x - BigDecimal::one();
    if excess.is_zero() {
        0
    } else if excess.abs() <= BigDecimal::new(1.into(), 1) {
        exponent(&excess)
    } else {
        (log10(x) / LOG10_E).abs().log10() as i64
    }
}

/// `e^x` to about `digits` significant digits: Taylor's series on a small part of `x`, squared back
/// up.
fn exp(x: &BigDecimal, digits: i64) -> BigDecimal {
    let halvings = (approximate(x).abs() + 1.0).log2() as u32 + 10;
    let small = quotient(x, &BigDecimal::from(1_u64 << halvings), digits);
    let mut sum = BigDecimal::one();
    let mut term = BigDecimal::one();
    for n in 1.. {
        term = quotient(&(term * &small), &BigDecimal::from(n), digits);
        if term.is_zero() {
            break;
        }
        sum += &term;
    }
    (0..halvings).fold(sum, |power, _| shortened(power.square(), digits))
}

/// `ln(x)` to about `places` decimal places: a float's estimate, corrected by the series for `ln(1
/// - t)`.
fn ln(x: &BigDecimal, places: i64) -> BigDecimal {
    let mut sum = BigDecimal::new(((log10(x) / LOG10_E * 1e12) as i64).into(), 12);
    let t = (BigDecimal::one() - x * exp(&-&sum, places)).with_scale(places);
    let mut power = t.clone();
    for n in 1.. {
        if power.is_zero() {
            break;
        }
        sum -= quotient(&power, &BigDecimal::from(n), places);
        power = (power * &t).with_scale(places);
    }
    sum
}
