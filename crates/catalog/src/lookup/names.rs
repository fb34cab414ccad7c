//! Reading and writing the names of objects as text. As in PostgreSQL, both use the newest catalog,
//! whatever the statement's snapshot.

use crate::definition::Extension;
use std::sync::Arc;

use tarn_types::{Result, bail, quote_identifier};

use super::Catalog;
use crate::definition::{Function, Relation, RelationLayout};
use crate::name::{Name, split_identifiers};
use crate::oid::Oid;

impl Catalog<'_> {
    /// Reads a name that is given as text.
    pub fn parse_name(self, text: &str) -> Result<Name> {
        let parts = split_identifiers(text, '.').unwrap_or_default();
        let (schema_name, name) = match &parts[..] {
            [] => bail!(INVALID_NAME, "invalid name syntax"),
            [name] => (None, name),
            [schema, name] => (Some(schema), name),
            [database, schema, name] if *database == self.database().name => (Some(schema), name),
            [_, _, _] => {
                bail!(
                    FEATURE_NOT_SUPPORTED,
                    "cross-database references are not implemented: \"{}\"",
                    parts.join(".")
                )
            }
            _ => bail!(
                SYNTAX_ERROR,
                "improper relation name (too many dotted names): {}",
                parts.join(".")
            ),
        };
        Ok(Name { schema: schema_name.cloned(), name: name.clone() })
    }

    /// Returns whether a relation can be named without its schema, or `None` if there is no such
    /// relation.
    pub fn is_visible(self, relation: Oid) -> Result<Option<bool>> {
        Ok(self.locate(relation)?.map(|(_, name)| self.is_found_as(relation, &name)))
    }

    fn is_found_as(self, relation: Oid, name: &str) -> bool {
        let found = self.find(&Name { schema: None, name: name.to_owned() });
        matches!(found, Ok(Some(found)) if found.oid() == relation)
    }

    /// Returns the schema and the name of a relation.
    fn locate(self, oid: Oid) -> Result<Option<(Oid, String)>> {
        if let Some(table) = self.built_ins().table(oid) {
            return Ok(Some((table.schema, table.name.to_owned())));
        }
        if let Some(table) = self.table(oid)? {
            return Ok(Some((table.schema, table.name.clone())));
        }
        let index_of = |table: Arc<Relation>| {
            Some((table.schema, table.indexes[table.index_position(oid)?].name.clone()))
        };
        Ok(self.owner_of(oid)?.and_then(index_of))
    }

    /// Returns a relation's name, with its schema unless the search path finds it.
    pub fn relation_name(self, oid: Oid) -> Result<Option<String>> {
        let Some((schema, name)) = self.locate(oid)? else { return Ok(None) };
        let quoted = quote_identifier(&name);
        Ok(Some(match self.schema_name(schema)? {
            Some(schema) if !self.is_found_as(oid, &name) => {
                format!("{}.{quoted}", quote_identifier(&schema))
            }
            _ => quoted.into_owned(),
        }))
    }

    pub fn qualified_name(self, table: &Relation) -> Result<String> {
        let schema = self.schema_name(table.schema)?.unwrap_or_default();
        Ok(format!("{}.{}", quote_identifier(&schema), quote_identifier(&table.name)))
    }

    /// Returns a function's name, with its schema unless the search path finds it.
    pub fn function_name(self, function: &Function) -> Result<String> {
        if function.schema.is_built_in_schema()
            && self.full_search_path()?.contains(&function.schema)
        {
            return Ok(quote_identifier(&function.name).into_owned());
        }
        let found = self.functions(&Name { schema: None, name: function.name.clone() })?;
        let first = found.iter().find(|other| other.parameter_oids() == function.parameter_oids());
        let name = match function.is_operator() {
            true => function.name.as_str().into(),
            false => quote_identifier(&function.name),
        };
        Ok(match self.schema_name(function.schema)? {
            Some(schema) if first.is_none_or(|other| other.oid != function.oid) => {
                let qualified = format!("{}.{name}", quote_identifier(&schema));
                if function.is_operator() { format!("OPERATOR({qualified})") } else { qualified }
            }
            _ => name.into_owned(),
        })
    }

    /// Returns the name of a member of an extension, with its schema unless that is on the search
    /// path.
    pub fn member_name(self, extension: &Extension, name: &str) -> Result<String> {
        Ok(match self.schema_name(extension.schema)? {
            Some(schema) if !self.full_search_path()?.contains(&extension.schema) => {
                format!("{}.{name}", quote_identifier(&schema))
            }
            _ => name.to_owned(),
        })
    }

    /// Returns the types of a function's parameters, in parentheses.
    pub fn parameter_list(self, function: &Function) -> Result<String> {
        let names = function
            .parameter_oids()
            .into_iter()
            .map(|oid| Ok(self.type_name(oid)?.unwrap_or_default()));
        Ok(format!("({})", names.collect::<Result<Vec<_>>>()?.join(",")))
    }

    pub fn layout_of(self, table: &Relation) -> Result<RelationLayout> {
        Ok(RelationLayout {
            relation: table.oid,
            schema: (self.schema_name(table.schema)?.unwrap_or_default().to_string(), table.schema),
            name: table.name.clone(),
            columns: table.live_columns().map(|(at, column)| (at, column.name.clone())).collect(),
        })
    }
}
