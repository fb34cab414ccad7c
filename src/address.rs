//! Where objects are: the keys of their space. The layout is part of the data format.
//!
//! ```text
//! 0, name                      the id of a partition
//! 1, partition, 0              its root, which is an object
//! 1, partition, id             an object or a map: the name of its type, a zero, and MessagePack
//! 1, partition, id, key        an entry of that map, as MessagePack
//! ```

use std::ops::Bound::{self, Excluded, Included};

use serde::{Deserialize, Serialize};
use tarn_mvcc::KeyRange;

pub(crate) const NAMES: u8 = 0;
const OBJECTS: u8 = 1;

/// Names a partition. The id is random, so that a link from another database leads nowhere.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct PartitionId(pub(crate) u64);

/// Names an object or a map, and is never reused.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Address(pub PartitionId, pub u64);

impl PartitionId {
    pub(crate) fn root(self) -> Address {
        Address(self, 0)
    }

    pub(crate) fn keys(self) -> KeyRange {
        (Included(self.root().key().into()), Address(self, u64::MAX).end())
    }
}

impl Address {
    pub fn key(self) -> [u8; 17] {
        let mut key = [OBJECTS; 17];
        key[1..9].copy_from_slice(&self.0.0.to_be_bytes());
        key[9..].copy_from_slice(&self.1.to_be_bytes());
        key
    }

    /// The end of the keys that start with this address's key, which are a map's entries.
    pub fn end(self) -> Bound<Vec<u8>> {
        Excluded(Address(self.0, self.1.saturating_add(1)).key().into())
    }
}
