//! Making JSON from SQL values. A `jsonb` is parsed from the text that a `json` would have.

use super::convert::Writer;
use super::name;
use crate::error::{Error, Result};
use crate::function::{Accumulator, Call, Registry};
use crate::json::JsonText;
use crate::ty::Type as T;
use crate::value::{Dimension, Jsonb, Value};
use crate::{bail, err};

pub(super) fn register(r: &mut Registry) {
    register_for::<false>(r);
    register_for::<true>(r);
    for arguments in [&[T::BOOL][..], &[T::BOOL, T::ANY]] {
        let row = r.scalar("JSON array", arguments, T::JSON, standard_array);
        row.takes_nulls().stable().signature.variadic = arguments.len() > 1;
    }
    for arguments in [&[T::BOOL; 2][..], &[T::BOOL, T::BOOL, T::ANY]] {
        let row = r.scalar("JSON object", arguments, T::JSON, standard_object);
        row.takes_nulls().stable().signature.variadic = arguments.len() > 2;
    }
    for (name, ty) in [("row_to_json", T::RECORD), ("array_to_json", T::ANYARRAY)] {
        r.scalar(name, &[ty], T::JSON, convert::<false>).stable();
        r.scalar(name, &[ty, T::BOOL], T::JSON, convert::<false>).stable();
    }
}

/// `B` picks `jsonb` over `json`.
fn register_for<const B: bool>(r: &mut Registry) {
    let (ty, to) = if B { (T::JSONB, "to_jsonb") } else { (T::JSON, "to_json") };
    r.scalar(to, &[T::ANYELEMENT], ty, convert::<B>).stable();
    r.scalar(name(ty, "build_array"), &[], ty, array::<B>).stable();
    r.scalar(name(ty, "build_array"), &[T::ANY], ty, array::<B>).variadic().takes_nulls().stable();
    r.scalar(name(ty, "build_object"), &[], ty, object::<B>).stable();
    r.scalar(name(ty, "build_object"), &[T::ANY], ty, object::<B>)
        .variadic()
        .takes_nulls()
        .stable();
    r.scalar(name(ty, "object"), &[T::TEXT_ARRAY], ty, from_pairs::<B>);
    r.scalar(name(ty, "object"), &[T::TEXT_ARRAY; 2], ty, from_lists::<B>);

    let mut aggregate = |suffix, arguments: &[T], start| {
        r.aggregate(name(ty, suffix), arguments, ty, start).takes_nulls().stable();
    };
    aggregate("agg", &[T::ANYELEMENT], || JsonAggregate::<B>::start(Nulls::Kept, Keys::Any));
    aggregate("agg_strict", &[T::ANYELEMENT], || {
        JsonAggregate::<B>::start(Nulls::Dropped, Keys::Any)
    });
    let pair = &[T::ANY; 2];
    aggregate("object_agg", pair, || JsonAggregate::<B>::start(Nulls::Kept, Keys::Any));
    aggregate("object_agg_strict", pair, || JsonAggregate::<B>::start(Nulls::Dropped, Keys::Any));
    aggregate("object_agg_unique", pair, || JsonAggregate::<B>::start(Nulls::Kept, Keys::Unique));
    aggregate("object_agg_unique_strict", pair, || {
        JsonAggregate::<B>::start(Nulls::Dropped, Keys::Unique)
    });
}

/// Returns a value as `to_json` writes it.
pub fn json_text(ty: T, value: &Value, env: &dyn crate::env::Env) -> Result<String> {
    let mut out = String::new();
    Writer { out: &mut out, env }.value(ty, value)?;
    Ok(out)
}

fn finish<const B: bool>(text: String) -> Result<Value> {
    if B { Ok(Jsonb::parse(&text)?.into()) } else { Ok(text.into()) }
}

fn convert<const B: bool>(call: &Call) -> Result<Value> {
    let separator = if call.optional(1, Value::as_bool)? == Some(true) { ",\n " } else { "," };
    let mut out = String::new();
    Writer { out: &mut out, env: call.env }.separated(call.types[0], &call.args[0], separator)?;
    finish::<B>(out)
}

fn array<const B: bool>(call: &Call) -> Result<Value> {
    let mut out = String::from("[");
    for (index, (&ty, value)) in call.types.iter().zip(call.args).enumerate() {
        out.push_str(if index > 0 { ", " } else { "" });
        Writer { out: &mut out, env: call.env }.value(ty, value)?;
    }
    finish::<B>(out + "]")
}

fn null_key() -> Error {
    err!(NULL_VALUE_NOT_ALLOWED, "null value not allowed for object key")
}

/// Writes the argument at `position` as a key, and the next as its value.
fn member(call: &Call, position: usize, out: &mut String) -> Result<()> {
    if call.args[position].is_null() {
        return Err(null_key());
    }
    let mut writer = Writer { out, env: call.env };
    writer.key(call.types[position], &call.args[position])?;
    writer.out.push_str(" : ");
    writer.value(call.types[position + 1], &call.args[position + 1])
}

fn members<const B: bool>(call: &Call) -> Result<Value> {
    let mut out = String::from("{");
    for position in (0..call.args.len()).step_by(2) {
        out.push_str(if position > 0 { ", " } else { "" });
        member(call, position, &mut out)?;
    }
    finish::<B>(out + "}")
}

