//! `time` and `timetz`.

use super::datetime::{format_precision, precision};
use super::{Codec, Input, send_int};
use crate::bail;
use crate::codec::datetime::parse;
use crate::codec::datetime::print::{self, Style};
use crate::datetime::{DAY, HOUR, SECOND, round_micros};
use crate::env::Env;
use crate::error::Result;
use crate::ty::Type;
use crate::value::{TimeOfDay, Value};

pub(super) struct TimeCodec;

impl Codec for TimeCodec {
    fn parse(&self, ty: Type, text: &str, env: &dyn Env) -> Result<Value> {
        let (time, offset) = parse::time(ty, text, env)?;
        Ok(TimeOfDay { time, offset }.to_value(ty))
    }

    fn print(&self, ty: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        let clock = TimeOfDay::of(ty, value)?;
        print::time(clock.time as u64, out);
        if ty == Type::TIMETZ {
            print::offset(clock.offset, Style::Sql, out);
        }
        Ok(())
    }

    fn receive(&self, ty: Type, input: &mut Input, _: &dyn Env) -> Result<Value> {
        let time = input.int(8)?;
        if !(0..=DAY).contains(&time) {
            bail!(DATETIME_VALUE_OUT_OF_RANGE, "time out of range");
        }
        let offset = if ty == Type::TIMETZ { -input.int(4)? * SECOND } else { 0 };
        if offset.abs() >= 16 * HOUR {
            bail!(INVALID_TIME_ZONE_DISPLACEMENT_VALUE, "time zone displacement out of range");
        }
        Ok(TimeOfDay { time, offset }.to_value(ty))
    }

    fn send(&self, ty: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        let clock = TimeOfDay::of(ty, value)?;
        send_int(clock.time, 8, out);
        if ty == Type::TIMETZ {
            send_int(-clock.offset / SECOND, 4, out);
        }
        Ok(())
    }

    fn typmod(&self, ty: Type, arguments: &[i32]) -> Result<i32> {
        precision(ty, arguments)
    }

    fn format(&self, ty: Type, typmod: i32) -> String {
        format_precision(ty, typmod)
    }

    fn apply_typmod(&self, ty: Type, value: Value, typmod: i32, _: bool) -> Result<Value> {
        let clock = TimeOfDay::of(ty, &value)?;
        Ok(TimeOfDay { time: round_micros(clock.time, typmod).unwrap_or(DAY), ..clock }
            .to_value(ty))
    }
}
