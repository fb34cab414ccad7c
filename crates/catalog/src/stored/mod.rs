//! The catalog as versioned keys. Its layout is part of the data format.
//!
//! The root space holds the roles, and maps the names of databases to their definitions. Each
//! database has a space of its own, in which the first byte of a key says what kind of thing it
//! names.

mod user_type;

use crate::definition::PartitionBound;
use crate::definition::{CollationDefinition, Extension};
use crate::definition::{StatisticsObject, UserCast};
use std::ops::Bound;
use tarn_types::writing_types;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tarn_mvcc::{Direction, SpaceId, View};
use tarn_types::{Error, Result, err};

use crate::access::{Access, DefaultAccess, Roles};
use crate::definition::{Database, Function, Relation, Schema, Statistics};
use crate::error::IntoSql;
use crate::oid::Oid;

/// The first byte of a key.
#[derive(Clone, Copy)]
pub(crate) enum KeyKind {
    Database = 1,
    RelationName = 2,
    Table = 3,
    Statistics = 4,
    Function = 5,
    SchemaName = 6,
    Schema = 7,
    /// A table some part of which depends on some part of another object.
    Dependent = 8,
    Role = 9,
    DefaultAccess = 10,
    /// The owner and the grants that an object had when it was dropped.
    LastAccess = 11,
    Collation = 12,
    Extension = 13,
    /// An enum or a domain.
    Type = 14,
    TypeName = 15,
    StatisticsObject = 16,
    Cast = 17,
    /// The OID and the bound of a partition, under its parent. They are in its definition too, but
    /// a table may have too many partitions to decode them all.
    Partition = 24,
}

/// What the name of a relation stands for: a table, or an index of that table.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct NameEntry {
    pub oid: Oid,
    pub table: Oid,
}

pub(crate) fn database_key(name: &str) -> Vec<u8> {
    [&[KeyKind::Database as u8], name.as_bytes()].concat()
}

pub(crate) fn extension_key(name: &str) -> Vec<u8> {
    [&[KeyKind::Extension as u8], name.as_bytes()].concat()
}

pub(crate) fn schema_key(name: &str) -> Vec<u8> {
    [&[KeyKind::SchemaName as u8], name.as_bytes()].concat()
}

pub(crate) fn oid_key(kind: KeyKind, oid: Oid) -> Vec<u8> {
    [&[kind as u8][..], &oid.0.to_be_bytes()].concat()
}

/// No name holds a zero byte, so this key is a prefix of no other name's.
pub(crate) fn name_key(kind: KeyKind, schema: Oid, name: &str) -> Vec<u8> {
    [&oid_key(kind, schema), name.as_bytes(), &[0]].concat()
}

pub(crate) fn dependent_key(object: Oid, dependent: Oid) -> Vec<u8> {
    [&oid_key(KeyKind::Dependent, object)[..], &dependent.0.to_be_bytes()].concat()
}

pub(crate) fn partition_key(parent: Oid, partition: Oid) -> Vec<u8> {
    [&oid_key(KeyKind::Partition, parent)[..], &partition.0.to_be_bytes()].concat()
}

pub(crate) fn function_key(schema: Oid, name: &str, parameters: &[Oid]) -> Vec<u8> {
    let mut key = name_key(KeyKind::Function, schema, name);
    key.extend(parameters.iter().flat_map(|oid| oid.0.to_be_bytes()));
    key
}

pub(crate) fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    writing_types(|| serde_json::to_vec(value)).map_err(|error| Error::internal(error.to_string()))
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes)
        .map_err(|error| err!(DATA_CORRUPTED, "a catalog entry cannot be decoded: {error}"))
}

/// One catalog space as one view sees it.
pub struct CatalogReader {
    view: View,
    space: SpaceId,
}

impl CatalogReader {
    pub fn of_cluster(view: &View) -> CatalogReader {
        CatalogReader { view: view.untracked(), space: SpaceId::ROOT }
    }

    pub fn of(database: &Database, view: &View) -> CatalogReader {
        CatalogReader { view: view.untracked(), space: database.catalog }
    }

    pub fn database(&self, name: &str) -> Result<Option<Database>> {
        self.get(&database_key(name))
    }

    pub fn databases(&self) -> Result<Vec<Database>> {
        self.all(&[KeyKind::Database as u8])
    }

    /// Returns all the roles, as seen from one database or from none.
    pub fn roles(&self, database: Option<Oid>) -> Result<Roles> {
        let databases = self.databases()?;
        let found = databases.iter().find(|known| Some(known.oid) == database);
        Ok(Roles::new(
            self.all(&[KeyKind::Role as u8])?,
            found.map(|database| database.access.owner),
        ))
    }

    pub fn default_accesses(&self) -> Result<Vec<DefaultAccess>> {
        self.all(&[KeyKind::DefaultAccess as u8])
    }

    pub fn last_access(&self, dropped: Oid) -> Result<Option<Access>> {
        self.get(&oid_key(KeyKind::LastAccess, dropped))
    }

    pub fn schema_oid(&self, name: &str) -> Result<Option<Oid>> {
        self.get(&schema_key(name))
    }

    pub fn schema(&self, oid: Oid) -> Result<Option<Schema>> {
        self.get(&oid_key(KeyKind::Schema, oid))
    }

