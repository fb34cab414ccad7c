//! Expiry in AXE's meaning, which also removes the rows that the expired snapshots added.

use std::collections::BTreeSet;

use roaring::RoaringBitmap;
use tarn_catalog::LAKE_WRITER_LOCK;
use tarn_mvcc::LockMode;
use tarn_sql::lake::Host;
use tarn_types::{Error, Result, err};

use super::compact::unchanged_files;
use crate::catalog::pending::{self, Action, PendingChange};
use crate::catalog::records::SnapshotId;
use crate::lake::Lake;
use crate::read::manifest::{ListedFile, Manifest};

/// Expires these snapshots, and deletes the rows that they added. Returns how many rows went.
pub fn remove_rows_of(host: &Host, ids: BTreeSet<SnapshotId>, may_remove: bool) -> Result<u64> {
    const PROCEDURE: &str = "metastore.expire_snapshot()";
    let added_by_them = |listed: &ListedFile| {
        let mut rows = RoaringBitmap::new();
        // Of the transaction's own files, only the compacted ones have rows of any snapshot.
        let record =
            listed.record.iter().filter(|file| listed.is_committed || !file.origins.is_empty());
        let origins = record.flat_map(|file| file.origins());
        origins
            .filter(|(origin, _)| ids.contains(origin))
            .for_each(|(_, run)| _ = rows.insert_range(run));
        rows
    };
    let lake = Lake::of(host)?;
    let first = host.command(PROCEDURE)?;
    let mut count = 0;
    for table in first.lake_tables()? {
        if Manifest::read(&lake.folders, &first, &table)?
            .files
            .iter()
            .all(|listed| added_by_them(listed).is_empty())
        {
            continue;
        }
        host.lock(table.oid, LockMode::RowExclusive)?;
        host.lock(table.oid, LAKE_WRITER_LOCK)?;
        let command = host.command(PROCEDURE)?;
        let Some(table) = host.table(table.oid)? else { continue };
        let mut changes = Vec::new();
        for listed in unchanged_files(&command, &table)? {
            let rows = added_by_them(&listed);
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
