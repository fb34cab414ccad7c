//! Random numbers. Each thread has its own generator, and a server runs each session on one thread.

use std::f64::consts::TAU;

use bigdecimal::RoundingMode;

use super::{Call, Registry};
use crate::bail;
use crate::error::{Error, Result};
use crate::numeric::Numeric;
use crate::ty::Type as T;
use crate::value::Value;

pub(super) fn register(r: &mut Registry) {
    r.scalar("random", &[], T::FLOAT8, |_| Ok(fastrand::f64().into())).volatile();
    for ty in [T::INT4, T::INT8, T::NUMERIC] {
        r.scalar("random", &[ty, ty], ty, between).volatile().named(&["min", "max"]);
    }
    r.scalar("random_normal", &[T::FLOAT8; 2], T::FLOAT8, normal)
        .volatile()
        .named(&["mean", "stddev"])
        .defaults(&["0", "1"]);
    r.scalar("setseed", &[T::FLOAT8], T::VOID, seed).volatile();
}

fn between(call: &Call) -> Result<Value> {
    let (low, high) = match call.args {
        [low, high] if low > high => {
            bail!(INVALID_PARAMETER_VALUE, "lower bound must be less than or equal to upper bound")
        }
        &[Value::Int(low), Value::Int(high)] => return Ok(fastrand::i64(low..=high).into()),
        _ => (call.numeric(0)?, call.numeric(1)?),
    };
    let Some(scale) = low.scale().zip(high.scale()).map(|(a, b)| a.max(b)) else {
        bail!(INVALID_PARAMETER_VALUE, "bounds must be finite");
    };
    let Some(mut width) = high.subtract(low)?.round(scale, RoundingMode::Down)?.wide() else {
        return Err(Error::unsupported("a random number of over 38 digits"));
    };
    width.unscaled = fastrand::i128(0..=width.unscaled);
    Ok(low.add(&Numeric::from(width))?.into())
}

/// The Box-Muller transform.
fn normal(call: &Call) -> Result<Value> {
    let standard = (-2.0 * (1.0 - fastrand::f64()).ln()).sqrt() * (TAU * fastrand::f64()).sin();
    Ok((call.float(0)? + call.float(1)? * standard).into())
}

fn seed(call: &Call) -> Result<Value> {
    let seed = call.float(0)?;
    if !(-1.0..=1.0).contains(&seed) {
        bail!(INVALID_PARAMETER_VALUE, "setseed parameter {seed} is out of allowed range [-1,1]");
    }
    fastrand::seed(seed.to_bits());
    Ok("".into())
}
