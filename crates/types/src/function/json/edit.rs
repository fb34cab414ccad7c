//! Making one `jsonb` from another.

use std::slice;

use crate::error::Result;
use crate::function::{Call, Registry};
use crate::json::{Document, JsonText, path_index, position};
use crate::size::check_size;
use crate::ty::Type as T;
use crate::value::jsonb::DEPTH_MAX;
use crate::value::{JsonKind, Jsonb, Value};
use crate::{bail, err};

pub(super) fn register(r: &mut Registry) {
    const B: T = T::JSONB;
    const PATH: T = T::TEXT_ARRAY;
    for name in ["||", "jsonb_concat"] {
        r.scalar(name, &[B, B], B, concatenate);
    }
    for name in ["-", "jsonb_delete"] {
        r.scalar(name, &[B, T::TEXT], B, |c| delete_keys(c.jsonb(0)?, &c.args[1..]));
        r.scalar(name, &[B, PATH], B, |c| delete_keys(c.jsonb(0)?, list(c, 1)?));
        r.scalar(name, &[B, T::INT4], B, delete_element);
    }
    for name in ["#-", "jsonb_delete_path"] {
        r.scalar(name, &[B, PATH], B, |c| edit(c, Edit::Delete));
    }
    r.scalar("jsonb_set", &[B, PATH, B, T::BOOL], B, |c| set(c, c.jsonb(2)?))
        .named(&["jsonb_in", "path", "replacement", "create_if_missing"])
        .defaults(&["true"]);
    r.scalar("jsonb_set_lax", &[B, PATH, B, T::BOOL, T::TEXT], B, set_lax)
        .takes_nulls()
        .named(&["jsonb_in", "path", "replacement", "create_if_missing", "null_value_treatment"])
        .defaults(&["true", "use_json_null"]);
    r.scalar("jsonb_insert", &[B, PATH, B, T::BOOL], B, |c| {
        edit(c, Edit::Insert { new: c.jsonb(2)?, after: c.args[3].as_bool()? })
    })
    .named(&["jsonb_in", "path", "replacement", "insert_after"])
    .defaults(&["false"]);
    r.scalar("JSON assignment", &[B, B, T::BOOL, T::TEXT], B, assign).variadic().takes_nulls();

    r.scalar("jsonb_strip_nulls", &[B, T::BOOL], B, |c| {
        Ok(strip_nulls(c.jsonb(0)?, c.args[1].as_bool()?).into())
    })
    .named(&["target", "strip_in_arrays"])
    .defaults(&["false"]);
    r.scalar("json_strip_nulls", &[T::JSON, T::BOOL], T::JSON, |c| {
        Ok(JsonText::of(&c.args[0])?.strip_nulls(c.args[1].as_bool()?)?.into())
    })
    .named(&["target", "strip_in_arrays"])
    .defaults(&["false"]);
    r.scalar("jsonb_pretty", &[B], T::TEXT, |c| {
        let mut out = String::new();
        c.jsonb(0)?.print(Some(0), &mut out).map(|()| out.into())
    });
}

fn list<'a>(call: &Call<'a>, position: usize) -> Result<&'a [Value]> {
    let array = call.array(position)?;
    if array.dimensions().len() > 1 {
        bail!(ARRAY_SUBSCRIPT_ERROR, "wrong number of array subscripts");
    }
    Ok(array.elements())
}

fn concatenate(call: &Call) -> Result<Value> {
    fn as_array(side: &Jsonb) -> &[Jsonb] {
        if let Jsonb::Array(elements) = side { elements } else { slice::from_ref(side) }
    }
    match (call.jsonb(0)?, call.jsonb(1)?) {
        (Jsonb::Object(a), Jsonb::Object(b)) => Jsonb::object([&**a, b].concat()),
        (a, b) => Jsonb::Array([as_array(a), as_array(b)].concat().into()),
    }
    .checked()
}

