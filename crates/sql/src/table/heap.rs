//! The access method of row tables: rows and index entries are keys in the table's own spaces.

use std::ops::Bound;
use std::sync::Arc;

use tarn_catalog::{Index, IntoSql, Relation, Statistics};
use tarn_mvcc::{Counter, Direction, Disposal, Loader, Locked, RowLock, SpaceId, View, Wait};
use tarn_plan::PlannerEnv;
use tarn_types::{Result, Value};

use super::evaluator::RowEvaluator;
use super::index::IndexEntry;
use super::method::{AccessMethod, RowWriter, Visitor};
use super::wide::{Annex, Destination, Purpose, RowEncoder};
use super::{Entries, RowId, decode, integrity};
use crate::exec::{IndexScan, InvertedScan, Operator, SeqScan, UnionScan};
use crate::transaction::Context;

pub(super) struct HeapMethod;

impl AccessMethod for HeapMethod {
    fn scan(&self, scan: Arc<tarn_plan::Scan>) -> Box<dyn Operator> {
        if scan.index.is_some() {
            Box::new(IndexScan::new(scan))
        } else if scan.inverted().is_some() {
            Box::new(InvertedScan::new(scan))
        } else if scan.reads_index() {
            Box::new(UnionScan::new(scan))
        } else {
            Box::new(SeqScan::new(scan))
        }
    }

    fn visit(
        &self,
        context: &Context,
        view: &View,
        table: &Relation,
        wanted: &[bool],
        visitor: &mut Visitor,
    ) -> Result<()> {
        let mut values = vec![Value::Null; wanted.len()];
        let mut scan = view.scan_all(table.space);
        while let Some(entry) = scan.advance().sql()? {
            context.check()?;
            decode(table, entry.value, wanted, &mut values, Annex { view, rows: table.space })?;
            if !visitor(RowId::from_end(entry.key)?, &values)? {
                break;
            }
        }
        Ok(())
    }

    fn writer(&self, _: &Context, _: &View, _: &Arc<Relation>) -> Result<Box<dyn RowWriter>> {
        Ok(Box::new(HeapWriter::default()))
    }

    fn truncate(&self, context: &Context, table: &Relation) -> Result<()> {
        let catalog = context.catalog();
        let mut table = catalog.table_for_update(table.oid)?;
        replace_spaces(context, &mut table, Disposal::Dropped)?;
        catalog.put_table(&table)?;
        catalog.put_statistics(table.oid, None)
    }

    fn statistics(&self, context: &Context, table: &Relation) -> Result<Option<Arc<Statistics>>> {
        context.catalog().statistics(table.oid)
    }

    fn bytes(&self, context: &Context, table: &Relation) -> Result<u64> {
        Ok(space_bytes(context, table.space)? + space_bytes(context, table.space.annex())?)
    }

    fn needs_analysis(&self) -> bool {
        true
    }
}

/// Gives a table and its indexes new spaces. Older snapshots go on reading the old ones.
pub(crate) fn replace_spaces(
    context: &Context,
    table: &mut Relation,
    disposal: Disposal,
) -> Result<()> {
    context.note_write_to(table)?;
    let transaction = &context.transaction;
    table.indexes.iter_mut().for_each(Index::renew);
    let index_spaces = table.indexes.iter_mut().map(|index| &mut index.space);
    for space in index_spaces.chain([&mut table.space]) {
        *space = transaction.replace_space(*space, disposal).sql()?;
    }
    Ok(())
}

#[derive(Default)]
struct HeapWriter {
    encoder: RowEncoder,
    loaders: Option<Box<Loaders>>,

    entry: IndexEntry,
    /// The entries of the row that is being deleted.
    deleted: Entries,
}

/// The loaders of a load that is under way.
///
/// A row's key is a fresh id, and so is the end of an index entry that may repeat. Nobody else can
/// write those keys, so a load sends them to the base in sorted runs. A unique entry must conflict
/// with other writers of its key, so it is written as any other command's.
struct Loaders {
    rows: Loader,
    indexes: Vec<Loader>,
}

impl Loaders {
    fn new(evaluator: &RowEvaluator) -> Loaders {
        let loader = |space| evaluator.transaction().loader(&evaluator.view, space);
        Loaders {
            rows: loader(evaluator.table.space),
            indexes: evaluator.table.indexes.iter().map(|index| loader(index.space)).collect(),
        }
    }
}

impl RowEvaluator {
    fn destination(&self) -> Destination<'_> {
        Destination { context: &self.context, view: &self.view, table: &self.table }
    }

    /// Replaces or deletes a row, and deletes the wide values that it no longer has.
    fn replace_row(&self, row: RowId, new: Option<&[u8]>) -> Result<()> {
        let replaced = self.transaction().replace(&self.view, self.table.space, &row.key(), new);
        replaced.sql()?.map_or(Ok(()), |replaced| {
            RowEncoder::release(self.destination(), &replaced.value, new.unwrap_or_default())
        })
    }
}

impl RowWriter for HeapWriter {
    fn new_row_id(&self, context: &Context) -> Result<RowId> {
        context.engine().next_id(Counter::Row).map(RowId).sql()
    }

