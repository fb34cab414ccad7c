//! Operators and functions that take a regular expression, and SIMILAR TO, which is rewritten as a
//! regular expression.

use std::ops::Range;
use std::sync::Arc;

use super::like::escape_character;
use super::text::length;
use super::{Call, Registry, Rows};
use crate::codec::text::split_chars;
use crate::error::Result;
use crate::regex::{Captures, Options, Regex};
use crate::size::check_size;
use crate::ty::Type as T;
use crate::value::{List, Value};
use crate::{bail, err};

pub(super) fn register(r: &mut Registry) {
    const S: T = T::TEXT;
    const N: T = T::INT4;
    for ty in [T::TEXT, T::BPCHAR, T::NAME] {
        r.scalar("~", &[ty, S], T::BOOL, |c| Ok(is_match(c, false)?.into()));
        r.scalar("!~", &[ty, S], T::BOOL, |c| Ok((!is_match(c, false)?).into()));
        r.scalar("~*", &[ty, S], T::BOOL, |c| Ok(is_match(c, true)?.into()));
        r.scalar("!~*", &[ty, S], T::BOOL, |c| Ok((!is_match(c, true)?).into()));
    }
    const PLAIN: &[&str] = &["string", "pattern", "flags"];
    r.scalar("regexp_like", &[S; 3], T::BOOL, |c| {
        Ok(single(c, 2, "regexp_like")?.is_match(c.str(0)?, c.env)?.into())
    })
    .named(PLAIN)
    .defaults(&[""]);
    r.scalar("regexp_match", &[S; 3], T::TEXT_ARRAY, first_match).named(PLAIN).defaults(&[""]);
    r.set("regexp_matches", &[S; 3], T::TEXT_ARRAY, all_matches).named(PLAIN).defaults(&[""]);
    r.scalar("regexp_split_to_array", &[S; 3], T::TEXT_ARRAY, |c| {
        Ok(split(c, "regexp_split_to_array")?.into())
    })
    .named(PLAIN)
    .defaults(&[""]);
    r.set("regexp_split_to_table", &[S; 3], S, |c| Ok(split(c, "regexp_split_to_table")?.rows()))
        .named(PLAIN)
        .defaults(&[""]);
    r.scalar("regexp_count", &[S, S, N, S], N, count)
        .named(&["string", "pattern", "start", "flags"])
        .defaults(&["1", ""]);
    r.scalar("regexp_instr", &[S, S, N, N, N, S, N], N, position)
        .named(&["string", "pattern", "start", "N", "endoption", "flags", "subexpr"])
        .defaults(&["1", "1", "0", "", "0"]);
    r.scalar("regexp_substr", &[S, S, N, N, S, N], S, |c| {
        Ok(nth_group(c, 4, "regexp_substr")?
            .map(|span| c.str(0).map(|text| &text[span]))
            .transpose()?
            .into())
    })
    .named(&["string", "pattern", "start", "N", "flags", "subexpr"])
    .defaults(&["1", "1", "", "0"]);
    r.scalar("regexp_replace", &[S; 4], S, replace)
        .named(&["string", "pattern", "replacement", "flags"])
        .defaults(&[""]);
    r.scalar("regexp_replace", &[S, S, S, N, N, S], S, replace)
        .named(&["string", "pattern", "replacement", "start", "N", "flags"])
        .defaults(&["1", ""]);

    r.scalar("substring", &[S; 2], S, |c| substring(c, c.str(1)?));
    r.scalar("substring", &[S; 3], S, |c| substring(c, &similar(c.str(1)?, c.str(2)?)?));
    r.scalar("similar_to_escape", &[S; 2], S, |c| Ok(similar(c.str(0)?, c.str(1)?)?.into()))
        .defaults(&["\\"]);
}

fn options_for(call: &Call, pattern: &str) -> Result<Options> {
    call.locale.require_deterministic("regular expressions")?;
    Ok(Options {
        ctype: Options::ctype_for(call.locale, call.str(0)?, pattern),
        ..Options::default()
    })
}

fn is_match(call: &Call, ignores_case: bool) -> Result<bool> {
    let options = Options { ignores_case, ..options_for(call, call.str(1)?)? };
    Regex::cached(call.str(1)?, options)?.is_match(call.str(0)?, call.env)
}

