//! LIKE and ILIKE.

use super::{Call, Registry};
use crate::err;
use crate::error::{Error, Result};
use crate::size::check_size;
use crate::ty::Type as T;
use crate::value::Value;
use std::collections::BTreeSet;

/// A search longer than this is worth the cost of setting up a fast search, and of a check for
/// cancellation.
const LONG: usize = 64;

pub(super) fn register(r: &mut Registry) {
    for pair in [[T::TEXT; 2], [T::BPCHAR, T::TEXT], [T::NAME, T::TEXT], [T::BYTEA; 2]] {
        r.scalar("~~", &pair, T::BOOL, |c| Ok(like(c)?.into()));
        r.scalar("!~~", &pair, T::BOOL, |c| Ok((!like(c)?).into()));
    }
    for ty in [T::TEXT, T::BPCHAR, T::NAME] {
        r.scalar("~~*", &[ty, T::TEXT], T::BOOL, |c| Ok(ilike(c)?.into()));
        r.scalar("!~~*", &[ty, T::TEXT], T::BOOL, |c| Ok((!ilike(c)?).into()));
    }
    r.scalar("like_escape", &[T::TEXT; 2], T::TEXT, like_escape);
    r.missing("like_escape", &[T::BYTEA; 2], T::BYTEA);
}

fn like(call: &Call) -> Result<bool> {
    if !call.locale.is_deterministic() {
        return matches_loosely(call.str(0)?, call.str(1)?, call);
    }
    matches(call.octets(0)?, call.octets(1)?, call)
}

fn ilike(call: &Call) -> Result<bool> {
    call.locale.require_deterministic("ILIKE")?;
    let text = call.locale.lower(call.str(0)?)?;
    matches(text.as_bytes(), call.locale.lower(call.str(1)?)?.as_bytes(), call)
}

/// Matches under a nondeterministic collation, where each run between wildcards takes any text
/// that equals it. This keeps every place in the text that the pattern so far can end at.
fn matches_loosely(text: &str, pattern: &str, call: &Call) -> Result<bool> {
    let mut places = BTreeSet::from([0]);
    let mut pattern = pattern.chars().peekable();
    while let Some((&next, &first)) = pattern.peek().zip(places.first()) {
        let mut run = String::new();
        while let Some(c) = pattern.next_if(|c| !"%_".contains(*c)) {
            run.push(if c == '\\' { pattern.next().ok_or_else(trailing_escape)? } else { c });
        }
        if run.is_empty() {
            pattern.next();
        }
        if next == '%' {
            places = (first..=text.len()).filter(|&at| text.is_char_boundary(at)).collect();
            continue;
        }
        for at in std::mem::take(&mut places) {
            call.env.check()?;
            match next {
                '_' => places.extend(text[at..].chars().next().map(|c| at + c.len_utf8())),
                _ => places
                    .extend(call.locale.equal_starts(&text[at..], &run).map(|length| at + length)),
            }
        }
    }
    Ok(places.contains(&text.len()))
}

/// After a mismatch only the latest `%` takes more text. An earlier `%` never needs to: whatever it
/// might take, the latest can take instead.
///
/// The `%` takes all the text up to the next place where the characters after it are found. So the
/// time is linear, unless there is a `_` or an escape among those characters.
fn matches(mut text: &[u8], mut pattern: &[u8], call: &Call) -> Result<bool> {
    let is_text = call.types[0] != T::BYTEA;
    let skip_one = |text: &[u8]| {
        1 + text[1..].iter().take_while(|&&byte| is_text && byte & 0xC0 == 0x80).count()
    };
    let mut retry: Option<(&[u8], &[u8])> = None;
    while let [next, rest @ ..] = text {
        let (from, after) = match pattern {
            [b'%'] => return Ok(true),
            [b'%', after @ ..] => (text, after),
            [b'\\'] => return Err(trailing_escape()),
            [b'_', after @ ..] => {
                (text, pattern) = (&text[skip_one(text)..], after);
                continue;
            }
            [b'\\', literal, after @ ..] | [literal @ (..b'\\' | b']'..), after @ ..]
                if literal == next =>
            {
                (text, pattern) = (rest, after);
                continue;
            }
            _ => match retry {
                Some((from, after)) => (&from[skip_one(from)..], after),
                None => return Ok(false),
            },
        };
        let literal = after.split(|byte| b"%_\\".contains(byte)).next().unwrap_or_default();
        if literal.len() == after.len() {
            return Ok(from.ends_with(literal));
        }
        if after.len() > LONG {
            call.env.check()?;
        }
        let Some(at) = find(from, literal) else { return Ok(false) };
        retry = Some((&from[at..], after));
        (text, pattern) = (&from[at + literal.len()..], &after[literal.len()..]);
    }
    Ok(pattern.iter().all(|&byte| byte == b'%'))
}

fn find(text: &[u8], literal: &[u8]) -> Option<usize> {
    match literal {
        [] => Some(0),
        [first, ..] if text.len() < 4 * LONG => {
            memchr::memchr_iter(*first, text).find(|&at| text[at..].starts_with(literal))
        }
        _ => memchr::memmem::find(text, literal),
    }
}

fn trailing_escape() -> Error {
    err!(INVALID_ESCAPE_SEQUENCE, "LIKE pattern must not end with escape character")
}

/// The argument of ESCAPE.
pub(super) fn escape_character(text: &str) -> Result<Option<char>> {
    let mut chars = text.chars();
    match (chars.next(), chars.next()) {
        (escape, None) => Ok(escape),
        _ => Err(err!(INVALID_ESCAPE_SEQUENCE, "invalid escape string")
            .with_hint("Escape string must be empty or one character.")),
    }
}

/// Rewrites a pattern that has its own escape character, or none, to use the backslash.
fn like_escape(call: &Call) -> Result<Value> {
    let escape = escape_character(call.str(1)?)?;
    let mut pattern = String::new();
    let mut chars = call.str(0)?.chars();
    while let Some(c) = chars.next() {
        match c {
            _ if Some(c) == escape => pattern.extend(['\\'].into_iter().chain(chars.next())),
            '\\' => pattern.push_str(r"\\"),
            _ => pattern.push(c),
        }
    }
    check_size(pattern.len()).map(|()| pattern.into())
}
