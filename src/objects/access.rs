//! Reading and changing the keys of objects, within the partition that an operation may use.

use std::sync::Arc;

use serde::Serialize;
use tarn_mvcc::{Counter, Direction, KeyRange, Scan};
use tarn_types::err;

use crate::address::{Address, PartitionId};
use crate::error::{Error, Result};
use crate::read::Read;
use crate::size::size_in_memory;
use crate::write::Write;

impl Read {
    /// Checks that this read may look into a partition. `partition` is `None` for a key outside all
    /// partitions.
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
        self.operation
            .guard(self.view.get(self.operation.objects.id(), key, |entry| look(entry.value)))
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
        let transaction = self.operation.sql.transaction();
        let space = self.operation.objects.id();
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
