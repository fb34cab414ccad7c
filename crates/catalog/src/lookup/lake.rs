//! Finding lake tables by their aliases, and as of old lake snapshots.

use std::sync::Arc;

use tarn_mvcc::{LockMode, View};
use tarn_types::{Result, err};

use super::Catalog;
use crate::access::Privileges;
use crate::definition::{Relation, RelationRef, no_relation};
use crate::env::TableLookup;
use crate::name::Name;
use crate::oid::Oid;

impl Catalog<'_> {
    pub fn aliases(self, table: Oid) -> Result<Vec<Relation>> {
        Ok(self
            .newest()
            .dependents(table)?
            .into_iter()
            .filter(|dependent| dependent.alias_of == Some(table))
            .collect())
    }

    /// Returns, and locks, the table that a relation is an alias of, or else the relation itself.
    pub fn behind_alias(self, relation: RelationRef, mode: LockMode) -> Result<RelationRef> {
        let Some(oid) = relation.definition().and_then(|definition| definition.alias_of) else {
            return Ok(relation);
        };
        let name = Name { schema: None, name: relation.name().to_owned() };
        self.lock_table(oid, mode)?.map(RelationRef::Table).ok_or_else(|| no_relation(&name))
    }

    /// Finds a relation as of a lake snapshot that has left the history window. Of that moment,
    /// only the lake's own catalog is left.
    pub fn find_in_lake(self, view: &View, snapshot: u64, name: &Name) -> Result<RelationRef> {
        let today = self.find(name)?;
        if let Some(system @ RelationRef::System(_)) = today {
            return Ok(system);
        }
        let mut path = Vec::new();
        for entry in self.env.search_path() {
            match self.find_schema(&entry)? {
                Some(schema) if !self.auth().may_in_schema(schema, Privileges::USAGE)? => {}
                _ => path.push(entry),
            }
        }
        let schemas = if name.schema.is_some() { name.schema.as_slice() } else { &path };
        let named = schemas.iter().map(|schema| TableLookup::Named { schema, name: &name.name });
        let aliased =
            today.as_ref().and_then(|found| found.definition()?.alias_of).map(TableLookup::Oid);
        for which in named.chain(aliased) {
            if let Some(table) = self.env.lake_catalog().table_at(view, snapshot, which)? {
                return Ok(RelationRef::Table(Arc::new(table)));
            }
        }
        match today.as_ref().and_then(RelationRef::definition) {
            Some(relation) if !relation.is_lake() && relation.alias_of.is_none() => {
                Err(err!(SNAPSHOT_TOO_OLD, "snapshot too old for relation \"{name}\"").with_detail(format!(
                    "Lake snapshot {snapshot} has left the history window, so only its lake tables can be read."
                )))
            }
            _ => Err(err!(UNDEFINED_TABLE, "relation \"{name}\" did not exist at that point")),
        }
    }
}
