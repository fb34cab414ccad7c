//! Subqueries in expressions.

use std::sync::Arc;

use foldhash::HashMap;
use tarn_catalog::Budget;
use tarn_plan::{Expr, Op, SubqueryKind};
use tarn_types::{Array, Result, Value, bail, row};

use super::Execution;
use super::rows::has_null_field;
use super::spill::Quota;
use super::value_set::{Outcome, SpilledSetBuilder};

/// The most memory that the remembered results of one correlated subquery take.
const MEMO_BYTES_MAX: usize = 1 << 20;

/// The results of one subquery so far.
#[derive(Default)]
pub(super) enum SubqueryResults {
    #[default]
    None,
    /// The single result of a subquery that reads no outer slot.
    Only(Outcome, #[expect(dead_code, reason = "held until it is dropped")] Quota),
    ByOuterValues(Box<Memo>),
    /// No results are remembered, because the outer values seldom repeat.
    NotKept,
}

#[derive(Default)]
pub(super) struct Memo {
    /// The keys are the outer values as stored rows, which tell 1.0 from 1.00.
    results: HashMap<Vec<u8>, Value>,
    bytes: usize,
    hits: usize,
}

impl Execution {
    /// Evaluates what IN, ANY or ALL tests against, which may be too large for an array.
    pub(super) fn list(&mut self, list: &Expr) -> Result<Outcome> {
        match list.op {
            Op::Subquery { index, kind, volatile } => {
                self.subquery(index, kind, &list.args, volatile)
            }
            _ => self.eval(list).map(Outcome::Value),
        }
    }

    pub(super) fn subquery(
        &mut self,
        index: usize,
        kind: SubqueryKind,
        outer: &[Expr],
        volatile: bool,
    ) -> Result<Outcome> {
        let mut key = Vec::new();
        match &self.subquery_results[index] {
            SubqueryResults::Only(outcome, _) => return Ok(outcome.clone()),
            SubqueryResults::ByOuterValues(_) => row::encode(&self.arguments(outer)?, &mut key),
            SubqueryResults::None | SubqueryResults::NotKept => {}
        }
        if let SubqueryResults::ByOuterValues(memo) = &mut self.subquery_results[index]
            && let Some(value) = memo.results.get(&key)
        {
            memo.hits += 1;
            return Ok(Outcome::Value(value.clone()));
        }
        let mut quota = Quota::new(self.connection(), "the result of a subquery");
        let outcome = self.run_subquery(index, kind, &mut quota)?;
        let results = &mut self.subquery_results[index];
        match results {
            SubqueryResults::None if outer.is_empty() => {
                *results = SubqueryResults::Only(outcome.clone(), quota)
            }
            SubqueryResults::None if !volatile => {
                *results = SubqueryResults::ByOuterValues(Box::default())
            }
            SubqueryResults::ByOuterValues(memo) if let Outcome::Value(value) = &outcome => {
                let bytes = Budget::ROW_BYTES + key.len() + value.heap_bytes();
                if memo.bytes + bytes <= MEMO_BYTES_MAX {
                    memo.bytes += bytes;
                    memo.results.insert(key, value.clone());
                } else if memo.hits * 8 < memo.results.len() {
                    *results = SubqueryResults::NotKept;
                }
            }
            _ => {}
        }
        Ok(outcome)
    }

    fn run_subquery(
        &mut self,
        index: usize,
        kind: SubqueryKind,
        quota: &mut Quota,
    ) -> Result<Outcome> {
        let program = self.program.clone();
        let query = &program.subqueries[index];
        let mut rows = self.open(&query.plan)?;
        if kind == SubqueryKind::Exists {
            return Ok(Outcome::Value(rows.next(self)?.into()));
        }
        let mut values = Vec::new();
        while rows.next(self)? {
            if kind == SubqueryKind::Scalar && !values.is_empty() {
                bail!(
                    CARDINALITY_VIOLATION,
                    "more than one row returned by a subquery used as an expression"
                );
            }
            let value = self.eval(&query.outputs[0])?;
            quota.add(2 * size_of::<Value>() + value.heap_bytes())?;
            values.push(value);
            if quota.is_full() && kind.is_list() {
                let mut set = SpilledSetBuilder::new(kind, quota);
                values.into_iter().try_for_each(|value| set.push(value))?;
                quota.clear();
                while rows.next(self)? {
                    set.push(self.eval(&query.outputs[0])?)?;
                }
                drop(rows);
                return Ok(Outcome::Spilled(Arc::new(set.finish(quota)?)));
            }
        }
        combine(kind, values).map(Outcome::Value)
    }
}

/// Makes a subquery's result of the values of its rows.
fn combine(kind: SubqueryKind, mut values: Vec<Value>) -> Result<Value> {
    match kind {
        SubqueryKind::Scalar => return Ok(values.pop().unwrap_or_default()),
        SubqueryKind::StackedArray => return stack(values),
        SubqueryKind::SortedArray => values.sort_unstable(),
        SubqueryKind::SortedRows => {
            values.sort_unstable_by(|a, b| (has_null_field(a), a).cmp(&(has_null_field(b), b)));
        }
        _ => return Ok(Value::array(values)),
    }
    values.dedup();
    Ok(Value::array(values))
}

/// Stacks a subquery's arrays. Unlike `ARRAY[..]`, a subquery allows no null or empty array among
/// its rows.
fn stack(arrays: Vec<Value>) -> Result<Value> {
    for array in &arrays {
        if array.is_null() {
            bail!(NULL_VALUE_NOT_ALLOWED, "cannot accumulate null arrays");
        }
        match arrays[0].as_array()?.dimensions() {
            [] => bail!(ARRAY_SUBSCRIPT_ERROR, "cannot accumulate empty arrays"),
            first if first != array.as_array()?.dimensions() => {
                bail!(ARRAY_SUBSCRIPT_ERROR, "cannot accumulate arrays of different dimensionality")
            }
            _ => {}
        }
    }
    Array::stack(arrays)
}
