//! Rewriting small files, and those with deleted rows, as fewer and larger ones.
//!
//! The old files end and the new ones begin at one lake snapshot, so every other snapshot reads
//! exactly what it read before.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use tarn_catalog::{LAKE_WRITER_LOCK, Relation};
use tarn_sql::lake::{Host, Scan};
use tarn_types::{Error, Result, Value};

use crate::catalog::definition;
use crate::catalog::pending::PendingChange;
use crate::catalog::records::{ColumnId, SnapshotId};
use crate::error::concurrent_update;
use crate::lake::Lake;
use crate::read::manifest::{ListedFile, Manifest};
use crate::read::plan::ScanPlan;
use crate::write::load::{FILE_BYTES, Load};

/// Compacts a table that the caller has locked. Returns how many files were replaced.
pub fn compact(host: &Host, table: &Arc<Relation>) -> Result<u64> {
    host.lock(table.oid, LAKE_WRITER_LOCK)?;
    let host = host.command("metastore.compact()")?;
    let omissible = definition::omissible_columns(table)?;
    let mut partitions = BTreeMap::<_, Vec<_>>::new();
    for listed in unchanged_files(&host, table)?.into_iter().filter(|file| file.is_committed) {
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
    for files in
        partitions.into_values().filter(|files| files.len() > 1 || files.iter().any(has_deletes))
    {
        replaced += files.len() as u64;
        merge(&host, table, files)?;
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

fn merge(host: &Host, table: &Arc<Relation>, files: Vec<ListedFile>) -> Result<()> {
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
