//! One new file of a table, and the statistics of its columns.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::{max, max_string_view, min, min_string_view};
use arrow::datatypes::{DataType, Decimal128Type, Int32Type, Int64Type};
use tarn_batch::vector;
use tarn_catalog::{Oid, Relation};
use tarn_sql::lake::Host;
use tarn_types::{Numeric, Result, Type, Value};
use uuid::Uuid;

use super::writer::Writer;
use crate::catalog::intent::IntentId;
use crate::catalog::pending::AddedFile;
use crate::catalog::records::{ColumnId, DataFile, Lifespan, StoredFile};
use crate::catalog::sketch::Sketch;
use crate::network::wait;
use crate::parquet::bounds::Extremes;
use crate::parquet::footer::Footer;
use crate::parquet::schema::ParquetColumn;
use crate::read::reader::Reader;
use crate::storage::file::File;
use crate::storage::location::Location;
use crate::storage::upload::Upload;

/// A file of a table, from its intent to its last byte.
pub struct NewFile {
    table: Oid,
    path: String,
    location: Location,
    intent: IntentId,
    pub upload: Upload,
}

impl NewFile {
    /// Opens the file's intent. Its name is a unique part between `prefix`, which has the folders
    /// of its partition, and `suffix`.
    pub fn begin(
        writer: &Writer,
        host: &Host,
        table: &Relation,
        kind: &str,
        (prefix, suffix): (&str, &str),
    ) -> Result<NewFile> {
        let folders = &writer.reader.folders;
        let path = format!("{prefix}{}{suffix}.parquet", Uuid::now_v7());
        let location = folders.of_table(host, table)?.join(&path);
        let place = folders.place(&location)?;
        let root = folders.root(&location)?;
        let intent = writer.intents.open(host, kind, &location)?;
        Ok(NewFile { table: table.oid, path, location, intent, upload: Upload::new(place, root) })
    }

    /// Makes the file durable, and opens it as a reader would.
    pub fn finish(self, reader: &Reader, host: &Host) -> Result<FinishedFile> {
        let checksums = Arc::new(self.upload.finish(host.env())?);
        wait(host.env(), async {
            let file =
                File::open(reader.folders.place(&self.location)?, Some(checksums.clone())).await?;
            let footer = reader.footers.of(&file).await?;
            let stored = StoredFile {
                id: Default::default(),
                table: self.table,
                life: Lifespan::default(),
                after: Default::default(),
                path: self.path,
                rows: footer.rows(),
                footer_bytes: Footer::stored_bytes(&file).await?,
                checksums,
            };
            Ok(FinishedFile { stored, intent: self.intent, file, footer })
        })
    }
}

#[derive(Clone)]
pub struct FinishedFile {
    pub stored: StoredFile,
    pub intent: IntentId,
    pub file: File,
    pub footer: Arc<Footer>,
}

/// Gathers the statistics of a file's columns from their values.
pub struct StatsCollector(Vec<(Extremes, Sketch)>);

impl StatsCollector {
    pub fn new(columns: &[ParquetColumn]) -> StatsCollector {
        StatsCollector(vec![Default::default(); columns.len()])
    }

    pub fn add(&mut self, columns: &[Vec<Value>]) {
        for ((extremes, sketch), values) in self.0.iter_mut().zip(columns) {
            extremes.add(values);
            sketch.add(values);
        }
    }

    /// Is like [`add`](Self::add), but makes no values of integers, decimals and text.
    pub fn add_vectors(&mut self, columns: &[ParquetColumn], vectors: &[ArrayRef]) -> Result<()> {
        for (((extremes, sketch), column), vector) in self.0.iter_mut().zip(columns).zip(vectors) {
            let range = match vector.data_type() {
                DataType::Int32 => {
                    let integers = vector.as_primitive::<Int32Type>();
                    integers
                        .iter()
                        .flatten()
                        .for_each(|integer| sketch.add_one(i64::from(integer)));
                    min(integers).map(Value::from).zip(max(integers).map(Value::from))
                }
                DataType::Int64 => {
                    let integers = vector.as_primitive::<Int64Type>();
                    integers.iter().flatten().for_each(|integer| sketch.add_one(integer));
                    min(integers).map(Value::from).zip(max(integers).map(Value::from))
                }
                &DataType::Decimal128(_, scale) => {
                    let decimals = vector.as_primitive::<Decimal128Type>();
                    let number = |unscaled| Numeric::scaled(unscaled, scale as u8);
                    // A numeric is slow to hash, and a repeat adds nothing to a sketch.
                    let mut seen = [i128::MIN; 256];
                    for unscaled in decimals.iter().flatten() {
                        if std::mem::replace(&mut seen[usize::from(unscaled as u8)], unscaled)
                            != unscaled
                        {
                            sketch.add_one(number(unscaled));
                        }
                    }
                    min(decimals)
                        .zip(max(decimals))
                        .map(|(min, max)| (number(min).into(), number(max).into()))
                }
                DataType::Utf8View if matches!(column.sql.ty, Type::TEXT | Type::VARCHAR) => {
                    let texts = vector.as_string_view();
                    texts.iter().flatten().for_each(|text| sketch.add_one(text));
                    min_string_view(texts)
                        .map(Value::text)
                        .zip(max_string_view(texts).map(Value::text))
                }
                _ => {
                    let values = vector::to_values(column.sql, vector)?;
                    extremes.add(&values);
                    sketch.add(&values);
                    continue;
                }
            };
            let nulls = vector.null_count() as u64;
            extremes.add_range(range, vector.len() as u64 - nulls, nulls);
        }
        Ok(())
    }

    pub fn include(&mut self, other: StatsCollector) {
        for ((extremes, sketch), theirs) in self.0.iter_mut().zip(other.0) {
            extremes.include(theirs.0);
            sketch.include(&theirs.1);
        }
    }

    pub fn finish(self, columns: &[ParquetColumn], finished: FinishedFile) -> Result<AddedFile> {
        let mut stats = BTreeMap::new();
        let mut sketches = BTreeMap::new();
        for (at, ((extremes, sketch), column)) in self.0.into_iter().zip(columns).enumerate() {
            let id = ColumnId::of(column);
            stats.insert(id, extremes.finish(column, finished.footer.column_bytes(at))?);
            sketches.insert(id, sketch);
        }
        let file = DataFile { stats, ..DataFile::new(finished.stored) };
        Ok(AddedFile { file, intent: finished.intent, sketches })
    }
}
