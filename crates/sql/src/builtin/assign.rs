//! Replacing an element or a slice of an array, as in `SET a[2] = ..`.

use crate::table::DOMAIN_CHECK;
use crate::table::DomainTest;
use tarn_catalog::Oid;
use tarn_catalog::{Budget, SessionFunction};
use tarn_plan::OMITTED;
use tarn_types::{Array, Dimension, Result, Type, Value, Volatility, bail, err};

use crate::exec::{Execution, SessionBody};

/// `SET_ELEMENT` and `SET_SLICE` take the array, the new part, and then one subscript or two bounds
/// for each dimension.
pub(crate) static SET_ELEMENT: SessionFunction = SessionFunction::new(
    "set_element",
    Type::ANYARRAY,
    Volatility::Immutable,
    &SessionBody::Value(|ex, args| {
        let bounds = subscripts(args)?.into_iter().map(|at| [at, at]);
        replace(ex, &args[0], bounds.collect(), false, &args[1..2])
    }),
);
pub(crate) static SET_SLICE: SessionFunction = SessionFunction::new(
    "set_slice",
    Type::ANYARRAY,
    Volatility::Immutable,
    &SessionBody::Value(|ex, args| {
        let bounds = subscripts(args)?.as_chunks().0.to_vec();
        match &args[1] {
            Value::Null => Ok(args[0].clone()),
            part => replace(ex, &args[0], bounds, true, part.as_array()?.elements()),
        }
    }),
);

fn subscripts(args: &[Value]) -> Result<Vec<i64>> {
    let null = |_| err!(NULL_VALUE_NOT_ALLOWED, "array subscript in assignment must not be null");
    args[2..].iter().map(|arg| arg.as_int().map_err(null)).collect()
}

fn replace(
    ex: &Execution,
    array: &Value,
    mut bounds: Vec<[i64; 2]>,
    is_slice: bool,
    part: &[Value],
) -> Result<Value> {
    let empty = Array::default();
    let array = if array.is_null() { &empty } else { array.as_array()? };
    let old: Vec<_> = array
        .dimensions()
        .iter()
        .map(|dimension| [dimension.lower.into(), dimension.upper()])
        .collect();
    if old.is_empty() && bounds.as_flattened().contains(&OMITTED) {
        bail!(ARRAY_SUBSCRIPT_ERROR, "array slice subscript must provide both boundaries");
    }
    if !old.is_empty() && (bounds.len() > old.len() || (bounds.len() < old.len() && !is_slice)) {
        bail!(ARRAY_SUBSCRIPT_ERROR, "wrong number of array subscripts");
    }
    bounds.resize(bounds.len().max(old.len()), [OMITTED; 2]);
    for (bound, whole) in bounds.as_flattened_mut().iter_mut().zip(old.as_flattened()) {
        *bound = if *bound == OMITTED { *whole } else { *bound };
    }
    if bounds.iter().any(|[first, last]| first > last) {
        bail!(ARRAY_SUBSCRIPT_ERROR, "upper bound cannot be less than lower bound");
    }
    // Only an array of one dimension can grow.
    let new = match old[..] {
        [] => bounds.clone(),
        [[first, last]] => vec![[first.min(bounds[0][0]), last.max(bounds[0][1])]],
        _ if bounds
            .iter()
            .zip(&old)
            .all(|(part, whole)| whole[0] <= part[0] && part[1] <= whole[1]) =>
        {
            old.clone()
        }
        _ => bail!(ARRAY_SUBSCRIPT_ERROR, "array subscript out of range"),
    };
    let count = size(&new)?;
    if part.len() < size(&bounds)? {
        bail!(ARRAY_SUBSCRIPT_ERROR, "source array too small");
    }
    Budget::new(&ex.context.connection.memory, "an array").add(count * size_of::<Value>())?;
    let mut elements = vec![Value::Null; count];
    for (bounds, values) in [(&old, array.elements()), (&bounds, part)] {
        offsets(bounds, &new)
            .into_iter()
            .zip(values)
            .for_each(|(at, value)| elements[at as usize] = value.clone());
    }
    let dimensions = new
        .iter()
        .map(|&[first, last]| Dimension { lower: first as i32, length: (last - first + 1) as i32 });
    Ok(Array::new(dimensions.collect(), elements)?.into())
}

fn size(bounds: &[[i64; 2]]) -> Result<usize> {
    const ELEMENTS_MAX: i64 = (1 << 27) - 1;
    match bounds.iter().fold(1_i64, |count, [first, last]| count.saturating_mul(last - first + 1)) {
        count @ ..=ELEMENTS_MAX => Ok(count as usize),
        _ => {
            bail!(PROGRAM_LIMIT_EXCEEDED, "array size exceeds the maximum allowed ({ELEMENTS_MAX})")
        }
    }
}

/// Returns where each element of a part is among those of the whole.
fn offsets(part: &[[i64; 2]], whole: &[[i64; 2]]) -> Vec<i64> {
    part.iter().zip(whole).fold(vec![0], |outer, ([first, last], [lower, upper])| {
        let starts = outer.into_iter().map(|at| at * (upper - lower + 1) - lower);
        starts.flat_map(|start| start + first..=start + last).collect()
    })
}

/// A domain's constraints may change, but a value that passes them comes back as it is.
pub(crate) static CHECK_DOMAIN: SessionFunction = SessionFunction::new(
    DOMAIN_CHECK,
    Type::ANY,
    Volatility::Immutable,
    &SessionBody::Value(check_domain),
);

fn check_domain(ex: &mut Execution, args: &[Value]) -> Result<Value> {
    DomainTest::new(&ex.context, Oid::of(&args[1])?)?.check(&args[0]).map(|()| args[0].clone())
}
