//! Guessing how many rows a plan yields, and how much work that takes.

use tarn_types::{Comparison, Result, Value};

use super::access::LOOKUP_COST;
use super::optimize::Planner;
use super::{IndexAccess, JoinKind, Plan, Probe, Step, TableUse};
use crate::error::IntoSql;
use crate::expr::{Expr, Op};

/// A new table is about to be filled, and its plans may be cached.
const TABLE_ROWS_MIN: f64 = 10.0;
const DISTINCT_DEFAULT: f64 = 200.0;
const RANGE_FRACTION: f64 = 0.25;
const FUNCTION_ROWS: f64 = 100.0;
const LIST_LENGTH_DEFAULT: f64 = 10.0;

#[derive(Clone, Copy)]
pub(super) struct Estimate {
    pub rows: f64,
    /// In rows scanned.
    pub cost: f64,
}

impl Planner<'_> {
    pub fn estimate(&self, plan: &Plan) -> Result<Estimate> {
        let inputs: Vec<_> =
            plan.inputs.iter().map(|it| self.estimate(it)).collect::<Result<_>>()?;
        let input_rows: f64 = inputs.iter().map(|input| input.rows).sum();
        let mut cost = input_rows + inputs.iter().map(|input| input.cost).sum::<f64>();
        let rows = match &plan.step {
            Step::Scan(scan) => {
                let (read, cost_per_row) = match &scan.index {
                    Some(access) => (self.index_rows(&scan.source, access)?, LOOKUP_COST),
                    None => (self.table_rows(&scan.source)?, 1.0),
                };
                cost = read * cost_per_row;
                read * self.fraction(scan.filter.as_ref(), &[&scan.source])?
            }
            Step::System { .. } => FUNCTION_ROWS,
            Step::Values(values) => values.rows.len() as f64,
            Step::Filter(condition) => {
                input_rows * self.fraction(Some(condition), &plan.tables())?
            }
            Step::Expand(_) => input_rows * FUNCTION_ROWS,
            Step::Join(join) => {
                let (left, right, tables) = (inputs[0], inputs[1], plan.tables());
                let mut pairs = left.rows * right.rows;
                for (left_key, right_key) in join.keys.iter().flatten() {
                    pairs *= self.equal_fraction([left_key, right_key], &tables)?;
                }
                cost = match join.keys {
                    Some(_) => cost + right.rows + pairs,
                    None => left.cost + left.rows * right.cost.max(1.0),
                };
                let matches = pairs * self.fraction(join.condition.as_ref(), &tables)?;
                if join.kind == JoinKind::Inner { matches } else { matches.max(left.rows) }
            }
            Step::Aggregate(aggregate) => {
                let (tables, mut groups) = (plan.tables(), 1.0);
                for (_, key) in &aggregate.keys {
                    groups *= self.distinct(key, &tables)?.unwrap_or(DISTINCT_DEFAULT);
                }
                groups.min(input_rows)
            }
            Step::Limit(limit) => match limit.count.as_ref().and_then(Expr::as_const) {
                Some(&Value::Int(count)) => input_rows.min(count as f64),
                _ => input_rows,
            },
            _ => input_rows,
        };
        Ok(Estimate { rows: rows.max(1.0), cost })
    }

    fn table_rows(&self, source: &TableUse) -> Result<f64> {
        let size = self.context.engine().size(source.storage.rows).sql()?;
        // A chain may be a new row or a changed one.
        Ok((size.current.max(size.chains) as f64).max(TABLE_ROWS_MIN))
    }

    pub fn index_rows(&self, source: &TableUse, access: &IndexAccess) -> Result<f64> {
        let index = &source.table.indexes[access.index];
        let (mut rows, mut probes) = (self.table_rows(source)?, 1.0);
        for (probe, position) in access.prefix.iter().zip(index.positions()) {
            rows /= self.column_distinct(source, position)?.unwrap_or(DISTINCT_DEFAULT);
            if let Probe::Any(list) = probe {
                probes = list_length(list);
            }
        }
        rows *= RANGE_FRACTION.powi(access.lower.iter().chain(&access.upper).count() as i32);
        // However small the table is now, only a unique index promises one row.
        let is_single = index.is_unique() && access.prefix.len() == index.columns.len();
        Ok(probes * if is_single { 1.0 } else { rows.max(2.0) })
    }

    /// Returns the part of the rows that passes a condition.
    fn fraction(&self, condition: Option<&Expr>, tables: &[&TableUse]) -> Result<f64> {
        let Some(Expr { op, args, .. }) = condition else { return Ok(1.0) };
        let parts = || args.iter().map(|arg| self.fraction(Some(arg), tables));
        Ok(match (op, &args[..]) {
            (Op::And, _) => parts().product::<Result<f64>>()?,
            (Op::Or, _) => parts().sum::<Result<f64>>()?.min(1.0),
            (Op::Not, _) => (1.0 - parts().product::<Result<f64>>()?).max(0.01),
            (Op::Compare(Comparison::Eq), [a, b]) => self.equal_fraction([a, b], tables)?,
            (Op::Compare(Comparison::Ne), _) => 0.9,
            (Op::In { .. }, [value, list]) => {
                let distinct = self.distinct(value, tables)?.unwrap_or(DISTINCT_DEFAULT);
                (list_length(list) / distinct).min(1.0)
            }
            (Op::IsNull, _) => 0.05,
            _ => RANGE_FRACTION,
        })
    }

    fn equal_fraction(&self, [a, b]: [&Expr; 2], tables: &[&TableUse]) -> Result<f64> {
        let known = self.distinct(a, tables)?.into_iter().chain(self.distinct(b, tables)?);
        Ok(1.0 / known.reduce(f64::max).unwrap_or(DISTINCT_DEFAULT))
    }

    fn distinct(&self, expr: &Expr, tables: &[&TableUse]) -> Result<Option<f64>> {
        let column = |source: &&TableUse| source.position_of(expr.as_slot()?);
        match tables.iter().find_map(|source| Some((source, column(source)?))) {
            Some((source, position)) => self.column_distinct(source, position),
            None => Ok(None),
        }
    }

    fn column_distinct(&self, source: &TableUse, position: usize) -> Result<Option<f64>> {
        let mut indexes = source.table.indexes.iter();
        if indexes.any(|index| {
            index.is_unique() && !index.is_computed() && index.positions().eq([position])
        }) {
            return self.table_rows(source).map(Some);
        }
        let statistics = self.context.catalog().statistics(source.table.oid)?;
        Ok(statistics.and_then(|it| it.distinct.get(position).copied()).filter(|&it| it >= 1.0))
    }
}

impl Plan {
    fn tables(&self) -> Vec<&TableUse> {
        let scans =
            self.steps().filter_map(|it| if let Step::Scan(scan) = it { Some(scan) } else { None });
        scans.map(|scan| &scan.source).collect()
    }
}

fn list_length(list: &Expr) -> f64 {
    match &list.op {
        Op::Const(Value::Array(array)) => array.elements().len() as f64,
        Op::Array { .. } => list.args.len() as f64,
        _ => LIST_LENGTH_DEFAULT,
    }
}
