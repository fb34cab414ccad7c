//! The entries of an index. Their layout is part of the data format.
//!
//! | Entry | Key | Value |
//! |---|---|---|
//! | That must be unique | columns | row id |
//! | Any other | columns, row id | empty |
//!
//! So two rows that break a unique index write the same key, and the engine's ordinary wait for
//! the other writer is the wait for a unique key.

use tarn_catalog::Index;
use tarn_mvcc::Entry;
use tarn_types::{Result, Value, key};

use crate::table::RowId;

#[derive(Default, PartialEq, Eq)]
pub(crate) struct IndexEntry {
    pub key: Vec<u8>,
    value: Option<[u8; RowId::BYTES]>,
}

impl IndexEntry {
    pub fn set<'a>(&mut self, index: &Index, key: impl Iterator<Item = &'a Value>, row: RowId) {
        self.key.clear();
        self.key.reserve(24);
        let mut may_repeat = !index.is_unique();
        for (value, column) in key.zip(&index.columns) {
            key::encode(value, column.order, &mut self.key);
            may_repeat |= value.is_null() && !index.nulls_not_distinct;
        }
        self.value = (!may_repeat).then(|| row.key());
        if may_repeat {
            self.key.extend(row.key());
        }
    }

    pub fn unique(key: &[u8], row: RowId) -> IndexEntry {
        IndexEntry { key: key.to_vec(), value: Some(row.key()) }
    }

    pub fn value(&self) -> &[u8] {
        self.value.as_ref().map_or(&[], |row| row)
    }

    pub fn is_unique(&self) -> bool {
        self.value.is_some()
    }
}

/// Returns the row that a stored entry points to.
pub(crate) fn row_of(entry: Entry) -> Result<RowId> {
    RowId::from_end(if entry.value.is_empty() { entry.key } else { entry.value })
}
