//! Records: the values of row constructors and whole-row references.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::bail;
use crate::error::{Error, Result};
use crate::size::check_size;
pub use crate::ty::Field;
use crate::ty::Type;
use crate::value::Value;

/// Values are compared, printed and dropped by recursion, so their depth must be bounded.
pub(crate) const DEPTH_MAX: u8 = 64;

/// The type `record` says nothing about the fields, so each value carries its own. A value of a
/// composite type carries none.
/// Records compare and hash by their values alone.
#[derive(Clone, Debug)]
pub struct Record {
    fields: Option<Arc<[Field]>>,
    values: Vec<Value>,
    depth: u8,
    heap_bytes: usize,
}

impl Record {
    pub fn new(fields: Arc<[Field]>, values: Vec<Value>) -> Result<Record> {
        if fields.len() != values.len() {
            return Err(Error::internal("a record needs one value for each field"));
        }
        Record::of(Some(fields), values)
    }

    /// Makes a value of a composite type.
    pub fn composite(values: Vec<Value>) -> Result<Record> {
        Record::of(None, values)
    }

    fn of(fields: Option<Arc<[Field]>>, values: Vec<Value>) -> Result<Record> {
        let depth = 1 + depth(&values);
        if depth > DEPTH_MAX {
            bail!(STATEMENT_TOO_COMPLEX, "records cannot be nested more than {DEPTH_MAX} deep");
        }
        let heap_bytes = values.iter().map(|value| size_of::<Value>() + value.heap_bytes()).sum();
        check_size(heap_bytes)?;
        Ok(Record { fields, values, depth, heap_bytes })
    }

    /// Another record with the same fields.
    pub(crate) fn with_values(&self, values: Vec<Value>) -> Result<Record> {
        Record::of(self.fields.clone(), values)
    }

    pub(crate) fn is_composite(&self) -> bool {
        self.fields.is_none()
    }

    /// Returns the fields that a value of the type `record` carries.
    pub fn fields(&self) -> &[Field] {
        self.fields.as_deref().unwrap_or_default()
    }

    /// Pairs the values with their fields, which are those of `ty` if that is a composite type.
    pub fn iter_as(&self, ty: Type) -> Result<impl Iterator<Item = (&Field, &Value)>> {
        let fields = ty.as_composite().map_or(self.fields(), |composite| &composite.fields);
        if fields.len() != self.values.len() {
            bail!(DATATYPE_MISMATCH, "type {ty} has changed since this value was made");
        }
        Ok(fields.iter().zip(&self.values))
    }

    pub fn values(&self) -> &[Value] {
        &self.values
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Field, &Value)> {
        self.fields().iter().zip(&self.values)
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        size_of::<Record>() + self.heap_bytes
    }
}

fn depth(values: &[Value]) -> u8 {
    let of_value = |value: &Value| match value {
        Value::Record(record) => record.depth,
        Value::Array(array) => depth(array.elements()),
        _ => 0,
    };
    values.iter().map(of_value).max().unwrap_or(0)
}

impl PartialEq for Record {
    fn eq(&self, other: &Record) -> bool {
        self.values == other.values
    }
}

impl Eq for Record {}

impl Ord for Record {
    fn cmp(&self, other: &Record) -> Ordering {
        self.values.cmp(&other.values)
    }
}

impl PartialOrd for Record {
    fn partial_cmp(&self, other: &Record) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Record {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.values.hash(state);
    }
}
