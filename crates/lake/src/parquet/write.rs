//! Encoding values as a Parquet file.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Float32Type, Float64Type, Schema};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions,
    compute_leaves,
};
use parquet::basic::{Compression, Encoding, Repetition, Type as Physical, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::DEFAULT_CREATED_BY;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;
use tarn_types::{Result, Type, Value, bail, err};

pub use super::convert::require_unicode;
use super::footer::{OWN_BUILD, TWINS_KEY};
use super::layout::Layout;
use super::schema::{self, ParquetColumn};
use crate::error::internal;

const ROW_GROUP_ROWS_MIN: usize = 2048;
/// Parquet numbers row groups in 15 bits.
const ROW_GROUPS_MAX: usize = 1 << 15;
/// A column with a larger dictionary gains little from it, and is slower to read with it.
const DICTIONARY_BYTES_MAX: usize = 32 << 10;

#[derive(Clone, Debug)]
pub struct WriteOptions {
    compression: Compression,
    zstd_level: Option<ZstdLevel>,
    row_group_rows: usize,
}

impl Default for WriteOptions {
    fn default() -> WriteOptions {
        WriteOptions { compression: Compression::SNAPPY, zstd_level: None, row_group_rows: 122_880 }
    }
}

impl WriteOptions {
    /// Changes the options that are given.
    pub fn with<'a>(
        mut self,
        given: impl IntoIterator<Item = (&'a String, &'a String)>,
    ) -> Result<Self> {
        let mut has_level = false;
        for (name, value) in given {
            let invalid = |hint: &str| {
                err!(INVALID_PARAMETER_VALUE, "invalid value for option \"{name}\": \"{value}\"")
                    .with_hint(hint)
            };
            match name.as_str() {
                "compression" => {
                    self.compression = compression(value).ok_or_else(|| {
                        invalid("Use snappy, zstd, gzip, lz4, lz4_raw, brotli or uncompressed.")
                    })?;
                }
                "compression_level" => {
                    let level = value.parse().ok().filter(|level| (1..=22).contains(level));
                    let level = level.and_then(|level| ZstdLevel::try_new(level).ok());
                    self.zstd_level =
                        Some(level.ok_or_else(|| invalid("Use a level from 1 to 22."))?);
                    has_level = true;
                }
                "row_group_size" => {
                    let rows = value.parse().ok().filter(|&rows| rows >= ROW_GROUP_ROWS_MIN);
                    self.row_group_rows = rows.ok_or_else(|| invalid("Use at least 2048 rows."))?;
                }
                _ => {
                    return Err(err!(INVALID_PARAMETER_VALUE, "option \"{name}\" not recognized")
                        .with_hint("Parquet's options are compression, compression_level and row_group_size."));
                }
            }
        }
        if has_level && !matches!(self.compression, Compression::ZSTD(_)) {
            bail!(
                INVALID_PARAMETER_VALUE,
                "option \"compression_level\" needs the compression zstd"
            );
        }
        Ok(self)
    }

    /// `twins` has the positions of the columns that have exact twins.
    fn properties(&self, schema: &SchemaDescriptor, twins: &[usize]) -> WriterProperties {
        let compression = match (self.compression, self.zstd_level) {
            (Compression::ZSTD(_), Some(level)) => Compression::ZSTD(level),
            (compression, _) => compression,
        };
        let mut builder = WriterProperties::builder()
            .set_compression(compression)
            .set_dictionary_page_size_limit(DICTIONARY_BYTES_MAX);
        if !twins.is_empty() {
            let positions = Vec::from_iter(twins.iter().map(usize::to_string)).join(",");
            builder = builder
                .set_created_by(format!("{DEFAULT_CREATED_BY} {OWN_BUILD}"))
                .set_key_value_metadata(Some(vec![KeyValue::new(TWINS_KEY.into(), positions)]));
        }
        // Packed differences are smaller than compressed integers, and quicker to read.
        let integers = schema
            .columns()
            .iter()
            .filter(|column| matches!(column.physical_type(), Physical::INT32 | Physical::INT64));
        integers
            .fold(builder, |builder, column| {
                builder.set_column_encoding(column.path().clone(), Encoding::DELTA_BINARY_PACKED)
            })
            .build()
    }
}

