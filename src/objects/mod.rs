//! The object store: objects and maps, linked to each other and grouped in partitions.
//!
//! `access` reads and changes their keys, and `codec` and `key` turn values and keys into bytes.

mod access;
mod codec;
mod key;
mod map;
mod partition;
mod reference;

pub use self::key::Key;
pub use self::map::{Entries, Map};
pub use self::partition::{Partition, Root};
pub use self::reference::{Object, Ref};
