//! Operators and functions on arrays.

mod shape;

use std::collections::HashSet;

use super::{Call, Registry, Rows};
use crate::codec::array::element_type;
use crate::error::Result;
use crate::size::check_size;
use crate::ty::Type as T;
use crate::value::{Array, Dimension, List, Value};
use crate::{bail, err};

pub(super) fn register(r: &mut Registry) {
    const ANY: T = T::ANYARRAY;
    const LIST: T = T::ANYCOMPATIBLEARRAY;
    const ITEM: T = T::ANYCOMPATIBLE;

    shape::register(r);
    for [both, last, first] in [["||"; 3], ["array_cat", "array_append", "array_prepend"]] {
        r.scalar(both, &[LIST, LIST], LIST, concatenate).takes_nulls();
        r.scalar(last, &[LIST, ITEM], LIST, |c| extend(&c.args[0], &[], &c.args[1..]))
            .takes_nulls();
        r.scalar(first, &[ITEM, LIST], LIST, |c| extend(&c.args[1], &c.args[..1], &[]))
            .takes_nulls();
    }
    r.scalar("array_remove", &[LIST, ITEM], LIST, remove).takes_nulls();
    r.scalar("array_position", &[LIST, ITEM], T::INT4, position).takes_nulls();
    r.scalar("array_position", &[LIST, ITEM, T::INT4], T::INT4, position).takes_nulls();

    r.scalar("array_positions", &[LIST, ITEM], T::INT4_ARRAY, positions).takes_nulls();
    r.scalar("array_replace", &[LIST, ITEM, ITEM], LIST, replace).takes_nulls();
    r.scalar("width_bucket", &[ITEM, LIST], T::INT4, bucket);

    r.scalar("@>", &[ANY, ANY], T::BOOL, |c| Ok(found_in(c, 1)?.all(|found| found).into()));
    r.scalar("<@", &[ANY, ANY], T::BOOL, |c| Ok(found_in(c, 0)?.all(|found| found).into()));
    r.scalar("&&", &[ANY, ANY], T::BOOL, |c| Ok(found_in(c, 0)?.any(|found| found).into()));

    r.scalar("array_length", &[ANY, T::INT4], T::INT4, |c| {
        Ok(dimension(c)?.map(|d| d.length).into())
    });
    r.scalar("array_lower", &[ANY, T::INT4], T::INT4, |c| {
        Ok(dimension(c)?.map(|d| d.lower).into())
    });
    r.scalar("array_upper", &[ANY, T::INT4], T::INT4, |c| {
        Ok(dimension(c)?.map(Dimension::upper).into())
    });
    r.scalar("array_ndims", &[ANY], T::INT4, |c| {
        Ok(Some(c.array(0)?.dimensions().len() as i64).filter(|&count| count > 0).into())
    });
    r.scalar("array_dims", &[ANY], T::TEXT, |c| {
        Ok(Some(c.array(0)?.bounds()).filter(|bounds| !bounds.is_empty()).into())
    });
    r.scalar("cardinality", &[ANY], T::INT4, |c| Ok((c.array(0)?.elements().len() as i64).into()));

    r.scalar("array_to_string", &[ANY, T::TEXT], T::TEXT, to_string).stable();
    r.scalar("array_to_string", &[ANY, T::TEXT, T::TEXT], T::TEXT, to_string)
        .takes_nulls()
        .stable();
    for arguments in [&[T::TEXT; 2][..], &[T::TEXT; 3]] {
        r.scalar("string_to_array", arguments, T::TEXT_ARRAY, |c| Ok(split(c)?.into()))
            .takes_nulls();
        r.set("string_to_table", arguments, T::TEXT, |c| Ok(split(c)?.unwrap_or_default().rows()))
            .takes_nulls();
    }
    r.set("unnest", &[ANY], T::ANYELEMENT, unnest);

    r.set("generate_subscripts", &[ANY, T::INT4], T::INT4, subscripts);
    r.set("generate_subscripts", &[ANY, T::INT4, T::BOOL], T::INT4, subscripts);
}

/// The dimension that the second argument names.
fn dimension(call: &Call) -> Result<Option<Dimension>> {
    let dimensions = call.array(0)?.dimensions();
    Ok(usize::try_from(call.int(1)? - 1).ok().and_then(|index| dimensions.get(index)).copied())
}

