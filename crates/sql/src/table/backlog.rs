//! Writing index entries, at once or at the end of a large command.
//!
//! An index on scattered values takes a page for each entry that is written by itself. So a large
//! command keeps a *backlog* of its entries, sorts them, and goes through each index once. It deletes
//! first and adds after, which is right since a command changes no row twice.
//!
//! An entry that is to go belongs to a locked row, and whoever wants its unique key finds that row
//! and waits for it. A key that is to come is checked when it comes, so another may take it first.

use tarn_catalog::{Index, IntoSql};

use tarn_types::{Error, Result, Value};

use super::evaluator::{Backlog, Deferral, RowEvaluator};
use super::index::IndexEntry;
use super::{RowId, all_columns, fetch};

impl RowEvaluator {
    pub(super) fn start_backlogs(&mut self, deferral: Deferral) {
        let backlog = |index: &Index| {
            let may_wait = !index.excludes() && (deferral == Deferral::All || !index.is_unique());
            may_wait.then(|| Backlog {
                deleted: self.transaction().deleter(&self.view, index.space),
                added: self.transaction().inserter(&self.view, index.space),
            })
        };
        self.backlogs = self.table.indexes.iter().map(backlog).collect();
        self.deferral = Some(deferral);
    }

    fn backlog(&mut self, position: usize) -> Option<&mut Backlog> {
        self.backlogs.get_mut(position)?.as_mut()
    }

    pub(super) fn delete_entry(&mut self, position: usize, key: &[u8]) -> Result<()> {
        match self.backlog(position) {
            Some(backlog) => backlog.deleted.push(key),
            None => self.transaction().delete(&self.view, self.table.indexes[position].space, key),
        }
        .sql()
    }

    /// Adds an entry whose key ends with its row's id. That key has never existed if the row is new.
    pub(super) fn add_entry(&mut self, position: usize, key: &[u8], is_new: bool) -> Result<()> {
        let space = self.table.indexes[position].space;
        match self.backlog(position) {
            Some(backlog) => backlog.added.push(key, &[]),
            None if is_new => self.transaction().insert_fresh(&self.view, space, key, &[]),
            None => self.transaction().put(&self.view, space, key, &[]),
        }
        .sql()
    }

    pub(super) fn add_unique(
        &mut self,
        position: usize,
        entry: &IndexEntry,
        values: &[Value],
    ) -> Result<()> {
        if let Some(backlog) = self.backlog(position) {
            return backlog.added.push(&entry.key, entry.value()).sql();
        }
        match self.insert_unique(position, entry)? {
            true => Ok(()),
            false => Err(self.duplicate_error(position, values)?),
        }
    }

    /// Writes the entries that have waited. Their rows must have been written.
    pub(super) fn finish_backlogs(&mut self) -> Result<()> {
        if self.deferral.take().is_some() {
            self.transaction().finish_writes().sql()?;
        }
        for (position, backlog) in std::mem::take(&mut self.backlogs).into_iter().enumerate() {
            let Some(Backlog { deleted, added }) = backlog else { continue };
            deleted.finish().sql()?;
            added.finish(|key, value| self.add_waiting(position, key, value)).sql()??;
        }
        Ok(())
    }

    fn add_waiting(&mut self, position: usize, key: &[u8], value: &[u8]) -> Result<()> {
        if value.is_empty() {
            return self.add_entry(position, key, false);
        }
        let row = RowId::from_end(value)?;
        if self.insert_unique(position, &IndexEntry::unique(key, row))? {
            return Ok(());
        }

        let index = &self.table.indexes[position];
        let other = self.find_duplicate(index, &IndexEntry::unique(key, row))?;
        self.clashing_rows = [row].into_iter().chain(other).collect();
        let table = self.table.clone();
        let mut values = vec![Value::Null; table.columns.len()];
        fetch(&self.transaction().newest_view(), &table, row, &all_columns(&table), &mut values)?
            .ok_or_else(|| Error::internal("an index entry has no row"))?;
        Err(self.duplicate_error(position, &values)?)
    }
}
