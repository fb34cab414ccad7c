//! Functions that return rows, in FROM or in a select list.

use std::sync::Arc;

use tarn_types::{Body, Call, Error, Result, Value};

use super::function::SqlRows;
use super::{Execution, Input, Operator};
use crate::builtin::SessionFunction;
use crate::expr::{Callee, Expr, Op};
use crate::plan::Expand;

pub(super) struct Expander {
    input: Input,
    expand: Arc<Expand>,
    /// One for each call, for the current row of the input.
    sources: Vec<Source>,
    ordinal: i64,
}

enum Source {
    Exhausted,
    Builtin(tarn_types::Rows),
    Sql(SqlRows),
    Session(crate::builtin::Rows),
}

impl Expander {
    pub fn new(input: Input, expand: Arc<Expand>) -> Expander {
        Expander { input, expand, sources: Vec::new(), ordinal: 0 }
    }
}

impl Operator for Expander {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        loop {
            ex.context.check()?;
            let mut any = false;
            for (source, (_, slots)) in self.sources.iter_mut().zip(&self.expand.calls) {
                let found = match source {
                    Source::Builtin(rows) => {
                        rows.next().transpose()?.map(|it| ex.restore(slots, [it]))
                    }
                    Source::Sql(rows) => rows.next().map(|row| ex.restore(slots, row)),
                    Source::Session(rows) => {
                        rows.next().transpose()?.map(|row| ex.restore(slots, row))
                    }
                    Source::Exhausted => None,
                };
                any |= found.is_some();
                if found.is_none() {
                    *source = Source::Exhausted;
                    ex.set_null(slots);
                }
            }
            if any {
                self.ordinal += 1;
                ex.restore(self.expand.ordinality.as_slice(), [Value::Int(self.ordinal)]);
                return Ok(true);
            }
            if !self.input.next(ex)? {
                return Ok(false);
            }
            self.sources =
                self.expand.calls.iter().map(|(call, _)| ex.source(call)).collect::<Result<_>>()?;
            self.ordinal = 0;
        }
    }
}

impl Execution {
    fn source(&mut self, expr: &Expr) -> Result<Source> {
        let (callee, types) = match &expr.op {
            Op::Call(callee @ Callee::Sql(_), types) => (callee, types),
            Op::Call(callee @ Callee::Session(function), types) if function.table.is_some() => {
                (callee, types)
            }
            Op::Call(callee @ Callee::Builtin(function), types)
                if matches!(function.body, Body::Set(_)) =>
            {
                (callee, types)
            }
            // In FROM, any other expression is a table of one row.
            _ => return Ok(Source::Builtin(Box::new(std::iter::once(self.eval(expr))))),
        };
        let args = self.arguments(&expr.args)?;
        match callee {
            Callee::Sql(function) => Ok(Source::Sql(self.call_sql(function, &args)?)),
            _ if callee.is_strict() && args.iter().any(Value::is_null) => Ok(Source::Exhausted),
            Callee::Builtin(tarn_types::Function { body: Body::Set(body), .. }) => {
                Ok(Source::Builtin(body(&Call { args: &args, types, env: &*self.context })?))
            }
            Callee::Session(SessionFunction { table: Some(table), .. }) => {
                Ok(Source::Session((table.rows)(self, &args)?))
            }
            _ => Err(Error::internal("a function does not return rows")),
        }
    }
}
