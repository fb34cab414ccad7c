//! The names that a lake can have.
//!
//! DuckDB ignores the case of ASCII letters, so it cannot open a lake with *twins*: two names that
//! differ only in case. Only a *new* name is checked. A lake that has twins goes on working in
//! Tarn, and a rename repairs it.

use tarn_catalog::{MAIN_SCHEMA, Relation};
use tarn_sql::lake::Host;
use tarn_types::{Error, Result, SqlState, bail};

use super::pending::{Action, LakeRequest};
use super::store::Catalog;

/// DuckDB finds its own columns in a file by names with this prefix.
const RESERVED_PREFIX: &str = "_ducklake_internal_";

/// Checks the names that are new in a table's definition.
pub fn admit(host: &Host, old: Option<&Relation>, new: &Relation) -> Result<()> {
    for (position, column) in new.live_columns() {
        let name = &column.name;
        if old.and_then(|old| old.columns.get(position)).is_some_and(|old| old.name == *name) {
            continue;
        }
        if name.to_ascii_lowercase().starts_with(RESERVED_PREFIX) {
            bail!(RESERVED_NAME, "column name \"{name}\" is reserved by DuckLake");
        }
        if let Some((_, twin)) = new.live_columns().find(|(_, other)| are_twins(&other.name, name))
        {
            return Err(clash(SqlState::DUPLICATE_COLUMN, "column", name, &twin.name));
        }
    }
    let has_moved = old.is_none_or(|old| old.schema != new.schema);
    if has_moved {
        admit_schema(host, &host.schema_of(new)?)?;
    }
    if has_moved || old.is_some_and(|old| old.name != new.name) {
        admit_table(host, new)?;
    }
    Ok(())
}

pub fn admit_table(host: &Host, table: &Relation) -> Result<()> {
    let others = host.relations_named(table.schema, |name| are_twins(name, &table.name))?;
    match others.iter().find(|other| other.is_lake() && other.oid != table.oid) {
        Some(twin) => Err(clash(SqlState::DUPLICATE_TABLE, "table", &table.name, &twin.name)),
        None => Ok(()),
    }
}

/// Checks an SQL schema that is about to be one of the lake's.
pub fn admit_schema(host: &Host, name: &str) -> Result<()> {
    let mut twins = host.schema_names()?;
    twins.push(MAIN_SCHEMA.into());
    twins.retain(|other| are_twins(other, name));
    if twins.is_empty() || is_listed(host, name)? {
        return Ok(());
    }
    for twin in twins {
        if is_listed(host, &twin)? || has_tables(host, &twin)? {
            return Err(schema_clash(name, &twin));
        }
    }
    Ok(())
}

/// Checks the new name of a schema. The lake follows the rename only if the schema has lake tables.
pub fn admit_renamed_schema(host: &Host, name: &str) -> Result<()> {
    if has_tables(host, name)? { admit_schema(host, name) } else { Ok(()) }
}

/// Returns whether the lake's catalog has a schema, or this transaction has asked for it.
pub fn is_listed(host: &Host, name: &str) -> Result<bool> {
    let catalog = Catalog::of(&host.newest()?);
    let is_requested = |request: &LakeRequest| matches!(&request.action, Action::AddSchema(other) if other == name);
    Ok(catalog.schemas()?.iter().any(|schema| schema.life.end.is_none() && schema.name == name)
        || catalog.all()?.iter().any(is_requested))
}

fn has_tables(host: &Host, schema: &str) -> Result<bool> {
    let tables = host.lake_tables()?;
    let schemas: Vec<_> =
        tables.iter().map(|table| host.schema_of(table)).collect::<Result<_>>()?;
    Ok(schemas.iter().any(|name| name == schema))
}

pub fn are_twins(a: &str, b: &str) -> bool {
    a != b && a.eq_ignore_ascii_case(b)
}

pub fn schema_clash(name: &str, twin: &str) -> Error {
    clash(SqlState::DUPLICATE_SCHEMA, "schema", name, twin)
}

pub fn clash(code: SqlState, noun: &str, name: &str, twin: &str) -> Error {
    Error::new(code, format!("lake {noun} \"{name}\" differs only in case from \"{twin}\""))
        .with_detail("DuckDB could not tell them apart.")
}
