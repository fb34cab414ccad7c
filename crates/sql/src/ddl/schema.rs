//! CREATE, ALTER and DROP SCHEMA.

use tarn_bind::{Command, Signature};
use tarn_bind::{Dropping, RoleRef};
use tarn_catalog::CatalogEnv;
use tarn_catalog::Oid;
use tarn_catalog::{
    Access, CatalogChange, Dependency, ObjectKind, Privileges, Schema, TEMPORARY_ALIAS, no_schema,
};
use tarn_mvcc::LockMode;
use tarn_types::{Error, quote_identifier};
use tarn_types::{Result, bail, err};

use super::DdlExecutor;

impl DdlExecutor<'_> {
    pub(super) fn create_schema(
        self,
        name: Option<&str>,
        owner: &RoleRef,
        if_not_exists: bool,
        elements: &[String],
    ) -> Result<()> {
        let owner = self.role(owner)?;
        self.context.auth().require_in_database(Privileges::CREATE)?;
        self.require_becoming(owner)?;
        let roles = self.context.auth().roles()?;
        let access = self.new_access(owner, ObjectKind::Schema, None)?;
        let name = name.map_or_else(|| roles.name(owner), str::to_owned);
        self.add_schema(&name, access, if_not_exists)?;
        if elements.is_empty() {
            return Ok(());
        }

        // The objects belong to the schema's owner, and find each other by their bare names.
        let path = [name]
            .into_iter()
            .chain(self.context.search_path().into_iter().filter(|schema| !schema.is_empty()));
        let longer =
            Vec::from_iter(path.map(|schema| quote_identifier(&schema).into_owned())).join(", ");
        self.context.as_owner(owner, || {
            self.context.set("search_path", Some(&longer), true)?;
            elements.iter().try_for_each(|sql| self.run_element(sql))
        })
    }

    fn run_element(self, sql: &str) -> Result<()> {
        for statement in tarn_bind::parse(sql)? {
            let bound =
                tarn_bind::bind(&**self.context, &statement, &mut Signature::default(), None);
            let bound = bound.map_err(|mut error| {
                error.position = None;
                error
            })?;
            let Command::Ddl(ddl) = &bound.command else {
                return Err(Error::internal("an element of a schema is no DDL"));
            };
            if ddl.needs_own_transaction() {
                bail!(
                    ACTIVE_SQL_TRANSACTION,
                    "{} CONCURRENTLY cannot run inside CREATE SCHEMA",
                    ddl.tag()
                );
            }
            super::run(ddl, self.context, self.in_use)?;
        }
        Ok(())
    }

    pub(super) fn add_schema(self, name: &str, access: Access, if_not_exists: bool) -> Result<()> {
        check_name(name)?;
        if self.catalog.find_schema(name)?.is_some()
            || !self.catalog.add_schema(&Schema::new(self.catalog.new_oid()?, name, access))?
        {
            let error = err!(DUPLICATE_SCHEMA, "schema \"{name}\" already exists");
            // An application's schema dump may name Tarn's own schemas among its others.
            let is_own = self.catalog.find_schema(name)?.is_some_and(Oid::is_own_schema);
            return self.skip_if(if_not_exists || is_own, error);
        }
        Ok(())
    }

    pub(super) fn rename_schema(self, name: &str, new_name: &str) -> Result<()> {
        let schema =
            self.open_schema(name, LockMode::AccessExclusive)?.ok_or_else(|| no_schema(name))?;
        self.context.auth().require_in_database(Privileges::CREATE)?;
        check_name(new_name)?;
        let is_taken = self.catalog.find_schema(new_name)?.is_some();
        self.catalog.remove_schema(&schema)?;
        if is_taken || !self.catalog.add_schema(&Schema { name: new_name.to_owned(), ..schema })? {
            bail!(DUPLICATE_SCHEMA, "schema \"{new_name}\" already exists");
        }
        self.context.tell_lake(CatalogChange::SchemaName(new_name))
    }

    pub(super) fn drop_schemas(self, names: &[String], dropping: Dropping) -> Result<()> {
        let mut targets = Vec::new();
        for name in names {
            match self.open_schema(name, LockMode::AccessExclusive)? {
                Some(schema) => targets.push(Dependency::Schema(schema.oid)),
                None => self.skip_if(dropping.if_exists, no_schema(name))?,
            }
        }
        self.drop_objects(&targets, dropping.cascade)
    }

    /// Finds and locks a schema that is to be changed.
    pub(super) fn open_schema(self, name: &str, mode: LockMode) -> Result<Option<Schema>> {
        let check = || {
            let found = self.find_user_schema(name)?;
            found
                .iter()
                .try_for_each(|schema| {
                    self.context.auth().require_owner(&schema.access, "schema", name)
                })
                .map(|()| found)
        };
        check()?;
        self.catalog.lock_schema(name, mode)?;
        check()
    }

    /// Finds a schema, and refuses one that is the system's.
    pub(super) fn find_user_schema(self, name: &str) -> Result<Option<Schema>> {
        match self.catalog.find_schema(name)? {
            Some(_) if name.starts_with(TEMPORARY_ALIAS) => {
                bail!(FEATURE_NOT_SUPPORTED, "cannot change a temporary schema")
            }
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
