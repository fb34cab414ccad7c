//! Deciding whether a statement is worth planning anew for the arguments of each run.
//!
//! It is if its generic plan costs more than planning does, and has a condition of which the planner
//! could make more if it knew the values.

use tarn_catalog::Index;
use tarn_types::{Comparison, Result};

use super::Planner;
use crate::env::PlanCacheMode;
use crate::expr::{Callee, Expr, Op};
use crate::tree::{Plan, Program, Step, TableUse, When};

/// Binding and planning a short statement take about as long as reading this many rows.
const PLANNING_COST: f64 = 1000.0;

fn has_parameter(expr: &Expr) -> bool {
    expr.parts().any(|part| matches!(part.op, Op::Parameter(_)))
}

/// Returns whether the arguments of a run decide an expression.
fn is_known_at_start(expr: &Expr) -> bool {
    has_parameter(expr) && expr.is_constant()
}

/// Returns the cost of a plan's dearest step. A limit above that step may not be reached early.
fn greatest_cost(plan: &Plan) -> f64 {
    let mut pending = vec![plan];
    let mut cost: f64 = 0.0;
    while let Some(plan) = pending.pop() {
        cost = cost.max(plan.estimate.cost);
        pending.extend(&plan.inputs);
    }
    cost
}

impl Planner<'_> {
    /// Sets [`Program::wants_arguments`]. A plan that is cheap for now is made again as its tables
    /// grow.
    pub(super) fn weigh_custom_plans(&self, program: &mut Program) -> Result<()> {
        match self.settings.plan_cache_mode {
            PlanCacheMode::Generic => {}
            PlanCacheMode::Custom => {
                let wants = program.queries().flat_map(|query| query.exprs()).any(has_parameter);
                program.wants_arguments = wants;
            }
            PlanCacheMode::Auto if !self.has_telling_parameter(program)? => {}
            PlanCacheMode::Auto => {
                let costs = program.queries().map(|query| greatest_cost(&query.plan));
                program.wants_arguments = costs.sum::<f64>() >= PLANNING_COST;
                for (source, _) in self.tables.iter().filter(|_| !program.wants_arguments) {
                    if !source.table.is_lake() {
                        program.assumed_sizes.push((source.storage.rows, self.table_rows(source)?));
                    }
                }
            }
        }
        Ok(())
    }

    fn has_telling_parameter(&self, program: &Program) -> Result<bool> {
        for step in program.queries().flat_map(|query| query.plan.steps()) {
            let condition = match step {
                Step::Scan(scan) if scan.index.as_ref().is_some_and(|index| index.is_single) => {
                    continue;
                }
                Step::Scan(scan) => scan.filter.as_ref(),
                Step::Filter(condition) => Some(&**condition),
                Step::Join(join) => join.condition.as_ref(),
                _ => continue,
            };
            for part in condition.into_iter().flat_map(Expr::parts) {
                if self.is_telling(part)? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn is_telling(&self, expr: &Expr) -> Result<bool> {
        Ok(match (&expr.op, &expr.args[..]) {
            // With its value such a branch goes, and may leave a condition that an index answers.
            (Op::Or, arms) => arms.iter().flat_map(Expr::terms).any(is_known_at_start),
            (Op::Coalesce | Op::Case, [first, rest @ ..]) => {
                is_known_at_start(first) && !rest.iter().all(Expr::is_constant)
            }
            (Op::Call(Callee::Builtin(function), _), [text, pattern]) if function.name == "~~" => {
                let mut tables = text.parts().filter_map(|part| self.column_of(part));
                is_known_at_start(pattern)
                    && tables.any(|(source, _)| !source.table.indexes.is_empty())
            }
            (Op::Compare(_) | Op::In { .. }, [a, b]) => {
                let Some((column, _)) =
                    [(a, b), (b, a)].into_iter().find(|(_, value)| is_known_at_start(value))
                else {
                    return Ok(false);
                };
                let Some((source, position)) = self.column_of(column) else { return Ok(false) };
                let leads = |index: &Index| index.positions().next() == Some(position);
                // An index that was passed over may be the best for a rare value.
                self.is_in_predicate(source, column)?
                    || (matches!(expr.op, Op::Compare(Comparison::Eq))
                        && source.table.indexes.iter().any(leads)
                        && self.has_common_value(column)?)
            }
            _ => false,
        })
    }

    /// Returns whether the predicate of a partial index reads a column.
    fn is_in_predicate(&self, source: &TableUse, column: &Expr) -> Result<bool> {
        let has_computed = source.table.indexes.iter().any(|index| index.is_computed());
        if !has_computed || !matches!(source.when, When::Now) {
            return Ok(false);
        }
        let table_exprs = self.env.table_exprs(&source.table)?;
        let mut predicates =
            table_exprs.indexes.iter().filter_map(|index| index.over(source).predicate);
        Ok(predicates.any(|predicate| predicate.parts().any(|part| part == column)))
    }
}
