//! Opening the past, and naming snapshots so that they last.

use std::ops::Bound;

use serde::{Deserialize, Serialize};
use tarn_store::Direction;

use crate::chain::Sight;
use crate::stored::{decode, encoded};
use crate::timeline::Effect;
use crate::view::Hold;
use crate::{
    CommitSeq, Error, HoldKind, Realm, Result, Snapshot, SpaceId, Time, Transaction, View,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Point {
    Commit(CommitSeq),
    /// The last commit at or before this time.
    Time(Time),
    Name(String),
}

/// A value in [`SpaceId::NAMES`]. This is part of the data format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NamedSnapshot {
    pub name: String,
    pub commit: CommitSeq,
    pub taken_at: Time,
}

fn name_key(realm: Realm, name: &str) -> Vec<u8> {
    [&realm.0.to_be_bytes(), name.as_bytes()].concat()
}

impl Transaction {
    /// Returns a view of the transaction's realm at an earlier point, which stays whole for as
    /// long as the view lives.
    pub fn view_at(&self, point: &Point) -> Result<View> {
        let (shared, realm) = (&self.0.shared, self.0.realm);
        shared.age_window(realm)?;
        let commit = match point {
            Point::Commit(commit) => *commit,
            Point::Time(time) => {
                shared.committer.settle(*time, shared.clock.now())?;
                let too_old =
                    || Error::PointTooOld { oldest: shared.timeline.lock().horizon(realm) };
                shared.last_commit_by(*time)?.ok_or_else(too_old)?.1
            }
            Point::Name(name) => {
                let named =
                    self.newest_view().get(SpaceId::NAMES, &name_key(realm, name), |it| {
                        decode::<NamedSnapshot>(&shared.base, it.value)
                            .map(|(named, _)| named.commit)
                    })?;
                named.ok_or_else(|| Error::UnknownName(name.clone()))??
            }
        };
        let snapshot = shared.timeline.past_snapshot(realm, commit)?;
        let hold = Hold::for_backend(shared, snapshot, &self.0.backend, HoldKind::Past);
        Ok(View::bare(shared.clone(), hold, Sight::at(commit)))
    }

    /// Keeps a snapshot of the transaction's realm until its name is dropped, across restarts.
    pub fn name_snapshot(&self, name: &str, snapshot: &Snapshot) -> Result<()> {
        let (realm, taken_at) = (self.0.realm, self.0.shared.clock.now());
        if realm == Realm::SHARED {
            return Err(Error::Internal("the shared realm has no named snapshots".into()));
        }
        let named = NamedSnapshot { name: name.to_owned(), commit: snapshot.commit(), taken_at };
        let key = name_key(realm, name);
        match self.insert(&self.newest_view(), SpaceId::NAMES, &key, &encoded(&named))? {
            Some(_) => Err(Error::DuplicateName(named.name)),
            None => self.on_commit(Effect::Name(realm, named.name, Some(snapshot.clone()))),
        }
    }

    pub fn drop_snapshot(&self, name: &str) -> Result<()> {
        self.drop_named(self.0.realm, name)
    }

    pub(crate) fn drop_named(&self, realm: Realm, name: &str) -> Result<()> {
        match self.remove(&self.newest_view(), SpaceId::NAMES, &name_key(realm, name))? {
            true => self.on_commit(Effect::Name(realm, name.to_owned(), None)),
            false => Err(Error::UnknownName(name.to_owned())),
        }
    }
}

impl View {
    /// Lists a realm's named snapshots, by name.
    pub fn named_snapshots(&self, realm: Realm) -> Result<Vec<NamedSnapshot>> {
        let (first, next) = (name_key(realm, ""), name_key(Realm(realm.0 + 1), ""));
        let range = (Bound::Included(first), Bound::Excluded(next));
        let mut scan = self.untracked().scan(SpaceId::NAMES, range, Direction::Forward);
        let mut all = Vec::new();
        while let Some(entry) = scan.advance()? {
            all.push(decode(&self.shared.base, entry.value)?.0);
        }
        Ok(all)
    }
}
