//! Numbers, dates and times as files write them. SQL's own input is too lenient for a guess: it
//! rounds, drops leading zeros, and takes the order of a date from a setting.

use jiff::civil::{Date, date};
use serde::{Deserialize, Serialize};

const DAY_MICROS: i64 = 86_400_000_000;
/// A `double precision` keeps any number of this many digits.
const FLOAT_DIGITS: usize = 15;

pub fn boolean(text: &str) -> Option<bool> {
    let is = |word: &str| text.eq_ignore_ascii_case(word);
    (is("true") || is("false")).then(|| is("true"))
}

/// Reads NaN and the infinities.
pub fn non_finite(text: &str) -> Option<f64> {
    text.ends_with(['n', 'N', 'f', 'F', 'y', 'Y']).then(|| text.parse().ok())?
}

/// A number that loses nothing by being one: it has no leading zero, and no plus sign.
pub struct Number<'a> {
    text: &'a str,
    is_negative: bool,
    pub whole: &'a str,
    pub fraction: &'a str,
    pub has_exponent: bool,
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len()))
}

impl<'a> Number<'a> {
    #[inline]
    pub fn parse(text: &'a str, separator: u8) -> Option<Number<'a>> {
        let unsigned = text.strip_prefix('-');
        let (whole, rest) = split_digits(unsigned.unwrap_or(text));
        let (fraction, rest) = match rest.strip_prefix(char::from(separator)) {
            Some(rest) => Some(split_digits(rest)).filter(|(digits, _)| !digits.is_empty())?,
            None => ("", rest),
        };
        let is_exponent = |rest: &str| {
            rest.strip_prefix(['e', 'E']).is_some_and(|power| power.parse::<i16>().is_ok())
        };
        let is_padded = whole.len() > 1 && whole.starts_with('0');
        let has_exponent = !rest.is_empty();
        (whole.len() + fraction.len() > 0 && !is_padded && (!has_exponent || is_exponent(rest)))
            .then_some(Number {
                text,
                is_negative: unsigned.is_some(),
                whole,
                fraction,
                has_exponent,
            })
    }

    /// Returns the number times ten to the `scale`, if that is an integer of `precision` digits.
    #[inline]
    pub fn unscaled(&self, precision: u8, scale: u8) -> Option<i128> {
        let (kept, beyond) = self.fraction.split_at(self.fraction.len().min(scale.into()));
        let whole = if self.whole == "0" { "" } else { self.whole };
        if self.has_exponent
            || whole.len() + usize::from(scale) > precision.into()
            || beyond.bytes().any(|digit| digit != b'0')
        {
            return None;
        }
        let digits = whole.bytes().chain(kept.bytes());
        let integer = digits.fold(0, |integer, digit| integer * 10 + i128::from(digit - b'0'));
        let integer = integer * 10_i128.pow(u32::from(scale) - kept.len() as u32);
        Some(if self.is_negative { -integer } else { integer })
    }

    #[inline]
    pub fn integer(&self) -> Option<i64> {
        self.unscaled(19, 0)?.try_into().ok()
    }

    /// Returns the nearest float, if printing that gives the same digits.
    pub fn float(&self) -> Option<f64> {
        let float: f64 = self.text.parse().or_else(|_| self.text.replace(',', ".").parse()).ok()?;
        let digits =
            || self.whole.bytes().chain(self.fraction.bytes()).skip_while(|&digit| digit == b'0');
        let count = digits().count();
        let agrees = |printed: String| {
            let mantissa = printed.bytes().take_while(|&byte| byte != b'e');
            mantissa.filter(u8::is_ascii_digit).eq(digits())
        };
        let is_kept = count == 0
            || (float.is_normal() && count <= FLOAT_DIGITS)
            || agrees(format!("{float:e}"))
            || (count < 100 && agrees(format!("{float:.*e}", count - 1)));
        is_kept.then_some(float)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// A date with a year of four digits, and perhaps a time and an offset.
pub struct Moment {
    year: i16,
    /// The other two numbers of the date, as they are written.
    pair: (i8, i8),
    pub is_year_first: bool,
    /// Microseconds since midnight.
    pub time: Option<i64>,
    /// Microseconds ahead of UTC.
    pub offset: Option<i64>,
}

/// Takes a number of so many digits off the front.
fn take(text: &mut &str, least: usize, most: usize) -> Option<i64> {
    let length = text.bytes().take(most).take_while(u8::is_ascii_digit).count();
    let (digits, rest) = text.split_at(length);
    *text = rest;
    (length >= least).then(|| digits.bytes().fold(0, |n, digit| n * 10 + i64::from(digit - b'0')))
}

fn skip(text: &mut &str, prefix: char) -> Option<()> {
    text.strip_prefix(prefix).map(|rest| *text = rest)
}

impl Moment {
    pub fn parse(mut text: &str) -> Option<Moment> {
        let text = &mut text;
        let is_year_first = split_digits(text).0.len() == 4;
        let first = take(text, 1, if is_year_first { 4 } else { 2 })?;
        let separator = text.chars().next().filter(|next| matches!(next, '-' | '/' | '.'))?;
        // `2024.1.5` is more often a version than a date.
        let least = if is_year_first && separator == '.' { 2 } else { 1 };
        let second = skip(text, separator).and_then(|()| take(text, least, 2))?;
        skip(text, separator)?;
        let (year, pair) = match is_year_first {
            true => (first, (second as i8, take(text, least, 2)? as i8)),
            false => (take(text, 4, 4)?, (first as i8, second as i8)),
        };
        let mut moment =
            Moment { year: year as i16, pair, is_year_first, time: None, offset: None };
        if !text.is_empty() {
            skip(text, 'T').or_else(|| skip(text, ' '))?;
            moment.time = Some(take_time(text)?);
        }
        if !text.is_empty() {
            moment.offset = Some(offset(text.trim_start_matches(' '))?);
        }
        (year > 0).then_some(moment)
    }

    /// Returns the days since 2000, if there is such a date. A date that ends in its year needs an
    /// order, unless both orders give the same.
    pub fn days(&self, order: Option<DateOrder>) -> Option<i64> {
        let (month, day) = match (self.pair, order) {
            (pair, _) if self.is_year_first || pair.0 == pair.1 => pair,
            (pair, Some(DateOrder::MonthFirst)) => pair,
            ((day, month), Some(DateOrder::DayFirst)) => (month, day),
            (_, None) => return None,
        };
        let since = Date::new(self.year, month, day).ok()?.duration_since(date(2000, 1, 1));
        Some(since.as_secs() / 86_400)
    }

    /// Returns the microseconds since 2000, in UTC if there is an offset.
    pub fn micros(&self, order: Option<DateOrder>) -> Option<i64> {
        Some(self.days(order)? * DAY_MICROS + self.time.unwrap_or(0) - self.offset.unwrap_or(0))
    }
}

/// Reads a time of day. A text such as `3:15` may as well be a score or a duration.
pub fn time(mut text: &str) -> Option<i64> {
    let is_clear = text.len() > 4;
    take_time(&mut text).filter(|_| is_clear && text.is_empty())
}

fn take_time(text: &mut &str) -> Option<i64> {
    let mut hour = take(text, 1, 2)?;
    let minute = skip(text, ':').and_then(|()| take(text, 2, 2))?;
    let mut second = 0;
    let mut nanos = 0;
    if skip(text, ':').is_some() {
        second = take(text, 2, 2)?;
        if skip(text, '.').is_some() {
            let before = text.len();
            nanos = take(text, 1, 9)? * 10_i64.pow((9 + text.len() - before) as u32);
        }
    }
    if let Some((half, rest)) = text.trim_start_matches([' ', '\u{202F}']).split_at_checked(2)
        && let Some(half) = ["am", "pm"].iter().position(|word| word.eq_ignore_ascii_case(half))
    {
        hour = (1..=12).contains(&hour).then_some(hour % 12 + 12 * half as i64)?;
        *text = rest;
    }
    // Nanoseconds go to the nearest microsecond, and a tie to the even one, as for Parquet.
    let micros = nanos / 1000 + i64::from(nanos % 1000 + (nanos / 1000) % 2 > 500);
    (hour < 24 && minute < 60 && second < 60)
        .then_some(((hour * 60 + minute) * 60 + second) * 1_000_000 + micros)
}

fn offset(mut text: &str) -> Option<i64> {
    if matches!(text, "Z" | "UTC") {
        return Some(0);
    }
    let text = &mut text;
    let sign = skip(text, '+').map(|()| 1).or_else(|| skip(text, '-').map(|()| -1))?;
    let hours = take(text, 2, 2)?;
    let has_minutes = skip(text, ':').is_some() || !text.is_empty();
    let minutes = if has_minutes { take(text, 2, 2)? } else { 0 };
    (text.is_empty() && hours < 16 && minutes < 60)
        .then_some(sign * (hours * 60 + minutes) * 60_000_000)
}
