//! `to_char` of a timestamp or an interval.

use super::{DateField, Keyword, parse};
use crate::bail;
use crate::datetime::{
    Civil, DAY, FIRST_DAY, FUTURE, HOUR, MINUTE, MONTHS, PAST, SECOND, WEEKDAYS, date_of,
    day_of_year, iso_week, ordinal, weekday,
};
use crate::env::Env;
use crate::error::Result;
use crate::formatting::{Piece, ordinal_suffix, roman};
use crate::size::check_size;
use crate::ty::Type;
use crate::value::Value;

/// The parts of a timestamp, or those of an interval, which can be negative or large.
struct Parts {
    civil: Civil,
    day_of_year: i64,
    time: i64,
    offset: i64,
    zone: String,
    is_interval: bool,
}

pub(crate) fn write(ty: Type, value: &Value, pattern: &str, env: &dyn Env) -> Result<Value> {
    let parts = match *value {
        _ if pattern.is_empty() => return Ok(Value::Null),
        Value::Int(PAST | FUTURE) => return Ok(Value::Null),
        Value::Interval(interval) if !interval.is_finite() => return Ok(Value::Null),
        Value::Interval(interval) => {
            let (months, days) = (i64::from(interval.months), i64::from(interval.days));
            let civil = Civil::new(months / 12, months % 12, days);
            let day_of_year = 30 * months + days;
            Parts {
                civil,
                day_of_year,
                time: interval.micros,
                offset: 0,
                zone: "".into(),
                is_interval: true,
            }
        }
        _ => {
            let at = value.as_int()?;
            let zone = (ty == Type::TIMESTAMPTZ).then(|| env.time_zone());
            let local = zone.as_ref().map_or(at, |zone| zone.local(at));
            Parts {
                civil: Civil::of(date_of(local)),
                day_of_year: day_of_year(date_of(local)),
                time: local.rem_euclid(DAY),
                offset: local - at,
                zone: zone.map(|zone| zone.abbreviation_at(at)).unwrap_or_default(),
                is_interval: false,
            }
        }
    };
    let mut out = String::new();
    for piece in parse(pattern) {
        match piece {
            Piece::Key(keyword) => out += &parts.field(keyword)?,
            Piece::Plain(c) | Piece::Quoted(c) => out.push(c),
        }
        check_size(out.len())?;
        env.check()?;
    }
    Ok(out.into())
}

impl Parts {
    fn field(&self, keyword: Keyword) -> Result<String> {
        let Some((n, digits)) = self.number(keyword.field) else { return self.word(keyword) };
        // A minus sign takes the place of a digit only in the fields that do not expect one.
        let widens = n < 0
            && !matches!(keyword.field, DateField::Day | DateField::DayOfYear | DateField::Week);
        let is_fraction = matches!(
            keyword.field,
            DateField::Millisecond | DateField::Microsecond | DateField::Fraction(_)
        );
        let width = match is_fraction {
            true => digits,
            false if keyword.is_fill_mode => 0,
            false => digits + usize::from(widens),
        };
        let text = match keyword.field {
            DateField::YearWithComma => format!("{},{:03}", n / 1000, n % 1000),
            _ => format!("{n:0width$}"),
        };
        let suffix = keyword.ordinal.map(|is_lower| ordinal_suffix(&text, is_lower));
        Ok(text + &suffix.unwrap_or_default())
    }

