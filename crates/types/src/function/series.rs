//! `generate_series`.

use std::cmp::Ordering;
use std::iter::successors;

use super::{Call, Registry, Rows};
use crate::bail;
use crate::error::Result;
use crate::numeric::Numeric;
use crate::ty::Type as T;
use crate::value::Value;

pub(super) fn register(r: &mut Registry) {
    const NAME: &str = "generate_series";
    for count in [2, 3] {
        r.set(NAME, &[T::INT4; 3][..count], T::INT4, integers);
        r.set(NAME, &[T::INT8; 3][..count], T::INT8, integers);
        r.set(NAME, &[T::NUMERIC; 3][..count], T::NUMERIC, numerics);
    }
    for ty in [T::TIMESTAMP, T::TIMESTAMPTZ] {
        r.set(NAME, &[ty, ty, T::INTERVAL], ty, timestamps).zoned();
    }
    r.set(
        NAME,
        &[T::TIMESTAMPTZ, T::TIMESTAMPTZ, T::INTERVAL, T::TEXT],
        T::TIMESTAMPTZ,
        timestamps,
    );
}

/// Steps from the first argument until a value is past the second, or there is no next one.
/// `direction` is how the step compares with zero.
fn series(
    call: &Call,
    direction: Ordering,
    step: impl Fn(&Value) -> Option<Result<Value>> + Send + 'static,
) -> Result<Rows> {
    if direction.is_eq() {
        bail!(INVALID_PARAMETER_VALUE, "step size cannot equal zero");
    }
    let stop = call.args[1].clone();
    let values = successors(Some(Ok(call.args[0].clone())), move |last| step(last.as_ref().ok()?));
    Ok(Box::new(
        values.take_while(move |next| !matches!(next, Ok(value) if value.cmp(&stop) == direction)),
    ))
}

fn integers(call: &Call) -> Result<Rows> {
    let step = call.optional(2, Value::as_int)?.unwrap_or(1);
    series(call, step.cmp(&0), move |last| Some(Ok(last.as_int().ok()?.checked_add(step)?.into())))
}

fn numerics(call: &Call) -> Result<Rows> {
    for (argument, role) in call.args.iter().zip(["start value", "stop value", "step size"]) {
        match argument.as_numeric()? {
            Numeric::Finite(_) => {}
            Numeric::NaN => bail!(INVALID_PARAMETER_VALUE, "{role} cannot be NaN"),
            _ => bail!(INVALID_PARAMETER_VALUE, "{role} cannot be infinity"),
        }
    }
    let step = call.optional(2, Value::as_numeric)?.cloned().unwrap_or_else(|| 1.into());
    series(call, step.signum().cmp(&0), move |last| {
        Some(last.as_numeric().and_then(|last| last.add(&step)).map(Value::Numeric))
    })
}

fn timestamps(call: &Call) -> Result<Rows> {
    let step = call.interval(2)?;
    if !step.is_finite() {
        bail!(INVALID_PARAMETER_VALUE, "step size cannot be infinite");
    }
    let zone = if call.args.len() > 3 { call.zone(3, call.int(0)?)? } else { call.zone_of(0) };
    series(call, step.length().cmp(&0), move |last| {
        Some(last.as_int().and_then(|last| zone.add(last, step)).map(Value::Int))
    })
}
