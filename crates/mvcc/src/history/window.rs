//! Databases and their history windows.
//!
//! A window keeps every commit from its *horizon* on readable. The horizon only moves forward: as
//! time passes, and when the window outgrows its size. Every write that leaves something out of
//! the base saves the horizons too, so a restart never offers a point that is no longer whole.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tarn_store::Base;

use crate::base::layout::{decode, encoded};
use crate::clock::Time;
use crate::error::Result;
use crate::ids::{CommitSeq, DatabaseId};

/// How much of a database's past stays readable. Whichever bound is tighter applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    pub duration: Duration,
    /// The most that old versions, and the spaces that rebuilds have replaced, may take.
    pub bytes: u64,
    /// The most that the other dropped spaces may take. `None` stands for a share of the free disk.
    /// It is stored after the [`StoredWindow`], where the first release does not look.
    #[serde(skip)]
    pub dropped_bytes: Option<u64>,
}

impl Window {
    pub const CLOSED: Window = Window { duration: Duration::ZERO, bytes: 0, dropped_bytes: None };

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

impl StoredWindow {
    pub fn encode(&self) -> Vec<u8> {
        encoded(&(self, self.window.dropped_bytes))
    }

    pub fn decode(base: &Base, bytes: &[u8]) -> Result<StoredWindow> {
        let (mut stored, rest) = decode::<StoredWindow>(base, bytes)?;
        if !rest.is_empty() {
            stored.window.dropped_bytes = decode(base, rest)?.0;
        }
        Ok(stored)
    }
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
