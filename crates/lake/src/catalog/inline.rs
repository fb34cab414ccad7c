//! Rows that wait in the catalog until there are enough of them for a file.
//!
//! A commit that changes a table's columns flushes them first. So the inline rows of a table always
//! have its last columns.

use serde::{Deserialize, Serialize};
use tarn_catalog::{Oid, Relation, SHARED_OIDS};
use tarn_types::{Numeric, Result, Type, Value, row};

use super::definition;
use super::key::{Key, Record};
use super::records::{Lifespan, TableStats};
use super::store::Catalog;
use crate::error::internal;

/// DuckLake's own columns in a table of inlined data.
pub const OWN_COLUMNS: [&str; 3] = ["row_id", "begin_snapshot", "end_snapshot"];

/// The types whose text DuckDB reads as the same value.
const TYPES: [Type; 19] = [
    Type::BOOL,
    Type::INT2,
    Type::INT4,
    Type::INT8,
    Type::FLOAT4,
    Type::FLOAT8,
    Type::NUMERIC,
    Type::DATE,
    Type::TIME,
    Type::TIMESTAMP,
    Type::TIMESTAMPTZ,
    Type::INTERVAL,
    Type::TEXT,
    Type::VARCHAR,
    Type::BPCHAR,
    Type::BYTEA,
    Type::JSON,
    Type::JSONB,
    Type::UUID,
];

#[derive(Serialize, Deserialize)]
pub struct InlineRow {
    pub table: Oid,
    /// The row's DuckLake id, which it keeps in every file that it is moved to.
    pub id: u64,
    pub life: Lifespan,
    /// A value for each position in the table, as a row table stores them.
    pub values: Vec<u8>,
}

impl Record for InlineRow {
    const KIND: u8 = b'l';

    fn key(&self) -> Key {
        Key::of(self.table.0).then(self.id)
    }

    fn to_bytes(&self) -> Result<Vec<u8>> {
        postcard::to_stdvec(self).map_err(internal)
    }

    fn from_bytes(bytes: &[u8]) -> Result<InlineRow> {
        postcard::from_bytes(bytes).map_err(internal)
    }
}

impl Catalog {
    /// Reads a table's inline rows, ended ones too, in the order of their ids and their snapshots.
    pub fn inline_rows(&self, table: Oid) -> impl Iterator<Item = Result<InlineRow>> + use<> {
        self.from(Key::of(table.0), Key::of(table.0))
    }

    pub fn inline_row(&self, table: Oid, id: u64) -> Result<Option<InlineRow>> {
        self.get(Key::of(table.0).then(id))
    }

    /// The statistics lag behind, since a commit of inline rows alone does not write them.
    pub fn next_row_id(&self, stats: &TableStats) -> Result<u64> {
        let last = self.last::<InlineRow>(Key::of(stats.table.0))?;
        Ok(last.map_or(0, |row| row.id + 1).max(stats.next_row_id))
    }
}

pub fn admits_column(name: &str, ty: Type, typmod: i32) -> bool {
    let is_plain = TYPES.contains(&ty) && (ty != Type::NUMERIC || typmod >= 0);
    is_plain && !OWN_COLUMNS.iter().any(|own| own.eq_ignore_ascii_case(name))
}

/// Returns whether a table may have inline rows. In a shared lake, other nodes would not see them.
pub fn admits(table: &Relation) -> Result<bool> {
    for (position, column) in table.live_columns() {
        // The first release let in defaults that no file can hold.
        let is_held = |value| definition::admit_default(table, position, value).is_ok();
        if !admits_column(&column.name, column.ty, column.typmod)
            || !(column.missing.is_empty() || is_held(column.missing_value()?))
        {
            return Ok(false);
        }
    }
    Ok(!SHARED_OIDS.contains(&table.oid.0))
}

/// Decodes a row into `values`, which has a place for each of the table's columns. The transaction
/// that wrote the row may have gone on to add and widen columns.
pub fn decode(table: &Relation, stored: &[u8], values: &mut [Value]) -> Result<()> {
    let mut reader = row::Reader::new(stored);
    for (column, value) in table.columns.iter().zip(values) {
        *value = match reader.next()? {
            Some(Value::Int(n)) if column.ty == Type::NUMERIC => {
                Numeric::scaled(n.into(), 0).into()
            }
            Some(value) => value,
            None => column.missing_value()?,
        };
    }
    Ok(())
}
