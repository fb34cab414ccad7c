//! `COPY TO (FORMAT parquet)`.

use tarn_sql::lake::{self as sql, Attribute, Options};
use tarn_types::{Result, Value};

use crate::definition::sql_type;
use crate::file::{BATCH_ROWS, Column, Encoder, WriteOptions};
use crate::lake::Lake;
use crate::lake_type::LakeType;

pub struct Export {
    encoder: Encoder,
    /// By column.
    waiting: Vec<Vec<Value>>,
    waiting_bytes: usize,
    memory_max: usize,
}

impl Export {
    pub fn new(lake: &Lake, columns: &[Attribute], options: &Options) -> Result<Export> {
        let column = |column: &Attribute| {
            let (name, sql) = (column.name.clone(), sql_type(column));
            Ok(Column { lake: LakeType::of_sql(sql, &name)?, name, id: None, sql })
        };
        let options = WriteOptions::default().with(options)?;
        let encoder = Encoder::new(columns.iter().map(column).collect::<Result<_>>()?, &options)?;
        let waiting = vec![Vec::new(); columns.len()];
        Ok(Export { encoder, waiting, waiting_bytes: 0, memory_max: lake.memory / 16 })
    }
}

impl sql::Encoder for Export {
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
