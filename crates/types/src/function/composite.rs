//! What the binder calls to replace one field of a composite value, as in `SET c.a = ..`.

use super::{Call, Registry};
use crate::error::{Error, Result};
use crate::ty::Type as T;
use crate::value::{Record, Value};

pub(super) fn register(r: &mut Registry) {
    r.scalar("FIELD assignment", &[T::ANYELEMENT, T::INT4, T::ANY], T::ANYELEMENT, with_field)
        .takes_nulls();
}

/// A null row counts as a row of nulls.
fn with_field(call: &Call) -> Result<Value> {
    let count = call.types[0].as_composite().map_or(0, |composite| composite.members.len());
    let mut values = match &call.args[0] {
        Value::Null => vec![Value::Null; count],
        row => row.as_record()?.values().to_vec(),
    };
    let field = values.get_mut(call.int(1)? as usize);
    *field.ok_or_else(|| Error::internal("a record lacks a field"))? = call.args[2].clone();
    Ok(Record::composite(values)?.into())
}
