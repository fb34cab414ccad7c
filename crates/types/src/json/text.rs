//! `json`, which is parsed anew for each question that is asked of it.

use std::collections::HashSet;

use compact_str::CompactString;

use super::parser::{Parser, kind_of, unquote};
use super::{Document, Kind, position, quote};
use crate::{Result, Value, bail};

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
                }
                check(parser, are_unique)
            })
        }
        let mut are_unique = true;
        Parser::run(self.0, |parser| check(parser, &mut are_unique)).map(|()| are_unique)
    }

    /// Looks at the outermost object only.
    pub fn require_unique_members(self) -> Result<()> {
        let mut keys = HashSet::new();
        match self.members()?.into_iter().find_map(|(key, _)| keys.replace(key)) {
            Some(key) => {
                bail!(DUPLICATE_JSON_OBJECT_KEY_VALUE, "duplicate JSON object key value: \"{key}\"")
            }
            None => Ok(()),
        }
    }

    /// Drops the members that are null, all space, and if asked the elements that are null.
    pub fn strip_nulls(self, in_arrays: bool) -> Result<String> {
        let mut out = String::new();
        Parser::run(self.0, |parser| strip_nulls(parser, in_arrays, &mut out)).map(|()| out)
    }

    fn items(self, kind: Kind) -> Result<Vec<(Option<&'a str>, Self)>> {
        let mut items = Vec::new();
        if self.kind() == kind {
            Parser::run(self.0, |parser| {
                parser.items(|parser, key| parser.skip().map(|it| items.push((key, JsonText(it)))))
            })?;
        }
        Ok(items)
    }
}

fn strip_nulls(parser: &mut Parser, in_arrays: bool, out: &mut String) -> Result<()> {
    let (open, close) = match parser.kind()? {
        Kind::Array => ('[', ']'),
        Kind::Object => ('{', '}'),
        Kind::String => return unquote(parser.advance()?).map(|text| quote(&text, out)),
        _ => return parser.advance().map(|token| out.push_str(token)),
    };
    out.push(open);
    let start = out.len();
    parser.items(|parser, key| {
        if parser.kind()? == Kind::Null && (key.is_some() || in_arrays) {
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

    fn kind(self) -> Kind {
        kind_of(self.0).unwrap_or(Kind::Null)
    }

    fn elements(self) -> Result<Vec<Self>> {
        Ok(self.items(Kind::Array)?.into_iter().map(|(_, element)| element).collect())
    }

    fn members(self) -> Result<Vec<(CompactString, Self)>> {
        let items = self.items(Kind::Object)?.into_iter();
        items.filter_map(|(key, value)| Some(unquote(key?).map(|key| (key, value)))).collect()
    }

    /// Of members with one key, the last counts.
    fn member(self, key: &str) -> Result<Option<Self>> {
        Ok(self.members()?.into_iter().rfind(|member| member.0 == key).map(|member| member.1))
    }

    fn element(self, index: i64) -> Result<Option<Self>> {
        let elements = self.elements()?;
        Ok(position(index, elements.len()).map(|position| elements[position]))
    }

    fn to_value(self) -> Value {
        self.0.into()
    }

    fn to_text(self) -> Result<Value> {
        match self.kind() {
            Kind::Null => Ok(Value::Null),
            Kind::String => unquote(self.0).map(Value::Text),
            _ => Ok(self.0.into()),
        }
    }
}
