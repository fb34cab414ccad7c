//! Making a vector of a column's fields.

use std::sync::Arc;

use arrow::array::{ArrayBuilder, ArrayRef, Decimal128Builder, StringViewBuilder};
use serde::{Deserialize, Serialize};
use tarn_batch::{SqlType, vector};
use tarn_types::{Error, Neutral, Result, Type, Value, bail, err};

use super::field::Field;
use super::literal::{self, DateOrder, Moment, Number};

/// How much of a value an error quotes.
const QUOTED_BYTES_MAX: usize = 100;

/// How a column's fields become values.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Reading {
    pub sql: SqlType,
    /// A type that the user gave takes all that SQL's input does, and rounds as that does.
    pub is_declared: bool,
    pub decimal_separator: u8,
    pub date_order: Option<DateOrder>,
}

impl Reading {
    pub fn guessed(sql: SqlType) -> Reading {
        Reading { sql, is_declared: false, decimal_separator: b'.', date_order: None }
    }

    pub fn value(&self, field: Field) -> Result<Value> {
        let SqlType { ty, typmod } = self.sql;
        let text = match (field, field.text()) {
            (_, None) => return Ok(Value::Null),
            (Field::String { json, .. }, _) if matches!(ty, Type::JSON | Type::JSONB) => json,
            (_, Some(text)) if ty.category() == 'S' => text,
            (_, Some(text)) if text.trim_ascii().is_empty() => return Ok(Value::Null),
            (_, Some(text)) => text.trim_ascii(),
        };
        let value = match self.exact(field, text) {
            Some(value) => value,
            None if self.is_declared || matches!(ty, Type::TEXT | Type::JSONB) => {
                self.input(text)?
            }
            None => return Err(self.misfit(text)),
        };
        ty.apply_typmod(value, typmod, false)
    }

    fn number<'a>(&self, field: Field, text: &'a str) -> Option<Number<'a>> {
        let is_string = matches!(field, Field::String { .. });
        Number::parse(text, self.decimal_separator).filter(|_| !is_string)
    }

    /// Reads the forms that a guess knows.
    #[inline]
    fn exact(&self, field: Field, text: &str) -> Option<Value> {
        let moment = || Moment::parse(text);
        let order = self.date_order;
        Some(match self.sql.ty {
            Type::BOOL => literal::boolean(text)?.into(),
            Type::INT8 => Value::Int(self.number(field, text)?.integer()?),
            Type::INT4 => i32::try_from(self.number(field, text)?.integer()?).ok()?.into(),
            Type::FLOAT8 => {
                let finite = self.number(field, text).and_then(|number| number.float());
                finite.or_else(|| literal::non_finite(text))?.into()
            }
            Type::DATE => {
                let is_date = |moment: &Moment| moment.time.is_none() || self.is_declared;
                Value::Int(moment().filter(is_date)?.days(order)?)
            }
            Type::TIMESTAMP => {
                Value::Int(moment().filter(|moment| moment.offset.is_none())?.micros(order)?)
            }
            Type::TIMESTAMPTZ => {
                Value::Int(moment().filter(|moment| moment.offset.is_some())?.micros(order)?)
            }
            Type::TIME => Value::Int(literal::time(text)?),
            _ => return None,
        })
    }

    /// Reads text as SQL's input does, unless the result would depend on a session.
    fn input(&self, text: &str) -> Result<Value> {
        let SqlType { ty, typmod } = self.sql;
        if ty.category() == 'N' && self.decimal_separator == b',' {
            if text.contains('.') {
                bail!(
                    INVALID_TEXT_REPRESENTATION,
                    "invalid input syntax for type {ty}: \"{}\"",
                    clip(text)
                );
            }
            return ty.parse(&text.replace(',', "."), &Neutral);
        }
        if ty.category() == 'D' && !text.ends_with("infinity") {
            let digits = text.bytes().take_while(u8::is_ascii_digit).count();
            let is_clear = match ty {
                Type::TIME => digits > 0,
                Type::TIMESTAMPTZ => false,
                // The year is first, or it is in full and the month has its name.
                _ => digits == 4 || digits == 8 || has_month_and_year(text),
            };
            if !is_clear {
                return Err(err!(INVALID_DATETIME_FORMAT, "cannot read \"{}\" as {ty}", clip(text)).with_hint(
                    "A year needs four digits, a date that ends in its year needs date_order, and a timestamptz needs an offset. For other forms, read the column as text and convert it.",
                ));
            }
        }
        ty.parse_for(text, typmod, &Neutral)
    }

    #[cold]
    fn misfit(&self, text: &str) -> Error {
        let sql = self.sql;
        err!(INVALID_TEXT_REPRESENTATION, "\"{}\" does not fit the guessed type {sql}", clip(text))
            .with_hint("Give the column's type in the option types, or guess from all rows with sample_size => -1.")
    }
}

