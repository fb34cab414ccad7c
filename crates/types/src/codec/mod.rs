//! How each type reads and writes its text and binary forms, and what its typmod means. This file
//! has the trait and what its implementations share; each family of types has a file.

mod address;
pub(crate) mod array;
mod bits;
mod boolean;
pub(crate) mod bytea;
pub(crate) mod datetime;
pub(crate) mod enumeration;
mod extension;
pub(crate) mod float;
pub(crate) mod integer;
mod interval;
mod json;
pub(crate) mod mac;
mod money;
mod network;
mod numeric;
mod oid;
mod pseudo;
mod range;
mod record;
mod search;
mod snapshot;
pub(crate) mod text;
mod time;
mod uuid;

use crate::ascii::is_space;
use crate::charset::utf8;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::size::check_size;
use crate::ty::{Io, Type};
use crate::value::Value;
use crate::{bail, err};
use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Binary,
}

/// The forms of one type, or of several similar types. No method sees a null.
trait Codec: Sync {
    fn parse(&self, ty: Type, text: &str, env: &dyn Env) -> Result<Value>;
    fn print(&self, ty: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()>;
    fn receive(&self, ty: Type, input: &mut Input, env: &dyn Env) -> Result<Value>;
    fn send(&self, ty: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()>;

    /// Packs the arguments of a type name, of which there is at least one.
    fn typmod(&self, ty: Type, _arguments: &[i32]) -> Result<i32> {
        Err(no_typmod(ty))
    }

    /// The type's name with a typmod, which is not negative.
    fn format(&self, ty: Type, _typmod: i32) -> String {
        ty.to_string()
    }

    fn apply_typmod(
        &self,
        _ty: Type,
        value: Value,
        _typmod: i32,
        _explicit: bool,
    ) -> Result<Value> {
        Ok(value)
    }
}

fn no_typmod(ty: Type) -> Error {
    err!(SYNTAX_ERROR, "type modifier is not allowed for type \"{}\"", ty.name())
}

/// The typmods of strings and numerics count PostgreSQL's length word.
const TYPMOD_OFFSET: i32 = 4;

impl Type {
    #[inline]
    fn codec(self) -> &'static dyn Codec {
        match self.io() {
            Io::Address => &address::AddressCodec,
            Io::Network => &network::NetworkCodec,
            Io::Array => &array::ArrayCodec,
            Io::Bits => &bits::BitsCodec,
            Io::Bool => &boolean::BoolCodec,
            Io::Byte => &text::ByteCodec,
            Io::Bytea => &bytea::ByteaCodec,
            Io::Caseless => &extension::CitextCodec,
            Io::Hstore => &extension::HstoreCodec,
            Io::Ltree => &extension::LtreeCodec,
            Io::Date => &datetime::DateCodec,
            Io::Enum => &enumeration::EnumCodec,
            Io::Float => &float::FloatCodec,
            Io::Id => &oid::IdCodec,
            Io::Integer => &integer::IntegerCodec,
            Io::Interval => &interval::IntervalCodec,
            Io::Json => &json::JsonCodec,
            Io::Mac => &mac::MacCodec,
            Io::Money => &money::MoneyCodec,
            Io::Multirange => &range::MultirangeCodec,
            Io::NamedOid => &oid::NamedOidCodec,
            Io::Numeric => &numeric::NumericCodec,
            Io::Placeholder => &pseudo::PlaceholderCodec,
            Io::Range => &range::RangeCodec,
            Io::Record => &record::RecordCodec,
            Io::Snapshot => &snapshot::SnapshotCodec,
            Io::Text => &text::TextCodec,
            Io::Time => &time::TimeCodec,
            Io::Timestamp => &datetime::TimestampCodec,
            Io::TsQuery => &search::QueryCodec,
            Io::TsVector => &search::VectorCodec,
            Io::Uuid => &uuid::UuidCodec,
            Io::Vector => &array::VectorCodec,
            Io::Void => &pseudo::VoidCodec,
        }
    }

    /// Packs the arguments of `varchar(10)` or `numeric(8,2)` as `atttypmod`. No arguments give -1.
    pub fn typmod(self, arguments: &[i32]) -> Result<i32> {
        if arguments.is_empty() { Ok(-1) } else { self.codec().typmod(self, arguments) }
    }

    /// The name that `format_type` gives.
    pub fn format(self, typmod: i32) -> String {
        match self {
            _ if typmod >= 0 => self.codec().format(self, typmod),
            // A bare `character` would read back as `character(1)`.
            Type::BPCHAR => "bpchar".into(),
            Type::BPCHAR_ARRAY => "bpchar[]".into(),
            Type::BIT => "\"bit\"".into(),
            Type::BIT_ARRAY => "\"bit\"[]".into(),
            _ => self.to_string(),
        }
    }

    /// Pads, rounds or checks a value. Only an explicit cast may cut a string short.
    #[inline]
    pub fn apply_typmod(self, value: Value, typmod: i32, explicit: bool) -> Result<Value> {
        if typmod < 0 || value.is_null() {
            return Ok(value);
        }
        self.codec().apply_typmod(self, value, typmod, explicit)
    }

    #[inline]
    pub fn parse(self, text: &str, env: &dyn Env) -> Result<Value> {
        check_size(text.len())?;
        self.codec().parse(self, text, env)
    }

    /// Reads text for a column or a cast, but does not apply the typmod. The typmod matters only to
    /// an interval, whose last field is the unit of a bare number.
    #[inline]
    pub fn parse_for(self, text: &str, typmod: i32, env: &dyn Env) -> Result<Value> {
        if self == Type::INTERVAL {
            interval::parse(text, typmod, env.interval_style())
        } else {
            self.parse(text, env)
        }
    }

    /// Reads a value from the wire or from COPY.
    #[inline]
    pub fn read(self, bytes: &[u8], format: Format, env: &dyn Env) -> Result<Value> {
        if format == Format::Text {
            return self.parse(utf8(bytes)?, env);
        }
        check_size(bytes.len())?;
        let mut input = Input(bytes);
        let value = self.codec().receive(self, &mut input, env)?;
        if !input.0.is_empty() {
            bail!(INVALID_BINARY_REPRESENTATION, "incorrect binary data format");
        }
        Ok(value)
    }

    /// Appends a value, which must not be null: each format marks nulls outside the value.
    #[inline]
    pub fn write(
        self,
        value: &Value,
        format: Format,
        env: &dyn Env,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        match format {
            Format::Text => self.codec().print(self, value, env, out),
            Format::Binary => self.codec().send(self, value, env, out),
        }
    }

    pub fn to_text(self, value: &Value, env: &dyn Env) -> Result<String> {
        let mut out = Vec::new();
        self.write(value, Format::Text, env, &mut out)?;
        String::from_utf8(out).map_err(|error| Error::internal(error.to_string()))
    }
}

/// What is left of a value in binary form.
struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        let short = || err!(PROTOCOL_VIOLATION, "insufficient data left in message");
        self.0.split_off(..length).ok_or_else(short)
    }

    /// Takes the rest as text in the client's encoding.
    fn text(&mut self, env: &dyn Env) -> Result<Cow<'a, str>> {
        env.client_encoding().decode(self.rest())
    }

    fn rest(&mut self) -> &'a [u8] {
        std::mem::take(&mut self.0)
    }

    /// A signed big-endian integer of `size` bytes.
    fn int(&mut self, size: i16) -> Result<i64> {
        let n = self.take(size as usize)?.iter().fold(0, |n, &byte| n << 8 | i64::from(byte));
        let spare = 64 - 8 * size;
        Ok(n << spare >> spare)
    }

    fn i32(&mut self) -> Result<i32> {
        Ok(self.int(4)? as i32)
    }
}

