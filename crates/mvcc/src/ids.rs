//! The numbers that name things. No number is ever reused.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A space's id is its database's id, then this many bits of a counter. A tree's id needs two more
/// bits.
const SPACE_BITS: u32 = 36;
const DATABASE_BITS: u32 = 26;
/// The highest of the counter's bits marks a temporary space.
const TEMPORARY_BIT: u64 = 1 << (SPACE_BITS - 1);
/// The next marks an annex.
const ANNEX_BIT: u64 = TEMPORARY_BIT >> 1;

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
    /// Names a database: a group of spaces with its own snapshots and history window. A reader in
    /// one database keeps no versions in another.
    DatabaseId(u32)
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

impl DatabaseId {
    /// Holds the spaces that every database can read. Its snapshots cover all databases, and it has
    /// no history window.
    pub const SHARED: DatabaseId = DatabaseId(0);

    /// Returns `None` if the number is too large for an id.
    pub(crate) fn new(number: u64) -> Option<DatabaseId> {
        (number >> DATABASE_BITS == 0).then_some(DatabaseId(number as u32))
    }
}

impl SpaceId {
    /// How far each counter has been reserved.
    pub(crate) const COUNTERS: SpaceId = SpaceId(0);
    /// The spaces that have been dropped but not yet erased, with the commits that made them. A
    /// flag may follow, which says whether the space counts against the limit for dropped spaces.
    pub(crate) const DROPPED: SpaceId = SpaceId(1);
    /// Exists from the start, so that the layers above can find their other spaces.
    pub const ROOT: SpaceId = SpaceId(2);
    /// Also exists from the start. Its keys belong to this data folder, so backups leave them out.
    pub const LOCAL: SpaceId = SpaceId(3);
    /// The spaces that have been made and not dropped.
    pub(crate) const SPACES: SpaceId = SpaceId(13);
    /// Each database's window.
    pub(crate) const DATABASES: SpaceId = SpaceId(14);
    /// The named snapshots.
    pub(crate) const NAMES: SpaceId = SpaceId(15);
    /// The spaces below this id exist from the start. The ids without a name here are for the
    /// layers above.
    pub(crate) const FIRST_MADE: SpaceId = SpaceId(16);

    /// Returns `None` if the number is too large for an id.
    pub(crate) fn new(database: DatabaseId, number: u64) -> Option<SpaceId> {
        (number < ANNEX_BIT).then_some(SpaceId(u64::from(database.0) << SPACE_BITS | number))
    }

    pub(crate) fn made_temporary(self) -> SpaceId {
        SpaceId(self.0 | TEMPORARY_BIT)
    }

    /// Returns whether the space has no history: it keeps only what live snapshots of the present see.
    pub fn is_temporary(self) -> bool {
        self.0 & TEMPORARY_BIT != 0
    }

    /// Returns the space's *annex*: a second space, for values that are best kept apart from the
    /// first. It need not be made, and is dropped and backed up with its owner.
    pub fn annex(self) -> SpaceId {
        SpaceId(self.0 | ANNEX_BIT)
    }

    /// Returns the space that this one is the annex of, or else itself.
    pub fn owner(self) -> SpaceId {
        SpaceId(self.0 & !ANNEX_BIT)
    }

    pub(crate) fn fixed() -> impl Iterator<Item = SpaceId> {
        (0..SpaceId::FIRST_MADE.0).map(SpaceId)
    }

    pub fn database_id(self) -> DatabaseId {
        DatabaseId((self.0 >> SPACE_BITS) as u32)
    }

    pub(crate) fn key(self) -> [u8; 8] {
        self.0.to_be_bytes()
    }
}
