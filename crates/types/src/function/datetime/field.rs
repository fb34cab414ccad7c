//! `extract`, `date_part` and `date_trunc`: the fields of dates, timestamps and intervals.

use crate::datetime::{
    Civil, DATE_FUTURE, DATE_PAST, DAY, FIRST_DAY, FUTURE, HOUR, Interval, MINUTE, PAST, SECOND,
    TimeZone, UNIX_DAY, Unit, date_of, day_of_year, iso_week, local_time, midnight, ordinal,
    weekday,
};
use crate::err;
use crate::error::{Error, Result};
use crate::function::{Call, Registry};
use crate::numeric::Numeric;
use crate::ty::Type as T;
use crate::value::{TimeOfDay, Value};

pub(super) fn register(r: &mut Registry) {
    for ty in [T::DATE, T::TIME, T::TIMETZ, T::TIMESTAMP, T::TIMESTAMPTZ, T::INTERVAL] {
        r.scalar("extract", &[T::TEXT, ty], T::NUMERIC, extract).zoned();
        r.scalar("date_part", &[T::TEXT, ty], T::FLOAT8, date_part).zoned();
    }
    for ty in [T::TIMESTAMP, T::TIMESTAMPTZ] {
        r.scalar("date_trunc", &[T::TEXT, ty], ty, truncate_timestamp).zoned();
    }
    r.scalar("date_trunc", &[T::TEXT, T::INTERVAL], T::INTERVAL, truncate_interval);
    r.scalar("date_trunc", &[T::TEXT, T::TIMESTAMPTZ, T::TEXT], T::TIMESTAMPTZ, truncate_timestamp);
}

/// The value of a field.
enum FieldValue {
    /// A number, as an integer and a count of decimal places.
    Finite(i128, u8),
    /// A day and the microseconds into it.
    Julian(i64, i64),
    Infinite {
        is_negative: bool,
    },
    /// A field that goes round in a cycle has no value at infinity.
    Undefined,
}

fn whole(n: i64) -> FieldValue {
    FieldValue::Finite(n.into(), 0)
}

fn extract(call: &Call) -> Result<Value> {
    Ok(match field(call)? {
        FieldValue::Finite(unscaled, scale) => Numeric::scaled(unscaled, scale).into(),
        FieldValue::Julian(day, time) => {
            Numeric::from(time).divide(&DAY.into())?.add(&day.into())?.into()
        }
        FieldValue::Infinite { is_negative: true } => Numeric::NegativeInfinity.into(),
        FieldValue::Infinite { is_negative: false } => Numeric::Infinity.into(),
        FieldValue::Undefined => Value::Null,
    })
}

fn date_part(call: &Call) -> Result<Value> {
    if call.types[1] == T::DATE {
        let args = [call.args[0].clone(), midnight(call.int(1)?)?.into()];
        return date_part(&Call { args: &args, types: &[T::TEXT, T::TIMESTAMP], ..*call });
    }
    Ok(match field(call)? {
        FieldValue::Finite(unscaled, scale) => {
            let one = 10_i64.pow(scale.into());
            let (whole, fraction) = (unscaled / i128::from(one), unscaled % i128::from(one));
            // The order of the steps shows in the last digit, so it is PostgreSQL's.
            match (unit(call)?, &call.args[1]) {
                (Unit::Epoch, Value::Interval(interval)) => {
                    let seconds = (unscaled - i128::from(interval.micros)) / i128::from(one);
                    interval.micros as f64 / one as f64 + seconds as f64
                }
                (Unit::Epoch, _) => unscaled as f64 / one as f64,
                (Unit::Millisecond, _) => {
                    (whole / 1000 * 1000) as f64 + (unscaled % 1_000_000) as f64 / one as f64
                }
                _ => whole as f64 + fraction as f64 / one as f64,
            }
            .into()
        }
        FieldValue::Julian(day, time) => (day as f64 + time as f64 / 1e6 / 86_400.0).into(),
        FieldValue::Infinite { is_negative: true } => f64::NEG_INFINITY.into(),
        FieldValue::Infinite { is_negative: false } => f64::INFINITY.into(),
        FieldValue::Undefined => Value::Null,
    })
}

