//! Integer arithmetic, which is checked, and bit operations.

use super::{Call, Registry};
use crate::codec::integer::{fit_checked, wrap};
use crate::error::{Error, Result};
use crate::ty::Type as T;
use crate::value::Value;

/// Narrowest first.
const WIDTHS: [T; 3] = [T::INT2, T::INT4, T::INT8];

pub(super) fn register(r: &mut Registry) {
    for ty in WIDTHS {
        for other in WIDTHS {
            let pair = [ty, other];
            let result = wider(ty, other);
            r.scalar("+", &pair, result, |c| arithmetic(c, i64::checked_add));
            r.scalar("-", &pair, result, |c| arithmetic(c, i64::checked_sub));
            r.scalar("*", &pair, result, |c| arithmetic(c, i64::checked_mul));
            r.scalar("/", &pair, result, |c| division(c, i64::checked_div));
        }
        for name in ["%", "mod"] {
            r.scalar(name, &[ty, ty], ty, |c| division(c, |a, b| Some(a.wrapping_rem(b))));
        }
        for name in ["@", "abs"] {
            r.scalar(name, &[ty], ty, |c| fit_checked(c.int(0)?.checked_abs(), c.types[0]));
        }
        r.scalar("+", &[ty], ty, |c| Ok(c.args[0].clone()));
        r.scalar("-", &[ty], ty, |c| fit_checked(c.int(0)?.checked_neg(), c.types[0]));

        r.scalar("~", &[ty], ty, |c| Ok((!c.int(0)?).into()));
        r.scalar("&", &[ty, ty], ty, |c| Ok((c.int(0)? & c.int(1)?).into()));
        r.scalar("|", &[ty, ty], ty, |c| Ok((c.int(0)? | c.int(1)?).into()));
        r.scalar("#", &[ty, ty], ty, |c| Ok((c.int(0)? ^ c.int(1)?).into()));
        r.scalar("<<", &[ty, T::INT4], ty, |c| Ok(wrap(c.int(0)? << shift(c)?, c.types[0]).into()));
        r.scalar(">>", &[ty, T::INT4], ty, |c| Ok((c.int(0)? >> shift(c)?).into()));
    }
    for ty in [T::INT4, T::INT8] {
        r.scalar("gcd", &[ty, ty], ty, |c| arithmetic(c, gcd));
        r.scalar("lcm", &[ty, ty], ty, |c| {
            arithmetic(c, |a, b| match (a, b) {
                (0, _) | (_, 0) => Some(0),
                _ => (a / gcd(a, b)?).checked_mul(b)?.checked_abs(),
            })
        });
    }
}

fn gcd(a: i64, b: i64) -> Option<i64> {
    if b == 0 { a.checked_abs() } else { gcd(b, a.wrapping_rem(b)) }
}

#[inline]
fn wider(a: T, b: T) -> T {
    if a == T::INT2 || b == T::INT8 { b } else { a }
}

#[inline]
fn arithmetic(call: &Call, operation: impl Fn(i64, i64) -> Option<i64>) -> Result<Value> {
    fit_checked(operation(call.int(0)?, call.int(1)?), wider(call.types[0], call.types[1]))
}

#[inline]
fn division(call: &Call, operation: impl Fn(i64, i64) -> Option<i64>) -> Result<Value> {
    if call.int(1)? == 0 {
        return Err(Error::division_by_zero());
    }
    arithmetic(call, operation)
}

/// PostgreSQL leaves a shift to the processor, which takes the count modulo the register's width.
fn shift(call: &Call) -> Result<i64> {
    Ok(call.int(1)? & if call.types[0] == T::INT8 { 63 } else { 31 })
}
