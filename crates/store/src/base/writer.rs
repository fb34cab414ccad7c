//! One write transaction on the base file.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Bound, ControlFlow};
use std::sync::Arc;

use parking_lot::Mutex;
use redb::{ReadableTable, ReadableTableMetadata, Table, TableDefinition, WriteTransaction};

use super::damage::{salvaging, writing};
use super::instance::Instance;
use super::overlay::{self, REMOVED};
use super::reader::{Direction, KeyBounds, Reader};
use super::table::{Bytes, CHECKPOINT, TableId};
use crate::error::{Error, Result};
use crate::format::{Feature, Features};
use crate::tree::TreeId;

/// Fewer new keys than this in one gap are not worth a cursor.
const RUN_MIN: usize = 16;
/// Keys to remove are taken this many at a time, and count as dense among this many entries.
const REMOVALS: usize = 256;
const DENSE_ENTRIES_MAX: usize = 4 * REMOVALS;
/// The size of a dropped tree is estimated from this many entries.
const SAMPLE_ENTRIES: u64 = 256;

pub struct Writer {
    transaction: WriteTransaction,
    /// The state that this write starts from.
    before: Arc<Reader>,
    /// The tables that were known to be damaged when the write began.
    damaged: BTreeSet<TableId>,
    /// The level that each tree is written at. Opening a table creates it, so these are also
    /// the trees that may turn out empty.
    opened: Mutex<BTreeMap<TreeId, u32>>,
    dropped: Mutex<Vec<TableId>>,
    growth: Growth,
    features: Features,
    instance: Arc<Instance>,
}

/// By about how many bytes a write has made the entries grow.
#[derive(Default)]
struct Growth(Cell<i64>);

impl Growth {
    fn add(&self, bytes: usize) {
        self.0.set(self.0.get() + bytes as i64);
    }

    fn subtract(&self, bytes: usize) {
        self.0.set(self.0.get() - bytes as i64);
    }
}

impl Writer {
    /// Writes an empty base.
    pub(super) fn initialize(instance: &Instance) -> Result<()> {
        let transaction = begin(instance)?;
        instance
            .check_write(instance.check_write(transaction.open_table(CHECKPOINT))?.insert((), 0))?;
        instance.check_write(transaction.commit())
    }

    pub(super) fn begin(before: Arc<Reader>, features: Features) -> Result<Writer> {
        let instance = before.instance.clone();
        Ok(Writer {
            transaction: begin(&instance)?,
            before,
            damaged: instance.file.damage.tables(),
            opened: Mutex::default(),
            dropped: Mutex::default(),
            growth: Growth::default(),
            features,
            instance,
        })
    }

    /// Returns by about how many bytes the entries have grown.
    pub(super) fn commit(self) -> Result<i64> {
        let opened = self.opened.lock().clone();
        for (tree, level) in opened {
            if level == 0 && self.tree(tree)?.is_empty()? {
                self.drop_tables(tree)?;
            }
        }
        self.instance.check_write(self.transaction.commit())?;
        self.instance.file.damage.forget(&self.dropped.lock());
        Ok(self.growth.0.get())
    }

    /// Records that this write covers the log up to and including `sequence`.
    pub fn set_checkpoint(&mut self, sequence: u64) -> Result<()> {
        let mut table = self.instance.check_write(self.transaction.open_table(CHECKPOINT))?;
        self.instance.check_write(table.insert((), sequence)).map(drop)
    }

