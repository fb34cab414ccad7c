//! `date`, `timestamp` and `timestamptz`.
//!
//! Input is ISO 8601 with PostgreSQL's usual liberties. Its other forms, such as `1/8/1999` and
//! `Jan 8 1999`, are refused as unsupported.

use std::iter::repeat_n;

use super::{Codec, Input, is_space, send_int, trim};
use crate::datetime::{
    Civil, DATE_FUTURE, DATE_PAST, DATES, DAY, FUTURE, HOUR, MINUTE, PAST, SECOND, TIMESTAMPS,
    UNIX_DAY, date_of, round_micros, timestamp, timestamp_out_of_range, zone,
};
use crate::{Env, Error, Result, Type, Value, bail, err};

pub(crate) struct Date;

impl Codec for Date {
    fn parse(&self, ty: Type, text: &str, env: &dyn Env) -> Result<Value> {
        match Moment::parse(ty, text, env)? {
            Moment::Past => Ok(DATE_PAST.into()),
            Moment::Future => Ok(DATE_FUTURE.into()),
            Moment::At { date, .. } if DATES.contains(&date) => Ok(date.into()),
            _ => bail!(DATETIME_VALUE_OUT_OF_RANGE, "date out of range: \"{text}\""),
        }
    }

    fn print(&self, _: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        match value.as_int()? {
            DATE_PAST => out.extend(b"-infinity"),
            DATE_FUTURE => out.extend(b"infinity"),
            date => print_date(date, out, |_| {}),
        }
        Ok(())
    }

    fn receive(&self, _: Type, input: &mut Input, _: &dyn Env) -> Result<Value> {
        let date = input.int(4)?;
        if !DATES.contains(&date) && !matches!(date, DATE_PAST | DATE_FUTURE) {
            bail!(DATETIME_VALUE_OUT_OF_RANGE, "date out of range");
        }
        Ok(date.into())
    }

    fn send(&self, _: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        send_int(value.as_int()?, 4, out);
        Ok(())
    }
}

pub(crate) struct Timestamp;

impl Codec for Timestamp {
    fn parse(&self, ty: Type, text: &str, env: &dyn Env) -> Result<Value> {
        let parsed = match Moment::parse(ty, text, env)? {
            Moment::Past => Some(PAST),
            Moment::Future => Some(FUTURE),
            Moment::At { date, time, offset } if ty == Type::TIMESTAMPTZ => {
                timestamp(date, time - offset)
            }
            Moment::At { date, time, .. } => timestamp(date, time),
        };
        let out_of_range =
            || err!(DATETIME_VALUE_OUT_OF_RANGE, "timestamp out of range: \"{text}\"");
        parsed.map(Value::Int).ok_or_else(out_of_range)
    }

    fn print(&self, ty: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        match value.as_int()? {
            PAST => out.extend(b"-infinity"),
            FUTURE => out.extend(b"infinity"),
            timestamp => print_date(date_of(timestamp), out, |out| {
                out.push(b' ');
                print_time(timestamp.rem_euclid(DAY) as u64, out);
                if ty == Type::TIMESTAMPTZ {
                    out.extend(b"+00");
                }
            }),
        }
        Ok(())
    }

    fn receive(&self, _: Type, input: &mut Input, _: &dyn Env) -> Result<Value> {
        let timestamp = input.int(8)?;
        if !TIMESTAMPS.contains(&timestamp) && !matches!(timestamp, PAST | FUTURE) {
            return Err(timestamp_out_of_range());
        }
        Ok(timestamp.into())
    }

    fn send(&self, _: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        send_int(value.as_int()?, 8, out);
        Ok(())
    }

    fn typmod(&self, ty: Type, arguments: &[i32]) -> Result<i32> {
        let zone = if ty == Type::TIMESTAMPTZ { " WITH TIME ZONE" } else { "" };
        match *arguments {
            [precision @ (0..)] => Ok(precision.min(6)),
            [precision] => {
                bail!(
                    INVALID_PARAMETER_VALUE,
                    "TIMESTAMP({precision}){zone} precision must not be negative"
                )
            }
            _ => bail!(INVALID_PARAMETER_VALUE, "invalid type modifier"),
        }
    }

    fn format(&self, ty: Type, typmod: i32) -> String {
        ty.to_string().replacen(' ', &format!("({typmod}) "), 1)
    }

    fn apply_typmod(&self, _: Type, value: Value, typmod: i32, _: bool) -> Result<Value> {
        match value.as_int()? {
            PAST | FUTURE => Ok(value),
            finite => Ok(round_micros(finite, typmod).ok_or_else(timestamp_out_of_range)?.into()),
        }
    }
}

fn print_padded(n: u64, width: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(n);
    out.extend(repeat_n(b'0', width.saturating_sub(digits.len())));
    out.extend_from_slice(digits.as_bytes());
}

