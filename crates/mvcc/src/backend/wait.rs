//! What a backend can wait for.

use std::fmt;

use crate::ids::{SpaceId, TransactionId, Xid};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitEvent {
    Lock(LockTag),
    Checkpoint,
    Sleep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LockTag {
    /// A transaction holds this until its xid ends. A wait for a row is a wait for this lock.
    Xid(Xid),
    /// A Serializable transaction holds this until it ends, so that deferrable readers can wait for
    /// it.
    Transaction(TransactionId),
    /// A place in the line for one row, held only while waiting for the row.
    Key {
        space: SpaceId,
        hash: u64,
    },
    /// Lets one pre-commit step run at a time.
    PreCommit,
    /// Puts commits in the order of their pre-commit steps. It is held until the commit has its
    /// number, and not while the log is synced.
    CommitOrder,
    Database(u32),
    Role(u32),
    Relation {
        database: u32,
        relation: u32,
    },
    /// Any other object in the catalog.
    Object {
        database: u32,
        object: u32,
    },
    /// Lets one write to a partition of objects run at a time.
    Partition {
        database: u32,
        hash: u64,
    },
    /// `is_pair` tells two 32-bit keys from one 64-bit key.
    Advisory {
        database: u32,
        key: u64,
        is_pair: bool,
    },
}

impl fmt::Display for LockTag {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            LockTag::Xid(xid) => write!(f, "transaction {xid}"),
            LockTag::Transaction(id) => write!(f, "virtual transaction {id}"),
            LockTag::Key { space, .. } => write!(f, "a row of space {space}"),
            LockTag::PreCommit => write!(f, "the pre-commit step"),
            LockTag::CommitOrder => write!(f, "a turn to commit"),
            LockTag::Database(database) => write!(f, "database {database}"),
            LockTag::Role(role) => write!(f, "role {role}"),
            LockTag::Relation { database, relation } => {
                write!(f, "relation {relation} of database {database}")
            }
            LockTag::Object { database, object } => {
                write!(f, "object {object} of database {database}")
            }
            LockTag::Partition { database, .. } => write!(f, "a partition of database {database}"),
            LockTag::Advisory { database, key, is_pair } => {
                let high = key >> 32;
                let low = key as u32;
                let keys = 1 + u8::from(is_pair);
                write!(f, "advisory lock [{database},{high},{low},{keys}]")
            }
        }
    }
}
