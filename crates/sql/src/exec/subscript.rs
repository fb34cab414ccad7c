//! Taking an element or a slice of an array.

use tarn_types::{Array, Dimension, Result, Value};

/// Returns an element. `args` are the array and its subscripts.
pub(super) fn element(args: &[Value]) -> Result<Value> {
    if args.iter().any(Value::is_null) {
        return Ok(Value::Null);
    }
    let subscripts: Vec<_> = args[1..].iter().map(Value::as_int).collect::<Result<_>>()?;
    Ok(args[0].as_array()?.get(&subscripts))
}

/// Returns a slice. `args` are the array, and two bounds for each of its leading dimensions.
pub(super) fn slice(args: &[Value]) -> Result<Value> {
    if args.iter().any(Value::is_null) {
        return Ok(Value::Null);
    }
    let array = args[0].as_array()?;
    let mut bounds = args[1..].chunks(2);
    if bounds.len() > array.dimensions().len() {
        return Ok(Array::default().into());
    }
    // The positions of the parts that are kept, in an array of only the dimensions so far.
    let mut kept = vec![0];
    let mut dimensions = Vec::new();
    for dimension in array.dimensions() {
        let lower = i64::from(dimension.lower);
        let mut first = lower;
        let mut last = dimension.upper();
        if let Some(pair) = bounds.next() {
            (first, last) = (first.max(pair[0].as_int()?), last.min(pair[1].as_int()?));
        }
        if first > last {
            return Ok(Array::default().into());
        }
        dimensions.push(Dimension { lower: 1, length: (last - first + 1) as i32 });
        let starts = kept.into_iter().map(|part| part * i64::from(dimension.length) - lower);
        kept = starts.flat_map(|start| start + first..=start + last).collect();
    }
    let elements = kept.into_iter().map(|at| array.elements()[at as usize].clone());
    Ok(Array::new(dimensions, elements.collect())?.into())
}

/// Returns a byte of a `name`, which is also a zero-based array of 64 bytes.
pub(super) fn byte(args: &[Value]) -> Result<Value> {
    if args.iter().any(Value::is_null) {
        return Ok(Value::Null);
    }
    let name = args[0].as_str()?.as_bytes();
    let at = args[1].as_int()?;
    let byte = (0..64).contains(&at).then(|| name.get(at as usize).copied().unwrap_or(0));
    Ok(byte.map(u32::from).into())
}
