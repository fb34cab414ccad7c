//! Taking JSON apart, and searching it.

use std::sync::Arc;

use super::{convert, name};
use crate::bail;
use crate::error::{Result, SqlState};
use crate::function::{Call, Registry, Rows};
use crate::json::{Document, Item, JsonText, path_index};
use crate::ty::Type as T;
use crate::value::{Field, JsonKind, Jsonb, List, Record, Value};

/// Makes a body from a function that is generic over [`Document`], for the first argument's type.
macro_rules! either {
    ($body:ident $(, $argument:expr)*) => {
        |call: &Call| match call.types[0] {
            T::JSONB => $body(<&Jsonb>::of(&call.args[0])?, call $(, $argument)*),
            _ => $body(JsonText::of(&call.args[0])?, call $(, $argument)*),
        }
    };
}

/// What a part of a document is returned as.
#[derive(Clone, Copy)]
enum Form {
    Json,
    Text,
}

pub(super) fn register(r: &mut Registry) {
    for ty in [T::JSON, T::JSONB] {
        for step in [T::TEXT, T::INT4] {
            r.scalar("->", &[ty, step], ty, either!(child, Form::Json));
            r.scalar("->>", &[ty, step], T::TEXT, either!(child, Form::Text));
        }
        r.scalar("#>", &[ty, T::TEXT_ARRAY], ty, either!(descendant, Form::Json));
        r.scalar("#>>", &[ty, T::TEXT_ARRAY], T::TEXT, either!(descendant, Form::Text));
        r.scalar(name(ty, "extract_path"), &[ty, T::TEXT], ty, either!(descendant, Form::Json))
            .variadic();
        let body = either!(descendant, Form::Text);
        r.scalar(name(ty, "extract_path_text"), &[ty, T::TEXT], T::TEXT, body).variadic();

        r.scalar(name(ty, "typeof"), &[ty], T::TEXT, either!(kind));
        r.scalar(name(ty, "array_length"), &[ty], T::INT4, either!(length));
        r.set(name(ty, "object_keys"), &[ty], T::TEXT, either!(keys));
        r.set(name(ty, "array_elements"), &[ty], ty, either!(elements, Form::Json))
            .columns(&[("value", ty)]);
        r.set(name(ty, "array_elements_text"), &[ty], T::TEXT, either!(elements, Form::Text))
            .columns(&[("value", T::TEXT)]);
        r.set(name(ty, "each"), &[ty], T::RECORD, either!(members, Form::Json))
            .columns(&[("key", T::TEXT), ("value", ty)]);
        r.set(name(ty, "each_text"), &[ty], T::RECORD, either!(members, Form::Text))
            .columns(&[("key", T::TEXT), ("value", T::TEXT)]);
        r.scalar(name(ty, "to_record"), &[ty], T::RECORD, either!(record)).stable();
        r.set(name(ty, "to_recordset"), &[ty], T::RECORD, either!(records)).stable();
    }
    r.scalar("IS JSON", &[T::TEXT, T::TEXT, T::BOOL], T::BOOL, is_json);

    const TWO: &[T] = &[T::JSONB; 2];
    for name in ["@>", "jsonb_contains"] {
        r.scalar(name, TWO, T::BOOL, |c| contains(c, c.jsonb(0)?, c.jsonb(1)?));
    }
    for name in ["<@", "jsonb_contained"] {
        r.scalar(name, TWO, T::BOOL, |c| contains(c, c.jsonb(1)?, c.jsonb(0)?));
    }
    for [one, any, all] in
        [["?", "?|", "?&"], ["jsonb_exists", "jsonb_exists_any", "jsonb_exists_all"]]
    {
        r.scalar(one, &[T::JSONB, T::TEXT], T::BOOL, |c| Ok(has(c.jsonb(0)?, c.str(1)?).into()));
        r.scalar(any, &[T::JSONB, T::TEXT_ARRAY], T::BOOL, |c| {
            Ok(found(c)?.any(|is_found| is_found).into())
        });
        r.scalar(all, &[T::JSONB, T::TEXT_ARRAY], T::BOOL, |c| {
            Ok(found(c)?.all(|is_found| is_found).into())
        });
    }
}

