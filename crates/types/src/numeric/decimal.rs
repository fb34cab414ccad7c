//! Finite numbers. Everyday numbers are held inline, so that their arithmetic allocates nothing.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use bigdecimal::num_bigint::Sign;
use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};

/// An integer divided by ten to the power of a scale. The scale is the number of decimal places
/// shown, and is never negative. A number that can be `Small` always is.
#[derive(Clone, Debug)]
pub enum Decimal {
    Small { unscaled: i64, scale: u8 },
    Big(Arc<BigDecimal>),
}

/// A number in the width in which inline arithmetic is done. Each operation gives `None` if it
/// would overflow, and the caller then repeats it on big numbers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wide {
    pub unscaled: i128,
    pub scale: u8,
}

const POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut n = 1;
    while n < powers.len() {
        powers[n] = 10 * powers[n - 1];
        n += 1;
    }
    powers
};

#[inline]
pub(crate) fn power_of_ten(n: i64) -> Option<i128> {
    POWERS_OF_TEN.get(usize::try_from(n).ok()?).copied()
}

impl Decimal {
    pub(super) fn from_big(big: BigDecimal) -> Decimal {
        let (unscaled, scale) = big.as_bigint_and_scale();
        match (unscaled.to_i64(), scale.try_into()) {
            (Some(unscaled), Ok(scale)) => Decimal::Small { unscaled, scale },
            _ => Decimal::Big(Arc::new(big)),
        }
    }

    pub(crate) fn big(&self) -> Cow<'_, BigDecimal> {
        match *self {
            Decimal::Small { unscaled, scale } => {
                Cow::Owned(BigDecimal::new(unscaled.into(), scale.into()))
            }
            Decimal::Big(ref big) => Cow::Borrowed(big),
        }
    }

    #[inline]
    pub(crate) fn wide(&self) -> Option<Wide> {
        match *self {
            Decimal::Small { unscaled, scale } => Some(Wide { unscaled: unscaled.into(), scale }),
            Decimal::Big(ref big) => Wide::from_big(big),
        }
    }

    pub(crate) fn scale(&self) -> i64 {
        match self {
            Decimal::Small { scale, .. } => (*scale).into(),
            Decimal::Big(big) => big.fractional_digit_count(),
        }
    }

    pub(crate) fn signum(&self) -> i8 {
        match self {
            Decimal::Small { unscaled, .. } => unscaled.signum() as i8,
            Decimal::Big(big) => match big.sign() {
                Sign::Minus => -1,
                Sign::NoSign => 0,
                Sign::Plus => 1,
            },
        }
    }

    /// Gives `read` the digits of the unscaled integer, without a sign.
    pub(crate) fn with_digits<T>(&self, read: impl FnOnce(&str) -> T) -> T {
        match self {
            Decimal::Small { unscaled, .. } => {
                read(itoa::Buffer::new().format(unscaled.unsigned_abs()))
            }
            Decimal::Big(big) => read(&big.as_bigint_and_scale().0.magnitude().to_string()),
        }
    }

    /// The digits before the point, or minus the zeros after it. The number must not be zero.
    pub(crate) fn whole_digits(&self) -> i64 {
        let digits = match self {
            Decimal::Small { unscaled, .. } => i64::from(unscaled.unsigned_abs().ilog10()) + 1,
            Decimal::Big(big) => big.digits() as i64,
        };
        digits - self.scale()
    }

    /// The position and value of the first digit in base 10,000. PostgreSQL stores numbers in that
    /// base, and it shows in the scales that it picks.
    pub(super) fn leading_group(&self) -> (i64, u32) {
        if self.signum() == 0 {
            return (0, 0);
        }
        self.with_digits(|digits| {
            let exponent = digits.len() as i64 - self.scale() - 1;
            let group = digits.bytes().chain([b'0'; 3]).take(exponent.rem_euclid(4) as usize + 1);
            (exponent.div_euclid(4), group.fold(0, |n, digit| n * 10 + u32::from(digit - b'0')))
        })
    }
}

impl From<Wide> for Decimal {
    #[inline]
    fn from(wide: Wide) -> Decimal {
        match wide.unscaled.try_into() {
            Ok(unscaled) => Decimal::Small { unscaled, scale: wide.scale },
            Err(_) => Decimal::Big(wide.to_big()),
        }
    }
}

impl Wide {
    #[cold]
    fn from_big(big: &BigDecimal) -> Option<Wide> {
        let (unscaled, scale) = big.as_bigint_and_scale();
        Some(Wide { unscaled: unscaled.to_i128()?, scale: scale.try_into().ok()? })
    }

