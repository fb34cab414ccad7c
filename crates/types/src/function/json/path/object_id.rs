//! The `id` by which `.keyvalue()` tells one object from another.
//!
//! In PostgreSQL it is the object's offset in the stored form of its document, plus a multiple of
//! [`DOCUMENT_SPAN`] if that is the variables, or an object that `.keyvalue()` has made.

use std::collections::HashMap;

use crate::numeric::Numeric;
use crate::value::Jsonb;

const DOCUMENT_SPAN: i64 = 10_000_000_000;

/// PostgreSQL's headers and entries have this many bytes, and so has its alignment.
const WORD: i64 = 4;

/// The id of each object, by the address of its members.
#[derive(Default)]
pub(super) struct ObjectIds {
    ids: HashMap<usize, i64>,
    documents: i64,
}

impl ObjectIds {
    /// Returns a copy of a document in which no two objects share their members, and numbers them.
    pub fn add_document(&mut self, document: &Jsonb) -> Jsonb {
        let mut offset = self.next_document();
        self.copy(document, &mut offset)
    }

    /// Numbers a new object. What is inside it keeps its ids.
    pub fn add_object(&mut self, object: &Jsonb) {
        let id = self.next_document();
        self.ids.insert(object.as_members().as_ptr().addr(), id);
    }

    pub fn of(&self, object: &Jsonb) -> i64 {
        self.ids.get(&object.as_members().as_ptr().addr()).copied().unwrap_or(0)
    }

    fn next_document(&mut self) -> i64 {
        self.documents += 1;
        (self.documents - 1).saturating_mul(DOCUMENT_SPAN)
    }

    fn copy(&mut self, part: &Jsonb, offset: &mut i64) -> Jsonb {
        let start = (*offset + WORD - 1) / WORD * WORD;
        match part {
            Jsonb::Null | Jsonb::Boolean(_) => {}
            Jsonb::String(text) => *offset += text.len() as i64,
            Jsonb::Number(number) => *offset = start + stored_bytes(number),
            Jsonb::Array(elements) => {
                *offset = start + WORD * (1 + elements.len() as i64);
                return Jsonb::Array(
                    elements.iter().map(|element| self.copy(element, offset)).collect(),
                );
            }
            Jsonb::Object(members) => {
                let keys: i64 = members.iter().map(|(key, _)| key.len() as i64).sum();
                *offset = start + WORD * (1 + 2 * members.len() as i64) + keys;
                let members =
                    members.iter().map(|(key, value)| (key.clone(), self.copy(value, offset)));
                let object = Jsonb::Object(members.collect());
                self.ids.insert(object.as_members().as_ptr().addr(), start);
                return object;
            }
        }
        part.clone()
    }
}

/// A number has a header of six bytes, and two for each group of four digits from the first to the
/// last that is not zero.
fn stored_bytes(number: &Numeric) -> i64 {
    let text = number.abs().to_string();
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    let groups = whole.as_bytes().rchunks(4).rev().chain(fraction.as_bytes().chunks(4));
    let is_set: Vec<_> = groups.map(|group| group.iter().any(|&digit| digit != b'0')).collect();
    let span = is_set.iter().position(|&set| set).zip(is_set.iter().rposition(|&set| set));
    6 + 2 * span.map_or(0, |(first, last)| (last - first + 1) as i64)
}
