//! Reading the catalog of a lake that another program writes, as Tarn's own records.
//!
//! The catalog is read whole whenever it has changed. What Tarn cannot read of a table is noted as
//! a *refusal*, so that this table gives an error and the others still work. A column of a type that
//! Tarn lacks fails only the queries that read it.

mod inlined;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use tarn_batch::SqlType;
use tarn_catalog::{Oid, SHARED_OIDS};
use tarn_types::{Error, Neutral, Result, err};
use tokio_postgres::IsolationLevel::RepeatableRead;
use tokio_postgres::{Client, Transaction};
use uuid::Uuid;

use super::failure::ServerFailure;
use crate::catalog::definition;
use crate::catalog::folders::DEFAULT_STORAGE;
use crate::catalog::key::{self, Entries, Record};
use crate::catalog::literal::from_ducklake;
use crate::catalog::records::{
    CatalogId, ColumnId, ColumnVersion, DataFile, DeleteFile, EndedFile, FileId, Lifespan, Mirror,
    Schema, Snapshot, SnapshotId, StoredFile, TableHistory, TableName, TableStats,
};
use crate::parquet::bounds::ColumnStats;
use crate::parquet::lake_type::LakeType;
use crate::storage::checksums::Checksums;
use crate::storage::location::is_absolute;

const VERSION: &str = "1.0";
/// Rises when the same catalog would give other records, so that every mirror is made again.
const EDITION: u64 = 1;
const COLUMN_ID_MAX: u64 = 9_999;
const POSITION: &str = "SELECT max(snapshot_id), count(*) FROM ducklake_snapshot";

/// Defines structs for the columns that Tarn uses of DuckLake's tables.
macro_rules! rows {
    ($($name:ident { $($field:ident: $ty:ty),+ })+) => {$(
        #[derive(Deserialize)]
        struct $name { $($field: $ty),+ }
    )+};
}

rows! {
Setting { key: String, value: String }
SchemaRow { schema_id: CatalogId, schema_uuid: Uuid, schema_name: String, life: Lifespan, path: Option<String>,
    path_is_relative: Option<bool> }
TableRow { table_id: CatalogId, table_uuid: Uuid, schema_id: CatalogId, table_name: String, life: Lifespan, path: Option<String>,
    path_is_relative: Option<bool> }
ColumnRow { table_id: CatalogId, column_id: ColumnId, column_name: String, column_type: String,
    initial_default: Option<String>, nulls_allowed: bool, column_order: Option<u64>, life: Lifespan }
PartRow { table_id: CatalogId, parent_column: ColumnId, column_type: String }
FileRow { id: FileId, data_file_id: FileId, table_id: CatalogId, path: String, format: String, rows: u64,
    path_is_relative: Option<bool>, file_size_bytes: u64, encryption_key: Option<String>, mapping_id: Option<u64>, life: Lifespan }
StatsRow { data_file_id: FileId, column_id: ColumnId, null_count: Option<u64>, min_value: Option<String>, max_value: Option<String> }
NameRow { mapping_id: u64, source_name: String, target_field_id: ColumnId, is_partition: Option<bool> }
DeletesTable { relname: String }
DeleteRow { file_id: FileId, row_id: u32, begin_snapshot: SnapshotId }
}

const LIFE: &str = "json_build_object('begin', begin_snapshot, 'end', end_snapshot) AS life";

pub struct ForeignReader<'a> {
    server: Transaction<'a>,
    tables: BTreeMap<CatalogId, (TableHistory, TableStats)>,
    entries: Entries,
}

/// Returns all the records, or `None` if the mirror is up to date.
pub async fn read(
    client: &mut Client,
    lake: Uuid,
    known: Option<Mirror>,
) -> Result<Option<(Mirror, Entries)>, ServerFailure> {
    let server =
        client.build_transaction().isolation_level(RepeatableRead).read_only(true).start().await?;
    let position = server.query_one(POSITION, &[]).await?;
    let mirror = Mirror {
        lake,
        version: position.try_get(0)?,
        snapshots: position.try_get(1)?,
        is_foreign: true,
        edition: EDITION,
    };
    if known == Some(mirror) {
        return Ok(None);
    }
    let mut reader = ForeignReader { server, tables: BTreeMap::new(), entries: Entries::new() };
    reader.snapshots().await?;
    reader.tables().await?;
    reader.files().await?;
    reader.inlined_rows().await?;
    for (mut history, stats) in std::mem::take(&mut reader.tables).into_values() {
        let lives = history
            .names
            .iter()
            .map(|&(life, _)| life)
            .chain(history.columns.iter().map(|&(life, _)| life));
        history.revision =
            lives.map(|life| life.end.unwrap_or(life.begin).0).max().unwrap_or(0) + EDITION;
        history.definition = definition::of_foreign(&history, SnapshotId(mirror.version as u64))?;
        reader.put(&history).and_then(|()| reader.put(&stats))?;
    }
    Ok(Some((mirror, reader.entries)))
}

