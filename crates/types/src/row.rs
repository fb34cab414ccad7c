//! The stored form of a row. Part of the on-disk format.
//!
//! A row is its values end to end. Each begins with a tag that gives its form and either its
//! length or that a length follows, so a reader needs no types and can skip without decoding.
//!
//! ```text
//! 0..=2      null, false, true
//! 3, 4       a float in 8 bytes, an interval in 16
//! 5..=12     a length in LEB128, then that many bytes
//! 13         a UUID in 16 bytes
//! 40..=47    a numeric: its scale in one byte, then the unscaled integer in 1 to 8
//! 48..=55    an integer in 1 to 8 bytes
//! 64..=127   the integers 0 to 63
//! 128..=255  text of 0 to 127 bytes
//! ```
//!
//! Numbers are little-endian.

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;

use crate::numeric::Decimal;
use crate::value::unpadded;
use crate::{
    Array, Dimension, Error, Field, Interval, Jsonb, Numeric, PgSnapshot, Record, Result, Type,
    Value, err, json, record,
};

const NULL: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const FLOAT: u8 = 3;
const INTERVAL: u8 = 4;
const TEXT: u8 = 5;
/// A count of trailing spaces in one byte, then the text without them.
const CHAR: u8 = 6;
const BYTES: u8 = 7;
/// One of the three bytes below, or the scale in two bytes and then the unscaled integer.
const NUMERIC: u8 = 8;
/// A row: the number of dimensions, each one's lower bound and length, the elements.
const ARRAY: u8 = 9;
/// `xmin`, `xmax` and `xip`, in 8 bytes each.
const SNAPSHOT: u8 = 10;
/// A row: the name, type and value of each field. No column has one, but rows in transit do.
const RECORD: u8 = 11;
/// A scalar as the value that it is, or one of the two bytes below, a count, and the items.
const JSONB: u8 = 12;
const UUID: u8 = 13;
const NUMERIC_1: u8 = 40;
const NUMERIC_8: u8 = 47;
const INT_1: u8 = 48;
const INT_8: u8 = 55;
const SMALL_INT: u8 = 64;
const SHORT_TEXT: u8 = 128;

const NEGATIVE_INFINITY: u8 = 0;
const INFINITY: u8 = 1;
const NAN: u8 = 2;

const JSON_ARRAY: u8 = 32;
const JSON_OBJECT: u8 = 33;

/// An array may lie around each record, and `int2vector[]` within the last. The limit keeps
/// damaged bytes off the stack.
const NESTING_MAX: u8 = 2 * record::DEPTH_MAX + 2;

/// Appends the stored form of a row.
pub fn encode(values: &[Value], out: &mut Vec<u8>) {
    for value in values {
        match value {
            Value::Null => out.push(NULL),
            Value::Bool(b) => out.push(if *b { TRUE } else { FALSE }),
            Value::Int(n) => integer(*n, out),
            Value::Float(x) => {
                out.push(FLOAT);
                out.extend(x.to_le_bytes());
            }
            Value::Interval(interval) => {
                out.push(INTERVAL);
                out.extend(interval.months.to_le_bytes());
                out.extend(interval.days.to_le_bytes());
                out.extend(interval.micros.to_le_bytes());
            }
            Value::Text(text) => string(text, out),
            Value::Char(text) => {
                let padding = (text.len() - unpadded(text).len()).min(u8::MAX.into());
                sized(CHAR, &[padding as u8], &text.as_bytes()[..text.len() - padding], out);
            }
            Value::Bytes(bytes) => sized(BYTES, &[], bytes, out),
            Value::Numeric(n) => numeric(n, out),
            Value::Uuid(bytes) => {
                out.push(UUID);
                out.extend(bytes);
            }
            Value::Jsonb(document) => {
                let mut body = Vec::new();
                jsonb(document, &mut body);
                sized(JSONB, &[], &body, out);
            }
            Value::Array(array) => {
                let mut body = Vec::new();
                integer(array.dimensions().len() as i64, &mut body);
                for dimension in array.dimensions() {
                    integer(dimension.lower.into(), &mut body);
                    integer(dimension.length.into(), &mut body);
                }
                encode(array.elements(), &mut body);
                sized(ARRAY, &[], &body, out);
            }
            Value::Record(record) => {
                let mut body = Vec::new();
                for (field, value) in record.iter() {
                    let name = Value::text(&field.name);
                    encode(&[name, field.ty.oid().into(), value.clone()], &mut body);
                }
                sized(RECORD, &[], &body, out);
            }
            Value::Snapshot(snapshot) => {
                let xids = [&snapshot.xmin, &snapshot.xmax].into_iter().chain(&snapshot.xip);
                let body: Vec<u8> = xids.flat_map(|xid| xid.to_le_bytes()).collect();
                sized(SNAPSHOT, &[], &body, out);
            }
        }
    }
}

