//! Listing a transaction's new files, and ending those that it has replaced.

use std::sync::Arc;

use tarn_catalog::Relation;
use tarn_sql::lake::Host;
use tarn_types::{Error, Result};

use super::deletes::NewDeletes;
use super::snapshot::NewSnapshot;
use crate::catalog::intent::IntentId;
use crate::catalog::key::Key;
use crate::catalog::pending::{AddedFile, PendingChanges};
use crate::catalog::records::{
    DataFile, DeleteFile, EndedFile, Lifespan, SnapshotId, StoredFile, TableHistory, TableStats,
};
use crate::catalog::store::Catalog;
use crate::read::manifest::Manifest;
use crate::write::new_file::FinishedFile;
use crate::write::writer::Writer;

/// What a transaction does to one table's files.
#[derive(Clone)]
pub struct FileChanges {
    pub table: Arc<Relation>,
    /// The paths of the files that the transaction takes rows out of.
    pub paths: Vec<String>,
    added: Vec<(AddedFile, Option<NewDeletes>)>,
    /// The committed files that lose rows. Each has its new delete file, or `None` if it ends, and
    /// whether a compaction ends it.
    changed: Vec<(DataFile, Option<NewDeletes>, bool)>,
}

impl FileChanges {
    /// Writes the delete files, and clears the pending changes. Returns `None` if there are none.
    pub fn prepare(
        writer: &Writer,
        host: &Host,
        table: Arc<Relation>,
    ) -> Result<Option<FileChanges>> {
        let pending = PendingChanges::read(&host.view, &table)?;
        if pending.is_empty() {
            return Ok(None);
        }
        let paths = pending.deleted.keys().chain(pending.removed.keys()).cloned().collect();
        let mut changes =
            FileChanges { table: table.clone(), paths, added: Vec::new(), changed: Vec::new() };
        let mut survivors = foldhash::HashMap::default();
        // A mere insert need not look at the table's other files.
        if !pending.deleted.is_empty() || !pending.removed.is_empty() {
            for file in Catalog::of(host).under::<DataFile>(Key::of(table.oid.0))? {
                if let Some(&is_compacted) = pending.removed.get(&file.stored.path) {
                    changes.changed.push((file, None, is_compacted));
                }
            }
            let guess = Catalog::of(host).next_snapshot()?;
            for listed in Manifest::read(&writer.reader.folders, host, &table)?
                .files
                .iter()
                .filter(|file| !file.pending_deletes.is_empty())
            {
                let record = listed.record()?;
                let deleted = listed.deleted_now(host, &writer.reader.footers)?;
                let has_rows = deleted.len() < record.stored.rows.into();
                let deletes = has_rows
                    .then(|| {
                        NewDeletes::write(writer, host, &table, listed.clone(), &deleted, guess)
                    })
                    .transpose()?;
                match listed.is_committed {
                    true => changes.changed.push((record.clone(), deletes, false)),
                    false => _ = survivors.insert(listed.path().to_owned(), deletes),
                }
            }
        }
        pending.clear(host, &table)?;
        for added in pending.added {
            match survivors.remove(&added.file.stored.path) {
                // All the file's rows were deleted. Its intent stays open, so the file is removed.
                Some(None) => {}
                deletes => changes.added.push((added, deletes.flatten())),
            }
        }
        Ok(Some(changes))
    }

    /// Makes the delete files right for the snapshot that the commit has got.
    pub fn numbered(
        mut self,
        writer: &Writer,
        host: &Host,
        snapshot: SnapshotId,
    ) -> Result<FileChanges> {
        for (_, deletes, _) in &mut self.changed {
            *deletes = deletes
                .take()
                .map(|deletes| deletes.numbered(writer, host, &self.table, snapshot))
                .transpose()?;
        }
        Ok(self)
    }
}

impl NewSnapshot<'_> {
    pub fn change_files(
        &mut self,
        FileChanges { table, added, changed, .. }: FileChanges,
    ) -> Result<()> {
        let history = self.catalog.get::<TableHistory>(Key::of(table.oid.0))?;
        let id = history.ok_or_else(|| Error::internal("a lake table is not in the lake"))?.id;
        let mut stats = TableStats::read(&self.catalog, table.oid)?;
        for (mut file, deletes, is_compacted) in changed {
            self.changes.insert(format!(
                "{}:{id}",
                if is_compacted { "compacted_table" } else { "deleted_from_table" }
            ));
            stats.deleted_rows -=
                file.deletes.as_ref().map_or(0, |deletes| deletes.stored.rows.into());
            match deletes {
                Some(deletes) => {
                    self.end_deletes(&mut file)?;
                    self.list_deletes(&mut file, deletes, &mut stats)?;
                    self.put(&file)?;
                }
                None => {
                    stats.rows -= u64::from(file.stored.rows);
                    stats.bytes -= file.stored.checksums.bytes;
                    self.end_file(file)?;
                }
            }
        }
        stats.follow(&table)?;
        for (added, deletes) in added {
            stats.include(&table, &added)?;
            let AddedFile { mut file, intent, .. } = added;
            if file.origins.is_empty() {
                self.changes.insert(format!("inserted_into_table:{id}"));
            }
            self.list(&mut file.stored, intent)?;
            file.row_id_start = stats.next_row_id;
            stats.next_row_id += u64::from(file.stored.rows);
            deletes.map_or(Ok(()), |deletes| self.list_deletes(&mut file, deletes, &mut stats))?;
            self.put(&file)?;
        }
        self.put(&stats)
    }

    fn list(&mut self, stored: &mut StoredFile, intent: IntentId) -> Result<()> {
        stored.id = self.new_file_id();
        stored.life = Lifespan::from(self.id());
        // One node's commit numbers mean nothing to another.
        if !self.is_shared {
            stored.after = self.host.view.snapshot().commit();
        }
        self.journal.borrow_mut().closed.push(intent);
        intent.close(self.transaction, &self.host.view)
    }

    fn list_deletes(
        &mut self,
        file: &mut DataFile,
        deletes: NewDeletes,
        stats: &mut TableStats,
    ) -> Result<()> {
        for id in deletes.predecessors {
            let key = Key::of(file.stored.table.0).then(id.0);
            if let Some(EndedFile::Deletes(earlier)) = self.catalog.get(key)? {
                self.put(&EndedFile::Deletes(DeleteFile { is_superseded: true, ..earlier }))?;
            }
        }
        let FinishedFile { mut stored, intent, .. } = deletes.file;
        self.list(&mut stored, intent)?;
        stats.deleted_rows += u64::from(stored.rows);
        file.deletes =
            Some(DeleteFile { since: deletes.since, ..DeleteFile::new(stored, file.stored.id) });
        Ok(())
    }

    pub fn end_file(&self, mut file: DataFile) -> Result<()> {
        self.end_deletes(&mut file)?;
        self.remove(&file)?;
        file.stored.life.end = Some(self.id());
        self.put(&EndedFile::Data(file.into()))
    }

    fn end_deletes(&self, file: &mut DataFile) -> Result<()> {
        let Some(mut deletes) = file.deletes.take() else { return Ok(()) };
        deletes.stored.life.end = Some(self.id());
        self.put(&EndedFile::Deletes(deletes))
    }
}
