//! Keeping a table's statistics up to date as its files and its columns change.

use std::collections::BTreeMap;

use tarn_catalog::{Oid, Relation};
use tarn_types::{Result, Value};

use super::definition;
use super::key::Key;
use super::pending::AddedFile;
use super::records::{ColumnId, TableStats};
use super::sketch::Sketch;
use super::store::Catalog;
use crate::parquet::bounds::{ColumnStats, Extremes};
use crate::parquet::schema::ParquetColumn;

impl TableStats {
    pub fn empty(table: Oid) -> TableStats {
        TableStats {
            table,
            rows: 0,
            deleted_rows: 0,
            bytes: 0,
            next_row_id: 0,
            columns: BTreeMap::new(),
        }
    }

    pub fn read(catalog: &Catalog, table: Oid) -> Result<TableStats> {
        Ok(catalog.get(Key::of(table.0))?.unwrap_or_else(|| TableStats::empty(table)))
    }

    /// Gives an entry to each of the table's columns, and to no other. In a new column, the rows so
    /// far have its initial default.
    pub fn follow(&mut self, table: &Relation) -> Result<()> {
        let mut known = std::mem::take(&mut self.columns);
        for ((position, attribute), column) in
            table.live_columns().zip(definition::file_columns(table)?)
        {
            let id = ColumnId::at(position);
            let entry = match known.remove(&id) {
                _ if self.rows == 0 => Default::default(),
                Some(entry) => entry,
                None => {
                    (constant(&attribute.missing_value()?, &column, self.rows)?, Sketch::default())
                }
            };
            self.columns.insert(id, entry);
        }
        Ok(())
    }

    pub fn include(
        &mut self,
        table: &Relation,
        AddedFile { file, sketches, .. }: &AddedFile,
    ) -> Result<()> {
        for ((position, attribute), column) in
            table.live_columns().zip(definition::file_columns(table)?)
        {
            let id = ColumnId::at(position);
            let rows = file.stored.rows.into();
            let (stats, sketch) = self.columns.entry(id).or_default();
            match file.stats.get(&id) {
                Some(own) => stats.include(own, attribute.ty),
                None => stats
                    .include(&constant(&attribute.missing_value()?, &column, rows)?, attribute.ty),
            }
            sketches.get(&id).into_iter().for_each(|own| sketch.include(own));
        }
        self.rows += u64::from(file.stored.rows);
        self.bytes += file.stored.checksums.bytes;
        Ok(())
    }
}

fn constant(value: &Value, column: &ParquetColumn, rows: u64) -> Result<ColumnStats> {
    let mut extremes = Extremes::default();
    extremes.add(std::slice::from_ref(value));
    let one = extremes.finish(column, 0)?;
    Ok(ColumnStats { values: one.values * rows, nulls: one.nulls * rows, ..one })
}
