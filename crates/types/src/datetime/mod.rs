//! The calendar: dates are days, and timestamps microseconds, from 2000-01-01.
//!
//! The calendar is proleptic Gregorian, with 1 BC as year 0. PostgreSQL's range reaches far past
//! the year 9999 at which date libraries stop, so a library is used only for time zones.

mod interval;
mod zone;

use std::ops::Range;
use std::time::{SystemTime, UNIX_EPOCH};

pub use interval::Interval;
pub(crate) use interval::interval_out_of_range;
pub use zone::{TimeZone, ZoneState};

use crate::error::{Error, Result};
use crate::{bail, err};

pub(crate) const SECOND: i64 = 1_000_000;
pub(crate) const MINUTE: i64 = 60 * SECOND;
pub(crate) const HOUR: i64 = 60 * MINUTE;
pub(crate) const DAY: i64 = 24 * HOUR;

/// The infinite dates and timestamps, as the binary forms have them.
pub(crate) const DATE_PAST: i64 = i32::MIN as i64;
pub(crate) const DATE_FUTURE: i64 = i32::MAX as i64;
pub(crate) const PAST: i64 = i64::MIN;
pub(crate) const FUTURE: i64 = i64::MAX;

pub(crate) const UNIX_DAY: i64 = Civil::new(1970, 1, 1).date();
/// Julian day 0.
pub(crate) const FIRST_DAY: i64 = Civil::new(-4713, 11, 24).date();
pub const DATES: Range<i64> = FIRST_DAY..Civil::new(5_874_898, 1, 1).date();
pub const TIMESTAMPS: Range<i64> = FIRST_DAY * DAY..Civil::new(294_277, 1, 1).date() * DAY;

pub(crate) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(crate) const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// How to read a date such as `01/02/03`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DateOrder {
    #[default]
    MonthDayYear,
    DayMonthYear,
    YearMonthDay,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntervalStyle {
    Postgres,
    Verbose,
    Standard,
    Iso8601,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DateOutput {
    #[default]
    Iso,
    Sql,
    Postgres,
    German,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DateStyle {
    pub output: DateOutput,
    pub order: DateOrder,
}

/// A date as people write it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Civil {
    pub year: i64,
    pub month: i64,
    pub day: i64,
}

// The conversions count from 1 March, so that a leap day ends its year, in eras of 400 years.
const ERA_DAYS: i64 = 146_097;
const DAYS_FROM_YEAR_0: i64 = 730_425;

impl Civil {
    pub const fn new(year: i64, month: i64, day: i64) -> Civil {
        Civil { year, month, day }
    }

    pub fn of(date: i64) -> Civil {
        let days = date + DAYS_FROM_YEAR_0;
        let (era, days) = (days.div_euclid(ERA_DAYS), days.rem_euclid(ERA_DAYS));
        let year = (days - days / 1460 + days / 36_524 - days / (ERA_DAYS - 1)) / 365;
        let days = days - (365 * year + year / 4 - year / 100);
        let month = (5 * days + 2) / 153;
        Civil {
            year: era * 400 + year + i64::from(month >= 10),
            month: (month + 2) % 12 + 1,
            day: days - (153 * month + 2) / 5 + 1,
        }
    }

    pub const fn date(self) -> i64 {
        let year = if self.month <= 2 { self.year - 1 } else { self.year };
        let (era, year) = (year.div_euclid(400), year.rem_euclid(400));
        let days = (153 * ((self.month + 9) % 12) + 2) / 5 + self.day - 1;
        era * ERA_DAYS + 365 * year + year / 4 - year / 100 + days - DAYS_FROM_YEAR_0
    }

    pub fn is_valid(self) -> bool {
        (1..=12).contains(&self.month) && (1..=self.month_length()).contains(&self.day)
    }

    pub fn month_length(self) -> i64 {
        match self.month {
            2 if self.year % 4 == 0 && (self.year % 100 != 0 || self.year % 400 == 0) => 29,
            2 => 28,
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        }
    }

    /// Adds months. A day that the new month lacks becomes that month's last day.
    fn add_months(self, months: i64) -> Civil {
        let months = self.year * 12 + self.month - 1 + months;
        let first = Civil::new(months.div_euclid(12), months.rem_euclid(12) + 1, 1);
        Civil { day: self.day.min(first.month_length()), ..first }
    }
}

pub(crate) fn from_system_time(time: SystemTime) -> i64 {
    let micros = match time.duration_since(UNIX_EPOCH) {
        Ok(after) => after.as_micros() as i64,
        Err(before) => -(before.duration().as_micros() as i64),
    };
    micros.saturating_add(UNIX_DAY * DAY)
}

pub(crate) fn timestamp_out_of_range() -> Error {
    err!(DATETIME_VALUE_OUT_OF_RANGE, "timestamp out of range")
}

/// The timestamp `micros` after a finite date begins, if it is in range.
pub(crate) fn timestamp(date: i64, micros: i64) -> Option<i64> {
    let timestamp = i128::from(date) * i128::from(DAY) + i128::from(micros);
    timestamp.try_into().ok().filter(|timestamp| TIMESTAMPS.contains(timestamp))
}

/// Like [`timestamp`], for looking up an offset. Out of range it saturates, which is far enough in
/// that direction.
pub(crate) fn local_time(date: i64, micros: i64) -> i64 {
    date.saturating_mul(DAY).saturating_add(micros)
}

pub(crate) fn checked(at: i64) -> Result<i64> {
    if matches!(at, PAST | FUTURE) {
        Ok(at)
    } else {
        timestamp(0, at).ok_or_else(timestamp_out_of_range)
    }
}

/// The day of the week, from 0 for Monday. 2000-01-01 was a Saturday.
pub(crate) fn weekday(date: i64) -> i64 {
    (date + 5).rem_euclid(7)
}

pub(crate) fn day_of_year(date: i64) -> i64 {
    date - Civil::new(Civil::of(date).year, 1, 1).date() + 1
}

/// The ISO year and week. A week belongs to the year that its Thursday is in.
pub(crate) fn iso_week(date: i64) -> (i64, i64) {
    let thursday = date - weekday(date) + 3;
    (Civil::of(thursday).year, (day_of_year(thursday) + 6) / 7)
}

/// The number of the span of `years` years, such as a century, that a year is in. Spans count up
/// from 1 AD and down from 1 BC, and no span has the number 0.
pub(crate) fn ordinal(year: i64, years: i64) -> i64 {
    let before = (year - 1).div_euclid(years);
    if before >= 0 { before + 1 } else { before }
}

pub(crate) fn midnight(date: i64) -> Result<i64> {
    match (date, timestamp(date, 0)) {
        (DATE_PAST, _) => Ok(PAST),
        (DATE_FUTURE, _) => Ok(FUTURE),
        (_, Some(timestamp)) => Ok(timestamp),
        (_, None) => bail!(DATETIME_VALUE_OUT_OF_RANGE, "date out of range for timestamp"),
    }
}

pub(crate) fn date_of(timestamp: i64) -> i64 {
    match timestamp {
        PAST => DATE_PAST,
        FUTURE => DATE_FUTURE,
        _ => timestamp.div_euclid(DAY),
    }
}

/// Adds the months, then the days, then the time.
pub(crate) fn add(start: i64, interval: Interval) -> Result<i64> {
    let sum = match (start, interval) {
        (PAST, Interval::INFINITY) | (FUTURE, Interval::NEGATIVE_INFINITY) => None,
        (PAST, _) | (_, Interval::NEGATIVE_INFINITY) => Some(PAST),
        (FUTURE, _) | (_, Interval::INFINITY) => Some(FUTURE),
        _ => {
            let date = Civil::of(date_of(start)).add_months(interval.months.into()).date();
            timestamp(date, start.rem_euclid(DAY))
                .and_then(|sum| timestamp(interval.days.into(), sum))
                .and_then(|sum| timestamp(0, sum.checked_add(interval.micros)?))
        }
    };
    sum.ok_or_else(timestamp_out_of_range)
}

/// The interval from `start` to `end`, in days and time.
pub(crate) fn difference(end: i64, start: i64) -> Result<Interval> {
    match (end, start) {
        (PAST, PAST) | (FUTURE, FUTURE) => Err(interval_out_of_range()),
        (PAST, _) | (_, FUTURE) => Ok(Interval::NEGATIVE_INFINITY),
        (FUTURE, _) | (_, PAST) => Ok(Interval::INFINITY),
        _ => {
            let micros = end.checked_sub(start).ok_or_else(interval_out_of_range)?;
            Ok(Interval { months: 0, days: (micros / DAY) as i32, micros: micros % DAY })
        }
    }
}

/// Rounds half away from zero to `precision` decimal places of a second.
pub(crate) fn round_micros(micros: i64, precision: i32) -> Option<i64> {
    let unit = 10_i64.pow(6 - precision.clamp(0, 6) as u32);
    Some(micros.checked_add(micros.signum() * (unit / 2))? / unit * unit)
}

/// A unit of time, or a field of a date.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Unit {
    Microsecond,
    Millisecond,
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
    Decade,
    Century,
    Millennium,
    Timezone,
    DayOfWeek,
    IsoDayOfWeek,
    DayOfYear,
    IsoYear,
    Julian,
    Epoch,
}

