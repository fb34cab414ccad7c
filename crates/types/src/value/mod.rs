//! Values, and the one order that sorting, hashing and indexes share. Each compound form has a
//! file.

mod address;
pub(crate) mod array;
mod bits;
mod caseless;
mod comparison;
pub(crate) mod jsonb;
mod network;
mod range;
pub(crate) mod record;
mod snapshot;
mod time;

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::SystemTime;

pub(crate) use address::lsn_position;
pub use address::{Tid, lsn};
pub(crate) use array::List;
pub use array::{Array, Dimension};
pub(crate) use bits::Bits;
pub use caseless::Caseless;
use compact_str::CompactString;
pub use comparison::Comparison;
pub(crate) use jsonb::JsonKind;
pub use jsonb::Jsonb;
pub(crate) use network::Network;
pub use range::{Cut, Range, Side};
pub use record::{Field, Record};
pub use snapshot::PgSnapshot;
pub(crate) use time::TimeOfDay;

use crate::datetime::{Interval, from_system_time};
use crate::error::{Error, Result};
use crate::numeric::Numeric;

/// The physical form of a value. Its [`Type`](crate::Type) gives the meaning.
///
/// `Eq`, `Ord` and `Hash` are those of PostgreSQL's indexes: NaN equals itself and is the greatest
/// number, -0 equals 0, 1.0 equals 1.00, and `Null` equals itself and comes last.
#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    /// Integers, ids and `"char"`; dates in days and timestamps in microseconds from 2000-01-01;
    /// times in microseconds from midnight, packed with their offset if they have one.
    Int(i64),
    /// `real` and `double precision`. A `real` is widened, which is exact.
    Float(f64),
    Numeric(Numeric),
    /// `text`, `varchar`, `name`, `json`, `unknown`, and `void`, which is empty.
    Text(CompactString),
    /// `character(n)`, whose trailing spaces are kept but never compared.
    Char(Arc<str>),
    Bytes(Arc<[u8]>),
    Interval(Interval),
    Uuid([u8; 16]),
    Jsonb(Arc<Jsonb>),
    Array(Arc<Array>),
    Snapshot(Arc<PgSnapshot>),
    Record(Arc<Record>),
    Range(Arc<Range>),
    /// `citext`.
    Caseless(Arc<Caseless>),
}

const _: () = assert!(size_of::<Value>() <= 24);

/// Drops the padding of a `character(n)`.
pub(crate) fn unpadded(text: &str) -> &str {
    &text[..text.bytes().rposition(|b| b != b' ').map_or(0, |last| last + 1)]
}

/// Maps floats to integers that have PostgreSQL's order and equality.
pub(crate) fn float_rank(x: f64) -> u64 {
    if x.is_nan() {
        u64::MAX
    } else if x < 0.0 {
        !x.to_bits()
    } else {
        x.to_bits() | 1 << 63
    }
}

macro_rules! accessors {
    ($($name:ident -> $result:ty: $pattern:pat => $value:expr;)*) => {$(
        #[inline]
        pub fn $name(&self) -> Result<$result> {
            match self {
                $pattern => Ok($value),
                _ => Err(self.mismatch(stringify!($name))),
            }
        }
    )*};
}

impl Value {
    #[inline]
    pub fn text(text: &str) -> Value {
        Value::Text(text.into())
    }

    /// An array of one dimension, counted from 1.
    pub fn array(elements: Vec<Value>) -> Value {
        Array::list(elements).into()
    }

