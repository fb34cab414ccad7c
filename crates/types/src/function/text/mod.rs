//! String functions. They count characters.

mod format;
mod identifier;
mod unicode;

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::{Call, Registry};
use crate::bail;
use crate::cast::{Cast, Coercion};
use crate::codec::integer::fit;
use crate::codec::text::split_chars;
use crate::error::{Error, Result};
use crate::names::{quote_identifier, quote_literal};
use crate::size::check_size;
use crate::ty::Type as T;
use crate::value::{Value, unpadded};
use crate::volatility::Volatility;

pub(super) fn register(r: &mut Registry) {
    const ONE: &[T] = &[T::TEXT];
    const TWO: &[T] = &[T::TEXT; 2];
    const COUNTED: &[T] = &[T::TEXT, T::INT4];

    format::register(r);
    identifier::register(r);
    unicode::register(r);
    r.scalar("||", TWO, T::TEXT, |c| join(&[c.str(0)?, c.str(1)?], ""));
    r.scalar("||", &[T::TEXT, T::ANYNONARRAY], T::TEXT, |c| {
        join(&[c.str(0)?, &cast_to_text(c, 1)?], "")
    })
    .stable();
    r.scalar("||", &[T::ANYNONARRAY, T::TEXT], T::TEXT, |c| {
        join(&[&cast_to_text(c, 0)?, c.str(1)?], "")
    })
    .stable();
    r.scalar("concat", &[T::ANY], T::TEXT, |c| concat(c, 0, "")).variadic().takes_nulls().stable();
    r.scalar("concat_ws", &[T::TEXT, T::ANY], T::TEXT, concat_ws).variadic().takes_nulls().stable();

    for name in ["length", "char_length", "character_length"] {
        r.scalar(name, ONE, T::INT4, |c| Ok(length(c.str(0)?).into()));
        r.scalar(name, &[T::BPCHAR], T::INT4, |c| Ok(length(unpadded(c.str(0)?)).into()));
    }
    for ty in [T::TEXT, T::BPCHAR] {
        r.scalar("octet_length", &[ty], T::INT4, |c| Ok((c.str(0)?.len() as i64).into()));
    }

    for ty in [T::TEXT, T::BYTEA] {
        r.scalar("bit_length", &[ty], T::INT4, |c| fit(8 * c.octets(0)?.len() as i64, T::INT4));
    }

    r.scalar("lower", ONE, T::TEXT, |c| c.locale.lower(c.str(0)?).map(Value::from));
    r.scalar("upper", ONE, T::TEXT, |c| c.locale.upper(c.str(0)?).map(Value::from));
    r.scalar("casefold", ONE, T::TEXT, |c| c.locale.casefold(c.str(0)?).map(Value::from));
    r.scalar("initcap", ONE, T::TEXT, |c| c.locale.initcap(c.str(0)?).map(Value::from));

    for name in ["substring", "substr"] {
        r.scalar(name, COUNTED, T::TEXT, substring);
        r.scalar(name, &[T::TEXT, T::INT4, T::INT4], T::TEXT, substring);
    }
    r.scalar("left", COUNTED, T::TEXT, left);
    r.scalar("right", COUNTED, T::TEXT, right);
    r.scalar("split_part", &[T::TEXT, T::TEXT, T::INT4], T::TEXT, split_part);
    r.scalar("position", TWO, T::INT4, position);
    r.scalar("strpos", TWO, T::INT4, position);
    for name in ["starts_with", "^@"] {
        r.scalar(name, TWO, T::BOOL, |c| {
            c.locale.require_deterministic("substring searches")?;
            Ok(c.str(0)?.starts_with(c.str(1)?).into())
        });
    }

    for arguments in [ONE, TWO] {
        r.scalar("btrim", arguments, T::TEXT, |c| Ok(c.str(0)?.trim_matches(trimmed(c)?).into()));
        r.scalar("ltrim", arguments, T::TEXT, |c| {
            Ok(c.str(0)?.trim_start_matches(trimmed(c)?).into())
        });
        r.scalar("rtrim", arguments, T::TEXT, |c| {
            Ok(c.str(0)?.trim_end_matches(trimmed(c)?).into())
        });
    }
    for arguments in [COUNTED, &[T::TEXT, T::INT4, T::TEXT]] {
        r.scalar("lpad", arguments, T::TEXT, |c| {
            pad(c).and_then(|(text, fill)| join(&[&fill, text], ""))
        });
        r.scalar("rpad", arguments, T::TEXT, |c| {
            pad(c).and_then(|(text, fill)| join(&[text, &fill], ""))
        });
    }
    r.scalar("repeat", COUNTED, T::TEXT, repeat);
    r.scalar("replace", &[T::TEXT; 3], T::TEXT, replace);
    r.scalar("translate", &[T::TEXT; 3], T::TEXT, translate);
    r.scalar("overlay", &[T::TEXT, T::TEXT, T::INT4], T::TEXT, overlay);
    r.scalar("overlay", &[T::TEXT, T::TEXT, T::INT4, T::INT4], T::TEXT, overlay);
    r.scalar("reverse", ONE, T::TEXT, |c| Ok(Value::Text(c.str(0)?.chars().rev().collect())));

    r.scalar("quote_ident", ONE, T::TEXT, |c| Ok(Value::text(&quote_identifier(c.str(0)?))));
    for ty in [T::TEXT, T::ANYELEMENT] {
        let volatility = if ty == T::TEXT { Volatility::Immutable } else { Volatility::Stable };
        r.scalar("quote_literal", &[ty], T::TEXT, quote).volatility = volatility;
        r.scalar("quote_nullable", &[ty], T::TEXT, quote).takes_nulls().volatility = volatility;
    }
}

