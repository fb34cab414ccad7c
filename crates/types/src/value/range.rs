//! Ranges and multiranges.
//!
//! A bound is a *cut*: a place between the values of the subtype, just before one or just after it.
//! So `[1,5)` runs from before 1 to before 5, and every question about ranges is a comparison of
//! cuts, with no cases for which bounds are included.
//!
//! A multirange is held as an array of ranges, which are in order, not empty, and do not touch.

use std::cmp::{max, min};

use super::{Array, Value};
use crate::datetime::{DATE_FUTURE, DATE_PAST, DATES};
use crate::error::Result;
use crate::ty::{RangeFamily, Type};
use crate::{bail, err};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Side {
    Before,
    After,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cut {
    /// Below all values: the lower bound that is left out.
    Bottom,
    At(Value, Side),
    /// Above all values.
    Top,
}

/// The values between two cuts. The derived order is PostgreSQL's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Range {
    lower: Cut,
    upper: Cut,
}

impl Cut {
    /// A lower bound, which is left out if the value is null.
    pub fn lower(value: Value, is_included: bool) -> Cut {
        let side = if is_included { Side::Before } else { Side::After };
        if value.is_null() { Cut::Bottom } else { Cut::At(value, side) }
    }

    pub fn upper(value: Value, is_included: bool) -> Cut {
        let side = if is_included { Side::After } else { Side::Before };
        if value.is_null() { Cut::Top } else { Cut::At(value, side) }
    }

    pub fn value(&self) -> Option<&Value> {
        if let Cut::At(value, _) = self { Some(value) } else { None }
    }

    pub(crate) fn is_on(&self, side: Side) -> bool {
        matches!(self, Cut::At(_, own) if *own == side)
    }

    fn is_below(&self, value: &Value) -> bool {
        match self {
            Cut::Bottom => true,
            Cut::At(own, Side::Before) => own <= value,
            Cut::At(own, Side::After) => own < value,
            Cut::Top => false,
        }
    }

    /// In a discrete type, the cut after a value is the cut before the next.
    fn canonical(self, subtype: Type) -> Result<Cut> {
        let Cut::At(Value::Int(n), Side::After) = self else { return Ok(self) };
        match subtype {
            Type::DATE if n == DATE_PAST || n == DATE_FUTURE => Ok(self),
            Type::DATE if !DATES.contains(&(n + 1)) => {
                Err(err!(DATETIME_VALUE_OUT_OF_RANGE, "date out of range"))
            }
            _ if n == i64::MAX || (subtype == Type::INT4 && n == i32::MAX.into()) => {
                Err(err!(NUMERIC_VALUE_OUT_OF_RANGE, "{subtype} out of range"))
            }
            _ => Ok(Cut::At(Value::Int(n + 1), Side::Before)),
        }
    }
}

impl Range {
    /// The only empty range. It sorts before all others.
    pub const EMPTY: Range = Range { lower: Cut::Bottom, upper: Cut::Bottom };

    /// Makes a range from bounds that a user has given.
    pub fn new(family: RangeFamily, lower: Cut, upper: Cut) -> Result<Range> {
        if lower.value().zip(upper.value()).is_some_and(|(lower, upper)| lower > upper) {
            bail!(
                DATA_EXCEPTION,
                "range lower bound must be less than or equal to range upper bound"
            );
        }
        if lower >= upper || !family.is_discrete() {
            return Ok(Range::between(lower, upper));
        }
        Ok(Range::between(lower.canonical(family.subtype)?, upper.canonical(family.subtype)?))
    }

    /// Makes a range from cuts of other ranges. It is empty unless they are in order.
    pub(crate) fn between(lower: Cut, upper: Cut) -> Range {
        if lower < upper { Range { lower, upper } } else { Range::EMPTY }
    }

    pub fn lower(&self) -> &Cut {
        &self.lower
    }

    pub fn upper(&self) -> &Cut {
        &self.upper
    }

    pub fn is_empty(&self) -> bool {
        matches!(self.upper, Cut::Bottom)
    }

    pub fn contains(&self, value: &Value) -> bool {
        self.lower.is_below(value) && !self.upper.is_below(value)
    }

    pub fn overlaps(&self, other: &Range) -> bool {
        self.lower < other.upper && other.lower < self.upper
    }

    /// Returns whether there is no gap between two ranges that are not empty.
    pub(crate) fn touches(&self, other: &Range) -> bool {
        self.lower <= other.upper && other.lower <= self.upper
    }

    // Equal bounds can look different, as 1.0 and 1.00 do. The arguments of `min` and `max` are in
    // the order that breaks ties as PostgreSQL does.

    pub(crate) fn intersection(&self, other: &Range) -> Range {
        Range::between(
            max(&other.lower, &self.lower).clone(),
            min(&self.upper, &other.upper).clone(),
        )
    }

    /// The smallest range that includes both.
    pub(crate) fn hull(&self, other: &Range) -> Range {
        if self.is_empty() || other.is_empty() {
            return max(self, other).clone();
        }
        Range {
            lower: min(&other.lower, &self.lower).clone(),
            upper: max(&self.upper, &other.upper).clone(),
        }
    }

    /// Returns the parts below and above another range, which this one overlaps.
    pub(crate) fn around(&self, other: &Range) -> (Range, Range) {
        (
            Range::between(self.lower.clone(), other.lower.clone()),
            Range::between(other.upper.clone(), self.upper.clone()),
        )
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        let bounds = [&self.lower, &self.upper].into_iter().filter_map(Cut::value);
        size_of::<Range>() + bounds.map(Value::heap_bytes).sum::<usize>()
    }

    /// Sorts ranges, drops the empty ones and joins those that touch.
    pub(crate) fn coalesce(ranges: &mut Vec<Range>) {
        ranges.retain(|range| !range.is_empty());
        ranges.sort();
        ranges.dedup_by(|next, kept| {
            let joins = kept.touches(next);
            if joins {
                *kept = kept.hull(next);
            }
            joins
        });
    }

    /// Makes the multirange that has the values of all the ranges.
    pub fn multirange(mut ranges: Vec<Range>) -> Result<Value> {
        Range::coalesce(&mut ranges);
        Array::of(ranges.into_iter().map(Value::from).collect())
    }
}

impl Value {
    /// Returns the ranges of a multirange, or a range itself unless it is empty.
    pub fn ranges(&self) -> impl DoubleEndedIterator<Item = &Range> + Clone {
        let parts = match self {
            Value::Array(array) => array.elements(),
            _ => std::slice::from_ref(self),
        };
        parts.iter().filter_map(|part| match part {
            Value::Range(range) if !range.is_empty() => Some(&**range),
            _ => None,
        })
    }
}
