//! Where a snapshot finds the rows of a table.

use crate::Index;
use tarn_mvcc::{Conflict, SpaceId, View};
use tarn_types::Result;

use super::Catalog;
use crate::definition::Relation;
use crate::error::convert;
use crate::stored::CatalogReader;

/// The spaces from which one view reads a table.
///
/// A statement binds to the newest definition, which its snapshot may not see. It then reads the
/// rows from before any later TRUNCATE, and through no index that would miss some of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Storage {
    pub rows: SpaceId,
    /// In the order of the table's indexes.
    pub indexes: Vec<Option<SpaceId>>,
}

impl Storage {
    pub fn newest(table: &Relation) -> Storage {
        Storage {
            rows: table.space,
            indexes: table.indexes.iter().map(|index| Some(index.space)).collect(),
        }
    }

    pub fn seen_by(view: &View, table: &Relation, catalog: Catalog) -> Result<Storage> {
        if !table.has_rows() || table.is_transient() {
            return Ok(Storage::newest(table));
        }
        let transaction = catalog.transaction();
        let database = catalog.database();
        let mut seen = CatalogReader::of(database, view).table(table.oid)?;
        // The transaction's own DDL worked from the newest state, not from its snapshot.
        if view.is_repeatable()
            && !seen.as_ref().is_some_and(|seen| transaction.has_created(seen.space))
        {
            seen = CatalogReader::of(database, &view.committed()).table(table.oid)?;
        }
        // A table newer than the snapshot has rows that the snapshot does not see, and an index
        // that the transaction has built itself lists them all.
        let Some(seen) = seen else {
            return Ok(Storage { rows: table.space, indexes: vec![None; table.indexes.len()] });
        };
        if seen.rewrites != table.rewrites {
            let name = &table.name;
            let detail = format!("Table \"{name}\" was rewritten after the snapshot was taken.");
            return Err(convert(Conflict::Update.into()).with_detail(detail));
        }
        let indexes = table.indexes.iter().map(|index| {
            let is_alike = |old: &&Index| {
                old.oid == index.oid && old.has_short_row_ids == index.has_short_row_ids
            };
            let space = seen.indexes.iter().find(is_alike)?.space;
            // After REINDEX, the reader's own writes go only to the new space.
            let is_rebuilt = seen.space == table.space && space != index.space;
            (!is_rebuilt && !transaction.has_shadowed(space)).then_some(space)
        });
        Ok(Storage { rows: seen.space, indexes: indexes.collect() })
    }
}
