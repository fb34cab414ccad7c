//! Building and dropping indexes while others write their table.
//!
//! The build is one transaction, so a failure leaves nothing behind. It fills the index from a
//! snapshot, and then catches up in rounds: each takes a new snapshot, and moves the entries of the
//! rows that were written meanwhile. After every round the index is exactly that of one snapshot,
//! so a duplicate in it is a real one. Only the last round holds a lock that writers wait for.

use std::time::Duration;
use tarn_types::bail;

use tarn_bind::Dropping;
use tarn_catalog::{IntoSql, Name, Oid, Relation, RelationKind, Requirement};
use tarn_mvcc::{LockMode, LockTag, LockTimeouts, View, Wait};
use tarn_types::{Result, SqlState, Value};

use super::DdlExecutor;
use crate::cluster::Capture;
use crate::table::{Entries, RowEvaluator, RowId, all_columns, fetch};

/// How long the first request for the last lock may keep others waiting. Each next one doubles it.
const PATIENCE_FIRST: Duration = Duration::from_millis(20);
const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// A round of no more rows than this is short enough to run under that lock.
const LAST_ROUND_ROWS: usize = 1000;
/// Writers may be faster than the rounds, and must then wait.
const ROUNDS_MAX: usize = 10;

/// The new indexes of one table, as they stand after some round.
struct Build<'a> {
    table: &'a Relation,
    positions: &'a [usize],
    capture: Capture<'a>,
    /// The snapshot whose rows the indexes list.
    view: View,
    /// The rows that were captured before that snapshot, and may have been committed after it.
    pending: Option<Vec<u64>>,
}

impl<'a> DdlExecutor<'a> {
    /// Fills the empty indexes at some positions of some tables, and ends with each table locked in
    /// `mode`. The tables must be locked against other DDL.
    pub(super) fn build_concurrently(
        self,
        tables: &[(&Relation, Vec<usize>)],
        mode: LockMode,
    ) -> Result<()> {
        let mut builds = Vec::new();
        for (table, positions) in tables {
            let capture = self.context.connection.cluster.0.captures.start(table.space);
            self.await_holders(table.oid, LockMode::RowExclusive)?;
            let view = self.context.transaction.newest_view().untracked();
            positions.iter().try_for_each(|&position| self.build_from(&view, table, position))?;
            builds.push(Build { table, positions, capture, view, pending: Some(Vec::new()) });
        }
        let oids: Vec<_> = tables.iter().map(|(table, _)| table.oid).collect();
        self.lock_politely(&oids, mode, || {
            for build in &mut builds {
                // Rounds that no longer shrink only wait for one writer after another.
                let mut before = usize::MAX;
                for _ in 0..ROUNDS_MAX {
                    let rows = self.catch_up(build)?;
                    if rows <= LAST_ROUND_ROWS || (rows > before / 2 && before < usize::MAX) {
                        break;
                    }
                    before = rows;
                }
            }
            Ok(())
        })?;
        builds.iter_mut().try_for_each(|build| self.catch_up(build).map(drop))
    }

    pub(super) fn drop_index_concurrently(self, name: &Name, dropping: Dropping) -> Result<()> {
        let found = self.catalog.lock_for(
            name,
            LockMode::ShareUpdateExclusive,
            Wait::Block,
            Requirement::OwnershipToDrop,
        )?;
        if let Some(table) = found.as_ref().and_then(|index| index.definition()) {
            if table.is_partitioned() && !table.is_temporary() {
                bail!(
                    FEATURE_NOT_SUPPORTED,
                    "cannot drop partitioned index \"{}\" concurrently",
                    name.name
                );
            }
            self.lock_politely(&[table.oid], LockMode::AccessExclusive, || Ok(()))?;
        }
        self.drop_relations(RelationKind::Index, std::slice::from_ref(name), dropping)
    }

    /// Runs one round, and returns how many rows it looked at.
    fn catch_up(self, build: &mut Build) -> Result<usize> {
        // With the writers of the last round gone, no row from before it can be committed unseen.
        self.await_holders(build.table.oid, LockMode::RowExclusive)?;
        let transaction = &self.context.transaction;
        let before = std::mem::replace(&mut build.view, transaction.newest_view().untracked());
        let captured = build.capture.take();
        let pending = std::mem::replace(&mut build.pending, captured.clone());
        let Some((mut rows, more)) = pending.zip(captured) else {
            return self.start_again(build).map(|()| usize::MAX);
        };
        rows.extend(more);
        rows.sort_unstable();
        rows.dedup();
        self.move_rows(build, &rows, Some(&before))?;
        Ok(rows.len())
    }

    /// Gives some rows their entries as of the build's snapshot, in place of those as of `before`.
    fn move_rows(self, build: &Build, rows: &[u64], before: Option<&View>) -> Result<()> {
        let mut evaluator = self.evaluator(build.table)?;
        for &position in build.positions {
            let duplicate = self.context.as_maintainer(build.table.access.owner, || {
                self.move_entries(&mut evaluator, position, rows, [before, Some(&build.view)])
            })?;
            if duplicate.is_some() {
                return Err(self.duplicate_in(
                    build.table,
                    &build.table.indexes[position],
                    duplicate,
                )?);
            }
        }
        Ok(())
    }

