//! What messages call an object.

use tarn_types::{Error, Result, quote_identifier};

use super::Catalog;
use crate::definition::{Constraint, Dependency, Extension};
use crate::oid::Oid;

impl Catalog<'_> {
    pub fn extension_with(self, oid: Oid) -> Result<Option<Extension>> {
        Ok(self.newest().extensions()?.into_iter().find(|known| known.oid == oid))
    }

    pub fn describe(self, object: Dependency) -> Result<String> {
        let oid = object.owner();
        let name = |oid| Ok::<_, Error>(self.relation_name(oid)?.unwrap_or_default());
        let Some(table) = self.table(oid)? else {
            let (noun, name) = match object {
                Dependency::Function(_) => match self.function(oid)? {
                    Some(function) if function.is_operator() => {
                        ("operator", Some(function.signature()))
                    }
                    function => ("function", function.map(|function| function.signature())),
                },
                Dependency::Collation(_) => ("collation", self.collation_name(oid)?),
                Dependency::Extension(_) => {
                    ("extension", self.extension_with(oid)?.map(|extension| extension.name))
                }
                _ => ("schema", self.schema_name(oid)?.as_deref().map(str::to_owned)),
            };
            return Ok(format!("{noun} {}", name.unwrap_or_default()));
        };
        let whole = format!("{} {}", table.kind().noun(), name(oid)?);
        let column = |at: usize| format!("column {} of {whole}", table.columns[at].name);
        let constraint = |found: Option<&Constraint>| {
            found.map(|constraint| {
                format!("constraint {} on {whole}", quote_identifier(&constraint.name))
            })
        };
        Ok(match object {
            Dependency::Column(_, position) => column(position),
            Dependency::Default(_, position) => format!("default value for {}", column(position)),
            Dependency::Constraint(_, oid) => constraint(table.constraint(oid)).unwrap_or_default(),
            Dependency::Index(_, oid) => {
                constraint(table.constraint_of(oid)).unwrap_or(format!("index {}", name(oid)?))
            }
            _ => whole,
        })
    }
}
