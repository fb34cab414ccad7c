//! Inverted indexes, which list a row under each item of its values.
//!
//! Each pair of an item and a row is a key of its own, with no value. So writers of one item never
//! meet, and snapshots, savepoints and Serializable treat the index as they treat any other.
//!
//! | File | Job |
//! |---|---|
//! | `key` | The layout of the keys |
//! | `cursor` | Finding the rows of a search |
//! | `exclusion` | Enforcing EXCLUDE and WITHOUT OVERLAPS |

mod cursor;
mod exclusion;
mod key;

use std::ops::Range;

use tarn_catalog::IntoSql;
use tarn_mvcc::Loader;
use tarn_types::{Result, Value};

pub(crate) use self::cursor::Matches;
use super::RowId;
use super::evaluator::RowEvaluator;
use super::index::IndexEntry;

/// All the entries that one row has in an index of either kind, in rising order.
#[derive(Default)]
pub(crate) struct Entries {
    ordered: IndexEntry,
    has_ordered: bool,
    bytes: Vec<u8>,
    keys: Vec<Range<usize>>,
}

impl Entries {
    /// Lists each key with its value.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let ordered = self.has_ordered.then(|| (&self.ordered.key[..], self.ordered.value()));
        ordered.into_iter().chain(self.keys().map(|key| (key, &[][..])))
    }

    fn keys(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.keys.iter().map(|key| &self.bytes[key.clone()])
    }

    fn has(&self, key: &[u8]) -> bool {
        self.keys.binary_search_by(|own| self.bytes[own.clone()].cmp(key)).is_ok()
    }

    fn push(&mut self, column: u8, item: &[u8], row: RowId, payload: &[u8]) {
        let start = self.bytes.len();
        key::append(column, item, row, &mut self.bytes);
        self.bytes.extend_from_slice(payload);
        self.keys.push(start..self.bytes.len());
    }
}

impl RowEvaluator {
    /// Makes a row's entries in the index at `position`.
    pub fn entries(
        &mut self,
        position: usize,
        values: &[Value],
        row: RowId,
        out: &mut Entries,
    ) -> Result<()> {
        out.bytes.clear();
        out.keys.clear();
        out.has_ordered = false;
        if !self.table.indexes[position].is_inverted() {
            out.has_ordered = self.entry(position, values, row, &mut out.ordered)?;
            return Ok(());
        }
        if !self.is_listed(position, values)? {
            return Ok(());
        }
        let key = self.key(position, values)?;
        let index = &self.table.indexes[position];
        for ((number, column), value) in (0..).zip(&index.columns).zip(&key) {
            let Some(inversion) = column.inversion else { continue };
            inversion.items(value, &*self.context, &mut |item| out.push(number, item, row, &[]))?;
        }
        if let Some(claim) = self.claim(position, &key)? {
            out.push(key::CLAIMS, &claim.item, row, &claim.payload);
        }
        let Entries { bytes, keys, .. } = out;
        keys.sort_unstable_by_key(|key| &bytes[key.clone()]);
        keys.dedup_by_key(|key| &bytes[key.clone()]);
        Ok(())
    }

    /// Deletes a row's entries from all the indexes. `buffer` only spares allocations.
    pub(super) fn delete_entries(
        &mut self,
        row: RowId,
        old: &[Value],
        buffer: &mut Entries,
    ) -> Result<()> {
        for position in 0..self.table.indexes.len() {
            self.entries(position, old, row, buffer)?;
            buffer.iter().try_for_each(|(key, _)| self.delete_entry(position, key))?;
        }
        Ok(())
    }

    fn entries_of(
        &mut self,
        position: usize,
        values: Option<&[Value]>,
        row: RowId,
    ) -> Result<Entries> {
        let mut entries = Entries::default();
        values.map_or(Ok(()), |values| self.entries(position, values, row, &mut entries))?;
        Ok(entries)
    }

    /// Adds one of many new rows to an inverted index.
    pub(super) fn load_inverted(
        &mut self,
        position: usize,
        row: RowId,
        values: &[Value],
        loader: &mut Loader,
    ) -> Result<()> {
        for key in self.entries_of(position, Some(values), row)?.keys() {
            match key::is_claim(key) {
                true => self.add_claim(position, row, values, key)?,
                false => loader.push(key, &[]).sql()?,
            }
        }
        Ok(())
    }

    /// Follows an insert, an update or a delete in an inverted index. An item that the row keeps is
    /// not touched.
    pub fn write_inverted(
        &mut self,
        position: usize,
        row: RowId,
        old: Option<&[Value]>,
        new: Option<&[Value]>,
    ) -> Result<()> {
        let index = &self.table.indexes[position];
        // Equal values have the same items. A claim also has the values as they are written.
        if let Some((old, new)) = old.zip(new)
            && !index.is_computed()
            && !index.excludes()
            && index.positions().all(|at| old[at] == new[at])
        {
            return Ok(());
        }
        let before = self.entries_of(position, old, row)?;
        let after = self.entries_of(position, new, row)?;
        for key in before.keys().filter(|key| !after.has(key)) {
            self.delete_entry(position, key)?;
        }
        for key in after.keys().filter(|key| !before.has(key)) {
            match new.filter(|_| key::is_claim(key)) {
                Some(values) => self.add_claim(position, row, values, key)?,
                None => self.add_entry(position, key, old.is_none())?,
            }
        }
        Ok(())
    }
}
