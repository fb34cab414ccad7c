//! Which rows of a partition are in the frame of a row.

use std::cmp::Ordering;
use std::ops::Range;

use tarn_plan::{Exclusion, Frame, FrameBound, FrameUnit, SortKey};
use tarn_types::{Interval, Numeric, Result, Value, bail, key};

use super::{PeerGroups, RowPosition, WHAT};
use crate::exec::Execution;
use crate::exec::spill::{RowStore, compare_values};

/// The rows of a frame, in order: those before the excluded rows, the current row if it stays, and
/// the rest.
pub(super) type FrameRows = [Range<usize>; 3];

pub(super) struct Framer {
    /// The offsets of the frame's start and of its end.
    distances: [Value; 2],
    order: key::Order,
    /// For RANGE with an offset: the key of each row, and then its two edges.
    edges: RowStore,
    /// For RANGE with an offset: the bounds of the last frame, near which the next ones lie.
    last_bounds: [usize; 2],
}

impl Framer {
    pub fn new(frame: &Frame, order: &[SortKey], ex: &mut Execution) -> Result<Framer> {
        let mut distances = [Value::Null, Value::Null];
        for (side, name) in ["starting", "ending"].into_iter().enumerate() {
            let Some(offset) = frame.bounds[side].offset() else { continue };
            distances[side] = match ex.eval(&offset.distance)? {
                Value::Null => {
                    bail!(NULL_VALUE_NOT_ALLOWED, "frame {name} offset must not be null")
                }
                Value::Int(..0) if frame.unit != FrameUnit::Range => bail!(
                    INVALID_PRECEDING_OR_FOLLOWING_SIZE,
                    "frame {name} offset must not be negative"
                ),
                distance => distance,
            };
        }
        let order = order.first().map_or(key::Order::ASCENDING, |key| key.order);
        Ok(Framer {
            distances,
            order,
            edges: RowStore::new(ex.connection(), WHAT),
            last_bounds: [0; 2],
        })
    }

    pub fn clear(&mut self) {
        self.edges.clear();
        self.last_bounds = [0; 2];
    }

    pub fn add_row(&mut self, frame: &Frame, ex: &mut Execution) -> Result<()> {
        let Some(key) = &frame.key else { return Ok(()) };
        let mut row = [ex.eval(key)?, Value::Null, Value::Null];
        for (side, bound) in frame.bounds.iter().enumerate() {
            let Some((offset, edge)) =
                bound.offset().and_then(|offset| Some((offset, offset.edge.as_ref()?)))
            else {
                continue;
            };
            // An infinite distance back from an infinite key has no value, and bounds nothing.
            let distance = &self.distances[side];
            let descending = self.order.descending;
            let is_boundless =
                is_infinity(distance, true) && is_infinity(&row[0], offset.follows == descending);
            row[1 + side] = match infinity_like(&row[0], (side == 1) != descending) {
                Some(farthest) if is_boundless => farthest,
                // An invalid distance becomes an error only when a frame is looked for.
                _ if !is_valid_distance(distance) => Value::Null,
                _ => match (&row[0], distance) {
                    // Unlike the operators, an edge may overflow to infinity.
                    (Value::Float(key), Value::Float(distance)) => {
                        Value::Float(if offset.follows == descending {
                            key - distance
                        } else {
                            key + distance
                        })
                    }
                    _ => ex.eval(edge)?,
                },
            };
        }
        self.edges.push(row)
    }

    pub fn rows(
        &mut self,
        frame: &Frame,
        position: &RowPosition,
        groups: &mut PeerGroups,
    ) -> Result<FrameRows> {
        let start = self.bound(frame, 0, position, groups)?;
        let end = self.bound(frame, 1, position, groups)?.max(start);
        let clip = |rows: Range<usize>| rows.start.clamp(start, end)..rows.end.clamp(start, end);
        let current = clip(position.row..position.row + 1);
        let (excluded, kept) = match frame.exclusion {
            Exclusion::Nothing => (end..end, 0..0),
            Exclusion::CurrentRow => (current, 0..0),
            Exclusion::Group => (clip(position.peers.clone()), 0..0),
            Exclusion::Ties => (clip(position.peers.clone()), current),
        };
        Ok([start..excluded.start, kept, excluded.end..end])
    }

