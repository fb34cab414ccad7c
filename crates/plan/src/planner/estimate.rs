//! Estimating how many rows a step yields, and how much work that takes.
//!
//! The unit of cost is one row of a table that is read in full.

use tarn_types::{Result, Value};

use super::Planner;
use crate::expr::{Expr, Op};
use crate::tree::{Estimate, Plan, SetKind, Step};

/// Finding a place in an index.
pub(super) const PROBE_COST: f64 = 8.0;
/// Reading the row that an index entry points to.
pub(super) const FETCH_COST: f64 = 4.0;
/// Putting a row in a hash table.
pub(super) const BUILD_COST: f64 = 1.5;
/// Looking in a hash table, or passing a row through any other step.
pub(super) const ROW_COST: f64 = 0.3;

const FUNCTION_ROWS: f64 = 100.0;
const ROUNDS: f64 = 10.0;
const ROUND_ROWS: f64 = 10.0;
/// One plan serves the transition tables of small and of large statements.
const TRANSITION_ROWS: f64 = 100.0;
const LIST_LENGTH_DEFAULT: f64 = 10.0;
/// Keeps products of estimates finite.
const ESTIMATE_MAX: f64 = 1e100;

/// Returns the cost of finding the first `wanted` of some rows in order.
pub fn sort_cost(rows: f64, wanted: f64) -> f64 {
    rows * (1.0 + ROW_COST * rows.min(wanted).log2())
}

impl Estimate {
    pub(super) fn new(rows: f64, cost: f64) -> Estimate {
        Estimate { rows: rows.clamp(1.0, ESTIMATE_MAX), cost: cost.min(ESTIMATE_MAX) }
    }
}

impl Planner<'_> {
    pub fn add(&self, input: Plan, step: Step) -> Result<Plan> {
        self.estimated(step, vec![input])
    }

    /// Makes a plan of a step whose inputs have been planned.
    pub fn estimated(&self, step: Step, inputs: Vec<Plan>) -> Result<Plan> {
        let input_rows: f64 = inputs.iter().map(|input| input.estimate.rows).sum();
        let mut cost = inputs.iter().map(|input| input.estimate.cost).sum::<f64>();
        let rows = match &step {
            Step::System(_) => FUNCTION_ROWS,
            Step::Values(values) => values.rows.len() as f64,
            Step::CteScan(scan) => self.subquery(scan.index)?.plan.estimate.rows,
            Step::CachedScan(scan) => scan.program.query.plan.estimate.rows,
            Step::WorkScan(_) => ROUND_ROWS,
            Step::TransitionScan(_) => TRANSITION_ROWS,
            Step::Recursion(_) => {
                cost += ROUNDS * inputs[1].estimate.cost;
                input_rows + ROUNDS * inputs[1].estimate.rows
            }
            // An estimate cannot go below one row, so there is no need to look.
            Step::Filter(_) if input_rows <= 1.0 => input_rows,
            Step::Filter(condition) => input_rows * self.fraction(condition)?,
            Step::Lookup(lookup) => {
                let fractions = lookup.keys.iter().map(|(a, b)| self.equal_fraction(a, b));
                input_rows * fractions.product::<Result<f64>>()?
            }
            Step::Expand(expand) => {
                input_rows
                    * expand.calls.iter().map(|(_, call)| call_rows(call)).fold(1.0, f64::max)
            }
            Step::Aggregate(aggregate) => {
                cost += input_rows * ROW_COST * aggregate.calls.len() as f64;
                let groups = self.groups(aggregate.keys.iter().map(|(_, key)| key), input_rows)?;
                groups * aggregate.sets.as_ref().map_or(1.0, |sets| (sets.sets.len() as f64).sqrt())
            }
            Step::Distinct(distinct) => self.groups(distinct.keys.iter(), input_rows)?,
            Step::Sort(_) => {
                cost += sort_cost(input_rows, input_rows);
                input_rows
            }
            Step::Limit(limit) => input_rows.min(limit.end()),
            Step::Join(_) => inputs[0].estimate.rows.max(inputs[1].estimate.rows),
            Step::SetOperation(operation) if operation.kind != SetKind::Union => {
                inputs[0].estimate.rows
            }
            _ => input_rows,
        };
        let estimate = Estimate::new(rows, cost + rows.max(input_rows) * ROW_COST);
        Ok(Plan { estimate, ..Plan::new(step, inputs) })
    }

    fn groups<'e>(&self, keys: impl Iterator<Item = &'e Expr>, rows: f64) -> Result<f64> {
        let counts = keys.map(|key| self.distinct_or_default(key));
        Ok(counts.product::<Result<f64>>()?.min(rows))
    }

    /// Returns the cost of evaluating an expression for one row.
    pub fn cost_of(&self, expr: &Expr) -> Result<f64> {
        let mut cost = ROW_COST;
        for part in expr.parts() {
            if let (Op::Subquery { index, .. }, [_, ..]) = (&part.op, &part.args[..]) {
                cost += self.subquery(*index)?.plan.estimate.cost + PROBE_COST;
            }
        }
        Ok(cost)
    }

    pub fn list_length(&self, list: &Expr) -> Result<f64> {
        Ok(match &list.op {
            Op::Subquery { index, .. } => {
                let query = self.subquery(*index)?;
                let rows = query.plan.estimate.rows;
                self.distinct(&query.outputs[0])?.map_or(rows, |distinct| distinct.min(rows))
            }
            _ => array_length(list),
        })
    }
}

fn array_length(array: &Expr) -> f64 {
    match &array.op {
        Op::Const(Value::Array(array)) => array.elements().len() as f64,
        Op::Sorted(_) => array_length(&array.args[0]),
        Op::Array { .. } => array.args.len() as f64,
        _ => LIST_LENGTH_DEFAULT,
    }
}

fn call_rows(call: &Expr) -> f64 {
    let Op::Call(callee, _) = &call.op else { return 1.0 };
    let number = |expr: &Expr| expr.as_const()?.as_int().ok().map(|integer| integer as f64);
    match (callee.name(), &call.args[..]) {
        _ if !callee.returns_set() => 1.0,
        ("unnest", [array]) => array_length(array),
        ("generate_series", [first, last]) => number(first)
            .zip(number(last))
            .map_or(FUNCTION_ROWS, |(first, last)| last - first + 1.0),
        _ => FUNCTION_ROWS,
    }
}
