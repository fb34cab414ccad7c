//! The functions and operators of the extension `hstore`.

use std::collections::HashSet;

use super::{Body, Call, Registry, Rows};
use crate::bail;
use crate::error::Result;
use crate::hstore::{collect, from_array, pair, pairs, text, texts};
use crate::json::quote;
use crate::ty::Type as T;
use crate::value::Comparison::{Eq, Ne};
use crate::value::jsonb::Member;
use crate::value::{Array, Dimension, Field, Jsonb, List, Record, Value};

const H: T = T::HSTORE;
const S: T = T::TEXT;
const LIST: T = T::TEXT_ARRAY;

pub(super) fn register(r: &mut Registry) {
    r.input_and_output(H, ["hstore_in", "hstore_out", "hstore_recv", "hstore_send"]);
    r.missing("hstore_subscript_handler", &[T::INTERNAL], T::INTERNAL);
    for comparison in [Eq, Ne] {
        r.add(comparison.symbol(), &[H, H], T::BOOL, Body::Compare(comparison));
    }
    // These follow the order of PostgreSQL's stored form.
    for symbol in ["#<#", "#<=#", "#>#", "#>=#"] {
        r.missing(symbol, &[H, H], T::BOOL);
    }
    let mut add = |names: &[&'static str], arguments: &[T], returns, body| {
        names.iter().for_each(|name| _ = r.scalar(name, arguments, returns, body));
    };
    add(&["->", "fetchval"], &[H, S], S, |c| Ok(get(c, &c.args[1])?.map(text).into()));
    add(&["->", "slice_array"], &[H, LIST], LIST, |c| {
        c.array(1)?.map(|key| Ok(get(c, &key)?.map(text).into()))
    });
    add(&["?", "exist", "isexists"], &[H, S], T::BOOL, |c| {
        Ok(get(c, &c.args[1])?.is_some().into())
    });
    add(&["?|", "exists_any"], &[H, LIST], T::BOOL, |c| {
        Ok(found(c)?.any(|is_found| is_found).into())
    });
    add(&["?&", "exists_all"], &[H, LIST], T::BOOL, |c| {
        Ok(found(c)?.all(|is_found| is_found).into())
    });
    add(&["defined", "isdefined"], &[H, S], T::BOOL, |c| {
        Ok(matches!(get(c, &c.args[1])?, Some(Jsonb::String(_))).into())
    });
    add(
        &["@>", "hs_contains"],
        &[H, H],
        T::BOOL,
        |c| Ok(contains(c.jsonb(0)?, c.jsonb(1)?).into()),
    );
    add(&["<@", "hs_contained"], &[H, H], T::BOOL, |c| {
        Ok(contains(c.jsonb(1)?, c.jsonb(0)?).into())
    });

    add(&["||", "hs_concat"], &[H, H], H, |c| {
        collect(pairs(&c.args[1])?.iter().chain(pairs(&c.args[0])?).cloned().map(Ok))
    });
    add(&["-", "delete"], &[H, S], H, |c| {
        let key = c.str(1)?;
        keep(c, |pair| pair.0 != key)
    });
    add(&["-", "delete"], &[H, LIST], H, |c| keep_listed(c, false));
    add(&["-", "delete"], &[H, H], H, |c| {
        let other = c.jsonb(1)?;
        keep(c, |(key, value)| other.get(key) != Some(value))
    });
    add(&["slice"], &[H, LIST], H, |c| keep_listed(c, true));

    add(&["hstore"], &[LIST], H, |c| from_array(&c.args[0]));
    add(&["akeys"], &[H], LIST, |c| side(c, 0).map(Value::from));
    add(&["avals"], &[H], LIST, |c| side(c, 1).map(Value::from));
    add(&["%%", "hstore_to_array"], &[H], LIST, |c| flat(c).map(Value::from));
    add(&["%#", "hstore_to_matrix"], &[H], LIST, matrix);
    add(&["hstore_to_json"], &[H], T::JSON, |c| c.jsonb(0)?.printed().map(Value::from));
    add(&["hstore_to_jsonb"], &[H], T::JSONB, |c| Ok(c.args[0].clone()));
    add(&["hstore_to_json_loose"], &[H], T::JSON, |c| T::JSON.parse(&loose_json(c)?, c.env));
    add(&["hstore_to_jsonb_loose"], &[H], T::JSONB, |c| T::JSONB.parse(&loose_json(c)?, c.env));

    for name in ["hstore", "tconvert"] {
        r.scalar(name, &[S, S], H, |c| match c.args {
            [key, value] if !key.is_null() => collect([pair(key, value)].into_iter()),
            _ => Ok(Value::Null),
        })
        .takes_nulls();
    }
    r.scalar("hstore", &[LIST, LIST], H, from_lists).takes_nulls();
    r.scalar("hstore", &[T::RECORD], H, from_record).takes_nulls();
    for name in ["#=", "populate_record"] {
        r.scalar(name, &[T::ANYELEMENT, H], T::ANYELEMENT, populate).takes_nulls();
    }
    r.set("skeys", &[H], S, |c| side(c, 0).map(List::rows));
    r.set("svals", &[H], S, |c| side(c, 1).map(List::rows));
    r.set("each", &[H], T::RECORD, each).columns(&[("key", S), ("value", S)]);
}

