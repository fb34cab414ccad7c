//! The keys of the catalog's records.

use std::collections::BTreeMap;
use std::ops::Bound;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tarn_mvcc::KeyRange;
use tarn_types::Result;

use crate::json::{decode, encode};

pub trait Record: Serialize + DeserializeOwned {
    /// The first byte of every key of this kind of record.
    const KIND: u8;

    fn key(&self) -> Key;

    fn whole_key(&self) -> Vec<u8> {
        self.key().bytes::<Self>()
    }

    fn to_bytes(&self) -> Result<Vec<u8>> {
        encode(self)
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        decode(bytes)
    }
}

/// Encoded records of any kinds, by their whole keys. `None` stands for a record that has been
/// removed.
pub type Entries = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

pub fn entry(record: &impl Record) -> Result<(Vec<u8>, Option<Vec<u8>>)> {
    Ok((record.whole_key(), Some(record.to_bytes()?)))
}

/// A list of numbers, encoded so that the bytes sort as the numbers do.
#[derive(Clone, Default)]
pub struct Key(Vec<u8>);

impl Key {
    pub fn of(number: impl Into<u64>) -> Key {
        Key::default().then(number)
    }

    pub fn then(mut self, number: impl Into<u64>) -> Key {
        self.0.extend(number.into().to_be_bytes());
        self
    }

    pub fn bytes<R: Record>(&self) -> Vec<u8> {
        [&[R::KIND], &self.0[..]].concat()
    }

    /// Returns the range of the keys that start with this key. No number in a key comes near
    /// `u64::MAX`.
    pub fn range<R: Record>(&self) -> KeyRange {
        (
            Bound::Included(self.bytes::<R>()),
            Bound::Excluded(self.clone().then(u64::MAX).bytes::<R>()),
        )
    }
}