    /// Lists the schemas, apart from the built-in ones.
    pub fn schemas(&self) -> Result<Vec<Schema>> {
        self.all(&[KeyKind::Schema as u8])
    }

    pub fn named(&self, schema: Oid, name: &str) -> Result<Option<NameEntry>> {
        self.get(&name_key(KeyKind::RelationName, schema, name))
    }

    pub fn table(&self, oid: Oid) -> Result<Option<Relation>> {
        self.get(&oid_key(KeyKind::Table, oid))
    }

    /// Lists the relations of a schema whose names pass a test, without decoding the others.
    pub fn relations_named(
        &self,
        schema: Oid,
        test: impl Fn(&str) -> bool,
    ) -> Result<Vec<Relation>> {
        let found = self.names(schema, "", |name| Ok(test(name)))?;
        found.into_iter().filter_map(|named| self.table(named.oid).transpose()).collect()
    }

    /// Lists what the names in a schema stand for that have this start and pass a test.
    pub fn names(
        &self,
        schema: Oid,
        start: &str,
        test: impl Fn(&str) -> Result<bool>,
    ) -> Result<Vec<NameEntry>> {
        let of_schema = oid_key(KeyKind::RelationName, schema);
        let prefix = [&of_schema, start.as_bytes()].concat();
        let range = (Bound::Included(prefix.clone()), prefix_end(&prefix));
        let mut scan = self.view.scan(self.space, range, Direction::Forward);
        let mut found = Vec::new();
        while let Some(entry) = scan.advance().sql()? {
            if str::from_utf8(&entry.key[of_schema.len()..entry.key.len() - 1])
                .map_or(Ok(false), &test)?
            {
                found.push(decode(entry.value)?);
            }
        }
        Ok(found)
    }

    /// Lists the tables, views and sequences.
    pub fn relations(&self) -> Result<Vec<Relation>> {
        self.all(&[KeyKind::Table as u8])
    }

    /// Lists the tables that have rows of their own.
    pub fn tables(&self) -> Result<Vec<Relation>> {
        Ok(self.relations()?.into_iter().filter(Relation::has_rows).collect())
    }

    /// Lists the other relations that depend on a relation, a function or a schema.
    pub fn dependents(&self, object: Oid) -> Result<Vec<Relation>> {
        self.dependent_oids(object)?
            .into_iter()
            .filter_map(|oid| self.table(oid).transpose())
            .collect()
    }

    pub fn dependent_oids(&self, object: Oid) -> Result<Vec<Oid>> {
        self.all(&oid_key(KeyKind::Dependent, object))
    }

    pub fn partition_bounds(&self, parent: Oid) -> Result<Vec<(Oid, PartitionBound)>> {
        self.all(&oid_key(KeyKind::Partition, parent))
    }

    pub fn statistics(&self, table: Oid) -> Result<Option<Statistics>> {
        self.get(&oid_key(KeyKind::Statistics, table))
    }

    pub fn overloads(&self, schema: Oid, name: &str) -> Result<Vec<Function>> {
        self.all(&name_key(KeyKind::Function, schema, name))
    }

    pub fn functions(&self) -> Result<Vec<Function>> {
        self.all(&[KeyKind::Function as u8])
    }

    pub fn collation(&self, schema: Oid, name: &str) -> Result<Option<CollationDefinition>> {
        self.get(&name_key(KeyKind::Collation, schema, name))
    }

    /// Lists the collations that users have defined.
    pub fn collations(&self) -> Result<Vec<CollationDefinition>> {
        self.all(&[KeyKind::Collation as u8])
    }

    pub fn statistics_object(&self, schema: Oid, name: &str) -> Result<Option<StatisticsObject>> {
        self.get(&name_key(KeyKind::StatisticsObject, schema, name))
    }

    pub fn statistics_objects(&self) -> Result<Vec<StatisticsObject>> {
        self.all(&[KeyKind::StatisticsObject as u8])
    }

    pub fn casts(&self) -> Result<Vec<UserCast>> {
        self.all(&[KeyKind::Cast as u8])
    }

    pub fn extension(&self, name: &str) -> Result<Option<Extension>> {
        self.get(&extension_key(name))
    }

    pub fn extensions(&self) -> Result<Vec<Extension>> {
        self.all(&[KeyKind::Extension as u8])
    }

    fn get<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        self.bytes(key)?.map(|bytes| self.decode(&bytes)).transpose()
    }

    fn bytes(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.view.get(self.space, key, |entry| entry.value.to_vec()).sql()
    }

    fn all<T: DeserializeOwned>(&self, prefix: &[u8]) -> Result<Vec<T>> {
        let range = (Bound::Included(prefix.to_vec()), prefix_end(prefix));
        let mut scan = self.view.scan(self.space, range, Direction::Forward);
        let mut all = Vec::new();
        while let Some(entry) = scan.advance().sql()? {
            all.push(self.decode(entry.value)?);
        }
        Ok(all)
    }
}

/// Returns the upper bound of the keys that start with `prefix`.
pub fn prefix_end(prefix: &[u8]) -> Bound<Vec<u8>> {
    match prefix.iter().rposition(|&byte| byte != u8::MAX) {
        Some(last) => Bound::Excluded([&prefix[..last], &[prefix[last] + 1]].concat()),
        None => Bound::Unbounded,
    }
}
