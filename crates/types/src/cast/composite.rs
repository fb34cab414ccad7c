//! Casts between records and composite types.

use super::{Cast, Coercion};
use crate::env::Env;
use crate::err;
use crate::error::{Error, Result};
use crate::ty::{Composite, Type};
use crate::value::{Record, Value};

/// Gives a value the fields of its type.
pub(super) fn to_record(value: &Value, from: Type, _: Type) -> Result<Value> {
    Ok(Record::new(composite(from)?.fields.clone(), value.as_record()?.values().to_vec())?.into())
}

pub(super) fn from_record(value: &Value, from: Type, to: Type, env: &dyn Env) -> Result<Value> {
    let record = value.as_record()?;
    let members = &composite(to)?.members;
    check_field_count(record.values().len(), to)?;
    let mut values = Vec::with_capacity(members.len());
    for ((field, value), member) in record.iter_as(from)?.zip(members) {
        values.push(member.admit(assign(value, field.ty, member.ty, env)?, env)?);
    }
    Ok(Record::composite(values)?.into())
}

/// Brings a value to its type as that is at another time. A member that was not there is null.
pub(super) fn to_version(value: &Value, from: Type, to: Type, env: &dyn Env) -> Result<Value> {
    let mut known = composite(from)?.members.iter().zip(value.as_record()?.values()).peekable();
    let mut values = Vec::new();
    for member in &composite(to)?.members {
        while known.next_if(|(old, _)| old.position < member.position).is_some() {}
        values.push(match known.next_if(|(old, _)| old.position == member.position) {
            Some((old, value)) => assign(value, old.ty, member.ty, env)?,
            None => Value::Null,
        });
    }
    Ok(Record::composite(values)?.into())
}

/// Fails unless a record of so many fields can be cast to a composite type.
pub fn check_field_count(count: usize, to: Type) -> Result<()> {
    let wanted = composite(to)?.members.len();
    if count == wanted {
        return Ok(());
    }
    let detail =
        if count < wanted { "Input has too few columns." } else { "Input has too many columns." };
    Err(err!(CANNOT_COERCE, "cannot cast type record to {to}").with_detail(detail))
}

fn assign(value: &Value, from: Type, to: Type, env: &dyn Env) -> Result<Value> {
    if from == to {
        return Ok(value.clone());
    }
    let cast = Cast::find(from, to, Coercion::Assignment);
    cast.ok_or_else(|| err!(CANNOT_COERCE, "cannot cast type {from} to {to}"))?
        .apply(value.clone(), env)
}

fn composite(ty: Type) -> Result<&'static Composite> {
    ty.as_composite().ok_or_else(|| Error::internal(format!("{ty} is not composite")))
}
