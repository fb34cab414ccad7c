//! Databases and their history windows.
//!
//! A window keeps every commit from its *horizon* on readable. The horizon only moves forward: as
//! time passes, and when the window outgrows its size. Every write that leaves something out of
//! the base saves the horizons too, so a restart never offers a point that is no longer whole.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::clock::Time;
use crate::ids::{CommitSeq, DatabaseId};

/// How much of a database's past stays readable. Whichever bound is tighter applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    pub duration: Duration,
    pub bytes: u64,
}

impl Window {
    pub const CLOSED: Window = Window { duration: Duration::ZERO, bytes: 0 };

    pub fn is_open(self) -> bool {
        !self.duration.is_zero() && self.bytes > 0
    }
}

/// A value in [`SpaceId::DATABASES`]. This is part of the data format.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredWindow {
    pub window: Window,
    /// The horizon when this value was written. It applies until a checkpoint saves a later
    /// horizon.
    pub horizon: CommitSeq,
}

pub(crate) type Horizons = BTreeMap<DatabaseId, CommitSeq>;

/// How much of one database's past is kept.
#[derive(Clone)]
pub(crate) struct DatabaseHistory {
    pub window: Window,
    /// The oldest commit that the window keeps. It is out of date while the window is closed.
    pub horizon: CommitSeq,
    pub names: BTreeMap<String, CommitSeq>,
}

/// A value in [`SpaceId::NAMES`]. This is part of the data format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NamedSnapshot {
    pub name: String,
    pub commit: CommitSeq,
    pub taken_at: Time,
}

pub(crate) fn name_key(database: DatabaseId, name: &str) -> Vec<u8> {
    [&database.0.to_be_bytes(), name.as_bytes()].concat()
}
