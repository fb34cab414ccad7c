//! DuckLake's two hidden columns, which let a row move to another file and keep its id and its past.

use tarn_catalog::{Attribute, Relation};
use tarn_types::{Result, Type};

use super::definition;
use super::records::ColumnId;

pub const ROW_ID_COLUMN: &str = "_ducklake_internal_row_id";
pub const SNAPSHOT_COLUMN: &str = "_ducklake_internal_snapshot_id";
pub const ROW_ID_FIELD: ColumnId = ColumnId(i32::MAX as u64 - 107);
pub const SNAPSHOT_FIELD: ColumnId = ColumnId(i32::MAX as u64 - 108);

/// Returns a table with the two columns at its end. A file that lacks them gives nulls.
pub fn extended(table: &Relation) -> Result<Relation> {
    let mut extended = table.clone();
    let mut spec = definition::spec(table)?.clone();
    for (name, field) in [(ROW_ID_COLUMN, ROW_ID_FIELD), (SNAPSHOT_COLUMN, SNAPSHOT_FIELD)] {
        spec.field_ids.insert(extended.columns.len(), field.0);
        extended.columns.push(Attribute::new(name, Type::INT8, -1));
    }
    extended.lake = Some(spec);
    Ok(extended)
}

/// Returns the position of a column in a row of `width` values.
pub fn position(column: ColumnId, width: usize) -> usize {
    match column {
        ROW_ID_FIELD => width - 2,
        SNAPSHOT_FIELD => width - 1,
        _ => column.position(),
    }
}
