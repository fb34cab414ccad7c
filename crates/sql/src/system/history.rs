//! The views that show how much of the past is kept, and for whom.

use crate::exec::Request;
use tarn_catalog::IntoSql;
use tarn_mvcc::{CommitSeq, HeldSnapshot, Pid, SnapshotUse, Time, Usage};
use tarn_types::Result;

use crate::settings::window;
use crate::transaction::{commit_value, time_value};

system_table!(SNAPSHOTS: View snapshots 14001 in TARN, for holder in holders {
    kind: TEXT = holder.kind,
    name: TEXT = holder.name,
    pid: INT4 = holder.pid.map(|pid| pid.0),
    commit: INT8 = commit_value(holder.commit),
    taken_at: TIMESTAMPTZ = time_value(holder.taken_at),
});

struct Holder {
    kind: &'static str,
    name: Option<String>,
    pid: Option<Pid>,
    commit: CommitSeq,
    taken_at: Time,
}

/// Lists who keeps versions of this database now, oldest first.
fn holders(&Request { context, .. }: &Request) -> Result<Vec<Holder>> {
    let database = context.connection.database();
    let mut all = Vec::new();
    for named in context.transaction.newest_view().named_snapshots(database.database_id()).sql()? {
        let name = Some(named.name);
        let commit = named.commit;
        let taken_at = named.taken_at;
        all.push(Holder { kind: "named", name, pid: None, commit, taken_at });
    }
    for (name, pid, commit, taken_at) in context.exported_snapshots() {
        all.push(Holder { kind: "exported", name: Some(name), pid: Some(pid), commit, taken_at });
    }
    for other in context.connection.cluster.connections() {
        let mut held_snapshots = other.backend.held_snapshots();
        held_snapshots.retain(|holding| {
            other.database().oid == database.oid || holding.kind == SnapshotUse::Backup
        });
        held_snapshots
            .sort_by_key(|holding| (holding.commit, holding.kind as u8, holding.taken_at));
        held_snapshots.dedup_by_key(|holding| (holding.commit, holding.kind));
        for HeldSnapshot { kind, commit, taken_at, .. } in held_snapshots {
            let kind = match kind {
                SnapshotUse::Statement => "statement",
                SnapshotUse::Transaction => "transaction",
                SnapshotUse::Past => "past",
                SnapshotUse::Backup => "backup",
            };
            all.push(Holder { kind, name: None, pid: Some(other.backend.pid()), commit, taken_at });
        }
    }
    all.sort_by_key(|holder| holder.commit);
    Ok(all)
}

system_table!(HISTORY: View history 14002 in TARN, for usage in usage {
    retention: TEXT = window::show_retention(usage.window),
    size_limit: INT8 = usage.window.bytes as i64,
    oldest_commit: INT8 = commit_value(usage.oldest),
    oldest_time: TIMESTAMPTZ = usage.oldest_time.map(time_value),
    window_bytes: INT8 = usage.window_bytes as i64,
    held_bytes: INT8 = usage.held_bytes as i64,
    dropped_limit: INT8 = usage.dropped_limit as i64,
    dropped_bytes: INT8 = usage.dropped_bytes as i64,
});

fn usage(&Request { context, .. }: &Request) -> Result<[Usage; 1]> {
    Ok([context.engine().usage(context.connection.database().database_id()).sql()?])
}
