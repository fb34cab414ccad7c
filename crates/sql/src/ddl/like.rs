//! LIKE in CREATE TABLE: copying the columns of a model, and what belongs to them.

use super::constraint::require_inheritable;
use std::sync::Arc;
use tarn_catalog::StatisticsObject;

use tarn_bind::{IdentitySpec, Like, SequenceOptions};
use tarn_catalog::{
    Constraint, ConstraintKind, Dependency, Generation, IndexKey, Oid, Privileges, Relation,
    RelationLayout, RelationRef, Requirement, StoredSql,
};
use tarn_mvcc::LockMode;
use tarn_types::{Error, Result};

use super::DdlExecutor;
use crate::transaction::definition;

/// Where the columns of a model are in its copy.
struct Mapping<'a> {
    model: &'a Relation,
    copy: Oid,
    start: usize,
}

impl DdlExecutor<'_> {
    pub(super) fn open_model(self, like: &Like) -> Result<Arc<Relation>> {
        // Only a composite type has the privilege USAGE and can be a model.
        let requirement = Requirement::AnyOf(Privileges::SELECT | Privileges::USAGE);
        match self.open_relation(&like.table, LockMode::AccessShare, requirement)? {
            RelationRef::Table(model)
            | RelationRef::View(model)
            | RelationRef::Composite(model) => Ok(model),
            RelationRef::System(_) => Err(Error::unsupported("LIKE of a system catalog")),
            other => Err(other
                .wrong_kind(format!("relation \"{}\" is invalid in LIKE clause", other.name()))),
        }
    }

    /// Copies the model's constraints, defaults, comments and indexes. The columns' names and types
    /// are in `table` already, from `start` on.
    pub(super) fn copy_parts(
        self,
        table: &mut Relation,
        start: usize,
        model: &Relation,
        like: &Like,
    ) -> Result<()> {
        let mapping = Mapping { model, copy: table.oid, start };
        let comment = |comment: &Option<String>| comment.clone().filter(|_| like.comments);
        for constraint in &model.constraints {
            let kind = match &constraint.kind {
                ConstraintKind::NotNull(position) => {
                    ConstraintKind::NotNull(mapping.position(*position))
                }
                ConstraintKind::Check(source) if like.checks => {
                    ConstraintKind::Check(mapping.source(source))
                }
                _ => continue,
            };
            require_inheritable(table, constraint.no_inherit)?;
            let oid = self.catalog.new_oid()?;
            let comment = comment(&constraint.comment);
            table.push_constraint(Constraint {
                oid,
                kind,
                comment,
                inherited_from: None,
                ..constraint.clone()
            })?;
        }
        for (position, original) in model.live_columns() {
            let position = mapping.position(position);
            let column = &mut table.columns[position];
            column.comment = comment(&original.comment);
            column.tuning.storage = original.tuning.storage.filter(|_| like.storage);
            column.tuning.compression = original.tuning.compression.filter(|_| like.compression);
            if if original.is_generated() { like.generated } else { like.defaults } {
                column.default = original.default.as_ref().map(|default| mapping.source(default));
                column.default_oid = self.catalog.new_oid()?;
                column.generation = original.generation.filter(|_| original.is_generated());
            }
            if let Some(Generation::Identity { sequence, always }) =
                original.generation.filter(|_| like.identity)
            {
                let sequence = self.catalog.table_for_update(sequence)?;
                let options = SequenceOptions::like(definition(&sequence)?);
                self.add_identity(table, position, &IdentitySpec { always, options })?;
            }
        }
        let statistics =
            if like.statistics { self.catalog.newest().statistics_objects()? } else { Vec::new() };
        for original in statistics.into_iter().filter(|object| object.table == model.oid) {
            let copy = StatisticsObject {
                schema: table.schema,
                name: String::new(),
                table: table.oid,
                columns: original
                    .columns
                    .iter()
                    .map(|&position| mapping.position(position))
                    .collect(),
                expressions: original
                    .expressions
                    .iter()
                    .map(|source| mapping.source(source))
                    .collect(),
                target: None,
                comment: comment(&original.comment),
                ..original
            };
            self.add_statistics(table, copy, false)?;
        }
        for original in model.indexes.iter().filter(|_| like.indexes) {
            let mut index = original.clone();
            for column in &mut index.columns {
                column.key = match &column.key {
                    IndexKey::Column(position) => IndexKey::Column(mapping.position(*position)),
                    IndexKey::Expression(source) => IndexKey::Expression(mapping.source(source)),
                };
            }
            index.included.iter_mut().for_each(|position| *position = mapping.position(*position));
            index.predicate = index.predicate.map(|predicate| mapping.source(&predicate));
            index.comment = comment(&index.comment);
            let timing = model
                .constraint_of(index.oid)
                .map(|constraint| constraint.timing)
                .unwrap_or_default();
            self.install_index(table, index, None, timing)?;
        }
        Ok(())
    }
}

impl Mapping<'_> {
    fn position(&self, original: usize) -> usize {
        self.start + self.model.live_columns().take_while(|(at, _)| *at < original).count()
    }

    fn source(&self, original: &StoredSql) -> StoredSql {
        let mut source = original.clone();
        for RelationLayout { relation, columns, .. } in
            &mut Arc::make_mut(&mut source.resolutions).layouts
        {
            *relation = self.copy;
            columns.iter_mut().for_each(|(at, _)| *at = self.position(*at));
        }
        let moved = original.depends_on.iter().map(|object| match *object {
            Dependency::Column(_, position) => {
                Dependency::Column(self.copy, self.position(position))
            }
            other => other,
        });
        source.depends_on = moved.collect();
        source
    }
}
