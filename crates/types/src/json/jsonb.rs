//! Parsing, printing and searching a `jsonb`.

use std::collections::BTreeSet;
use std::iter::repeat_n;

use super::parser::{Parser, unquote};
use super::{Document, Item, position, quote};
use crate::env::Env;
use crate::error::Result;
use crate::size::check_size;
use crate::value::{JsonKind, Jsonb, Value};

impl Jsonb {
    pub(crate) fn parse(text: &str) -> Result<Jsonb> {
        Parser::run(text, |parser| Jsonb::read(parser, &mut 0))
    }

    /// A short text can stand for a large tree, so `bytes` counts what has been made.
    fn read(parser: &mut Parser, bytes: &mut usize) -> Result<Jsonb> {
        let mut elements = Vec::new();
        let mut members = Vec::new();
        let kind = parser.kind()?;
        if !kind.is_scalar() {
            parser.items(|parser, key| {
                let value = Jsonb::read(parser, bytes)?;
                *bytes += size_of::<Jsonb>();
                *bytes += if value.kind().is_scalar() { value.heap_bytes() } else { 0 };
                match key {
                    Some(key) => members.push((unquote(key)?, value)),
                    None => elements.push(value),
                }
                check_size(*bytes)
            })?;
        }
        Ok(match kind {
            JsonKind::Null => parser.advance().map(|_| Jsonb::Null)?,
            JsonKind::String => Jsonb::String(unquote(parser.advance()?)?),
            JsonKind::Number => Jsonb::Number(parser.advance()?.parse()?),
            JsonKind::Boolean => Jsonb::Boolean(parser.advance()? == "true"),
            JsonKind::Array => Jsonb::Array(elements.into()),
            JsonKind::Object => Jsonb::object(members),
        })
    }

    /// `@>` below the top level, where a part can only be found in a container of its own kind.
    pub(crate) fn contains(&self, part: &Jsonb, env: &dyn Env) -> Result<bool> {
        /// Up to this many elements are sought one by one, without sorting the array.
        const FEW: usize = 8;
        match (self, part) {
            (Jsonb::Object(_), Jsonb::Object(sought)) => {
                for (key, part) in sought.iter() {
                    if !self.get(key).map_or(Ok(false), |value| value.contains(part, env))? {
                        return Ok(false);
                    }
                }
            }
            (Jsonb::Array(elements), Jsonb::Array(sought)) => {
                let sorted: BTreeSet<_> =
                    if sought.len() > FEW { elements.iter().collect() } else { BTreeSet::new() };
                for part in sought.iter().filter(|part| !sorted.contains(part)) {
                    env.check()?;
                    let mut results = elements.iter().map(|element| element.contains(part, env));
                    if results.find(|result| *result != Ok(false)).transpose()?.is_none() {
                        return Ok(false);
                    }
                }
            }
            _ => return Ok(self == part),
        }
        Ok(true)
    }

    /// The text form. With an `indent`, each item has a line of its own.
    pub(crate) fn print(&self, indent: Option<usize>, out: &mut String) -> Result<()> {
        let (open, close) = match self {
            Jsonb::Array(_) => ('[', ']'),
            Jsonb::Object(_) => ('{', '}'),
            _ => {
                self.print_scalar(out);
                return check_size(out.len());
            }
        };
        let new_line = |indent: Option<usize>, out: &mut String| {
            out.extend(indent.into_iter().flat_map(|n| ['\n'].into_iter().chain(repeat_n(' ', n))));
        };
        let inner = indent.map(|indent| indent + 4);
        out.push(open);
        for (index, child) in self.children().enumerate() {
            if index > 0 {
                out.push_str(if indent.is_some() { "," } else { ", " });
            }
            new_line(inner, out);
            if let Some((key, _)) = self.as_members().get(index) {
                quote(key, out);
                out.push_str(": ");
            }
            child.print(inner, out)?;
        }
        new_line(indent, out);
        out.push(close);
        check_size(out.len())
    }

    fn print_scalar(&self, out: &mut String) {
        match self {
            Jsonb::String(text) => quote(text, out),
            Jsonb::Number(number) => out.push_str(&number.to_string()),
            Jsonb::Boolean(true) => out.push_str("true"),
            Jsonb::Boolean(false) => out.push_str("false"),
            _ => out.push_str("null"),
        }
    }

    pub(crate) fn printed(&self) -> Result<String> {
        let mut out = String::new();
        self.print(None, &mut out).map(|()| out)
    }
}

impl<'a> Document<'a> for &'a Jsonb {
    fn of(value: &'a Value) -> Result<Self> {
        value.as_jsonb()
    }

    fn kind(self) -> JsonKind {
        Jsonb::kind(self)
    }

    fn next_item(self, place: &mut usize) -> Result<Option<Item<Self>>> {
        let element = self.as_elements().get(*place).map(|value| Item { key: "".into(), value });
        let member =
            self.as_members().get(*place).map(|(key, value)| Item { key: key.clone(), value });
        *place += 1;
        Ok(element.or(member))
    }

    fn count(self) -> Result<usize> {
        Ok(self.as_elements().len() + self.as_members().len())
    }

    fn member(self, key: &str) -> Result<Option<Self>> {
        Ok(self.get(key))
    }

    fn element(self, index: i64) -> Result<Option<Self>> {
        let elements = self.as_elements();
        Ok(position(index, elements.len()).map(|position| &elements[position]))
    }

    fn to_value(self) -> Value {
        self.clone().into()
    }

    fn to_text(self) -> Result<Value> {
        match self {
            Jsonb::Null => Ok(Value::Null),
            Jsonb::String(text) => Ok(Value::Text(text.clone())),
            _ => self.printed().map(Value::from),
        }
    }
}
