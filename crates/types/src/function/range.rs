//! Functions and operators on ranges and multiranges. Most see a range as a multirange with at most
//! one part, so one body serves each mix of the two.

use super::aggregate::fold;
use super::{Accumulator, Call, Registry};
use crate::error::{Error, Result};
use crate::size::check_size;
use crate::ty::{RangeFamily, Type as T};
use crate::value::{Cut, List, Range, Side, Value};
use crate::{bail, err};

const RANGE: T = T::ANYRANGE;
const MULTI: T = T::ANYMULTIRANGE;

pub(super) fn register(r: &mut Registry) {
    RangeFamily::BUILT_IN.into_iter().for_each(|family| constructors(r, family));
    r.scalar("multirange", &[RANGE], MULTI, gather);
    // The constructors of a user's types. The first argument is a null of the type to be made.
    r.scalar("RANGE of", &[RANGE, T::ANYELEMENT, T::ANYELEMENT, T::TEXT], RANGE, |c| {
        construct(c.types[0].range_family(), &c.args[1..])
    })
    .takes_nulls();
    r.scalar("MULTIRANGE of", &[MULTI, RANGE], MULTI, |c| {
        gather(&Call { args: &c.args[1..], ..*c })
    })
    .variadic()
    .takes_nulls();

    for ty in [RANGE, MULTI] {
        r.scalar("isempty", &[ty], T::BOOL, |c| Ok(ends(&c.args[0]).is_none().into()));
        r.scalar("lower", &[ty], T::ANYELEMENT, |c| {
            Ok(lower(c).and_then(Cut::value).cloned().into())
        });
        r.scalar("upper", &[ty], T::ANYELEMENT, |c| {
            Ok(upper(c).and_then(Cut::value).cloned().into())
        });
        r.scalar("lower_inc", &[ty], T::BOOL, |c| {
            Ok(lower(c).is_some_and(|cut| cut.is_on(Side::Before)).into())
        });
        r.scalar("upper_inc", &[ty], T::BOOL, |c| {
            Ok(upper(c).is_some_and(|cut| cut.is_on(Side::After)).into())
        });
        r.scalar("lower_inf", &[ty], T::BOOL, |c| Ok((lower(c) == Some(&Cut::Bottom)).into()));
        r.scalar("upper_inf", &[ty], T::BOOL, |c| Ok((upper(c) == Some(&Cut::Top)).into()));
        r.scalar("@>", &[ty, T::ANYELEMENT], T::BOOL, |c| Ok(has(&c.args[0], &c.args[1]).into()));
        r.scalar("<@", &[T::ANYELEMENT, ty], T::BOOL, |c| Ok(has(&c.args[1], &c.args[0]).into()));
        r.aggregate("range_agg", &[ty], MULTI, || Box::<Union>::default());
    }
    for pair in [[RANGE, RANGE], [RANGE, MULTI], [MULTI, RANGE], [MULTI, MULTI]] {
        r.scalar("@>", &pair, T::BOOL, |c| Ok(covers(&c.args[0], &c.args[1]).into()));
        r.scalar("<@", &pair, T::BOOL, |c| Ok(covers(&c.args[1], &c.args[0]).into()));
        r.scalar("&&", &pair, T::BOOL, |c| {
            Ok(overlapping(&c.args[0], &c.args[1]).next().is_some().into())
        });
        r.scalar("<<", &pair, T::BOOL, |c| compare_ends(c, |a, b| a.upper <= b.lower));
        r.scalar(">>", &pair, T::BOOL, |c| compare_ends(c, |a, b| a.lower >= b.upper));
        r.scalar("&<", &pair, T::BOOL, |c| compare_ends(c, |a, b| a.upper <= b.upper));
        r.scalar("&>", &pair, T::BOOL, |c| compare_ends(c, |a, b| a.lower >= b.lower));
        r.scalar("-|-", &pair, T::BOOL, |c| {
            compare_ends(c, |a, b| a.upper == b.lower || b.upper == a.lower)
        });
    }

    r.scalar("+", &[RANGE; 2], RANGE, |c| only(union(c), "union"));
    r.scalar("-", &[RANGE; 2], RANGE, |c| only(difference(&c.args[0], &c.args[1]), "difference"));
    r.scalar("*", &[RANGE; 2], RANGE, |c| common_range(&c.args[0], &c.args[1]));
    r.scalar("+", &[MULTI; 2], MULTI, gather);
    r.scalar("-", &[MULTI; 2], MULTI, |c| Range::multirange(difference(&c.args[0], &c.args[1])));
    r.scalar("*", &[MULTI; 2], MULTI, |c| common_multirange(&c.args[0], &c.args[1]));
    r.aggregate("range_intersect_agg", &[RANGE], RANGE, || fold(common_range));
    r.aggregate("range_intersect_agg", &[MULTI], MULTI, || fold(common_multirange));
    r.scalar("range_merge", &[RANGE; 2], RANGE, hull);
    r.scalar("range_merge", &[MULTI], RANGE, hull);
    r.set("unnest", &[MULTI], RANGE, |c| {
        Ok(List::of(c.array(0)?.elements().iter().cloned())?.rows())
    });
}

