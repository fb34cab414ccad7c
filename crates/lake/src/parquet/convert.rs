//! Converting between vectors and the arrays that Parquet's reader and writer use.
//!
//! The files count time from 1970, and have DuckDB's infinities: the greatest integer and its
//! negation. Reading never reverses the order of two values, so a file's bounds stay bounds.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, PrimitiveArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Int32Type, Int64Type, Time64MicrosecondType, TimeUnit,
};
use tarn_batch::vector::{self, fixed, fixed_items};
use tarn_batch::{DECIMAL_DIGITS_MAX, SqlType};
use tarn_types::{
    DATES, Error, Interval, Neutral, Result, TIMESTAMPS, Type, Value, bail, check_size, err,
};

use super::lake_type::LakeType;
use super::schema::TRIPLE_BYTES;

const DAY_MICROS: i64 = 86_400_000_000;
/// 2000-01-01, in days from 1970 and as a Julian day.
const EPOCH_DAYS: i32 = 10_957;
const EPOCH_JULIAN_DAY: i128 = 2_451_545;
const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * DAY_MICROS;

/// Makes a vector of `sql`, which may be wider than the type in the file. Only the pairs of types
/// that are listed here are converted, since many types have the same form.
pub(super) fn decode(stored: &ArrayRef, sql: SqlType) -> Result<ArrayRef> {
    let out_of_range = || err!(DATETIME_FIELD_OVERFLOW, "{} out of range", sql.ty.name());
    let within = |n: i128, range: Range<i64>| {
        i64::try_from(n).ok().filter(|n| range.contains(n)).ok_or_else(out_of_range)
    };
    Ok(match (stored.data_type(), sql.ty) {
        (DataType::Date32, Type::DATE) => {
            map::<Date32Type, Int32Type>(stored, |days| match days {
                i32::MAX => Ok(i32::MAX),
                _ if days == -i32::MAX => Ok(i32::MIN),
                _ => Ok(within(i128::from(days) - i128::from(EPOCH_DAYS), DATES)? as i32),
            })?
        }
        (DataType::Date32, Type::TIMESTAMP | Type::TIMESTAMPTZ) => {
            map::<Date32Type, Int64Type>(stored, |days| match days {
                i32::MAX => Ok(i64::MAX),
                _ if days == -i32::MAX => Ok(i64::MIN),
                _ => within(
                    i128::from(days) * i128::from(DAY_MICROS) - i128::from(EPOCH_MICROS),
                    TIMESTAMPS,
                ),
            })?
        }
        (&DataType::Timestamp(unit, _), Type::TIMESTAMP | Type::TIMESTAMPTZ) => {
            map::<Int64Type, Int64Type>(&cast(stored, &DataType::Int64)?, |n| match n {
                i64::MAX => Ok(i64::MAX),
                _ if n == -i64::MAX => Ok(i64::MIN),
                _ => within(micros(n, unit) - i128::from(EPOCH_MICROS), TIMESTAMPS),
            })?
        }
        (&DataType::Time32(unit) | &DataType::Time64(unit), Type::TIME) => {
            let day = || 0..DAY_MICROS + 1;
            map::<Int64Type, Int64Type>(&cast(stored, &DataType::Int64)?, |n| {
                within(micros(n, unit), day())
            })?
        }
        (DataType::FixedSizeBinary(12), Type::TIMESTAMP | Type::TIMESTAMPTZ) => {
            let timestamps = fixed_items(stored).map(|int96| {
                let Some([low, high, day]) = int96.map(words) else { return Ok(None) };
                let nanos = i64::from(high) << 32 | i64::from(low);
                let midnight = i128::from(day as i32) * i128::from(DAY_MICROS);
                let julian = match midnight + micros(nanos, TimeUnit::Nanosecond) {
                    // Spark counts these microseconds in 64 bits, which overflow after the year
                    // 287564.
                    wrapped if wrapped < 0 && wrapped >= i64::MIN.into() => wrapped + (1 << 64),
                    julian => julian,
                };
                within(julian - EPOCH_JULIAN_DAY * i128::from(DAY_MICROS), TIMESTAMPS).map(Some)
            });
            Arc::new(timestamps.collect::<Result<Int64Array>>()?)
        }
        (DataType::FixedSizeBinary(12), Type::INTERVAL) => {
            let interval = |[months, days, millis]: [u32; 3]| {
                let months = months as i32;
                let days = days as i32;
                let micros = i64::from(millis) * 1000;
                vector::interval_bytes(Interval { months, days, micros })
            };
            fixed(fixed_items(stored).map(|bytes| bytes.map(words).map(interval)).collect())?
        }
        (&DataType::Duration(unit), Type::INTERVAL) => {
            let counts = cast(stored, &DataType::Int64)?;
            let interval = |count| {
                let micros = within(micros(count, unit), -i64::MAX..i64::MAX)?;
                Ok(vector::interval_bytes(Interval { months: 0, days: 0, micros }))
            };
            let intervals = counts
                .as_primitive::<Int64Type>()
                .iter()
                .map(|count| count.map(interval).transpose());
            fixed(intervals.collect::<Result<_>>()?)?
        }
        (DataType::FixedSizeBinary(_), Type::BYTEA) => {
            cast(&cast(stored, &DataType::Binary)?, &DataType::BinaryView)?
        }
        (DataType::Boolean, Type::NUMERIC) => decode(&cast(stored, &DataType::Int64)?, sql)?,
        (from, _) if is_plain_cast(from, sql) => cast(stored, &vector::required_data_type(sql)?)?,
        (from, _) => {
            return Err(Error::unsupported(format_args!("reading Parquet's {from} as {sql}")));
        }
    })
}

