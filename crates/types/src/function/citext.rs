//! The functions and operators of the extension `citext`. Most are those of `text`, told to ignore
//! case.

use std::cmp::Ordering;

use super::Sensitivity::{Ctype, Order};
use super::{Body, Call, Function, Registry, Rows, functions, operators};
use crate::error::{Error, Result};
use crate::ty::Type as T;
use crate::value::Comparison::{Eq, Ge, Gt, Le, Lt, Ne};
use crate::value::Value;

const C: T = T::CITEXT;
const S: T = T::TEXT;

pub(super) fn register(r: &mut Registry) {
    r.input_and_output(C, ["citextin", "citextout", "citextrecv", "citextsend"]);
    for comparison in [Eq, Ne] {
        r.add(comparison.symbol(), &[C, C], T::BOOL, Body::Compare(comparison));
    }
    for (comparison, by_bytes, name) in [
        (Lt, "~<~", "citext_pattern_lt"),
        (Le, "~<=~", "citext_pattern_le"),
        (Gt, "~>~", "citext_pattern_gt"),
        (Ge, "~>=~", "citext_pattern_ge"),
    ] {
        r.add(name, &[C, C], T::BOOL, Body::Compare(comparison));
        r.add(comparison.symbol(), &[C, C], T::BOOL, Body::Compare(comparison)).collated(Order);
        r.add(by_bytes, &[C, C], T::BOOL, Body::Compare(comparison));
    }
    r.scalar("citext_cmp", &[C, C], T::INT4, |c| Ok((order(c)? as i64).into())).collated(Order);
    r.scalar("citext_pattern_cmp", &[C, C], T::INT4, |c| Ok((order(c)? as i64).into()));
    r.scalar("citext_smaller", &[C, C], C, |c| Ok(c.args[usize::from(order(c)?.is_ge())].clone()))
        .collated(Order);
    r.scalar("citext_larger", &[C, C], C, |c| Ok(c.args[usize::from(order(c)?.is_le())].clone()))
        .collated(Order);
    for (exact, caseless) in [("~", "~*"), ("!~", "!~*"), ("~~", "~~*"), ("!~~", "!~~*")] {
        for operator in
            operators(caseless).iter().filter(|operator| operator.signature.arguments == [S, S])
        {
            for symbol in [exact, caseless] {
                r.add(symbol, &[C, C], T::BOOL, operator.body).collated(Ctype);
                r.add(symbol, &[C, S], T::BOOL, operator.body).collated(Ctype);
            }
        }
    }
    for name in ["min", "max"] {
        for aggregate in
            functions(name).iter().filter(|aggregate| aggregate.signature.arguments == [S])
        {
            r.add(name, &[C], C, aggregate.body).collated(Order);
        }
    }

    for flags in [&[][..], &[S]] {
        let with = |arguments: &[T]| [arguments, flags].concat();
        r.scalar("regexp_match", &with(&[C, C]), T::TEXT_ARRAY, |c| {
            scalar("regexp_match", &caseless(c, 2)?, c)
        })
        .collated(Ctype);
        r.set("regexp_matches", &with(&[C, C]), T::TEXT_ARRAY, |c| rows("regexp_matches", c))
            .collated(Ctype);
        r.scalar("regexp_replace", &with(&[C, C, S]), S, |c| {
            scalar("regexp_replace", &caseless(c, 3)?, c)
        })
        .collated(Ctype);
        r.scalar("regexp_split_to_array", &with(&[C, C]), T::TEXT_ARRAY, |c| {
            scalar("regexp_split_to_array", &caseless(c, 2)?, c)
        })
        .collated(Ctype);
        r.set("regexp_split_to_table", &with(&[C, C]), S, |c| rows("regexp_split_to_table", c))
            .collated(Ctype);
    }
    r.scalar("strpos", &[C, C], T::INT4, |c| {
        let lower = |position| c.locale.lower(c.str(position)?).map(Value::from);
        scalar("strpos", &[lower(0)?, lower(1)?], c)
    })
    .collated(Ctype);
    r.scalar("replace", &[C, C, C], S, |c| {
        scalar(
            "regexp_replace",
            &[c.str(0)?.into(), literally(c.str(1)?), c.str(2)?.into(), "gi".into()],
            c,
        )
    })
    .collated(Ctype);
    r.scalar("split_part", &[C, C, T::INT4], S, |c| {
        let parts = scalar(
            "regexp_split_to_array",
            &[c.str(0)?.into(), literally(c.str(1)?), "i".into()],
            c,
        )?;
        Ok(parts.as_array()?.get(&[c.int(2)?]))
    })
    .collated(Ctype);
    r.scalar("translate", &[C, C, S], S, |c| {
        let cases = [c.locale.lower(c.str(1)?)?, c.locale.upper(c.str(1)?)?];
        cases.into_iter().try_fold(c.str(0)?.into(), |text, from| {
            scalar("translate", &[text, from.into(), c.args[2].clone()], c)
        })
    })
    .collated(Ctype);
}

fn order(call: &Call) -> Result<Ordering> {
    Ok(call.locale.sort_key(&call.args[0])?.cmp(&call.locale.sort_key(&call.args[1])?))
}

/// Returns the arguments as texts, with flags at a position that ignore case unless they have `c`.
fn caseless(call: &Call, position: usize) -> Result<Vec<Value>> {
    let flags = call.optional(position, Value::as_str)?.unwrap_or_default();
    let flags = if flags.contains('c') { flags.into() } else { format!("{flags}i").into() };
    (0..position).map(|at| call.str(at).map(Value::text)).chain([Ok(flags)]).collect()
}

/// The regular expression that matches only this text.
fn literally(text: &str) -> Value {
    let escaped = |c: char| c.is_ascii_punctuation().then_some('\\').into_iter().chain([c]);
    text.chars().flat_map(escaped).collect::<String>().into()
}

/// Finds the overload that takes so many texts.
fn of_texts(name: &str, count: usize) -> Option<&'static Function> {
    functions(name).iter().find(|function| *function.signature.arguments == [S; 4][..count])
}

fn scalar(name: &str, args: &[Value], call: &Call) -> Result<Value> {
    match of_texts(name, args.len()) {
        Some(&Function { body: Body::Scalar(body), signature, .. }) => {
            body(&Call { args, types: signature.arguments, ..*call })
        }
        _ => Err(Error::internal(format!("{name} does not take texts"))),
    }
}

fn rows(name: &str, call: &Call) -> Result<Rows> {
    let args = &caseless(call, 2)?;
    match of_texts(name, args.len()) {
        Some(&Function { body: Body::Set(body), signature, .. }) => {
            body(&Call { args, types: signature.arguments, ..*call })
        }
        _ => Err(Error::internal(format!("{name} does not take texts"))),
    }
}
