//! Querying `jsonb` with a path.

mod eval;
mod item;
mod method;
mod moment;
mod object_id;
mod table;

use eval::Context;
use item::{Item, Variables, Zones, is_suppressible};

use super::convert;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::formatting::datetime::Moment;
use crate::function::{Body, Call, Registry};
use crate::json::Document;
use crate::jsonpath::Path;
use crate::ty::Type as T;
use crate::value::{JsonKind, Jsonb, List, Value};
use crate::{bail, err};

const ARGUMENTS: &[T] = &[T::JSONB, T::JSONPATH, T::JSONB, T::BOOL];

pub(super) fn register(r: &mut Registry) {
    r.scalar("@?", &ARGUMENTS[..2], T::BOOL, exists::<false>);
    r.scalar("@@", &ARGUMENTS[..2], T::BOOL, matches::<false>);
    register_functions::<false>(r);
    register_functions::<true>(r);

    let standard = [
        T::JSONB,
        T::JSONPATH,
        T::RECORD,
        T::BOOL,
        T::ANYELEMENT,
        T::BOOL,
        T::ANYELEMENT,
        T::INT4,
        T::TEXT,
    ];
    r.scalar("JSON query", &standard, T::ANYELEMENT, query).takes_nulls().stable();
    r.set(
        "JSON table",
        &[T::JSONB, T::TEXT_ARRAY, T::RECORD, T::BOOL, T::INT4_ARRAY],
        T::JSONB_ARRAY,
        table::rows,
    )
    .stable();
}

/// With `TZ`, adds the functions that may use the session's time zone.
fn register_functions<const TZ: bool>(r: &mut Registry) {
    let mut add = |name: &str, returns, body| {
        let name = format!("jsonb_path_{name}{}", if TZ { "_tz" } else { "" }).leak();
        let function = r
            .add(name, ARGUMENTS, returns, body)
            .named(&["target", "path", "vars", "silent"])
            .defaults(&["{}", "false"]);
        if TZ {
            function.stable();
        }
    };
    add("exists", T::BOOL, Body::Scalar(exists::<TZ>));
    add("match", T::BOOL, Body::Scalar(matches::<TZ>));
    add("query", T::JSONB, Body::Set(|c| Ok(List::of(select::<TZ>(c)?.map(Value::from))?.rows())));
    add(
        "query_array",
        T::JSONB,
        Body::Scalar(|c| Jsonb::Array(select::<TZ>(c)?.collect()).checked()),
    );
    add("query_first", T::JSONB, Body::Scalar(|c| Ok(select::<TZ>(c)?.next().into())));
}

/// Reads the variables of a call: a JSON object, or the record that PASSING makes.
fn variables(call: &Call) -> Result<Variables> {
    let mut moments = Vec::new();
    let values = match call.args.get(2) {
        None => Jsonb::Null,
        Some(Value::Record(record)) if record.values().is_empty() => Jsonb::Null,
        Some(passed @ Value::Record(record)) => {
            for (field, value) in record
                .iter()
                .filter(|(field, value)| field.ty.category() == 'D' && !value.is_null())
            {
                let moment = Moment { ty: field.ty, value: value.as_int()?, offset: 0 };
                moments.push((field.name.clone(), method::as_item(moment)?));
            }
            let mut text = String::new();
            convert::Writer { out: &mut text, env: call.env }.value(T::RECORD, passed)?;
            Jsonb::parse(&text)?
        }
        Some(Value::Jsonb(object)) if object.kind() == JsonKind::Object => Jsonb::clone(object),
        Some(_) => bail!(INVALID_PARAMETER_VALUE, "\"vars\" argument is not an object"),
    };
    Ok(Variables { values, moments })
}

struct Found {
    items: Vec<Item>,
    /// What stopped the search, if it was about the data.
    error: Option<Error>,
    is_strict: bool,
}

impl Found {
    fn of<const TZ: bool>(call: &Call) -> Result<Found> {
        let zones = if TZ { Zones::Allowed } else { Zones::Refused };
        let context = Context { variables: &variables(call)?, zones, env: call.env };
        Found::by(&Path::parse(call.str(1)?)?, call.jsonb(0)?, &context)
    }

    fn by(path: &Path, document: &Jsonb, context: &Context) -> Result<Found> {
        let mut items = Vec::new();
        match path.select(document, context, &mut items) {
            Err(error) if !is_suppressible(&error) => Err(error),
            result => Ok(Found { items, error: result.err(), is_strict: path.is_strict }),
        }
    }