fn object<const B: bool>(call: &Call) -> Result<Value> {
    if call.args.len() % 2 == 1 {
        bail!(INVALID_PARAMETER_VALUE, "argument list must have even number of elements");
    }
    if B && let Some(pair) = call.args.iter().step_by(2).position(Value::is_null) {
        bail!(INVALID_PARAMETER_VALUE, "argument {}: key must not be null", 2 * pair + 1);
    }
    members::<B>(call)
}

/// The arguments after the `skipped` flags, in items of `width`. The first flag is ABSENT ON NULL.
fn present(call: &Call, skipped: usize, width: usize) -> (Vec<Value>, Vec<T>) {
    let items = call.args[skipped..].chunks(width).zip(call.types[skipped..].chunks(width));
    let drops_nulls = call.args[0] == Value::Bool(true);
    let kept = items.filter(|(item, _)| !(drops_nulls && item[width - 1].is_null()));
    kept.flat_map(|(item, types)| item.iter().cloned().zip(types.iter().copied())).unzip()
}

fn standard_array(call: &Call) -> Result<Value> {
    let (args, types) = &present(call, 1, 1);
    array::<false>(&Call { args, types, ..*call })
}

/// The second flag is WITH UNIQUE KEYS.
fn standard_object(call: &Call) -> Result<Value> {
    let all = members::<false>(&Call { args: &call.args[2..], types: &call.types[2..], ..*call })?;
    if call.args[1].as_bool()? {
        JsonText::check(all.as_str()?)?.require_unique_members()?;
    }
    let (args, types) = &present(call, 2, 2);
    members::<false>(&Call { args, types, ..*call })
}

fn wrong_subscripts() -> Error {
    err!(ARRAY_SUBSCRIPT_ERROR, "wrong number of array subscripts")
}

fn from_texts<const B: bool>(args: &[Value], call: &Call) -> Result<Value> {
    members::<B>(&Call { args, types: &vec![T::TEXT; args.len()], ..*call })
}

fn from_pairs<const B: bool>(call: &Call) -> Result<Value> {
    let pairs = call.array(0)?;
    match pairs.dimensions() {
        [only] if only.length % 2 == 1 => {
            bail!(ARRAY_SUBSCRIPT_ERROR, "array must have even number of elements")
        }
        [] | [_] | [_, Dimension { length: 2, .. }] => from_texts::<B>(pairs.elements(), call),
        [_, _] => bail!(ARRAY_SUBSCRIPT_ERROR, "array must have two columns"),
        _ => Err(wrong_subscripts()),
    }
}

fn from_lists<const B: bool>(call: &Call) -> Result<Value> {
    let (keys, values) = (call.array(0)?, call.array(1)?);
    if keys.dimensions().len() > 1 || keys.dimensions().len() != values.dimensions().len() {
        return Err(wrong_subscripts());
    }
    if keys.elements().len() != values.elements().len() {
        bail!(ARRAY_SUBSCRIPT_ERROR, "mismatched array dimensions");
    }
    let pairs = keys.elements().iter().zip(values.elements());
    from_texts::<B>(&pairs.flat_map(|(key, value)| [key, value]).cloned().collect::<Vec<_>>(), call)
}

#[derive(PartialEq)]
enum Nulls {
    Kept,
    Dropped,
}

#[derive(PartialEq)]
enum Keys {
    Any,
    Unique,
}

/// The elements or the members that an aggregate has been given.
struct JsonAggregate<const B: bool> {
    nulls: Nulls,
    keys: Keys,
    /// Whether the rows are members of an object. `None` before the first row.
    is_object: Option<bool>,
    text: String,
}

impl<const B: bool> JsonAggregate<B> {
    fn start(nulls: Nulls, keys: Keys) -> Box<dyn Accumulator> {
        Box::new(Self { nulls, keys, is_object: None, text: String::new() })
    }
}

impl<const B: bool> Accumulator for JsonAggregate<B> {
    fn add(&mut self, call: &Call) -> Result<()> {
        let is_object = *self.is_object.insert(call.args.len() == 2);
        let ty = call.types[0];
        let value = &call.args[usize::from(is_object)];
        match (is_object && call.args[0].is_null(), B) {
            (true, true) => bail!(INVALID_PARAMETER_VALUE, "field name must not be null"),
            (true, false) => return Err(null_key()),
            _ if value.is_null() && self.nulls == Nulls::Dropped => return Ok(()),
            _ => {}
        }
        if !self.text.is_empty() {
            let has_line = !is_object
                && matches!(value, Value::Array(_) | Value::Record(_))
                && !call.types[0].is_multirange();
            self.text.push_str(if has_line { ", \n " } else { ", " });
        }
        if is_object {
            return member(call, 0, &mut self.text);
        }
        Writer { out: &mut self.text, env: call.env }.value(ty, value)
    }

    fn finish(&mut self) -> Result<Value> {
        let text = match self.is_object {
            None => return Ok(Value::Null),
            Some(false) => format!("[{}]", self.text),
            Some(true) => format!("{{ {} }}", self.text),
        };
        if self.keys == Keys::Unique {
            JsonText::check(&text)?.require_unique_members()?;
        }
        finish::<B>(text)
    }

    fn heap_bytes(&self) -> usize {
        self.text.capacity()
    }
}
