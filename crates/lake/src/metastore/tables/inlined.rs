//! Inline rows as DuckLake's tables of inlined data.
//!
//! A client remembers which of these tables there are until the schema version moves. So a table's
//! last version always has one, rows or not, and the names of its earlier versions stay valid.

use tarn_catalog::SHARED_OIDS;
use tarn_sql::lake::{Host, INLINED_PREFIX, InlinedTable};
use tarn_types::{Neutral, Result, Type, Value};

use super::listing::{self, Listing, Of, number};
use crate::catalog::definition;
use crate::catalog::inline::{self, InlineRow, OWN_COLUMNS};
use crate::catalog::literal::{shown_type, to_ducklake};
use crate::catalog::records::{ColumnVersion, SnapshotId, TableHistory};
use crate::catalog::store::Catalog;

/// Other types are shown as DuckDB's text, which it casts. Its reader of PostgreSQL would round or
/// refuse some of their values.
const OWN_TYPES: [Type; 6] =
    [Type::BOOL, Type::INT2, Type::INT4, Type::INT8, Type::UUID, Type::BYTEA];

/// Returns the last version of each table that may have inline rows, with the table that shows them.
pub fn listed(host: &Listing) -> Result<Of<(u64, InlinedTable)>> {
    listing::of_each(host, |history| {
        let &(begin, version) = history.versions.last().filter(|_| !history.has_stale_version())?;
        Some((version, describe(history, begin, version)?))
    })
}

pub fn all(host: &Host) -> Result<Vec<InlinedTable>> {
    Ok(listed(&Listing::of(host))?.into_iter().map(|(_, (_, table))| table).collect())
}

pub fn named(host: &Host, name: &str) -> Result<Option<InlinedTable>> {
    Ok(find(host, name)?.map(|(_, _, table)| table))
}

/// A role gets the rows of the tables that it can read, and the ended ones only if it may read the past.
pub fn rows(host: &Host, shown: &InlinedTable) -> Result<Vec<Vec<Value>>> {
    let Some((history, begin, _)) = find(host, &shown.name)?.filter(|found| found.2 == *shown)
    else {
        return Ok(Vec::new());
    };
    let columns = history.columns_at(begin);
    let last = history.versions.last().map_or(begin, |version| version.0);
    let table = listing::table(&Listing::of(host), history.clone())?;
    // A change of columns has flushed the rows that the earlier ones had.
    let Some(table) = table.filter(|_| columns == history.columns_at(last)) else {
        return Ok(Vec::new());
    };
    let relation = definition::as_of(&history, "", begin)?;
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

fn find(host: &Host, name: &str) -> Result<Option<(TableHistory, SnapshotId, InlinedTable)>> {
    let numbers = name.strip_prefix(INLINED_PREFIX).and_then(|rest| rest.split_once('_'));
    let Some((Ok(id), Ok(version))) =
        numbers.map(|(id, version)| (id.parse::<u64>(), version.parse::<u64>()))
    else {
        return Ok(None);
    };
    let history =
        Catalog::of(host).all::<TableHistory>()?.into_iter().find(|history| history.id.0 == id);
    let Some(history) = history else { return Ok(None) };
    if listing::table(&Listing::of(host), history.clone())?.is_none() {
        return Ok(None);
    }
    let begin = history.versions.iter().find(|known| known.1 == version).map(|known| known.0);
    let found = begin.and_then(|begin| Some((begin, describe(&history, begin, version)?)));
    Ok(found.filter(|found| found.1.name == name).map(|(begin, table)| (history, begin, table)))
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
    Some(InlinedTable { name, columns: own.into_iter().chain(theirs).collect() })
}

fn show(column: &ColumnVersion, value: &Value) -> Result<Value> {
    if value.is_null() || OWN_TYPES.contains(&column.sql.ty) {
        return Ok(value.clone());
    }
    Ok(to_ducklake(column.sql.ty.to_text(value, &Neutral)?, column.lake).into())
}