impl ForeignReader<'_> {
    async fn rows<T: DeserializeOwned>(&self, query: &str) -> Result<Vec<T>, ServerFailure> {
        let rows = self
            .server
            .query(&format!("SELECT row_to_json(t)::text FROM ({query}) t"), &[])
            .await?;
        let odd = |cause| {
            err!(DATA_CORRUPTED, "the lake's catalog has a row that Tarn cannot read: {cause}")
        };
        rows.iter().map(|row| Ok(serde_json::from_str(row.try_get(0)?).map_err(odd)?)).collect()
    }

    fn put(&mut self, record: &impl Record) -> Result<()> {
        key::entry(record).map(|entry| self.entries.extend([entry]))
    }

    async fn snapshots(&mut self) -> Result<(), ServerFailure> {
        let query = "SELECT snapshot_id AS id, (extract(epoch FROM snapshot_time - '2000-01-01') * 1e6)::bigint AS time,
            schema_version, next_catalog_id, next_file_id, coalesce(changes_made, '') AS changes
            FROM ducklake_snapshot LEFT JOIN ducklake_snapshot_changes USING (snapshot_id)";
        Ok(self
            .rows::<Snapshot>(query)
            .await?
            .iter()
            .try_for_each(|snapshot| self.put(snapshot))?)
    }

    async fn tables(&mut self) -> Result<(), ServerFailure> {
        let settings =
            self.rows::<Setting>("SELECT * FROM ducklake_metadata WHERE scope IS NULL").await?;
        let setting = |key| {
            settings.iter().find(|setting| setting.key == key).map_or("", |setting| &setting.value)
        };
        if setting("version") != VERSION {
            let version = setting("version");
            return Err(Error::unsupported(format_args!("DuckLake {version}"))
                .with_hint("Tarn reads 1.0.")
                .into());
        }
        let mut folders = BTreeMap::new();
        for row in self.rows::<SchemaRow>(&format!("SELECT *, {LIFE} FROM ducklake_schema")).await?
        {
            folders.insert(
                row.schema_id,
                within(setting("data_path"), row.path.as_deref(), row.path_is_relative),
            );
            if row.schema_id != Schema::main().id {
                self.put(&Schema {
                    id: row.schema_id,
                    uuid: row.schema_uuid,
                    life: row.life,
                    name: row.schema_name,
                })?;
            }
        }
        let query =
            format!("SELECT *, {LIFE} FROM ducklake_table ORDER BY begin_snapshot, end_snapshot");
        for row in self.rows::<TableRow>(&query).await? {
            let folder = within(
                folders.get(&row.schema_id).map_or("", String::as_str),
                row.path.as_deref(),
                row.path_is_relative,
            );
            let oid = SHARED_OIDS.clone().nth(row.table_id.0 as usize).map(Oid);
            let oid =
                oid.ok_or_else(|| err!(PROGRAM_LIMIT_EXCEEDED, "the lake has too many tables"))?;
            let (history, _) = self.tables.entry(row.table_id).or_insert_with(|| {
                let history = TableHistory::new(
                    (oid, row.table_id, row.table_uuid),
                    DEFAULT_STORAGE.0,
                    row.life,
                );
                (TableHistory { foreign_folder: Some(folder), ..history }, TableStats::empty(oid))
            });
            history.life.end = row.life.end;
            history
                .names
                .push((row.life, TableName { schema: row.schema_id, name: row.table_name }));
        }
        let query = format!(
            "SELECT *, {LIFE} FROM ducklake_column WHERE parent_column IS NULL ORDER BY begin_snapshot, column_id"
        );
        let mut parts = BTreeMap::<_, Vec<_>>::new();
        let of_parts = "SELECT DISTINCT table_id, parent_column, column_type FROM ducklake_column WHERE parent_column IS NOT NULL";
        for row in self.rows::<PartRow>(of_parts).await? {
            parts.entry((row.table_id, row.parent_column)).or_default().push(row.column_type);
        }
        for row in self.rows::<ColumnRow>(&query).await? {
            if let Some((history, _)) = self.tables.get_mut(&row.table_id) {
                let parts = parts.get(&(row.table_id, row.column_id));
                add_column(history, row, parts.map_or(&[], Vec::as_slice));
            }
        }
        Ok(())
    }

    async fn files(&mut self) -> Result<(), ServerFailure> {
        let query = format!(
            "SELECT *, data_file_id AS id, file_format AS format, record_count AS rows, {LIFE} FROM ducklake_data_file"
        );
        let names = self.rows::<NameRow>("SELECT * FROM ducklake_name_mapping WHERE parent_column IS NULL ORDER BY column_id").await?;
        let mut files = BTreeMap::new();
        for row in self.rows::<FileRow>(&query).await? {
            let Some((history, _)) = self.tables.get_mut(&row.table_id) else { continue };
            let mapped = || names.iter().filter(|name| Some(name.mapping_id) == row.mapping_id);
            if mapped().any(|name| name.is_partition == Some(true)) {
                history
                    .refusals
                    .push((row.life, "a file whose partition values are only in its path".into()));
            }
            let mut file = DataFile::new(stored(history, &row));
            file.mapping = row.mapping_id.map(|_| {
                mapped().map(|name| (name.source_name.clone(), name.target_field_id)).collect()
            });
            // In Tarn's own files, a column without statistics is one that the file lacks.
            file.stats = history
                .columns
                .iter()
                .map(|(_, column)| (column.id, ColumnStats::unknown()))
                .collect();
            files.insert(row.id, (row.table_id, file));
        }
        for row in self.rows::<StatsRow>("SELECT * FROM ducklake_file_column_stats").await? {
            let Some((table, file)) = files.get_mut(&row.data_file_id) else { continue };
            let is_exact = has_exact_bounds(&self.tables[table].0, row.column_id);
            // The statistics of a file that was added are its writer's, and may be as wrong as
            // Parquet's own.
            if let Some(stats) =
                file.stats.get_mut(&row.column_id).filter(|_| file.mapping.is_none())
            {
                let bound = |text: Option<String>| {
                    from_ducklake(&text.filter(|_| is_exact)?, LakeType::Date)
                };
                stats.nulls = row.null_count.unwrap_or(stats.nulls);
                (stats.min, stats.max) = (bound(row.min_value), bound(row.max_value));
            }
        }
        let query = "SELECT relname FROM pg_class WHERE relname ~ '^ducklake_inlined_delete_[0-9]+$' AND pg_table_is_visible(oid)";
        for DeletesTable { relname } in self.rows(query).await? {
            for row in
                self.rows::<DeleteRow>(&format!("TABLE {relname} ORDER BY file_id, row_id")).await?
            {
                if let Some((_, file)) = files.get_mut(&row.file_id) {
                    file.inlined_deletes.push((row.begin_snapshot, row.row_id));
                }
            }
        }
        let query = format!(
            "SELECT *, delete_file_id AS id, delete_count AS rows, {LIFE} FROM ducklake_delete_file"
        );
        for row in self.rows::<FileRow>(&query).await? {
            let (Some((history, _)), Some((_, file))) =
                (self.tables.get_mut(&row.table_id), files.get_mut(&row.data_file_id))
            else {
                continue;
            };
            let deletes = DeleteFile::new(stored(history, &row), row.data_file_id);
            if row.life.end.is_some() || file.stored.life.end.is_some() {
                self.put(&EndedFile::Deletes(deletes))?;
            } else if file.deletes.replace(deletes).is_some() {
                history.refusals.push((row.life, "two delete files for one data file".into()));
            }
        }
        for (table, file) in files.into_values() {
            if file.stored.life.end.is_some() {
                self.put(&EndedFile::Data(file.into()))?;
                continue;
            }
            self.tables.entry(table).and_modify(|(_, stats)| {
                stats.rows += u64::from(file.stored.rows);
                stats.deleted_rows += u64::from(
                    file.deletes
                        .as_ref()
                        .map_or(0, |deletes| deletes.stored.rows.min(file.stored.rows)),
                );
                stats.bytes += file.stored.checksums.bytes;
            });
            self.put(&file)?;
        }
        Ok(())
    }
}

