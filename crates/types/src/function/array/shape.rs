//! Making arrays, and rearranging them along their first dimension.

use crate::bail;
use crate::codec::array::element_type;
use crate::error::Result;
use crate::function::{Call, Registry};
use crate::size::check_size;
use crate::ty::Type as T;
use crate::value::array::{check_dimensions, element_count};
use crate::value::{Array, Dimension, Value};

pub(super) fn register(r: &mut Registry) {
    const ANY: T = T::ANYARRAY;
    let arguments = [T::ANYELEMENT, T::INT4_ARRAY, T::INT4_ARRAY];
    for count in [2, 3] {
        r.scalar("array_fill", &arguments[..count], ANY, fill).takes_nulls();
    }
    r.scalar("array_reverse", &[ANY], ANY, |c| rearranged(c, 0, |rows| rows.reverse()));
    r.scalar("array_shuffle", &[ANY], ANY, |c| rearranged(c, 0, |rows| fastrand::shuffle(rows)))
        .volatile();
    r.scalar("array_sample", &[ANY, T::INT4], ANY, sample).volatile();
    r.scalar("trim_array", &[ANY, T::INT4], ANY, trim);
    for count in 1..=3 {
        r.scalar("array_sort", &[ANY, T::BOOL, T::BOOL][..count], ANY, sort)
            .named(&["array", "descending", "nulls_first"][..count]);
    }
}

fn fill(call: &Call) -> Result<Value> {
    let integers = |list: &Value| {
        let Value::Array(list) = list else {
            bail!(NULL_VALUE_NOT_ALLOWED, "dimension array or low bound array cannot be null");
        };
        if list.dimensions().len() > 1 {
            bail!(ARRAY_SUBSCRIPT_ERROR, "wrong number of array subscripts");
        }
        if list.elements().contains(&Value::Null) {
            bail!(NULL_VALUE_NOT_ALLOWED, "dimension values cannot be null");
        }
        check_dimensions(list.elements().len())?;
        list.elements().iter().map(|n| Ok(n.as_int()? as i32)).collect::<Result<Vec<_>>>()
    };
    let lengths = integers(&call.args[1])?;
    let lowers = call.args.get(2).map_or_else(|| Ok(vec![1; lengths.len()]), integers)?;
    if lowers.len() != lengths.len() {
        bail!(ARRAY_SUBSCRIPT_ERROR, "wrong number of array subscripts");
    }
    let dimensions =
        lowers.into_iter().zip(lengths).map(|(lower, length)| Dimension { lower, length });
    let dimensions: Vec<_> = dimensions.collect();
    let count = element_count(&dimensions)?;
    check_size(count * (size_of::<Value>() + call.args[0].heap_bytes()))?;
    Ok(Array::new(dimensions, vec![call.args[0].clone(); count])?.into())
}

/// Lets `change` reorder and drop the rows. The first `renumbered` dimensions then count from 1.
fn rearranged(
    call: &Call,
    renumbered: usize,
    change: impl FnOnce(&mut Vec<&[Value]>),
) -> Result<Value> {
    let array = call.array(0)?;
    let [outer, inner @ ..] = array.dimensions() else { return Ok(call.args[0].clone()) };
    let mut rows =
        array.elements().chunks(array.elements().len() / outer.length as usize).collect();
    change(&mut rows);
    let mut dimensions = [&[Dimension { length: rows.len() as i32, ..*outer }], inner].concat();
    dimensions.iter_mut().take(renumbered).for_each(|dimension| dimension.lower = 1);
    Ok(Array::new(dimensions, rows.concat())?.into())
}

fn row_count(call: &Call) -> Result<i64> {
    Ok(call.array(0)?.dimensions().first().map_or(0, |outer| outer.length.into()))
}

fn sample(call: &Call) -> Result<Value> {
    let wanted = call.int(1)?;
    let count = row_count(call)?;
    if !(0..=count).contains(&wanted) {
        bail!(INVALID_PARAMETER_VALUE, "sample size must be between 0 and {count}");
    }
    rearranged(call, 1, |rows| {
        fastrand::shuffle(rows);
        rows.truncate(wanted as usize);
    })
}

fn trim(call: &Call) -> Result<Value> {
    let dropped = call.int(1)?;
    let count = row_count(call)?;
    if !(0..=count).contains(&dropped) {
        bail!(ARRAY_SUBSCRIPT_ERROR, "number of elements to trim must be between 0 and {count}");
    }
    rearranged(call, usize::MAX, |rows| rows.truncate((count - dropped) as usize))
}

fn sort(call: &Call) -> Result<Value> {
    let ty = element_type(call.types[0])?;
    if !ty.is_ordered() && row_count(call)? > 1 {
        bail!(UNDEFINED_FUNCTION, "could not identify a comparison function for type {ty}");
    }
    let is_descending = call.optional(1, Value::as_bool)?.unwrap_or(false);
    let nulls_first = call.optional(2, Value::as_bool)?.unwrap_or(is_descending);
    let is_flat = call.array(0)?.dimensions().len() == 1;
    let keys = call.locale.sort_key(&call.args[0])?;
    let keys = keys.as_array()?.elements();
    let keys: Vec<_> =
        keys.chunks((keys.len() / row_count(call)?.max(1) as usize).max(1)).collect();
    rearranged(call, 0, |rows| {
        let mut keyed: Vec<_> = keys.iter().zip(rows.iter().copied()).collect();
        keyed.sort_by(|(a, _), (b, _)| {
            let has_null = is_flat && (a[0].is_null() || b[0].is_null());
            if if has_null { nulls_first } else { is_descending } { b.cmp(a) } else { a.cmp(b) }
        });
        rows.iter_mut().zip(keyed).for_each(|(row, (_, sorted))| *row = sorted);
    })
}
