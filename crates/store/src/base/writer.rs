//! One write transaction on the base file.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use parking_lot::Mutex;
use redb::{ReadableTable, ReadableTableMetadata, Table, WriteTransaction};

use super::instance::Instance;
use super::tree::{Bytes, CHECKPOINT, TreeId};
use crate::{KeyBounds, Result};

/// Fewer new keys than this in one gap are not worth a cursor.
const RUN_MIN: usize = 16;

pub struct Writer {
    transaction: WriteTransaction,
    /// Opening a table creates it, so these are the ones that may turn out empty.
    opened: Mutex<BTreeSet<TreeId>>,
    instance: Arc<Instance>,
}

impl Writer {
    pub(super) fn begin(instance: Arc<Instance>) -> Result<Writer> {
        let mut transaction = instance.wrote(instance.database.begin_write())?;
        // This implies two-phase commit.
        transaction.set_quick_repair(true);
        Ok(Writer { transaction, opened: Mutex::default(), instance })
    }

    pub(super) fn commit(mut self) -> Result<()> {
        for tree in std::mem::take(self.opened.get_mut()) {
            if self.tree(tree)?.is_empty()? {
                self.drop_tree(tree)?;
            }
        }
        self.instance.wrote(self.transaction.commit())
    }

    /// Records that this write covers the log up to and including `sequence`.
    pub fn set_checkpoint(&mut self, sequence: u64) -> Result<()> {
        let mut table = self.instance.wrote(self.transaction.open_table(CHECKPOINT))?;
        self.instance.wrote(table.insert((), sequence)).map(drop)
    }

    /// Several trees may be open at once, but each only once.
    pub fn tree(&self, tree: TreeId) -> Result<TreeWriter<'_>> {
        self.opened.lock().insert(tree);
        let opened = tree.with_table(|table| self.transaction.open_table(table));
        Ok(TreeWriter { table: self.instance.wrote(opened)?, instance: &self.instance })
    }

    /// Removes all keys of a tree that is not open. It need not exist.
    pub fn drop_tree(&self, tree: TreeId) -> Result<()> {
        self.instance.wrote(tree.with_table(|table| self.transaction.delete_table(table))).map(drop)
    }
}

pub struct TreeWriter<'a> {
    table: Table<'a, Bytes, Bytes>,
    instance: &'a Instance,
}

impl TreeWriter<'_> {
    pub fn get<T>(&self, key: &[u8], found: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        Ok(self.instance.wrote(self.table.get(key))?.map(|value| found(value.value())))
    }

    pub fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.instance.wrote(self.table.insert(key, value)).map(drop)
    }

    pub fn remove(&mut self, key: &[u8]) -> Result<()> {
        self.instance.wrote(self.table.remove(key)).map(drop)
    }

    /// Removes the entries within `bounds` that `keep` rejects.
    pub fn retain(
        &mut self,
        bounds: KeyBounds,
        keep: impl FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<()> {
        self.instance.wrote(self.table.retain_in(bounds, keep))
    }

    /// Puts entries whose keys rise strictly. Returns the first key that was already there, which
    /// is overwritten like the rest.
    pub fn put_sorted<'a>(
        &mut self,
        entries: impl IntoIterator<Item = (&'a [u8], &'a [u8])>,
    ) -> Result<Option<Vec<u8>>> {
        let entries: Vec<_> = entries.into_iter().collect();
        debug_assert!(entries.is_sorted_by(|a, b| a.0 < b.0));
        let mut rest = &entries[..];
        let mut first_present = None;
        while !rest.is_empty() {
            let run = if rest.len() < RUN_MIN { 0 } else { self.count_in_gap(rest)? };
            let (now, later) = rest.split_at(run.max(RUN_MIN).min(rest.len()));
            if run >= RUN_MIN {
                self.fill_gap(now)?;
            } else {
                for &(key, value) in now {
                    if self.instance.wrote(self.table.insert(key, value))?.is_some() {
                        first_present.get_or_insert_with(|| key.to_vec());
                    }
                }
            }
            rest = later;
        }
        Ok(first_present)
    }

    pub fn is_empty(&self) -> Result<bool> {
        self.instance.wrote(self.table.is_empty())
    }

    /// How many of the leading entries come before the next key of the tree.
    fn count_in_gap(&self, entries: &[(&[u8], &[u8])]) -> Result<usize> {
        let start = Bound::Included(entries[0].0);
        let mut cursor = self.instance.wrote(self.table.lower_bound(start))?;
        Ok(match self.instance.wrote(cursor.peek_next())? {
            Some((next, _)) => entries.partition_point(|(key, _)| *key < next.value()),
            None => entries.len(),
        })
    }

    /// Inserts through a cursor, which builds full pages and descends the tree only once.
    fn fill_gap(&mut self, entries: &[(&[u8], &[u8])]) -> Result<()> {
        let start = Bound::Included(entries[0].0);
        let mut cursor = self.instance.wrote(self.table.lower_bound_mut(start))?;
        for &(key, value) in entries {
            self.instance.wrote(cursor.insert_before(key, value))?;
        }
        self.instance.wrote(cursor.close())
    }
}
