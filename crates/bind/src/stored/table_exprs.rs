//! Binding all that writing a row of a table evaluates.

use super::bind_partition_key;
use tarn_catalog::{ColumnMap, Constraint, Oid};
use tarn_catalog::{ConstraintKind, IndexKey, Relation};
use tarn_plan::{Expr, IndexExprs, Slot, TableExprs};
use tarn_types::Result;

use super::row_expr::{ExprPurpose, row_expr, row_program};
use crate::env::BinderEnv;

pub fn bind_table_exprs(env: &dyn BinderEnv, table: &Relation) -> Result<TableExprs> {
    let bind = |source, purpose| row_expr(env, table, source, purpose);
    let mut generated = Vec::new();
    let mut checks = Vec::new();
    let mut indexes = Vec::new();
    for (position, column) in table.live_columns().filter(|(_, column)| column.is_generated()) {
        if let Some(source) = &column.default {
            generated.push((position, bind(source, ExprPurpose::Generation(column))?));
        }
    }
    for constraint in table.constraints.iter().filter(|constraint| constraint.is_enforced()) {
        if let ConstraintKind::Check(source) = &constraint.kind {
            checks.push((constraint.name.clone(), bind(source, ExprPurpose::Check)?));
        }
    }
    checks.sort_by(|a, b| a.0.cmp(&b.0));
    for index in &table.indexes {
        let keys = index.columns.iter().map(|column| match &column.key {
            &IndexKey::Column(at) => Ok(Expr::column(Slot(at), &table.columns[at])),
            IndexKey::Expression(source) => bind(source, ExprPurpose::IndexKey),
        });
        let predicate =
            index.predicate.as_ref().map(|predicate| bind(predicate, ExprPurpose::Predicate));
        let keys = keys.collect::<Result<_>>()?;
        let predicate = predicate.transpose()?;
        indexes.push(IndexExprs { keys, predicate });
    }
    let children = foreign_keys_to(env, table)?;
    let partition_key = bind_partition_key(env, table)?;
    let program = row_program(env, table)?;
    Ok(TableExprs { generated, checks, indexes, children, partition_key, program })
}

/// Returns the foreign keys that refer to a table or to one of its ancestors, with the positions
/// that their columns have in the table. A partitioned table's key stands for its partitions' copies.
fn foreign_keys_to(env: &dyn BinderEnv, table: &Relation) -> Result<Vec<(Oid, Constraint)>> {
    let catalog = env.catalog();
    let ancestors = catalog.ancestors(table)?;
    let mut found = Vec::new();
    for parent in ancestors.iter().map(|ancestor| &**ancestor).chain([table]) {
        let mut children = Vec::new();
        for oid in catalog.newest().dependent_oids(parent.oid)? {
            children.extend(catalog.table(oid)?);
        }
        for child in children.iter().map(|child| &**child).chain([parent]) {
            let keys = child.foreign_keys_to(parent.oid);
            for mut constraint in
                keys.filter(|key| key.is_enforced() && key.inherited_from.is_none()).cloned()
            {
                if let ConstraintKind::ForeignKey(key) = &mut constraint.kind
                    && parent.oid != table.oid
                {
                    key.parent_columns =
                        ColumnMap::new(parent, table)?.positions(&key.parent_columns);
                }
                found.push((child.oid, constraint));
            }
        }
    }
    found.sort_by_key(|(_, constraint)| constraint.oid);
    Ok(found)
}
