//! `date`, `timestamp` and `timestamptz`.

pub(crate) mod parse;
pub(crate) mod print;
mod token;

use parse::DateTimeInput;
use print::Style;

use super::{Codec, Input, send_int};
use crate::datetime::{
    DATE_FUTURE, DATE_PAST, DATES, FUTURE, PAST, checked, local_time, round_micros, timestamp,
    timestamp_out_of_range,
};
use crate::env::Env;
use crate::error::Result;
use crate::ty::Type;
use crate::value::Value;
use crate::{bail, err};

pub(super) struct DateCodec;

impl Codec for DateCodec {
    fn parse(&self, ty: Type, text: &str, env: &dyn Env) -> Result<Value> {
        match parse::date_time(ty, text, env)? {
            DateTimeInput::Past => Ok(DATE_PAST.into()),
            DateTimeInput::Future => Ok(DATE_FUTURE.into()),
            DateTimeInput::At { date, .. } if DATES.contains(&date) => Ok(date.into()),
            _ => bail!(DATETIME_VALUE_OUT_OF_RANGE, "date out of range: \"{text}\""),
        }
    }

    fn print(&self, ty: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        TimestampCodec.print(ty, value, env, out)
    }

    fn receive(&self, _: Type, input: &mut Input, _: &dyn Env) -> Result<Value> {
        let date = input.int(4)?;
        if !DATES.contains(&date) && !matches!(date, DATE_PAST | DATE_FUTURE) {
            bail!(DATETIME_VALUE_OUT_OF_RANGE, "date out of range");
        }
        Ok(date.into())
    }

    fn send(&self, _: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        send_int(value.as_int()?, 4, out);
        Ok(())
    }
}

pub(super) struct TimestampCodec;

impl Codec for TimestampCodec {
    fn parse(&self, ty: Type, text: &str, env: &dyn Env) -> Result<Value> {
        let parsed = match parse::date_time(ty, text, env)? {
            DateTimeInput::Past => Some(PAST),
            DateTimeInput::Future => Some(FUTURE),
            DateTimeInput::At { date, time, zone } if ty == Type::TIMESTAMPTZ => {
                let zone = zone.unwrap_or_else(|| env.time_zone());
                timestamp(date, time - zone.offset_showing(local_time(date, time)))
            }
            DateTimeInput::At { date, time, .. } => timestamp(date, time),
        };
        let out_of_range =
            || err!(DATETIME_VALUE_OUT_OF_RANGE, "timestamp out of range: \"{text}\"");
        parsed.map(Value::Int).ok_or_else(out_of_range)
    }

    fn print(&self, ty: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        print::date_time(ty, value.as_int()?, Style::Sql, env, out);
        Ok(())
    }

    fn receive(&self, _: Type, input: &mut Input, _: &dyn Env) -> Result<Value> {
        checked(input.int(8)?).map(Value::Int)
    }

    fn send(&self, _: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        send_int(value.as_int()?, 8, out);
        Ok(())
    }

    fn typmod(&self, ty: Type, arguments: &[i32]) -> Result<i32> {
        precision(ty, arguments)
    }

    fn format(&self, ty: Type, typmod: i32) -> String {
        format_precision(ty, typmod)
    }

    fn apply_typmod(&self, _: Type, value: Value, typmod: i32, _: bool) -> Result<Value> {
        match value.as_int()? {
            PAST | FUTURE => Ok(value),
            finite => Ok(round_micros(finite, typmod).ok_or_else(timestamp_out_of_range)?.into()),
        }
    }
}

/// The typmod of a time or a timestamp: the decimal places of its seconds.
pub(super) fn precision(ty: Type, arguments: &[i32]) -> Result<i32> {
    match *arguments {
        [precision @ (0..)] => Ok(precision.min(6)),
        [precision] => {
            let name = format_precision(ty, precision).replace(" without time zone", "");
            bail!(INVALID_PARAMETER_VALUE, "{} precision must not be negative", name.to_uppercase())
        }
        _ => bail!(INVALID_PARAMETER_VALUE, "invalid type modifier"),
    }
}

pub(super) fn format_precision(ty: Type, typmod: i32) -> String {
    ty.to_string().replacen(' ', &format!("({typmod}) "), 1)
}