fn delete_keys(document: &Jsonb, keys: &[Value]) -> Result<Value> {
    let mut keys: Vec<_> =
        keys.iter().filter(|key| !key.is_null()).flat_map(Value::as_str).collect();
    keys.sort_unstable();
    let is_kept = |key: &str| keys.binary_search(&key).is_err();
    Ok(Value::from(match document {
        Jsonb::Object(members) => {
            Jsonb::Object(members.iter().filter(|member| is_kept(&member.0)).cloned().collect())
        }
        Jsonb::Array(elements) => {
            let is_kept =
                |element: &&Jsonb| !matches!(element, Jsonb::String(text) if !is_kept(text));
            Jsonb::Array(elements.iter().filter(is_kept).cloned().collect())
        }
        _ => bail!(INVALID_PARAMETER_VALUE, "cannot delete from scalar"),
    }))
}

fn delete_element(call: &Call) -> Result<Value> {
    let mut elements = match call.jsonb(0)? {
        Jsonb::Array(elements) => elements.to_vec(),
        Jsonb::Object(_) => {
            bail!(INVALID_PARAMETER_VALUE, "cannot delete from object using integer index")
        }
        _ => bail!(INVALID_PARAMETER_VALUE, "cannot delete from scalar"),
    };
    if let Some(position) = position(call.int(1)?, elements.len()) {
        elements.remove(position);
    }
    Ok(Jsonb::Array(elements.into()).into())
}

fn strip_nulls(document: &Jsonb, in_arrays: bool) -> Jsonb {
    let strip = |part| strip_nulls(part, in_arrays);
    match document {
        Jsonb::Array(elements) => {
            let kept = elements.iter().filter(|element| !in_arrays || **element != Jsonb::Null);
            Jsonb::Array(kept.map(strip).collect())
        }
        Jsonb::Object(members) => {
            let kept = members.iter().filter(|member| member.1 != Jsonb::Null);
            Jsonb::Object(kept.map(|(key, value)| (key.clone(), strip(value))).collect())
        }
        scalar => scalar.clone(),
    }
}

