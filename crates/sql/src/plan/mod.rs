//! Plans: trees of steps, each of which fills some slots for every row that it yields.
//!
//! The binder makes a plan that already gives the right answer. The planner turns it into one
//! that gives it sooner.

mod access;
mod bulk;
mod cached;
mod condition;
mod decorrelate;
mod estimate;
mod explain;
mod join;
mod modify;
mod optimize;
mod planner;
mod prune;
mod selectivity;
mod walk;
mod window;
mod with;

use std::sync::Arc;

pub(crate) use bulk::Accelerate;
pub(crate) use cached::CachedScan;
use compact_str::CompactString;
pub(crate) use condition::implies;
pub(crate) use explain::{ExplainOptions, explain};
pub use join::JoinKind;
pub(crate) use join::{Join, Lookup};
pub(crate) use modify::*;
pub(crate) use planner::optimize;
use tarn_mvcc::{Direction, RowLock, SpaceId};
use tarn_types::{Type, key};
pub(crate) use window::{
    Exclusion, Frame, FrameBound, FrameOffset, FrameUnit, Window, WindowCall, WindowFunction,
};
pub(crate) use with::{CteScan, Recursion, With, WorkScan};

use crate::Column;
use crate::catalog::Table;
use crate::catalog::system::SystemTable;
use crate::expr::{Expr, Op, Slot};
use crate::table::Storage;

/// A whole statement, ready to run.
pub(crate) struct Program {
    pub verb: Verb,
    pub query: Query,
    /// `None` if the statement returns no rows.
    pub columns: Option<Arc<[Column]>>,
    /// Those in expressions, and the queries of WITH.
    pub subqueries: Vec<Query>,
    /// The writes in WITH, by their positions among the subqueries.
    pub writes: Vec<(usize, Verb)>,
    /// By slot.
    pub labels: Vec<Label>,
    /// The strongest row lock that the statement asks for by name.
    pub locks_rows: Option<RowLock>,
    pub step_count: usize,
    /// The tables that a join reads in full, with the rows that each had when it was planned.
    pub assumed_sizes: Vec<(SpaceId, f64)>,
}

