//! Recording the clauses of ALTER that only tune PostgreSQL.

use tarn_bind::ParameterChanges;
use tarn_catalog::no_relation_with_oid;
use tarn_catalog::{Index, Oid, Relation, RelationRef, ReplicaIdentity};
use tarn_types::{Result, bail, err};

use super::DdlExecutor;

impl DdlExecutor<'_> {
    pub(super) fn change_parameters(
        self,
        relation: &RelationRef,
        table: Oid,
        changes: &ParameterChanges,
    ) -> Result<()> {
        self.edit_table(table, |table| {
            match table.index_position(relation.oid()) {
                Some(position) => {
                    tarn_bind::refuse_toast(changes.iter().map(|(name, _)| name))?;
                    let index = &mut table.indexes[position];
                    index.parameters.change(changes);
                    index.method.check_parameters(&index.parameters)?;
                }
                None if table.is_lake() => {
                    bail!(FEATURE_NOT_SUPPORTED, "a lake table has no storage parameters")
                }
                None => table.tuning.parameters.change(changes),
            }
            Ok(())
        })
    }

    pub(super) fn set_replica_identity(
        self,
        table: Oid,
        mut identity: ReplicaIdentity,
        name: &str,
    ) -> Result<()> {
        self.edit_table(table, |table| {
            if let ReplicaIdentity::Index(oid) = &mut identity {
                let index = own_index(table, name)?;
                if !index.is_unique()
                    || index.is_computed()
                    || index.positions().any(|at| !table.columns[at].not_null)
                {
                    let error =
                        err!(WRONG_OBJECT_TYPE, "cannot use index \"{name}\" as replica identity");
                    return Err(error
                        .with_detail("It must be unique, over whole columns that are NOT NULL."));
                }
                *oid = index.oid;
            }
            table.tuning.replica_identity = identity;
            Ok(())
        })
    }

    pub(super) fn set_key_target(
        self,
        table: Oid,
        index: Oid,
        number: usize,
        target: Option<i16>,
    ) -> Result<()> {
        self.edit_table(table, |table| {
            let Index { name, columns, included, .. } = &table.indexes
                [table.index_position(index).ok_or_else(|| no_relation_with_oid(index))?];
            let position = number.wrapping_sub(1);
            if position >= columns.len() + included.len() {
                bail!(
                    UNDEFINED_COLUMN,
                    "column number {number} of relation \"{name}\" does not exist"
                );
            }
            if columns.get(position).is_none_or(|key| key.position().is_some()) {
                bail!(
                    FEATURE_NOT_SUPPORTED,
                    "cannot alter statistics on non-expression column {number} of index \"{name}\""
                );
            }
            let mut targets = std::mem::take(&mut table.tuning.key_targets);
            targets.retain(|&(oid, at, _)| {
                table.index_position(oid).is_some() && (oid, at) != (index, position)
            });
            targets.extend(target.map(|target| (index, position, target)));
            table.tuning.key_targets = targets;
            Ok(())
        })
    }

    pub(super) fn cluster_on(self, table: Oid, index: Option<&str>) -> Result<()> {
        self.edit_table(table, |table| {
            table.tuning.clustered_on =
                index.map(|name| own_index(table, name)).transpose()?.map(|index| index.oid);
            Ok(())
        })
    }
}

fn own_index<'a>(table: &'a Relation, name: &str) -> Result<&'a Index> {
    let found = table.indexes.iter().find(|index| index.name == name);
    found.ok_or_else(|| {
        err!(UNDEFINED_OBJECT, "index \"{name}\" for table \"{}\" does not exist", table.name)
    })
}
