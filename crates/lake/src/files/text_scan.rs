//! Reading CSV and JSON files as vectors. One thread at a time cuts the text into blocks, and each
//! block is decoded by the thread that takes it.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use tarn_batch::{BATCH_ROWS, ScanShare, vector};
use tarn_sql::lake::batch::BATCH_BYTES;
use tarn_types::{Charset, Neutral, Result, Value, err};

use super::column::{ColumnBuilder, Reading, clip};
use super::field::Field;
use super::records::{Block, Blocks, Key, Layout, RecordReader};
use super::text::Text;
use crate::error::internal;
use crate::storage::file::File;
use crate::storage::place::Place;

const BLOCK_BYTES: usize = 1 << 20;

/// A file, as it was when its columns were found.
#[derive(Clone, Serialize, Deserialize)]
pub struct TextFile {
    pub place: Place,
    pub identity: Arc<str>,
    pub encoding: Option<String>,
    pub layout: Layout,
    /// For each field of CSV, the position of its column in the table.
    pub positions: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct TextScan {
    /// Each file, with the values that its path gives, by the positions of their columns.
    pub files: Vec<(TextFile, BTreeMap<usize, Value>)>,
    pub columns: Vec<TextColumn>,
    /// For each of the table's columns, its place in `columns` if it is read.
    pub wanted: Vec<Option<usize>>,
    /// The position in the table of each key of JSON.
    pub keys: BTreeMap<String, usize>,
}

#[derive(Serialize, Deserialize)]
pub struct TextColumn {
    pub position: usize,
    pub name: String,
    pub reading: Reading,
}

/// A number of rows, and a vector for each column.
pub type Vectors = (usize, Vec<ArrayRef>);

impl TextScan {
    /// Yields the blocks of all the files in order, or one worker's share of them.
    pub fn blocks(
        self: Arc<Self>,
        share: Option<ScanShare>,
    ) -> BoxStream<'static, Result<BlockDecoder>> {
        let of_file = move |file: usize| {
            let scan = self.clone();
            async move {
                let Some((listed, _)) = scan.files.get(file) else { return Ok(None) };
                let blocks = stream::try_unfold(listed.open().await?, |mut blocks| async {
                    Result::<_>::Ok(blocks.next(BLOCK_BYTES).await?.map(|block| (block, blocks)))
                });
                let decoders = blocks.enumerate().map(move |(number, block)| {
                    let mut block = block?;
                    if share.is_some_and(|share| !share.has(file, number)) {
                        block.records.clear();
                    }
                    let reader = RecordReader::new(&scan.files[file].0.layout);
                    Ok(BlockDecoder { scan: scan.clone(), file, block, reader, next: 0 })
                });
                Result::<_>::Ok(Some((decoders, file + 1)))
            }
        };
        stream::try_unfold(0, of_file).try_flatten().boxed()
    }
}

impl TextFile {
    async fn open(&self) -> Result<Blocks> {
        let file = File::open(self.place.clone(), None).await?;
        file.require_identity(&self.identity)?;
        let encoding = self.encoding.as_deref().and_then(Charset::named);
        Ok(Blocks::new(Text::new(file, encoding), self.layout.clone()))
    }
}

pub struct BlockDecoder {
    scan: Arc<TextScan>,
    file: usize,
    block: Block,
    reader: RecordReader,
    /// The first record that has not been read.
    next: usize,
}

impl Iterator for BlockDecoder {
    type Item = Result<Vectors>;

    fn next(&mut self) -> Option<Result<Vectors>> {
        (self.next < self.block.records.len()).then(|| self.batch())
    }
}

impl BlockDecoder {
    fn batch(&mut self) -> Result<Vectors> {
        let TextScan { files, columns, wanted, keys } = &*self.scan;
        let (file, constants) = &files[self.file];
        // Nulls take room in a vector, though they take none in JSON.
        let rows_max = (BATCH_BYTES / size_of::<Value>() / columns.len().max(1)).min(BATCH_ROWS);
        let records = self.next..self.block.records.len().min(self.next + rows_max);
        self.next = records.end;
        let builders =
            columns.iter().map(|column| ColumnBuilder::new(column.reading, records.len()));
        let mut builders = builders.collect::<Result<Vec<_>>>()?;
        // The columns that a record may leave out, and what they then hold.
        let is_json = matches!(file.layout, Layout::Json);
        let defaults = columns.iter().enumerate().filter(|_| is_json).map(|(at, column)| {
            let constant = constants.get(&column.position).filter(|value| !value.is_null());
            Ok((
                at,
                constant.map(|value| column.reading.sql.ty.to_text(value, &Neutral)).transpose()?,
            ))
        });
        let defaults = defaults.collect::<Result<Vec<_>>>()?;
        let mut rows = 0;
        for record in records {
            let mut faulty = None;
            let read = self.reader.read(&self.block, record, |key, field| {
                let position = match key {
                    Key::Position(at) => file.positions[at],
                    Key::Name(name) => *keys.get(name).ok_or_else(|| {
                        err!(INVALID_TEXT_REPRESENTATION, "key \"{}\" is in none of the sampled records", clip(name))
                            .with_hint("Add its column in the option types, or guess from all rows with sample_size => -1.")
                    })?,
                };
                let Some(at) = wanted[position] else { return Ok(()) };
                let pushed = match is_json && builders[at].rows() > rows {
                    true => Err(err!(DUPLICATE_JSON_OBJECT_KEY_VALUE, "the record has a key twice")),
                    false => builders[at].push(field),
                };
                pushed.inspect_err(|_| faulty = Some(&*columns[at].name))
            });
            rows += usize::from(read.map_err(|error| self.block.blame(error, record, faulty))?);
            for (at, default) in &defaults {
                if builders[*at].rows() < rows {
                    builders[*at].push(default.as_deref().map_or(Field::Null, Field::Untyped))?;
                }
            }
        }
        let vectors = builders.into_iter().zip(columns).map(|(builder, column)| {
            if builder.rows() == rows {
                return builder.finish();
            }
            let constant = constants.get(&column.position).cloned().unwrap_or_default();
            let one = vector::from_values(column.reading.sql, &[constant])?;
            take(&one, &UInt32Array::from_value(0, rows), None).map_err(internal)
        });
        Ok((rows, vectors.collect::<Result<_>>()?))
    }
}