    /// In lax mode the search ends at the first item, before any later error.
    fn exists(self) -> Result<Value> {
        match self.error {
            Some(error) if self.is_strict || self.items.is_empty() => Err(error),
            _ => Ok((!self.items.is_empty()).into()),
        }
    }
}

/// Reads the argument `silent`. The operators have no such argument, and are always silent.
fn is_silent(call: &Call) -> bool {
    call.args.get(3) != Some(&Value::Bool(false))
}

fn select<const TZ: bool>(call: &Call) -> Result<impl Iterator<Item = Jsonb>> {
    match Found::of::<TZ>(call)? {
        Found { error: Some(error), .. } if !is_silent(call) => Err(error),
        found => Ok(found.items.into_iter().map(|item| item.json)),
    }
}

fn exists<const TZ: bool>(call: &Call) -> Result<Value> {
    Found::of::<TZ>(call)?
        .exists()
        .or_else(|error| if is_silent(call) { Ok(Value::Null) } else { Err(error) })
}

fn matches<const TZ: bool>(call: &Call) -> Result<Value> {
    match Vec::from_iter(select::<TZ>(call)?)[..] {
        [Jsonb::Boolean(truth)] => Ok(truth.into()),
        [Jsonb::Null] => Ok(Value::Null),
        _ if is_silent(call) => Ok(Value::Null),
        _ => bail!(SINGLETON_SQL_JSON_ITEM_REQUIRED, "single boolean result is expected"),
    }
}

/// JSON_EXISTS, JSON_VALUE and JSON_QUERY. The arguments are the document, the path and the
/// variables; whether ON ERROR gives a result, and that result; the same two for ON EMPTY; the
/// result's typmod; and the form.
fn query(call: &Call) -> Result<Value> {
    if call.args[..2].contains(&Value::Null) {
        return Ok(Value::Null);
    }
    let found = Found::of::<true>(call)?;
    let form = call.str(8)?;
    let result = match found {
        _ if form == "exists" => {
            found.exists().and_then(|truth| converted(truth, call.types[4], call.env))
        }
        Found { error: Some(error), .. } => Err(error),
        Found { items, .. } if !items.is_empty() => single(call, items, form),
        _ if call.args[5].as_bool()? => return Ok(call.args[6].clone()),
        _ => bail!(NO_SQL_JSON_ITEM, "no SQL/JSON item found for specified path"),
    };
    match result.and_then(|value| call.types[4].apply_typmod(value, call.int(7)? as i32, false)) {
        Err(error) if is_suppressible(&error) && is_silent(call) => Ok(call.args[4].clone()),
        result => result,
    }
}

/// An EXISTS column of JSON_TABLE can have any type.
fn converted(truth: Value, ty: T, env: &dyn Env) -> Result<Value> {
    match ty {
        T::BOOL => Ok(truth),
        T::INT4 => Ok(i64::from(truth.as_bool()?).into()),
        _ => ty.parse(&truth.as_bool()?.to_string(), env),
    }
}

fn single(call: &Call, mut items: Vec<Item>, form: &str) -> Result<Value> {
    let ty = call.types[4];
    let item = &match (form, items.len()) {
        ("wrapped", _) | ("wrapped if many", 2..) => {
            Jsonb::Array(items.into_iter().map(|item| item.json).collect())
        }
        ("value", 1)
            if let Some(moment) = items[0].moment
                && !matches!(ty, T::JSON | T::JSONB) =>
        {
            return ty.parse(&moment.ty.to_text(&moment.value.into(), call.env)?, call.env);
        }
        (_, 1) => items.remove(0).json,
        _ => bail!(MORE_THAN_ONE_SQL_JSON_ITEM, "JSON path expression must return single item"),
    };
    match (form, item) {
        ("value", Jsonb::Null) => Ok(Value::Null),
        ("value", Jsonb::Array(_) | Jsonb::Object(_)) => Err(err!(
            SQL_JSON_SCALAR_REQUIRED,
            "JSON path expression in JSON_VALUE must return single scalar item"
        )),
        ("unquoted", Jsonb::String(text)) => ty.parse(text, call.env),
        _ if matches!(ty, T::JSON | T::JSONB) => ty.parse(&item.printed()?, call.env),
        ("value", Jsonb::Boolean(truth)) => ty.parse(if *truth { "t" } else { "f" }, call.env),
        ("value", _) => ty.parse(item.to_text()?.as_str()?, call.env),
        _ if ty.category() == 'S' || item.kind() == JsonKind::String => {
            ty.parse(&item.printed()?, call.env)
        }
        _ => convert::column(item, ty, call.env),
    }
}