/// Resolves one of DuckLake's paths, which is absolute or relative to its parent's folder.
fn within(folder: &str, path: Option<&str>, is_relative: Option<bool>) -> String {
    match path {
        None => folder.to_owned(),
        Some(path) if !is_relative.unwrap_or(!is_absolute(path)) => path.to_owned(),
        Some(path) if folder.is_empty() || folder.ends_with('/') => format!("{folder}{path}"),
        Some(path) => format!("{folder}/{path}"),
    }
}

/// Returns whether a column's bounds are exact. The bounds of other types may be cut short, be
/// written in another form, or be of values that are now rounded.
fn has_exact_bounds(history: &TableHistory, id: ColumnId) -> bool {
    use LakeType::{Date, Decimal, Int, UInt};
    let versions = history.columns.iter().filter(|(_, column)| column.id == id);
    let types = Vec::from_iter(versions.map(|(_, column)| column.lake));
    types.iter().all(|ty| matches!(ty, Int(_) | UInt(_) | Decimal { .. } | Date))
        && types.is_sorted_by(|old, new| new.holds(*old))
}

/// Returns a column's type, given all the types that its parts have ever had. Of nested types, only
/// a list of one plain type is read.
fn column_type(name: &str, parts: &[String]) -> Option<LakeType> {
    let ("list", [element]) = (name, parts) else { return LakeType::parse(name).ok() };
    // An inlined list of JSON has no quotes, and one of intervals may not fit in Parquet.
    let element = LakeType::parse(element)
        .ok()
        .filter(|ty| !matches!(ty, LakeType::Json | LakeType::Interval))?
        .sql();
    Some(LakeType::Nested(SqlType { ty: element.ty.array()?, ..element }))
}

