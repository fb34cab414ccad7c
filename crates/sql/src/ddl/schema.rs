//! CREATE, ALTER and DROP SCHEMA.

use tarn_mvcc::LockMode;
use tarn_types::{Result, bail, err};

use super::{Definer, Dropping};
use crate::catalog::{Dependency, Name, Schema, no_schema};

impl Definer<'_> {
    pub(super) fn create_schema(self, name: &str, if_not_exists: bool) -> Result<()> {
        check_name(name)?;
        if self.catalog.find_schema(name)?.is_some()
            || !self.catalog.add_schema(&Schema::new(self.catalog.new_oid()?, name))?
        {
            let error = err!(DUPLICATE_SCHEMA, "schema \"{name}\" already exists");
            return self.skip_if(if_not_exists, error);
        }
        Ok(())
    }

    pub(super) fn rename_schema(self, name: &str, new_name: &str) -> Result<()> {
        let schema = self.open_schema(name)?.ok_or_else(|| no_schema(name))?;
        check_name(new_name)?;
        let is_taken = self.catalog.find_schema(new_name)?.is_some();
        self.catalog.remove_schema(&schema)?;
        if is_taken || !self.catalog.add_schema(&Schema { name: new_name.to_owned(), ..schema })? {
            bail!(DUPLICATE_SCHEMA, "schema \"{new_name}\" already exists");
        }
        Ok(())
    }

    pub(super) fn drop_schemas(self, names: &[String], dropping: Dropping) -> Result<()> {
        for name in names {
            let Some(schema) = self.open_schema(name)? else {
                self.skip_if(dropping.if_exists, no_schema(name))?;
                continue;
            };
            let stored = self.catalog.newest();
            let (mut tables, mut functions) = (stored.tables()?, stored.functions()?);
            tables.retain(|table| table.schema == schema.oid);
            functions.retain(|function| function.schema == schema.oid);
            if !(dropping.cascade || tables.is_empty() && functions.is_empty()) {
                bail!(
                    DEPENDENT_OBJECTS_STILL_EXIST,
                    "cannot drop schema {name} because other objects depend on it"
                );
            }
            let tables: Vec<_> = tables
                .into_iter()
                .map(|table| Name { schema: Some(name.clone()), name: table.name })
                .collect();
            self.drop_tables(&tables, dropping)?;
            let doomed = functions.iter().map(|function| Dependency::Function(function.oid));
            self.drop_dependents(doomed.collect(), true)?;
            functions.iter().try_for_each(|function| self.catalog.remove_function(function))?;
            self.catalog.remove_schema(&schema)?;
        }
        Ok(())
    }

    /// Finds and locks a schema that is to be changed.
    fn open_schema(self, name: &str) -> Result<Option<Schema>> {
        match self.catalog.lock_schema(name, LockMode::AccessExclusive)? {
            Some(oid) if oid.is_built_in_schema() => bail!(
                DEPENDENT_OBJECTS_STILL_EXIST,
                "cannot change schema {name} because it is required by the database system"
            ),
            Some(oid) => self.catalog.newest().schema(oid),
            None => Ok(None),
        }
    }
}

fn check_name(name: &str) -> Result<()> {
    if name.starts_with("pg_") {
        return Err(err!(RESERVED_NAME, "unacceptable schema name \"{name}\"")
            .with_detail("The prefix \"pg_\" is reserved for system schemas."));
    }
    Ok(())
}
