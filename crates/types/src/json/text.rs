//! `json`, which is parsed anew for each question that is asked of it.

use std::collections::HashSet;

use super::parser::{Parser, kind_of, unquote};
use super::{Document, Item, position, quote};
use crate::bail;
use crate::error::Result;
use crate::size::check_size;
use crate::value::{JsonKind, Value};

/// What a key takes in a hash table that has room to grow.
const KEY_BYTES: usize = 48;

/// The text of one valid value, with no space around it.
#[derive(Clone, Copy)]
pub(crate) struct JsonText<'a>(&'a str);

impl<'a> JsonText<'a> {
    pub fn check(text: &'a str) -> Result<JsonText<'a>> {
        Parser::run(text, Parser::skip).map(JsonText)
    }

    /// As in PostgreSQL, a document also fails if one of its strings cannot be text.
    pub fn has_unique_keys(self) -> Result<bool> {
        fn check(parser: &mut Parser, are_unique: &mut bool) -> Result<()> {
            if parser.kind()?.is_scalar() {
                let token = parser.advance()?;
                *are_unique &= !token.starts_with('"') || unquote(token).is_ok();
                return Ok(());
            }
            let mut keys = HashSet::new();
            parser.items(|parser, key| {
                if let Some(key) = key {
                    *are_unique &= unquote(key).is_ok_and(|key| keys.insert(key));
                    check_size(keys.len() * KEY_BYTES)?;
                }
                check(parser, are_unique)
            })
        }
        let mut are_unique = true;
        Parser::run(self.0, |parser| check(parser, &mut are_unique)).map(|()| are_unique)
    }

    /// Fails if the outermost object has a key twice.
    pub fn require_unique_members(self) -> Result<()> {
        let mut keys = HashSet::new();
        for member in self.items().filter(|_| self.kind() == JsonKind::Object) {
            if let Some(key) = keys.replace(member?.key) {
                bail!(
                    DUPLICATE_JSON_OBJECT_KEY_VALUE,
                    "duplicate JSON object key value: \"{key}\""
                );
            }
            check_size(keys.len() * KEY_BYTES)?;
        }
        Ok(())
    }

    /// Drops the members that are null, all space, and if asked the elements that are null.
    pub fn strip_nulls(self, in_arrays: bool) -> Result<String> {
        let mut out = String::new();
        Parser::run(self.0, |parser| strip_nulls(parser, in_arrays, &mut out))?;
        check_size(out.len()).map(|()| out)
    }

    /// Calls `visit` with each key and each scalar, in order, and returns the document without
    /// spaces. `visit` may give a string another text. A key comes with no kind.
    pub fn map_scalars(self, visit: &mut ScalarVisitor) -> Result<String> {
        let mut out = String::new();
        Parser::run(self.0, |parser| map_scalars(parser, visit, &mut out))?;
        Ok(out)
    }
}

/// A member of a JSON object.
pub struct JsonMember<'a> {
    pub key: &'a str,
    /// The value as it is written.
    pub json: &'a str,
    /// The text of a value that is a string.
    pub string: Option<&'a str>,
}

/// Calls `visit` with each member of an object, in order.
pub fn json_members(text: &str, mut visit: impl FnMut(JsonMember) -> Result<()>) -> Result<()> {
    Parser::run(text, |parser| {
        if parser.kind()? != JsonKind::Object {
            bail!(INVALID_TEXT_REPRESENTATION, "a record must be a JSON object");
        }
        parser.items(|parser, key| {
            let key = key.map(unquote).transpose()?.unwrap_or_default();
            let json = parser.skip()?;
            let string = json.starts_with('"').then(|| unquote(json)).transpose()?;
            visit(JsonMember { key: &key, json, string: string.as_deref() })
        })
    })
}

type ScalarVisitor<'a> = dyn FnMut(Option<JsonKind>, &str) -> Result<Option<String>> + 'a;

fn map_scalars(parser: &mut Parser, visit: &mut ScalarVisitor, out: &mut String) -> Result<()> {
    let (open, close) = match parser.kind()? {
        JsonKind::Array => ('[', ']'),
        JsonKind::Object => ('{', '}'),
        JsonKind::String => {
            let text = unquote(parser.advance()?)?;
            quote(visit(Some(JsonKind::String), &text)?.as_deref().unwrap_or(&text), out);
            return check_size(out.len());
        }
        kind => {
            let token = parser.advance()?;
            out.push_str(token);
            return visit(Some(kind), token).map(drop);
        }
    };
    out.push(open);
    let start = out.len();
    parser.items(|parser, key| {
        out.extend((out.len() > start).then_some(','));
        if let Some(key) = key.map(unquote).transpose()? {
            visit(None, &key)?;
            quote(&key, out);
            out.push(':');
        }
        map_scalars(parser, visit, out)
    })?;
    out.push(close);
    Ok(())
}

fn strip_nulls(parser: &mut Parser, in_arrays: bool, out: &mut String) -> Result<()> {
    let (open, close) = match parser.kind()? {
        JsonKind::Array => ('[', ']'),
        JsonKind::Object => ('{', '}'),
        JsonKind::String => return unquote(parser.advance()?).map(|text| quote(&text, out)),
        _ => return parser.advance().map(|token| out.push_str(token)),
    };
    out.push(open);
    let start = out.len();
    parser.items(|parser, key| {
        if parser.kind()? == JsonKind::Null && (key.is_some() || in_arrays) {
            return parser.advance().map(drop);
        }
        out.extend((out.len() > start).then_some(','));
        if let Some(key) = key {
            quote(&unquote(key)?, out);
            out.push(':');
        }
        strip_nulls(parser, in_arrays, out)
    })?;
    out.push(close);
    Ok(())
}

impl<'a> Document<'a> for JsonText<'a> {
    fn of(value: &'a Value) -> Result<Self> {
        Ok(JsonText(value.as_str()?.trim_ascii()))
    }

    fn kind(self) -> JsonKind {
        kind_of(self.0).unwrap_or(JsonKind::Null)
    }

    fn next_item(self, place: &mut usize) -> Result<Option<Item<Self>>> {
        let item = if self.kind().is_scalar() { None } else { Parser::item_at(self.0, place)? };
        let Some((key, value)) = item else { return Ok(None) };
        let key = key.map(unquote).transpose()?.unwrap_or_default();
        Ok(Some(Item { key, value: JsonText(value) }))
    }

    /// If several members have the key, the last wins.
    fn member(self, key: &str) -> Result<Option<Self>> {
        if self.kind() != JsonKind::Object {
            return Ok(None);
        }
        self.items().try_fold(None, |found, member| {
            member.map(|member| if member.key == key { Some(member.value) } else { found })
        })
    }

    fn element(self, index: i64) -> Result<Option<Self>> {
        if self.kind() != JsonKind::Array {
            return Ok(None);
        }
        let length = if index < 0 { self.count()? } else { usize::MAX };
        let element = position(index, length).and_then(|position| self.items().nth(position));
        Ok(element.transpose()?.map(|element| element.value))
    }

    fn to_value(self) -> Value {
        self.0.into()
    }

    fn to_text(self) -> Result<Value> {
        match self.kind() {
            JsonKind::Null => Ok(Value::Null),
            JsonKind::String => unquote(self.0).map(Value::Text),
            _ => Ok(self.0.into()),
        }
    }
}
