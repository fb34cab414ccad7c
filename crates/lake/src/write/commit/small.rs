//! The pre-commit step of a transaction that only inserts inline rows.
//!
//! It writes nothing that another such step reads, so it need not wait for the commit before it to
//! be durable, and many share one sync of the log. The counters come from the lake's [`Tip`].

use std::collections::hash_map::Entry;
use std::time::SystemTime;

use tarn_catalog::IntoSql;
use tarn_mvcc::{Outcome, Xid};
use tarn_sql::lake::Host;
use tarn_types::{Error, Result, Value};

use super::inline::insert_rows;
use super::work::CommitWork;
use crate::catalog::key::Key;
use crate::catalog::records::{CatalogId, FileId, Snapshot, TableHistory, TableStats};
use crate::catalog::store::Catalog;
use crate::write::tip::Tip;
use crate::write::writer::Writer;

impl CommitWork {
    /// Returns the lake's id of each changed table, if the commit is a small one.
    pub(super) fn as_small(&self, host: &Host) -> Result<Option<Vec<CatalogId>>> {
        if self.touched.definitions || self.touched.schemas || !self.requests.is_empty() {
            return Ok(None);
        }
        let mut ids = Vec::new();
        for changes in &self.file_changes {
            match Catalog::of(host).get::<TableHistory>(Key::of(changes.table.oid.0))? {
                Some(history) if changes.only_inserts_inline() && !history.has_stale_version() => {
                    ids.push(history.id)
                }
                _ => return Ok(None),
            }
        }
        Ok(Some(ids).filter(|ids| !ids.is_empty()))
    }

    pub(super) fn number_small(
        &self,
        writer: &Writer,
        host: &Host,
        ids: &[CatalogId],
    ) -> Result<()> {
        let changes = Vec::from_iter(ids.iter().map(|id| format!("inlined_insert:{id}"))).join(",");
        let transaction = host.transaction();
        let xid = transaction.writing_xid().sql()?;
        transaction.share_pre_commit().sql()?;
        let catalog = Catalog::of(&host.newest()?);
        let stored =
            catalog.last_snapshot()?.ok_or_else(|| Error::internal("a table has no snapshot"))?;
        transaction.take_turn_to_commit().sql()?;
        let now = Value::timestamp(SystemTime::now()).as_int()?;
        // The tip must be put back whatever fails, since earlier commits may be under way.
        let last = writer.tips.lock().remove(&host.database().lake);
        let mut tip = Tip::after(last, stored, host);
        // DuckDB keeps a table's statistics until the next file id moves.
        let next_file_id = FileId(tip.snapshot.next_file_id.0 + 1);
        let snapshot = Snapshot { changes, next_file_id, ..tip.snapshot.next(now) };
        tip.makers.push((xid, std::mem::replace(&mut tip.snapshot, snapshot.clone())));
        let outcome = self.file_changes.iter().try_for_each(|changes| {
            let table = changes.table.oid;
            let next_id = match tip.next_row_ids.entry(table) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => {
                    unknown.insert(catalog.next_row_id(&TableStats::read(&catalog, table)?)?)
                }
            };
            insert_rows(
                &catalog,
                transaction,
                table,
                &changes.inline.inserted,
                snapshot.id,
                next_id,
            )
        });
        writer.tips.lock().insert(host.database().lake, tip);
        outcome.and_then(|()| catalog.put(transaction, &snapshot))
    }
}

impl Tip {
    /// Returns the tip without the commits that have failed. `stored` is the newest snapshot that
    /// can be seen.
    fn after(last: Option<Tip>, stored: Snapshot, host: &Host) -> Tip {
        let Some(mut tip) = last.filter(|tip| tip.snapshot.id >= stored.id) else {
            return Tip { snapshot: stored, makers: Vec::new(), next_row_ids: Default::default() };
        };
        tip.makers.retain(|(_, before)| before.id >= stored.id);
        let has_aborted = |(xid, _): &mut (Xid, _)| {
            matches!(host.engine().outcome(*xid), Ok(Some(Outcome::Aborted)))
        };
        while let Some((_, before)) = tip.makers.pop_if(has_aborted) {
            tip.snapshot = before;
        }
        tip
    }
}
