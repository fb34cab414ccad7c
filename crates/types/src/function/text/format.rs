//! `format`, and the functions that write numbers in other notations.

use std::iter::repeat_n;

use bigdecimal::RoundingMode;

use super::length;
use crate::error::Result;
use crate::function::{Call, Registry};
use crate::names::{quote_identifier, quote_literal};
use crate::numeric::Numeric;
use crate::size::check_size;
use crate::ty::Type as T;
use crate::value::Value;
use crate::{bail, err};

pub(super) fn register(r: &mut Registry) {
    r.scalar("format", &[T::TEXT], T::TEXT, format).stable();
    r.scalar("format", &[T::TEXT, T::ANY], T::TEXT, format).variadic().takes_nulls().stable();
    for ty in [T::INT4, T::INT8] {
        r.scalar("to_bin", &[ty], T::TEXT, |c| Ok(format!("{:b}", unsigned(c)?).into()));
        r.scalar("to_oct", &[ty], T::TEXT, |c| Ok(format!("{:o}", unsigned(c)?).into()));
        r.scalar("to_hex", &[ty], T::TEXT, |c| Ok(format!("{:x}", unsigned(c)?).into()));
    }
    r.scalar("pg_size_bytes", &[T::TEXT], T::INT8, size_in_bytes);
    r.scalar("pg_size_pretty", &[T::INT8], T::TEXT, |c| pretty_size(&c.int(0)?.into()));
    r.scalar("pg_size_pretty", &[T::NUMERIC], T::TEXT, |c| pretty_size(c.numeric(0)?));
}

fn unsigned(call: &Call) -> Result<u64> {
    Ok(call.int(0)? as u64 & if call.types[0] == T::INT4 { u32::MAX.into() } else { u64::MAX })
}

/// `pg_size_pretty`. It goes up a unit once a size would round to 10,240 of the smaller unit.
fn pretty_size(bytes: &Numeric) -> Result<Value> {
    let mut size = bytes.clone();
    let mut unit = "bytes";
    for (power, larger) in (1..).zip(["kB", "MB", "GB", "TB", "PB"]) {
        if size.abs() < 10_240.into() {
            break;
        }
        let halves = bytes.divide_whole(&(1 << (10 * power - 1)).into())?;
        size = halves.multiply(&Numeric::scaled(5, 1))?.round(0, RoundingMode::HalfUp)?;
        unit = larger;
    }
    Ok(format!("{size} {unit}").into())
}

fn size_in_bytes(call: &Call) -> Result<Value> {
    let text = call.str(0)?;
    let invalid = || err!(INVALID_PARAMETER_VALUE, "invalid size: \"{text}\"");
    let number = text.trim().trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = text.trim()[number.len()..].to_ascii_lowercase();
    let power = match &*unit {
        "" | "bytes" => Some(0),
        unit => ["b", "kb", "mb", "gb", "tb", "pb"].iter().position(|known| *known == unit),
    };
    let number: Numeric = number.trim().parse().map_err(|_| invalid())?;
    let bytes = number.multiply(&(1_i64 << (10 * power.ok_or_else(invalid)?)).into())?;
    bytes
        .to_i64()
        .map(Value::Int)
        .ok_or_else(|| err!(NUMERIC_VALUE_OUT_OF_RANGE, "bigint out of range"))
}

/// What is left of a format string, and the argument that comes next.
struct Formatter<'a> {
    call: &'a Call<'a>,
    rest: &'a str,
    next: usize,
}

fn format(call: &Call) -> Result<Value> {
    if call.args[0].is_null() {
        return Ok(Value::Null);
    }
    let mut formatter = Formatter { call, rest: call.str(0)?, next: 1 };
    let mut out = String::new();
    while let Some((before, after)) = formatter.rest.split_once('%') {
        out.push_str(before);
        formatter.rest = after;
        if formatter.eat('%') { out.push('%') } else { formatter.specifier(&mut out)? }
    }
    Ok((out + formatter.rest).into())
}

impl Formatter<'_> {
    fn eat(&mut self, c: char) -> bool {
        self.rest.strip_prefix(c).map(|rest| self.rest = rest).is_some()
    }

    fn number(&mut self) -> Result<Option<i32>> {
        let (digits, rest) =
            self.rest.split_at(self.rest.bytes().take_while(u8::is_ascii_digit).count());
        self.rest = rest;
        let parse = || {
            digits.parse().map_err(|_| err!(NUMERIC_VALUE_OUT_OF_RANGE, "number is out of range"))
        };
        (!digits.is_empty()).then(parse).transpose()
    }

    /// Takes an `n$`, if one comes next.
    fn position(&mut self) -> Result<Option<usize>> {
        let start = self.rest;
        match (self.number()?, self.eat('$')) {
            (Some(0), true) => bail!(
                INVALID_PARAMETER_VALUE,
                "format specifies argument 0, but arguments are numbered from 1"
            ),
            (Some(position), true) => Ok(Some(position as usize)),
            _ => {
                self.rest = start;
                Ok(None)
            }
        }
    }

    /// The text form of the argument at a position, or of the next.
    fn argument(&mut self, position: Option<usize>) -> Result<Option<String>> {
        let position = position.unwrap_or(self.next);
        self.next = position + 1;
        match self.call.args.get(position) {
            None => bail!(INVALID_PARAMETER_VALUE, "too few arguments for format()"),
            Some(Value::Null) => Ok(None),
            Some(value) => self.call.types[position].to_text(value, self.call.env).map(Some),
        }
    }

    /// Reads what follows a `%`: a position, flags, a width and a type.
    fn specifier(&mut self, out: &mut String) -> Result<()> {
        let position = self.position()?;
        let mut aligns_left = false;
        while self.eat('-') {
            aligns_left = true;
        }
        let width = if self.eat('*') {
            let position = self.position()?;
            let width = self.argument(position)?.map(|text| T::INT4.parse(&text, self.call.env));
            width.transpose()?.map_or(Ok(0), |width| width.as_int())?
        } else {
            self.number()?.unwrap_or(0).into()
        };
        let kind = match self.rest.chars().next() {
            Some(kind @ ('s' | 'I' | 'L')) => kind,
            Some(other) => {
                bail!(INVALID_PARAMETER_VALUE, "unrecognized format() type specifier \"{other}\"")
            }
            None => bail!(INVALID_PARAMETER_VALUE, "unterminated format() type specifier"),
        };
        self.eat(kind);
        let text = match (kind, self.argument(position)?) {
            ('s', text) => text.unwrap_or_default(),
            ('L', text) => text.map_or("NULL".into(), |text| quote_literal(&text)),
            (_, Some(name)) => quote_identifier(&name).into(),
            _ => bail!(
                NULL_VALUE_NOT_ALLOWED,
                "null values cannot be formatted as an SQL identifier"
            ),
        };
        let padding = (width.abs() - length(&text)).max(0) as usize;
        check_size(out.len() + text.len() + padding)?;
        let before = if aligns_left || width < 0 { 0 } else { padding };
        out.extend(
            repeat_n(' ', before).chain(text.chars()).chain(repeat_n(' ', padding - before)),
        );
        Ok(())
    }
}