fn compression(name: &str) -> Option<Compression> {
    Some(match name.to_lowercase().as_str() {
        "snappy" => Compression::SNAPPY,
        "zstd" => Compression::ZSTD(ZstdLevel::try_new(3).ok()?),
        "gzip" => Compression::GZIP(Default::default()),
        // Parquet has withdrawn its first LZ4 codec, on whose framing readers never agreed.
        "lz4" | "lz4_raw" => Compression::LZ4_RAW,
        "brotli" => Compression::BROTLI(Default::default()),
        "uncompressed" => Compression::UNCOMPRESSED,
        _ => return None,
    })
}

/// Takes values, and gives the bytes of a file as each row group is done.
pub struct Encoder {
    fields: FileFields,
    file: SerializedFileWriter<Vec<u8>>,
    factory: ArrowRowGroupWriterFactory,
    row_group_rows: usize,
    /// The unfinished row group, which has `rows` rows.
    chunks: Vec<ChunkWriter>,
    rows: usize,
}

struct ChunkWriter {
    writer: ArrowColumnWriter,
    has_nan: bool,
}

impl ChunkWriter {
    fn close(self) -> Result<ArrowColumnChunk, ParquetError> {
        let mut chunk = self.writer.close()?;
        // The bounds leave NaN out. DuckDB trusts them, and would skip the greatest float.
        if self.has_nan {
            let closed = chunk.close_mut();
            closed.metadata = closed.metadata.clone().into_builder().clear_statistics().build()?;
        }
        Ok(chunk)
    }
}

/// Encodes one row group from vectors, apart from its file. No column may be nested.
pub struct GroupEncoder {
    pub columns: Arc<[ParquetColumn]>,
    chunks: Vec<ChunkWriter>,
    rows: usize,
}

pub struct EncodedGroup {
    chunks: Vec<ArrowColumnChunk>,
    pub rows: usize,
}

impl GroupEncoder {
    pub fn write(&mut self, vectors: &[ArrayRef]) -> Result<()> {
        for ((chunk, column), vector) in self.chunks.iter_mut().zip(&*self.columns).zip(vectors) {
            let array = super::convert::encode(vector, column.lake)
                .map_err(|error| error.with_context(format!("column {}", column.name)))?;
            let field = Field::new(&column.name, array.data_type().clone(), true);
            let leaves = compute_leaves(&field, &array).map_err(internal)?;
            leaves.iter().try_for_each(|leaf| chunk.writer.write(leaf)).map_err(internal)?;
            chunk.has_nan |= has_nan(&array);
        }
        self.rows += vectors[0].len();
        Ok(())
    }

    pub fn finish(self) -> Result<EncodedGroup> {
        let chunks = self.chunks.into_iter().map(ChunkWriter::close).collect::<Result<_, _>>();
        Ok(EncodedGroup { chunks: chunks.map_err(internal)?, rows: self.rows })
    }
}

impl Encoder {
    pub fn new(columns: Arc<[ParquetColumn]>, options: &WriteOptions) -> Result<Encoder> {
        if columns.is_empty() {
            bail!(FEATURE_NOT_SUPPORTED, "a Parquet file needs at least one column");
        }
        let fields = FileFields::of(&columns)?;
        let schema = fields.batch(&vec![Vec::new(); columns.len()])?.schema();
        let row_group_rows = options.row_group_rows;
        let nodes = fields.0.iter().map(|(_, layout)| layout.node(Repetition::OPTIONAL));
        let descriptor =
            nodes.collect::<Result<_, _>>().and_then(schema::root).map_err(internal)?;
        let twins = Vec::from_iter(fields.0[columns.len()..].iter().map(|&(column, _)| column));
        let options = ArrowWriterOptions::new()
            .with_properties(options.properties(&descriptor, &twins))
            .with_skip_arrow_metadata(true)
            .with_parquet_schema(descriptor);
        let (file, factory) = ArrowWriter::try_new_with_options(Vec::new(), schema, options)
            .and_then(ArrowWriter::into_serialized_writer)
            .map_err(internal)?;
        Ok(Encoder { fields, file, factory, row_group_rows, chunks: Vec::new(), rows: 0 })
    }

