//! Where objects are, and who may read and change them.

use std::ops::Bound::{self, Excluded, Included};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tarn_mvcc::{Counter, Direction, KeyRange, Scan};
use tarn_types::err;

use super::size_in_memory;
use crate::{Error, Read, Result, Write};

pub(super) const NAMES: u8 = 0;
const OBJECTS: u8 = 1;

/// It is random, so that a link from another database leads nowhere.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct PartitionId(pub(super) u64);

/// Names an object or a map, and is never reused.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct Address(pub PartitionId, pub u64);

impl PartitionId {
    pub(super) fn root(self) -> Address {
        Address(self, 0)
    }

    pub(super) fn keys(self) -> KeyRange {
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

    /// The end of the keys that start with its own.
    pub fn end(self) -> Bound<Vec<u8>> {
        Excluded(Address(self.0, self.1.saturating_add(1)).key().into())
    }
}

impl Read {
    /// `partition` is `None` for a key outside them all.
    pub(super) fn admit(&self, partition: Option<PartitionId>) -> Result<()> {
        if self.confined_to.is_some() && self.confined_to != partition {
            return Err(Error::of(err!(
                INSUFFICIENT_PRIVILEGE,
                "an invariant can read only its partition"
            )));
        }
        self.operation.check()
    }

    /// Reads a key through the cache of decoded values.
    pub(super) fn get<T: Serialize + Send + Sync + 'static>(
        &self,
        partition: Option<PartitionId>,
        key: &[u8],
        decode: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<Option<Arc<T>>> {
        self.admit(partition)?;
        let found = self.view.get_decoded(&self.operation.objects, key, |bytes| {
            let value = decode(bytes)?;
            size_in_memory(&value).map(|size| (value, size))
        });
        self.operation.guard(found)?.transpose()
    }

    /// Looks at the bytes of a key.
    pub(super) fn peek<T>(&self, key: &[u8], look: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        self.operation.check()?;
        self.operation.guard(self.view.get(self.operation.objects.id(), key, |it| look(it.value)))
    }

    pub(super) fn scan(&self, range: KeyRange, direction: Direction) -> Scan {
        self.view.scan(self.operation.objects.id(), range, direction)
    }
}

impl Write {
    pub(super) fn new_address(&self) -> Result<Address> {
        let id = self.operation.sql.engine().next_id(Counter::Row);
        Ok(Address(self.partition, self.operation.guard(id)?))
    }

    /// Sets a key, or deletes it if there is no value.
    pub(super) fn change(
        &mut self,
        owner: PartitionId,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<()> {
        self.require_own(owner)?;
        let (transaction, space) = (self.operation.sql.transaction(), self.operation.objects.id());
        let change = || {
            let view = transaction.view(true)?;
            match value {
                Some(value) => transaction.put(&view, space, key, value)?,
                None => transaction.delete(&view, space, key)?,
            }
            transaction.view(false)
        };
        self.transaction.read.view = self.operation.guard(change())?;
        Ok(())
    }

    pub(super) fn delete_all(&mut self, owner: PartitionId, range: KeyRange) -> Result<()> {
        let mut scan = self.scan(range, Direction::Forward);
        while let Some(entry) = self.operation.guard(scan.advance())? {
            self.change(owner, entry.key, None)?;
        }
        Ok(())
    }

    pub(super) fn require_own(&self, owner: PartitionId) -> Result<()> {
        if owner != self.partition {
            return Err(Error::of(err!(
                INSUFFICIENT_PRIVILEGE,
                "a write cannot change an object outside its partition"
            )));
        }
        self.operation.check()
    }
}
