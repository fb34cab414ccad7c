//! Writing unique index entries, and waiting for the other writers of a unique key.

use tarn_catalog::{Index, IntoSql};
use tarn_mvcc::Transaction;
use tarn_types::{Error, Result, Value, err};

use super::evaluator::RowEvaluator;
use super::index::IndexEntry;
use super::{RowId, about_constraint};

impl RowEvaluator {
    pub fn transaction(&self) -> &Transaction {
        &self.context.transaction
    }

    pub fn new_entry(
        &mut self,
        position: usize,
        values: &[Value],
        row: RowId,
    ) -> Result<Option<IndexEntry>> {
        let mut entry = IndexEntry::default();
        Ok(self.entry(position, values, row, &mut entry)?.then_some(entry))
    }

    /// Writes a unique entry, once its key's other writers have ended. Returns false if it is taken.
    pub(super) fn insert_unique(&self, position: usize, entry: &IndexEntry) -> Result<bool> {
        let index = &self.table.indexes[position];
        while !self.try_insert_unique(index, entry)? {
            if self.find_duplicate(index, entry)?.is_some() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn duplicate_error(&mut self, position: usize, values: &[Value]) -> Result<Error> {
        let detail = format!("Key {} already exists.", self.show_key(position, values)?);
        let name = &self.table.indexes[position].name;
        let error =
            err!(UNIQUE_VIOLATION, "duplicate key value violates unique constraint \"{name}\"");
        Ok(about_constraint(error.with_detail(detail), &self.table, name, &self.context))
    }

    /// Writes a unique entry. Returns false if its key is taken.
    pub fn try_insert_unique(&self, index: &Index, entry: &IndexEntry) -> Result<bool> {
        let existing =
            self.transaction().insert(&self.view, index.space, &entry.key, entry.value());
        Ok(existing.sql()?.is_none())
    }

    /// Returns the row that has a unique key. It first waits for any transaction that is changing
    /// that row, and so may yet free the key.
    pub fn find_duplicate(&self, index: &Index, entry: &IndexEntry) -> Result<Option<RowId>> {
        let mut awaited = None;
        while let Some(found) = self.transaction().await_newest(index.space, &entry.key).sql()? {
            let row = RowId::from_end(&found.value)?;
            if awaited.replace(row) == Some(row) {
                return Ok(awaited);
            }
            self.transaction().await_newest(self.table.space, &row.key()).sql()?;
        }
        Ok(None)
    }
}
