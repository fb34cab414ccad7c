//! What messages call an object.

use tarn_types::{Error, Result, quote_identifier};

use super::Catalog;
use crate::definition::{Constraint, Dependency, Extension, Function, UserCast};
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
                Dependency::Function(_) => {
                    let signature = |function: Function| {
                        Ok::<_, Error>(format!(
                            "{}{}",
                            function.name,
                            self.parameter_list(&function)?
                        ))
                    };
                    let function = self.function(oid)?;
                    let noun = if function.as_ref().is_some_and(Function::is_operator) {
                        "operator"
                    } else {
                        "function"
                    };
                    (noun, function.map(signature).transpose()?)
                }
                Dependency::Type(_) => ("type", self.type_name(oid)?),
                Dependency::Constraint(_, check) => (
                    "constraint",
                    self.domain(oid)?.constraint(check).map(|check| check.name.clone()),
                ),
                Dependency::Statistics(_) => {
                    ("statistics object", self.statistics_object(oid)?.map(|object| object.name))
                }
                Dependency::Cast(_) => {
                    let name = |cast: UserCast| self.cast_name(cast.source, cast.target);
                    ("cast", self.cast_with(oid)?.map(name).transpose()?)
                }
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
            Dependency::Column(_, position) | Dependency::Field(_, position) => column(position),
            Dependency::Type(_) => format!("type {}", name(oid)?),
            Dependency::Table(_) if table.is_composite() => format!("type {}", name(oid)?),
            Dependency::Default(_, position) => format!("default value for {}", column(position)),
            Dependency::Constraint(_, oid) => constraint(table.constraint(oid)).unwrap_or_default(),
            Dependency::Trigger(_, oid) => {
                format!("trigger {} on {whole}", table.trigger(oid).map_or("", |found| &found.name))
            }
            Dependency::Index(_, oid) => {
                constraint(table.constraint_of(oid)).unwrap_or(format!("index {}", name(oid)?))
            }
            Dependency::Policy(_, oid) => {
                format!("policy {} on {whole}", table.policy(oid).map_or("", |policy| &policy.name))
            }
            _ => whole,
        })
    }
}
