//! The numbers that name things. None is ever reused.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A space's id is its realm, then this many bits of a counter. Trees need two more.
const SPACE_BITS: u32 = 36;
const REALM_BITS: u32 = 26;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

id! {
    /// A position in the single commit order. Zero is the empty database.
    CommitSeq(u64)
}

id! {
    /// PostgreSQL's transaction id, given to a transaction or subtransaction at its first write.
    Xid(u64)
}

id! {
    /// Names a transaction from its start, like PostgreSQL's virtual id. It is never stored.
    TransactionId(u64)
}

id! {
    /// Counts the commands of a transaction that write, from zero.
    CommandId(u32)
}

id! {
    /// Names an ordered map of versioned keys.
    SpaceId(u64)
}

id! {
    /// Names a group of spaces with its own snapshots and history window, such as a database's.
    /// A reader in one realm keeps nothing in another.
    Realm(u32)
}

id! {
    /// Names a backend, as a process id does in PostgreSQL.
    Pid(i32)
}

impl Xid {
    /// Stands where there is no xid, as on the writes of a system commit.
    pub const NONE: Xid = Xid(0);
}

impl CommandId {
    /// Later than every command.
    pub const LAST: CommandId = CommandId(u32::MAX);
}

impl Realm {
    /// Every realm can read its spaces, and its snapshots every realm's. It has no past.
    pub const SHARED: Realm = Realm(0);

    pub(crate) fn new(number: u64) -> Result<Realm> {
        match number >> REALM_BITS {
            0 => Ok(Realm(number as u32)),
            _ => Err(Error::OutOfIds("databases")),
        }
    }
}

impl SpaceId {
    /// How far each counter has been reserved.
    pub(crate) const COUNTERS: SpaceId = SpaceId(0);
    /// The spaces that have been dropped but not yet erased, with the commits that made them.
    pub(crate) const DROPPED: SpaceId = SpaceId(1);
    /// Exists from the start, so that the layers above can find their other spaces.
    pub const ROOT: SpaceId = SpaceId(2);
    /// Also exists from the start. What it holds belongs to this data folder, so no backup has it.
    pub const LOCAL: SpaceId = SpaceId(3);
    /// The spaces that have been made and not dropped.
    pub(crate) const SPACES: SpaceId = SpaceId(13);
    /// Each realm's window.
    pub(crate) const REALMS: SpaceId = SpaceId(14);
    /// The named snapshots.
    pub(crate) const NAMES: SpaceId = SpaceId(15);
    /// The ids below this one need no making. Those not named here are for the layers above.
    pub(crate) const FIRST_MADE: SpaceId = SpaceId(16);

    pub(crate) fn new(realm: Realm, number: u64) -> Result<SpaceId> {
        match number >> SPACE_BITS {
            0 => Ok(SpaceId(u64::from(realm.0) << SPACE_BITS | number)),
            _ => Err(Error::OutOfIds("tables and indexes")),
        }
    }

    pub(crate) fn fixed() -> impl Iterator<Item = SpaceId> {
        (0..SpaceId::FIRST_MADE.0).map(SpaceId)
    }

    pub fn realm(self) -> Realm {
        Realm((self.0 >> SPACE_BITS) as u32)
    }

    pub(crate) fn key(self) -> [u8; 8] {
        self.0.to_be_bytes()
    }
}