/// Appends the low `size` bytes of an integer, big-endian.
fn send_int(n: i64, size: i16, out: &mut Vec<u8>) {
    out.extend_from_slice(&n.to_be_bytes()[8 - size as usize..]);
}

const NULL_LENGTH: i32 = -1;

/// Appends an element or a field in binary form, after its length.
fn send_sized(ty: Type, value: &Value, env: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
    out.extend(NULL_LENGTH.to_be_bytes());
    if !value.is_null() {
        env.check()?;
        let start = out.len();
        ty.write(value, Format::Binary, env, out)?;
        let length = (out.len() - start) as i32;
        out[start - 4..start].copy_from_slice(&length.to_be_bytes());
    }
    Ok(())
}

/// Appends a text form as the binary form, in the client's encoding.
fn send_text(
    codec: &dyn Codec,
    ty: Type,
    value: &Value,
    env: &dyn Env,
    out: &mut Vec<u8>,
) -> Result<()> {
    let start = out.len();
    codec.print(ty, value, env, out)?;
    env.client_encoding().encode_from(start, out)
}

fn print_int(n: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(n).as_bytes());
}

/// Puts the text from `start` on in quotes, if it is empty or has a space, a quote, a backslash or
/// one of the `delimiters`.
fn quote_from(start: usize, delimiters: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let is_escaped = |byte: u8| matches!(byte, b'"' | b'\\');
    let is_special =
        |&byte: &u8| is_escaped(byte) || delimiters.contains(&byte) || is_space(byte.into());
    if out.len() == start || out[start..].iter().any(is_special) {
        let text = out.split_off(start);
        // Each level of nesting doubles the quotes.
        check_size(text.len())?;
        out.push(b'"');
        for byte in text {
            out.extend(is_escaped(byte).then_some(byte));
            out.push(byte);
        }
        out.push(b'"');
    }
    Ok(())
}
