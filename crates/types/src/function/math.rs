//! Trigonometry, and `width_bucket`.

use std::f64::consts::PI;

use super::{Call, Registry};
use crate::codec::float::check;
use crate::codec::integer::fit_checked;
use crate::error::{Error, Result};
use crate::numeric::Numeric;
use crate::ty::Type as T;
use crate::value::Value;
use crate::{bail, err};

const DEGREE: f64 = PI / 180.0;

pub(super) fn register(r: &mut Registry) {
    const F: T = T::FLOAT8;
    let mut unary = |name, body| _ = r.scalar(name, &[F], F, body);
    unary("degrees", |c| scaled(c, |x| x / DEGREE));
    unary("radians", |c| scaled(c, |x| x * DEGREE));
    unary("sin", |c| within(c, f64::MAX, f64::sin));
    unary("cos", |c| within(c, f64::MAX, f64::cos));
    unary("tan", |c| within(c, f64::MAX, f64::tan));
    unary("cot", |c| within(c, f64::MAX, |x| 1.0 / x.tan()));
    unary("asin", |c| within(c, 1.0, f64::asin));
    unary("acos", |c| within(c, 1.0, f64::acos));
    unary("atan", |c| within(c, f64::INFINITY, f64::atan));
    unary("sind", |c| within(c, f64::MAX, |x| sine_and_cosine(x).0));
    unary("cosd", |c| within(c, f64::MAX, |x| sine_and_cosine(x).1));
    unary("tand", |c| within(c, f64::MAX, |x| ratio(x, |(sine, cosine)| sine / cosine)));
    unary("cotd", |c| within(c, f64::MAX, |x| ratio(x, |(sine, cosine)| cosine / sine)));
    unary("asind", |c| within(c, 1.0, |x| arcsine(x.abs()).copysign(x)));
    unary("acosd", |c| {
        within(c, 1.0, |x| if x >= 0.0 { arccosine(x) } else { 90.0 + arcsine(-x) })
    });
    unary("atand", |c| within(c, f64::INFINITY, |x| x.atan() / 1_f64.atan() * 45.0));
    unary("sinh", |c| within(c, f64::INFINITY, f64::sinh));
    unary("cosh", |c| within(c, f64::INFINITY, f64::cosh));
    unary("tanh", |c| within(c, f64::INFINITY, f64::tanh));
    unary("asinh", |c| within(c, f64::INFINITY, libm::asinh));
    unary("acosh", |c| match c.float(0)? {
        ..1.0 => Err(out_of_range()),
        x => Ok(libm::acosh(x).into()),
    });
    unary("atanh", |c| within(c, 1.0, libm::atanh));
    unary("erf", |c| within(c, f64::INFINITY, libm::erf));
    unary("erfc", |c| within(c, f64::INFINITY, libm::erfc));
    r.scalar("atan2", &[F, F], F, |c| Ok(c.float(0)?.atan2(c.float(1)?).into()));
    r.scalar("atan2d", &[F, F], F, |c| {
        Ok((c.float(0)?.atan2(c.float(1)?) / 1_f64.atan() * 45.0).into())
    });
    for ty in [F, T::NUMERIC] {
        r.scalar("width_bucket", &[ty, ty, ty, T::INT4], T::INT4, bucket);
    }
}

fn out_of_range() -> Error {
    err!(NUMERIC_VALUE_OUT_OF_RANGE, "input is out of range")
}

fn scaled(call: &Call, scale: fn(f64) -> f64) -> Result<Value> {
    let x = call.float(0)?;
    check(scale(x), x.is_infinite(), x == 0.0)
}

fn within(call: &Call, magnitude_max: f64, function: fn(f64) -> f64) -> Result<Value> {
    let x = call.float(0)?;
    if x.abs() > magnitude_max { Err(out_of_range()) } else { Ok(function(x).into()) }
}

/// The sine and the cosine of an angle in degrees. Each piece is scaled so that multiples of 30
/// give exact results.
fn sine_and_cosine(degrees: f64) -> (f64, f64) {
    let low_sine = |x: f64| (x * DEGREE).sin() / (30.0 * DEGREE).sin() / 2.0;
    let low_cosine =
        |x: f64| 1.0 - (1.0 - (x * DEGREE).cos()) / (1.0 - (60.0 * DEGREE).cos()) / 2.0;
    let turn = degrees % 360.0;
    let is_below = turn.is_sign_negative() != (turn.abs() > 180.0);
    let half_turn = if turn.abs() > 180.0 { 360.0 - turn.abs() } else { turn.abs() };
    let acute = if half_turn > 90.0 { 180.0 - half_turn } else { half_turn };
    let sine = if acute <= 30.0 { low_sine(acute) } else { low_cosine(90.0 - acute) };
    let cosine = if acute <= 60.0 { low_cosine(acute) } else { low_sine(90.0 - acute) };
    (if is_below { -sine } else { sine }, if half_turn > 90.0 { -cosine } else { cosine })
}

/// A tangent or a cotangent that is exactly 1 at 45 degrees, and never a negative zero.
fn ratio(degrees: f64, divide: fn((f64, f64)) -> f64) -> f64 {
    divide(sine_and_cosine(degrees)) / divide(sine_and_cosine(45.0)) + 0.0
}

/// The arcsine in degrees of a number from 0 to 1.
fn arcsine(x: f64) -> f64 {
    if x <= 0.5 {
        x.asin() / 0.5_f64.asin() * 30.0
    } else {
        90.0 - x.acos() / 0.5_f64.acos() * 60.0
    }
}

fn arccosine(x: f64) -> f64 {
    if x <= 0.5 { 90.0 - arcsine(x) } else { x.acos() / 0.5_f64.acos() * 60.0 }
}

fn bucket(call: &Call) -> Result<Value> {
    let x = &call.args[0];
    let first = &call.args[1];
    let last = &call.args[2];
    let count = call.int(3)?;
    let is_nan = |value: &Value| [f64::NAN.into(), Numeric::NaN.into()].contains(value);
    let is_finite = |value: &Value| match value {
        Value::Float(x) => x.is_finite(),
        _ => matches!(value, Value::Numeric(Numeric::Finite(_))),
    };
    let fault = match () {
        _ if count <= 0 => Some("count must be greater than zero"),
        _ if call.args[..3].iter().any(is_nan) => {
            Some("operand, lower bound, and upper bound cannot be NaN")
        }
        _ if !is_finite(first) || !is_finite(last) => Some("lower and upper bounds must be finite"),
        _ => (first == last).then_some("lower bound cannot equal upper bound"),
    };
    if let Some(fault) = fault {
        bail!(INVALID_ARGUMENT_FOR_WIDTH_BUCKET_FUNCTION, "{fault}");
    }
    let before = match (x, first, last) {
        _ if x.cmp(first) == first.cmp(last) => Some(-1),
        _ if x.cmp(last) != first.cmp(last) => Some(count),
        // Halving keeps a difference from overflowing.
        (Value::Float(x), Value::Float(first), Value::Float(last)) => {
            let factor = if (last - first).is_finite() { 1.0 } else { 0.5 };
            let fraction = (x * factor - first * factor) / (last * factor - first * factor);
            Some(((count as f64 * fraction) as i64).min(count - 1))
        }
        _ => {
            let from_first = |value: &Value| value.as_numeric()?.subtract(first.as_numeric()?);
            from_first(x)?.multiply(&count.into())?.divide_whole(&from_first(last)?)?.to_i64()
        }
    };
    fit_checked(before.map(|before| before + 1), T::INT4)
}
