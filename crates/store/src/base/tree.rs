//! How trees and their values are laid out in redb.
//!
//! A tree is the table named by its number. A stored value is the caller's bytes, then a CRC-32
//! of the tree, the key and those bytes. The checkpoint is the one value of a table of its own.

use redb::{ReadableTable, TableDefinition};

use super::instance::Instance;
use crate::Result;

pub type Bytes = &'static [u8];

pub const CHECKPOINT_TABLE: &str = "checkpoint";
/// What the checkpoint's checksum is computed with.
pub const CHECKPOINT_TREE: TreeId = TreeId(0);
pub const CHECKPOINT_KEY: &[u8] = b"checkpoint";

/// Names one ordered map of the base file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TreeId(pub u64);

pub fn definition(name: &str) -> TableDefinition<'_, Bytes, Bytes> {
    TableDefinition::new(name)
}

impl TreeId {
    pub(super) fn table_name(self) -> String {
        self.0.to_string()
    }

    /// Returns `value` as it is stored, in `buffer`.
    pub(super) fn encode<'a>(self, key: &[u8], value: &[u8], buffer: &'a mut Vec<u8>) -> &'a [u8] {
        buffer.clear();
        buffer.extend_from_slice(value);
        buffer.extend_from_slice(&self.checksum(key, value));
        buffer
    }

    pub(super) fn decode<'a>(
        self,
        instance: &Instance,
        key: &[u8],
        stored: &'a [u8],
    ) -> Result<&'a [u8]> {
        match stored.split_last_chunk() {
            Some((value, checksum)) if *checksum == self.checksum(key, value) => Ok(value),
            _ => Err(instance.damaged(format!("a value in tree {} has a wrong checksum", self.0))),
        }
    }

    pub(super) fn get<T>(
        self,
        instance: &Instance,
        table: &impl ReadableTable<Bytes, Bytes>,
        key: &[u8],
        found: impl FnOnce(&[u8]) -> T,
    ) -> Result<Option<T>> {
        let Some(guard) = instance.read(|| Ok(table.get(key)?))? else { return Ok(None) };
        let stored = instance.read(|| Ok(guard.value()))?;
        Ok(Some(found(self.decode(instance, key, stored)?)))
    }

    fn checksum(self, key: &[u8], value: &[u8]) -> [u8; 4] {
        // The tree and the key's length go in as the initial value, which costs nothing.
        let seed = (self.0 ^ self.0 >> 32) as u32 ^ (key.len() as u32).rotate_right(12);
        let mut hasher = crc32fast::Hasher::new_with_initial(seed);
        hasher.update(key);
        hasher.update(value);
        hasher.finalize().to_le_bytes()
    }
}
