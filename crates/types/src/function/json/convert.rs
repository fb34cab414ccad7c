//! Conversions between SQL values and JSON.

use crate::codec::array::element_type;
use crate::codec::datetime::print;
use crate::env::Env;
use crate::error::Result;
use crate::json::Item;
use crate::json::{Document, quote};
use crate::size::check_size;
use crate::ty::Type;
use crate::ty::{Composite, Member};
use crate::value::Record;
use crate::value::{Array, Dimension, JsonKind, List, Value};
use crate::{bail, err};

/// Builds the text of a JSON value, from which a `jsonb` can then be parsed.
pub(super) struct Writer<'a> {
    pub out: &'a mut String,
    pub env: &'a dyn Env,
}

impl Writer<'_> {
    pub fn value(&mut self, ty: Type, value: &Value) -> Result<()> {
        self.separated(ty, value, ",")
    }

    /// Puts `separator` between the outermost elements or fields.
    pub fn separated(&mut self, ty: Type, value: &Value, separator: &str) -> Result<()> {
        self.env.check()?;
        match (ty, value) {
            (_, Value::Null) => self.out.push_str("null"),
            (_, Value::Bool(b)) => self.out.push_str(if *b { "true" } else { "false" }),
            (_, Value::Jsonb(jsonb)) => jsonb.print(None, self.out)?,
            (Type::JSON, _) => self.out.push_str(value.as_str()?),
            (Type::ANYARRAY, _) => {
                bail!(FEATURE_NOT_SUPPORTED, "cannot convert a value of type anyarray to JSON")
            }
            (_, Value::Array(array)) if !ty.is_multirange() => {
                self.array(element_type(ty)?, array.dimensions(), array.elements(), separator)?;
            }
            (_, Value::Record(record)) => {
                self.out.push('{');
                for (index, (field, value)) in record.iter_as(ty)?.enumerate() {
                    self.out.push_str(if index > 0 { separator } else { "" });
                    quote(&field.name, self.out);
                    self.out.push(':');
                    self.value(field.ty, value)?;
                }
                self.out.push('}');
            }
            _ => match self.scalar_text(ty, value)? {
                // NaN and the infinities are not numbers to JSON.
                text if is_number(ty) && !text.ends_with(['N', 'y']) => self.out.push_str(&text),
                text => quote(&text, self.out),
            },
        }
        check_size(self.out.len())
    }

    /// Writes a value that is not null as the key of a member.
    pub fn key(&mut self, ty: Type, value: &Value) -> Result<()> {
        if matches!(ty, Type::JSON | Type::JSONB) || ty.is_row() || ty.element().is_some() {
            bail!(
                INVALID_PARAMETER_VALUE,
                "key value must be scalar, not array, composite, or json"
            );
        }
        match value {
            Value::Bool(b) => quote(&b.to_string(), self.out),
            _ => quote(&self.scalar_text(ty, value)?, self.out),
        }
        Ok(())
    }

    fn scalar_text(&self, ty: Type, value: &Value) -> Result<String> {
        match ty {
            Type::DATE | Type::TIMESTAMP | Type::TIMESTAMPTZ => {
                Ok(print::for_json(ty, value.as_int()?, self.env))
            }
            _ => ty.to_text(value, self.env),
        }
    }

    fn array(
        &mut self,
        ty: Type,
        dimensions: &[Dimension],
        elements: &[Value],
        separator: &str,
    ) -> Result<()> {
        self.out.push('[');
        if let [outer, inner @ ..] = dimensions {
            for (index, part) in elements.chunks(elements.len() / outer.length as usize).enumerate()
            {
                self.out.push_str(if index > 0 { separator } else { "" });
                match inner {
                    [] => self.value(ty, &part[0])?,
                    _ => self.array(ty, inner, part, ",")?,
                }
            }
        }
        self.out.push(']');
        Ok(())
    }
}

fn is_number(ty: Type) -> bool {
    [Type::INT2, Type::INT4, Type::INT8, Type::FLOAT4, Type::FLOAT8, Type::NUMERIC].contains(&ty)
}

/// Reads part of a document as a column of a record.
pub(super) fn column<'a, D: Document<'a>>(part: D, ty: Type, env: &dyn Env) -> Result<Value> {
    let not_an_array = || err!(INVALID_TEXT_REPRESENTATION, "expected JSON array");
    match (part.kind(), ty.element()) {
        (JsonKind::Null, _) => Ok(Value::Null),
        _ if matches!(ty, Type::JSON | Type::JSONB) => match part.to_value() {
            Value::Jsonb(jsonb) => ty.parse(&jsonb.printed()?, env),
            text => ty.parse(text.as_str()?, env),
        },
        (JsonKind::Array, Some(element)) => {
            let is_nested = part.element(0)?.is_some_and(|first| first.kind() == JsonKind::Array);
            let mut list = List::default();
            for item in part.items() {
                list.push(match item?.value {
                    value if !is_nested => column(value, element, env)?,
                    row if row.kind() == JsonKind::Array => column(row, ty, env)?,
                    _ => return Err(not_an_array()),
                })?;
            }
            if !is_nested {
                return Ok(list.into());
            }
            Array::stack(list.values)
                .map_err(|_| err!(INVALID_TEXT_REPRESENTATION, "malformed JSON array"))
        }
        (kind, _)
            if kind != JsonKind::String
                && let Some(row) = ty.as_composite() =>
        {
            composite(part, row, &Value::Null, env)
        }
        (JsonKind::String, _) | (_, None) => ty.parse(part.to_text()?.as_str()?, env),
        _ => Err(not_an_array()),
    }
}

/// Reads an object as a value of a composite type. The members that it lacks come from `base`.
pub(super) fn composite<'a, D: Document<'a>>(
    object: D,
    row: &Composite,
    base: &Value,
    env: &dyn Env,
) -> Result<Value> {
    Ok(Record::composite(members(object, &row.members, base, env)?)?.into())
}

pub(super) fn members<'a, D: Document<'a>>(
    object: D,
    members: &[Member],
    base: &Value,
    env: &dyn Env,
) -> Result<Vec<Value>> {
    if object.kind() != JsonKind::Object {
        let what = if object.kind() == JsonKind::Array { "an array" } else { "a scalar" };
        bail!(INVALID_PARAMETER_VALUE, "cannot call populate_composite on {what}");
    }
    let mut parts = vec![None; members.len()];
    for item in object.items() {
        env.check()?;
        let Item { key, value } = item?;
        if let Some(index) = members.iter().position(|member| member.name == key) {
            parts[index] = Some(value);
        }
    }
    let defaults = if base.is_null() { &[] } else { base.as_record()?.values() };
    let value = |(index, (member, part)): (usize, (&Member, Option<D>))| {
        let default = defaults.get(index).unwrap_or(&Value::Null);
        let value = match (part, member.ty.as_composite()) {
            (None, _) => default.clone(),
            (Some(part), Some(row)) if part.kind() == JsonKind::Object => {
                composite(part, row, default, env)?
            }
            (Some(part), _) => column(part, member.ty, env)?,
        };
        member.admit(value, env)
    };
    members.iter().zip(parts).enumerate().map(value).collect()
}
