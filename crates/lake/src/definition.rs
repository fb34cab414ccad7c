//! Between a table's definition in SQL and its columns in the lake.

use futures::executor::block_on;
use tarn_sql::lake::{Attribute, Host, LakeSpec, Oid, Options, Origin, Table, Which};
use tarn_types::{Neutral, Result, bail, row};

use crate::catalog::{self, Catalog, ColumnId, Key, SnapshotId, TableHistory};
use crate::file::{Column, Place, WriteOptions};
use crate::folders::DEFAULT_STORAGE;
use crate::lake::Lake;
use crate::lake_type::{LakeType, SqlType};
use crate::manifest::{self, Manifest};
use crate::metastore;

pub fn specify(host: &Host, table: &Table, options: &Options) -> Result<LakeSpec> {
    let mut write_options = options.clone();
    let storage = write_options.remove("storage").unwrap_or(DEFAULT_STORAGE.1.into());
    let mut partition = Vec::new();
    let names = write_options.remove("partition_by").unwrap_or_default();
    for name in names.split(',').map(str::trim).filter(|_| !names.trim().is_empty()) {
        let position = column_named(table, name)?;
        if partition.contains(&position) {
            bail!(DUPLICATE_COLUMN, "column \"{name}\" appears twice among the partition columns");
        }
        partition.push(position);
    }
    WriteOptions::default().with(&write_options)?;
    let storage = metastore::use_storage(host, &storage)?.oid.0;
    Ok(LakeSpec { storage, partition, write_options, ..LakeSpec::default() })
}

/// Finds a column that is named in a text argument: as it is written, or else as SQL would read it.
pub fn column_named(table: &Table, name: &str) -> Result<usize> {
    let quoted = name.strip_prefix('"').and_then(|name| name.strip_suffix('"'));
    let as_sql = quoted.map_or_else(|| name.to_lowercase(), |name| name.replace("\"\"", "\""));
    table
        .find_column(name)
        .or_else(|| table.find_column(&as_sql))
        .ok_or_else(|| table.no_column(name))
}

pub fn validate(table: &Table) -> Result<()> {
    if file_columns(table)?.is_empty() {
        bail!(FEATURE_NOT_SUPPORTED, "lake table \"{}\" needs at least one column", table.name);
    }
    for &position in &manifest::spec(table)?.partition {
        let Attribute { name, dropped, ty, .. } = &table.columns[position];
        if *dropped {
            bail!(
                INVALID_TABLE_DEFINITION,
                "cannot drop column \"{name}\" because it partitions the table"
            );
        }
        if !ty.is_ordered() {
            bail!(INVALID_TABLE_DEFINITION, "cannot partition by column \"{name}\" of type {ty}");
        }
    }
    Ok(())
}

pub fn sql_type(column: &Attribute) -> SqlType {
    SqlType { ty: column.ty, typmod: column.typmod }
}

pub fn lake_type(table: &Table, position: usize) -> Result<LakeType> {
    let column = &table.columns[position];
    match manifest::spec(table)?.types.get(&position) {
        Some(declared) => LakeType::parse(declared),
        None => LakeType::of_sql(sql_type(column), &column.name),
    }
}

pub fn file_columns(table: &Table) -> Result<Vec<Column>> {
    let column = |(position, column): (usize, &Attribute)| {
        let (name, id) = (column.name.clone(), Some(ColumnId::at(position).0 as i32));
        Ok(Column { name, id, lake: lake_type(table, position)?, sql: sql_type(column) })
    };
    table.live_columns().map(column).collect()
}

pub fn can_widen(table: &Table, position: usize, new: &Attribute) -> Result<bool> {
    use tarn_types::Type;
    let Some(old) = table.columns.get(position).map(sql_type) else { return Ok(false) };
    let (new, from, to) =
        (sql_type(new), LakeType::of_sql(old, "")?, LakeType::of_sql(sql_type(new), &new.name)?);
    let is_unsigned = matches!(lake_type(table, position)?, LakeType::UInt(_));
    let is_longer = new.typmod < 0 || (new.ty == old.ty && (0..=new.typmod).contains(&old.typmod));
    let is_text = |sql: SqlType| [Type::TEXT, Type::VARCHAR].contains(&sql.ty);
    let is_exact = (is_text(old) && is_text(new)) || (old.ty == new.ty && old.ty != Type::BPCHAR);
    // A partition's value is kept as text, which would be another number as a wider float.
    let is_float_partition =
        old.ty == Type::FLOAT4 && manifest::spec(table)?.partition.contains(&position);
    Ok(old == new
        || (from.widens_to(to) && !is_float_partition)
        || (is_unsigned && new == LakeType::UInt(64).sql())
        || (from == to && is_exact && is_longer && old.ty != Type::INTERVAL))
}

