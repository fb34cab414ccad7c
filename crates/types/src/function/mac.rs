//! Functions and operators on `macaddr` and `macaddr8`.

use super::{Call, Registry};
use crate::error::Result;
use crate::ty::Type as T;
use crate::value::Value;

/// How many of the first bytes name the maker.
const MAKER_BYTES: usize = 3;

pub(super) fn register(r: &mut Registry) {
    for ty in [T::MACADDR, T::MACADDR8] {
        r.scalar("~", &[ty], ty, |c| change(c, |_, byte| !byte));
        r.scalar("&", &[ty, ty], ty, |c| combine(c, |a, b| a & b));
        r.scalar("|", &[ty, ty], ty, |c| combine(c, |a, b| a | b));
        r.scalar("trunc", &[ty], ty, |c| {
            change(c, |at, byte| if at < MAKER_BYTES { byte } else { 0 })
        });
    }
    r.scalar("macaddr8_set7bit", &[T::MACADDR8], T::MACADDR8, |c| {
        change(c, |at, byte| if at == 0 { byte | 2 } else { byte })
    });
}

fn change(call: &Call, new: fn(usize, u8) -> u8) -> Result<Value> {
    Ok(Value::Bytes(call.bytes(0)?.iter().enumerate().map(|(at, &byte)| new(at, byte)).collect()))
}

fn combine(call: &Call, new: fn(u8, u8) -> u8) -> Result<Value> {
    Ok(Value::Bytes(call.bytes(0)?.iter().zip(call.bytes(1)?).map(|(&a, &b)| new(a, b)).collect()))
}
