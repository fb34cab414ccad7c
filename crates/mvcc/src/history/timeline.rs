//! The order of commits, and the snapshots of it that are in use.
//!
//! All who take a snapshot of one database between two commits share one immutable `SnapshotData`.
//! Taking a snapshot clones a pointer and releasing it drops the clone, so both are O(1). The data
//! that is still alive is exactly the set of registered snapshots.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use smallvec::SmallVec;

use super::retention::Retention;
use super::snapshot::{Snapshot, SnapshotData};
use super::window::{DatabaseHistory, Window};
use crate::base::outcome::{Outcome, RecentCommits};
use crate::base::times::RecentTimes;
use crate::error::{Error, Result};
use crate::ids::{CommitSeq, DatabaseId, SpaceId, Xid};
use crate::sync::{Mutex, MutexGuard};
use crate::xact::Xact;

/// A change to what is kept, which takes effect with its commit.
pub(crate) enum CommitEffect {
    /// `None` drops the database.
    Window(DatabaseId, Option<Window>),
    /// `None` drops the name.
    Name(DatabaseId, String, Option<Snapshot>),
}

pub(crate) struct Timeline(Mutex<TimelineState>);

pub(crate) struct TimelineState {
    /// The snapshots taken since the last transaction ended, at most one for each database.
    newest: Vec<Arc<SnapshotData>>,
    /// Earlier snapshots, which may still be in use.
    older: Vec<Weak<SnapshotData>>,
    commit: CommitSeq,
    xmax: Xid,
    running: BTreeSet<Xid>,
    running_subtransactions: BTreeSet<Xid>,
    pub recent_commits: RecentCommits,
    pub recent_times: RecentTimes,
    /// `None` during recovery, which keeps everything: a later record may name an earlier commit.
    pub histories: Option<BTreeMap<DatabaseId, DatabaseHistory>>,
}

impl Timeline {
    pub fn new(commit: CommitSeq) -> Timeline {
        Timeline(Mutex::new(TimelineState {
            newest: Vec::new(),
            older: Vec::new(),
            commit,
            xmax: Xid::NONE,
            running: BTreeSet::new(),
            running_subtransactions: BTreeSet::new(),
            recent_commits: RecentCommits::default(),
            recent_times: RecentTimes::default(),
            histories: None,
        }))
    }

    pub fn lock(&self) -> MutexGuard<'_, TimelineState> {
        self.0.lock()
    }

    pub fn snapshot(&self, database: DatabaseId) -> Snapshot {
        self.lock().snapshot(database)
    }

    /// Registers a snapshot at an earlier commit, if all its versions are still there. One hold of
    /// the lock covers the check and the registering, so clean-up cannot copy the retention in
    /// between.
    pub fn past_snapshot(&self, database: DatabaseId, commit: CommitSeq) -> Result<Snapshot> {
        let mut state = self.lock();
        if commit > state.commit {
            return Err(Error::FuturePoint);
        }
        if !state.is_readable(database, commit) {
            return Err(Error::PointTooOld { oldest: state.horizon(database) });
        }
        Ok(state.past_snapshot(database, commit))
    }

    pub fn newest_commit(&self) -> CommitSeq {
        self.lock().commit
    }

    pub fn retention(&self, database: DatabaseId) -> Retention {
        self.lock().retention(database)
    }

    /// Returns what must be kept of one space. Neither the window nor a name keeps a temporary one.
    pub fn retention_of(&self, space: SpaceId) -> Retention {
        let database = space.database_id();
        let state = self.lock();
        if !space.is_temporary() {
            return state.retention(database);
        }
        let live = state.older.iter().filter_map(Weak::upgrade);
        let present = live.filter(|data| !data.is_past && data.covers(database));
        let mut snapshots: SmallVec<_> = present.map(|data| data.commit).collect();
        snapshots.sort_unstable();
        Retention { snapshots, horizon: state.commit }
    }

    pub fn abort(&self, xacts: &[Arc<Xact>]) {
        if !xacts.is_empty() {
            let mut state = self.lock();
            state.end(xacts, None);
            state.publish();
        }
    }
}

impl TimelineState {
    pub fn newest_commit(&self) -> CommitSeq {
        self.commit
    }

    pub fn start(&mut self, xid: Xid, is_top: bool) {
        debug_assert!(xid >= self.xmax && self.outcome(xid).is_none(), "an xid starts once");
        let running = if is_top { &mut self.running } else { &mut self.running_subtransactions };
        running.insert(xid);
    }

    /// Commits or aborts the xacts. Call [`publish`](Self::publish) before unlocking: whoever
    /// notices the change on a version and then takes a snapshot must get a snapshot that includes
    /// the change.
    pub fn end(&mut self, xacts: &[Arc<Xact>], commit: Option<CommitSeq>) {
        debug_assert!(
            commit.is_none_or(|commit| commit > self.commit),
            "commits are published in order"
        );
        self.commit = commit.unwrap_or(self.commit);
        for xact in xacts {
            xact.end(commit);
            if xact.xid == Xid::NONE {
                continue;
            }
            if !self.running.remove(&xact.xid) {
                self.running_subtransactions.remove(&xact.xid);
            }
            self.skip_to(Xid(xact.xid.0 + 1));
            if commit.is_some() {
                self.recent_commits.insert(xact.xid);
            }
        }
    }

