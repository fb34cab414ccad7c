//! Functions on the time between two moments.

use crate::bail;
use crate::datetime::{
    Civil, DAY, FUTURE, Interval, PAST, add, date_of, difference, interval_out_of_range, timestamp,
    timestamp_out_of_range,
};
use crate::error::Result;
use crate::function::{Call, Registry};
use crate::ty::Type as T;
use crate::value::{TimeOfDay, Value};

pub(super) fn register(r: &mut Registry) {
    const SPAN: T = T::INTERVAL;
    for ty in [T::TIMESTAMP, T::TIMESTAMPTZ] {
        r.scalar("age", &[ty], SPAN, age).stable();
        r.scalar("age", &[ty, ty], SPAN, age).zoned();
        r.scalar("date_bin", &[SPAN, ty, ty], ty, bin);
    }
    for ty in [T::TIMESTAMP, T::TIMESTAMPTZ, T::TIME] {
        for [first, second] in [[ty, ty], [ty, SPAN], [SPAN, ty], [SPAN, SPAN]] {
            r.scalar("overlaps", &[ty, first, ty, second], T::BOOL, overlaps).takes_nulls().zoned();
        }
    }
    r.scalar("overlaps", &[T::TIMETZ; 4], T::BOOL, overlaps).takes_nulls();
    r.scalar("justify_hours", &[SPAN], SPAN, |c| justify(c.interval(0)?, true, false));
    r.scalar("justify_days", &[SPAN], SPAN, |c| justify(c.interval(0)?, false, true));
    r.scalar("justify_interval", &[SPAN], SPAN, |c| justify(c.interval(0)?, true, true));
}

/// Subtracts field by field, and borrows the days of the earlier date's month.
fn age(call: &Call) -> Result<Value> {
    let zone = call.zone_of(0);
    let (end, start) = match call.optional(1, Value::as_int)? {
        Some(start) => (call.int(0)?, start),
        None => {
            let today = date_of(call.env.time_zone().local(call.env.transaction_time()));
            (zone.instant(today * DAY)?, call.int(0)?)
        }
    };
    if matches!(end, PAST | FUTURE) || matches!(start, PAST | FUTURE) {
        return Ok(difference(end, start)?.into());
    }
    let (later, earlier) = (zone.local(end.max(start)), zone.local(end.min(start)));
    let (to, from) = (Civil::of(date_of(later)), Civil::of(date_of(earlier)));
    let micros = later.rem_euclid(DAY) - earlier.rem_euclid(DAY);
    let days = to.day - from.day - i64::from(micros < 0);
    let months = (to.year - from.year) * 12 + to.month - from.month - i64::from(days < 0);
    let days = if days < 0 { days + from.month_length() } else { days };
    let age = Interval::finite(months.into(), days.into(), micros.rem_euclid(DAY).into())?;
    Ok((if end < start { age.negate()? } else { age }).into())
}

fn bin(call: &Call) -> Result<Value> {
    let stride = call.interval(0)?;
    let at = call.int(1)?;
    let origin = call.int(2)?;
    match (at, origin, i64::try_from(stride.length())) {
        (PAST | FUTURE, ..) => Ok(at.into()),
        (_, PAST | FUTURE, _) => bail!(DATETIME_VALUE_OUT_OF_RANGE, "origin out of range"),
        _ if !stride.is_finite() => {
            bail!(
                DATETIME_VALUE_OUT_OF_RANGE,
                "timestamps cannot be binned into infinite intervals"
            )
        }
        _ if stride.months != 0 => bail!(
            FEATURE_NOT_SUPPORTED,
            "timestamps cannot be binned into intervals containing months or years"
        ),
        (.., Err(_)) => Err(interval_out_of_range()),
        (.., Ok(..=0)) => bail!(DATETIME_VALUE_OUT_OF_RANGE, "stride must be greater than zero"),
        (.., Ok(stride)) => {
            let excess =
                at.checked_sub(origin).ok_or_else(interval_out_of_range)?.rem_euclid(stride);
            Ok(timestamp(0, at.saturating_sub(excess)).ok_or_else(timestamp_out_of_range)?.into())
        }
    }
}

/// The start of the period at `first`, and its end if that is known too.
fn period(call: &Call, first: usize) -> Result<Option<(i64, Option<i64>)>> {
    let other = match (&call.args[first], &call.args[first + 1], call.types[first]) {
        (Value::Null, Value::Interval(_), _) => None,
        (start, Value::Interval(length), T::TIME) => {
            Some(TimeOfDay::of(T::TIME, start)?.add(length.finite_micros("add", "to")?).time)
        }
        (start, Value::Interval(length), T::TIMESTAMP) => Some(add(start.as_int()?, *length)?),
        (start, Value::Interval(length), _) => {
            Some(call.env.time_zone().add(start.as_int()?, *length)?)
        }
        (_, end, _) => end.as_int().ok(),
    };
    Ok(match (&call.args[first], other) {
        (&Value::Int(a), Some(b)) => Some((a.min(b), Some(a.max(b)))),
        (&Value::Int(only), None) | (_, Some(only)) => Some((only, None)),
        _ => None,
    })
}

fn overlaps(call: &Call) -> Result<Value> {
    let (Some(a), Some(b)) = (period(call, 0)?, period(call, 2)?) else { return Ok(Value::Null) };
    let earlier = a.min(b);
    let later = a.max(b);
    Ok(match earlier.1 {
        Some(end) if earlier.0 < later.0 && later.0 < end => true.into(),
        Some(_) if later.1.is_some() => (earlier.0 == later.0).into(),
        _ => Value::Null,
    })
}

/// Carries 24 hours into a day, or 30 days into a month, so that those parts have one sign.
fn justify(interval: Interval, hours: bool, days: bool) -> Result<Value> {
    if !interval.is_finite() {
        return Ok(interval.into());
    }
    let [mut months, mut whole_days, mut micros] = interval.parts();
    let day = i128::from(DAY);
    if days {
        whole_days += 30 * std::mem::take(&mut months);
    }
    if hours {
        let total = whole_days * day + micros;
        (whole_days, micros) = (total / day, total % day);
    }
    if days {
        (months, whole_days) = (whole_days / 30, whole_days % 30);
    }
    Ok(Interval::finite(months, whole_days, micros)?.into())
}