/// Prints a date, whatever `then` adds, and last of all the era.
fn print_date(date: i64, out: &mut Vec<u8>, then: impl FnOnce(&mut Vec<u8>)) {
    let Civil { year, month, day } = Civil::of(date);
    print_padded((if year > 0 { year } else { 1 - year }) as u64, 4, out);
    for part in [month, day] {
        out.push(b'-');
        print_padded(part as u64, 2, out);
    }
    then(out);
    if year <= 0 {
        out.extend(b" BC");
    }
}

pub(super) fn print_time(micros: u64, out: &mut Vec<u8>) {
    let (seconds, fraction) = (micros / SECOND as u64, micros % SECOND as u64);
    print_padded(seconds / 3600, 2, out);
    for part in [seconds / 60 % 60, seconds % 60] {
        out.push(b':');
        print_padded(part, 2, out);
    }
    if fraction > 0 {
        out.push(b'.');
        print_padded(fraction, 6, out);
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

/// What is left of the text of a date, time or interval.
pub(super) struct Scanner<'a>(pub &'a str);

impl<'a> Scanner<'a> {
    pub fn eat(&mut self, expected: char) -> bool {
        self.0.strip_prefix(expected).map(|rest| self.0 = rest).is_some()
    }

    pub fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.0.split_at(self.0.find(|c| !wanted(c)).unwrap_or(self.0.len()));
        self.0 = rest;
        taken
    }

    pub fn sign(&mut self) -> Option<i64> {
        if self.eat('-') { Some(-1) } else { self.eat('+').then_some(1) }
    }

    pub fn digits(&mut self) -> &'a str {
        self.take_while(|c| c.is_ascii_digit())
    }

    /// A number of one or two digits.
    fn small(&mut self) -> Option<i64> {
        Some(self.digits()).filter(|digits| digits.len() <= 2)?.parse().ok()
    }

    /// A decimal point and the digits after it, if they come next.
    pub fn fraction(&mut self) -> Option<f64> {
        let start = self.0;
        self.eat('.').then(|| start[..=self.digits().len()].parse().unwrap_or(0.0))
    }
}

enum Moment {
    Past,
    Future,
    /// A local date and time, and how far ahead of UTC they are.
    At {
        date: i64,
        time: i64,
        offset: i64,
    },
}

/// The parts of ISO input, before any is checked.
#[derive(Default)]
struct Fields<'a> {
    date: [i64; 3],
    /// Hours, minutes and microseconds.
    time: [i64; 3],
    is_pm: Option<bool>,
    is_bc: Option<bool>,
    zone: Option<Zone<'a>>,
}

enum Zone<'a> {
    /// The sign, and the hours, minutes and seconds.
    Offset(i64, [i64; 3]),
    Named(&'a str),
}

impl Moment {
    fn parse(ty: Type, text: &str, env: &dyn Env) -> Result<Moment> {
        if let Some(fields) = Fields::scan(trim(text)) {
            return fields.check(text);
        }
        let now = env.transaction_time();
        let (date, time) = match trim(text).to_ascii_lowercase().as_str() {
            "-infinity" => return Ok(Moment::Past),
            "infinity" | "+infinity" => return Ok(Moment::Future),
            "epoch" => (UNIX_DAY, 0),
            "now" => (date_of(now), now.rem_euclid(DAY)),
            "yesterday" => (date_of(now) - 1, 0),
            "today" => (date_of(now), 0),
            "tomorrow" => (date_of(now) + 1, 0),
            other if could_be_date(other) => {
                return Err(Error::unsupported(format!("the date and time format of \"{text}\""))
                    .with_hint("Use ISO 8601, as in 2024-01-31 12:00:00+02."));
            }
            _ => {
                let ty = if ty == Type::TIMESTAMP { "timestamp".into() } else { ty.to_string() };
                bail!(INVALID_DATETIME_FORMAT, "invalid input syntax for type {ty}: \"{text}\"")
            }
        };
        Ok(Moment::At { date, time, offset: 0 })
    }
}

/// Whether there is enough in the text for one of PostgreSQL's other forms.
fn could_be_date(text: &str) -> bool {
    let numbers = text.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
    let digits: usize = numbers.clone().map(str::len).sum();
    numbers.count() + usize::from(text.contains(|c: char| c.is_ascii_alphabetic())) >= 3
        || digits >= 6
        || (digits > 0 && text.starts_with('j'))
        || ["today", "tomorrow", "yesterday"].iter().any(|word| text.contains(word))
}

