//! Schemas, tables, their aliases and their columns.

use std::collections::BTreeMap;
use std::sync::Arc;

use tarn_catalog::{Attribute, MAIN_SCHEMA, Name, Privileges, Relation};
use tarn_mvcc::LockMode;
use tarn_sql::lake::Host;
use tarn_types::{Result, Value, bail, quote_identifier, quote_literal};

use super::arguments::open_table;
use super::folder::shared_path;
use crate::catalog::definition::{self, column_named, sql_type};
use crate::catalog::names;
use crate::catalog::pending::{self, Action};
use crate::lake::Lake;
use crate::parquet::lake_type::LakeType;
use crate::read::outside::FileUnion;

/// Reads an argument that names something new, as SQL would: in lower case, unless it is quoted.
fn identifier(host: &Host, argument: &Value) -> Result<String> {
    match host.parse_name(argument.as_str()?)? {
        Name { schema: None, name } => Ok(name),
        name => bail!(INVALID_NAME, "\"{name}\" must be a name without a schema"),
    }
}

pub fn add_schema(host: &Host, args: &[Value]) -> Result<()> {
    let host = host.command("metastore.add_schema()")?;
    let name = identifier(&host, &args[0])?;
    if !host.has_schema(&name)? {
        host.add_schema(&name)?;
    } else if names::is_listed(&host, &name)? || host.is_reserved_schema(&name)? {
        bail!(DUPLICATE_SCHEMA, "schema \"{name}\" already exists");
    }
    names::admit_schema(&host, &name)?;
    pending::request(&host.newest()?, Action::AddSchema(name))
}

pub fn remove_schema(host: &Host, args: &[Value]) -> Result<()> {
    host.define(&format!("DROP SCHEMA {}", quote_identifier(&identifier(host, &args[0])?)))
}

pub fn add_table(host: &Host, args: &[Value]) -> Result<()> {
    let name = host.parse_name(args[0].as_str()?)?;
    let name = Name { schema: name.schema.or(Some(MAIN_SCHEMA.into())), ..name };
    let (columns, types) = source_columns(host, args[2].as_str()?)?;
    let column = |attribute: &Attribute| {
        format!(
            "{} {}{}",
            quote_identifier(&attribute.name),
            sql_type(attribute),
            if attribute.not_null { " NOT NULL" } else { "" }
        )
    };
    host.define(&format!(
        "CREATE TABLE {}.{} ({}) USING lake WITH (storage = {}, partition_by = {})",
        quote_identifier(name.schema.as_deref().unwrap_or_default()),
        quote_identifier(&name.name),
        columns.iter().map(column).collect::<Vec<_>>().join(", "),
        quote_literal(args[1].as_str()?),
        quote_literal(args[3].as_str()?),
    ))?;
    let made = host.open_table(&name, LockMode::AccessExclusive)?;
    made.iter()
        .flat_map(|table| types.iter().map(move |declared| (table, declared)))
        .try_for_each(|(table, (&position, &ty))| declare(host, table, position, ty))
}

/// Returns the columns of a Parquet file or folder with their types in the lake, or else the
/// columns of a table.
fn source_columns(
    host: &Host,
    source: &str,
) -> Result<(Vec<Attribute>, BTreeMap<usize, LakeType>)> {
    let place = match source {
        _ if source.contains("://") || source.starts_with('/') => {
            Lake::of(host)?.folders.find(source)?
        }
        _ if source.contains('/') && !source.contains('"') => shared_path(host, source)?.0,
        _ => return Ok((host.columns_of(&host.parse_name(source)?)?, BTreeMap::new())),
    };
    let union = FileUnion::of_path(&Lake::of(host)?.reader.footers, host, &place)?;
    Ok((union.attributes(), union.lake_types().enumerate().collect()))
}

/// Records a column's type in the lake, unless its SQL type implies that type.
fn declare(host: &Host, table: &Relation, position: usize, ty: LakeType) -> Result<()> {
    if ty == LakeType::Unreadable {
        bail!(
            FEATURE_NOT_SUPPORTED,
            "column \"{}\" has a Parquet type that Tarn cannot hold",
            table.columns[position].name
        );
    }
    if ty.is_nested() || LakeType::of_sql(ty.sql(), "")? == ty {
        return Ok(());
    }
    host.edit_spec(table.oid, |spec| _ = spec.types.insert(position, ty.to_string()))
}

