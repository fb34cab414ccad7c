//! WITH queries: their shared rows, recursion, and the writes that must run to their end.

use std::sync::Arc;

use parking_lot::Mutex;
use tarn_plan::{CteScan, Plan, Recursion, Slot, WorkScan, check_stack};
use tarn_types::{Error, Result, Value};

use super::spill::{RowSet, RowStore};
use super::{Execution, Input, Operator};

/// The rows that a WITH query has made so far.
pub(super) struct CteRows {
    /// The run of the WITH clause that the rows belong to.
    run: Value,
    /// `None` once the query has run out.
    source: Option<Input>,
    /// `None` if each row is read once at most, as it is made.
    rows: Option<RowStore>,
    count: usize,
    row: Vec<Value>,
}

impl Execution {
    /// Gives a slot a value that it has not had before.
    pub(super) fn renew(&mut self, slot: Slot) {
        self.runs += 1;
        self.slots[slot.0] = Value::Int(self.runs);
    }

    /// Runs the writes in WITH to their end, whether or not their rows were read. As in PostgreSQL,
    /// the last write goes first.
    pub(super) fn finish_writes(&mut self) -> Result<()> {
        for &(index, _) in self.program.clone().writes.iter().rev() {
            let mut row = self.ctes.get(&index).map_or(0, |cte| cte.count);
            while self.read_cte(index, &Value::Null, row, &[])? {
                row += 1;
            }
        }
        Ok(())
    }

    /// Puts a row of a WITH query in `slots`, and returns whether it exists. Each reader asks for
    /// the rows in order.
    fn read_cte(&mut self, index: usize, run: &Value, row: usize, slots: &[Slot]) -> Result<bool> {
        check_stack()?;
        self.context.check()?;
        let program = self.program.clone();
        let query = &program.subqueries[index];
        let mut cte = match self.ctes.remove(&index) {
            Some(cte) if cte.run == *run => cte,
            _ => Box::new(CteRows {
                run: run.clone(),
                source: Some(self.open(&query.plan)?),
                rows: (!program.is_streamed(index))
                    .then(|| RowStore::new(self.connection(), "the rows of a WITH query")),
                count: 0,
                row: Vec::new(),
            }),
        };
        while row >= cte.count
            && let Some(source) = &mut cte.source
        {
            if source.next(self)? {
                self.eval_into(&query.outputs, &mut cte.row)?;
                cte.count += 1;
                if let Some(rows) = &mut cte.rows {
                    rows.push(cte.row.drain(..))?;
                }
            } else {
                cte.source = None;
            }
        }
        let exists = row < cte.count;
        match &mut cte.rows {
            _ if !exists => {}
            Some(rows) => self.restore(slots, rows.row(row)?.iter().cloned()),
            None => self.restore(slots, cte.row.drain(..)),
        }
        self.ctes.insert(index, cte);
        Ok(exists)
    }
}

pub(super) struct CteReader {
    scan: Arc<CteScan>,
    run: Value,
    next: usize,
}

impl CteReader {
    pub fn new(scan: Arc<CteScan>, ex: &mut Execution) -> Result<CteReader> {
        let run = scan.run.as_ref().map_or(Ok(Value::Null), |run| ex.eval(run))?;
        Ok(CteReader { scan, run, next: 0 })
    }
}

impl Operator for CteReader {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        self.next += 1;
        ex.read_cte(self.scan.index, &self.run, self.next - 1, &self.scan.slots)
    }
}

pub(super) struct RecursiveUnion {
    recursion: Arc<Recursion>,
    again: Plan,
    input: Input,
    /// Which of the step's inputs is running.
    side: usize,
    /// The rows of this round, which the next round reads.
    made: RowStore,
    seen: RowSet,
    row: Vec<Value>,
}

impl RecursiveUnion {
    const WHAT: &str = "a recursive query";

    pub fn new(
        first: Input,
        again: &Plan,
        recursion: Arc<Recursion>,
        ex: &Execution,
    ) -> RecursiveUnion {
        RecursiveUnion {
            recursion,
            again: again.clone(),
            input: first,
            side: 0,
            made: RowStore::new(ex.connection(), Self::WHAT),
            seen: RowSet::new(ex.connection(), Self::WHAT),
            row: Vec::new(),
        }
    }
}

impl Operator for RecursiveUnion {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        let Recursion { slots, outputs, distinct, round } = &*self.recursion;
        loop {
            while self.input.next(ex)? {
                ex.eval_into(&outputs[self.side], &mut self.row)?;
                if *distinct && !self.seen.insert(&self.row)? {
                    continue;
                }
                self.made.push(self.row.iter().cloned())?;
                ex.restore(slots, self.row.drain(..));
                return Ok(true);
            }
            if self.made.len() == 0 {
                ex.work_tables.remove(&round.0);
                return Ok(false);
            }
            let work =
                std::mem::replace(&mut self.made, RowStore::new(ex.connection(), Self::WHAT));
            ex.work_tables.insert(round.0, Arc::new(Mutex::new(work)));
            ex.renew(*round);
            self.input = ex.open(&self.again)?;
            self.side = 1;
        }
    }
}

pub(super) struct WorkReader {
    scan: Arc<WorkScan>,
    rows: Arc<Mutex<RowStore>>,
    next: usize,
}

impl WorkReader {
    pub fn new(scan: Arc<WorkScan>, ex: &Execution) -> Result<WorkReader> {
        let rows = scan.round.as_slot().and_then(|round| ex.work_tables.get(&round.0));
        let rows = rows.ok_or_else(|| Error::internal("a recursive query is not running"))?;
        Ok(WorkReader { rows: rows.clone(), scan, next: 0 })
    }
}

impl Operator for WorkReader {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        ex.context.check()?;
        let mut rows = self.rows.lock();
        let exists = self.next < rows.len();
        if exists {
            ex.restore(&self.scan.slots, rows.row(self.next)?.iter().cloned());
            self.next += 1;
        }
        Ok(exists)
    }
}
