//! DuckDB keeps small inserts in tables of the catalog, one for each version of a table's columns.

use serde::Deserialize;
use tarn_types::{Neutral, Type, quote_identifier};
use tokio_postgres::types::Type as ServerType;

use super::{ForeignReader, LIFE};
use crate::catalog::literal::from_ducklake;
use crate::catalog::records::{CatalogId, ColumnVersion, InlinedRows, Lifespan, SnapshotId};
use crate::parquet::lake_type::LakeType;
use crate::shared::failure::ServerFailure;

#[derive(Deserialize)]
struct InlinedTable {
    table_id: CatalogId,
    table_name: String,
    schema_version: u64,
    since: Option<SnapshotId>,
}

#[derive(Deserialize)]
struct InlinedRow {
    life: Lifespan,
    texts: Vec<Option<String>>,
}

impl ForeignReader<'_> {
    pub(super) async fn inlined_rows(&mut self) -> Result<(), ServerFailure> {
        let query = "SELECT *, (SELECT max(begin_snapshot) FROM ducklake_schema_versions v
                WHERE v.table_id = i.table_id AND v.schema_version <= i.schema_version) AS since
            FROM ducklake_inlined_data_tables i WHERE to_regclass(quote_ident(table_name)) IS NOT NULL";
        for table in self.rows::<InlinedTable>(query).await? {
            let name = quote_identifier(&table.table_name);
            let described = self.server.prepare(&format!("TABLE {name}")).await?;
            let stored = described.columns().get(3..).unwrap_or_default();
            let aliases: String = (0..stored.len()).map(|at| format!(", c{at}")).collect();
            let texts: Vec<_> = (0..stored.len()).map(|at| format!("c{at}::text")).collect();
            let query = format!(
                "SELECT {LIFE}, ARRAY[{}]::text[] AS texts FROM {name} t (row_id, begin_snapshot, end_snapshot{aliases})
                 ORDER BY row_id, begin_snapshot",
                texts.join(", ")
            );
            let given = self.rows::<InlinedRow>(&query).await?;

            let Some((history, stats)) = self.tables.get_mut(&table.table_id) else { continue };
            let since = table.since.unwrap_or(history.life.begin);
            let columns = history.columns.iter().filter(|(life, _)| life.includes(since));
            let mut columns: Vec<_> = columns.map(|(_, column)| column).collect();
            columns.sort_by_key(|column| (column.order(), column.id));
            let mut rows = Vec::new();
            for InlinedRow { life, texts } in given {
                let values = texts.into_iter().zip(stored).zip(&columns);
                let values = values.map(|((text, stored), column)| match text {
                    Some(text) => from_server_text(text, stored.type_(), column).map(Some),
                    None => Some(None),
                });
                match values.collect::<Option<Vec<_>>>().filter(|_| stored.len() == columns.len()) {
                    Some(texts) => rows.push((life, texts)),
                    None => history
                        .refusals
                        .push((life, "an inlined row that does not fit its columns".into())),
                }
            }
            stats.rows += rows.iter().filter(|(life, _)| life.end.is_none()).count() as u64;
            let columns = columns.into_iter().map(|column| (column.id, column.sql)).collect();
            let inlined =
                InlinedRows { table: history.oid, version: table.schema_version, columns, rows };
            self.put(&inlined)?;
        }
        Ok(())
    }
}

/// Takes the server's text of a value, and returns Tarn's.
fn from_server_text(text: String, stored: &ServerType, column: &ColumnVersion) -> Option<String> {
    match column.lake {
        LakeType::Unreadable => Some(String::new()),
        _ if *stored != ServerType::BYTEA => from_ducklake(&text, column.lake),
        LakeType::Blob => Some(text),
        // DuckDB keeps strings as bytes, since they may have a NUL.
        _ => String::from_utf8(Type::BYTEA.parse(&text, &Neutral).ok()?.as_bytes().ok()?.to_vec())
            .ok(),
    }
}
