//! Window functions, over one partition at a time.

mod aggregate;
mod frame;
mod segment_tree;

use std::ops::Range;
use std::sync::Arc;

use tarn_plan::{Window, WindowCall, WindowFunction};
use tarn_types::{Result, Value, bail};

use self::aggregate::FrameAggregate;
use self::frame::Framer;
use super::buffer::RowBuffer;
use super::{Execution, Input, Operator};

const WHAT: &str = "a window";

pub(super) struct WindowOperator {
    window: Arc<Window>,
    /// `None` once the input has run out.
    input: Option<Input>,
    /// The carried values of the first row of the next partition.
    ahead: Option<Vec<Value>>,
    rows: RowBuffer,
    /// Where each group of peers starts, and then where the last one ends.
    groups: Vec<usize>,
    calls: Vec<CallState>,
    next: usize,
    group: usize,
}

/// A row and its peers in a partition.
#[derive(Clone, Copy)]
struct RowPosition<'a> {
    row: usize,
    group: usize,
    groups: &'a [usize],
}

impl RowPosition<'_> {
    fn peers(self) -> Range<usize> {
        self.groups[self.group]..self.groups[self.group + 1]
    }

    fn partition_len(self) -> usize {
        self.groups[self.groups.len() - 1]
    }
}

struct CallState {
    /// For each row, the arguments and then whether it passed the filter.
    args: RowBuffer,
    framer: Framer,
    aggregate: FrameAggregate,
    first_tiled: usize,
}

impl WindowOperator {
    pub fn new(input: Input, window: Arc<Window>, ex: &mut Execution) -> Result<WindowOperator> {
        let mut calls = Vec::new();
        for (_, call) in &window.calls {
            calls.push(CallState {
                args: RowBuffer::new(ex, WHAT),
                framer: Framer::new(&call.frame, &window.order, ex)?,
                aggregate: FrameAggregate::new(ex),
                first_tiled: 0,
            });
        }
        let rows = RowBuffer::new(ex, WHAT);
        let groups = Vec::new();
        let input = Some(input);
        Ok(WindowOperator { window, input, ahead: None, rows, groups, calls, next: 0, group: 0 })
    }

    fn read_partition(&mut self, ex: &mut Execution) -> Result<()> {
        let Window { partition, order, calls, carried } = &*self.window;
        self.rows.clear();
        self.groups = Vec::new();
        self.next = 0;
        self.group = 0;
        for state in &mut self.calls {
            state.args.clear();
            state.framer.clear();
            state.aggregate = FrameAggregate::new(ex);
            state.first_tiled = 0;
        }
        let mut key = Vec::new();
        let mut last_key = Vec::new();
        let mut args = Vec::new();
        while let Some(input) = &mut self.input {
            // Restoring the row also gives the input back the slots that it last filled.
            if let Some(row) = self.ahead.take() {
                ex.restore(carried, row);
            } else if !input.next(ex)? {
                self.input = None;
                break;
            }
            ex.eval_into(partition.iter().chain(order.iter().map(|key| &key.expr)), &mut key)?;
            let is_first = self.rows.len() == 0;
            if !is_first && key[..partition.len()] != last_key[..partition.len()] {
                self.ahead = Some(ex.save(carried).collect());
                break;
            }
            if is_first || key != last_key {
                self.rows.budget.add(2 * size_of::<usize>())?;
                self.groups.push(self.rows.len());
            }
            std::mem::swap(&mut key, &mut last_key);
            self.rows.push(ex.save(carried))?;
            for (state, (_, call)) in self.calls.iter_mut().zip(calls) {
                let passes = ex.passes(&call.filter)?;
                ex.eval_into(call.args.iter().filter(|_| passes), &mut args)?;
                args.resize(call.args.len(), Value::Null);
                state.args.push(args.drain(..).chain([passes.into()]))?;
                state.framer.add_row(&call.frame, ex)?;
            }
        }
        self.groups.push(self.rows.len());
        Ok(())
    }
}