fn quote(call: &Call) -> Result<Value> {
    if call.args[0].is_null() {
        return Ok("NULL".into());
    }
    join(&[&quote_literal(&cast_to_text(call, 0)?)], "")
}

pub(super) fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

/// A count of characters. A negative count is zero.
fn count(n: i64) -> usize {
    n.max(0) as usize
}

pub(super) fn join(parts: &[&str], separator: &str) -> Result<Value> {
    let separators = separator.len() * parts.len().saturating_sub(1);
    check_size(parts.iter().map(|part| part.len()).sum::<usize>() + separators)?;
    Ok(parts.join(separator).into())
}

/// An argument cast to text. Unlike the text form, a cast spells out a boolean and drops padding.
fn cast_to_text(call: &Call, position: usize) -> Result<String> {
    let cast = Cast::find(call.types[position], T::TEXT, Coercion::Explicit)
        .ok_or_else(|| Error::internal("every type casts to text"))?;
    Ok(cast.apply(call.args[position].clone(), call.env)?.as_str()?.into())
}

fn concat(call: &Call, skipped: usize, separator: &str) -> Result<Value> {
    let present =
        call.args.iter().zip(call.types).skip(skipped).filter(|(value, _)| !value.is_null());
    let mut out = String::new();
    for (position, (value, ty)) in present.enumerate() {
        let separator = if position > 0 { separator } else { "" };
        let text = ty.to_text(value, call.env)?;
        check_size(out.len() + separator.len() + text.len())?;
        out.extend([separator, &text]);
    }
    Ok(out.into())
}

fn concat_ws(call: &Call) -> Result<Value> {
    if call.args[0].is_null() { Ok(Value::Null) } else { concat(call, 1, call.str(0)?) }
}

/// The positions, from 0, that the start and the optional length of a `substring` call select.
pub(super) fn substring_range(call: &Call) -> Result<Range<usize>> {
    let start = call.int(1)? - 1;
    match call.optional(2, Value::as_int)? {
        None => Ok(count(start)..usize::MAX),
        Some(..0) => bail!(SUBSTRING_ERROR, "negative substring length not allowed"),
        Some(length) => Ok(count(start)..count(start + length)),
    }
}

fn substring(call: &Call) -> Result<Value> {
    let range = substring_range(call)?;
    Ok(split_chars(split_chars(call.str(0)?, range.start).1, range.len()).0.into())
}

fn left(call: &Call) -> Result<Value> {
    let text = call.str(0)?;
    let n = call.int(1)?;
    Ok(split_chars(text, count(if n < 0 { length(text) + n } else { n })).0.into())
}

fn right(call: &Call) -> Result<Value> {
    let text = call.str(0)?;
    let n = call.int(1)?;
    // The least integer negates to itself in PostgreSQL, and so drops nothing.
    Ok(split_chars(text, count(if n < 0 { (-n as i32).into() } else { length(text) - n })).1.into())
}