fn has_month_and_year(text: &str) -> bool {
    let mut numbers = text.split(|c: char| !c.is_ascii_digit());
    let has_name = text.split(|c: char| !c.is_ascii_alphabetic()).any(|word| word.len() >= 3);
    let is_numeric = text.split_whitespace().next().is_some_and(|first| {
        first.contains(['/', '-', '.']) && !first.contains(char::is_alphabetic)
    });
    has_name && !is_numeric && numbers.any(|number| number.len() == 4)
}

pub fn clip(text: &str) -> &str {
    &text[..text.floor_char_boundary(QUOTED_BYTES_MAX)]
}

pub struct ColumnBuilder {
    reading: Reading,
    cells: Cells,
}

/// Text and decimals go straight to their vectors, since their values are costly to make.
enum Cells {
    Text(StringViewBuilder),
    Decimal(Decimal128Builder, u8, u8),
    Values(Vec<Value>),
}

impl ColumnBuilder {
    pub fn new(reading: Reading, rows: usize) -> Result<ColumnBuilder> {
        let cells = match reading.sql.as_decimal() {
            Some((precision, scale)) => {
                let builder = Decimal128Builder::with_capacity(rows);
                Cells::Decimal(
                    builder.with_data_type(vector::required_data_type(reading.sql)?),
                    precision,
                    scale,
                )
            }
            None if reading.sql.ty == Type::TEXT => {
                Cells::Text(StringViewBuilder::with_capacity(rows))
            }
            None => Cells::Values(Vec::with_capacity(rows)),
        };
        Ok(ColumnBuilder { reading, cells })
    }

    pub fn rows(&self) -> usize {
        match &self.cells {
            Cells::Text(builder) => builder.len(),
            Cells::Decimal(builder, ..) => builder.len(),
            Cells::Values(values) => values.len(),
        }
    }

    #[inline]
    pub fn push(&mut self, field: Field) -> Result<()> {
        let reading = &self.reading;
        let text = field.text();
        match &mut self.cells {
            Cells::Text(builder) => builder.append_option(text),
            Cells::Values(values) => {
                let exact = text
                    .and_then(|text| reading.exact(field, text))
                    .filter(|_| reading.sql.typmod < 0);
                values.push(exact.map_or_else(|| reading.value(field), Ok)?);
            }
            Cells::Decimal(builder, precision, scale) => {
                let number = text.and_then(|text| reading.number(field, text.trim_ascii()));
                let unscaled = match number.and_then(|number| number.unscaled(*precision, *scale)) {
                    None => match reading.value(field)? {
                        Value::Null => None,
                        value => Some(value.as_numeric()?.unscaled(*scale).ok_or_else(|| {
                            err!(NUMERIC_VALUE_OUT_OF_RANGE, "a decimal in a file cannot be NaN")
                        })?),
                    },
                    exact => exact,
                };
                builder.append_option(unscaled);
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<ArrayRef> {
        match self.cells {
            Cells::Text(mut builder) => Ok(Arc::new(builder.finish())),
            Cells::Decimal(mut builder, ..) => Ok(Arc::new(builder.finish())),
            Cells::Values(values) => vector::from_values(self.reading.sql, &values),
        }
    }
}
