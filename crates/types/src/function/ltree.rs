//! The functions and operators of the extension `ltree`.

use super::{Body, Call, Registry};
use crate::bail;
use crate::env::Env;
use crate::error::Result;
use crate::ltree::{Pattern, Query, labels, parse, path};
use crate::ty::Type as T;
use crate::value::Comparison::{Eq, Ge, Gt, Le, Lt, Ne};
use crate::value::Value;

const L: T = T::LTREE;
const N: T = T::INT4;

pub(super) fn register(r: &mut Registry) {
    r.input_and_output(L, ["ltree_in", "ltree_out", "ltree_recv", "ltree_send"]);
    r.input_and_output(T::LQUERY, ["lquery_in", "lquery_out", "lquery_recv", "lquery_send"]);
    r.input_and_output(T::LTXTQUERY, ["ltxtq_in", "ltxtq_out", "ltxtq_recv", "ltxtq_send"]);
    for comparison in [Eq, Ne, Lt, Le, Gt, Ge] {
        r.add(comparison.symbol(), &[L, L], T::BOOL, Body::Compare(comparison));
    }
    // With `^` before it, an operator does not use an index.
    for [above, below, like, like_any, has] in
        [["@>", "<@", "~", "?", "@"], ["^@>", "^<@", "^~", "^?", "^@"]]
    {
        for pair in [[L, L], [T::LTREE_ARRAY, L], [L, T::LTREE_ARRAY]] {
            r.scalar(above, &pair, T::BOOL, |c| Ok(first(c, 0, is_ancestor)?.is_some().into()));
            r.scalar(below, &pair, T::BOOL, |c| Ok(first(c, 1, is_ancestor)?.is_some().into()));
        }
        for paths in [L, T::LTREE_ARRAY] {
            for (symbol, pattern) in [(like, T::LQUERY), (like_any, T::LQUERY_ARRAY)] {
                r.scalar(symbol, &[paths, pattern], T::BOOL, |c| {
                    Ok(first(c, 0, fits)?.is_some().into())
                });
                r.scalar(symbol, &[pattern, paths], T::BOOL, |c| {
                    Ok(first(c, 1, fits)?.is_some().into())
                });
            }
            r.scalar(has, &[paths, T::LTXTQUERY], T::BOOL, |c| {
                Ok(first(c, 0, meets)?.is_some().into())
            });
            r.scalar(has, &[T::LTXTQUERY, paths], T::BOOL, |c| {
                Ok(first(c, 1, meets)?.is_some().into())
            });
        }
    }
    r.scalar("?@>", &[T::LTREE_ARRAY, L], L, |c| first(c, 0, is_ancestor).map(Value::from));
    r.scalar("?<@", &[T::LTREE_ARRAY, L], L, |c| {
        first(c, 0, |a, b, env| is_ancestor(b, a, env)).map(Value::from)
    });
    r.scalar("?~", &[T::LTREE_ARRAY, T::LQUERY], L, |c| first(c, 0, fits).map(Value::from));
    r.scalar("?@", &[T::LTREE_ARRAY, T::LTXTQUERY], L, |c| first(c, 0, meets).map(Value::from));
    for pair in [[L, L], [L, T::TEXT], [T::TEXT, L]] {
        r.scalar("||", &pair, L, concatenate);
    }

    r.scalar("nlevel", &[L], N, |c| Ok((labels(&c.args[0])?.len() as i64).into()));
    r.scalar("subltree", &[L, N, N], L, |c| slice(&labels(&c.args[0])?, c.int(1)?, c.int(2)?));
    r.scalar("subpath", &[L, N], L, subpath);
    r.scalar("subpath", &[L, N, N], L, subpath);
    r.scalar("index", &[L, L], N, index);
    r.scalar("index", &[L, L, N], N, index);
    r.scalar("text2ltree", &[T::TEXT], L, |c| parse(c.str(0)?, c.env.locale()));
    r.scalar("ltree2text", &[L], T::TEXT, |c| L.to_text(&c.args[0], c.env).map(Value::from));
    r.scalar("lca", &[T::LTREE_ARRAY], L, |c| common_ancestor(each(&c.args[0])?));
    for count in 2..=8 {
        r.scalar("lca", &vec![L; count], L, |c| common_ancestor(c.args));
    }
}

