//! A set of rows that must answer while it grows.
//!
//! The newest rows are in memory, and the others in files that are sorted by hash. Each file is
//! more than twice the size of the next, so there are few to search.

use std::sync::Arc;

use foldhash::HashSet;
use tarn_types::{Result, Value};

use super::{Quota, RowSorter, SortedFile, hash_of};
use crate::cluster::Connection;

pub(in crate::exec) struct RowSet {
    newest: HashSet<Box<[Value]>>,
    files: Vec<SortedFile>,
    quota: Quota,
}

impl RowSet {
    pub fn new(connection: &Arc<Connection>, what: &'static str) -> RowSet {
        let quota = Quota::new(connection, what);
        RowSet { newest: HashSet::default(), files: Vec::new(), quota }
    }

    /// Adds a row, and returns whether it is new.
    pub fn insert(&mut self, row: &[Value]) -> Result<bool> {
        if self.newest.contains(row) || (!self.files.is_empty() && self.is_in_files(row)?) {
            return Ok(false);
        }
        self.quota.add_row(row)?;
        self.newest.insert(row.into());
        if self.quota.is_full() {
            self.spill()?;
        }
        Ok(true)
    }

    fn is_in_files(&mut self, row: &[Value]) -> Result<bool> {
        let hash = Value::Int(hash_of(row));
        for file in &mut self.files {
            if let Some(start) = file.find(&hash)?
                && file.find_key(&hash, row, start)?.is_some()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    #[cold]
    fn spill(&mut self) -> Result<()> {
        let mut sorter = RowSorter::ascending(&self.quota.connection, self.quota.what, 1);
        let mut count = self.newest.len();
        for row in std::mem::take(&mut self.newest) {
            sorter.push([Value::Int(hash_of(&row))].into_iter().chain(row))?;
        }
        self.quota.clear();
        while let Some(mut file) = self.files.pop_if(|file| file.len() <= 2 * count) {
            count += file.len();
            for number in 0..file.len() {
                sorter.push(file.row(number)?.iter().cloned())?;
            }
        }
        self.files.push(SortedFile::new(&self.quota, sorter.finish()?, false)?);
        Ok(())
    }
}