    fn lock(&mut self, evaluator: &RowEvaluator, row: RowId, lock: RowLock) -> Result<Locked> {
        let RowEvaluator { view, table, .. } = evaluator;
        evaluator.transaction().lock_row(view, table.space, &row.key(), lock, Wait::Block).sql()
    }

    fn load(&mut self, evaluator: &mut RowEvaluator, row: RowId, values: &[Value]) -> Result<()> {
        let stored = self.encoder.encode(evaluator.destination(), values, Purpose::Load)?;
        let entry = &mut self.entry;
        let Loaders { rows, indexes } =
            &mut **self.loaders.get_or_insert_with(|| Box::new(Loaders::new(evaluator)));
        rows.push(&row.key(), stored).sql()?;

        for (position, loader) in indexes.iter_mut().enumerate() {
            if evaluator.table.indexes[position].is_inverted() {
                evaluator.load_inverted(position, row, values, loader)?;
                continue;
            }
            if !evaluator.entry(position, values, row, entry)? {
                continue;
            }
            if entry.is_unique() {
                evaluator.add_unique(position, entry, values)?;
            } else {
                loader.push(&entry.key, &[]).sql()?;
            }
        }
        integrity::note_write(evaluator, row, None, Some(values))
    }

    fn insert(
        &mut self,
        evaluator: &mut RowEvaluator,
        row: RowId,
        values: &[Value],
        done: &[usize],
    ) -> Result<()> {
        let stored = self.encoder.encode(evaluator.destination(), values, Purpose::Insert)?;
        let space = evaluator.table.space;
        evaluator.transaction().insert_fresh(&evaluator.view, space, &row.key(), stored).sql()?;
        let mut entry = IndexEntry::default();
        for position in (0..evaluator.table.indexes.len()).filter(|at| !done.contains(at)) {
            if evaluator.table.indexes[position].is_inverted() {
                evaluator.write_inverted(position, row, None, Some(values))?;
                continue;
            }
            if !evaluator.entry(position, values, row, &mut entry)? {
                continue;
            }
            if entry.is_unique() {
                evaluator.add_unique(position, &entry, values)?;
            } else {
                evaluator.add_entry(position, &entry.key, true)?;
            }
        }
        integrity::note_write(evaluator, row, None, Some(values))
    }

    /// An index whose key is unchanged is not touched.
    fn update(
        &mut self,
        evaluator: &mut RowEvaluator,
        row: RowId,
        old: &[Value],
        new: &[Value],
    ) -> Result<()> {
        let stored =
            self.encoder.encode(evaluator.destination(), new, Purpose::Update(row, old))?;
        evaluator.replace_row(row, Some(stored))?;
        for position in 0..evaluator.table.indexes.len() {
            let index = &evaluator.table.indexes[position];
            if index.is_inverted() {
                evaluator.write_inverted(position, row, Some(old), Some(new))?;
                continue;
            }
            if !index.is_computed() && index.positions().all(|at| old[at] == new[at]) {
                continue;
            }
            let before = evaluator.new_entry(position, old, row)?;
            let after = evaluator.new_entry(position, new, row)?;
            if before == after {
                continue;
            }
            if let Some(entry) = before {
                evaluator.delete_entry(position, &entry.key)?;
            }
            match after {
                Some(entry) if entry.is_unique() => evaluator.add_unique(position, &entry, new)?,
                Some(entry) => evaluator.add_entry(position, &entry.key, false)?,
                None => {}
            }
        }
        integrity::note_write(evaluator, row, Some(old), Some(new))
    }

    fn delete(&mut self, evaluator: &mut RowEvaluator, row: RowId, old: &[Value]) -> Result<()> {
        // The row goes last, since a function in an index expression may look it up by another index.
        evaluator.delete_entries(row, old, &mut self.deleted)?;
        evaluator.replace_row(row, None)?;
        integrity::note_write(evaluator, row, Some(old), None)
    }

    fn finish(&mut self) -> Result<()> {
        self.encoder.finish()?;

        let Some(loaders) = self.loaders.take() else { return Ok(()) };
        loaders.indexes.into_iter().chain([loaders.rows]).try_for_each(Loader::finish).sql()
    }
}

/// Estimates the bytes of a space's keys and values from their number and a sample. All spaces
/// share the pages of one file, so no space has a size of its own on disk.
pub(crate) fn space_bytes(context: &Context, space: SpaceId) -> Result<u64> {
    const SAMPLE_KEYS: u64 = 500;
    let view = context.transaction.newest_view().untracked();
    let mut keys = 0;
    let mut bytes = 0;
    for direction in [Direction::Forward, Direction::Backward] {
        let mut scan = view.scan(space, (Bound::Unbounded, Bound::Unbounded), direction);
        for _ in 0..SAMPLE_KEYS {
            let Some(entry) = scan.advance().sql()? else {
                return Ok(if direction == Direction::Forward { bytes } else { bytes / 2 });
            };
            keys += 1;
            bytes += (entry.key.len() + entry.value.len()) as u64;
        }
    }
    Ok((bytes as f64 / keys as f64 * context.count_rows(space)?.max(SAMPLE_KEYS) as f64) as u64)
}
