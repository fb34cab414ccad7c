//! Reading a file's row groups as vectors.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use parquet::DecodeResult;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowSelection};
use parquet::arrow::push_decoder::ParquetPushDecoderBuilder;
use roaring::RoaringBitmap;
use tarn_batch::{BATCH_ROWS, SqlType, vector};
use tarn_sql::lake::Test;
use tarn_sql::lake::batch::BATCH_BYTES;
use tarn_types::{Result, Value};

use super::bounds::Bounds;
use super::convert;
use super::footer::Footer;
use super::prune::ChunkStats;
use super::shape::Matching;
use crate::error::{damaged, internal};
use crate::storage::file::File;

/// A column to read.
#[derive(Clone)]
pub struct WantedColumn {
    pub source: ValueSource,
    pub sql: SqlType,
}

#[derive(Clone)]
pub enum ValueSource {
    /// The column at this position in the file.
    Column(usize),
    /// The value of all rows, in a file that is older than the column.
    Constant(Value),
}

/// A file, and what is to be read of it.
pub struct FileRead {
    pub file: File,
    pub footer: Arc<Footer>,
    pub wanted: Vec<WantedColumn>,
    pub deleted: RoaringBitmap,
}

impl FileRead {
    /// Returns the positions in a row group of the rows that may pass these tests, each of which is
    /// on one of the wanted columns.
    pub fn candidates(
        &self,
        group: usize,
        rows: Range<u32>,
        tests: &[(usize, Test)],
    ) -> Result<RoaringBitmap> {
        let mut candidates = RoaringBitmap::new();
        candidates.insert_range(rows.clone());
        for (at, test) in tests {
            let WantedColumn { source, sql } = &self.wanted[*at];
            match *source {
                _ if candidates.is_empty() => break,
                ValueSource::Column(column) => {
                    let chunk = ChunkStats {
                        footer: &self.footer,
                        group,
                        rows: rows.clone(),
                        column,
                        sql: *sql,
                    };
                    self.file.decode(|| {
                        chunk.prune(test, &mut candidates);
                        Result::<_>::Ok(())
                    })?;
                }
                ValueSource::Constant(ref value) if Bounds::exactly(value).may_pass(test) => {}
                ValueSource::Constant(_) => candidates.clear(),
            }
        }
        Ok(candidates - &self.deleted)
    }

    /// Returns how many rows of a row group make a batch. The number does not depend on the wanted
    /// columns, so that cached columns line up with columns that are read later.
    fn batch_rows(&self, group: usize) -> usize {
        let chunks = self.footer.metadata.metadata().row_group(group).columns().iter();
        let bytes = chunks.map(|chunk| {
            // The elements of lists may take next to no room in the file.
            let is_repeated = chunk.column_descr().max_rep_level() > 0;
            let elements = if is_repeated {
                chunk.num_values().saturating_mul(size_of::<Value>() as i64)
            } else {
                0
            };
            chunk
                .uncompressed_size()
                .max(chunk.unencoded_byte_array_data_bytes().unwrap_or(0))
                .max(elements)
        });
        let row_bytes = bytes.fold(0, i64::saturating_add).max(0) as usize
            / self.footer.group_rows(group).max(1);
        (2 * BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS)
    }

    /// Fetches the bytes of the `chosen` rows of a row group. At least one row must be chosen.
    pub async fn fetch(
        self: Arc<Self>,
        group: usize,
        rows: Range<u32>,
        chosen: &RoaringBitmap,
    ) -> Result<RowGroupDecoder> {
        let mut columns: Vec<_> = self
            .wanted
            .iter()
            .filter_map(|wanted| match wanted.source {
                ValueSource::Column(column) => Some(self.footer.root_for(column, wanted.sql)),
                ValueSource::Constant(_) => None,
            })
            .collect();
        columns.sort_unstable();
        columns.dedup();
        let rows_left = chosen.len() as usize;
        let batch_rows = self.batch_rows(group);
        if columns.is_empty() {
            return Ok(RowGroupDecoder {
                read: self,
                reader: None,
                columns,
                rows_left,
                batch_rows,
                is_narrow: false,
            });
        }
        let file = &self.file;
        let metadata = &self.footer.metadata;
        let mut builder = ParquetPushDecoderBuilder::new_with_metadata(metadata.clone())
            .with_row_groups(vec![group])
            .with_projection(ProjectionMask::roots(metadata.parquet_schema(), columns.clone()));
        // The batch size is cut to the file's count of rows, which some writers leave at 0.
        if metadata.metadata().file_metadata().num_rows() > 0 {
            builder = builder.with_batch_size(batch_rows);
        }
        if rows_left < rows.len() {
            let mut runs = chosen.iter();
            let runs = std::iter::from_fn(|| runs.next_range());
            let runs = runs.map(|run| {
                (run.start() - rows.start) as usize..(run.end() + 1 - rows.start) as usize
            });
            builder =
                builder.with_row_selection(RowSelection::from_consecutive_ranges(runs, rows.len()));
        }
        let mut decoder = file.decode(|| builder.build())?;
        loop {
            match file.decode(|| decoder.try_next_reader())? {
                DecodeResult::NeedsData(ranges) => {
                    let bytes = file.read(&ranges).await?;
                    file.decode(|| decoder.push_ranges(ranges, bytes))?;
                }
                DecodeResult::Data(reader) => {
                    return Ok(RowGroupDecoder {
                        read: self,
                        reader: Some(reader),
                        columns,
                        rows_left,
                        batch_rows,
                        is_narrow: false,
                    });
                }
                DecodeResult::Finished => return Err(damaged(&file.place, "a row group is empty")),
            }
        }
    }
}

