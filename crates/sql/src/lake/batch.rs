//! The part of a plan that a lake runs a batch at a time, on all cores.
//!
//! The expressions are the row executor's own, with everything that is constant for the run folded.
//! So an [`Evaluator`] can work out, row by row, whatever the batch engine has no kernel for.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use serde::{Deserialize, Serialize};
use tarn_catalog::Relation;
use tarn_plan::{BatchAggregate, Expr, JoinKind, Slot, SortKey};
use tarn_types::{Error, Result, SqlState, Type, Value};

use super::{Host, Test};

pub struct Query {
    pub root: Node,
    pub order: Vec<SortKey>,
    /// The slots of the result.
    pub outputs: Vec<Slot>,
    /// How many of the sorted rows are wanted.
    pub limit: Option<usize>,
    /// Whether the rows must come in the order of the table that streams through the plan.
    pub is_in_order: bool,
    /// Whether all the input is read before the first row is yielded. Only such a query may
    /// [`decline`] once it has started.
    pub is_blocking: bool,
    pub strategy: Strategy,
    pub evaluator: Evaluator,
}

/// The ways to run a query, in the order in which they are tried.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Strategy {
    /// Spread over the server's worker processes.
    Distributed,
    #[default]
    Local,
    /// Joining by sorting, and sorting all rows whatever the limit. That is slower, but can spill.
    Spilling,
    /// Spilling, and slower again, in batches so small that they fit even if the rows are wide.
    SmallBatches,
}

impl Strategy {
    pub fn is_spilling(self) -> bool {
        matches!(self, Strategy::Spilling | Strategy::SmallBatches)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Node {
    pub step: Step,
    pub inputs: Vec<Node>,
    /// The slots that the steps above this node need.
    pub outputs: Vec<Slot>,
    /// Counts the node's rows, under EXPLAIN ANALYZE.
    pub counter: Option<Arc<AtomicU64>>,
}

#[derive(Serialize, Deserialize)]
pub enum Step {
    Scan(Scan),
    Filter(Expr),
    Compute(Vec<(Slot, Expr)>),
    /// The first input is the probe side, and the second is the build side.
    Join {
        kind: JoinKind,
        keys: Vec<(Expr, Expr)>,
        condition: Option<Expr>,
    },
    Aggregate {
        keys: Vec<(Slot, Expr)>,
        calls: Vec<(Slot, Call)>,
    },
    /// All the inputs have the same outputs.
    Union,
}

#[derive(Serialize, Deserialize)]
pub struct Scan {
    pub source: Source,
    pub columns: Vec<Column>,
    pub filter: Option<Expr>,
}

#[derive(Serialize, Deserialize)]
pub struct Column {
    pub slot: Slot,
    pub ty: Type,
    pub typmod: i32,
}

#[derive(Serialize, Deserialize)]
pub enum Source {
    /// A lake table, with the position of each column.
    #[serde(skip)]
    Files { host: Host, table: Arc<Relation>, positions: Vec<usize>, tests: Vec<(usize, Test)> },
    /// A row table.
    #[serde(skip)]
    Table(Box<dyn TableScan>),
    /// Steps that only the statement's own thread can run.
    #[serde(skip)]
    Feed(FeedId),
    /// A lake table whose files the lake has listed for its workers, by its place among those lists.
    Listed(usize),
}

#[derive(Clone, Copy)]
pub struct FeedId(pub(crate) usize);

#[derive(Serialize, Deserialize)]
pub struct Call {
    pub function: BatchAggregate,
    /// The argument, which is null in the rows that the call's FILTER leaves out.
    pub argument: Expr,
    pub is_distinct: bool,
    pub result: Type,
}

/// The most that a batch of several rows should take. A count of rows is not enough, since a row
/// can be of any width.
pub const BATCH_BYTES: usize = 4 << 20;

/// Some rows, column by column.
pub struct Columns {
    pub rows: usize,
    pub values: Vec<Vec<Value>>,
}

/// Returns the next rows of a feed.
pub type Feeder<'a> = dyn FnMut(FeedId) -> Result<Option<Columns>> + 'a;

/// A running query. Dropping it stops the work.
pub trait Run: Send {
    fn advance(&mut self, feeder: &mut Feeder) -> Result<Option<Columns>>;

    /// Describes what each worker process has done so far.
    fn workers(&self) -> Vec<String>;
}

/// The code of a [`decline`]. Nothing else in Tarn has this code.
const DECLINED: SqlState = SqlState::INDICATOR_OVERFLOW;

/// Returns the error that hands a query back to the row executor.
pub fn decline(reason: &str) -> Error {
    Error::new(DECLINED, format!("batch execution cannot handle {reason}"))
}

/// Returns whether an error is about a value. Such an error counts only if the row executor meets
/// that value too.
pub fn is_about_value(error: &Error) -> bool {
    ["21", "22"].iter().any(|class| error.code.code().starts_with(class))
}

pub(crate) fn is_declined(error: &Error) -> bool {
    error.code == DECLINED
}

/// The code of a batch that is too large. Nothing else in Tarn has this code either.
const OVERSIZED: SqlState = SqlState::NULL_VALUE_NO_INDICATOR_PARAMETER;

/// Fails if the results for a batch are too large, and the batch can be divided and tried again.
pub fn check_batch_size(rows: usize, bytes: usize) -> Result<()> {
    if rows > 1 && bytes > BATCH_BYTES {
        return Err(Error::new(OVERSIZED, "the results for one batch are too large"));
    }
    Ok(())
}

pub fn is_oversized(error: &Error) -> bool {
    error.code == OVERSIZED
}

/// The only way from the batch engine's threads to the statement. The threads outlive the statement
/// by a moment, and must not prolong its transaction or its snapshot.
pub type Evaluator = Arc<dyn Evaluate>;

pub trait Evaluate: Send + Sync {
    fn setup(&self) -> Result<Setup>;

    /// Evaluates an expression for each row. `columns` holds the values of `slots`. Fails as
    /// [`check_batch_size`] does if the results are too large.
    fn eval(&self, expr: &Expr, slots: &[Slot], columns: Columns) -> Result<Vec<Value>>;

    /// Like [`eval`](Self::eval), but null may come out as false.
    fn test(&self, condition: &Expr, slots: &[Slot], columns: Columns) -> Result<Vec<Value>>;
}

/// What another process needs in order to evaluate a statement's portable expressions.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub(crate) formats: Arc<str>,
    pub(crate) slots: usize,
}

/// A scan of a row table, in parts that any thread may read.
pub trait TableScan: Send + Sync {
    fn parts(&self) -> usize;

    /// Reads the next rows of a part that pass the filter. `from` keeps the place: it starts as
    /// `Some(0)`, and is `None` at the end.
    fn read(&self, part: usize, from: &mut Option<u64>) -> Result<Option<Columns>>;
}
