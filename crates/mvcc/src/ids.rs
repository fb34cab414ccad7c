//! The numbers that name things. None is ever reused.

use std::fmt;

use serde::{Deserialize, Serialize};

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

impl SpaceId {
    /// How far each counter has been reserved.
    pub(crate) const COUNTERS: SpaceId = SpaceId(0);
    /// The spaces that have been dropped but not yet erased.
    pub(crate) const DROPPED: SpaceId = SpaceId(1);
    /// Exists from the start, so that the layers above can find their other spaces.
    pub const ROOT: SpaceId = SpaceId(2);
}
