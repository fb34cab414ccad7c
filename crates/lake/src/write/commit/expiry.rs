//! Expiring lake snapshots, and forgetting all that only they could see.

use std::collections::{BTreeMap, BTreeSet};

use tarn_types::Result;

use super::snapshot::NewSnapshot;
use crate::catalog::pending::Action;
use crate::catalog::records::{
    EndedFile, Lifespan, ScheduledFile, Schema, Snapshot, TableHistory, TableStats,
};

impl NewSnapshot<'_> {
    pub fn expire(&self, expiries: &[&Action]) -> Result<()> {
        let is_named = |id| {
            expiries
                .iter()
                .any(|expiry| matches!(expiry, Action::ExpireSnapshots(ids) if ids.contains(&id)))
        };
        let is_old = |time| {
            expiries
                .iter()
                .any(|expiry| matches!(expiry, &&Action::ExpireBefore(limit) if time < limit))
        };
        let mut snapshots = self.catalog.all::<Snapshot>()?;
        // The newest snapshot always stays. It is the present, and has the counters.
        let mut kept: BTreeSet<_> = snapshots.pop().map(|newest| newest.id).into_iter().collect();
        for snapshot in snapshots {
            match is_named(snapshot.id) || is_old(snapshot.time) {
                true => self.remove(&snapshot)?,
                false => _ = kept.insert(snapshot.id),
            }
        }
        let is_seen = |life: Lifespan| {
            life.end.is_none_or(|end| kept.range(life.begin..end).next().is_some())
        };

        let histories = self.catalog.all::<TableHistory>()?;
        let storages: BTreeMap<_, _> =
            histories.iter().map(|history| (history.oid, history.storage)).collect();
        for ended in self.catalog.all::<EndedFile>()? {
            let stored = ended.stored();
            let is_unlisted = !is_seen(match &ended {
                EndedFile::Data(_) => stored.life,
                EndedFile::Deletes(file) => file.life(),
            });
            let is_doomed = matches!(&ended, EndedFile::Data(file) if file.origins().all(|(origin, _)| is_named(origin)));
            if is_unlisted {
                self.remove(&ended)?;
            }
            if let Some(&storage) = storages.get(&stored.table).filter(|_| is_unlisted || is_doomed)
            {
                let id = stored.id;
                let table = stored.table;
                let path = stored.path.clone();
                let after = stored.after;
                self.put(&ScheduledFile {
                    id,
                    table,
                    storage,
                    path,
                    after,
                    time: self.snapshot.time,
                    is_unlisted,
                })?;
            }
        }
        for mut history in histories {
            let before = history.names.len() + history.columns.len();
            history.names.retain(|(life, _)| is_seen(*life));
            history.columns.retain(|(life, _)| is_seen(*life));
            if !is_seen(history.life) {
                self.remove(&TableStats::read(&self.catalog, history.oid)?)?;
                self.remove(&history)?;
            } else if history.names.len() + history.columns.len() < before {
                self.put(&history)?;
            }
        }
        self.catalog
            .all::<Schema>()?
            .iter()
            .filter(|schema| !is_seen(schema.life))
            .try_for_each(|schema| self.remove(schema))
    }
}