    /// Opens a tree for writing. Several trees may be open at once, but each only once.
    pub fn tree(&self, tree: TreeId) -> Result<TreeWriter<'_>> {
        let level = *self.opened.lock().entry(tree).or_insert_with(|| {
            let level = self.before.top_level(tree);
            level + u32::from(self.damaged.contains(&TableId { tree, level }))
        });
        let id = TableId { tree, level };
        if id.is_overlay() {
            self.features.require(Feature::OVERLAYS)?;
        }
        let open = |definition: TableDefinition<_, _>| self.transaction.open_table(definition);
        let table = self.instance.check_write(writing(id, || id.with_definition(open)))?;
        Ok(TreeWriter {
            id,
            table,
            before: &self.before,
            growth: &self.growth,
            instance: &self.instance,
        })
    }

    /// Removes all keys of a tree that is not open. The tree need not exist.
    pub fn drop_tree(&self, tree: TreeId) -> Result<()> {
        // A tree that cannot be measured can still be dropped.
        self.growth.subtract(self.estimate_bytes(tree).unwrap_or(0) as usize);
        self.drop_tables(tree)
    }

    fn estimate_bytes(&self, tree: TreeId) -> Result<u64> {
        let mut sampled = 0;
        let mut bytes = 0;
        let all = (Bound::Unbounded, Bound::Unbounded);
        self.before.scan(tree, all, Direction::Forward, |key, value| {
            sampled += 1;
            bytes += (key.len() + value.len()) as u64;
            Ok(if sampled < SAMPLE_ENTRIES {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            })
        })?;
        Ok(self.before.len(tree)? * (bytes / sampled.max(1)))
    }

    fn drop_tables(&self, tree: TreeId) -> Result<()> {
        let top = self.opened.lock().insert(tree, 0).unwrap_or_else(|| self.before.top_level(tree));
        for id in (0..=top).map(|level| TableId { tree, level }) {
            let delete = || id.with_definition(|table| self.transaction.delete_table(table));
            if self.damaged.contains(&id) {
                // Salvaging would hide damage to redb's own list of tables, so read the list first.
                self.instance.check_write(self.transaction.list_tables()).map(drop)?;
                self.instance.check_write(salvaging(delete))?;
                self.dropped.lock().push(id);
            } else {
                self.instance.check_write(writing(id, delete))?;
            }
        }
        Ok(())
    }
}

fn begin(instance: &Instance) -> Result<WriteTransaction> {
    let mut transaction = instance.check_write(instance.database.begin_write())?;
    // Quick repair implies two-phase commit.
    transaction.set_quick_repair(true);
    Ok(transaction)
}

pub struct TreeWriter<'a> {
    id: TableId,
    table: Table<'a, Bytes, Bytes>,
    /// The state before this write. The tables beneath an overlay never change, so they are read
    /// from here.
    before: &'a Reader,
    growth: &'a Growth,
    instance: &'a Instance,
}