    #[cold]
    fn to_big(self) -> Arc<BigDecimal> {
        Arc::new(BigDecimal::new(self.unscaled.into(), self.scale.into()))
    }

    #[inline]
    fn shifted(self, places: i64) -> Option<i128> {
        if places == 0 {
            return Some(self.unscaled);
        }
        product(self.unscaled, power_of_ten(places)?)
    }

    /// Applies an operation to both numbers as integers at their common scale.
    #[inline]
    pub fn aligned(
        self,
        other: Wide,
        operation: impl Fn(i128, i128) -> Option<i128>,
    ) -> Option<Wide> {
        let scale = self.scale.max(other.scale);
        let at_scale = |n: Wide| n.shifted((scale - n.scale).into());
        Some(Wide { unscaled: operation(at_scale(self)?, at_scale(other)?)?, scale })
    }

    #[inline]
    pub fn multiply(self, other: Wide) -> Option<Wide> {
        let unscaled = product(self.unscaled, other.unscaled)?;
        Some(Wide { unscaled, scale: self.scale.checked_add(other.scale)? })
    }

    /// Divides to `places` decimal places, which must be at least the scale of `self`.
    pub fn divide(self, other: Wide, places: i64) -> Option<Wide> {
        let dividend = self.shifted(places + i64::from(other.scale) - i64::from(self.scale))?;
        let unscaled = rounded_quotient(dividend, other.unscaled, RoundingMode::HalfUp)?;
        Some(Wide { unscaled, scale: places.try_into().ok()? })
    }

    #[inline]
    pub fn round(self, places: i64, mode: RoundingMode) -> Option<Wide> {
        let unscaled = match places - i64::from(self.scale) {
            added @ 0.. => self.shifted(added)?,
            added => rounded_quotient(self.unscaled, power_of_ten(-added)?, mode)?,
        };
        Some(Wide { unscaled, scale: places.try_into().ok()? })
    }
}

/// Multiplies. Factors of 64 bits need one instruction, and no check.
#[inline]
fn product(a: i128, b: i128) -> Option<i128> {
    match (i64::try_from(a), i64::try_from(b)) {
        (Ok(a), Ok(b)) => Some(i128::from(a) * i128::from(b)),
        _ => a.checked_mul(b),
    }
}

fn rounded_quotient(a: i128, b: i128, mode: RoundingMode) -> Option<i128> {
    let quotient = a.checked_div(b)?;
    let remainder = a % b;
    let sign = a.signum() * b.signum();
    let goes_outward = match mode {
        RoundingMode::HalfUp => 2 * remainder.unsigned_abs() >= b.unsigned_abs(),
        RoundingMode::Down => false,
        RoundingMode::Floor => remainder != 0 && sign < 0,
        RoundingMode::Ceiling => remainder != 0 && sign > 0,
        _ => return None,
    };
    Some(if goes_outward { quotient + sign } else { quotient })
}

impl Ord for Decimal {
    #[inline]
    fn cmp(&self, other: &Decimal) -> Ordering {
        match (self, other) {
            (
                Decimal::Small { unscaled: a, scale },
                Decimal::Small { unscaled: b, scale: other },
            ) if scale == other => a.cmp(b),
            _ => self.cmp_aligned(other),
        }
    }
}

impl Decimal {
    fn cmp_aligned(&self, other: &Decimal) -> Ordering {
        let difference = || self.wide()?.aligned(other.wide()?, i128::checked_sub);
        difference()
            .map_or_else(|| self.big().cmp(&other.big()), |difference| difference.unscaled.cmp(&0))
    }
}

impl PartialOrd for Decimal {
    #[inline]
    fn partial_cmp(&self, other: &Decimal) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Decimal {
    fn eq(&self, other: &Decimal) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal {}

impl Hash for Decimal {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_i8(self.signum());
        if self.signum() != 0 {
            self.with_digits(|digits| {
                (digits.len() as i64 - self.scale(), digits.trim_end_matches('0')).hash(state);
            });
        }
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let sign = if self.signum() < 0 { "-" } else { "" };
        let scale = self.scale() as usize;
        self.with_digits(|digits| match digits.split_at(digits.len().saturating_sub(scale)) {
            (whole, "") => write!(f, "{sign}{whole}"),
            ("", fraction) => write!(f, "{sign}0.{fraction:0>scale$}"),
            (whole, fraction) => write!(f, "{sign}{whole}.{fraction}"),
        })
    }
}