/// What to do at the end of a path.
#[derive(Clone, Copy)]
enum Edit<'a> {
    Delete,
    Replace(&'a Jsonb),
    /// Replaces, or adds if only the last step is missing.
    Set(&'a Jsonb),
    Insert {
        new: &'a Jsonb,
        after: bool,
    },
    /// An assignment through subscripts, which makes whatever is missing and pads arrays with
    /// nulls.
    Assign(&'a Jsonb),
}

fn set(call: &Call, new: &Jsonb) -> Result<Value> {
    edit(call, if call.args[3].as_bool()? { Edit::Set(new) } else { Edit::Replace(new) })
}

fn set_lax(call: &Call) -> Result<Value> {
    match (call.args, call.args[4].as_str().ok()) {
        ([Value::Null, ..] | [_, Value::Null, ..] | [_, _, _, Value::Null, _], _) => {
            Ok(Value::Null)
        }
        ([_, _, Value::Jsonb(new), ..], Some(_)) => set(call, new),
        (_, Some("use_json_null")) => set(call, &Jsonb::Null),
        (_, Some("delete_key")) => edit(call, Edit::Delete),
        (_, Some("return_target")) => Ok(call.args[0].clone()),
        (_, Some("raise_exception")) => {
            bail!(NULL_VALUE_NOT_ALLOWED, "JSON value must not be null")
        }
        _ => bail!(
            INVALID_PARAMETER_VALUE,
            r#"null_value_treatment must be "delete_key", "return_target", "use_json_null", or "raise_exception""#
        ),
    }
}

fn edit(call: &Call, edit: Edit) -> Result<Value> {
    let document = call.jsonb(0)?;
    let path = list(call, 1)?;
    if document.kind().is_scalar() {
        let verb = if matches!(edit, Edit::Delete) { "delete" } else { "set" };
        bail!(INVALID_PARAMETER_VALUE, "cannot {verb} path in scalar");
    }
    let is_empty = document.as_elements().is_empty() && document.as_members().is_empty();
    if path.is_empty() || (is_empty && matches!(edit, Edit::Delete | Edit::Replace(_))) {
        return Ok(call.args[0].clone());
    }
    edit.apply(document, path, 0)?.checked()
}

/// The arguments are the document, the new part, whether the first subscript is an integer, and
/// the subscripts.
fn assign(call: &Call) -> Result<Value> {
    let path = &call.args[3..];
    if path.contains(&Value::Null) {
        bail!(NULL_VALUE_NOT_ALLOWED, "jsonb subscript in assignment must not be null");
    }
    if path.len() > DEPTH_MAX {
        bail!(STATEMENT_TOO_COMPLEX, "too many jsonb subscripts");
    }
    let new = if call.args[1].is_null() { &Jsonb::Null } else { call.jsonb(1)? };
    let document = match call.args[0] {
        Value::Null => &empty(call.args[2].as_bool()?),
        _ => call.jsonb(0)?,
    };
    Edit::Assign(new).apply(document, path, 0)?.checked()
}

fn empty(is_array: bool) -> Jsonb {
    if is_array { Jsonb::Array([].into()) } else { Jsonb::Object([].into()) }
}

impl Edit<'_> {
    /// Edits the part of a document that the first `level` steps have led to.
    fn apply(self, part: &Jsonb, path: &[Value], level: usize) -> Result<Jsonb> {
        let number = level + 1;
        if path[level].is_null() {
            bail!(NULL_VALUE_NOT_ALLOWED, "path element at position {number} is null");
        }
        match (part.kind(), self) {
            (JsonKind::Object, _) => self.in_object(part, path, level),
            (JsonKind::Array, _) => self.in_array(part.as_elements().to_vec(), path, level),
            (_, Edit::Assign(_)) => {
                Err(err!(INVALID_PARAMETER_VALUE, "cannot replace existing key").with_detail(
                    "The path assumes key is a composite object, but it is a scalar value.",
                ))
            }
            _ => Ok(part.clone()),
        }
    }

    /// What takes the place of the item that step `level` finds, or fails to find.
    fn item(self, old: Option<&Jsonb>, path: &[Value], level: usize) -> Result<Option<Jsonb>> {
        Ok(match (self, old, path.get(level + 1)) {
            (_, Some(old), Some(_)) => Some(self.apply(old, path, level + 1)?),
            (Edit::Assign(_), None, Some(next)) => {
                Some(self.apply(&empty(path_index(next.as_str()?).is_some()), path, level + 1)?)
            }
            (_, None, Some(_)) | (Edit::Delete, ..) | (Edit::Replace(_), None, _) => None,
            (
                Edit::Replace(new) | Edit::Set(new) | Edit::Assign(new) | Edit::Insert { new, .. },
                ..,
            ) => Some(new.clone()),
        })
    }

    fn in_object(self, object: &Jsonb, path: &[Value], level: usize) -> Result<Jsonb> {
        let key = path[level].as_str()?;
        let old = object.get(key);
        if matches!(self, Edit::Insert { .. }) && old.is_some() && level + 1 == path.len() {
            return Err(err!(INVALID_PARAMETER_VALUE, "cannot replace existing key")
                .with_hint("Try using the function jsonb_set to replace key value."));
        }
        let others = object.as_members().iter().filter(|member| member.0 != key).cloned();
        let new = self.item(old, path, level)?.map(|value| (key.into(), value));
        Ok(Jsonb::object(others.chain(new).collect()))
    }

    fn in_array(self, mut elements: Vec<Jsonb>, path: &[Value], level: usize) -> Result<Jsonb> {
        let step = path[level].as_str()?;
        let number = level + 1;
        let Some(index) = path_index(step) else {
            bail!(
                INVALID_TEXT_REPRESENTATION,
                "path element at position {number} is not an integer: \"{step}\""
            );
        };
        let found = position(index, elements.len());
        let place = match (self, found) {
            (Edit::Insert { after, .. }, Some(at)) if number == path.len() => {
                at + usize::from(after)..at + usize::from(after)
            }
            (_, Some(at)) => at..at + 1,
            (Edit::Assign(_), None) if index < 0 => bail!(
                INVALID_PARAMETER_VALUE,
                "path element at position {number} is out of range: {index}"
            ),
            (Edit::Assign(_), None) => {
                check_size(index as usize * size_of::<Jsonb>() * path.len())?;
                elements.resize(index as usize, Jsonb::Null);
                elements.len()..elements.len()
            }
            (_, None) if index < 0 => 0..0,
            (_, None) => elements.len()..elements.len(),
        };
        let new = self.item(found.map(|at| &elements[at]), path, level)?;
        elements.splice(place, new);
        Ok(Jsonb::Array(elements.into()))
    }
}
