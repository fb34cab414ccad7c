//! The views that show how much of the past is kept, and for whom.

use tarn_mvcc::{CommitSeq, HoldKind, Holding, Pid, Time, Usage, View};
use tarn_types::Result;

use crate::context::Context;
use crate::error::IntoSql;
use crate::history::{commit_value, time_value};
use crate::settings::window;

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
fn holders(context: &Context, _: &View) -> Result<Vec<Holder>> {
    let database = &context.connection.database;
    let mut all = Vec::new();
    for named in context.transaction.newest_view().named_snapshots(database.realm()).sql()? {
        let (name, commit, taken_at) = (Some(named.name), named.commit, named.taken_at);
        all.push(Holder { kind: "named", name, pid: None, commit, taken_at });
    }
    for (name, pid, commit, taken_at) in context.exported_snapshots() {
        all.push(Holder { kind: "exported", name: Some(name), pid: Some(pid), commit, taken_at });
    }
    for other in context.connection.cluster.connections() {
        let mut holdings = other.backend.holdings();
        holdings.retain(|it| other.database.oid == database.oid || it.kind == HoldKind::Backup);
        holdings.sort_by_key(|it| (it.commit, it.kind as u8, it.taken_at));
        holdings.dedup_by_key(|it| (it.commit, it.kind));
        for Holding { kind, commit, taken_at, .. } in holdings {
            let kind = match kind {
                HoldKind::Statement => "statement",
                HoldKind::Transaction => "transaction",
                HoldKind::Past => "past",
                HoldKind::Backup => "backup",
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
});

fn usage(context: &Context, _: &View) -> Result<[Usage; 1]> {
    Ok([context.engine().usage(context.connection.database.realm()).sql()?])
}
