//! The methods of a path that make one scalar from another.

use bigdecimal::RoundingMode;

use super::item::{Item, Zones, is_suppressible};
use super::moment::unrecognized;
use crate::cast::{Cast, Coercion};
use crate::env::Env;
use crate::err;
use crate::error::{Error, Result};
use crate::formatting::datetime::{Moment, check_standard, read_standard};
use crate::numeric::Numeric;
use crate::ty::Type;
use crate::value::{Jsonb, Value};

fn misapplied(method: &str, item: &Item) -> Error {
    err!(
        NON_NUMERIC_SQL_JSON_ITEM,
        "jsonpath item method .{method}() cannot be applied to this {}",
        item.type_name()
    )
}

/// A method that takes no arguments, such as `.abs()`.
pub(super) fn scalar(method: &str, item: &Item, env: &dyn Env) -> Result<Jsonb> {
    match convert(method, &item.json, env) {
        Ok(Some(result)) if item.moment.is_none() || method == "string" => Ok(result),
        Err(error) if !is_suppressible(&error) => Err(error),
        _ => Err(misapplied(method, item)),
    }
}

pub(super) fn decimal(arguments: &[Numeric], item: &Item, env: &dyn Env) -> Result<Jsonb> {
    let invalid = || misapplied("decimal", item);
    let Ok(Jsonb::Number(number)) = scalar("number", item, env) else { return Err(invalid()) };
    let arguments: Option<Vec<_>> =
        arguments.iter().map(|argument| i32::try_from(argument.to_i64()?).ok()).collect();
    let typmod = Type::NUMERIC.typmod(&arguments.ok_or_else(invalid)?)?;
    let fitted = Type::NUMERIC.apply_typmod(number.into(), typmod, true).map_err(|_| invalid())?;
    Ok(Jsonb::Number(fitted.as_numeric()?.clone()))
}

pub(super) fn datetime(pattern: Option<&str>, item: &Item, env: &dyn Env) -> Result<Item> {
    let text = string("datetime", item)?;
    as_item(match pattern {
        Some(pattern) => {
            check_standard(pattern).and_then(|()| read_standard(text, pattern, env))?
        }
        None => Moment::read_iso(text, env)?.ok_or_else(|| unrecognized("datetime", text))?,
    })
}

pub(super) fn moment(
    method: &str,
    ty: Type,
    precision: Option<&Numeric>,
    item: &Item,
    zones: Zones,
    env: &dyn Env,
) -> Result<Item> {
    let text = string(method, item)?;
    let unrecognized = || unrecognized(method, text);
    let read = Moment::read_iso(text, env)?.ok_or_else(unrecognized)?;
    let converted = read.convert(ty, zones, env)?.ok_or_else(unrecognized)?;
    as_item(precision.map_or(Ok(converted), |digits| converted.round(method, digits.to_i64()))?)
}

fn string<'a>(method: &str, item: &'a Item) -> Result<&'a str> {
    item.as_string().ok_or_else(|| {
        err!(
            INVALID_ARGUMENT_FOR_SQL_JSON_DATETIME_FUNCTION,
            "jsonpath item method .{method}() can only be applied to a string"
        )
    })
}

pub(super) fn as_item(moment: Moment) -> Result<Item> {
    Ok(Item { json: Jsonb::String(moment.text()?.into()), moment: Some(moment) })
}

/// Returns `None` if the method does not apply to this kind of value.
fn convert(method: &str, item: &Jsonb, env: &dyn Env) -> Result<Option<Jsonb>> {
    let cast = |value: Value, from, to| {
        let cast = Cast::find(from, to, Coercion::Explicit);
        cast.ok_or_else(|| Error::internal("numbers and text cast to numbers"))?.apply(value, env)
    };
    let (value, ty) = match item {
        Jsonb::Number(n) => (n.clone().into(), Type::NUMERIC),
        Jsonb::String(text) => (Value::text(text), Type::TEXT),
        Jsonb::Boolean(b) if matches!(method, "boolean" | "string") => {
            (b.to_string().into(), Type::TEXT)
        }
        _ => return Ok(None),
    };
    let through = |via| {
        Ok::<_, Error>(
            cast(cast(value.clone(), ty, via)?, via, Type::NUMERIC)?.as_numeric()?.clone(),
        )
    };
    let number = match (method, item) {
        ("string", _) => return Ok(Some(Jsonb::String(ty.to_text(&value, env)?.into()))),
        ("boolean", Jsonb::Number(n)) => {
            return Ok(Some(Jsonb::Boolean(Type::INT4.parse(&n.to_string(), env)?.as_int()? != 0)));
        }
        ("boolean", _) => return Ok(Some(Jsonb::Boolean(cast(value, ty, Type::BOOL)?.as_bool()?))),
        ("abs", Jsonb::Number(n)) => n.abs(),
        ("floor", Jsonb::Number(n)) => n.round(0, RoundingMode::Floor)?,
        ("ceiling", Jsonb::Number(n)) => n.round(0, RoundingMode::Ceiling)?,
        ("double", Jsonb::Number(n)) => through(Type::FLOAT8).map(|_| n.clone())?,
        ("double", _) => through(Type::FLOAT8)?,
        ("number", _) => through(Type::NUMERIC)?,
        ("integer", _) => through(Type::INT4)?,
        ("bigint", _) => through(Type::INT8)?,
        _ => return Ok(None),
    };
    Ok(matches!(number, Numeric::Finite(_)).then_some(Jsonb::Number(number)))
}
