//! Times of day, and how a `timetz` is packed into an integer.

use crate::datetime::{DAY, SECOND};
use crate::error::Result;
use crate::ty::Type;
use crate::value::Value;

/// A packed `timetz` has its time in UTC above this many bits of offset, so that it sorts as an
/// integer.
const OFFSET_BITS: u32 = 21;
const NO_OFFSET: i64 = 1 << (OFFSET_BITS - 1);

/// A `timetz`, or with no offset a `time`. Both fields are in microseconds.
#[derive(Clone, Copy)]
pub(crate) struct TimeOfDay {
    pub time: i64,
    pub offset: i64,
}

impl TimeOfDay {
    pub fn of(ty: Type, value: &Value) -> Result<TimeOfDay> {
        let n = value.as_int()?;
        if ty != Type::TIMETZ {
            return Ok(TimeOfDay { time: n, offset: 0 });
        }
        let offset = (NO_OFFSET - (n & (2 * NO_OFFSET - 1))) * SECOND;
        Ok(TimeOfDay { time: (n >> OFFSET_BITS) + offset, offset })
    }

    pub fn to_value(self, ty: Type) -> Value {
        Value::Int(match ty {
            Type::TIMETZ => (self.utc() << OFFSET_BITS) + NO_OFFSET - self.offset / SECOND,
            _ => self.time,
        })
    }

    /// The time in UTC, which may lie outside the day.
    pub fn utc(self) -> i64 {
        self.time - self.offset
    }

    /// Adds time, and wraps around at midnight.
    pub fn add(self, micros: i64) -> TimeOfDay {
        TimeOfDay { time: (self.time + micros % DAY).rem_euclid(DAY), ..self }
    }

    /// The same moment at another offset.
    pub fn at(self, offset: i64) -> TimeOfDay {
        TimeOfDay { offset, ..self.add(offset - self.offset) }
    }
}