impl Program {
    /// Returns one that does nothing, but has room for evaluating expressions.
    pub fn of_slots(count: usize) -> Program {
        Program {
            verb: Verb::Select,
            query: Query::default(),
            columns: None,
            subqueries: Vec::new(),
            writes: Vec::new(),
            labels: vec![Label::default(); count],
            locks_rows: None,
            step_count: 0,
            assumed_sizes: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    Select,
    Insert,
    Update,
    Delete,
    Merge,
}

/// A plan, and what to compute from each of its rows.
#[derive(Clone)]
pub(crate) struct Query {
    pub plan: Plan,
    pub outputs: Vec<Expr>,
}

impl Default for Query {
    fn default() -> Query {
        Query { plan: Plan::unit(), outputs: Vec::new() }
    }
}

/// What messages and EXPLAIN call a slot.
#[derive(Clone, Default)]
pub(crate) struct Label {
    pub relation: CompactString,
    pub column: CompactString,
}

#[derive(Clone)]
pub(crate) struct Plan {
    pub step: Step,
    pub inputs: Vec<Plan>,
    /// These two are set by the planner. No other step of the program has the number.
    pub estimate: Estimate,
    pub number: usize,
}

/// For one run of a plan.
#[derive(Clone, Copy, Default)]
pub(crate) struct Estimate {
    pub rows: f64,
    pub cost: f64,
}

/// The parts are shared, so that a running operator can hold its own.
#[derive(Clone)]
pub(crate) enum Step {
    Scan(Arc<Scan>),
    System {
        table: &'static SystemTable,
        first: Slot,
    },
    Values(Arc<Values>),
    CteScan(Arc<CteScan>),
    CachedScan(Arc<CachedScan>),
    WorkScan(Arc<WorkScan>),
    With(Arc<With>),
    Recursion(Arc<Recursion>),
    Filter(Arc<Expr>),
    /// Fills more slots.
    Compute(Arc<Vec<(Slot, Expr)>>),
    Expand(Arc<Expand>),
    Join(Arc<Join>),
    Lookup(Arc<Lookup>),
    Aggregate(Arc<Aggregate>),
    Window(Arc<Window>),
    /// Keeps the first row for each value of the expressions.
    Distinct(Arc<Vec<Expr>>),
    Sort(Arc<Sort>),
    Limit(Arc<Limit>),
    SetOperation(Arc<SetOperation>),
    Lock(Arc<Lock>),
    Modify(Arc<Modify>),
    /// Has the lake run the steps below, down to the next `Feed` steps.
    Accelerate(Arc<Accelerate>),
    Feed,
}

/// One use of a table in a statement. Its slots are its columns, then the system columns.
#[derive(Clone)]
pub(crate) struct TableUse {
    pub table: Arc<Table>,
    pub storage: Storage,
    pub when: crate::history::When,
    pub first: Slot,
    pub alias: CompactString,
}

#[derive(Clone, Copy)]
pub(crate) enum SystemColumn {
    RowId,
    Xmin,
    Xmax,
    Command,
    TableOid,
}

impl SystemColumn {
    pub const COUNT: usize = 5;
    pub const NAMED: [(&str, SystemColumn, Type); 5] = [
        ("xmin", SystemColumn::Xmin, Type::XID),
        ("xmax", SystemColumn::Xmax, Type::XID),
        ("cmin", SystemColumn::Command, Type::CID),
        ("cmax", SystemColumn::Command, Type::CID),
        ("tableoid", SystemColumn::TableOid, Type::OID),
    ];
}

impl TableUse {
    pub fn column(&self, position: usize) -> Slot {
        Slot(self.first.0 + position)
    }

    pub fn system(&self, column: SystemColumn) -> Slot {
        self.column(self.table.columns.len() + column as usize)
    }

    pub fn columns(&self) -> std::ops::Range<usize> {
        self.first.0..self.first.0 + self.table.columns.len()
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> + use<> {
        (self.first.0..self.columns().end + SystemColumn::COUNT).map(Slot)
    }

    pub fn position_of(&self, slot: Slot) -> Option<usize> {
        self.columns().contains(&slot.0).then(|| slot.0 - self.first.0)
    }
}

#[derive(Clone)]
pub(crate) struct Scan {
    pub source: TableUse,
    /// Reads nothing of the table, and so is tested once, before any row is read.
    pub gate: Option<Expr>,
    pub index: Option<IndexAccess>,
    pub filter: Option<Expr>,
    /// The columns to decode before each of its [`tests`](Scan::tests), and then the others that
    /// are needed. So a row that fails early is hardly decoded.
    pub wanted: Vec<Vec<usize>>,
    pub wants_system_columns: bool,
}

impl Scan {
    pub fn tests(&self) -> &[Expr] {
        match &self.filter {
            Some(Expr { op: Op::And, args, .. }) => args,
            filter => filter.as_slice(),
        }
    }
}

#[derive(Clone)]
pub(crate) struct IndexAccess {
    /// The position of the index in the table's list.
    pub index: usize,
    /// What the leading columns equal.
    pub prefix: Vec<Probe>,
    /// Bounds on the values of the next column, each with whether it is inclusive.
    pub lower: Option<(Expr, bool)>,
    pub upper: Option<(Expr, bool)>,
    /// Whether it finds one row at most.
    pub is_single: bool,
    pub direction: Direction,
}

#[derive(Clone)]
pub(crate) enum Probe {
    Equal(Expr),
    /// Any element of an array.
    Any(Expr),
    Null,
}

#[derive(Clone)]
pub(crate) struct Values {
    pub slots: Vec<Slot>,
    pub rows: Vec<Vec<Expr>>,
}

/// Calls functions that return rows, side by side, for each row of the input.
#[derive(Clone)]
pub(crate) struct Expand {
    /// A result of several columns is a record.
    pub calls: Vec<(Slot, Expr)>,
    pub ordinality: Option<Slot>,
}

#[derive(Clone)]
pub(crate) struct Aggregate {
    /// A key that is a plain column keeps its slot.
    pub keys: Vec<(Slot, Expr)>,
    pub sets: Option<GroupingSets>,
    pub calls: Vec<(Slot, AggregateCall)>,
}

#[derive(Clone)]
pub(crate) struct GroupingSets {
    /// Gets the number of each group's set, from one.
    pub number: Slot,
    /// For each set, which keys it has.
    pub sets: Vec<Vec<bool>>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct AggregateCall {
    pub call: Expr,
    pub distinct: bool,
    pub filter: Option<Expr>,
    pub order: Vec<SortKey>,
}

#[derive(Clone, PartialEq)]
pub struct SortKey {
    pub expr: Expr,
    pub order: key::Order,
}

#[derive(Clone)]
pub(crate) struct Sort {
    pub keys: Vec<SortKey>,
    pub carried: Vec<Slot>,
    /// The limit just above, past which rows need not be kept.
    pub limit: Option<Arc<Limit>>,
}

#[derive(Clone, Default)]
pub(crate) struct Limit {
    pub count: Option<Expr>,
    pub offset: Option<Expr>,
    /// Under WITH TIES, the sort keys.
    pub ties: Vec<Expr>,
}

#[derive(Clone)]
pub(crate) struct SetOperation {
    pub kind: SetKind,
    pub slots: Vec<Slot>,
    /// For each input, what it puts in the slots. Only a union has more than two.
    pub outputs: Vec<Vec<Expr>>,
}

/// These are the ALL forms. The others have a `Distinct` step as well.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SetKind {
    Union,
    Intersect,
    Except,
}

#[derive(Clone)]
pub(crate) struct Lock {
    pub targets: Vec<(TableUse, RowLock, WaitPolicy)>,
    pub recheck: Recheck,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum WaitPolicy {
    Wait,
    Skip,
    Fail,
}

/// What Read Committed tests again when a row that it waited for has changed.
#[derive(Clone, Default)]
pub(crate) struct Recheck {
    /// In order, before the conditions.
    pub refreshes: Vec<Refresh>,
    pub conditions: Vec<Expr>,
}

/// Brings slots up to date with a row that has changed.
#[derive(Clone)]
pub(crate) enum Refresh {
    /// The condition of an outer join, and the slots that become null if it no longer holds.
    OuterJoin(Expr, Vec<Slot>),
    Compute(Slot, Expr),
}

impl Program {
    pub fn queries(&self) -> impl Iterator<Item = &Query> {
        [&self.query].into_iter().chain(&self.subqueries)
    }

    /// Returns whether the statement inserts, updates or deletes, be it only in WITH.
    pub fn changes_rows(&self) -> bool {
        self.verb != Verb::Select || !self.writes.is_empty()
    }

    /// Returns whether a write may have a RETURNING clause.
    pub fn reads_written_rows(&self) -> bool {
        self.columns.is_some() || !self.writes.is_empty()
    }

    /// Returns the statement's name for a message, if it changes or locks rows.
    pub fn write(&self) -> Option<&'static str> {
        match self.verb {
            Verb::Select if !self.writes.is_empty() => Some(Verb::Select.name()),
            Verb::Select => self.locks_rows.map(locking_statement),
            verb => Some(verb.name()),
        }
    }
}

impl Verb {
    pub fn name(self) -> &'static str {
        match self {
            Verb::Select => "SELECT",
            Verb::Insert => "INSERT",
            Verb::Update => "UPDATE",
            Verb::Delete => "DELETE",
            Verb::Merge => "MERGE",
        }
    }
}

fn locking_statement(lock: RowLock) -> &'static str {
    match lock {
        RowLock::KeyShare => "SELECT FOR KEY SHARE",
        RowLock::Share => "SELECT FOR SHARE",
        RowLock::NoKeyUpdate => "SELECT FOR NO KEY UPDATE",
        RowLock::Update => "SELECT FOR UPDATE",
    }
}

pub(crate) fn locking_clause(lock: RowLock) -> &'static str {
    locking_statement(lock).trim_start_matches("SELECT ")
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
        self.then(Step::Distinct(Arc::new(keys)))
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
