//! Reading and writing JSON. A `json` value is its text, checked but unchanged; a `jsonb` value is
//! a [`Jsonb`](crate::Jsonb) tree.

mod jsonb;
mod parser;
mod text;

use compact_str::CompactString;
pub(crate) use text::JsonText;
pub use text::{JsonMember, json_members};

use crate::error::Result;
use crate::size::VALUE_BYTES_MAX;
use crate::value::{JsonKind, Value};

/// What `json` and `jsonb` have in common, so that one function can read both.
pub(crate) trait Document<'a>: Copy {
    fn of(value: &'a Value) -> Result<Self>;
    fn kind(self) -> JsonKind;
    /// Returns the element or the member at `place`, which starts as zero, and moves past it.
    fn next_item(self, place: &mut usize) -> Result<Option<Item<Self>>>;
    fn member(self, key: &str) -> Result<Option<Self>>;
    /// A negative index counts from the end.
    fn element(self, index: i64) -> Result<Option<Self>>;
    /// This part as a value of the document's own type, `json` or `jsonb`.
    fn to_value(self) -> Value;
    /// This part as `->>` gives it: a string loses its quotes, and a null is SQL's.
    fn to_text(self) -> Result<Value>;

    /// The elements or members, of which a scalar has none. They are made one by one, since a list
    /// of them could take many times the document's memory.
    fn items(self) -> impl Iterator<Item = Result<Item<Self>>> {
        let mut place = 0;
        std::iter::from_fn(move || self.next_item(&mut place).transpose())
    }

    fn count(self) -> Result<usize> {
        self.items().try_fold(0, |count, item| item.map(|_| count + 1))
    }
}

pub(crate) struct Item<D> {
    /// The key of a member. An element of an array has an empty key.
    pub key: CompactString,
    pub value: D,
}

/// The position that an index names among `length` elements, if any.
pub(crate) fn position(index: i64, length: usize) -> Option<usize> {
    let from_start = if index < 0 { index + length as i64 } else { index };
    usize::try_from(from_start).ok().filter(|&position| position < length)
}

/// Reads a step of a path as an index into an array.
pub(crate) fn path_index(step: &str) -> Option<i64> {
    step.trim_ascii_start().parse::<i32>().ok().map(i64::from)
}

/// Appends a string in quotes. It stops once `out` is too large for a value, which the caller must check.
pub(crate) fn quote(text: &str, out: &mut String) {
    out.push('"');
    for c in text.chars() {
        if out.len() > VALUE_BYTES_MAX {
            return;
        }
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\u{8}' => out.push_str("\\b"),
            '\u{c}' => out.push_str("\\f"),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            ..' ' => out.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => out.push(c),
        }
    }
    out.push('"');
}
