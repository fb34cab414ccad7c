//! The modes of row locks. The locks sit in their key's chain, and lapse when their xact ends.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::mode::LockMode;
use crate::xact::Xact;

/// PostgreSQL's four modes, from the weakest to the strongest. Their order is part of the data format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum RowLock {
    KeyShare,
    Share,
    NoKeyUpdate,
    Update,
}

impl RowLock {
    /// Returns a table-lock mode with the same conflicts.
    pub(crate) fn mode(self) -> LockMode {
        match self {
            RowLock::KeyShare => LockMode::AccessShare,
            RowLock::Share => LockMode::RowShare,
            RowLock::NoKeyUpdate => LockMode::Exclusive,
            RowLock::Update => LockMode::AccessExclusive,
        }
    }

    pub(crate) fn conflicts_with(self, other: RowLock) -> bool {
        self.mode().conflicts_with(other.mode().bit())
    }
}

#[derive(Debug)]
pub(crate) struct Locker {
    pub xact: Arc<Xact>,
    pub lock: RowLock,
    /// Whether the key's pending changes have the lock.
    pub is_stored: bool,
}