/// The lower bound and elements of an array that may be null, unless it has several dimensions.
fn flat(value: &Value) -> Option<(i32, &[Value])> {
    let Value::Array(array) = value else { return Some((1, &[])) };
    match array.dimensions() {
        [] => Some((1, &[])),
        [only] => Some((only.lower, array.elements())),
        _ => None,
    }
}

/// Joins runs of elements into an array whose first dimension takes up the change in size.
fn rebuild(lower: i32, inner: &[Dimension], runs: &[&[Value]]) -> Result<Value> {
    let elements = runs.iter().copied().flatten();
    check_size(elements.map(|element| size_of::<Value>() + element.heap_bytes()).sum())?;
    let elements = runs.concat();
    let length = elements.len() as i32 / inner.iter().map(|d| d.length).product::<i32>();
    Ok(Array::new([&[Dimension { lower, length }], inner].concat(), elements)?.into())
}

fn extend(array: &Value, before: &[Value], after: &[Value]) -> Result<Value> {
    let Some((lower, elements)) = flat(array) else {
        bail!(DATA_EXCEPTION, "argument must be empty or one-dimensional array");
    };
    rebuild(lower, &[], &[before, elements, after])
}

fn concatenate(call: &Call) -> Result<Value> {
    let (a, b) = match call.args {
        [Value::Null, other] | [other, Value::Null] => return Ok(other.clone()),
        _ => (call.array(0)?, call.array(1)?),
    };
    let (outer, inner) = match (a.dimensions(), b.dimensions()) {
        ([], _) => return Ok(call.args[1].clone()),
        (_, []) => return Ok(call.args[0].clone()),
        ([outer, inner @ ..], [_, other @ ..]) if inner == other => (outer, inner),
        ([outer, inner @ ..], row) | (row, [outer, inner @ ..]) if inner == row => (outer, inner),
        _ => return Err(err!(ARRAY_SUBSCRIPT_ERROR, "cannot concatenate incompatible arrays")),
    };
    rebuild(outer.lower, inner, &[a.elements(), b.elements()])
}

fn remove(call: &Call) -> Result<Value> {
    if call.args[0].is_null() {
        return Ok(Value::Null);
    }
    let Some((lower, elements)) = flat(&call.args[0]) else {
        bail!(
            FEATURE_NOT_SUPPORTED,
            "removing elements from multidimensional arrays is not supported"
        );
    };
    require_equality(call)?;
    let mut is_sought = matches(call, elements)?.into_iter();
    let runs = elements.split(|_| is_sought.next() == Some(true));
    rebuild(lower, &[], &runs.collect::<Vec<_>>())
}

/// Returns whether each element equals the second argument.
fn matches(call: &Call, elements: &[Value]) -> Result<Vec<bool>> {
    let sought = call.locale.equality_key(&call.args[1])?;
    elements.iter().map(|element| Ok(call.locale.equality_key(element)? == sought)).collect()
}

fn replace(call: &Call) -> Result<Value> {
    let Value::Array(array) = &call.args[0] else { return Ok(Value::Null) };
    require_equality(call)?;
    let mut is_sought = matches(call, array.elements())?.into_iter();
    array.map(|element| {
        Ok(if is_sought.next() == Some(true) { call.args[2].clone() } else { element })
    })
}

fn require_equality(call: &Call) -> Result<()> {
    let ty = element_type(call.types[0])?;
    if !ty.has_equality() {
        bail!(UNDEFINED_FUNCTION, "could not identify an equality operator for type {ty}");
    }
    Ok(())
}

/// The subscripts at which the second argument is found.
fn search<'a>(call: &Call<'a>) -> Result<impl Iterator<Item = i64> + use<'a>> {
    let Some((lower, elements)) = flat(&call.args[0]) else {
        bail!(
            FEATURE_NOT_SUPPORTED,
            "searching for elements in multidimensional arrays is not supported"
        );
    };
    require_equality(call)?;
    let numbered = (i64::from(lower)..).zip(matches(call, elements)?);
    Ok(numbered.filter_map(|(subscript, is_sought)| is_sought.then_some(subscript)))
}

