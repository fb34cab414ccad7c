//! VACUUM and ANALYZE: which tables they lock, and in what order they work.
//!
//! The engine cleans up all its spaces at once, so naming tables to VACUUM only locks them.

use std::sync::Arc;
use tarn_bind::TableName;

use tarn_bind::Maintenance;
use tarn_catalog::{IntoSql, Oid, Privileges, Relation, RelationRef, Requirement};
use tarn_mvcc::{Engine, LockMode, Wait};
use tarn_types::{Result, SqlState, bail, err};

use super::DdlExecutor;
use crate::table::access_method;

const LOCK_ATTEMPTS: usize = 8;

/// A locked table, and the positions of the columns to analyze.
type MaintainedTable = (Arc<Relation>, Vec<usize>);

impl DdlExecutor<'_> {
    pub(super) fn maintain(self, maintenance: &Maintenance) -> Result<()> {
        let mut targets = self.named_targets(maintenance)?;
        if maintenance.vacuum {
            targets.iter().for_each(|(table, _)| self.report(maintenance, "vacuuming", table));
            let engine = self.context.engine();
            let vacuum = if maintenance.full { Engine::vacuum_fully } else { Engine::vacuum_for };
            match vacuum(engine, &self.context.connection.backend) {
                Err(error) if error.is_disk_full() => {}
                vacuumed => vacuumed.sql()?,
            }
            self.context.connection.make_room()?;
            targets.iter().for_each(|(table, _)| {
                self.context.connection.count_in(table.oid, |usage| usage.note_vacuum())
            });
            // The reserve lets VACUUM ANALYZE commit its statistics on a full disk.
            self.context.transaction.claim_reserve();
        }
        if maintenance.analyze {
            self.context.transaction.view(true).sql()?;
            if maintenance.tables.is_empty() {
                targets = self.all_targets(maintenance)?;
            }
            for (table, positions) in targets {
                self.report(maintenance, "analyzing", &table);
                if access_method(&table).needs_analysis() {
                    self.analyze(&table, &positions)?;
                }
                self.context.connection.count_in(table.oid, |usage| usage.note_analysis());
            }
        }
        Ok(())
    }

    fn named_targets(self, maintenance: &Maintenance) -> Result<Vec<MaintainedTable>> {
        let mode = if maintenance.full {
            LockMode::AccessExclusive
        } else {
            LockMode::ShareUpdateExclusive
        };
        let mut targets = Vec::new();
        let find = |(table, _): &(TableName, _)| self.catalog.find(&table.name);
        let all_found: Vec<_> = maintenance.tables.iter().map(find).collect::<Result<_>>()?;
        let named = maintenance.tables.iter().zip(&all_found).filter_map(|((name, _), found)| {
            let Some(RelationRef::Table(table)) = found else { return None };
            Some((table.clone(), !name.is_only))
        });
        self.lock_together(maintenance, &Vec::from_iter(named), mode)?;
        for ((TableName { name, is_only }, columns), found) in
            maintenance.tables.iter().zip(all_found)
        {
            if let Some(table) = found.as_ref().and_then(RelationRef::definition)
                && !self.may_maintain(table)?
            {
                let verb = verb(maintenance);
                let warning =
                    err!(WARNING, "permission denied to {verb} \"{}\", skipping it", name.name);
                self.context.connection.warn(warning);
                continue;
            }
            let requirement = if self.context.auth().authority()?.includes(Oid::DATABASE_OWNER) {
                Requirement::Nothing
            } else {
                Requirement::AnyOf(Privileges::MAINTAIN)
            };
            if maintenance.skips_locked
                && let Some(table) = found.as_ref().and_then(RelationRef::definition)
                && !self.lock_or_warn(maintenance, table, mode)?
            {
                continue;
            }
            let relation = match self.open_relation(name, mode, requirement) {
                Err(error) if error.code == SqlState::UNDEFINED_TABLE && found.is_some() => {
                    let skipped = format!("skipping {} of \"{}\"", verb(maintenance), name.name);
                    self.context
                        .connection
                        .warn(err!(UNDEFINED_TABLE, "{skipped} --- relation no longer exists"));
                    continue;
                }
                relation => relation?,
            };
            match relation {
                RelationRef::Table(table) => {
                    let named = target(table.clone(), columns)?;
                    if !is_only {
                        self.add_partitions(&table, columns, maintenance, mode, &mut targets)?;
                    }
                    targets.push(named);
                }
                RelationRef::Index(..)
                | RelationRef::View(_)
                | RelationRef::Sequence(_)
                | RelationRef::Composite(_) => {
                    let verb = verb(maintenance);
                    let reason = format!("cannot {verb} non-tables or special system tables");
                    self.context.connection.warn(err!(
                        WARNING,
                        "skipping \"{}\" --- {reason}",
                        name.name
                    ));
                }
                // A system table's rows are made when they are read, so it needs no maintenance.
                RelationRef::System(_) => {}
            }
        }
        Ok(targets)
    }

    /// Locks tables, each with its partitions if its flag is set, and holds no other while it waits for
    /// one. Else it would deadlock with whoever holds a partition and goes on to drop another. What is left
    /// unlocked after some attempts, the caller waits for in turn.
    fn lock_together(
        self,
        maintenance: &Maintenance,
        tables: &[(Arc<Relation>, bool)],
        mode: LockMode,
    ) -> Result<()> {
        if maintenance.skips_locked {
            return Ok(());
        }
        let savepoint = self.context.savepoint(None)?;
        let attempt = || {
            for _ in 0..LOCK_ATTEMPTS {
                let Some(busy) = self.first_busy(tables, mode)? else { return Ok(()) };
                self.context.rollback_to(&savepoint);
                self.catalog.lock_oid(busy, mode, Wait::Block)?;
            }
            self.context.rollback_to(&savepoint);
            Ok(())
        };
        let outcome = attempt();
        self.context.release(&savepoint);
        outcome
    }

    /// Takes locks until it comes to one that it would have to wait for.
    fn first_busy(self, tables: &[(Arc<Relation>, bool)], mode: LockMode) -> Result<Option<Oid>> {
        let mut unlocked = Vec::new();
        for (table, with_partitions) in tables.iter().rev() {
            if self.may_maintain(table)? {
                unlocked.push((table.oid, *with_partitions));
            }
        }
        while let Some((oid, with_partitions)) = unlocked.pop() {
            if !self.catalog.lock_oid(oid, mode, Wait::GiveUp)? {
                return Ok(Some(oid));
            }
            if let Some(table) = self.catalog.table(oid)?
                && with_partitions
                && table.is_partitioned()
            {
                unlocked.extend(self.catalog.partitions(&table)?.oids().map(|oid| (oid, true)));
            }
        }
        Ok(None)
    }

    /// Adds the partitions at every level below a table, each before its parent.
    fn add_partitions(
        self,
        table: &Relation,
        columns: &[String],
        maintenance: &Maintenance,
        mode: LockMode,
        targets: &mut Vec<MaintainedTable>,
    ) -> Result<()> {
        tarn_plan::check_stack()?;
        if !table.is_partitioned() {
            return Ok(());
        }
        for oid in self.catalog.partitions(table)?.oids() {
            // Only a table that the statement names is worth a warning.
            if maintenance.skips_locked && !self.catalog.lock_oid(oid, mode, Wait::GiveUp)? {
                continue;
            }
            if let Some(partition) = self.catalog.lock_table(oid, mode)? {
                self.add_partitions(&partition, columns, maintenance, mode, targets)?;
                targets.push(target(partition, columns)?);
            }
        }
        Ok(())
    }

    fn all_targets(self, maintenance: &Maintenance) -> Result<Vec<MaintainedTable>> {
        let mut tables = Vec::new();
        for table in self.catalog.newest().tables()? {
            if !self.catalog.is_of_another_session(&table)? && self.may_maintain(&table)? {
                tables.push((Arc::new(table), false));
            }
        }
        self.lock_together(maintenance, &tables, LockMode::ShareUpdateExclusive)?;
        let mut targets = Vec::new();
        for (table, _) in &tables {
            let oid = table.oid;
            if maintenance.skips_locked
                && !self.lock_or_warn(maintenance, table, LockMode::ShareUpdateExclusive)?
            {
                continue;
            }
            self.catalog.lock_oid(oid, LockMode::ShareUpdateExclusive, Wait::Block)?;
            // The table may have been changed or dropped during the wait.
            if let Some(table) = self.catalog.table(oid)? {
                targets.push(target(table, &[])?);
            }
        }
        Ok(targets)
    }

    fn lock_or_warn(
        self,
        maintenance: &Maintenance,
        table: &Relation,
        mode: LockMode,
    ) -> Result<bool> {
        let is_locked = self.catalog.lock_oid(table.oid, mode, Wait::GiveUp)?;
        if !is_locked {
            self.context.connection.warn(err!(
                LOCK_NOT_AVAILABLE,
                "skipping {} of \"{}\" --- lock not available",
                verb(maintenance),
                table.name
            ));
        }
        Ok(is_locked)
    }

    pub(super) fn may_maintain(self, table: &Relation) -> Result<bool> {
        Ok(self.context.auth().authority()?.includes(Oid::DATABASE_OWNER)
            || self.context.auth().may(table, Privileges::MAINTAIN)?)
    }

    fn report(self, maintenance: &Maintenance, action: &str, table: &Relation) {
        if maintenance.verbose {
            let schema = self.catalog.schema_name(table.schema).ok().flatten().unwrap_or_default();
            let notice = err!(SUCCESSFUL_COMPLETION, "{action} \"{schema}.{}\"", table.name);
            self.context.connection.notice(notice);
        }
    }
}

fn verb(maintenance: &Maintenance) -> &'static str {
    if maintenance.vacuum { "vacuum" } else { "analyze" }
}

/// Pairs a table with the positions of the named columns, or of all its columns if none is named.
fn target(table: Arc<Relation>, columns: &[String]) -> Result<MaintainedTable> {
    let mut positions = Vec::new();
    for name in columns {
        let position = table.column(name)?;
        if positions.contains(&position) {
            let table = &table.name;
            bail!(
                DUPLICATE_COLUMN,
                "column \"{name}\" of relation \"{table}\" appears more than once"
            );
        }
        positions.push(position);
    }
    if columns.is_empty() {
        positions.extend(table.live_columns().map(|(position, _)| position));
    }
    Ok((table, positions))
}
