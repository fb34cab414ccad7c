//! Joins. A nested loop runs the right side again for each left row. A hash join reads the right
//! side, its build side, into a hash table, and probes that with each left row.

use std::sync::Arc;

use tarn_plan::{Join, JoinKind, Plan};
use tarn_types::{Result, Value};

use super::buffer::HashTable;
use super::lookup::ReusedInput;
use super::{Execution, Input, Operator};

pub(super) fn open(left: Input, right: &Plan, join: Arc<Join>) -> Input {
    let right = right.clone();
    if join.keys.is_none() {
        return Box::new(NestedLoopJoin { join, left, right, matches: None, matched: false });
    }
    Box::new(HashJoin {
        join,
        left: Some(left),
        right,
        table: None,
        matched: Vec::new(),
        key: Vec::new(),
        candidate: None,
        awaits_match: false,
        unmatched: 0,
    })
}

struct NestedLoopJoin {
    join: Arc<Join>,
    left: Input,
    right: Plan,
    /// The right side, running for the current left row.
    matches: Option<Input>,
    matched: bool,
}

impl Operator for NestedLoopJoin {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        loop {
            if let Some(matches) = &mut self.matches {
                while matches.next(ex)? {
                    if ex.passes(&self.join.condition)? {
                        self.matched = true;
                        return Ok(true);
                    }
                }
                self.matches = None;
                if !self.matched && self.join.kind == JoinKind::Left {
                    ex.set_null(&self.join.carried[1]);
                    return Ok(true);
                }
            }
            if !self.left.next(ex)? {
                return Ok(false);
            }
            self.matches = Some(ex.open(&self.right)?);
            self.matched = false;
        }
    }
}

struct HashJoin {
    join: Arc<Join>,
    /// The probe side. `None` once it has run out.
    left: Option<Input>,
    right: Plan,
    /// The rows of the build side. They are read only at the first left row, since there may be
    /// none.
    table: Option<Arc<HashTable>>,
    /// Whether each row of the table has matched, if the kind of join needs to know.
    matched: Vec<bool>,
    key: Vec<Value>,
    /// The next row to try with the current left row.
    candidate: Option<usize>,
    /// Whether the current left row is to be yielded alone if nothing matches.
    awaits_match: bool,
    /// The position from which to look for the next right row that never matched.
    unmatched: usize,
}

impl HashJoin {
    /// Builds the hash table if that has not been done, and returns whether it has any rows.
    fn build(&mut self, ex: &mut Execution) -> Result<bool> {
        let table = match (&self.table, ex.reused_inputs.get(&self.right.number)) {
            (Some(table), _) => return Ok(table.rows.len() > 0),
            (None, Some(ReusedInput::Hashed(table))) => table.clone(),
            _ => Arc::new(self.read_right(ex)?),
        };
        if self.join.is_reusable {
            ex.reused_inputs.insert(self.right.number, ReusedInput::Hashed(table.clone()));
        }
        if self.join.kind.keeps_unmatched_right() || self.join.kind == JoinKind::RightSemi {
            self.matched = vec![false; table.rows.len()];
        }
        Ok(self.table.insert(table).rows.len() > 0)
    }

    fn read_right(&mut self, ex: &mut Execution) -> Result<HashTable> {
        let Join { kind, keys, condition, carried, .. } = &*self.join;
        let needs_one_per_key = kind.only_tests_left() && condition.is_none();
        let mut table = HashTable::new(ex, "a hash join");
        let mut right = ex.open(&self.right)?;
        while right.next(ex)? {
            ex.eval_into(keys.iter().flatten().map(|(_, key)| key), &mut self.key)?;
            let is_useless = (needs_one_per_key && table.first(&self.key).is_some())
                || (!kind.keeps_unmatched_right() && self.key.iter().any(Value::is_null));
            if !is_useless {
                table.insert(&self.key, &carried[1], ex)?;
            }
        }
        Ok(table)
    }

    /// Goes on to the next match of the current left row that is to be yielded.
    fn next_match(&mut self, ex: &mut Execution) -> Result<bool> {
        let kind = self.join.kind;
        while let (Some(row), Some(table)) = (self.candidate, &self.table) {
            ex.context.check()?;
            self.candidate = table.after(row);
            if kind.swapped().only_tests_left() && self.matched[row] {
                // Without a condition, all the rows with one key match together.
                self.candidate.take_if(|_| self.join.condition.is_none());
                continue;
            }
            table.rows.restore(row, &self.join.carried[1], ex);
            if ex.passes(&self.join.condition)? {
                self.awaits_match = false;
                if let Some(matched) = self.matched.get_mut(row) {
                    *matched = true;
                }
                self.candidate.take_if(|_| kind.only_tests_left());
                if !matches!(kind, JoinKind::Anti | JoinKind::RightAnti) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn next_unmatched(&mut self, ex: &mut Execution) -> Result<bool> {
        self.build(ex)?;
        ex.context.check()?;
        let row = (self.unmatched..self.matched.len()).find(|&row| !self.matched[row]);
        let Some((row, table)) = row.zip(self.table.as_ref()) else { return Ok(false) };
        self.unmatched = row + 1;
        ex.set_null(&self.join.carried[0]);
        table.rows.restore(row, &self.join.carried[1], ex);
        Ok(true)
    }
}

impl Operator for HashJoin {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        let kind = self.join.kind;
        loop {
            if self.next_match(ex)? {
                return Ok(true);
            }
            if std::mem::take(&mut self.awaits_match) {
                ex.set_null(&self.join.carried[1]);
                return Ok(true);
            }
            if !self.left.as_mut().map_or(Ok(false), |left| left.next(ex))? {
                self.left = None;
                return Ok(kind.keeps_unmatched_right() && self.next_unmatched(ex)?);
            }
            if !self.build(ex)? && !kind.keeps_unmatched_left() {
                return Ok(false);
            }
            ex.eval_into(self.join.keys.iter().flatten().map(|(key, _)| key), &mut self.key)?;
            self.candidate = self.table.as_ref().and_then(|table| table.first(&self.key));
            self.awaits_match = kind.keeps_unmatched_left();
        }
    }
}
