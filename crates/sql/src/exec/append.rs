//! Reading the partitions of a table, one after another or merged in an order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use tarn_plan::{Append, Expr, Plan};
use tarn_types::{Error, Result, Value, key};

use super::value_set::Outcome;
use super::{Execution, Input, Operator};

pub(super) fn open(append: &Arc<Append>, plan: &Plan, ex: &mut Execution) -> Result<Input> {
    let inputs = ex.chosen_inputs(append, plan)?.into_iter().map(|input| ex.open(input));
    let mut inputs: Vec<_> = inputs.collect::<Result<_>>()?;
    if inputs.len() > 1 && !append.order.is_empty() {
        let due = (0..inputs.len()).collect();
        return Ok(Box::new(MergeAppend {
            append: append.clone(),
            rows: vec![Vec::new(); inputs.len()],
            inputs,
            due,
            next: BinaryHeap::new(),
        }));
    }
    inputs.reverse();
    Ok(Box::new(Concatenation(inputs)))
}

impl Execution {
    /// Returns the inputs whose partitions may have rows for this run of the step.
    pub(super) fn chosen_inputs<'p>(
        &mut self,
        append: &Append,
        plan: &'p Plan,
    ) -> Result<Vec<&'p Plan>> {
        let partitions = append
            .partitions
            .as_ref()
            .ok_or_else(|| Error::internal("the partitions have not been chosen"))?;
        let mut value_of = |operand: &Expr| {
            Ok(match self.list(operand)? {
                Outcome::Value(value) => Some(value),
                Outcome::Spilled(_) => None,
            })
        };
        let selected = append
            .pruning
            .as_ref()
            .map_or(Ok(None), |pruning| pruning.select(partitions, &mut value_of))?;
        let Some(selected) = selected else { return Ok(plan.inputs.iter().collect()) };
        let mut positions: Vec<_> =
            selected.iter().filter_map(|&number| append.position_of(number)).collect();
        positions.sort_unstable();
        Ok(positions.into_iter().map(|position| &plan.inputs[position]).collect())
    }
}

/// The inputs that have yet to end, last first.
struct Concatenation(Vec<Input>);

impl Operator for Concatenation {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        while let Some(input) = self.0.last_mut() {
            if input.next(ex)? {
                return Ok(true);
            }
            self.0.pop();
        }
        Ok(false)
    }
}

struct MergeAppend {
    append: Arc<Append>,
    inputs: Vec<Input>,
    /// The carried slots of the row that each input gave last.
    rows: Vec<Vec<Value>>,
    /// The inputs whose next row has yet to be read.
    due: Vec<usize>,
    /// The sort key of each of those rows that has not been yielded, with its input.
    next: BinaryHeap<Reverse<(Vec<u8>, usize)>>,
}

impl Operator for MergeAppend {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        let Append { order, carried, .. } = &*self.append;
        for input in self.due.drain(..) {
            if self.inputs[input].next(ex)? {
                let mut sort_key = Vec::new();
                for part in order {
                    key::encode(&ex.eval(&part.expr)?, part.order, &mut sort_key);
                }
                self.rows[input].clear();
                self.rows[input].extend(ex.save(carried));
                self.next.push(Reverse((sort_key, input)));
            }
        }
        let Some(Reverse((_, input))) = self.next.pop() else { return Ok(false) };
        ex.restore_from(carried, &mut self.rows[input]);
        self.due.push(input);
        Ok(true)
    }
}
