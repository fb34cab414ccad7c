//! Joins. A nested loop runs the right side again for each left row. A hash join reads the right
//! side, its build side, into a hash table, and probes that with each left row.
//!
//! If the table has spilled, each probe reads a block of its file. Once that has cost as much as
//! reading the whole file, the remaining left rows are sorted by their hashes, so that they read
//! each block once. If the order of the left rows matters, their results are then sorted back.

use std::sync::Arc;

use tarn_plan::{Join, JoinKind, Plan};
use tarn_types::{Result, Value};

use super::lookup::ReusedInput;
use super::spill::{HashTable, HashTableBuilder, RowSorter, SortedRows, hash_of};
use super::{Execution, Input, Operator};

const WHAT: &str = "a hash join";

pub(super) fn open(left: Input, plan: &Plan, join: Arc<Join>) -> Input {
    let right = plan.inputs[1].clone();
    if join.keys.is_none() {
        return Box::new(NestedLoopJoin { join, left, right, matches: None, matched: false });
    }
    Box::new(HashJoin {
        join,
        left: ProbeSide::Streaming(left),
        keeps_order: plan.inputs[0].has_order(),
        right,
        table: None,
        matched: Vec::new(),
        key: Vec::new(),
        left_number: 0,
        streamed_rows_max: i64::MAX,
        candidate: None,
        awaits_match: false,
        unmatched: 0,
        reordered: None,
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
    left: ProbeSide,
    keeps_order: bool,
    right: Plan,
    /// The rows of the build side. They are read only at the first left row, since there may be
    /// none.
    table: Option<Arc<HashTable>>,
    /// A bit for each row of the table, set if it has matched, if the kind of join needs to know.
    matched: Vec<u64>,
    key: Vec<Value>,
    /// The position of the current row in the left side, from one.
    left_number: i64,
    /// How many left rows probe the table before the rest are sorted.
    streamed_rows_max: i64,
    /// The next row to try with the current left row.
    candidate: Option<usize>,
    /// Whether the current left row is to be yielded alone if nothing matches.
    awaits_match: bool,
    /// The position from which to look for the next right row that never matched.
    unmatched: usize,
    /// The results of the sorted left rows: the left row's position, and both sides' values.
    reordered: Option<SortedRows>,
}

enum ProbeSide {
    Streaming(Input),
    /// Each row's hash, position, key and carried values.
    Sorted(SortedRows),
    Done,
}

impl HashJoin {
    /// Builds the hash table if that has not been done, and returns whether it has any rows.
    fn build(&mut self, ex: &mut Execution) -> Result<bool> {
        let table = match (&self.table, ex.reused_inputs.get(&self.right.number)) {
            (Some(table), _) => return Ok(table.len() > 0),
            (None, Some(ReusedInput::Hashed(table))) => table.clone(),
            _ => Arc::new(self.read_right(ex)?),
        };
        if self.join.is_reusable {
            ex.reused_inputs.insert(self.right.number, ReusedInput::Hashed(table.clone()));
        }
        if self.join.kind.keeps_unmatched_right() || self.join.kind == JoinKind::RightSemi {
            self.matched = vec![0; table.len().div_ceil(64)];
        }
        // Without keys, every left row reads the whole table in any case.
        let has_keys = self.join.keys.iter().flatten().next().is_some();
        if let Some(blocks) = table.blocks().filter(|_| has_keys) {
            self.streamed_rows_max = blocks as i64;
        }
        Ok(self.table.insert(table).len() > 0)
    }

    fn read_right(&self, ex: &mut Execution) -> Result<HashTable> {
        let Join { kind, keys, condition, carried, .. } = &*self.join;
        let needs_one_per_key = kind.only_tests_left() && condition.is_none();
        let mut table = HashTableBuilder::new(ex.connection(), WHAT);
        let mut key = Vec::new();
        let mut right = ex.open(&self.right)?;
        while right.next(ex)? {
            ex.eval_into(keys.iter().flatten().map(|(_, key)| key), &mut key)?;
            let is_useless = (needs_one_per_key && table.has_in_memory(&key))
                || (!kind.keeps_unmatched_right() && key.iter().any(Value::is_null));
            if !is_useless {
                table.insert(&key, ex.save(&carried[1]))?;
            }
        }
        drop(right);
        table.finish()
    }

    /// Goes on to the next left row, and computes its key. Returns false if there is none, or if no
    /// left row can have a result.
    #[inline]
    fn next_left(&mut self, ex: &mut Execution) -> Result<bool> {
        if self.left_number == self.streamed_rows_max {
            self.sort_left(ex)?;
        }
        match &mut self.left {
            ProbeSide::Streaming(left) => {
                if left.next(ex)? && (self.build(ex)? || self.join.kind.keeps_unmatched_left()) {
                    let keys = self.join.keys.iter().flatten();
                    ex.eval_into(keys.map(|(key, _)| key), &mut self.key)?;
                    self.left_number += 1;
                    return Ok(true);
                }
            }
            ProbeSide::Sorted(rows) => {
                if let Some([_, number, rest @ ..]) = rows.next()? {
                    let carried = &self.join.carried[0];
                    let (key, values) = rest.split_at_mut(rest.len() - carried.len());
                    self.left_number = number.as_int()?;
                    self.key.swap_with_slice(key);
                    ex.restore_from(carried, values);
                    return Ok(true);
                }
            }
            ProbeSide::Done => {}
        }
        self.left = ProbeSide::Done;
        // Right rows that never matched come last.
        self.left_number = i64::MAX;
        Ok(false)
    }

    #[cold]
    fn sort_left(&mut self, ex: &mut Execution) -> Result<()> {
        let ProbeSide::Streaming(left) = &mut self.left else { return Ok(()) };
        let mut sorter = RowSorter::ascending(ex.connection(), WHAT, 1);
        let mut key = Vec::new();
        while left.next(ex)? {
            ex.eval_into(self.join.keys.iter().flatten().map(|(key, _)| key), &mut key)?;
            self.left_number += 1;
            let head = [hash_of(&key), self.left_number].map(Value::Int);
            let row = head.into_iter().chain(key.drain(..));
            sorter.push(row.chain(ex.save(&self.join.carried[0])))?;
        }
        self.left = ProbeSide::Sorted(sorter.finish()?);
        Ok(())
    }

    /// Goes on to the next match of the current left row that is to be yielded.
    #[inline]
    fn next_match(&mut self, ex: &mut Execution) -> Result<bool> {
        let kind = self.join.kind;
        while let (Some(row), Some(table)) = (self.candidate, &self.table) {
            ex.context.check()?;
            if kind.swapped().only_tests_left() && self.has_matched(row) {
                // Without a condition, all the rows with one key match together.
                self.candidate = match self.join.condition {
                    Some(_) => table.after(row, &self.key)?,
                    None => None,
                };
                continue;
            }
            table.restore(row, &self.join.carried[1], &mut ex.slots)?;
            self.candidate = table.after(row, &self.key)?;
            if ex.passes(&self.join.condition)? {
                self.awaits_match = false;
                if let Some(bits) = self.matched.get_mut(row / 64) {
                    *bits |= 1 << (row % 64);
                }
                self.candidate.take_if(|_| kind.only_tests_left());
                if !matches!(kind, JoinKind::Anti | JoinKind::RightAnti) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn has_matched(&self, row: usize) -> bool {
        self.matched[row / 64] & 1 << (row % 64) != 0
    }

    fn next_unmatched(&mut self, ex: &mut Execution) -> Result<bool> {
        self.build(ex)?;
        ex.context.check()?;
        let Some(table) = &self.table else { return Ok(false) };
        let Some(row) = (self.unmatched..table.len()).find(|&row| !self.has_matched(row)) else {
            return Ok(false);
        };
        self.unmatched = row + 1;
        ex.set_null(&self.join.carried[0]);
        table.restore(row, &self.join.carried[1], &mut ex.slots)?;
        Ok(true)
    }

    #[inline]
    fn next_result(&mut self, ex: &mut Execution) -> Result<bool> {
        let kind = self.join.kind;
        loop {
            if self.next_match(ex)? {
                return Ok(true);
            }
            if std::mem::take(&mut self.awaits_match) {
                ex.set_null(&self.join.carried[1]);
                return Ok(true);
            }
            if !self.next_left(ex)? {
                return Ok(kind.keeps_unmatched_right() && self.next_unmatched(ex)?);
            }
            self.candidate =
                self.table.as_ref().map_or(Ok(None), |table| table.first(&self.key))?;
            self.awaits_match = kind.keeps_unmatched_left();
        }
    }

    /// Sorts the current result and all that follow into the order of their left rows.
    #[cold]
    fn reorder(&mut self, ex: &mut Execution) -> Result<SortedRows> {
        let mut sorter = RowSorter::ascending(ex.connection(), WHAT, 1);
        loop {
            let [left, right] = self.join.carried.each_ref().map(|slots| ex.save(slots));
            sorter.push([Value::Int(self.left_number)].into_iter().chain(left).chain(right))?;
            if !self.next_result(ex)? {
                self.table = None;
                return sorter.finish();
            }
        }
    }
}

impl Operator for HashJoin {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        if self.reordered.is_none() {
            let found = self.next_result(ex)?;
            if !(found && self.keeps_order && matches!(self.left, ProbeSide::Sorted(_))) {
                return Ok(found);
            }
            self.reordered = Some(self.reorder(ex)?);
        }
        let Some(row) = self.reordered.as_mut().map_or(Ok(None), SortedRows::next)? else {
            return Ok(false);
        };
        let [left, right] = &self.join.carried;
        ex.restore_from(left, &mut row[1..]);
        ex.restore_from(right, &mut row[1 + left.len()..]);
        Ok(true)
    }
}
