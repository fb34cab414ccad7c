//! Inline rows as DuckLake's tables of inlined data.
//!
//! A client remembers which of these tables there are until the schema version moves. So a table's
//! last version always has one, rows or not, and the names of its earlier versions stay valid.

use crate::catalog::key::Key;
use std::rc::Rc;

use tarn_catalog::{Oid, SHARED_OIDS};
use tarn_sql::lake::{Host, INLINED_PREFIX, InlinedTable};
use tarn_types::{Neutral, Result, Type, Value};

use super::listing::{self, Listing, Of, ShownTable, number};
use crate::catalog::definition;
use crate::catalog::inline::{self, InlineRow, OWN_COLUMNS};
use crate::catalog::literal::{shown_type, to_ducklake};
use crate::catalog::records::{CatalogId, ColumnVersion, SnapshotId, TableHistory};
use crate::catalog::store::Catalog;

/// Other types are shown as DuckDB's text, which it casts. Its reader of PostgreSQL would round or
/// refuse some of their values.
const OWN_TYPES: [Type; 6] =
    [Type::BOOL, Type::INT2, Type::INT4, Type::INT8, Type::UUID, Type::BYTEA];

/// Returns the last version of each table that may have inline rows, with the table that shows them.
pub fn listed(host: &Listing) -> Result<Of<(u64, InlinedTable)>> {
    listing::of_each(host, last_version)
}

pub fn all(host: &Host, of: Option<Oid>) -> Result<Vec<InlinedTable>> {
    Ok(match of {
        Some(of) => {
            Vec::from_iter(shown(host, of)?.and_then(|table| Some(last_version(&table.history)?.1)))
        }
        None => listed(&Listing::of(host))?.into_iter().map(|(_, (_, table))| table).collect(),
    })
}

pub fn named(host: &Host, name: &str) -> Result<Option<InlinedTable>> {
    let id =
        name.strip_prefix(INLINED_PREFIX).and_then(|rest| rest.split_once('_')?.0.parse().ok());
    let Some(id) = id.map(CatalogId) else { return Ok(None) };
    let history =
        Catalog::of(host).all::<TableHistory>()?.into_iter().find(|history| history.id == id);
    let table = history.map_or(Ok(None), |history| shown(host, history.oid))?;
    Ok(table.and_then(|table| Some(version_named(&table.history, name)?.1)))
}

/// A role gets the rows of the tables that it can read, and the ended ones only if it may read the past.
pub fn rows(host: &Host, inlined: &InlinedTable) -> Result<Vec<Vec<Value>>> {
    let Some(table) = shown(host, inlined.of)? else { return Ok(Vec::new()) };
    let history = &table.history;
    let last = history.versions.last().map(|version| history.columns_at(version.0));
    let version = version_named(history, &inlined.name).filter(|version| version.1 == *inlined);
    // A change of columns has flushed the rows that the earlier ones had.
    let Some((begin, _)) = version.filter(|version| Some(history.columns_at(version.0)) == last)
    else {
        return Ok(Vec::new());
    };
    let columns = history.columns_at(begin);
    let relation = definition::as_of(history, "", begin, &|_| Ok(None))?;
    let mut values = vec![Value::Null; relation.columns.len()];
    let mut rows = Vec::new();
    for row in Catalog::of(host).inline_rows(history.oid) {
        let InlineRow { id, life, values: stored, .. } = row?;
        if table.shows(life) {
            inline::decode(&relation, &stored, &mut values)?;
            let own = [number(id), life.begin.into(), life.end.into()].map(Ok);
            let theirs = columns.iter().map(|column| show(column, &values[column.id.position()]));
            rows.push(own.into_iter().chain(theirs).collect::<Result<_>>()?);
        }
    }
    Ok(rows)
}

fn shown(host: &Host, table: Oid) -> Result<Option<Rc<ShownTable>>> {
    let history = Catalog::of(host).get(Key::of(table.0))?;
    history.map_or(Ok(None), |history| listing::table(&Listing::of(host), history))
}

fn last_version(history: &TableHistory) -> Option<(u64, InlinedTable)> {
    let &(begin, version) = history.versions.last().filter(|_| !history.has_stale_version())?;
    Some((version, describe(history, begin, version)?))
}

fn version_named(history: &TableHistory, name: &str) -> Option<(SnapshotId, InlinedTable)> {
    let described =
        |&(begin, version): &(SnapshotId, u64)| Some((begin, describe(history, begin, version)?));
    history.versions.iter().rev().filter_map(described).find(|(_, table)| table.name == name)
}

fn describe(history: &TableHistory, begin: SnapshotId, version: u64) -> Option<InlinedTable> {
    let columns = history.columns_at(begin);
    let is_admitted = |column: &&ColumnVersion| {
        inline::admits_column(&column.name, column.sql.ty, column.sql.typmod)
            && shown_type(column.lake, column.initial_default.as_deref()) == column.lake
    };
    if SHARED_OIDS.contains(&history.oid.0) || !columns.iter().all(is_admitted) {
        return None;
    }
    let own = OWN_COLUMNS.map(|name| (name.to_owned(), Type::INT8));
    let theirs = columns.iter().map(|column| {
        let ty = Some(column.sql.ty).filter(|ty| OWN_TYPES.contains(ty));
        (column.name.clone(), ty.unwrap_or(Type::VARCHAR))
    });
    let name = format!("{INLINED_PREFIX}{}_{version}", history.id);
    Some(InlinedTable { of: history.oid, name, columns: own.into_iter().chain(theirs).collect() })
}

fn show(column: &ColumnVersion, value: &Value) -> Result<Value> {
    if value.is_null() || OWN_TYPES.contains(&column.sql.ty) {
        return Ok(value.clone());
    }
    Ok(to_ducklake(column.sql.ty.to_text(value, &Neutral)?, column.lake).into())
}