fn integer(n: i64, out: &mut Vec<u8>) {
    if (0..64).contains(&n) {
        return out.push(SMALL_INT + n as u8);
    }
    trimmed(INT_8, &[], n, out);
}

/// Drops the bytes that only repeat the sign bit, and lowers the tag by as many.
#[inline]
fn trimmed(tag_of_8: u8, head: &[u8], n: i64, out: &mut Vec<u8>) {
    let spare = ((n ^ (n >> 63)).leading_zeros() - 1) / 8;
    out.push(tag_of_8 - spare as u8);
    out.extend_from_slice(head);
    // Writing all eight and cutting back avoids a copy of variable length.
    out.extend(n.to_le_bytes());
    out.truncate(out.len() - spare as usize);
}

#[inline]
fn sign_extended(bytes: &[u8]) -> Option<i64> {
    let (&top, rest) = bytes.split_last()?;
    Some(rest.iter().rfold(i64::from(top as i8), |n, &byte| n << 8 | i64::from(byte)))
}

fn string(text: &str, out: &mut Vec<u8>) {
    if text.len() >= 128 {
        return sized(TEXT, &[], text.as_bytes(), out);
    }
    out.push(SHORT_TEXT + text.len() as u8);
    out.extend_from_slice(text.as_bytes());
}

fn numeric(n: &Numeric, out: &mut Vec<u8>) {
    match n {
        Numeric::NegativeInfinity => sized(NUMERIC, &[NEGATIVE_INFINITY], &[], out),
        Numeric::Infinity => sized(NUMERIC, &[INFINITY], &[], out),
        Numeric::NaN => sized(NUMERIC, &[NAN], &[], out),
        &Numeric::Finite(Decimal::Small { unscaled, scale }) => {
            trimmed(NUMERIC_8, &[scale], unscaled, out);
        }
        Numeric::Finite(Decimal::Big(big)) => {
            let (unscaled, scale) = big.as_bigint_and_scale();
            sized(NUMERIC, &(scale as u16).to_le_bytes(), &unscaled.to_signed_bytes_le(), out);
        }
    }
}

fn jsonb(document: &Jsonb, out: &mut Vec<u8>) {
    match document {
        Jsonb::Null => out.push(NULL),
        Jsonb::Boolean(b) => out.push(if *b { TRUE } else { FALSE }),
        Jsonb::String(text) => string(text, out),
        Jsonb::Number(n) => numeric(n, out),
        Jsonb::Array(elements) => {
            out.push(JSON_ARRAY);
            integer(elements.len() as i64, out);
            elements.iter().for_each(|element| jsonb(element, out));
        }
        Jsonb::Object(members) => {
            out.push(JSON_OBJECT);
            integer(members.len() as i64, out);
            for (key, value) in members.iter() {
                string(key, out);
                jsonb(value, out);
            }
        }
    }
}

fn sized(tag: u8, head: &[u8], body: &[u8], out: &mut Vec<u8>) {
    out.push(tag);
    let mut length = head.len() + body.len();
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
    out.extend_from_slice(head);
    out.extend_from_slice(body);
}

/// How many bytes follow a tag.
#[derive(Clone, Copy)]
enum Body {
    Fixed(u8),
    Sized,
    Invalid,
}

/// A table, since branches on the tags of a row are hard to predict.
static BODY_BYTES: [Body; 256] = {
    let (mut table, mut at) = ([Body::Invalid; 256], 0);
    while at < table.len() {
        table[at] = match at as u8 {
            NULL..=TRUE | SMALL_INT..SHORT_TEXT => Body::Fixed(0),
            tag @ INT_1..=INT_8 => Body::Fixed(tag - INT_1 + 1),
            tag @ SHORT_TEXT.. => Body::Fixed(tag - SHORT_TEXT),
            FLOAT => Body::Fixed(8),
            tag @ NUMERIC_1..=NUMERIC_8 => Body::Fixed(tag - NUMERIC_1 + 2),
            INTERVAL | UUID => Body::Fixed(16),
            TEXT..=JSONB => Body::Sized,
            _ => Body::Invalid,
        };
        at += 1;
    }
    table
};

/// Reads some values of a stored row. That is quickest in their order.
pub struct Picker<'a> {
    row: &'a [u8],
    rest: Reader<'a>,
    position: usize,
}

