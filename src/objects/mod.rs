//! Objects, as keys of one space. The layout is part of the data format.
//!
//! ```text
//! 0, name                      the id of a partition
//! 1, partition, 0              its root, which is an object
//! 1, partition, id             an object or a map: the name of its type, a zero, and MessagePack
//! 1, partition, id, key        an entry of that map, as MessagePack
//! ```

mod codec;
mod key;
mod map;
mod partition;
mod reference;
mod size;
mod storage;

pub use self::key::Key;
pub use self::map::{Entries, Map};
pub use self::partition::{Partition, Root};
pub use self::reference::{Object, Ref};
pub(crate) use self::size::size_in_memory;
pub(crate) use self::storage::PartitionId;