    /// A `timestamptz`.
    pub fn timestamp(time: SystemTime) -> Value {
        Value::Int(from_system_time(time))
    }

    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Value::Null)
    }

    accessors! {
        as_bool -> bool: Value::Bool(b) => *b;
        as_int -> i64: Value::Int(n) => *n;
        as_float -> f64: Value::Float(x) => *x;
        as_numeric -> &Numeric: Value::Numeric(n) => n;
        as_bytes -> &[u8]: Value::Bytes(bytes) => bytes;
        as_interval -> Interval: Value::Interval(interval) => *interval;
        as_uuid -> [u8; 16]: Value::Uuid(bytes) => *bytes;
        as_jsonb -> &Jsonb: Value::Jsonb(document) => document;
        as_array -> &Array: Value::Array(array) => array;
        as_snapshot -> &PgSnapshot: Value::Snapshot(snapshot) => snapshot;
        as_record -> &Record: Value::Record(record) => record;
        as_range -> &Range: Value::Range(range) => range;
    }

    /// The characters of any string type, padding included.
    #[inline]
    pub fn as_str(&self) -> Result<&str> {
        match self {
            Value::Text(text) => Ok(text),
            Value::Char(text) => Ok(text),
            Value::Caseless(caseless) => Ok(&caseless.text),
            _ => Err(self.mismatch("as_str")),
        }
    }

    #[cold]
    fn mismatch(&self, accessor: &str) -> Error {
        Error::internal(format!("{accessor} called on {self:?}"))
    }

    /// Roughly the memory that the value holds outside itself.
    pub fn heap_bytes(&self) -> usize {
        match self {
            Value::Null | Value::Bool(_) | Value::Int(_) | Value::Float(_) => 0,
            Value::Interval(_) | Value::Uuid(_) => 0,
            Value::Jsonb(document) => size_of::<Jsonb>() + document.heap_bytes(),
            Value::Numeric(n) => n.heap_bytes(),
            Value::Text(text) if text.is_heap_allocated() => text.capacity(),
            Value::Text(_) => 0,
            Value::Char(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            Value::Array(array) => {
                let elements = array.elements().iter().map(|e| size_of::<Value>() + e.heap_bytes());
                size_of::<Array>() + elements.sum::<usize>()
            }
            Value::Snapshot(snapshot) => size_of::<PgSnapshot>() + size_of_val(&*snapshot.xip),
            Value::Record(record) => record.heap_bytes(),
            Value::Range(range) => range.heap_bytes(),
            Value::Caseless(caseless) => {
                size_of::<Caseless>() + caseless.text.len() + caseless.lower.len()
            }
        }
    }

    /// The memory that dropping the value would free. Unlike [`Value::heap_bytes`], this is quick
    /// to find for a value that has only been passed on.
    #[inline]
    pub fn unshared_bytes(&self) -> usize {
        let owners = match self {
            Value::Null | Value::Bool(_) | Value::Int(_) | Value::Float(_) => return 0,
            Value::Char(text) => Arc::strong_count(text),
            Value::Bytes(bytes) => Arc::strong_count(bytes),
            Value::Jsonb(document) => Arc::strong_count(document).max(document.owners()),
            Value::Array(array) => Arc::strong_count(array),
            Value::Record(record) => Arc::strong_count(record),
            Value::Range(range) => Arc::strong_count(range),
            Value::Caseless(caseless) => Arc::strong_count(caseless),
            _ => 1,
        };
        if owners == 1 { self.heap_bytes() } else { 0 }
    }

    /// Orders values of different forms, which in a typed plan means a value and `Null`.
    fn form(&self) -> u8 {
        match self {
            Value::Bool(_) => 0,
            Value::Int(_) => 1,
            Value::Float(_) => 2,
            Value::Numeric(_) => 3,
            Value::Text(_) => 4,
            Value::Char(_) => 5,
            Value::Bytes(_) => 6,
            Value::Interval(_) => 7,
            Value::Array(_) => 8,
            Value::Snapshot(_) => 9,
            Value::Record(_) => 10,
            Value::Uuid(_) => 11,
            Value::Jsonb(_) => 12,
            Value::Range(_) => 16,
            Value::Caseless(_) => 17,
            Value::Null => u8::MAX,
        }
    }
}

impl Ord for Value {
    #[inline]
    fn cmp(&self, other: &Value) -> Ordering {
        match (self, other) {
            (Value::Bool(a), Value::Bool(b)) => a.cmp(b),
            (Value::Int(a), Value::Int(b)) => a.cmp(b),
            (Value::Float(a), Value::Float(b)) => float_rank(*a).cmp(&float_rank(*b)),
            (Value::Numeric(a), Value::Numeric(b)) => a.cmp(b),
            (Value::Text(a), Value::Text(b)) => a.cmp(b),
            (Value::Char(a), Value::Char(b)) => unpadded(a).cmp(unpadded(b)),
            (Value::Bytes(a), Value::Bytes(b)) => a.cmp(b),
            (Value::Interval(a), Value::Interval(b)) => a.length().cmp(&b.length()),
            (Value::Uuid(a), Value::Uuid(b)) => a.cmp(b),
            (Value::Jsonb(a), Value::Jsonb(b)) => (b.sorts_first(), a).cmp(&(a.sorts_first(), b)),
            (Value::Array(a), Value::Array(b)) => a.cmp(b),
            (Value::Snapshot(a), Value::Snapshot(b)) => a.cmp(b),
            (Value::Record(a), Value::Record(b)) => a.cmp(b),
            (Value::Range(a), Value::Range(b)) => a.cmp(b),
            (Value::Caseless(a), Value::Caseless(b)) => a.cmp(b),
            _ => self.form().cmp(&other.form()),
        }
    }
}

impl PartialOrd for Value {
    #[inline]
    fn partial_cmp(&self, other: &Value) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    #[inline]
    fn eq(&self, other: &Value) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Value::Null => state.write_u8(u8::MAX),
            Value::Bool(b) => b.hash(state),
            Value::Int(n) => n.hash(state),
            Value::Float(x) => float_rank(*x).hash(state),
            Value::Numeric(n) => n.hash(state),
            Value::Text(text) => text.hash(state),
            Value::Char(text) => unpadded(text).hash(state),
            Value::Bytes(bytes) => bytes.hash(state),
            Value::Interval(interval) => interval.length().hash(state),
            Value::Uuid(bytes) => bytes.hash(state),
            Value::Jsonb(document) => document.hash(state),
            Value::Array(array) => array.hash(state),
            Value::Snapshot(snapshot) => snapshot.hash(state),
            Value::Record(record) => record.hash(state),
            Value::Range(range) => range.hash(state),
            Value::Caseless(caseless) => caseless.hash(state),
        }
    }
}

macro_rules! conversions {
    ($($variant:ident: $($source:ty),+;)*) => {$($(
        impl From<$source> for Value {
            #[inline]
            fn from(source: $source) -> Value {
                Value::$variant(source.into())
            }
        }
    )+)*};
}

conversions! {
    Bool: bool;
    Int: i16, i32, i64, u32;
    Float: f64;
    Numeric: Numeric;
    Text: &str, String;
    Bytes: &[u8], Vec<u8>;
    Interval: Interval;
    Jsonb: Jsonb;
    Array: Array;
    Snapshot: PgSnapshot;
    Record: Record;
    Range: Range;
    Caseless: Caseless;
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Value {
        value.map_or(Value::Null, Into::into)
    }
}
