//! Opening the past, and naming snapshots so that they last.

use super::Transaction;
use crate::backend::SnapshotUse;
use crate::base::layout::{decode, encoded};
use crate::clock::Time;
use crate::error::{Error, Result};
use crate::history::snapshot::{Snapshot, SnapshotGuard};
use crate::history::timeline::CommitEffect;
use crate::history::window::{NamedSnapshot, name_key};
use crate::ids::{CommitSeq, DatabaseId, SpaceId};
use crate::read::view::View;
use crate::version::visibility::Visibility;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Point {
    Commit(CommitSeq),
    /// The last commit at or before this time.
    Time(Time),
    Name(String),
}

impl Transaction {
    /// Returns a view of the transaction's database at an earlier point. The point stays whole for
    /// as long as the view lives.
    pub fn view_at(&self, point: &Point) -> Result<View> {
        let parts = &self.0.parts;
        let database = self.0.database;
        parts.versions.age_window(database)?;
        let commit = match point {
            Point::Commit(commit) => *commit,
            Point::Time(time) => {
                parts.commits.group.await_commits_by(*time, parts.versions.clock.now())?;
                let too_old = || Error::PointTooOld {
                    oldest: parts.versions.timeline.lock().horizon(database),
                };
                parts.versions.last_commit_by(*time)?.ok_or_else(too_old)?.1
            }
            Point::Name(name) => {
                let named =
                    self.newest_view().get(SpaceId::NAMES, &name_key(database, name), |entry| {
                        decode::<NamedSnapshot>(&parts.versions.base, entry.value)
                            .map(|(named, _)| named.commit)
                    })?;
                named.ok_or_else(|| Error::UnknownName(name.clone()))??
            }
        };
        let snapshot = parts.versions.timeline.past_snapshot(database, commit)?;
        let guard = SnapshotGuard::for_backend(
            &*parts.versions.clock,
            snapshot,
            &self.0.backend,
            SnapshotUse::Past,
        );
        Ok(View::bare(parts.reads.clone(), guard, Visibility::at(commit)))
    }

    /// Keeps a snapshot of the transaction's database until its name is dropped, across restarts.
    pub fn name_snapshot(&self, name: &str, snapshot: &Snapshot) -> Result<()> {
        let database = self.0.database;
        let taken_at = self.0.parts.versions.clock.now();
        if database == DatabaseId::SHARED {
            return Err(Error::Internal("the cluster's own spaces have no named snapshots".into()));
        }
        let named = NamedSnapshot { name: name.to_owned(), commit: snapshot.commit(), taken_at };
        let key = name_key(database, name);
        match self.insert(&self.newest_view(), SpaceId::NAMES, &key, &encoded(&named))? {
            Some(_) => Err(Error::DuplicateName(named.name)),
            None => {
                self.on_commit(CommitEffect::Name(database, named.name, Some(snapshot.clone())))
            }
        }
    }

    pub fn drop_snapshot(&self, name: &str) -> Result<()> {
        self.drop_named(self.0.database, name)
    }

    pub(crate) fn drop_named(&self, database: DatabaseId, name: &str) -> Result<()> {
        match self.remove(&self.newest_view(), SpaceId::NAMES, &name_key(database, name))? {
            true => self.on_commit(CommitEffect::Name(database, name.to_owned(), None)),
            false => Err(Error::UnknownName(name.to_owned())),
        }
    }
}
