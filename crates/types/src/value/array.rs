//! Arrays: a flat list of elements, and the dimensions that arrange it.

use std::cmp::Ordering;

use crate::error::Result;
use crate::size::{VALUE_BYTES_MAX, check_size};
use crate::value::Value;
use crate::{bail, err};

const DIMENSIONS_MAX: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dimension {
    pub lower: i32,
    pub length: i32,
}

impl Dimension {
    pub fn upper(self) -> i64 {
        i64::from(self.lower) + i64::from(self.length) - 1
    }
}

/// An array. The last subscript varies fastest, and an empty array has no dimensions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Array {
    dimensions: Vec<Dimension>,
    elements: Vec<Value>,
}

pub(crate) fn check_dimensions(count: usize) -> Result<()> {
    if count > DIMENSIONS_MAX {
        bail!(
            PROGRAM_LIMIT_EXCEEDED,
            "number of array dimensions exceeds the maximum allowed ({DIMENSIONS_MAX})"
        );
    }
    Ok(())
}

/// The number of elements that fill these dimensions.
pub(crate) fn element_count(dimensions: &[Dimension]) -> Result<usize> {
    const ELEMENTS_MAX: usize = VALUE_BYTES_MAX / size_of::<Value>();
    let multiply = |count: usize, dimension: &Dimension| {
        count.checked_mul(dimension.length.try_into().ok()?).filter(|&n| n <= ELEMENTS_MAX)
    };
    dimensions.iter().try_fold(usize::from(!dimensions.is_empty()), multiply).ok_or_else(|| {
        err!(PROGRAM_LIMIT_EXCEEDED, "array size exceeds the maximum allowed ({ELEMENTS_MAX})")
    })
}

impl Array {
    pub fn new(dimensions: Vec<Dimension>, elements: Vec<Value>) -> Result<Array> {
        check_dimensions(dimensions.len())?;
        if element_count(&dimensions)? != elements.len() {
            bail!(ARRAY_SUBSCRIPT_ERROR, "array dimensions do not match its contents");
        }
        if let Some(dimension) = dimensions.iter().find(|d| d.upper() >= i32::MAX.into()) {
            bail!(PROGRAM_LIMIT_EXCEEDED, "array lower bound is too large: {}", dimension.lower);
        }
        Ok(if elements.is_empty() { Array::default() } else { Array { dimensions, elements } })
    }

    /// An array of one dimension, if it is within the limit on the size of a value.
    pub fn of(elements: Vec<Value>) -> Result<Value> {
        let array = Value::array(elements);
        check_size(array.heap_bytes()).map(|()| array)
    }

    pub(crate) fn list(elements: Vec<Value>) -> Array {
        Array::counted_from(1, elements)
    }

    /// An `int2vector` or `oidvector`, whose subscripts start at 0.
    pub fn vector(elements: Vec<Value>) -> Value {
        Array::counted_from(0, elements).into()
    }

    fn counted_from(lower: i32, elements: Vec<Value>) -> Array {
        let dimension = Dimension { lower, length: elements.len() as i32 };
        Array { dimensions: if elements.is_empty() { vec![] } else { vec![dimension] }, elements }
    }

    /// Makes arrays of one shape the rows of an array with one more dimension.
    pub fn stack(rows: Vec<Value>) -> Result<Value> {
        let mut shape = None;
        let mut elements = Vec::new();
        let empty = Array::default();
        check_size(rows.iter().map(Value::heap_bytes).sum())?;
        for row in &rows {
            let row = if row.is_null() { &empty } else { row.as_array()? };
            if *shape.get_or_insert(row.dimensions()) != row.dimensions() {
                bail!(
                    ARRAY_SUBSCRIPT_ERROR,
                    "multidimensional arrays must have array expressions with matching dimensions"
                );
            }
            elements.extend_from_slice(&row.elements);
        }
        if elements.is_empty() {
            return Ok(Array::default().into());
        }
        let outer = Dimension { lower: 1, length: rows.len() as i32 };
        Ok(Array::new([&[outer], shape.unwrap_or_default()].concat(), elements)?.into())
    }

