//! Moving inline rows, or the rows of files, to new files without changing any lake snapshot.
//!
//! Each row takes its id and the snapshot that added it along, so the new files can replace the old
//! in the past too. The rows that have been deleted go to files of their own, which have ended and
//! cost the present nothing. Only the rows that no snapshot sees are dropped.

use std::collections::BTreeMap;
use std::sync::Arc;

use tarn_catalog::Relation;
use tarn_sql::lake::{Host, Scan};
use tarn_types::{Error, Result, Value};

use super::delete_file::{self, dated_rows, predecessors};
use super::load::Load;
use super::writer::Writer;
use crate::catalog::inline::{self, InlineRow};
use crate::catalog::lineage::{self, ROW_ID_FIELD, SNAPSHOT_FIELD};
use crate::catalog::pending::{AddedFile, DatedDeletes, Merge, MergeInputs, MergedFile};
use crate::catalog::records::{Lifespan, Lineage, SnapshotId};
use crate::catalog::store::Catalog;
use crate::read::manifest::{ListedFile, Manifest};
use crate::read::plan::{ScanPlan, split_row_id};

/// Is asked now and then whether to go on.
pub type Check<'a> = &'a dyn Fn() -> Result<()>;

const ROWS_PER_CHECK: usize = 4096;

/// Writes all of a table's inline rows to files. Returns `None` if there are none.
pub fn flush(
    writer: &Arc<Writer>,
    host: &Host,
    table: &Relation,
    check: Check,
) -> Result<Option<Merge>> {
    let mut rows = Catalog::of(host).inline_rows(table.oid).peekable();
    let first = match rows.peek() {
        None => return Ok(None),
        Some(row) => row.as_ref().map_err(Error::clone)?.id,
    };
    let mut last = first;
    let mut merger = Merger::new(writer, host, table, "flush")?;
    for (count, row) in rows.enumerate() {
        let InlineRow { id, life, values, .. } = row?;
        if count % ROWS_PER_CHECK == 0 {
            check()?;
        }
        inline::decode(table, &values, &mut merger.values)?;
        merger.push(id, life)?;
        last = id;
    }
    merger.finish(MergeInputs::Inline(first..=last)).map(Some)
}

/// Merges committed files.
pub fn files(
    writer: &Arc<Writer>,
    host: &Host,
    table: &Relation,
    files: &[ListedFile],
    check: Check,
) -> Result<Merge> {
    let mut merger = Merger::new(writer, host, table, "compact")?;
    let extended = merger.table.clone();
    let positions: Vec<_> = extended.live_columns().map(|(position, _)| position).collect();
    let mut inputs = Vec::new();
    for file in files {
        let record = file.record()?;
        inputs.push(record.stored.id);
        let deleted = dated_rows(&writer.reader, host, table, &predecessors(host, file)?)?;
        let mut deleted = deleted.into_iter().peekable();
        let plan =
            ScanPlan::new(Manifest { files: vec![file.whole()] }, &extended, &positions, &[])?;
        let mut scan = writer.reader.rows(host.clone(), plan);
        while let Some(mut batch) = scan.advance()? {
            check()?;
            for (at, &row) in batch.rows.iter().enumerate() {
                for (&position, column) in positions.iter().zip(&mut batch.columns) {
                    merger.values[position] = std::mem::take(&mut column[at]);
                }
                let position = split_row_id(row).1;
                let (id, begin) = match merger.values[..] {
                    [.., Value::Int(id), Value::Int(begin)] => {
                        (id as u64, SnapshotId(begin as u64))
                    }
                    _ => (record.row_id_start + u64::from(position), record.stored.life.begin),
                };
                let end = deleted.next_if(|row| row.0 == position).map(|row| row.1);
                merger.push(id, Lifespan { begin, end })?;
            }
        }
    }
    merger.finish(MergeInputs::Files(inputs))
}

