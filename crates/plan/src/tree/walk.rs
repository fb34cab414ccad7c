//! Visiting a plan: its steps, the slots that they fill and the expressions that they evaluate.

use super::RowAccess;
use tarn_types::Value;

use super::program::Program;
use super::scan::{IndexAccess, Probe};
use super::{Action, AggregateCall, Plan, Query, Recheck, Refresh, Step};
use crate::expr::{Expr, Slot, Slots};

/// A plan's node, and what its step points to.
const STEP_BYTES: usize = 512;

impl Query {
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.plan.steps().flat_map(Step::exprs).chain(&self.outputs)
    }

    pub fn outer_slots(&self) -> Slots {
        let fills = self.plan.fills();
        self.exprs().flat_map(Expr::slots).filter(|slot| !fills.contains(slot)).collect()
    }

    /// Returns a position among the program's subqueries for each use of one.
    pub fn subqueries(&self) -> impl Iterator<Item = usize> {
        let outputs = self.outputs.iter().flat_map(Expr::subqueries).map(|(index, _)| index);
        self.plan.steps().flat_map(Step::subqueries).chain(outputs)
    }

    pub fn is_volatile(&self) -> bool {
        self.plan.is_volatile() || self.outputs.iter().any(Expr::is_volatile)
    }
}

impl Plan {
    /// Returns the steps of this plan and of all those below it.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let plan = pending.pop()?;
            pending.extend(&plan.inputs);
            Some(&plan.step)
        })
    }

    pub fn fills(&self) -> Slots {
        self.steps().flat_map(Step::fills).collect()
    }

    /// Returns the slots that the plan reads but something outside it fills.
    pub fn outer_slots(&self) -> Slots {
        let fills = self.fills();
        let reads = self.steps().flat_map(Step::exprs).flat_map(Expr::slots);
        reads.filter(|slot| !fills.contains(slot)).collect()
    }

    /// Returns whether running the plan more or less often would go unnoticed.
    pub fn is_repeatable(&self) -> bool {
        !self.is_volatile() && !self.steps().any(Step::writes_or_locks)
    }

    /// Returns whether every run in one statement gives the same rows.
    pub fn is_constant(&self) -> bool {
        self.outer_slots().is_empty() && self.is_repeatable()
    }

    /// Returns whether the steps above may count on the order of the plan's rows.
    pub fn has_order(&self) -> bool {
        let mut firsts = std::iter::successors(Some(self), |plan| plan.inputs.first());
        let order = firsts.find_map(|plan| match &plan.step {
            Step::Scan(scan) => Some(scan.index.is_some()),
            Step::Sort(_) | Step::Window(_) => Some(true),
            Step::Append(_) => Some(plan.inputs.iter().any(Plan::has_order)),
            Step::Aggregate(_) => Some(false),
            _ => None,
        });
        order.unwrap_or(false)
    }

    pub fn reads_lake(&self) -> bool {
        self.steps().any(|step| matches!(step, Step::Scan(scan) if scan.source.table.is_lake()))
    }

    pub fn is_volatile(&self) -> bool {
        self.steps().any(|step| match step {
            Step::With(with) => with.volatile,
            _ => step.exprs().into_iter().any(Expr::is_volatile),
        })
    }
}

impl Step {
    pub fn subqueries(&self) -> impl Iterator<Item = usize> {
        let scanned = if let Step::CteScan(scan) = self { Some(scan.index) } else { None };
        self.exprs().into_iter().flat_map(Expr::subqueries).map(|(index, _)| index).chain(scanned)
    }

    pub fn writes_or_locks(&self) -> bool {
        matches!(self, Step::Lock(_) | Step::Modify(_))
    }

    /// Returns whether the step must know which stored rows each of its input's rows is made of.
    pub fn needs_stored_rows(&self) -> bool {
        match self {
            Step::Modify(modify) => !matches!(modify.action, Action::Insert(..)),
            step => matches!(step, Step::Lock(_)),
        }
    }

