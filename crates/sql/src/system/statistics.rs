//! The system table that shows what the planner knows of each column.

use std::sync::Arc;

use tarn_catalog::{ColumnDetails, Privileges, Relation, Statistics};
use tarn_types::Value::Null;
use tarn_types::{Result, Value, row};

use super::{real, texts};
use crate::exec::Request;
use crate::table::access_method;

system_table!(PG_STATS: View pg_stats 12053, for column in columns(request)
    by tablename: Name, schemaname: SchemaName {
    schemaname: NAME = request.schema_name(column.table.schema)?,
    tablename: NAME = column.table.name.as_str(),
    attname: NAME = column.table.columns[column.position].name.as_str(),
    inherited: BOOL = column.table.is_partitioned(),
    null_frac: FLOAT4 = real(column.statistics.nulls[column.position]),
    avg_width: INT4 = column.width(),
    n_distinct: FLOAT4 = real(column.distinct()),
    most_common_vals: ANYARRAY = texts(column.shown(column.common()?, request)?),
    most_common_freqs: FLOAT4_ARRAY = column.details().map(|details| texts(details.frequencies.iter().copied().map(real))),
    histogram_bounds: ANYARRAY = texts(column.shown(column.bounds()?, request)?),
    correlation: FLOAT4 = column.details().and_then(|details| details.correlation).map(real),
    most_common_elems: ANYARRAY = Null,
    most_common_elem_freqs: FLOAT4_ARRAY = Null,
    elem_count_histogram: FLOAT4_ARRAY = Null,
    range_length_histogram: ANYARRAY = Null,
    range_empty_frac: FLOAT4 = Null,
    range_bounds_histogram: ANYARRAY = Null,
});

struct AnalyzedColumn {
    table: Arc<Relation>,
    statistics: Arc<Statistics>,
    position: usize,
}

/// Statistics quote rows, so they are shown only to those who may read the whole column, and only as they are now.
fn columns(request: &Request) -> Result<Vec<AnalyzedColumn>> {
    let context = request.context;
    let mut all = Vec::new();
    for table in request.tables()? {
        if request.view.snapshot().is_past()
            || !context.auth().may_in_column(&table, None, Privileges::SELECT)?
            || context.auth().hides_rows(&table)?
            || context.catalog().is_of_another_session(&table)?
        {
            continue;
        }
        let Some(statistics) =
            access_method(&table).statistics(context, &table)?.filter(|known| known.rows > 0.0)
        else {
            continue;
        };
        let is_known = |&position: &usize| {
            statistics
                .nulls
                .get(position)
                .is_some_and(|&nulls| nulls > 0.0 || statistics.distinct[position] > 0.0)
        };
        for position in table.live_columns().map(|(position, _)| position).filter(is_known) {
            if context.auth().may_in_column(&table, Some(position), Privileges::SELECT)? {
                all.push(AnalyzedColumn {
                    table: table.clone(),
                    statistics: statistics.clone(),
                    position,
                });
            }
        }
    }
    Ok(all)
}

impl AnalyzedColumn {
    fn details(&self) -> Option<&ColumnDetails> {
        self.statistics.details.get(self.position)?.as_ref()
    }

    fn width(&self) -> Option<i32> {
        let size = self.table.columns[self.position].ty.size();
        self.details().map(|details| details.width as i32).or((size > 0).then_some(size.into()))
    }

    /// As in PostgreSQL, a count that seems to grow with the table is shown as a negative fraction.
    fn distinct(&self) -> f64 {
        let count = self.statistics.distinct[self.position];
        if count > self.statistics.rows / 10.0 { -count / self.statistics.rows } else { count }
    }

    fn common(&self) -> Result<Vec<Value>> {
        values(self.details().map_or(&[], |details| &details.common))
    }

    fn bounds(&self) -> Result<Vec<Value>> {
        let common = self.common()?;
        let mut bounds =
            values(self.statistics.quantiles.get(self.position).map_or(&[], |stored| stored))?;
        bounds.retain(|bound| !common.contains(bound));
        bounds.dedup();
        Ok(if bounds.len() > 1 { bounds } else { Vec::new() })
    }

    fn shown(&self, values: Vec<Value>, request: &Request) -> Result<Vec<String>> {
        values
            .iter()
            .map(|value| self.table.columns[self.position].ty.to_text(value, request.context))
            .collect()
    }
}

fn values(stored: &[u8]) -> Result<Vec<Value>> {
    let mut reader = row::Reader::new(stored);
    std::iter::from_fn(|| reader.next().transpose()).collect()
}