fn position(call: &Call) -> Result<Value> {
    let mut found = search(call)?;
    let start = match call.args.get(2) {
        Some(Value::Null) if call.array(0).is_ok_and(|array| !array.elements().is_empty()) => {
            bail!(NULL_VALUE_NOT_ALLOWED, "initial position must not be null")
        }
        Some(&Value::Int(start)) => start,
        _ => i64::MIN,
    };
    Ok(found.find(|&at| at >= start).into())
}

fn positions(call: &Call) -> Result<Value> {
    let found = search(call)?.map(Value::Int).collect();
    Ok(if call.args[0].is_null() { Value::Null } else { Value::array(found) })
}

fn bucket(call: &Call) -> Result<Value> {
    let Some((_, thresholds)) = flat(&call.args[1]) else {
        bail!(ARRAY_SUBSCRIPT_ERROR, "thresholds must be one-dimensional array");
    };
    if thresholds.contains(&Value::Null) {
        bail!(NULL_VALUE_NOT_ALLOWED, "thresholds array must not contain NULLs");
    }
    // The steps are PostgreSQL's, which shows if the thresholds are not sorted.
    let mut low = 0;
    let mut high = thresholds.len();
    while low < high {
        let middle = low.midpoint(high);
        let is_below =
            call.locale.sort_key(&call.args[0])? < call.locale.sort_key(&thresholds[middle])?;
        if is_below { high = middle } else { low = middle + 1 }
    }
    Ok((low as i64).into())
}

/// Splits a text. Without a separator, each character is a part. The third argument is the text of
/// a null.
fn split(call: &Call) -> Result<Option<List>> {
    let Value::Text(text) = &call.args[0] else { return Ok(None) };
    let parts: &mut dyn Iterator<Item = Result<&str>> = match &call.args[1] {
        _ if text.is_empty() => &mut [].into_iter(),
        Value::Null => &mut text.split_inclusive(|_| true).map(Ok),
        _ if call.str(1)?.is_empty() => &mut [Ok(text.as_str())].into_iter(),
        _ => &mut super::text::parts(call, text, call.str(1)?),
    };
    let null = call.args.get(2).map(|text| call.locale.equality_key(text)).transpose()?;
    let mut list = List::default();
    for part in parts {
        let part = Value::text(part?);
        let is_null = null.is_some() && Some(call.locale.equality_key(&part)?) == null;
        list.push(if is_null { Value::Null } else { part })?;
    }
    Ok(Some(list))
}

/// For each element of one argument, whether the other has it. A null is never found.
fn found_in<'a>(call: &Call<'a>, sought: usize) -> Result<impl Iterator<Item = bool> + use<'a>> {
    require_equality(call)?;
    let keys = |position| {
        let elements = call.array(position)?.elements().iter();
        elements.map(|element| call.locale.equality_key(element)).collect::<Result<Vec<_>>>()
    };
    let present: HashSet<_> = keys(1 - sought)?.into_iter().filter(|key| !key.is_null()).collect();
    Ok(keys(sought)?.into_iter().map(move |key| present.contains(&key)))
}

fn to_string(call: &Call) -> Result<Value> {
    if call.args[..2].contains(&Value::Null) {
        return Ok(Value::Null);
    }
    let ty = element_type(call.types[0])?;
    let mut out = String::new();
    let mut separator = "";
    for element in call.array(0)?.elements() {
        let text = match (element, call.args.get(2)) {
            (Value::Null, Some(Value::Text(text))) => text.to_string(),
            (Value::Null, _) => continue,
            _ => ty.to_text(element, call.env)?,
        };
        call.env.check()?;
        check_size(out.len() + separator.len() + text.len())?;
        out.extend([separator, &text]);
        separator = call.str(1)?;
    }
    Ok(out.into())
}

fn unnest(call: &Call) -> Result<Rows> {
    let array = call.args[0].clone();
    let count = call.array(0)?.elements().len();
    Ok(Box::new((0..count).map(move |index| Ok(array.as_array()?.elements()[index].clone()))))
}

fn subscripts(call: &Call) -> Result<Rows> {
    let bounds = dimension(call)?.map(|d| i64::from(d.lower)..=d.upper());
    let rising = bounds.into_iter().flatten().map(|subscript| Ok(subscript.into()));
    Ok(match call.optional(2, Value::as_bool)? {
        Some(true) => Box::new(rising.rev()),
        _ => Box::new(rising),
    })
}
