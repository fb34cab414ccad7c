//! The plan of a scan: the files that may match, and where each column is in them.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use serde::{Deserialize, Serialize};
use tarn_batch::{SqlType, vector};
use tarn_catalog::{FileColumn, Relation};
use tarn_sql::lake::Test;
use tarn_sql::lake::batch::BATCH_BYTES;
use tarn_types::{Error, Result, Value, bail, err};

use super::manifest::{ListedFile, Manifest};
use crate::catalog::definition;
use crate::catalog::records::{ColumnId, DataFile};
use crate::parquet::bounds::Bounds;
use crate::parquet::footer::{Footer, Footers};
use crate::parquet::lake_type::{LakeType, UNREADABLE};
use crate::parquet::read::{FileRead, ValueSource, WantedColumn};

/// All that a scan needs, with no more use of the catalog.
#[derive(Serialize, Deserialize)]
pub struct ScanPlan {
    /// The files that may match, each with its position in the manifest.
    pub files: Vec<(usize, ListedFile)>,
    pub columns: Vec<Projected>,
    /// The tests, each with the position in `columns` of the column that it tests.
    pub tests: Vec<(usize, Test)>,
    /// The number of rows in all the files, as far as the catalog knows.
    pub rows: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Projected {
    id: ColumnId,
    /// The name by which the column is found in a file outside the lake.
    key: Option<FileColumn>,
    name: String,
    pub sql: SqlType,
    /// The value in a file that is older than the column.
    pub missing: Value,
}

/// Names a row by the position of its file in the manifest, and its own position in that file.
pub fn row_id(file: usize, position: u32) -> u64 {
    (file as u64) << 32 | u64::from(position)
}

pub fn split_row_id(row: u64) -> (usize, u32) {
    ((row >> 32) as usize, row as u32)
}

impl ScanPlan {
    /// Keeps the files that may pass the tests. A test of a column that is not read is left out.
    pub fn new(
        manifest: Manifest,
        table: &Relation,
        positions: &[usize],
        tests: &[(usize, Test)],
    ) -> Result<ScanPlan> {
        let spec = definition::spec(table)?;
        let project = |&position: &usize| {
            let column = &table.columns[position];
            let name = column.name.clone();
            if spec.types.get(&position).is_some_and(|ty| ty == UNREADABLE) {
                bail!(
                    FEATURE_NOT_SUPPORTED,
                    "column \"{name}\" of lake table \"{}\" has a type that Tarn cannot read",
                    table.name
                );
            }
            let sql = SqlType { ty: column.ty, typmod: column.typmod };
            Ok(Projected {
                id: spec
                    .field_ids
                    .get(&position)
                    .map_or(ColumnId::at(position), |&id| ColumnId(id)),
                key: spec.file_columns.get(position).cloned(),
                name,
                sql,
                missing: column.missing_value()?,
            })
        };
        let columns: Vec<_> = positions.iter().map(project).collect::<Result<_>>()?;
        let on_column = |(position, test): &(usize, Test)| {
            Some((positions.iter().position(|read| read == position)?, test.clone()))
        };
        let tests: Vec<_> = tests.iter().filter_map(on_column).collect();
        let may_match = |record: &DataFile| {
            tests.iter().all(|(at, test)| columns[*at].bounds(record).may_pass(test))
        };
        let files = manifest
            .files
            .into_iter()
            .enumerate()
            .filter(|(_, listed)| listed.record.as_deref().is_none_or(may_match));
        let files: Vec<_> = files.collect();
        let rows = files
            .iter()
            .flat_map(|(_, listed)| &listed.record)
            .map(|record| record.stored.rows as usize)
            .sum();
        Ok(ScanPlan { files, rows, columns, tests })
    }

    /// Returns the least and the greatest value of a column in each file. `Null` stands for a bound
    /// that is not known.
    pub fn extremes(&self, column: usize) -> impl Iterator<Item = Value> {
        self.files.iter().flat_map(move |(_, listed)| match listed.record.as_deref() {
            Some(file) => {
                let Bounds { min, max, may_be_value, .. } = self.columns[column].bounds(file);
                if may_be_value { vec![min, max] } else { Vec::new() }
            }
            None => vec![Value::Null],
        })
    }

