//! Operations on row values. In a comparison of row constructors, unlike one of records, a null
//! field can make the answer null.

use std::cmp::Ordering;

use tarn_types::{Comparison, Error, Field, Result, Value, err};

use super::eval::decide;

pub(super) fn has_null_field(row: &Value) -> bool {
    matches!(row, Value::Record(record) if record.values().iter().any(Value::is_null))
}

pub(super) fn compare(comparison: Comparison, left: &Value, right: &Value) -> Result<Value> {
    if left.is_null() || right.is_null() {
        return Ok(Value::Null);
    }
    let mut result = Value::Bool(comparison.holds(Ordering::Equal));
    for (left, right) in left.as_record()?.values().iter().zip(right.as_record()?.values()) {
        if left.is_null() || right.is_null() {
            result = Value::Null;
            // A later pair can still show that the rows differ, but not which comes first.
            if !matches!(comparison, Comparison::Eq | Comparison::Ne) {
                break;
            }
        } else if left != right {
            return Ok(comparison.holds(left.cmp(right)).into());
        }
    }
    Ok(result)
}

/// Returns whether a test is `= ANY` or its negation, `<> ALL`.
pub(super) fn is_membership(comparison: Comparison, all: bool) -> bool {
    comparison == if all { Comparison::Ne } else { Comparison::Eq }
}

/// Tests `row op ANY (rows)` or `ALL`. The rows are sorted, those with a null field last.
pub(super) fn quantify(
    comparison: Comparison,
    all: bool,
    row: &Value,
    rows: &Value,
) -> Result<Value> {
    let mut rows = rows.as_array()?.elements();
    if is_membership(comparison, all) && !has_null_field(row) {
        let (whole, with_nulls) = rows.split_at(rows.partition_point(|row| !has_null_field(row)));
        if whole.binary_search(row).is_ok() {
            return Ok(Value::Bool(!all));
        }
        rows = with_nulls;
    }
    decide(!all, rows.iter().map(|other| compare(comparison, row, other)))
}

/// A row IS NULL if all its fields are null, and IS NOT NULL if none is.
pub(super) fn fields_are_null(row: &Value, are_null: bool) -> Result<bool> {
    if row.is_null() {
        return Ok(are_null);
    }
    Ok(row.as_record()?.values().iter().all(|field| field.is_null() == are_null))
}

pub(super) fn field(row: &Value, position: usize) -> Result<Value> {
    if row.is_null() {
        return Ok(Value::Null);
    }
    let field = row.as_record()?.values().get(position);
    field.cloned().ok_or_else(|| Error::internal("a record lacks a field"))
}

pub(super) fn conform(row: Value, fields: &[Field]) -> Result<Value> {
    if let Value::Record(record) = &row
        && !record.fields().iter().map(|field| field.ty).eq(fields.iter().map(|field| field.ty))
    {
        return Err(err!(
            DATATYPE_MISMATCH,
            "function return row and query-specified return row do not match"
        ));
    }
    Ok(row)
}
