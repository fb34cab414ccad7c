//! How a slot's values are laid out in a batch.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, Int64Array, StringViewArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal64Type, Decimal128Type, Int64Type};
use tarn_sql::lake::batch::decline;
use tarn_types::{Numeric, Result, Type, Value};

use super::sql_type::SqlType;
use super::vector;
use crate::error::internal;

/// A plain integer of 128 bits, for which Arrow has no type of its own.
const INT128: DataType = DataType::Decimal128(38, 0);

/// Wider `character(n)` values keep their padding, so that a batch's size shows the memory that
/// they take.
const CHAR_WIDTH_MAX: usize = 1024;

/// No query reads more rows than this.
const ROWS_MAX: u128 = 1 << 48;

/// The layout of a column in a batch. A form follows from the values, not from their type: a date
/// is just an `Int32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    Bool,
    Int32,
    Int64,
    Float,
    Decimal(Decimal),
    Text,
    /// Text without the spaces that pad it to this many characters.
    Char(usize),
    Bytes,
    Uuid,
    /// Any value, as a row would store it.
    Opaque,
}

/// Numerics that all have one scale, as integers: of 64 bits if the bound allows, or else of 128.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Decimal {
    pub scale: u8,
    /// No integer is further from zero than this bound.
    pub bound: u128,
}

impl Decimal {
    pub const SCALE_MAX: u8 = 38;

    pub fn is_wide(self) -> bool {
        self.bound > i64::MAX as u128
    }

    pub fn may_overflow(self) -> bool {
        self.bound > i128::MAX as u128
    }

    /// Returns the form for the same values at a scale that is no smaller.
    pub fn rescaled(self, scale: u8) -> Decimal {
        Decimal { scale, bound: self.bound.saturating_mul(10u128.pow((scale - self.scale).into())) }
    }

    /// Returns the form of a sum, which is always wide.
    pub fn total(self) -> Decimal {
        Decimal { bound: self.bound.saturating_mul(ROWS_MAX).max(1 << 64), ..self }
    }

    fn unscaled(self, value: &Value) -> Result<Option<i128>> {
        if value.is_null() {
            return Ok(None);
        }
        let number =
            Some(value.as_numeric()?).filter(|number| number.scale() == Some(self.scale.into()));
        let unscaled = number.and_then(|number| number.unscaled(self.scale));
        let unscaled = unscaled.filter(|integer| integer.unsigned_abs() <= self.bound);
        unscaled.map(Some).ok_or_else(|| decline("this numeric"))
    }
}

impl Form {
    /// Returns the form for a type's values. The form of a `numeric` cannot hold NaN.
    pub fn of_type(sql: SqlType) -> Form {
        match sql.ty {
            Type::BOOL => Form::Bool,
            Type::INT2 | Type::INT4 | Type::DATE => Form::Int32,
            Type::INT8 | Type::TIME | Type::TIMESTAMP | Type::TIMESTAMPTZ => Form::Int64,
            Type::FLOAT4 | Type::FLOAT8 => Form::Float,
            Type::NUMERIC if let Some((digits, scale)) = sql.as_decimal() => {
                Form::Decimal(Decimal { scale, bound: 10u128.pow(digits.into()) - 1 })
            }
            Type::TEXT | Type::VARCHAR | Type::NAME => Form::Text,
            Type::BPCHAR if (5..=4 + CHAR_WIDTH_MAX as i32).contains(&sql.typmod) => {
                Form::Char(sql.typmod as usize - 4)
            }
            Type::BYTEA => Form::Bytes,
            Type::UUID => Form::Uuid,
            _ => Form::Opaque,
        }
    }

    /// Returns the narrowest form that holds a value.
    pub fn of_value(value: &Value) -> Form {
        let decimal = |number: &Numeric| {
            let scale =
                u8::try_from(number.scale()?).ok().filter(|&scale| scale <= Decimal::SCALE_MAX)?;
            Some(Decimal { scale, bound: number.unscaled(scale)?.unsigned_abs() })
        };
        match value {
            Value::Bool(_) => Form::Bool,
            Value::Int(int) if i32::try_from(*int).is_ok() => Form::Int32,
            Value::Int(_) => Form::Int64,
            Value::Float(_) => Form::Float,
            Value::Numeric(number) => decimal(number).map_or(Form::Opaque, Form::Decimal),
            Value::Text(_) => Form::Text,
            Value::Char(text) if text.len() <= CHAR_WIDTH_MAX => Form::Char(text.chars().count()),
            Value::Bytes(_) => Form::Bytes,
            Value::Uuid(_) => Form::Uuid,
            _ => Form::Opaque,
        }
    }

    /// Returns a form that holds the values of both as they are.
    pub fn with(self, other: Form) -> Form {
        match (self, other) {
            (Form::Int32, Form::Int64) | (Form::Int64, Form::Int32) => Form::Int64,
            (Form::Decimal(a), Form::Decimal(b)) if a.scale == b.scale => {
                Form::Decimal(Decimal { bound: a.bound.max(b.bound), ..a })
            }
            _ if self == other => self,
            _ => Form::Opaque,
        }
    }

