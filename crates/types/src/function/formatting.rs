//! `to_char` and its inverses.

use std::time::SystemTime;

use super::Registry;
use crate::formatting::{datetime, number};
use crate::ty::Type as T;
use crate::value::Value;

pub(super) fn register(r: &mut Registry) {
    r.scalar("timeofday", &[], T::TEXT, |c| {
        let now = Value::timestamp(SystemTime::now());
        datetime::write(T::TIMESTAMPTZ, &now, "Dy Mon DD HH24:MI:SS.US YYYY TZ", c.env)
    })
    .volatile();
    for ty in [T::TIMESTAMP, T::TIMESTAMPTZ, T::INTERVAL] {
        r.scalar("to_char", &[ty, T::TEXT], T::TEXT, |c| {
            datetime::write(c.types[0], &c.args[0], c.str(1)?, c.env)
        })
        .stable();
    }
    for ty in [T::INT4, T::INT8, T::FLOAT4, T::FLOAT8, T::NUMERIC] {
        r.scalar("to_char", &[ty, T::TEXT], T::TEXT, |c| {
            number::write(c.types[0], &c.args[0], c.str(1)?)
        })
        .stable();
    }
    const TWO: &[T] = &[T::TEXT; 2];
    r.scalar("to_date", TWO, T::DATE, |c| datetime::read(T::DATE, c.str(0)?, c.str(1)?, c.env))
        .stable();
    r.scalar("to_timestamp", TWO, T::TIMESTAMPTZ, |c| {
        datetime::read(T::TIMESTAMPTZ, c.str(0)?, c.str(1)?, c.env)
    })
    .stable();
    r.scalar("to_number", TWO, T::NUMERIC, |c| number::read(c.str(0)?, c.str(1)?)).stable();
}
