//! Records: the values of row constructors and whole-row references.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::bail;
use crate::error::{Error, Result};
use crate::size::check_size;
use crate::ty::Type;
use crate::value::Value;

/// Values are compared, printed and dropped by recursion, so their depth must be bounded.
pub(crate) const DEPTH_MAX: u8 = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    pub name: String,
    pub ty: Type,
}

/// The type `record` says nothing about the fields, so each value carries its own.
/// Records compare and hash by their values alone.
#[derive(Clone, Debug)]
pub struct Record {
    fields: Arc<[Field]>,
    values: Vec<Value>,
    depth: u8,
    heap_bytes: usize,
}

impl Field {
    pub fn new(name: impl Into<String>, ty: Type) -> Field {
        Field { name: name.into(), ty }
    }

    /// The fields of `ROW(..)`, which are called `f1`, `f2` and so on.
    pub fn numbered(types: impl IntoIterator<Item = Type>) -> Arc<[Field]> {
        (1..).zip(types).map(|(number, ty)| Field::new(format!("f{number}"), ty)).collect()
    }
}

impl Record {
    pub fn new(fields: Arc<[Field]>, values: Vec<Value>) -> Result<Record> {
        if fields.len() != values.len() {
            return Err(Error::internal("a record needs one value for each field"));
        }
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
        Record::new(self.fields.clone(), values)
    }

    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    pub fn values(&self) -> &[Value] {
        &self.values
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Field, &Value)> {
        self.fields.iter().zip(&self.values)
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
