//! The inline rows that a view sees. A scan reads them as one more file, which is made in memory.

use std::sync::Arc;

use tarn_batch::BATCH_ROWS;
use tarn_catalog::{Origin, Relation};
use tarn_sql::lake::Host;
use tarn_types::{Result, Value};

use super::foreign_rows::in_memory;
use super::manifest::ListedFile;
use crate::catalog::pending::PendingChanges;
use crate::catalog::records::{ColumnId, SnapshotId};
use crate::catalog::store::Catalog;
use crate::catalog::{definition, inline};
use crate::parquet::write::{Encoder, WriteOptions};

/// Visits the rows with their handles. The same view always gets them in the same order.
pub fn visit(
    host: &Host,
    table: &Relation,
    mut visit: impl FnMut(u64, &[u8]) -> Result<()>,
) -> Result<()> {
    let (pending, snapshot) = match definition::spec(table)?.origin {
        Origin::Current => (PendingChanges::read(&host.view, table)?, SnapshotId(u64::MAX)),
        Origin::Snapshot(id) => (PendingChanges::default(), SnapshotId(id)),
        _ => return Ok(()),
    };
    for row in Catalog::of(host).inline_rows(table.oid).take_while(|_| !pending.is_truncated) {
        let row = row?;
        if row.life.includes(snapshot) && !pending.deleted_inline.contains(row.id) {
            visit(row.id, &row.values)?;
        }
    }
    pending.visit_inserted(&host.view, table, visit)
}

/// Returns the number of the rows, and their bytes.
pub fn size(host: &Host, table: &Relation) -> Result<(u64, u64)> {
    let (mut rows, mut bytes) = (0, 0);
    visit(host, table, |_, row| {
        rows += 1;
        bytes += row.len() as u64;
        Ok(())
    })?;
    Ok((rows, bytes))
}

/// Returns a file that has the columns at `positions`, unless there are no rows.
pub fn file(host: &Host, table: &Relation, positions: &[usize]) -> Result<Option<ListedFile>> {
    let mut file = None;
    visit(host, table, |_, row| {
        let file = match &mut file {
            Some(file) => file,
            none => none.insert(MemoryFile::new(table, positions)?),
        };
        if file.waiting[0].len() == BATCH_ROWS {
            host.env().check().and_then(|()| file.encode())?;
        }
        inline::decode(table, row, &mut file.values)?;
        for (waiting, id) in file.waiting.iter_mut().zip(&file.ids) {
            waiting.push(std::mem::take(&mut file.values[id.position()]));
        }
        Ok(())
    })?;
    let Some(mut file) = file else { return Ok(None) };
    file.encode()?;
    file.bytes.extend_from_slice(&file.encoder.finish()?);
    Ok(Some(ListedFile::in_memory(in_memory(table, &file.ids, file.rows, file.bytes))))
}

struct MemoryFile {
    ids: Vec<ColumnId>,
    /// Room for one whole row.
    values: Vec<Value>,
    /// The rows that have not been encoded, by column.
    waiting: Vec<Vec<Value>>,
    encoder: Encoder,
    bytes: Vec<u8>,
    rows: usize,
}

impl MemoryFile {
    fn new(table: &Relation, positions: &[usize]) -> Result<MemoryFile> {
        let mut columns = definition::file_columns(table)?;
        // A file needs a column, even if the scan only counts.
        let first = columns.first().map(ColumnId::of).filter(|_| positions.is_empty());
        columns.retain(|column| {
            let id = ColumnId::of(column);
            positions.contains(&id.position()) || Some(id) == first
        });
        Ok(MemoryFile {
            ids: columns.iter().map(ColumnId::of).collect(),
            values: vec![Value::Null; table.columns.len()],
            waiting: vec![Vec::new(); columns.len()],
            encoder: Encoder::new(Arc::from(columns), &WriteOptions::default())?,
            bytes: Vec::new(),
            rows: 0,
        })
    }

    fn encode(&mut self) -> Result<()> {
        self.rows += self.waiting[0].len();
        self.bytes.extend_from_slice(&self.encoder.write(&self.waiting)?);
        self.waiting.iter_mut().for_each(Vec::clear);
        Ok(())
    }
}