impl<'a> Picker<'a> {
    #[inline]
    pub fn new(row: &'a [u8]) -> Picker<'a> {
        Picker { row, rest: Reader::new(row), position: 0 }
    }

    /// Decodes the value at a position into `out`, and returns whether the row has one there.
    #[inline]
    pub fn pick(&mut self, position: usize, out: &mut Value) -> Result<bool> {
        if position < self.position {
            *self = Picker::new(self.row);
        }
        let mut rest = self.rest.clone();
        for _ in self.position..position {
            rest.skip()?;
        }
        let exists = !rest.bytes.is_empty();
        if exists {
            rest.value_into(out).ok_or_else(damaged)?;
        }
        (self.rest, self.position) = (rest, position + 1);
        Ok(exists)
    }
}

/// Reads the values of a stored row, first to last.
#[derive(Clone, Debug)]
pub struct Reader<'a> {
    bytes: &'a [u8],
    nesting: u8,
}

#[cold]
fn damaged() -> Error {
    err!(DATA_CORRUPTED, "stored row is damaged")
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Reader<'a> {
        Reader { bytes, nesting: 0 }
    }

    /// Decodes the next value, if there is one.
    #[expect(clippy::should_implement_trait, reason = "it is fallible, and `skip` would clash")]
    #[inline]
    pub fn next(&mut self) -> Result<Option<Value>> {
        if self.bytes.is_empty() { Ok(None) } else { self.value().map(Some).ok_or_else(damaged) }
    }

    /// Passes over the next value, and returns whether there was one.
    #[inline]
    pub fn skip(&mut self) -> Result<bool> {
        if self.bytes.is_empty() {
            Ok(false)
        } else {
            self.field().map(|_| true).ok_or_else(damaged)
        }
    }

    /// Takes a tag and the bytes that belong to it.
    #[inline]
    fn field(&mut self) -> Option<(u8, &'a [u8])> {
        let tag = *self.bytes.split_off_first()?;
        let length = match BODY_BYTES[usize::from(tag)] {
            Body::Fixed(length) => length.into(),
            Body::Sized => self.length()?,
            Body::Invalid => return None,
        };
        Some((tag, self.bytes.split_off(..length)?))
    }

    #[inline]
    fn length(&mut self) -> Option<usize> {
        let mut length = 0;
        for shift in (0..usize::BITS).step_by(7) {
            let byte = *self.bytes.split_off_first()?;
            length |= usize::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Some(length);
            }
        }
        None
    }

    /// A number that replaces one of its kind is written in place, with nothing to drop or move.
    #[inline]
    fn value_into(&mut self, out: &mut Value) -> Option<()> {
        match (self.field()?, out) {
            ((tag @ SMALL_INT..SHORT_TEXT, _), Value::Int(n)) => *n = (tag - SMALL_INT).into(),
            ((INT_1..=INT_8, body), Value::Int(n)) => *n = sign_extended(body)?,
            (
                (NUMERIC_1..=NUMERIC_8, [new_scale, body @ ..]),
                Value::Numeric(Numeric::Finite(Decimal::Small { unscaled, scale })),
            ) => (*unscaled, *scale) = (sign_extended(body)?, *new_scale),
            ((CHAR, [padding, new @ ..]), Value::Char(text))
                if text.len() == new.len() + usize::from(*padding)
                    && unpadded(text).as_bytes() == new => {}
            ((tag, body), out) => *out = self.decode(tag, body)?,
        }
        Some(())
    }

    #[inline]
    fn value(&mut self) -> Option<Value> {
        let (tag, body) = self.field()?;
        self.decode(tag, body)
    }

    #[inline]
    fn decode(&self, tag: u8, body: &[u8]) -> Option<Value> {
        Some(match tag {
            NULL => Value::Null,
            FALSE | TRUE => Value::Bool(tag == TRUE),
            SMALL_INT..SHORT_TEXT => Value::Int((tag - SMALL_INT).into()),
            INT_1..=INT_8 => Value::Int(sign_extended(body)?),
            NUMERIC_1..=NUMERIC_8 => {
                let (&scale, unscaled) = body.split_first()?;
                Numeric::Finite(Decimal::Small { unscaled: sign_extended(unscaled)?, scale }).into()
            }
            TEXT | SHORT_TEXT.. => Value::text(str::from_utf8(body).ok()?),
            FLOAT => Value::Float(f64::from_le_bytes(body.try_into().ok()?)),
            _ => return self.compound(tag, body),
        })
    }

    /// Decodes the rarer forms, out of line so that `value` stays small.
    fn compound(&self, tag: u8, body: &[u8]) -> Option<Value> {
        Some(match (tag, body) {
            (INTERVAL, _) => Value::Interval(Interval {
                months: i32::from_le_bytes(*body.first_chunk()?),
                days: i32::from_le_bytes(*body[4..].first_chunk()?),
                micros: i64::from_le_bytes(*body.last_chunk()?),
            }),
            (CHAR, [0, text @ ..]) => Value::Char(str::from_utf8(text).ok()?.into()),
            (CHAR, [padding, text @ ..]) => {
                let (length, mut short) = (text.len() + usize::from(*padding), [b' '; 64]);
                let padded = if length <= short.len() {
                    &mut short[..length]
                } else {
                    &mut vec![b' '; length]
                };
                padded[..text.len()].copy_from_slice(text);
                Value::Char(str::from_utf8(padded).ok()?.into())
            }
            (UUID, _) => Value::Uuid(body.try_into().ok()?),
            (JSONB, _) if self.nesting <= NESTING_MAX => {
                Reader { bytes: body, nesting: NESTING_MAX + 1 }.jsonb(0)?.into()
            }
            (BYTES, _) => body.into(),
            (NUMERIC, [NEGATIVE_INFINITY]) => Numeric::NegativeInfinity.into(),
            (NUMERIC, [INFINITY]) => Numeric::Infinity.into(),
            (NUMERIC, [NAN]) => Numeric::NaN.into(),
            (NUMERIC, [low, high, unscaled @ ..]) => {
                let scale = u16::from_le_bytes([*low, *high]).into();
                let decimal = BigDecimal::new(BigInt::from_signed_bytes_le(unscaled), scale);
                Numeric::new(decimal).ok()?.into()
            }
            (ARRAY, _) if self.nesting < NESTING_MAX => {
                Reader { bytes: body, nesting: self.nesting + 1 }.array()?.into()
            }
            (RECORD, _) if self.nesting < NESTING_MAX => {
                Reader { bytes: body, nesting: self.nesting + 1 }.record()?.into()
            }
            (SNAPSHOT, _) => {
                let mut xids = body.as_chunks().0.iter().map(|xid| u64::from_le_bytes(*xid));
                PgSnapshot { xmin: xids.next()?, xmax: xids.next()?, xip: xids.collect() }.into()
            }
            _ => return None,
        })
    }

    fn jsonb(&mut self, depth: usize) -> Option<Jsonb> {
        let &tag @ (JSON_ARRAY | JSON_OBJECT) = self.bytes.first()? else {
            return Some(match self.value()? {
                Value::Null => Jsonb::Null,
                Value::Bool(b) => Jsonb::Boolean(b),
                Value::Text(text) => Jsonb::String(text),
                Value::Numeric(n) => Jsonb::Number(n),
                _ => return None,
            });
        };
        self.bytes = self.bytes.get(1..).filter(|_| depth < json::DEPTH_MAX)?;
        let items = 0..self.value()?.as_int().ok()?;
        if tag == JSON_ARRAY {
            return items.map(|_| self.jsonb(depth + 1)).collect::<Option<_>>().map(Jsonb::Array);
        }
        let member = |_| match self.value()? {
            Value::Text(key) => Some((key, self.jsonb(depth + 1)?)),
            _ => None,
        };
        items.map(member).collect::<Option<_>>().map(Jsonb::Object)
    }

    fn record(mut self) -> Option<Record> {
        let (mut fields, mut values) = (Vec::new(), Vec::new());
        while !self.bytes.is_empty() {
            let (name, oid) = (self.value()?, self.value()?.as_int().ok()?);
            fields.push(Field::new(name.as_str().ok()?, Type::from_oid(oid as u32)?));
            values.push(self.value()?);
        }
        Record::new(fields.into(), values).ok()
    }

    fn array(mut self) -> Option<Array> {
        let mut int = || i32::try_from(self.value()?.as_int().ok()?).ok();
        let dimensions = (0..int()?)
            .map(|_| Some(Dimension { lower: int()?, length: int()? }))
            .collect::<Option<_>>()?;
        let mut elements = Vec::new();
        while !self.bytes.is_empty() {
            elements.push(self.value()?);
        }
        Array::new(dimensions, elements).ok()
    }
}

/// A value is sent as a row that has only it.
impl serde::Serialize for Value {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::new();
        encode(std::slice::from_ref(self), &mut bytes);
        bytes.serialize(serializer)
    }
}

impl<'de> serde::Deserialize<'de> for Value {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
        let value = Reader::new(&Vec::deserialize(deserializer)?).next();
        value.map(Option::unwrap_or_default).map_err(serde::de::Error::custom)
    }
}
