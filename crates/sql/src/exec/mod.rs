//! The row executor. Each step of a plan becomes an operator that is asked for one row at a time.

mod aggregate;
mod append;
mod batch;
mod bulk_delete;
mod cached;
mod direct_load;
mod distinct;
mod eval;
mod expand;
mod function;
mod index_scan;
mod inverted_scan;
mod join;
mod lake;
mod lock;
mod lookup;
mod merge;
mod modify;
mod ordered_set;
mod partition;
mod policy;
mod profile;
mod rows;
mod scan;
mod session_function;
mod set;
mod simple;
mod sort;
mod spill;
mod start;
mod subquery;
mod subscript;
mod system_scan;
mod tally;
mod trigger_call;
mod triggered;
mod union_scan;
mod upsert;
mod value_set;
mod window;
mod with;

use std::collections::BTreeMap;
use std::sync::Arc;
use tarn_catalog::Oid;
use tarn_plan::TableUse;

use foldhash::HashMap;
use parking_lot::Mutex;
use tarn_catalog::Transient;
use tarn_mvcc::View;
use tarn_plan::{Expr, Plan, Program, Slot, Step, check_stack};
use tarn_types::{Result, Value};

pub use self::batch::RemoteStatement;
pub(crate) use self::function::{Interpreter, Returned, call_function, call_trigger, parse_body};
pub(crate) use self::index_scan::IndexScan;
pub(crate) use self::inverted_scan::InvertedScan;
pub(crate) use self::lake::LakeScan;
pub(crate) use self::profile::profile;
pub(crate) use self::scan::SeqScan;
pub(crate) use self::session_function::{SessionBody, TableBody, ValueBody};
pub(crate) use self::spill::{RowSorter, RowStore};
pub(crate) use self::system_scan::{KeyValues, Request, SystemRows};
pub(crate) use self::trigger_call::TriggerCall;
pub(crate) use self::union_scan::UnionScan;
use crate::cluster::Connection;
use crate::table::trigger::StatementTriggers;
use crate::table::{access_method, integrity, statement_start};
use crate::transaction::Context;

/// A running step of a plan.
pub(crate) trait Operator: Send {
    /// Fills the step's slots with the next row. Returns false at the end, and is not called after
    /// that.
    fn next(&mut self, ex: &mut Execution) -> Result<bool>;
}

type Input = Box<dyn Operator>;

/// One run of a program: all that its operators and expressions share.
pub(crate) struct Execution {
    pub context: Arc<Context>,
    pub view: View,
    pub program: Arc<Program>,
    pub parameters: Vec<Value>,
    slots: Vec<Value>,
    /// The values of the enclosing `With` expressions.
    subjects: Vec<Value>,
    subquery_results: Vec<subquery::SubqueryResults>,
    /// The rows of the WITH queries, by their positions among the subqueries.
    ctes: HashMap<usize, Box<with::CteRows>>,
    /// The last round of each running recursion, by the slot that numbers its rounds.
    work_tables: HashMap<usize, Arc<Mutex<RowStore>>>,
    /// The sorted rows of the large groups of ordered-set aggregates, end to end.
    ordered_sets: Option<Box<RowStore>>,
    /// The last value that [`renew`](Self::renew) gave out.
    runs: i64,
    /// How many expressions have been computed, modulo 256.
    steps: u8,
    /// The hash tables that outlive one run of their step, by the number of their input.
    reused_inputs: HashMap<usize, lookup::ReusedInput>,
    /// The rows of the cached views that have been read, by the number of their step.
    cached_rows: HashMap<usize, Arc<cached::CachedRows>>,
    /// The measurements of each step, under EXPLAIN ANALYZE.
    profile: Option<profile::Profile>,
    tally: tally::Tally,
    /// The partitions whose rows have been locked or written, by the first slot of the table that is named.
    partitions: BTreeMap<(Slot, Oid), Arc<partition::PartitionUse>>,
    /// The size of the wide values in the row that was loaded last.
    unpacked_bytes: usize,
    pub triggers: StatementTriggers,
    user_aggregates: Mutex<Vec<Arc<aggregate::UserAggregate>>>,
}

