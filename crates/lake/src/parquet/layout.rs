//! How Tarn writes a column: its parts with their field ids, and its *exact twin*.
//!
//! Parquet has no type for a `numeric` of any scale, nor an order for an enum's labels. Other
//! engines get a double and a string. Tarn reads a hidden column of the same shape, the twin, which
//! has the number as text and the label's sort key. The twins come after all other columns.
//!
//! | Field | Id |
//! |---|---|
//! | A column | Its own, below 10,000 |
//! | Its nth part, in preorder | The column's + 10,000 n |
//! | The twin of either | That id + 1,000,000,000 |

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, ListArray, MapArray, StringViewArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{Field, Fields};
use parquet::basic::{LogicalType, Repetition};
use parquet::errors::ParquetError;
use parquet::schema::types::{Type as Node, TypePtr};
use tarn_batch::{SqlType, vector};
use tarn_types::{Dimension, Jsonb, Neutral, Result, Type, Value, bail, err};

use super::convert;
use super::lake_type::{LakeType, Nesting, is_approximated, kind, parts};
use super::schema::ParquetColumn;
use crate::error::internal;

const PART_ID_STEP: i32 = 10_000;
const PARTS_MAX: i32 = 9_999;
const TWIN_ID_OFFSET: i32 = 1_000_000_000;
const TWIN_PREFIX: &str = "_tarn_exact_";

/// A column, or a part of one, with its own parts.
#[derive(Clone)]
pub struct Layout {
    pub column: ParquetColumn,
    pub parts: Vec<Layout>,
}

impl Layout {
    pub fn of(column: &ParquetColumn) -> Result<Layout> {
        Layout::within(column, column.clone(), &mut 0)
    }

    /// Lays out a part of `root`. `count` is the number of its parts so far.
    fn within(root: &ParquetColumn, column: ParquetColumn, count: &mut i32) -> Result<Layout> {
        let mut layout = Layout { parts: Vec::new(), column };
        for (name, sql) in parts(layout.column.sql) {
            *count += 1;
            if *count > PARTS_MAX {
                bail!(
                    PROGRAM_LIMIT_EXCEEDED,
                    "column \"{}\" has over {PARTS_MAX} nested fields",
                    root.name
                );
            }
            let id = root.id.map(|id| id + *count * PART_ID_STEP);
            let part = ParquetColumn {
                name: name.into(),
                id,
                lake: LakeType::of_sql(sql, &root.name)?,
                sql,
            };
            layout.parts.push(Layout::within(root, part, count)?);
        }
        Ok(layout)
    }

    /// Returns the column's exact twin, if it needs one.
    pub(super) fn twin(&self) -> Option<Layout> {
        let mut twin = is_approximated(self.column.sql).then(|| self.clone())?;
        twin.column.name.insert_str(0, TWIN_PREFIX);
        twin.make_exact().then_some(twin)
    }

    /// Gives the leaves their exact types. Returns whether any had another.
    fn make_exact(&mut self) -> bool {
        let ParquetColumn { id, lake, sql, .. } = &mut self.column;
        *id = id.map(|id| id + TWIN_ID_OFFSET);
        let before = *lake;
        match sql.ty {
            Type::NUMERIC if sql.as_decimal().is_none() => *lake = LakeType::Varchar,
            // A sort key means nothing outside its database, so a file with no ids has only labels.
            ty if ty.is_enum() && id.is_some() => *lake = LakeType::Int(64),
            _ => {}
        }
        let mut has_changed = *lake != before;
        self.parts.iter_mut().for_each(|part| has_changed |= part.make_exact());
        has_changed
    }

    pub(super) fn node(&self, repetition: Repetition) -> Result<TypePtr, ParquetError> {
        let ParquetColumn { name, id, lake: LakeType::Nested(sql), .. } = &self.column else {
            return self.column.leaf(repetition);
        };
        let nesting = kind(*sql);
        let part = |(at, part): (usize, &Layout)| {
            let is_key = nesting == Nesting::Map && at == 0;
            part.node(if is_key { Repetition::REQUIRED } else { Repetition::OPTIONAL })
        };
        let parts = self.parts.iter().enumerate().map(part).collect::<Result<_, _>>()?;
        let repeated = |name, parts| {
            let group = Node::group_type_builder(name).with_repetition(Repetition::REPEATED);
            group.with_fields(parts).build().map(|group| vec![Arc::new(group)])
        };
        let (logical, fields) = match nesting {
            Nesting::List => (Some(LogicalType::List), repeated("list", parts)?),
            Nesting::Map => (Some(LogicalType::Map), repeated("key_value", parts)?),
            Nesting::Struct => (None, parts),
        };
        let group = Node::group_type_builder(name).with_id(*id).with_repetition(repetition);
        group.with_logical_type(logical).with_fields(fields).build().map(Arc::new)
    }

