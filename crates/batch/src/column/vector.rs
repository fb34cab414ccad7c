//! Vectors: a column of Tarn's values as an Arrow array.
//!
//! A vector has the same physical layout as a [`Value`], so dates and timestamps are integers that
//! count from 2000, and every value of a type has its vector. Only the lake knows Parquet's
//! layouts. A type with no layout of its own, such as an array, is held as a row would store it.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, BinaryViewBuilder, BooleanArray,
    FixedSizeBinaryArray, PrimitiveArray, StringViewArray,
};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type,
    Int64Type,
};
use tarn_sql::lake::batch::BATCH_BYTES;
use tarn_types::{Error, Interval, Neutral, Numeric, Result, Type, Value, err, row};

use super::sql_type::SqlType;
use crate::error::internal;

/// The width of a UUID, and of an interval's microseconds, days and months.
const FIXED_BYTES: i32 = 16;

/// Returns the Arrow type of a SQL type's vectors, or `None` if they are opaque.
pub fn data_type(sql: SqlType) -> Option<DataType> {
    Some(match sql.ty {
        Type::BOOL => DataType::Boolean,
        Type::INT2 => DataType::Int16,
        Type::INT4 | Type::DATE => DataType::Int32,
        Type::INT8 | Type::TIME | Type::TIMESTAMP | Type::TIMESTAMPTZ => DataType::Int64,
        Type::FLOAT4 => DataType::Float32,
        Type::FLOAT8 => DataType::Float64,
        Type::NUMERIC => {
            sql.as_decimal().map(|(digits, scale)| DataType::Decimal128(digits, scale as i8))?
        }
        Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME | Type::JSON | Type::JSONB => {
            DataType::Utf8View
        }
        Type::BYTEA => DataType::BinaryView,
        Type::UUID | Type::INTERVAL => DataType::FixedSizeBinary(FIXED_BYTES),
        _ => return None,
    })
}

pub fn required_data_type(sql: SqlType) -> Result<DataType> {
    data_type(sql).ok_or_else(|| Error::internal(format!("type {sql} has no vector")))
}

pub fn from_values(sql: SqlType, values: &[Value]) -> Result<ArrayRef> {
    fn each<'a, T, A: FromIterator<Option<T>>>(
        values: &'a [Value],
        convert: impl Fn(&'a Value) -> Result<T>,
    ) -> Result<A> {
        values
            .iter()
            .map(|value| if value.is_null() { Ok(None) } else { convert(value).map(Some) })
            .collect()
    }
    fn primitive<T: ArrowPrimitiveType>(
        values: &[Value],
        data_type: DataType,
        convert: impl Fn(&Value) -> Result<T::Native>,
    ) -> Result<ArrayRef>
    where
        PrimitiveArray<T>: FromIterator<Option<T::Native>>,
    {
        Ok(Arc::new(each::<_, PrimitiveArray<T>>(values, convert)?.with_data_type(data_type)))
    }
    let Some(data_type) = data_type(sql) else { return Ok(opaque(values)) };
    Ok(match data_type {
        DataType::Boolean => Arc::new(each::<_, BooleanArray>(values, Value::as_bool)?),
        ty @ DataType::Int16 => {
            primitive::<Int16Type>(values, ty, |value| Ok(value.as_int()? as i16))?
        }
        ty @ DataType::Int32 => {
            primitive::<Int32Type>(values, ty, |value| Ok(value.as_int()? as i32))?
        }
        ty @ DataType::Int64 => primitive::<Int64Type>(values, ty, Value::as_int)?,
        ty @ DataType::Float32 => {
            primitive::<Float32Type>(values, ty, |value| Ok(value.as_float()? as f32))?
        }
        ty @ DataType::Float64 => primitive::<Float64Type>(values, ty, Value::as_float)?,
        ty @ DataType::Decimal128(_, scale) => primitive::<Decimal128Type>(values, ty, |value| {
            value.as_numeric()?.unscaled(scale as u8).ok_or_else(|| {
                err!(NUMERIC_VALUE_OUT_OF_RANGE, "a decimal in the lake cannot be NaN")
            })
        })?,
        DataType::Utf8View if sql.ty == Type::JSONB => {
            Arc::new(each::<_, StringViewArray>(values, |value| sql.ty.to_text(value, &Neutral))?)
        }
        DataType::Utf8View => Arc::new(each::<_, StringViewArray>(values, Value::as_str)?),
        DataType::BinaryView => Arc::new(each::<_, BinaryViewArray>(values, Value::as_bytes)?),
        _ => fixed(each(values, |value| match value {
            Value::Interval(interval) => Ok(interval_bytes(*interval)),
            uuid => uuid.as_uuid(),
        })?)?,
    })
}