impl Execution {
    pub fn new(
        context: Arc<Context>,
        view: View,
        program: Arc<Program>,
        parameters: Vec<Value>,
    ) -> Execution {
        Execution {
            context,
            view,
            parameters,
            slots: vec![Value::Null; program.labels.len()],
            subjects: Vec::new(),
            subquery_results: program.subqueries.iter().map(|_| Default::default()).collect(),
            ctes: HashMap::default(),
            work_tables: HashMap::default(),
            ordered_sets: None,
            runs: 0,
            steps: 0,
            reused_inputs: HashMap::default(),
            cached_rows: HashMap::default(),
            profile: None,
            unpacked_bytes: 0,
            triggers: StatementTriggers::default(),
            user_aggregates: Mutex::default(),
            tally: tally::Tally::default(),
            partitions: BTreeMap::new(),
            program,
        }
    }

    fn open(&mut self, plan: &Plan) -> Result<Input> {
        check_stack()?;
        let operator = self.operator(plan)?;
        Ok(match &mut self.profile {
            Some(profile) => profile.watch(plan.number, operator),
            None => operator,
        })
    }

    fn operator(&mut self, plan: &Plan) -> Result<Input> {
        let mut input = |side: usize| self.open(&plan.inputs[side]);
        Ok(match &plan.step {
            Step::Scan(scan) => access_method(&scan.source.table).scan(scan.clone()),
            Step::Append(step) => append::open(step, plan, self)?,
            Step::System(scan) => Box::new(system_scan::SystemScan::new(scan, self)?),
            Step::Values(values) => Box::new(simple::ValuesScan {
                values: values.clone(),
                next: 0,
                held: Transient::default(),
            }),
            Step::CteScan(scan) => Box::new(with::CteReader::new(scan.clone(), self)?),
            Step::CachedScan(scan) => {
                Box::new(cached::CachedReader::new(scan.clone(), plan.number, self))
            }
            Step::WorkScan(scan) => Box::new(with::WorkReader::new(scan.clone(), self)?),
            Step::TransitionScan(scan) => {
                Box::new(triggered::TransitionReader::new(scan.clone(), self)?)
            }
            Step::With(with) => {
                self.renew(with.run);
                self.open(&plan.inputs[0])?
            }
            Step::Recursion(recursion) => Box::new(with::RecursiveUnion::new(
                input(0)?,
                &plan.inputs[1],
                recursion.clone(),
                self,
            )),
            Step::Window(window) => {
                let input = input(0)?;
                apart(|| Ok(Box::new(window::WindowOperator::new(input, window.clone(), self)?)))?
            }
            Step::Filter(condition) => {
                Box::new(simple::Filter { input: input(0)?, condition: condition.clone() })
            }
            Step::Compute(exprs) => Box::new(simple::Compute {
                input: input(0)?,
                exprs: exprs.clone(),
                held: Transient::default(),
            }),
            Step::Limit(limit) => Box::new(simple::Limiter::new(input(0)?, limit.clone(), self)?),
            Step::Expand(expand) => Box::new(expand::Expander::new(input(0)?, expand.clone())),
            Step::Join(join) => join::open(input(0)?, plan, join.clone()),
            Step::Lookup(lookup) => {
                Box::new(lookup::LookupScan::new(&plan.inputs[0], lookup.clone()))
            }
            Step::Aggregate(aggregate) => {
                let input = input(0)?;
                apart(|| {
                    Ok(Box::new(aggregate::HashAggregate::new(input, aggregate.clone(), self)))
                })?
            }
            Step::Distinct(step) => {
                Box::new(distinct::Deduplicator::new(input(0)?, plan, step.clone(), self))
            }
            Step::Sort(sort) => Box::new(sort::Sorter::new(input(0)?, sort.clone())),
            Step::SetOperation(operation) => {
                let inputs = (0..plan.inputs.len()).map(input).collect::<Result<_>>()?;
                Box::new(set::SetOperator::new(inputs, operation.clone(), self))
            }
            Step::Accelerate(step) => Box::new(batch::Accelerator::new(plan, step.clone())),
            Step::Feed | Step::Barrier => input(0)?,
            Step::Lock(lock) => Box::new(lock::Locker { input: input(0)?, lock: lock.clone() }),
            Step::Modify(modify) => {
                let input = input(0)?;
                apart(|| {
                    Ok(direct_load::open(
                        modify::Modifier::new(input, modify.clone(), self)?,
                        plan,
                        self,
                    ))
                })?
            }
        })
    }