fn split_part(call: &Call) -> Result<Value> {
    let text = call.str(0)?;
    let separator = call.str(1)?;
    let n = call.int(2)?;
    // Parts are found from the left even when counted from the right: separators can overlap.
    let index = match n {
        0 => bail!(INVALID_PARAMETER_VALUE, "field position must not be zero"),
        _ if separator.is_empty() => return Ok((if n.abs() == 1 { text } else { "" }).into()),
        1.. => n - 1,
        _ => parts(call, text, separator).try_fold(n, |count, part| part.map(|_| count + 1))?,
    };
    let Ok(index) = usize::try_from(index) else { return Ok("".into()) };
    let mut parts = parts(call, text, separator).enumerate();
    let found = parts.find(|(position, part)| *position == index || part.is_err());
    Ok(found.map_or(Ok(""), |(_, part)| part)?.into())
}

/// Splits a text at whatever equals the separator, which is not empty, in the call's locale.
pub(super) fn parts<'a>(
    call: &Call<'a>,
    text: &'a str,
    separator: &'a str,
) -> impl Iterator<Item = Result<&'a str>> + use<'a> {
    let Call { locale, env, .. } = *call;
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest.take()?;
        Some(locale.find(text, separator, || env.check()).map(|found| {
            rest = found.as_ref().map(|span| &text[span.end..]);
            found.map_or(text, |span| &text[..span.start])
        }))
    })
}

fn position(call: &Call) -> Result<Value> {
    let text = call.str(0)?;
    let found = call.locale.find(text, call.str(1)?, || call.env.check())?;
    Ok(found.map_or(0, |span| length(&text[..span.start]) + 1).into())
}

/// Tells which characters a trim removes.
fn trimmed<'a>(call: &Call<'a>) -> Result<impl Fn(char) -> bool + use<'a>> {
    let set = call.optional(1, Value::as_str)?.unwrap_or(" ");
    // A long list is hashed, so that the time is not the product of two lengths.
    let hashed: HashSet<_> = if set.len() > 64 { set.chars().collect() } else { HashSet::new() };
    Ok(move |c| if hashed.is_empty() { set.contains(c) } else { hashed.contains(&c) })
}

/// The text, cut to the length wanted, and the filling that brings it up to that length.
fn pad<'a>(call: &Call<'a>) -> Result<(&'a str, String)> {
    let wanted = count(call.int(1)?);
    let text = split_chars(call.str(0)?, wanted).0;
    let fill = call.optional(2, Value::as_str)?.unwrap_or(" ");
    let missing = wanted - text.chars().count();
    let period = fill.chars().count().max(1);
    check_size(missing / period * fill.len())?;
    Ok((text, fill.repeat(missing / period) + split_chars(fill, missing % period).0))
}

fn repeat(call: &Call) -> Result<Value> {
    let text = call.str(0)?;
    let times = count(call.int(1)?);
    check_size(text.len() * times)?;
    Ok(text.repeat(times).into())
}

fn replace(call: &Call) -> Result<Value> {
    let text = call.str(0)?;
    let from = call.str(1)?;
    let to = call.str(2)?;
    if from.is_empty() {
        return Ok(call.args[0].clone());
    }
    if !call.locale.is_deterministic() {
        return join(&parts(call, text, from).collect::<Result<Vec<_>>>()?, to);
    }
    if to.len() > from.len() {
        check_size(text.len() + text.matches(from).count() * (to.len() - from.len()))?;
    }
    Ok(text.replace(from, to).into())
}

fn translate(call: &Call) -> Result<Value> {
    let mut replacements = HashMap::new();
    let mut to = call.str(2)?.chars();
    for from in call.str(1)?.chars() {
        replacements.entry(from).or_insert(to.next());
    }
    let translated = call.str(0)?.chars().filter_map(|c| *replacements.get(&c).unwrap_or(&Some(c)));
    check_size(translated.clone().map(char::len_utf8).sum())?;
    Ok(Value::Text(translated.collect()))
}

/// The positions, from 0, at which `overlay` leaves the old string and returns to it.
pub(super) fn overlay_range(call: &Call, new_length: i64) -> Result<(usize, usize)> {
    let start @ 1.. = call.int(2)? else {
        bail!(SUBSTRING_ERROR, "negative substring length not allowed");
    };
    let end = fit(start + call.optional(3, Value::as_int)?.unwrap_or(new_length), T::INT4)?;
    Ok((count(start - 1), count(end.as_int()? - 1)))
}

fn overlay(call: &Call) -> Result<Value> {
    let (text, new) = (call.str(0)?, call.str(1)?);
    let (start, end) = overlay_range(call, length(new))?;
    join(&[split_chars(text, start).0, new, split_chars(text, end).1], "")
}