impl MergedFile {
    /// Records which snapshots deleted some of the rows, which are in order. If they are all its
    /// rows, the file ends.
    pub fn delete(
        &mut self,
        writer: &Writer,
        host: &Host,
        table: &Relation,
        mut rows: Vec<(u32, SnapshotId)>,
    ) -> Result<()> {
        let record = &mut self.added.file;
        if rows.len() == record.stored.rows as usize {
            // The last rows to go are deleted by the end of the file.
            record.stored.life.end = rows.iter().map(|row| row.1).max();
            rows.retain(|row| Some(row.1) < record.stored.life.end);
        }
        let snapshots = || rows.iter().map(|row| row.1);
        let Some((since, last)) = snapshots().min().zip(snapshots().max()) else { return Ok(()) };
        let listed = writer.reader.listed(host, table, record.clone())?;
        let mut file = delete_file::write(writer, host, table, &listed, rows.into_iter(), true)?;
        file.stored.life = Lifespan { begin: last, end: record.stored.life.end };
        self.deletes = Some(DatedDeletes { stored: file.stored, intent: file.intent, since });
        Ok(())
    }
}

struct Merger<'a> {
    writer: &'a Writer,
    host: &'a Host,
    /// The table with the columns of the lineage.
    table: Arc<Relation>,
    /// The row that is pushed next.
    values: Vec<Value>,
    oldest: SnapshotId,
    live: Load,
    dead: Load,
    /// The snapshot that deleted each row of `dead`, by its id.
    ends: BTreeMap<u64, SnapshotId>,
}

impl<'a> Merger<'a> {
    fn new(
        writer: &'a Arc<Writer>,
        host: &'a Host,
        table: &Relation,
        kind: &'static str,
    ) -> Result<Merger<'a>> {
        let table = Arc::new(lineage::extended(table)?);
        let load = || Load::new(writer.clone(), host.clone(), table.clone(), kind);

        Ok(Merger {
            values: vec![Value::Null; table.columns.len()],
            oldest: Catalog::of(host).oldest_snapshot()?,
            live: load()?,
            dead: load()?,
            ends: BTreeMap::new(),
            writer,
            host,
            table,
        })
    }

    fn push(&mut self, id: u64, life: Lifespan) -> Result<()> {
        if let [.., own_id, begin] = &mut self.values[..] {
            (*own_id, *begin) = (Value::Int(id as i64), life.begin.into());
        }
        match life.end {
            None => self.live.push(&self.values),
            Some(end) if end <= life.begin.max(self.oldest) => Ok(()),
            Some(end) => {
                self.ends.insert(id, end);
                self.dead.push(&self.values)
            }
        }
    }

    fn finish(self, inputs: MergeInputs) -> Result<Merge> {
        let Merger { writer, host, table, live, dead, ends, .. } = self;
        let mut outputs = Vec::new();
        for added in live.finish()? {
            outputs.push(MergedFile { added: with_lineage(added)?, deletes: None });
        }
        for added in dead.finish()? {
            let mut output = MergedFile { added: with_lineage(added)?, deletes: None };
            let file = writer.reader.listed(host, &table, output.added.file.clone())?;
            let ids =
                file.row_ids(host, &writer.reader.footers, 0..output.added.file.stored.rows)?;
            let rows = (0..).zip(ids).map(|(position, id)| (position, ends[&id]));
            output.delete(writer, host, &table, rows.collect())?;
            outputs.push(output);
        }
        let snapshot = Catalog::of(host).last_snapshot()?.map(|last| last.id).unwrap_or_default();
        Ok(Merge { snapshot, inputs, outputs })
    }
}

/// Turns the statistics of the two hidden columns into the file's lineage.
fn with_lineage(mut added: AddedFile) -> Result<AddedFile> {
    let mut bounds = |field| {
        added.sketches.remove(&field);
        let stats = added.file.stats.remove(&field)?;
        Some((stats.min?.parse().ok()?, stats.max?.parse().ok()?))
    };
    let found = bounds(ROW_ID_FIELD).zip(bounds(SNAPSHOT_FIELD));
    let ((first_id, last_id), (first, last)) =
        found.ok_or_else(|| Error::internal("a merged file has no lineage"))?;
    added.file.row_id_start = first_id;
    added.file.stored.life = Lifespan::from(SnapshotId(first));
    added.file.lineage = Some(Lineage { row_ids: first_id..=last_id, last: SnapshotId(last) });
    Ok(added)
}
