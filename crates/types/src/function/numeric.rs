//! Operators and functions on `numeric`.

use bigdecimal::RoundingMode;
use bigdecimal::num_bigint::BigInt;

use super::{Call, Registry};
use crate::bail;
use crate::error::Result;
use crate::numeric::{Numeric, overflow};
use crate::ty::Type as T;
use crate::value::Value;

/// The largest number whose factorial has few enough digits.
const FACTORIAL_MAX: i64 = 32_177;

pub(super) fn register(r: &mut Registry) {
    const ONE: &[T] = &[T::NUMERIC];
    const TWO: &[T] = &[T::NUMERIC; 2];
    r.scalar("+", TWO, T::NUMERIC, |c| binary(c, Numeric::add));
    r.scalar("-", TWO, T::NUMERIC, |c| binary(c, Numeric::subtract));
    r.scalar("*", TWO, T::NUMERIC, |c| binary(c, Numeric::multiply));
    r.scalar("/", TWO, T::NUMERIC, |c| binary(c, Numeric::divide));
    r.scalar("%", TWO, T::NUMERIC, |c| binary(c, Numeric::remainder));
    r.scalar("mod", TWO, T::NUMERIC, |c| binary(c, Numeric::remainder));
    r.scalar("div", TWO, T::NUMERIC, |c| binary(c, Numeric::divide_whole));

    r.scalar("+", ONE, T::NUMERIC, |c| Ok(c.args[0].clone()));
    r.scalar("-", ONE, T::NUMERIC, |c| Ok(c.numeric(0)?.negate().into()));
    r.scalar("@", ONE, T::NUMERIC, |c| Ok(c.numeric(0)?.abs().into()));
    r.scalar("abs", ONE, T::NUMERIC, |c| Ok(c.numeric(0)?.abs().into()));
    r.scalar("sign", ONE, T::NUMERIC, sign);
    r.scalar("sqrt", ONE, T::NUMERIC, |c| Ok(c.numeric(0)?.sqrt()?.into()));

    for arguments in [ONE, &[T::NUMERIC, T::INT4]] {
        r.scalar("round", arguments, T::NUMERIC, |c| round(c, RoundingMode::HalfUp));
        r.scalar("trunc", arguments, T::NUMERIC, |c| round(c, RoundingMode::Down));
    }
    r.scalar("floor", ONE, T::NUMERIC, |c| round(c, RoundingMode::Floor));
    r.scalar("ceil", ONE, T::NUMERIC, |c| round(c, RoundingMode::Ceiling));
    r.scalar("ceiling", ONE, T::NUMERIC, |c| round(c, RoundingMode::Ceiling));

    r.scalar("scale", ONE, T::INT4, |c| Ok(c.numeric(0)?.scale().into()));
    r.scalar("min_scale", ONE, T::INT4, |c| Ok(least_scale(c.numeric(0)?).into()));
    r.scalar("trim_scale", ONE, T::NUMERIC, |c| {
        let n = c.numeric(0)?;
        Ok(n.round(least_scale(n).unwrap_or(0), RoundingMode::Down)?.into())
    });
    r.scalar("gcd", TWO, T::NUMERIC, |c| gcd(c).map(Value::Numeric));
    r.scalar("lcm", TWO, T::NUMERIC, lcm);
    r.scalar("factorial", &[T::INT8], T::NUMERIC, factorial);

    r.scalar("exp", ONE, T::NUMERIC, |c| Ok(c.numeric(0)?.exp()?.into()));
    r.scalar("ln", ONE, T::NUMERIC, |c| Ok(c.numeric(0)?.ln()?.into()));
    r.scalar("log", TWO, T::NUMERIC, |c| binary(c, Numeric::log));
    for name in ["log", "log10"] {
        r.scalar(name, ONE, T::NUMERIC, |c| Ok(Numeric::from(10).log(c.numeric(0)?)?.into()));
    }
    for name in ["^", "power", "pow"] {
        r.scalar(name, TWO, T::NUMERIC, |c| binary(c, Numeric::power));
    }
}

#[inline]
fn binary(call: &Call, operation: impl Fn(&Numeric, &Numeric) -> Result<Numeric>) -> Result<Value> {
    Ok(operation(call.numeric(0)?, call.numeric(1)?)?.into())
}

fn round(call: &Call, mode: RoundingMode) -> Result<Value> {
    Ok(call.numeric(0)?.round(call.optional(1, Value::as_int)?.unwrap_or(0), mode)?.into())
}

fn sign(call: &Call) -> Result<Value> {
    Ok(Value::Numeric(match call.numeric(0)? {
        Numeric::NaN => Numeric::NaN,
        n => i64::from(n.signum()).into(),
    }))
}

/// The decimal places that are needed, if the number is finite.
fn least_scale(n: &Numeric) -> Option<i64> {
    let Numeric::Finite(decimal) = n else { return None };
    let zeros = decimal.with_digits(|digits| digits.len() - digits.trim_end_matches('0').len());
    Some(if n.signum() == 0 { 0 } else { (decimal.scale() - zeros as i64).max(0) })
}

fn gcd(call: &Call) -> Result<Numeric> {
    let mut a = call.numeric(0)?.abs();
    let mut b = call.numeric(1)?.abs();
    let (Some(a_scale), Some(b_scale)) = (a.scale(), b.scale()) else { return Ok(Numeric::NaN) };
    while b.signum() != 0 {
        call.env.check()?;
        (b, a) = (a.remainder(&b)?, b);
    }
    a.round(a_scale.max(b_scale), RoundingMode::Down)
}

fn lcm(call: &Call) -> Result<Value> {
    let divisor = gcd(call)?;
    let Some(scale) = divisor.scale().filter(|_| divisor.signum() != 0) else {
        return Ok(divisor.into());
    };
    let multiple = call.numeric(0)?.divide_whole(&divisor)?.multiply(call.numeric(1)?)?;
    Ok(multiple.abs().round(scale, RoundingMode::Down)?.into())
}

fn factorial(call: &Call) -> Result<Value> {
    match call.int(0)? {
        ..0 => bail!(NUMERIC_VALUE_OUT_OF_RANGE, "factorial of a negative number is undefined"),
        n @ ..=FACTORIAL_MAX => Ok(Numeric::new((1..=n).product::<BigInt>().into())?.into()),
        _ => Err(overflow()),
    }
}