/// Adds the function that `SET column[key] = value` stands for. It has no name in any schema.
pub(super) fn register_syntax(r: &mut Registry) {
    r.scalar("HSTORE assignment", &[T::ANYELEMENT, S, S], T::ANYELEMENT, |c| {
        let old = if c.args[0].is_null() { &[] } else { pairs(&c.args[0])? };
        collect([pair(&c.args[1], &c.args[2])].into_iter().chain(old.iter().cloned().map(Ok)))
    })
    .takes_nulls();
}

fn get<'a>(call: &Call<'a>, key: &Value) -> Result<Option<&'a Jsonb>> {
    if key.is_null() { Ok(None) } else { Ok(call.jsonb(0)?.get(key.as_str()?)) }
}

/// The keys in the second argument, without its nulls.
fn listed<'a>(call: &Call<'a>) -> Result<impl Iterator<Item = &'a str> + use<'a>> {
    Ok(call.array(1)?.elements().iter().filter(|key| !key.is_null()).flat_map(Value::as_str))
}

fn found<'a>(call: &Call<'a>) -> Result<impl Iterator<Item = bool> + use<'a>> {
    let store = call.jsonb(0)?;
    Ok(listed(call)?.map(|key| store.get(key).is_some()))
}

fn contains(outer: &Jsonb, inner: &Jsonb) -> bool {
    inner.as_members().iter().all(|(key, value)| outer.get(key) == Some(value))
}

fn keep(call: &Call, is_kept: impl Fn(&Member) -> bool) -> Result<Value> {
    Ok(Jsonb::Object(pairs(&call.args[0])?.iter().filter(|pair| is_kept(pair)).cloned().collect())
        .into())
}

fn keep_listed(call: &Call, wanted: bool) -> Result<Value> {
    let keys: HashSet<_> = listed(call)?.collect();
    keep(call, |(key, _)| keys.contains(&**key) == wanted)
}

/// The keys, or the values.
fn side(call: &Call, position: usize) -> Result<List> {
    List::of(pairs(&call.args[0])?.iter().map(|pair| std::mem::take(&mut texts(pair)[position])))
}

fn flat(call: &Call) -> Result<List> {
    List::of(pairs(&call.args[0])?.iter().flat_map(texts))
}

fn matrix(call: &Call) -> Result<Value> {
    let elements = flat(call)?.values;
    let dimensions = [elements.len() as i32 / 2, 2].map(|length| Dimension { lower: 1, length });
    Array::new(dimensions.into(), elements).map(Value::from)
}

