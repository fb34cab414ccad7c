//! Finding rows by a key.
//!
//! A table that outgrows the memory becomes a file that is sorted by the hashes of the keys. One
//! search then reads one block, and searches in the order of their hashes read the file once.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use smallvec::SmallVec;
use tarn_plan::Slot;
use tarn_types::{Result, Value};

use super::buffer::RowBuffer;
use super::{RowSorter, SortedFile, hash_of};
use crate::cluster::Connection;

/// The rows with one key keep their order. A row whose key has a null is stored, but never found.
pub(in crate::exec) struct HashTable {
    memory: MemoryTable,
    /// Has all the rows if they did not fit in memory: the hash, the key, and then the values.
    file: Option<Box<Mutex<SortedFile>>>,
}

struct MemoryTable {
    rows: RowBuffer,
    /// The first and the last row with each key.
    buckets: HashMap<SmallVec<[Value; 1]>, (usize, usize)>,
    next_with_key: Vec<Option<usize>>,
}

pub(in crate::exec) struct HashTableBuilder {
    memory: MemoryTable,
    sorter: Option<RowSorter>,
}

impl HashTableBuilder {
    pub fn new(connection: &Arc<Connection>, what: &'static str) -> HashTableBuilder {
        let rows = RowBuffer::new(connection, what);
        let memory = MemoryTable { rows, buckets: HashMap::default(), next_with_key: Vec::new() };
        HashTableBuilder { memory, sorter: None }
    }

    /// Returns whether a row with this key is among those in memory.
    pub fn has_in_memory(&self, key: &[Value]) -> bool {
        self.memory.buckets.contains_key(key)
    }

    pub fn insert(&mut self, key: &[Value], values: impl Iterator<Item = Value>) -> Result<()> {
        if let Some(sorter) = &mut self.sorter {
            return sorter.push(file_row(key, values));
        }
        let MemoryTable { rows, buckets, next_with_key } = &mut self.memory;
        let row = rows.len();
        rows.push(values)?;
        rows.quota.add(2 * size_of::<Option<usize>>())?;
        next_with_key.push(None);
        if !key.iter().any(Value::is_null) {
            if let Some((_, last)) = buckets.get_mut(key) {
                next_with_key[std::mem::replace(last, row)] = Some(row);
            } else {
                rows.quota.add_row(key)?;
                buckets.insert(key.into(), (row, row));
            }
        }
        if rows.quota.is_full() { self.spill(key.len()) } else { Ok(()) }
    }

    #[cold]
    fn spill(&mut self, key_width: usize) -> Result<()> {
        let MemoryTable { rows, buckets, next_with_key } = &mut self.memory;
        let mut sorter = RowSorter::ascending(&rows.quota.connection, rows.quota.what, 1);
        let mut has_key = vec![false; rows.len()];
        for (key, (first, _)) in std::mem::take(buckets) {
            for row in std::iter::successors(Some(first), |&row| next_with_key[row]) {
                has_key[row] = true;
                sorter.push(file_row(&key, rows.take(row)))?;
            }
        }
        let nulls = vec![Value::Null; key_width];
        for row in (0..rows.len()).filter(|&row| !has_key[row]) {
            sorter.push(file_row(&nulls, rows.take(row)))?;
        }
        *next_with_key = Vec::new();
        rows.clear();
        self.sorter = Some(sorter);
        Ok(())
    }

    pub fn finish(self) -> Result<HashTable> {
        let owner = &self.memory.rows.quota;
        let write = |sorter: RowSorter| SortedFile::new(owner, sorter.finish()?, false);
        let file = self.sorter.map(write).transpose()?;
        Ok(HashTable { memory: self.memory, file: file.map(|file| Box::new(Mutex::new(file))) })
    }
}

fn file_row(key: &[Value], values: impl Iterator<Item = Value>) -> impl Iterator<Item = Value> {
    [Value::Int(hash_of(key))].into_iter().chain(key.iter().cloned()).chain(values)
}

impl HashTable {
    pub fn len(&self) -> usize {
        self.file.as_ref().map_or(self.memory.rows.len(), |file| file.lock().len())
    }

    /// Returns how many blocks the table's file has, if it has one.
    pub fn blocks(&self) -> Option<usize> {
        self.file.as_ref().map(|file| file.lock().blocks())
    }

    #[inline]
    pub fn first(&self, key: &[Value]) -> Result<Option<usize>> {
        match &self.file {
            None => Ok(self.memory.buckets.get(key).map(|(first, _)| *first)),
            Some(file) => search(file, key, None),
        }
    }

    /// Returns the next row that has the same key as `row`, which is `key`.
    #[inline]
    pub fn after(&self, row: usize, key: &[Value]) -> Result<Option<usize>> {
        match &self.file {
            None => Ok(self.memory.next_with_key[row]),
            Some(file) => search(file, key, Some(row)),
        }
    }

    /// Puts the values of a row in their `slots`, which are positions in `all`.
    #[inline]
    pub fn restore(&self, row: usize, slots: &[Slot], all: &mut [Value]) -> Result<()> {
        let mut copy = |values: &[Value]| {
            slots.iter().zip(values).for_each(|(slot, value)| all[slot.0] = value.clone());
        };
        match &self.file {
            None => copy(self.memory.rows.row(row)),
            Some(file) => file.lock().row(row).map(|row| copy(&row[row.len() - slots.len()..]))?,
        }
        Ok(())
    }
}

#[inline(never)]
fn search(file: &Mutex<SortedFile>, key: &[Value], after: Option<usize>) -> Result<Option<usize>> {
    if key.iter().any(Value::is_null) {
        return Ok(None);
    }
    let mut file = file.lock();
    let hash = Value::Int(hash_of(key));
    let start = match after {
        Some(row) => Some(row + 1),
        None => file.find(&hash)?,
    };
    start.map_or(Ok(None), |start| file.find_key(&hash, key, start))
}
