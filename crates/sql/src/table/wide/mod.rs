//! Wide values, which PostgreSQL would TOAST. Their stored form is part of the data format.
//!
//! In a wide row, each wide value is *packed*: compressed and, if it is still wide, cut into chunks
//! that are kept *apart*, in the annex of the table's space. The body of a packed value is:
//!
//! | Bytes | Meaning |
//! |---|---|
//! | 1 | 1 if it is compressed with Zstandard, plus 2 if it is apart |
//! | 4 | The length of its plain form, which is a row of one value |
//! | 8 and 4 | If it is apart, its id and the number of its chunks |
//! | The rest | If not, its data |
//!
//! A chunk's key is the id and its number. All numbers are big-endian. A value never changes. It is
//! written with the first version of a row that has it, and deleted with the last, so any view that
//! sees the row sees its chunks.

mod read;
mod write;

use std::ops::Bound;

use tarn_mvcc::KeyRange;
use tarn_types::{Error, Result, err, row};

pub(crate) use self::read::{Annex, Unpack, read_any_version};
pub(crate) use self::write::{Destination, Purpose, RowEncoder};

const COMPRESSED: u8 = 1;
const APART: u8 = 2;

struct Packed<'a> {
    is_compressed: bool,
    plain_bytes: u32,
    place: Place<'a>,
}

enum Place<'a> {
    InRow(&'a [u8]),
    Apart(Chunks),
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Chunks {
    value: WideValueId,
    count: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct WideValueId(u64);

impl Packed<'_> {
    fn decode(body: &[u8]) -> Result<Packed<'_>> {
        let (&flags, rest) = body.split_first().ok_or_else(damaged)?;
        let (&plain_bytes, rest) = rest.split_first_chunk().ok_or_else(damaged)?;
        let place = match flags & !COMPRESSED {
            0 => Place::InRow(rest),
            APART => {
                let (&id, count) = rest.split_first_chunk().ok_or_else(damaged)?;
                let count = u32::from_be_bytes(count.try_into().map_err(|_| damaged())?);
                Place::Apart(Chunks { value: WideValueId(u64::from_be_bytes(id)), count })
            }
            _ => return Err(damaged()),
        };
        let plain_bytes = u32::from_be_bytes(plain_bytes);
        Ok(Packed { is_compressed: flags & COMPRESSED != 0, plain_bytes, place })
    }

    fn encode(&self, out: &mut Vec<u8>) {
        let mut head = vec![if self.is_compressed { COMPRESSED } else { 0 }];
        head.extend(self.plain_bytes.to_be_bytes());
        match self.place {
            Place::InRow(data) => row::encode_packed(&head, data, out),
            Place::Apart(Chunks { value, count }) => {
                head[0] |= APART;
                head.extend(value.0.to_be_bytes());
                row::encode_packed(&head, &count.to_be_bytes(), out);
            }
        }
    }
}

impl Chunks {
    fn key(self, number: u32) -> [u8; 12] {
        let mut key = [0; 12];
        key[..8].copy_from_slice(&self.value.0.to_be_bytes());
        key[8..].copy_from_slice(&number.to_be_bytes());
        key
    }

    fn keys(self) -> KeyRange {
        (Bound::Included(self.key(0).into()), Bound::Excluded(self.key(self.count).into()))
    }
}

/// Lists the values that a stored row keeps apart.
fn values_apart(stored: &[u8]) -> Result<Vec<Chunks>> {
    let mut reader = row::Reader::new(stored);
    let mut apart = Vec::new();
    while let Some(value) = reader.next_stored()? {
        if let Some(body) = value.packed
            && let Place::Apart(chunks) = Packed::decode(body)?.place
        {
            apart.push(chunks);
        }
    }
    Ok(apart)
}

/// Returns whether a stored row keeps no value apart.
pub(super) fn is_whole(stored: &[u8]) -> bool {
    values_apart(stored).is_ok_and(|apart| apart.is_empty())
}

#[cold]
fn damaged() -> Error {
    err!(DATA_CORRUPTED, "a wide value is damaged")
}
