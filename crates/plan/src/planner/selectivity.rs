//! Estimating which fraction of the rows passes a condition, from what ANALYZE has learned.

use tarn_types::{Comparison, Result, Value, Volatility, row};

use super::Planner;
use crate::expr::{Callee, Expr, Op, SubqueryKind, call_builtin};
use crate::stack::check_stack;

const DISTINCT_DEFAULT: f64 = 200.0;
const NULL_FRACTION_DEFAULT: f64 = 0.05;
const BOUND_FRACTION_DEFAULT: f64 = 0.3;
/// For a column that is bounded on both sides.
const RANGE_FRACTION_DEFAULT: f64 = 0.01;
const CALL_FRACTION_DEFAULT: f64 = 0.1;
/// For the operators that look for a few rows among many, as `@>` and `@@` do.
const SEARCH_FRACTION_DEFAULT: f64 = 0.005;
const FRACTION_MIN: f64 = 1e-12;

/// A column in which at least this fraction of the values differ gains distinct values as its table
/// grows.
const GROWING_DISTINCT: f64 = 0.1;

impl Planner<'_> {
    pub fn fraction_of_all<'e>(&self, terms: impl IntoIterator<Item = &'e Expr>) -> Result<f64> {
        let mut fraction = 1.0;
        // The two ends of a range are far from independent.
        let mut open_ends: Vec<(&Expr, bool, Option<f64>)> = Vec::new();
        for term in terms {
            self.env.check()?;
            let Some((column, comparison, value)) = self.as_bound(term) else {
                fraction *= self.fraction(term)?;
                continue;
            };
            let is_lower = matches!(comparison, Comparison::Gt | Comparison::Ge);
            let own = self.bound_fraction(column, comparison, value)?;
            match open_ends
                .iter()
                .rev()
                .take(8)
                .position(|end| end.0 == column && end.1 != is_lower)
            {
                None => open_ends.push((column, is_lower, own)),
                Some(back) => {
                    let (_, _, other) = open_ends.remove(open_ends.len() - 1 - back);
                    let present = 1.0 - self.null_fraction(column)?.unwrap_or(0.0);
                    let least = 0.001_f64.min(1.0 / self.distinct_or_default(column)?);
                    let both = own.zip(other).map(|(a, b)| (a + b - present).max(least));
                    fraction *= both.unwrap_or(RANGE_FRACTION_DEFAULT);
                }
            }
        }
        let alone = open_ends.iter().map(|(.., own)| own.unwrap_or(BOUND_FRACTION_DEFAULT));
        Ok((fraction * alone.product::<f64>()).max(FRACTION_MIN))
    }

    pub fn fraction(&self, condition: &Expr) -> Result<f64> {
        check_stack()?;
        self.env.check()?;
        let fraction = match (&condition.op, &condition.args[..]) {
            (Op::And, _) => self.fraction_of_all(condition.terms())?,
            (Op::Or, arms) => {
                let misses = arms.iter().map(|arm| Ok(1.0 - self.fraction(arm)?));
                1.0 - misses.product::<Result<f64>>()?
            }
            (Op::Not, [negated]) => (1.0 - self.fraction(negated)?).max(0.01),
            (Op::Compare(Comparison::Eq) | Op::Same, [a, b]) => self.equal_fraction(a, b)?,
            (Op::Compare(Comparison::Ne), [a, b]) => (1.0 - self.equal_fraction(a, b)?).max(0.01),
            (Op::Compare(_), _) if self.as_bound(condition).is_some() => {
                self.fraction_of_all([condition])?
            }
            (Op::In { .. }, [value, list]) => {
                self.list_length(list)? / self.distinct_or_default(value)?
            }
            (Op::IsNull, [value]) => self.null_fraction(value)?.unwrap_or(NULL_FRACTION_DEFAULT),
            (Op::Slot(_), _) => {
                self.sampled(condition, |value| *value == Value::Bool(true))?.unwrap_or(0.5)
            }
            (Op::Subquery { kind: SubqueryKind::Exists, .. }, _) => 0.5,
            (
                Op::Call(Callee::Builtin(function), types),
                [column, Expr { op: Op::Const(other), .. }],
            ) if function.volatility == Volatility::Immutable && !other.is_null() => {
                let holds = |value: &Value| {
                    let args = [value.clone(), other.clone()];
                    matches!(call_builtin(function, &args, types, self.env), Ok(Value::Bool(true)))
                };
                // NOT LIKE and its kin.
                let is_negated = function.name.starts_with("!~");
                let guess = match is_negated {
                    true => 1.0 - CALL_FRACTION_DEFAULT,
                    false if is_search(function.name) => SEARCH_FRACTION_DEFAULT,
                    false => CALL_FRACTION_DEFAULT,
                };
                self.sampled(column, holds)?.unwrap_or(guess)
            }
            (Op::Call(callee, _), [_, _]) if is_search(callee.name()) => SEARCH_FRACTION_DEFAULT,
            _ => BOUND_FRACTION_DEFAULT,
        };
        Ok(fraction.clamp(FRACTION_MIN, 1.0))
    }

    pub fn equal_fraction(&self, a: &Expr, b: &Expr) -> Result<f64> {
        let known = self.distinct(a)?.into_iter().chain(self.distinct(b)?);
        let even = 1.0 / known.reduce(f64::max).unwrap_or(DISTINCT_DEFAULT);
        let (column, value) = match (a.as_const(), b.as_const()) {
            (None, Some(value)) => (a, value),
            (Some(value), None) => (b, value),
            _ => return Ok(even),
        };
        // A value that is common shows up in several quantiles. The other values share the rest.
        let quantiles = self.quantiles(column)?;
        let common = quantiles.chunk_by(Value::eq).filter(|run| run.len() > 1);
        let mut rest = 1.0;
        let share = 1.0 / quantiles.len() as f64;
        for run in common {
            if run[0] == *value {
                return Ok(run.len() as f64 * share);
            }
            rest -= run.len() as f64 * share;
        }
        Ok(even * rest.max(0.01))
    }

    /// Returns whether some value of a column is known to be in a hundredth of its rows or more.
    pub fn has_common_value(&self, column: &Expr) -> Result<bool> {
        Ok(self.quantiles(column)?.windows(2).any(|pair| pair[0] == pair[1]))
    }

    /// Returns whether a condition's fraction comes from statistics, as opposed to a guess.
    pub fn is_measured(&self, condition: &Expr) -> bool {
        let is_known = |expr: &Expr| matches!(expr.op, Op::Const(_) | Op::Subquery { .. });
        let has_statistics = |expr: &Expr| {
            self.column_of(expr).is_some_and(|(source, position)| {
                let statistics = self.statistics(source).ok().flatten();
                statistics.is_some_and(|known| {
                    known.quantiles.get(position).is_some_and(|stored| !stored.is_empty())
                })
            })
        };
        condition.args.iter().all(|arg| is_known(arg) || has_statistics(arg))
            && condition.slots().count() == 1
            && condition.args.iter().any(has_statistics)
    }

    /// Reads a condition as a lower or an upper bound on a column.
    fn as_bound<'e>(&self, condition: &'e Expr) -> Option<(&'e Expr, Comparison, &'e Expr)> {
        match (&condition.op, &condition.args[..]) {
            (Op::Compare(Comparison::Eq | Comparison::Ne), _) => None,
            (Op::Compare(comparison), [a, b]) if a.as_slot().is_some() => Some((a, *comparison, b)),
            (Op::Compare(comparison), [a, b]) if b.as_slot().is_some() => {
                Some((b, comparison.flipped(), a))
            }
            _ => None,
        }
    }

    fn bound_fraction(
        &self,
        column: &Expr,
        comparison: Comparison,
        value: &Expr,
    ) -> Result<Option<f64>> {
        let Some(value) = value.as_const() else { return Ok(None) };
        let quantiles = self.quantiles(column)?;
        if quantiles.len() < 2 {
            return Ok(None);
        }
        let is_below = |quantile: &Value| match comparison {
            Comparison::Lt | Comparison::Ge => quantile < value,
            _ => quantile <= value,
        };
        let count = quantiles.partition_point(is_below);
        let steps =
            match (count.checked_sub(1).map(|at| &quantiles[at]), quantiles.get(count), value) {
                (None, ..) => 0.0,
                (_, None, _) => count as f64 - 1.0,
                (Some(&Value::Int(low)), Some(&Value::Int(high)), &Value::Int(value)) => {
                    count as f64 - 1.0
                        + (value as f64 - low as f64) / (high as f64 - low as f64).max(1.0)
                }
                _ => count as f64 - 0.5,
            };
        let below = steps / (quantiles.len() - 1) as f64;
        let part =
            if matches!(comparison, Comparison::Lt | Comparison::Le) { below } else { 1.0 - below };
        // The table may have gained values beyond those that ANALYZE saw.
        Ok(Some(part.max(0.001) * (1.0 - self.null_fraction(column)?.unwrap_or(0.0))))
    }

    /// Tries a test on the quantiles of a column, as a sample of its values.
    fn sampled(&self, column: &Expr, holds: impl Fn(&Value) -> bool) -> Result<Option<f64>> {
        let quantiles = self.quantiles(column)?;
        let hits = quantiles.iter().filter(|value| holds(value)).count() as f64;
        Ok((!quantiles.is_empty()).then(|| hits.max(0.3) / quantiles.len() as f64))
    }

    pub fn distinct_or_default(&self, expr: &Expr) -> Result<f64> {
        Ok(self.distinct(expr)?.unwrap_or(DISTINCT_DEFAULT))
    }

    /// Returns how many values a column has in its whole table, if that is known.
    pub fn distinct(&self, expr: &Expr) -> Result<Option<f64>> {
        let Some((source, position)) = self.column_of(expr) else { return Ok(None) };
        let mut indexes = source.table.indexes.iter();
        if indexes.any(|index| {
            index.is_unique() && !index.is_computed() && index.positions().eq([position])
        }) {
            return self.table_rows(source).map(Some);
        }
        let Some(statistics) = self.statistics(source)? else {
            return Ok(None);
        };
        Ok(match statistics.distinct.get(position).filter(|&&count| count >= 1.0) {
            Some(count) if count / statistics.rows >= GROWING_DISTINCT => {
                Some((count / statistics.rows * self.table_rows(source)?).max(*count))
            }
            count => count.copied(),
        })
    }

    fn null_fraction(&self, expr: &Expr) -> Result<Option<f64>> {
        let Some((source, position)) = self.column_of(expr) else { return Ok(None) };
        let statistics = self.statistics(source)?;
        Ok(statistics.and_then(|known| known.nulls.get(position).copied()))
    }

    /// Returns nothing if the expression is not a column that has been analyzed.
    fn quantiles(&self, expr: &Expr) -> Result<Vec<Value>> {
        let mut values = Vec::new();
        if let Some((source, position)) = self.column_of(expr)
            && let Some(statistics) = self.statistics(source)?
            && let Some(stored) = statistics.quantiles.get(position)
        {
            let mut reader = row::Reader::new(stored);
            while let Some(value) = reader.next()? {
                values.push(value);
            }
        }
        Ok(values)
    }
}

fn is_search(symbol: &str) -> bool {
    ["@>", "<@", "&&", "@@", "@@@", "@?", "?", "?|", "?&", "%", "<%", "%>", "<<%", "%>>"]
        .contains(&symbol)
}
