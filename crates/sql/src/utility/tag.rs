//! The command tag that a statement ends with.

use compact_str::{CompactString, ToCompactString};
use tarn_plan::Verb;

/// PostgreSQL's command tag, which for some statements ends in a number of rows.
#[derive(Clone, Copy)]
pub struct Tag {
    name: &'static str,
    count: Option<u64>,
}

impl Tag {
    pub fn plain(name: &'static str) -> Tag {
        Tag { name, count: None }
    }

    pub fn counted(name: &'static str, count: u64) -> Tag {
        Tag { name, count: Some(count) }
    }

    pub fn of_verb(verb: Verb, count: u64) -> Tag {
        // The zero stands where PostgreSQL once sent the OID of the new row.
        Tag::counted(if verb == Verb::Insert { "INSERT 0" } else { verb.name() }, count)
    }

    /// Returns the tag of CREATE TABLE AS, which has a count only if the query was run.
    pub fn of_filling(count: Option<u64>) -> Tag {
        count.map_or(Tag::plain("CREATE TABLE AS"), |count| Tag::of_verb(Verb::Select, count))
    }

    pub fn rows(self) -> u64 {
        self.count.unwrap_or(0)
    }

    pub fn recounted(self, count: u64) -> Tag {
        Tag { count: self.count.and(Some(count)), ..self }
    }

    pub fn text(self) -> CompactString {
        let mut text = CompactString::new(self.name);
        if let Some(count) = self.count {
            text.push(' ');
            text.push_str(&count.to_compact_string());
        }
        text
    }
}