    /// Adds rows, given column by column.
    pub fn write(&mut self, values: &[Vec<Value>]) -> Result<Vec<u8>> {
        let mut rest = self.fields.batch(values)?;
        while rest.num_rows() > 0 {
            let count = rest.num_rows().min(self.row_group_rows - self.rows);
            if self.file.flushed_row_groups().len() == ROW_GROUPS_MAX - 1 {
                bail!(
                    PROGRAM_LIMIT_EXCEEDED,
                    "a Parquet file can have at most {} row groups",
                    ROW_GROUPS_MAX - 1
                );
            }
            self.append(&rest.slice(0, count)).map_err(internal)?;
            rest = rest.slice(count, rest.num_rows() - count);
        }
        Ok(std::mem::take(self.file.inner_mut()))
    }

    pub fn row_group_rows(&self) -> usize {
        self.row_group_rows
    }

    /// Starts a row group for any file that has this one's columns and options.
    pub fn group_encoder(&self, columns: Arc<[ParquetColumn]>) -> Result<GroupEncoder> {
        let writers = self.factory.create_column_writers(0).map_err(internal)?.into_iter();
        let chunks = writers.map(|writer| ChunkWriter { writer, has_nan: false }).collect();
        Ok(GroupEncoder { columns, chunks, rows: 0 })
    }

    /// Adds a whole row group to a file that has no unfinished one.
    pub fn append_group(&mut self, encoded: EncodedGroup) -> Result<Vec<u8>> {
        let mut group = self.file.next_row_group().map_err(internal)?;
        for chunk in encoded.chunks {
            chunk.append_to_row_group(&mut group).map_err(internal)?;
        }
        group.close().map_err(internal)?;
        Ok(std::mem::take(self.file.inner_mut()))
    }

    /// Returns whether row groups will soon have to be larger than was asked.
    pub fn is_full(&self) -> bool {
        self.file.flushed_row_groups().len() >= ROW_GROUPS_MAX / 4
    }

