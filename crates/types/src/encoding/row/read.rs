//! Decoding a stored row. Damaged bytes give an error.

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use compact_str::CompactString;

use super::{
    ARRAY, BYTES, CASELESS, CHAR, COMPOSITE, FALSE, FLOAT, INFINITY, INT_1, INT_8, INTERVAL,
    JSON_ARRAY, JSON_OBJECT, JSONB, NAN, NEGATIVE_INFINITY, NULL, NUMERIC, NUMERIC_1, NUMERIC_8,
    PACKED, RANGE, RECORD, SHORT_TEXT, SMALL_INT, SNAPSHOT, TEXT, TRUE, UUID,
};
use crate::datetime::Interval;
use crate::err;
use crate::error::{Error, Result};
use crate::numeric::{Decimal, Numeric};
use crate::ty::Type;
use crate::value::{
    Array, Caseless, Cut, Dimension, Field, Jsonb, PgSnapshot, Range, Record, Value, jsonb, record,
    unpadded,
};

/// An array may lie around each record, and `int2vector[]` within the last. The limit keeps
/// damaged bytes off the stack.
const NESTING_MAX: u8 = 2 * record::DEPTH_MAX + 2;

/// How many bytes follow a tag.
#[derive(Clone, Copy)]
enum BodyLength {
    Fixed(u8),
    Sized,
    Invalid,
}

/// The length of each tag's body. It is a table, since branches on the tags of a row are hard to
/// predict.
static BODY_BYTES: [BodyLength; 256] = {
    let mut table = [BodyLength::Invalid; 256];
    let mut at = 0;
    while at < table.len() {
        table[at] = match at as u8 {
            NULL..=TRUE | SMALL_INT..SHORT_TEXT => BodyLength::Fixed(0),
            tag @ INT_1..=INT_8 => BodyLength::Fixed(tag - INT_1 + 1),
            tag @ SHORT_TEXT.. => BodyLength::Fixed(tag - SHORT_TEXT),
            FLOAT => BodyLength::Fixed(8),
            tag @ NUMERIC_1..=NUMERIC_8 => BodyLength::Fixed(tag - NUMERIC_1 + 2),
            PACKED => BodyLength::Sized,
            INTERVAL | UUID => BodyLength::Fixed(16),
            TEXT..=JSONB | RANGE | CASELESS | COMPOSITE => BodyLength::Sized,
            _ => BodyLength::Invalid,
        };
        at += 1;
    }
    table
};

/// What a row has at a position.
pub enum Picked<'a> {
    /// A value, which has been decoded.
    Value,
    /// The body of a packed value.
    Packed(&'a [u8]),
    /// The row ends before it.
    Nothing,
}

/// One value of a row, still encoded.
#[derive(Clone, Copy)]
pub struct StoredValue<'a> {
    /// All its bytes, which are a row of one value.
    pub bytes: &'a [u8],
    /// Its body, if it is packed.
    pub packed: Option<&'a [u8]>,
}

/// Reads chosen values of a stored row. Reading them in their order is quickest.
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

    /// Decodes the value at a position into `out`.
    #[inline]
    pub fn pick(&mut self, position: usize, out: &mut Value) -> Result<Picked<'a>> {
        if position < self.position {
            *self = Picker::new(self.row);
        }
        let mut rest = self.rest.clone();
        for _ in self.position..position {
            rest.skip()?;
        }
        let picked = match rest.bytes.first() {
            None => Picked::Nothing,
            Some(&PACKED) => Picked::Packed(rest.field().ok_or_else(damaged)?.1),
            Some(_) => rest.value_into(out).map(|()| Picked::Value).ok_or_else(damaged)?,
        };
        self.rest = rest;
        self.position = position + 1;
        Ok(picked)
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

    /// Takes the next value without decoding it, if there is one.
    #[inline]
    pub fn next_stored(&mut self) -> Result<Option<StoredValue<'a>>> {
        let before = self.bytes;
        if before.is_empty() {
            return Ok(None);
        }
        let (tag, body) = self.field().ok_or_else(damaged)?;
        let bytes = &before[..before.len() - self.bytes.len()];
        Ok(Some(StoredValue { bytes, packed: (tag == PACKED).then_some(body) }))
    }

    /// Takes a tag and the bytes that belong to it.
    #[inline]
    fn field(&mut self) -> Option<(u8, &'a [u8])> {
        let tag = *self.bytes.split_off_first()?;
        let length = match BODY_BYTES[usize::from(tag)] {
            BodyLength::Fixed(length) => length.into(),
            BodyLength::Sized => self.length()?,
            BodyLength::Invalid => return None,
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

    /// Decodes the next value into `out`. A number that replaces a number of the same form is
    /// written in place, with nothing to drop or move.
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
                let length = text.len() + usize::from(*padding);
                let mut short = [b' '; 64];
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
            (CASELESS, _) => Reader::new(body).caseless()?.into(),
            (COMPOSITE, _) if self.nesting < NESTING_MAX => {
                Reader { bytes: body, nesting: self.nesting + 1 }.composite()?.into()
            }
            (RANGE, []) => Range::EMPTY.into(),
            (RANGE, _) if self.nesting < NESTING_MAX => {
                Reader { bytes: body, nesting: self.nesting + 1 }.range()?.into()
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
        self.bytes = self.bytes.get(1..).filter(|_| depth < jsonb::DEPTH_MAX)?;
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

    fn composite(mut self) -> Option<Record> {
        let mut values = Vec::new();
        while !self.bytes.is_empty() {
            values.push(self.value()?);
        }
        Record::composite(values).ok()
    }

    fn record(mut self) -> Option<Record> {
        let mut fields = Vec::new();
        let mut values = Vec::new();
        while !self.bytes.is_empty() {
            let name = self.value()?;
            let ty = Type::from_transient_id(self.value()?.as_int().ok()?)?;
            fields.push(Field::new(name.as_str().ok()?, ty));
            values.push(self.value()?);
        }
        Record::new(fields.into(), values).ok()
    }

    fn caseless(mut self) -> Option<Caseless> {
        let mut next = || match self.field()? {
            (TEXT | SHORT_TEXT.., text) => str::from_utf8(text).ok().map(CompactString::from),
            _ => None,
        };
        let text = next()?;
        Some(Caseless { lower: next().unwrap_or_else(|| text.to_ascii_lowercase()), text })
    }

    fn range(mut self) -> Option<Range> {
        let lower = Cut::lower(self.value()?, self.value()?.as_bool().ok()?);
        let upper = Cut::upper(self.value()?, self.value()?.as_bool().ok()?);
        Some(Range::between(lower, upper))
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

#[inline]
fn sign_extended(bytes: &[u8]) -> Option<i64> {
    let (&top, rest) = bytes.split_last()?;
    Some(rest.iter().rfold(i64::from(top as i8), |n, &byte| n << 8 | i64::from(byte)))
}
