//! Arrays, written `{1,2}`, and the catalog's vectors, written `1 2`.

use super::{Codec, Format, Input, NULL_LENGTH, send_int, send_sized};
use crate::ascii::is_space;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::size::check_size;
use crate::ty::Type;
use crate::value::array::{check_dimensions, element_count};
use crate::value::{Array, Dimension, List, Value};
use crate::{bail, err};

pub(crate) fn element_type(array: Type) -> Result<Type> {
    array.element().ok_or_else(|| Error::internal(format!("{array} is not an array type")))
}

const FIRST_USER_OID: u32 = 16384;

pub(super) struct ArrayCodec;

impl Codec for ArrayCodec {
    fn parse(&self, ty: Type, text: &str, env: &dyn Env) -> Result<Value> {
        let element_type = element_type(ty)?;
        Parser {
            text,
            rest: text,
            element_type,
            env,
            lengths: vec![],
            depth: None,
            elements: List::default(),
        }
        .array()
    }

    fn print(&self, ty: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        let array = value.as_array()?;
        if array.dimensions().iter().any(|dimension| dimension.lower != 1) {
            out.extend(array.bounds().bytes());
            out.push(b'=');
        }
        print_level(element_type(ty)?, array.dimensions(), array.elements(), env, out)
    }

    fn receive(&self, ty: Type, input: &mut Input, env: &dyn Env) -> Result<Value> {
        let element_type = element_type(ty)?;
        let count = input.i32()?;
        let flags = input.i32()?;
        let oid = input.i32()? as u32;
        if count < 0 {
            bail!(INVALID_BINARY_REPRESENTATION, "invalid number of dimensions: {count}");
        }
        check_dimensions(count as usize)?;
        if !matches!(flags, 0 | 1) {
            bail!(INVALID_BINARY_REPRESENTATION, "invalid array flags");
        }
        // The OID of a user's type may be that of a domain, or come from another database.
        if oid != element_type.oid() && oid < FIRST_USER_OID && element_type.is_built_in() {
            let name = Type::from_oid(oid).map_or("???".into(), |given| given.to_string());
            bail!(
                DATATYPE_MISMATCH,
                "binary data has array element type {oid} ({name}) instead of expected {} ({element_type})",
                element_type.oid()
            );
        }
        let dimensions = (0..count)
            .map(|_| Ok(Dimension { length: input.i32()?, lower: input.i32()? }))
            .collect::<Result<Vec<_>>>()?;
        let elements = (0..element_count(&dimensions)?)
            .map(|_| match input.i32()? {
                NULL_LENGTH => Ok(Value::Null),
                length => element_type.read(input.take(length as usize)?, Format::Binary, env),
            })
            .collect::<Result<_>>()?;
        Ok(Array::new(dimensions, elements)?.into())
    }

    fn send(&self, ty: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        let array = value.as_array()?;
        send_array(element_type(ty)?, array.dimensions(), array.elements(), env, out)
    }

    fn typmod(&self, ty: Type, arguments: &[i32]) -> Result<i32> {
        element_type(ty)?.typmod(arguments)
    }

    fn format(&self, ty: Type, typmod: i32) -> String {
        ty.element().map_or_else(|| ty.to_string(), |element| element.format(typmod) + "[]")
    }

    fn apply_typmod(&self, ty: Type, value: Value, typmod: i32, explicit: bool) -> Result<Value> {
        let element_type = element_type(ty)?;
        value.as_array()?.map(|element| element_type.apply_typmod(element, typmod, explicit))
    }
}

pub(super) struct VectorCodec;

impl Codec for VectorCodec {
    fn parse(&self, ty: Type, text: &str, env: &dyn Env) -> Result<Value> {
        let element_type = element_type(ty)?;
        let words = text.split(is_space).filter(|word| !word.is_empty());
        Ok(Array::vector(words.map(|word| element_type.parse(word, env)).collect::<Result<_>>()?))
    }

    fn print(&self, ty: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        for (index, element) in value.as_array()?.elements().iter().enumerate() {
            out.extend((index > 0).then_some(b' '));
            element_type(ty)?.write(element, Format::Text, env, out)?;
        }
        Ok(())
    }