fn constructors(r: &mut Registry, family: RangeFamily) {
    let RangeFamily { subtype, range, multirange } = family;
    for arguments in [&[subtype, subtype][..], &[subtype, subtype, T::TEXT]] {
        r.scalar(range.name(), arguments, range, |c| {
            let family =
                RangeFamily::BUILT_IN.into_iter().find(|family| family.subtype == c.types[0]);
            construct(family, c.args)
        })
        .takes_nulls();
    }
    if family.is_discrete() {
        // Every range is canonical from the start.
        r.scalar(format!("{range}_canonical").leak(), &[range], range, |c| Ok(c.args[0].clone()));
    }
    r.scalar(multirange.name(), &[], multirange, gather);
    r.scalar(multirange.name(), &[range], multirange, gather).variadic().takes_nulls();
}

/// The arguments are the two bounds, and perhaps their brackets.
fn construct(family: Option<RangeFamily>, args: &[Value]) -> Result<Value> {
    let family = family.ok_or_else(|| Error::internal("a constructor has no range type"))?;
    let brackets = match args.get(2) {
        None => "[)",
        Some(Value::Null) => {
            bail!(DATA_EXCEPTION, "range constructor flags argument must not be null")
        }
        Some(brackets) => brackets.as_str()?,
    };
    let &[left @ (b'[' | b'('), right @ (b']' | b')')] = brackets.as_bytes() else {
        let error = err!(SYNTAX_ERROR, "invalid range bound flags");
        return Err(error.with_hint(r#"Valid values are "[]", "[)", "(]", and "()"."#));
    };
    let lower = Cut::lower(args[0].clone(), left == b'[');
    let upper = Cut::upper(args[1].clone(), right == b']');
    Range::new(family, lower, upper).map(Value::from)
}

/// Makes a multirange of all the arguments.
fn gather(call: &Call) -> Result<Value> {
    match call.args {
        [Value::Null] => Ok(Value::Null),
        args if args.iter().any(Value::is_null) => {
            bail!(NULL_VALUE_NOT_ALLOWED, "multirange values cannot contain null members")
        }
        _ => Range::multirange(union(call)),
    }
}

/// The outermost cuts of a range or a multirange that is not empty.
struct Ends<'a> {
    lower: &'a Cut,
    upper: &'a Cut,
}

fn ends(value: &Value) -> Option<Ends<'_>> {
    Some(Ends { lower: value.ranges().next()?.lower(), upper: value.ranges().next_back()?.upper() })
}

fn lower<'a>(call: &Call<'a>) -> Option<&'a Cut> {
    Some(ends(&call.args[0])?.lower)
}

fn upper<'a>(call: &Call<'a>) -> Option<&'a Cut> {
    Some(ends(&call.args[0])?.upper)
}

