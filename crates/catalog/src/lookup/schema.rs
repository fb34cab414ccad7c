//! Schemas, and the search path that says in which of them a bare name is looked for.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use tarn_mvcc::{LockMode, Wait};
use tarn_types::{Error, Result, bail, err};

use super::Catalog;
use crate::access::{Access, Privileges};
use crate::definition::{BUILT_IN_SCHEMAS, Relation, Schema, TEMPORARY_ALIAS, TEMPORARY_PREFIX};
use crate::name::Name;
use crate::oid::Oid;

/// A schema in which a name is looked for.
pub(super) struct Place {
    pub schema: Oid,
    /// If set, only this role's objects count.
    owner: Option<Oid>,
}

impl Place {
    pub fn admits(&self, access: &Access) -> bool {
        self.owner.is_none_or(|owner| owner == access.owner)
    }
}

impl Catalog<'_> {
    pub fn find_schema(self, name: &str) -> Result<Option<Oid>> {
        if let Some((_, oid)) = BUILT_IN_SCHEMAS.iter().find(|schema| schema.0 == name) {
            return Ok(Some(*oid));
        }
        if name == TEMPORARY_ALIAS {
            let Some(oid) = self.session().temporary_schema() else { return Ok(None) };
            // The transaction that created the schema may have rolled back.
            return Ok(self.schema_name(oid)?.map(|_| oid));
        }
        self.cached(
            |cache| &mut cache.schema_oids,
            name.to_owned(),
            || self.newest().schema_oid(name),
        )
    }

    /// Finds a schema that must exist.
    pub fn schema(self, name: &str) -> Result<Oid> {
        self.find_schema(name)?.ok_or_else(|| no_schema(name))
    }

    /// Finds a schema and locks it. Whoever puts an object in it holds the weakest lock.
    pub fn lock_schema(self, name: &str, mode: LockMode) -> Result<Option<Oid>> {
        let mut locked = None;
        while let Some(oid) = self.find_schema(name)? {
            if locked.replace(oid) == Some(oid) {
                return Ok(locked);
            }
            self.lock_oid(oid, mode, Wait::Block)?;
        }
        Ok(None)
    }

    pub fn schema_name(self, oid: Oid) -> Result<Option<Arc<str>>> {
        if let Some((name, _)) = BUILT_IN_SCHEMAS.iter().find(|schema| schema.1 == oid) {
            return Ok(Some(Arc::from(*name)));
        }
        Ok(self.schema_by_oid(oid)?.map(|schema| schema.name.as_str().into()))
    }

    /// Finds a stored schema. The built-in schemas are not stored.
    pub fn schema_by_oid(self, oid: Oid) -> Result<Option<Arc<Schema>>> {
        self.shared(|cache| &mut cache.schemas, oid, || self.newest().schema(oid))
    }

    /// Finds a schema in which the current role may look things up.
    pub fn usable_schema(self, name: &str) -> Result<Oid> {
        let oid = self.schema(name)?;
        self.auth().require_in_schema(oid, name, Privileges::USAGE).map(|()| oid)
    }

    fn temporary_schema_name(self) -> String {
        format!("{TEMPORARY_PREFIX}{}", self.session().pid.0)
    }

    /// Returns the session's schema of temporary objects, which is made when first needed.
    pub fn temporary_schema(self) -> Result<Oid> {
        // A temporary object would hide other objects from the caller for the rest of the session.
        if self.auth().acts_as_owner() {
            bail!(
                INSUFFICIENT_PRIVILEGE,
                "cannot create temporary table within security-restricted operation"
            );
        }
        if let Some(oid) = self.find_schema(TEMPORARY_ALIAS)? {
            return Ok(oid);
        }
        self.auth().require_in_database(Privileges::TEMPORARY)?;
        let schema = Schema::new(
            self.new_oid()?,
            &self.temporary_schema_name(),
            Access::of(Oid::POSTGRES_ROLE),
        );
        self.session().temporary_schema.store(schema.oid.0, Ordering::Relaxed);
        self.add_schema(&schema).map(|_| schema.oid)
    }

    pub fn is_own_temporary(self, schema: Oid) -> Result<bool> {
        Ok(self.find_schema(TEMPORARY_ALIAS)? == Some(schema))
    }

    pub fn is_of_another_session(self, table: &Relation) -> Result<bool> {
        Ok(table.is_temporary() && !self.is_own_temporary(table.schema)?)
    }

    /// Returns the schemas that the setting names, that exist, and that the current role may use.
    pub fn search_path(self) -> Result<Vec<Oid>> {
        let names = self.env.search_path();
        let mut path = Vec::with_capacity(names.len() + 2);
        for name in &names {
            let found = self.find_in_path(name)?.map(|(oid, _)| oid);
            path.extend(found.filter(|oid| !path.contains(oid)));
        }
        Ok(path)
    }

    /// Finds what an entry of the search path stands for, and its name.
    fn find_in_path(self, entry: &str) -> Result<Option<(Oid, String)>> {
        let Some((oid, name)) = self.usable_entry(entry)? else { return Ok(None) };
        let is_safe = !self.auth().distrusts_path() || self.auth().trusts_schema(oid)?;
        Ok(is_safe.then_some((oid, name)))
    }

    fn usable_entry(self, entry: &str) -> Result<Option<(Oid, String)>> {
        let name = if entry == "$user" {
            self.auth().roles()?.name(self.auth().role())
        } else {
            entry.to_owned()
        };
        let Some(oid) = self.find_schema(&name)? else { return Ok(None) };
        Ok(self.auth().may_in_schema(oid, Privileges::USAGE)?.then_some((oid, name)))
    }

    /// Returns the search path with the implicit schemas, which come first unless the setting names
    /// them.
    pub fn full_search_path(self) -> Result<Vec<Oid>> {
        let mut path = self.search_path()?;
        let temporary =
            self.find_schema(TEMPORARY_ALIAS)?.filter(|_| !self.auth().distrusts_path());
        for implicit in [Some(Oid::PG_CATALOG), temporary] {
            if let Some(oid) = implicit.filter(|oid| !path.contains(oid)) {
                path.insert(0, oid);
            }
        }
        Ok(path)
    }

    /// Returns the schemas in which to look for a name, in order.
    pub fn schemas_for(self, name: &Name) -> Result<Vec<Oid>> {
        match &name.schema {
            Some(given) => Ok(vec![self.usable_schema(given)?]),
            None => self.full_search_path(),
        }
    }

    /// Like [`schemas_for`](Self::schemas_for), for an object that has an owner. A role that distrusts a
    /// schema still finds its own objects there, since nobody else can have made them.
    pub(super) fn places_for(self, name: &Name) -> Result<Vec<Place>> {
        let open = |schema| Place { schema, owner: None };
        if name.schema.is_some() || !self.auth().distrusts_path() {
            return Ok(self.schemas_for(name)?.into_iter().map(open).collect());
        }
        let mut places: Vec<Place> = Vec::new();
        for entry in self.env.search_path() {
            if let Some((schema, _)) = self.usable_entry(&entry)?
                && Some(schema) != self.session().temporary_schema()
                && places.iter().all(|place| place.schema != schema)
            {
                let is_trusted = self.auth().trusts_schema(schema)?;
                places.push(Place { schema, owner: (!is_trusted).then(|| self.auth().role()) });
            }
        }
        if places.iter().all(|place| place.schema != Oid::PG_CATALOG) {
            places.insert(0, open(Oid::PG_CATALOG));
        }
        Ok(places)
    }

    /// Returns, and locks, the schema in which an object of this name is created.
    pub fn creation_schema(self, name: &Name) -> Result<Oid> {
        let oid = self.intended_schema(name)?;
        let schema = self.schema_name(oid)?.unwrap_or_default();
        self.auth().require_in_schema(oid, &schema, Privileges::CREATE).map(|()| oid)
    }

    /// Returns, and locks, the schema for a new object, without checking the privilege to create
    /// it.
    pub fn intended_schema(self, name: &Name) -> Result<Oid> {
        let path = match &name.schema {
            Some(given) => vec![given.clone()],
            None => self.env.search_path(),
        };
        for schema in &path {
            if schema == TEMPORARY_ALIAS || *schema == self.temporary_schema_name() {
                return self.temporary_schema();
            }
            let schema = &match name.schema {
                Some(_) => schema.clone(),
                None => match self.find_in_path(schema)? {
                    Some((_, found)) => found,
                    None => continue,
                },
            };
            if schema.starts_with(TEMPORARY_PREFIX) {
                bail!(
                    INVALID_TABLE_DEFINITION,
                    "cannot create relations in temporary schemas of other sessions"
                );
            }
            let Some(oid) = self.lock_schema(schema, LockMode::AccessShare)? else { continue };
            if oid.is_built_in_schema() {
                let name = &name.name;
                bail!(INSUFFICIENT_PRIVILEGE, "permission denied to create \"{schema}.{name}\"");
            }
            return Ok(oid);
        }
        Err(match &name.schema {
            Some(given) => no_schema(given),
            None => err!(INVALID_SCHEMA_NAME, "no schema has been selected to create in"),
        })
    }
}

pub fn no_schema(name: &str) -> Error {
    err!(INVALID_SCHEMA_NAME, "schema \"{name}\" does not exist")
}