    /// Applies an effect of the commit that has just ended.
    pub fn apply(&mut self, effect: &CommitEffect) {
        let (&CommitEffect::Window(database, _) | &CommitEffect::Name(database, ..)) = effect;
        let horizon = self.horizon(database);
        let Some(histories) = &mut self.histories else { return };
        let history = histories.remove(&database);
        let history = match effect {
            CommitEffect::Window(_, window) => window.map(|window| DatabaseHistory {
                window,
                horizon,
                names: history.map(|history| history.names).unwrap_or_default(),
            }),
            CommitEffect::Name(_, name, snapshot) => history.map(|mut history| {
                history.names.remove(name);
                history.names.extend(snapshot.as_ref().map(|named| (name.clone(), named.commit())));
                history
            }),
        };
        histories.extend(history.map(|history| (database, history)));
    }

    /// Notes that the xids below `xid` have ended, except the ones listed as running.
    pub fn skip_to(&mut self, xid: Xid) {
        self.xmax = self.xmax.max(xid);
    }

    /// Makes later snapshots see what has ended, and registers the current snapshots that are in
    /// use.
    pub fn publish(&mut self) {
        while let Some(replaced) = self.newest.pop() {
            if Arc::strong_count(&replaced) > 1 {
                self.register(&replaced);
            }
        }
    }

    fn register(&mut self, data: &Arc<SnapshotData>) {
        self.older.retain(|data| data.strong_count() > 0);
        self.older.push(Arc::downgrade(data));
    }

    pub fn snapshot(&mut self, database: DatabaseId) -> Snapshot {
        if let Some(data) = self.newest.iter().find(|data| data.database == database) {
            debug_assert_eq!(data.commit, self.commit, "each commit was published");
            return Snapshot(data.clone());
        }
        let commit = self.commit;
        let xmax = self.xmax;
        let xip = self.running.range(..xmax).copied().collect();
        let data = Arc::new(SnapshotData { commit, database, is_past: false, xmax, xip });
        self.newest.push(data.clone());
        Snapshot(data)
    }

    fn past_snapshot(&mut self, database: DatabaseId, commit: CommitSeq) -> Snapshot {
        let xmax = Xid::NONE;
        let xip = SmallVec::new();
        let data = Arc::new(SnapshotData { commit, database, is_past: true, xmax, xip });
        self.register(&data);
        Snapshot(data)
    }

    /// Registers a snapshot at each earlier commit that has a name, by database and then by commit.
    pub fn named_snapshots(&mut self) -> Vec<(DatabaseId, Snapshot)> {
        let mut points = BTreeSet::new();
        for (&database, history) in self.histories.iter().flatten() {
            points.extend(history.names.values().map(|&commit| (database, commit)));
        }
        points.retain(|&(_, commit)| commit < self.commit);
        points
            .into_iter()
            .map(|(database, commit)| (database, self.past_snapshot(database, commit)))
            .collect()
    }

    pub fn history(&self, database: DatabaseId) -> Option<&DatabaseHistory> {
        self.histories.as_ref()?.get(&database)
    }

    /// The oldest commit that can be read without a snapshot that holds it.
    pub fn horizon(&self, database: DatabaseId) -> CommitSeq {
        match self.history(database) {
            Some(history) if history.window.is_open() => history.horizon,
            None if self.histories.is_none() && database != DatabaseId::SHARED => CommitSeq(0),
            _ => self.commit,
        }
    }

    /// Returns whether the window or a snapshot keeps all the versions that `commit` sees.
    fn is_readable(&self, database: DatabaseId, commit: CommitSeq) -> bool {
        commit >= self.horizon(database) || self.retention(database).snapshots.contains(&commit)
    }

    fn retention(&self, database: DatabaseId) -> Retention {
        let live = self.older.iter().filter_map(Weak::upgrade).filter(|data| data.covers(database));
        let mut snapshots: SmallVec<_> = live.map(|data| data.commit).collect();
        snapshots.extend(
            self.history(database).iter().flat_map(|history| history.names.values().copied()),
        );
        snapshots.sort_unstable();
        Retention { snapshots, horizon: self.horizon(database) }
    }

    /// Returns an xid's outcome if memory alone can tell it.
    pub fn outcome(&self, xid: Xid) -> Option<Outcome> {
        if self.running.contains(&xid) || self.running_subtransactions.contains(&xid) {
            return Some(Outcome::InProgress);
        }
        self.recent_commits.contains(xid).then_some(Outcome::Committed)
    }
}