impl Operator for WindowOperator {
    fn next(&mut self, ex: &mut Execution) -> Result<bool> {
        ex.context.check()?;
        if self.next == self.rows.len() {
            self.read_partition(ex)?;
            if self.rows.len() == 0 {
                return Ok(false);
            }
        }
        if self.next == self.groups[self.group + 1] {
            self.group += 1;
        }
        let position = RowPosition { row: self.next, group: self.group, groups: &self.groups };
        self.next += 1;
        self.rows.restore(position.row, &self.window.carried, ex);
        for (state, (slot, call)) in self.calls.iter_mut().zip(&self.window.calls) {
            ex.slots[slot.0] = state.value(call, position, ex)?;
        }
        Ok(true)
    }
}

impl CallState {
    fn value(&mut self, call: &WindowCall, position: RowPosition, ex: &Execution) -> Result<Value> {
        let len = position.partition_len();
        let peers = position.peers();
        let args = &self.args.row(position.row)[..call.args.len()];
        let frame = || self.framer.rows(&call.frame, position);
        let value_at = |row: Option<usize>| row.map(|row| self.args.row(row)[0].clone()).into();
        let number = |from_zero: usize| Value::Int(from_zero as i64 + 1);
        Ok(match &call.function {
            WindowFunction::RowNumber => number(position.row),
            WindowFunction::Rank => number(peers.start),
            WindowFunction::DenseRank => number(position.group),
            WindowFunction::PercentRank => (peers.start as f64 / (len - 1).max(1) as f64).into(),
            WindowFunction::CumeDist => (peers.end as f64 / len as f64).into(),
            WindowFunction::Ntile => self.tile(position)?,
            WindowFunction::Lag | WindowFunction::Lead => {
                let distance = match args.get(1) {
                    Some(Value::Null) => return Ok(Value::Null),
                    distance => distance.map_or(Ok(1), Value::as_int)?,
                };
                let step = if call.function == WindowFunction::Lag { -distance } else { distance };
                match position.row.checked_add_signed(step as isize).filter(|&row| row < len) {
                    Some(row) => value_at(Some(row)),
                    None => args.get(2).cloned().into(),
                }
            }
            WindowFunction::FirstValue => value_at(frame()?.into_iter().flatten().next()),
            WindowFunction::LastValue => value_at(frame()?.into_iter().flatten().next_back()),
            WindowFunction::NthValue => match args[1] {
                Value::Int(n @ 1..) => value_at(frame()?.into_iter().flatten().nth(n as usize - 1)),
                Value::Int(_) => bail!(
                    INVALID_ARGUMENT_FOR_NTH_VALUE,
                    "argument of nth_value must be greater than zero"
                ),
                _ => Value::Null,
            },
            WindowFunction::Aggregate(function) => {
                self.aggregate.over(function, frame()?, &self.args, ex)?
            }
        })
    }

    /// Computes `ntile`. The number of tiles is read at the first row where it is not null, and the
    /// tiles start at that row.
    fn tile(&mut self, position: RowPosition) -> Result<Value> {
        let first = &mut self.first_tiled;
        let tiles = match self.args.row(*first)[0] {
            Value::Int(tiles @ 1..) => tiles as usize,
            Value::Int(_) => {
                bail!(INVALID_ARGUMENT_FOR_NTILE, "argument of ntile must be greater than zero")
            }
            _ => {
                *first += 1;
                return Ok(Value::Null);
            }
        };
        let row = position.row - *first;
        let len = position.partition_len();
        // The first tiles take one row more each, until no row is left over.
        let size = len / tiles;
        let larger = len % tiles;
        let tile = match row.checked_sub(larger * (size + 1)) {
            Some(rest) => larger + rest / size,
            None => row / (size + 1),
        };
        Ok(Value::Int(tile as i64 + 1))
    }
}
