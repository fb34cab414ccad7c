//! Ranges, written `[1,5)`, and multiranges, written `{[1,5),[7,9)}`.

use super::{Codec, Format, Input, send_int, send_sized};
use crate::ascii::is_space;
use crate::env::Env;
use crate::err;
use crate::error::{Error, Result};
use crate::size::check_size;
use crate::ty::{RangeFamily, Type};
use crate::value::{Cut, Range, Side, Value};

// The flags that start the binary form of a range.
const EMPTY: u8 = 1;
const INCLUDES_LOWER: u8 = 2;
const INCLUDES_UPPER: u8 = 4;
const NO_LOWER: u8 = 8;
const NO_UPPER: u8 = 16;

fn family(ty: Type) -> Result<RangeFamily> {
    ty.range_family().ok_or_else(|| Error::internal(format!("{ty} has no subtype")))
}

pub(super) struct RangeCodec;

impl Codec for RangeCodec {
    fn parse(&self, ty: Type, text: &str, env: &dyn Env) -> Result<Value> {
        let mut parser = Parser { kind: "range", text, rest: text };
        let literal = parser.range()?;
        parser.end(if literal.is_some() {
            "right parenthesis or bracket"
        } else {
            "\"empty\" key word"
        })?;
        read(literal, family(ty)?, env).map(Value::from)
    }

    fn print(&self, ty: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        let range = value.as_range()?;
        if range.is_empty() {
            out.extend(b"empty");
            return Ok(());
        }
        let subtype = family(ty)?.subtype;
        out.push(if range.lower().is_on(Side::Before) { b'[' } else { b'(' });
        print_bound(subtype, range.lower(), env, out)?;
        out.push(b',');
        print_bound(subtype, range.upper(), env, out)?;
        out.push(if range.upper().is_on(Side::After) { b']' } else { b')' });
        Ok(())
    }

    fn receive(&self, ty: Type, input: &mut Input, env: &dyn Env) -> Result<Value> {
        let family = family(ty)?;
        let flags = input.int(1)? as u8;
        if flags & EMPTY != 0 {
            return Ok(Range::EMPTY.into());
        }
        let mut bound = |absent| match flags & absent {
            0 => receive_sized(family.subtype, input, env),
            _ => Ok(Value::Null),
        };
        let lower = Cut::lower(bound(NO_LOWER)?, flags & INCLUDES_LOWER != 0);
        let upper = Cut::upper(bound(NO_UPPER)?, flags & INCLUDES_UPPER != 0);
        Range::new(family, lower, upper).map(Value::from)
    }

    fn send(&self, ty: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        let range = value.as_range()?;
        let flags = |cut: &Cut, inside, included, absent| match cut {
            Cut::At(_, side) if *side == inside => included,
            Cut::At(..) => 0,
            _ => absent,
        };
        let lower = flags(range.lower(), Side::Before, INCLUDES_LOWER, NO_LOWER);
        let upper = flags(range.upper(), Side::After, INCLUDES_UPPER, NO_UPPER);
        out.push(if range.is_empty() { EMPTY } else { lower | upper });
        let subtype = family(ty)?.subtype;
        let mut bounds = [range.lower(), range.upper()].into_iter().filter_map(Cut::value);
        bounds.try_for_each(|bound| send_sized(subtype, bound, env, out))
    }
}

pub(super) struct MultirangeCodec;

impl Codec for MultirangeCodec {
    fn parse(&self, ty: Type, text: &str, env: &dyn Env) -> Result<Value> {
        let family = family(ty)?;
        let mut parser = Parser { kind: "multirange", text, rest: text };
        if !parser.token("{") {
            return Err(parser.malformed("Missing left brace."));
        }
        let mut ranges = Vec::new();
        while !parser.token("}") {
            if !ranges.is_empty() && !parser.token(",") {
                return Err(parser.malformed("Expected comma or end of multirange."));
            }
            env.check()?;
            check_size(size_of_val(&*ranges))?;
            ranges.push(read(parser.range()?, family, env)?);
        }
        parser.end("closing right brace")?;
        Range::multirange(ranges)
    }

    fn print(&self, ty: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        out.push(b'{');
        for (index, range) in value.as_array()?.elements().iter().enumerate() {
            out.extend((index > 0).then_some(b','));
            RangeCodec.print(ty, range, env, out)?;
        }
        out.push(b'}');
        Ok(())
    }

