//! Putting merged files in the place of their inputs.
//!
//! A merge is written without a lock, so others may delete its rows meanwhile. The commit, which
//! holds the table's writer lock, carries those deletes over to the new files.

use std::collections::{BTreeMap, BTreeSet};

use tarn_catalog::{IntoSql, Relation};
use tarn_mvcc::Feature;
use tarn_sql::lake::Host;
use tarn_types::{Error, Result};

use super::snapshot::NewSnapshot;
use crate::catalog::inline::InlineRow;
use crate::catalog::key::Key;
use crate::catalog::pending::{DatedDeletes, Merge, MergeInputs, MergedFile, PendingChanges};
use crate::catalog::records::{
    DataFile, DeleteFile, EndedFile, SnapshotId, StoredFile, TableHistory, TableStats,
};
use crate::catalog::store::Catalog;
use crate::read::moved::MovedRows;
use crate::write::delete_file::{dated_rows, predecessors};

use crate::write::writer::Writer;

/// A merge that only lacks the ids of its files. The records of its inputs have been removed.
#[derive(Clone)]
pub struct SettledMerge {
    is_flush: bool,
    replaced: Vec<DataFile>,
    /// One more than the id of the last inline row that it has.
    next_row_id: u64,
    outputs: Vec<MergedFile>,
}

impl SettledMerge {
    /// Returns `None` if an input has gone, or if the transaction itself takes rows out of one. The
    /// merge's intents then stay open, so its files are removed.
    pub fn new(
        writer: &Writer,
        host: &Host,
        table: &Relation,
        Merge { snapshot, inputs, outputs }: Merge,
        pending: &PendingChanges,
    ) -> Result<Option<SettledMerge>> {
        let catalog = Catalog::of(host);
        let mut settled =
            SettledMerge { is_flush: false, replaced: Vec::new(), next_row_id: 0, outputs };
        let mut deleted_since = Vec::new();
        let mut flushed = Vec::new();
        match inputs {
            MergeInputs::Inline(ids) => {
                for row in catalog.inline_rows(table.oid) {
                    let row = row?;
                    if !ids.contains(&row.id) {
                        break;
                    }
                    deleted_since.extend(
                        row.life.end.filter(|&end| end > snapshot).map(|end| (row.id, end)),
                    );
                    flushed.push(row.id);
                }
                if flushed.first() != Some(ids.start()) || !pending.deleted_inline.is_empty() {
                    return Ok(None);
                }
                (settled.is_flush, settled.next_row_id) = (true, ids.end() + 1);
            }
            MergeInputs::Files(ids) => {
                for id in ids {
                    let is_untouched = |file: &DataFile| {
                        !pending.deleted.contains_key(&file.stored.path)
                            && !pending.removed.contains_key(&file.stored.path)
                    };
                    let file = catalog.get(Key::of(table.oid.0).then(id.0))?;
                    let Some(file) = file.filter(is_untouched) else { return Ok(None) };
                    deleted_since.extend(deleted_after(writer, host, table, &file, snapshot)?);
                    settled.replaced.push(file);
                }
            }
        }
        settled.carry_over(writer, host, table, deleted_since)?;
        host.engine().require_feature(Feature::INLINE_ROWS).sql()?;
        for id in flushed {
            catalog.set(
                host.transaction(),
                &Key::of(table.oid.0).then(id).bytes::<InlineRow>(),
                None,
            )?;
        }
        settled.replaced.iter().try_for_each(|file| catalog.remove(host.transaction(), file))?;
        Ok(Some(settled))
    }

