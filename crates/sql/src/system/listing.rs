//! Listing the objects that a scan of a system table asks for. A key turns the list into a look-up.

use std::collections::BTreeSet;
use std::sync::Arc;
use tarn_catalog::StatisticsObject;
use tarn_catalog::UserType;

use tarn_catalog::{
    BUILT_IN_SCHEMAS, CatalogReader, Function, IntoSql, Oid, Relation, SystemKey, SystemTable,
};
use tarn_plan::call_builtin;
use tarn_types::{Result, Type, Value};

use crate::exec::{KeyValues, Request};

impl Request<'_> {
    pub(super) fn stored(&self) -> CatalogReader {
        CatalogReader::of(self.context.connection.database(), self.view)
    }

    pub(super) fn schema_name(&self, schema: Oid) -> Result<Value> {
        Ok(self.context.catalog().schema_name(schema)?.as_deref().into())
    }

    pub(super) fn role_name(&self, role: Oid) -> Result<String> {
        Ok(self.context.auth().roles()?.name(role))
    }

    /// Returns the OIDs that a key of this kind is limited to, if it is.
    pub(super) fn oids(&self, kind: SystemKey) -> Result<Option<Vec<Oid>>> {
        match &self.key {
            Some((key, KeyValues::Listed(values))) if *key == kind => {
                values.iter().map(Oid::of).collect::<Result<_>>().map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Returns false if the key rules an object out. It must have no parts with OIDs or names of their own.
    pub(super) fn admits(&self, oid: Oid, name: &str, schema: Oid) -> Result<bool> {
        match &self.key {
            Some((SystemKey::Object, values)) => self.includes(values, oid.into()),
            Some((SystemKey::Name, values)) => self.includes(values, name.into()),
            Some((SystemKey::Schema, values)) => self.includes(values, schema.into()),
            Some((SystemKey::SchemaName, values)) => {
                self.includes(values, self.schema_name(schema)?)
            }
            Some((SystemKey::Referenced, _)) | None => Ok(true),
        }
    }

    fn includes(&self, values: &KeyValues, value: Value) -> Result<bool> {
        match values {
            KeyValues::Listed(values) => Ok(values.binary_search(&value).is_ok()),
            KeyValues::Matching(..) if value.is_null() => Ok(false),
            KeyValues::Matching(operator, pattern) => {
                call_builtin(operator, &[value, pattern.clone()], &[Type::TEXT; 2], self.context)?
                    .as_bool()
            }
        }
    }

    /// Returns whether the catalogs list Tarn's own schemas, which they do once there is a lake.
    pub(super) fn lists_own_objects(&self) -> Result<bool> {
        let mut lake = self.view.untracked().scan_all(self.context.connection.database().lake);
        Ok(lake.advance().sql()?.is_some())
    }

    pub(super) fn built_in_schemas(&self) -> Result<Vec<(&'static str, Oid)>> {
        let lists_own = self.lists_own_objects()?;
        Ok(BUILT_IN_SCHEMAS
            .into_iter()
            .filter(|(_, oid)| lists_own || !oid.is_own_schema())
            .collect())
    }

    /// Lists those of some built-in objects that are shown and asked for. `identity` gives the OID, the name and the schema.
    pub(super) fn built_in<T: 'static>(
        &self,
        all: impl Iterator<Item = &'static T>,
        identity: fn(&T) -> (Oid, &str, Oid),
    ) -> Result<Vec<&'static T>> {
        if self
            .oids(SystemKey::Object)?
            .is_some_and(|oids| !oids.iter().any(|oid| oid.is_built_in()))
        {
            return Ok(Vec::new());
        }
        let lists_own = self.lists_own_objects()?;
        let mut listed = Vec::new();
        for object in all {
            let (oid, name, schema) = identity(object);
            if self.admits(oid, name, schema)? && (lists_own || !schema.is_own_schema()) {
                listed.push(object);
            }
        }
        Ok(listed)
    }

    pub(super) fn system_tables(&self) -> Result<Vec<&'static SystemTable>> {
        let fixed = self.built_in(super::all(), |table| (table.oid, table.name, table.schema))?;
        Ok([fixed, super::inlined::listed(self)?].concat())
    }

    /// Returns whether the session's caches of the newest definitions hold for the scan's snapshot.
    fn is_current(&self) -> bool {
        self.context.catalog().version().commit <= self.view.snapshot().commit()
    }

    pub(super) fn relation(&self, oid: Oid) -> Result<Option<Arc<Relation>>> {
        if self.is_current() {
            self.context.catalog().table(oid)
        } else {
            Ok(self.stored().table(oid)?.map(Arc::new))
        }
    }

    /// Lists the users' tables, views and sequences that have, or have a part that has, a wanted key.
    pub(super) fn relations(&self) -> Result<Vec<Arc<Relation>>> {
        let Some(oids) = self.candidates()? else {
            return Ok(self.stored().relations()?.into_iter().map(Arc::new).collect());
        };
        let found: Vec<_> = oids
            .into_iter()
            .filter_map(|oid| self.relation(oid).transpose())
            .collect::<Result<_>>()?;
        if self.is_current() {
            found.iter().for_each(|table| self.context.catalog().note_parts(table));
        }
        Ok(found)
    }

    pub(super) fn tables(&self) -> Result<Vec<Arc<Relation>>> {
        let mut all = self.relations()?;
        all.retain(|table| table.has_rows());
        Ok(all)
    }

    /// Returns the OIDs of the relations that the key leaves, or `None` if all must be read.
    fn candidates(&self) -> Result<Option<BTreeSet<Oid>>> {
        let Some((kind, values)) = &self.key else { return Ok(None) };
        let stored = self.stored();
        let mut found = BTreeSet::new();
        if let SystemKey::Object | SystemKey::Referenced = kind {
            for oid in self.oids(*kind)?.into_iter().flatten() {
                // Zero stands for no object, and so may be the key of any row.
                if oid == Oid(0) && *kind == SystemKey::Referenced {
                    return Ok(None);
                }
                if oid.is_built_in() && *kind == SystemKey::Object {
                    continue;
                }
                let owner = match self.relation(oid)? {
                    Some(_) => oid,
                    None if self.relation(oid.toast_twin())?.is_some() => oid.toast_twin(),
                    None if !self.is_current() => return Ok(None),
                    None => self.context.catalog().owner_of(oid)?.map_or(oid, |table| table.oid),
                };
                found.insert(owner);
                if *kind == SystemKey::Referenced {
                    found.extend(stored.dependent_oids(owner)?);
                }
            }
            return Ok(Some(found));
        }
        for schema in stored.schemas()? {
            match (kind, values) {
                (SystemKey::Name, KeyValues::Listed(names)) => {
                    for name in names {
                        found.extend(
                            stored.named(schema.oid, name.as_str()?)?.map(|entry| entry.table),
                        );
                    }
                }
                (SystemKey::Name, KeyValues::Matching(operator, pattern)) => {
                    let start = if operator.locale.is_deterministic() {
                        literal_start(operator.name, pattern.as_str()?)
                    } else {
                        ""
                    };
                    let named = stored
                        .names(schema.oid, start, |name| self.includes(values, name.into()))?;
                    found.extend(named.iter().map(|entry| entry.table));
                }
                _ if self.admits(schema.oid, &schema.name, schema.oid)? => {
                    found.extend(stored.dependent_oids(schema.oid)?)
                }
                _ => {}
            }
        }
        Ok(Some(found))
    }

    /// Returns whether the key names only relations, so that other kinds of object need not be read.
    fn wants_only_relations(&self) -> Result<bool> {
        let Some(oids) = self.oids(SystemKey::Object)? else { return Ok(false) };
        oids.into_iter().try_fold(true, |all, oid| Ok(all && self.relation(oid)?.is_some()))
    }

    /// Lists the enums and domains that may have, or have a part that has, a wanted key.
    pub(super) fn user_types(&self) -> Result<Vec<UserType>> {
        if self.wants_only_relations()? { Ok(Vec::new()) } else { self.stored().user_types() }
    }

    pub(super) fn statistics_objects(&self) -> Result<Vec<StatisticsObject>> {
        if self.wants_only_relations()? {
            Ok(Vec::new())
        } else {
            self.stored().statistics_objects()
        }
    }

    /// Lists the users' functions that have a wanted key.
    pub(super) fn functions(&self) -> Result<Vec<Function>> {
        let mut found = Vec::new();
        if let Some(oids) = self.oids(SystemKey::Object)?.filter(|_| self.is_current()) {
            for oid in oids {
                found.extend(self.context.catalog().function(oid)?);
            }
            return Ok(found);
        }
        for function in self.stored().functions()? {
            if self.admits(function.oid, &function.name, function.schema)? {
                found.push(function);
            }
        }
        Ok(found)
    }
}

