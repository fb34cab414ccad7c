//! Expiry in AXE's meaning, which also removes the rows that the expired snapshots added.

use crate::catalog::inline::InlineRow;
use crate::catalog::lineage::SNAPSHOT_COLUMN;
use crate::catalog::store::Catalog;
use crate::error::concurrent_update;
use std::collections::BTreeSet;

use roaring::{RoaringBitmap, RoaringTreemap};
use tarn_catalog::{LAKE_WRITER_LOCK, Relation};
use tarn_mvcc::LockMode;
use tarn_sql::lake::Host;
use tarn_types::{Error, Result, err};

use super::compact::unchanged_files;
use crate::catalog::pending::{self, Action, PendingChange, PendingChanges};
use crate::catalog::records::SnapshotId;
use crate::lake::Lake;
use crate::read::manifest::{ListedFile, Manifest};

/// Expires these snapshots, and deletes the rows that they added. Returns how many rows went.
pub fn remove_rows_of(host: &Host, ids: BTreeSet<SnapshotId>, may_remove: bool) -> Result<u64> {
    const PROCEDURE: &str = "metastore.expire_snapshot()";
    let lake = Lake::of(host)?;
    let added_by_them = |listed: &ListedFile| -> Result<RoaringBitmap> {
        if let Some(lineage) = &listed.record()?.lineage {
            let may_have =
                ids.range(listed.record()?.stored.life.begin..=lineage.last).next().is_some();
            let added =
                may_have.then(|| listed.lineage(host, &lake.reader.footers, SNAPSHOT_COLUMN));
            let added = (0..).zip(added.transpose()?.flatten().unwrap_or_default());
            return Ok(added
                .filter(|row| ids.contains(&SnapshotId(row.1)))
                .map(|row| row.0)
                .collect());
        }
        let mut rows = RoaringBitmap::new();
        // Of the transaction's own files, only the compacted ones have rows of any snapshot.
        let record =
            listed.record.iter().filter(|file| listed.is_committed || !file.origins.is_empty());
        let origins = record.flat_map(|file| file.origins());
        origins
            .filter(|(origin, _)| ids.contains(origin))
            .for_each(|(_, run)| _ = rows.insert_range(run));
        Ok(rows)
    };
    let inline_added_by_them = |host: &Host, table: &Relation| -> Result<RoaringTreemap> {
        let pending = PendingChanges::read(&host.view, table)?;
        let mut rows = RoaringTreemap::new();
        for row in Catalog::of(host).inline_rows(table.oid).take_while(|_| !pending.is_truncated) {
            let InlineRow { id, life, .. } = row?;
            rows.extend((life.end.is_none() && ids.contains(&life.begin)).then_some(id));
        }
        Ok(rows - pending.deleted_inline)
    };
    let first = host.command(PROCEDURE)?;
    let mut count = 0;
    for table in first.lake_tables()? {
        let mut has_any = !inline_added_by_them(&first, &table)?.is_empty();
        for listed in Manifest::read(&lake.folders, &first, &table)?.files {
            has_any = has_any || !added_by_them(&listed)?.is_empty();
        }
        if !has_any {
            continue;
        }
        host.lock(table.oid, LockMode::RowExclusive)?;
        host.lock(table.oid, LAKE_WRITER_LOCK)?;
        let command = host.command(PROCEDURE)?;
        let Some(table) = host.table(table.oid)? else { continue };
        let inline = inline_added_by_them(&command, &table)?;
        if inline != inline_added_by_them(&host.newest()?, &table)? {
            return Err(concurrent_update(&table));
        }
        if !may_remove && !inline.is_empty() {
            return Err(would_remove_rows(&table.name));
        }
        count += inline.len();
        let mut changes = vec![PendingChange::DeletedInline(inline)];
        for listed in unchanged_files(&command, &table)? {
            let rows = added_by_them(&listed)?;
            let path = listed.path().to_owned();
            let rows = if rows.is_empty() {
                rows
            } else {
                rows - listed.deleted_now(&command, &lake.reader.footers)?
            };
            if !rows.is_empty() {
                if !may_remove {
                    return Err(would_remove_rows(&table.name));
                }
                count += rows.len();
                changes.push(PendingChange::Deleted { path, rows });
            }
        }
        lake.writer.record(&command, &table, changes)?;
    }
    pending::request(&host.newest()?, Action::ExpireSnapshots(ids)).map(|()| count)
}

fn would_remove_rows(table: &str) -> Error {
    err!(OBJECT_NOT_IN_PREREQUISITE_STATE, "expiring these snapshots would remove rows from lake table \"{table}\"")
        .with_hint("To drop only history, call metastore.expire_history(). To remove the rows, pass remove_rows => true.")
}
