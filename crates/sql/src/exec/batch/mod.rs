//! Handing part of a plan to the batch engine, and running it row by row if the engine declines.

mod lower;
mod partitioned_scan;
mod shared_statement;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tarn_plan::{Accelerate, Plan, Slot};
use tarn_types::{Result, SqlState, Value};

use self::lower::Lowering;
pub use self::shared_statement::RemoteStatement;
use self::shared_statement::StatementGuard;
use super::{Execution, Input, Operator};
use crate::lake::batch;
use crate::lake::batch::{Columns, Run, Strategy};

const BATCH_ROWS: usize = 4096;

/// The operator above a part of a plan that is worth running in batches.
pub(super) struct Accelerator {
    step: Arc<Accelerate>,
    number: usize,
    plan: Plan,
    state: AcceleratorState,
}

enum AcceleratorState {
    Unopened,
    Batches(Box<BatchRun>),
    Rows(Input),
}

/// A query that the batch engine is running, with what is left of its last batch.
struct BatchRun {
    run: Box<dyn Run>,
    feeds: Vec<Feed>,
    /// The number of the accelerator's own step.
    number: usize,
    /// The row counters under EXPLAIN ANALYZE, each with the number of its step.
    counters: Vec<(usize, Arc<AtomicU64>)>,
    /// The number of the step below the accelerator, and how many rows have come from it.
    top: (usize, u64),
    rows_left: usize,
    columns: Vec<std::vec::IntoIter<Value>>,
    _guard: StatementGuard,
}

/// Runs steps of the row executor, and hands their rows to the batch engine.
struct Feed {
    /// `None` once the input has run out.
    input: Option<Input>,
    outputs: Vec<Slot>,
    /// The slots that the input's operators keep their place in. The accelerator's own rows
    /// overwrite these slots, so their values wait in `saved` between batches.
    fills: Vec<Slot>,
    saved: Vec<Value>,
}

impl Accelerator {
    pub fn new(plan: &Plan, step: Arc<Accelerate>) -> Accelerator {
        Accelerator {
            step,
            number: plan.number,
            plan: plan.inputs[0].clone(),
            state: AcceleratorState::Unopened,
        }
    }

    /// Tries each strategy in turn, and then the row executor. Until there is a first row, nothing
    /// is lost by starting again.
    fn open(&self, ex: &mut Execution) -> Result<AcceleratorState> {
        let distributed = ex.context.has_workers().then_some(Strategy::Distributed);
        for strategy in distributed.into_iter().chain([
            Strategy::Local,
            Strategy::Spilling,
            Strategy::SmallBatches,
        ]) {
            match self.attempt(strategy, ex) {
                Ok(Some(attempt)) => return Ok(AcceleratorState::Batches(Box::new(attempt))),
                Ok(None) => break,
                Err(error) if batch::is_declined(&error) => break,
                Err(error) if error.code == SqlState::OUT_OF_MEMORY => {}
                Err(error)
                    if error.code == SqlState::CONNECTION_FAILURE
                        && strategy == Strategy::Distributed =>
                {
                    tracing::warn!("{error}");
                    ex.context
                        .connection
                        .warn(error.with_detail("The query runs on this node instead."));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(AcceleratorState::Rows(ex.open(&self.plan)?))
    }

    fn attempt(&self, strategy: Strategy, ex: &mut Execution) -> Result<Option<BatchRun>> {
        let guard = StatementGuard::new(ex);
        let context = ex.context.clone();
        let mut lowering = Lowering::new(ex, guard.statement());
        let query = match lowering.query(&self.plan, &self.step, strategy) {
            // A constant that fails is an error only if a row needs it.
            Err(error) if batch::is_about_value(&error) => return Ok(None),
            query => query?,
        };
        let Lowering { feeds, counters, .. } = lowering;
        let run = context.lake()?.run(context.host(&ex.view)?, query)?;
        let mut attempt = BatchRun {
            run,
            feeds,
            number: self.number,
            counters,
            top: (self.plan.number, 0),
            rows_left: 0,
            columns: Vec::new(),
            _guard: guard,
        };
        attempt.next_batch(ex)?;
        Ok(Some(attempt))
    }
}

impl Operator for Accelerator {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        match &mut self.state {
            AcceleratorState::Unopened => {
                self.state = self.open(ex)?;
                self.next(ex)
            }
            AcceleratorState::Rows(input) => input.next(ex),
            AcceleratorState::Batches(attempt) => {
                ex.context.check()?;
                if attempt.rows_left == 0 && !attempt.next_batch(ex)? {
                    return Ok(false);
                }
                attempt.rows_left -= 1;
                ex.restore(&self.step.carried, attempt.columns.iter_mut().flat_map(Iterator::next));
                Ok(true)
            }
        }
    }
}

impl BatchRun {
    fn next_batch(&mut self, ex: &mut Execution) -> Result<bool> {
        let batch = self.run.advance(&mut |feed| self.feeds[feed.0].next_batch(ex))?;
        if let Some(profile) = &mut ex.profile {
            // A sort has no counter.
            let (top, rows) = &mut self.top;
            *rows += batch.as_ref().map_or(0, |batch| batch.rows as u64);
            profile.count(*top, *rows);
            self.counters.iter().for_each(|(step, rows)| profile.count(*step, rows.load(Relaxed)));
            profile.show_workers(self.number, self.run.workers());
        }
        let Some(Columns { rows, values }) = batch else { return Ok(false) };
        self.rows_left = rows;
        self.columns = values.into_iter().map(Vec::into_iter).collect();
        Ok(true)
    }
}

impl Feed {
    fn next_batch(&mut self, ex: &mut Execution) -> Result<Option<Columns>> {
        ex.restore(&self.fills, self.saved.drain(..));
        let mut batch = BatchBuilder::new(self.outputs.len());
        while batch.has_room()
            && let Some(input) = &mut self.input
        {
            match input.next(ex)? {
                true => batch.push(ex.save(&self.outputs)),
                false => self.input = None,
            }
        }
        self.saved.extend(ex.save(&self.fills));
        Ok(Some(batch.columns).filter(|columns| columns.rows > 0))
    }
}

/// A batch that is being filled.
struct BatchBuilder {
    columns: Columns,
    bytes: usize,
}

impl BatchBuilder {
    fn new(width: usize) -> BatchBuilder {
        BatchBuilder { columns: Columns { rows: 0, values: vec![Vec::new(); width] }, bytes: 0 }
    }

    fn has_room(&self) -> bool {
        self.columns.rows < BATCH_ROWS && self.bytes < batch::BATCH_BYTES
    }

    fn push(&mut self, row: impl Iterator<Item = Value>) {
        for (column, value) in self.columns.values.iter_mut().zip(row) {
            self.bytes += size_of::<Value>() + value.heap_bytes();
            column.push(value);
        }
        self.columns.rows += 1;
    }
}
