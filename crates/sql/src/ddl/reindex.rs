//! REINDEX.

use std::sync::Arc;

use tarn_bind::Reindexed;
use tarn_catalog::{IntoSql, Oid, Privileges, Relation, RelationKind, Requirement};
use tarn_mvcc::{Disposal, LockMode};
use tarn_types::Result;

use super::DdlExecutor;

impl DdlExecutor<'_> {
    pub(super) fn reindex(self, target: &Reindexed, concurrently: bool) -> Result<()> {
        let mode =
            if concurrently { LockMode::ShareUpdateExclusive } else { LockMode::AccessExclusive };
        let mut only = None;
        let tables = match target {
            Reindexed::Relation(kind, name) => {
                let relation =
                    self.open_relation(name, mode, Requirement::AnyOf(Privileges::MAINTAIN))?;
                only = (*kind == RelationKind::Index).then(|| vec![relation.oid()]);
                let kind = if relation.kind() == RelationKind::MaterializedView && only.is_none() {
                    relation.kind()
                } else {
                    *kind
                };
                let tree = self.lock_tree(relation.require(kind)?, mode)?;
                if let Some(oids) = &mut only {
                    for index in tree.iter().flat_map(|table| &table.indexes) {
                        if index.inherited_from.is_some_and(|original| oids.contains(&original)) {
                            oids.push(index.oid);
                        }
                    }
                }
                tree
            }
            Reindexed::Schema(name) => {
                let schema = self.catalog.schema(name)?;
                self.context.auth().require_owner(
                    &self.context.auth().access_to_schema(schema)?,
                    "schema",
                    name,
                )?;
                self.indexed_tables(Some(schema), mode)?
            }
            Reindexed::Database | Reindexed::System => {
                let database = self.context.auth().database()?;
                self.context.auth().require_owner(&database.access, "database", &database.name)?;
                match target {
                    // The system tables have no indexes.
                    Reindexed::System => Vec::new(),
                    _ => self.indexed_tables(None, mode)?,
                }
            }
        };
        let mut drafts = Vec::new();
        for table in tables {
            self.require_unused("REINDEX", table.oid, &table.name)?;
            let mut draft = Relation::clone(&table);
            let positions: Vec<_> = (0..table.indexes.len())
                .filter(|&at| {
                    only.as_ref().is_none_or(|oids| oids.contains(&table.indexes[at].oid))
                })
                .collect();
            for &position in &positions {
                draft.indexes[position].space =
                    self.context.transaction.create_space_like(table.space).sql()?;
                draft.indexes[position].renew();
            }
            drafts.push((draft, positions));
        }
        let work: Vec<_> =
            drafts.iter().map(|(draft, positions)| (draft, positions.clone())).collect();
        if concurrently {
            self.build_concurrently(&work, LockMode::AccessExclusive)?;
        }
        for (draft, positions) in work {
            self.edit_table(draft.oid, |table| {
                for position in positions {
                    if !concurrently {
                        self.build(draft, position)?;
                    }
                    let old = std::mem::replace(
                        &mut table.indexes[position],
                        draft.indexes[position].clone(),
                    );
                    self.context
                        .transaction
                        .drop_index_space(old.space, table.space, Disposal::Rebuilt)
                        .sql()?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Locks the tables that have indexes, in one schema or in all.
    fn indexed_tables(self, schema: Option<Oid>, mode: LockMode) -> Result<Vec<Arc<Relation>>> {
        let mut locked = Vec::new();
        for table in self.catalog.newest().tables()? {
            if !table.indexes.is_empty()
                && schema.is_none_or(|oid| oid == table.schema)
                && !self.catalog.is_of_another_session(&table)?
                && self.may_maintain(&table)?
            {
                locked.extend(self.catalog.lock_table(table.oid, mode)?);
            }
        }
        Ok(locked)
    }

    pub(super) fn rebuild(self, table: &mut Relation, position: usize) -> Result<()> {
        let transaction = &self.context.transaction;
        let index = &mut table.indexes[position];
        transaction.drop_index_space(index.space, table.space, Disposal::Rebuilt).sql()?;
        index.space = transaction.create_space_like(table.space).sql()?;
        index.renew();
        self.build(table, position)
    }
}
