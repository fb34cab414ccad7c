//! Reading one state of the base file.

use std::fmt;
use std::ops::{Bound, ControlFlow};
use std::sync::{Arc, OnceLock};

use redb::{
    ReadOnlyTable, ReadTransaction, ReadableDatabase, ReadableTable, ReadableTableMetadata,
    TableHandle,
};

use super::damage::reading;
use super::instance::Instance;
use super::overlay::{self, Changes};
use super::table::{Bytes, CHECKPOINT, TableId};
use crate::error::{Error, Result};
use crate::tree::TreeId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

/// Empty or inverted bounds hold no key.
pub type KeyBounds<'a> = (Bound<&'a [u8]>, Bound<&'a [u8]>);

/// The base file as one write left it. All threads share one reader until the next write.
pub struct Reader {
    /// Sorted by id.
    tables: Vec<Table>,
    transaction: ReadTransaction,
    checkpoint: u64,
    pub(super) instance: Arc<Instance>,
}

pub(super) struct Table {
    pub id: TableId,
    /// The table is opened at its first read.
    opened: OnceLock<ReadOnlyTable<Bytes, Bytes>>,
}

impl Reader {
    pub(super) fn new(instance: Arc<Instance>) -> Result<Reader> {
        let transaction = instance.check_read(instance.database.begin_read())?;
        let mut tables: Vec<_> = (instance.check_read(transaction.list_tables())?)
            .filter_map(|table| TableId::of_name(table.name()))
            .map(|id| Table { id, opened: OnceLock::new() })
            .collect();
        tables.sort_unstable_by_key(|table| table.id);

        let table = instance.check_read(transaction.open_table(CHECKPOINT))?;
        let checkpoint = instance.check_read(table.get(()))?.map(|stored| stored.value());
        let checkpoint = checkpoint.ok_or_else(|| instance.damaged("it has no checkpoint"))?;
        Ok(Reader { tables, transaction, checkpoint, instance })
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
        for table in self.tables_of(tree).iter().rev() {
            let stored =
                reading(table.id, || self.instance.check_read(self.open(table)?.get(key)))?;
            match stored {
                Some(stored) if table.id.is_overlay() => {
                    return Ok(overlay::decode(stored.value()).map(found));
                }
                Some(stored) => return Ok(Some(found(stored.value()))),
                None => {}
            }
        }
        Ok(None)
    }

    /// Fails if the key lies in a damaged page, even one that an overlay hides.
    pub fn probe(&self, tree: TreeId, key: &[u8]) -> Result<()> {
        self.tables_of(tree).iter().try_for_each(|table| {
            reading(table.id, || self.instance.check_read(self.open(table)?.get(key)).map(drop))
        })
    }

    /// Returns whether the tree has been damaged, and written to since.
    pub fn has_overlay(&self, tree: TreeId) -> bool {
        self.top_level(tree) > 0
    }

    /// Shows `visit` each key and value within `bounds`, until it breaks.
    pub fn scan<E: From<Error>>(
        &self,
        tree: TreeId,
        bounds: KeyBounds,
        direction: Direction,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<ControlFlow<()>, E>,
    ) -> Result<(), E> {
        let table = match self.tables_of(tree) {
            [] => return Ok(()),
            [table] if !table.id.is_overlay() => table,
            _ => {
                for change in self.changes(tree, u32::MAX, bounds, direction)? {
                    if let (key, Some(value)) = change?
                        && visit(&key, &value)?.is_break()
                    {
                        break;
                    }
                }
                return Ok(());
            }
        };
        reading(table.id, || {
            let mut range = self.instance.check_read(self.open(table)?.range(bounds))?;
            let mut step = || match direction {
                Direction::Forward => range.next(),
                Direction::Backward => range.next_back(),
            };
            while let Some((key, value)) = self.instance.check_read(step().transpose())? {
                if visit(key.value(), value.value())?.is_break() {
                    break;
                }
            }
            Ok(())
        })
    }

    /// The number of keys in a tree. For a damaged tree this is an estimate.
    pub fn len(&self, tree: TreeId) -> Result<u64> {
        let len = |table: &Table| match reading(table.id, || {
            self.instance.check_read(self.open(table)?.len())
        }) {
            Err(Error::Damaged { tree: Some(damaged), .. }) if damaged == tree => Ok(0),
            len => len,
        };
        self.tables_of(tree).iter().map(len).sum()
    }

    /// The trees that have a key, in order.
    pub fn trees(&self) -> Result<Vec<TreeId>> {
        let mut trees: Vec<_> = self.tables.iter().map(|table| table.id.tree).collect();
        trees.dedup();
        Ok(trees)
    }

    pub fn has_tree(&self, tree: TreeId) -> bool {
        !self.tables_of(tree).is_empty()
    }

    pub(super) fn top_level(&self, tree: TreeId) -> u32 {
        self.tables_of(tree).last().map_or(0, |table| table.id.level)
    }

    /// Merges the tree's tables that lie below a level.
    pub(super) fn changes(
        &self,
        tree: TreeId,
        below_level: u32,
        bounds: KeyBounds,
        direction: Direction,
    ) -> Result<Changes<'_>> {
        let mut merged: Changes = Box::new(std::iter::empty());
        for table in self.tables_of(tree).iter().filter(|table| table.id.level < below_level) {
            let mut range =
                reading(table.id, || self.instance.check_read(self.open(table)?.range(bounds)))?;
            let mut step = move || {
                let next = match direction {
                    Direction::Forward => range.next(),
                    Direction::Backward => range.next_back(),
                };
                Ok(self.instance.check_read(next.transpose())?.map(|(key, stored)| {
                    let stored = stored.value();
                    let value =
                        if table.id.is_overlay() { overlay::decode(stored) } else { Some(stored) };
                    (key.value().to_vec(), value.map(<[u8]>::to_vec))
                }))
            };
            let changes = std::iter::from_fn(move || reading(table.id, &mut step).transpose());
            merged = overlay::merge(Box::new(changes), merged, direction);
        }
        Ok(merged)
    }

    /// Returns a tree's table, if it has one and no overlay.
    pub(super) fn sole_table(&self, tree: TreeId) -> Option<&Table> {
        match self.tables_of(tree) {
            [table] if !table.id.is_overlay() => Some(table),
            _ => None,
        }
    }

    fn tables_of(&self, tree: TreeId) -> &[Table] {
        let rest = &self.tables[self.tables.partition_point(|table| table.id.tree < tree)..];
        &rest[..rest.iter().take_while(|table| table.id.tree == tree).count()]
    }

    pub(super) fn open<'a>(&self, table: &'a Table) -> Result<&'a ReadOnlyTable<Bytes, Bytes>> {
        if let Some(opened) = table.opened.get() {
            return Ok(opened);
        }
        let opened = table.id.with_definition(|definition| self.transaction.open_table(definition));
        let opened = self.instance.check_read(opened)?;
        Ok(table.opened.get_or_init(|| opened))
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Reader").field("checkpoint", &self.checkpoint).finish()
    }
}
