//! The catalog as the tables of DuckLake 1.0, in the schema `ducklake`.
//!
//! The order of the columns is DuckLake's, since its clients go by position.

use super::inlined::listed as inlined_tables;
use std::collections::BTreeSet;

use tarn_types::Value::Null;
use tarn_types::{Error, Result, Type};

use super::listing::*;
use crate::catalog::literal::{self, to_ducklake};
use crate::catalog::records::{ColumnId, ColumnVersion, DeleteFile, Lifespan};
use crate::catalog::writable;
use crate::lake::Lake;
use crate::parquet::bounds::ColumnStats;
use crate::parquet::lake_type::LakeType;
use crate::storage::location::Location;

catalog_tables! {
    TABLES in "ducklake", "ducklake_";

    metadata for (key, value) in metadata {
        key: VARCHAR = key,
        value: VARCHAR = value,
        scope: VARCHAR = Null,
        scope_id: INT8 = Null,
    }

    snapshot for snapshot in snapshots {
        snapshot_id: INT8 = snapshot.id,
        snapshot_time: TIMESTAMPTZ = snapshot.time,
        schema_version: INT8 = number(snapshot.schema_version),
        next_catalog_id: INT8 = snapshot.next_catalog_id,
        next_file_id: INT8 = snapshot.next_file_id,
    }

    snapshot_changes for change in snapshot_changes {
        snapshot_id: INT8 = change.id,
        changes_made: VARCHAR = change.changes,
        author: VARCHAR = Null,
        commit_message: VARCHAR = Null,
        commit_extra_info: VARCHAR = Null,
    }

    schema for schema in schemas {
        schema_id: INT8 = schema.id,
        schema_uuid: UUID = uuid(schema.uuid),
        begin_snapshot: INT8 = schema.life.begin,
        end_snapshot: INT8 = schema.life.end,
        schema_name: VARCHAR = schema.name,
        path: VARCHAR = "",
        path_is_relative: BOOL = true,
    }

    schema_versions for (table, (begin, version)) in schema_versions {
        begin_snapshot: INT8 = begin,
        schema_version: INT8 = number(version),
        table_id: INT8 = table.id,
    }

    table for (table, (life, name)) in names {
        table_id: INT8 = table.id,
        table_uuid: UUID = uuid(table.history.uuid),
        begin_snapshot: INT8 = life.begin,
        end_snapshot: INT8 = life.end,
        schema_id: INT8 = name.schema,
        table_name: VARCHAR = name.name,
        path: VARCHAR = table.path.as_str(),
        path_is_relative: BOOL = false,
    }

    view for () in nothing {
        view_id: INT8 = Null,
        view_uuid: UUID = Null,
        begin_snapshot: INT8 = Null,
        end_snapshot: INT8 = Null,
        schema_id: INT8 = Null,
        view_name: VARCHAR = Null,
        dialect: VARCHAR = Null,
        sql: VARCHAR = Null,
        column_aliases: VARCHAR = Null,
    }

    column for (table, (life, column, parent)) in columns_and_parts {
        column_id: INT8 = column.id,
        begin_snapshot: INT8 = life.begin,
        end_snapshot: INT8 = life.end,
        table_id: INT8 = table.id,
        column_order: INT8 = number(column.order()),
        column_name: VARCHAR = column.name.as_str(),
        column_type: VARCHAR = shown_type(&column).to_string(),
        initial_default: VARCHAR = shown_default(&column),
        default_value: VARCHAR = Null,
        nulls_allowed: BOOL = column.is_nullable,
        parent_column: INT8 = parent,
        default_value_type: VARCHAR = "literal",
        default_value_dialect: VARCHAR = Null,
    }

    data_file for (table, file) in data_files {
        data_file_id: INT8 = file.stored.id,
        table_id: INT8 = table.id,
        begin_snapshot: INT8 = file.stored.life.begin,
        end_snapshot: INT8 = file.stored.life.end,
        file_order: INT8 = Null,
        path: VARCHAR = file.stored.path,
        path_is_relative: BOOL = true,
        file_format: VARCHAR = "parquet",
        record_count: INT8 = file.stored.rows,
        file_size_bytes: INT8 = number(file.stored.checksums.bytes),
        footer_size: INT8 = file.stored.footer_bytes,
        row_id_start: INT8 = number(file.row_id_start),
        partition_id: INT8 = table.history.partition.as_ref().map(|partition| partition.0),
        encryption_key: VARCHAR = Null,
        mapping_id: INT8 = file.mapping.map(|_| file.stored.id),
        partial_max: INT8 = file.lineage.map(|lineage| lineage.last),
    }

    delete_file for (table, file) in current_delete_files {
        delete_file_id: INT8 = file.stored.id,
        table_id: INT8 = table.id,
        begin_snapshot: INT8 = file.life().begin,
        end_snapshot: INT8 = file.stored.life.end,
        data_file_id: INT8 = file.data_file,
        path: VARCHAR = file.stored.path,
        path_is_relative: BOOL = true,
        format: VARCHAR = "parquet",
        delete_count: INT8 = file.stored.rows,
        file_size_bytes: INT8 = number(file.stored.checksums.bytes),
        footer_size: INT8 = file.stored.footer_bytes,
        encryption_key: VARCHAR = Null,
        partial_max: INT8 = file.since.map(|_| file.stored.life.begin),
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

    table_column_stats for (table, (column, stats)) in safe_column_stats {
        table_id: INT8 = table.id,
        column_id: INT8 = column,
        contains_null: BOOL = stats.nulls > 0,
        contains_nan: BOOL = stats.has_nan,
        min_value: VARCHAR = stats.min,
        max_value: VARCHAR = stats.max,
        extra_stats: VARCHAR = Null,
    }

    file_column_stats for (table, (file, (column, stats))) in safe_file_stats {
        data_file_id: INT8 = file,
        table_id: INT8 = table.id,
        column_id: INT8 = column,
        column_size_bytes: INT8 = number(stats.bytes),
        value_count: INT8 = number(stats.values),
        null_count: INT8 = number(stats.nulls),
        min_value: VARCHAR = stats.min,
        max_value: VARCHAR = stats.max,
        contains_nan: BOOL = stats.has_nan,
        extra_stats: VARCHAR = Null,
    }

    file_variant_stats for () in nothing {
        data_file_id: INT8 = Null,
        table_id: INT8 = Null,
        column_id: INT8 = Null,
        variant_path: VARCHAR = Null,
        shredded_type: VARCHAR = Null,
        column_size_bytes: INT8 = Null,
        value_count: INT8 = Null,
        null_count: INT8 = Null,
        min_value: VARCHAR = Null,
        max_value: VARCHAR = Null,
        contains_nan: BOOL = Null,
        extra_stats: VARCHAR = Null,
    }

    partition_info for (table, id) in partitionings {
        partition_id: INT8 = id,
        table_id: INT8 = table.id,
        begin_snapshot: INT8 = table.history.life.begin,
        end_snapshot: INT8 = table.history.life.end,
    }

    partition_column for (table, (id, index, column)) in partition_columns {
        partition_id: INT8 = id,
        table_id: INT8 = table.id,
        partition_key_index: INT8 = number(index),
        column_id: INT8 = column,
        transform: VARCHAR = "identity",
    }

    file_partition_value for (table, (file, (index, value))) in partition_values {
        data_file_id: INT8 = file,
        table_id: INT8 = table.id,
        partition_key_index: INT8 = number(index),
        partition_value: VARCHAR = value.map(|text| partition_value(&table, index, text)),
    }

    column_mapping for (table, (file, ())) in mappings {
        mapping_id: INT8 = file,
        table_id: INT8 = table.id,
        type: VARCHAR = "map_by_name",
    }

    name_mapping for (_, (file, (index, (name, column)))) in mapped_columns {
        mapping_id: INT8 = file,
        column_id: INT8 = number(index),
        source_name: VARCHAR = name,
        target_field_id: INT8 = column,
        parent_column: INT8 = Null,
        is_partition: BOOL = false,
    }

    inlined_data_tables for (table, (version, inlined)) in inlined_tables {
        table_id: INT8 = table.id,
        table_name: VARCHAR = inlined.name,
        schema_version: INT8 = number(version),
    }

    tag for () in nothing {
        object_id: INT8 = Null,
        begin_snapshot: INT8 = Null,
        end_snapshot: INT8 = Null,
        key: VARCHAR = Null,
        value: VARCHAR = Null,
    }

    column_tag for () in nothing {
        table_id: INT8 = Null,
        column_id: INT8 = Null,
        begin_snapshot: INT8 = Null,
        end_snapshot: INT8 = Null,
        key: VARCHAR = Null,
        value: VARCHAR = Null,
    }

    sort_info for () in nothing {
        sort_id: INT8 = Null,
        table_id: INT8 = Null,
        begin_snapshot: INT8 = Null,
        end_snapshot: INT8 = Null,
    }

    sort_expression for () in nothing {
        sort_id: INT8 = Null,
        table_id: INT8 = Null,
        sort_key_index: INT8 = Null,
        expression: VARCHAR = Null,
        dialect: VARCHAR = Null,
        sort_direction: VARCHAR = Null,
        null_order: VARCHAR = Null,
    }

    macro for () in nothing {
        schema_id: INT8 = Null,
        macro_id: INT8 = Null,
        macro_name: VARCHAR = Null,
        begin_snapshot: INT8 = Null,
        end_snapshot: INT8 = Null,
    }

    macro_impl for () in nothing {
        macro_id: INT8 = Null,
        impl_id: INT8 = Null,
        dialect: VARCHAR = Null,
        sql: VARCHAR = Null,
        type: VARCHAR = Null,
    }

    macro_parameters for () in nothing {
        macro_id: INT8 = Null,
        impl_id: INT8 = Null,
        column_id: INT8 = Null,
        parameter_name: VARCHAR = Null,
        parameter_type: VARCHAR = Null,
        default_value: VARCHAR = Null,
        default_value_type: VARCHAR = Null,
    }
}

/// Lists the columns and all their parts, each with the id of its parent.
fn columns_and_parts(host: &Listing) -> Result<Of<(Lifespan, ColumnVersion, Option<ColumnId>)>> {
    let mut all = Vec::from_iter(
        columns(host)?.into_iter().map(|(table, (life, column))| (table, (life, column, None))),
    );
    let mut next = 0;
    while let Some((table, (life, column, _))) = all.get_mut(next) {
        let (table, life, parent) = (table.clone(), *life, Some(column.id));
        let parts = std::mem::take(&mut column.parts);
        all.extend(parts.into_iter().map(|part| (table.clone(), (life, part, parent))));
        next += 1;
    }
    Ok(all)
}

fn shown_type(column: &ColumnVersion) -> LakeType {
    literal::shown_type(column.lake, column.initial_default.as_deref())
}

fn shown_default(column: &ColumnVersion) -> Option<String> {
    column.initial_default.clone().map(|text| to_ducklake(text, shown_type(column)))
}

fn current_delete_files(host: &Listing) -> Result<Of<DeleteFile>> {
    Ok(delete_files(host)?.into_iter().filter(|(_, file)| !file.is_superseded).collect())
}

fn safe_column_stats(host: &Listing) -> Result<Of<(ColumnId, ColumnStats)>> {
    let mut all = column_stats(host)?;
    // DuckDB answers min() and max() from the bounds, which stay wide when a file ends.
    let shrunk =
        table_stats(host)?.into_iter().filter(|(_, stats)| stats.rows != stats.next_row_id);
    let shrunk: BTreeSet<_> = shrunk.map(|(table, _)| table.id).collect();
    for (table, (column, stats)) in &mut all {
        let definition = table.history.column(*column);
        // The bounds of nanoseconds have been moved outwards, so they may be the value of no row.
        let is_inexact = definition.is_some_and(|column| column.lake == LakeType::Timestamp(9));
        // DuckDB reads the bounds in today's type, and then fails at a version that had another.
        if table.history.has_changed_type(*column)
            || shrunk.contains(&table.id)
            || is_inexact
            || !are_safe(stats, definition)
        {
            (stats.min, stats.max) = (None, None);
        }
    }
    Ok(all)
}

fn safe_file_stats(host: &Listing) -> Result<OfFile<(ColumnId, ColumnStats)>> {
    let mut all = file_stats(host)?;
    for (table, (_, (column, stats))) in &mut all {
        if !are_safe(stats, table.history.column(*column)) {
            (stats.min, stats.max) = (None, None);
        }
    }
    Ok(all)
}

/// Returns whether DuckDB would take a column's bounds as they are meant.
fn are_safe(stats: &ColumnStats, column: Option<&ColumnVersion>) -> bool {
    // DuckDB takes a missing bound to mean that there are no values at all.
    let Some((min, max)) = stats.min.as_deref().zip(stats.max.as_deref()) else { return false };
    column.is_none_or(|column| match column.lake {
        lake if lake != shown_type(column) => false,
        // An enum's bounds are sort keys, and DuckDB sees its labels.
        _ if column.enumeration.is_some() => false,
        LakeType::Numeric => !min.ends_with("Infinity") && !max.ends_with("Infinity"),
        // A bound that has been moved outwards may have left the type's range.
        LakeType::Timestamp(9) => !min.starts_with("1677") && !max.starts_with("2262"),
        // DuckDB compares the padding too.
        _ => column.sql.ty != Type::BPCHAR,
    })
}

fn partition_value(table: &ShownTable, index: usize, text: String) -> String {
    let id = table.history.partition.as_ref().and_then(|(_, columns)| columns.get(index));
    match id.and_then(|&id| table.history.column(id)) {
        Some(column) => to_ducklake(text, column.lake),
        None => text,
    }
}

fn metadata(host: &Listing) -> Result<[(&'static str, String); 5]> {
    // A client reads this table first. In a foreign lake it would go on to miss the inlined rows.
    if writable::is_foreign(host)? {
        return Err(Error::unsupported("serving the catalog of a lake that Tarn did not make")
            .with_hint("Attach the catalog server itself."));
    }
    let folder = Lake::of(host)?.folders.place(&Location::inside(host.database()))?;
    Ok([
        ("version", "1.0".into()),
        ("created_by", format!("Tarn {}", env!("CARGO_PKG_VERSION"))),
        ("data_path", format!("{folder}/")),
        ("encrypted", "false".into()),
        ("data_inlining_row_limit", "0".into()),
    ])
}
