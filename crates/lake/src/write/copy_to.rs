//! `COPY TO (FORMAT parquet)`.

use tarn_batch::BATCH_ROWS;
use tarn_catalog::{Attribute, LakeOptions};
use tarn_sql::lake as sql;
use tarn_types::{Result, Value};

use crate::catalog::definition::sql_type;
use crate::parquet::lake_type::LakeType;
use crate::parquet::schema::ParquetColumn;
use crate::parquet::write::{Encoder, WriteOptions};

pub struct CopyEncoder {
    encoder: Encoder,
    /// The rows that have not been encoded, by column.
    waiting: Vec<Vec<Value>>,
    waiting_bytes: usize,
    memory_max: usize,
}

impl CopyEncoder {
    pub fn new(columns: &[Attribute], options: &LakeOptions, memory: usize) -> Result<CopyEncoder> {
        let column = |column: &Attribute| {
            let name = column.name.clone();
            let sql = sql_type(column);
            Ok(ParquetColumn { lake: LakeType::of_sql(sql, &name)?, name, id: None, sql })
        };
        let options = WriteOptions::default().with(options)?;
        let encoder = Encoder::new(columns.iter().map(column).collect::<Result<_>>()?, &options)?;
        let waiting = vec![Vec::new(); columns.len()];
        Ok(CopyEncoder { encoder, waiting, waiting_bytes: 0, memory_max: memory / 16 })
    }
}

impl sql::Encoder for CopyEncoder {
    fn write(&mut self, row: &[Value]) -> Result<Vec<u8>> {
        for (column, value) in self.waiting.iter_mut().zip(row) {
            self.waiting_bytes += size_of::<Value>() + value.heap_bytes();
            column.push(value.clone());
        }
        if self.waiting[0].len() < BATCH_ROWS && self.waiting_bytes < self.memory_max {
            return Ok(Vec::new());
        }
        let mut bytes = self.encoder.write(&self.waiting)?;
        self.waiting.iter_mut().for_each(Vec::clear);
        self.waiting_bytes = 0;
        if self.encoder.memory() > self.memory_max {
            bytes.extend(self.encoder.end_row_group()?);
        }
        Ok(bytes)
    }

    fn finish(mut self: Box<Self>) -> Result<Vec<u8>> {
        Ok([self.encoder.write(&self.waiting)?, self.encoder.finish()?].concat())
    }
}