/// Compiles the pattern with the flags at position `flags`. Also returns whether they ask for every
/// match.
fn compile(call: &Call, flags: usize) -> Result<(Arc<Regex>, bool)> {
    let mut options = options_for(call, call.str(1)?)?;
    for flag in call.str(flags)?.chars() {
        if flag != 'g' && !options.set(flag)? {
            bail!(INVALID_PARAMETER_VALUE, "invalid regular expression option: \"{flag}\"");
        }
    }
    Ok((Regex::cached(call.str(1)?, options)?, call.str(flags)?.contains('g')))
}

fn single(call: &Call, flags: usize, function: &str) -> Result<Arc<Regex>> {
    match compile(call, flags)? {
        (regex, false) => Ok(regex),
        _ => bail!(INVALID_PARAMETER_VALUE, "{function}() does not support the \"global\" option"),
    }
}

fn at_least(call: &Call, position: usize, least: i64, name: &str) -> Result<usize> {
    match call.int(position)? {
        n if n >= least => Ok(n as usize),
        n => bail!(INVALID_PARAMETER_VALUE, "invalid value for parameter \"{name}\": {n}"),
    }
}

/// The matches from the character numbered `start` onwards, each with where all of it lies.
fn matches<'a>(
    regex: &'a Regex,
    call: &Call<'a>,
    start: usize,
) -> Result<impl Iterator<Item = Result<(Range<usize>, Captures)>> + use<'a>> {
    let text = call.str(0)?;
    let env = call.env;
    let skipped = split_chars(text, start - 1).0;
    let mut from = (length(skipped) as usize == start - 1).then_some(skipped.len());
    Ok(std::iter::from_fn(move || {
        let start = from.take()?;
        let found = env.check().and_then(|()| regex.find(text, start, env)).transpose()?;
        Some(found.map(|captures| {
            let whole = captures[0].clone().unwrap_or_default();
            from = match whole.is_empty() {
                true => text[whole.end..].chars().next().map(|c| whole.end + c.len_utf8()),
                false => Some(whole.end),
            };
            (whole, captures)
        }))
    }))
}

/// The groups if there are any, and otherwise the whole match.
fn groups(text: &str, captures: &[Option<Range<usize>>]) -> impl Iterator<Item = Value> {
    let spans = &captures[usize::from(captures.len() > 1)..];
    spans.iter().map(move |span| span.clone().map(|span| &text[span]).into())
}

fn first_match(call: &Call) -> Result<Value> {
    let text = call.str(0)?;
    let found = single(call, 2, "regexp_match")?.find(text, 0, call.env)?;
    found.map_or(Ok(Value::Null), |captures| Ok(List::of(groups(text, &captures))?.into()))
}

fn all_matches(call: &Call) -> Result<Rows> {
    let (regex, is_global) = compile(call, 2)?;
    let mut rows = List::default();
    for found in matches(&regex, call, 1)?.take(if is_global { usize::MAX } else { 1 }) {
        rows.push(List::of(groups(call.str(0)?, &found?.1))?.into())?;
    }
    Ok(rows.rows())
}

fn substring(call: &Call, pattern: &str) -> Result<Value> {
    let text = call.str(0)?;
    let found = Regex::cached(pattern, options_for(call, pattern)?)?.find(text, 0, call.env)?;
    Ok(found.and_then(|captures| groups(text, &captures).next()).unwrap_or_default())
}

fn split(call: &Call, function: &str) -> Result<List> {
    let text = call.str(0)?;
    let regex = single(call, 2, function)?;
    let mut parts = List::default();
    let mut start = 0;
    for found in matches(&regex, call, 1)? {
        let (separator, _) = found?;
        // An empty match separates nothing at either end, or right after another match.
        if separator.start < text.len() && separator.end > start {
            parts.push(text[start..separator.start].into())?;
            start = separator.end;
        }
    }
    parts.push(text[start..].into()).map(|()| parts)
}

fn count(call: &Call) -> Result<Value> {
    let start = at_least(call, 2, 1, "start")?;
    let regex = single(call, 3, "regexp_count")?;
    matches(&regex, call, start)?.try_fold(0, |n, found| found.map(|_| n + 1)).map(Value::Int)
}