    /// Makes the array that is written. Fails on a value that the file could not hold exactly.
    pub(super) fn array(&self, values: &[Value]) -> Result<ArrayRef> {
        let LakeType::Nested(sql) = self.column.lake else { return self.leaf_array(values) };
        let nesting = kind(sql);
        let mut items = vec![Vec::new(); self.parts.len()];
        let mut lengths = Vec::with_capacity(values.len());
        for value in values {
            let before = items[0].len();
            split(nesting, sql.ty, value, &mut items)?;
            lengths.push(items[0].len() - before);
        }
        let mut fields = Vec::new();
        let mut arrays = Vec::new();
        for (at, (part, items)) in self.parts.iter().zip(&items).enumerate() {
            if part.column.sql.ty == Type::JSON {
                items.iter().try_for_each(convert::require_unicode)?;
            }
            let array = part.array(items)?;
            let is_key = nesting == Nesting::Map && at == 0;
            fields.push(Field::new(&part.column.name, array.data_type().clone(), !is_key));
            arrays.push(array);
        }
        let nulls = Some(NullBuffer::from_iter(values.iter().map(|value| !value.is_null())));
        let offsets = OffsetBuffer::from_lengths(lengths);
        Ok(match nesting {
            Nesting::Struct => {
                Arc::new(StructArray::try_new(fields.into(), arrays, nulls).map_err(internal)?)
            }
            Nesting::List => {
                let list =
                    ListArray::try_new(fields.remove(0).into(), offsets, arrays.remove(0), nulls);
                Arc::new(list.map_err(internal)?)
            }
            Nesting::Map => {
                let fields = Fields::from(fields);
                let entry = Field::new_struct("key_value", fields.clone(), false);
                let entries = StructArray::try_new(fields, arrays, None).map_err(internal)?;
                Arc::new(
                    MapArray::try_new(entry.into(), offsets, entries, nulls, false)
                        .map_err(internal)?,
                )
            }
        })
    }

    fn leaf_array(&self, values: &[Value]) -> Result<ArrayRef> {
        let ParquetColumn { lake, sql, .. } = self.column;
        if !is_approximated(sql) {
            return convert::encode(&vector::from_values(sql, values)?, lake);
        }
        let texts = values
            .iter()
            .map(|value| (!value.is_null()).then(|| sql.ty.to_text(value, &Neutral)).transpose());
        Ok(match lake {
            LakeType::Varchar => Arc::new(texts.collect::<Result<StringViewArray>>()?),
            // Parsing gives the nearest double, so it keeps the order of the numbers and their bounds.
            LakeType::Numeric => {
                let doubles = texts.map(|text| {
                    text?.map(|text| text.parse::<f64>().map_err(internal)).transpose()
                });
                Arc::new(doubles.collect::<Result<Float64Array>>()?)
            }
            LakeType::Decimal { scale, .. } => decimals(lake, scale, values).map_err(|_| {
                err!(NUMERIC_VALUE_OUT_OF_RANGE, "value does not fit the lake type {lake}")
                    .with_hint("ALTER COLUMN .. TYPE numeric lets the column hold any number.")
            })?,
            _ => vector::from_values(SqlType::plain(Type::INT8), values)?,
        })
    }
}

/// Makes an array of decimals from numbers that may have another scale, and rounds none.
fn decimals(lake: LakeType, scale: u8, values: &[Value]) -> Result<ArrayRef> {
    let sql = lake.sql();
    let fit = |value: &Value| match sql.ty.apply_typmod(value.clone(), sql.typmod, false)? {
        fitted if fitted == *value => Ok(fitted),
        _ => bail!(NUMERIC_VALUE_OUT_OF_RANGE, "a number has over {scale} decimal places"),
    };
    vector::from_values(sql, &values.iter().map(fit).collect::<Result<Vec<_>>>()?)
}

/// Adds the parts of a value to `items`, which has a list for each part of its type.
fn split(nesting: Nesting, ty: Type, value: &Value, items: &mut [Vec<Value>]) -> Result<()> {
    match nesting {
        Nesting::Struct if value.is_null() => {
            items.iter_mut().for_each(|part| part.push(Value::Null))
        }
        _ if value.is_null() => {}
        Nesting::Struct => {
            for (part, (_, field)) in items.iter_mut().zip(value.as_record()?.iter_as(ty)?) {
                part.push(field.clone());
            }
        }
        Nesting::List => {
            let array = value.as_array()?;
            if !matches!(array.dimensions(), [] | [Dimension { lower: 1, .. }]) {
                return Err(err!(FEATURE_NOT_SUPPORTED, "Parquet cannot hold this array exactly")
                    .with_detail("A list has one dimension, whose subscripts start at 1."));
            }
            items[0].extend_from_slice(array.elements());
        }
        Nesting::Map => {
            let Jsonb::Object(pairs) = value.as_jsonb()? else {
                return Err(internal("an hstore has no pairs"));
            };
            for (key, value) in pairs.iter() {
                items[0].push(Value::text(key));
                items[1].push(if let Jsonb::String(text) = value {
                    Value::text(text)
                } else {
                    Value::Null
                });
            }
        }
    }
    Ok(())
}
