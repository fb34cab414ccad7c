//! Joins: by running the right side again for each left row, or by reading it into a hash table.

use std::sync::Arc;

use foldhash::HashMap;
use tarn_types::{Result, Value};

use super::{Budget, Execution, Input, Operator};
use crate::plan::{Join, JoinKind, Plan};

pub(super) fn open(left: Input, right: &Plan, join: Arc<Join>, ex: &Execution) -> Input {
    let right = right.clone();
    if join.keys.is_none() {
        return Box::new(Loop { join, left, right, matches: None, matched: false });
    }
    Box::new(Hashed {
        join,
        left: Some(left),
        right: Some(right),
        rows: Vec::new(),
        values: Vec::new(),
        buckets: HashMap::default(),
        key: Vec::new(),
        candidate: None,
        awaits_match: false,
        unmatched: 0,
        budget: Budget::new(&ex.context, "a hash join"),
    })
}

struct Loop {
    join: Arc<Join>,
    left: Input,
    right: Plan,
    /// The right side, running for the current left row.
    matches: Option<Input>,
    matched: bool,
}

impl Operator for Loop {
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
            (self.matches, self.matched) = (Some(ex.open(&self.right)?), false);
        }
    }
}

struct Hashed {
    join: Arc<Join>,
    /// `None` once it has run out.
    left: Option<Input>,
    /// `None` once it has been read. That waits for a left row, which there may never be.
    right: Option<Plan>,
    rows: Vec<Stored>,
    /// The carried values of all the rows, end to end.
    values: Vec<Value>,
    /// The first and the last row with each key.
    buckets: HashMap<Box<[Value]>, (usize, usize)>,
    key: Vec<Value>,
    /// The next row to try with the current left row.
    candidate: Option<usize>,
    /// Whether the current left row is to be yielded alone if nothing matches.
    awaits_match: bool,
    /// How far a full join has got with the right rows that never matched.
    unmatched: usize,
    budget: Budget,
}

struct Stored {
    next_with_key: Option<usize>,
    matched: bool,
}

impl Hashed {
    fn build(&mut self, ex: &mut Execution) -> Result<()> {
        let Some(plan) = self.right.take() else { return Ok(()) };
        let mut right = ex.open(&plan)?;
        while right.next(ex)? {
            ex.eval_into(self.join.keys.iter().flatten().map(|(_, key)| key), &mut self.key)?;
            let (row, start) = (self.rows.len(), self.values.len());
            self.rows.push(Stored { next_with_key: None, matched: false });
            self.values.extend(ex.save(&self.join.carried[1]));
            self.budget.add_row(&self.values[start..])?;
            if self.key.iter().any(Value::is_null) {
                continue;
            }
            if let Some((_, last)) = self.buckets.get_mut(&self.key[..]) {
                self.rows[std::mem::replace(last, row)].next_with_key = Some(row);
            } else {
                self.budget.add_row(&self.key)?;
                self.buckets.insert(self.key[..].into(), (row, row));
            }
        }
        Ok(())
    }

    fn restore(&self, row: usize, ex: &mut Execution) {
        let slots = &self.join.carried[1];
        ex.restore(slots, self.values[row * slots.len()..].iter().cloned());
    }

    fn next_unmatched(&mut self, ex: &mut Execution) -> Result<bool> {
        self.build(ex)?;
        let Some(row) = (self.unmatched..self.rows.len()).find(|&row| !self.rows[row].matched)
        else {
            return Ok(false);
        };
        self.unmatched = row + 1;
        ex.set_null(&self.join.carried[0]);
        self.restore(row, ex);
        Ok(true)
    }
}

impl Operator for Hashed {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        loop {
            while let Some(row) = self.candidate {
                ex.context.check()?;
                self.candidate = self.rows[row].next_with_key;
                self.restore(row, ex);
                if ex.passes(&self.join.condition)? {
                    (self.rows[row].matched, self.awaits_match) = (true, false);
                    return Ok(true);
                }
            }
            if std::mem::take(&mut self.awaits_match) {
                ex.set_null(&self.join.carried[1]);
                return Ok(true);
            }
            if self.left.as_mut().map_or(Ok(false), |left| left.next(ex))? {
                self.build(ex)?;
                ex.eval_into(self.join.keys.iter().flatten().map(|(key, _)| key), &mut self.key)?;
                self.candidate = self.buckets.get(&self.key[..]).map(|(first, _)| *first);
                self.awaits_match = self.join.kind != JoinKind::Inner;
            } else {
                self.left = None;
                return Ok(self.join.kind == JoinKind::Full && self.next_unmatched(ex)?);
            }
        }
    }
}
