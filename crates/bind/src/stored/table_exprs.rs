//! Binding all that writing a row of a table evaluates.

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
    let mut children = Vec::new();
    for child in env.catalog().newest().dependents(table.oid)?.iter().chain([table]) {
        let keys = child.foreign_keys_to(table.oid).filter(|key| key.is_enforced());
        children.extend(keys.map(|constraint| (child.oid, constraint.clone())));
    }
    children.sort_by_key(|(_, constraint)| constraint.oid);
    let program = row_program(env, table)?;
    Ok(TableExprs { generated, checks, indexes, children, program })
}