    fn carry_over(
        &mut self,
        writer: &Writer,
        host: &Host,
        table: &Relation,
        deleted: Vec<(u64, SnapshotId)>,
    ) -> Result<()> {
        let live = self
            .outputs
            .iter()
            .map(|output| &output.added.file)
            .filter(|file| file.stored.life.end.is_none());
        let files = live
            .map(|file| writer.reader.listed(host, table, file.clone()))
            .collect::<Result<Vec<_>>>()?;
        let mut moved = MovedRows::default();
        let mut by_file = BTreeMap::<_, Vec<_>>::new();
        for (id, end) in deleted {
            let found = moved.find(host, &writer.reader.footers, &files, id)?;
            let (file, position) =
                found.ok_or_else(|| Error::internal("a merge has lost a row"))?;
            by_file.entry(file.path()).or_default().push((position, end));
        }
        // The live files come first.
        for (file, output) in files.iter().zip(&mut self.outputs) {
            let mut rows = by_file.remove(file.path()).unwrap_or_default();
            rows.sort_unstable();
            output.delete(writer, host, table, rows)?;
        }
        Ok(())
    }
}

/// Returns the ids of a file's rows that were deleted after a snapshot, each with when.
fn deleted_after(
    writer: &Writer,
    host: &Host,
    table: &Relation,
    file: &DataFile,
    snapshot: SnapshotId,
) -> Result<Vec<(u64, SnapshotId)>> {
    if file.deletes.as_ref().is_none_or(|deletes| deletes.stored.life.begin <= snapshot) {
        return Ok(Vec::new());
    }
    let file = writer.reader.listed(host, table, file.clone())?;
    let mut rows = dated_rows(&writer.reader, host, table, &predecessors(host, &file)?)?;
    rows.retain(|row| row.1 > snapshot);
    let ids = file.row_ids(host, &writer.reader.footers, rows.iter().map(|row| row.0))?;
    Ok(ids.into_iter().zip(rows.into_iter().map(|row| row.1)).collect())
}

impl NewSnapshot<'_> {
    pub fn list_merge(
        &mut self,
        table: &Relation,
        history: &TableHistory,
        merge: SettledMerge,
        stats: &mut TableStats,
    ) -> Result<()> {
        let word = if merge.is_flush { "inline_flush" } else { "compacted_table" };
        self.changes.insert(format!("{word}:{}", history.id));
        stats.next_row_id = stats.next_row_id.max(merge.next_row_id);
        self.unlist(history, merge.replaced, stats)?;
        stats.follow(table)?;
        for MergedFile { added, deletes } in merge.outputs {
            let mut file = added.file.clone();
            self.list_with_life(&mut file.stored, added.intent)?;
            if let Some(DatedDeletes { mut stored, intent, since }) = deletes {
                self.list_with_life(&mut stored, intent)?;
                file.deletes = Some(DeleteFile {
                    since: Some(since),
                    ..DeleteFile::new(stored, file.stored.id)
                });
            }
            if file.stored.life.end.is_some() {
                file.deletes
                    .take()
                    .map_or(Ok(()), |deletes| self.put(&EndedFile::Deletes(deletes)))?;
                self.put(&EndedFile::Data(file.into()))?;
            } else {
                stats.include(table, &added)?;
                stats.deleted_rows +=
                    file.deletes.as_ref().map_or(0, |deletes| u64::from(deletes.stored.rows));
                self.put(&file)?;
            }
        }
        Ok(())
    }

    /// Takes files, and all the delete files that they have had, out of every lake snapshot.
    fn unlist(
        &self,
        history: &TableHistory,
        files: Vec<DataFile>,
        stats: &mut TableStats,
    ) -> Result<()> {
        let schedule = |stored: &StoredFile| self.schedule(stored, history.storage, true);
        let mut with_deletes = BTreeSet::new();
        for DataFile { stored, deletes, .. } in files {
            stats.rows -= u64::from(stored.rows);
            stats.bytes -= stored.checksums.bytes;
            schedule(&stored)?;
            if let Some(deletes) = deletes {
                stats.deleted_rows -= u64::from(deletes.stored.rows);
                schedule(&deletes.stored)?;
                with_deletes.insert(stored.id);
            }
        }
        if with_deletes.is_empty() {
            return Ok(());
        }
        for ended in self.catalog.under::<EndedFile>(Key::of(history.oid.0))? {
            if matches!(&ended, EndedFile::Deletes(file) if with_deletes.contains(&file.data_file))
            {
                self.remove(&ended).and_then(|()| schedule(ended.stored()))?;
            }
        }
        Ok(())
    }
}
