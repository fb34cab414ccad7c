//! Assignments, of which those to one element of an array change it in place.
//!
//! A copy of the array for each would make a loop that fills one take quadratic time.

use std::sync::Arc;

use tarn_bind::code::{Place, SqlId, VariableId};
use tarn_catalog::Transient;
use tarn_plan::{Callee, Expr, Op};
use tarn_types::{Result, Value, check_size};

use super::Frame;
use crate::builtin::SET_ELEMENT;
use crate::transaction::ElementChange;

/// The memory of a variable's value.
#[derive(Default)]
pub(super) struct Held {
    /// `None` until the value has been measured.
    bytes: Option<usize>,
    claimed_bytes: usize,
    claim: Transient,
}

pub(super) fn element_change(expr: &Expr) -> Option<ElementChange> {
    let (Op::Call(callee, types), [Expr { op: Op::Parameter(array), .. }, ..]) =
        (&expr.op, &expr.args[..])
    else {
        return None;
    };
    let has_subscript = match (callee, &types[..]) {
        (Callee::Session(function), [_, _, _]) if std::ptr::eq(*function, &SET_ELEMENT) => true,
        (Callee::Builtin(function), &[array, item])
            if matches!(function.name, "||" | "array_append") && array.element() == Some(item) =>
        {
            false
        }
        _ => return None,
    };
    Some(ElementChange { array: VariableId(*array), has_subscript })
}

impl Frame<'_> {
    /// Counts a variable's value against the session's memory.
    pub(super) fn hold(&mut self, variable: VariableId, bytes: usize) -> Result<()> {
        self.held.resize_with(self.shapes.len(), Held::default);
        let held = &mut self.held[variable.0];
        if bytes < held.claimed_bytes / 2 {
            *held = Held::default();
        }
        if let Some(more @ 1..) = bytes.checked_sub(held.claimed_bytes) {
            // A claim that is refused has been added up all the same.
            let memory = &self.evaluator.context.connection.memory;
            held.claim
                .add(more, "the variables of a function", memory)
                .inspect_err(|_| *held = Held::default())?;
            held.claimed_bytes = bytes;
        }
        held.bytes = Some(bytes);
        Ok(())
    }

    pub(super) fn run_assignment(&mut self, place: &Place, id: SqlId) -> Result<()> {
        let plan = self.plan(id)?;
        let declared = self.declared(place.variable);
        if let Some(simple) = &plan.simple
            && let Some(ElementChange { array, has_subscript }) = simple.element_change
            && let Op::Call(callee, types) = &simple.expr.op
            && array == place.variable
            && (simple.expr.ty, simple.expr.typmod, None)
                == (declared.ty, declared.typmod, declared.domain)
        {
            self.prepare_evaluator(simple)?;
            let element = self.evaluator.eval(&simple.expr.args[1])?;
            let subscript =
                has_subscript.then(|| self.evaluator.eval(&simple.expr.args[2])).transpose()?;
            let Err(element) = self.set_in_place(array, subscript.as_ref(), element)? else {
                return Ok(());
            };
            let args: Vec<_> =
                [self.value(array).clone(), element].into_iter().chain(subscript).collect();
            let changed = self.evaluator.call(callee, &args, types)?;
            return self.replace(array, changed);
        }
        let value = self.eval_plan(id, plan)?;
        self.assign(place, value)
    }

    /// Sets an element, or without a subscript adds one. Gives the element back if the array must take
    /// another shape.
    fn set_in_place(
        &mut self,
        variable: VariableId,
        subscript: Option<&Value>,
        element: Value,
    ) -> Result<Result<(), Value>> {
        let measured = self.held.get(variable.0).and_then(|held| held.bytes);
        let bytes = measured.unwrap_or_else(|| self.value(variable).heap_bytes())
            + size_of::<Value>()
            + element.heap_bytes();
        check_size(bytes)?;
        self.hold(variable, bytes)?;
        let Value::Array(array) = &mut self.evaluator.parameters[variable.0] else {
            return Ok(Err(element));
        };
        let Some(subscript) = subscript.map_or(array.next_subscript(), |given| given.as_int().ok())
        else {
            return Ok(Err(element));
        };
        Ok(match Arc::make_mut(array).set_in_place(subscript, element) {
            Ok(Some(old)) => {
                Ok(self
                    .hold(variable, bytes.saturating_sub(size_of::<Value>() + old.heap_bytes()))?)
            }
            Ok(None) => Ok(()),
            Err(element) => Err(element),
        })
    }
}
