//! Arithmetic on dates, timestamps and intervals, and the current time.

mod field;
mod make;
mod span;
mod zone;

use std::time::SystemTime;

use super::{Call, Registry};
use crate::bail;
use crate::datetime::{
    DATE_FUTURE, DATE_PAST, DATES, FUTURE, Interval, PAST, checked, difference, midnight,
};
use crate::error::Result;
use crate::ty::Type as T;
use crate::value::{TimeOfDay, Value};

const SPAN: T = T::INTERVAL;

pub(super) fn register(r: &mut Registry) {
    field::register(r);
    make::register(r);
    span::register(r);
    zone::register(r);

    for name in ["now", "transaction_timestamp"] {
        r.scalar(name, &[], T::TIMESTAMPTZ, |c| Ok(c.env.transaction_time().into())).stable();
    }
    r.scalar("clock_timestamp", &[], T::TIMESTAMPTZ, |_| Ok(Value::timestamp(SystemTime::now())))
        .volatile();
    r.scalar("isfinite", &[T::DATE], T::BOOL, |c| Ok(DATES.contains(&c.int(0)?).into()));
    r.scalar("isfinite", &[T::INTERVAL], T::BOOL, |c| Ok(c.interval(0)?.is_finite().into()));

    r.scalar("+", &[T::DATE, T::INT4], T::DATE, |c| add_days(c.int(0)?, c.int(1)?));
    r.scalar("+", &[T::INT4, T::DATE], T::DATE, |c| add_days(c.int(1)?, c.int(0)?));
    r.scalar("-", &[T::DATE, T::INT4], T::DATE, |c| add_days(c.int(0)?, -c.int(1)?));
    r.scalar("-", &[T::DATE; 2], T::INT4, days_between);

    for ty in [T::DATE, T::TIME, T::TIMETZ, T::TIMESTAMP, T::TIMESTAMPTZ] {
        let result = if ty == T::DATE { T::TIMESTAMP } else { ty };
        r.scalar("+", &[ty, SPAN], result, |c| add(c, 0, c.interval(1)?)).zoned();
        r.scalar("+", &[SPAN, ty], result, |c| add(c, 1, c.interval(0)?)).zoned();
        r.scalar("-", &[ty, SPAN], result, |c| add(c, 0, c.interval(1)?.negate()?)).zoned();
    }
    for (time, result) in [(T::TIME, T::TIMESTAMP), (T::TIMETZ, T::TIMESTAMPTZ)] {
        r.scalar("+", &[T::DATE, time], result, |c| at_time(c, 0, 1));
        r.scalar("+", &[time, T::DATE], result, |c| at_time(c, 1, 0));
        r.scalar(result.name(), &[T::DATE, time], result, |c| at_time(c, 0, 1));
    }
    r.scalar("timestamptz", &[T::DATE, T::TIME], T::TIMESTAMPTZ, |c| {
        c.env.time_zone().instant(at_time(c, 0, 1)?.as_int()?).map(Value::Int)
    })
    .stable();
    r.scalar("-", &[T::TIME; 2], SPAN, |c| {
        Ok(Interval { micros: c.int(0)? - c.int(1)?, ..Interval::default() }.into())
    });
    for arguments in [&[T::TIMESTAMPTZ, SPAN][..], &[T::TIMESTAMPTZ, SPAN, T::TEXT]] {
        r.scalar("date_add", arguments, T::TIMESTAMPTZ, |c| add_in_zone(c, c.interval(1)?))
            .stable();
        r.scalar("date_subtract", arguments, T::TIMESTAMPTZ, |c| {
            add_in_zone(c, c.interval(1)?.negate()?)
        })
        .stable();
    }
    for ty in [T::TIMESTAMP, T::TIMESTAMPTZ] {
        r.scalar("isfinite", &[ty], T::BOOL, |c| Ok((!matches!(c.int(0)?, PAST | FUTURE)).into()));
        r.scalar("-", &[ty, ty], T::INTERVAL, |c| Ok(difference(c.int(0)?, c.int(1)?)?.into()));
    }

    r.scalar("-", &[SPAN], SPAN, |c| Ok(c.interval(0)?.negate()?.into()));
    r.scalar("+", &[SPAN, SPAN], SPAN, |c| Ok(c.interval(0)?.add(c.interval(1)?)?.into()));
    r.scalar("-", &[SPAN, SPAN], SPAN, |c| Ok(c.interval(0)?.subtract(c.interval(1)?)?.into()));
    r.scalar("*", &[SPAN, T::FLOAT8], SPAN, |c| Ok(c.interval(0)?.multiply(c.float(1)?)?.into()));
    r.scalar("*", &[T::FLOAT8, SPAN], SPAN, |c| Ok(c.interval(1)?.multiply(c.float(0)?)?.into()));
    r.scalar("/", &[SPAN, T::FLOAT8], SPAN, |c| Ok(c.interval(0)?.divide(c.float(1)?)?.into()));
}

fn add(call: &Call, position: usize, interval: Interval) -> Result<Value> {
    let start = match call.types[position] {
        ty @ (T::TIME | T::TIMETZ) => {
            let micros = interval.finite_micros("add", "to")?;
            return Ok(TimeOfDay::of(ty, &call.args[position])?.add(micros).to_value(ty));
        }
        T::DATE => midnight(call.int(position)?)?,
        _ => call.int(position)?,
    };
    call.zone_of(position).add(start, interval).map(Value::Int)
}

fn add_in_zone(call: &Call, interval: Interval) -> Result<Value> {
    call.zone(2, call.int(0)?)?.add(call.int(0)?, interval).map(Value::Int)
}

fn at_time(call: &Call, date: usize, time: usize) -> Result<Value> {
    match midnight(call.int(date)?)? {
        infinite @ (PAST | FUTURE) => Ok(infinite.into()),
        start => checked(start + TimeOfDay::of(call.types[time], &call.args[time])?.utc())
            .map(Value::Int),
    }
}

fn add_days(date: i64, days: i64) -> Result<Value> {
    match date {
        DATE_PAST | DATE_FUTURE => Ok(date.into()),
        _ if DATES.contains(&(date + days)) => Ok((date + days).into()),
        _ => bail!(DATETIME_VALUE_OUT_OF_RANGE, "date out of range"),
    }
}

fn days_between(call: &Call) -> Result<Value> {
    let (end, start) = (call.int(0)?, call.int(1)?);
    if !DATES.contains(&end) || !DATES.contains(&start) {
        bail!(DATETIME_VALUE_OUT_OF_RANGE, "cannot subtract infinite dates");
    }
    Ok((end - start).into())
}