/// Returns a start that all the matches of a pattern have.
fn literal_start<'p>(operator: &str, pattern: &'p str) -> &'p str {
    let plain = |text: &'p str, special: fn(char) -> bool| {
        text.split_at(text.find(special).unwrap_or(text.len()))
    };
    match (operator, pattern.strip_prefix('^')) {
        ("~~", _) => plain(pattern, |c| "%_\\".contains(c)).0,
        ("~", Some(anchored))
            if !anchored.contains(['|', '?', '{']) && !anchored.contains(")*") =>
        {
            let (start, rest) = plain(anchored.strip_prefix('(').unwrap_or(anchored), |c| {
                !c.is_ascii_alphanumeric() && c != '_'
            });
            if rest.starts_with('*') { &start[..start.len().saturating_sub(1)] } else { start }
        }
        _ => "",
    }
}

#[cfg(test)]
mod tests {
    use super::literal_start;

    #[test]
    fn a_start_is_one_that_every_match_has() {
        for (operator, pattern, start) in [
            ("~", "^(orders)$", "orders"),
            ("~", "^(ord.*)$", "ord"),
            ("~", "^abc*", "ab"),
            ("~", "^(ab)*c", ""),
            ("~", "^(a|b)$", ""),
            ("~", "^ab?", ""),
            ("~", "abc", ""),
            ("~*", "^abc", ""),
            ("~~", "ab_c%", "ab"),
        ] {
            assert_eq!(literal_start(operator, pattern), start, "{pattern}");
        }
    }
}