    /// A field's value and its usual number of digits, if it is a number.
    fn number(&self, field: DateField) -> Option<(i64, usize)> {
        let Civil { year, month, day } = self.civil;
        let date = self.civil.date();
        let in_era = |year: i64| if self.is_interval || year > 0 { year } else { 1 - year };
        let last = |year, digits: usize| {
            (
                if digits == 4 { in_era(year) } else { in_era(year) % 10_i64.pow(digits as u32) },
                digits,
            )
        };
        let hour = self.time / HOUR;
        let micros = self.time % SECOND;
        Some(match field {
            DateField::Century if self.is_interval => (year / 100, 2),
            DateField::Century => (ordinal(year, 100), 2),
            DateField::Year(digits) => last(year, digits),
            DateField::YearWithComma => last(year, 4),
            DateField::IsoYear(digits) => last(iso_week(date).0, digits),
            DateField::Quarter if month != 0 => ((month - 1) / 3 + 1, 1),
            DateField::Month => (month, 2),
            DateField::Week => ((self.day_of_year - 1) / 7 + 1, 2),
            DateField::IsoWeek => (iso_week(date).1, 2),
            DateField::WeekOfMonth => ((day - 1) / 7 + 1, 1),
            DateField::DayOfYear => (self.day_of_year, 3),
            DateField::IsoDayOfYear => (7 * (iso_week(date).1 - 1) + weekday(date) + 1, 3),
            DateField::Day => (day, 2),
            DateField::Weekday if !self.is_interval => ((weekday(date) + 1) % 7 + 1, 1),
            DateField::IsoWeekday if !self.is_interval => (weekday(date) + 1, 1),
            DateField::Julian => (date - FIRST_DAY, 1),
            DateField::Hour12 if hour % 12 == 0 => (12, 2 + usize::from(hour < 0)),
            DateField::Hour12 => (hour % 12, 2),
            DateField::Hour24 => (hour, 2),
            DateField::Minute => (self.time / MINUTE % 60, 2),
            DateField::Second => (self.time / SECOND % 60, 2),
            DateField::SecondOfDay => (self.time / SECOND, 1),
            DateField::Millisecond => (micros / 1000, 3),
            DateField::Microsecond => (micros, 6),
            DateField::Fraction(digits) => (micros / 10_i64.pow(6 - digits as u32), digits),
            _ => return None,
        })
    }

    fn word(&self, keyword: Keyword) -> Result<String> {
        let Civil { year, month, .. } = self.civil;
        let dotted = |word: &str, has_dots: bool| match has_dots {
            true => word.chars().flat_map(|letter| [letter, '.']).collect(),
            false => word.to_owned(),
        };
        let name = |name: &str, is_short: bool| {
            let width = if keyword.is_fill_mode || keyword.is_translated { 0 } else { 9 };
            let name = if is_short { name[..3].into() } else { format!("{name:width$}") };
            if keyword.name.ends_with(char::is_uppercase) {
                name.to_ascii_uppercase()
            } else {
                name
            }
        };
        let sign = if self.offset < 0 { '-' } else { '+' };
        let hours = self.offset.abs() / HOUR;
        let minutes = self.offset.abs() / MINUTE % 60;
        let word = match keyword.field {
            DateField::Exact | DateField::Quarter => String::new(),
            DateField::Meridiem { has_dots } => {
                dotted(if self.time % DAY >= 12 * HOUR { "PM" } else { "AM" }, has_dots)
            }
            DateField::RomanMonth if (year, month) == (0, 0) => String::new(),
            DateField::RomanMonth => {
                let number = match month {
                    0 if year < 0 => 1,
                    0 => 12,
                    _ => month.rem_euclid(13),
                };
                format!("{:1$}", roman(number), if keyword.is_fill_mode { 0 } else { 4 })
            }
            _ if self.is_interval => {
                bail!(INVALID_DATETIME_FORMAT, "invalid format specification for an interval value")
            }
            DateField::Era { has_dots } => dotted(if year > 0 { "AD" } else { "BC" }, has_dots),
            DateField::MonthName { is_short } => name(MONTHS[month as usize - 1], is_short),
            DateField::DayName { is_short } => {
                name(WEEKDAYS[weekday(self.civil.date()) as usize], is_short)
            }
            DateField::OffsetHour => format!("{sign}{hours:02}"),
            DateField::OffsetMinute => format!("{minutes:02}"),
            DateField::Offset => {
                let minutes = if minutes == 0 { String::new() } else { format!(":{minutes:02}") };
                format!(
                    "{sign}{hours:0width$}{minutes}",
                    width = if keyword.is_fill_mode { 0 } else { 2 }
                )
            }
            _ => self.zone.clone(),
        };
        Ok(if keyword.is_lower { word.to_ascii_lowercase() } else { word })
    }
}
