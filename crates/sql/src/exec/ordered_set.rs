//! The aggregates that take WITHIN GROUP, as functions of the group's sorted rows.

use std::cmp::Ordering;
use std::ops::Range;

use tarn_plan::{OrderedSet, call_builtin};
use tarn_types::{Array, Env, Error, Result, Type, Value, bail, key, operators};

use super::Execution;
use super::eval::overload;
use super::spill::{Quota, RowStore, compare_rows};

/// A larger group is not made into an array.
const ARRAY_BYTES_MAX: usize = 64 << 20;

const WHAT: &str = "an ordered-set aggregate";

/// Collects a group's sorted rows, each a record, for [`evaluate`]. A small group becomes an array
/// of them. A large one goes to the statement's `ordered_sets`, and becomes an array of its start
/// and its end there.
pub(super) struct Collector {
    rows: Vec<Value>,
    quota: Quota,
    start: Option<usize>,
}

impl Collector {
    pub fn new(ex: &Execution) -> Collector {
        Collector { rows: Vec::new(), quota: Quota::new(ex.connection(), WHAT), start: None }
    }

    pub fn push(&mut self, row: Value, ex: &mut Execution) -> Result<()> {
        if self.start.is_none() {
            self.quota.add(size_of::<Value>() + row.heap_bytes())?;
        }
        self.rows.push(row);
        if self.quota.is_full() || self.quota.bytes() > ARRAY_BYTES_MAX {
            let new = || Box::new(RowStore::new(&ex.context.connection, WHAT));
            let store = ex.ordered_sets.get_or_insert_with(new);
            self.start.get_or_insert(store.len());
            self.rows.drain(..).try_for_each(|row| store.push([row]))?;
        }
        Ok(())
    }

    pub fn finish(self, ex: &Execution) -> Value {
        match (self.start, &ex.ordered_sets) {
            (Some(start), Some(store)) => {
                Value::array(vec![Value::Int(start as i64), Value::Int(store.len() as i64)])
            }
            _ => Value::array(self.rows),
        }
    }
}

/// The rows that a [`Collector`] has collected.
enum GroupRows<'a> {
    Array(&'a [Value]),
    Stored(&'a mut RowStore, Range<usize>),
}

impl<'a> GroupRows<'a> {
    fn new(rows: &'a Value, store: Option<&'a mut RowStore>) -> Result<GroupRows<'a>> {
        Ok(match if rows.is_null() { &[] } else { rows.as_array()?.elements() } {
            &[Value::Int(start), Value::Int(end)] => {
                let store = store.ok_or_else(|| Error::internal("a group's rows are missing"))?;
                GroupRows::Stored(store, start as usize..end as usize)
            }
            rows => GroupRows::Array(rows),
        })
    }

    fn len(&self) -> usize {
        match self {
            GroupRows::Array(rows) => rows.len(),
            GroupRows::Stored(_, range) => range.len(),
        }
    }

    fn row(&mut self, number: usize) -> Result<&[Value]> {
        let record = match self {
            GroupRows::Array(rows) => &rows[number],
            GroupRows::Stored(store, range) => &store.row(range.start + number)?[0],
        };
        Ok(record.as_record()?.values())
    }

    /// Returns how many rows pass a test. They must come before those that fail it.
    fn count_leading(&mut self, test: impl Fn(&[Value]) -> bool) -> Result<usize> {
        let mut low = 0;
        let mut high = self.len();
        while low < high {
            let middle = low.midpoint(high);
            if test(self.row(middle)?) { low = middle + 1 } else { high = middle }
        }
        Ok(low)
    }

    /// Returns the rows whose first key, which has this order, is not null.
    fn not_null(&mut self, order: key::Order) -> Result<Range<usize>> {
        let edge = self.count_leading(|row| row[0].is_null() == order.nulls_first)?;
        Ok(if order.nulls_first { edge..self.len() } else { 0..edge })
    }

    /// Passes each run of equal rows to `found`.
    fn for_each_run(
        &mut self,
        rows: Range<usize>,
        env: &dyn Env,
        mut found: impl FnMut(Range<usize>),
    ) -> Result<()> {
        let mut first = Vec::new();
        let mut end = rows.start;
        while end < rows.end {
            env.check()?;
            let start = end;
            self.row(start)?.clone_into(&mut first);
            end += 1;
            while end < rows.end && self.row(end)? == first {
                end += 1;
            }
            found(start..end);
        }
        Ok(())
    }
}

