//! One write transaction on the base file.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use parking_lot::Mutex;
use redb::{ReadableTable, ReadableTableMetadata, Table, WriteTransaction};

use super::instance::{Contained, Instance};
use super::tree::{Bytes, CHECKPOINT_KEY, CHECKPOINT_TABLE, CHECKPOINT_TREE, TreeId, definition};
use crate::Result;

/// Fewer new keys than this in one gap are not worth a cursor.
const RUN_MIN: usize = 16;

pub struct Writer {
    transaction: Contained<WriteTransaction>,
    /// Opening a table creates it, so these are the ones that may turn out empty.
    opened: Mutex<BTreeSet<TreeId>>,
    instance: Arc<Instance>,
}

impl Writer {
    pub(super) fn begin(instance: Arc<Instance>) -> Result<Writer> {
        let transaction = instance.write(|| {
            let mut transaction = instance.database.begin_write()?;
            // This implies two-phase commit.
            transaction.set_quick_repair(true);
            Ok(Contained::new(transaction))
        })?;
        Ok(Writer { transaction, opened: Mutex::default(), instance })
    }

    pub(super) fn commit(self) -> Result<()> {
        for &tree in self.opened.lock().iter() {
            if self.open(tree, &tree.table_name())?.is_empty()? {
                self.drop_tree(tree)?;
            }
        }
        self.instance.write(|| Ok(self.transaction.into_inner().commit()?))
    }

    /// Records that this write covers the log up to and including `sequence`.
    pub fn set_checkpoint(&mut self, sequence: u64) -> Result<()> {
        self.open(CHECKPOINT_TREE, CHECKPOINT_TABLE)?.put(CHECKPOINT_KEY, &sequence.to_le_bytes())
    }

    /// Several trees may be open at once, but each only once.
    pub fn tree(&self, tree: TreeId) -> Result<TreeWriter<'_>> {
        self.opened.lock().insert(tree);
        self.open(tree, &tree.table_name())
    }

    /// Removes all keys of a tree that is not open. It need not exist.
    pub fn drop_tree(&self, tree: TreeId) -> Result<()> {
        let name = tree.table_name();
        self.instance.write(|| Ok(self.transaction.delete_table(definition(&name)).map(drop)?))
    }

    fn open(&self, tree: TreeId, name: &str) -> Result<TreeWriter<'_>> {
        let open = || Ok(Contained::new(self.transaction.open_table(definition(name))?));
        let table = self.instance.write(open)?;
        Ok(TreeWriter { tree, table, buffer: Vec::new(), instance: &self.instance })
    }
}

pub struct TreeWriter<'a> {
    tree: TreeId,
    table: Contained<Table<'a, Bytes, Bytes>>,
    buffer: Vec<u8>,
    instance: &'a Instance,
}

impl TreeWriter<'_> {
    pub fn get<T>(&self, key: &[u8], found: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        self.tree.get(self.instance, &*self.table, key, found)
    }

    pub fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.replace(key, value).map(drop)
    }

    pub fn remove(&mut self, key: &[u8]) -> Result<()> {
        self.instance.write(|| Ok(self.table.remove(key).map(drop)?))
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
                for (key, value) in now {
                    if self.replace(key, value)? {
                        first_present.get_or_insert_with(|| key.to_vec());
                    }
                }
            }
            rest = later;
        }
        Ok(first_present)
    }

    pub fn is_empty(&self) -> Result<bool> {
        self.instance.write(|| Ok(self.table.is_empty()?))
    }

    /// Returns whether the key was there.
    fn replace(&mut self, key: &[u8], value: &[u8]) -> Result<bool> {
        let stored = self.tree.encode(key, value, &mut self.buffer);
        self.instance.write(|| Ok(self.table.insert(key, stored)?.is_some()))
    }

    /// How many of the leading entries come before the next key of the tree.
    fn count_in_gap(&self, entries: &[(&[u8], &[u8])]) -> Result<usize> {
        self.instance.write(|| {
            Ok(match self.table.lower_bound(Bound::Included(entries[0].0))?.peek_next()? {
                Some((next, _)) => entries.partition_point(|(key, _)| *key < next.value()),
                None => entries.len(),
            })
        })
    }

    /// Inserts through a cursor, which builds full pages and descends the tree only once.
    fn fill_gap(&mut self, entries: &[(&[u8], &[u8])]) -> Result<()> {
        let (instance, start) = (self.instance, Bound::Included(entries[0].0));
        let mut cursor =
            instance.write(|| Ok(Contained::new(self.table.lower_bound_mut(start)?)))?;
        for &(key, value) in entries {
            let stored = self.tree.encode(key, value, &mut self.buffer);
            instance.write(|| Ok(cursor.insert_before(key, stored)?))?;
        }
        instance.write(|| Ok(cursor.into_inner().close()?))
    }
}
