//! The upkeep that runs by itself: flushing, merging, expiring and erasing.
//!
//! It decides from the catalog alone, and begins a transaction only when there is work. It writes
//! its files under no lock, and takes the table's writer lock just to commit them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};

use tarn_catalog::{Database, LAKE_WRITER_LOCK, Oid, Relation};
use tarn_mvcc::CommitSeq;
use tarn_sql::lake::{Host, Retention, WeakCluster};
use tarn_types::{Error, Result, SqlState, Value, bail};

use super::{erase, policy};
use crate::catalog::definition;
use crate::catalog::inline::InlineRow;
use crate::catalog::key::Key;
use crate::catalog::pending::{self, Action, Merge, PendingChange};
use crate::catalog::records::{
    DataFile, ScheduledFile, Snapshot, SnapshotId, TableHistory, TableStats,
};
use crate::catalog::store::Catalog;
use crate::lake::{Lake, Progress};
use crate::write::merge::{self, Check};

/// Below the sizes that follow, a change is left alone for at least this long.
const SETTLING_TIME: Duration = Duration::from_secs(10);
const INLINE_ROWS_MAX: usize = 10_000;
const INLINE_BYTES_MAX: usize = 2 << 20;
/// How long upkeep waits for a table's writers before it gives its files up.
const LOCK_WAIT: Duration = Duration::from_secs(2);
/// The lake's other commits wait for an expiry, so each takes only so many snapshots.
const EXPIRED_MAX: usize = 10_000;

/// One turn of one database.
struct Round<'a> {
    lake: &'a Lake,
    cluster: &'a WeakCluster,
    database: &'a Database,
    must_stop: &'a dyn Fn() -> bool,
}

pub fn round(
    lake: &Lake,
    cluster: &WeakCluster,
    database: &Database,
    must_stop: &dyn Fn() -> bool,
) -> Result<()> {
    let view = lake.engine.view();
    let catalog = Catalog::new(&view, database);
    // The nodes of a shared lake would have to agree on who does this.
    let Some(Snapshot { id: newest, .. }) =
        catalog.last_snapshot()?.filter(|_| lake.links.of(database.oid).is_none())
    else {
        return Ok(());
    };
    let now = (Instant::now(), newest, view.snapshot().commit());
    drop((catalog, view));
    let first = Progress { newest, full: now, examined: CommitSeq(0) };
    let mut progress = *lake.progress.lock().entry(database.lake).or_insert(first);
    let round = Round { lake, cluster, database, must_stop };
    let has_changed = std::mem::replace(&mut progress.newest, newest) != newest;
    let outcome = if progress.full.0.elapsed() >= SETTLING_TIME {
        let (_, snapshot, commit) = std::mem::replace(&mut progress.full, now);
        // Freeing space comes first, and goes on when new files cannot be written.
        let freed = round.expire().and_then(|()| round.erase());
        let written = round.flush(Some(snapshot)).and(round.merge(&mut progress.examined, commit));

        freed.and(written)
    } else if has_changed {
        round.flush(None)
    } else {
        Ok(())
    };
    lake.progress.lock().insert(database.lake, progress);
    outcome.or_else(|error| if has_given_way(&error) { Ok(()) } else { Err(error) })
}

/// Giving way to a user is no failure.
fn has_given_way(error: &Error) -> bool {
    matches!(
        error.code,
        SqlState::LOCK_NOT_AVAILABLE | SqlState::QUERY_CANCELED | SqlState::INVALID_CATALOG_NAME
    )
}

