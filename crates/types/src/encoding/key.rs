//! Index keys: bytes that sort as their values do. Part of the on-disk format.
//!
//! Equal values give equal bytes, and no key is a prefix of another of its type. So the keys of
//! several columns can be joined end to end, and inverting a key's bits reverses its order.
//! Keys are never decoded: they forget what equality ignores, such as a numeric's scale.

use serde::{Deserialize, Serialize};

use crate::numeric::Numeric;
use crate::value::{Cut, Jsonb, Value, float_rank, unpadded};

/// The first byte of a key is one of these three, whatever the direction.
pub const NULL_FIRST: u8 = 1;
pub const PRESENT: u8 = 2;
pub const NULL_LAST: u8 = 3;

/// Ends a sequence, and sorts before anything that would continue it.
const END: u8 = 0;
/// Precedes a byte of a string that would otherwise be `END` or `ESCAPE`.
const ESCAPE: u8 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Order {
    pub descending: bool,
    pub nulls_first: bool,
}

impl Order {
    pub const ASCENDING: Order = Order { descending: false, nulls_first: false };
    pub const DESCENDING: Order = Order { descending: true, nulls_first: true };
}

/// Appends the key of one column.
pub fn encode(value: &Value, order: Order, out: &mut Vec<u8>) {
    out.push(match value {
        Value::Null if order.nulls_first => NULL_FIRST,
        Value::Null => NULL_LAST,
        _ => PRESENT,
    });
    let start = out.len();
    match value {
        Value::Null => {}
        Value::Bool(b) => out.push(u8::from(*b)),
        Value::Int(n) => integer(*n, out),
        Value::Float(x) => out.extend(float_rank(*x).to_be_bytes()),
        Value::Numeric(n) => numeric(n, out),
        Value::Text(text) => string(text.as_bytes(), out),
        Value::Char(text) => string(unpadded(text).as_bytes(), out),
        Value::Caseless(caseless) => string(caseless.lower.as_bytes(), out),
        Value::Bytes(bytes) => string(bytes, out),
        Value::Uuid(bytes) => out.extend(bytes),
        Value::Jsonb(document) if document.sorts_first() => out.push(END),
        Value::Jsonb(document) => jsonb(document, out),
        Value::Interval(interval) => out.extend((interval.length() ^ i128::MIN).to_be_bytes()),
        Value::Array(array) => {
            array.elements().iter().for_each(|element| encode(element, Order::ASCENDING, out));
            out.push(END);
            array.shape().for_each(|n| integer(n.into(), out));
        }
        Value::Record(record) => {
            record.values().iter().for_each(|value| encode(value, Order::ASCENDING, out));
            out.push(END);
        }
        Value::Range(range) => {
            cut(range.lower(), out);
            cut(range.upper(), out);
        }
        Value::Snapshot(snapshot) => {
            for xid in [snapshot.xmin, snapshot.xmax].iter().chain(&snapshot.xip) {
                out.push(PRESENT);
                out.extend(xid.to_be_bytes());
            }
            out.push(END);
        }
    }
    if order.descending {
        invert(&mut out[start..]);
    }
}

fn cut(cut: &Cut, out: &mut Vec<u8>) {
    match cut {
        Cut::Bottom => out.push(NULL_FIRST),
        Cut::At(value, side) => {
            encode(value, Order::ASCENDING, out);
            out.push(*side as u8);
        }
        Cut::Top => out.push(NULL_LAST),
    }
}

fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}

/// Appends one byte for the sign and the length, and then the bytes that are not sign extension.
fn integer(n: i64, out: &mut Vec<u8>) {
    let magnitude = if n < 0 { !n } else { n };
    let length = 8 - magnitude.leading_zeros() as u8 / 8;
    out.push(if n < 0 { 0x7F - length } else { 0x80 + length });
    out.extend_from_slice(&n.to_be_bytes()[usize::from(8 - length)..]);
}

fn string(mut bytes: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = memchr::memchr2(END, ESCAPE, bytes) {
        out.extend_from_slice(&bytes[..at]);
        out.extend([ESCAPE, bytes[at] + 1]);
        bytes = &bytes[at + 1..];
    }
    out.extend_from_slice(bytes);
    out.push(END);
}

/// Appends one byte for the kind of number, and then its decimal exponent and significant digits.
fn numeric(n: &Numeric, out: &mut Vec<u8>) {
    match n {
        Numeric::NegativeInfinity => out.push(0),
        Numeric::Finite(_) if n.signum() == 0 => out.push(2),
        Numeric::Finite(decimal) => {
            let is_negative = n.signum() < 0;
            out.push(if is_negative { 1 } else { 3 });
            let start = out.len();
            integer(decimal.whole_digits(), out);
            decimal.with_digits(|digits| string(digits.trim_end_matches('0').as_bytes(), out));
            if is_negative {
                invert(&mut out[start..]);
            }
        }
        Numeric::Infinity => out.push(4),
        Numeric::NaN => out.push(5),
    }
}

fn jsonb(document: &Jsonb, out: &mut Vec<u8>) {
    out.push(1 + document.kind() as u8);
    match document {
        Jsonb::Null => {}
        Jsonb::String(text) => string(text.as_bytes(), out),
        Jsonb::Number(n) => numeric(n, out),
        Jsonb::Boolean(b) => out.push(u8::from(*b)),
        Jsonb::Array(elements) => {
            integer(elements.len() as i64, out);
            elements.iter().for_each(|element| jsonb(element, out));
        }
        Jsonb::Object(members) => {
            integer(members.len() as i64, out);
            for (key, value) in members.iter() {
                string(key.as_bytes(), out);
                jsonb(value, out);
            }
        }
    }
}
