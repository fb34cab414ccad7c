//! Mapping times to commits, and moving each window's horizon as time passes.

use super::store::VersionStore;
use crate::base::times::{self, Dated};
use crate::clock::Time;
use crate::error::Result;
use crate::history::window::{Horizons, Window};
use crate::ids::{CommitSeq, DatabaseId};

impl VersionStore {
    /// Returns the last commit at or before `time`, unless the times from then have been forgotten.
    pub fn last_commit_by(&self, time: Time) -> Result<Option<Dated>> {
        let recent = self.timeline.lock().recent_times.last_by(time);
        match recent {
            Some(entry) => Ok(Some(entry)),
            None => times::last_saved_by(&self.base, time),
        }
    }

    /// Returns the earliest time that names `commit` or a later one.
    pub fn time_of(&self, commit: CommitSeq) -> Result<Option<Time>> {
        let Some((Time(mut high), _)) = self.last_commit_by(Time(u64::MAX))? else {
            return Ok(None);
        };
        let mut low = 0;
        while low < high {
            let middle = low.midpoint(high);
            match self.last_commit_by(Time(middle))? {
                Some((time, last)) if last >= commit => high = time.0,
                _ => low = middle + 1,
            }
        }
        Ok(Some(Time(high)))
    }

    /// Returns each database's horizon, or `None` during recovery.
    pub fn horizons(&self) -> Option<Horizons> {
        let timeline = self.timeline.lock();
        let databases = timeline.histories.as_ref()?.keys();
        Some(databases.map(|&database| (database, timeline.horizon(database))).collect())
    }

    /// Moves every horizon past the commits that have become too old.
    pub fn age_windows(&self) -> Result<()> {
        self.horizons()
            .unwrap_or_default()
            .into_keys()
            .try_for_each(|database| self.age_window(database))
    }

    pub fn age_window(&self, database: DatabaseId) -> Result<()> {
        let window = self.window(database);
        if window.is_open()
            && let Some((_, commit)) =
                self.last_commit_by(self.clock.now().minus(window.duration))?
        {
            self.advance_horizon(database, window, commit);
        }
        Ok(())
    }

    pub fn window(&self, database: DatabaseId) -> Window {
        self.timeline.lock().history(database).map_or(Window::CLOSED, |history| history.window)
    }

    /// Moves a database's horizon forward. Does nothing if `window`, from which the caller worked
    /// it out, has been replaced since.
    pub fn advance_horizon(&self, database: DatabaseId, window: Window, horizon: CommitSeq) {
        let mut timeline = self.timeline.lock();
        debug_assert!(horizon <= timeline.newest_commit(), "the newest commit is always readable");
        let history =
            timeline.histories.as_mut().and_then(|histories| histories.get_mut(&database));
        if let Some(history) = history.filter(|history| history.window == window) {
            history.horizon = history.horizon.max(horizon);
        }
    }
}
