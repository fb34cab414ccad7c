//! Converting between a table's definition in SQL and its columns in the lake.

use std::collections::{BTreeMap, BTreeSet};

use tarn_batch::SqlType;
use tarn_catalog::{Attribute, LakeSpec, Origin, Relation, TableLookup};
use tarn_sql::lake::Host;
use tarn_types::{Result, Type, Value, bail, err, row};

use super::column_types::{self, FindType};
use super::identifiers;
use super::key::Key;
use super::records::{ColumnId, ColumnVersion, SnapshotId, TableHistory};
use super::store::Catalog;
use crate::parquet::lake_type::{LakeType, UNREADABLE};
use crate::parquet::layout::Layout;
use crate::parquet::schema::ParquetColumn;
use crate::parquet::write::require_writable;

pub fn spec(table: &Relation) -> Result<&LakeSpec> {
    table
        .lake
        .as_ref()
        .ok_or_else(|| err!(WRONG_OBJECT_TYPE, "\"{}\" is not a lake table", table.name))
}

/// Finds a column that is named in a text argument: as it is written, or else as SQL would read it.
pub fn column_named(table: &Relation, name: &str) -> Result<usize> {
    let quoted = name.strip_prefix('"').and_then(|name| name.strip_suffix('"'));
    let as_sql = quoted.map_or_else(|| name.to_lowercase(), |name| name.replace("\"\"", "\""));
    table
        .find_column(name)
        .or_else(|| table.find_column(&as_sql))
        .ok_or_else(|| table.no_column(name))
}

pub fn validate(table: &Relation) -> Result<()> {
    if file_columns(table)?.is_empty() {
        bail!(FEATURE_NOT_SUPPORTED, "lake table \"{}\" needs at least one column", table.name);
    }
    for (position, column) in table.live_columns() {
        column_types::validate(
            &Layout::of(&file_column(table, position)?)?,
            &column.missing_value()?,
        )?;
    }
    for &position in &spec(table)?.partition {
        let Attribute { name, dropped, ty, .. } = &table.columns[position];
        if *dropped {
            bail!(
                INVALID_TABLE_DEFINITION,
                "cannot drop column \"{name}\" because it partitions the table"
            );
        }
        if !ty.is_ordered() || lake_type(table, position)?.is_nested() {
            bail!(INVALID_TABLE_DEFINITION, "cannot partition by column \"{name}\" of type {ty}");
        }
    }
    Ok(())
}

pub fn sql_type(column: &Attribute) -> SqlType {
    SqlType { ty: column.ty, typmod: column.typmod }
}

pub fn lake_type(table: &Relation, position: usize) -> Result<LakeType> {
    let column = &table.columns[position];
    match spec(table)?.types.get(&position) {
        Some(declared) if declared == UNREADABLE => Ok(LakeType::Unreadable),
        Some(declared) => LakeType::parse(declared),
        None => LakeType::of_sql(sql_type(column), &column.name),
    }
}

pub fn file_columns(table: &Relation) -> Result<Vec<ParquetColumn>> {
    table.live_columns().map(|(position, _)| file_column(table, position)).collect()
}

fn file_column(table: &Relation, position: usize) -> Result<ParquetColumn> {
    let column = &table.columns[position];
    let name = column.name.clone();
    let id = spec(table)?.field_ids.get(&position).copied();
    let id = Some(id.unwrap_or(ColumnId::at(position).0) as i32);
    Ok(ParquetColumn { name, id, lake: lake_type(table, position)?, sql: sql_type(column) })
}

pub fn admit_default(table: &Relation, position: usize, value: Value) -> Result<()> {
    require_writable(&file_column(table, position)?, &[value])
}

/// Returns the columns whose initial defaults no file can hold. The first release let such defaults
/// in. A row keeps such a value by going into a file that lacks the column.
pub fn omissible_columns(table: &Relation) -> Result<Vec<usize>> {
    let mut positions = Vec::new();
    for (position, column) in table.live_columns().filter(|(_, column)| !column.missing.is_empty())
    {
        // JSON that Tarn now refuses as input can still be written to a file.
        if column.ty != Type::JSON
            && admit_default(table, position, column.missing_value()?).is_err()
        {
            positions.push(position);
        }
    }
    Ok(positions)
}

