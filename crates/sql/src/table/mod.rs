//! The rows of a table: where a snapshot finds them, and how they are written with their indexes.

mod backlog;
mod bulk;
mod domain;
mod evaluator;
mod heap;
mod index;
pub(crate) mod integrity;
pub(crate) mod inverted;
mod lake;
mod method;
mod partitioned;
mod router;
pub(crate) mod trigger;
mod unique;
pub(crate) mod wide;
mod writer;

use tarn_catalog::{IntoSql, Relation, Storage, convert};
use tarn_mvcc::{Conflict, Stamps, View};
use tarn_types::row::Picked;
use tarn_types::{Error, Result, Type, Value, err, row};

pub(crate) use self::domain::{DOMAIN_CHECK, DomainTest};
pub(crate) use self::evaluator::{Deferral, RowEvaluator};
use self::heap::HeapMethod;
pub(crate) use self::heap::{replace_spaces, space_bytes};
pub(crate) use self::index::{IndexEntry, row_of};
pub(crate) use self::integrity::{has_pending_events, is_firing_on, statement_start};
pub(crate) use self::inverted::Entries;
use self::lake::LakeMethod;
use self::method::AccessMethod;
pub(crate) use self::partitioned::PartitionWriters;
use self::wide::{Annex, Unpack};
pub(crate) use self::writer::Writer;
use crate::transaction::Context;

/// The id of a row, which stays the same through all its versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RowId(pub u64);

impl RowId {
    pub const BYTES: usize = 8;

    pub fn key(self) -> [u8; RowId::BYTES] {
        self.0.to_be_bytes()
    }

    pub fn from_end(bytes: &[u8]) -> Result<RowId> {
        let key =
            bytes.last_chunk().ok_or_else(|| err!(DATA_CORRUPTED, "a row id is cut short"))?;
        Ok(RowId(u64::from_be_bytes(*key)))
    }
}

/// Fails if the rows that a statement would change have been replaced by a TRUNCATE that its
/// snapshot does not see.
pub(crate) fn check_storage(table: &Relation, storage: &Storage) -> Result<()> {
    if storage.rows == table.space {
        return Ok(());
    }
    let detail = format!("Table \"{}\" was truncated after the snapshot was taken.", table.name);
    Err(convert(Conflict::Update.into()).with_detail(detail))
}

/// Decodes the `wanted` columns of a stored row. `wanted` may be shorter than the table's list of
/// columns.
pub(crate) fn decode(
    table: &Relation,
    stored: &[u8],
    wanted: &[bool],
    out: &mut [Value],
    mut wide: impl Unpack,
) -> Result<()> {
    let mut picker = row::Picker::new(stored);
    let columns = wanted.iter().zip(out).zip(&table.columns).enumerate();
    for (position, ((_, out), column)) in columns.filter(|(_, ((wanted, _), _))| **wanted) {
        match picker.pick(position, out)? {
            Picked::Value => {}
            Picked::Packed(body) => *out = wide.unpack(body)?,
            Picked::Nothing => *out = column.missing_value()?,
        }
    }
    Ok(())
}

/// Decodes the `wanted` columns of the version of a row that a view sees. Returns its stamps, if
/// there is one.
pub(crate) fn fetch(
    view: &View,
    table: &Relation,
    row: RowId,
    wanted: &[bool],
    out: &mut [Value],
) -> Result<Option<Stamps>> {
    let found = view.get(table.space, &row.key(), |entry| (entry.value.to_vec(), entry.stamps));
    let Some((stored, stamps)) = found.sql()? else { return Ok(None) };
    decode(table, &stored, wanted, out, Annex { view, rows: table.space })?;
    Ok(Some(stamps))
}

/// Returns the `wanted` list for all the columns of a table.
pub(crate) fn all_columns(table: &Relation) -> Vec<bool> {
    table.columns.iter().map(|column| !column.dropped).collect()
}

/// Fills in the fields by which programs tell which table an error is about.
pub(crate) fn about_table(mut error: Error, table: &Relation, context: &Context) -> Error {
    error.schema =
        context.catalog().schema_name(table.schema).ok().flatten().map(|name| name.to_string());
    error.table = Some(table.name.clone());
    error
}

pub(crate) fn about_constraint(
    mut error: Error,
    table: &Relation,
    name: &str,
    context: &Context,
) -> Error {
    error.constraint = Some(name.to_owned());
    about_table(error, table, context)
}

/// Returns the detail of an error about a whole row.
pub(crate) fn failing_row(table: &Relation, values: &[Value], context: &Context) -> Result<String> {
    let all = table.live_columns().map(|(position, _)| (position, &values[position]));
    Ok(format!("Failing row contains ({}).", show_values(table, all, context)?))
}

/// Formats values, each of which comes with the position of its column.
pub(crate) fn show_values<'a>(
    table: &Relation,
    values: impl Iterator<Item = (usize, &'a Value)>,
    context: &Context,
) -> Result<String> {
    let shown = values.map(|(at, value)| show_value(table, table.columns[at].ty, value, context));
    Ok(shown.collect::<Result<Vec<_>>>()?.join(", "))
}

/// Formats a value, or hides it if the role may not read the table. An error must not reveal what a
/// query could not.
fn show_value(table: &Relation, ty: Type, value: &Value, context: &Context) -> Result<String> {
    match value {
        _ if !context.auth().may_see_all(table)? => Ok("hidden".to_owned()),
        Value::Null => Ok("null".to_owned()),
        value => Ok(clip(&ty.to_text(value, context)?, 64)),
    }
}

/// Shortens a user's text for a message.
pub(crate) fn clip(text: &str, bytes_max: usize) -> String {
    if text.len() <= bytes_max {
        return text.to_owned();
    }
    format!("{}...", &text[..text.floor_char_boundary(bytes_max)])
}

pub(crate) fn access_method(table: &Relation) -> &'static dyn AccessMethod {
    if table.is_lake() { &LakeMethod } else { &HeapMethod }
}
