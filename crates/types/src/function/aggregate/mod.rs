//! Aggregates.

mod statistics;

use std::cmp::Ordering;

use super::{Accumulator, Body, Call, Function, Registry};
use crate::bail;
use crate::codec::float::check;
use crate::codec::integer::fit_checked;
use crate::datetime::Interval;
use crate::error::{Error, Result};
use crate::numeric::{Numeric, Wide};
use crate::size::check_size;
use crate::ty::Type as T;
use crate::value::{Array, List, Value};

pub(super) fn register(r: &mut Registry) {
    statistics::register(r);
    r.aggregate("count", &[], T::INT8, count);
    r.aggregate("count", &[T::ANY], T::INT8, count);

    for ty in [T::INT2, T::INT4] {
        r.aggregate("sum", &[ty], T::INT8, || {
            integers(|sum, _| fit_checked(sum.try_into().ok(), T::INT8))
        });
    }
    r.aggregate("sum", &[T::INT8], T::NUMERIC, || {
        integers(|sum, _| Ok(Numeric::scaled(sum, 0).into()))
    });
    for ty in [T::INT2, T::INT4, T::INT8] {
        r.aggregate("avg", &[ty], T::NUMERIC, || {
            integers(|sum, count| Ok(Numeric::scaled(sum, 0).divide(&count.into())?.into()))
        });
    }
    r.aggregate("sum", &[T::FLOAT4], T::FLOAT4, || fold(add_reals));
    r.aggregate("sum", &[T::FLOAT8], T::FLOAT8, || fold(|a, b| add_floats(a, b, |x| x)));
    r.aggregate("sum", &[T::NUMERIC], T::NUMERIC, || Box::<NumericSum<false>>::default());
    r.aggregate("avg", &[T::NUMERIC], T::NUMERIC, || Box::<NumericSum<true>>::default());
    r.aggregate("sum", &[T::INTERVAL], T::INTERVAL, || fold(add_intervals));
    r.aggregate("avg", &[T::INTERVAL], T::INTERVAL, || {
        let result = |sum: &Value, count| Ok(sum.as_interval()?.divide(count as f64)?.into());
        Box::new(Fold { state: Value::Null, count: 0, combine: add_intervals, result })
    });
    for ty in [T::INT2, T::INT4, T::INT8] {
        r.aggregate("bit_and", &[ty], ty, || fold(|a, b| Ok((a.as_int()? & b.as_int()?).into())));
        r.aggregate("bit_or", &[ty], ty, || fold(|a, b| Ok((a.as_int()? | b.as_int()?).into())));
        r.aggregate("bit_xor", &[ty], ty, || fold(|a, b| Ok((a.as_int()? ^ b.as_int()?).into())));
    }
    r.aggregate("any_value", &[T::ANYELEMENT], T::ANYELEMENT, || {
        fold(|first, _| Ok(first.clone()))
    });

    let numbers = [T::INT2, T::INT4, T::INT8, T::FLOAT4, T::FLOAT8, T::NUMERIC, T::OID, T::XID8];
    let times = [T::DATE, T::TIME, T::TIMETZ, T::TIMESTAMP, T::TIMESTAMPTZ, T::INTERVAL];
    for ty in numbers.into_iter().chain(times).chain([
        T::INET,
        T::MONEY,
        T::PG_LSN,
        T::TID,
        T::TEXT,
        T::BPCHAR,
        T::BYTEA,
        T::ANYARRAY,
        T::ANYENUM,
        T::RECORD,
    ]) {
        r.aggregate("min", &[ty], ty, || fold(|a, b| Ok(extreme(a, b, Ordering::Less))));
        r.aggregate("max", &[ty], ty, || fold(|a, b| Ok(extreme(a, b, Ordering::Greater))));
    }
    for name in ["bool_and", "every"] {
        r.aggregate(name, &[T::BOOL], T::BOOL, || fold(|a, b| Ok(a.min(b).clone())));
    }
    r.aggregate("bool_or", &[T::BOOL], T::BOOL, || fold(|a, b| Ok(a.max(b).clone())));

    for ty in [T::TEXT, T::BYTEA] {
        r.aggregate("string_agg", &[ty, ty], ty, || Box::<StringAgg>::default()).takes_nulls();
    }
    r.aggregate("array_agg", &[T::ANYNONARRAY], T::ANYARRAY, || Box::<ArrayAgg>::default())
        .takes_nulls();
    r.aggregate("array_agg", &[T::ANYARRAY], T::ANYARRAY, || Box::<ArrayAggOfArrays>::default())
        .takes_nulls();
}