impl Form {
    fn of<'a>(self, part: impl Document<'a>) -> Result<Value> {
        match self {
            Form::Json => Ok(part.to_value()),
            Form::Text => part.to_text(),
        }
    }
}

fn child<'a>(document: impl Document<'a>, call: &Call, form: Form) -> Result<Value> {
    let child = match call.args[1] {
        // PostgreSQL stores a lone `jsonb` scalar as an array of one, and it shows here.
        Value::Int(0 | -1) if call.types[0] == T::JSONB && document.kind().is_scalar() => {
            Some(document)
        }
        Value::Int(index) => document.element(index)?,
        _ => document.member(call.str(1)?)?,
    };
    child.map_or(Ok(Value::Null), |child| form.of(child))
}

/// Follows a path, which is either one array or all the other arguments.
fn descendant<'a>(mut document: impl Document<'a>, call: &Call, form: Form) -> Result<Value> {
    let path = match &call.args[1..] {
        [Value::Array(path)] => path.elements(),
        steps => steps,
    };
    for step in path {
        let child = match (step, document.kind()) {
            (Value::Null, _) => None,
            (_, JsonKind::Array) => match path_index(step.as_str()?) {
                Some(index) => document.element(index)?,
                None => None,
            },
            _ => document.member(step.as_str()?)?,
        };
        let Some(child) = child else { return Ok(Value::Null) };
        document = child;
    }
    form.of(document)
}

fn kind<'a>(document: impl Document<'a>, _: &Call) -> Result<Value> {
    Ok(document.kind().name().into())
}

fn length<'a>(document: impl Document<'a>, _: &Call) -> Result<Value> {
    match document.kind() {
        JsonKind::Array => Ok((document.count()? as i64).into()),
        JsonKind::Object => {
            bail!(INVALID_PARAMETER_VALUE, "cannot get array length of a non-array")
        }
        _ => bail!(INVALID_PARAMETER_VALUE, "cannot get array length of a scalar"),
    }
}

/// Checks that the function `json_SUFFIX` or `jsonb_SUFFIX` has been given the right kind.
fn require(wanted: JsonKind, given: JsonKind, call: &Call, suffix: &str) -> Result<()> {
    let ty = call.types[0];
    let given = match given {
        _ if given == wanted => return Ok(()),
        JsonKind::Array => "an array",
        JsonKind::Object => "a non-array",
        _ => "a scalar",
    };
    let message = match (ty, suffix.trim_end_matches("_text"), given) {
        (T::JSONB, "array_elements", "a scalar") => "cannot extract elements from a scalar".into(),
        (T::JSONB, "array_elements", _) => "cannot extract elements from an object".into(),
        (T::JSONB, "each", _) => format!("cannot call jsonb_{suffix} on a non-object"),
        (_, "each", "a scalar") => "cannot deconstruct a scalar".into(),
        (_, "each", _) => "cannot deconstruct an array as an object".into(),
        _ => format!("cannot call {ty}_{suffix} on {given}"),
    };
    bail!(INVALID_PARAMETER_VALUE, "{message}")
}

/// Makes a row of each item's key and value, when it is asked for.
fn stream<'a>(
    document: impl Document<'a>,
    form: Option<Form>,
    row: impl Fn(Value, Value) -> Result<Value> + Send + 'static,
) -> Rows {
    fn next<'a>(
        document: impl Document<'a>,
        place: &mut usize,
        form: Option<Form>,
    ) -> Result<Option<[Value; 2]>> {
        let Some(Item { key, value }) = document.next_item(place)? else { return Ok(None) };
        Ok(Some([Value::Text(key), form.map_or(Ok(Value::Null), |form| form.of(value))?]))
    }
    let document = document.to_value();
    let mut place = 0;
    Box::new(std::iter::from_fn(move || {
        let item = match &document {
            Value::Jsonb(tree) => next(&**tree, &mut place, form),
            text => JsonText::of(text).and_then(|text| next(text, &mut place, form)),
        };
        Some(item.transpose()?.and_then(|[key, value]| row(key, value)))
    }))
}

fn keys<'a>(document: impl Document<'a>, call: &Call) -> Result<Rows> {
    require(JsonKind::Object, document.kind(), call, "object_keys")?;
    Ok(stream(document, None, |key, _| Ok(key)))
}

