//! Finding collations, and naming them.

use crate::cache::VariantKey;
use std::sync::Arc;

use tarn_types::{Error, Locale, Result, err, quote_identifier};

use super::Catalog;
use crate::definition::{Collation, CollationDefinition, Function};
use crate::name::Name;
use crate::oid::Oid;

impl Catalog<'_> {
    pub fn find_collation(self, name: &Name) -> Result<Option<CollationDefinition>> {
        for schema in self.schemas_for(name)? {
            let found = match schema {
                Oid::PG_CATALOG => CollationDefinition::built_in_named(&name.name).cloned(),
                _ => self.newest().collation(schema, &name.name)?,
            };
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    pub fn collation_with(self, oid: Oid) -> Result<Option<CollationDefinition>> {
        if oid.is_built_in() {
            return Ok(CollationDefinition::built_in_with(oid).cloned());
        }
        Ok(self.newest().collations()?.into_iter().find(|known| known.oid == oid))
    }

    /// Finds a collation that must exist, with its rules.
    pub fn collation(self, name: &Name) -> Result<Collation> {
        let found = self.find_collation(name)?.ok_or_else(|| no_collation(name))?;
        Ok(match found.oid {
            Collation::DEFAULT_OID => self.database().locale.collation(),
            oid => Collation { oid, locale: Locale::new(&found.spec)? },
        })
    }

    /// Returns a collation's name, with its schema unless the search path finds it.
    pub fn collation_name(self, oid: Oid) -> Result<Option<String>> {
        let Some(collation) = self.collation_with(oid)? else { return Ok(None) };
        let found = self.find_collation(&Name { schema: None, name: collation.name.clone() })?;
        let name = quote_identifier(&collation.name);
        Ok(Some(match self.schema_name(collation.schema)? {
            Some(schema) if found.is_none_or(|other| other.oid != oid) => {
                format!("{}.{name}", quote_identifier(&schema))
            }
            _ => name.into_owned(),
        }))
    }

    /// Returns the copy of a function whose parameters have a collation. It has plans of its own.
    pub fn function_under(
        self,
        function: &Function,
        collation: Collation,
    ) -> Result<Arc<Function>> {
        self.function_variant(Function { collation: Some(collation), ..function.clone() })
    }

    /// Returns the session's one copy of a function as some calls see it, so that they share its plans.
    pub fn function_variant(self, variant: Function) -> Result<Arc<Function>> {
        let results = variant.results.iter().map(|(_, ty)| ty);
        let key = VariantKey {
            function: variant.oid,
            collation: variant.collation.map(|collation| collation.oid),
            types: variant.parameter_types.iter().chain(results).copied().collect(),
            domains: variant.domains.iter().map(|(&at, &oid)| (at, oid)).collect(),
        };
        self.cached(|cache| &mut cache.function_variants, key, || Ok(Arc::new(variant)))
    }
}

pub fn no_collation(name: &Name) -> Error {
    err!(UNDEFINED_OBJECT, "collation \"{name}\" for encoding \"UTF8\" does not exist")
}