    /// Returns a form in which the values of both compare as they should.
    pub fn compared_with(self, other: Form) -> Form {
        match (self, other) {
            (Form::Char(_), Form::Char(_)) => Form::Text,
            (Form::Decimal(a), Form::Decimal(b)) => {
                let scale = a.scale.max(b.scale);
                Form::Decimal(a.rescaled(scale)).with(Form::Decimal(b.rescaled(scale)))
            }
            _ => self.with(other),
        }
    }

    pub fn may_overflow(self) -> bool {
        matches!(self, Form::Decimal(decimal) if decimal.may_overflow())
    }

    pub fn data_type(self) -> DataType {
        match self {
            Form::Bool => DataType::Boolean,
            Form::Int32 => DataType::Int32,
            Form::Decimal(decimal) if decimal.is_wide() => INT128,
            Form::Int64 | Form::Decimal(_) => DataType::Int64,
            Form::Float => DataType::Float64,
            Form::Text | Form::Char(_) => DataType::Utf8View,
            Form::Bytes | Form::Opaque => DataType::BinaryView,
            Form::Uuid => DataType::FixedSizeBinary(16),
        }
    }

    /// Returns the SQL type whose vectors have this form's layout.
    fn plain(self) -> SqlType {
        let ty = match self {
            Form::Bool => Type::BOOL,
            Form::Int32 => Type::INT4,
            Form::Int64 | Form::Decimal(_) => Type::INT8,
            Form::Float => Type::FLOAT8,
            Form::Text | Form::Char(_) => Type::TEXT,
            Form::Bytes | Form::Opaque => Type::BYTEA,
            Form::Uuid => Type::UUID,
        };
        SqlType { ty, typmod: -1 }
    }

    pub fn pack(self, values: &[Value]) -> Result<ArrayRef> {
        Ok(match self {
            Form::Decimal(decimal) if decimal.is_wide() => {
                let array: Result<Decimal128Array> =
                    values.iter().map(|value| decimal.unscaled(value)).collect();
                Arc::new(array?.with_data_type(INT128))
            }
            Form::Decimal(decimal) => {
                let narrow = |value| Ok(decimal.unscaled(value)?.map(|integer| integer as i64));
                Arc::new(values.iter().map(narrow).collect::<Result<Int64Array>>()?)
            }
            Form::Char(_) => trim(vector::from_values(self.plain(), values)?.as_string_view()),
            Form::Opaque => vector::opaque(values),
            _ => vector::from_values(self.plain(), values)?,
        })
    }

    pub fn unpack(self, array: &dyn Array) -> Result<Vec<Value>> {
        Ok(match self {
            Form::Decimal(decimal) => {
                let number = |unscaled: Option<i128>| {
                    unscaled.map(|integer| Numeric::scaled(integer, decimal.scale))
                };
                match array.as_primitive_opt::<Int64Type>() {
                    Some(narrow) => narrow
                        .iter()
                        .map(|unscaled| number(unscaled.map(i128::from)).into())
                        .collect(),
                    None => array
                        .as_primitive::<Decimal128Type>()
                        .iter()
                        .map(|unscaled| number(unscaled).into())
                        .collect(),
                }
            }
            Form::Char(width) => {
                let pad = |text: &str| {
                    let padding = " ".repeat(width.saturating_sub(text.chars().count()));
                    Value::Char([text, &padding].concat().into())
                };
                array.as_string_view().iter().map(|text| text.map_or(Value::Null, pad)).collect()
            }
            Form::Opaque => vector::opaque_values(array)?,
            _ => vector::to_values(self.plain(), array)?,
        })
    }

    /// Converts a vector that has been read from a file to this form.
    pub fn adopt(self, sql: SqlType, vector: &ArrayRef) -> Result<ArrayRef> {
        Ok(match self {
            Form::Decimal(decimal)
                if let Some(narrow) = vector.as_primitive_opt::<Decimal64Type>() =>
            {
                match decimal.is_wide() {
                    true => Arc::new(
                        narrow.unary::<_, Decimal128Type>(i128::from).with_data_type(INT128),
                    ),
                    false => Arc::new(narrow.reinterpret_cast::<Int64Type>()),
                }
            }
            Form::Decimal(decimal) => match vector.as_primitive::<Decimal128Type>() {
                wide if decimal.is_wide() => Arc::new(wide.clone().with_data_type(INT128)),
                wide => Arc::new(wide.unary::<_, Int64Type>(|integer| integer as i64)),
            },
            Form::Char(_) => trim(vector.as_string_view()),
            Form::Opaque if vector::data_type(sql).is_none() => vector.clone(),
            Form::Opaque => self.pack(&vector::to_values(sql, vector)?)?,
            _ => cast(vector, &self.data_type()).map_err(internal)?,
        })
    }
}

fn trim(padded: &StringViewArray) -> ArrayRef {
    if !padded.bytes_iter().any(|text| text.ends_with(b" ")) {
        return Arc::new(padded.clone());
    }
    let trimmed = padded.iter().map(|text| text.map(|text| text.trim_end_matches(' ')));
    Arc::new(trimmed.collect::<StringViewArray>())
}
