//! Functions on the labels of an enum. Only the types of their arguments matter, so those may be null.

use super::{Call, Registry};
use crate::codec::enumeration::labels;
use crate::err;
use crate::error::Result;
use crate::ty::{Label, Type as T};
use crate::value::Value;

pub(super) fn register(r: &mut Registry) {
    r.scalar("enum_first", &[T::ANYENUM], T::ANYENUM, |c| end(c, <[Label]>::first))
        .takes_nulls()
        .stable();
    r.scalar("enum_last", &[T::ANYENUM], T::ANYENUM, |c| end(c, <[Label]>::last))
        .takes_nulls()
        .stable();
    r.scalar("enum_range", &[T::ANYENUM], T::ANYARRAY, |c| range(c, &Value::Null, &Value::Null))
        .takes_nulls()
        .stable();
    r.scalar("enum_range", &[T::ANYENUM; 2], T::ANYARRAY, |c| range(c, &c.args[0], &c.args[1]))
        .takes_nulls()
        .stable();
}

fn end(call: &Call, pick: fn(&[Label]) -> Option<&Label>) -> Result<Value> {
    let label = pick(labels(call.types[0])?.in_order());
    label.map(|label| label.sort_key.into()).ok_or_else(|| {
        err!(OBJECT_NOT_IN_PREREQUISITE_STATE, "enum {} contains no values", call.types[0])
    })
}

fn range(call: &Call, first: &Value, last: &Value) -> Result<Value> {
    let all = labels(call.types[0])?.in_order().iter().map(|label| Value::from(label.sort_key));
    Ok(Value::array(
        all.filter(|value| {
            (first.is_null() || value >= first) && (last.is_null() || value <= last)
        })
        .collect(),
    ))
}
