//! The shape of a column in anybody's file, and reading nested columns as values.
//!
//! | Parquet | SQL |
//! |---|---|
//! | A list | An array |
//! | A struct | A `record` whose fields are known |
//! | A map, or a list of lists, which may differ in length | `jsonb` |

use std::ops::Range;

use arrow::array::{Array as _, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use tarn_batch::{SqlType, vector};
use tarn_types::{Array, Error, Field, Neutral, Record, Result, Type, Value, json_text};

use super::convert;
use super::lake_type::LakeType;

#[derive(Clone, PartialEq)]
pub(super) enum Shape {
    Leaf(LakeType),
    List(Box<Shape>),
    Struct(Vec<(String, Shape)>),
    /// The keys and the values.
    Map(Box<[Shape; 2]>),
}

/// How the fields of a struct are found.
#[derive(Clone, Copy)]
pub(super) enum Matching {
    /// In the lake, where a member may have been renamed since the file was written.
    ByPosition,
    ByName,
}

impl Shape {
    /// Takes the nesting from Arrow, whose reader knows the layouts of older writers, and the types
    /// from `leaves`.
    pub fn of(stored: &DataType, leaves: &mut impl Iterator<Item = LakeType>) -> Shape {
        match stored {
            DataType::List(element) => Shape::List(Shape::of(element.data_type(), leaves).into()),
            DataType::Struct(fields) => Shape::Struct(
                fields
                    .iter()
                    .map(|field| (field.name().clone(), Shape::of(field.data_type(), leaves)))
                    .collect(),
            ),
            DataType::Map(entry, _) if let DataType::Struct(pair) = entry.data_type() => {
                Shape::Map([0, 1].map(|at| Shape::of(pair[at].data_type(), leaves)).into())
            }
            DataType::Duration(_) => {
                Shape::Leaf(leaves.next().map_or(LakeType::Unreadable, |_| LakeType::Interval))
            }
            _ => Shape::Leaf(leaves.next().unwrap_or(LakeType::Unreadable)),
        }
    }

    pub fn lake_type(&self) -> LakeType {
        match self {
            Shape::Leaf(lake) => *lake,
            _ => self.sql().map_or(LakeType::Unreadable, LakeType::Nested),
        }
    }

    fn sql(&self) -> Option<SqlType> {
        let json = SqlType::plain(Type::JSONB);
        match self {
            Shape::Leaf(LakeType::Unreadable) => None,
            Shape::Leaf(lake) => Some(lake.sql()),
            Shape::List(element) if matches!(**element, Shape::List(_)) => {
                element.sql().map(|_| json)
            }
            Shape::List(element) => {
                element.sql().and_then(|sql| Some(SqlType { ty: sql.ty.array()?, ..sql }))
            }
            Shape::Map(pair) => pair[0].sql().and(pair[1].sql()).map(|_| json),
            Shape::Struct(fields) => {
                let field = |(name, shape): &(String, Shape)| {
                    shape.sql().map(|sql| (Field::new(name, sql.ty), sql.typmod))
                };
                let fields: Vec<_> = fields.iter().map(field).collect::<Option<_>>()?;
                let mut names = std::collections::BTreeSet::new();
                let is_named = fields.iter().all(|(field, _)| names.insert(&field.name));
                is_named.then(|| Type::define_anonymous(fields).ok().map(SqlType::plain))?
            }
        }
    }

    /// Returns the shape that a column has when it is read from its exact twin. Gives `None` if the
    /// twin has sort keys, which only the lake's own table can read.
    pub fn with_twin(&self, twin: &Shape) -> Option<Shape> {
        use LakeType::{Decimal, Float, Numeric, Varchar};
        Some(match (self, twin) {
            _ if self == twin => self.clone(),
            (Shape::Leaf(Float(_) | Decimal { .. }), Shape::Leaf(Varchar)) => Shape::Leaf(Numeric),
            (Shape::List(element), Shape::List(twin)) => {
                Shape::List(element.with_twin(twin)?.into())
            }
            (Shape::Struct(fields), Shape::Struct(twins)) if fields.len() == twins.len() => {
                let pairs = fields.iter().zip(twins);
                let fields = pairs
                    .map(|((name, shape), (_, twin))| Some((name.clone(), shape.with_twin(twin)?)));
                Shape::Struct(fields.collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }

    /// Reads an array of this shape as values of `sql`.
    pub fn values(
        &self,
        stored: &ArrayRef,
        sql: SqlType,
        matching: Matching,
    ) -> Result<Vec<Value>> {
        let each = |value: &mut dyn FnMut(usize) -> Result<Value>| {
            (0..stored.len())
                .map(|row| if stored.is_null(row) { Ok(Value::Null) } else { value(row) })
                .collect()
        };
        match self {
            Shape::Leaf(_) => convert::leaf_values(stored, sql),
            _ if matches!(sql.ty, Type::JSONB | Type::HSTORE) => {
                let texts = self.json(stored)?;
                each(&mut |row| Type::JSONB.parse(&texts[row], &Neutral))
            }
            Shape::List(element) if let Some(ty) = sql.ty.element() => {
                let list = stored.as_list::<i32>();
                let elements = element.values(list.values(), SqlType { ty, ..sql }, matching)?;
                each(&mut |row| Array::of(elements[span(list.offsets(), row)].to_vec()))
            }
            Shape::Struct(fields) if let Some(composite) = sql.ty.as_composite() => {
                let mut members = Vec::new();
                for (position, member) in composite.members.iter().enumerate() {
                    let found = match matching {
                        Matching::ByPosition => Some(position).filter(|&at| at < fields.len()),
                        Matching::ByName => fields.iter().position(|field| field.0 == member.name),
                    };
                    let sql = SqlType { ty: member.ty, typmod: member.typmod };
                    members.push(match found {
                        Some(at) => {
                            fields[at].1.values(stored.as_struct().column(at), sql, matching)?
                        }
                        None => vec![Value::Null; stored.len()],
                    });
                }
                each(&mut |row| {
                    let values = members.iter_mut().map(|member| std::mem::take(&mut member[row]));
                    Ok(Record::composite(values.collect())?.into())
                })
            }
            _ => Err(Error::unsupported(format_args!(
                "reading Parquet's {} as {sql}",
                stored.data_type()
            ))),
        }
    }

    /// Returns each value as the text of a JSON document.
    fn json(&self, stored: &ArrayRef) -> Result<Vec<String>> {
        let quoted = |text: &str| json_text(Type::TEXT, &Value::text(text), &Neutral);
        let each = |text: &dyn Fn(usize) -> String| {
            Ok((0..stored.len())
                .map(|row| if stored.is_null(row) { "null".into() } else { text(row) })
                .collect())
        };
        match self {
            Shape::Leaf(lake) => {
                let values = convert::leaf_values(stored, lake.sql())?;
                values.iter().map(|value| json_text(lake.sql().ty, value, &Neutral)).collect()
            }
            Shape::List(element) => {
                let list = stored.as_list::<i32>();
                let elements = element.json(list.values())?;
                each(&|row| format!("[{}]", elements[span(list.offsets(), row)].join(",")))
            }
            Shape::Struct(fields) => {
                let field = |((name, shape), array): (&(String, Shape), _)| {
                    Ok((quoted(name)?, shape.json(array)?))
                };
                let fields: Vec<_> = fields
                    .iter()
                    .zip(stored.as_struct().columns())
                    .map(field)
                    .collect::<Result<_>>()?;
                each(&|row| {
                    let members =
                        fields.iter().map(|(name, texts)| format!("{name}:{}", texts[row]));
                    format!("{{{}}}", Vec::from_iter(members).join(","))
                })
            }
            Shape::Map(pair) => {
                let map = stored.as_map();
                let entry = |(key, value): (String, String)| {
                    let key = if key.starts_with('"') { key } else { quoted(&key)? };
                    Ok(format!("{key}:{value}"))
                };
                let entries =
                    pair[0].json(map.keys())?.into_iter().zip(pair[1].json(map.values())?);
                let entries: Vec<_> = entries.map(entry).collect::<Result<_>>()?;
                each(&|row| format!("{{{}}}", entries[span(map.offsets(), row)].join(",")))
            }
        }
    }

    /// Makes a vector of `sql` if that takes a detour through values, or else returns `None`.
    pub fn vector(
        &self,
        stored: &ArrayRef,
        sql: SqlType,
        matching: Matching,
    ) -> Result<Option<ArrayRef>> {
        if matches!(self, Shape::Leaf(_)) && vector::data_type(sql).is_some() {
            return Ok(None);
        }
        vector::from_values(sql, &self.values(stored, sql, matching)?).map(Some)
    }
}

fn span(offsets: &[i32], row: usize) -> Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}