impl Registry {
    pub(super) fn aggregate(
        &mut self,
        name: &'static str,
        arguments: &[T],
        returns: T,
        start: fn() -> Box<dyn Accumulator>,
    ) -> &mut Function {
        self.add(name, arguments, returns, Body::Aggregate(start))
    }
}

struct Count(i64);

fn count() -> Box<dyn Accumulator> {
    Box::new(Count(0))
}

impl Accumulator for Count {
    fn add(&mut self, _: &Call) -> Result<()> {
        self.0 += 1;
        Ok(())
    }

    fn finish(&mut self) -> Result<Value> {
        Ok(self.0.into())
    }

    fn heap_bytes(&self) -> usize {
        0
    }
}

/// A sum of integers, wide enough that no number of rows can overflow it.
struct IntegerSum {
    sum: i128,
    count: i64,
    result: fn(i128, i64) -> Result<Value>,
}

fn integers(result: fn(i128, i64) -> Result<Value>) -> Box<dyn Accumulator> {
    Box::new(IntegerSum { sum: 0, count: 0, result })
}

impl Accumulator for IntegerSum {
    fn add(&mut self, call: &Call) -> Result<()> {
        self.sum += i128::from(call.int(0)?);
        self.count += 1;
        Ok(())
    }

    fn finish(&mut self) -> Result<Value> {
        if self.count == 0 { Ok(Value::Null) } else { (self.result)(self.sum, self.count) }
    }

    fn heap_bytes(&self) -> usize {
        0
    }
}

/// A sum of numerics. It is kept in two parts, so that adding an everyday number allocates nothing.
#[derive(Default)]
struct Total {
    inline: Wide,
    rest: Option<Numeric>,
    count: i64,
}

impl Total {
    #[inline]
    fn add(&mut self, n: &Numeric) -> Result<()> {
        self.count += 1;
        match n.wide().and_then(|n| self.inline.aligned(n, i128::checked_add)) {
            Some(sum) => self.inline = sum,
            None => (self.rest, self.inline) = (Some(self.value()?.add(n)?), Wide::default()),
        }
        Ok(())
    }

    fn value(&self) -> Result<Numeric> {
        self.rest.as_ref().map_or(Ok(self.inline.into()), |rest| rest.add(&self.inline.into()))
    }

    fn heap_bytes(&self) -> usize {
        self.rest.as_ref().map_or(0, Numeric::heap_bytes)
    }
}

/// `sum` or `avg` of numerics.
#[derive(Default)]
struct NumericSum<const MEAN: bool>(Total);

impl<const MEAN: bool> Accumulator for NumericSum<MEAN> {
    fn add(&mut self, call: &Call) -> Result<()> {
        self.0.add(call.numeric(0)?)
    }

    fn finish(&mut self) -> Result<Value> {
        Ok(match self.0.count {
            0 => Value::Null,
            count if MEAN => self.0.value()?.divide(&count.into())?.into(),
            _ => self.0.value()?.into(),
        })
    }

    fn heap_bytes(&self) -> usize {
        self.0.heap_bytes()
    }
}

/// An aggregate that starts from the first value, and combines each later value with its state.
struct Fold {
    state: Value,
    count: i64,
    combine: fn(&Value, &Value) -> Result<Value>,
    result: fn(&Value, i64) -> Result<Value>,
}

pub(super) fn fold(combine: fn(&Value, &Value) -> Result<Value>) -> Box<dyn Accumulator> {
    Box::new(Fold { state: Value::Null, count: 0, combine, result: |state, _| Ok(state.clone()) })
}

impl Accumulator for Fold {
    fn add(&mut self, call: &Call) -> Result<()> {
        let value = &call.args[0];
        self.state =
            if self.count == 0 { value.clone() } else { (self.combine)(&self.state, value)? };
        self.count += 1;
        Ok(())
    }

