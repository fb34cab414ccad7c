//! Finding users' types, and naming types.

use crate::access::{ObjectKind, Privileges, denied};
use std::sync::Arc;

use tarn_mvcc::{LockMode, Wait};
use tarn_types::{Error, Result, Type, err, quote_identifier};

use super::Catalog;
use crate::definition::{Attribute, Relation, STANDARD_DOMAINS, UserType};
use crate::name::Name;
use crate::oid::Oid;

impl Catalog<'_> {
    /// Finds any type that is not built in.
    pub fn user_type(self, oid: Oid) -> Result<Option<Arc<UserType>>> {
        if oid.is_built_in() {
            return Ok(STANDARD_DOMAINS.iter().find(|domain| domain.oid == oid).cloned());
        }
        self.shared(|cache| &mut cache.types, oid, || self.newest().user_type(oid))
    }

    /// Finds a user's type by its own OID or by that of its array type.
    pub fn element_or_type(self, oid: Oid) -> Result<Option<Arc<UserType>>> {
        self.user_type(oid.element_type().unwrap_or(oid))
    }

    /// Returns a type once no other transaction can change its members. Enums and domains need no
    /// lock, since their values keep their form.
    pub fn settled(self, found: Arc<UserType>) -> Result<Arc<UserType>> {
        let ty = found.column()?.ty;
        let Some(row) = Oid::of_user_type(ty).filter(|_| ty.depth() > 0) else { return Ok(found) };
        self.lock_oid(row, LockMode::AccessShare, Wait::Block)?;
        self.user_type(found.oid)?.ok_or_else(|| dropped(&found.name))
    }

    /// Returns the one-column table that stands for a domain.
    pub fn domain(self, oid: Oid) -> Result<Arc<Relation>> {
        let load = || Ok(self.user_type(oid)?.and_then(|found| found.as_domain().cloned()));
        self.shared(|cache| &mut cache.domains, oid, load)?.ok_or_else(|| dropped(&oid.to_string()))
    }

    /// A built-in type of the same name comes first, and is for the caller to look for.
    pub fn find_type(self, name: &Name) -> Result<Option<Arc<UserType>>> {
        for place in self.places_for(name)? {
            let schema = place.schema;
            if schema.is_built_in_schema() {
                match STANDARD_DOMAINS
                    .iter()
                    .find(|domain| domain.schema == schema && domain.name == name.name)
                {
                    Some(domain) => return Ok(Some(domain.clone())),
                    None => continue,
                }
            }
            let load = || self.newest().type_named(schema, &name.name);
            if let Some(oid) =
                self.cached(|cache| &mut cache.type_names, (schema, name.name.clone()), load)?
                && let Some(found) = self.user_type(oid)?
                && place.admits(&found.access)
            {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// Finds the type whose array type has a name such as `_mood`.
    pub fn find_element_type(self, array: &Name) -> Result<Option<Arc<UserType>>> {
        let Some(name) = array.name.strip_prefix('_') else { return Ok(None) };
        self.find_type(&Name { schema: array.schema.clone(), name: name.to_owned() })
    }

    /// Returns the type of the values that an OID stands for.
    pub fn type_with(self, oid: Oid) -> Result<Option<Type>> {
        if let Some(ty) = Type::from_oid(oid.0) {
            return Ok(Some(ty));
        }
        let Some(found) = self.element_or_type(oid)? else { return Ok(None) };
        let ty = self.settled(found)?.column()?.ty;
        Ok(if oid.element_type().is_some() { ty.array() } else { Some(ty) })
    }

    /// Returns a type as it is defined now.
    pub fn refreshed(self, ty: Type) -> Result<Type> {
        if ty.is_built_in() {
            return Ok(ty);
        }
        self.type_with(Oid(ty.oid()))?.ok_or_else(|| dropped(ty.name()))
    }

    /// Fails unless the role may make an object that depends on a column's type.
    pub fn require_usage(self, column: &Attribute) -> Result<()> {
        let Some(found) = column.user_type().map_or(Ok(None), |oid| self.user_type(oid))? else {
            return Ok(());
        };
        let held = found.access.held_by(&*self.auth().authority()?, ObjectKind::Type);
        if held.contains(Privileges::USAGE) { Ok(()) } else { Err(denied("type", &found.name)) }
    }

    /// Returns the name of any type, with its schema unless the search path finds it.
    pub fn type_name(self, oid: Oid) -> Result<Option<String>> {
        let Some(found) = self.element_or_type(oid)? else {
            if self.built_ins().table(oid).is_some() {
                return self.relation_name(oid);
            }
            return Ok(Type::from_oid(oid.0).map(|ty| ty.to_string()));
        };
        let name = quote_identifier(&found.name);
        let brackets = if found.oid == oid { "" } else { "[]" };
        Ok(Some(match self.schema_name(found.schema)? {
            Some(schema) if !self.is_type_visible(&found)? => {
                format!("{}.{name}{brackets}", quote_identifier(&schema))
            }
            _ => format!("{name}{brackets}"),
        }))
    }

    pub fn is_type_visible(self, ty: &UserType) -> Result<bool> {
        let first = self.find_type(&Name { schema: None, name: ty.name.clone() })?;
        Ok(Type::from_name(&ty.name).is_err() && first.is_some_and(|first| first.oid == ty.oid))
    }

    /// Returns any type as SQL must write it in this session.
    pub fn type_text(self, ty: Type, typmod: i32) -> Result<String> {
        let of_user = if ty.is_built_in() { None } else { self.type_name(Oid(ty.oid()))? };
        Ok(of_user.unwrap_or_else(|| ty.format(typmod)))
    }

    /// Returns the type that a column was declared with.
    pub fn column_type_text(self, column: &Attribute) -> Result<String> {
        match column.domain {
            Some(domain) => Ok(self.type_name(domain)?.unwrap_or_default()),
            None => self.type_text(column.ty, column.typmod),
        }
    }
}

pub fn no_type(name: &Name) -> Error {
    err!(UNDEFINED_OBJECT, "type \"{name}\" does not exist")
}

fn dropped(name: &str) -> Error {
    err!(UNDEFINED_OBJECT, "type {name} has been dropped")
}
