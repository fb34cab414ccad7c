//! The point in time that a transaction reads.

use std::sync::OnceLock;

use tarn_mvcc::View;
use tarn_types::{Result, err};

/// How much of a past point can still be read.
pub enum Past {
    Whole(View),
    /// A lake snapshot that has left the history window.
    Lake(u64),
}

impl Past {
    pub fn into_view(self) -> Result<View> {
        match self {
            Past::Whole(view) => Ok(view),
            Past::Lake(snapshot) => Err(err!(SNAPSHOT_TOO_OLD, "snapshot too old")
                .with_detail(format!("Lake snapshot {snapshot} has left the history window."))),
        }
    }
}

/// The present, until a transaction that has no snapshot yet moves to the past.
#[derive(Default)]
pub struct ReadPoint {
    past: OnceLock<View>,
    lake_past: OnceLock<(u64, View)>,
}

impl ReadPoint {
    #[inline]
    pub fn past(&self) -> Option<&View> {
        self.past.get()
    }

    /// Returns the lake snapshot that is read, if that is older than the history window, and the
    /// view of the lake's catalog through which it is read.
    #[inline]
    pub fn lake_past(&self) -> Option<&(u64, View)> {
        self.lake_past.get()
    }

    pub fn is_in_past(&self) -> bool {
        self.past().is_some() || self.lake_past().is_some()
    }

    /// Fails if only the lake's past is read, which no snapshot stands for.
    pub fn require_whole(&self) -> Result<()> {
        self.lake_past().map_or(Ok(()), |&(snapshot, _)| Past::Lake(snapshot).into_view().map(drop))
    }

    pub fn enter(&self, past: View) {
        self.past.get_or_init(|| past);
    }

    pub fn enter_lake(&self, snapshot: u64, catalog: View) {
        self.lake_past.get_or_init(|| (snapshot, catalog));
    }
}
