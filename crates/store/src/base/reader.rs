//! Reading one state of the base file.

use std::fmt;
use std::ops::{Bound, ControlFlow};
use std::sync::{Arc, OnceLock};

use redb::{
    ReadOnlyTable, ReadTransaction, ReadableDatabase, ReadableTable, ReadableTableMetadata,
    TableHandle,
};

use super::instance::Instance;
use super::tree::{Bytes, CHECKPOINT, TreeId};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

/// Empty or inverted bounds hold no key.
pub type KeyBounds<'a> = (Bound<&'a [u8]>, Bound<&'a [u8]>);

/// The state that one write left. Every thread shares it until the next.
pub struct Reader {
    /// In order. A table is opened when it is first read.
    trees: Vec<(TreeId, OnceLock<ReadOnlyTable<Bytes, Bytes>>)>,
    transaction: ReadTransaction,
    checkpoint: u64,
    pub(super) instance: Arc<Instance>,
}

impl Reader {
    pub(super) fn new(instance: Arc<Instance>) -> Result<Reader> {
        let transaction = instance.read(instance.database.begin_read())?;
        let mut trees: Vec<_> = (instance.read(transaction.list_tables())?)
            .filter_map(|table| Some((TreeId::of_table(table.name())?, OnceLock::new())))
            .collect();
        trees.sort_unstable_by_key(|(tree, _)| *tree);

        let table = instance.read(transaction.open_table(CHECKPOINT))?;
        let checkpoint = instance.read(table.get(()))?.map(|stored| stored.value());
        let checkpoint = checkpoint.ok_or_else(|| instance.damaged("it has no checkpoint"))?;
        Ok(Reader { trees, transaction, checkpoint, instance })
    }

    /// The sequence number of the last log record that this state covers; 0 in a new folder.
    pub fn checkpoint(&self) -> u64 {
        self.checkpoint
    }

    pub fn get<T>(
        &self,
        tree: TreeId,
        key: &[u8],
        found: impl FnOnce(&[u8]) -> T,
    ) -> Result<Option<T>> {
        let Some(table) = self.table(tree)? else { return Ok(None) };
        Ok(self.instance.read(table.get(key))?.map(|value| found(value.value())))
    }

    /// Shows `visit` each key and value within `bounds`, until it breaks.
    pub fn scan<E: From<Error>>(
        &self,
        tree: TreeId,
        bounds: KeyBounds,
        direction: Direction,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<ControlFlow<()>, E>,
    ) -> Result<(), E> {
        let Some(table) = self.table(tree)? else { return Ok(()) };
        let mut range = self.instance.read(table.range(bounds))?;
        let mut step = || match direction {
            Direction::Forward => range.next(),
            Direction::Backward => range.next_back(),
        };
        while let Some((key, value)) = self.instance.read(step().transpose())? {
            if visit(key.value(), value.value())?.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// The number of keys in a tree.
    pub fn len(&self, tree: TreeId) -> Result<u64> {
        self.table(tree)?.map_or(Ok(0), |table| self.instance.read(table.len()))
    }

    /// The trees that have a key, in order.
    pub fn trees(&self) -> Result<Vec<TreeId>> {
        Ok(self.trees.iter().map(|(tree, _)| *tree).collect())
    }

    fn table(&self, tree: TreeId) -> Result<Option<&ReadOnlyTable<Bytes, Bytes>>> {
        let Ok(index) = self.trees.binary_search_by_key(&tree, |(tree, _)| *tree) else {
            return Ok(None);
        };
        let slot = &self.trees[index].1;
        if slot.get().is_none() {
            let opened = tree.with_table(|table| self.transaction.open_table(table));
            let table = self.instance.read(opened)?;
            slot.get_or_init(|| table);
        }
        Ok(slot.get())
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Reader").field("checkpoint", &self.checkpoint).finish()
    }
}