/// The elements of an array, or else the one value.
fn each(value: &Value) -> Result<&[Value]> {
    match value {
        Value::Array(list) if list.dimensions().len() > 1 => {
            bail!(ARRAY_SUBSCRIPT_ERROR, "array must be one-dimensional")
        }
        Value::Array(list) if list.elements().iter().any(Value::is_null) => {
            bail!(NULL_VALUE_NOT_ALLOWED, "array must not contain nulls")
        }
        Value::Array(list) => Ok(list.elements()),
        _ => Ok(std::slice::from_ref(value)),
    }
}

/// Returns the first path of one argument that passes a test with anything in the other.
fn first(
    call: &Call,
    paths: usize,
    test: fn(&Value, &Value, &dyn Env) -> Result<bool>,
) -> Result<Option<Value>> {
    let others = each(&call.args[1 - paths])?;
    for path in each(&call.args[paths])? {
        for other in others {
            if test(path, other, call.env)? {
                return Ok(Some(path.clone()));
            }
        }
    }
    Ok(None)
}

fn is_ancestor(ancestor: &Value, path: &Value, _: &dyn Env) -> Result<bool> {
    Ok(path.as_bytes()?.starts_with(ancestor.as_bytes()?))
}

fn fits(path: &Value, pattern: &Value, env: &dyn Env) -> Result<bool> {
    Pattern::parse(pattern.as_str()?, env.locale())?.matches(&labels(path)?, env)
}

fn meets(path: &Value, query: &Value, env: &dyn Env) -> Result<bool> {
    Query::parse(query.as_str()?, env.locale())?.matches(&labels(path)?, env)
}

fn concatenate(call: &Call) -> Result<Value> {
    let side = |position: usize| match &call.args[position] {
        Value::Text(text) => parse(text, call.env.locale()),
        path => Ok(path.clone()),
    };
    path(&[labels(&side(0)?)?, labels(&side(1)?)?].concat())
}

fn slice(labels: &[&str], start: i64, end: i64) -> Result<Value> {
    let count = labels.len() as i64;
    if !(0..count).contains(&start) || start > end {
        bail!(INVALID_PARAMETER_VALUE, "invalid positions");
    }
    path(&labels[start as usize..end.min(count) as usize])
}

/// A negative start or length counts from the end.
fn subpath(call: &Call) -> Result<Value> {
    let labels = labels(&call.args[0])?;
    let count = labels.len() as i64;
    let start = call.int(1)?;
    let start = if start < 0 { count + start } else { start };
    let length = call.optional(2, Value::as_int)?.unwrap_or(count);
    slice(&labels, start, length + if length < 0 { count } else { start })
}

fn index(call: &Call) -> Result<Value> {
    let wanted = labels(&call.args[1])?;
    let labels = labels(&call.args[0])?;
    let start = call.optional(2, Value::as_int)?.unwrap_or(0);
    let start = if start < 0 { (labels.len() as i64 + start).max(0) } else { start };
    for at in (start as usize..labels.len()).filter(|_| !wanted.is_empty()) {
        call.env.check()?;
        if labels[at..].starts_with(&wanted) {
            return Ok((at as i64).into());
        }
    }
    Ok(Value::Int(-1))
}

/// Here no path is its own ancestor.
fn common_ancestor(paths: &[Value]) -> Result<Value> {
    let mut common: Option<Vec<&str>> = None;
    for next in paths {
        let mut parent = labels(next)?;
        if parent.pop().is_none() {
            return Ok(Value::Null);
        }
        let shared = common.map_or(parent.len(), |common| {
            common.iter().zip(&parent).take_while(|(a, b)| a == b).count()
        });
        parent.truncate(shared);
        common = Some(parent);
    }
    common.map_or(Ok(Value::Null), |labels| path(&labels))
}