    pub fn dimensions(&self) -> &[Dimension] {
        &self.dimensions
    }

    pub fn elements(&self) -> &[Value] {
        &self.elements
    }

    /// The element at these subscripts, or `Null` if they name none.
    pub fn get(&self, subscripts: &[i64]) -> Value {
        if subscripts.len() != self.dimensions.len() {
            return Value::Null;
        }
        let mut index = 0;
        for (&subscript, dimension) in subscripts.iter().zip(&self.dimensions) {
            let lower = i64::from(dimension.lower);
            if !(lower..=dimension.upper()).contains(&subscript) {
                return Value::Null;
            }
            index = index * i64::from(dimension.length) + (subscript - lower);
        }
        self.elements.get(index as usize).cloned().unwrap_or_default()
    }

    /// Returns the subscript that follows the last, if the array has one dimension.
    pub fn next_subscript(&self) -> Option<i64> {
        let [only] = self.dimensions[..] else { return None };
        Some(only.upper() + 1).filter(|&next| next < i32::MAX.into())
    }

    /// Sets an element of an array of one dimension, or adds one just after its last. Returns the element
    /// that was there, or gives `value` back if the subscript is neither.
    pub fn set_in_place(&mut self, subscript: i64, value: Value) -> Result<Option<Value>, Value> {
        let Some(next) = self.next_subscript() else { return Err(value) };
        let lower = i64::from(self.dimensions[0].lower);
        if subscript == next {
            self.dimensions[0].length += 1;
            self.elements.push(value);
            Ok(None)
        } else if (lower..next).contains(&subscript) {
            Ok(Some(std::mem::replace(&mut self.elements[(subscript - lower) as usize], value)))
        } else {
            Err(value)
        }
    }

    /// The dimensions as SQL writes them, such as `[1:2][0:3]`.
    pub(crate) fn bounds(&self) -> String {
        self.dimensions.iter().map(|d| format!("[{}:{}]", d.lower, d.upper())).collect()
    }

    /// Converts each element, keeping the shape.
    pub(crate) fn map(&self, convert: impl FnMut(Value) -> Result<Value>) -> Result<Value> {
        let mut list = List::default();
        self.elements.iter().cloned().map(convert).try_for_each(|element| list.push(element?))?;
        Ok(Array { dimensions: self.dimensions.clone(), elements: list.values }.into())
    }

    /// The numbers that order arrays whose elements are equal.
    pub(crate) fn shape(&self) -> impl Iterator<Item = i32> {
        let lengths = self.dimensions.iter().map(|d| d.length);
        let lowers = self.dimensions.iter().map(|d| d.lower);
        [self.dimensions.len() as i32].into_iter().chain(lengths).chain(lowers)
    }
}

impl Ord for Array {
    fn cmp(&self, other: &Array) -> Ordering {
        self.elements.cmp(&other.elements).then_with(|| self.shape().cmp(other.shape()))
    }
}

impl PartialOrd for Array {
    fn partial_cmp(&self, other: &Array) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Values that are being gathered. Together they must stay within the limit on the size of a value.
#[derive(Clone, Default)]
pub(crate) struct List {
    pub values: Vec<Value>,
    pub bytes: usize,
}

impl List {
    pub fn of(values: impl IntoIterator<Item = Value>) -> Result<List> {
        let mut list = List::default();
        values.into_iter().try_for_each(|value| list.push(value)).map(|()| list)
    }

    pub fn push(&mut self, value: Value) -> Result<()> {
        self.bytes += size_of::<Value>() + value.heap_bytes();
        check_size(self.bytes).map(|()| self.values.push(value))
    }
}

impl From<List> for Value {
    fn from(list: List) -> Value {
        Value::array(list.values)
    }
}