fn each(call: &Call) -> Result<Rows> {
    let fields: std::sync::Arc<[Field]> = [Field::new("key", S), Field::new("value", S)].into();
    let pairs = pairs(&call.args[0])?.to_vec().into_iter();
    Ok(Box::new(
        pairs.map(move |pair| Record::new(fields.clone(), texts(&pair).into()).map(Value::from)),
    ))
}

/// Writes `t`, `f` and what looks like a number without quotes.
fn loose_json(call: &Call) -> Result<String> {
    let is_number = |text: &str| {
        text.starts_with(|c: char| c == '-' || c.is_ascii_digit())
            && text.ends_with(|c: char| c.is_ascii_digit())
            && T::JSON.parse(text, call.env).is_ok()
    };
    let mut out = String::from("{");
    for (index, (key, value)) in pairs(&call.args[0])?.iter().enumerate() {
        out += if index > 0 { ", " } else { "" };
        quote(key, &mut out);
        out += ": ";
        match value {
            Jsonb::String(text) if text == "t" => out += "true",
            Jsonb::String(text) if text == "f" => out += "false",
            Jsonb::String(text) if is_number(text) => out += text,
            Jsonb::String(text) => quote(text, &mut out),
            _ => out += "null",
        }
    }
    Ok(out + "}")
}

fn from_lists(call: &Call) -> Result<Value> {
    let Value::Array(keys) = &call.args[0] else { return Ok(Value::Null) };
    let values = call.array(1).ok();
    if keys.dimensions().len().max(values.map_or(0, |values| values.dimensions().len())) > 1 {
        bail!(ARRAY_SUBSCRIPT_ERROR, "wrong number of array subscripts");
    }
    if values.is_some_and(|values| values.dimensions() != keys.dimensions()) {
        bail!(ARRAY_SUBSCRIPT_ERROR, "arrays must have same bounds");
    }
    let value = |at: usize| values.map_or(&Value::Null, |values| &values.elements()[at]);
    collect(keys.elements().iter().enumerate().map(|(at, key)| pair(key, value(at))))
}

/// The fields of the first argument, and their values. Each field of a null row is null.
fn row(call: &Call) -> Result<Vec<(Field, Value)>> {
    match (&call.args[0], call.types[0].as_composite()) {
        (Value::Record(record), _) => Ok(record
            .iter_as(call.types[0])?
            .map(|(field, value)| (field.clone(), value.clone()))
            .collect()),
        (_, Some(row)) => Ok(row.fields.iter().map(|field| (field.clone(), Value::Null)).collect()),
        _ if call.types[0] == T::RECORD => {
            bail!(FEATURE_NOT_SUPPORTED, "could not determine the row type of a null record")
        }
        _ => bail!(DATATYPE_MISMATCH, "first argument must be a rowtype"),
    }
}

fn from_record(call: &Call) -> Result<Value> {
    collect(row(call)?.into_iter().map(|(field, value)| {
        let text = (!value.is_null()).then(|| field.ty.to_text(&value, call.env)).transpose()?;
        pair(&field.name.into(), &text.into())
    }))
}

fn populate(call: &Call) -> Result<Value> {
    let row = row(call)?;
    let Value::Jsonb(store) = &call.args[1] else { return Ok(call.args[0].clone()) };
    let members = call.types[0].as_composite().map_or(&[][..], |row| &row.members);
    let mut values = Vec::new();
    for (position, (field, old)) in row.into_iter().enumerate() {
        let member = members.get(position);
        let value = match store.get(&field.name) {
            Some(Jsonb::String(text)) => {
                field.ty.parse_for(text, member.map_or(-1, |member| member.typmod), call.env)?
            }
            Some(_) => Value::Null,
            None => old,
        };
        values.push(match member {
            Some(member) => member.admit(value, call.env)?,
            None => value,
        });
    }
    match &call.args[0] {
        Value::Record(model) => model.with_values(values),
        _ => Record::composite(values),
    }
    .map(Value::from)
}
