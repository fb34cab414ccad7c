//! An aggregate over the frame of each row in turn.
//!
//! While the frame only grows, one accumulator takes in the new rows. Once the frame's start moves,
//! an aggregate that can be put together from parts uses a [`SegmentTree`], and a user's that has an
//! inverse is a [`MovingAggregate`]. Any other aggregate starts afresh for each frame.

use std::ops::Range;

use tarn_plan::{Expr, WindowCall};
use tarn_types::{Accumulator, Result, Value};

use super::WHAT;
use super::frame::FrameRows;
use super::moving::MovingAggregate;
use super::segment_tree::SegmentTree;
use crate::exec::Execution;
use crate::exec::aggregate::{accumulate, new_accumulator};
use crate::exec::spill::{Quota, RowStore};

/// For a frame of up to this many rows, starting afresh is quicker than a segment tree.
const AFRESH_ROWS_MAX: usize = 8;

pub(super) struct FrameAggregate {
    /// The accumulator of the last frame, and the rows that it has taken in.
    running: Option<(Box<dyn Accumulator>, Range<usize>)>,
    segment_tree: Option<SegmentTree>,
    moving: Option<MovingAggregate>,
    /// The last frame and its result, since peers often share a frame.
    last: Option<(FrameRows, Value)>,
    quota: Quota,
}

impl FrameAggregate {
    pub fn new(call: &WindowCall, ex: &Execution) -> Result<FrameAggregate> {
        let moving = MovingAggregate::new(call, ex)?;
        let quota = Quota::new(ex.connection(), WHAT);
        Ok(FrameAggregate { running: None, segment_tree: None, moving, last: None, quota })
    }

    /// Forgets the last partition.
    pub fn clear(&mut self) {
        self.running = None;
        self.segment_tree = None;
        self.moving.iter_mut().for_each(MovingAggregate::clear);
        self.last = None;
        self.quota.clear();
    }

    /// Returns the aggregate over a frame. Each row of `args` ends with whether that row passed the
    /// filter.
    pub fn over(
        &mut self,
        call: &Expr,
        frame: FrameRows,
        args: &mut RowStore,
        ex: &Execution,
    ) -> Result<Value> {
        if let Some((_, value)) = self.last.as_ref().filter(|(last, _)| *last == frame) {
            return Ok(value.clone());
        }
        let value = self.compute(call, &frame, args, ex)?;
        self.last = Some((frame, value.clone()));
        Ok(value)
    }

    fn compute(
        &mut self,
        call: &Expr,
        frame: &FrameRows,
        args: &mut RowStore,
        ex: &Execution,
    ) -> Result<Value> {
        let [first, rest @ ..] = frame;
        let is_unbroken = rest.iter().all(Range::is_empty);
        if let Some(moving) = self.moving.as_mut().filter(|_| is_unbroken) {
            return moving.over(call, first.clone(), args, ex, &mut self.quota);
        }
        let is_first = self.last.is_none();
        let running = self.running.take();
        let running =
            running.filter(|(_, taken)| taken.start == first.start && taken.end <= first.end);
        let (mut accumulator, taken) = match running {
            Some((accumulator, taken)) if is_unbroken => (accumulator, taken.len()),
            _ => {
                let count: usize = frame.iter().map(Range::len).sum();
                if !is_first && count > AFRESH_ROWS_MAX {
                    if self.segment_tree.is_none() {
                        self.segment_tree = SegmentTree::new(call, args, ex)?;
                    }
                    if let Some(segment_tree) = &mut self.segment_tree {
                        return segment_tree.over(frame, ex);
                    }
                }
                self.quota.clear();
                (new_accumulator(call, ex)?, 0)
            }
        };
        for row in frame.iter().cloned().flatten().skip(taken) {
            ex.context.check()?;
            if let [args @ .., Value::Bool(true)] = args.row(row)? {
                accumulate(&mut *accumulator, call, args, ex, &mut self.quota)?;
            }
        }
        let value = accumulator.finish()?;
        self.running = is_unbroken.then(|| (accumulator, first.clone()));
        Ok(value)
    }
}
