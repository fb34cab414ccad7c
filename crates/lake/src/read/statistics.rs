//! What the planner is told of a lake table. The statistics are gathered as files are written, so
//! there is nothing for ANALYZE to do.

use super::inline;
use tarn_batch::SqlType;
use tarn_catalog::{Origin, Relation, Statistics};
use tarn_sql::lake::Host;
use tarn_types::{Numeric, Result, Value, row};

use crate::catalog::definition::{self, sql_type};
use crate::catalog::pending::PendingChanges;
use crate::catalog::records::{ColumnId, TableStats};
use crate::catalog::store::Catalog;
use crate::parquet::bounds::Bounds;

const QUANTILES: i128 = 100;

pub fn estimate(host: &Host, table: &Relation) -> Result<Statistics> {
    let mut stats = TableStats::read(&Catalog::of(host), table.oid)?;
    match definition::spec(table)?.origin {
        Origin::Current => {
            let pending = PendingChanges::read(&host.view.untracked(), table)?;
            pending.added.iter().try_for_each(|added| stats.include(table, added))?;
        }
        Origin::Snapshot(_) => stats.columns.clear(),
        Origin::Outside { rows, .. } => stats.rows = rows,
    }
    stats.rows += inline::size(&host.untracked(), table)?.0;
    let mut statistics =
        Statistics { rows: (stats.rows - stats.deleted_rows) as f64, ..Statistics::default() };
    for (position, attribute) in table.columns.iter().enumerate() {
        let (column, sketch) = stats.columns.remove(&ColumnId::at(position)).unwrap_or_default();
        let mut quantiles = Vec::new();
        row::encode(
            &evenly_spaced(column.bounds(attribute.ty), sql_type(attribute)),
            &mut quantiles,
        );
        statistics.quantiles.push(quantiles);
        statistics.distinct.push(sketch.count().min(statistics.rows).round());
        statistics.nulls.push(column.nulls as f64 / (column.nulls + column.values).max(1) as f64);
    }
    Ok(statistics)
}

/// Returns evenly spaced values, which stand in for the quantiles of numbers and times. Only their
/// bounds are known.
fn evenly_spaced(Bounds { min, max, .. }: Bounds, sql: SqlType) -> Vec<Value> {
    let between = |min: i128, max: i128| {
        (0..=QUANTILES).map(move |step| min + (max - min) * step / QUANTILES)
    };
    match (min, max, sql.as_decimal()) {
        (Value::Int(min), Value::Int(max), _) => {
            between(min.into(), max.into()).map(|n| Value::Int(n as i64)).collect()
        }
        (Value::Float(min), Value::Float(max), _) if (max - min).is_finite() => (0..=QUANTILES)
            .map(|step| (min + (max - min) / QUANTILES as f64 * step as f64).into())
            .collect(),
        (Value::Numeric(min), Value::Numeric(max), Some((..=30, scale))) => {
            let steps =
                min.unscaled(scale).zip(max.unscaled(scale)).map(|(min, max)| between(min, max));
            steps.into_iter().flatten().map(|n| Numeric::scaled(n, scale).into()).collect()
        }
        _ => Vec::new(),
    }
}