impl TreeWriter<'_> {
    pub fn get<T>(&self, key: &[u8], found: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        let stored = self.instance.check_write(writing(self.id, || self.table.get(key)))?;
        match (stored, self.id.is_overlay()) {
            (stored, false) => Ok(stored.map(|stored| found(stored.value()))),
            (Some(stored), true) => Ok(overlay::decode(stored.value()).map(found)),
            (None, true) => self.before.get(self.id.tree, key, found),
        }
    }

    pub fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        match self.id.is_overlay() {
            true => self.insert(key, &overlay::encode(value)).map(drop),
            false => self.insert(key, value).map(drop),
        }
    }

    pub fn remove(&mut self, key: &[u8]) -> Result<()> {
        match self.id.is_overlay() {
            true => self.insert(key, REMOVED).map(drop),
            false => {
                let remove = || self.table.remove(key).map(|old| old.map(|old| old.value().len()));
                let removed = self.instance.check_write(writing(self.id, remove))?;
                removed.inspect(|old_bytes| self.growth.subtract(key.len() + old_bytes));
                Ok(())
            }
        }
    }

    /// Removes keys that rise strictly. Where they are dense, each page is rewritten only once.
    pub fn remove_sorted(&mut self, keys: &[impl AsRef<[u8]>]) -> Result<()> {
        for keys in keys.chunks(REMOVALS) {
            let edge = |position: usize| Bound::Included(keys[position].as_ref());
            let span = (edge(0), edge(keys.len() - 1));
            if keys.len() < RUN_MIN || self.id.is_overlay() || !self.is_dense(span)? {
                keys.iter().try_for_each(|key| self.remove(key.as_ref()))?;
                continue;
            }
            let mut rest = keys.iter().map(AsRef::as_ref).peekable();
            self.retain(span, |key, _| {
                while rest.next_if(|&absent| absent < key).is_some() {}
                rest.next_if_eq(&key).is_none()
            })?;
        }
        Ok(())
    }

    fn is_dense(&self, span: KeyBounds) -> Result<bool> {
        writing(self.id, || {
            let beyond = self.instance.check_write(self.table.range(span))?.nth(DENSE_ENTRIES_MAX);
            Ok(self.instance.check_write(beyond.transpose())?.is_none())
        })
    }

    /// Removes the entries within `bounds` that `keep` rejects.
    pub fn retain(
        &mut self,
        bounds: KeyBounds,
        mut keep: impl FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<()> {
        let TreeWriter { id, before, growth, instance, .. } = *self;
        if !id.is_overlay() {
            let keep = |key: &[u8], value: &[u8]| {
                let is_kept = keep(key, value);
                growth.subtract(if is_kept { 0 } else { key.len() + value.len() });
                is_kept
            };
            return instance.check_write(writing(id, || self.table.retain_in(bounds, keep)));
        }
        let mut range = instance.check_write(writing(id, || self.table.range(bounds)))?;
        let upper = std::iter::from_fn(move || writing(id, || range.next())).map(|entry| {
            let (key, stored) = instance.check_write(entry)?;
            Ok((key.value().to_vec(), overlay::decode(stored.value()).map(<[u8]>::to_vec)))
        });
        let lower = before.changes(id.tree, id.level, bounds, Direction::Forward)?;
        let mut rejected = Vec::new();
        for change in overlay::merge(Box::new(upper), lower, Direction::Forward) {
            if let (key, Some(value)) = change?
                && !keep(&key, &value)
            {
                rejected.push(key);
            }
        }
        rejected.iter().try_for_each(|key| self.remove(key))
    }

    /// Frees what it can of a range that nobody will read again. No damaged page is needed, so any
    /// entry that the range has ever had may remain.
    pub fn abandon(&mut self, bounds: KeyBounds) -> Result<()> {
        self.instance.check_write(writing(self.id, || self.table.retain_in(bounds, |_, _| false)))
    }

    /// Puts entries whose keys rise strictly. Returns the first key that was already there, which
    /// is overwritten like the rest.
    pub fn put_sorted<'a>(
        &mut self,
        entries: impl IntoIterator<Item = (&'a [u8], &'a [u8])>,
    ) -> Result<Option<Vec<u8>>> {
        let entries: Vec<_> = entries.into_iter().collect();
        debug_assert!(entries.is_sorted_by(|a, b| a.0 < b.0));
        if self.id.is_overlay() {
            return self.put_in_overlay(&entries);
        }
        let mut rest = &entries[..];
        let mut first_present = None;
        while !rest.is_empty() {
            let run = if rest.len() < RUN_MIN {
                0
            } else {
                writing(self.id, || self.count_in_gap(rest))?
            };
            let (now, later) = rest.split_at(run.max(RUN_MIN).min(rest.len()));
            if run >= RUN_MIN {
                writing(self.id, || self.fill_gap(now))?;
            } else {
                for &(key, value) in now {
                    if self.insert(key, value)? {
                        first_present.get_or_insert_with(|| key.to_vec());
                    }
                }
            }
            rest = later;
        }
        Ok(first_present)
    }

    pub fn is_empty(&self) -> Result<bool> {
        Ok(!self.id.is_overlay() && self.instance.check_write(self.table.is_empty())?)
    }

    /// Returns whether the table had the key.
    fn insert(&mut self, key: &[u8], stored: &[u8]) -> Result<bool> {
        let insert = || self.table.insert(key, stored).map(|old| old.map(|old| old.value().len()));
        let replaced = self.instance.check_write(writing(self.id, insert))?;
        self.growth.add(key.len() + stored.len());
        Ok(replaced.inspect(|old_bytes| self.growth.subtract(key.len() + old_bytes)).is_some())
    }

    /// A key in a damaged page counts as absent.
    fn put_in_overlay(&mut self, entries: &[(&[u8], &[u8])]) -> Result<Option<Vec<u8>>> {
        let mut first_present = None;
        for &(key, value) in entries {
            match self.get(key, |_| ()) {
                Ok(Some(())) => _ = first_present.get_or_insert_with(|| key.to_vec()),
                Ok(None) | Err(Error::Damaged { .. }) => {}
                Err(error) => return Err(error),
            }
            self.put(key, value)?;
        }
        Ok(first_present)
    }

    /// How many of the leading entries come before the next key of the tree.
    fn count_in_gap(&self, entries: &[(&[u8], &[u8])]) -> Result<usize> {
        let start = Bound::Included(entries[0].0);
        let mut cursor = self.instance.check_write(self.table.lower_bound(start))?;
        Ok(match self.instance.check_write(cursor.peek_next())? {
            Some((next, _)) => entries.partition_point(|(key, _)| *key < next.value()),
            None => entries.len(),
        })
    }

    /// Inserts through a cursor, which builds full pages and descends the tree only once.
    fn fill_gap(&mut self, entries: &[(&[u8], &[u8])]) -> Result<()> {
        let start = Bound::Included(entries[0].0);
        let mut cursor = self.instance.check_write(self.table.lower_bound_mut(start))?;
        for &(key, value) in entries {
            self.instance.check_write(cursor.insert_before(key, value))?;
            self.growth.add(key.len() + value.len());
        }
        self.instance.check_write(cursor.close())
    }
}
