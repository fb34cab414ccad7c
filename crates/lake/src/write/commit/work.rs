//! Applying all that a transaction asks of the lake to the newest catalog.

use std::sync::Arc;
use tarn_sql::lake::Host;
use tarn_types::Result;

use super::files::FileChanges;
use super::snapshot::NewSnapshot;
use crate::catalog::pending::{Action, LakeRequest};
use crate::catalog::records::{SharedFolder, Storage};
use crate::catalog::store::Catalog;
use crate::catalog::touched::Touched;
use crate::shared::publish::Journal;
use crate::write::writer::Writer;

/// All that a transaction asks of the lake.
pub struct CommitWork {
    pub touched: Touched,
    pub requests: Vec<LakeRequest>,
    pub file_changes: Vec<FileChanges>,
}

impl CommitWork {
    /// Makes the next lake snapshot. The host must have the newest view, under the pre-commit lock.
    pub fn number(&self, writer: &Arc<Writer>, host: &Host, is_shared: bool) -> Result<Journal> {
        let id = Catalog::of(host).next_snapshot()?;
        let file_changes =
            self.file_changes.iter().map(|changes| changes.clone().numbered(writer, host, id));
        let mut file_changes = file_changes.collect::<Result<Vec<_>>>()?;
        for &oid in self.touched.tables.iter().filter(|_| self.touched.definitions && !is_shared) {
            // These come first, since the table's new rows take the ids after theirs.
            file_changes.splice(..0, FileChanges::of_old_columns(writer, &host.newest()?, oid)?);
        }
        // Writing a delete file again opens an intent, which the view must see.
        let host = &host.newest()?;
        let mut commit = NewSnapshot::begin(host, is_shared)?;
        let mut tables = self.touched.tables.clone();
        if self.touched.schemas {
            tables.extend(host.lake_tables()?.iter().map(|table| table.oid));
            commit.end_schemas()?;
        }
        tables.into_iter().try_for_each(|oid| commit.define_table(oid))?;
        commit.check_new_names()?;
        file_changes.into_iter().try_for_each(|changes| commit.change_files(changes))?;
        let mut expiries = Vec::new();
        for request in &self.requests {
            commit.catalog.remove(commit.transaction, request)?;
            match &request.action {
                Action::AddSchema(name) if host.has_schema(name)? => _ = commit.schema(name)?,
                Action::AddSchema(_) => {}
                Action::Register => {
                    commit.number::<Storage>().and_then(|()| commit.number::<SharedFolder>())?
                }
                expiry @ (Action::ExpireBefore(_) | Action::ExpireSnapshots(_)) => {
                    expiries.push(expiry)
                }
            }
        }
        commit.finish()?;
        if !expiries.is_empty() {
            commit.expire(&expiries)?;
        }
        Ok(commit.journal.into_inner())
    }
}
