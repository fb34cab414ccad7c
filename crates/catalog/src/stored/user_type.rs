//! Reading users' types, and the definitions that use them.
//!
//! A stored definition names a type by its OID alone, so a change to a type rewrites no other
//! definition. The reader looks each OID up in its own view, which gives the past its own types.

use foldhash::HashMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tarn_types::{Result, Type, bail, reading_types};

use super::{CatalogReader, KeyKind, decode, name_key, oid_key};
use crate::definition::{Attribute, Collation, TYPE_DEPTH_MAX, UserType, row_type, type_names};
use crate::oid::Oid;

/// The part of a stored relation that makes its row type. The rest may use that type.
#[derive(Deserialize)]
struct RelationHead {
    name: String,
    columns: Vec<ColumnHead>,
}

#[derive(Deserialize)]
struct ColumnHead {
    name: String,
    ty: Type,
    typmod: i32,
    dropped: bool,
    collation: Option<Collation>,
    domain: Option<Oid>,
}

/// The types that one definition has led to.
#[derive(Default)]
struct Resolved {
    types: HashMap<Oid, Type>,
    depth: usize,
}

impl CatalogReader {
    /// Finds any type that is not built in.
    pub fn user_type(&self, oid: Oid) -> Result<Option<UserType>> {
        match self.stored_type(oid)? {
            None => Ok(self.table(oid)?.as_ref().and_then(UserType::of_relation)),
            found => Ok(found),
        }
    }

    /// Finds an enum or a domain.
    pub fn stored_type(&self, oid: Oid) -> Result<Option<UserType>> {
        self.get(&oid_key(KeyKind::Type, oid))
    }

    /// Lists the types that are neither built in nor row types.
    pub fn user_types(&self) -> Result<Vec<UserType>> {
        self.all(&[KeyKind::Type as u8])
    }

    /// Finds an enum or a domain.
    pub fn stored_type_named(&self, schema: Oid, name: &str) -> Result<Option<Oid>> {
        self.get(&name_key(KeyKind::TypeName, schema, name))
    }

    /// Finds any type that is not built in.
    pub fn type_named(&self, schema: Oid, name: &str) -> Result<Option<Oid>> {
        if let Some(oid) = self.stored_type_named(schema, name)? {
            return Ok(Some(oid));
        }
        let Some(entry) = self.named(schema, name)? else { return Ok(None) };
        Ok(self
            .table(entry.oid)?
            .filter(|table| table.as_sequence().is_none())
            .map(|table| table.oid))
    }

    pub(super) fn decode<T: DeserializeOwned>(&self, bytes: &[u8]) -> Result<T> {
        self.decode_with(bytes, &mut Resolved::default())
    }

    fn decode_with<T: DeserializeOwned>(&self, bytes: &[u8], resolved: &mut Resolved) -> Result<T> {
        reading_types(|| decode(bytes), |oid| self.resolve(Oid(oid), resolved))
    }

    fn resolve(&self, oid: Oid, resolved: &mut Resolved) -> Result<Type> {
        if let Some(element) = oid.element_type() {
            return self.resolve(element, resolved).map(|ty| ty.array().unwrap_or(ty));
        }
        if let Some(&ty) = resolved.types.get(&oid) {
            return Ok(ty);
        }
        if resolved.depth > TYPE_DEPTH_MAX {
            bail!(DATA_CORRUPTED, "type {oid} is a member of itself");
        }
        resolved.depth += 1;
        let ty = self.define(oid, resolved)?;
        resolved.depth -= 1;
        resolved.types.insert(oid, ty);
        Ok(ty)
    }

    fn define(&self, oid: Oid, resolved: &mut Resolved) -> Result<Type> {
        if let Some(bytes) = self.bytes(&oid_key(KeyKind::Type, oid))? {
            return Ok(self.decode_with::<UserType>(&bytes, resolved)?.column()?.ty);
        }
        let Some(bytes) = self.bytes(&oid_key(KeyKind::Table, oid))? else {
            // A DROP may remove a type just before the objects that use it, and must still read those.
            return Type::define_enum(type_names(oid, "???"), Vec::new());
        };
        let RelationHead { name, columns } = self.decode_with(&bytes, resolved)?;
        let column = |ColumnHead { name, ty, typmod, dropped, collation, domain }| Attribute {
            dropped,
            collation,
            domain,
            ..Attribute::new(&name, ty, typmod)
        };
        row_type(oid, &name, &columns.into_iter().map(column).collect::<Vec<_>>())
    }
}
