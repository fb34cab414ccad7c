//! Operators and functions on `numeric`.

use bigdecimal::RoundingMode;

use super::{Call, Registry};
use crate::{Numeric, Result, Type as T, Value};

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

fn binary(call: &Call, operation: fn(&Numeric, &Numeric) -> Result<Numeric>) -> Result<Value> {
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
