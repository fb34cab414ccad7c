//! Checking a deferrable unique key, whose index stores every entry as one that may repeat.

use crate::table::index::split_key;
use std::ops::Bound;
use std::sync::Arc;

use tarn_catalog::{IntoSql, Oid, Relation, prefix_end};
use tarn_mvcc::Direction;
use tarn_types::{Result, Value};

use crate::table::{RowId, Writer};
use crate::transaction::Context;

pub(super) fn check(
    context: &Arc<Context>,
    table: &Arc<Relation>,
    index: Oid,
    row: RowId,
    values: &[Value],
) -> Result<()> {
    let Some(position) = table.index_position(index) else { return Ok(()) };
    let index = &table.indexes[position];
    let transaction = &context.transaction;
    if index.excludes() {
        let mut writer = Writer::new(context.clone(), transaction.newest_view(), table.clone())?;
        return writer.check_exclusion(position, row, values);
    }
    if !index.nulls_not_distinct && index.positions().any(|at| values[at].is_null()) {
        return Ok(());
    }
    let view = transaction.newest_view();
    let mut writer = Writer::new(context.clone(), view.clone(), table.clone())?;
    let Some(entry) = writer.new_entry(position, values, row)? else { return Ok(()) };
    let (key, _) = split_key(index, &entry.key)?;
    // No scan shows the entries of another running transaction. But each transaction checks before
    // it commits, and this write makes the later of two checkers of one key wait for the earlier to
    // end.
    transaction.put(&view, index.space, key, &[]).sql()?;
    transaction.delete(&view, index.space, key).sql()?;
    let range = (Bound::Included(key.to_vec()), prefix_end(key));
    let mut scan = transaction.newest_view().scan(index.space, range, Direction::Forward);
    while let Some(other) = scan.advance().sql()? {
        if other.key == entry.key {
            continue;
        }
        // Whoever is changing the row may yet take its entry away.
        transaction.await_newest(table.space, &split_key(index, other.key)?.1.key()).sql()?;
        if transaction.await_newest(index.space, other.key).sql()?.is_some() {
            return Err(writer.duplicate_error(position, values)?);
        }
    }
    Ok(())
}