pub fn can_widen(table: &Relation, position: usize, new: &Attribute) -> Result<bool> {
    let Some(old) = table.columns.get(position).map(sql_type) else { return Ok(false) };
    let from = LakeType::of_sql(old, "")?;
    let to = LakeType::of_sql(sql_type(new), &new.name)?;
    let new = sql_type(new);
    let is_unsigned = matches!(lake_type(table, position)?, LakeType::UInt(_));
    let is_longer = new.typmod < 0 || (new.ty == old.ty && (0..=new.typmod).contains(&old.typmod));
    let is_text = |sql: SqlType| [Type::TEXT, Type::VARCHAR].contains(&sql.ty);
    let is_exact = (is_text(old) && is_text(new)) || (old.ty == new.ty && old.ty != Type::BPCHAR);
    // A partition's value is kept as text, and that text would be another number as a wider float.
    let is_float_partition = old.ty == Type::FLOAT4 && spec(table)?.partition.contains(&position);
    Ok(old == new
        || (from.widens_to(to) && !is_float_partition)
        || (is_unsigned && new == LakeType::UInt(64).sql())
        || (from == to && is_exact && is_longer && old.ty != Type::INTERVAL))
}

/// Returns the columns as the lake's catalog records them.
pub fn catalog_columns(table: &Relation) -> Result<Vec<ColumnVersion>> {
    let column = |(position, column): (usize, &Attribute)| {
        let layout = Layout::of(&file_column(table, position)?)?;
        let version = column_types::version(&layout, &column.missing_value()?)?;
        Ok(ColumnVersion { is_nullable: !column.not_null, ..version })
    };
    table.live_columns().map(column).collect()
}

pub fn table_at(host: &Host, snapshot: SnapshotId, which: TableLookup) -> Result<Option<Relation>> {
    let catalog = Catalog::of(host);
    catalog.commit_of(snapshot)?;
    let (candidates, schemas) = match which {
        TableLookup::Oid(oid) => (Vec::from_iter(catalog.get(Key::of(oid.0))?), Vec::new()),
        TableLookup::Named { .. } => (catalog.all::<TableHistory>()?, catalog.schemas()?),
    };
    for history in candidates {
        let Some((_, found)) = history.names.iter().find(|(life, _)| life.includes(snapshot))
        else {
            continue;
        };
        if let TableLookup::Named { schema, name } = which
            && (found.name != name
                || !schemas.iter().any(|known| known.id == found.schema && known.name == schema))
        {
            continue;
        }
        return as_of(&history, &found.name, snapshot, &|oid| host.type_with(oid)).map(Some);
    }
    Ok(None)
}

pub fn as_of(
    history: &TableHistory,
    name: &str,
    snapshot: SnapshotId,
    find: FindType,
) -> Result<Relation> {
    let live = history.columns_at(snapshot);
    // The columns, in their order, take the positions that their ids would give them. So most keep
    // their own position.
    let positions = BTreeSet::from_iter(live.iter().map(|column| column.id.position()));
    let names = Vec::from_iter(live.iter().map(|column| &*column.name));
    let names = match history.foreign_folder {
        Some(_) => identifiers::of_names(&names),
        None => names.into_iter().map(String::from).collect(),
    };
    let mut columns = Vec::new();
    let mut field_ids = BTreeMap::new();
    let mut types = BTreeMap::new();
    for ((column, position), name) in live.into_iter().zip(positions).zip(names) {
        if position != column.id.position() {
            field_ids.insert(position, column.id.0);
        }
        if column.lake == LakeType::Unreadable {
            types.insert(position, UNREADABLE.into());
        }
        let gap = Attribute { dropped: true, ..Attribute::new("", column.sql.ty, -1) };
        columns.resize(position + 1, gap);
        let attribute = &mut columns[position];
        let sql = column_types::past_type(column, find)?;
        *attribute = Attribute::new(&name, sql.ty, sql.typmod);
        if let Some(value) = column_types::past_default(column, sql.ty)? {
            row::encode(&[value], &mut attribute.missing);
        }
    }
    let spec = LakeSpec {
        storage: history.storage.0,
        origin: Origin::Snapshot(snapshot.0),
        field_ids,
        types,
        ..LakeSpec::default()
    };
    Ok(Relation::transient(history.oid, name, columns, spec))
}

/// Returns a table with the columns that it has in a snapshot, for flushing its inline rows.
pub fn for_writing_at(
    table: &Relation,
    history: &TableHistory,
    snapshot: SnapshotId,
) -> Result<Relation> {
    let types = history.columns_at(snapshot).into_iter();
    let types = types.map(|column| (column.id.position(), column.lake.to_string())).collect();
    let lake = Some(LakeSpec { types, ..spec(table)?.clone() });
    Ok(Relation { lake, ..as_of(history, &table.name, snapshot, &|_| Ok(None))? })
}

/// Derives the SQL definition of a foreign lake's table. Returns `None` if the table has been
/// dropped.
pub fn of_foreign(history: &TableHistory, newest: SnapshotId) -> Result<Option<Relation>> {
    let Some(name) = history.name() else { return Ok(None) };
    let mut table = as_of(history, &name.name, newest, &|_| Ok(None))?;
    for spec in table.lake.iter_mut() {
        spec.origin = Origin::Current;
        spec.revision = history.revision;
    }
    Ok(Some(table))
}
