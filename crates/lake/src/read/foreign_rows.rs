//! The rows that a foreign lake keeps in its catalog, as Parquet files in memory.
//!
//! Each version of a table's columns has a file in its own types. So a column that has been added
//! or changed since is read as in any other file, and a value that Tarn lacks fails only its
//! column.

use std::sync::Arc;

use tarn_batch::SqlType;
use tarn_catalog::Relation;
use tarn_types::{Neutral, Result, Type, Value};

use crate::catalog::key::Key;
use crate::catalog::records::{ColumnId, DataFile, InlinedRows, Lifespan, SnapshotId, StoredFile};
use crate::catalog::store::Catalog;
use crate::parquet::bounds::ColumnStats;
use crate::parquet::lake_type::LakeType;
use crate::parquet::schema::ParquetColumn;
use crate::parquet::write::{Encoder, WriteOptions};
use crate::storage::checksums::Checksums;
use crate::storage::place::Place;

pub fn files(
    catalog: &Catalog,
    table: &Relation,
    snapshot: SnapshotId,
) -> Result<Vec<(Place, DataFile)>> {
    let mut versions = catalog.under::<InlinedRows>(Key::of(table.oid.0))?;
    versions
        .iter_mut()
        .for_each(|version| version.rows.retain(|(life, _)| life.includes(snapshot)));
    versions
        .iter()
        .filter(|version| !version.rows.is_empty())
        .map(|version| file(table, version))
        .collect()
}

fn file(
    table: &Relation,
    InlinedRows { columns: described, rows, .. }: &InlinedRows,
) -> Result<(Place, DataFile)> {
    let columns: Arc<[_]> =
        described.iter().map(|&(id, sql)| column(table, id, sql)).collect::<Result<_>>()?;
    let values = columns.iter().enumerate().map(|(at, column)| {
        let value = |(_, texts): &(Lifespan, Vec<Option<String>>)| match &texts[at] {
            None => Ok(Value::Null),
            Some(text) if column.sql.ty == Type::TEXT => Ok(Value::text(text)),
            Some(text) => column.sql.ty.parse(text, &Neutral),
        };
        rows.iter().map(value).collect()
    });
    let values = values.collect::<Result<Vec<_>>>()?;
    let mut encoder = Encoder::new(columns, &WriteOptions::default())?;
    let bytes = [encoder.write(&values)?, encoder.finish()?].concat();
    let ids: Vec<_> = described.iter().map(|&(id, _)| id).collect();
    Ok(in_memory(table, &ids, rows.len(), bytes))
}

/// Describes a file that is only in memory, and that has these columns.
pub(super) fn in_memory(
    table: &Relation,
    ids: &[ColumnId],
    rows: usize,
    bytes: Vec<u8>,
) -> (Place, DataFile) {
    let mut file = DataFile::new(StoredFile {
        id: Default::default(),
        table: table.oid,
        life: Lifespan::default(),
        after: Default::default(),
        path: String::new(),
        rows: rows as u32,
        footer_bytes: 0,
        checksums: Arc::new(Checksums::unknown(bytes.len() as u64)),
    });
    file.stats = ids.iter().map(|&id| (id, ColumnStats::unknown())).collect();
    (Place::in_memory(bytes), file)
}

fn column(table: &Relation, id: ColumnId, sql: SqlType) -> Result<ParquetColumn> {
    let (lake, sql) = match sql.ty {
        // Parquet's own intervals cannot be negative, so the file gets the 16 bytes of the vector.
        Type::INTERVAL => (LakeType::Uuid, sql),
        Type::JSON => (LakeType::Json, SqlType::plain(Type::TEXT)),
        _ => (LakeType::of_sql(sql, "")?, sql),
    };
    let name = table.columns.get(id.position()).map(|column| column.name.clone());
    Ok(ParquetColumn { name: name.unwrap_or_default(), id: Some(id.0 as i32), lake, sql })
}
