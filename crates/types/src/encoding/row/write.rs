//! Encoding a row.

use super::{
    ARRAY, BYTES, CASELESS, CHAR, COMPOSITE, FALSE, FLOAT, INFINITY, INT_8, INTERVAL, JSON_ARRAY,
    JSON_OBJECT, JSONB, NAN, NEGATIVE_INFINITY, NULL, NUMERIC, NUMERIC_8, PACKED, RANGE, RECORD,
    SHORT_TEXT, SMALL_INT, SNAPSHOT, TEXT, TRUE, UUID,
};
use crate::numeric::{Decimal, Numeric};
use crate::value::{Jsonb, Side, Value, unpadded};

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
            Value::Record(record) if record.is_composite() => {
                let mut body = Vec::new();
                encode(record.values(), &mut body);
                sized(COMPOSITE, &[], &body, out);
            }
            Value::Record(record) => {
                let mut body = Vec::new();
                for (field, value) in record.iter() {
                    let name = Value::text(&field.name);
                    encode(&[name, field.ty.transient_id().into(), value.clone()], &mut body);
                }
                sized(RECORD, &[], &body, out);
            }
            Value::Caseless(caseless) => {
                let mut body = Vec::new();
                string(&caseless.text, &mut body);
                if caseless.lower != caseless.text.to_ascii_lowercase() {
                    string(&caseless.lower, &mut body);
                }
                sized(CASELESS, &[], &body, out);
            }
            Value::Range(range) => {
                let mut body = Vec::new();
                if !range.is_empty() {
                    for (cut, inside) in
                        [(range.lower(), Side::Before), (range.upper(), Side::After)]
                    {
                        encode(&[cut.value().cloned().into(), cut.is_on(inside).into()], &mut body);
                    }
                }
                sized(RANGE, &[], &body, out);
            }
            Value::Snapshot(snapshot) => {
                let xids = [&snapshot.xmin, &snapshot.xmax].into_iter().chain(&snapshot.xip);
                let body: Vec<u8> = xids.flat_map(|xid| xid.to_le_bytes()).collect();
                sized(SNAPSHOT, &[], &body, out);
            }
        }
    }
}

/// Appends a packed value, whose body is `head` and then `rest`.
pub fn encode_packed(head: &[u8], rest: &[u8], out: &mut Vec<u8>) {
    sized(PACKED, head, rest, out);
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
