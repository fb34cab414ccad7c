//! LIKE and ILIKE.

use super::{Call, Registry};
use crate::{Error, Result, Type as T, Value, err};

pub(super) fn register(r: &mut Registry) {
    for ty in [T::TEXT, T::BPCHAR, T::NAME] {
        r.scalar("~~", &[ty, T::TEXT], T::BOOL, |c| Ok(like(c, u8::eq)?.into()));
        r.scalar("!~~", &[ty, T::TEXT], T::BOOL, |c| Ok((!like(c, u8::eq)?).into()));
        r.scalar("~~*", &[ty, T::TEXT], T::BOOL, |c| Ok(like(c, u8::eq_ignore_ascii_case)?.into()));
        r.scalar("!~~*", &[ty, T::TEXT], T::BOOL, |c| {
            Ok((!like(c, u8::eq_ignore_ascii_case)?).into())
        });
    }
    r.scalar("like_escape", &[T::TEXT; 2], T::TEXT, like_escape);

    r.missing("~~", &[T::BYTEA; 2], T::BOOL);
    r.missing("!~~", &[T::BYTEA; 2], T::BOOL);
    r.missing("like_escape", &[T::BYTEA; 2], T::BYTEA);
}

/// Matches in a loop, in at worst the product of the two lengths.
///
/// After a mismatch only the latest `%` takes more text. An earlier one never needs to: whatever
/// it might take, the later one can take instead.
fn like(call: &Call, same: impl Fn(&u8, &u8) -> bool) -> Result<bool> {
    let (mut text, mut pattern) = (call.str(0)?.as_bytes(), call.str(1)?.as_bytes());
    let mut retry = None;
    while let [next, rest @ ..] = text {
        (text, pattern) = match pattern {
            [b'%'] => return Ok(true),
            [b'%', after @ ..] => *retry.insert((text, after)),
            [b'_', after @ ..] => (skip_char(text), after),
            [b'\\'] => return Err(trailing_escape()),
            [b'\\', literal, after @ ..] if same(literal, next) => (rest, after),
            [literal, after @ ..] if *literal != b'\\' && same(literal, next) => (rest, after),
            _ => match retry {
                Some((from, after)) => *retry.insert((skip_char(from), after)),
                None => return Ok(false),
            },
        };
    }
    Ok(pattern.iter().all(|&byte| byte == b'%'))
}

fn skip_char(text: &[u8]) -> &[u8] {
    let continuations = text[1..].iter().take_while(|&&byte| byte & 0xC0 == 0x80).count();
    &text[1 + continuations..]
}

fn trailing_escape() -> Error {
    err!(INVALID_ESCAPE_SEQUENCE, "LIKE pattern must not end with escape character")
}

/// Rewrites a pattern that has its own escape character, or none, to use the backslash.
fn like_escape(call: &Call) -> Result<Value> {
    let mut escapes = call.str(1)?.chars();
    let (escape, None) = (escapes.next(), escapes.next()) else {
        return Err(err!(INVALID_ESCAPE_SEQUENCE, "invalid escape string")
            .with_hint("Escape string must be empty or one character."));
    };
    let mut pattern = String::new();
    let mut chars = call.str(0)?.chars();
    while let Some(c) = chars.next() {
        match c {
            _ if Some(c) == escape => pattern.extend(['\\'].into_iter().chain(chars.next())),
            '\\' => pattern.push_str(r"\\"),
            _ => pattern.push(c),
        }
    }
    Ok(pattern.into())
}
