//! What can be locked, and PostgreSQL's eight modes.

use std::fmt;

use crate::{SpaceId, TransactionId, Xid};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LockTag {
    /// Held by its owner until it ends. Waiting for a row is waiting for this.
    Xid(Xid),
    /// Likewise, for a Serializable transaction that others wait out.
    Transaction(TransactionId),
    /// A place in the line for one row, held only while waiting for the row.
    Key {
        space: SpaceId,
        hash: u64,
    },
    /// Lets one pre-commit step run at a time.
    PreCommit,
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
                let (high, low, keys) = (key >> 32, key as u32, 1 + u8::from(is_pair));
                write!(f, "advisory lock [{database},{high},{low},{keys}]")
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LockMode {
    AccessShare,
    RowShare,
    RowExclusive,
    ShareUpdateExclusive,
    Share,
    ShareRowExclusive,
    Exclusive,
    AccessExclusive,
}

impl LockMode {
    /// From the weakest to the strongest.
    pub const ALL: [LockMode; 8] = [
        LockMode::AccessShare,
        LockMode::RowShare,
        LockMode::RowExclusive,
        LockMode::ShareUpdateExclusive,
        LockMode::Share,
        LockMode::ShareRowExclusive,
        LockMode::Exclusive,
        LockMode::AccessExclusive,
    ];

    pub(crate) fn bit(self) -> u8 {
        0b1000_0000 >> self as u8
    }

    /// Returns whether this mode conflicts with any of the modes whose bits are set.
    pub(crate) fn conflicts_with(self, modes: u8) -> bool {
        // Read the bits from the left, in the order of `ALL`.
        let conflicts = match self {
            LockMode::AccessShare => 0b0000_0001,
            LockMode::RowShare => 0b0000_0011,
            LockMode::RowExclusive => 0b0000_1111,
            LockMode::ShareUpdateExclusive => 0b0001_1111,
            LockMode::Share => 0b0011_0111,
            LockMode::ShareRowExclusive => 0b0011_1111,
            LockMode::Exclusive => 0b0111_1111,
            LockMode::AccessExclusive => 0b1111_1111,
        };
        conflicts & modes != 0
    }
}

/// The name in `pg_locks`.
impl fmt::Display for LockMode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self:?}Lock")
    }
}
