//! Writing dates and times.

use std::iter::repeat_n;

use crate::datetime::{
    Civil, DATE_FUTURE, DATE_PAST, DAY, DateOrder, DateOutput, DateStyle, FUTURE, MONTHS, PAST,
    SECOND, WEEKDAYS, date_of, weekday,
};
use crate::env::Env;
use crate::ty::Type;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Style {
    Sql,
    /// With a `T` before the time, and always with the offset's minutes.
    Json,
}

/// Prints a `date`, a `timestamp` or a `timestamptz`.
pub(crate) fn date_time(ty: Type, value: i64, style: Style, env: &dyn Env, out: &mut Vec<u8>) {
    let (date, local) = match (ty, value) {
        (Type::DATE, DATE_PAST) | (_, PAST) => return out.extend(b"-infinity"),
        (Type::DATE, DATE_FUTURE) | (_, FUTURE) => return out.extend(b"infinity"),
        (Type::DATE, date) => (date, None),
        _ => {
            let local = if ty == Type::TIMESTAMPTZ { env.time_zone().local(value) } else { value };
            (date_of(local), Some(local))
        }
    };
    let Civil { year, month, day } = Civil::of(date);
    let in_era = (if year > 0 { year } else { 1 - year }) as u64;
    let clock = local.map(|local| local.rem_euclid(DAY) as u64);
    let DateStyle { output, order } =
        if style == Style::Json { DateStyle::default() } else { env.date_style() };
    let day_first = order == DateOrder::DayMonthYear || output == DateOutput::German;
    let (first, second) = if day_first { (day, month) } else { (month, day) };
    match (output, clock) {
        (DateOutput::Iso, _) => {
            padded(in_era, 4, out);
            for part in [month, day] {
                out.push(b'-');
                padded(part as u64, 2, out);
            }
        }
        (DateOutput::Sql, _) => out.extend(format!("{first:02}/{second:02}/{in_era:04}").bytes()),
        (DateOutput::German, _) => out.extend(format!("{day:02}.{month:02}.{in_era:04}").bytes()),
        (DateOutput::Postgres, None) => {
            out.extend(format!("{first:02}-{second:02}-{in_era:04}").bytes())
        }
        (DateOutput::Postgres, Some(_)) => {
            let weekday = &WEEKDAYS[weekday(date) as usize][..3];
            let month = &MONTHS[month as usize - 1][..3];
            let rest =
                if day_first { format!("{day:02} {month}") } else { format!("{month} {day:02}") };
            out.extend(format!("{weekday} {rest}").bytes());
        }
    }
    if let Some(clock) = clock {
        out.push(if style == Style::Json { b'T' } else { b' ' });
        time(clock, out);
        if output == DateOutput::Postgres {
            out.extend(format!(" {in_era:04}").bytes());
        }
    }
    match (local.filter(|_| ty == Type::TIMESTAMPTZ), output) {
        (Some(local), DateOutput::Iso) => offset(local - value, style, out),
        (Some(_), _) => out.extend(format!(" {}", env.time_zone().abbreviation_at(value)).bytes()),
        (None, _) => {}
    }
    if year <= 0 {
        out.extend(b" BC");
    }
}

pub(crate) fn for_json(ty: Type, value: i64, env: &dyn Env) -> String {
    let mut out = Vec::new();
    date_time(ty, value, Style::Json, env, &mut out);
    String::from_utf8_lossy(&out).into()
}

pub(crate) fn time(micros: u64, out: &mut Vec<u8>) {
    let (seconds, fraction) = (micros / SECOND as u64, micros % SECOND as u64);
    padded(seconds / 3600, 2, out);
    for part in [seconds / 60 % 60, seconds % 60] {
        out.push(b':');
        padded(part, 2, out);
    }
    if fraction > 0 {
        out.push(b'.');
        padded(fraction, 6, out);
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

pub(crate) fn offset(micros: i64, style: Style, out: &mut Vec<u8>) {
    let seconds = (micros / SECOND).unsigned_abs();
    out.push(if micros < 0 { b'-' } else { b'+' });
    padded(seconds / 3600, 2, out);
    let has_minutes = style == Style::Json || !seconds.is_multiple_of(3600);
    for (part, is_shown) in
        [(seconds / 60 % 60, has_minutes), (seconds % 60, !seconds.is_multiple_of(60))]
    {
        if is_shown {
            out.push(b':');
            padded(part, 2, out);
        }
    }
}

fn padded(n: u64, width: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(n);
    out.extend(repeat_n(b'0', width.saturating_sub(digits.len())));
    out.extend_from_slice(digits.as_bytes());
}
