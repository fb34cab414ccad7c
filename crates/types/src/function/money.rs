//! Functions and operators on `money`.

use super::aggregate::fold;
use super::{Call, Registry};
use crate::codec::float::check;
use crate::codec::integer::fit_checked;
use crate::error::{Error, Result};
use crate::ty::Type as T;
use crate::value::Value;

const M: T = T::MONEY;

pub(super) fn register(r: &mut Registry) {
    r.scalar("+", &[M, M], M, |c| add(&c.args[0], &c.args[1]));
    r.scalar("-", &[M, M], M, |c| fit_checked(c.int(0)?.checked_sub(c.int(1)?), M));
    r.scalar("/", &[M, M], T::FLOAT8, |c| Ok((c.int(0)? as f64 / divisor(c)? as f64).into()));
    for ty in [T::INT2, T::INT4, T::INT8] {
        for pair in [[M, ty], [ty, M]] {
            r.scalar("*", &pair, M, |c| fit_checked(c.int(0)?.checked_mul(c.int(1)?), M));
        }
        r.scalar("/", &[M, ty], M, |c| fit_checked(c.int(0)?.checked_div(divisor(c)?), M));
    }
    for ty in [T::FLOAT4, T::FLOAT8] {
        r.scalar("*", &[M, ty], M, |c| multiply(c.int(0)?, c.float(1)?));
        r.scalar("*", &[ty, M], M, |c| multiply(c.int(1)?, c.float(0)?));
        r.scalar("/", &[M, ty], M, |c| divide(c.int(0)?, c.float(1)?));
    }
    r.aggregate("sum", &[M], M, || fold(add));
    r.scalar("cashlarger", &[M, M], M, |c| Ok(c.int(0)?.max(c.int(1)?).into()));
    r.scalar("cashsmaller", &[M, M], M, |c| Ok(c.int(0)?.min(c.int(1)?).into()));
    r.scalar("cash_words", &[M], T::TEXT, |c| Ok(in_words(c.int(0)?).into()));
}

fn add(left: &Value, right: &Value) -> Result<Value> {
    fit_checked(left.as_int()?.checked_add(right.as_int()?), M)
}

fn divisor(call: &Call) -> Result<i64> {
    Some(call.int(1)?).filter(|&n| n != 0).ok_or_else(Error::division_by_zero)
}

fn multiply(cents: i64, factor: f64) -> Result<Value> {
    rounded(check(cents as f64 * factor, factor.is_infinite(), cents == 0 || factor == 0.0)?)
}

fn divide(cents: i64, divisor: f64) -> Result<Value> {
    if divisor == 0.0 {
        return Err(Error::division_by_zero());
    }
    rounded(check(cents as f64 / divisor, false, cents == 0 || divisor.is_infinite())?)
}

fn rounded(cents: Value) -> Result<Value> {
    let cents = cents.as_float()?.round_ties_even();
    let limit = -(i64::MIN as f64);
    fit_checked((-limit..limit).contains(&cents).then_some(cents as i64), M)
}

/// The double spaces in the result are PostgreSQL's.
fn in_words(cents: i64) -> String {
    const POWERS: [&str; 5] = ["thousand", "million", "billion", "trillion", "quadrillion"];
    let mut text = String::from(if cents < 0 { "minus " } else { "" });
    let dollars = cents.unsigned_abs() / 100;
    let cents = cents.unsigned_abs() % 100;
    for (index, power) in POWERS.iter().enumerate().rev() {
        let group = dollars / 1000_u64.pow(index as u32 + 1) % 1000;
        if group > 0 {
            text += &format!("{} {power} ", spell(group));
        }
    }
    if dollars == 0 || !dollars.is_multiple_of(1000) {
        text += &spell(dollars % 1000);
    }
    let plural = |count| if count == 1 { "" } else { "s" };
    text += &format!(" dollar{} and {} cent{}", plural(dollars), spell(cents), plural(cents));
    text[..1].to_ascii_uppercase() + &text[1..]
}

/// Spells a number below a thousand.
fn spell(number: u64) -> String {
    const SMALL: [&str; 20] = [
        "zero",
        "one",
        "two",
        "three",
        "four",
        "five",
        "six",
        "seven",
        "eight",
        "nine",
        "ten",
        "eleven",
        "twelve",
        "thirteen",
        "fourteen",
        "fifteen",
        "sixteen",
        "seventeen",
        "eighteen",
        "nineteen",
    ];
    const TENS: [&str; 8] =
        ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"];
    match (number / 100, number % 100) {
        (0, small @ ..20) => SMALL[small as usize].into(),
        (0, tens) if tens % 10 == 0 => TENS[tens as usize / 10 - 2].into(),
        (0, rest) => format!("{} {}", spell(rest - rest % 10), spell(rest % 10)),
        (hundreds, 0) => format!("{} hundred", spell(hundreds)),
        (hundreds, small @ ..20) => format!("{} hundred and {}", spell(hundreds), spell(small)),
        (hundreds, rest) => format!("{} hundred {}", spell(hundreds), spell(rest)),
    }
}
