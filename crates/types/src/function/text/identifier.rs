//! `parse_ident`: taking a qualified name apart.

use crate::err;
use crate::error::Result;
use crate::function::{Call, Registry};
use crate::ty::Type as T;
use crate::value::Value;

pub(super) fn register(r: &mut Registry) {
    r.scalar("parse_ident", &[T::TEXT], T::TEXT_ARRAY, parse_ident).named(&["str"]);
    r.scalar("parse_ident", &[T::TEXT, T::BOOL], T::TEXT_ARRAY, parse_ident)
        .named(&["str", "strict"]);
}

fn parse_ident(call: &Call) -> Result<Value> {
    let text = call.str(0)?;
    let is_strict = call.args.get(1).map_or(Ok(true), Value::as_bool)?;
    let invalid = || err!(INVALID_PARAMETER_VALUE, "string is not a valid identifier: \"{text}\"");
    let mut parts = Vec::new();
    let mut rest = text;
    loop {
        let (part, after) = identifier(rest.trim_ascii_start()).ok_or_else(invalid)?;
        parts.push(Value::text(&part));
        rest = after.trim_ascii_start();
        match rest.strip_prefix('.') {
            Some(next) => rest = next,
            None if is_strict && !rest.is_empty() => return Err(invalid()),
            None => return Ok(Value::array(parts)),
        }
    }
}

/// Returns the identifier at the start of a text, and what follows it.
fn identifier(mut text: &str) -> Option<(String, &str)> {
    let is_letter = |c: char| c.is_ascii_alphabetic() || c == '_' || !c.is_ascii();
    if text.starts_with(is_letter) {
        let end = text.find(|c: char| !(is_letter(c) || c.is_ascii_digit() || c == '$'));
        let (word, rest) = text.split_at(end.unwrap_or(text.len()));
        return Some((word.to_ascii_lowercase(), rest));
    }
    let mut name = String::new();
    while let Some(quoted) = text.strip_prefix('"') {
        let part;
        (part, text) = quoted.split_once('"')?;
        name.push_str(part);
        name.extend(text.starts_with('"').then_some('"'));
    }
    (!name.is_empty()).then_some((name, text))
}
