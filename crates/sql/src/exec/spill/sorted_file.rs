//! A file of rows in the order of their first values, which a search reads one block of.

use smallvec::SmallVec;
use tarn_types::{Result, Value, key};

use super::file::Reading;
use super::{Quota, RowFile, SortedRows};

/// Values that agree in this many bytes take more than one read to tell apart.
const FENCE_BYTES_MAX: usize = 64;

pub(in crate::exec) struct SortedFile {
    file: RowFile,
    /// The start of the key of each block's first value.
    fences: Vec<SmallVec<[u8; 16]>>,
    /// Scratch space for a key.
    key: Vec<u8>,
}

impl SortedFile {
    /// Writes rows that were sorted by their first values, ascending. With `is_set`, only the first
    /// of the rows that have one such value is kept.
    pub fn new(owner: &Quota, mut rows: SortedRows, is_set: bool) -> Result<SortedFile> {
        let mut file = RowFile::new(owner, Reading::RANDOM)?;
        file.quota.add(Reading::RANDOM.bytes())?;
        let mut sorted = SortedFile { file, fences: Vec::new(), key: Vec::new() };
        let mut last = None;
        while let Some(row) = rows.next()? {
            if is_set && last.as_ref() == Some(&row[0]) {
                continue;
            }
            if sorted.file.is_between_blocks() {
                sorted.encode(&row[0]);
                sorted.fences.push(sorted.key[..].into());
                sorted.file.quota.add(size_of_val(&sorted.fences[0]) + sorted.key.len())?;
            }
            sorted.file.push(row)?;
            last = Some(std::mem::take(&mut row[0]));
        }
        sorted.file.flush()?;
        Ok(sorted)
    }

    pub fn len(&self) -> usize {
        self.file.len()
    }

    pub fn blocks(&self) -> usize {
        self.fences.len()
    }

    pub fn row(&mut self, number: usize) -> Result<&[Value]> {
        self.file.row(number)
    }

    /// Returns the number of the first row that starts with `value`.
    pub fn find(&mut self, value: &Value) -> Result<Option<usize>> {
        self.encode(value);
        let before = self.fences.partition_point(|fence| fence[..] < self.key[..]);
        let after = self.fences.partition_point(|fence| fence[..] <= self.key[..]);
        let mut low = self.file.first_row_of(before.saturating_sub(1));
        let mut high = self.file.first_row_of(after);
        let mut found = None;
        while low < high {
            let middle = low.midpoint(high);
            let ordering = self.file.first_value(middle)?.cmp(value);
            if ordering.is_lt() {
                low = middle + 1;
            } else {
                high = middle;
                found = ordering.is_eq().then_some(middle);
            }
        }
        Ok(found)
    }

    /// In a file whose rows are a hash, a key and more, returns the number of the first row from
    /// `start` on that has this key. The rows with its hash must not begin after `start`.
    pub fn find_key(&mut self, hash: &Value, key: &[Value], start: usize) -> Result<Option<usize>> {
        for number in start..self.len() {
            match self.row(number)? {
                [first, ..] if first != hash => break,
                [_, rest @ ..] if rest.starts_with(key) => return Ok(Some(number)),
                _ => {}
            }
        }
        Ok(None)
    }

    fn encode(&mut self, value: &Value) {
        self.key.clear();
        key::encode(value, key::Order::ASCENDING, &mut self.key);
        self.key.truncate(FENCE_BYTES_MAX);
    }
}