/// Computes an ordered-set aggregate. `rows` is what a [`Collector`] has made, or null if the group
/// has no rows.
pub(super) fn evaluate(
    function: OrderedSet,
    orders: &[key::Order],
    rows: &Value,
    args: &[Value],
    ex: &mut Execution,
) -> Result<Value> {
    let env = &*ex.context;
    let mut rows = GroupRows::new(rows, ex.ordered_sets.as_deref_mut())?;
    let len = rows.len();
    let mut count = |test: fn(Ordering) -> bool| {
        rows.count_leading(|row| test(compare_rows(orders.iter().copied(), row, args)))
    };
    Ok(match function {
        OrderedSet::Rank => Value::Int(count(Ordering::is_lt)? as i64 + 1),
        OrderedSet::DenseRank => {
            let before = count(Ordering::is_lt)?;
            let mut rank = 1;
            rows.for_each_run(0..before, env, |_| rank += 1)?;
            Value::Int(rank)
        }
        OrderedSet::PercentRank => (count(Ordering::is_lt)? as f64 / len.max(1) as f64).into(),
        OrderedSet::CumeDist => ((count(Ordering::is_le)? + 1) as f64 / (len + 1) as f64).into(),
        OrderedSet::Mode => {
            let values = rows.not_null(orders[0])?;
            // Of runs that are equally long, the first wins.
            let mut longest = 0..0;
            rows.for_each_run(values, env, |run| {
                if run.len() > longest.len() {
                    longest = run;
                }
            })?;
            if longest.is_empty() { Value::Null } else { rows.row(longest.start)?[0].clone() }
        }
        OrderedSet::Continuous | OrderedSet::Discrete => {
            let values = rows.not_null(orders[0])?;
            let mut at = |fraction| percentile(function, &mut rows, values.clone(), fraction, env);
            match &args[0] {
                Value::Array(_) if values.is_empty() => Value::Null,
                Value::Array(fractions) => {
                    let each = fractions.elements().iter().map(at).collect::<Result<_>>()?;
                    Array::new(fractions.dimensions().to_vec(), each)?.into()
                }
                fraction => at(fraction)?,
            }
        }
    })
}

/// Computes a percentile of the first keys of the rows that `values` numbers.
fn percentile(
    function: OrderedSet,
    rows: &mut GroupRows,
    values: Range<usize>,
    fraction: &Value,
    env: &dyn Env,
) -> Result<Value> {
    let mut value = |place: usize| rows.row(values.start + place).map(|row| row[0].clone());
    let &Value::Float(fraction) = fraction else { return Ok(Value::Null) };
    if !(0.0..=1.0).contains(&fraction) {
        bail!(NUMERIC_VALUE_OUT_OF_RANGE, "percentile value {fraction} is not between 0 and 1");
    }
    if values.is_empty() {
        return Ok(Value::Null);
    }
    if function == OrderedSet::Discrete {
        let count = (fraction * values.len() as f64).ceil() as usize;
        return value(count.saturating_sub(1));
    }
    let place = fraction * (values.len() - 1) as f64;
    let low = &value(place.floor() as usize)?;
    let high = &value(place.ceil() as usize)?;
    let apply = |symbol, args: [Value; 2], second| {
        let types = &[Type::INTERVAL, second];
        call_builtin(overload(operators(symbol), types)?, &args, types, env)
    };
    match (low, high) {
        _ if place.fract() == 0.0 => Ok(low.clone()),
        (Value::Float(low), Value::Float(high)) => Ok((low + place.fract() * (high - low)).into()),
        _ => {
            let gap = apply("-", [high.clone(), low.clone()], Type::INTERVAL)?;
            let part = apply("*", [gap, place.fract().into()], Type::FLOAT8)?;
            apply("+", [part, low.clone()], Type::INTERVAL)
        }
    }
}
