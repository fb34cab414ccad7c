//! The rows that a foreign lake keeps in its catalog, as a Parquet file in memory.

use std::sync::Arc;

use tarn_sql::lake::Table;
use tarn_types::{Neutral, Result, Type, Value};

use crate::catalog::{Catalog, ColumnId, DataFile, Inlined, Key, Life, SnapshotId, Stored};
use crate::definition;
use crate::file::{Checksums, ColumnStats, Encoder, Place, WriteOptions};

/// Returns `None` if the lake snapshot sees no such rows.
pub fn file(
    catalog: &Catalog,
    table: &Table,
    snapshot: SnapshotId,
) -> Result<Option<(Place, DataFile)>> {
    let mut values: Vec<Vec<Value>> = table.live_columns().map(|_| Vec::new()).collect();
    for Inlined { columns, rows, .. } in catalog.under(Key::of(table.oid.0))? {
        for ((position, column), values) in table.live_columns().zip(&mut values) {
            let at = columns.iter().position(|it| it.0 == ColumnId::at(position));
            for (_, texts) in rows.iter().filter(|(life, _)| life.includes(snapshot)) {
                values.push(match at.map(|at| (columns[at].1.ty, &texts[at])) {
                    None => column.missing_value()?,
                    Some((_, None)) => Value::Null,
                    // A `real` is widened as a number, not as text.
                    Some((Type::FLOAT4, Some(text))) => Type::FLOAT4.parse(text, &Neutral)?,
                    Some((_, Some(text))) => column.ty.parse(text, &Neutral)?,
                });
            }
        }
    }
    let Some(rows) = values.first().map(Vec::len).filter(|&rows| rows > 0) else { return Ok(None) };
    let mut encoder =
        Encoder::new(definition::file_columns(table)?.into(), &WriteOptions::default())?;
    let bytes = [encoder.write(&values)?, encoder.finish()?].concat();
    let mut file = DataFile::new(Stored {
        id: Default::default(),
        table: table.oid,
        life: Life::default(),
        after: Default::default(),
        path: String::new(),
        rows: rows as u32,
        footer_bytes: 0,
        checksums: Arc::new(Checksums::unknown(bytes.len() as u64)),
    });
    file.stats =
        table.live_columns().map(|(at, _)| (ColumnId::at(at), ColumnStats::unknown())).collect();
    Ok(Some((Place::in_memory(bytes)?, file)))
}
