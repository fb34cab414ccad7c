//! LIKE in CREATE TABLE: copying the columns of a model, and what belongs to them.

use std::sync::Arc;

use tarn_mvcc::LockMode;
use tarn_types::{Error, Result};

use super::{Definer, Identity, Like, SequenceOptions};
use crate::access::{Need, Privileges};
use crate::catalog::{
    Constraint, Dependency, Generation, IndexKey, Layout, Relation, Rule, Source, Table,
};
use crate::sequence::definition;

/// Where the columns of a model are in its copy.
struct Mapping<'a> {
    model: &'a Table,
    copy: crate::catalog::Oid,
    start: usize,
}

impl Definer<'_> {
    pub(super) fn open_model(self, like: &Like) -> Result<Arc<Table>> {
        match self.open_relation(
            &like.table,
            LockMode::AccessShare,
            Need::AnyOf(Privileges::SELECT),
        )? {
            Relation::Table(model) | Relation::View(model) => Ok(model),
            Relation::System(_) => Err(Error::unsupported("LIKE of a system catalog")),
            other => Err(other
                .wrong_kind(format!("relation \"{}\" is invalid in LIKE clause", other.name()))),
        }
    }

    /// Copies all but the columns' names and types, which are in `table` from `start` on.
    pub(super) fn copy_parts(
        self,
        table: &mut Table,
        start: usize,
        model: &Table,
        like: &Like,
    ) -> Result<()> {
        let mapping = Mapping { model, copy: table.oid, start };
        let comment = |comment: &Option<String>| comment.clone().filter(|_| like.comments);
        for constraint in &model.constraints {
            let rule = match &constraint.rule {
                Rule::NotNull(position) => Rule::NotNull(mapping.position(*position)),
                Rule::Check(source) if like.checks => Rule::Check(mapping.source(source)),
                _ => continue,
            };
            let (oid, comment) = (self.catalog.new_oid()?, comment(&constraint.comment));
            table.push_constraint(Constraint { oid, rule, comment, ..constraint.clone() })?;
        }
        for (position, original) in model.live_columns() {
            let position = mapping.position(position);
            let column = &mut table.columns[position];
            column.comment = comment(&original.comment);
            if if original.is_generated() { like.generated } else { like.defaults } {
                column.default = original.default.as_ref().map(|it| mapping.source(it));
                column.default_oid = self.catalog.new_oid()?;
                column.generation = original.generation.filter(|_| original.is_generated());
            }
            if let Some(Generation::Identity { sequence, always }) =
                original.generation.filter(|_| like.identity)
            {
                let sequence = self.catalog.table_for_update(sequence)?;
                let options = SequenceOptions::like(definition(&sequence)?);
                self.add_identity(table, position, &Identity { always, options })?;
            }
        }
        for original in model.indexes.iter().filter(|_| like.indexes) {
            let mut index = original.clone();
            for column in &mut index.columns {
                column.key = match &column.key {
                    IndexKey::Column(position) => IndexKey::Column(mapping.position(*position)),
                    IndexKey::Expression(source) => IndexKey::Expression(mapping.source(source)),
                };
            }
            index.included.iter_mut().for_each(|it| *it = mapping.position(*it));
            index.predicate = index.predicate.map(|it| mapping.source(&it));
            index.comment = comment(&index.comment);
            let timing = model.constraint_of(index.oid).map(|it| it.timing).unwrap_or_default();
            self.install_index(table, index, None, timing)?;
        }
        Ok(())
    }
}

impl Mapping<'_> {
    fn position(&self, original: usize) -> usize {
        self.start + self.model.live_columns().take_while(|(at, _)| *at < original).count()
    }

    fn source(&self, original: &Source) -> Source {
        let mut source = original.clone();
        for Layout { relation, columns, .. } in &mut Arc::make_mut(&mut source.meanings).layouts {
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