    /// Returns the slots that this step itself fills.
    pub fn fills(&self) -> Vec<Slot> {
        match self {
            Step::Scan(scan) => scan.source.slots().collect(),
            Step::Append(append) => append.source.slots().collect(),
            Step::System(scan) => scan.slots().collect(),
            Step::Values(values) => values.slots.clone(),
            Step::Compute(exprs) => exprs.iter().map(|(slot, _)| *slot).collect(),
            Step::Expand(expand) => {
                expand.calls.iter().map(|(slot, _)| *slot).chain(expand.ordinality).collect()
            }
            Step::CteScan(scan) => scan.slots.clone(),
            Step::CachedScan(scan) => scan.slots.clone(),
            Step::WorkScan(scan) => scan.slots.clone(),
            Step::TransitionScan(scan) => scan.slots.clone(),
            Step::With(with) => vec![with.run],
            Step::Recursion(recursion) => [&recursion.slots[..], &[recursion.round]].concat(),
            Step::Window(window) => window.calls.iter().map(|(slot, _)| *slot).collect(),
            Step::Aggregate(aggregate) => {
                let keys = aggregate.keys.iter().map(|(slot, _)| *slot);
                let calls = aggregate.calls.iter().map(|(slot, _)| *slot);
                keys.chain(calls).chain(aggregate.sets.as_ref().map(|sets| sets.number)).collect()
            }
            Step::SetOperation(operation) => operation.slots.clone(),
            Step::Modify(modify) => modify.fills(),
            Step::Filter(_)
            | Step::Barrier
            | Step::Join(_)
            | Step::Lookup(_)
            | Step::Distinct(_)
            | Step::Sort(_)
            | Step::Limit(_)
            | Step::Lock(_)
            | Step::Accelerate(_)
            | Step::Feed => Vec::new(),
        }
    }

    /// Returns the expressions that this step itself evaluates.
    pub fn exprs(&self) -> Vec<&Expr> {
        match self {
            Step::Scan(scan) => {
                let index = scan.index.iter().flat_map(IndexAccess::exprs);
                scan.gate
                    .iter()
                    .chain(index)
                    .chain(scan.rows.iter().flat_map(RowAccess::exprs))
                    .chain(&scan.filter)
                    .collect()
            }
            Step::System(scan) => scan.narrowing.iter().map(|narrowing| &narrowing.value).collect(),
            Step::Append(append) => {
                let operands = append.pruning.iter().flat_map(|pruning| pruning.operands());
                operands.chain(append.order.iter().map(|key| &key.expr)).collect()
            }
            Step::Barrier | Step::CachedScan(_) | Step::Accelerate(_) | Step::Feed => Vec::new(),
            Step::Values(values) => values.rows.iter().flatten().collect(),
            Step::Filter(condition) => vec![condition],
            Step::Compute(exprs) => exprs.iter().map(|(_, expr)| expr).collect(),
            Step::Expand(expand) => expand.calls.iter().map(|(_, call)| call).collect(),
            Step::CteScan(scan) => scan.run.iter().collect(),
            Step::WorkScan(scan) => vec![&scan.round],
            Step::TransitionScan(_) => Vec::new(),
            Step::With(with) => with.outer.iter().collect(),
            Step::Recursion(recursion) => recursion.outputs.iter().flatten().collect(),
            Step::Window(window) => window.exprs(),
            Step::Join(join) => {
                let keys = join.keys.iter().flatten().flat_map(|(left, right)| [left, right]);
                keys.chain(&join.condition).collect()
            }
            Step::Aggregate(aggregate) => {
                let calls = aggregate.calls.iter().flat_map(|(_, call)| call.exprs());
                aggregate.keys.iter().map(|(_, key)| key).chain(calls).collect()
            }
            Step::Lookup(lookup) => lookup.keys.iter().flat_map(|(a, b)| [a, b]).collect(),
            Step::Distinct(distinct) => distinct.keys.iter().collect(),
            Step::Sort(sort) => sort.keys.iter().map(|key| &key.expr).collect(),
            Step::Limit(limit) => {
                limit.count.iter().chain(&limit.offset).chain(&limit.ties).collect()
            }
            Step::SetOperation(operation) => operation.outputs.iter().flatten().collect(),
            Step::Lock(lock) => lock.recheck.exprs().collect(),
            Step::Modify(modify) => modify.exprs(),
        }
    }
}

impl IndexAccess {
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        let prefix = self.prefix.iter().filter_map(|probe| match probe {
            Probe::Equal(expr) | Probe::Any(expr) => Some(expr),
            Probe::Null => None,
        });
        prefix.chain(self.lower.iter().chain(&self.upper).map(|(bound, _)| bound))
    }
}

impl AggregateCall {
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        [&self.call].into_iter().chain(&self.filter).chain(self.order.iter().map(|key| &key.expr))
    }
}

impl Recheck {
    pub(super) fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.refreshes
            .iter()
            .map(|(Refresh::OuterJoin(expr, _) | Refresh::Compute(_, expr))| expr)
            .chain(&self.conditions)
    }
}

impl Program {
    /// Returns about how much memory the program takes.
    pub fn bytes(&self) -> usize {
        let steps = self.queries().flat_map(|query| query.plan.steps()).count();
        let parts = self.queries().flat_map(Query::exprs).flat_map(Expr::parts);
        let part_bytes =
            |part: &Expr| size_of::<Expr>() + part.as_const().map_or(0, Value::heap_bytes);
        steps * STEP_BYTES + size_of_val(&*self.labels) + parts.map(part_bytes).sum::<usize>()
    }
}
