//! Binding the key of a partitioned table, and the bounds that a partition's rows must be within.

use tarn_catalog::{ColumnMap, IndexKey, PartitionStrategy, Relation};
use tarn_plan::{BoundCheck, Expr, Slot};
use tarn_types::Result;

use super::{ExprPurpose, row_expr};
use crate::env::BinderEnv;

/// Returns the key as it compares. A column's slot number is its position in the table.
pub(crate) fn bind_partition_key(env: &dyn BinderEnv, table: &Relation) -> Result<Vec<Expr>> {
    let Some(key) = &table.partition_key else { return Ok(Vec::new()) };
    let columns = key.columns.iter().map(|column| {
        let value = match &column.key {
            &IndexKey::Column(at) => Expr::column(Slot(at), &table.columns[at]),
            IndexKey::Expression(source) => {
                row_expr(env, table, source, ExprPurpose::PartitionKey)?
            }
        };
        Ok(match column.sort_locale() {
            Some(locale) if key.strategy != PartitionStrategy::Hash => value.sort_key(locale),
            _ => value,
        })
    });
    columns.collect()
}

/// Returns a test of a partition's row for each of its ancestors.
pub fn bind_bounds(env: &dyn BinderEnv, table: &Relation) -> Result<Vec<BoundCheck>> {
    let mut checks = Vec::new();
    let mut partition = table.oid;
    for ancestor in env.catalog().ancestors(table)? {
        let columns = ColumnMap::new(&ancestor, table)?;
        let table_exprs = env.table_exprs(&ancestor)?;
        let key =
            table_exprs.partition_key.iter().map(|expr| expr.moved(&|at| columns.position(at)));
        checks.push(BoundCheck {
            key: key.collect(),
            partitions: env.catalog().partitions(&ancestor)?,
            partition,
        });
        partition = ancestor.oid;
    }
    Ok(checks)
}
