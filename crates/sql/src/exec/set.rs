//! DISTINCT, UNION, INTERSECT and EXCEPT.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tarn_catalog::Budget;
use tarn_plan::{Expr, SetKind, SetOperation};
use tarn_types::{Result, Value};

use super::{Execution, Input, Operator};

pub(super) struct Distinct {
    input: Input,
    keys: Arc<Vec<Expr>>,
    seen: HashSet<Box<[Value]>>,
    key: Vec<Value>,
    budget: Budget,
}

impl Distinct {
    pub fn new(input: Input, keys: Arc<Vec<Expr>>, ex: &Execution) -> Distinct {
        let budget = Budget::new(&ex.context.connection.memory, "the distinct rows of a query");
        Distinct { input, keys, seen: HashSet::default(), key: Vec::new(), budget }
    }
}

impl Operator for Distinct {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        while self.input.next(ex)? {
            ex.eval_into(&*self.keys, &mut self.key)?;
            if !self.seen.contains(&self.key[..]) {
                self.budget.add_row(&self.key)?;
                self.seen.insert(self.key[..].into());
                return Ok(true);
            }
        }
        Ok(false)
    }
}

pub(super) struct SetOperator {
    operation: Arc<SetOperation>,
    /// Each input becomes `None` when it runs out.
    inputs: Vec<Option<Input>>,
    /// The position of the input that a union is reading.
    current: usize,
    /// How many more times each row of the right side can match.
    right_rows: HashMap<Box<[Value]>, u64>,
    row: Vec<Value>,
    budget: Budget,
}

impl SetOperator {
    pub fn new(inputs: Vec<Input>, operation: Arc<SetOperation>, ex: &Execution) -> SetOperator {
        let budget = Budget::new(&ex.context.connection.memory, "a set operation");

        let inputs = inputs.into_iter().map(Some).collect();
        SetOperator {
            operation,
            inputs,
            current: 0,
            right_rows: HashMap::default(),
            row: Vec::new(),
            budget,
        }
    }

    fn read(&mut self, side: usize, ex: &mut Execution) -> Result<bool> {
        if !self.inputs[side].as_mut().map_or(Ok(false), |input| input.next(ex))? {
            self.inputs[side] = None;
            return Ok(false);
        }
        ex.eval_into(&self.operation.outputs[side], &mut self.row)?;
        Ok(true)
    }

    fn read_any(&mut self, ex: &mut Execution) -> Result<bool> {
        while self.current < self.inputs.len() {
            if self.read(self.current, ex)? {
                return Ok(true);
            }
            self.current += 1;
        }
        Ok(false)
    }

    /// Reads the next left row that has a match on the right, or that has none if `with_match` is
    /// false.
    fn read_left(&mut self, with_match: bool, ex: &mut Execution) -> Result<bool> {
        let compared = self.operation.compared;
        while self.read(1, ex)? {
            if let Some(count) = self.right_rows.get_mut(&self.row[..compared]) {
                *count += 1;
            } else {
                self.budget.add_row(&self.row)?;
                self.right_rows.insert(self.row[..compared].into(), 1);
            }
        }
        while self.read(0, ex)? {
            let count = self.right_rows.get_mut(&self.row[..compared]).filter(|count| **count > 0);
            if count.map(|count| *count -= 1).is_some() == with_match {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Operator for SetOperator {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        let found = match self.operation.kind {
            SetKind::Union => self.read_any(ex)?,
            SetKind::Intersect => self.read_left(true, ex)?,
            SetKind::Except => self.read_left(false, ex)?,
        };
        ex.restore(&self.operation.slots, self.row.drain(..));
        Ok(found)
    }
}
