//! How long a lake keeps its snapshots.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tarn_sql::lake::Retention;
use tarn_types::Result;

use super::key::{Key, Record};
use super::store::Catalog;

const OF_NEW_LAKE: Retention = Retention::For(Duration::from_secs(7 * 24 * 3600));

/// A lake has up to two of these: the retention that it began with, and one that was chosen since.
#[derive(Serialize, Deserialize)]
pub struct StoredRetention {
    is_chosen: bool,
    retention: Retention,
}

impl StoredRetention {
    pub const OF_NEW_LAKE: StoredRetention =
        StoredRetention { is_chosen: false, retention: OF_NEW_LAKE };

    pub fn chosen(retention: Retention) -> StoredRetention {
        StoredRetention { is_chosen: true, retention }
    }
}

impl Record for StoredRetention {
    const KIND: u8 = b'k';

    fn key(&self) -> Key {
        Key::of(self.is_chosen)
    }
}

impl Catalog {
    /// A lake that began without a retention keeps everything.
    pub fn retention(&self) -> Result<Retention> {
        if self.mirror()?.is_some() {
            return Ok(Retention::Forever);
        }
        Ok(match self.last::<StoredRetention>(Key::default())? {
            Some(stored) => stored.retention,
            None if self.last_snapshot()?.is_none() => OF_NEW_LAKE,
            None => Retention::Forever,
        })
    }
}
