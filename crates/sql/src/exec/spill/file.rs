//! Rows in a temporary file, read back by their number.
//!
//! The file is a series of blocks. A block is its rows in their stored form, and then the offset of
//! each in two bytes. Only a list of the blocks stays in memory, with the few that were read last.

use std::ops::Range;

use tarn_types::{Error, Result, Value, err, row};

use super::Quota;
use crate::temp::TempFile;

const OFFSET_BYTES: usize = size_of::<u16>();

/// How a file will be read.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    /// A block ends with the row that takes it to this size.
    block_bytes: usize,
    cached_blocks: usize,
}

impl Reading {
    pub const SEQUENTIAL: Reading = Reading { block_bytes: 32 << 10, cached_blocks: 1 };
    pub const RANDOM: Reading = Reading { block_bytes: 8 << 10, cached_blocks: 8 };

    /// The memory of the cached blocks.
    pub fn bytes(self) -> usize {
        self.block_bytes * self.cached_blocks
    }
}

pub(super) struct RowFile {
    file: TempFile,
    reading: Reading,
    len: usize,
    /// The first row and the position of each block that has been written.
    blocks: Vec<(usize, u64)>,
    /// The rows that have not been written yet, and their offsets.
    tail: Vec<u8>,
    tail_offsets: Vec<u16>,
    /// The block that was used last comes first.
    cache: Vec<CachedBlock>,
    /// The number of the row in `decoded`.
    decoded_row: Option<usize>,
    decoded: Vec<Value>,
    pub quota: Quota,
}

#[derive(Default)]
struct CachedBlock {
    rows: Range<usize>,
    bytes: Vec<u8>,
}

impl RowFile {
    /// Makes a file for the operator that has the quota `owner`.
    pub fn new(owner: &Quota, reading: Reading) -> Result<RowFile> {
        Ok(RowFile {
            file: owner.connection.temp_files().create()?,
            reading,
            len: 0,
            blocks: Vec::new(),
            tail: Vec::new(),
            tail_offsets: Vec::new(),
            cache: Vec::new(),
            decoded_row: None,
            decoded: Vec::new(),
            quota: Quota::new(&owner.connection, owner.what),
        })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Returns whether the next row will be the first of its block.
    pub fn is_between_blocks(&self) -> bool {
        self.tail_offsets.is_empty()
    }

    /// Returns the number of a block's first row. Past the last block, that is the number of rows
    /// that have been written.
    pub fn first_row_of(&self, block: usize) -> usize {
        self.blocks.get(block).map_or(self.len - self.tail_offsets.len(), |(row, _)| *row)
    }

    pub fn push(&mut self, values: &[Value]) -> Result<()> {
        self.tail_offsets.push(self.tail.len() as u16);
        row::encode(values, &mut self.tail);
        self.len += 1;
        if self.tail.len() + OFFSET_BYTES * self.tail_offsets.len() >= self.reading.block_bytes {
            self.write_block()?;
        }
        Ok(())
    }

    /// Writes the last rows, and frees the memory that writing takes.
    pub fn flush(&mut self) -> Result<()> {
        if !self.is_between_blocks() {
            self.write_block()?;
        }
        self.tail = Vec::new();
        self.tail_offsets = Vec::new();
        Ok(())
    }

    fn write_block(&mut self) -> Result<()> {
        self.quota.connection.check()?;
        self.blocks.push((self.len - self.tail_offsets.len(), self.file.size()));
        self.tail.extend(self.tail_offsets.drain(..).flat_map(u16::to_le_bytes));
        self.file.append(&self.tail)?;
        self.tail.clear();
        self.tail.shrink_to(2 * self.reading.block_bytes);
        self.quota.add(size_of::<(usize, u64)>())
    }

    pub fn row(&mut self, number: usize) -> Result<&[Value]> {
        if self.decoded_row != Some(number) {
            self.decoded_row = None;
            let mut decoded = std::mem::take(&mut self.decoded);
            self.read(number, &mut decoded)?;
            self.decoded = decoded;
            self.decoded_row = Some(number);
        }
        Ok(&self.decoded)
    }

    /// Replaces the contents of `out` with a row.
    pub fn read(&mut self, number: usize, out: &mut Vec<Value>) -> Result<()> {
        out.clear();
        let mut reader = row::Reader::new(self.stored(number)?);
        while let Some(value) = reader.next()? {
            out.push(value);
        }
        Ok(())
    }

    pub fn first_value(&mut self, number: usize) -> Result<Value> {
        row::Reader::new(self.stored(number)?).next().map(Option::unwrap_or_default)
    }

    fn stored(&mut self, number: usize) -> Result<&[u8]> {
        debug_assert!(number < self.len);
        if let Some(at) = number.checked_sub(self.len - self.tail_offsets.len()) {
            let end = self.tail_offsets.get(at + 1).map_or(self.tail.len(), |&end| end.into());
            return Ok(&self.tail[self.tail_offsets[at].into()..end]);
        }
        match self.cache.iter().position(|block| block.rows.contains(&number)) {
            Some(0) => {}
            Some(at) => self.cache[..=at].rotate_right(1),
            None => self.load(number)?,
        }
        self.cache[0].row(number).ok_or_else(damaged)
    }

    /// Reads the block that has a row, and puts it first in the cache.
    fn load(&mut self, number: usize) -> Result<()> {
        self.quota.connection.check()?;
        // A block with a very large row is kept only until another is needed.
        let bytes_max = 4 * self.reading.block_bytes;
        self.cache.retain(|block| block.bytes.len() <= bytes_max);
        let is_full = self.cache.len() == self.reading.cached_blocks;
        let mut block = self.cache.pop_if(|_| is_full).unwrap_or_default();
        let next = self.blocks.partition_point(|(first, _)| *first <= number);
        let (first, start) = self.blocks[next - 1];
        let end = self.blocks.get(next).map_or(self.file.size(), |(_, position)| *position);
        block.rows = first..self.first_row_of(next);
        block.bytes.resize((end - start) as usize, 0);
        self.file.read(start, &mut block.bytes)?;
        self.cache.insert(0, block);
        Ok(())
    }
}

impl CachedBlock {
    fn row(&self, number: usize) -> Option<&[u8]> {
        let (rows, offsets) =
            self.bytes.split_at(self.bytes.len() - OFFSET_BYTES * self.rows.len());
        let offset = |at: usize| Some(u16::from_le_bytes(*offsets.as_chunks().0.get(at)?).into());
        let at = number - self.rows.start;
        rows.get(offset(at)?..offset(at + 1).unwrap_or(rows.len()))
    }
}

#[cold]
fn damaged() -> Error {
    err!(DATA_CORRUPTED, "a temporary file is damaged")
}
