//! Choosing the parts of a finished plan that the batch executor is to run.
//!
//! Such a part gets an `Accelerate` step on top, and a `Feed` step above each input that only the
//! row executor can produce. The row executor can still run the whole plan.

use std::sync::Arc;

use tarn_types::{Result, Type};

use super::Planner;
use crate::expr::SubqueryKind::{SortedArray, SortedRows};
use crate::expr::{Callee, Expr, Op, Slots};
use crate::stack::check_stack;
use crate::tree::{
    Accelerate, Aggregate, AggregateCall, BatchAggregate, Plan, Program, Scan, SetKind, Step,
};

/// The batch executor recurses over plans and expressions without watching its stack.
const STEPS_MAX: usize = 100;
const DEPTH_MAX: usize = 50;

/// How the steps above a plan take its rows.
#[derive(Clone, Copy)]
struct Demand {
    /// Whether the steps above may stop early. An error in a row that they never ask for must then
    /// not be raised.
    may_stop: bool,
    /// Whether the steps above depend on the order of the rows, as a sum of floats does.
    minds_order: bool,
}

struct BatchChooser<'a> {
    planner: &'a Planner<'a>,
    rows_min: f64,
    /// Other threads must not read a row table while the statement's thread writes it.
    has_side_effects: bool,
    /// The slots that anything in the statement reads.
    read: Slots,
}

impl Planner<'_> {
    pub(super) fn accelerate(&self, program: &mut Program) -> Result<()> {
        let Some(rows_min) = self.settings.accelerate_min_rows else { return Ok(()) };
        let is_large = |step: &Step| match step {
            Step::Scan(scan) if !scan.reads_index() => {
                self.table_rows(&scan.source).is_ok_and(|rows| rows >= rows_min)
            }
            _ => false,
        };
        if !program.queries().flat_map(|query| query.plan.steps()).any(is_large) {
            return Ok(());
        }
        let chooser = BatchChooser {
            planner: self,
            rows_min,
            has_side_effects: !program.writes.is_empty(),
            read: program.queries().flat_map(|query| query.exprs()).flat_map(Expr::slots).collect(),
        };
        // The subquery of an IN is read to its end, and then sorted.
        let exprs = program.queries().flat_map(|query| query.exprs());
        let sets: Vec<_> = (exprs.flat_map(Expr::subqueries))
            .filter(|(_, subquery)| {
                matches!(subquery.op, Op::Subquery { kind: SortedArray | SortedRows, .. })
            })
            .map(|(index, _)| index)
            .collect();
        for (index, query) in program.subqueries.iter_mut().enumerate() {
            let is_set = sets.contains(&index);
            chooser.choose(&mut query.plan, Demand { may_stop: !is_set, minds_order: !is_set })?;
        }
        chooser.choose(&mut program.query.plan, Demand { may_stop: false, minds_order: false })
    }
}

impl BatchChooser<'_> {
    fn choose(&self, plan: &mut Plan, demand: Demand) -> Result<()> {
        check_stack()?;
        if plan.step.needs_stored_rows() {
            return Ok(());
        }
        let is_blocking = is_blocking(plan);
        let is_safe = || !plan.steps().flat_map(Step::exprs).any(may_fail);
        if self.is_root(plan, is_blocking) && (is_blocking || !demand.may_stop || is_safe()) {
            self.add_feeds(plan, is_blocking)?;
            let is_in_order = !is_blocking
                && (demand.minds_order || !(has_join(plan) || self.planner.settings.has_workers));
            let step = Accelerate { carried: Vec::new(), is_in_order, is_blocking };
            wrap(plan, Step::Accelerate(Arc::new(step)));
            return Ok(());
        }
        let demand = match plan.step {
            Step::Aggregate(_) | Step::Window(_) => Demand { may_stop: false, minds_order: true },
            Step::Sort(_) => Demand { may_stop: false, ..demand },
            Step::Limit(_) => Demand { may_stop: true, minds_order: true },
            Step::Join(_) => Demand { may_stop: true, ..demand },
            _ => demand,
        };
        plan.inputs.iter_mut().try_for_each(|input| self.choose(input, demand))
    }

    fn is_root(&self, plan: &Plan, is_blocking: bool) -> bool {
        let suits_batches = match &plan.step {
            // The row executor has to make the values of the result anyway.
            Step::Compute(_) => false,
            Step::Scan(scan) if scan.filter.is_none() => false,
            Step::Append(_) if plan.steps().all(|step| step.exprs().is_empty()) => false,
            Step::Sort(_) => is_portable(&plan.step) && self.suits_batches(&plan.inputs[0], true),
            _ => self.suits_batches(plan, is_blocking),
        };
        suits_batches
            && plan.is_constant()
            && !plan.steps().any(|step| self.needs_system_columns(step))
    }

    /// Returns whether the batch executor can run a step, and has enough to do there or below.
    fn suits_batches(&self, plan: &Plan, is_blocking: bool) -> bool {
        plan.steps().nth(STEPS_MAX).is_none() && self.step_suits_batches(plan, is_blocking)
    }

    fn step_suits_batches(&self, plan: &Plan, is_blocking: bool) -> bool {
        let suits_batches = |input: &Plan| self.step_suits_batches(input, is_blocking);
        match &plan.step {
            step if !is_portable(step) => false,
            Step::Scan(scan) => {
                self.can_scan(scan, is_blocking)
                    && self.planner.table_rows(&scan.source).is_ok_and(|rows| rows >= self.rows_min)
            }
            // The rows of an input that has an order are wanted in that order.
            Step::Filter(_) | Step::Compute(_) => suits_batches(&plan.inputs[0]),
            // Grouping by nothing would give a row even if there was none.
            Step::Distinct(distinct) => !distinct.keys.is_empty() && suits_batches(&plan.inputs[0]),
            Step::Aggregate(aggregate) => {
                aggregate_suits_batches(aggregate) && suits_batches(&plan.inputs[0])
            }
            Step::Join(join) if join.keys.is_some() => {
                suits_batches(&plan.inputs[0])
                    || (!plan.inputs[0].has_order() && suits_batches(&plan.inputs[1]))
            }
            Step::Append(_) => !plan.has_order() && plan.inputs.iter().any(suits_batches),
            Step::SetOperation(union) if union.kind == SetKind::Union => {
                // Once a branch has sent rows, it is too late to find that another branch's join
                // must spill.
                (is_blocking || !has_join(plan))
                    && !plan.inputs.iter().any(Plan::has_order)
                    && plan.inputs.iter().any(suits_batches)
            }
            _ => false,
        }
    }

    /// Other threads read a row table only while the statement's thread waits for them.
    fn can_scan(&self, scan: &Scan, is_blocking: bool) -> bool {
        scan.source.table.is_lake()
            || (!scan.reads_index() && is_blocking && !self.has_side_effects)
    }

    fn needs_system_columns(&self, step: &Step) -> bool {
        let Step::Scan(scan) = step else { return false };
        let mut system = scan.source.slots().skip(scan.source.table.columns.len());
        system.any(|slot| self.read.contains(&slot))
    }

    fn add_feeds(&self, plan: &mut Plan, is_blocking: bool) -> Result<()> {
        for input in &mut plan.inputs {
            if self.is_inside(input, is_blocking) {
                self.add_feeds(input, is_blocking)?;
            } else {
                self.choose(input, Demand { may_stop: false, minds_order: false })?;
                wrap(input, Step::Feed);
            }
        }
        Ok(())
    }

    /// Like [`suits_batches`](Self::suits_batches), but a small table will do beside a large one.
    fn is_inside(&self, plan: &Plan, is_blocking: bool) -> bool {
        match &plan.step {
            step if !is_portable(step) => false,
            Step::Scan(scan) => self.can_scan(scan, is_blocking),
            Step::Filter(_) | Step::Compute(_) => self.is_inside(&plan.inputs[0], is_blocking),
            Step::Join(join) => join.keys.is_some(),
            _ => self.step_suits_batches(plan, is_blocking),
        }
    }
}

