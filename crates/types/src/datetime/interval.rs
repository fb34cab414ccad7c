//! Intervals and their arithmetic.

use super::{DAY, SECOND, Unit};
use crate::error::{Error, Result};
use crate::{bail, err};

/// Months, days and time are kept apart because no fixed number of one makes up the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

pub(crate) fn interval_out_of_range() -> Error {
    err!(DATETIME_VALUE_OUT_OF_RANGE, "interval out of range")
}

impl Interval {
    pub const INFINITY: Interval = Interval { months: i32::MAX, days: i32::MAX, micros: i64::MAX };
    pub const NEGATIVE_INFINITY: Interval =
        Interval { months: i32::MIN, days: i32::MIN, micros: i64::MIN };

    /// A finite interval, if the parts fit.
    pub(crate) fn finite(months: i128, days: i128, micros: i128) -> Result<Interval> {
        match (months.try_into(), days.try_into(), micros.try_into()) {
            (Ok(months), Ok(days), Ok(micros))
                if (Interval { months, days, micros }).is_finite() =>
            {
                Ok(Interval { months, days, micros })
            }
            _ => Err(interval_out_of_range()),
        }
    }

    pub fn is_finite(self) -> bool {
        self != Interval::INFINITY && self != Interval::NEGATIVE_INFINITY
    }

    /// The microseconds by which intervals compare: a month counts as 30 days of 24 hours.
    pub fn length(self) -> i128 {
        let [months, days, micros] = self.parts();
        (months * 30 + days) * i128::from(DAY) + micros
    }

    /// The part that is added to a time of day.
    pub(crate) fn finite_micros(self, verb: &str, preposition: &str) -> Result<i64> {
        if !self.is_finite() {
            bail!(
                DATETIME_VALUE_OUT_OF_RANGE,
                "cannot {verb} infinite interval {preposition} time"
            );
        }
        Ok(self.micros)
    }

    pub(crate) fn parts(self) -> [i128; 3] {
        [self.months.into(), self.days.into(), self.micros.into()]
    }

    /// Drops the fields that are smaller than a unit.
    pub(crate) fn truncate(self, unit: Unit) -> Interval {
        let Interval { months, micros, .. } = self;
        match (unit.micros(), unit.months()) {
            (Some(span), _) => Interval { micros: micros - micros % span, ..self },
            (_, Some(span)) => {
                Interval { months: months - months % span as i32, days: 0, micros: 0 }
            }
            _ => Interval { micros: 0, ..self },
        }
    }

    pub(crate) fn negate(self) -> Result<Interval> {
        Interval::default().subtract(self)
    }

    pub(crate) fn add(self, other: Interval) -> Result<Interval> {
        self.add_signed(other, 1)
    }

    pub(crate) fn subtract(self, other: Interval) -> Result<Interval> {
        self.add_signed(other, -1)
    }

    fn add_signed(self, other: Interval, sign: i128) -> Result<Interval> {
        let infinite_sign = |i: Interval| if i.is_finite() { 0 } else { i.length().signum() };
        if !self.is_finite() || !other.is_finite() {
            return Interval::infinity((infinite_sign(self) + sign * infinite_sign(other)) as f64);
        }
        let a = self.parts();
        let b = other.parts();
        Interval::finite(a[0] + sign * b[0], a[1] + sign * b[1], a[2] + sign * b[2])
    }

    /// The infinity with this sign. A sign of zero or NaN is an error.
    fn infinity(sign: f64) -> Result<Interval> {
        match sign {
            ..0.0 => Ok(Interval::NEGATIVE_INFINITY),
            _ if sign > 0.0 => Ok(Interval::INFINITY),
            _ => Err(interval_out_of_range()),
        }
    }

    pub(crate) fn multiply(self, factor: f64) -> Result<Interval> {
        if !self.is_finite() || !factor.is_finite() {
            return Interval::infinity(self.length().signum() as f64 * factor);
        }
        self.scale(|part| part * factor)
    }

    pub(crate) fn divide(self, divisor: f64) -> Result<Interval> {
        if divisor == 0.0 {
            return Err(Error::division_by_zero());
        }
        if !self.is_finite() || divisor.is_nan() {
            return Interval::infinity(self.length().signum() as f64 / divisor);
        }
        self.scale(|part| part / divisor)
    }

    /// Scales each part, passing fractions of a month down to days, and of a day down to time.
    fn scale(self, scale: impl Fn(f64) -> f64) -> Result<Interval> {
        const DAY_SECONDS: f64 = (DAY / SECOND) as f64;
        let six_places = |x: f64| (x * 1e6).round_ties_even() / 1e6;
        let (months, days) = (scale(self.months.into()), scale(self.days.into()));
        if months.is_infinite() || days.is_infinite() {
            return Err(interval_out_of_range());
        }
        let spilled_days = six_places(months.fract() * 30.0);
        let seconds =
            six_places((days.fract() + spilled_days - spilled_days.trunc()) * DAY_SECONDS);
        let carried_days = (seconds / DAY_SECONDS).trunc();
        let micros = scale(self.micros as f64) + (seconds - carried_days * DAY_SECONDS) * 1e6;
        let days = days.trunc() + spilled_days.trunc() + carried_days;
        Interval::finite(months as i128, days as i128, micros.round_ties_even() as i128)
    }
}
