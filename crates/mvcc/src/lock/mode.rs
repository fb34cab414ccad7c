//! PostgreSQL's eight modes of a lock, and how long a lock is held.

use std::fmt;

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

/// A backend can hold one lock in both scopes, and releases them separately.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockScope {
    Transaction,
    Session,
}