    fn receive(&self, ty: Type, input: &mut Input, env: &dyn Env) -> Result<Value> {
        let value = ArrayCodec.receive(ty, input, env)?;
        let array = value.as_array()?;
        if !matches!(array.dimensions(), [] | [Dimension { lower: 0, .. }])
            || array.elements().contains(&Value::Null)
        {
            bail!(INVALID_BINARY_REPRESENTATION, "invalid {ty} data");
        }
        Ok(value)
    }

    fn send(&self, ty: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        let elements = value.as_array()?.elements();
        let dimension = Dimension { lower: 0, length: elements.len() as i32 };
        send_array(element_type(ty)?, &[dimension], elements, env, out)
    }
}

fn send_array(
    ty: Type,
    dimensions: &[Dimension],
    elements: &[Value],
    env: &dyn Env,
    out: &mut Vec<u8>,
) -> Result<()> {
    let header = [dimensions.len() as i64, elements.contains(&Value::Null).into(), ty.oid().into()];
    let bounds = dimensions.iter().flat_map(|d| [d.length.into(), d.lower.into()]);
    header.into_iter().chain(bounds).for_each(|word| send_int(word, 4, out));
    elements.iter().try_for_each(|element| send_sized(ty, element, env, out))
}

fn print_level(
    ty: Type,
    dimensions: &[Dimension],
    elements: &[Value],
    env: &dyn Env,
    out: &mut Vec<u8>,
) -> Result<()> {
    let start = out.len();
    out.push(b'{');
    if let [outer, inner @ ..] = dimensions {
        for (index, part) in elements.chunks(elements.len() / outer.length as usize).enumerate() {
            out.extend((index > 0).then_some(b','));
            match inner {
                [] => print_element(ty, &part[0], env, out)?,
                _ => print_level(ty, inner, part, env, out)?,
            }
            check_size(out.len() - start)?;
        }
    }
    out.push(b'}');
    Ok(())
}

fn print_element(ty: Type, element: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
    if element.is_null() {
        out.extend(b"NULL");
        return Ok(());
    }
    let start = out.len();
    ty.write(element, Format::Text, env, out)?;
    env.check()?;
    let text = &out[start..];
    let is_special = |&byte: &u8| b"{},\"\\".contains(&byte) || is_space(byte.into());
    if text.is_empty() || text.eq_ignore_ascii_case(b"null") || text.iter().any(is_special) {
        let text = out.split_off(start);
        out.push(b'"');
        for byte in text {
            out.extend(matches!(byte, b'"' | b'\\').then_some(b'\\'));
            out.push(byte);
        }
        out.push(b'"');
    }
    Ok(())
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    element_type: Type,
    env: &'a dyn Env,
    /// The length of each level of braces, once a pair of braces at that level has closed.
    lengths: Vec<Option<i32>>,
    /// The level at which the elements lie, once an element has been seen.
    depth: Option<usize>,
    elements: List,
}

