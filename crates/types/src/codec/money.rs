//! `money`, which is held in cents. `lc_monetary` is always C, so it is written `-$1,234.50`.

use super::integer::text_out_of_range;
use super::{Codec, Input, send_int};
use crate::ascii::is_space;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::ty::Type;
use crate::value::Value;

pub(super) struct MoneyCodec;

impl Codec for MoneyCodec {
    fn parse(&self, ty: Type, text: &str, _: &dyn Env) -> Result<Value> {
        let signed = skip_currency(text);
        let rest = skip_currency(signed.strip_prefix(['-', '(', '+']).unwrap_or(signed));
        let (whole, rest) = split_digits(rest);
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);

        let digits = |part| str::chars(part).filter_map(|c| c.to_digit(10)).map(u64::from);
        let mut fraction = digits(fraction).chain(std::iter::repeat(0));
        let cents = digits(whole)
            .chain(fraction.by_ref().take(2))
            .try_fold(0_u64, |cents, digit| cents.checked_mul(10)?.checked_add(digit));
        let rounds_up = fraction.next() >= Some(5);
        let magnitude = cents.ok_or_else(|| text_out_of_range(ty, text))?;
        let magnitude = i128::from(magnitude) + i128::from(rounds_up);

        if !suffix.chars().all(|c| is_space(c) || ")-+$".contains(c)) {
            return Err(Error::invalid_syntax(ty, text));
        }
        let is_negative = signed.starts_with(['-', '(']) || suffix.contains('-');
        let cents = i64::try_from(if is_negative { -magnitude } else { magnitude });
        cents.map(Value::Int).map_err(|_| text_out_of_range(ty, text))
    }

    fn print(&self, _: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        let cents = value.as_int()?;
        let dollars = (cents.unsigned_abs() / 100).to_string();
        let groups: Vec<_> = dollars.as_bytes().rchunks(3).rev().collect();
        out.extend((cents < 0).then_some(b'-'));
        out.push(b'$');
        out.extend(groups.join(&b','));
        out.extend(format!(".{:02}", cents.unsigned_abs() % 100).bytes());
        Ok(())
    }

    fn receive(&self, _: Type, input: &mut Input, _: &dyn Env) -> Result<Value> {
        input.int(8).map(Value::Int)
    }

    fn send(&self, _: Type, value: &Value, _: &dyn Env, out: &mut Vec<u8>) -> Result<()> {
        send_int(value.as_int()?, 8, out);
        Ok(())
    }
}

/// Skips a dollar sign, and the spaces around it.
fn skip_currency(text: &str) -> &str {
    let text = text.trim_start_matches(is_space);
    text.strip_prefix('$').unwrap_or(text).trim_start_matches(is_space)
}

/// Splits off digits, with any commas among them.
fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != ',').unwrap_or(text.len()))
}
