//! The values and the text form of `hstore`.
//!
//! A value is held as a JSON object of strings and nulls, whose keys are in the order in which
//! PostgreSQL shows those of an `hstore`. So the index that serves `jsonb` serves it too.

use compact_str::CompactString;

use crate::ascii::is_space;
use crate::error::{Error, Result};
use crate::size::check_size;
use crate::value::jsonb::Member;
use crate::value::{Jsonb, Value};
use crate::{bail, err};

pub(crate) fn pairs(value: &Value) -> Result<&[Member]> {
    Ok(value.as_jsonb()?.as_members())
}

/// Makes a pair of two texts, of which the second may be null.
pub(crate) fn pair(key: &Value, value: &Value) -> Result<Member> {
    if key.is_null() {
        bail!(NULL_VALUE_NOT_ALLOWED, "null value not allowed for hstore key");
    }
    let value = if value.is_null() { Jsonb::Null } else { Jsonb::String(value.as_str()?.into()) };
    Ok((key.as_str()?.into(), value))
}

/// Undoes [`pair`].
pub(crate) fn texts((key, value): &Member) -> [Value; 2] {
    [Value::text(key), text(value)]
}

pub(crate) fn text(value: &Jsonb) -> Value {
    if let Jsonb::String(text) = value { Value::text(text) } else { Value::Null }
}

/// Makes an `hstore`. If several pairs have one key, the first wins.
pub(crate) fn collect(pairs: impl Iterator<Item = Result<Member>>) -> Result<Value> {
    let mut members = Vec::new();
    let mut bytes = 0;
    for pair in pairs {
        let pair = pair?;
        bytes += size_of::<Member>() + pair.0.len() + pair.1.heap_bytes();
        check_size(bytes)?;
        members.push(pair);
    }
    members.reverse();
    Ok(Jsonb::object(members).into())
}

/// Reads a list of keys and values in turn, which may have a row for each pair.
pub(crate) fn from_array(list: &Value) -> Result<Value> {
    let list = list.as_array()?;
    let (pairs, odd) = list.elements().as_chunks();
    match list.dimensions() {
        [_] if !odd.is_empty() => {
            bail!(ARRAY_SUBSCRIPT_ERROR, "array must have even number of elements")
        }
        [_, columns] if columns.length != 2 => {
            bail!(ARRAY_SUBSCRIPT_ERROR, "array must have two columns")
        }
        [_, _, _, ..] => bail!(ARRAY_SUBSCRIPT_ERROR, "wrong number of array subscripts"),
        _ => collect(pairs.iter().map(|[key, value]| pair(key, value))),
    }
}

pub(crate) fn print(value: &Value, out: &mut Vec<u8>) -> Result<()> {
    for (index, (key, value)) in pairs(value)?.iter().enumerate() {
        out.extend(if index > 0 { &b", "[..] } else { b"" });
        quote(key, out);
        out.extend(b"=>");
        match value {
            Jsonb::String(text) => quote(text, out),
            _ => out.extend(b"NULL"),
        }
    }
    Ok(())
}

fn quote(text: &str, out: &mut Vec<u8>) {
    out.push(b'"');
    for byte in text.bytes() {
        out.extend(matches!(byte, b'"' | b'\\').then_some(b'\\'));
        out.push(byte);
    }
    out.push(b'"');
}

pub(crate) fn parse(text: &str) -> Result<Value> {
    let mut parser = Parser { text, rest: text };
    collect(std::iter::from_fn(|| parser.peek().map(|_| parser.pair())))
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
}

impl Parser<'_> {
    /// Skips spaces, and returns what comes next.
    fn peek(&mut self) -> Option<char> {
        self.rest = self.rest.trim_start_matches(is_space);
        self.rest.chars().next()
    }

    fn next(&mut self) -> Result<char> {
        let next = self.rest.chars().next().ok_or_else(|| self.unexpected())?;
        self.rest = &self.rest[next.len_utf8()..];
        Ok(next)
    }

    fn unexpected(&self) -> Error {
        let position = self.text.len() - self.rest.len();
        match self.rest.chars().next() {
            Some(c) => {
                err!(SYNTAX_ERROR, "syntax error in hstore, near \"{c}\" at position {position}")
            }
            None => err!(SYNTAX_ERROR, "syntax error in hstore: unexpected end of string"),
        }
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        self.peek();
        self.rest = self.rest.strip_prefix(token).ok_or_else(|| self.unexpected())?;
        Ok(())
    }

    fn pair(&mut self) -> Result<Member> {
        if self.peek() == Some('=') {
            return Err(self.unexpected());
        }
        let key = self.word('=')?;
        self.expect("=>")?;
        let is_quoted = self.peek() == Some('"');
        let value = self.word(',')?;
        if self.peek().is_some() {
            self.expect(",")?;
        }
        let is_null = !is_quoted && value.eq_ignore_ascii_case("null");
        Ok((key, if is_null { Jsonb::Null } else { Jsonb::String(value) }))
    }

    /// Takes a quoted string, or at least one character and then all up to a space or `end`.
    fn word(&mut self, end: char) -> Result<CompactString> {
        let is_quoted = self.peek() == Some('"');
        let mut word = CompactString::default();
        if is_quoted {
            self.next()?;
        }
        loop {
            match self.next()? {
                '"' if is_quoted => return Ok(word),
                '\\' => word.push(self.next()?),
                other => word.push(other),
            }
            if !is_quoted && self.rest.chars().next().is_none_or(|c| c == end || is_space(c)) {
                return Ok(word);
            }
        }
    }
}
