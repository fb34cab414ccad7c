//! Making this node's lake tables match those that a catalog server lists.
//!
//! Every statement on the node may be waiting for the mirror, so the mirror never waits for a
//! statement. It changes a definition under its readers, who keep the definition that they were
//! bound to. If a transaction is changing a table too, the mirror leaves that table as it is, and
//! the transaction can no longer commit.

use tarn_catalog::{
    Dependency, Function, IntoSql, NameEntry, Oid, Persistence, Relation, RelationBody,
};
use tarn_types::{Error, Result, err};

use super::DdlExecutor;
use super::relation::name_taken;
use crate::lake::Host;

/// A table as all nodes have it, and the name of its schema.
type ListedTable = (String, Relation);

impl Host {
    /// Brings the local definitions up to the lake's. `schemas` and `tables` are all that the lake
    /// has, and `ended` are the schemas that it has just dropped. Returns the reasons why any
    /// object was left as it was.
    pub fn mirror(
        &self,
        (schemas, ended): (&[String], &[String]),
        tables: &[ListedTable],
    ) -> Result<Vec<Error>> {
        let executor = DdlExecutor::new(&self.context, &[]);
        let mut left = Vec::new();
        for name in schemas {
            left.extend(executor.attempt(false, || executor.provide_schema(name))?);
        }
        let local = self.lake_tables()?;
        for table in local.iter().filter(|old| tables.iter().all(|(_, new)| new.oid != old.oid)) {
            // A dropped table's readers may finish first, unless another table needs its name.
            let name = (self.schema_of(table)?, &table.name);
            let is_urgent =
                tables.iter().any(|(schema, new)| (schema, &new.name) == (&name.0, name.1));
            let drop = || executor.drop_objects(&[Dependency::Table(table.oid)], true);
            left.extend(executor.attempt(is_urgent, drop)?);
        }
        let is_current = |new: &Relation| {
            local.iter().any(|old| (old.oid, old.revision()) == (new.oid, new.revision()))
        };
        let changed: Vec<_> = tables.iter().filter(|(_, new)| !is_current(new)).collect();
        // All the tables are tried together first, so that two tables can swap names.
        if executor.attempt(true, || executor.mirror_tables(&changed))?.is_some() {
            for table in changed {
                left.extend(executor.attempt(true, || executor.mirror_tables(&[table]))?);
            }
        }
        for name in ended {
            // The schema stays if this node has objects of its own in it.
            if let Some(schema) =
                executor.catalog.find_schema(name)?.filter(|&schema| schema != Oid::PUBLIC)
            {
                executor.attempt(false, || {
                    executor.drop_objects(&[Dependency::Schema(schema)], false)
                })?;
            }
        }
        for notice in self.context.connection.notices.lock().drain(..) {
            tracing::warn!(detail = notice.detail, "another node's change to the lake: {notice}");
        }
        Ok(left)
    }
}

impl DdlExecutor<'_> {
    /// Does work under a savepoint. If the work fails, undoes it and returns the error.
    fn attempt(
        self,
        skips_locks: bool,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<Option<Error>> {
        // The engine's savepoint is enough, since only definitions change and no user's code runs.
        let transaction = &self.context.transaction;
        let savepoint = transaction.savepoint().sql()?;
        self.context.catalog_state.set_skips_locks(skips_locks);
        let failure = work().err();
        if failure.is_some() {
            transaction.rollback_to(savepoint);
            self.catalog.note_change();
        }
        transaction.release(savepoint);
        Ok(failure)
    }

    fn provide_schema(self, name: &str) -> Result<()> {
        match self.catalog.find_schema(name)? {
            Some(_) => Ok(()),
            None => self.add_schema(name, self.lake_schema_access()?, false),
        }
    }

    fn mirror_tables(self, tables: &[&ListedTable]) -> Result<()> {
        let mut known = Vec::new();
        for (_, new) in tables {
            let exists = self.catalog.table(new.oid)?.is_some();
            let old = exists.then(|| self.catalog.table_for_update(new.oid)).transpose()?;
            if let Some(old) = &old {
                self.drop_outdated_dependents(old, new)?;
                self.catalog.free_name(old.schema, &old.name)?;
            }
            known.push(old);
        }
        tables
            .iter()
            .zip(known)
            .try_for_each(|((schema, new), old)| self.mirror_table(schema, new, old))
    }

    fn mirror_table(self, schema: &str, new: &Relation, old: Option<Relation>) -> Result<()> {
        self.provide_schema(schema)?;
        let oid = new.oid;
        let name = &new.name;
        let Some(schema) =
            self.catalog.find_schema(schema)?.filter(|schema| !schema.is_built_in_schema())
        else {
            return Err(err!(RESERVED_NAME, "schema \"{schema}\" cannot hold tables"));
        };
        if !self.catalog.claim_name(schema, name, NameEntry { oid, table: oid })? {
            return Err(name_taken(name));
        }
        let blank = || {
            let owner = (oid, Oid::POSTGRES_ROLE);
            self.blank(owner, schema, name, RelationBody::Table, Persistence::Permanent)
        };
        let Relation { access, space, .. } = old.map_or_else(blank, Ok)?;
        let mut table = Relation { schema, access, space, ..new.clone() };
        for column in table.columns.iter_mut().filter(|column| column.default.is_some()) {
            column.default_oid = self.catalog.new_oid()?;
        }
        for constraint in &mut table.constraints {
            constraint.oid = self.catalog.new_oid()?;
        }
        self.catalog.put_admitted_table(&table)
    }

    /// Drops this node's views and functions that use a column which has gone or changed its type.
    fn drop_outdated_dependents(self, old: &Relation, new: &Relation) -> Result<()> {
        let form = |table: &Relation, at: usize| {
            let id = table.lake.as_ref().and_then(|spec| spec.field_ids.get(&at).copied());
            table.columns.get(at).map(|column| (column.ty, column.typmod, column.dropped, id))
        };
        let is_outdated = |on| matches!(on, Dependency::Column(oid, at) if oid == old.oid && form(old, at) != form(new, at));
        let stored = self.catalog.newest();
        let tables = stored.dependents(old.oid)?;
        let functions = stored.functions()?;
        let edges = tables
            .iter()
            .flat_map(Relation::edges)
            .chain(functions.iter().flat_map(Function::edges));
        let doomed: Vec<_> =
            edges.filter(|edge| is_outdated(edge.on)).map(|edge| edge.object).collect();
        for &object in &doomed {
            let notice =
                err!(SUCCESSFUL_COMPLETION, "drop cascades to {}", self.catalog.describe(object)?);
            self.context.connection.notice(notice);
        }
        self.drop_objects(&doomed, true)
    }
}