/// The columns as the lake's catalog is to have them.
pub fn catalog_columns(table: &Table) -> Result<Vec<catalog::Column>> {
    let column = |(position, column): (usize, &Attribute)| {
        let missing = Some(column.missing_value()?).filter(|value| !value.is_null());
        Ok(catalog::Column {
            id: ColumnId::at(position),
            name: column.name.clone(),
            lake: lake_type(table, position)?,
            sql: sql_type(column),
            initial_default: missing
                .map(|value| column.ty.to_text(&value, &Neutral))
                .transpose()?,
            is_nullable: !column.not_null,
        })
    };
    table.live_columns().map(column).collect()
}

pub fn table_at(host: &Host, snapshot: SnapshotId, which: Which) -> Result<Option<Table>> {
    let catalog = Catalog::of(host);
    catalog.commit_of(snapshot)?;
    let (candidates, schemas) = match which {
        Which::Oid(oid) => (Vec::from_iter(catalog.get(Key::of(oid.0))?), Vec::new()),
        Which::Named { .. } => (catalog.all::<TableHistory>()?, catalog.schemas()?),
    };
    for history in candidates {
        let Some((_, found)) = history.names.iter().find(|(life, _)| life.includes(snapshot))
        else {
            continue;
        };
        if let Which::Named { schema, name } = which
            && (found.name != name
                || !schemas.iter().any(|it| it.id == found.schema && it.name == schema))
        {
            continue;
        }
        return as_of(&history, &found.name, snapshot).map(Some);
    }
    Ok(None)
}

fn as_of(history: &TableHistory, name: &str, snapshot: SnapshotId) -> Result<Table> {
    let mut columns = Vec::new();
    for (_, column) in history.columns.iter().filter(|(life, _)| life.includes(snapshot)) {
        let gap = Attribute { dropped: true, ..Attribute::new("", column.sql.ty, -1) };
        columns.resize(columns.len().max(column.id.position() + 1), gap);
        let attribute = &mut columns[column.id.position()];
        *attribute = Attribute::new(&column.name, column.sql.ty, column.sql.typmod);
        if let Some(text) = &column.initial_default {
            row::encode(&[column.sql.ty.parse(text, &Neutral)?], &mut attribute.missing);
        }
    }
    let spec = LakeSpec {
        storage: history.storage.0,
        origin: Origin::Snapshot(snapshot.0),
        ..LakeSpec::default()
    };
    Ok(Table::transient(history.oid, name, columns, spec))
}

/// Makes up the SQL definition of a foreign lake's table, unless that has been dropped.
pub fn of_foreign(history: &TableHistory, newest: SnapshotId) -> Result<Option<Table>> {
    let spec = LakeSpec { revision: history.revision, ..LakeSpec::default() };
    let table = history.name().map(|it| as_of(history, &it.name, newest)).transpose()?;
    Ok(table.map(|table| Table { lake: Some(spec), ..table }))
}

pub fn table_of_files(lake: &Lake, path: &str) -> Result<Table> {
    let columns = columns_of(lake, &lake.folders.find(path)?)?;
    let columns = columns.iter().map(|it| Attribute::new(&it.name, it.sql.ty, it.sql.typmod));
    let spec = LakeSpec { origin: Origin::Path(path.to_owned()), ..LakeSpec::default() };
    Ok(Table::transient(Oid(0), "read_parquet", columns.collect(), spec))
}

/// Those of a file, or of the first in a folder.
pub fn columns_of(lake: &Lake, place: &Place) -> Result<Vec<Column>> {
    let first = &Manifest::of_path(place)?.files[0];
    block_on(async { Ok(lake.footers.of(&first.open().await?).await?.columns.clone()) })
}
