//! Decoding a file's footer, and caching it.

use std::fmt::Display;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Schema, TimeUnit};
use parquet::DecodeResult;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::Type as Physical;
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    PageIndexPolicy, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataPushDecoder,
    ParquetMetaDataReader,
};
use parquet::schema::types::{SchemaDescriptor, TypePtr};
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use tarn_batch::SqlType;
use tarn_types::{Error, Result, err};

use super::lake_type::{LakeType, is_approximated};
use super::schema::{self, ParquetColumn};
use super::shape::Shape;
use super::trust::Trust;
use crate::error::damaged;
use crate::storage::file::File;
use crate::storage::place::Place;

/// A file ends with the length of its footer, and four letters.
const TAIL_BYTES: u64 = 8;
const SIGNATURE_BYTES: usize = 28;

/// Ends the `created_by` of a file that has exact twins. A program that rewrites the file may change
/// a column and not its twin, and copy the key below, but it signs with its own name.
pub(super) const OWN_BUILD: &str = "(build tarn)";
/// The key under which a file lists the positions of the columns that have twins.
pub(super) const TWINS_KEY: &str = "tarn.exact_twins";
/// Schemas are walked by recursion. A list takes two levels.
const SCHEMA_DEPTH_MAX: usize = 128;

/// One of the top-level fields of a file.
pub(super) struct Root {
    pub shape: Shape,
    /// The positions of its leaves among those of the file.
    pub leaves: Range<usize>,
    /// The position of its exact twin.
    twin: Option<usize>,
}

pub struct Footer {
    /// The columns, without their twins.
    pub columns: Vec<ParquetColumn>,
    /// The columns, and then their twins.
    pub(super) roots: Vec<Root>,
    pub(super) metadata: ArrowReaderMetadata,
    pub(super) trust: Trust,
}

impl File {
    /// Runs a step of decoding, and reports its failure as damage. Parquet's decoders panic on some
    /// damage.
    pub(super) fn decode<T, E: Display>(&self, step: impl FnOnce() -> Result<T, E>) -> Result<T> {
        match catch_unwind(AssertUnwindSafe(step)) {
            Ok(decoded) => decoded.map_err(|cause| damaged(&self.place, cause)),
            Err(_) => Err(damaged(&self.place, "it cannot be decoded")),
        }
    }

    async fn footer(&self) -> Result<Footer> {
        let mut metadata = self.metadata(None).await?;
        let written = metadata.file_metadata().schema_descr_ptr();
        let about = |error: Error| error.with_context(format!("file \"{}\"", self.place));
        if written.columns().iter().any(|leaf| leaf.path().parts().len() > SCHEMA_DEPTH_MAX) {
            return Err(about(err!(
                PROGRAM_LIMIT_EXCEEDED,
                "a file's schema can have at most {SCHEMA_DEPTH_MAX} levels"
            )));
        }
        if let Some(raw) = self.decode(|| schema::with_raw_leaves(written.root_schema()))? {
            metadata = self.metadata(Some(SchemaDescriptor::new(raw))).await?;
        }
        let rows = metadata
            .row_groups()
            .iter()
            .try_fold(0_u32, |rows, group| rows.checked_add(group.num_rows().try_into().ok()?));
        if rows.is_none() {
            return Err(about(err!(
                PROGRAM_LIMIT_EXCEEDED,
                "a file can have at most {} rows",
                u32::MAX
            )));
        }
        let trust = Trust::in_writer(metadata.file_metadata().created_by());
        let metadata = self.decode(|| with_views(Arc::new(metadata), &written))?;
        let (columns, roots) = self.decode(|| describe(&written, &metadata))?;
        Ok(Footer { columns, roots, trust, metadata })
    }

    async fn metadata(&self, schema: Option<SchemaDescriptor>) -> Result<ParquetMetaData> {
        let options =
            schema.map(|schema| Arc::new(ParquetMetaDataOptions::new().with_schema(schema.into())));
        let decoder = self.decode(|| ParquetMetaDataPushDecoder::try_new(self.bytes))?;
        let mut decoder = decoder
            .with_page_index_policy(PageIndexPolicy::Optional)
            .with_metadata_options(options);
        loop {
            match self
                .decode(|| decoder.try_decode())
                .map_err(|error| self.as_row_group_limit(error))?
            {
                DecodeResult::NeedsData(ranges) => {
                    let bytes = self.read(&ranges).await?;
                    if ranges
                        .iter()
                        .zip(&bytes)
                        .any(|(range, bytes)| self.shows_encryption(range, bytes))
                    {
                        return Err(Error::unsupported(format_args!(
                            "the encrypted file \"{}\"",
                            self.place
                        )));
                    }
                    self.decode(|| decoder.push_ranges(ranges, bytes))?;
                }
                DecodeResult::Data(metadata) => return Ok(metadata),
                DecodeResult::Finished => return Err(damaged(&self.place, "it has no footer")),
            }
        }
    }