impl Round<'_> {
    fn catalog(&self) -> Catalog {
        Catalog::new(&self.lake.engine.view(), self.database)
    }

    /// Flushes the tables that have many inline rows, or one that a `settled` snapshot had. Only a
    /// round that has such a snapshot tries the tables again that could not be flushed.
    fn flush(&self, settled: Option<SnapshotId>) -> Result<()> {
        let unflushed = &self.lake.writer.unflushed;
        let lake = self.database.lake;
        let mut stuck = Vec::new();
        let mut outcome = Ok(());
        let mut from = Key::default();
        while let Some(InlineRow { table, life, .. }) =
            self.catalog().from(Key::default(), from).next().transpose()?
        {
            from = Key::of(u64::from(table.0) + 1);
            let history = self.catalog().get::<TableHistory>(Key::of(table.0))?;
            let was_stuck = unflushed.lock().contains(&(lake, table));
            if history.is_none_or(|history| history.life.end.is_some())
                || (was_stuck && settled.is_none())
            {
                continue;
            }
            let has_many = self.has_many_inline_rows(table)?;
            if has_many || Some(life.begin) <= settled {
                let flushed = self.replace(table, |host, table, check| {
                    merge::flush(&self.lake.writer, host, table, check)
                });
                if flushed.as_ref().is_err_and(|error| has_many || !has_given_way(error)) {
                    stuck.push((lake, table));
                }
                outcome = outcome.and(flushed);
            }
        }
        let mut unflushed = unflushed.lock();
        unflushed.retain(|known| known.0 != lake || settled.is_none());
        unflushed.extend(stuck);
        outcome
    }

    fn has_many_inline_rows(&self, table: Oid) -> Result<bool> {
        let mut bytes = 0;
        for (count, row) in self.catalog().inline_rows(table).enumerate() {
            bytes += row?.values.len();
            if count >= INLINE_ROWS_MAX || bytes > INLINE_BYTES_MAX {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Merges files that were there at a `settled` commit.
    fn merge(&self, examined: &mut CommitSeq, settled: CommitSeq) -> Result<()> {
        let mut outcome = Ok(());
        let mut commits = BTreeMap::from_iter(
            self.catalog()
                .committed::<TableStats>()?
                .into_iter()
                .map(|(stats, commit)| (stats.table, commit)),
        );
        let oldest = self.catalog().oldest_snapshot()?;
        for (history, commit) in self.catalog().committed::<TableHistory>()? {
            let table = history.oid;
            // An expiry that forgets a column changes only the history.
            if commits.remove(&table).max(Some(commit)) <= Some(*examined) {
                continue;
            }
            let mut files = self.catalog().under::<DataFile>(Key::of(table.0))?;
            files.retain(|file| file.stored.after < settled);
            files.retain(|file| policy::is_mergeable(&history, file, oldest));
            for group in policy::due(files) {
                outcome = outcome.and(self.replace(table, |host, table, check| {
                    self.merge_files(host, table, &group, check)
                }));
            }
        }
        outcome.map(|()| *examined = settled)
    }

    /// Returns `None` if the files or the table have changed too much since they were chosen.
    fn merge_files(
        &self,
        host: &Host,
        table: &Relation,
        chosen: &[DataFile],
        check: Check,
    ) -> Result<Option<Merge>> {
        let catalog = Catalog::of(host);
        let history = catalog.get::<TableHistory>(Key::of(table.oid.0))?;
        let oldest = catalog.oldest_snapshot()?;
        let mut files = Vec::new();
        for DataFile { stored, .. } in chosen {
            match (catalog.get(Key::of(table.oid.0).then(stored.id.0))?, &history) {
                (Some(file), Some(history)) if policy::is_mergeable(history, &file, oldest) => {
                    files.push(self.lake.reader.listed(host, table, file)?)
                }
                _ => return Ok(None),
            }
        }
        merge::files(&self.lake.writer, host, table, &files, check).map(Some)
    }

    /// Writes a merge, and commits it.
    fn replace(
        &self,
        oid: Oid,
        write: impl FnOnce(&Host, &Relation, Check) -> Result<Option<Merge>>,
    ) -> Result<()> {
        self.transact(|host| {
            let check = || {
                // New files should not take the last of the disk.
                if (self.must_stop)()
                    || host.is_asked_to_leave()
                    || host.engine().is_short_of_room()
                {
                    bail!(QUERY_CANCELED, "the lake's upkeep has given way");
                }
                Ok(())
            };
            check()?;
            // No lock keeps the definition still, so it must come from the same view as the rows.
            let table = tarn_catalog::CatalogReader::of(self.database, &host.view).table(oid)?;
            let Some(table) = table else { return Ok(()) };
            if !definition::omissible_columns(&table)?.is_empty() {
                return Ok(());
            }
            let Some(merge) = write(host, &table, &check)? else { return Ok(()) };
            host.lock_in_background(oid, LAKE_WRITER_LOCK, LOCK_WAIT)?;
            let Some(table) = host.table(oid)? else { return Ok(()) };
            self.lake.writer.record(
                &host.command("upkeep")?,
                &table,
                [PendingChange::Merged(merge.into())],
            )
        })
    }

    /// Expires the snapshots that were replaced longer ago than the retention.
    fn expire(&self) -> Result<()> {
        let Retention::For(retention) = self.catalog().retention()? else { return Ok(()) };
        let Some(limit) = SystemTime::now().checked_sub(retention) else { return Ok(()) };
        let limit = Value::timestamp(limit).as_int()?;
        while !(self.must_stop)() {
            // The last of the old snapshots was the present at the limit, and so stays.
            let mut kept = None;
            for snapshot in self
                .catalog()
                .from::<Snapshot>(Key::default(), Key::default())
                .skip(1)
                .take(EXPIRED_MAX)
            {
                match snapshot?.time {
                    time if time < limit => kept = Some(time),
                    _ => break,
                }
            }
            let Some(kept) = kept else { break };
            self.transact(|host| {
                host.command("upkeep")?.transaction().claim_reserve();
                pending::request(&host.newest()?, Action::ExpireBefore(kept))
            })?;
        }
        Ok(())
    }

    fn erase(&self) -> Result<()> {
        match self.catalog().last::<ScheduledFile>(Key::default())? {
            Some(_) => self.transact(|host| erase::expired_files(host).map(drop)),
            None => Ok(()),
        }
    }

    fn transact(&self, work: impl FnOnce(&Host) -> Result<()>) -> Result<()> {
        let host = self.cluster.begin(self.database).filter(|_| !(self.must_stop)());
        host.map_or(Ok(()), |host| host?.transact(work))
    }
}
