//! The operators that keep no rows.

use std::sync::Arc;

use tarn_catalog::Transient;
use tarn_plan::{Expr, Limit, Slot, Values};
use tarn_types::{Result, Value, bail};

use super::{Execution, Input, Operator};

pub(super) struct ValuesScan {
    pub values: Arc<Values>,
    pub next: usize,
    pub held: Transient,
}

impl Operator for ValuesScan {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        ex.context.check()?;
        let Some(row) = self.values.rows.get(self.next) else { return Ok(false) };
        self.next += 1;
        ex.fill(self.values.slots.iter().zip(row), &mut self.held)?;
        Ok(true)
    }
}

pub(super) struct Filter {
    pub input: Input,
    pub condition: Arc<Expr>,
}

impl Operator for Filter {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        while self.input.next(ex)? {
            if ex.holds(&self.condition)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

pub(super) struct Compute {
    pub input: Input,
    pub exprs: Arc<Vec<(Slot, Expr)>>,
    pub held: Transient,
}

impl Operator for Compute {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        if !self.input.next(ex)? {
            return Ok(false);
        }
        ex.fill(self.exprs.iter().map(|(slot, expr)| (slot, expr)), &mut self.held)?;
        Ok(true)
    }
}

pub(super) struct Limiter {
    input: Input,
    limit: Arc<Limit>,
    skip: u64,
    take: u64,
    /// Under WITH TIES, the keys of the last row that the count allows.
    last: Vec<Value>,
}

impl Limiter {
    pub fn new(input: Input, limit: Arc<Limit>, ex: &mut Execution) -> Result<Limiter> {
        let (skip, take) = ex.limits(&limit)?;
        Ok(Limiter { input, limit, skip, take, last: Vec::new() })
    }
}

impl Operator for Limiter {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        while self.take > 0 {
            if !self.input.next(ex)? {
                return Ok(false);
            }
            if self.skip == 0 {
                self.take -= 1;
                if self.take == 0 {
                    ex.eval_into(&self.limit.ties, &mut self.last)?;
                }
                return Ok(true);
            }
            self.skip -= 1;
        }
        Ok(!self.last.is_empty()
            && self.input.next(ex)?
            && ex.arguments(&self.limit.ties)?[..] == self.last)
    }
}

impl Execution {
    /// Returns how many rows to skip, and how many to take after that.
    pub(super) fn limits(&mut self, limit: &Limit) -> Result<(u64, u64)> {
        let mut eval =
            |expr: &Option<Expr>| expr.as_ref().map_or(Ok(Value::Null), |expr| self.eval(expr));
        let skip = match eval(&limit.offset)? {
            Value::Int(..0) => {
                bail!(INVALID_ROW_COUNT_IN_RESULT_OFFSET_CLAUSE, "OFFSET must not be negative")
            }
            Value::Int(offset) => offset as u64,
            _ => 0,
        };
        let take = match eval(&limit.count)? {
            Value::Int(..0) => {
                bail!(INVALID_ROW_COUNT_IN_LIMIT_CLAUSE, "LIMIT must not be negative")
            }
            Value::Int(count) => count as u64,
            _ => u64::MAX,
        };
        Ok((skip, take))
    }
}
