//! Querying `jsonb` with a path.

mod eval;

use eval::is_suppressible;

use super::convert;
use crate::error::{Error, Result};
use crate::function::{Call, Registry};
use crate::json::Document;
use crate::jsonpath::Path;
use crate::ty::Type as T;
use crate::value::{JsonKind, Jsonb, List, Value};
use crate::{bail, err};

pub(super) fn register(r: &mut Registry) {
    const ARGUMENTS: &[T] = &[T::JSONB, T::JSONPATH, T::JSONB, T::BOOL];
    const NAMES: &[&str] = &["target", "path", "vars", "silent"];
    const DEFAULTS: &[&str] = &["{}", "false"];
    r.scalar("@?", &ARGUMENTS[..2], T::BOOL, exists);
    r.scalar("@@", &ARGUMENTS[..2], T::BOOL, matches);
    r.set("jsonb_path_query", ARGUMENTS, T::JSONB, |c| {
        Ok(List::of(select(c)?.items.into_iter().map(Value::from))?.rows())
    })
    .named(NAMES)
    .defaults(DEFAULTS);
    let mut add = |name, returns, body| {
        _ = r.scalar(name, ARGUMENTS, returns, body).named(NAMES).defaults(DEFAULTS)
    };
    add("jsonb_path_exists", T::BOOL, exists);
    add("jsonb_path_match", T::BOOL, matches);
    add("jsonb_path_query_array", T::JSONB, |c| Jsonb::Array(select(c)?.items.into()).checked());
    add("jsonb_path_query_first", T::JSONB, |c| Ok(select(c)?.items.into_iter().next().into()));

    let standard = [ARGUMENTS, &[T::ANYELEMENT, T::BOOL, T::ANYELEMENT, T::INT4, T::TEXT]].concat();
    r.scalar("JSON query", &standard, T::ANYELEMENT, query).takes_nulls().stable();
}

struct Found {
    items: Vec<Jsonb>,
    /// What stopped the search, if it was about the data.
    error: Option<Error>,
    is_strict: bool,
}

impl Found {
    fn of(call: &Call) -> Result<Found> {
        let variables = call.optional(2, Value::as_jsonb)?;
        if variables.is_some_and(|variables| variables.kind() != JsonKind::Object) {
            bail!(INVALID_PARAMETER_VALUE, "\"vars\" argument is not an object");
        }
        let path = Path::parse(call.str(1)?)?;
        let mut items = Vec::new();
        match path.select(call.jsonb(0)?, variables.unwrap_or(&Jsonb::Null), call.env, &mut items) {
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

fn select(call: &Call) -> Result<Found> {
    match Found::of(call)? {
        Found { error: Some(error), .. } if !is_silent(call) => Err(error),
        found => Ok(found),
    }
}

fn exists(call: &Call) -> Result<Value> {
    Found::of(call)?
        .exists()
        .or_else(|error| if is_silent(call) { Ok(Value::Null) } else { Err(error) })
}

fn matches(call: &Call) -> Result<Value> {
    match select(call)?.items[..] {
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
    let found = Found::of(call)?;
    let form = call.str(8)?;
    let result = match found {
        _ if form == "exists" => found.exists(),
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

fn single(call: &Call, mut items: Vec<Jsonb>, form: &str) -> Result<Value> {
    let ty = call.types[4];
    let item = &match (form, items.len()) {
        ("wrapped", _) | ("wrapped if many", 2..) => Jsonb::Array(items.into()),
        (_, 1) => items.remove(0),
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
