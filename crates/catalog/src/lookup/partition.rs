//! Finding the partitions and the ancestors of a table.
//!
//! ATTACH does not wait for the readers of the parent. So a statement must make sure that the
//! partitions which it was planned for are those that its snapshot sees.

use std::sync::Arc;

use tarn_mvcc::{Conflict, LockMode, View};
use tarn_types::{Error, Result};

use super::Catalog;
use crate::definition::{Partitions, Relation, no_relation_with_oid};
use crate::error::convert;
use crate::stored::CatalogReader;

/// Makes the error for a snapshot that is too old for what its transaction does with partitions.
pub fn partitions_changed(table: &Relation) -> Error {
    let detail =
        format!("The partitions of table \"{}\" changed after the snapshot was taken.", table.name);
    convert(Conflict::Update.into()).with_detail(detail)
}

impl CatalogReader {
    fn partitions(&self, table: &Relation) -> Result<Partitions> {
        let key = table
            .partition_key
            .as_ref()
            .ok_or_else(|| Error::internal("the table is not partitioned"))?;
        Partitions::new(key, &self.partition_bounds(table.oid)?)
    }
}

impl Catalog<'_> {
    /// The table must be partitioned.
    pub fn partitions(self, table: &Relation) -> Result<Arc<Partitions>> {
        let load = || self.newest().partitions(table).map(Some);
        self.shared(|cache| &mut cache.partitions, table.oid, load)?
            .ok_or_else(|| no_relation_with_oid(table.oid))
    }

    pub fn partitions_seen_by(self, view: &View, table: &Relation) -> Result<Arc<Partitions>> {
        // The version is read second, so that it covers whatever the cache has loaded.
        let newest = self.partitions(table)?;
        if self.is_seen_by(view) {
            return Ok(newest);
        }
        let seen = CatalogReader::of(self.database(), view).partitions(table)?;
        match seen == *newest {
            true => Ok(newest),
            false if seen.are_disjoint() => Ok(Arc::new(seen)),
            // The transaction has attached a partition in the place of one that its snapshot has.
            false => Err(partitions_changed(table)),
        }
    }

    /// Returns whether a view sees all the commits that have changed this catalog.
    pub fn is_seen_by(self, view: &View) -> bool {
        self.version().commit <= view.snapshot().commit()
    }

    /// Returns a partition's parent, the parent of that, and so on.
    pub fn ancestors(self, table: &Relation) -> Result<Vec<Arc<Relation>>> {
        let mut ancestors = Vec::new();
        let mut next = table.parent();
        while let Some(parent) = next.map_or(Ok(None), |oid| self.table(oid))? {
            next = parent.parent();
            ancestors.push(parent);
        }
        Ok(ancestors)
    }

    /// Locks the partitions of a table that is locked itself. Any other table has none.
    pub fn lock_partitions(self, table: &Relation, mode: LockMode) -> Result<Vec<Arc<Relation>>> {
        if !table.is_partitioned() {
            return Ok(Vec::new());
        }
        self.partitions(table)?
            .oids()
            .filter_map(|oid| self.lock_table(oid, mode).transpose())
            .collect()
    }

    /// Locks the partitions at every level below a table, and returns each after its parent.
    pub fn lock_descendants(self, table: &Relation, mode: LockMode) -> Result<Vec<Arc<Relation>>> {
        let mut all = self.lock_partitions(table, mode)?;
        let mut next = 0;
        while let Some(table) = all.get(next) {
            all.extend(self.lock_partitions(table, mode)?);
            next += 1;
        }
        Ok(all)
    }
}
