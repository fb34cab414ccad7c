//! Listing a transaction's new files, and ending those that it has replaced.

use super::inline::{InlineChanges, end_rows, insert_rows};
use super::merges::SettledMerge;
use crate::catalog::definition;
use crate::write::merge;
use std::sync::Arc;

use tarn_catalog::{Oid, Relation};
use tarn_sql::lake::Host;
use tarn_types::{Error, Result};

use super::deletes::NewDeletes;
use super::snapshot::NewSnapshot;
use crate::catalog::intent::IntentId;
use crate::catalog::key::Key;
use crate::catalog::pending::{AddedFile, Merge, PendingChanges};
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
    pub inline: InlineChanges,
    merges: Vec<SettledMerge>,
}

impl FileChanges {
    fn none(table: Arc<Relation>) -> FileChanges {
        let inline = InlineChanges::default();
        FileChanges {
            table,
            paths: Vec::new(),
            added: Vec::new(),
            changed: Vec::new(),
            inline,
            merges: Vec::new(),
        }
    }

    pub fn only_inserts_inline(&self) -> bool {
        let has_files = self.added.len() + self.changed.len() + self.merges.len() > 0;
        !has_files && self.inline.deleted.is_empty() && !self.inline.inserted.is_empty()
    }

    /// Flushes a table's inline rows if the transaction changes its columns. The caller holds the
    /// pre-commit lock.
    pub fn of_old_columns(
        writer: &Arc<Writer>,
        host: &Host,
        oid: Oid,
    ) -> Result<Option<FileChanges>> {
        let catalog = Catalog::of(host);
        let (Some(table), Some(history)) =
            (host.table(oid)?, catalog.get::<TableHistory>(Key::of(oid.0))?)
        else {
            return Ok(None);
        };
        let now = catalog.next_snapshot()?;
        if catalog.inline_rows(oid).next().is_none()
            || history.columns_at(now).into_iter().eq(&definition::catalog_columns(&table)?)
        {
            return Ok(None);
        }
        let old = definition::for_writing_at(&table, &history, now)?;
        let Some(flush) = merge::flush(writer, host, &old, &|| host.env().check())? else {
            return Ok(None);
        };
        // The flush has seen the deletes of this very commit.
        let flush = Merge { snapshot: now, ..flush };
        let merges = Vec::from_iter(SettledMerge::new(
            writer,
            host,
            &old,
            flush,
            &PendingChanges::default(),
        )?);
        Ok(Some(FileChanges { merges, ..FileChanges::none(table) }))
    }

    /// Writes the delete files, and clears the pending changes. Returns `None` if there are none.
    pub fn prepare(
        writer: &Arc<Writer>,
        host: &Host,
        table: Arc<Relation>,
    ) -> Result<Option<FileChanges>> {
        let mut pending = PendingChanges::read(&host.view, &table)?;
        if pending.is_empty() {
            return Ok(None);
        }
        let paths = pending.deleted.keys().chain(pending.removed.keys()).cloned().collect();
        let inline = InlineChanges::prepare(writer, host, &table, &mut pending)?;
        let mut changes = FileChanges { paths, inline, ..FileChanges::none(table.clone()) };
        for merge in std::mem::take(&mut pending.merges) {
            changes.merges.extend(SettledMerge::new(writer, host, &table, merge, &pending)?);
        }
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

    /// Makes the delete files right for the snapshot that the commit has got, and ends the deleted
    /// inline rows with it.
    pub fn numbered(
        mut self,
        writer: &Writer,
        host: &Host,
        snapshot: SnapshotId,
    ) -> Result<FileChanges> {
        let catalog = Catalog::of(host);
        let deleted = self
            .inline
            .deleted
            .iter()
            .filter_map(|id| catalog.inline_row(self.table.oid, id).transpose());
        end_rows(host, deleted, snapshot)?;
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
        FileChanges { table, added, changed, inline, merges, .. }: FileChanges,
    ) -> Result<()> {
        let history = self.catalog.get::<TableHistory>(Key::of(table.oid.0))?;
        let history = history.ok_or_else(|| Error::internal("a lake table is not in the lake"))?;
        let id = history.id;
        let mut stats = TableStats::read(&self.catalog, table.oid)?;
        stats.next_row_id = self.catalog.next_row_id(&stats)?;
        merges
            .into_iter()
            .try_for_each(|merge| self.list_merge(&table, &history, merge, &mut stats))?;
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
        let now = self.id();
        insert_rows(
            &self.catalog,
            self.transaction,
            table.oid,
            &inline.inserted,
            now,
            &mut stats.next_row_id,
        )?;
        for (word, has_any) in
            [("insert", !inline.inserted.is_empty()), ("delete", !inline.deleted.is_empty())]
        {
            if has_any {
                self.changes.insert(format!("inlined_{word}:{id}"));
                // DuckDB keeps a table's statistics until the next file id moves.
                self.new_file_id();
            }
        }
        self.put(&stats)
    }

    fn list(&mut self, stored: &mut StoredFile, intent: IntentId) -> Result<()> {
        stored.life = Lifespan::from(self.id());
        self.list_with_life(stored, intent)
    }

    pub fn list_with_life(&mut self, stored: &mut StoredFile, intent: IntentId) -> Result<()> {
        stored.id = self.new_file_id();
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
