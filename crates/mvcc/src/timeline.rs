//! The order of commits, and the snapshots of it that are in use.
//!
//! Each time a transaction ends, the timeline publishes one immutable `Moment`. Taking a
//! snapshot clones the newest one and releasing it drops the clone, so both are O(1), and the
//! moments that are still alive are exactly the registered snapshots.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use crate::outcome::{Outcome, RecentCommits};
use crate::xact::Xact;
use crate::{CommitSeq, Xid};

/// The database as it stood just after one commit. While a clone lives, so do its versions.
#[derive(Clone, Debug)]
pub struct Snapshot(Arc<Moment>);

#[derive(Debug)]
struct Moment {
    commit: CommitSeq,
    xmax: Xid,
    xip: SmallVec<[Xid; 8]>,
}

impl Snapshot {
    /// The last commit that the snapshot sees. It alone decides visibility.
    pub fn commit(&self) -> CommitSeq {
        self.0.commit
    }

    /// Every xid below this one had ended.
    pub fn xmin(&self) -> Xid {
        self.0.xip.first().copied().unwrap_or(self.0.xmax)
    }

    /// No xid from this one on had ended.
    pub fn xmax(&self) -> Xid {
        self.0.xmax
    }

    /// The top-level xids below `xmax` that were running, in order.
    pub fn xip(&self) -> &[Xid] {
        &self.0.xip
    }
}

/// Decides which ended versions must stay, from a copy of the list of snapshots.
#[derive(Debug)]
pub(crate) struct Retention {
    /// In order.
    pub snapshots: SmallVec<[CommitSeq; 8]>,
    /// The newest commit when the list was copied. Snapshots missing from it are no older.
    pub as_of: CommitSeq,
}

impl Retention {
    pub fn keeps(&self, begin: CommitSeq, end: CommitSeq) -> bool {
        let first_inside = self.snapshots.partition_point(|&snapshot| snapshot < begin);
        end > self.as_of || self.snapshots.get(first_inside).is_some_and(|&it| it < end)
    }

    /// The oldest commit that anyone can be reading.
    pub fn oldest(&self) -> CommitSeq {
        self.snapshots.first().copied().unwrap_or(self.as_of)
    }
}

pub(crate) struct Timeline(Mutex<State>);

pub(crate) struct State {
    newest: Arc<Moment>,
    /// Earlier moments that were in use when they were replaced, oldest first.
    older: Vec<Weak<Moment>>,
    commit: CommitSeq,
    xmax: Xid,
    running: BTreeSet<Xid>,
    running_subtransactions: BTreeSet<Xid>,
    pub recent_commits: RecentCommits,
}

impl Timeline {
    pub fn new(commit: CommitSeq) -> Timeline {
        Timeline(Mutex::new(State {
            newest: Arc::new(Moment { commit, xmax: Xid::NONE, xip: SmallVec::new() }),
            older: Vec::new(),
            commit,
            xmax: Xid::NONE,
            running: BTreeSet::new(),
            running_subtransactions: BTreeSet::new(),
            recent_commits: RecentCommits::default(),
        }))
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot(self.lock().newest.clone())
    }

    pub fn newest_commit(&self) -> CommitSeq {
        self.lock().commit
    }

    pub fn retention(&self) -> Retention {
        let state = self.lock();
        let snapshots = state.older.iter().filter_map(Weak::upgrade).map(|it| it.commit).collect();
        Retention { snapshots, as_of: state.commit }
    }

    pub fn abort(&self, xacts: &[Arc<Xact>]) {
        if !xacts.is_empty() {
            let mut state = self.lock();
            state.end(xacts, None);
            state.publish();
        }
    }
}

impl State {
    pub fn start(&mut self, xid: Xid, is_top: bool) {
        let running = if is_top { &mut self.running } else { &mut self.running_subtransactions };
        running.insert(xid);
    }

    /// Commits or aborts. Call [`publish`](Self::publish) before unlocking: whoever notices the
    /// change on a version and then takes a snapshot must get one that includes it.
    pub fn end(&mut self, xacts: &[Arc<Xact>], commit: Option<CommitSeq>) {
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

    /// Notes that the xids below `xid` have ended, but for those that are running.
    pub fn skip_to(&mut self, xid: Xid) {
        self.xmax = self.xmax.max(xid);
    }

    pub fn publish(&mut self) {
        let xip = self.running.range(..self.xmax).copied().collect();
        let moment = Arc::new(Moment { commit: self.commit, xmax: self.xmax, xip });
        let replaced = std::mem::replace(&mut self.newest, moment);
        if Arc::strong_count(&replaced) > 1 {
            self.older.retain(|moment| moment.strong_count() > 0);
            self.older.push(Arc::downgrade(&replaced));
        }
    }

    /// Returns an xid's outcome if memory alone can tell it.
    pub fn outcome(&self, xid: Xid) -> Option<Outcome> {
        if self.running.contains(&xid) || self.running_subtransactions.contains(&xid) {
            return Some(Outcome::InProgress);
        }
        self.recent_commits.contains(xid).then_some(Outcome::Committed)
    }
}
