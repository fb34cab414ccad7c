//! `interval`, and the fields that its typmod limits it to.

mod parse;
mod print;

pub(super) use parse::parse;

use super::{Codec, Input, send_int};
use crate::bail;
use crate::datetime::{Interval, IntervalStyle, Unit, interval_out_of_range, round_micros};
use crate::env::Env;
use crate::error::Result;
use crate::ty::Type;
use crate::value::Value;

/// A typmod is a mask of fields in its upper half, and a precision in its lower half.
const ALL_FIELDS: i32 = 0x7FFF;
const NO_PRECISION: i32 = 0xFFFF;

/// Each field's bit in the mask, from the largest field to the smallest.
const BITS: [(Unit, i32); 6] = [
    (Unit::Year, 1 << 2),
    (Unit::Month, 1 << 1),
    (Unit::Day, 1 << 3),
    (Unit::Hour, 1 << 10),
    (Unit::Minute, 1 << 11),
    (Unit::Second, 1 << 12),
];

/// The fields that an interval is limited to, as in `DAY TO MINUTE`.
#[derive(Clone, Copy)]
struct FieldRange {
    first: Unit,
    last: Unit,
}

impl FieldRange {
    fn of(typmod: i32) -> FieldRange {
        let mut units =
            BITS.iter().filter(|(_, bit)| typmod >> 16 & bit != 0).map(|&(unit, _)| unit);
        let first = units.next().unwrap_or(Unit::Second);
        FieldRange { first, last: units.next_back().unwrap_or(first) }
    }
}

impl Interval {
    pub fn parse(text: &str) -> Result<Interval> {
        parse(text, -1, IntervalStyle::Postgres)?.as_interval()
    }
}

pub(super) struct IntervalCodec;

impl Codec for IntervalCodec {
    fn parse(&self, _: Type, text: &str, env: &dyn Env) -> Result<Value> {
        parse(text, -1, env.interval_style())
    }

    fn print(&self, _: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        match value.as_interval()? {
            Interval::INFINITY => out.extend(b"infinity"),
            Interval::NEGATIVE_INFINITY => out.extend(b"-infinity"),
            finite => print::print(finite, env.interval_style(), out),
        }
        Ok(())
    }

    fn receive(&self, _: Type, input: &mut Input, _: &dyn Env) -> Result<Value> {
        Ok(Interval { micros: input.int(8)?, days: input.i32()?, months: input.i32()? }.into())
    }

    fn send(&self, _: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        let interval = value.as_interval()?;
        send_int(interval.micros, 8, out);
        send_int(interval.days.into(), 4, out);
        send_int(interval.months.into(), 4, out);
        Ok(())
    }

    fn typmod(&self, _: Type, arguments: &[i32]) -> Result<i32> {
        match *arguments {
            [ALL_FIELDS] => Ok(-1),
            [mask @ 1..ALL_FIELDS] => Ok(mask << 16 | NO_PRECISION),
            [mask @ 1..=ALL_FIELDS, precision @ (0..)] => Ok(mask << 16 | precision.min(6)),
            _ => bail!(INVALID_PARAMETER_VALUE, "invalid INTERVAL type modifier"),
        }
    }

    fn format(&self, _: Type, typmod: i32) -> String {
        let name = match FieldRange::of(typmod) {
            _ if typmod >> 16 == ALL_FIELDS => "interval".into(),
            FieldRange { first, last } if first == last => {
                format!("interval {first:?}").to_lowercase()
            }
            FieldRange { first, last } => format!("interval {first:?} to {last:?}").to_lowercase(),
        };
        match typmod & NO_PRECISION {
            NO_PRECISION => name,
            precision => format!("{name}({precision})"),
        }
    }

    fn apply_typmod(&self, _: Type, value: Value, typmod: i32, _: bool) -> Result<Value> {
        let interval = value.as_interval()?;
        Ok(Value::Interval(match FieldRange::of(typmod).last {
            _ if !interval.is_finite() => interval,
            Unit::Second => {
                let micros = round_micros(interval.micros, typmod & NO_PRECISION);
                Interval { micros: micros.ok_or_else(interval_out_of_range)?, ..interval }
            }
            last => interval.truncate(last),
        }))
    }
}