    /// Returns the memory that the unfinished row group takes.
    pub fn memory(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.writer.memory_size()).sum()
    }

    pub fn end_row_group(&mut self) -> Result<Vec<u8>> {
        self.flush().map_err(internal)?;
        Ok(std::mem::take(self.file.inner_mut()))
    }

    pub fn finish(mut self) -> Result<Vec<u8>> {
        self.flush().and_then(|()| self.file.into_inner()).map_err(internal)
    }

    fn append(&mut self, batch: &RecordBatch) -> Result<(), ParquetError> {
        if self.rows == 0 {
            let writers =
                self.factory.create_column_writers(self.file.flushed_row_groups().len())?;
            self.chunks =
                writers.into_iter().map(|writer| ChunkWriter { writer, has_nan: false }).collect();
        }
        let columns = batch.schema_ref().fields().iter().zip(batch.columns());
        let mut chunks = self.chunks.iter_mut();
        for (field, array) in columns {
            let leaves = compute_leaves(field, array)?.into_iter().zip(nan_by_leaf(array));
            for ((leaf, has_nan), chunk) in leaves.zip(&mut chunks) {
                chunk.writer.write(&leaf)?;
                chunk.has_nan |= has_nan;
            }
        }
        self.rows += batch.num_rows();
        if self.rows == self.row_group_rows { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<(), ParquetError> {
        if std::mem::take(&mut self.rows) == 0 {
            return Ok(());
        }
        let mut group = self.file.next_row_group()?;
        for chunk in self.chunks.drain(..) {
            chunk.close()?.append_to_row_group(&mut group)?;
        }
        group.close()?;
        // Each time that half of the remaining row group numbers have been used, the groups grow
        // fourfold. So the other half holds twice as many rows.
        if (ROW_GROUPS_MAX - self.file.flushed_row_groups().len()).is_power_of_two() {
            self.row_group_rows = self.row_group_rows.saturating_mul(4);
        }
        Ok(())
    }
}

/// Returns, for each leaf of an array, whether it may have NaN.
fn nan_by_leaf(array: &ArrayRef) -> Vec<bool> {
    match array.data_type() {
        DataType::List(_) => nan_by_leaf(array.as_list::<i32>().values()),
        DataType::Struct(_) => array.as_struct().columns().iter().flat_map(nan_by_leaf).collect(),
        DataType::Map(..) => {
            array.as_map().entries().columns().iter().flat_map(nan_by_leaf).collect()
        }
        _ => vec![has_nan(array)],
    }
}

fn has_nan(array: &ArrayRef) -> bool {
    let singles = array.as_primitive_opt::<Float32Type>();
    let doubles = array.as_primitive_opt::<Float64Type>();
    singles.is_some_and(|floats| floats.iter().flatten().any(f32::is_nan))
        || doubles.is_some_and(|floats| floats.iter().flatten().any(f64::is_nan))
}

/// Fails if a file could not hold one of the values exactly.
pub fn require_writable(column: &ParquetColumn, values: &[Value]) -> Result<()> {
    if column.sql.ty == Type::JSON {
        values.iter().try_for_each(require_unicode)?;
    }
    stored(&Layout::of(column)?, values).map(drop)
}

fn stored(layout: &Layout, values: &[Value]) -> Result<ArrayRef> {
    layout
        .array(values)
        .map_err(|error| error.with_context(format!("column {}", layout.column.name)))
}

/// The fields of a file: its columns and then their exact twins, each with its column's position.
pub struct FileFields(Vec<(usize, Layout)>);

impl FileFields {
    pub fn of(columns: &[ParquetColumn]) -> Result<FileFields> {
        let layouts = columns.iter().map(Layout::of).collect::<Result<Vec<_>>>()?;
        let twins = Vec::from_iter(
            layouts.iter().enumerate().filter_map(|(at, layout)| Some((at, layout.twin()?))),
        );
        Ok(FileFields(layouts.into_iter().enumerate().chain(twins).collect()))
    }

    /// Turns rows, given column by column, into the batch that is written.
    pub fn batch(&self, values: &[Vec<Value>]) -> Result<RecordBatch> {
        let mut fields = Vec::new();
        let mut arrays = Vec::new();
        for (column, layout) in &self.0 {
            let array = stored(layout, &values[*column])?;
            fields.push(Field::new(&layout.column.name, array.data_type().clone(), true));
            arrays.push(array);
        }
        RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays).map_err(internal)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parquet::lake_type::LakeType;

    #[test]
    fn row_groups_grow_before_their_numbers_run_out() {
        let lake = LakeType::Boolean;
        let column = ParquetColumn { name: "flag".into(), id: None, lake, sql: lake.sql() };
        let options = WriteOptions { row_group_rows: 1, ..WriteOptions::default() };
        let mut encoder = Encoder::new([column].into(), &options).unwrap();
        encoder.write(&[vec![true.into(); 40_000]]).unwrap();
        let groups = encoder.file.flushed_row_groups();
        assert_eq!(groups.iter().map(|group| group.num_rows()).sum::<i64>(), 40_000);
        assert!(groups.len() < ROW_GROUPS_MAX && encoder.is_full());
    }
}
