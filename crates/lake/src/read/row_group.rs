//! Reading one row group as batches, with the help of the columns that are already decoded.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::compute::filter_record_batch;
use futures::stream::{self, StreamExt};
use roaring::RoaringBitmap;
use tarn_batch::{Batches, ScanShape, record_batch};
use tarn_types::Result;

use super::column_cache::{ColumnCache, ColumnKey, Decoded};
use super::packed::Packed;
use super::plan::ScanPlan;
use crate::error::internal;
use crate::parquet::read::{FileRead, RowGroupDecoder, ValueSource};

/// What the row groups of one scan share.
pub struct BatchScan {
    pub plan: Arc<ScanPlan>,
    pub shape: ScanShape,
    pub cache: Arc<ColumnCache>,
}

/// Where the values of one column come from.
enum ColumnSource {
    Cached(Decoded),
    /// The batches are read from the file, and gathered for the cache.
    Kept(ColumnKey, Vec<Packed>),
    Read,
}

struct RowGroupScan {
    scan: Arc<BatchScan>,
    read: Arc<FileRead>,
    columns: Vec<ColumnSource>,
    /// Yields the columns that are not cached.
    batches: RowGroupDecoder,
    /// How many batches have been yielded.
    count: usize,
    /// How many rows those batches had.
    rows_read: usize,
    /// The positions of the rows that are left, if the whole row group is read.
    rows: Range<u32>,
    /// The positions that are wanted, if the whole row group is read and they are not all.
    chosen: Option<RoaringBitmap>,
}

impl BatchScan {
    pub async fn read(
        self: Arc<Self>,
        read: Arc<FileRead>,
        group: usize,
        rows: Range<u32>,
    ) -> Result<Batches> {
        let chosen = read.candidates(group, rows.clone(), &self.plan.tests)?;
        if chosen.is_empty() {
            return Ok(stream::empty().boxed());
        }
        // The cache has only whole row groups, so it is used only if most rows are wanted.
        let is_whole = chosen.len() as usize > rows.len() / 2;
        let column = |at| if is_whole { self.column(&read, group, at) } else { ColumnSource::Read };
        let columns: Vec<_> = (0..read.wanted.len()).map(column).collect();
        let is_whole = columns.iter().any(|column| !matches!(column, ColumnSource::Read));
        let wanted = read
            .wanted
            .iter()
            .zip(&columns)
            .filter(|(_, source)| !matches!(source, ColumnSource::Cached(_)));
        let file = read.file.clone();
        let footer = read.footer.clone();
        let wanted = wanted.map(|(wanted, _)| wanted.clone()).collect();
        let rest = Arc::new(FileRead { file, footer, wanted, deleted: RoaringBitmap::new() });
        let mut all = RoaringBitmap::new();
        all.insert_range(rows.clone());
        let batches =
            rest.fetch(group, rows.clone(), if is_whole { &all } else { &chosen }).await?.narrow();
        let chosen = Some(chosen).filter(|chosen| is_whole && *chosen != all);
        let mut group = RowGroupScan {
            scan: self,
            read,
            columns,
            batches,
            count: 0,
            rows_read: 0,
            rows,
            chosen,
        };
        Ok(stream::iter(std::iter::from_fn(move || group.advance().transpose())).boxed())
    }

    fn column(&self, read: &FileRead, group: usize, at: usize) -> ColumnSource {
        // Another program's file is not cached, since decoding may fail on a row that is not
        // wanted.
        let (ValueSource::Column(column), true) = (&read.wanted[at].source, read.file.is_checked())
        else {
            return ColumnSource::Read;
        };
        let file = read.file.identity.clone();
        let sql = read.wanted[at].sql;
        let form = self.shape.forms[at];
        let key = ColumnKey { file, group, column: *column, sql, form };
        // Packed, a column takes about as much as its pages do without their compression.
        let bytes_per_row =
            read.footer.page_bytes(group, *column).div_ceil(read.footer.group_rows(group));
        match self.cache.get(&key) {
            Some(decoded) => ColumnSource::Cached(decoded),
            // A file in memory is made for one scan.
            None if read.file.place.is_in_memory() => ColumnSource::Read,
            None if self.cache.is_worth_keeping(bytes_per_row * self.plan.rows) => {
                ColumnSource::Kept(key, Vec::new())
            }
            None => ColumnSource::Read,
        }
    }
}

impl RowGroupScan {
    fn advance(&mut self) -> Result<Option<RecordBatch>> {
        let BatchScan { plan, shape, cache } = &*self.scan;
        let Some((rows, vectors)) = self.batches.advance()? else {
            for column in self.columns.drain(..) {
                if let ColumnSource::Kept(key, batches) = column {
                    cache.keep(key, batches.into());
                }
            }
            return Ok(None);
        };
        let mut vectors = vectors.iter();
        let mut arrays = Vec::with_capacity(self.columns.len());
        for ((source, column), form) in
            self.columns.iter_mut().zip(&plan.columns).zip(&*shape.forms)
        {
            let array = match source {
                ColumnSource::Cached(decoded) => {
                    decoded.get(self.count).map(Packed::unpack).transpose()?
                }
                _ => vectors
                    .next()
                    .map(|vector| form.adopt(column.sql, vector))
                    .transpose()
                    .map_err(|error| column.blame(error, &self.read))?,
            };
            arrays.extend(array);
            if let ColumnSource::Kept(_, kept) = source {
                kept.extend(arrays.last().map(Packed::new));
                // Strings that a dictionary holds once can take far more than their pages.
                let bytes: usize = kept.iter().map(Packed::bytes).sum();
                if !cache.is_worth_keeping(bytes * plan.rows / (self.rows_read + rows)) {
                    *source = ColumnSource::Read;
                }
            }
        }
        self.count += 1;
        self.rows_read += rows;
        let batch = record_batch::new(&shape.schema, rows, arrays)?;
        let start = self.rows.start;
        self.rows.start += rows as u32;
        let Some(chosen) = &self.chosen else { return Ok(Some(batch)) };
        let mut mask = BooleanBufferBuilder::new(rows);
        let mut runs = chosen.range(start..self.rows.start);
        while let Some(run) = runs.next_range() {
            mask.append_n((run.start() - start) as usize - mask.len(), false);
            mask.append_n((run.end() - run.start() + 1) as usize, true);
        }
        mask.resize(rows);
        filter_record_batch(&batch, &BooleanArray::new(mask.finish(), None))
            .map(Some)
            .map_err(internal)
    }
}