    /// Reports too many row groups as a limit, not as damage. Other writers go on past the last row
    /// group that the decoder can number, and only the error's text tells this case.
    fn as_row_group_limit(&self, error: Error) -> Error {
        if !error.message.contains("Row group ordinal") {
            return error;
        }
        err!(PROGRAM_LIMIT_EXCEEDED, "file \"{}\" has over 32768 row groups", self.place)
            .with_hint("Write it again with larger row groups.")
    }

    /// Returns whether these bytes show that the file is encrypted. An encrypted footer is followed
    /// by `PARE`. If only the columns are encrypted, the footer is followed by a signature.
    fn shows_encryption(&self, range: &Range<u64>, bytes: &[u8]) -> bool {
        let is_footer = |length: Option<usize>| {
            let footer =
                length.map(|length| &bytes[..length]).filter(|footer| footer.ends_with(&[0]));
            footer.is_some_and(|footer| {
                self.decode(|| ParquetMetaDataReader::decode_metadata(footer)).is_ok()
            })
        };
        match self.bytes - range.end {
            0 => bytes.ends_with(b"PARE"),
            TAIL_BYTES if !self.is_checked() => {
                is_footer(bytes.len().checked_sub(SIGNATURE_BYTES))
                    && !is_footer(bytes.len().checked_sub(SIGNATURE_BYTES + 1))
            }
            _ => false,
        }
    }
}

/// Makes the reader yield strings as views into their pages, and decimals of 64 bits as they are.
/// Neither is then copied.
fn with_views(
    metadata: Arc<ParquetMetaData>,
    written: &SchemaDescriptor,
) -> Result<ArrowReaderMetadata, ParquetError> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let plain = ArrowReaderMetadata::try_new(metadata.clone(), options.clone())?;
    // Of the Arrow schema that a writer may have left, Tarn needs only which integers are durations.
    let left = parquet_to_arrow_schema(written, metadata.file_metadata().key_value_metadata());
    let mut meant = Vec::new();
    if let Ok(left) = left {
        left.fields().filter_leaves(|_, leaf| {
            meant.push(leaf.data_type().clone());
            false
        });
    }
    let mut leaves = written
        .columns()
        .iter()
        .enumerate()
        .map(|(at, leaf)| (leaf.physical_type(), meant.get(at)));
    let fields = plain.schema().fields().iter().map(|field| viewed(field, &mut leaves));
    ArrowReaderMetadata::try_new(
        metadata.clone(),
        options.with_schema(Arc::new(Schema::new(Vec::from_iter(fields)))),
    )
}

/// `leaves` has the physical type of each leaf, and the type that its writer meant.
fn viewed<'a>(
    field: &FieldRef,
    leaves: &mut impl Iterator<Item = (Physical, Option<&'a DataType>)>,
) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::List(element) => DataType::List(viewed(element, leaves)),
        DataType::Map(entry, is_sorted) => DataType::Map(viewed(entry, leaves), *is_sorted),
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| viewed(field, leaves)).collect())
        }
        leaf => match (leaf, leaves.next()) {
            (&DataType::Decimal128(precision, scale), Some((Physical::INT64, _))) => {
                DataType::Decimal64(precision, scale)
            }
            (DataType::Int64, Some((_, Some(duration @ DataType::Duration(_))))) => {
                duration.clone()
            }
            (DataType::Utf8, _) => DataType::Utf8View,
            (DataType::Binary, _) => DataType::BinaryView,
            _ => leaf.clone(),
        },
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

fn describe(
    written: &SchemaDescriptor,
    metadata: &ArrowReaderMetadata,
) -> Result<(Vec<ParquetColumn>, Vec<Root>), &'static str> {
    let nodes = written.root_schema().get_fields();
    if nodes.len() != metadata.schema().fields().len() {
        return Err("a column has no values");
    }
    let mut roots = Vec::<Root>::new();
    for (node, field) in nodes.iter().zip(metadata.schema().fields()) {
        let types = schema::leaf_types(node);
        let start = roots.last().map_or(0, |root| root.leaves.end);
        let leaves = start..start + types.len();
        roots.push(Root {
            shape: Shape::of(field.data_type(), &mut types.into_iter()),
            leaves,
            twin: None,
        });
    }
    let file = metadata.metadata().file_metadata();
    let is_own = file.created_by().is_some_and(|writer| writer.ends_with(OWN_BUILD));
    let listed = file
        .key_value_metadata()
        .into_iter()
        .flatten()
        .find(|entry| is_own && entry.key == TWINS_KEY);
    let twins = Vec::from_iter(
        listed.iter().flat_map(|entry| &entry.value).flat_map(|list| list.split(',')),
    );
    let count = roots.len().saturating_sub(twins.len());
    for (twin, column) in (count..).zip(twins) {
        let column = column.parse().ok().filter(|&column: &usize| column < count);
        roots[column.ok_or("an exact twin has no column")?].twin = Some(twin);
    }
    let column = |(node, root): (&TypePtr, &Root)| {
        let exact = root.twin.and_then(|twin| root.shape.with_twin(&roots[twin].shape));
        let lake = exact.as_ref().unwrap_or(&root.shape).lake_type();
        let info = node.get_basic_info();
        ParquetColumn {
            name: node.name().to_owned(),
            id: info.has_id().then(|| info.id()),
            lake,
            sql: lake.sql(),
        }
    };
    Ok((nodes.iter().zip(&roots[..count]).map(column).collect(), roots))
}