    fn receive(&self, ty: Type, input: &mut Input, env: &dyn Env) -> Result<Value> {
        let range = family(ty)?.range;
        let mut ranges = Vec::new();
        for _ in 0..input.i32()? as u32 {
            check_size(size_of_val(&*ranges))?;
            ranges.push(receive_sized(range, input, env)?.as_range()?.clone());
        }
        Range::multirange(ranges)
    }

    fn send(&self, ty: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        let range = family(ty)?.range;
        let parts = value.as_array()?.elements();
        send_int(parts.len() as i64, 4, out);
        parts.iter().try_for_each(|part| send_sized(range, part, env, out))
    }
}

fn receive_sized(ty: Type, input: &mut Input, env: &dyn Env) -> Result<Value> {
    let length = input.i32()? as u32;
    ty.read(input.take(length as usize)?, Format::Binary, env)
}

fn print_bound(ty: Type, cut: &Cut, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
    let Some(value) = cut.value() else { return Ok(()) };
    let start = out.len();
    ty.write(value, Format::Text, env, out)?;
    super::quote_from(start, b"()[],", out)
}

/// A bound as it is written. It has no text if it is left out.
struct Bound {
    text: Option<String>,
    is_included: bool,
}

/// The bounds of a range, unless it is written `empty`.
type Literal = Option<(Bound, Bound)>;

fn read(literal: Literal, family: RangeFamily, env: &dyn Env) -> Result<Range> {
    let Some((lower, upper)) = literal else { return Ok(Range::EMPTY) };
    let value = |bound: &Bound| {
        bound.text.as_ref().map_or(Ok(Value::Null), |text| family.subtype.parse(text, env))
    };
    Range::new(
        family,
        Cut::lower(value(&lower)?, lower.is_included),
        Cut::upper(value(&upper)?, upper.is_included),
    )
}

struct Parser<'a> {
    kind: &'static str,
    text: &'a str,
    rest: &'a str,
}

impl Parser<'_> {
    fn malformed(&self, detail: &str) -> Error {
        err!(INVALID_TEXT_REPRESENTATION, "malformed {} literal: \"{}\"", self.kind, self.text)
            .with_detail(detail)
    }

    /// Skips spaces, and takes a token if it comes next.
    fn token(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start_matches(is_space);
        let split = self.rest.split_at_checked(token.len());
        let found = split.filter(|(head, _)| head.eq_ignore_ascii_case(token));
        found.map(|(_, rest)| self.rest = rest).is_some()
    }

    fn end(&self, last: &str) -> Result<()> {
        if self.rest.chars().all(is_space) {
            Ok(())
        } else {
            Err(self.malformed(&format!("Junk after {last}.")))
        }
    }

    fn range(&mut self) -> Result<Literal> {
        if self.token("empty") {
            return Ok(None);
        }
        let is_included = self.token("[");
        if !is_included && !self.token("(") {
            return Err(self.malformed("Missing left parenthesis or bracket."));
        }
        let lower = Bound { text: self.bound()?, is_included };
        if !self.token(",") {
            return Err(self.malformed("Missing comma after lower bound."));
        }
        let upper = Bound { text: self.bound()?, is_included: self.token("]") };
        if !upper.is_included && !self.token(")") {
            return Err(self.malformed("Too many commas."));
        }
        Ok(Some((lower, upper)))
    }

    /// Takes the text up to a comma or a closing bracket that is not quoted.
    fn bound(&mut self) -> Result<Option<String>> {
        let mut bound = None::<String>;
        let mut is_quoted = false;
        while is_quoted || !self.rest.starts_with([',', ')', ']']) {
            let bound = bound.get_or_insert_default();
            match self.next()? {
                '\\' => bound.push(self.next()?),
                '"' if is_quoted && self.rest.starts_with('"') => bound.push(self.next()?),
                '"' => is_quoted = !is_quoted,
                other => bound.push(other),
            }
        }
        Ok(bound)
    }

    fn next(&mut self) -> Result<char> {
        let mut chars = self.rest.chars();
        let next = chars.next().ok_or_else(|| self.malformed("Unexpected end of input."))?;
        self.rest = chars.as_str();
        Ok(next)
    }
}
