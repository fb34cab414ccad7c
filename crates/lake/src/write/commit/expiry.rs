//! Expiring lake snapshots, and forgetting all that only they could see.

use crate::catalog::key::Key;
use std::collections::BTreeMap;
use tarn_catalog::Oid;

use tarn_types::Result;

use super::snapshot::NewSnapshot;
use crate::catalog::pending::Action;
use crate::catalog::records::{
    EndedFile, Lifespan, ScheduledFile, Schema, Snapshot, StoredFile, TableHistory, TableStats,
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
        // The newest snapshot always stays. It is the present, and has the counters.
        let newest = self.catalog.last_snapshot()?.map(|newest| newest.id);
        let by_time = expiries.iter().all(|expiry| matches!(expiry, Action::ExpireBefore(_)));
        let mut expired = Vec::new();
        for snapshot in self.catalog.from::<Snapshot>(Key::default(), Key::default()) {
            let snapshot = snapshot?;
            if Some(snapshot.id) != newest && (is_named(snapshot.id) || is_old(snapshot.time)) {
                expired.push(snapshot.id);
            } else if by_time {
                break;
            }
        }
        expired
            .into_iter()
            .try_for_each(|id| self.remove(&Snapshot { id, ..Snapshot::first() }))?;
        let is_seen = |life: Lifespan| -> Result<bool> {
            let Some(end) = life.end else { return Ok(true) };
            Ok(self.catalog.snapshot_from(life.begin)?.is_some_and(|first| first.id < end))
        };

        let histories = self.catalog.all::<TableHistory>()?;
        let storages: BTreeMap<_, _> =
            histories.iter().map(|history| (history.oid, history.storage)).collect();
        for ended in self.catalog.all::<EndedFile>()? {
            let stored = ended.stored();
            let is_unlisted = !is_seen(match &ended {
                EndedFile::Data(_) => stored.life,
                EndedFile::Deletes(file) => file.life(),
            })?;
            let is_doomed = matches!(&ended, EndedFile::Data(file) if file.lineage.is_none() && file.origins().all(|(origin, _)| is_named(origin)));
            if is_unlisted {
                self.remove(&ended)?;
            }
            if let Some(&storage) = storages.get(&stored.table).filter(|_| is_unlisted || is_doomed)
            {
                self.schedule(stored, storage, is_unlisted)?;
            }
        }
        for mut history in histories {
            if !is_seen(history.life)? {
                let rows = self.catalog.inline_rows(history.oid).collect::<Result<Vec<_>>>()?;
                rows.iter().try_for_each(|row| self.remove(row))?;
                self.remove(&TableStats::read(&self.catalog, history.oid)?)?;
                self.remove(&history)?;
            } else if retain_seen(&mut history.names, is_seen)?
                | retain_seen(&mut history.columns, is_seen)?
            {
                self.put(&history)?;
            }
        }
        for schema in self.catalog.all::<Schema>()? {
            if !is_seen(schema.life)? {
                self.remove(&schema)?;
            }
        }
        Ok(())
    }

    /// Schedules a file for deletion.
    pub fn schedule(&self, stored: &StoredFile, storage: Oid, is_unlisted: bool) -> Result<()> {
        let &StoredFile { id, table, after, .. } = stored;
        let (path, time) = (stored.path.clone(), self.snapshot.time);
        self.put(&ScheduledFile { id, table, storage, path, after, time, is_unlisted })
    }
}

/// Returns whether any version was dropped.
fn retain_seen<T>(
    versions: &mut Vec<(Lifespan, T)>,
    is_seen: impl Fn(Lifespan) -> Result<bool>,
) -> Result<bool> {
    let count = versions.len();
    for version in std::mem::take(versions) {
        versions.extend(is_seen(version.0)?.then_some(version));
    }
    Ok(versions.len() < count)
}
