//! COMMENT ON. A comment is part of the definition of its object.

use tarn_bind::Commented;
use tarn_catalog::CollationDefinition;
use tarn_catalog::StatisticsObject;
use tarn_catalog::{RelationRef, Requirement, Schema, no_schema};
use tarn_mvcc::LockMode;
use tarn_types::Result;

use super::DdlExecutor;
use crate::cluster::no_database;

const LOCK: LockMode = LockMode::ShareUpdateExclusive;

impl DdlExecutor<'_> {
    pub(super) fn comment(self, object: &Commented, comment: Option<String>) -> Result<()> {
        match object {
            Commented::Relation(kind, name) => {
                let relation = self.open_relation(name, LOCK, Requirement::Ownership)?;
                self.edit_table(relation.require(*kind)?.oid, |table| {
                    match table.index_position(relation.oid()) {
                        Some(position) => table.indexes[position].comment = comment,
                        None => table.comment = comment,
                    }
                    Ok(())
                })
            }
            Commented::Column(table, name) => {
                let relation = self.open_relation(table, LOCK, Requirement::Ownership)?;
                if let RelationRef::Index(..) | RelationRef::Sequence(_) = relation {
                    return Err(relation
                        .wrong_kind(format!("cannot set comment on relation \"{}\"", table.name)));
                }
                self.edit_table(relation.changeable()?.oid, |table| {
                    table.column(name).map(|position| table.columns[position].comment = comment)
                })
            }
            Commented::Constraint(table, name) => self.edit_table(
                self.open_relation(table, LOCK, Requirement::Ownership)?.into_table()?.oid,
                |table| {
                    let missing = table.lacks_constraint(name);
                    let constraint =
                        table.constraints.iter_mut().find(|constraint| constraint.name == *name);
                    constraint.map(|constraint| constraint.comment = comment).ok_or(missing)
                },
            ),
            Commented::Function(target) => {
                let mut function = self.open_function(target)?;
                function.comment = comment;
                self.catalog.put_function(&function)
            }
            Commented::Schema(name) => {
                let schema = self.open_schema(name, LOCK)?.ok_or_else(|| no_schema(name))?;
                self.catalog.put_schema(&Schema { comment, ..schema })
            }
            Commented::Collation(name) => self
                .catalog
                .put_collation(&CollationDefinition { comment, ..self.open_collation(name)? }),
            Commented::Extension(name) => self.comment_on_extension(name, comment),
            Commented::Type(name) => self.comment_on_type(name, comment),
            Commented::DomainConstraint(domain, name) => {
                self.comment_on_domain_constraint(domain, name, comment)
            }
            Commented::Statistics(name) => self.catalog.put_statistics_object(&StatisticsObject {
                comment,
                ..self.open_statistics(name)?
            }),
            Commented::Role(name) => self.comment_on_role(name, comment),
            Commented::Database(name) => {
                let mut database =
                    self.open_database(name, LOCK)?.ok_or_else(|| no_database(name))?;
                database.comment = comment;
                self.catalog.put_database(&database)
            }
        }
    }
}