pub fn to_values(sql: SqlType, vector: &dyn Array) -> Result<Vec<Value>> {
    fn each<T>(
        items: impl IntoIterator<Item = Option<T>>,
        convert: impl Fn(T) -> Value,
    ) -> Vec<Value> {
        items.into_iter().map(|item| item.map_or(Value::Null, &convert)).collect()
    }
    Ok(match vector.data_type() {
        DataType::Boolean => each(vector.as_boolean(), Value::from),
        DataType::Int16 => each(vector.as_primitive::<Int16Type>(), Value::from),
        DataType::Int32 => each(vector.as_primitive::<Int32Type>(), Value::from),
        DataType::Int64 => each(vector.as_primitive::<Int64Type>(), Value::from),
        DataType::Float32 => each(vector.as_primitive::<Float32Type>(), |x| f64::from(x).into()),
        DataType::Float64 => each(vector.as_primitive::<Float64Type>(), Value::from),
        &DataType::Decimal128(_, scale) => {
            each(vector.as_primitive::<Decimal128Type>(), |unscaled| {
                Numeric::scaled(unscaled, scale as u8).into()
            })
        }
        DataType::Utf8View => match sql.ty {
            Type::BPCHAR => each(vector.as_string_view(), |text| Value::Char(text.into())),
            Type::JSON | Type::JSONB => {
                let parse = |text: Option<_>| {
                    text.map_or(Ok(Value::Null), |text| sql.ty.parse(text, &Neutral))
                };
                vector.as_string_view().iter().map(parse).collect::<Result<_>>()?
            }
            _ => each(vector.as_string_view(), Value::text),
        },
        DataType::BinaryView if sql.ty == Type::BYTEA => each(vector.as_binary_view(), Value::from),
        DataType::BinaryView => opaque_values(vector)?,
        DataType::FixedSizeBinary(FIXED_BYTES) => each(fixed_items(vector), |bytes| match sql.ty {
            Type::INTERVAL => interval_of(bytes).into(),
            _ => Value::Uuid(bytes),
        }),
        other => return Err(Error::internal(format!("{other} is not a vector"))),
    })
}

/// Makes a vector of any values, each as a row would store it.
pub(super) fn opaque(values: &[Value]) -> ArrayRef {
    Arc::new(encode(values, |value, out| row::encode(std::slice::from_ref(value), out)))
}

pub(super) fn opaque_values(vector: &dyn Array) -> Result<Vec<Value>> {
    let decode = |bytes| Ok(row::Reader::new(bytes).next()?.unwrap_or_default());
    vector.as_binary_view().iter().map(|bytes| bytes.map_or(Ok(Value::Null), decode)).collect()
}

/// Encodes each value that is not null.
pub fn encode(values: &[Value], encode: impl Fn(&Value, &mut Vec<u8>)) -> BinaryViewArray {
    let mut builder = BinaryViewBuilder::with_capacity(values.len());
    let mut bytes = Vec::new();
    for value in values {
        bytes.clear();
        encode(value, &mut bytes);
        builder.append_option((!value.is_null()).then_some(&bytes));
    }
    builder.finish()
}

pub fn fixed<const BYTES: usize>(items: Vec<Option<[u8; BYTES]>>) -> Result<ArrayRef> {
    let array =
        FixedSizeBinaryArray::try_from_sparse_iter_with_size(items.into_iter(), BYTES as i32);
    Ok(Arc::new(array.map_err(internal)?))
}

/// Returns the items of a fixed-size binary array, which must be `BYTES` wide.
pub fn fixed_items<const BYTES: usize>(
    array: &dyn Array,
) -> impl Iterator<Item = Option<[u8; BYTES]>> {
    array.as_fixed_size_binary().iter().map(|bytes| bytes?.try_into().ok())
}

#[inline]
pub fn interval_bytes(Interval { months, days, micros }: Interval) -> [u8; 16] {
    (i128::from(micros) << 64 | i128::from(days as u32) << 32 | i128::from(months as u32))
        .to_le_bytes()
}

#[inline]
pub fn interval_of(bytes: [u8; 16]) -> Interval {
    let packed = i128::from_le_bytes(bytes);
    Interval { months: packed as i32, days: (packed >> 32) as i32, micros: (packed >> 64) as i64 }
}

/// Returns the bytes that a vector's strings take once each row has its own, as values or in a
/// copy. In the vector, any number of rows may share a string.
pub fn string_bytes(vector: &dyn Array) -> usize {
    match (vector.as_string_view_opt(), vector.as_binary_view_opt()) {
        (Some(texts), _) if !texts.data_buffers().is_empty() => texts.total_buffer_bytes_used(),
        (_, Some(bytes)) if !bytes.data_buffers().is_empty() => bytes.total_buffer_bytes_used(),
        _ => 0,
    }
}

/// Divides the rows of some vectors into runs whose strings fit in a batch. A single row is a run,
/// however large.
pub fn runs(vectors: &[ArrayRef], rows: Range<usize>) -> Vec<Range<usize>> {
    let bytes = |vector: &ArrayRef| match rows.len() == vector.len() {
        true => string_bytes(vector),
        false => string_bytes(&vector.slice(rows.start, rows.len())),
    };
    if rows.len() <= 1 || vectors.iter().map(bytes).sum::<usize>() <= BATCH_BYTES {
        return vec![rows];
    }
    let middle = rows.start + rows.len() / 2;
    [runs(vectors, rows.start..middle), runs(vectors, middle..rows.end)].concat()
}