fn add_column(history: &mut TableHistory, row: ColumnRow, parts: &[String]) {
    let ColumnRow { column_id: id, column_name: name, life, .. } = row;
    if !(1..=COLUMN_ID_MAX).contains(&id.0) {
        return history.refusals.push((life, format!("a column with the id {id}")));
    }
    let lake = column_type(&row.column_type, parts).unwrap_or(LakeType::Unreadable);
    let sql = lake.sql();
    // A change of the column's type leaves the text of its default as it was.
    let fitted = |text: &String| {
        let value = sql.ty.parse(&from_ducklake(text, lake)?, &Neutral).ok()?;
        let value = if sql.typmod < 0 {
            value
        } else {
            sql.ty.apply_typmod(value, sql.typmod, false).ok()?
        };
        sql.ty.to_text(&value, &Neutral).ok()
    };
    let initial_default = row.initial_default.as_ref().and_then(fitted);
    if let Some(text) = row.initial_default.filter(|_| initial_default.is_none()) {
        history.refusals.push((life, format!("the default {text} of column \"{name}\"")));
    }
    let order = row.column_order.filter(|&order| order != id.0);
    let column = ColumnVersion {
        id,
        name,
        lake,
        sql,
        initial_default,
        is_nullable: row.nulls_allowed,
        order,
        parts: Vec::new(),
        enumeration: None,
    };
    history.columns.push((life, column));
}

fn stored(history: &mut TableHistory, row: &FileRow) -> StoredFile {
    let path = within(
        history.foreign_folder.as_deref().unwrap_or_default(),
        Some(&row.path),
        row.path_is_relative,
    );
    let refusals = [
        (row.encryption_key.as_ref().is_some_and(|key| !key.is_empty()), "encrypted files"),
        (row.format != "parquet", "files that are not Parquet"),
        (!is_absolute(&path), "a DATA_PATH that is not absolute"),
        (row.rows > u32::MAX.into(), "a file of over 4 billion rows"),
    ];
    history.refusals.extend(
        refusals.iter().filter(|&&(applies, _)| applies).map(|&(_, what)| (row.life, what.into())),
    );
    StoredFile {
        id: row.id,
        table: history.oid,
        life: row.life,
        after: Default::default(),
        path,
        rows: row.rows as u32,
        footer_bytes: 0,
        checksums: Arc::new(Checksums::unknown(row.file_size_bytes)),
    }
}
