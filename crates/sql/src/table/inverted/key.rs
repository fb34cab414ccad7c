//! The keys of an inverted index. Their layout is part of the data format.
//!
//! ```text
//! the column's position, the item, 0, the length of the row id, the row id
//! ```
//!
//! In the item, the bytes 0 and 1 are written as 1, 1 and 1, 2. The row id is big-endian, without
//! leading zeros. So the keys sort by column, then item, then row.

use tarn_types::{Result, err};

use crate::table::RowId;

/// In place of a column, marks the claims of an exclusion constraint. More bytes follow their ids.
pub(super) const CLAIMS: u8 = u8::MAX;

const END: u8 = 0;
const ESCAPE: u8 = 1;

fn append_edge(column: u8, item: &[u8], out: &mut Vec<u8>) {
    out.push(column);
    for &byte in item {
        match byte {
            END | ESCAPE => out.extend([ESCAPE, byte + 1]),
            _ => out.push(byte),
        }
    }
}

/// Returns a key that is above those of all lesser items, and below all others.
pub(super) fn edge(column: u8, item: &[u8]) -> Vec<u8> {
    let mut key = Vec::with_capacity(item.len() + 16);
    append_edge(column, item, &mut key);
    key
}

/// Returns a key that is just above those of an item.
pub(super) fn edge_after(column: u8, item: &[u8]) -> Vec<u8> {
    let mut key = edge(column, item);
    key.push(END + 1);
    key
}

pub(super) fn append(column: u8, item: &[u8], row: RowId, out: &mut Vec<u8>) {
    append_edge(column, item, out);
    let zeros = row.0.leading_zeros() as usize / 8;
    out.extend([END, (size_of::<u64>() - zeros) as u8]);
    out.extend_from_slice(&row.0.to_be_bytes()[zeros..]);
}

pub(super) fn is_claim(key: &[u8]) -> bool {
    key.first() == Some(&CLAIMS)
}

/// Returns the row of a key, and the bytes after it.
pub(super) fn split(key: &[u8]) -> Result<(RowId, &[u8])> {
    let read = || {
        let item = key.get(1..)?;
        let (&length, rest) =
            item[item.iter().position(|&byte| byte == END)? + 1..].split_first()?;
        let (id, payload) = rest.split_at_checked(length.into())?;
        Some((RowId(id.iter().fold(0, |id, &byte| id << 8 | u64::from(byte))), payload))
    };
    read().ok_or_else(|| err!(INDEX_CORRUPTED, "an entry of an inverted index is damaged"))
}
