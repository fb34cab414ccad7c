//! The catalog as the views that Postgres Pro AXE has, in the schema `axe_catalog`.

use tarn_types::Value::Null;
use tarn_types::{Neutral, Result, Type, Value};

use super::listing::*;
use crate::catalog::intent::Intent;
use crate::catalog::records::{ColumnId, Registered, SharedFolder, Storage};
use crate::catalog::store::Catalog;
use crate::lake::Lake;
use crate::storage::location::is_absolute;

const FILE_SYSTEM: i64 = 0;
const S3: i64 = 1;
/// More columns than a table can ever have.
const COLUMNS_PER_TABLE: u64 = 10_000;

catalog_tables! {
    VIEWS in "axe_catalog", "pga_";

    snapshot for snapshot in snapshots {
        snapshot_id: INT8 = snapshot.id,
        snapshot_time: TIMESTAMP = snapshot.time,
        schema_version: INT8 = number(snapshot.schema_version),
        next_catalog_id: INT8 = snapshot.next_catalog_id,
        next_file_id: INT8 = snapshot.next_file_id,
        is_visible: BOOL = true,
    }

    snapshot_changes for change in snapshot_changes {
        snapshot_id: INT8 = change.id,
        changes_made: VARCHAR = change.changes,
    }

    schema for schema in schemas {
        schema_id: INT8 = schema.id,
        schema_uuid: UUID = uuid(schema.uuid),
        begin_snapshot: INT8 = schema.life.begin,
        end_snapshot: INT8 = schema.life.end,
        schema_name: VARCHAR = schema.name,
        proxy_table_id: INT8 = Null,
    }

    table for (table, (life, name)) in names {
        table_id: INT8 = table.id,
        table_uuid: UUID = uuid(table.history.uuid),
        begin_snapshot: INT8 = life.begin,
        end_snapshot: INT8 = life.end,
        schema_id: INT8 = name.schema,
        table_name: VARCHAR = name.name,
        path: VARCHAR = table.path.as_str(),
        storage_id: INT8 = table.history.storage,
    }

    storage for storage in storages {
        storage_id: INT8 = storage.oid,
        begin_snapshot: INT8 = storage.begin,
        end_snapshot: INT8 = storage.end,
        storage_name: VARCHAR = storage.name,
        uri: VARCHAR = storage.entry.uri,
        tmp_uri: VARCHAR = storage.entry.tmp_uri,
        storage_type: INT8 = if storage.entry.root.starts_with("s3://") { S3 } else { FILE_SYSTEM },
        min_space: INT8 = number(storage.entry.free_bytes_min),
    }

    uri for storage in storages {
        uri: VARCHAR = storage.entry.uri,
        path: VARCHAR = storage.entry.root,
        storage_id: INT8 = storage.oid,
    }

    folder for folder in folders {
        folder_id: INT8 = folder.oid,
        begin_snapshot: INT8 = folder.begin,
        end_snapshot: INT8 = folder.end,
        path: VARCHAR = folder.entry.path,
        folder_name: VARCHAR = folder.name,
        storage_id: INT8 = folder.entry.storage,
        proxy_table_id: INT8 = Null,
    }

    column for (table, (life, column)) in columns {
        column_id: INT8 = column_id(&table, column.id),
        begin_snapshot: INT8 = life.begin,
        end_snapshot: INT8 = life.end,
        table_id: INT8 = table.id,
        column_order: INT8 = column.id,
        column_name: VARCHAR = column.name,
        column_type: VARCHAR = column.lake.to_string(),
        initial_default: VARCHAR = column.initial_default,
        default_value: VARCHAR = Null,
        nulls_allowed: BOOL = column.is_nullable,
        is_uniq: BOOL = false,
    }

    data_file for (table, file) in data_files {
        data_file_id: INT8 = file.stored.id,
        begin_snapshot: INT8 = file.stored.life.begin,
        end_snapshot: INT8 = file.stored.life.end,
        table_id: INT8 = table.id,
        file_order: INT8 = file.stored.id,
        path: VARCHAR = file.stored.path.as_str(),
        path_is_relative: BOOL = !is_absolute(&file.stored.path),
        file_format: VARCHAR = "parquet",
        record_count: INT8 = file.stored.rows,
        file_size_bytes: INT8 = number(file.stored.checksums.bytes),
        row_id_start: INT8 = number(file.row_id_start),
        checksum_crc32: INT8 = file.stored.checksums.are_known().then(|| file.stored.checksums.whole()),
    }

    files_scheduled_for_deletion for (file, path) in scheduled {
        data_file_id: INT8 = file.id,
        path: VARCHAR = path,
        path_is_relative: BOOL = false,
        schedule_start: TIMESTAMPTZ = file.time,
    }

    table_stats for (table, stats) in table_stats {
        table_id: INT8 = table.id,
        record_count: INT8 = number(stats.rows),
        next_row_id: INT8 = number(stats.next_row_id),
        file_size_bytes: INT8 = number(stats.bytes),
    }

    table_column_stats for (table, (column, stats)) in column_stats {
        column_id: INT8 = column_id(&table, column),
        contains_null: BOOL = stats.nulls > 0,
        contains_nan: BOOL = stats.has_nan,
        min_value: VARCHAR = stats.min,
        max_value: VARCHAR = stats.max,
    }

    file_column_statistics for (table, (file, (column, stats))) in file_stats {
        data_file_id: INT8 = file,
        column_id: INT8 = column_id(&table, column),
        column_size: INT8 = number(stats.bytes),
        value_count: INT8 = number(stats.values),
        null_count: INT8 = number(stats.nulls),
        min_value: VARCHAR = stats.min,
        max_value: VARCHAR = stats.max,
    }

    partition_info for (table, id) in partitionings {
        partition_id: INT8 = id,
        begin_snapshot: INT8 = table.history.life.begin,
        end_snapshot: INT8 = table.history.life.end,
        table_id: INT8 = table.id,
    }

    partition_column for (table, (id, index, column)) in partition_columns {
        partition_id: INT8 = id,
        column_id: INT8 = column_id(&table, column),
        table_id: INT8 = table.id,
        partition_key_index: INT8 = number(index),
    }

    partition_value for (table, (file, (index, value))) in partition_values {
        data_file_id: INT8 = file,
        table_id: INT8 = table.id,
        partition_key_index: INT8 = number(index),
        partition_value: VARCHAR = value,
    }

    transaction_log for (intent, attributes) in intents {
        lsn: INT8 = number(intent.id.0),
        txid: INT8 = number(intent.xid.0),
        op_id: INT4 = intent.command,
        kind: VARCHAR = intent.kind,
        attr: JSONB = attributes,
    }

    proxy_table for () in nothing {
        proxy_table_id: INT8 = Null,
        proxy_table_name: VARCHAR = Null,
    }
}

/// Returns an id that is unique in the lake. AXE's queries join on it alone, while DuckLake's ids
/// start again in each table.
fn column_id(table: &ShownTable, column: ColumnId) -> Value {
    number(table.id.0 * COLUMNS_PER_TABLE + column.0)
}

fn storages(host: &Listing) -> Result<Vec<Registered<Storage>>> {
    for_administrators(host, || {
        Lake::of(host)?.folders.storages(&Catalog::of(host), host.database())
    })
}

fn folders(host: &Listing) -> Result<Vec<Registered<SharedFolder>>> {
    for_administrators(host, || Catalog::of(host).all())
}

/// Lists the intents that are open now, whatever the reader's snapshot.
fn intents(host: &Listing) -> Result<Vec<(Intent, Value)>> {
    let lake = Lake::of(host)?;
    let all = for_administrators(host, || lake.writer.intents.list(&host.engine().view()))?
        .into_iter()
        .map(|(intent, _)| intent);
    let described = all.filter(|intent| intent.database == host.database().oid).map(|intent| {
        let attributes =
            serde_json::json!({ "path": lake.folders.place(&intent.location)?.to_string() });
        Ok((intent, Type::JSONB.parse(&attributes.to_string(), &Neutral)?))
    });
    described.collect()
}
