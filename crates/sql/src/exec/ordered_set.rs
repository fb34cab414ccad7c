//! The aggregates that take WITHIN GROUP, as functions of the group's sorted rows.

use std::cmp::Ordering;

use tarn_plan::{OrderedSet, call_builtin};
use tarn_types::{Array, Env, Result, Type, Value, bail, key, operators};

use super::eval::overload;
use super::sort::compare_values;

/// Computes an ordered-set aggregate. `rows` is an array with a record of sort keys for each row,
/// or null if the group has no rows.
pub(super) fn evaluate(
    function: OrderedSet,
    orders: &[key::Order],
    rows: &Value,
    args: &[Value],
    env: &dyn Env,
) -> Result<Value> {
    let rows = if rows.is_null() { &[] } else { rows.as_array()?.elements() };
    let rows = rows.iter().map(|row| Ok(row.as_record()?.values()));
    let rows: Vec<_> = rows.collect::<Result<_>>()?;
    let compare = |row: &[Value]| {
        let pairs = orders.iter().zip(row).zip(args);
        pairs.fold(Ordering::Equal, |so_far, ((order, a), b)| {
            so_far.then(compare_values(*order, a, b))
        })
    };
    let before = || &rows[..rows.partition_point(|row| compare(row).is_lt())];
    let values =
        || rows.iter().map(|row| &row[0]).filter(|value| !value.is_null()).collect::<Vec<_>>();
    Ok(match function {
        OrderedSet::Rank => Value::Int(before().len() as i64 + 1),
        OrderedSet::DenseRank => Value::Int(before().chunk_by(|a, b| a == b).count() as i64 + 1),
        OrderedSet::PercentRank => (before().len() as f64 / rows.len().max(1) as f64).into(),
        OrderedSet::CumeDist => {
            let through = rows.partition_point(|row| compare(row).is_le());
            ((through + 1) as f64 / (rows.len() + 1) as f64).into()
        }
        OrderedSet::Mode => {
            let values = values();
            // Of runs that are equally long, the first wins.
            let longest = values.chunk_by(|a, b| a == b).rev().max_by_key(|run| run.len());
            longest.map(|run| run[0].clone()).into()
        }
        OrderedSet::Continuous | OrderedSet::Discrete => match (&args[0], values()) {
            (Value::Array(_), values) if values.is_empty() => Value::Null,
            (Value::Array(fractions), values) => {
                let each = fractions
                    .elements()
                    .iter()
                    .map(|element| percentile(function, &values, element, env));
                Array::new(fractions.dimensions().to_vec(), each.collect::<Result<_>>()?)?.into()
            }
            (fraction, values) => percentile(function, &values, fraction, env)?,
        },
    })
}

fn percentile(
    function: OrderedSet,
    values: &[&Value],
    fraction: &Value,
    env: &dyn Env,
) -> Result<Value> {
    let &Value::Float(fraction) = fraction else { return Ok(Value::Null) };
    if !(0.0..=1.0).contains(&fraction) {
        bail!(NUMERIC_VALUE_OUT_OF_RANGE, "percentile value {fraction} is not between 0 and 1");
    }
    if values.is_empty() {
        return Ok(Value::Null);
    }
    if function == OrderedSet::Discrete {
        let count = (fraction * values.len() as f64).ceil() as usize;
        return Ok(values[count.saturating_sub(1)].clone());
    }
    let place = fraction * (values.len() - 1) as f64;
    let low = values[place.floor() as usize];
    let high = values[place.ceil() as usize];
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