/// The span that the arguments select: they give the start, the number of a match, and after the
/// flags the number of a group.
fn nth_group(call: &Call, flags: usize, function: &str) -> Result<Option<Range<usize>>> {
    let (start, n) = (at_least(call, 2, 1, "start")?, at_least(call, 3, 1, "n")?);
    let group = at_least(call, flags + 1, 0, "subexpr")?;
    let regex = single(call, flags, function)?;
    let group = if regex.groups() == 0 && group == 1 { 0 } else { group };
    let found = (1..)
        .zip(matches(&regex, call, start)?)
        .find(|(number, found)| *number == n || found.is_err());
    Ok(found
        .map(|(_, found)| found)
        .transpose()?
        .and_then(|(_, captures)| captures.get(group)?.clone()))
}

fn position(call: &Call) -> Result<Value> {
    let (text, end @ (0 | 1)) = (call.str(0)?, call.int(4)?) else {
        bail!(
            INVALID_PARAMETER_VALUE,
            "invalid value for parameter \"endoption\": {}",
            call.int(4)?
        );
    };
    let span = nth_group(call, 5, "regexp_instr")?;
    Ok(span
        .map_or(0, |span| length(&text[..if end == 1 { span.end } else { span.start }]) + 1)
        .into())
}

fn replace(call: &Call) -> Result<Value> {
    let (text, replacement) = (call.str(0)?, call.str(2)?);
    let (regex, is_global) = compile(call, call.args.len() - 1)?;
    // The match to replace, or 0 for all of them.
    let (start, wanted) = match call.args.len() {
        4 => (1, usize::from(!is_global)),
        _ => (at_least(call, 3, 1, "start")?, at_least(call, 4, 0, "n")?),
    };
    let mut out = String::new();
    let mut copied = 0;
    for (number, found) in (1..).zip(matches(&regex, call, start)?) {
        let (whole, captures) = found?;
        if wanted == 0 || number == wanted {
            out.push_str(&text[copied..whole.start]);
            expand(replacement, text, &captures, &mut out)?;
            copied = whole.end;
        }
        if number == wanted {
            break;
        }
    }
    check_size(out.len() + text.len() - copied)?;
    Ok((out + &text[copied..]).into())
}

/// Appends a replacement, in which `\1` is a group and `\&` the whole match.
fn expand(mut replacement: &str, text: &str, captures: &Captures, out: &mut String) -> Result<()> {
    let group =
        |n: u8| captures.get(usize::from(n)).cloned().flatten().map_or("", |span| &text[span]);
    while let Some((before, after)) = replacement.split_once('\\') {
        let (piece, length) = match after.as_bytes() {
            [digit @ b'1'..=b'9', ..] => (group(digit - b'0'), 1),
            [b'&', ..] => (group(0), 1),
            [b'\\', ..] => ("\\", 1),
            _ => ("\\", 0),
        };
        check_size(out.len() + piece.len())?;
        out.extend([before, piece]);
        replacement = &after[length..];
    }
    out.push_str(replacement);
    check_size(out.len())
}

/// Rewrites a pattern for SIMILAR TO. Escaped quotes mark the part that `substring` returns.
fn similar(pattern: &str, escape: &str) -> Result<String> {
    let escape = escape_character(escape)?;
    let mut out = String::from("^(?:");
    let mut separators = ["){1,1}?(", "){1,1}(?:"].into_iter();
    // How deep in brackets this is, and where in `out` their members begin.
    let mut depth = 0;
    let mut members = 0;
    let mut chars = pattern.chars();
    while let Some(c) = chars.next() {
        match (c, depth) {
            _ if Some(c) == escape => match chars.next() {
                Some('"') if depth == 0 => out.push_str(separators.next().ok_or_else(|| {
                    err!(
                        INVALID_USE_OF_ESCAPE_CHARACTER,
                        "SQL regular expression may not contain more than two escape-double-quote separators"
                    )
                })?),
                escaped => out.extend(escaped.into_iter().flat_map(|c| ['\\', c])),
            },
            ('\\', _) | ('.' | '^' | '$', 0) => out.extend(['\\', c]),
            ('%', 0) => out.push_str(".*"),
            ('_', 0) => out.push('.'),
            ('(', 0) => out.push_str("(?:"),
            _ => {
                match c {
                    '[' if depth == 0 => (depth, members) = (1, out.len() + 1),
                    '[' => depth += 1,
                    ']' if depth > 0 && !matches!(&out[members..], "" | "^") => depth -= 1,
                    _ => {}
                }
                out.push(c);
            }
        }
    }
    Ok(out + ")$")
}