impl<'a> Fields<'a> {
    fn scan(text: &'a str) -> Option<Fields<'a>> {
        let mut input = Scanner(text);
        let mut fields = Fields { date: scan_date(&mut input)?, ..Fields::default() };
        let has_marker = input.eat('T') || input.eat('t');
        let has_space = !input.take_while(is_space).is_empty();
        let has_time = has_marker || input.0.starts_with(|c: char| c.is_ascii_digit());
        if has_time {
            fields.time = scan_time(&mut input)?;
        } else if !has_space && !input.0.is_empty() {
            return None;
        }
        while !input.0.is_empty() {
            input.take_while(is_space);
            let is_repeated = if input.0.starts_with(['+', '-']) {
                fields.zone.replace(scan_offset(&mut input)?).is_some()
            } else {
                let word = input.take_while(|c| c.is_ascii_alphanumeric() || "/_+-".contains(c));
                let is = |name: &str| word.eq_ignore_ascii_case(name);
                if is("bc") || is("ad") {
                    fields.is_bc.replace(is("bc")).is_some()
                } else if has_time && (is("am") || is("pm")) {
                    fields.is_pm.replace(is("pm")).is_some()
                } else if is("z") || is("utc") || is("gmt") {
                    fields.zone.replace(Zone::Offset(1, [0; 3])).is_some()
                } else if word.contains('/') && word.starts_with(|c: char| c.is_ascii_alphabetic())
                {
                    // A name without a slash may be an abbreviation, which has other rules.
                    fields.zone.replace(Zone::Named(word)).is_some()
                } else {
                    return None;
                }
            };
            if is_repeated {
                return None;
            }
        }
        Some(fields)
    }

    fn check(self, text: &str) -> Result<Moment> {
        let out_of_range =
            || err!(DATETIME_FIELD_OVERFLOW, "date/time field value out of range: \"{text}\"");
        let ([year, month, day], [hour, minute, micros]) = (self.date, self.time);
        let civil = Civil::new(if self.is_bc == Some(true) { 1 - year } else { year }, month, day);
        let hour = match self.is_pm {
            Some(_) if hour > 12 => return Err(out_of_range()),
            Some(is_pm) => hour % 12 + if is_pm { 12 } else { 0 },
            None => hour,
        };
        let time = hour * HOUR + minute * MINUTE + micros;
        // A leap second and 24:00:00 are both allowed.
        if year == 0 || !civil.is_valid() || minute > 59 || micros >= 61 * SECOND || time > DAY {
            return Err(out_of_range());
        }
        let date = civil.date();
        let offset = match self.zone {
            None => 0,
            Some(Zone::Named(name)) => zone::offset(name, date, time)?,
            Some(Zone::Offset(sign, [hour @ ..16, minute @ ..60, second @ ..60])) => {
                sign * (hour * HOUR + minute * MINUTE + second * SECOND)
            }
            Some(Zone::Offset(..)) => bail!(
                INVALID_TIME_ZONE_DISPLACEMENT_VALUE,
                "time zone displacement out of range: \"{text}\""
            ),
        };
        Ok(Moment::At { date, time, offset })
    }
}

fn scan_date(input: &mut Scanner) -> Option<[i64; 3]> {
    let digits = input.digits();
    let first = i64::from(digits.parse::<i32>().ok()?);
    let Some(separator) = ['-', '/'].into_iter().find(|&separator| input.eat(separator)) else {
        return (digits.len() == 8).then_some([first / 10_000, first / 100 % 100, first % 100]);
    };
    let month = input.small()?;
    // With fewer than three digits, the first number would be the month.
    (digits.len() >= 3 && input.eat(separator)).then_some([first, month, input.small()?])
}

fn scan_time(input: &mut Scanner) -> Option<[i64; 3]> {
    let digits = input.digits();
    let first = digits.parse::<i64>().ok()?;
    let (hour, minute, second) = match digits.len() {
        6 if first < 240_000 && first / 100 % 100 < 60 && first % 100 < 60 => {
            (first / 10_000, first / 100 % 100, first % 100)
        }
        1 | 2 if input.eat(':') => {
            let minute = input.small()?;
            if !input.eat(':') {
                return Some([first, minute, 0]);
            }
            (first, minute, input.small()?)
        }
        _ => return None,
    };
    let fraction = (input.fraction().unwrap_or(0.0) * 1e6).round_ties_even() as i64;
    Some([hour, minute, second * SECOND + fraction])
}

fn scan_offset(input: &mut Scanner) -> Option<Zone<'static>> {
    let sign = input.sign()?;
    let digits = input.digits();
    let first = digits.parse::<i64>().ok()?;
    let parts = match digits.len() {
        _ if input.eat(':') => {
            [first, input.small()?, if input.eat(':') { input.small()? } else { 0 }]
        }
        1 | 2 => [first, 0, 0],
        _ => [first / 100, first % 100, 0],
    };
    Some(Zone::Offset(sign, parts))
}