fn unit(call: &Call) -> Result<Unit> {
    Unit::named(&call.str(0)?.to_ascii_lowercase()).ok_or_else(|| unrecognized(call))
}

fn unit_name(call: &Call) -> String {
    call.str(0).unwrap_or_default().to_ascii_lowercase()
}

fn unrecognized(call: &Call) -> Error {
    err!(
        INVALID_PARAMETER_VALUE,
        "unit \"{}\" not recognized for type {}",
        unit_name(call),
        call.types[1]
    )
}

fn inapplicable(call: &Call) -> Error {
    err!(
        FEATURE_NOT_SUPPORTED,
        "unit \"{}\" not supported for type {}",
        unit_name(call),
        call.types[1]
    )
}

fn field(call: &Call) -> Result<FieldValue> {
    let unit = unit(call)?;
    let at_infinity = |is_negative| match unit {
        Unit::IsoYear | Unit::Julian | Unit::Epoch => FieldValue::Infinite { is_negative },
        _ if unit.months() >= Some(12) => FieldValue::Infinite { is_negative },
        _ => FieldValue::Undefined,
    };
    let field = match call.types[1] {
        T::INTERVAL => interval_field(unit, call.interval(1)?),
        T::DATE => match (call.int(1)?, unit) {
            _ if unit <= Unit::Hour || unit == Unit::Timezone => None,
            (date @ (DATE_PAST | DATE_FUTURE), _) => Some(at_infinity(date < 0)),
            (date, _) => date_field(unit, date).map(whole),
        },
        ty @ (T::TIME | T::TIMETZ) => match (TimeOfDay::of(ty, &call.args[1])?, unit) {
            (clock, Unit::Epoch) => Some(FieldValue::Finite(clock.utc().into(), 6)),
            (clock, Unit::Timezone) => (ty == T::TIMETZ).then(|| offset_field(call, clock.offset)),
            (clock, _) => time_field(unit, clock.time),
        },
        ty => {
            let at = call.int(1)?;
            let local = call.zone_of(1).local(at);
            let date = date_of(local);
            let time = local.rem_euclid(DAY);
            match unit {
                _ if matches!(at, PAST | FUTURE) => Some(at_infinity(at < 0)),
                Unit::Timezone => (ty == T::TIMESTAMPTZ).then(|| offset_field(call, local - at)),
                Unit::Epoch => {
                    Some(FieldValue::Finite(i128::from(at) - i128::from(UNIX_DAY * DAY), 6))
                }
                Unit::Julian => Some(FieldValue::Julian(date - FIRST_DAY, time)),
                _ => time_field(unit, time).or_else(|| date_field(unit, date).map(whole)),
            }
        }
    };
    field.ok_or_else(|| inapplicable(call))
}

fn offset_field(call: &Call, offset: i64) -> FieldValue {
    whole(match unit_name(call).get(..10) {
        Some("timezone_h") => offset / HOUR,
        Some("timezone_m") => offset / MINUTE % 60,
        _ => offset / SECOND,
    })
}

fn time_field(unit: Unit, micros: i64) -> Option<FieldValue> {
    let in_minute = i128::from(micros % MINUTE);
    Some(match unit {
        Unit::Microsecond => FieldValue::Finite(in_minute, 0),
        Unit::Millisecond => FieldValue::Finite(in_minute, 3),
        Unit::Second => FieldValue::Finite(in_minute, 6),
        Unit::Minute => whole(micros % HOUR / MINUTE),
        Unit::Hour => whole(micros / HOUR),
        _ => return None,
    })
}

