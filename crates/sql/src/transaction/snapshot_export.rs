//! Sharing a snapshot between transactions: `pg_export_snapshot` and SET TRANSACTION SNAPSHOT.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use tarn_catalog::{IntoSql, Oid};
use tarn_mvcc::{CommitSeq, Isolation, Mode, Pid, Point, Reservation, Time, TransactionId, View};
use tarn_types::{Result, Value, bail, err};

use super::Context;
use super::participant::{Participant, ParticipantKind};

/// The exported snapshots of all databases, by the transaction that exported them.
#[derive(Default)]
pub(crate) struct SnapshotExports(Mutex<BTreeMap<TransactionId, Vec<ExportedSnapshot>>>);

struct ExportedSnapshot {
    view: View,
    database: Oid,
    mode: Mode,
    pid: Pid,
    taken_at: Time,
    _memory: Reservation,
}

impl Context {
    /// Keeps a view's snapshot until the transaction ends, and returns its identifier.
    pub fn export_snapshot(&self, view: &View) -> Result<String> {
        if self.under_savepoint.load(Ordering::Relaxed) {
            bail!(ACTIVE_SQL_TRANSACTION, "cannot export a snapshot from a subtransaction");
        }
        self.point().require_whole()?;
        let _memory = self
            .connection
            .memory
            .reserve("the exported snapshots", 2 * size_of::<ExportedSnapshot>())?;
        self.join::<SnapshotExporter>();
        let id = self.transaction.id();
        let database = self.connection.database().oid;
        let mut snapshot_exports = self.snapshot_exports().0.lock();
        let own = snapshot_exports.entry(id).or_default();
        let pid = self.connection.backend.pid();
        let taken_at = self.engine().now();
        own.push(ExportedSnapshot {
            view: view.clone(),
            database,
            mode: self.mode(),
            pid,
            taken_at,
            _memory,
        });
        Ok(identifier(id, own.len() - 1))
    }

    /// Lists the snapshots exported in this database, with their identifiers.
    pub fn exported_snapshots(&self) -> Vec<(String, Pid, CommitSeq, Time)> {
        let mut all = Vec::new();
        for (&id, snapshot_exports) in self.snapshot_exports().0.lock().iter() {
            for (index, ExportedSnapshot { view, database, pid, taken_at, .. }) in
                snapshot_exports.iter().enumerate()
            {
                if *database == self.connection.database().oid {
                    all.push((identifier(id, index), *pid, view.snapshot().commit(), *taken_at));
                }
            }
        }
        all
    }

    /// Carries out SET TRANSACTION SNAPSHOT. `identifier` names an exported snapshot, or a point in
    /// the past.
    pub fn import_snapshot(&self, identifier: &str) -> Result<()> {
        let mode = self.mode();
        if self.transaction.has_snapshot()
            || self.transaction.xid_if_assigned().is_some()
            || self.under_savepoint.load(Ordering::Relaxed)
        {
            bail!(
                ACTIVE_SQL_TRANSACTION,
                "SET TRANSACTION SNAPSHOT must be called before any query"
            );
        }
        if mode.isolation == Isolation::ReadCommitted {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "a snapshot-importing transaction must have isolation level SERIALIZABLE or \
                 REPEATABLE READ"
            );
        }
        if identifier.contains(':') {
            return self.enter_past(self.past_at(&Value::text(identifier))?);
        }
        if !identifier.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'A'..=b'F' | b'-')) {
            bail!(INVALID_PARAMETER_VALUE, "invalid snapshot identifier: \"{identifier}\"");
        }

        // The exporter cannot end while this lock is held, so SSI still tracks every transaction
        // that overlaps the exporter.
        let snapshot_exports = self.snapshot_exports().0.lock();
        let export =
            parse(identifier).and_then(|(id, index)| snapshot_exports.get(&id)?.get(index));
        let export = export
            .ok_or_else(|| err!(UNDEFINED_OBJECT, "snapshot \"{identifier}\" does not exist"))?;
        match export.refusal(mode, self.connection.database().oid) {
            Some(refusal) => bail!(FEATURE_NOT_SUPPORTED, "{refusal}"),
            None if export.view.snapshot().is_past() => {
                self.enter_past(self.whole_past(&Point::Commit(export.view.snapshot().commit()))?)
            }
            None => self.transaction.import_snapshot(export.view.snapshot().clone()).sql(),
        }
    }

    fn snapshot_exports(&self) -> &SnapshotExports {
        &self.connection.cluster.0.snapshot_exports
    }
}

impl ExportedSnapshot {
    /// Returns why a transaction may not import this snapshot, if it may not.
    fn refusal(&self, importer: Mode, database: Oid) -> Option<&'static str> {
        let serializable = importer.isolation == Isolation::Serializable;
        if serializable && self.mode.isolation != Isolation::Serializable {
            Some(
                "a serializable transaction cannot import a snapshot from a non-serializable transaction",
            )
        } else if serializable && self.mode.read_only && !importer.read_only {
            Some(
                "a non-read-only serializable transaction cannot import a snapshot from a read-only transaction",
            )
        } else if self.database != database {
            Some("cannot import a snapshot from a different database")
        } else if serializable && importer.read_only && importer.deferrable {
            Some("a snapshot-importing transaction must not be READ ONLY DEFERRABLE")
        } else {
            None
        }
    }
}

fn identifier(id: TransactionId, index: usize) -> String {
    format!("{:08X}-{:08X}-{}", id.0 >> 32, id.0 as u32, index + 1)
}

fn parse(identifier: &str) -> Option<(TransactionId, usize)> {
    let [high, low, number] = identifier.split('-').collect::<Vec<_>>()[..] else { return None };
    let half = |text| u32::from_str_radix(text, 16).map(u64::from).ok();
    let id = TransactionId(half(high)? << 32 | half(low)?);
    Some((id, number.parse::<usize>().ok()?.checked_sub(1)?))
}

/// Withdraws a transaction's exported snapshots before the transaction ends.
#[derive(Default)]
struct SnapshotExporter;

impl Participant for SnapshotExporter {
    fn kind() -> ParticipantKind {
        ParticipantKind::SnapshotExports
    }

    fn before_commit(&self, context: &Arc<Context>) -> Result<()> {
        self.before_rollback(context);
        Ok(())
    }

    fn before_rollback(&self, context: &Context) {
        context.snapshot_exports().0.lock().remove(&context.transaction.id());
    }
}