fn elements<'a>(document: impl Document<'a>, call: &Call, form: Form) -> Result<Rows> {
    let suffix = ["array_elements", "array_elements_text"][form as usize];
    require(JsonKind::Array, document.kind(), call, suffix)?;
    Ok(stream(document, Some(form), |_, value| Ok(value)))
}

fn members<'a>(document: impl Document<'a>, call: &Call, form: Form) -> Result<Rows> {
    let (suffix, ty) = [("each", call.types[0]), ("each_text", T::TEXT)][form as usize];
    require(JsonKind::Object, document.kind(), call, suffix)?;
    let fields: Arc<[_]> = [Field::new("key", T::TEXT), Field::new("value", ty)].into();
    Ok(stream(document, Some(form), move |key, value| {
        Ok(Record::new(fields.clone(), vec![key, value])?.into())
    }))
}

/// The binder adds an argument for the column definitions: a record whose values are typmods.
fn record<'a>(document: impl Document<'a>, call: &Call) -> Result<Value> {
    let Some(Value::Record(columns)) = call.args.get(1) else {
        bail!(
            FEATURE_NOT_SUPPORTED,
            "could not determine row type for result of {}_to_record",
            call.types[0]
        );
    };
    require(JsonKind::Object, document.kind(), call, "to_record")?;
    let mut parts = vec![None; columns.iter().count()];
    for member in document.items() {
        let Item { key, value } = member?;
        let named = columns.iter().zip(&mut parts).filter(|((field, _), _)| field.name == key);
        named.for_each(|(_, part)| *part = Some(value));
    }
    let column = |((field, typmod), part): ((&Field, &Value), Option<_>)| {
        let Some(part) = part else { return Ok(Value::Null) };
        let value = convert::column(part, field.ty, call.env)?;
        field.ty.apply_typmod(value, typmod.as_int()? as i32, false)
    };
    Ok(columns.with_values(columns.iter().zip(parts).map(column).collect::<Result<_>>()?)?.into())
}

fn records<'a>(document: impl Document<'a>, call: &Call) -> Result<Rows> {
    require(JsonKind::Array, document.kind(), call, "to_recordset")?;
    let mut records = List::default();
    for item in document.items() {
        call.env.check()?;
        let element = item?.value;
        if element.kind() != JsonKind::Object {
            bail!(
                INVALID_PARAMETER_VALUE,
                "argument of {}_to_recordset must be an array of objects",
                call.types[0]
            );
        }
        records.push(record(element, call)?)?;
    }
    Ok(records.rows())
}

/// The arguments are the text, the word after IS JSON, and whether keys must be unique.
fn is_json(call: &Call) -> Result<Value> {
    let document = match JsonText::check(call.str(0)?) {
        Err(error) if error.code == SqlState::INVALID_TEXT_REPRESENTATION => {
            return Ok(false.into());
        }
        checked => checked?,
    };
    let fits = match call.str(1)? {
        "value" => true,
        "scalar" => document.kind().is_scalar(),
        name => document.kind().name() == name,
    };
    Ok((fits && (!call.args[2].as_bool()? || document.has_unique_keys()?)).into())
}

/// At the top level only, an array also contains a bare scalar.
fn contains(call: &Call, whole: &Jsonb, part: &Jsonb) -> Result<Value> {
    let is_element = part.kind().is_scalar() && whole.as_elements().contains(part);
    Ok((is_element || whole.contains(part, call.env)?).into())
}

/// Whether a string is a key, an element, or the whole of a document.
fn has(document: &Jsonb, key: &str) -> bool {
    let is_key = |part: &Jsonb| matches!(part, Jsonb::String(text) if text == key);
    document.get(key).is_some() || is_key(document) || document.as_elements().iter().any(is_key)
}

fn found<'a>(call: &Call<'a>) -> Result<impl Iterator<Item = bool> + use<'a>> {
    let document = call.jsonb(0)?;
    let keys = call.array(1)?.elements();
    Ok(keys
        .iter()
        .filter(|key| !key.is_null())
        .flat_map(Value::as_str)
        .map(|key| has(document, key)))
}
