//! Functions that return rows, in FROM or in a select list.

use std::sync::Arc;

use tarn_catalog::Transient;
use tarn_plan::{Callee, Expand, Expr, Op};
use tarn_types::{Body, Call, Field, Function, Result, Rows, Value};

use super::function::as_values;
use super::{Execution, Input, Operator};

pub(super) struct Expander {
    input: Input,
    expand: Arc<Expand>,
    /// The rows of each call, for the current row of the input. A source is `None` once it has run
    /// out.
    sources: Vec<Option<Rows>>,
    /// The memory of the sources, which keep about as much as their arguments took.
    held: Transient,
    ordinal: i64,
}

impl Expander {
    pub fn new(input: Input, expand: Arc<Expand>) -> Expander {
        Expander { input, expand, sources: Vec::new(), held: Transient::default(), ordinal: 0 }
    }
}

impl Operator for Expander {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        loop {
            ex.context.check()?;
            for (source, (slot, _)) in self.sources.iter_mut().zip(&self.expand.calls) {
                let value = source.as_mut().and_then(Iterator::next).transpose()?;
                source.take_if(|_| value.is_none());
                ex.slots[slot.0] = value.unwrap_or_default();
            }
            if self.sources.iter().any(Option::is_some) {
                self.ordinal += 1;
                ex.restore(self.expand.ordinality.as_slice(), [Value::Int(self.ordinal)]);
                return Ok(true);
            }
            if !self.input.next(ex)? {
                return Ok(false);
            }
            self.held = Transient::default();
            let calls = self.expand.calls.iter();
            self.sources =
                calls.map(|(_, call)| ex.source(call, &mut self.held)).collect::<Result<_>>()?;
            self.ordinal = 0;
        }
    }
}

impl Execution {
    fn source(&mut self, expr: &Expr, held: &mut Transient) -> Result<Option<Rows>> {
        if let Op::Call(callee, types) = &expr.op
            && callee.returns_set()
        {
            let args = self.arguments(&expr.args)?;
            args.iter().try_for_each(|arg| self.hold(Some(arg), held))?;
            return Ok(match callee {
                _ if callee.is_strict() && args.iter().any(Value::is_null) => None,
                Callee::Sql(function) => Some(self.call_sql(function, &args)?),
                Callee::Builtin(Function { body: Body::Set(body), locale, .. }) => {
                    Some(body(&Call { args: &args, types, env: &*self.context, locale: *locale })?)
                }
                Callee::Session(function) => {
                    let fields = function.columns_for(types).map(|(name, ty)| Field::new(name, ty));
                    Some(as_values(self.session_rows(function, &args)?, fields.collect()))
                }
                _ => None,
            });
        }
        // In FROM, any other expression is a table of one row.
        let value = self.eval(expr)?;
        self.hold(Some(&value), held)?;
        Ok(Some(Box::new(std::iter::once(Ok(value)))))
    }
}
