//! The steps of PostgreSQL's own aggregates, from which users make theirs.

use super::{Call, Registry};
use crate::codec::integer;
use crate::error::Result;
use crate::ty::Type as T;
use crate::value::Value;

static EXTREMES: [(&str, &str, [T; 2]); 10] = [
    ("int2larger", "int2smaller", [T::INT2; 2]),
    ("int4larger", "int4smaller", [T::INT4; 2]),
    ("int8larger", "int8smaller", [T::INT8; 2]),
    ("float4larger", "float4smaller", [T::FLOAT4; 2]),
    ("float8larger", "float8smaller", [T::FLOAT8; 2]),
    ("numeric_larger", "numeric_smaller", [T::NUMERIC; 2]),
    ("date_larger", "date_smaller", [T::DATE; 2]),
    ("timestamp_larger", "timestamp_smaller", [T::TIMESTAMP; 2]),
    ("timestamptz_larger", "timestamptz_smaller", [T::TIMESTAMPTZ; 2]),
    ("interval_larger", "interval_smaller", [T::INTERVAL; 2]),
];

pub(super) fn register(r: &mut Registry) {
    // Of two equal values, such as 1.0 and 1.00, the second is chosen.
    for (larger, smaller, types) in &EXTREMES {
        r.scalar(larger, types, types[0], |c| {
            Ok(c.args[usize::from(c.args[0] <= c.args[1])].clone())
        });
        r.scalar(smaller, types, types[0], |c| {
            Ok(c.args[usize::from(c.args[0] >= c.args[1])].clone())
        });
    }
    r.scalar("booland_statefunc", &[T::BOOL; 2], T::BOOL, |c| {
        Ok((&c.args[0]).min(&c.args[1]).clone())
    });
    r.scalar("boolor_statefunc", &[T::BOOL; 2], T::BOOL, |c| {
        Ok((&c.args[0]).max(&c.args[1]).clone())
    });
    r.scalar("int4inc", &[T::INT4], T::INT4, |c| add(c, 1));
    r.scalar("int8inc", &[T::INT8], T::INT8, |c| add(c, 1));
    r.scalar("int8dec", &[T::INT8], T::INT8, |c| add(c, -1));
    r.scalar("int2_sum", &[T::INT8, T::INT2], T::INT8, sum).strict = false;
    r.scalar("int4_sum", &[T::INT8, T::INT4], T::INT8, sum).strict = false;
}

fn add(call: &Call, amount: i64) -> Result<Value> {
    integer::fit_checked(call.int(0)?.checked_add(amount), call.types[0])
}

fn sum(call: &Call) -> Result<Value> {
    match call.args {
        [Value::Null, only] | [only, Value::Null] => Ok(only.clone()),
        _ => add(call, call.int(1)?),
    }
}
