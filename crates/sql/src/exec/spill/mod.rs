//! The parts in which operators keep rows. Each stays in memory while its [`Quota`] lasts, and then
//! spills to temporary files.
//!
//! | Part | Gives rows back | Used by |
//! |---|---|---|
//! | [`RowStore`] | By their number | WITH, windows, functions, cursors |
//! | [`RowSorter`] | In order | Sorts, and what groups or matches rows once it has spilled |
//! | [`HashTable`] | By their key | Hash joins, look-ups |
//! | [`RowSet`] | Only whether a row is new | Recursive UNION |
//!
//! On disk all of them are made of [`RowFile`]s. A [`SortedFile`] is one that can be searched.

mod buffer;
mod file;
mod hash_table;
mod quota;
mod row_set;
mod sorted_file;
mod sorter;
mod store;

use std::hash::BuildHasher;

use tarn_types::Value;

use self::file::RowFile;
pub(super) use self::hash_table::{HashTable, HashTableBuilder};
pub(super) use self::quota::Quota;
pub(super) use self::row_set::RowSet;
pub(super) use self::sorted_file::SortedFile;
pub(crate) use self::sorter::RowSorter;
pub(super) use self::sorter::{SortedRows, compare_rows, compare_values};
pub(crate) use self::store::RowStore;

/// Hashes have this many bits, so that they are short in a file.
pub(super) const HASH_BITS: u32 = 39;

/// Returns the hash by which rows are sorted to bring equal keys together. Hashes are quicker to
/// compare than keys. The seed is fixed, so that a query's rows come in the same order each time.
pub(super) fn hash_of(key: &[Value]) -> i64 {
    (foldhash::quality::FixedState::default().hash_one(key) >> (u64::BITS - HASH_BITS)) as i64
}
