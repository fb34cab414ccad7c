//! Storing users' types.

use tarn_mvcc::{Feature, LockMode, Wait};
use tarn_types::{Composite, Error, Result, Type, bail, err};

use crate::definition::{
    Dependency, Edge, IndexKind, RangeType, Relation, TYPE_DEPTH_MAX, TypeBody, UserType,
};
use crate::error::IntoSql;
use crate::lookup::Catalog;
use crate::oid::Oid;
use crate::stored::{KeyKind, name_key, oid_key};

impl Catalog<'_> {
    /// Keeps the builds that would misread a user's type or a materialized view from opening the folder.
    pub fn require_user_types(self) -> Result<()> {
        self.session().engine.require_feature(Feature::USER_TYPES).sql()
    }

    /// Adds a type. Fails if its name is taken, as it is by any table or view.
    pub fn add_type(self, ty: &UserType) -> Result<()> {
        self.require_user_types()?;
        let key = name_key(KeyKind::TypeName, ty.schema, &ty.name);
        if self.newest().type_named(ty.schema, &ty.name)?.is_some()
            || !self.insert(self.space(), &key, &ty.oid)?
        {
            return Err(type_exists(&ty.name));
        }
        self.put_type(ty)
    }

    pub fn put_type(self, ty: &UserType) -> Result<()> {
        if let Some(row) = ty.as_domain() {
            self.keep_collations(row)?;
            self.admit_types(row.columns.iter().map(|column| column.ty))?;
            self.keep_types(ty.edges().into_iter())?;
        }
        if let TypeBody::Range(range) = &ty.body {
            return self.put_range_type(ty, range);
        }
        self.put(&oid_key(KeyKind::Type, ty.oid), ty)
    }

    /// Stores a range type or a multirange type, and gives the other of the two its name and its owner.
    fn put_range_type(self, ty: &UserType, range: &RangeType) -> Result<()> {
        let mut range = range.clone();
        let (own, other) = match range.range.0 == ty.oid {
            true => (&mut range.range, range.multirange.0),
            false => (&mut range.multirange, range.range.0),
        };
        own.1.clone_from(&ty.name);
        self.keep_types(ty.edges().into_iter())?;
        self.lock_oid(other, LockMode::ShareUpdateExclusive, Wait::Block)?;
        for stored in self.newest().stored_type(other)?.into_iter().chain([ty.clone()]) {
            let body = TypeBody::Range(range.clone().into());
            self.put(
                &oid_key(KeyKind::Type, stored.oid),
                &UserType { body, access: ty.access.clone(), ..stored },
            )?;
        }
        Ok(())
    }

    pub fn remove_type(self, ty: &UserType) -> Result<()> {
        self.delete(self.space(), &name_key(KeyKind::TypeName, ty.schema, &ty.name))?;
        self.delete(self.space(), &oid_key(KeyKind::Type, ty.oid))
    }

    pub(super) fn keep_column_types(self, table: &Relation) -> Result<()> {
        self.keep_types(table.edges().into_iter())?;
        let unique = table.indexes.iter().filter(|index| index.kind > IndexKind::Plain);
        unique
            .flat_map(|index| &index.columns)
            .try_for_each(|key| self.require_deterministic(key.ty))?;
        self.require_no_cycle(table)
    }

    /// An index holds the members of a composite value as they are, and not their sort keys.
    fn require_deterministic(self, key: Type) -> Result<()> {
        for ty in key.composites() {
            let Some(row) = self.table(Oid(ty.oid()))? else { continue };
            if row
                .columns
                .iter()
                .filter_map(|column| column.collation)
                .any(|own| !own.locale.is_deterministic())
            {
                bail!(
                    FEATURE_NOT_SUPPORTED,
                    "type {ty} cannot be a unique key, since a member has a nondeterministic collation"
                );
            }
        }
        Ok(())
    }

    /// Fails if a relation would be a member of itself, or its members are too deep or too many.
    pub fn require_no_cycle(self, table: &Relation) -> Result<()> {
        let mut members = Vec::new();
        for (_, column) in table.live_columns() {
            if column.ty.depth() == 0 {
                members.push(column.ty);
                continue;
            }
            let ty = self.refreshed(column.ty)?;
            if ty.composites().iter().any(|inner| inner.oid() == table.oid.0) {
                bail!(
                    INVALID_TABLE_DEFINITION,
                    "composite type {} cannot be made a member of itself",
                    table.name
                );
            }
            check_type_depth(ty.depth() + 1)?;
            members.push(ty);
        }
        Composite::size_of(members.into_iter()).map(drop)
    }

    /// Keeps the types that an object depends on from being dropped or changed until the transaction ends.
    pub(super) fn keep_types(self, edges: impl Iterator<Item = Edge>) -> Result<()> {
        for Edge { object, on, .. } in edges {
            if let Dependency::Type(oid) = on {
                self.require_user_types()?;
                self.keep_type(oid, object)?;
            }
        }
        Ok(())
    }

    fn keep_type(self, oid: Oid, user: Dependency) -> Result<()> {
        self.lock_oid(oid, LockMode::AccessShare, Wait::Block)?;
        if oid != user.owner() && self.user_type(oid)?.is_none() {
            bail!(UNDEFINED_OBJECT, "type {oid} was concurrently dropped");
        }
        Ok(())
    }
}

pub fn type_exists(name: &str) -> Error {
    err!(DUPLICATE_OBJECT, "type \"{name}\" already exists")
}

pub fn check_type_depth(depth: usize) -> Result<()> {
    if depth > TYPE_DEPTH_MAX {
        bail!(PROGRAM_LIMIT_EXCEEDED, "types cannot be nested more than {TYPE_DEPTH_MAX} deep");
    }
    Ok(())
}