fn date_field(unit: Unit, date: i64) -> Option<i64> {
    let Civil { year, month, day } = Civil::of(date);
    Some(match unit {
        Unit::Day => day,
        Unit::Week => iso_week(date).1,
        Unit::Month => month,
        Unit::Quarter => (month + 2) / 3,
        Unit::Year => ordinal(year, 1),
        Unit::Decade => year.div_euclid(10),
        Unit::Century => ordinal(year, 100),
        Unit::Millennium => ordinal(year, 1000),
        Unit::DayOfWeek => (weekday(date) + 1) % 7,
        Unit::IsoDayOfWeek => weekday(date) + 1,
        Unit::DayOfYear => day_of_year(date),
        Unit::IsoYear => ordinal(iso_week(date).0, 1),
        Unit::Julian => date - FIRST_DAY,
        Unit::Epoch => (date - UNIX_DAY) * (DAY / SECOND),
        _ => return None,
    })
}

fn interval_field(unit: Unit, interval: Interval) -> Option<FieldValue> {
    let (months, days) = (i64::from(interval.months), i64::from(interval.days));
    Some(match unit {
        _ if (Unit::Timezone..=Unit::Julian).contains(&unit) => return None,
        _ if !interval.is_finite()
            && (matches!(unit, Unit::Hour | Unit::Day) || unit >= Unit::Year) =>
        {
            FieldValue::Infinite { is_negative: months < 0 }
        }
        _ if !interval.is_finite() => FieldValue::Undefined,
        Unit::Day => whole(days),
        Unit::Week => whole(days / 7),
        Unit::Month => whole(months % 12),
        Unit::Quarter => whole(months % 12 / 3 + if months < 0 { -1 } else { 1 }),
        Unit::Year | Unit::Decade | Unit::Century | Unit::Millennium => {
            whole(months / unit.months()?)
        }
        Unit::Epoch => {
            // Here a year is 365.25 days, which is 21 quarter days more than 12 months of 30.
            FieldValue::Finite(
                interval.length() + i128::from(months / 12) * i128::from(21 * DAY / 4),
                6,
            )
        }
        _ => return time_field(unit, interval.micros),
    })
}

fn truncation_unit(call: &Call) -> Result<Unit> {
    match unit(call)? {
        unit if unit <= Unit::Millennium => Ok(unit),
        Unit::Timezone => Err(inapplicable(call)),
        _ => Err(unrecognized(call)),
    }
}

fn truncate_timestamp(call: &Call) -> Result<Value> {
    let unit = truncation_unit(call)?;
    let at = call.int(1)?;
    if matches!(at, PAST | FUTURE) {
        return Ok(at.into());
    }
    let zone = if call.types[1] == T::TIMESTAMPTZ { call.zone(2, at)? } else { TimeZone::UTC };
    let local = zone.local(at);
    let date = date_of(local);
    let first = match (unit.micros(), unit.months()) {
        (Some(micros), _) => return Ok((at - local.rem_euclid(micros)).into()),
        (_, Some(span)) => {
            // Centuries and millennia begin in a year that ends in 1.
            let origin = if unit >= Unit::Century { 12 } else { 0 };
            let Civil { year, month, .. } = Civil::of(date);
            let months = year * 12 + month - 1;
            let months = months - (months - origin).rem_euclid(span);
            Civil::new(months.div_euclid(12), months.rem_euclid(12) + 1, 1).date()
        }
        _ if unit == Unit::Week => date - weekday(date),
        _ => date,
    };
    zone.instant(local_time(first, 0)).map(Value::Int)
}

fn truncate_interval(call: &Call) -> Result<Value> {
    let unit = truncation_unit(call)?;
    let interval = call.interval(1)?;
    if unit == Unit::Week {
        return Err(inapplicable(call).with_detail("Months usually have fractional weeks."));
    }
    Ok((if interval.is_finite() { interval.truncate(unit) } else { interval }).into())
}
