//! Floating-point arithmetic, in which overflow and underflow are errors.

use std::f64::consts::PI;

use super::{Call, Registry};
use crate::bail;
use crate::codec::float::check;
use crate::error::{Error, Result};
use crate::ty::Type as T;
use crate::value::Value;

pub(super) fn register(r: &mut Registry) {
    for ty in [T::FLOAT4, T::FLOAT8] {
        for other in [T::FLOAT4, T::FLOAT8] {
            let pair = [ty, other];
            let result = if ty == other { ty } else { T::FLOAT8 };
            r.scalar("+", &pair, result, |c| arithmetic(c, |a, b| (a + b, true)));
            r.scalar("-", &pair, result, |c| arithmetic(c, |a, b| (a - b, true)));
            r.scalar("*", &pair, result, |c| arithmetic(c, |a, b| (a * b, a == 0.0 || b == 0.0)));
            r.scalar("/", &pair, result, divide);
        }
        r.scalar("+", &[ty], ty, |c| unary(c, |x| x));
        r.scalar("-", &[ty], ty, |c| unary(c, |x| -x));
        r.scalar("@", &[ty], ty, |c| unary(c, f64::abs));
        r.scalar("abs", &[ty], ty, |c| unary(c, f64::abs));
    }

    const ONE: &[T] = &[T::FLOAT8];
    r.scalar("round", ONE, T::FLOAT8, |c| unary(c, f64::round_ties_even));
    r.scalar("trunc", ONE, T::FLOAT8, |c| unary(c, f64::trunc));
    r.scalar("floor", ONE, T::FLOAT8, |c| unary(c, f64::floor));
    r.scalar("ceil", ONE, T::FLOAT8, |c| unary(c, f64::ceil));
    r.scalar("ceiling", ONE, T::FLOAT8, |c| unary(c, f64::ceil));
    r.scalar("sign", ONE, T::FLOAT8, |c| {
        unary(c, |x| if x.abs() > 0.0 { x.signum() } else { 0.0 })
    });
    r.scalar("sqrt", ONE, T::FLOAT8, sqrt);
    r.scalar("|/", ONE, T::FLOAT8, sqrt);
    for name in ["cbrt", "||/"] {
        r.scalar(name, ONE, T::FLOAT8, |c| unary(c, f64::cbrt));
    }
    r.scalar("exp", ONE, T::FLOAT8, exp);
    r.scalar("ln", ONE, T::FLOAT8, |c| logarithm(c, f64::ln));
    r.scalar("log", ONE, T::FLOAT8, |c| logarithm(c, f64::log10));
    r.scalar("log10", ONE, T::FLOAT8, |c| logarithm(c, f64::log10));
    for name in ["^", "power", "pow"] {
        r.scalar(name, &[T::FLOAT8; 2], T::FLOAT8, power);
    }
    r.scalar("pi", &[], T::FLOAT8, |_| Ok(PI.into()));
}

fn unary(call: &Call, operation: fn(f64) -> f64) -> Result<Value> {
    Ok(operation(call.float(0)?).into())
}

/// `operation` gives the result, and whether a zero would be exact.
#[inline]
fn arithmetic(call: &Call, operation: impl Fn(f64, f64) -> (f64, bool)) -> Result<Value> {
    let (a, b) = (call.float(0)?, call.float(1)?);
    let (result, may_be_zero) = operation(a, b);
    // A double has over twice the digits of a real, so rounding twice is as good as once.
    let result = if call.types == [T::FLOAT4; 2] { f64::from(result as f32) } else { result };
    check(result, a.is_infinite() || b.is_infinite(), may_be_zero)
}

fn divide(call: &Call) -> Result<Value> {
    if call.float(1)? == 0.0 && !call.float(0)?.is_nan() {
        return Err(Error::division_by_zero());
    }
    arithmetic(call, |a, b| (a / b, a == 0.0 || b.is_infinite()))
}

fn sqrt(call: &Call) -> Result<Value> {
    if call.float(0)? < 0.0 {
        bail!(INVALID_ARGUMENT_FOR_POWER_FUNCTION, "cannot take square root of a negative number");
    }
    unary(call, f64::sqrt)
}

fn exp(call: &Call) -> Result<Value> {
    let x = call.float(0)?;
    check(x.exp(), x.is_infinite(), x.is_infinite())
}

fn logarithm(call: &Call, operation: fn(f64) -> f64) -> Result<Value> {
    match call.float(0)? {
        0.0 => bail!(INVALID_ARGUMENT_FOR_LOG, "cannot take logarithm of zero"),
        ..0.0 => bail!(INVALID_ARGUMENT_FOR_LOG, "cannot take logarithm of a negative number"),
        x => Ok(operation(x).into()),
    }
}

fn power(call: &Call) -> Result<Value> {
    let (base, exponent) = (call.float(0)?, call.float(1)?);
    if base == 0.0 && exponent < 0.0 {
        bail!(INVALID_ARGUMENT_FOR_POWER_FUNCTION, "zero raised to a negative power is undefined");
    }
    if base < 0.0 && exponent.floor() < exponent {
        bail!(
            INVALID_ARGUMENT_FOR_POWER_FUNCTION,
            "a negative number raised to a non-integer power yields a complex result"
        );
    }
    let has_infinity = base.is_infinite() || exponent.is_infinite();
    check(base.powf(exponent), has_infinity, has_infinity || base == 0.0)
}
