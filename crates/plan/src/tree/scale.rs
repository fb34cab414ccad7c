//! Finding the scale of a result whose type is a bare `numeric`.
//!
//! PostgreSQL gives `sum(amount)` no typmod, though all its values have the scale of `amount`. A
//! Parquet file can hold such a column as a decimal.

use std::collections::BTreeMap;

use tarn_types::{Type, Value};

use super::{Program, Step};
use crate::expr::{Callee, Expr, Op, Slot};

/// A larger scale would leave a decimal of 38 digits fewer than 20 before the point.
const SCALE_MAX: u8 = 18;
/// The search gives up after so many expressions, which also bounds its depth.
const VISITS_MAX: usize = 200;

impl Program {
    /// Returns the scale of each result that is a bare `numeric`, if all its values have the same.
    pub fn numeric_scales(&self) -> Vec<Option<u8>> {
        let sources = self.slot_sources();
        let scale = |output: &Expr| {
            let is_bare = output.ty == Type::NUMERIC && output.typmod < 0;
            is_bare.then(|| Search { sources: &sources, visits: 0 }.scale(output)).flatten()
        };
        self.query.outputs.iter().map(scale).collect()
    }

    /// Lists the expressions that fill each computed slot.
    fn slot_sources(&self) -> BTreeMap<Slot, Vec<&Expr>> {
        let mut pairs = Vec::new();
        for step in self.steps() {
            match step {
                Step::Compute(exprs) => pairs.extend(exprs.iter().map(|(slot, expr)| (slot, expr))),
                Step::Aggregate(aggregate) => {
                    pairs.extend(aggregate.keys.iter().map(|(slot, key)| (slot, key)));
                    pairs.extend(aggregate.calls.iter().map(|(slot, call)| (slot, &call.call)));
                }
                Step::SetOperation(operation) => {
                    pairs.extend(
                        operation.outputs.iter().flat_map(|row| operation.slots.iter().zip(row)),
                    );
                }
                Step::CteScan(scan) => {
                    pairs.extend(scan.slots.iter().zip(&self.subqueries[scan.index].outputs));
                }
                _ => {}
            }
        }
        let mut sources = BTreeMap::<_, Vec<_>>::new();
        pairs.into_iter().for_each(|(&slot, expr)| sources.entry(slot).or_default().push(expr));
        sources
    }
}

struct Search<'a> {
    sources: &'a BTreeMap<Slot, Vec<&'a Expr>>,
    visits: usize,
}

impl Search<'_> {
    fn scale(&mut self, expr: &Expr) -> Option<u8> {
        self.visits += 1;
        let scale = match &expr.op {
            _ if self.visits > VISITS_MAX => return None,
            _ if matches!(expr.ty, Type::INT2 | Type::INT4 | Type::INT8) => 0,
            _ if expr.ty != Type::NUMERIC => return None,
            // A typmod that is too wide for a decimal has values that are too.
            _ if expr.typmod >= 4 && (expr.typmod - 4) >> 16 > 38 => return None,
            _ if expr.typmod >= 4 => u8::try_from((expr.typmod - 4) & 0xFFFF).ok()?,
            Op::Const(Value::Numeric(number)) => {
                number.wide().filter(|wide| i64::try_from(wide.unscaled).is_ok())?.scale
            }
            Op::Slot(slot) => self.common(self.sources.get(slot)?.iter().copied())?,
            Op::Cast(..) | Op::Coalesce | Op::Extreme(_) => self.common(&expr.args)?,
            Op::Call(Callee::Builtin(function), _) => match (function.name, &expr.args[..]) {
                ("sum" | "min" | "max" | "abs" | "-", [only]) => self.scale(only)?,
                ("+" | "-", [a, b]) => self.scale(a)?.max(self.scale(b)?),
                ("*", [a, b]) => self.scale(a)? + self.scale(b)?,
                ("round" | "trunc", [_, Expr { op: Op::Const(Value::Int(places)), .. }]) => {
                    u8::try_from(*places).ok()?
                }
                _ => return None,
            },
            _ => return None,
        };
        (scale <= SCALE_MAX).then_some(scale)
    }

    /// Returns the scale of a value that may come from any of these expressions.
    fn common<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Option<u8> {
        let mut exprs = exprs.into_iter();
        let first = self.scale(exprs.next()?)?;
        exprs.all(|expr| self.scale(expr) == Some(first)).then_some(first)
    }
}
