//! Blocks, branches and loops.

use std::sync::Arc;

use tarn_bind::code::{Action, Block, Iteration, NameId, Place, SqlId, Step, VariableId};
use tarn_plan::check_stack;
use tarn_types::{Array, Error, Field, Result, Severity, SqlState, Type, Value, bail, err};

use super::position::Stage;
use super::{Frame, Typed};
use crate::portal::Portals;

/// How a statement has ended.
pub(super) enum Flow {
    Next,
    Exit(NameId),
    Continue(NameId),
    Return(Option<Typed>),
}

/// A running loop.
#[derive(Clone, Copy)]
pub(super) struct Loop<'a> {
    step: &'a Step,
    label: NameId,
    body: &'a [Step],
}

impl Frame<'_> {
    pub(super) fn block(&mut self, block: &Block) -> Result<Flow> {
        for &id in &block.variables {
            let variable = &self.code.variables[id.0];
            let stage = Stage::Other("during statement block local variable initialization");
            self.position.move_to(variable.line, stage);
            let value = match variable.default {
                Some(default) => self.eval(default)?,
                None => (Value::Null, self.declared(id).ty),
            };
            self.assign_whole(id, value)?;
        }
        let flow = if block.handlers.is_empty() {
            self.steps(&block.steps)?
        } else {
            self.guarded(block)?
        };
        Ok(match flow {
            Flow::Exit(label) if label == block.label => Flow::Next,
            flow => flow,
        })
    }

    /// Runs a block under a savepoint. An error undoes the block's changes, though not those to variables.
    fn guarded(&mut self, block: &Block) -> Result<Flow> {
        self.position.move_to(block.line, Stage::Other("during statement block entry"));
        let context = self.context().clone();
        let portals = Portals::of(&context.connection);
        let first_portal = portals.next_serial();
        let savepoint = context.savepoint(None)?;
        self.savepoints += 1;
        let outcome = self.steps(&block.steps);
        self.savepoints -= 1;
        self.validity = None;
        if outcome.is_err() {
            portals.rollback_to(first_portal);
            context.rollback_to(&savepoint);
            context.connection.follow_lock_timeouts();
        }
        context.release(&savepoint);
        drop(savepoint);
        outcome.or_else(|error| self.handle(block, error))
    }

    fn handle(&mut self, block: &Block, error: Error) -> Result<Flow> {
        let mut handlers = block.handlers.iter().filter(|_| error.severity != Severity::Fatal);
        let catches = |condition: &tarn_bind::code::Condition| condition.catches(error.code);
        let Some(handler) = handlers.find(|handler| handler.conditions.iter().any(catches)) else {
            return Err(error);
        };
        if error.code == SqlState::QUERY_CANCELED {
            self.context().connection.backend.forget_cancel();
        }
        // Any other error, such as a lock's time-out, need not come again.
        let follows_from_data = ["21", "22", "23"].contains(&&error.code.code()[..2])
            || [SqlState::RAISE_EXCEPTION, SqlState::NO_DATA_FOUND, SqlState::TOO_MANY_ROWS]
                .contains(&error.code);
        if !follows_from_data {
            self.forbid_caching();
        }
        self.follow_altered_types()?;
        let [code, message] = handler.error_variables;
        self.replace(code, Value::text(error.code.code()))?;
        self.replace(message, Value::text(&error.message))?;
        let outer = self.caught.replace(self.position.locate(error));
        let outcome = self.steps(&handler.steps);
        self.caught = outer;
        outcome
    }

    fn steps(&mut self, steps: &[Step]) -> Result<Flow> {
        check_stack()?;
        for step in steps {
            self.arrive_at(step)?;
            match self.step(step)? {
                Flow::Next => {}
                flow => return Ok(flow),
            }
        }
        Ok(Flow::Next)
    }

    fn arrive_at(&self, step: &Step) -> Result<()> {
        self.position.move_to(step.line, Stage::At(step.action.name()));
        self.context().check()
    }

    fn step(&mut self, step: &Step) -> Result<Flow> {
        match &step.action {
            Action::Block(block) => return self.block(block),
            Action::If { branches, otherwise } => {
                let chosen = self.choose(branches)?;
                return self.steps(chosen.unwrap_or(otherwise));
            }
            Action::Case { subject, branches, otherwise } => {
                if let Some((variable, value)) = *subject {
                    let value = self.eval(value)?;
                    self.store_as_is(variable, value)?;
                }
                let missing = || {
                    err!(CASE_NOT_FOUND, "case not found")
                        .with_hint("CASE statement is missing ELSE part.")
                };
                let chosen = self.choose(branches)?.or(otherwise.as_deref());
                return self.steps(chosen.ok_or_else(missing)?);
            }
            Action::Loop { label, iteration, steps } => {
                return self.repeat(Loop { step, label: *label, body: steps }, iteration);
            }
            Action::Exit { condition: Some(condition), .. } if !self.holds(*condition)? => Ok(()),
            Action::Exit { label, continues: true, .. } => return Ok(Flow::Continue(*label)),
            Action::Exit { label, .. } => return Ok(Flow::Exit(*label)),
            Action::Return(value) => {
                return Ok(Flow::Return(value.map(|value| self.eval(value)).transpose()?));
            }
            Action::Assign(place, value) => self.run_assignment(place, *value),
            Action::ReturnNext(value) => self.return_next(*value),
            Action::ReturnQuery(query) => self.return_query(query),
            Action::Raise(raise) => self.raise(raise),
            Action::Reraise => Err(self.reraise()),
            Action::Assert { condition, message } => self.assert(*condition, *message),
            Action::Run { query, into } => self.run_statement(query, into.as_ref()),
            Action::Perform(query) => self.perform(*query),
            Action::Call(statement, _) => self.call_procedure(*statement),
            Action::GetDiagnostics { is_stacked, items } => {
                self.get_diagnostics(*is_stacked, items)
            }
            Action::Open(cursor, source) => self.open(*cursor, source),
            Action::Fetch { cursor, direction, targets } => {
                self.fetch(*cursor, *direction, targets.as_deref())
            }
            Action::Close(cursor) => self.close(*cursor),
            Action::End { commits, chain } => self.end_transaction(*commits, *chain),
        }
        .map(|()| Flow::Next)
    }

    fn choose<'s>(&mut self, branches: &'s [(SqlId, Vec<Step>)]) -> Result<Option<&'s [Step]>> {
        for (condition, steps) in branches {
            if self.holds(*condition)? {
                return Ok(Some(steps));
            }
        }
        Ok(None)
    }

    fn repeat(&mut self, looped: Loop, iteration: &Iteration) -> Result<Flow> {
        match iteration {
            Iteration::Forever => self.repeat_while(looped, |_| Ok(true)),
            Iteration::While(condition) => {
                self.repeat_while(looped, |frame| frame.holds(*condition))
            }
            &Iteration::Integers { variable, from, to, by, reverse } => {
                self.count(looped, variable, [from, to], by, reverse)
            }
            Iteration::Rows { targets, query } => self.loop_over_query(looped, targets, query),
            Iteration::Cursor { record, cursor, source } => {
                self.loop_over_cursor(looped, *record, *cursor, source)
            }
            Iteration::Elements { targets, slice, array } => {
                self.foreach(looped, targets, *slice, *array)
            }
        }
    }

    /// Runs a loop's body for as long as `advance` finds another round.
    fn repeat_while(
        &mut self,
        looped: Loop,
        mut advance: impl FnMut(&mut Self) -> Result<bool>,
    ) -> Result<Flow> {
        while advance(self)? {
            match self.steps(looped.body)? {
                Flow::Next => {}
                Flow::Continue(label) if label == looped.label => {}
                Flow::Exit(label) if label == looped.label => break,
                flow => return Ok(flow),
            }
            self.arrive_at(looped.step)?;
        }
        Ok(Flow::Next)
    }

    /// Like [`repeat_while`](Self::repeat_while), and sets FOUND at the end.
    pub(super) fn repeat_for(
        &mut self,
        looped: Loop,
        mut advance: impl FnMut(&mut Self) -> Result<bool>,
    ) -> Result<Flow> {
        let mut found = false;
        let flow =
            self.repeat_while(looped, |frame| advance(frame).inspect(|more| found |= more))?;
        self.set_found(found);
        Ok(flow)
    }

    fn count(
        &mut self,
        looped: Loop,
        variable: VariableId,
        [from, to]: [SqlId; 2],
        by: Option<SqlId>,
        reverse: bool,
    ) -> Result<Flow> {
        let mut integer = |id, noun| match self.eval_as(id, Type::INT4)? {
            Value::Int(number) => Ok::<_, Error>(number),
            _ => bail!(NULL_VALUE_NOT_ALLOWED, "{noun} of FOR loop cannot be null"),
        };
        let mut next = integer(from, "lower bound")?;
        let last = integer(to, "upper bound")?;
        let stride = by.map_or(Ok(1), |by| integer(by, "BY value"))?;
        if stride <= 0 {
            bail!(INVALID_PARAMETER_VALUE, "BY value of FOR loop must be greater than zero");
        }
        self.repeat_for(looped, |frame| {
            let is_within = if reverse { next >= last } else { next <= last };
            frame.replace(variable, Value::Int(next))?;
            next += if reverse { -stride } else { stride };
            Ok(is_within)
        })
    }

    fn foreach(
        &mut self,
        looped: Loop,
        targets: &[Place],
        slice: usize,
        array: SqlId,
    ) -> Result<Flow> {
        let (array, ty) = self.eval(array)?;
        if array.is_null() {
            bail!(NULL_VALUE_NOT_ALLOWED, "FOREACH expression must not be null");
        }
        let Some(element) = ty.element() else {
            bail!(DATATYPE_MISMATCH, "FOREACH expression must yield an array, not type {ty}");
        };
        let array = array.as_array()?;
        let depth = array.dimensions().len();
        let Some(outer) = depth.checked_sub(slice) else {
            bail!(
                ARRAY_SUBSCRIPT_ERROR,
                "slice dimension ({slice}) is out of the valid range 0..{depth}"
            );
        };
        if let [Place { variable, field: None }] = targets {
            match (slice, self.code.variables[variable.0].column.ty.element()) {
                (0, Some(_)) => {
                    bail!(DATATYPE_MISMATCH, "FOREACH loop variable must not be of an array type")
                }
                (1.., None) => bail!(
                    DATATYPE_MISMATCH,
                    "FOREACH ... SLICE loop variable must be of an array type"
                ),
                _ => {}
            }
        }
        let dimensions = &array.dimensions()[outer..];
        let size: usize = dimensions.iter().map(|dimension| dimension.length as usize).product();
        let mut parts = array.elements().chunks(size.max(1));
        self.repeat_for(looped, |frame| {
            let Some(part) = parts.next() else { return Ok(false) };
            let value = match slice {
                0 => (part[0].clone(), element),
                _ => (Array::new(dimensions.to_vec(), part.to_vec())?.into(), ty),
            };
            frame.assign_or_spread(targets, value).map(|()| true)
        })
    }

    /// Assigns a value to one place, or its fields to several.
    fn assign_or_spread(&mut self, targets: &[Place], (value, ty): Typed) -> Result<()> {
        match (targets, &value) {
            ([place], _) => self.assign(place, (value, ty)),
            (_, Value::Null) => self.assign_row(targets, &Arc::from([]), None),
            (_, Value::Record(record)) => {
                let fields: Arc<[Field]> =
                    record.iter_as(ty)?.map(|(field, _)| field.clone()).collect();
                self.assign_row(targets, &fields, Some(record.values().to_vec()))
            }
            _ => bail!(DATATYPE_MISMATCH, "cannot assign non-composite value to a row variable"),
        }
    }
}
