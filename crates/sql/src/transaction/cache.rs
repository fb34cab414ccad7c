//! What SQL adds to the engine's cache: the inputs that are not rows.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tarn_catalog::{Authority, Oid};
use tarn_mvcc::{SpaceId, View};
use tarn_plan::formats_are_overridden;
use tarn_types::Result;

use super::Context;

/// The caller's part in a cache key. With the catalog and the search path, it decides what a name
/// means and who may read the object.
#[derive(PartialEq, Eq, Hash)]
pub struct Caller {
    authority: Arc<Authority>,
    temporary_schema: Option<Oid>,
    /// Whether the caller reads the past, and may read there only what it owns.
    is_confined_to_own_past: bool,
    distrusts_path: bool,
    overrides_formats: bool,
}

impl Context {
    pub fn caller(&self) -> Result<Caller> {
        let temporary_schema = self.connection.catalog.temporary_schema();
        Ok(Caller {
            authority: self.auth().authority()?,
            temporary_schema,
            is_confined_to_own_past: self.point().is_in_past()
                && !self.auth().reads_all_history()?,
            distrusts_path: self.auth().distrusts_path(),
            overrides_formats: formats_are_overridden(),
        })
    }

    /// Returns the settings that a pure query's result can depend on, as one text.
    pub fn formats(&self) -> Arc<str> {
        self.connection.settings.lock().formats()
    }

    /// Notes that the computation behind `view`, if it has one, is about to bind a statement.
    pub fn record_binding(&self, view: &View) {
        self.transaction.record_newest(view, self.connection.database().catalog);
        // The statement may read views that other roles own.
        self.transaction.record_newest(view, SpaceId::ROOT);
    }

    /// Does work for the computation behind `view`. The computation's result is not cached if the
    /// work fails, reads the clock or looks up a name.
    pub fn purely<T>(&self, view: &View, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let before = self.impure_calls.load(Relaxed);
        let outcome = work();
        if outcome.is_err() || self.impure_calls.load(Relaxed) != before {
            view.mark_uncacheable();
        }
        outcome
    }
}
