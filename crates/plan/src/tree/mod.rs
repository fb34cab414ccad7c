//! Plans: trees of steps, each of which fills some slots for every row that it yields.

mod append;
mod batch;
mod cached;
mod join;
mod modify;
mod policy;
mod program;
mod scale;
mod scan;
mod system;
mod table_exprs;
mod triggers;
mod walk;
mod window;
mod with;

use std::sync::Arc;

use tarn_mvcc::RowLock;
use tarn_types::key;

pub use self::append::{Append, PartitionTest, Pruning};
pub use self::batch::{Accelerate, BatchAggregate};
pub use self::cached::CachedScan;
pub use self::join::{Join, JoinKind, Lookup};
pub use self::modify::{
    Action, Assignments, Change, ConflictUpdate, Merge, Modify, OnConflict, WhenClause,
};
pub use self::policy::{PolicyCheck, WritePolicies};
pub use self::program::{Column, Label, Program, Verb, locking_clause};
pub(crate) use self::scan::ROW_ADDRESS;
pub use self::scan::{IndexAccess, Probe, RowAccess, Scan, SystemColumn, TableUse, When};
pub use self::scan::{InvertedAccess, InvertedTerm};
pub use self::system::{KeyTest, Narrowing, SystemScan};
pub use self::table_exprs::{BoundCheck, IndexExprs, TableExprs};

pub use self::triggers::{BoundTrigger, BoundTriggers, TransitionNames};
pub use self::window::{
    Exclusion, Frame, FrameBound, FrameOffset, FrameUnit, Window, WindowCall, WindowFunction,
};
pub use self::with::{CteScan, Recursion, TransitionScan, With, WorkScan};
use crate::expr::{Expr, Slot};

/// A plan, and what to compute from each of its rows.
#[derive(Clone)]
pub struct Query {
    pub plan: Plan,
    pub outputs: Vec<Expr>,
}

impl Default for Query {
    fn default() -> Query {
        Query { plan: Plan::unit(), outputs: Vec::new() }
    }
}

#[derive(Clone)]
pub struct Plan {
    pub step: Step,
    pub inputs: Vec<Plan>,
    /// The planner sets `estimate` and `number`. The number is unique within the program.
    pub estimate: Estimate,
    pub number: usize,
}

/// The rows and the cost of one run of a plan.
#[derive(Clone, Copy, Default)]
pub struct Estimate {
    pub rows: f64,
    pub cost: f64,
}

/// Each step's data is shared, so that a running operator can hold on to it.
#[derive(Clone)]
pub enum Step {
    Scan(Arc<Scan>),
    Append(Arc<Append>),
    System(Arc<SystemScan>),
    Values(Arc<Values>),
    CteScan(Arc<CteScan>),
    CachedScan(Arc<CachedScan>),
    WorkScan(Arc<WorkScan>),
    TransitionScan(Arc<TransitionScan>),
    With(Arc<With>),
    Recursion(Arc<Recursion>),
    Filter(Arc<Expr>),
    /// Keeps the conditions above from the rows that those below hide. The planner takes it out.
    Barrier,
    /// Fills more slots.
    Compute(Arc<Vec<(Slot, Expr)>>),
    Expand(Arc<Expand>),
    Join(Arc<Join>),
    Lookup(Arc<Lookup>),
    Aggregate(Arc<Aggregate>),
    Window(Arc<Window>),
    Distinct(Arc<Distinct>),
    Sort(Arc<Sort>),
    Limit(Arc<Limit>),
    SetOperation(Arc<SetOperation>),
    Lock(Arc<Lock>),
    Modify(Arc<Modify>),
    /// Has the batch executor run the steps below, down to the next `Feed` steps.
    Accelerate(Arc<Accelerate>),
    Feed,
}

#[derive(Clone)]
pub struct Values {
    pub slots: Vec<Slot>,
    pub rows: Vec<Vec<Expr>>,
}

/// Calls functions that return rows, side by side, for each row of the input.
#[derive(Clone)]
pub struct Expand {
    /// A result of several columns is a record.
    pub calls: Vec<(Slot, Expr)>,
    pub ordinality: Option<Slot>,
}

#[derive(Clone)]
pub struct Aggregate {
    /// A key that is a plain column keeps its slot.
    pub keys: Vec<(Slot, Expr)>,
    pub sets: Option<GroupingSets>,
    pub calls: Vec<(Slot, AggregateCall)>,
}

#[derive(Clone)]
pub struct GroupingSets {
    /// Gets the number of each group's set, from one.
    pub number: Slot,
    /// For each set, which keys it has.
    pub sets: Vec<Vec<bool>>,
}

#[derive(Clone, PartialEq)]
pub struct AggregateCall {
    pub call: Expr,
    pub distinct: bool,
    /// How many leading sort keys tell rows apart under DISTINCT, if the arguments do not.
    pub distinct_keys: Option<usize>,
    pub filter: Option<Expr>,
    pub order: Vec<SortKey>,
    /// Whether the call only collects its sorted rows for an [`Op::OrderedSet`](crate::Op).
    pub is_ordered_set: bool,
}

