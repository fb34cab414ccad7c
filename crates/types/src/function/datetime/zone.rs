//! AT TIME ZONE and AT LOCAL, which call `timezone`.

use crate::bail;
use crate::datetime::{DAY, FUTURE, PAST, SECOND, TimeZone, checked};
use crate::error::Result;
use crate::function::{Call, Registry};
use crate::ty::Type as T;
use crate::value::{TimeOfDay, Value};

pub(super) fn register(r: &mut Registry) {
    for (from, to) in [(T::TIMESTAMP, T::TIMESTAMPTZ), (T::TIMESTAMPTZ, T::TIMESTAMP)] {
        r.scalar("timezone", &[T::TEXT, from], to, convert);
        r.scalar("timezone", &[T::INTERVAL, from], to, convert);
        r.scalar("timezone", &[from], to, convert).stable();
    }
    for arguments in [&[T::TEXT, T::TIMETZ][..], &[T::INTERVAL, T::TIMETZ], &[T::TIMETZ]] {
        r.scalar("timezone", arguments, T::TIMETZ, convert).stable();
    }
}

fn convert(call: &Call) -> Result<Value> {
    let last = call.args.len() - 1;
    let ty = call.types[last];
    let value = call.int(last)?;
    if matches!(value, PAST | FUTURE) {
        return Ok(value.into());
    }
    let near = if ty == T::TIMETZ { call.env.transaction_time() } else { value };
    let zone = match call.types[0] {
        T::TEXT => call.zone(0, near)?,
        T::INTERVAL => match call.interval(0)? {
            span if (span.months, span.days) == (0, 0)
                && span.micros.unsigned_abs() < 7 * DAY as u64 =>
            {
                TimeZone::fixed(span.micros / SECOND * SECOND)
            }
            _ => bail!(
                INVALID_PARAMETER_VALUE,
                "interval time zone \"{}\" must not include months or days",
                T::INTERVAL.to_text(&call.args[0], call.env)?
            ),
        },
        _ => call.env.time_zone(),
    };
    match ty {
        T::TIMESTAMP => zone.instant(value).map(Value::Int),
        T::TIMESTAMPTZ => checked(zone.local(value)).map(Value::Int),
        _ => Ok(TimeOfDay::of(ty, &call.args[last])?.at(zone.offset_at(near)).to_value(ty)),
    }
}

impl Call<'_> {
    /// The zone that an argument names, or the session's if there is no such argument.
    pub(in crate::function) fn zone(&self, position: usize, near: i64) -> Result<TimeZone> {
        match self.optional(position, Value::as_str)? {
            Some(name) => TimeZone::argument(name, &self.env.time_zone(), near),
            None => Ok(self.env.time_zone()),
        }
    }

    /// The zone whose calendar applies to an argument.
    pub(in crate::function) fn zone_of(&self, position: usize) -> TimeZone {
        if self.types[position] == T::TIMESTAMPTZ { self.env.time_zone() } else { TimeZone::UTC }
    }
}
