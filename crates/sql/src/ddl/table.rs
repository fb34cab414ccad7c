//! CREATE TABLE, DROP TABLE and TRUNCATE.

use tarn_mvcc::{LockMode, Wait};
use tarn_types::{Error, Result, bail, err};

use super::names::is_system_column;
use super::{ColumnSpec, Definer, Dropping, IndexSpec};
use crate::bind;
use crate::catalog::{Attribute, Dependency, Name, Named, Relation, Table, no_relation};
use crate::error::IntoSql;

/// Dropped columns count too.
const COLUMNS_MAX: usize = 1600;

impl Definer<'_> {
    pub(super) fn create_table(
        self,
        name: &Name,
        if_not_exists: bool,
        columns: &[ColumnSpec],
        keys: &[IndexSpec],
    ) -> Result<()> {
        let schema = self.catalog.creation_schema(name)?;
        // Skipping takes no xid.
        if if_not_exists && self.catalog.named(schema, &name.name)?.is_some() {
            return self.skip_if(true, name_taken(&name.name));
        }
        let oid = self.catalog.new_oid()?;
        if !self.catalog.claim_name(schema, &name.name, Named { oid, table: oid })? {
            return self.skip_if(if_not_exists, name_taken(&name.name));
        }
        self.catalog.lock_oid(oid, LockMode::AccessExclusive, Wait::Block)?;
        let mut table = Table {
            oid,
            schema,
            name: name.name.clone(),
            space: self.context.transaction.create_space().sql()?,
            columns: Vec::new(),
            indexes: Vec::new(),
        };
        for column in columns {
            let name = &column.attribute.name;
            if table.find_column(name).is_some() {
                bail!(DUPLICATE_COLUMN, "column \"{name}\" specified more than once");
            }
            let column = self.define_column(&table, column)?;
            table.columns.push(column);
        }
        self.add_keys(&mut table, keys)?;
        self.catalog.put_table(&table)
    }

    /// Checks a column that is about to join a table, and gives it its default.
    pub(super) fn define_column(self, table: &Table, spec: &ColumnSpec) -> Result<Attribute> {
        let name = &spec.attribute.name;
        if table.columns.len() >= COLUMNS_MAX {
            bail!(TOO_MANY_COLUMNS, "tables can have at most {COLUMNS_MAX} columns");
        }
        if is_system_column(name) {
            bail!(DUPLICATE_COLUMN, "column name \"{name}\" conflicts with a system column name");
        }
        let mut column = spec.attribute.clone();
        self.set_default(&mut column, spec.default.as_deref())?;
        Ok(column)
    }

    pub(super) fn set_default(self, column: &mut Attribute, sql: Option<&str>) -> Result<()> {
        column.default =
            sql.map(|sql| bind::default_source(self.context, column, sql)).transpose()?;
        Ok(())
    }

    pub(super) fn drop_tables(self, names: &[Name], dropping: Dropping) -> Result<()> {
        let mut tables = Vec::new();
        for name in names {
            let missing = err!(UNDEFINED_TABLE, "table \"{}\" does not exist", name.name);
            match self.lock_or_skip(name, LockMode::AccessExclusive, dropping.if_exists, missing)? {
                Some(Relation::Index(..)) => {
                    let error = err!(WRONG_OBJECT_TYPE, "\"{}\" is not a table", name.name);
                    return Err(error.with_hint("Use DROP INDEX to remove an index."));
                }
                Some(relation) => tables.push(relation.into_table()?),
                None => {}
            }
        }
        tables.sort_by_key(|table| table.oid);
        tables.dedup_by_key(|table| table.oid);
        let targets = tables.iter().map(|table| Dependency::Table(table.oid));
        self.drop_dependents(targets.collect(), dropping.cascade)?;
        for table in tables {
            self.require_unused("DROP TABLE", table.oid, &table.name)?;
            table.indexes.iter().try_for_each(|index| self.discard_index(&table, index))?;
            self.context.transaction.drop_space(table.space).sql()?;
            self.catalog.free_name(table.schema, &table.name)?;
            self.catalog.remove_table(table.oid)?;
        }
        Ok(())
    }

    /// Gives tables and their indexes new spaces. Older snapshots go on reading the old ones.
    pub(super) fn truncate(self, names: &[Name]) -> Result<()> {
        let transaction = &self.context.transaction;
        for name in names {
            let table = self.open_relation(name, LockMode::AccessExclusive)?.into_table()?;
            self.require_unused("TRUNCATE", table.oid, &table.name)?;
            self.edit_table(table.oid, |table| {
                let index_spaces = table.indexes.iter_mut().map(|index| &mut index.space);
                for space in index_spaces.chain([&mut table.space]) {
                    transaction.drop_space(*space).sql()?;
                    *space = transaction.create_space().sql()?;
                }
                Ok(())
            })?;
            self.catalog.put_statistics(table.oid, None)?;
        }
        Ok(())
    }

    /// Finds and locks a relation that must exist. Unlike a query, DDL tells of a missing schema.
    pub(super) fn open_relation(self, name: &Name, mode: LockMode) -> Result<Relation> {
        self.lock_or_skip(name, mode, false, no_relation(name))?.ok_or_else(|| no_relation(name))
    }
}

pub(super) fn name_taken(name: &str) -> Error {
    err!(DUPLICATE_TABLE, "relation \"{name}\" already exists")
}