    /// Evaluates an expression whose slots are numbered as the columns of `row` are.
    pub fn eval_for_row(&mut self, expr: &Expr, row: &[Value]) -> Result<Value> {
        expr.slots().for_each(|slot| self.slots[slot.0] = row[slot.0].clone());
        self.eval(expr)
    }

    /// Puts a row in the slots of a table that no step of the program scans.
    pub fn fill_columns(&mut self, source: &TableUse, row: &[Value]) {
        self.slots[source.columns()].clone_from_slice(row);
    }

    fn connection(&self) -> &Arc<Connection> {
        &self.context.connection
    }

    fn save(&self, slots: &[Slot]) -> impl Iterator<Item = Value> {
        slots.iter().map(|slot| self.slots[slot.0].clone())
    }

    fn restore(&mut self, slots: &[Slot], values: impl IntoIterator<Item = Value>) {
        for (slot, value) in slots.iter().zip(values) {
            self.slots[slot.0] = value;
        }
    }

    /// Moves the first values of a row into slots.
    fn restore_from(&mut self, slots: &[Slot], row: &mut [Value]) {
        self.restore(slots, row.iter_mut().map(std::mem::take));
    }

    fn set_null(&mut self, slots: &[Slot]) {
        self.restore(slots, std::iter::repeat(Value::Null));
    }
}

/// Builds a large operator in a stack frame of its own. The frame that opens its input is on the
/// stack once for each level of a plan, and so limits how deep a plan can be.
#[inline(never)]
fn apart(build: impl FnOnce() -> Result<Input>) -> Result<Input> {
    build()
}

/// A program that is yielding its rows. It owns its state, so a cursor can keep it.
pub(crate) struct Running {
    pub execution: Execution,
    root: Root,
    /// How many rows there have been so far.
    pub count: u64,
    /// Where the program's constraint events begin in the transaction's queue, if it is to handle
    /// them when it ends.
    pub checks_from: Option<usize>,
}

enum Root {
    Unopened,
    Open(Input),
    Finished,
}

impl Running {
    pub fn new(execution: Execution) -> Running {
        let writes = execution.program.changes_rows();
        let checks_from = writes.then(|| statement_start(&execution.context));
        Running { execution, root: Root::Unopened, count: 0, checks_from }
    }

    /// Goes back to before the first row. The view is the same, so the rows will be too.
    pub fn restart(&mut self) {
        self.root = Root::Unopened;
        self.count = 0;
    }

    /// Replaces the contents of `row` with the next row, or returns false.
    pub fn next(&mut self, row: &mut Vec<Value>) -> Result<bool> {
        let ex = &mut self.execution;
        let program = ex.program.clone();
        if let Root::Unopened = self.root {
            self.root = Root::Open(ex.open(&program.query.plan)?);
        }
        let Root::Open(root) = &mut self.root else { return Ok(false) };
        if !root.next(ex)? {
            self.root = Root::Finished;
            ex.finish_writes()?;
            if let Some(start) = self.checks_from {
                integrity::finish_statement(&ex.context, start, &mut ex.triggers)?;
            }
            return Ok(false);
        }
        self.count += 1;
        ex.eval_into(&program.query.outputs, row)?;
        Ok(true)
    }
}
