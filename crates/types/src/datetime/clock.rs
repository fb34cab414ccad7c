//! Times of day.

use super::{DAY, SECOND};
use crate::{Result, Type, Value};

/// A `timetz` is its time in UTC above this many bits of offset, which is the order it sorts in.
const OFFSET_BITS: u32 = 21;
const NO_OFFSET: i64 = 1 << (OFFSET_BITS - 1);

/// A `timetz`, or with no offset a `time`. Both fields are in microseconds.
#[derive(Clone, Copy)]
pub(crate) struct Clock {
    pub time: i64,
    pub offset: i64,
}

impl Clock {
    pub fn of(ty: Type, value: &Value) -> Result<Clock> {
        let n = value.as_int()?;
        if ty != Type::TIMETZ {
            return Ok(Clock { time: n, offset: 0 });
        }
        let offset = (NO_OFFSET - (n & (2 * NO_OFFSET - 1))) * SECOND;
        Ok(Clock { time: (n >> OFFSET_BITS) + offset, offset })
    }

    pub fn to_value(self, ty: Type) -> Value {
        Value::Int(match ty {
            Type::TIMETZ => (self.utc() << OFFSET_BITS) + NO_OFFSET - self.offset / SECOND,
            _ => self.time,
        })
    }

    /// This may lie outside the day.
    pub fn utc(self) -> i64 {
        self.time - self.offset
    }

    /// Goes round the clock as often as need be.
    pub fn add(self, micros: i64) -> Clock {
        Clock { time: (self.time + micros % DAY).rem_euclid(DAY), ..self }
    }

    /// The same moment at another offset.
    pub fn at(self, offset: i64) -> Clock {
        Clock { offset, ..self.add(offset - self.offset) }
    }
}