fn wrap(plan: &mut Plan, step: Step) {
    let input = std::mem::replace(plan, Plan::unit());
    *plan = Plan { estimate: input.estimate, ..input.then(step) };
}

fn is_blocking(plan: &Plan) -> bool {
    match plan.step {
        Step::Aggregate(_) | Step::Distinct(_) | Step::Sort(_) => true,
        Step::Filter(_) | Step::Compute(_) => is_blocking(&plan.inputs[0]),
        _ => false,
    }
}

fn has_join(plan: &Plan) -> bool {
    plan.steps().any(|step| matches!(step, Step::Join(_)))
}

pub fn may_fail(expr: &Expr) -> bool {
    let is_safe = |part: &Expr| match &part.op {
        Op::Slot(_) | Op::Compare(_) | Op::In { .. } | Op::IsNull => true,
        Op::And | Op::Or | Op::Not => true,
        _ => part.slots().next().is_none(),
    };
    !expr.parts().all(is_safe)
}

/// Returns whether another thread can evaluate a step's expressions, once their constant parts are
/// folded.
fn is_portable(step: &Step) -> bool {
    fn check(expr: &Expr, depth: usize) -> bool {
        let needs_session = match &expr.op {
            Op::Call(callee, _) | Op::Quantified { test: callee, .. } => {
                !matches!(callee, Callee::Builtin(_))
            }
            Op::Subquery { .. } | Op::OrderedSet(..) => true,
            _ => false,
        };
        expr.is_constant()
            || (depth < DEPTH_MAX
                && !needs_session
                && !expr.args.iter().chain([expr]).any(|part| needs_catalog(part.ty))
                && expr.args.iter().all(|arg| check(arg, depth + 1)))
    }
    step.exprs().into_iter().all(|expr| check(expr, 0))
}

fn needs_catalog(ty: Type) -> bool {
    ty.element().unwrap_or(ty).is_named_oid() || !ty.is_built_in()
}

fn aggregate_suits_batches(Aggregate { sets, calls, .. }: &Aggregate) -> bool {
    // One set of distinct values can be found by grouping twice.
    let mut distinct = calls.iter().map(|(_, call)| call).filter(|call| call.distinct);
    let first = distinct.next();
    sets.is_none()
        && calls.iter().all(|(_, call)| call.batch_function().is_some())
        && first.is_none_or(|first| {
            distinct.all(|other| other.call.args == first.call.args && other.filter == first.filter)
        })
}

impl AggregateCall {
    /// Returns the batch executor's function for this call, if its result is the same in any order
    /// of rows.
    pub fn batch_function(&self) -> Option<BatchAggregate> {
        let Op::Call(Callee::Builtin(function), types) = &self.call.op else { return None };
        let is_exact = matches!(types[..], [Type::INT2 | Type::INT4 | Type::INT8 | Type::NUMERIC]);
        Some(match function.name {
            _ if !self.order.is_empty() || function.locale.is_linguistic() => return None,
            "count" => BatchAggregate::Count,
            "sum" if is_exact => BatchAggregate::Sum,
            "avg" if is_exact => BatchAggregate::Average,
            "min" | "bool_and" | "every" => BatchAggregate::Min,
            "max" | "bool_or" => BatchAggregate::Max,
            _ => return None,
        })
    }
}