/// Keeps the first row for each value of the keys.
#[derive(Clone)]
pub struct Distinct {
    pub keys: Vec<Expr>,
    pub carried: Vec<Slot>,
}

#[derive(Clone, PartialEq)]
pub struct SortKey {
    pub expr: Expr,
    pub order: key::Order,
}

#[derive(Clone)]
pub struct Sort {
    pub keys: Vec<SortKey>,
    pub carried: Vec<Slot>,
    /// The limit just above, past which rows need not be kept.
    pub limit: Option<Arc<Limit>>,
}

#[derive(Clone, Default)]
pub struct Limit {
    pub count: Option<Expr>,
    pub offset: Option<Expr>,
    /// Under WITH TIES, the sort keys.
    pub ties: Vec<Expr>,
}

#[derive(Clone)]
pub struct SetOperation {
    pub kind: SetKind,
    pub slots: Vec<Slot>,
    /// For each input, what it puts in the slots. Only a union has more than two.
    pub outputs: Vec<Vec<Expr>>,
    /// How many leading outputs INTERSECT and EXCEPT compare.
    pub compared: usize,
}

/// The ALL form of a set operation. Without ALL, the plan has a `Distinct` step as well.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetKind {
    Union,
    Intersect,
    Except,
}

#[derive(Clone)]
pub struct Lock {
    pub targets: Vec<(TableUse, RowLock, WaitPolicy)>,
    pub recheck: Recheck,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WaitPolicy {
    Wait,
    Skip,
    Fail,
}

/// What Read Committed tests again when a row that it waited for has changed.
#[derive(Clone, Default)]
pub struct Recheck {
    /// Applied in order, before the conditions are tested.
    pub refreshes: Vec<Refresh>,
    pub conditions: Vec<Expr>,
}

/// Brings slots up to date with a row that has changed.
#[derive(Clone)]
pub enum Refresh {
    /// The condition of an outer join, and the slots that become null if it no longer holds.
    OuterJoin(Expr, Vec<Slot>),
    Compute(Slot, Expr),
}

impl Plan {
    pub fn new(step: Step, inputs: Vec<Plan>) -> Plan {
        Plan { step, inputs, estimate: Estimate::default(), number: 0 }
    }

    pub fn leaf(step: Step) -> Plan {
        Plan::new(step, Vec::new())
    }

    /// One row of no columns.
    pub fn unit() -> Plan {
        Plan::leaf(Step::Values(Arc::new(Values { slots: Vec::new(), rows: vec![Vec::new()] })))
    }

    pub fn scan(source: TableUse) -> Plan {
        Plan::leaf(Step::Scan(Arc::new(Scan {
            source,
            gate: None,
            index: None,
            rows: None,
            filter: None,
            wanted: Vec::new(),
            wants_system_columns: true,
        })))
    }

    pub fn then(self, step: Step) -> Plan {
        Plan::new(step, vec![self])
    }

    pub fn filter(self, conditions: Vec<Expr>) -> Plan {
        match Expr::all(conditions) {
            Some(condition) => self.then(Step::Filter(Arc::new(condition))),
            None => self,
        }
    }

    /// Hides the rows that fail some conditions from all the steps above.
    pub fn secured(self, conditions: Vec<Expr>) -> Plan {
        self.filter(conditions).then(Step::Barrier)
    }

    /// Returns the table, if the plan as it was bound reads just one, under any policies.
    pub fn as_table(&self) -> Option<&TableUse> {
        let mut plan = self;
        if let Step::Barrier = plan.step {
            plan = &plan.inputs[0];
            if let Step::Filter(_) = plan.step {
                plan = &plan.inputs[0];
            }
        }
        if let Step::Scan(scan) = &plan.step { Some(&scan.source) } else { None }
    }

    pub fn compute(self, exprs: Vec<(Slot, Expr)>) -> Plan {
        if exprs.is_empty() { self } else { self.then(Step::Compute(Arc::new(exprs))) }
    }

    pub fn sort(self, keys: Vec<SortKey>) -> Plan {
        if keys.is_empty() {
            return self;
        }
        self.then(Step::Sort(Arc::new(Sort { keys, carried: Vec::new(), limit: None })))
    }

    pub fn distinct(self, keys: Vec<Expr>) -> Plan {
        self.then(Step::Distinct(Arc::new(Distinct { keys, carried: Vec::new() })))
    }

    pub fn join(
        self,
        right: Plan,
        kind: JoinKind,
        keys: Option<Vec<(Expr, Expr)>>,
        condition: Option<Expr>,
    ) -> Plan {
        Plan::new(Join::step(kind, keys, condition), vec![self, right])
    }
}