/// Returns whether Arrow's cast gives the same value, or fails, or rounds as SQL does.
fn is_plain_cast(stored: &DataType, sql: SqlType) -> bool {
    use DataType::*;
    let is_integer = matches!(sql.ty, Type::INT2 | Type::INT4 | Type::INT8);
    let is_float = matches!(sql.ty, Type::FLOAT4 | Type::FLOAT8);
    let is_text = matches!(sql.ty, Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME);
    match *stored {
        Null => true,
        Boolean => sql.ty == Type::BOOL || is_integer,
        _ if stored.is_integer() => is_integer || is_float || sql.ty == Type::NUMERIC,
        Float16 | Float32 => is_float,
        Float64 => sql.ty == Type::FLOAT8,
        Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => {
            is_float || sql.ty == Type::NUMERIC
        }
        Utf8View => is_text || matches!(sql.ty, Type::JSON | Type::JSONB | Type::BYTEA),
        BinaryView => is_text || sql.ty == Type::BYTEA,
        // An interval has this form in the file that `inlined` makes.
        FixedSizeBinary(16) => matches!(sql.ty, Type::UUID | Type::INTERVAL),
        _ => false,
    }
}

/// Converts a vector to the array that is written. Fails on a value that the file could not hold
/// exactly.
pub(super) fn encode(vector: &ArrayRef, lake: LakeType) -> Result<ArrayRef> {
    let timestamps = |unit, zone: Option<&str>| {
        let scaled = map::<Int64Type, Int64Type>(vector, |n| {
            let unix = n.checked_add(EPOCH_MICROS);
            let scaled = match (n, unit) {
                (i64::MAX, _) => return Ok(i64::MAX),
                (i64::MIN, _) => return Ok(-i64::MAX),
                (_, TimeUnit::Millisecond) => unix.map(|micros| micros / 1000),
                (_, TimeUnit::Nanosecond) => unix.and_then(|micros| micros.checked_mul(1000)),
                _ => unix,
            };
            let finite = scaled.filter(|&n| n != i64::MAX);
            finite.ok_or_else(|| {
                err!(DATETIME_FIELD_OVERFLOW, "timestamp out of range for the lake type {lake}")
            })
        })?;
        cast(&scaled, &DataType::Timestamp(unit, zone.map(Into::into)))
    };
    let integers = |to| {
        cast(vector, &to).map_err(|_| {
            err!(NUMERIC_VALUE_OUT_OF_RANGE, "value out of range for the lake type {lake}")
        })
    };
    match lake {
        LakeType::Int(8) => integers(DataType::Int8),
        LakeType::UInt(8) => integers(DataType::UInt8),
        LakeType::UInt(16) => integers(DataType::UInt16),
        LakeType::UInt(32) => integers(DataType::UInt32),
        LakeType::UInt(_) => integers(DataType::UInt64),
        LakeType::Date => map::<Int32Type, Date32Type>(vector, |days| match days {
            i32::MAX => Ok(i32::MAX),
            i32::MIN => Ok(-i32::MAX),
            _ => Ok(days + EPOCH_DAYS),
        }),
        LakeType::Time => map::<Int64Type, Time64MicrosecondType>(vector, Ok),
        LakeType::Timestamp(3) => timestamps(TimeUnit::Millisecond, None),
        LakeType::Timestamp(9) => timestamps(TimeUnit::Nanosecond, None),
        LakeType::Timestamp(_) => timestamps(TimeUnit::Microsecond, None),
        LakeType::TimestampTz => timestamps(TimeUnit::Microsecond, Some("+00:00")),
        LakeType::Interval => {
            let intervals = fixed_items(vector)
                .map(|bytes| bytes.map(vector::interval_of).map(triple).transpose());
            fixed(intervals.collect::<Result<_>>()?)
        }
        // An exported sum has this precision, and nothing has checked it yet.
        LakeType::Decimal { precision: DECIMAL_DIGITS_MAX, .. } => check(vector.clone()),
        _ => Ok(vector.clone()),
    }
}

