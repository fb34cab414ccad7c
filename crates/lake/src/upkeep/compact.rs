//! Compacting a table on request.
//!
//! Files are [merged](crate::write::merge) where they can be. The others are rewritten: the old
//! files end and the new ones begin at one lake snapshot, and their rows get new ids.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use tarn_catalog::{LAKE_WRITER_LOCK, Relation};
use tarn_sql::lake::{Host, Scan};
use tarn_types::{Error, Result, Value};

use super::policy;
use crate::catalog::definition;
use crate::catalog::key::Key;
use crate::catalog::pending::{PendingChange, PendingChanges};
use crate::catalog::records::{ColumnId, SnapshotId, TableHistory};
use crate::catalog::store::Catalog;
use crate::error::concurrent_update;
use crate::lake::Lake;
use crate::read::manifest::{ListedFile, Manifest};
use crate::read::plan::ScanPlan;
use crate::write::load::{FILE_BYTES, Load};
use crate::write::merge;

/// Flushes and compacts a table that the caller has locked. Returns how many files were replaced.
pub fn compact(host: &Host, table: &Arc<Relation>) -> Result<u64> {
    host.lock(table.oid, LAKE_WRITER_LOCK)?;
    let host = host.command("metastore.compact()")?;
    let omissible = definition::omissible_columns(table)?;
    let lake = Lake::of(&host)?;
    let newest = host.newest()?;
    let check = || host.env().check();
    let pending = PendingChanges::read(&newest.view, table)?;
    let history = Catalog::of(&newest).get::<TableHistory>(Key::of(table.oid.0))?;
    let has_own_columns = |history: &TableHistory| {
        let own = definition::catalog_columns(table);
        own.is_ok_and(|own| history.columns_at(SnapshotId(u64::MAX)).into_iter().eq(&own))
    };
    // The other nodes of a shared lake may be unable to read a merged file.
    let history = history.filter(|history| {
        lake.links.of_host(&host).is_none() && omissible.is_empty() && has_own_columns(history)
    });
    if !pending.merges.is_empty() {
        return Ok(0);
    }
    if history.is_some()
        && !pending.is_truncated
        && let Some(flush) = merge::flush(&lake.writer, &newest, table, &check)?
    {
        lake.writer.record(&host, table, [PendingChange::Merged(flush.into())])?;
    }
    let oldest = Catalog::of(&newest).oldest_snapshot()?;
    let is_mergeable = |listed: &ListedFile| {
        let known = history.as_ref().zip(listed.record.as_ref());
        listed.pending_deletes.is_empty()
            && known.is_some_and(|(history, record)| policy::is_mergeable(history, record, oldest))
    };
    let mut files = Manifest::read(&lake.folders, &newest, table)?.files;
    files.retain(|file| file.is_committed);
    if !files.iter().all(is_mergeable) {
        files = unchanged_files(&host, table)?;
    }
    let mut partitions = BTreeMap::<_, Vec<_>>::new();
    for listed in files.into_iter().filter(|file| file.is_committed) {
        let record = listed.record()?;
        if record.stored.checksums.bytes < FILE_BYTES / 2 || has_deletes(&listed) {
            // Files that omit different columns are merged apart, since the load would keep their
            // rows apart too.
            let has = |&position: &usize| record.stats.contains_key(&ColumnId::at(position));
            let key = (record.partition_values.clone(), Vec::from_iter(omissible.iter().map(has)));
            partitions.entry(key).or_default().push(listed);
        }
    }
    let mut replaced = 0;
    for mut files in partitions.into_values() {
        let can_merge = files.iter().all(is_mergeable);
        // A rewritten file lists the origins of its rows in the catalog, and a lineage may have millions.
        files.retain(|file| {
            can_merge || file.record.as_ref().is_some_and(|record| record.lineage.is_none())
        });
        if files.len() < 2 && !files.iter().any(has_deletes) {
            continue;
        }
        replaced += files.len() as u64;
        if can_merge {
            files.sort_by_key(|file| file.record.as_ref().map(|record| record.row_id_start));
            let merge = merge::files(&lake.writer, &newest, table, &files, &check)?;
            lake.writer.record(&host, table, [PendingChange::Merged(merge.into())])?;
        } else {
            rewrite(&host, table, files)?;
        }
    }
    Ok(replaced)
}

fn has_deletes(listed: &ListedFile) -> bool {
    !listed.pending_deletes.is_empty()
        || listed.record.as_ref().is_some_and(|record| record.deletes.is_some())
}

/// Returns the files that the view sees. Fails if another transaction has changed one of them
/// since.
pub fn unchanged_files(host: &Host, table: &Relation) -> Result<Vec<ListedFile>> {
    let state = |listed: &ListedFile| {
        listed.record.as_ref().map(|record| {
            (record.stored.id, record.deletes.as_ref().map(|deletes| deletes.stored.id))
        })
    };
    let folders = &Lake::of(host)?.folders;
    let newest: BTreeSet<_> =
        Manifest::read(folders, &host.newest()?, table)?.files.iter().map(state).collect();
    let files = Manifest::read(folders, host, table)?.files;
    match files.iter().all(|listed| !listed.is_committed || newest.contains(&state(listed))) {
        true => Ok(files),
        false => Err(concurrent_update(table)),
    }
}

fn rewrite(host: &Host, table: &Arc<Relation>, files: Vec<ListedFile>) -> Result<()> {
    let lake = Lake::of(host)?;
    let mut runs = VecDeque::new();
    let mut changes = Vec::new();
    for listed in &files {
        let deleted = listed.deleted_now(host, &lake.reader.footers)?;
        let left = |(origin, rows): (_, std::ops::Range<u32>)| {
            (origin, rows.len() as u32 - deleted.range_cardinality(rows) as u32)
        };
        runs.extend(listed.record()?.origins().map(left).filter(|run| run.1 > 0));
        changes.push(PendingChange::Compacted { path: listed.path().to_owned() });
    }
    let positions: Vec<_> = table.live_columns().map(|(position, _)| position).collect();
    let plan = ScanPlan::new(Manifest { files }, table, &positions, &[])?;
    let scan: Box<dyn Scan> = Box::new(lake.reader.rows(host.clone(), plan));
    let mut load = Load::new(lake.writer.clone(), host.clone(), table.clone(), "compact")?;
    let mut values = vec![Value::Null; table.columns.len()];
    for row in scan.into_rows() {
        positions.iter().zip(row?).for_each(|(&position, value)| values[position] = value);
        load.push(&values)?;
    }
    // The rows are all of one partition, so the new files have them in the same order.
    for mut added in load.finish()? {
        added.file.origins = take_runs(&mut runs, added.file.stored.rows)?;
        changes.push(PendingChange::Added(added.into()));
    }
    lake.writer.record(host, table, changes)
}

fn take_runs(
    runs: &mut VecDeque<(SnapshotId, u32)>,
    mut rows: u32,
) -> Result<Vec<(SnapshotId, u32)>> {
    let mut taken: Vec<(SnapshotId, u32)> = Vec::new();
    while rows > 0 {
        let (origin, left) =
            runs.front_mut().ok_or_else(|| Error::internal("compaction made rows"))?;
        let count = rows.min(*left);
        let earlier = taken.pop_if(|last| last.0 == *origin).map_or(0, |last| last.1);
        taken.push((*origin, earlier + count));
        rows -= count;
        *left -= count;
        runs.pop_front_if(|run| run.1 == 0);
    }
    Ok(taken)
}