/// Decodes one row group, with no more waiting for the disk.
pub struct RowGroupDecoder {
    read: Arc<FileRead>,
    reader: Option<ParquetRecordBatchReader>,
    /// The file's top-level fields that the reader yields, in order.
    columns: Vec<usize>,
    rows_left: usize,
    batch_rows: usize,
    is_narrow: bool,
}

impl RowGroupDecoder {
    /// Lets a decimal that the file has in 64 bits stay in 64 bits.
    pub fn narrow(self) -> RowGroupDecoder {
        RowGroupDecoder { is_narrow: self.read.file.is_checked(), ..self }
    }

    /// Returns the next batch: its number of rows, and a vector for each wanted column.
    pub fn advance(&mut self) -> Result<Option<(usize, Vec<ArrayRef>)>> {
        let Some((rows, stored)) = self.advance_stored()? else { return Ok(None) };
        let vectors =
            self.read.wanted.iter().zip(stored).map(|(wanted, stored)| match &wanted.source {
                ValueSource::Column(_) => stored.ok_or_else(|| internal("a column was not read")),
                ValueSource::Constant(value) => {
                    let one = vector::from_values(wanted.sql, std::slice::from_ref(value))?;
                    take(&one, &UInt32Array::from_value(0, rows), None).map_err(internal)
                }
            });
        Ok(Some((rows, vectors.collect::<Result<_>>()?)))
    }

    /// Is like [`advance`](Self::advance), but makes no vector of a constant.
    pub fn advance_stored(&mut self) -> Result<Option<(usize, Vec<Option<ArrayRef>>)>> {
        let FileRead { file, footer, wanted, .. } = &*self.read;
        if self.rows_left == 0 {
            return Ok(None);
        }
        let (rows, stored) = match &mut self.reader {
            None => (self.rows_left.min(self.batch_rows), Vec::new()),
            Some(reader) => match file.decode(|| reader.next().transpose())? {
                Some(batch) if batch.num_rows() <= self.rows_left => {
                    (batch.num_rows(), batch.into_parts().1)
                }
                _ => {
                    return Err(damaged(
                        &file.place,
                        "a row group does not have the rows that it says",
                    ));
                }
            },
        };
        self.rows_left -= rows;
        let vectors = wanted.iter().map(|WantedColumn { source, sql }| match source {
            ValueSource::Column(column) => {
                let root = footer.root_for(*column, *sql);
                let stored = &stored[self.columns.partition_point(|&other| other < root)];
                if let (true, &DataType::Decimal64(_, scale)) = (self.is_narrow, stored.data_type())
                    && sql.as_decimal().is_some_and(|(_, wanted)| wanted as i8 == scale)
                {
                    return Ok(Some(stored.clone()));
                }
                let matching =
                    if file.is_checked() { Matching::ByPosition } else { Matching::ByName };
                let checked =
                    footer.roots[root].shape.vector(stored, *sql, matching).and_then(|vector| {
                        let vector = vector.map_or_else(|| convert::decode(stored, *sql), Ok)?;
                        // The values of a file that has checksums were checked when the file joined the lake.
                        if file.is_checked() { Ok(vector) } else { convert::check(vector) }
                    });
                let name = &footer.columns[*column].name;
                let file = &file.place;
                checked
                    .map(Some)
                    .map_err(|error| error.with_context(format!("file \"{file}\", column {name}")))
            }
            ValueSource::Constant(_) => Ok(None),
        });
        Ok(Some((rows, vectors.collect::<Result<_>>()?)))
    }
}
