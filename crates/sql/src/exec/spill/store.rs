//! A list of rows of any length.

use std::sync::Arc;

use tarn_types::{Result, Value};

use super::RowFile;
use super::buffer::RowBuffer;
use super::file::Reading;
use crate::cluster::Connection;

/// The most memory that rows which are set aside may keep.
const KEPT_BYTES_MAX: usize = 1 << 20;

/// Rows of one width, which are appended and read by their number. Reading is quick near the rows
/// that were read last.
pub(crate) struct RowStore {
    memory: RowBuffer,
    /// Has all the rows, once they have outgrown the memory.
    file: Option<Box<RowFile>>,
}

impl RowStore {
    pub fn new(connection: &Arc<Connection>, what: &'static str) -> RowStore {
        RowStore { memory: RowBuffer::new(connection, what), file: None }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.file.as_ref().map_or(self.memory.len(), |file| file.len())
    }

    #[inline]
    pub fn push(&mut self, row: impl IntoIterator<Item = Value>) -> Result<()> {
        if let Some(file) = &mut self.file {
            return file.push(&Vec::from_iter(row));
        }
        self.memory.push(row)?;
        if self.memory.quota.is_full() { self.spill() } else { Ok(()) }
    }

    /// Moves the rows to a file unless they are few. This is for rows that are kept long.
    pub fn set_aside(&mut self) -> Result<()> {
        if self.memory.quota.bytes() > KEPT_BYTES_MAX { self.spill() } else { Ok(()) }
    }

    #[cold]
    fn spill(&mut self) -> Result<()> {
        let mut file = RowFile::new(&self.memory.quota, Reading::RANDOM)?;
        (0..self.memory.len()).try_for_each(|row| file.push(self.memory.row(row)))?;
        self.memory.clear();
        file.quota.add(Reading::RANDOM.bytes())?;
        self.file = Some(Box::new(file));
        Ok(())
    }

    #[inline]
    pub fn row(&mut self, number: usize) -> Result<&[Value]> {
        match &mut self.file {
            None => Ok(self.memory.row(number)),
            Some(file) => file.row(number),
        }
    }

    /// Returns a row that will not be asked for again.
    pub fn take(&mut self, number: usize) -> Result<Vec<Value>> {
        let Some(file) = &mut self.file else { return Ok(self.memory.take(number).collect()) };
        let mut row = Vec::new();
        file.read(number, &mut row).map(|()| row)
    }

    pub fn clear(&mut self) {
        self.memory.clear();
        self.file = None;
    }
}