impl Unit {
    /// Finds a unit by a name in lower case. As in PostgreSQL, only ten letters count.
    pub fn named(name: &str) -> Option<Unit> {
        Some(match name.get(..10).unwrap_or(name) {
            "microsecon" | "us" | "usec" | "usecs" | "usecond" | "useconds" => Unit::Microsecond,
            "millisecon" | "ms" | "msec" | "msecs" | "msecond" | "mseconds" => Unit::Millisecond,
            "second" | "seconds" | "s" | "sec" | "secs" => Unit::Second,
            "minute" | "minutes" | "m" | "min" | "mins" => Unit::Minute,
            "hour" | "hours" | "h" | "hr" | "hrs" => Unit::Hour,
            "day" | "days" | "d" => Unit::Day,
            "week" | "weeks" | "w" => Unit::Week,
            "month" | "months" | "mon" | "mons" => Unit::Month,
            "quarter" | "qtr" => Unit::Quarter,
            "year" | "years" | "y" | "yr" | "yrs" => Unit::Year,
            "decade" | "decades" | "dec" | "decs" => Unit::Decade,
            "century" | "centuries" | "c" | "cent" => Unit::Century,
            "millennium" | "millennia" | "mil" | "mils" => Unit::Millennium,
            "timezone" | "timezone_h" | "timezone_m" => Unit::Timezone,
            "dow" => Unit::DayOfWeek,
            "isodow" => Unit::IsoDayOfWeek,
            "doy" => Unit::DayOfYear,
            "isoyear" => Unit::IsoYear,
            "julian" | "j" | "jd" => Unit::Julian,
            "epoch" => Unit::Epoch,
            _ => return None,
        })
    }

    /// The length of a unit of an hour or less.
    pub fn micros(self) -> Option<i64> {
        [1, 1000, SECOND, MINUTE, HOUR].get(self as usize).copied()
    }

    /// The length of a unit of a month or more.
    pub fn months(self) -> Option<i64> {
        let index = (self as usize).checked_sub(Unit::Month as usize)?;
        [1, 3, 12, 120, 1200, 12_000].get(index).copied()
    }
}