impl Parser<'_> {
    fn array(mut self) -> Result<Value> {
        let declared = self.bounds()?;
        if !declared.is_empty() && !self.eat('=') {
            return Err(self.malformed("Missing \"=\" after array dimensions."));
        }
        if !self.eat('{') {
            return Err(self.malformed(match declared[..] {
                [] => "Array value must start with \"{\" or dimension information.",
                _ => "Array contents must start with \"{\".",
            }));
        }
        self.level(0)?;
        if self.peek().is_some() {
            return Err(self.malformed("Junk after closing right brace."));
        }
        let lengths = self.lengths.iter().flatten().copied();
        let dimensions = if declared.is_empty() {
            lengths.map(|length| Dimension { lower: 1, length }).collect()
        } else if lengths.eq(declared.iter().map(|dimension| dimension.length)) {
            declared
        } else {
            return Err(self.malformed("Specified array dimensions do not match array contents."));
        };
        Ok(Array::new(dimensions, self.elements.values)?.into())
    }

    /// Reads any `[lower:upper]` or `[upper]` in front of the braces.
    fn bounds(&mut self) -> Result<Vec<Dimension>> {
        let mut dimensions = Vec::new();
        while self.eat('[') {
            check_dimensions(dimensions.len() + 1)?;
            let (bounds, rest) = (self.rest.split_once(']'))
                .ok_or_else(|| self.malformed("Missing \"]\" after array dimensions."))?;
            let (lower, upper) = bounds.split_once(':').unwrap_or(("1", bounds));
            let (Ok(lower), Ok(upper)) = (lower.parse::<i32>(), upper.parse::<i32>()) else {
                return Err(self.malformed("Missing array dimension value."));
            };
            if upper < lower {
                bail!(ARRAY_SUBSCRIPT_ERROR, "upper bound cannot be less than lower bound");
            }
            dimensions
                .push(Dimension { lower, length: upper.saturating_sub(lower).saturating_add(1) });
            self.rest = rest;
        }
        Ok(dimensions)
    }

    /// Reads what follows an opening brace, up to the one that closes it.
    fn level(&mut self, level: usize) -> Result<()> {
        const RAGGED: &str =
            "Multidimensional arrays must have sub-arrays with matching dimensions.";
        check_dimensions(level + 1)?;
        if self.lengths.len() == level {
            self.lengths.push(None);
        }
        let mut length = 0;
        while !self.eat('}') {
            if length > 0 && !self.eat(',') {
                return Err(self.unexpected());
            }
            if self.eat('{') {
                self.level(level + 1)?;
            } else {
                let element = self.element()?;
                self.elements.push(element)?;
                if *self.depth.get_or_insert(level) != level {
                    return Err(self.malformed(RAGGED));
                }
            }
            length += 1;
        }
        if *self.lengths[level].get_or_insert(length) != length
            || self.depth.is_some_and(|depth| depth + 1 != self.lengths.len())
        {
            return Err(self.malformed(RAGGED));
        }
        Ok(())
    }

    fn element(&mut self) -> Result<Value> {
        const MISQUOTED: &str = "Incorrectly quoted array element.";
        if matches!(self.peek(), Some(',' | '}')) {
            return Err(self.unexpected());
        }
        let is_quoted = self.eat('"');
        let mut is_escaped = false;
        let mut text = String::new();
        // Unquoted, unescaped space at the end is not part of the element.
        let mut kept = 0;
        loop {
            if !is_quoted && self.rest.starts_with([',', '}']) {
                break;
            }
            match self.next_char()? {
                '\\' => {
                    is_escaped = true;
                    text.push(self.next_char()?);
                }
                '"' if is_quoted && matches!(self.peek(), None | Some(',' | '{' | '}')) => break,
                '"' => return Err(self.malformed(MISQUOTED)),
                '{' if !is_quoted => return Err(self.malformed("Unexpected \"{\" character.")),
                c if !is_quoted && is_space(c) => {
                    text.push(c);
                    continue;
                }
                c => text.push(c),
            }
            kept = text.len();
        }
        let text = &text[..kept];
        if !is_quoted && !is_escaped && text.eq_ignore_ascii_case("null") {
            return Ok(Value::Null);
        }
        self.element_type.parse(text, self.env)
    }

    fn next_char(&mut self) -> Result<char> {
        let mut chars = self.rest.chars();
        let next = chars.next().ok_or_else(|| self.unexpected())?;
        self.rest = chars.as_str();
        Ok(next)
    }

    /// Skips space, and shows the character after it.
    fn peek(&mut self) -> Option<char> {
        self.rest = self.rest.trim_start_matches(is_space);
        self.rest.chars().next()
    }

    fn eat(&mut self, expected: char) -> bool {
        let found = self.peek() == Some(expected);
        if found {
            self.rest = &self.rest[1..];
        }
        found
    }

    fn unexpected(&self) -> Error {
        match self.rest.chars().next() {
            None => self.malformed("Unexpected end of input."),
            Some(c @ (',' | '{' | '}')) => {
                self.malformed(&format!("Unexpected \"{c}\" character."))
            }
            Some(_) => self.malformed("Unexpected array element."),
        }
    }

    fn malformed(&self, detail: &str) -> Error {
        err!(INVALID_TEXT_REPRESENTATION, "malformed array literal: \"{}\"", self.text)
            .with_detail(detail)
    }
}
