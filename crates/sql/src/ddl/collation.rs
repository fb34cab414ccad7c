//! CREATE, ALTER and DROP COLLATION.

use tarn_bind::CollationDdl;
use tarn_catalog::{Access, CollationDefinition, Dependency, Name, Oid, no_collation};
use tarn_mvcc::{LockMode, Wait};
use tarn_types::SqlState;
use tarn_types::{Result, bail, err};

use super::DdlExecutor;
use super::grant::OwnedObject;

impl DdlExecutor<'_> {
    pub(super) fn collation(self, ddl: &CollationDdl) -> Result<()> {
        match ddl {
            CollationDdl::Create { name, spec, if_not_exists } => {
                let schema = self.catalog.creation_schema(name)?;
                let access = Access::of(self.context.auth().use_role(self.context.auth().role())?);
                let collation = CollationDefinition {
                    oid: self.catalog.new_oid()?,
                    schema,
                    name: name.name.clone(),
                    spec: spec.clone(),
                    access,
                    comment: None,
                };
                self.add_collation(&collation, *if_not_exists)
            }
            CollationDdl::Move { name, schema, new_name } => {
                let old = self.open_collation(name)?;
                let name = Name {
                    schema: schema.clone(),
                    name: new_name.clone().unwrap_or(old.name.clone()),
                };
                let schema = if schema.is_some() {
                    self.catalog.creation_schema(&name)?
                } else {
                    old.schema
                };
                self.catalog.remove_collation(&old)?;
                self.add_collation(&CollationDefinition { schema, name: name.name, ..old }, false)
            }
            CollationDdl::SetOwner(name, owner) => self.change_owner(
                &OwnedObject::of_collation(self.open_collation(name)?),
                self.role(owner)?,
            ),
            CollationDdl::Drop(names, dropping) => {
                let mut targets = Vec::new();
                for name in names {
                    match self.open_collation(name) {
                        Err(error)
                            if [SqlState::UNDEFINED_OBJECT, SqlState::INVALID_SCHEMA_NAME]
                                .contains(&error.code) =>
                        {
                            self.skip_if(dropping.if_exists, error)?
                        }
                        collation => targets.push(Dependency::Collation(collation?.oid)),
                    }
                }
                self.drop_objects(&targets, dropping.cascade)
            }
        }
    }

    fn add_collation(self, collation: &CollationDefinition, if_not_exists: bool) -> Result<()> {
        if self.catalog.add_collation(collation)? {
            return Ok(());
        }
        self.skip_if(
            if_not_exists,
            err!(DUPLICATE_OBJECT, "collation \"{}\" already exists", collation.name),
        )
    }

    /// Finds and locks a collation, which must exist and belong to the current role.
    pub(super) fn open_collation(self, name: &Name) -> Result<CollationDefinition> {
        let found = self.catalog.find_collation(name)?.ok_or_else(|| no_collation(name))?;
        self.context.auth().require_owner(&found.access, "collation", &found.name)?;
        if found.oid.is_built_in() {
            bail!(
                DEPENDENT_OBJECTS_STILL_EXIST,
                "cannot change collation \"{name}\" because it is required by the database system"
            );
        }
        self.lock_collation(found.oid)?.ok_or_else(|| no_collation(name))
    }

    /// Keeps out other changes to a collation, but none of its users.
    pub(super) fn lock_collation(self, oid: Oid) -> Result<Option<CollationDefinition>> {
        self.catalog.lock_oid(oid, LockMode::ShareUpdateExclusive, Wait::Block)?;
        self.catalog.collation_with(oid)
    }
}
