//! Which rows of a partition are in the frame of a row.

use std::cmp::Ordering;
use std::ops::Range;

use tarn_types::{Numeric, Result, Value, bail, key};

use super::{Place, WHAT};
use crate::exec::Execution;
use crate::exec::buffer::RowBuffer;
use crate::exec::sort::compare_values;
use crate::plan::{Exclusion, Frame, FrameBound, FrameUnit, SortKey};

/// In order: the rows before those that are excluded, the current row if it stays, and the rest.
pub(super) type FrameRows = [Range<usize>; 3];

pub(super) struct Framer {
    /// Of the start and of the end.
    distances: [Value; 2],
    order: key::Order,
    /// For RANGE with an offset: the key of each row, and then its two edges.
    edges: RowBuffer,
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
        Ok(Framer { distances, order, edges: RowBuffer::new(ex, WHAT) })
    }

    pub fn clear(&mut self) {
        self.edges.clear();
    }

    pub fn add_row(&mut self, frame: &Frame, ex: &mut Execution) -> Result<()> {
        let Some(key) = &frame.key else { return Ok(()) };
        let mut row = [ex.eval(key)?, Value::Null, Value::Null];
        for (bound, value) in frame.bounds.iter().zip(&mut row[1..]) {
            if let Some(edge) = bound.offset().and_then(|offset| offset.edge.as_ref()) {
                *value = ex.eval(edge)?;
            }
        }
        self.edges.push(row)
    }

    pub fn rows(&self, frame: &Frame, place: Place) -> Result<FrameRows> {
        let start = self.bound(frame, 0, place)?;
        let end = self.bound(frame, 1, place)?.max(start);
        let clip = |rows: Range<usize>| rows.start.clamp(start, end)..rows.end.clamp(start, end);
        let current = clip(place.row..place.row + 1);
        let (excluded, kept) = match frame.exclusion {
            Exclusion::Nothing => (end..end, 0..0),
            Exclusion::CurrentRow => (current, 0..0),
            Exclusion::Group => (clip(place.peers()), 0..0),
            Exclusion::Ties => (clip(place.peers()), current),
        };
        Ok([start..excluded.start, kept, excluded.end..end])
    }

    /// Returns the first row of the frame for side 0, and the one after its last for side 1.
    fn bound(&self, frame: &Frame, side: usize, place: Place) -> Result<usize> {
        let len = place.partition_len();
        let steps = match &frame.bounds[side] {
            FrameBound::Unbounded => return Ok(side * len),
            FrameBound::Current => 0,
            FrameBound::Offset(offset) if frame.unit == FrameUnit::Range => {
                return self.range_bound(side, offset.follows, place);
            }
            FrameBound::Offset(offset) if offset.follows => self.distances[side].as_int()?,
            FrameBound::Offset(_) => -self.distances[side].as_int()?,
        };
        let moved = |from: usize| (from + side).saturating_add_signed(steps as isize);
        Ok(match frame.unit {
            FrameUnit::Rows => moved(place.row).min(len),
            _ => place.groups.get(moved(place.group)).copied().unwrap_or(len),
        })
    }

    fn range_bound(&self, side: usize, follows: bool, place: Place) -> Result<usize> {
        let row = self.edges.row(place.row);
        let (key, mut edge) = (&row[0], &row[1 + side]);
        if !key.is_null() && !is_valid_distance(&self.distances[side]) {
            bail!(
                INVALID_PRECEDING_OR_FOLLOWING_SIZE,
                "invalid preceding or following size in window function"
            );
        }
        // An infinite distance from an infinite key reaches all the way.
        let farthest;
        if is_nan(edge) && !is_nan(key) {
            farthest = infinity_like(edge, follows != self.order.descending);
            edge = &farthest;
        }
        let (mut low, mut high) = (0, self.edges.len());
        while low < high {
            let middle = low.midpoint(high);
            match compare_values(self.order, &self.edges.row(middle)[0], edge) {
                Ordering::Less => low = middle + 1,
                Ordering::Equal if side == 1 => low = middle + 1,
                _ => high = middle,
            }
        }
        Ok(low)
    }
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

fn infinity_like(value: &Value, is_positive: bool) -> Value {
    match (value, is_positive) {
        (Value::Float(_), true) => f64::INFINITY.into(),
        (Value::Float(_), false) => f64::NEG_INFINITY.into(),
        (_, true) => Numeric::Infinity.into(),
        (_, false) => Numeric::NegativeInfinity.into(),
    }
}
