//! Listing a transaction's inline rows, and ending those that it has deleted.

use std::sync::Arc;

use roaring::RoaringTreemap;
use tarn_catalog::{IntoSql, Oid, Relation};
use tarn_mvcc::{Feature, Transaction};
use tarn_sql::lake::Host;
use tarn_types::{Result, Value};

use crate::catalog::inline::{self, InlineRow};
use crate::catalog::pending::{self, PendingChanges};
use crate::catalog::records::{Lifespan, SnapshotId};
use crate::catalog::store::Catalog;
use crate::write::insertions::INLINE_BYTES_MAX;
use crate::write::load::Load;
use crate::write::writer::Writer;

/// What a transaction does to one table's inline rows.
#[derive(Clone, Default)]
pub struct InlineChanges {
    pub inserted: Vec<Vec<u8>>,
    /// The ids of the committed rows that end.
    pub deleted: RoaringTreemap,
}

impl InlineChanges {
    /// If the commands' rows are too many to stay inline together, they are added to the pending
    /// files instead.
    pub fn prepare(
        writer: &Arc<Writer>,
        host: &Host,
        table: &Arc<Relation>,
        pending: &mut PendingChanges,
    ) -> Result<InlineChanges> {
        let mut changes = InlineChanges::default();
        let catalog = Catalog::of(host);
        let deleted = pending.deleted_inline.iter().filter(|&handle| !pending::is_own(handle));
        let deleted = deleted.filter_map(|id| catalog.inline_row(table.oid, id).transpose());
        let truncated = pending.is_truncated.then(|| catalog.inline_rows(table.oid));
        for row in deleted.chain(truncated.into_iter().flatten()) {
            changes.deleted.extend(row.map(|row| row.life.end.is_none().then_some(row.id))?);
        }
        if pending.inserted_rows == 0 {
            return Ok(changes);
        }
        let mut bytes = 0;
        if pending.inserted_rows <= writer.inline_rows_max(host, table)? {
            pending.visit_inserted(&host.view, table, |_, row| {
                bytes += row.len();
                changes.inserted.extend((bytes <= INLINE_BYTES_MAX).then(|| row.to_vec()));
                Ok(())
            })?;
            if bytes <= INLINE_BYTES_MAX {
                return host.engine().require_feature(Feature::INLINE_ROWS).sql().map(|()| changes);
            }
        }
        changes.inserted.clear();
        let mut load = Load::new(writer.clone(), host.clone(), table.clone(), "insert")?;
        let mut values = vec![Value::Null; table.columns.len()];
        pending.visit_inserted(&host.view, table, |_, row| {
            inline::decode(table, row, &mut values).and_then(|()| load.push(&values))
        })?;
        pending.added.extend(load.finish()?);
        Ok(changes)
    }
}

pub fn insert_rows(
    catalog: &Catalog,
    transaction: &Transaction,
    table: Oid,
    rows: &[Vec<u8>],
    snapshot: SnapshotId,
    next_id: &mut u64,
) -> Result<()> {
    for values in rows {
        let id = std::mem::replace(next_id, *next_id + 1);
        catalog.put(
            transaction,
            &InlineRow { table, id, life: Lifespan::from(snapshot), values: values.clone() },
        )?;
    }
    Ok(())
}

pub fn end_rows(
    host: &Host,
    rows: impl Iterator<Item = Result<InlineRow>>,
    snapshot: SnapshotId,
) -> Result<()> {
    let catalog = Catalog::of(host);
    for mut row in
        rows.collect::<Result<Vec<_>>>()?.into_iter().filter(|row| row.life.end.is_none())
    {
        row.life.end = Some(snapshot);
        catalog.put(host.transaction(), &row)?;
    }
    Ok(())
}
