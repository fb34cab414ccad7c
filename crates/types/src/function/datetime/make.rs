//! Making dates, times and intervals from numbers.

use crate::bail;
use crate::codec::datetime::parse;
use crate::datetime::{
    Civil, DATES, DAY, FUTURE, HOUR, Interval, MINUTE, PAST, SECOND, TimeZone, UNIX_DAY,
    interval_out_of_range, timestamp, timestamp_out_of_range,
};
use crate::error::Result;
use crate::function::{Call, Registry};
use crate::ty::Type as T;
use crate::value::Value;

pub(super) fn register(r: &mut Registry) {
    const N: T = T::INT4;
    const NAMES: &[&str] = &["year", "month", "mday", "hour", "min", "sec", "timezone"];
    let full = [N, N, N, N, N, T::FLOAT8, T::TEXT];
    r.scalar("make_date", &[N; 3], T::DATE, |c| date(c).map(Value::Int))
        .named(&["year", "month", "day"]);
    r.scalar("make_time", &full[3..6], T::TIME, |c| time(c, 0).map(Value::Int)).named(&NAMES[3..6]);
    r.scalar("make_timestamp", &full[..6], T::TIMESTAMP, |c| local(c).map(Value::Int))
        .named(&NAMES[..6]);
    for count in [6, 7] {
        r.scalar("make_timestamptz", &full[..count], T::TIMESTAMPTZ, instant)
            .named(&NAMES[..count])
            .stable();
    }
    r.scalar("make_interval", &[N, N, N, N, N, N, T::FLOAT8], T::INTERVAL, interval)
        .named(&["years", "months", "weeks", "days", "hours", "mins", "secs"])
        .defaults(&["0"; 7]);
    r.scalar("to_timestamp", &[T::FLOAT8], T::TIMESTAMPTZ, from_unix);
}

fn date(call: &Call) -> Result<i64> {
    let year = call.int(0)?;
    let month = call.int(1)?;
    let day = call.int(2)?;
    let civil = Civil::new(year + i64::from(year < 0), month, day);
    if year == 0 || !civil.is_valid() {
        bail!(DATETIME_FIELD_OVERFLOW, "date field value out of range: {year}-{month:02}-{day:02}");
    }
    if !DATES.contains(&civil.date()) {
        bail!(DATETIME_VALUE_OUT_OF_RANGE, "date out of range: {year}-{month:02}-{day:02}");
    }
    Ok(civil.date())
}

fn time(call: &Call, first: usize) -> Result<i64> {
    let hour = call.int(first)?;
    let minute = call.int(first + 1)?;
    let second = call.float(first + 2)?;
    let micros = (second * 1e6).round_ties_even();
    match (hour, minute, micros) {
        (0..24, 0..60, 0.0..=6e7) | (24, 0, 0.0) => {
            Ok(hour * HOUR + minute * MINUTE + micros as i64)
        }
        _ => bail!(
            DATETIME_FIELD_OVERFLOW,
            "time field value out of range: {hour}:{minute:02}:{second:02}"
        ),
    }
}

fn local(call: &Call) -> Result<i64> {
    timestamp(date(call)?, time(call, 3)?).ok_or_else(timestamp_out_of_range)
}

fn instant(call: &Call) -> Result<Value> {
    let local = local(call)?;
    let session = call.env.time_zone();
    let zone = match call.optional(6, Value::as_str)? {
        None => session,
        Some(name) if name.starts_with(|c: char| c.is_ascii_digit()) => {
            bail!(
                INVALID_PARAMETER_VALUE,
                "invalid input syntax for type numeric time zone: \"{name}\""
            )
        }
        Some(name) if name.starts_with(['+', '-']) => match parse::numeric_zone(name) {
            Some(zone) => zone,
            None => bail!(INVALID_PARAMETER_VALUE, "numeric time zone \"{name}\" out of range"),
        },
        Some(name) => TimeZone::argument(name, &session, local)?,
    };
    zone.instant(local).map(Value::Int)
}

fn interval(call: &Call) -> Result<Value> {
    let part = |position, unit: i64| call.int(position).map(|n| i128::from(n) * i128::from(unit));
    let micros = (call.float(6)? * 1e6).round_ties_even();
    if micros.is_infinite() && call.float(6)?.is_finite() {
        bail!(NUMERIC_VALUE_OUT_OF_RANGE, "value out of range: overflow");
    }
    if micros.is_nan() || micros.abs() >= i64::MAX as f64 {
        return Err(interval_out_of_range());
    }
    let micros = part(4, HOUR)? + part(5, MINUTE)? + micros as i128;
    Ok(Interval::finite(part(0, 12)? + part(1, 1)?, part(2, 7)? + part(3, 1)?, micros)?.into())
}

fn from_unix(call: &Call) -> Result<Value> {
    Ok(Value::Int(match call.float(0)? {
        f64::NEG_INFINITY => PAST,
        f64::INFINITY => FUTURE,
        seconds if seconds.is_nan() => {
            bail!(DATETIME_VALUE_OUT_OF_RANGE, "timestamp cannot be NaN")
        }
        seconds => {
            let micros = (seconds + (UNIX_DAY * DAY / SECOND) as f64) * 1e6;
            timestamp(0, micros.round_ties_even() as i64).ok_or_else(timestamp_out_of_range)?
        }
    }))
}