    /// Fills the indexes anew. Their keys have existed, so a loader cannot write them.
    fn start_again(self, build: &Build) -> Result<()> {
        let transaction = &self.context.transaction;
        for &position in build.positions {
            let space = build.table.indexes[position].space;
            let view = transaction.newest_view();
            let mut entries = view.scan_all(space);
            while let Some(entry) = entries.advance().sql()? {
                self.context.check()?;
                transaction.delete(&view, space, entry.key).sql()?;
            }
        }
        let mut scan = build.view.scan_all(build.table.space);
        let mut rows = Vec::new();
        while let Some(entry) = scan.advance().sql()? {
            rows.push(RowId::from_end(entry.key)?.0);
            if rows.len() == LAST_ROUND_ROWS {
                self.move_rows(build, &std::mem::take(&mut rows), None)?;
            }
        }
        self.move_rows(build, &rows, None)
    }

    /// Takes an index from one snapshot to the next. Returns the key of a duplicate.
    fn move_entries(
        self,
        evaluator: &mut RowEvaluator,
        position: usize,
        rows: &[u64],
        views: [Option<&View>; 2],
    ) -> Result<Option<String>> {
        let transaction = &self.context.transaction;
        let table = evaluator.table.clone();
        let space = table.indexes[position].space;
        let wanted = all_columns(&table);
        let mut values = vec![Value::Null; wanted.len()];
        let mut entries = Entries::default();
        // All old entries go first, since two rows may have swapped their keys.
        for (source, adds) in views.into_iter().zip([false, true]) {
            let Some(source) = source else { continue };
            let view = transaction.newest_view();
            for row in rows.iter().copied().map(RowId) {
                self.context.check()?;
                if fetch(source, &table, row, &wanted, &mut values)?.is_none() {
                    continue;
                }
                evaluator.entries(position, &values, row, &mut entries)?;
                for (key, value) in entries.iter() {
                    if !adds {
                        transaction.delete(&view, space, key).sql()?;
                    } else if transaction.insert(&view, space, key, value).sql()?.is_some() {
                        return evaluator.show_key(position, &values).map(Some);
                    }
                }
            }
        }
        Ok(None)
    }

    /// Locks tables without keeping their users waiting behind a long transaction: it waits for those
    /// first, and then asks for the locks only briefly. `meanwhile` runs before each attempt.
    pub(super) fn lock_politely(
        self,
        tables: &[Oid],
        mode: LockMode,
        mut meanwhile: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        let transaction = &self.context.transaction;
        let backend = &self.context.connection.backend;
        let usual = backend.lock_timeouts();
        let weakest = if mode == LockMode::AccessExclusive {
            LockMode::AccessShare
        } else {
            LockMode::RowExclusive
        };
        let mut patience = PATIENCE_FIRST;
        loop {
            tables.iter().try_for_each(|&table| self.await_holders(table, weakest))?;
            meanwhile()?;
            let savepoint = transaction.savepoint().sql()?;
            backend.set_lock_timeouts(LockTimeouts { give_up: Some(patience), ..usual });
            let locked = tables
                .iter()
                .try_for_each(|&table| self.catalog.lock_oid(table, mode, Wait::Block).map(drop));
            backend.set_lock_timeouts(usual);
            if locked.is_err() {
                transaction.rollback_to(savepoint);
            }
            transaction.release(savepoint);
            match locked {
                Err(error)
                    if error.code == SqlState::LOCK_NOT_AVAILABLE
                        && usual.give_up.is_none_or(|limit| patience < limit) =>
                {
                    patience *= 2
                }
                outcome => return outcome,
            }
        }
    }

    /// Waits for the end of the transactions that now hold a table in `weakest` mode or a stronger one.
    fn await_holders(self, table: Oid, weakest: LockMode) -> Result<()> {
        let connection = &self.context.connection;
        let tag = LockTag::Relation { database: connection.database().oid.0, relation: table.0 };
        let mut holders = connection.locks().statuses();
        holders.retain(|held| {
            held.tag == tag
                && held.mode >= weakest
                && held.waiting_since.is_none()
                && held.pid != connection.backend.pid()
        });
        let holders = holders.iter().filter_map(|held| connection.cluster.connection(held.pid));
        let running: Vec<_> =
            holders.map(|holder| (holder.backend.activity().transaction, holder)).collect();
        for (transaction, holder) in running {
            loop {
                let now = holder.backend.activity();
                match now.xid {
                    _ if now.transaction.is_none() || now.transaction != transaction => break,
                    // This wait goes through the lock table, which finds deadlocks.
                    Some(xid) => {
                        self.context
                            .transaction
                            .lock(LockTag::Xid(xid), LockMode::Share, Wait::Block)
                            .sql()?;
                        break;
                    }
                    // It has written nothing, and may be waiting for this transaction.
                    None if connection.locks().awaited_by(holder.backend.pid()).is_some() => break,
                    None => {
                        *connection.awaited_session.lock() = Some(holder.backend.pid());
                        let slept = connection.backend.sleep(POLL_INTERVAL);
                        *connection.awaited_session.lock() = None;
                        slept.sql()?;
                    }
                }
            }
        }
        Ok(())
    }
}
