//! The entries of an index. Their layout is part of the data format.
//!
//! | Entry | Key | Value |
//! |---|---|---|
//! | That must be unique | columns | row id |
//! | Any other | columns, row id | empty |
//!
//! So two rows that break a unique index write the same key, and the engine's ordinary wait for
//! the other writer is the wait for a unique key.
//!
//! A row id takes 8 bytes, big-endian. In the keys of an index that has short row ids, it is doubled,
//! and takes 4 bytes if it is under 2^30. A larger one takes 8, with its first and last bits set: the
//! first keeps the ids in order, and the last tells the length from the key's end.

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
            push_row_id(index.has_short_row_ids, row, &mut self.key);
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

const LONG_FORM: u64 = 1 << 63 | 1;

fn push_row_id(is_short: bool, row: RowId, key: &mut Vec<u8>) {
    match is_short {
        false => key.extend(row.key()),
        true if row.0 < 1 << 30 => key.extend((row.0 as u32 * 2).to_be_bytes()),
        true => key.extend(((row.0 * 2) | LONG_FORM).to_be_bytes()),
    }
}

/// Splits the key of an entry that may repeat into its columns and its row.
pub(crate) fn split_key<'a>(index: &Index, key: &'a [u8]) -> Result<(&'a [u8], RowId)> {
    pop_row_id(index.has_short_row_ids, key)
}

fn pop_row_id(is_short: bool, key: &[u8]) -> Result<(&[u8], RowId)> {
    if is_short
        && let Some((columns, &short)) = key.split_last_chunk()
        && u32::from_be_bytes(short) % 2 == 0
    {
        return Ok((columns, RowId(u64::from(u32::from_be_bytes(short) / 2))));
    }
    let RowId(long) = RowId::from_end(key)?;
    let row = if is_short { (long & !LONG_FORM) / 2 } else { long };
    Ok((&key[..key.len() - RowId::BYTES], RowId(row)))
}

/// Returns the row that a stored entry points to.
pub(crate) fn row_of(index: &Index, entry: Entry) -> Result<RowId> {
    match entry.value {
        [] => Ok(split_key(index, entry.key)?.1),
        value => RowId::from_end(value),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn row_ids_of_either_length_come_back_and_keep_their_order() {
        for is_short in [false, true] {
            let keys = [0, 1, (1 << 30) - 1, 1 << 30, (1 << 30) + 1, 1 << 61].map(|id| {
                let mut key = vec![7];
                push_row_id(is_short, RowId(id), &mut key);
                assert_eq!(pop_row_id(is_short, &key).unwrap(), (&[7][..], RowId(id)));
                key
            });
            assert!(keys.is_sorted());
        }
    }
}
