//! One command's new rows. A few stay inline, and more go to files.

use std::sync::Arc;

use tarn_catalog::Relation;
use tarn_sql::lake::Host;
use tarn_types::{Result, Type, Value, row};

use super::load::Load;
use super::writer::Writer;
use crate::catalog::definition;
use crate::catalog::pending::PendingChange;
use crate::catalog::records::ColumnId;
use crate::catalog::touched::Touched;
use crate::parquet::write::{require_unicode, require_writable};

/// Every scan reads all inline rows, so wide ones go to files sooner.
pub const INLINE_BYTES_MAX: usize = 256 << 10;

pub struct Insertions {
    writer: Arc<Writer>,
    host: Host,
    table: Arc<Relation>,
    few: Vec<Vec<Value>>,
    few_bytes: usize,
    rows_max: usize,
    load: Option<Load>,
}

impl Insertions {
    pub fn new(writer: &Arc<Writer>, host: &Host, table: &Arc<Relation>) -> Result<Insertions> {
        let writes_files = Touched::of(host)?.writes_files;
        Ok(Insertions {
            writer: writer.clone(),
            host: host.clone(),
            table: table.clone(),
            few: Vec::new(),
            few_bytes: 0,
            rows_max: if writes_files { 0 } else { writer.inline_rows_max(host, table)? },
            load: None,
        })
    }

    pub fn push(&mut self, values: &[Value]) -> Result<()> {
        let mut documents = self.table.live_columns().filter(|(_, column)| column.ty == Type::JSON);
        documents.try_for_each(|(position, _)| require_unicode(&values[position]))?;
        if let Some(load) = &mut self.load {
            return load.push(values);
        }
        self.few_bytes += values.iter().map(Value::heap_bytes).sum::<usize>();
        self.few.push(values.to_vec());
        if self.few.len() > self.rows_max || self.few_bytes > INLINE_BYTES_MAX {
            let load =
                Load::new(self.writer.clone(), self.host.clone(), self.table.clone(), "insert")?;
            let load = self.load.insert(load);
            self.few.drain(..).try_for_each(|values| load.push(&values))?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Vec<PendingChange>> {
        if let Some(load) = self.load {
            return Ok(load
                .finish()?
                .into_iter()
                .map(|added| PendingChange::Added(added.into()))
                .collect());
        }
        // A value that no file can hold must fail now, and not the flush.
        for column in definition::file_columns(&self.table)? {
            let position = ColumnId::of(&column).position();
            require_writable(
                &column,
                &Vec::from_iter(self.few.iter().map(|row| row[position].clone())),
            )?;
        }
        let encode = |values: &Vec<Value>| {
            let mut stored = Vec::new();
            row::encode(values, &mut stored);
            stored
        };
        Ok(vec![PendingChange::Inserted(self.few.iter().map(encode).collect())])
    }
}