fn triple(Interval { months, days, micros }: Interval) -> Result<[u8; TRIPLE_BYTES]> {
    let millis =
        u32::try_from(micros / 1000).ok().filter(|_| micros % 1000 == 0).ok_or_else(|| {
            err!(INTERVAL_FIELD_OVERFLOW, "Parquet cannot hold this interval exactly").with_detail(
                "Its part below a day must be whole milliseconds, from 0 to 1193 hours.",
            )
        })?;
    let words = [months as u32, days as u32, millis].map(u32::to_le_bytes);
    Ok(std::array::from_fn(|at| words[at / 4][at % 4]))
}

fn words(bytes: [u8; TRIPLE_BYTES]) -> [u32; 3] {
    std::array::from_fn(|at| u32::from_le_bytes(bytes.as_chunks().0[at]))
}

/// Converts to microseconds. Nanoseconds go to the nearest microsecond, and a tie to the even one,
/// as in PostgreSQL's input.
fn micros(count: i64, unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::Second => i128::from(count) * 1_000_000,
        TimeUnit::Millisecond => i128::from(count) * 1000,
        TimeUnit::Microsecond => count.into(),
        TimeUnit::Nanosecond => {
            let whole = count.div_euclid(1000);
            let rest = count.rem_euclid(1000);
            (whole + i64::from(rest + (whole & 1) > 500)).into()
        }
    }
}

fn map<A: ArrowPrimitiveType, B: ArrowPrimitiveType>(
    array: &dyn Array,
    convert: impl Fn(A::Native) -> Result<B::Native>,
) -> Result<ArrayRef> {
    let converted: PrimitiveArray<B> = array.as_primitive::<A>().try_unary(convert)?;
    Ok(Arc::new(converted))
}

fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef, Error> {
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    cast_with_options(array, to, &strict).map_err(|cause| err!(DATA_EXCEPTION, "{cause}"))
}

/// Reads a leaf of a nested column, or a column whose type has no vector of its own.
pub(super) fn leaf_values(stored: &ArrayRef, sql: SqlType) -> Result<Vec<Value>> {
    // Values do not share their strings, as the elements of a dictionary do.
    check_size(vector::string_bytes(stored))?;
    let from = stored.data_type();
    let is_exact_number = from.is_numeric() && !from.is_floating();
    match from {
        DataType::Null => Ok(vec![Value::Null; stored.len()]),
        DataType::Int64 if sql.ty.is_enum() => {
            vector::to_values(SqlType::plain(Type::INT8), stored)
        }
        _ if sql.ty == Type::NUMERIC
            && sql.as_decimal().is_none()
            && (is_exact_number || *from == DataType::Utf8View) =>
        {
            let parse = |text: Option<&str>| {
                text.map_or(Ok(Value::Null), |text| sql.ty.parse(text, &Neutral))
            };
            cast(stored, &DataType::Utf8View)?.as_string_view().iter().map(parse).collect()
        }
        _ => vector::to_values(sql, &check(decode(stored, sql)?)?),
    }
}

/// Refuses what Parquet's reader lets through and the SQL type cannot hold.
pub(super) fn check(vector: ArrayRef) -> Result<ArrayRef> {
    match *vector.data_type() {
        DataType::Utf8View
            if vector.as_string_view().iter().flatten().any(|text| text.contains('\0')) =>
        {
            bail!(CHARACTER_NOT_IN_REPERTOIRE, "invalid byte sequence for encoding \"UTF8\": 0x00")
        }
        DataType::Decimal128(precision, _) => {
            let decimals = vector.as_primitive::<arrow::datatypes::Decimal128Type>();
            if decimals.validate_decimal_precision(precision).is_err() {
                bail!(NUMERIC_VALUE_OUT_OF_RANGE, "numeric field overflow");
            }
        }
        _ => {}
    }
    Ok(vector)
}

/// Fails on half of a surrogate pair. The type `json` lets one be escaped alone, and DuckDB takes
/// that for damage.
pub fn require_unicode(json: &Value) -> Result<()> {
    let mut rest = json.as_str().unwrap_or_default();
    let mut awaits_low = false;
    while let Some((between, escape)) = rest.split_once('\\') {
        let unit =
            escape.strip_prefix('u').and_then(|hex| u16::from_str_radix(hex.get(..4)?, 16).ok());
        let is_low = matches!(unit, Some(0xDC00..0xE000));
        if is_low != awaits_low || (is_low && !between.is_empty()) {
            awaits_low = true;
            break;
        }
        awaits_low = matches!(unit, Some(0xD800..0xDC00));
        rest = escape.get(if unit.is_some() { 5 } else { 1 }..).unwrap_or_default();
    }
    if awaits_low {
        bail!(
            INVALID_TEXT_REPRESENTATION,
            "JSON in the lake cannot have half of a Unicode surrogate pair"
        );
    }
    Ok(())
}
