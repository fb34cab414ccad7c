//! Functions on binary strings, and digests.

use super::text::substring_range;
use super::{Call, Registry};
use crate::value::check_size;
use crate::{Result, Type as T, Value};

pub(super) fn register(r: &mut Registry) {
    const ONE: &[T] = &[T::BYTEA];
    const TWO: &[T] = &[T::BYTEA; 2];
    r.scalar("||", TWO, T::BYTEA, concatenate);
    for name in ["length", "octet_length"] {
        r.scalar(name, ONE, T::INT4, |c| Ok((c.bytes(0)?.len() as i64).into()));
    }
    for name in ["substring", "substr"] {
        r.scalar(name, &[T::BYTEA, T::INT4], T::BYTEA, substring);
        r.scalar(name, &[T::BYTEA, T::INT4, T::INT4], T::BYTEA, substring);
    }
    r.scalar("position", TWO, T::INT4, position);
    r.scalar("reverse", ONE, T::BYTEA, |c| {
        Ok(Value::Bytes(c.bytes(0)?.iter().rev().copied().collect()))
    });
    r.scalar("md5", ONE, T::TEXT, |c| Ok(md5(c.bytes(0)?)));
    r.scalar("md5", &[T::TEXT], T::TEXT, |c| Ok(md5(c.str(0)?.as_bytes())));

    r.missing("length", &[T::BYTEA, T::NAME], T::INT4).stable();
    for name in ["btrim", "ltrim", "rtrim"] {
        r.missing(name, TWO, T::BYTEA);
    }
}

fn concatenate(call: &Call) -> Result<Value> {
    let (a, b) = (call.bytes(0)?, call.bytes(1)?);
    check_size(a.len() + b.len())?;
    Ok([a, b].concat().into())
}

fn substring(call: &Call) -> Result<Value> {
    let (bytes, range) = (call.bytes(0)?, substring_range(call)?);
    Ok(bytes[range.start.min(bytes.len())..range.end.min(bytes.len())].into())
}

fn position(call: &Call) -> Result<Value> {
    Ok(memchr::memmem::find(call.bytes(0)?, call.bytes(1)?).map_or(0, |at| at as i64 + 1).into())
}

fn md5(bytes: &[u8]) -> Value {
    format!("{:x}", md5::compute(bytes)).into()
}
