//! Arithmetic on dates, timestamps and intervals, and the current time.

use std::time::SystemTime;

use super::{Call, Registry};
use crate::datetime::{DATE_FUTURE, DATE_PAST, DATES, add, difference, midnight};
use crate::{Result, Type as T, Value, bail};

pub(super) fn register(r: &mut Registry) {
    for name in ["now", "transaction_timestamp"] {
        r.scalar(name, &[], T::TIMESTAMPTZ, |c| Ok(c.env.transaction_time().into())).stable();
    }
    r.scalar("clock_timestamp", &[], T::TIMESTAMPTZ, |_| Ok(Value::timestamp(SystemTime::now())))
        .volatile();
    for ty in [T::TIMESTAMP, T::TIMESTAMPTZ] {
        r.missing("age", &[ty], T::INTERVAL);
        r.missing("age", &[ty, ty], T::INTERVAL);
    }

    r.scalar("+", &[T::DATE, T::INT4], T::DATE, |c| add_days(c.int(0)?, c.int(1)?));
    r.scalar("+", &[T::INT4, T::DATE], T::DATE, |c| add_days(c.int(1)?, c.int(0)?));
    r.scalar("-", &[T::DATE, T::INT4], T::DATE, |c| add_days(c.int(0)?, -c.int(1)?));
    r.scalar("-", &[T::DATE; 2], T::INT4, days_between);

    for ty in [T::DATE, T::TIMESTAMP, T::TIMESTAMPTZ] {
        let result = if ty == T::DATE { T::TIMESTAMP } else { ty };
        r.scalar("+", &[ty, T::INTERVAL], result, |c| {
            Ok(add(instant(c, 0)?, c.interval(1)?)?.into())
        })
        .zoned();
        r.scalar("+", &[T::INTERVAL, ty], result, |c| {
            Ok(add(instant(c, 1)?, c.interval(0)?)?.into())
        })
        .zoned();
        r.scalar("-", &[ty, T::INTERVAL], result, |c| {
            Ok(add(instant(c, 0)?, c.interval(1)?.negate()?)?.into())
        })
        .zoned();
    }
    for ty in [T::TIMESTAMP, T::TIMESTAMPTZ] {
        r.scalar("-", &[ty, ty], T::INTERVAL, |c| Ok(difference(c.int(0)?, c.int(1)?)?.into()));
    }

    const SPAN: T = T::INTERVAL;
    r.scalar("-", &[SPAN], SPAN, |c| Ok(c.interval(0)?.negate()?.into()));
    r.scalar("+", &[SPAN, SPAN], SPAN, |c| Ok(c.interval(0)?.add(c.interval(1)?)?.into()));
    r.scalar("-", &[SPAN, SPAN], SPAN, |c| Ok(c.interval(0)?.subtract(c.interval(1)?)?.into()));
    r.scalar("*", &[SPAN, T::FLOAT8], SPAN, |c| Ok(c.interval(0)?.multiply(c.float(1)?)?.into()));
    r.scalar("*", &[T::FLOAT8, SPAN], SPAN, |c| Ok(c.interval(1)?.multiply(c.float(0)?)?.into()));
    r.scalar("/", &[SPAN, T::FLOAT8], SPAN, |c| Ok(c.interval(0)?.divide(c.float(1)?)?.into()));
}

/// A date or timestamp argument as a timestamp.
fn instant(call: &Call, position: usize) -> Result<i64> {
    let n = call.int(position)?;
    if call.types[position] == T::DATE { midnight(n) } else { Ok(n) }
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