    fn finish(&mut self) -> Result<Value> {
        if self.count == 0 { Ok(Value::Null) } else { (self.result)(&self.state, self.count) }
    }

    fn heap_bytes(&self) -> usize {
        self.state.heap_bytes()
    }
}

/// Equal values can look different, as 1.0 and 1.00 do, so ties go as they do in PostgreSQL.
fn extreme(old: &Value, new: &Value, wanted: Ordering) -> Value {
    (if old.cmp(new) == wanted { old } else { new }).clone()
}

fn add_intervals(sum: &Value, value: &Value) -> Result<Value> {
    Ok(Interval::add(sum.as_interval()?, value.as_interval()?)?.into())
}

fn add_reals(sum: &Value, value: &Value) -> Result<Value> {
    add_floats(sum, value, |x| (x as f32).into())
}

fn add_floats(a: &Value, b: &Value, round: fn(f64) -> f64) -> Result<Value> {
    let (a, b) = (a.as_float()?, b.as_float()?);
    check(round(a + b), a.is_infinite() || b.is_infinite(), true)
}

/// `string_agg`, on text or on bytes.
#[derive(Default)]
struct StringAgg {
    bytes: Vec<u8>,
    /// The type of the result, which is known from the first value that is not null.
    ty: Option<T>,
}

impl Accumulator for StringAgg {
    fn add(&mut self, call: &Call) -> Result<()> {
        if call.args[0].is_null() {
            return Ok(());
        }
        let separator = self.ty.replace(call.types[0]).map_or(&Value::Null, |_| &call.args[1]);
        for part in [separator, &call.args[0]] {
            let part = match part {
                Value::Null => continue,
                Value::Bytes(bytes) => bytes,
                text => text.as_str()?.as_bytes(),
            };
            check_size(self.bytes.len() + part.len())?;
            self.bytes.extend_from_slice(part);
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<Value> {
        match self.ty {
            None => Ok(Value::Null),
            Some(T::BYTEA) => Ok(self.bytes[..].into()),
            Some(_) => str::from_utf8(&self.bytes)
                .map(Value::text)
                .map_err(|error| Error::internal(error.to_string())),
        }
    }

    fn heap_bytes(&self) -> usize {
        self.bytes.capacity()
    }
}

/// `array_agg` of elements.
#[derive(Default)]
struct ArrayAgg(List);

impl Accumulator for ArrayAgg {
    fn add(&mut self, call: &Call) -> Result<()> {
        self.0.push(call.args[0].clone())
    }

    fn finish(&mut self) -> Result<Value> {
        Ok(if self.0.values.is_empty() { Value::Null } else { self.0.clone().into() })
    }

    fn heap_bytes(&self) -> usize {
        self.0.bytes
    }
}

/// `array_agg` of arrays, which adds a dimension.
#[derive(Default)]
struct ArrayAggOfArrays(List);

impl Accumulator for ArrayAggOfArrays {
    fn add(&mut self, call: &Call) -> Result<()> {
        if let vector @ (T::INT2VECTOR | T::OIDVECTOR) = call.types[0] {
            bail!(DATATYPE_MISMATCH, "array is not a valid {vector}");
        }
        if call.args[0].is_null() {
            bail!(NULL_VALUE_NOT_ALLOWED, "cannot accumulate null arrays");
        }
        match (self.0.values.first(), call.array(0)?.dimensions()) {
            (None, []) => bail!(ARRAY_SUBSCRIPT_ERROR, "cannot accumulate empty arrays"),
            (Some(first), dimensions) if first.as_array()?.dimensions() != dimensions => {
                bail!(ARRAY_SUBSCRIPT_ERROR, "cannot accumulate arrays of different dimensionality")
            }
            _ => self.0.push(call.args[0].clone()),
        }
    }

    fn finish(&mut self) -> Result<Value> {
        if self.0.values.is_empty() { Ok(Value::Null) } else { Array::stack(self.0.values.clone()) }
    }

    fn heap_bytes(&self) -> usize {
        self.0.bytes
    }
}