    /// Returns the first row of the frame for side 0, and the one after its last for side 1.
    fn bound(
        &mut self,
        frame: &Frame,
        side: usize,
        position: &RowPosition,
        groups: &mut PeerGroups,
    ) -> Result<usize> {
        let len = position.partition_len;
        let steps = match &frame.bounds[side] {
            FrameBound::Unbounded => return Ok(side * len),
            FrameBound::Current => 0,
            FrameBound::Offset(_) if frame.unit == FrameUnit::Range => {
                return self.range_bound(side, position);
            }
            FrameBound::Offset(offset) if offset.follows => self.distances[side].as_int()?,
            FrameBound::Offset(_) => -self.distances[side].as_int()?,
        };
        let moved = |from: usize| (from + side).saturating_add_signed(steps as isize);
        Ok(match frame.unit {
            FrameUnit::Rows => moved(position.row).min(len),
            _ if steps == 0 => [position.peers.start, position.peers.end][side],
            _ => groups.start(moved(position.group))?.unwrap_or(len),
        })
    }

    fn range_bound(&mut self, side: usize, position: &RowPosition) -> Result<usize> {
        let row = self.edges.row(position.row)?;
        let edge = row[1 + side].clone();
        if !row[0].is_null() && !is_valid_distance(&self.distances[side]) {
            bail!(
                INVALID_PRECEDING_OR_FOLLOWING_SIZE,
                "invalid preceding or following size in window function"
            );
        }
        let len = self.edges.len();
        let is_before = |row: usize| {
            Ok(match compare_values(self.order, &self.edges.row(row)?[0], &edge) {
                Ordering::Equal => side == 1,
                ordering => ordering.is_lt(),
            })
        };
        self.last_bounds[side] = gallop(self.last_bounds[side], len, is_before)?;
        Ok(self.last_bounds[side])
    }
}

/// Returns how many of `len` rows come before a point. The search starts at `guess` and takes
/// steps that double, so it reads only rows near a good guess.
fn gallop(
    guess: usize,
    len: usize,
    mut is_before: impl FnMut(usize) -> Result<bool>,
) -> Result<usize> {
    let mut low = guess;
    let mut high = guess;
    let mut step = 1;
    while high < len && is_before(high)? {
        low = high + 1;
        high = (high + step).min(len);
        step *= 2;
    }
    while low > 0 && !is_before(low - 1)? {
        high = low - 1;
        low = low.saturating_sub(step);
        step *= 2;
    }
    while low < high {
        let middle = low.midpoint(high);
        if is_before(middle)? { low = middle + 1 } else { high = middle }
    }
    Ok(low)
}

fn is_valid_distance(distance: &Value) -> bool {
    !is_nan(distance)
        && match distance {
            Value::Int(distance) => *distance >= 0,
            Value::Float(distance) => *distance >= 0.0,
            Value::Numeric(distance) => *distance >= Numeric::from(0),
            Value::Interval(_) => *distance >= Value::Interval(Default::default()),
            _ => false,
        }
}

fn is_nan(value: &Value) -> bool {
    *value == Value::Float(f64::NAN) || *value == Value::Numeric(Numeric::NaN)
}

fn is_infinity(value: &Value, is_positive: bool) -> bool {
    infinity_like(value, is_positive).is_some_and(|infinity| infinity == *value)
}

/// Returns the infinity of a value's type, if it has one. An integer here is a timestamp, since
/// other integer keys have been cast to `numeric`.
fn infinity_like(value: &Value, is_positive: bool) -> Option<Value> {
    let [negative, positive]: [Value; 2] = match value {
        Value::Float(_) => [f64::NEG_INFINITY.into(), f64::INFINITY.into()],
        Value::Numeric(_) => [Numeric::NegativeInfinity.into(), Numeric::Infinity.into()],
        Value::Int(_) => [i64::MIN, i64::MAX].map(Value::Int),
        Value::Interval(_) => {
            [Interval::NEGATIVE_INFINITY, Interval::INFINITY].map(Value::Interval)
        }
        _ => return None,
    };
    Some(if is_positive { positive } else { negative })
}