    /// Divides rows into runs whose values fit in a batch. A column that the file lacks has no
    /// vector.
    pub fn runs(&self, rows: usize, vectors: &[Option<ArrayRef>]) -> Vec<Range<usize>> {
        let stored: Vec<_> = vectors.iter().flatten().cloned().collect();
        let missing: usize = self.columns.iter().map(|column| column.missing.heap_bytes()).sum();
        let step = (BATCH_BYTES / missing.max(1)).max(1);
        let starts = (0..rows).step_by(step);
        starts.flat_map(|start| vector::runs(&stored, start..rows.min(start + step))).collect()
    }

    pub async fn open(&self, listed: &ListedFile, footers: &Footers) -> Result<Arc<FileRead>> {
        let file = listed.open().await?;
        let footer = footers.of(&file).await?;
        let wanted = self.columns.iter().map(|column| {
            Ok(WantedColumn { source: column.source(listed, &footer)?, sql: column.sql })
        });
        let wanted = wanted.collect::<Result<_>>()?;
        Ok(Arc::new(FileRead { file, footer, wanted, deleted: listed.deleted(footers).await? }))
    }
}

impl Projected {
    /// Returns whether a vector can hold the column's initial default. The first release let NaN be
    /// a decimal's initial default.
    pub fn has_vector(&self) -> bool {
        vector::from_values(self.sql, std::slice::from_ref(&self.missing)).is_ok()
    }

    pub fn blame(&self, error: Error, read: &FileRead) -> Error {
        error.with_context(format!("file \"{}\", column {}", read.file.place, self.name))
    }

    fn bounds(&self, file: &DataFile) -> Bounds {
        file.stats
            .get(&self.id)
            .map_or_else(|| Bounds::exactly(&self.missing), |stats| stats.bounds(self.sql.ty))
    }

    fn source(&self, listed: &ListedFile, footer: &Footer) -> Result<ValueSource> {
        let columns = &footer.columns;
        let found = match listed.record.as_deref() {
            Some(DataFile { mapping: Some(mapping), .. }) => {
                let name = mapping.iter().find(|&&(_, id)| id == self.id).map(|(name, _)| name);
                columns.iter().position(|column| Some(&column.name) == name)
            }
            Some(_) => columns.iter().position(|column| column.id == Some(self.id.0 as i32)),
            None => self.find_by_name(listed, footer)?,
        };
        let of_path = listed.constants.iter().find(|(id, _)| *id == self.id);
        let constant = of_path.map_or(&self.missing, |(_, value)| value);
        Ok(found.map_or_else(|| ValueSource::Constant(constant.clone()), ValueSource::Column))
    }

    fn find_by_name(&self, listed: &ListedFile, footer: &Footer) -> Result<Option<usize>> {
        let FileColumn { name, repeat } =
            self.key.as_ref().ok_or_else(|| Error::internal("a column has no name"))?;
        let mut named =
            footer.columns.iter().enumerate().filter(|(_, column)| column.name == *name);
        let typed = named.nth(*repeat).filter(|&(at, _)| footer.column_type(at).is_some());
        let Some((at, found)) = typed else { return Ok(None) };
        if found.lake == LakeType::Unreadable {
            let error = err!(
                FEATURE_NOT_SUPPORTED,
                "column \"{name}\" has a Parquet type that Tarn cannot hold"
            );
            return Err(error.with_context(format!("file \"{}\"", listed.place)));
        }
        if found.sql != self.sql && !LakeType::of_sql(self.sql, name)?.holds(found.lake) {
            let file = &listed.place;
            let theirs = found.sql;
            let ours = self.sql;
            bail!(
                DATATYPE_MISMATCH,
                "column \"{name}\" has type {theirs} in file \"{file}\", not {ours}"
            );
        }
        Ok(Some(at))
    }
}
