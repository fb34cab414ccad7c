//! Tarn's expressions and plans, and the planner.
//!
//! The binder makes a plan that already gives the right answer. The planner turns it into one that
//! gives it sooner, and learns all that it needs of the database through [`PlannerEnv`].
//!
//! | Module | Job |
//! |---|---|
//! | `expr` | Typed expressions over slots |
//! | `tree` | The steps of a plan, and the [`Program`] that holds a statement's plans |
//! | `planner` | Access paths, join order, and the parts that run in batches |
//! | `explain` | A plan in words |

mod env;
mod explain;
mod expr;
mod planner;
mod stack;
mod tree;

pub use self::env::{PlanCacheMode, PlannerEnv, PlannerSettings};
pub use self::explain::{Analysis, ExplainOptions, Measurement, explain};
pub use self::expr::{
    Callee, DefaultFormats, Derivation, Expr, OMITTED, Op, OrderedSet, Slot, Slots, SubqueryKind,
    call_builtin, formats_are_overridden, is_identical,
};
pub use self::planner::PartitionEnv;
pub use self::planner::{implies, optimize};
pub use self::stack::check_stack;
pub use self::tree::{
    Accelerate, Action, Aggregate, AggregateCall, Assignments, BatchAggregate, CachedScan, Change,
    Column, ConflictUpdate, CteScan, Distinct, Exclusion, Expand, Frame, FrameBound, FrameOffset,
    FrameUnit, GroupingSets, IndexAccess, IndexExprs, InvertedAccess, Join, JoinKind, KeyTest,
    Label, Limit, Lock, Lookup, Merge, Modify, Narrowing, OnConflict, Plan, Probe, Program, Query,
    Recheck, Recursion, Refresh, RowAccess, Scan, SetKind, SetOperation, Sort, SortKey, Step,
    SystemColumn, SystemScan, TableExprs, TableUse, TransitionScan, Values, Verb, WaitPolicy, When,
    WhenClause, Window, WindowCall, WindowFunction, With, WorkScan, locking_clause,
};
pub use self::tree::{Append, BoundCheck};

pub use self::tree::{BoundTrigger, BoundTriggers, TransitionNames};
pub use self::tree::{PolicyCheck, WritePolicies};
