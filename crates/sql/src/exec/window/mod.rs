//! Window functions, over one partition at a time.

mod aggregate;
mod frame;
mod moving;
mod segment_tree;

use std::ops::Range;
use std::sync::Arc;

use tarn_plan::{Window, WindowCall, WindowFunction};
use tarn_types::{Result, Value, bail};

use self::aggregate::FrameAggregate;
use self::frame::Framer;
use super::{Execution, Input, Operator, RowStore};

const WHAT: &str = "a window";

pub(super) struct WindowOperator {
    window: Arc<Window>,
    /// `None` once the input has run out.
    input: Option<Input>,
    /// The carried values of the first row of the next partition.
    ahead: Option<Vec<Value>>,
    rows: RowStore,
    groups: PeerGroups,
    calls: Vec<CallState>,
    next: usize,
    /// The group of the last row, and its rows.
    group: usize,
    peers: Range<usize>,
}

/// Where each group of peers starts.
struct PeerGroups(RowStore);

impl PeerGroups {
    /// Returns the first row of a group, or `None` past the last group.
    fn start(&mut self, group: usize) -> Result<Option<usize>> {
        if group >= self.0.len() {
            return Ok(None);
        }
        Ok(Some(self.0.row(group)?[0].as_int()? as usize))
    }
}

/// A row and its peers in a partition.
struct RowPosition {
    row: usize,
    group: usize,
    peers: Range<usize>,
    partition_len: usize,
}

struct CallState {
    /// For each row, the arguments and then whether it passed the filter.
    args: RowStore,
    framer: Framer,
    aggregate: FrameAggregate,
    first_tiled: usize,
}

impl WindowOperator {
    pub fn new(input: Input, window: Arc<Window>, ex: &mut Execution) -> Result<WindowOperator> {
        let mut calls = Vec::new();
        for (_, call) in &window.calls {
            calls.push(CallState {
                args: RowStore::new(ex.connection(), WHAT),
                framer: Framer::new(&call.frame, &window.order, ex)?,
                aggregate: FrameAggregate::new(call, ex)?,
                first_tiled: 0,
            });
        }
        let rows = RowStore::new(ex.connection(), WHAT);
        let groups = PeerGroups(RowStore::new(ex.connection(), WHAT));
        let input = Some(input);
        Ok(WindowOperator {
            window,
            input,
            ahead: None,
            rows,
            groups,
            calls,
            next: 0,
            group: 0,
            peers: 0..0,
        })
    }

    fn read_partition(&mut self, ex: &mut Execution) -> Result<()> {
        let Window { partition, order, calls, carried } = &*self.window;
        self.rows.clear();
        self.groups.0.clear();
        self.next = 0;
        self.peers = 0..0;
        for state in &mut self.calls {
            state.args.clear();
            state.framer.clear();
            state.aggregate.clear();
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
                self.groups.0.push([Value::Int(self.rows.len() as i64)])?;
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
        let partition_len = self.rows.len();
        if self.next == self.peers.end {
            self.group = if self.next == 0 { 0 } else { self.group + 1 };
            self.peers = self.next..self.groups.start(self.group + 1)?.unwrap_or(partition_len);
        }
        let position = RowPosition {
            row: self.next,
            group: self.group,
            peers: self.peers.clone(),
            partition_len,
        };
        self.next += 1;
        ex.restore(&self.window.carried, self.rows.row(position.row)?.iter().cloned());
        for (state, (slot, call)) in self.calls.iter_mut().zip(&self.window.calls) {
            ex.slots[slot.0] = state.value(call, &position, &mut self.groups, ex)?;
        }
        Ok(true)
    }
}

impl CallState {
    fn value(
        &mut self,
        call: &WindowCall,
        position: &RowPosition,
        groups: &mut PeerGroups,
        ex: &Execution,
    ) -> Result<Value> {
        let len = position.partition_len;
        let peers = &position.peers;
        let mut frame = || self.framer.rows(&call.frame, position, groups);
        // An argument that the call lacks is null, and so is any argument of a row that is not there.
        let mut arg = |row: Option<usize>, at: usize| match row.filter(|_| at < call.args.len()) {
            Some(row) => self.args.row(row).map(|args| args[at].clone()),
            None => Ok(Value::Null),
        };
        let number = |from_zero: usize| Value::Int(from_zero as i64 + 1);
        Ok(match &call.function {
            WindowFunction::RowNumber => number(position.row),
            WindowFunction::Rank => number(peers.start),
            WindowFunction::DenseRank => number(position.group),
            WindowFunction::PercentRank => (peers.start as f64 / (len - 1).max(1) as f64).into(),
            WindowFunction::CumeDist => (peers.end as f64 / len as f64).into(),
            WindowFunction::Ntile => self.tile(position)?,
            WindowFunction::Lag | WindowFunction::Lead => {
                let distance = match arg(Some(position.row), 1)? {
                    _ if call.args.len() == 1 => 1,
                    Value::Null => return Ok(Value::Null),
                    distance => distance.as_int()?,
                };
                let step = if call.function == WindowFunction::Lag { -distance } else { distance };
                match position.row.checked_add_signed(step as isize).filter(|&row| row < len) {
                    Some(row) => arg(Some(row), 0)?,
                    None => arg(Some(position.row), 2)?,
                }
            }
            WindowFunction::FirstValue => arg(frame()?.into_iter().flatten().next(), 0)?,
            WindowFunction::LastValue => arg(frame()?.into_iter().flatten().next_back(), 0)?,
            WindowFunction::NthValue => match arg(Some(position.row), 1)? {
                Value::Int(n @ 1..) => arg(frame()?.into_iter().flatten().nth(n as usize - 1), 0)?,
                Value::Int(_) => bail!(
                    INVALID_ARGUMENT_FOR_NTH_VALUE,
                    "argument of nth_value must be greater than zero"
                ),
                _ => Value::Null,
            },
            WindowFunction::Aggregate(function) => {
                self.aggregate.over(function, frame()?, &mut self.args, ex)?
            }
        })
    }

    /// Computes `ntile`. The number of tiles is read at the first row where it is not null, and the
    /// tiles start at that row.
    fn tile(&mut self, position: &RowPosition) -> Result<Value> {
        let first = &mut self.first_tiled;
        let tiles = match self.args.row(*first)?[0] {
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
        let len = position.partition_len;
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