impl Footer {
    /// Returns the position of the field from which a column is read as `sql`: its own, or its twin's.
    pub(super) fn root_for(&self, column: usize, sql: SqlType) -> usize {
        self.roots[column].twin.filter(|_| is_approximated(sql)).unwrap_or(column)
    }

    pub fn rows(&self) -> u32 {
        self.groups().last().map_or(0, |rows| rows.end)
    }

    /// Returns the positions of the rows of each row group.
    pub fn groups(&self) -> impl Iterator<Item = Range<u32>> {
        self.metadata.metadata().row_groups().iter().scan(0, |end, group| {
            let start = std::mem::replace(end, *end + group.num_rows() as u32);
            Some(start..*end)
        })
    }

    pub fn group_rows(&self, group: usize) -> usize {
        self.metadata.metadata().row_group(group).num_rows() as usize
    }

    /// Returns the size of a row group's column once it is decompressed.
    pub fn page_bytes(&self, group: usize, column: usize) -> usize {
        let chunks =
            &self.metadata.metadata().row_group(group).columns()[self.roots[column].leaves.clone()];
        chunks.iter().map(|chunk| chunk.uncompressed_size() as usize).sum()
    }

    /// Returns `None` for a column whose writer saw only nulls, and so gave it no type.
    pub fn column_type(&self, column: usize) -> Option<LakeType> {
        let is_typed = *self.metadata.schema().field(column).data_type() != DataType::Null;
        is_typed.then(|| self.columns[column].lake)
    }

    /// Returns whether DuckDB would find in the file the values that Tarn does. DuckDB cuts off the
    /// nanoseconds that Tarn rounds, and believes any writer's statistics. It reads a duration as an integer,
    /// and finds the parts of a nested column by ids that only Tarn's own files have.
    pub fn reads_alike_elsewhere(&self) -> bool {
        use DataType::{Duration, FixedSizeBinary, Time64, Timestamp};
        let is_rounded = |(column, field): (&ParquetColumn, &FieldRef)| {
            matches!(
                (column.lake, field.data_type()),
                (LakeType::TimestampTz, Timestamp(TimeUnit::Nanosecond, _))
                    | (LakeType::Time, Time64(TimeUnit::Nanosecond))
                    | (LakeType::Timestamp(_), FixedSizeBinary(_))
                    | (_, Duration(_))
                    | (LakeType::Nested(_) | LakeType::Numeric, _)
            )
        };
        self.trust != Trust::Nothing
            && self.roots.len() == self.columns.len()
            && !self.columns.iter().zip(self.metadata.schema().fields()).any(is_rounded)
    }

    /// Returns the size of the footer itself, which DuckLake records.
    pub async fn stored_bytes(file: &File) -> Result<u32> {
        let length = file.bytes.saturating_sub(8)..file.bytes.saturating_sub(4);
        let bytes = file.read(&[length]).await?;
        Ok(bytes[0].first_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes)))
    }

    /// Returns the compressed size of a column.
    pub fn column_bytes(&self, column: usize) -> u64 {
        let groups = self.metadata.metadata().row_groups().iter();
        let chunks = groups.flat_map(|group| &group.columns()[self.roots[column].leaves.clone()]);
        chunks.map(|chunk| chunk.compressed_size().unsigned_abs()).sum()
    }
}

/// The footers of the files that were read lately.
pub struct Footers(Cache<Arc<str>, Arc<Footer>, ByMemory>);

#[derive(Clone)]
struct ByMemory;

impl Weighter<Arc<str>, Arc<Footer>> for ByMemory {
    fn weight(&self, _: &Arc<str>, footer: &Arc<Footer>) -> u64 {
        footer.metadata.metadata().memory_size() as u64
    }
}

impl Footers {
    pub fn new(bytes: usize) -> Footers {
        Footers(Cache::with_weighter(16, bytes as u64, ByMemory))
    }

    /// Returns the footer of a file that has no checksums.
    pub async fn of_place(&self, place: &Place) -> Result<Arc<Footer>> {
        self.of(&File::open(place.clone(), None).await?).await
    }

    pub async fn of(&self, file: &File) -> Result<Arc<Footer>> {
        self.0
            .get_or_insert_async(&file.identity, async { file.footer().await.map(Arc::new) })
            .await
    }
}
