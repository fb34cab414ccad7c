//! `time` and `timetz`.

use super::datetime::{format_precision, precision};
use super::{Codec, Input, send_int};
use crate::datetime::print::{self, Style};
use crate::datetime::{Clock, DAY, HOUR, SECOND, parse, round_micros};
use crate::{Env, Result, Type, Value, bail};

pub(crate) struct Time;

impl Codec for Time {
    fn parse(&self, ty: Type, text: &str, env: &dyn Env) -> Result<Value> {
        let (time, offset) = parse::time(ty, text, env)?;
        Ok(Clock { time, offset }.to_value(ty))
    }

    fn print(&self, ty: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        let clock = Clock::of(ty, value)?;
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
        Ok(Clock { time, offset }.to_value(ty))
    }

    fn send(&self, ty: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        let clock = Clock::of(ty, value)?;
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
        let clock = Clock::of(ty, &value)?;
        Ok(Clock { time: round_micros(clock.time, typmod).unwrap_or(DAY), ..clock }.to_value(ty))
    }
}