pub fn rename_table(host: &Host, args: &[Value]) -> Result<()> {
    let table = open_table(host, &args[0], LockMode::AccessExclusive)?;
    let Name { schema, name } = host.parse_name(args[1].as_str()?)?;
    if schema.is_some() && schema != Some(host.schema_of(&table)?) {
        bail!(
            INVALID_PARAMETER_VALUE,
            "the new name must be in the same schema; ALTER TABLE .. SET SCHEMA moves a table"
        );
    }
    alter(host, &table, format_args!("RENAME TO {}", quote_identifier(&name)))
}

pub fn remove_table(host: &Host, args: &[Value]) -> Result<()> {
    let table = open_table(host, &args[0], LockMode::AccessExclusive)?;
    drop_table(host, &table, args[1].as_bool()?, args[2].as_bool()?)
}

/// Drops a table. With `force` its aliases go too, and with `cascade` the views that are built on
/// any of them.
pub fn drop_table(host: &Host, table: &Relation, force: bool, cascade: bool) -> Result<()> {
    let behavior = if force && cascade { "CASCADE" } else { "RESTRICT" };
    for alias in host.aliases(table.oid)?.iter().filter(|_| force) {
        host.define(&format!("DROP VIEW {} {behavior}", host.quoted(alias)?))?;
    }
    host.define(&format!("DROP TABLE {} {behavior}", host.quoted(table)?))
}

/// AXE does not document its third argument, so it is accepted and has no effect.
pub fn create_view(host: &Host, args: &[Value]) -> Result<()> {
    let table = open_table(host, &args[0], LockMode::AccessShare)?;
    host.require(&table, Privileges::SELECT)?;
    let schema = (!args[1].as_str()?.is_empty()).then(|| identifier(host, &args[1])).transpose()?;
    host.create_alias(&table, schema.as_deref())
}

pub fn add_column(host: &Host, args: &[Value]) -> Result<()> {
    let table = open_table(host, &args[0], LockMode::AccessExclusive)?;
    let ty = LakeType::parse(args[2].as_str()?)?;
    alter(
        host,
        &table,
        format_args!("ADD COLUMN {} {}", quote_identifier(&identifier(host, &args[1])?), ty.sql()),
    )?;
    declare(host, &table, table.columns.len(), ty)
}

pub fn rename_column(host: &Host, args: &[Value]) -> Result<()> {
    let (table, _, column) = open_column(host, args)?;
    let name = identifier(host, &args[2])?;
    alter(host, &table, format_args!("RENAME COLUMN {column} TO {}", quote_identifier(&name)))
}

pub fn delete_column(host: &Host, args: &[Value]) -> Result<()> {
    let (table, _, column) = open_column(host, args)?;
    alter(host, &table, format_args!("DROP COLUMN {column}"))
}

pub fn change_column_type(host: &Host, args: &[Value]) -> Result<()> {
    let (table, position, column) = open_column(host, args)?;
    let old = definition::lake_type(&table, position)?;
    let new = LakeType::parse(args[2].as_str()?)?;
    if old == new {
        bail!(INVALID_PARAMETER_VALUE, "column {column} is already of type {new}");
    }
    let is_widening = old.widens_to(new);
    if !is_widening && !host.is_empty(&table)? {
        return Err(tarn_types::err!(
            FEATURE_NOT_SUPPORTED,
            "cannot change column {column} from {old} to {new}"
        )
        .with_detail(
            "Unless the table is empty, a type can only widen: intN, uintN, or float32 to float64.",
        ));
    }
    // An empty table has no values to convert.
    let using = if is_widening { "" } else { " USING NULL" };
    alter(host, &table, format_args!("ALTER COLUMN {column} TYPE {}{using}", new.sql()))?;
    declare(host, &table, position, new)
}

/// Locks the table, and returns it with the column's position and the column's name as SQL.
fn open_column(host: &Host, args: &[Value]) -> Result<(Arc<Relation>, usize, String)> {
    let table = open_table(host, &args[0], LockMode::AccessExclusive)?;
    let position = column_named(&table, args[1].as_str()?)?;
    let name = quote_identifier(&table.columns[position].name).into_owned();
    Ok((table, position, name))
}

fn alter(host: &Host, table: &Relation, action: std::fmt::Arguments) -> Result<()> {
    host.define(&format!("ALTER TABLE {} {action}", host.quoted(table)?))
}
