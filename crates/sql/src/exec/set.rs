//! UNION ALL, INTERSECT ALL and EXCEPT ALL.
//!
//! If the right side's rows do not fit in memory, both sides are sorted together, so that the left
//! rows follow the right rows that equal them.

use std::iter::repeat_n;
use std::sync::Arc;

use foldhash::HashMap;
use tarn_plan::{SetKind, SetOperation};
use tarn_types::{Result, Value};

use super::spill::{Quota, RowSorter, SortedRows, hash_of};
use super::{Execution, Input, Operator};

const WHAT: &str = "a set operation";

pub(super) struct SetOperator {
    operation: Arc<SetOperation>,
    /// Each input becomes `None` when it runs out.
    inputs: Vec<Option<Input>>,
    /// The position of the input that a union is reading.
    current: usize,
    /// How many more times each row of the right side can match.
    right_rows: HashMap<Box<[Value]>, i64>,
    row: Vec<Value>,
    quota: Quota,
    spilled: Option<Box<SpilledRows>>,
}

struct SpilledRows {
    /// A hash, the row, and how many right rows it stands for, which is null for a left row.
    rows: SortedRows,
    /// The compared values of the last right row, and how many more times they can match.
    right: Vec<Value>,
    count: i64,
}

impl SetOperator {
    pub fn new(inputs: Vec<Input>, operation: Arc<SetOperation>, ex: &Execution) -> SetOperator {
        let inputs = inputs.into_iter().map(Some).collect();
        SetOperator {
            operation,
            inputs,
            current: 0,
            right_rows: HashMap::default(),
            row: Vec::new(),
            quota: Quota::new(ex.connection(), WHAT),
            spilled: None,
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
                self.quota.add_row(&self.row)?;
                self.right_rows.insert(self.row[..compared].into(), 1);
                if self.quota.is_full() {
                    self.spilled = Some(Box::new(self.spill(ex)?));
                }
            }
        }
        if let Some(spilled) = &mut self.spilled {
            return spilled.read_left(with_match, compared, &mut self.row);
        }
        while self.read(0, ex)? {
            let count = self.right_rows.get_mut(&self.row[..compared]).filter(|count| **count > 0);
            if count.map(|count| *count -= 1).is_some() == with_match {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Sorts the right rows that are in memory with all that remains of both sides.
    #[cold]
    fn spill(&mut self, ex: &mut Execution) -> Result<SpilledRows> {
        let compared = self.operation.compared;
        let uncompared = self.row.len() - compared;
        let mut sorter = RowSorter::ascending(ex.connection(), WHAT, 1 + compared);
        for (key, count) in std::mem::take(&mut self.right_rows) {
            let row = [Value::Int(hash_of(&key))].into_iter().chain(key);
            sorter.push(row.chain(repeat_n(Value::Null, uncompared)).chain([count.into()]))?;
        }
        self.quota.clear();
        for (side, count) in [(1, Value::Int(1)), (0, Value::Null)] {
            while self.read(side, ex)? {
                let hash = Value::Int(hash_of(&self.row[..compared]));
                sorter.push([hash].into_iter().chain(self.row.drain(..)).chain([count.clone()]))?;
            }
        }
        Ok(SpilledRows { rows: sorter.finish()?, right: Vec::new(), count: 0 })
    }
}

impl SpilledRows {
    fn read_left(
        &mut self,
        with_match: bool,
        compared: usize,
        out: &mut Vec<Value>,
    ) -> Result<bool> {
        while let Some([_, row @ .., count]) = self.rows.next()? {
            if self.right != row[..compared] {
                self.count = 0;
            }
            if let Value::Int(count) = count {
                row[..compared].clone_into(&mut self.right);
                self.count += *count;
                continue;
            }
            let has_match = self.count > 0;
            self.count -= i64::from(has_match);
            if has_match == with_match {
                out.clear();
                out.extend(row.iter_mut().map(std::mem::take));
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
