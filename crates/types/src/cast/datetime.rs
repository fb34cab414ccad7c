//! Casts among dates, times and intervals.

use crate::bail;
use crate::datetime::{DAY, FUTURE, Interval, PAST, TimeZone, checked, date_of, midnight};
use crate::env::Env;
use crate::error::Result;
use crate::ty::Type;
use crate::value::{TimeOfDay, Value};

pub(super) fn cast(value: &Value, from: Type, to: Type, env: &dyn Env) -> Result<Value> {
    let is_zoned = |ty| matches!(ty, Type::TIMESTAMPTZ | Type::TIMETZ);
    let zone = if is_zoned(from) || is_zoned(to) { env.time_zone() } else { TimeZone::UTC };
    let local = match from {
        Type::INTERVAL if !value.as_interval()?.is_finite() => {
            bail!(DATETIME_VALUE_OUT_OF_RANGE, "cannot convert infinite interval to time")
        }
        Type::INTERVAL => return Ok(value.as_interval()?.micros.rem_euclid(DAY).into()),
        Type::TIME | Type::TIMETZ => {
            let time = TimeOfDay::of(from, value)?.time;
            if to == Type::INTERVAL {
                return Ok(Interval { micros: time, ..Interval::default() }.into());
            }
            let today = date_of(zone.local(env.transaction_time()));
            return Ok(
                TimeOfDay { time, offset: zone.offset_showing(today * DAY + time) }.to_value(to)
            );
        }
        Type::DATE => midnight(value.as_int()?)?,
        Type::TIMESTAMP => value.as_int()?,
        _ => zone.local(value.as_int()?),
    };
    Ok(match to {
        Type::DATE => date_of(local).into(),
        Type::TIMESTAMP => checked(local)?.into(),
        Type::TIMESTAMPTZ => zone.instant(local)?.into(),
        _ if matches!(local, PAST | FUTURE) => Value::Null,
        _ => {
            TimeOfDay { time: local.rem_euclid(DAY), offset: local - value.as_int()? }.to_value(to)
        }
    })
}
