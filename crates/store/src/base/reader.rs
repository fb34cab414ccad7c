//! Reading one state of the base file.

use std::fmt;
use std::ops::{Bound, ControlFlow};
use std::sync::{Arc, OnceLock};

use redb::{
    ReadOnlyTable, ReadTransaction, ReadableDatabase, ReadableTable, ReadableTableMetadata,
    TableHandle,
};

use super::instance::Instance;
use super::tree::{Bytes, CHECKPOINT_KEY, CHECKPOINT_TABLE, CHECKPOINT_TREE, TreeId, definition};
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
        let transaction = instance.read(|| Ok(instance.database.begin_read()?))?;
        let tables: Vec<_> = instance.read(|| Ok(transaction.list_tables()?.collect()))?;
        let mut trees = Vec::with_capacity(tables.len());
        for table in tables.iter().filter(|table| table.name() != CHECKPOINT_TABLE) {
            let tree =
                table.name().parse().map_err(|_| instance.damaged("a tree has no number"))?;
            trees.push((TreeId(tree), OnceLock::new()));
        }
        trees.sort_unstable_by_key(|(tree, _)| *tree);

        let table = instance.read(|| Ok(transaction.open_table(definition(CHECKPOINT_TABLE))?))?;
        let checkpoint = CHECKPOINT_TREE
            .get(&instance, &table, CHECKPOINT_KEY, |value| value.try_into().ok())?
            .flatten()
            .map(u64::from_le_bytes)
            .ok_or_else(|| instance.damaged("it has no checkpoint"))?;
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
        self.table(tree)?.map_or(Ok(None), |table| tree.get(&self.instance, table, key, found))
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
        let instance = &*self.instance;
        let mut range = instance.read(|| Ok(table.range(bounds)?))?;
        let mut step = || match direction {
            Direction::Forward => range.next(),
            Direction::Backward => range.next_back(),
        };
        while let Some((key, stored)) = instance.read(|| Ok(step().transpose()?))? {
            let (key, stored) = instance.read(|| Ok((key.value(), stored.value())))?;
            if visit(key, tree.decode(instance, key, stored)?)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// The number of keys in a tree.
    pub fn len(&self, tree: TreeId) -> Result<u64> {
        self.table(tree)?.map_or(Ok(0), |table| self.instance.read(|| Ok(table.len()?)))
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
            let open = || Ok(self.transaction.open_table(definition(&tree.table_name()))?);
            let table = self.instance.read(open)?;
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