/// An empty range has no position, so it passes no such test.
fn compare_ends(call: &Call, test: fn(Ends, Ends) -> bool) -> Result<Value> {
    Ok(ends(&call.args[0]).zip(ends(&call.args[1])).is_some_and(|(a, b)| test(a, b)).into())
}

fn has(ranges: &Value, element: &Value) -> bool {
    ranges.ranges().any(|range| range.contains(element))
}

fn covers(outer: &Value, inner: &Value) -> bool {
    let mut outer = outer.ranges().peekable();
    inner.ranges().all(|part| {
        while outer.next_if(|range| range.upper() < part.upper()).is_some() {}
        outer.peek().is_some_and(|range| range.lower() <= part.lower())
    })
}

/// Returns the pairs of parts that overlap, in order.
fn overlapping<'a>(
    left: &'a Value,
    right: &'a Value,
) -> impl Iterator<Item = (&'a Range, &'a Range)> {
    let mut left = left.ranges().peekable();
    let mut right = right.ranges().peekable();
    let neighbours = std::iter::from_fn(move || {
        let (a, b) = (*left.peek()?, *right.peek()?);
        if a.upper() <= b.upper() {
            left.next()
        } else {
            right.next()
        };
        Some((a, b))
    });
    neighbours.filter(|(a, b)| a.overlaps(b))
}

fn common_range(left: &Value, right: &Value) -> Result<Value> {
    Ok(left.as_range()?.intersection(right.as_range()?).into())
}

fn common_multirange(left: &Value, right: &Value) -> Result<Value> {
    Range::multirange(overlapping(left, right).map(|(a, b)| a.intersection(b)).collect())
}

fn union(call: &Call) -> Vec<Range> {
    call.args.iter().flat_map(Value::ranges).cloned().collect()
}

fn hull(call: &Call) -> Result<Value> {
    Ok(call
        .args
        .iter()
        .flat_map(Value::ranges)
        .fold(Range::EMPTY, |all, range| all.hull(range))
        .into())
}

/// Returns what is left of each part. Some of those ranges may be empty.
fn difference(left: &Value, right: &Value) -> Vec<Range> {
    let mut holes = overlapping(left, right).peekable();
    let mut kept = Vec::new();
    for part in left.ranges() {
        let mut rest = part.clone();
        while let Some((_, hole)) = holes.next_if(|(owner, _)| std::ptr::eq(*owner, part)) {
            let (below, above) = rest.around(hole);
            kept.push(below);
            rest = above;
        }
        kept.push(rest);
    }
    kept
}

/// Makes one range of the result of an operation.
fn only(mut ranges: Vec<Range>, operation: &str) -> Result<Value> {
    ranges.retain(|range| !range.is_empty());
    match &ranges[..] {
        [a, b] if !a.touches(b) => {
            bail!(DATA_EXCEPTION, "result of range {operation} would not be contiguous")
        }
        _ => Ok(ranges.iter().fold(Range::EMPTY, |all, range| all.hull(range)).into()),
    }
}

/// `range_agg`. It joins its ranges whenever their number has doubled, so that its memory follows
/// the size of the result.
#[derive(Default)]
struct Union {
    /// `None` until there is a row.
    ranges: Option<Vec<Range>>,
    /// How many ranges were left when they were last joined.
    joined: usize,
    bytes: usize,
}

impl Accumulator for Union {
    fn add(&mut self, call: &Call) -> Result<()> {
        let ranges = self.ranges.get_or_insert_default();
        ranges.extend(call.args[0].ranges().cloned());
        self.bytes += call.args[0].heap_bytes();
        if ranges.len() > 2 * self.joined {
            Range::coalesce(ranges);
            self.joined = ranges.len();
            self.bytes = ranges.iter().map(Range::heap_bytes).sum();
            check_size(self.bytes)?;
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<Value> {
        self.ranges.clone().map_or(Ok(Value::Null), Range::multirange)
    }

    fn heap_bytes(&self) -> usize {
        self.bytes
    }
}
