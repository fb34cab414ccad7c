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
//! 16, 17     a length, then a range or a `citext`
//! 24         a value of a composite type: a length in LEB128, then a row
//! 40..=47    a numeric: its scale in one byte, then the unscaled integer in 1 to 8
//! 48..=55    an integer in 1 to 8 bytes
//! 63         a packed value: a length in LEB128, then that many bytes
//! 64..=127   the integers 0 to 63
//! 128..=255  text of 0 to 127 bytes
//! ```
//!
//! Numbers are little-endian.

mod read;
mod write;

pub use read::{Picked, Picker, Reader, StoredValue};
pub use write::{encode, encode_packed};

use crate::error::Result;
use crate::value::Value;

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
/// A row: the name, type and value of each field. No column is a record, but rows in transit have
/// them.
const RECORD: u8 = 11;
/// A scalar as the value that it is, or one of the two bytes below, a count, and the items.
const JSONB: u8 = 12;
const UUID: u8 = 13;
const COMPOSITE: u8 = 24;
/// Nothing if the range is empty, or else a row: each bound, and whether it is included.
const RANGE: u8 = 16;
/// A row: the text, and then its lower case unless changing the ASCII letters gives that.
const CASELESS: u8 = 17;
const NUMERIC_1: u8 = 40;
const NUMERIC_8: u8 = 47;
const INT_1: u8 = 48;
const INT_8: u8 = 55;
/// Stands for a value in a form that only the row's table can read.
const PACKED: u8 = 63;
const SMALL_INT: u8 = 64;
const SHORT_TEXT: u8 = 128;

const NEGATIVE_INFINITY: u8 = 0;
const INFINITY: u8 = 1;
const NAN: u8 = 2;

const JSON_ARRAY: u8 = 32;
const JSON_OBJECT: u8 = 33;

/// A value is serialized as a row of one value.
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
